//! A growing horizon. Over many periods, any wrong period fits worse than the record's mean; over
//! the first few rows it does not.

use std::ops::{ControlFlow, Range};

use super::{Problem, measured_columns, moments, plan, starts};
use crate::optimise::Watcher;
use crate::real::narrow;
use crate::{Real, Values};

const FEWEST_ROWS: usize = 8;
pub const ITERATIONS: usize = 60;

impl<T: Real> Problem<'_, T> {
    /// How many rows of each experiment each horizon has, short of the whole record.
    pub(super) fn horizons(&self) -> Vec<usize> {
        let (model, data) = (self.typed.model, &self.engine.binding.data);
        // A recurrent network alone forgets, so its errors do not grow with time.
        if model.states.iter().all(|state| state.is_recurrent)
            || !model.settings.optimizer.is_empty()
        {
            return Vec::new();
        }
        let (longest, washout) =
            (data.runs().iter().map(|run| run.len()).fold(0, usize::max), model.settings.washout);
        let halves = (1..).map(|halvings| longest.saturating_sub(washout) >> halvings);
        let mut horizons: Vec<usize> =
            halves.take_while(|&rows| rows >= FEWEST_ROWS).map(|rows| washout + rows).collect();
        horizons.reverse();
        horizons
    }

    /// Whether each output is explained over all experiments, and in none misses a smooth part.
    pub(super) fn fits_well(&mut self, values: &[f64]) -> bool {
        let Ok(predictions) = self.engine.predict(&narrow(values)) else { return false };
        let (data, columns) = (&self.engine.binding.data, measured_columns(self.typed.model));
        let misses = |column: usize,
                      predicted: &[f64],
                      rows: Range<usize>,
                      r2: f64,
                      only_if_smooth: bool| {
            let (measured, rows) =
                (&data.sheet.columns[column], rows.filter(|&row| data.sheet.has(row, &[column])));
            let errors: Vec<f64> = rows.clone().map(|row| predicted[row] - measured[row]).collect();
            let deviation = moments(rows.map(|row| measured[row])).unwrap_or_default().1;
            let squares: f64 = errors.iter().map(|error| error * error).sum();
            // Noise changes from row to row by more than its size.
            let is_smooth =
                errors.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>() < squares;
            let is_large = deviation > 0.0
                && squares > (1.0 - r2) * errors.len() as f64 * deviation * deviation;
            errors.len() >= FEWEST_ROWS && is_large && (is_smooth || !only_if_smooth)
        };
        !columns.zip(&predictions).filter_map(|(column, predicted)| Some((column?, predicted))).any(
            |(column, predicted)| {
                misses(column, predicted, 0..data.len(), 0.9, false)
                    || data.runs().into_iter().any(|run| misses(column, predicted, run, 0.95, true))
            },
        )
    }

    /// Fits ever more of each experiment. `None` if the watcher stops it, or if the model then fails
    /// on the whole record.
    pub(super) fn grow_horizon(
        &mut self,
        start: &[f64],
        horizons: &[usize],
        watcher: Watcher,
    ) -> Option<Vec<f64>> {
        let (whole, mut is_stopped) = (&self.engine.binding, false);
        let mut parameters = Values::from_vector(whole, start);
        let optimise = plan::method(whole);
        for &horizon in horizons {
            let rows = whole.data.rows_where(|row| (whole.data.ranks[row] as usize) < horizon);
            let mut engine = self.typed.bind(whole.data.select(&rows)).ok()?;
            let mut values = engine.adopt(&parameters, &self.scales).0;
            let space = starts::space(&engine.binding, &values);
            // With too few measurements, the values would wander off.
            let named = space.is_weight.iter().filter(|&&is_weight| !is_weight).count();
            if engine.binding.counts.iter().sum::<usize>() < FEWEST_ROWS.max(3 * named) {
                continue;
            }
            optimise(&mut engine, &space, &mut values, ITERATIONS, &mut |values, objective| {
                is_stopped = watcher(values, objective).is_break();
                if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if is_stopped {
                return None;
            }
            parameters = Values::from_vector(&engine.binding, &values);
        }
        let mut values = start.to_vec();
        parameters.write(whole, &mut values);
        self.engine.checked_gradient(&narrow(&values)).is_ok().then_some(values)
    }
}
