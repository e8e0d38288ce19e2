//! The kernel of a process, as an expression of a point and a centre.
//!
//! The built-in ones are written number by number, so that each becomes one fused loop.

use std::f64::consts::PI;
use std::hash::BuildHasher;

use oracle_abi::Transcendental::{Exp, Log, Sin};
use oracle_abi::{Role, Start};
use oracle_grammar::{Call, Expr, ExprKind, Infix, Span};
use rustc_hash::FxBuildHasher;

use super::names::Declaration;
use super::{Checker, Result, Scope, fault};
use crate::Diagnostic;
use crate::diagnostic::{listed, plural};
use crate::graph::{Binary, Graph, Id, Leaf, Mark, Op, Reads, Unary};

/// Each built-in kernel, with its hyperparameters but `scale`.
const KERNELS: [(&str, &[&str]); 8] = [
    ("se", &["length"]),
    ("matern12", &["length"]),
    ("matern32", &["length"]),
    ("matern52", &["length"]),
    ("rq", &["length", "alpha"]),
    ("periodic", &["period", "length"]),
    ("linear", &[]),
    ("constant", &[]),
];
/// The pairs of points at which a kernel's properties are tried.
const TRIALS: usize = 240;

/// A kernel while it is lowered.
pub struct Builder<'s, 'a> {
    pub process: usize,
    /// The process's arguments as the point, and as the centre.
    pub scopes: [&'s Scope<'a>; 2],
    /// What each kernel so far acts on, of the point.
    pub features: Vec<Id>,
    /// The name of each, with what decides how smooth it is.
    pub parts: Vec<(&'a str, Id)>,
    pub summand: usize,
}

impl<'a> Checker<'a> {
    /// Returns the kernel, and the same in a few words. It `has_unit` unless another factor brings that.
    pub(super) fn kernel(
        &mut self,
        expr: &'a Expr,
        builder: &mut Builder<'_, 'a>,
        has_unit: bool,
    ) -> Result<(Id, String)> {
        match &expr.kind {
            ExprKind::Infix(Infix::Add, left, right) => {
                let (first, before) = self.kernel(left, builder, has_unit)?;
                builder.summand += 1;
                let (second, after) = self.kernel(right, builder, has_unit)?;
                Ok((self.graph.add(first, second), format!("{before} + {after}")))
            }
            ExprKind::Infix(Infix::Multiply, left, right) if self.is_kernel(expr) => {
                let (mut factors, mut words) = (Vec::new(), Vec::new());
                for side in [&**left, right] {
                    if self.is_kernel(side) {
                        let (factor, own) =
                            self.kernel(side, builder, has_unit && factors.is_empty())?;
                        factors.push(factor);
                        words.push(if matches!(side.kind, ExprKind::Infix(Infix::Add, ..)) {
                            format!("({own})")
                        } else {
                            own
                        });
                    } else {
                        factors.push(self.hyperparameter(side, "a factor of a kernel", 1)?);
                    }
                }
                Ok((self.graph.multiply(factors[0], factors[1]), words.join(" * ")))
            }
            ExprKind::Call(call) if self.is_kernel(expr) => {
                Ok((self.one_kernel(call, expr.span, builder, has_unit)?, call.callee.text.clone()))
            }
            ExprKind::Call(Call { callee, .. }) if self.declaration(&callee.text).is_none() => {
                let own = self.names(|it| matches!(it, Declaration::Kernel(_)));
                let unknown =
                    Diagnostic::new(callee.span, format!("there is no kernel `{}`", callee.text));
                let names = KERNELS.map(|(name, _)| name);
                Err(unknown
                    .help(format!("there are {}", listed(names.iter())))
                    .suggest(&callee.text, own.chain(names)))
            }
            _ => Err(Diagnostic::new(expr.span, "expected a kernel here, such as `se()`")
                .help("kernels combine with `+` and `*`")),
        }
    }

    fn is_kernel(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Infix(Infix::Add | Infix::Multiply, left, right) => {
                self.is_kernel(left) || self.is_kernel(right)
            }
            ExprKind::Call(Call { callee, .. }) => {
                match self.declaration(&callee.text).filter(|it| it.is_function()) {
                    Some(declared) => matches!(declared, Declaration::Kernel(_)),
                    None => KERNELS.iter().any(|(name, _)| *name == callee.text),
                }
            }
            _ => false,
        }
    }

    /// The value of `expr`, which is `what`: one number, or `width` of them.
    fn hyperparameter(&mut self, expr: &'a Expr, what: &str, width: usize) -> Result<Id> {
        let value = self.expression(expr, &[])?;
        self.forbid(value, expr.span, what, Reads::PARTICULAR | Reads::VARIABLE)?;
        match self.graph.width(value) {
            _ if self
                .graph
                .as_number(value)
                .is_some_and(|value| value <= 0.0 || value.is_nan()) =>
            {
                fault(expr.span, format!("{what} must be above 0"))
            }
            found if found == 1 || found == width => Ok(value),
            found if width == 1 => {
                fault(expr.span, format!("{what} is one number, and this has {found}"))
            }
            found => fault(
                expr.span,
                format!("this kernel acts on {}, and {what} has {found}", plural(width, "number")),
            ),
        }
    }

