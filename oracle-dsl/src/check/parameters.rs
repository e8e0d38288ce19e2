//! Learned values.

use oracle_abi::{Parameter, Per, Start};
use oracle_grammar::{self as syntax, Span};

use super::{Checker, Result, fault};
use crate::diagnostic::plural;
use crate::graph::{Id, Leaf};
use crate::limits;

impl<'a> Checker<'a> {
    pub(super) fn parameter(&mut self, param: &'a syntax::Param) -> Result<Id> {
        let name = &param.name.text;
        let declared = self.width(&param.width)?;
        let mut start = self.numbers(&param.start, &[], "a start value")?;
        let width = declared.unwrap_or(start.len());
        match start[..] {
            [value] => start = vec![value; width],
            _ if start.len() == width => {}
            _ => {
                return fault(
                    param.start.span,
                    format!(
                        "`{name}` has {}, and this has {}",
                        plural(width, "element"),
                        start.len()
                    ),
                );
            }
        }
        let [lower, upper] = self.optional_bounds(&param.bounds)?;
        if let Some(value) = start.iter().find(|value| !value.is_finite()) {
            return fault(
                param.start.span,
                format!("`{name}` must start at a finite value, not at {value}"),
            );
        }
        for &value in &start {
            let value = self.graph.number(value);
            self.within_bounds(name, value, param.start.span, [lower, upper])?;
        }
        let per = param.per.as_ref().map(|per| match per {
            syntax::Per::Experiment => Per::Experiment,
            syntax::Per::Column(column) => Per::Column(column.text.clone()),
        });
        let shape = if declared.is_some() || width > 1 { vec![width] } else { Vec::new() };
        let parameter = Parameter {
            name: name.clone(),
            shape,
            offset: 0,
            start: Start::Given(start),
            lower,
            upper,
            per,
            signs: Vec::new(),
        };
        self.add_parameter(parameter, param.name.span)
    }

    /// Gives a parameter its offset, and returns its leaf.
    pub(super) fn add_parameter(&mut self, parameter: Parameter, span: Span) -> Result<Id> {
        let width = parameter.width();
        let (count, most, leaf): (_, _, fn(usize) -> Leaf) = match parameter.per {
            None => (&mut self.sizes.parameters, limits::PARAMETERS, Leaf::Parameter),
            Some(_) => (&mut self.sizes.locals, limits::RESULTS, Leaf::Local),
        };
        let offset = *count;
        if offset + width > most {
            return fault(
                span,
                format!("with this, the model has more than {most} values to learn"),
            );
        }
        *count += width;
        let leaf = self.graph.leaf(leaf(offset), width);
        self.graph.call(leaf, &parameter.name);
        self.model.parameters.push(Parameter { offset, ..parameter });
        Ok(leaf)
    }
}

/// A parameter without bounds.
pub fn unbounded(name: String, shape: Vec<usize>, start: Start, per: Option<Per>) -> Parameter {
    Parameter {
        name,
        shape,
        offset: 0,
        start,
        lower: f64::NEG_INFINITY,
        upper: f64::INFINITY,
        per,
        signs: Vec::new(),
    }
}
