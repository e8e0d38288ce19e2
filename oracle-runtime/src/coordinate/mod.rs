//! A search: rounds of independent jobs, and the merge of their results.
//!
//! Jobs are numbered and seeded by what they are, and merged in order. So the number of threads changes nothing.

mod finish;
mod job;
mod standing;
mod study;
mod threads;

use std::ops::ControlFlow;

pub use job::{Done, Job};
use standing::{Standing, missed};
pub use study::{Study, read};

use crate::train::{Delegate, Observer};
use crate::{Candidate, Error, Executable, Fit, Metric, Result, Table, Training};

/// The further rounds of starts that a goal may take, and the fewest starts in each.
const RETRIES: usize = 3;
const RETRY_STARTS: usize = 2;
/// The most jobs that wait at once.
const MOST_JOBS: usize = 4096;

struct Coordinator<'s, 'o> {
    study: &'s Study,
    observer: &'s mut Observer<'o>,
    delegate: Option<Box<Delegate<'o>>>,
    is_interrupted: bool,
}

pub fn train(executable: &Executable, table: &Table, training: Training) -> Result<Fit> {
    let study = Study::new(executable.candidates(), table, training.test, training.init)?;
    let mut observer = training.observer.unwrap_or_else(|| Box::new(|_| ControlFlow::Continue(())));
    Coordinator {
        study: &study,
        observer: &mut *observer,
        delegate: training.delegate,
        is_interrupted: false,
    }
    .search()
}

impl Coordinator<'_, '_> {
    /// Hands each job's candidate and result to `merge`, in order.
    fn run(
        &mut self,
        mut jobs: impl Iterator<Item = Job>,
        mut merge: impl FnMut(usize, Result<Done>),
    ) {
        loop {
            let batch: Vec<Job> = jobs.by_ref().take(MOST_JOBS).collect();
            if batch.is_empty() || self.is_interrupted {
                return;
            }
            let results;
            (results, self.is_interrupted) = match &mut self.delegate {
                Some(delegate) => {
                    delegate(&batch).map_or((Vec::new(), true), |results| (results, false))
                }
                None => threads::run(self.study, &batch, self.observer),
            };
            batch.iter().zip(results).for_each(|(job, result)| merge(job.candidate, result));
        }
    }

    fn search(mut self) -> Result<Fit> {
        let study = self.study;
        let (model, count) =
            (|candidate: usize| study.candidates[candidate].description(), study.candidates.len());
        let folds: Vec<Option<u32>> = if study.division.folds == 0 {
            vec![None]
        } else {
            (0..study.division.folds as u32).map(Some).collect()
        };
        let mut standings: Vec<Standing> = (0..count).map(|_| Standing::default()).collect();
        let (goals, mut ranking) = (&model(0).settings.goal, Vec::new());
        for round in 0..=if goals.is_empty() { 0 } else { RETRIES } {
            let starts = |candidate: usize| {
                let (first, later) = (
                    model(candidate).settings.starts,
                    model(candidate).settings.starts.max(RETRY_STARTS),
                );
                if round == 0 {
                    0..first
                } else {
                    first + (round - 1) * later..first + round * later
                }
            };
            let of_start = |(candidate, start)| {
                folds.iter().map(move |&fold| Job { candidate, fold, start, ..Job::default() })
            };
            // Large candidates are usually written last, and should not be left to run alone.
            let jobs = (0..count)
                .rev()
                .flat_map(|candidate| starts(candidate).map(move |start| (candidate, start)))
                .flat_map(of_start);
            self.run(jobs, |candidate, result| standings[candidate].add(result));
            ranking = self.rank(&standings, folds.len())?;
            if missed(goals, &ranking[0].1).is_none() {
                break;
            }
        }

        let (winner, judged) = ranking.swap_remove(0);
        let candidates =
            (0..count).filter(|_| !model(0).choices.is_empty()).map(|place| Candidate {
                choices: model(place).choices.clone(),
                loss: standings[place].loss(),
                failure: standings[place]
                    .fault
                    .as_ref()
                    .filter(|_| standings[place].best.len() < folds.len())
                    .map(|fault| fault.message.clone()),
                is_chosen: place == winner,
            });
        let candidates: Vec<Candidate> = candidates.collect();
        let mut standing = standings.swap_remove(winner);
        let (limits, pooled) =
            (self.limits(winner, &standing), standing.best.keys().flatten().count());
        if study.division.folds > 0 {
            let mut last = Standing::default();
            let jobs = (0..standing.starts.div_ceil(folds.len())).map(|start| Job {
                candidate: winner,
                start,
                limits: limits.clone(),
                ..Job::default()
            });
            self.run(jobs, |_, result| last.add(result));
            // After an interruption, a fold's fit is the best that there is.
            if !self.is_interrupted || !last.best.is_empty() {
                standing = last;
            }
        }
        let Some((_, mut done)) = standing.best.pop_first() else {
            return Err(standing
                .fault
                .unwrap_or_else(|| Error::new("training was interrupted before it had a fit")));
        };
        let members = self.ensemble(&mut done, limits);

        let summary = &mut done.summary;
        let failures = if standing.failures > 0 {
            format!("; the model failed at {} of them", standing.failures)
        } else {
            String::new()
        };
        let start = (standing.starts > 1 && done.job.fold.is_none()).then(|| {
            format!(
                "start {} of {} gave the best fit{failures}",
                done.job.start + 1,
                standing.starts
            )
        });
        let unjudged = (count > 1 && done.validation.is_none() && study.division.folds == 0).then(|| "no rows validate, so the candidates are ranked by their objective, which favours the largest".to_owned());
        let of_fold = done.job.fold.map(|_| {
            "this is the fit of one fold, which has not seen all training rows".to_owned()
        });
        summary
            .notes
            .splice(0..0, study.notes.iter().cloned().chain(start).chain(unjudged).chain(of_fold));
        (summary.candidates, summary.interrupted, summary.folds) =
            (candidates, self.is_interrupted, pooled);
        let mut fit = finish::fit(study, done, members)?;
        if study.division.folds > 0 {
            fit.summary.validation = judged;
        }
        let summary = &mut fit.summary;
        summary.missed_goal = missed(
            goals,
            if summary.validation.is_empty() { &summary.train } else { &summary.validation },
        );
        Ok(fit)
    }

