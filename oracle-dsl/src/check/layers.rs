//! The layers of a network: what each is written as, its weights, and its expansion.

use oracle_abi::Start;
use oracle_abi::Transcendental::{Sigmoid, Tanh};
use oracle_grammar::{Expr, ExprKind, Infix, Span, Word};

use super::names::Declaration;
use super::parameters::unbounded;
use super::{Checker, Result, builtins, fault};
use crate::graph::{Graph, Id, Reads};
use crate::{Diagnostic, limits};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Dense,
    Rnn,
    Gru,
    Lstm,
}

const KINDS: [(&str, Kind); 4] =
    [("dense", Kind::Dense), ("rnn", Kind::Rnn), ("gru", Kind::Gru), ("lstm", Kind::Lstm)];

#[derive(Clone)]
pub struct Layer<'a> {
    pub kind: Kind,
    pub units: usize,
    pub activation: Option<&'a Word>,
    pub span: Span,
    /// Once they are declared: its matrices, and then as many biases.
    parameters: Vec<Id>,
}

impl Layer<'_> {
    pub fn matrices(&self) -> &[Id] {
        &self.parameters[..self.parameters.len() / 2]
    }

    /// The names of its states, each as wide as the layer.
    pub fn states(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Dense => &[],
            Kind::Rnn | Kind::Gru => &["h"],
            Kind::Lstm => &["h", "c"],
        }
    }
}

impl std::fmt::Display for Layer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let activation = self.activation.map_or(String::new(), |name| format!(", {}", name.text));
        write!(f, "{}({}{activation})", KINDS[self.kind as usize].0, self.units)
    }
}

/// The stages of `a |> b |> c`.
pub fn chain(mut expr: &Expr) -> Vec<&Expr> {
    let mut links = Vec::new();
    while let ExprKind::Infix(Infix::Pipe, rest, last) = &expr.kind {
        links.extend(chain(last).into_iter().rev());
        expr = rest;
    }
    links.push(expr);
    links.reverse();
    links
}

