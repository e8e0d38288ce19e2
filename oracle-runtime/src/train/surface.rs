//! The objective over all rows: at its start, or as a function of one vector for an optimiser from elsewhere.

use super::{Problem, space};
use crate::data::Purpose;
use crate::optimise::Objective;
use crate::real::{narrow, widen};
use crate::{Classes, Init, Real, Result, Table, Typed, Values};

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub objective: f64,
    pub gradient: Values,
    /// What the user should know about the rows.
    pub notes: Vec<String>,
}

fn whole<'a, T: Real>(
    typed: Typed<'a, T>,
    table: &Table,
    init: Option<&Init>,
    notes: &mut Vec<String>,
) -> Result<Problem<'a, T>> {
    let (data, _) =
        crate::coordinate::read(typed, table, Purpose::Training, &mut Classes::new(), notes)?;
    Problem::new(typed, data, init, &[])
}

pub fn evaluate<T: Real>(
    typed: Typed<T>,
    table: &Table,
    init: Option<&Init>,
) -> Result<Evaluation> {
    let mut notes = Vec::new();
    let Problem { mut engine, start, .. } = whole(typed, table, init, &mut notes)?;
    let (objective, gradient) = engine.checked_gradient(&narrow(&start))?;
    Ok(Evaluation {
        objective,
        gradient: Values::from_vector(&engine.binding, &widen(&gradient)),
        notes,
    })
}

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
        let Problem { engine, start, .. } = whole(typed, table, init, &mut Vec::new())?;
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
