//! What a finished fit shows to be amiss in its model, and what may help.

use crate::engine::Engine;
use crate::{Metric, Real, Scores, Summary};

/// Fewer measurements than this say little of their noise.
const TELLING: usize = 10;

pub fn notes<T: Real>(engine: &mut Engine<T>, values: &[T], summary: &Summary) -> Vec<String> {
    let model = engine.binding.model;
    let is_noisy = summary
        .train
        .iter()
        .any(|it| matches!(it.scores, Scores::Numbers { r2: Some(..0.99999), .. }));
    let unequal = (is_noisy && model.program.likelihood.is_none() && model.program.squares.is_some() && has_unequal_noise(engine, values)).then(|| {
        "the objective does not weigh the outputs by their noise, which costs accuracy and distorts standard errors and intervals; `nll(y, sd)` with a `param` for each `sd` weighs them rightly".into()
    });
    let overfitted =
        summary.train.iter().filter(|_| super::has_hidden_layers(model)).filter(|train| {
            let own = summary
                .validation
                .iter()
                .chain(&summary.test)
                .filter(|it| it.output == train.output);
            own.into_iter().any(|held_out| is_much_worse(held_out, train))
        });
    let names: Vec<String> = overfitted.map(|metric| format!("`{}`", metric.output)).collect();
    let overfitting = (!names.is_empty()).then(|| {
        format!("held-out rows of {} are predicted much worse than the training rows; a penalty such as `1e-3 * l2(f)`, fewer units, a `gp` or an `ensemble` may help", names.join(", "))
    });
    unequal.into_iter().chain(overfitting).collect()
}

fn has_unequal_noise<T: Real>(engine: &mut Engine<T>, values: &[T]) -> bool {
    let (program, counts) = (&engine.binding.model.program, engine.binding.counts.clone());
    let telling: Vec<usize> = (0..counts.len())
        .filter(|&term| counts[term] >= TELLING && program.terms[term].is_measured())
        .collect();
    let Some(terms) = (telling.len() > 1).then(|| engine.terms(values).ok()).flatten() else {
        return false;
    };
    let variances = telling.iter().map(|&term| terms[term].0 * terms[term].1 / counts[term] as f64);
    variances.clone().fold(0.0, f64::max) > 9.0 * variances.fold(f64::INFINITY, f64::min)
}

fn is_much_worse(held_out: &Metric, train: &Metric) -> bool {
    match (held_out.scores, train.scores) {
        (
            Scores::Numbers { rmse: Some(error), r2: Some(r2), .. },
            Scores::Numbers { rmse: Some(own), .. },
        ) => held_out.rows >= TELLING && error > 2.0 * own && r2 < 0.9,
        _ => false,
    }
}
