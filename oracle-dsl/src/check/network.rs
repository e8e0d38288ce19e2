//! Learned functions, as expansions into primitives.

use oracle_abi::{Argument, Ending, Learned, Start};
use oracle_grammar::{Expr, ExprKind, Function, Infix, Span, Word};

use super::names::Declaration;
use super::parameters::unbounded;
use super::{Checker, Result, builtins, fault};
use crate::diagnostic::plural;
use crate::graph::{Id, Leaf, Mark, Reads, Unary};
use crate::{Diagnostic, limits};

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    units: usize,
    activation: Option<&'a Word>,
    span: Span,
}

pub struct Network<'a> {
    layers: Vec<Layer<'a>>,
    /// Each layer's weight and bias.
    pub weights: Vec<[Id; 2]>,
    first_call: Span,
}

/// A call of a learned function.
#[derive(Clone, Copy)]
pub struct Use {
    pub function: usize,
    /// All of them, in one vector.
    pub arguments: Id,
    pub result: Id,
}

/// The stages of `a |> b |> c`.
pub fn chain(mut expr: &Expr) -> Vec<&Expr> {
    let mut links = Vec::new();
    while let ExprKind::Infix(Infix::Pipe, rest, last) = &expr.kind {
        links.push(&**last);
        expr = rest;
    }
    links.push(expr);
    links.reverse();
    links
}

