//! `where`: constraints that hold by construction, whatever the weights.
//!
//! From the inside out: periodic arguments go onto a circle, weights get signs, mirrors are averaged,
//! pins are met, and the result is bent into its range. `docs/constraints.md` has the formulas.

mod conflicts;
mod core;
mod network;
mod pins;
mod plan;
mod process;
mod range;
mod read;

use std::f64::consts::TAU;

use oracle_abi::Transcendental::{Cos, Sin};
use oracle_grammar::Span;

use crate::Diagnostic;
use crate::graph::{Graph, Id, Value};

/// A number is 1 for increasing, convex, even and positive definite, and -1 for their opposites.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Slope(f64),
    Curve(f64),
    Mirror(f64),
    Definite(f64),
    Range([f64; 2]),
    Periodic(f64),
    Lipschitz(f64),
    Smooth(usize),
    /// Its value, which may be an expression of the variables; and that as a number.
    Pin(Id, Option<f64>),
}

#[derive(Clone)]
struct Clause {
    kind: Kind,
    /// The places of the arguments that it names, or that it fixes.
    arguments: Vec<usize>,
    /// Where a pin fixes them.
    at: Vec<f64>,
    span: Span,
    text: String,
}

#[derive(Clone)]
pub struct Constraints {
    clauses: Vec<Clause>,
    /// One for each argument.
    pub variables: Vec<Id>,
    widths: Vec<usize>,
}

impl Constraints {
    fn find<T>(&self, pick: impl Fn(Kind) -> Option<T>) -> Option<T> {
        self.clauses.iter().find_map(|clause| pick(clause.kind))
    }

    fn on<T>(&self, argument: usize, pick: impl Fn(Kind) -> Option<T>) -> Option<T> {
        self.clauses
            .iter()
            .filter(|clause| clause.arguments.contains(&argument))
            .find_map(|clause| pick(clause.kind))
    }

    fn slope(&self, argument: usize) -> Option<f64> {
        self.on(argument, |kind| if let Kind::Slope(sign) = kind { Some(sign) } else { None })
    }

    fn is_curved(&self, argument: usize) -> bool {
        self.on(argument, |kind| matches!(kind, Kind::Curve(_)).then_some(())).is_some()
    }

    fn has_shape(&self, argument: usize) -> bool {
        self.slope(argument).is_some() || self.is_curved(argument)
    }

    fn mirror(&self, argument: usize) -> Option<f64> {
        self.on(argument, |kind| if let Kind::Mirror(sign) = kind { Some(sign) } else { None })
    }

    pub fn period(&self, argument: usize) -> Option<f64> {
        self.on(
            argument,
            |kind| if let Kind::Periodic(period) = kind { Some(period) } else { None },
        )
    }

    fn curvature(&self) -> Option<f64> {
        self.find(|kind| if let Kind::Curve(sign) = kind { Some(sign) } else { None })
    }

    fn definite(&self) -> Option<f64> {
        self.find(|kind| if let Kind::Definite(sign) = kind { Some(sign) } else { None })
    }

    fn is_odd(&self) -> bool {
        self.clauses.iter().any(|clause| clause.kind == Kind::Mirror(-1.0))
    }

    fn smoothness(&self) -> Option<usize> {
        self.clauses
            .iter()
            .filter_map(
                |clause| if let Kind::Smooth(order) = clause.kind { Some(order) } else { None },
            )
            .max()
    }

    fn lipschitz(&self) -> Option<f64> {
        self.clauses
            .iter()
            .filter_map(
                |clause| if let Kind::Lipschitz(limit) = clause.kind { Some(limit) } else { None },
            )
            .reduce(f64::min)
    }

    /// What all bounds on the result leave.
    fn range(&self) -> [f64; 2] {
        let [lower, upper] = self.clauses.iter().fold(
            [f64::NEG_INFINITY, f64::INFINITY],
            |[lower, upper], clause| match clause.kind {
                Kind::Range([low, high]) => [lower.max(low), upper.min(high)],
                _ => [lower, upper],
            },
        );
        if self.is_odd() { [lower.max(-upper), upper.min(-lower)] } else { [lower, upper] }
    }

    fn arguments(&self) -> std::ops::Range<usize> {
        0..self.widths.len()
    }

    /// The argument behind each number that the first layer takes.
    pub fn columns(&self) -> Vec<usize> {
        let copies = |argument: usize| {
            self.widths[argument] * if self.period(argument).is_some() { 2 } else { 1 }
        };
        self.arguments()
            .flat_map(|argument| std::iter::repeat_n(argument, copies(argument)))
            .collect()
    }

    /// `value` averaged over its mirror images in these variables.
    fn mirrored<'g>(
        &self,
        mut value: Value<'g>,
        reflect: impl Fn(Value<'g>, usize) -> Value<'g>,
    ) -> Value<'g> {
        for argument in self.arguments() {
            if let Some(sign) = self.mirror(argument) {
                value = 0.5 * (value + sign * reflect(value, argument));
            }
        }
        value
    }

    /// Names the constraints that `matter`, and says why they cannot be guaranteed.
    fn refusal(&self, matters: impl Fn(&Clause) -> bool, why: &str) -> Diagnostic {
        refusal(&self.clauses.iter().filter(|clause| matters(clause)).collect::<Vec<_>>(), why)
    }
}

fn refusal(clauses: &[&Clause], why: &str) -> Diagnostic {
    let names = crate::diagnostic::listed(clauses.iter().map(|clause| &clause.text));
    let together = if clauses.len() > 1 { " together" } else { "" };
    Diagnostic::new(clauses[clauses.len() - 1].span, format!("{names} cannot be guaranteed{together}: {why}"))
        .help("what `where` cannot build, `require` can state on a box, as in `require diff(f(s), s) >= 0 for s in [0, 5];`")
}

/// The sine and the cosine of an argument's phase.
pub fn on_circle(g: &mut Graph, argument: Id, period: f64) -> Id {
    let angle = g.scale(TAU / period, argument);
    let parts = [g.apply(Sin, angle), g.apply(Cos, angle)];
    g.concat(&parts)
}
