//! Runs the stages from one start.

use std::ops::ControlFlow;

use oracle_abi::Optimizer;
use rand_pcg::Pcg64;

use super::plan::{self, Stage};
use super::{Observer, Problem, Progress, Stream, Unseen, horizon, hypers, prior, starts};
use crate::optimise::{
    Ending, Method, Objective, Space, descend, in_logarithms, lbfgs, least_squares,
};
use crate::real::narrow;
use crate::{Real, Result, StageReport, Summary, Values};

/// An objective this far below 0 has stopped only at the end of the numbers.
const RUNAWAY: f64 = 1e30;
/// About how many points of the training curve a fit keeps.
const CURVE: usize = 200;
/// How often the weight of the priors may be chosen anew.
const REWEIGHINGS: usize = 6;
const NAMED_ITERATIONS: usize = 20;

pub struct Search<'s, 'a, 'o, T> {
    pub problem: &'s mut Problem<'a, T>,
    pub validation: Option<&'s mut Unseen<'a, T>>,
    pub observer: &'s mut Observer<'o>,
    pub start: usize,
    /// The most iterations of each stage, if something else than its own rules says so.
    pub limits: &'s [usize],
}

/// Where one start led.
pub struct Outcome {
    pub values: Vec<f64>,
    /// Whether its last stage came to an end of its own.
    pub settled: bool,
    /// The iteration of each stage that validation kept.
    pub kept: Vec<usize>,
    stages: Vec<StageReport>,
    curve: Vec<(usize, f64, Option<f64>)>,
    interrupted: bool,
    /// The best validation loss so far, with its values.
    best: Option<(f64, Vec<f64>)>,
}

