//! What constraints need of the layers: activations that suit them, and weights of the right signs.

use std::f64::consts::FRAC_2_SQRT_PI;

use oracle_abi::{Ending, Sign, Start, Transcendental};

use super::{Constraints, Kind};
use crate::check::layers::{Kind as LayerKind, Layer};
use crate::check::{Checker, Result};
use crate::graph::{Binary, Graph, Id, Op, Reads, Unary};

#[derive(Clone, Copy)]
pub struct Activation {
    rises: bool,
    /// It rises, and is convex.
    is_convex: bool,
    pub steepest: f64,
}

impl Checker<'_> {
    pub(super) fn activation_of(&self, layer: &Layer) -> Activation {
        let built_in = |name: &oracle_grammar::Word| {
            !self.declaration(&name.text).is_some_and(|it| it.is_function())
        };
        let (rises, is_convex, steepest) =
            match layer.activation.map(|name| if built_in(name) { &*name.text } else { "" }) {
                None | Some("relu" | "softplus" | "elu") => (true, true, 1.0),
                Some("exp") => (true, true, f64::INFINITY),
                Some("tanh" | "atan") => (true, false, 1.0),
                Some("sigmoid") => (true, false, 0.25),
                Some("erf") => (true, false, FRAC_2_SQRT_PI),
                Some("sinh") => (true, false, f64::INFINITY),
                Some("sin" | "cos" | "abs") => (false, false, 1.0),
                Some("silu") => (false, false, 1.1),
                Some("gelu") => (false, false, 1.13),
                Some(_) => (false, false, f64::INFINITY),
            };
        Activation { rises, is_convex, steepest }
    }

    /// The constraints without the bounds that the last activation keeps by itself. It is the result's last word, so
    /// it leaves no room for any other bound, or for a pin.
    pub(super) fn beside_last_activation(&mut self, place: usize) -> Result<Constraints> {
        let last = self.networks[place].layers.last().expect("a network has a layer");
        let (span, name) = (last.span, last.activation.filter(|_| last.kind == LayerKind::Dense));
        let is_built_in = name
            .is_some_and(|name| !self.declaration(&name.text).is_some_and(|it| it.is_function()));
        let constraints = &mut self.networks[place].constraints;
        let Some(name) = name else {
            self.model.learned[place].ending = Ending::Linear;
            return Ok(constraints.clone());
        };
        let [least, most] = match &*name.text {
            "softplus" | "relu" | "exp" | "abs" if is_built_in => [0.0, f64::INFINITY],
            "sigmoid" if is_built_in => [0.0, 1.0],
            "tanh" if is_built_in => [-1.0, 1.0],
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        };
        let is_odd = constraints.is_odd();
        constraints.clauses.retain(|clause| {
            !matches!(clause.kind, Kind::Range([lower, upper]) if lower <= least && upper >= most)
                || is_odd
        });
        match constraints.clauses.iter().find(|clause| {
            matches!(clause.kind, Kind::Range(_) | Kind::Pin(..) | Kind::Definite(_))
        }) {
            Some(clause) => Err(super::refusal(
                &[clause],
                &format!("`{}` ends the network; leave the last layer linear", name.text),
            )
            .related(span, "this layer")),
            None => Ok(constraints.clone()),
        }
    }

    /// Refuses the first constraint that an activation could break.
    pub(super) fn check_activations(
        &mut self,
        constraints: &Constraints,
        layers: &[Layer<'_>],
    ) -> Result<()> {
        for (number, layer) in layers.iter().enumerate() {
            let (Some(name), activation) = (layer.activation, self.activation_of(layer)) else {
                continue;
            };
            let is_last = number + 1 == layers.len();
            for clause in &constraints.clauses {
                let why = match clause.kind {
                    Kind::Slope(_) | Kind::Curve(_)
                        if !is_last && activation.rises && activation.steepest.is_infinite() =>
                    {
                        "overflows outside the data"
                    }
                    Kind::Slope(_) if !activation.rises => {
                        "is not known to rise everywhere, as `tanh` and `softplus` do"
                    }
                    Kind::Curve(_) if !activation.is_convex => {
                        "is not known to be convex and rising, as `softplus`, `elu` and `relu` are"
                    }
                    Kind::Curve(-1.0) if is_last => "ends the network; leave the last layer linear",
                    Kind::Lipschitz(_) if activation.steepest.is_infinite() => {
                        "has no known limit on its slope, as `tanh` has"
                    }
                    _ => continue,
                };
                return Err(super::refusal(&[clause], &format!("`{}` {why}", name.text))
                    .related(layer.span, "this layer"));
            }
        }
        Ok(())
    }

    /// Gives the weights their signs, and starts that suit those.
    ///
    /// A unit that is turned stands for `-act(-x)`, which is concave where `act` is convex. Beside
    /// curved arguments, half of each hidden layer sees only the others.
    pub(super) fn sign_weights(&mut self, place: usize) {
        let (constraints, layers) =
            (&self.networks[place].constraints, &self.networks[place].layers);
        let curvature = constraints
            .curvature()
            .map(|sign| if constraints.definite().is_some() { 1.0 } else { sign });
        let is_aside = |argument: &usize| !constraints.is_curved(*argument);
        let (has_side, side_rises) = (
            constraints.arguments().any(|it| is_aside(&it)),
            constraints.arguments().filter(is_aside).any(|it| constraints.slope(it).is_some()),
        );
        // For each number that a layer takes: whether it is curved, and the sign with which it counts.
        let mut before: Vec<(bool, Option<f64>)> = constraints
            .columns()
            .into_iter()
            .map(|argument| (constraints.is_curved(argument), constraints.slope(argument)))
            .collect();
        let mut all = Vec::new();
        for (number, layer) in layers.iter().enumerate() {
            let (is_last, is_convex) =
                (number + 1 == layers.len(), self.activation_of(layer).is_convex);
            let unit = |unit: usize| match curvature {
                _ if is_last => (curvature.is_some(), Some(1.0)),
                Some(sign) if !has_side || unit >= layer.units / 2 => (true, Some(sign)),
                _ => (
                    false,
                    side_rises.then_some(if is_convex && unit % 2 == 1 { -1.0 } else { 1.0 }),
                ),
            };
            let units: Vec<(bool, Option<f64>)> = (0..layer.units).map(unit).collect();
            let sign =
                |own: (bool, Option<f64>), taken: (bool, Option<f64>)| match own.1.zip(taken.1) {
                    _ if is_last && constraints.definite().is_some() && curvature.is_none() => {
                        Sign::Plus
                    }
                    _ if taken.0 && !own.0 => Sign::Zero,
                    Some((a, b)) if a == b => Sign::Plus,
                    Some(_) => Sign::Minus,
                    None => Sign::Any,
                };
            all.push(
                units
                    .iter()
                    .flat_map(|&own| before.iter().map(move |&taken| sign(own, taken)))
                    .collect::<Vec<_>>(),
            );
            before = units;
        }
        let first = self.model.learned[place].parameters.start;
        for (number, signs) in all
            .into_iter()
            .enumerate()
            .filter(|(_, signs)| signs.iter().any(|&sign| sign != Sign::Any))
        {
            let weight = &mut self.model.parameters[first + 2 * number];
            // Terms of one sign add up, where others would cancel.
            if let Start::Random(spread) = &mut weight.start
                && number > 0
            {
                *spread = spread.min(4.0 / weight.shape[1] as f64);
            }
            weight.signs = signs;
        }
    }
}