    /// The candidates that have a fit, the best first; each with the metrics that a goal judges.
    fn rank(&self, standings: &[Standing], folds: usize) -> Result<Vec<(usize, Vec<Metric>)>> {
        let (study, mut ranked) = (self.study, Vec::new());
        let goals = &study.candidates[0].description().settings.goal;
        for (candidate, standing) in standings
            .iter()
            .enumerate()
            .filter(|(_, it)| it.best.len() == folds || self.is_interrupted && !it.best.is_empty())
        {
            let metrics = match standing.best.get(&None) {
                Some(_) if goals.is_empty() => Vec::new(),
                Some(done) if done.validation.is_none() => {
                    finish::fit(study, done.clone(), Vec::new())?.summary.train
                }
                _ => standing.validation(study, candidate),
            };
            let flaws = (
                folds - standing.best.len(),
                standing.best.values().any(Done::is_unproved),
                missed(goals, &metrics).is_some(),
            );
            ranked.push((flaws, standing.loss().unwrap_or(f64::INFINITY), candidate, metrics));
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        match standings.iter().find_map(|standing| standing.fault.clone()) {
            fault if ranked.is_empty() => {
                Err(fault
                    .unwrap_or_else(|| Error::new("training was interrupted before it had a fit")))
            }
            _ => Ok(ranked
                .into_iter()
                .map(|(.., candidate, metrics)| (candidate, metrics))
                .collect()),
        }
    }

    /// For a network, the median over the folds of the iteration at which each stage did best.
    fn limits(&self, winner: usize, standing: &Standing) -> Vec<usize> {
        if self.study.division.folds == 0
            || !crate::train::has_hidden_layers(self.study.candidates[winner].description())
        {
            return Vec::new();
        }
        let median = |stage: usize| {
            let mut kept: Vec<usize> =
                standing.best.values().filter_map(|done| done.kept.get(stage)).copied().collect();
            kept.sort_unstable();
            kept.get(kept.len() / 2).copied()
        };
        (0..).map_while(median).collect()
    }

    fn ensemble(&mut self, done: &mut Done, limits: Vec<usize>) -> Vec<Done> {
        let Job { candidate, start, .. } = done.job;
        let model = self.study.candidates[candidate].description();
        let size = model.settings.ensemble.unwrap_or(0);
        if size > 0 && model.processes.iter().any(oracle_abi::Process::has_labels) {
            done.summary.notes.push(
                "there is no ensemble, since a process with labels has its own intervals".into(),
            );
            return Vec::new();
        }
        let job = |member| Job {
            candidate,
            fold: None,
            start: start + 1 + member,
            member: Some((member, done.parameters.clone())),
            limits: limits.clone(),
        };
        let mut members = Vec::new();
        self.run((0..size).map(job), |_, result| {
            members.extend(result.ok().filter(|member| !member.summary.interrupted))
        });
        members.retain(|member| !member.is_unproved() || done.is_unproved());
        if members.len() < size {
            members.truncate(if members.len() > 1 { size } else { 0 });
            done.summary.notes.push(format!(
                "the ensemble has {} of its {size} members; the others failed or were not finished",
                members.len()
            ));
        }
        members
    }
}
