//! Operators, vectors and conditions.

use oracle_grammar::{Expr, ExprKind, Infix, Span};

use super::{Checker, Result, Scope, fault};
use crate::diagnostic::plural;
use crate::graph::{Binary, Id, Mark, Reads, Unary};
use crate::{Diagnostic, limits};

/// How a message names each kind of dependence.
const DEPENDENCES: [(Reads, &str); 13] = [
    (Reads::OBSERVED, "a measurement (`observed`)"),
    (Reads::TOTAL, "a sum over the data"),
    (Reads::EVIDENCE, "an `evidence`"),
    (Reads::STATE, "a state"),
    (Reads::ROOT, "an unknown"),
    (Reads::POSTERIOR, "a Gaussian process"),
    (Reads::UNKNOWN, "an unknown"),
    (Reads::TIME, "time"),
    (Reads::DATA, "an input"),
    (Reads::LINEAR, "an input"),
    (Reads::LOCAL, "a parameter with `per`"),
    (Reads::PARAMETER, "a parameter"),
    (Reads::VARIABLE, "`l1`, `l2`, or the variable of a `diff` or a box around it"),
];

impl<'a> Checker<'a> {
    pub(super) fn expression(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Result<Id> {
        if self.depth >= limits::DEPTH {
            return fault(
                expr.span,
                format!("definitions nest more than {} deep here", limits::DEPTH),
            );
        }
        self.depth += 1;
        let value = self.lower(expr, scope);
        self.depth -= 1;
        let value = value?;
        self.within_limit(expr.span)?;
        Ok(value)
    }

    pub(super) fn is_too_large(&self) -> bool {
        self.graph.len() + self.expansions.len() > limits::NODES
    }

    pub(super) fn within_limit(&self, span: Span) -> Result<()> {
        match self.is_too_large() {
            true => {
                fault(span, format!("the model expands to more than {} operations", limits::NODES))
            }
            false => Ok(()),
        }
    }

    fn lower(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Result<Id> {
        match &expr.kind {
            ExprKind::Number(value) => Ok(self.graph.number(*value)),
            ExprKind::Name(name) => self.lookup(name, scope),
            ExprKind::Call(call) => self.call(call, expr.span, scope),
            ExprKind::Negate(inner) => self.expression(inner, scope).map(|x| self.graph.negate(x)),
            ExprKind::Not(inner) => {
                self.condition(inner, scope).map(|x| self.graph.unary(Unary::Not, x))
            }
            ExprKind::Infix(infix, left, right) => {
                self.infix(*infix, [left, right], expr.span, scope)
            }
            ExprKind::Index(vector, index) => {
                let (vector, index) = self.index(vector, index, scope)?;
                Ok(self.graph.element(vector, index))
            }
            ExprKind::Vector(items) => {
                let parts = items
                    .iter()
                    .map(|item| self.expression(item, scope))
                    .collect::<Result<Vec<_>>>()?;
                self.join(&parts, expr.span)
            }
            ExprKind::If(branches, otherwise) => {
                let mut lowered = Vec::new();
                for (condition, value) in branches {
                    lowered
                        .push([self.condition(condition, scope)?, self.expression(value, scope)?]);
                }
                let otherwise = self.expression(otherwise, scope)?;
                lowered.into_iter().try_rfold(otherwise, |otherwise, [condition, then]| {
                    self.same_width(&[condition, then, otherwise], expr.span)?;
                    let value = self.graph.select(condition, then, otherwise);
                    Ok(self.unless_rootless(value, condition))
                })
            }
            ExprKind::Text(_) => fault(expr.span, "expected a number here, not text"),
            ExprKind::Tuple(_) => {
                Err(Diagnostic::new(expr.span, "expected a number here, not a list")
                    .help("a vector is written `[a, b]`, and a decimal with a point"))
            }
        }
    }

    pub(super) fn join(&mut self, parts: &[Id], span: Span) -> Result<Id> {
        if parts.iter().map(|&part| self.graph.width(part)).sum::<usize>() > limits::WIDTH {
            return fault(span, format!("a vector has at most {} elements", limits::WIDTH));
        }
        Ok(self.graph.concat(parts))
    }

    pub(super) fn index(
        &mut self,
        vector: &'a Expr,
        index: &'a Expr,
        scope: &Scope<'a>,
    ) -> Result<(Id, usize)> {
        let vector = self.expression(vector, scope)?;
        let (width, place) =
            (self.graph.width(vector), self.whole(index, scope, "an index", [0, limits::COUNT])?);
        if place >= width {
            let message =
                format!("there is no element {place}: this has {}", plural(width, "element"));
            return Err(Diagnostic::new(index.span, message).help("indices start at 0"));
        }
        Ok((vector, place))
    }

    fn condition(&mut self, expr: &'a Expr, scope: &Scope<'a>) -> Result<Id> {
        let value = self.expression(expr, scope)?;
        if !self.graph.is_condition(value) {
            return Err(Diagnostic::new(expr.span, "expected a condition here, not a number")
                .help("compare it, as in `x > 0`"));
        }
        Ok(value)
    }

    fn infix(
        &mut self,
        infix: Infix,
        sides: [&'a Expr; 2],
        span: Span,
        scope: &Scope<'a>,
    ) -> Result<Id> {
        let side = if matches!(infix, Infix::And | Infix::Or) {
            Self::condition
        } else {
            Self::expression
        };
        if infix == Infix::Pipe {
            return fault(
                span,
                "`|>` joins the layers of a `learn`, or the stages of an `optimizer`",
            );
        }
        let (a, b) = (side(self, sides[0], scope)?, side(self, sides[1], scope)?);
        self.same_width(&[a, b], span)?;
        let g = &mut self.graph;
        let (comparison, a, b) = match infix {
            Infix::Add => return Ok(g.add(a, b)),
            Infix::Subtract => return Ok(g.subtract(a, b)),
            Infix::Multiply => return Ok(g.multiply(a, b)),
            Infix::Divide => return Ok(g.divide(a, b)),
            Infix::Power => return Ok(g.power(a, b)),
            Infix::And => return Ok(g.binary(Binary::And, a, b)),
            Infix::Or => return Ok(g.binary(Binary::Or, a, b)),
            Infix::Equal | Infix::NotEqual => (Binary::Equal, a, b),
            Infix::Less => (Binary::Less, a, b),
            Infix::LessEqual => (Binary::LessEqual, a, b),
            Infix::Greater => (Binary::Less, b, a),
            Infix::GreaterEqual => (Binary::LessEqual, b, a),
            Infix::Pipe => unreachable!("refused above"),
        };
        let holds = g.binary(comparison, a, b);
        let holds = g.mark(Mark::Condition(span), holds);
        Ok(if infix == Infix::NotEqual { g.unary(Unary::Not, holds) } else { holds })
    }

    /// Operands that meet element by element are equally wide, or scalars.
    pub(super) fn same_width(&self, operands: &[Id], span: Span) -> Result<()> {
        let mut vectors =
            operands.iter().map(|&operand| self.graph.width(operand)).filter(|&width| width > 1);
        let Some(first) = vectors.next() else { return Ok(()) };
        match vectors.find(|&width| width != first) {
            Some(other) => fault(
                span,
                format!("this combines a vector of {first} elements with one of {other}"),
            ),
            None => Ok(()),
        }
    }

    /// Refuses a value, which is `what`, if it depends on any of `kinds`.
    pub(super) fn forbid(&self, value: Id, span: Span, what: &str, kinds: Reads) -> Result<Id> {
        match DEPENDENCES
            .iter()
            .find(|&&(kind, _)| kinds.any(kind) && self.graph.reads(value, kind))
        {
            Some((_, words)) => fault(span, format!("{what} cannot depend on {words}")),
            None => Ok(value),
        }
    }
}