impl<'a> Checker<'a> {
    pub(super) fn architecture(&mut self, function: &'a Function) -> Result<Vec<Layer<'a>>> {
        if let Some(constraint) = function.constraints.first() {
            return Err(Diagnostic::unsupported(constraint.span, "a constraint after `where`"));
        }
        if function.formals.is_empty() {
            return fault(
                function.name.span,
                "a learned function needs an argument; a learned number is a `param`",
            );
        }
        chain(&function.body).into_iter().map(|link| self.layer(link)).collect()
    }

    fn layer(&mut self, expr: &'a Expr) -> Result<Layer<'a>> {
        let ExprKind::Call(call) = &expr.kind else {
            return fault(expr.span, "expected a layer here, such as `dense(16, tanh)`");
        };
        let (kind, span) = (call.callee.text.as_str(), expr.span);
        match kind {
            "dense" => {}
            "rnn" | "gru" | "lstm" | "gp" | "choose" => {
                return Err(Diagnostic::unsupported(call.callee.span, &format!("`{kind}`")));
            }
            _ => {
                return Err(Diagnostic::new(
                    call.callee.span,
                    format!("there is no layer `{kind}`"),
                )
                .suggest(kind, ["dense"]));
            }
        }
        let plain = call.ranges.is_empty()
            && call.arguments.iter().all(|argument| argument.label.is_none());
        let (units, activation) = match &call.arguments[..] {
            [units] if plain => (units, None),
            [units, activation] if plain => (units, Some(self.activation(&activation.value)?)),
            _ => return fault(span, "write `dense(units)` or `dense(units, activation)`"),
        };
        Ok(Layer {
            units: self.whole(&units.value, &[], "a layer's width", [1, limits::WIDTH])?,
            activation,
            span,
        })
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

    pub(super) fn learned(
        &mut self,
        callee: &'a Word,
        function: &'a Function,
        arguments: &[Id],
    ) -> Result<Id> {
        let widths: Vec<usize> =
            arguments.iter().map(|&argument| self.graph.width(argument)).collect();
        let place = self.network(callee, function, &widths)?;
        let joined = self.join(arguments, callee.span)?;
        let declared = self.model.learned[place].arguments.iter().zip(&widths);
        if let Some((argument, width)) =
            declared.into_iter().find(|(argument, width)| argument.width != **width)
        {
            let (name, first) = (&argument.name, argument.width);
            let message = format!(
                "the argument `{name}` has {} here, and {first} in another call",
                plural(*width, "element")
            );
            return Err(Diagnostic::new(callee.span, message)
                .related(self.networks[place].first_call, "the other call"));
        }
        let result = self.within(callee, |checker| checker.apply_network(place, arguments))?;
        self.calls.push(Use { function: place, arguments: joined, result });
        Ok(result)
    }

    pub(super) fn network_place(&self, name: &str) -> Option<usize> {
        self.model.learned.iter().position(|learned| learned.name == name)
    }

    /// The place of a learned function. Its first call says how wide its arguments are.
    pub(super) fn network(
        &mut self,
        callee: &'a Word,
        function: &'a Function,
        widths: &[usize],
    ) -> Result<usize> {
        let name = &function.name.text;
        if let Some(place) = self.network_place(name) {
            return Ok(place);
        }
        let layers = self.within(callee, |checker| checker.architecture(function))?;
        let mut arguments = Vec::new();
        for (formal, &width) in function.formals.iter().zip(widths) {
            let range = formal
                .range
                .as_ref()
                .map(|range| self.within(callee, |checker| checker.finite_range(range, &[])));
            arguments.push(Argument {
                name: formal.name.text.clone(),
                width,
                range: range.transpose()?,
                spanned: None,
            });
        }

        let (first, arity) = (self.model.parameters.len(), widths.iter().sum());
        let (mut weights, mut fan_in) = (Vec::new(), arity);
        for (place, layer) in layers.iter().enumerate() {
            // A layer keeps the variance of its input; rectifiers pass on half of it.
            let halves = layer
                .activation
                .is_some_and(|name| ["relu", "gelu", "silu"].contains(&&*name.text));
            let unit = (fan_in as f64).sqrt().recip();
            let spread = unit * if halves { 6f64.sqrt() } else { 3f64.sqrt() };
            let bias_spread = if place + 1 < layers.len() { unit } else { 0.0 };
            let weight = unbounded(
                format!("{name}.{place}.weight"),
                vec![layer.units, fan_in],
                Start::Random(spread),
                None,
            );
            let bias = unbounded(
                format!("{name}.{place}.bias"),
                vec![layer.units],
                Start::Random(bias_spread),
                None,
            );
            weights.push([
                self.add_parameter(weight, layer.span)?,
                self.add_parameter(bias, layer.span)?,
            ]);
            fan_in = layer.units;
        }

        let describe = |layer: &Layer| match layer.activation {
            Some(activation) => format!("dense({}, {})", layer.units, activation.text),
            None => format!("dense({})", layer.units),
        };
        let learned = Learned {
            name: name.clone(),
            arguments,
            width: fan_in,
            architecture: layers.iter().map(describe).collect::<Vec<_>>().join(" |> "),
            parameters: first..self.model.parameters.len(),
            scales: self.take_scales(2 * (arity + fan_in)),
            predicts: vec![None; fan_in],
            calls: 0,
            drives_states: false,
            behind_equations: false,
            ending: match layers.last().and_then(|last| last.activation).map(|name| &*name.text) {
                None => Ending::Linear,
                Some("relu" | "softplus") => Ending::Positive,
                Some(_) => Ending::Shaped,
            },
        };
        self.model.learned.push(learned);
        self.networks.push(Network { layers, weights, first_call: callee.span });
        Ok(self.networks.len() - 1)
    }

    /// Arguments that are not finite are kept out of the layers and spoil only the result. So an
    /// unused result cannot spoil the weights' gradient, and the layers need no guards of their own.
    fn apply_network(&mut self, place: usize, arguments: &[Id]) -> Result<Id> {
        let learned = &self.model.learned[place];
        let (scales, arity, width, name) =
            (learned.scales, learned.arity(), learned.width, learned.name.clone());
        let (g, scaling) = (&mut self.graph, self.model.settings.scaling);
        let (mut parts, mut taints, mut offset) = (Vec::new(), Vec::new(), scales);
        for &argument in arguments {
            let mut part = g.unary(Unary::Tame, argument);
            if scaling {
                let [centre, factor] =
                    [offset, offset + arity].map(|at| g.leaf(Leaf::Scale(at), g.width(part)));
                g.call(centre, format!("{name}.centre"));
                g.call(factor, format!("{name}.factor"));
                let centred = g.subtract(part, centre);
                part = g.multiply(centred, factor);
            }
            offset += g.width(part);
            parts.push(part);
            let taint = g.unary(Unary::Taint, argument);
            taints.push(g.total(taint));
        }

        let mut value = g.concat(&parts);
        for layer in 0..self.networks[place].layers.len() {
            let [weight, bias] = self.networks[place].weights[layer];
            value = self.graph.affine(weight, value, bias);
            if let Some(activation) = self.networks[place].layers[layer].activation {
                self.graph.call(value, format!("{name}.{layer}.sum"));
                value = self.activate(activation, value)?;
            }
            if scaling || layer + 1 < self.networks[place].layers.len() {
                self.graph.call(value, format!("{name}.{layer}"));
            }
        }

        let g = &mut self.graph;
        if scaling {
            let [offset, size] =
                [0, width].map(|at| g.leaf(Leaf::Scale(scales + 2 * arity + at), width));
            g.call(offset, format!("{name}.offset"));
            g.call(size, format!("{name}.size"));
            let sized = g.multiply(size, value);
            value = g.add(offset, sized);
        }
        let (value, taint) = (g.mark(Mark::Finite, value), g.sum(taints));
        let result = g.add(value, taint);
        Ok(g.call(result, name))
    }

    fn activate(&mut self, name: &'a Word, value: Id) -> Result<Id> {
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

    /// Each learned function on its own, of coordinates.
    pub(super) fn learned_functions(&mut self) -> Result<Vec<Id>> {
        let mut results = Vec::new();
        for place in 0..self.networks.len() {
            let (mut arguments, mut offset) = (Vec::new(), 0);
            for argument in &self.model.learned[place].arguments {
                arguments.push(self.graph.leaf(Leaf::Coordinate(offset), argument.width));
                offset += argument.width;
            }
            results.push(self.apply_network(place, &arguments)?);
        }
        Ok(results)
    }
}
