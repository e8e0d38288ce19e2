//! The constraints after `where`, from their syntax.

use oracle_abi::{Argument, Construction};
use oracle_grammar::{Call, Expr, ExprKind, Function, Infix};

use super::{Clause, Constraints, Kind};
use crate::check::{Checker, Result, Scope, fault};
use crate::graph::Reads;
use crate::{Diagnostic, limits};

/// Each constraint, and how it is written.
const FORMS: [(&str, &str); 13] = [
    ("increasing", "increasing(a, ...)"),
    ("decreasing", "decreasing(a, ...)"),
    ("convex", "convex(a, ...)"),
    ("concave", "concave(a, ...)"),
    ("positive", "positive"),
    ("bounded", "bounded(lower, upper)"),
    ("periodic", "periodic(a, period)"),
    ("even", "even(a)"),
    ("odd", "odd(a)"),
    ("positive_definite", "positive_definite"),
    ("negative_definite", "negative_definite"),
    ("lipschitz", "lipschitz(slope)"),
    ("smooth", "smooth(derivatives)"),
];

impl<'a> Checker<'a> {
    pub(in crate::check) fn constraints(
        &mut self,
        function: &'a Function,
        arguments: &[Argument],
    ) -> Result<Constraints> {
        let widths: Vec<usize> = arguments.iter().map(|argument| argument.width).collect();
        let variables: Vec<_> = widths.iter().map(|&width| self.graph.variable(width)).collect();
        let scope: Vec<_> = function
            .formals
            .iter()
            .map(|formal| &*formal.name.text)
            .zip(variables.iter().copied())
            .collect();
        if let Some(extra) = function.constraints.get(limits::CONSTRAINTS) {
            return fault(
                extra.span,
                format!("a function has at most {} constraints", limits::CONSTRAINTS),
            );
        }
        let clauses = function
            .constraints
            .iter()
            .map(|expr| self.clause(function, expr, &scope))
            .collect::<Result<_>>()?;
        let constraints = Constraints { clauses, variables, widths };
        constraints.check_pairs().map(|()| constraints)
    }

    pub(in crate::check) fn construction(
        &mut self,
        constraints: &Constraints,
        arity: usize,
        width: usize,
    ) -> Option<Construction> {
        (!constraints.clauses.is_empty()).then(|| Construction {
            constraints: constraints.clauses.iter().map(|clause| clause.text.clone()).collect(),
            scales: self.take_scales(2 * (width + arity)),
        })
    }

