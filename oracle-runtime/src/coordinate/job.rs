//! One training run of a search. It depends on no other, so any thread or machine may do it.

use oracle_abi::Process;
use serde::{Deserialize, Serialize};

use super::Study;
use crate::api::in_precision;
use crate::data::{Part, resample};
use crate::real::narrow;
use crate::train::{
    Enforcement, Observer, Problem, Search, Stream, Unseen, has_hidden_layers, metrics,
};
use crate::{Finding, Real, Result, Summary, Typed, Values};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub candidate: usize,
    pub fold: Option<u32>,
    pub start: usize,
    /// Its place in an ensemble, and the values that its named parameters start from.
    pub member: Option<(usize, Values)>,
    /// The most iterations of each stage, where folds have shown when to stop.
    pub limits: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub job: Job,
    pub parameters: Values,
    pub scales: Values,
    /// Its objective, stages, curve, notes and requirements.
    pub summary: Summary,
    /// Whether its last stage came to an end of its own.
    pub settled: bool,
    /// The iteration of each stage that validation kept.
    pub kept: Vec<usize>,
    /// The loss by which it competes with other starts, if not its objective.
    pub judged: Option<f64>,
    pub validation: Option<HeldOut>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldOut {
    /// The objective without its penalties.
    pub loss: f64,
    /// The rows that count, and each number of the outputs there, unless the model fails.
    pub lines: Vec<u32>,
    pub predictions: Vec<Vec<f64>>,
}

impl Done {
    pub fn is_unproved(&self) -> bool {
        self.summary.constraints.iter().any(|verdict| verdict.finding != Finding::Proved)
    }
}

impl Study {
    pub fn run(&self, job: &Job, observer: &mut Observer) -> Result<Done> {
        in_precision!(self.candidates[job.candidate], typed => self.run_in(typed, job, observer))
    }

    fn run_in<T: Real>(&self, typed: Typed<T>, job: &Job, observer: &mut Observer) -> Result<Done> {
        // A fold's own rows may not say when its network stops, so those of the next few folds do.
        let (model, folds) = (typed.model, self.division.folds as u32);
        let inner = if folds > 2 && has_hidden_layers(model) { folds.div_ceil(6) } else { 0 };
        let is_inner = |part| matches!((part, job.fold), (Part::Fold(own), Some(fold)) if (1..=inner).contains(&((own + folds - fold) % folds)));
        let mut train = self.train_without(job.candidate, job.fold, is_inner)?;
        let seen = train.experiments.names.clone();
        if let Some((member, _)) = job.member {
            train =
                resample(model, &train, &mut Stream::Member(member).random(model.settings.seed));
        }
        let groups: Vec<&str> = self
            .whole(job.candidate)
            .sheet
            .groups
            .iter()
            .flat_map(|labels| &labels.names)
            .map(String::as_str)
            .collect();
        let mut problem = Problem::new(typed, train, self.init.as_ref(), &groups)?;
        problem.restart(job.start, job.member.as_ref().map(|(_, values)| values))?;
        let unseen =
            |data: Option<_>| data.map(|data| Unseen::new(typed, data, Some(&seen))).transpose();
        let mut validation = unseen(self.validation(job.candidate, job.fold))?;
        let mut inner = unseen(
            job.fold.filter(|_| inner > 0).and_then(|_| self.rows(job.candidate, is_inner)),
        )?;

        let (mut summary, mut enforcement) =
            (Summary::default(), Enforcement::new(&mut problem.engine, &problem.start));
        let mut judge = if job.fold.is_some() { inner.as_mut() } else { validation.as_mut() }
            .filter(|_| !model.processes.iter().any(Process::has_labels));
        let is_validated = judge.is_some() || !job.limits.is_empty();
        let mut best = Search {
            problem: &mut problem,
            validation: judge.as_deref_mut(),
            observer,
            start: job.start,
            limits: &job.limits,
        }
        .run(&mut summary)?;
        let Problem { mut engine, mut scales, .. } = problem;
        summary.constraints =
            enforcement.run(&mut engine, &mut best.values, is_validated, observer, &mut summary);
        if !model.processes.is_empty() {
            engine.condition(&narrow(&best.values), &mut scales, &mut summary.notes)?;
        }

        let parameters = Values::from_vector(&engine.binding, &best.values);
        let judged = judge.map(|part| part.loss(&parameters, &scales));
        // An evidence says nothing of rows that it has not seen, and objectives of different forms cannot be compared.
        let is_apart = |other: &oracle_abi::Model| {
            other.processes.iter().any(Process::has_labels)
                || other.loss != model.loss
                    && other.program.likelihood.and(model.program.likelihood).is_none()
        };
        let by_errors = self.candidates.iter().any(|it| is_apart(it.description()));
        let validation = validation.map(|mut part| {
            let predictions = part.predict(&parameters, &scales).unwrap_or_default();
            let loss = match by_errors {
                _ if predictions.is_empty() && !model.outputs.is_empty() => f64::INFINITY,
                true => metrics::standard_loss(
                    model,
                    &part.engine.binding.data.sheet,
                    &predictions,
                    &scales,
                ),
                false => part.loss(&parameters, &scales),
            };
            let data = &part.engine.binding.data;
            let rows = data.rows_where(|row| data.sheet.counted[row]);
            let predictions = predictions
                .iter()
                .map(|column| rows.iter().map(|&row| column[row as usize]).collect());
            HeldOut {
                loss,
                lines: rows.iter().map(|&row| data.lines[row as usize]).collect(),
                predictions: predictions.collect(),
            }
        });
        Ok(Done {
            job: Job { member: None, ..job.clone() },
            parameters,
            scales,
            summary,
            settled: best.settled,
            kept: best.kept,
            judged,
            validation,
        })
    }
}