impl<'a> Checker<'a> {
    pub(super) fn layer(&mut self, expr: &'a Expr) -> Result<Layer<'a>> {
        let ExprKind::Call(call) = &expr.kind else {
            return fault(expr.span, "expected a layer here, such as `dense(16, tanh)`");
        };
        let (name, span) = (call.callee.text.as_str(), expr.span);
        let Some(&(_, kind)) = KINDS.iter().find(|(own, _)| *own == name) else {
            return Err(match name {
                "gp" => Diagnostic::new(span, "a `gp` stands alone, and is no layer")
                    .help("for a network before it, call one in its arguments"),
                _ => Diagnostic::new(call.callee.span, format!("there is no layer `{name}`"))
                    .suggest(name, KINDS.map(|(name, _)| name).into_iter().chain(["gp"])),
            });
        };
        let plain = call.ranges.is_empty()
            && call.arguments.iter().all(|argument| argument.label.is_none());
        let is_gated = matches!(kind, Kind::Gru | Kind::Lstm);
        let (units, activation) = match &call.arguments[..] {
            [units] if plain => (units, None),
            _ if is_gated => return fault(span, format!("write `{name}(units)`")),
            [units, activation] if plain => (units, Some(self.activation(&activation.value)?)),
            _ => {
                return fault(
                    span,
                    format!("write `{name}(units)` or `{name}(units, activation)`"),
                );
            }
        };
        let most = if kind == Kind::Dense { limits::WIDTH } else { limits::RESULTS };
        let units = self.whole(&units.value, &[], "a layer's width", [1, most])?;
        Ok(Layer { kind, units, activation, span, parameters: Vec::new() })
    }

    fn activation(&self, expr: &'a Expr) -> Result<&'a Word> {
        let ExprKind::Name(name) = &expr.kind else {
            return fault(expr.span, "expected the name of an activation here, such as `tanh`");
        };
        let arity = match (self.declaration(&name.text), builtins::find(&name.text)) {
            (Some(Declaration::Fn(function)), _) => function.formals.len(),
            (Some(Declaration::Learn(_)), _) | (Some(_), None) => 0,
            (_, Some(builtin)) => builtin.arity,
            (None, None) => return Err(self.unknown_function(name)),
        };
        if arity != 1 {
            return fault(
                name.span,
                format!("an activation is a `fn` of one number, and `{}` is not", name.text),
            );
        }
        Ok(name)
    }

    /// Declares a layer's parameters, under PyTorch's names after `stem`.
    pub(super) fn declare_layer(
        &mut self,
        layer: &mut Layer,
        stem: &str,
        fan_in: usize,
        is_last: bool,
    ) -> Result<()> {
        // A layer keeps the variance of its input; rectifiers pass on half of it.
        let halves =
            layer.activation.is_some_and(|name| ["relu", "gelu", "silu"].contains(&&*name.text));
        let (unit, own) = ((fan_in as f64).sqrt().recip(), (layer.units as f64).sqrt().recip());
        let rows = layer.units * [1, 1, 3, 4][layer.kind as usize];
        let parameters = match layer.kind {
            Kind::Dense => vec![
                (
                    "weight",
                    vec![rows, fan_in],
                    unit * if halves { 6f64.sqrt() } else { 3f64.sqrt() },
                ),
                ("bias", vec![rows], if is_last { 0.0 } else { unit }),
            ],
            _ => vec![
                ("weight_ih", vec![rows, fan_in], own),
                ("weight_hh", vec![rows, layer.units], own),
                ("bias_ih", vec![rows], own),
                ("bias_hh", vec![rows], own),
            ],
        };
        for (name, shape, spread) in parameters {
            let parameter = unbounded(format!("{stem}.{name}"), shape, Start::Random(spread), None);
            layer.parameters.push(self.add_parameter(parameter, layer.span)?);
        }
        Ok(())
    }

    /// A layer's result. It moves its `states` on.
    pub(super) fn apply_layer(
        &mut self,
        layer: &Layer<'a>,
        name: &str,
        x: Id,
        states: &mut [Id],
    ) -> Result<Id> {
        let (g, units) = (&mut self.graph, layer.units);
        let gate = |g: &mut Graph, sums, place: usize| g.slice(sums, place * units, units);
        let sums = match layer.parameters[..] {
            [weight, bias] => g.affine(weight, x, bias),
            [of_input, of_state, first_bias, second_bias] if layer.kind == Kind::Gru => {
                let (fresh, old) =
                    (g.affine(of_input, x, first_bias), g.affine(of_state, states[0], second_bias));
                let [a, b] = [fresh, old].map(|sums| g.slice(sums, 0, 2 * units));
                let gates = g.add(a, b);
                let gates = g.apply(Sigmoid, gates);
                let [reset, update, fresh, old] = [(gates, 0), (gates, 1), (fresh, 2), (old, 2)]
                    .map(|(sums, place)| gate(g, sums, place));
                let kept = g.multiply(reset, old);
                let candidate = g.add(fresh, kept);
                let candidate = g.apply(Tanh, candidate);
                let gap = g.subtract(states[0], candidate);
                let held = g.multiply(update, gap);
                states[0] = g.add(candidate, held);
                return Ok(states[0]);
            }
            [of_input, of_state, first_bias, second_bias] => {
                let bias = g.add(first_bias, second_bias);
                let fresh = g.affine(of_input, x, bias);
                g.affine(of_state, states[0], fresh)
            }
            _ => unreachable!("it is declared"),
        };
        if layer.kind != Kind::Dense || layer.activation.is_some() {
            g.call(sums, format!("{name}.sum"));
        }
        let result = match (layer.kind, layer.activation) {
            (Kind::Lstm, _) => {
                let [input, forget, candidate, output] =
                    [(0, Sigmoid), (1, Sigmoid), (2, Tanh), (3, Sigmoid)].map(
                        |(place, function)| {
                            let sums = gate(g, sums, place);
                            g.apply(function, sums)
                        },
                    );
                let parts = [g.multiply(forget, states[1]), g.multiply(input, candidate)];
                states[1] = g.sum(parts);
                let squashed = g.apply(Tanh, states[1]);
                g.multiply(output, squashed)
            }
            (_, Some(activation)) => self.activate(activation, sums)?,
            (Kind::Rnn, None) => g.apply(Tanh, sums),
            _ => sums,
        };
        states.iter_mut().take(1).for_each(|state| *state = result);
        Ok(result)
    }

    pub(super) fn activate(&mut self, name: &'a Word, value: Id) -> Result<Id> {
        let x = self.graph.variable(1);
        let y = match (self.declaration(&name.text), builtins::find(&name.text)) {
            (Some(Declaration::Fn(function)), _) => self.expand(name, function, vec![x])?,
            (_, builtin) => (builtin.expect("it was checked").expand)(&mut self.graph, &[x]),
        };
        self.forbid(
            y,
            name.span,
            "an activation",
            Reads::ROW | Reads::LOCAL | Reads::TOTAL | Reads::UNKNOWN,
        )?;
        if self.graph.width(y) != 1 {
            return fault(
                name.span,
                format!("an activation gives one number, and `{}` gives a vector", name.text),
            );
        }
        let g = &mut self.graph;
        let varies = |id| g.reads(id, Reads::VARIABLE);
        if g.reachable(&[y], |id| !varies(id)).into_iter().all(|id| g.width(id) == 1 || !varies(id))
        {
            let whole = g.substitute(&[y], &[(x, value)])[0];
            return Ok(g.splat(whole, g.width(value)));
        }
        // It has vectors of its own, so each unit gets a copy of it.
        let mut units = Vec::new();
        for unit in g.elements(value) {
            units.extend(self.graph.substitute(&[y], &[(x, unit)]));
            self.within_limit(name.span)?;
        }
        Ok(self.graph.concat(&units))
    }
}
