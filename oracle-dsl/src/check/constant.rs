//! Expressions whose value the compiler needs.

use oracle_grammar::{Bounds, Definition, Expr, Span};

use super::{Checker, Result, Scope, fault};
use crate::graph::{Id, Reads};
use crate::{Diagnostic, limits};

impl<'a> Checker<'a> {
    pub(super) fn constant(&mut self, constant: &'a Definition) -> Result<Id> {
        let mut values = self.numbers(&constant.value, &[], "a constant")?;
        if let Some((_, value)) =
            self.options.set.iter().rfind(|(name, _)| *name == constant.name.text)
        {
            values.fill(*value);
        }
        let elements: Vec<Id> = values.into_iter().map(|value| self.graph.number(value)).collect();
        Ok(self.graph.concat(&elements))
    }

    /// The elements of `expr`, which is `what`.
    pub(super) fn numbers(
        &mut self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        what: &str,
    ) -> Result<Vec<f64>> {
        let value = self.expression(expr, scope)?;
        if self.graph.reads(value, Reads::ANY) {
            return fault(expr.span, format!("{what} may use only numbers and constants"));
        }
        let values = self.graph.interpret(value, &|_, _| f64::NAN);
        if values.iter().any(|value| value.is_nan()) {
            return fault(expr.span, format!("{what} must be a number, and this is NaN"));
        }
        Ok(values)
    }

    pub(super) fn number(&mut self, expr: &'a Expr, scope: &Scope<'a>, what: &str) -> Result<f64> {
        match self.numbers(expr, scope, what)?[..] {
            [value] => Ok(value),
            _ => fault(expr.span, format!("{what} is one number, not a vector")),
        }
    }

    pub(super) fn positive(&mut self, expr: &'a Expr, what: &str) -> Result<f64> {
        match self.number(expr, &[], what)? {
            value if value > 0.0 && value.is_finite() => Ok(value),
            value => fault(expr.span, format!("{what} must be above 0 and finite, not {value}")),
        }
    }

    pub(super) fn whole(
        &mut self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        what: &str,
        [least, most]: [usize; 2],
    ) -> Result<usize> {
        let value = self.number(expr, scope, what)?;
        if value.fract() != 0.0 || !(least as f64..=most as f64).contains(&value) {
            return fault(
                expr.span,
                format!("{what} must be a whole number from {least} to {most}, not {value}"),
            );
        }
        Ok(value as usize)
    }

    /// The width in a declaration's brackets, if it has any.
    pub(super) fn width(&mut self, width: &'a Option<Expr>) -> Result<Option<usize>> {
        width
            .as_ref()
            .map(|width| self.whole(width, &[], "a width", [1, limits::WIDTH]))
            .transpose()
    }

    pub(super) fn bounds(&mut self, bounds: &'a Bounds, scope: &Scope<'a>) -> Result<[f64; 2]> {
        let lower = self.number(&bounds.lower, scope, "a bound")?;
        let upper = self.number(&bounds.upper, scope, "a bound")?;
        if lower > upper {
            return Err(Diagnostic::new(
                bounds.span,
                format!("the lower bound {lower} is above the upper bound {upper}"),
            ));
        }
        Ok([lower, upper])
    }

    pub(super) fn optional_bounds(&mut self, bounds: &'a Option<Bounds>) -> Result<[f64; 2]> {
        bounds.as_ref().map_or(Ok(super::equations::UNBOUNDED), |bounds| self.bounds(bounds, &[]))
    }

    /// Refuses a start that is a number outside its bounds.
    pub(super) fn within_bounds(
        &mut self,
        name: &str,
        start: Id,
        span: Span,
        [lower, upper]: [f64; 2],
    ) -> Result<Id> {
        let mut numbers = self
            .graph
            .elements(start)
            .into_iter()
            .filter_map(|element| self.graph.as_number(element));
        match numbers.find(|&value| value < lower || value > upper) {
            Some(value) => fault(
                span,
                format!("`{name}` starts at {value}, outside its bounds [{lower}, {upper}]"),
            ),
            None => Ok(start),
        }
    }

    pub(super) fn finite_range(
        &mut self,
        range: &'a Bounds,
        scope: &Scope<'a>,
    ) -> Result<[f64; 2]> {
        match self.bounds(range, scope)? {
            [lower, upper] if (upper - lower).is_finite() => Ok([lower, upper]),
            _ => fault(range.span, "this range must be finite"),
        }
    }
}