    fn one_kernel(
        &mut self,
        call: &'a Call,
        span: Span,
        builder: &mut Builder<'_, 'a>,
        has_unit: bool,
    ) -> Result<Id> {
        let (name, number) = (call.callee.text.as_str(), builder.features.len());
        let mut sides = Vec::new();
        for scope in builder.scopes {
            let given = call.arguments.iter().filter(|argument| argument.label.is_none());
            let mut parts = given
                .map(|argument| self.expression(&argument.value, scope))
                .collect::<Result<Vec<_>>>()?;
            if parts.is_empty() {
                parts.extend(scope.iter().map(|&(_, value)| value));
            }
            sides.push(self.join(&parts, span)?);
        }
        let (a, b, width) = (sides[0], sides[1], self.graph.width(sides[0]));
        self.forbid(b, span, "what a kernel acts on", Reads::PARTICULAR | Reads::VARIABLE)?;
        if !self.graph.reads(b, Reads::CENTRE) {
            return Err(Diagnostic::new(
                span,
                "this kernel acts on none of the function's arguments",
            )
            .help("hyperparameters are given by name, as in `se(length = 2)`"));
        }
        let first: usize = builder.features.iter().map(|&feature| self.graph.width(feature)).sum();
        builder.features.push(a);
        builder.parts.push((name, a));

        let own = self.declaration(name).filter(|it| it.is_function());
        let names: Vec<&str> =
            match KERNELS.iter().find(|(known, _)| *known == name && own.is_none()) {
                Some((_, names)) => names.iter().copied().chain(["scale"]).collect(),
                None => Vec::new(),
            };
        let given = super::process::by_name(call, &names)?;
        if let Some(Declaration::Kernel(function)) = own {
            if function.formals.len() != 2 {
                return fault(
                    function.name.span,
                    "a kernel takes two points, as in `kernel mine(a, b) = ...;`",
                );
            }
            let [there, back] =
                [[a, b], [b, a]].map(|points| self.expand(&call.callee, function, points.into()));
            let own =
                self.own_kernel([there?, back?], name, function.body.span, builder.process)?;
            builder.parts.push((name, own));
            return Ok(own);
        }

        let mut values = Vec::new();
        for (&hyper, given) in names.iter().zip(given) {
            let (role, width) = match (hyper, name) {
                ("length", "periodic") => (Role::Shape, width),
                ("length", _) => (Role::Length, width),
                ("period", _) => (Role::Period, width),
                ("scale", "linear") => (if has_unit { Role::Slope } else { Role::Gain }, 1),
                ("scale", _) if has_unit => (Role::Scale, 1),
                _ => (Role::Shape, 1),
            };
            values.push(match given {
                Some(expr) => self.hyperparameter(expr, &format!("`{hyper}`"), width)?,
                None => {
                    let features = first..first + self.graph.width(a);
                    self.left_out(
                        builder.process,
                        &format!("{number}.{hyper}"),
                        width,
                        (role, features, builder.summand),
                        span,
                    )?
                }
            });
        }
        let g = &mut self.graph;
        let variance = g.square(values[values.len() - 1]);
        let shape = built_in(g, name, [a, b], &values);
        Ok(g.multiply(variance, shape))
    }

    /// Checks a user's kernel, given in both directions.
    fn own_kernel(
        &mut self,
        [there, back]: [Id; 2],
        name: &str,
        span: Span,
        process: usize,
    ) -> Result<Id> {
        self.forbid(there, span, "a kernel", Reads::PARTICULAR)?;
        if self.graph.width(there) > 1 {
            return Err(Diagnostic::new(span, format!("the kernel `{name}` gives a vector"))
                .help("`norm`, `dot` and `total` give one number"));
        }
        match self
            .tried(process, [there, back])
            .find(|[there, back]| (there - back).abs() > 1e-9 * there.abs().max(back.abs()) + 1e-13)
        {
            Some([there, back]) => {
                Err(Diagnostic::new(span, format!("the kernel `{name}` is not symmetric")).help(
                    format!(
                        "for one pair of points it gives {there:.6} one way and {back:.6} the other"
                    ),
                ))
            }
            None => Ok(there),
        }
    }

