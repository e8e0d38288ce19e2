//! Rows that training has not seen. Their new groups take the mean of the fitted values, or set
//! their own from the first rows.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::starts;
use crate::data::Dataset;
use crate::engine::Engine;
use crate::optimise::{lbfgs, least_squares};
use crate::predict::ranges;
use crate::real::narrow;
use crate::{Real, Result, Tensor, Typed, Values};

pub struct Unseen<'a, T> {
    pub engine: Engine<'a, T>,
    /// The rows at the start of each new experiment.
    warmup: Option<Engine<'a, T>>,
    /// Those of the last prediction.
    states: Vec<T>,
}

impl<'a, T: Real> Unseen<'a, T> {
    /// `seen` lists the experiments of the training rows, where those are known.
    pub(crate) fn new(
        typed: Typed<'a, T>,
        mut data: Dataset,
        seen: Option<&[String]>,
    ) -> Result<Self> {
        let seen: HashSet<&String> = seen.into_iter().flatten().collect();
        let is_new: Vec<bool> =
            data.experiments.names.iter().map(|name| !seen.contains(name)).collect();
        let rows = data.rows_where(|row| {
            (data.ranks[row] as usize) < typed.model.settings.warmup
                && is_new[data.experiments.codes[row] as usize]
        });
        let mut warmup = None;
        if !rows.is_empty() && typed.model.program.locals > 0 {
            let mut first_rows = data.select(&rows);
            first_rows.sheet.counted.fill(true);
            warmup = Some(typed.bind(first_rows)?);
        }
        rows.into_iter().for_each(|row| data.sheet.counted[row as usize] = false);
        Ok(Unseen { engine: typed.bind(data)?, warmup, states: Vec::new() })
    }

    /// The values for these rows, given the fitted ones.
    pub fn values(&mut self, parameters: &Values, scales: &Values) -> Vec<f64> {
        let (mut values, unseen) = self.engine.adopt(parameters, scales);
        if let Some(warmup) = self.warmup.as_mut().filter(|_| !unseen.is_empty()) {
            let (mut warmed, own) = (values.clone(), warm_up(warmup, parameters, scales));
            let unknown: HashSet<usize> =
                own.write(&self.engine.binding, &mut warmed).into_iter().collect();
            unseen
                .into_iter()
                .filter(|place| !unknown.contains(place))
                .for_each(|place| values[place] = warmed[place]);
        }
        values
    }

    pub fn predict(&mut self, parameters: &Values, scales: &Values) -> Result<Vec<Vec<f64>>> {
        let values = narrow(&self.values(parameters, scales));
        self.states =
            self.engine.states(&values).map_err(|failure| self.engine.explain(failure))?;
        self.engine.predict_at(&values, &self.states)
    }

    /// Says where the last prediction has used a function beyond what training saw.
    pub fn outside(&mut self, parameters: &Values, scales: &Values) -> Vec<String> {
        let values = narrow(&self.values(parameters, scales));
        ranges::all_outside(&mut self.engine, &values, &self.states, scales)
    }

    /// The objective without its penalties; infinite if the model fails.
    pub fn loss(&mut self, parameters: &Values, scales: &Values) -> f64 {
        let values = narrow(&self.values(parameters, scales));
        self.engine.misfit(&values).ok().filter(|loss| !loss.is_nan()).unwrap_or(f64::INFINITY)
    }
}

/// Fits the groups that `parameters` do not know, and returns all with `per`.
fn warm_up<T: Real>(engine: &mut Engine<T>, parameters: &Values, scales: &Values) -> Values {
    let (mut values, free) = engine.adopt(parameters, scales);
    let space = starts::space(&engine.binding, &values).only(&values, free);
    for (place, measured) in starts::first_measurements(&engine.binding) {
        values[place] = measured.clamp(space.lower[place], space.upper[place]);
    }
    let optimise =
        if engine.binding.model.program.squares.is_some() { least_squares } else { lbfgs };
    optimise(engine, &space, &mut values, 200, &mut |_, _| ControlFlow::Continue(()));
    let mut fitted = Values::from_vector(&engine.binding, &values);
    fitted.0.retain(|(_, Tensor { groups, .. })| groups.is_some());
    fitted
}
