//! Starts a function inside equations where they hold at the measurements.
//!
//! That fit needs no root, so it also works where an untrained function gives a row none.

use std::ops::ControlFlow;

use super::starts;
use crate::Real;
use crate::engine::Engine;
use crate::optimise::{Normal, Objective, lbfgs};
use crate::real::{all_finite, narrow};

const ITERATIONS: usize = 100;

struct Residuals<'e, 'a, T>(&'e mut Engine<'a, T>);

impl<T: Real> Objective for Residuals<'_, '_, T> {
    fn value(&mut self, values: &[f64]) -> Option<f64> {
        Some(self.value_and_gradient(values)?.0)
    }

    fn value_and_gradient(&mut self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        let (sum, mut slopes) =
            self.0.squares_of(&self.0.binding.model.program.guide, &narrow(values));
        slopes.resize(values.len(), 0.0);
        (sum.is_finite() && all_finite(&slopes)).then_some((sum, slopes))
    }

    fn normal_equations(&mut self, _: &[f64]) -> Option<Normal> {
        None
    }

    fn noise(&self) -> f64 {
        T::EPSILON
    }
}

/// Moves the weights that `is_free` names, as far as that lowers the objective.
pub fn follow<T: Real>(engine: &mut Engine<T>, values: &mut [f64], is_free: impl Fn(&str) -> bool) {
    let model = engine.binding.model;
    let weights = model
        .parameters
        .iter()
        .filter(|it| it.is_weight() && is_free(&it.name) && model.has_network());
    let space = starts::space(&engine.binding, values)
        .only(values, weights.flat_map(|it| it.offset..it.offset + it.width()));
    if model.program.guide.results == 0 || !model.settings.scaling || space.lower == space.upper {
        return;
    }
    // The way there may pass better starts than its end, at which a row can lose its root.
    let mut way = vec![values.to_vec()];
    let mut iteration = 0;
    lbfgs(&mut Residuals(engine), &space, &mut values.to_vec(), ITERATIONS, &mut |values, _| {
        iteration += 1;
        way.extend((iteration < 10 || iteration % 10 == 0).then(|| values.to_vec()));
        ControlFlow::Continue(())
    });
    let scored = way.iter().filter_map(|point| Some((engine.value(point)?, point)));
    if let Some((_, best)) = scored.min_by(|a, b| a.0.total_cmp(&b.0)) {
        values.copy_from_slice(best);
    }
}