impl<T: Real> Search<'_, '_, '_, T> {
    pub fn run(mut self, summary: &mut Summary) -> Result<Outcome> {
        let settings = &self.problem.engine.binding.model.settings;
        let first = self.problem.start.clone();
        let (mut stages, space) = (
            plan::stages(&self.problem.engine.binding),
            starts::space(&self.problem.engine.binding, &first),
        );
        stages.iter_mut().zip(self.limits).for_each(|(stage, &limit)| stage.cut_to(limit));
        let mut winner = None::<([f64; 2], Outcome)>;
        for mut values in if self.start == 0 {
            hypers::variations(&mut self.problem.engine, &first)
        } else {
            vec![first]
        } {
            space.project(&mut values);
            let (score, outcome) = self.best_from(values, &stages, &space);
            summary.interrupted = outcome.interrupted;
            if winner.as_ref().is_none_or(|(best, _)| score < *best) {
                winner = Some((score, outcome));
            }
            if summary.interrupted {
                break;
            }
        }
        let ([_, mut objective], mut outcome) = winner.expect("there is a start");
        for _ in 0..if settings.optimizer.is_empty() { REWEIGHINGS } else { 0 } {
            if summary.interrupted || !self.reweigh(&outcome.values) {
                break;
            }
            let earlier = std::mem::take(&mut outcome.stages);
            outcome = self.descend_from(outcome.values, &stages, &space);
            outcome
                .stages
                .iter_mut()
                .zip(earlier.iter().rev())
                .for_each(|(own, earlier)| own.iterations += earlier.iterations);
            (summary.interrupted, objective) =
                (outcome.interrupted, self.score(&outcome.values)[1]);
        }
        let has_stopped_early = outcome.best.is_some() || !self.limits.is_empty();
        if has_stopped_early
            && settings.optimizer.is_empty()
            && !summary.interrupted
            && self.finish_named(&mut outcome.values, &space)
        {
            objective = self.score(&outcome.values)[1];
        }
        if !objective.is_finite() {
            self.problem.engine.checked_gradient(&narrow(&outcome.values))?;
        }
        let every = outcome.curve.len().div_ceil(CURVE).max(1);
        let points = outcome.curve.iter().enumerate().filter(|(place, _)| {
            *place < 20 || place % every == 0 || place + 1 == outcome.curve.len()
        });
        summary.curve =
            points.map(|(_, &point)| point).filter(|point| point.1.is_finite()).collect();
        (summary.objective, summary.stages) = (objective, std::mem::take(&mut outcome.stages));
        Ok(outcome)
    }

    /// Stopping early is meant to restrain the weights. It would also leave the named parameters near their
    /// starts, so they go on alone. Returns whether there are any.
    fn finish_named(&mut self, values: &mut [f64], space: &Space) -> bool {
        let named = space.only(values, (0..values.len()).filter(|&place| !space.is_weight[place]));
        let are_any = named.lower != named.upper;
        if are_any {
            let engine = &mut self.problem.engine;
            let optimise = plan::method(&engine.binding);
            optimise(engine, &named, values, NAMED_ITERATIONS, &mut |_, _| {
                ControlFlow::Continue(())
            });
        }
        are_any
    }

    /// Gives the priors the weight that the errors at these values call for, if that is another.
    fn reweigh(&mut self, values: &[f64]) -> bool {
        let Problem { engine, scales, typed, .. } = &mut *self.problem;
        let mut own = scales.to_scales(typed.model);
        let has_changed = prior::weigh(engine, values, &mut own, 1.0);
        *scales = Values::from_scales(typed.model, &own);
        has_changed
    }

    /// The validation loss, and then the objective.
    fn score(&mut self, values: &[f64]) -> [f64; 2] {
        [self.validation_loss(values), self.problem.engine.value(values)]
            .map(|loss| loss.unwrap_or(f64::INFINITY))
    }

    /// Fits the whole record at once and, if that fits badly, by a growing horizon too.
    fn best_from(
        &mut self,
        values: Vec<f64>,
        stages: &[Stage],
        space: &Space,
    ) -> ([f64; 2], Outcome) {
        let mut direct = self.descend_from(values.clone(), stages, space);
        let (score, horizons) = (self.score(&direct.values), self.problem.horizons());
        if direct.interrupted
            || values.is_empty()
            || horizons.is_empty()
            || self.problem.fits_well(&direct.values)
        {
            return (score, direct);
        }
        let (starts, mut iterations) = (self.problem.typed.model.settings.starts, 0);
        let most = horizons.len() * horizon::ITERATIONS;
        let grown = self.problem.grow_horizon(&values, &horizons, &mut |_, objective| {
            iterations += 1;
            let progress = Progress {
                start: (self.start, starts),
                optimizer: "horizon",
                iteration: (iterations, most),
                objective,
                validation: None,
            };
            let flow = (self.observer)(&progress);
            direct.interrupted = flow.is_break();
            flow
        });
        let Some(mut other) = grown.map(|values| self.descend_from(values, stages, space)) else {
            return (score, direct);
        };
        let ending = "grew to the whole record".into();
        other.stages.insert(0, StageReport { optimizer: "horizon".into(), iterations, ending });
        direct.interrupted = other.interrupted;
        let other_score = self.score(&other.values);
        // The same minimum, found again, is not better.
        if other_score < score.map(|loss| loss - 1e-6 * loss.abs().min(f64::MAX)) {
            (other_score, other)
        } else {
            (score, direct)
        }
    }

    fn validation_loss(&mut self, values: &[f64]) -> Option<f64> {
        let parameters = Values::from_vector(&self.problem.engine.binding, values);
        self.validation
            .as_mut()
            .map(|validation| validation.loss(&parameters, &self.problem.scales))
    }

    fn descend_from(&mut self, values: Vec<f64>, stages: &[Stage], space: &Space) -> Outcome {
        let learns = self.problem.engine.binding.model.has_network();
        let loss = learns.then(|| self.validation_loss(&values)).flatten();
        let best = loss.filter(|loss| loss.is_finite()).map(|loss| (loss, values.clone()));
        let mut outcome = Outcome {
            values,
            settled: true,
            kept: Vec::new(),
            curve: Vec::new(),
            stages: Vec::new(),
            interrupted: false,
            best,
        };
        let mut random =
            Stream::Batches(self.start).random(self.problem.engine.binding.model.settings.seed);
        for &stage in stages.iter().filter(|_| !space.lower.is_empty()) {
            let ending = self.run_stage(stage, space, &mut random, &mut outcome);
            // Weights that turn out negative, say, leave a sum of squares without a Jacobian.
            if ending == Ending::Failed
                && stage.is_default
                && matches!(stage.optimizer, Optimizer::LeastSquares { .. })
            {
                outcome.stages.pop();
                outcome.kept.pop();
                let stage = Stage {
                    optimizer: Optimizer::Lbfgs { iterations: None },
                    limit: 5000,
                    patience: 150,
                    ..stage
                };
                self.run_stage(stage, space, &mut random, &mut outcome);
            }
            if outcome.interrupted {
                break;
            }
        }
        outcome
    }

    fn run_stage(
        &mut self,
        stage: Stage,
        space: &Space,
        random: &mut Pcg64,
        outcome: &mut Outcome,
    ) -> Ending {
        let Problem { engine, scales, .. } = &mut *self.problem;
        let model = engine.binding.model;
        let name = match stage.optimizer {
            Optimizer::Adam(_) => "adam",
            Optimizer::Sgd(_) => "sgd",
            Optimizer::Lbfgs { .. } => "lbfgs",
            Optimizer::LeastSquares { .. } => "least_squares",
        };
        let mut validation = self.validation.as_deref_mut().filter(|_| model.has_network());
        let names = validation.is_some().then(|| Values::places(&engine.binding));
        let (mut iteration, mut last_best, mut mark) = (0, 0, (0, f64::INFINITY));
        let mut reason = "";
        let mut watcher = |values: &[f64], objective: f64| {
            iteration += 1;
            let loss = validation
                .as_mut()
                .zip(names.as_ref())
                .map(|(validation, names)| validation.loss(&names.gather(values), scales));
            if let Some(loss) = loss.filter(|&loss| {
                outcome.best.as_ref().map_or(loss.is_finite(), |(best, _)| loss < *best)
            }) {
                (outcome.best, last_best) = (Some((loss, values.to_vec())), iteration);
            }
            if objective < mark.1 - stage.least_gain.unwrap_or(0.0) * objective.abs() {
                mark = (iteration, objective);
            }
            let progress = Progress {
                start: (self.start, model.settings.starts),
                optimizer: name,
                iteration: (iteration, stage.limit),
                objective,
                validation: loss,
            };
            outcome.interrupted = (self.observer)(&progress).is_break();
            outcome.curve.push((
                outcome.curve.len() + 1,
                objective,
                loss.filter(|loss| loss.is_finite()),
            ));
            reason = match () {
                () if outcome.interrupted => "interrupted",
                () if outcome.best.is_some()
                    && iteration - last_best >= stage.patience.max(last_best / 2) =>
                {
                    "validation no longer improved"
                }
                () if stage.least_gain.is_some() && iteration - mark.0 >= stage.patience => {
                    "the objective levelled off"
                }
                () => return ControlFlow::Continue(()),
            };
            ControlFlow::Break(())
        };

        let values = &mut outcome.values;
        let adam = if stage.is_default { Method::ScaledAdam } else { Method::Adam };
        let ending = match stage.optimizer {
            Optimizer::Adam(plan) => {
                descend(engine, adam, plan, space, values, random, &mut watcher)
            }
            Optimizer::Sgd(plan) => {
                descend(engine, Method::Sgd, plan, space, values, random, &mut watcher)
            }
            Optimizer::Lbfgs { .. } if !model.processes.is_empty() => {
                in_logarithms(engine, space, values, stage.limit, &mut watcher)
            }
            Optimizer::Lbfgs { .. } => lbfgs(engine, space, values, stage.limit, &mut watcher),
            Optimizer::LeastSquares { .. } => {
                least_squares(engine, space, values, stage.limit, &mut watcher)
            }
        };
        // A descent shows its values before any training row has tried them.
        let is_descent = matches!(stage.optimizer, Optimizer::Adam(_) | Optimizer::Sgd(_));
        outcome.best.take_if(|(_, best)| is_descent && engine.value(best).is_none());
        if let Some((_, best)) = &outcome.best {
            outcome.values.clone_from(best);
        }
        let has_run_off = mark.1 < -RUNAWAY;
        let words = match ending {
            Ending::Converged if has_run_off => "diverged, since the objective has no minimum",
            Ending::Converged => "converged",
            Ending::Limit if !self.limits.is_empty() => "stopped where the folds did best",
            Ending::Limit => "reached its limit",
            Ending::Stopped => reason,
            Ending::Failed => "found no step at which the model is finite",
        };
        outcome.settled = !matches!(
            (ending, stage.optimizer),
            (Ending::Failed, _) | (Ending::Limit, Optimizer::Adam(_) | Optimizer::Sgd(_))
        );
        outcome.kept.push(if outcome.best.is_some() { last_best } else { iteration });
        outcome.stages.push(StageReport {
            optimizer: name.into(),
            iterations: iteration,
            ending: words.into(),
        });
        ending
    }
}
