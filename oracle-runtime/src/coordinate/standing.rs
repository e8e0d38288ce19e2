//! How each candidate has done so far.

use std::collections::{BTreeMap, HashMap};

use oracle_abi::{Goal, Score};

use super::{Done, Study};
use crate::train::metrics;
use crate::{Error, Metric, Result, Scores};

#[derive(Default)]
pub struct Standing {
    /// The best start in each fold, or without folds.
    pub best: BTreeMap<Option<u32>, Done>,
    pub starts: usize,
    pub failures: usize,
    pub fault: Option<Error>,
}

impl Standing {
    pub fn add(&mut self, result: Result<Done>) {
        let rank =
            |done: &Done| (done.is_unproved(), done.judged.unwrap_or(0.0), done.summary.objective);
        self.starts += 1;
        match result {
            Ok(done)
                if self.best.get(&done.job.fold).is_none_or(|best| rank(&done) < rank(best)) =>
            {
                drop(self.best.insert(done.job.fold, done))
            }
            Ok(_) => {}
            Err(fault) => {
                self.failures += 1;
                self.fault.get_or_insert(fault);
            }
        }
    }

    /// The loss on validation rows, over all folds; or without any, the objective.
    pub fn loss(&self) -> Option<f64> {
        let weighted = |done: &Done| {
            done.validation
                .as_ref()
                .map_or((1.0, done.summary.objective), |it| (it.lines.len() as f64, it.loss))
        };
        let (rows, sum) = self
            .best
            .values()
            .map(weighted)
            .filter(|&(rows, _)| rows > 0.0)
            .fold((0.0, 0.0), |sums, (rows, loss)| (sums.0 + rows, sums.1 + rows * loss));
        Some(sum / rows).filter(|loss| loss.is_finite())
    }

    /// The metrics of the held-out predictions, pooled over the folds.
    pub fn validation(&self, study: &Study, candidate: usize) -> Vec<Metric> {
        let (model, data) = (study.candidates[candidate].description(), study.whole(candidate));
        let parts: Vec<_> =
            self.best.values().filter_map(|done| done.validation.as_ref()).collect();
        if parts.is_empty() || parts.iter().any(|part| part.predictions.is_empty()) {
            return Vec::new();
        }
        let places: HashMap<u32, u32> = data.lines.iter().copied().zip(0..).collect();
        let rows: Vec<u32> =
            parts.iter().flat_map(|part| &part.lines).map(|line| places[line]).collect();
        let pooled = |column: usize| {
            parts.iter().flat_map(|part| &part.predictions[column]).copied().collect()
        };
        metrics::of(
            model,
            &data.select(&rows).sheet,
            &(0..parts[0].predictions.len()).map(pooled).collect::<Vec<_>>(),
        )
    }
}

/// The first goal that these metrics miss, in words.
pub fn missed(goals: &[Goal], metrics: &[Metric]) -> Option<String> {
    goals.iter().find_map(|Goal { score, output, limit, is_strict }| {
        let found =
            metrics.iter().find(|metric| metric.output == *output).and_then(|metric| {
                match (metric.scores, score) {
                    (Scores::Classes { accuracy }, _) => Some(accuracy),
                    (Scores::Numbers { r2, .. }, Score::R2) => r2,
                    (Scores::Numbers { mae, .. }, Score::Mae) => mae,
                    (Scores::Numbers { rmse, .. }, Score::Mse) => rmse.map(|rmse| rmse * rmse),
                    (Scores::Numbers { rmse, .. }, _) => rmse,
                }
            });
        let is_met = found.is_some_and(|found| {
            if found == *limit { !is_strict } else { (found < *limit) == score.is_error() }
        });
        let sign = format!(
            "{}{}",
            if score.is_error() { "<" } else { ">" },
            if *is_strict { "" } else { "=" }
        );
        let found =
            found.map_or("it has no value".into(), |found| format!("it is {}", found as f32));
        (!is_met).then(|| {
            format!(
                "the goal `{}({output}) {sign} {limit}`: {found}",
                format!("{score:?}").to_lowercase()
            )
        })
    })
}