    fn clause(
        &mut self,
        function: &'a Function,
        expr: &'a Expr,
        scope: &Scope<'a>,
    ) -> Result<Clause> {
        let (span, text) = (expr.span, self.text(expr.span));
        let is_own = |call: &Call| call.callee.text == function.name.text;
        let (name, given) = match &expr.kind {
            ExprKind::Name(name) => (name, &[][..]),
            ExprKind::Call(call)
                if call.ranges.is_empty() && call.arguments.iter().all(|it| it.label.is_none()) =>
            {
                (&call.callee, &call.arguments[..])
            }
            ExprKind::Infix(Infix::Equal, left, value)
                if let ExprKind::Call(call) = &left.kind
                    && is_own(call) =>
            {
                return self.pin(
                    call,
                    value,
                    scope,
                    Clause {
                        kind: Kind::Smooth(0),
                        arguments: Vec::new(),
                        at: Vec::new(),
                        span,
                        text,
                    },
                );
            }
            _ => {
                return Err(Diagnostic::new(
                    span,
                    format!(
                        "expected a constraint here, such as `positive` or `{}(0) == 0`",
                        function.name.text
                    ),
                )
                .help("any other condition is a `require`"));
            }
        };
        let Some((word, form)) = FORMS.iter().find(|(word, _)| *word == name.text) else {
            let unknown =
                Diagnostic::new(name.span, format!("there is no constraint `{}`", name.text));
            let words = FORMS.map(|(word, _)| word);
            return Err(unknown
                .help(format!("there are {}", crate::diagnostic::listed(words.iter())))
                .suggest(&name.text, words));
        };
        let sign = if ["increasing", "convex", "even", "positive_definite"].contains(word) {
            1.0
        } else {
            -1.0
        };
        let (kind, named) = match (*word, given) {
            ("increasing" | "decreasing", [_, ..]) => (Kind::Slope(sign), given),
            ("convex" | "concave", [_, ..]) => (Kind::Curve(sign), given),
            ("even" | "odd", [_]) => (Kind::Mirror(sign), given),
            ("periodic", [_, period]) => {
                (Kind::Periodic(self.positive(&period.value, "a period")?), &given[..1])
            }
            ("positive_definite" | "negative_definite", []) => (Kind::Definite(sign), given),
            ("positive", []) => (Kind::Range([0.0, f64::INFINITY]), given),
            ("bounded", [lower, upper]) => match [
                self.number(&lower.value, &[], "a bound")?,
                self.number(&upper.value, &[], "a bound")?,
            ] {
                [lower, upper] if lower < upper => (Kind::Range([lower, upper]), &[][..]),
                _ => return fault(span, "the lower bound must be below the upper one"),
            },
            ("lipschitz", [limit]) => {
                (Kind::Lipschitz(self.positive(&limit.value, "a limit on the slope")?), &[][..])
            }
            ("smooth", [order]) => (
                Kind::Smooth(self.whole(
                    &order.value,
                    &[],
                    "a number of derivatives",
                    [0, limits::COUNT],
                )?),
                &[][..],
            ),
            _ => return fault(span, format!("write `{form}`")),
        };
        let place = |argument: &oracle_grammar::Argument| {
            formal(&argument.value, scope).ok_or_else(|| {
                let names = crate::diagnostic::listed(scope.iter().map(|(name, _)| name));
                Diagnostic::new(
                    argument.value.span,
                    format!(
                        "expected an argument of `{}` here: it has {names}",
                        function.name.text
                    ),
                )
            })
        };
        Ok(Clause {
            kind,
            arguments: named.iter().map(place).collect::<Result<_>>()?,
            at: Vec::new(),
            span,
            text,
        })
    }

    fn pin(
        &mut self,
        call: &'a Call,
        value: &'a Expr,
        scope: &Scope<'a>,
        mut clause: Clause,
    ) -> Result<Clause> {
        if call.arguments.len() != scope.len()
            || !call.ranges.is_empty()
            || call.arguments.iter().any(|it| it.label.is_some())
        {
            return fault(
                clause.span,
                format!(
                    "`{}` takes {}, in order",
                    call.callee.text,
                    crate::diagnostic::plural(scope.len(), "argument")
                ),
            );
        }
        let mut result = self.expression(value, scope)?;
        for (place, argument) in call.arguments.iter().enumerate() {
            match formal(&argument.value, scope) {
                Some(own) if own == place => {}
                Some(_) => {
                    return fault(
                        argument.value.span,
                        format!("a pin has a number here, or `{}` for all values", scope[place].0),
                    );
                }
                None => {
                    let at = self.number(&argument.value, &[], "the place of a pin")?;
                    clause.arguments.push(place);
                    clause.at.push(at);
                    result = self.graph.algebra(|a| a.of(result).at(scope[place].1, at).id);
                }
            }
        }
        let number = self.graph.as_number(result);
        if clause.at.is_empty()
            || !clause.at.iter().chain(&number).all(|it| it.is_finite())
            || self.graph.width(result) > 1
        {
            return fault(
                clause.span,
                "a pin fixes at least one argument, and gives one value; all must be finite",
            );
        }
        self.forbid(result, value.span, "a pinned value", Reads::PARTICULAR)?;
        Ok(Clause { kind: Kind::Pin(result, number), ..clause })
    }
}

/// The place of the argument that `expr` names.
fn formal(expr: &Expr, scope: &Scope) -> Option<usize> {
    let ExprKind::Name(name) = &expr.kind else { return None };
    scope.iter().position(|(own, _)| *own == name.text)
}