impl<'a> Checker<'a> {
    /// Refuses `smooth` where an activation or a pinned value may have too few derivatives.
    pub(super) fn check_smoothness(
        &mut self,
        constraints: &Constraints,
        layers: &[Layer<'a>],
    ) -> Result<()> {
        let Some(order) = constraints.smoothness() else { return Ok(()) };
        let mut parts = Vec::new();
        for name in layers.iter().filter_map(|layer| layer.activation) {
            let variable = self.graph.variable(1);
            let value = self.activate(name, variable)?;
            let is_elu =
                name.text == "elu" && !self.declaration("elu").is_some_and(|it| it.is_function());
            parts
                .push((&name.text, if is_elu { Some(1) } else { derivatives(&self.graph, value) }));
        }
        for pin in constraints.clauses.iter().filter(|clause| matches!(clause.kind, Kind::Pin(..)))
        {
            parts.push((&pin.text, derivatives(&self.graph, pin.value())));
        }
        let Some((name, found)) = parts.into_iter().find(|(_, found)| *found < Some(order)) else {
            return Ok(());
        };
        let lacks =
            ["may have a jump or a pole", "has a kink", "has only one continuous derivative"]
                [found.map_or(0, |found| found + 1)];
        Err(constraints
            .refusal(|clause| clause.kind == Kind::Smooth(order), &format!("`{name}` {lacks}")))
    }
}

/// How many continuous derivatives in its variables an expression has for certain, if it is continuous.
pub fn derivatives(g: &Graph, value: Id) -> Option<usize> {
    use Transcendental::*;
    let varies = |id| g.reads(id, Reads::VARIABLE | Reads::CENTRE);
    let of = |id| match *g.op(id) {
        _ if !varies(id) => Some(usize::MAX),
        Op::Unary(Unary::Abs, _) | Op::Binary(Binary::Min | Binary::Max, _) => Some(0),
        Op::Binary(Binary::Divide, [_, divisor]) | Op::Apply(Pow, [divisor, _])
            if varies(divisor) && !is_positive(g, divisor) =>
        {
            None
        }
        Op::Unary(Unary::Sqrt, x) | Op::Apply(Log, [x, _]) if !is_positive(g, x) => None,
        Op::Apply(Tan | Atan2, _) => None,
        _ if g.is_condition(id) => None,
        _ => Some(usize::MAX),
    };
    g.reachable(&[value], |id| !varies(id)).into_iter().map(of).min().flatten()
}

/// Whether a node is a positive number plus a square, an exponential or a size.
fn is_positive(g: &Graph, id: Id) -> bool {
    let is_size = |id| {
        matches!(*g.op(id), Op::Apply(Transcendental::Exp, _) | Op::Unary(Unary::Abs, _))
            || matches!(*g.op(id), Op::Binary(Binary::Multiply, [a, b]) if a == b)
    };
    matches!(*g.op(id), Op::Binary(Binary::Add, [a, b]) if g.as_number(a).is_some_and(|number| number > 0.0) && is_size(b))
}
