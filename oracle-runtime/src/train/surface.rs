//! The objective as a function of one vector, for an optimiser from elsewhere.

use super::{Problem, space};
use crate::data::Purpose;
use crate::optimise::Objective;
use crate::{Classes, Init, Real, Result, Table, Typed, Values};

/// The objective over all rows, with the scales of its start.
pub struct Surface<'a> {
    pub start: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// The place of each parameter's values in the vector.
    pub places: Values,
    engine: Box<dyn Objective + 'a>,
}

impl<'a> Surface<'a> {
    pub(crate) fn new<T: Real>(
        typed: Typed<'a, T>,
        table: &Table,
        init: Option<&Init>,
    ) -> Result<Self> {
        let (data, _) = crate::coordinate::read(
            typed,
            table,
            Purpose::Training,
            &mut Classes::new(),
            &mut Vec::new(),
        )?;
        let Problem { engine, start, .. } = Problem::new(typed, data, init, &[])?;
        let (bounds, places) = (space(&engine.binding, &start), Values::places(&engine.binding));
        Ok(Surface {
            start,
            lower: bounds.lower,
            upper: bounds.upper,
            places,
            engine: Box::new(engine),
        })
    }

    /// The objective and its gradient. `None` outside the bounds, where the model fails, or for another length.
    pub fn at(&mut self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        let is_within = |(place, value)| (self.lower[place]..=self.upper[place]).contains(value);
        (values.len() == self.start.len() && values.iter().enumerate().all(is_within))
            .then(|| self.engine.value_and_gradient(values))?
    }
}