    /// Expressions of a process's point and centre, at pairs of many sizes and distances. Parameters
    /// are near their starts.
    pub(super) fn tried<const N: usize>(
        &self,
        process: usize,
        values: [Id; N],
    ) -> impl Iterator<Item = [f64; N]> {
        let point = self.graph.op(self.graph.covariances[process].point).clone();
        (0..TRIALS).map(move |trial| {
            let draw = |key: (usize, usize)| {
                (FxBuildHasher.hash_one((trial, key, trial * 7919)) % 20_001) as f64 / 10_000.0
                    - 1.0
            };
            let (size, distance) =
                (10f64.powi(trial as i32 % 6 - 2), 10f64.powi(-(trial as i32 / 6 % 3)));
            // Every other trial keeps to positive points, where more kernels have a value.
            let centre = |element| size * (draw((0, element)) + 2.0 * (trial / 18 % 2) as f64);
            let leaf = |leaf, element| match leaf {
                Leaf::Centre(_) => centre(element),
                Leaf::Parameter(offset) => {
                    let own = self
                        .model
                        .parameters
                        .iter()
                        .find(|it| it.per.is_none() && it.offset == offset)
                        .expect("every leaf has its parameter");
                    let start =
                        if let Start::Given(start) = &own.start { start[element] } else { 1.0 };
                    (start + (0.3 * start.abs() + 1e-3) * draw((offset + 2, element)))
                        .clamp(own.lower, own.upper)
                }
                _ if point == Op::Leaf(leaf) => {
                    centre(element) + size * distance * draw((1, element))
                }
                _ => 1.0,
            };
            values.map(|value| self.graph.interpret(value, &leaf)[0])
        })
    }
}

/// A kernel without its scale. `hypers` are as in [`KERNELS`].
fn built_in(g: &mut Graph, name: &str, points: [Id; 2], hypers: &[Id]) -> Id {
    let [a, b] = points.map(|point| g.elements(point));
    let mut sum_over = |term: &dyn Fn(&mut Graph, usize, Id, Id) -> Id| {
        let terms: Vec<Id> = (0..a.len()).map(|at| term(g, at, a[at], b[at])).collect();
        g.sum(terms)
    };
    let hyper = |g: &mut Graph, place: usize, at: usize| {
        g.element(hypers[place], at % g.width(hypers[place]))
    };
    // `factor * (x / length)^2`, with all that is the same for each pair computed once.
    let weighted_square = |g: &mut Graph, factor: f64, length: Id, x: Id| {
        let (area, square) = (g.square(length), g.square(x));
        let weight = g.with_number(factor, Binary::Divide, area);
        g.multiply(weight, square)
    };
    let factor = match name {
        "constant" => return g.number(1.0),
        "linear" => return sum_over(&|g, _, a, b| g.multiply(a, b)),
        "periodic" => {
            let exponent = sum_over(&|g, at, a, b| {
                let (period, length, gap) = (hyper(g, 0, at), hyper(g, 1, at), g.subtract(a, b));
                let frequency = g.with_number(PI, Binary::Divide, period);
                let angle = g.multiply(frequency, gap);
                let sine = g.apply(Sin, angle);
                weighted_square(g, -2.0, length, sine)
            });
            return g.apply(Exp, exponent);
        }
        "se" => -0.5,
        "rq" => 0.5,
        "matern12" => 1.0,
        "matern32" => 3.0,
        _ => 5.0,
    };
    let squares = sum_over(&|g, at, a, b| {
        let (length, gap) = (hyper(g, 0, at), g.subtract(a, b));
        weighted_square(g, factor, length, gap)
    });
    let squares = g.mark(Mark::Finite, squares);
    match name {
        "se" => g.apply(Exp, squares),
        "rq" => {
            let (share, power) =
                (g.with_number(1.0, Binary::Divide, hypers[1]), g.negate(hypers[1]));
            let spread = g.multiply(share, squares);
            let base = g.with_number(1.0, Binary::Add, spread);
            let log = g.apply(Log, base);
            let exponent = g.multiply(power, log);
            g.apply(Exp, exponent)
        }
        "matern12" => matern(g, squares, &[1.0], (0.0, &[1.0])),
        "matern32" => matern(g, squares, &[1.0, 1.0], (1e-12, &[1.0, -0.5])),
        _ => matern(g, squares, &[1.0, 1.0, 1.0 / 3.0], (1e-6, &[1.0, -1.0 / 6.0, 1.0 / 24.0])),
    }
}

/// A polynomial in the distance, times its decay. The distance has no derivative at 0, so up to
/// `near` a series in its square stands in.
fn matern(g: &mut Graph, squares: Id, coefficients: &[f64], (near, series): (f64, &[f64])) -> Id {
    let polynomial = |g: &mut Graph, coefficients: &[f64], x: Id| {
        let last = g.number(coefficients[coefficients.len() - 1]);
        coefficients.iter().rev().skip(1).fold(last, |sum, &coefficient| {
            let higher = g.multiply(sum, x);
            g.with_number(coefficient, Binary::Add, higher)
        })
    };
    let distance = g.unary(Unary::Sqrt, squares);
    let (rise, exponent) = (polynomial(g, coefficients, distance), g.negate(distance));
    let decay = g.apply(Exp, exponent);
    let (far, close) = (g.multiply(rise, decay), polynomial(g, series, squares));
    let is_far = g.with_number(near, Binary::Less, squares);
    g.select(is_far, far, close)
}
