//! Connects each Gaussian process to the shared values and to the rows.

use faer::Mat;
use oracle_abi::{Method, Model, Process, ProcessStages, SLACK};

use super::worker::Worker;
use super::{Binding, Engine};
use crate::data::Sheet;
use crate::dynamics::{Cause, Failure};
use crate::process::{Cloud, Fault, Inference, Pairs, Posterior, Rows, Unlabelled};
use crate::real::widen;
use crate::{Real, Result, Values};

/// What an engine keeps of one process.
pub struct Belief {
    /// The rows of the data that have a label, and those of them that the last evidence took.
    labelled: Vec<u32>,
    taken: Vec<u32>,
    inference: Inference,
    /// A process without labels, at the last parameters.
    unlabelled: Option<std::result::Result<Unlabelled, Fault>>,
    /// From a fit.
    posterior: Option<Posterior>,
}

impl Belief {
    pub fn new(process: &Process, binding: &Binding) -> Belief {
        let labelled = binding
            .data
            .rows_where(|row| process.has_labels() && binding.data.sheet.has(row, &process.needs));
        Belief {
            labelled,
            taken: Vec::new(),
            inference: Inference::new(),
            unlabelled: None,
            posterior: None,
        }
    }
}

impl<T: Real> Worker<T> {
    fn pairs<'s>(&'s mut self, stages: &'s ProcessStages) -> Pairs<'s, T> {
        Pairs {
            stage: &stages.pairs,
            centre: stages.centre,
            machine: &mut self.machine,
            frame: &mut self.frame,
        }
    }

    fn inducing(&self, model: &Model, process: &Process) -> Cloud {
        let (scales, arity) = (
            &self.machine.shared[model.program.shared.scales.clone()],
            model.learned[process.learned].arity(),
        );
        scales[process.points..][..arity * process.inducing]
            .chunks(process.inducing.max(1))
            .map(widen)
            .collect()
    }
}

fn failure(process: usize, fault: Fault) -> Failure {
    Failure { row: 0, time: 0.0, state: 0, cause: Cause::Process(process, fault) }
}

/// Of rows with equal arguments, the first. Their labels must be equal too.
fn distinct(rows: &[u32], found: &Rows) -> std::result::Result<Vec<u32>, Fault> {
    let point = |place: usize| found.arguments.iter().map(move |axis| axis[place]);
    let mut places: Vec<usize> = (0..rows.len()).collect();
    places.sort_by(|&a, &b| {
        point(a)
            .zip(point(b))
            .map(|(a, b)| (a + 0.0).total_cmp(&(b + 0.0)))
            .find(|order| order.is_ne())
            .unwrap_or(a.cmp(&b))
    });
    let mut kept = Vec::new();
    for equals in places.chunk_by(|&a, &b| point(a).eq(point(b))) {
        if let Some(&other) = equals.iter().find(|&&other| {
            (found.label[other] - found.label[equals[0]]).abs() > 1e-12 * found.label[other].abs()
        }) {
            return Err(Fault::Conflict([equals[0], other].map(|place| rows[place] as usize)));
        }
        kept.push(rows[equals[0]]);
    }
    kept.sort_unstable();
    Ok(kept)
}

impl<'a, T: Real> Engine<'a, T> {
    fn processes(
        &self,
    ) -> impl Iterator<Item = (usize, &'a Process, &'a ProcessStages)> + use<'a, T> {
        let model = self.binding.model;
        model
            .processes
            .iter()
            .zip(&model.program.processes)
            .enumerate()
            .map(|(place, (process, stages))| (place, process, stages))
    }

    /// Leaves the coefficients of each process without labels in the shared values. They are NaN if it
    /// fails. Returns whether there is any.
    pub(super) fn supply_coefficients(&mut self) -> bool {
        for (place, process, stages) in self.processes() {
            let (Method::Unlabelled { values, .. }, worker) =
                (process.method, &mut self.crew.workers[0])
            else {
                continue;
            };
            let (inducing, whitened) = (
                worker.inducing(self.binding.model, process),
                widen(&worker.machine.shared[values..][..process.inducing]),
            );
            let found = Unlabelled::new(inducing, whitened, &mut worker.pairs(stages));
            let coefficients =
                found.as_ref().map_or(vec![f64::NAN; process.inducing], Unlabelled::coefficients);
            worker.machine.shared[process.supplied..]
                .iter_mut()
                .zip(coefficients)
                .for_each(|(own, value)| *own = T::of(value));
            self.beliefs[place].unlabelled = Some(found);
        }
        self.beliefs.iter().any(|belief| belief.unlabelled.is_some())
    }

    /// The results of a process's stage on the rows that have a label.
    pub fn labelled_rows(&mut self, process: usize, values: &[T]) -> Rows {
        self.prepare(values);
        let (stage, scene) =
            (&self.binding.model.program.processes[process].rows, self.binding.scene(values));
        Rows::of(self.crew.workers[0].columns_at(
            stage,
            &scene,
            &scene.data.sheet,
            &self.beliefs[process].labelled,
            &[],
        ))
    }

    /// Leaves each evidence in the shared values, which must be prepared.
    pub(super) fn supply_evidence(&mut self, values: &[T]) -> std::result::Result<(), Failure> {
        for (place, process, stages) in self.processes() {
            let (belief, worker, scene) =
                (&mut self.beliefs[place], &mut self.crew.workers[0], self.binding.scene(values));
            if let Some(found) = &belief.unlabelled {
                found.as_ref().map_err(|&fault| failure(place, fault))?;
                continue;
            }
            let mut on_rows = |rows: &[u32]| {
                Rows::of(worker.columns_at(&stages.rows, &scene, &scene.data.sheet, rows, &[]))
            };
            belief.taken.clone_from(&belief.labelled);
            if process.interpolates {
                belief.taken = distinct(&belief.labelled, &on_rows(&belief.labelled))
                    .map_err(|fault| failure(place, fault))?;
            }
            belief.inference.rows = on_rows(&belief.taken);
            belief.inference.inducing = worker.inducing(scene.model, process);
            let evidence = belief.inference.evidence(process.method, &mut worker.pairs(stages));
            worker.machine.shared[process.supplied] =
                T::of(evidence.map_err(|fault| failure(place, fault.among(&belief.taken)))?);
        }
        Ok(())
    }

    /// Moves the sums of the supplied values on to what the processes read. Returns whether there were any.
    pub(super) fn pull_supplied(&mut self, values: &[T]) -> bool {
        let mut any = false;
        for (place, process, stages) in self.processes() {
            let (belief, worker, gradient) = (
                &mut self.beliefs[place],
                &mut self.crew.workers[0],
                &mut self.tallies[0].gradient,
            );
            let own = &mut gradient.sums[process.supplied..]
                [..if process.has_labels() { 1 } else { process.inducing }];
            let mut cotangent: Vec<f64> =
                own.iter_mut().map(|sum| std::mem::take(sum).f64()).collect();
            if cotangent.iter().all(|&sum| sum == 0.0) {
                continue;
            }
            any = true;
            match (process.method, &belief.unlabelled) {
                (Method::Unlabelled { values, .. }, Some(Ok(unlabelled))) => {
                    unlabelled.pull(&mut cotangent, &mut worker.pairs(stages), &mut gradient.sums);
                    gradient.sums[values..]
                        .iter_mut()
                        .zip(cotangent)
                        .for_each(|(sum, own)| *sum += T::of(own));
                }
                (_, Some(_)) => {}
                (method, None) => {
                    let slopes = belief.inference.pull(
                        method,
                        cotangent[0],
                        &mut worker.pairs(stages),
                        &mut gradient.sums,
                    );
                    let columns: Vec<&Vec<f64>> = slopes.columns().collect();
                    worker.pull_rows(
                        &stages.rows,
                        &self.binding.scene(values),
                        &belief.taken,
                        |result, at| columns[result][at],
                        gradient,
                    );
                }
            }
        }
        any
    }

    /// How many rows of the data give each process a label.
    pub fn labels(&self) -> impl Iterator<Item = usize> {
        self.beliefs.iter().map(|belief| belief.labelled.len())
    }

    /// Adds to `scales` what each process has learned at these values, and to `notes` any jitter.
    pub fn condition(
        &mut self,
        values: &[T],
        scales: &mut Values,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let model = self.binding.model;
        let has_curvature =
            model.program.squares.is_some() && model.processes.iter().any(|it| !it.has_labels());
        let mut normal = has_curvature.then(|| self.normal(values).ok()).flatten();
        self.settle(values, None, 0).map_err(|failure| self.explain(failure))?;
        for (place, process, _) in self.processes() {
            let (belief, name) = (&self.beliefs[place], &model.learned[process.learned].name);
            let posterior = match (process.method, &belief.unlabelled, &mut normal) {
                (Method::Unlabelled { values, prior }, Some(Ok(unlabelled)), Some(normal)) => {
                    let weight = self.crew.workers[0].machine.shared
                        [model.program.shared.scales.start + prior]
                        .f64()
                        .powi(2);
                    let entry = |row: usize, column: usize| {
                        *normal.entry(values + row.max(column), values + row.min(column)) / weight
                    };
                    unlabelled.posterior(Mat::from_fn(process.inducing, process.inducing, entry))
                }
                (_, Some(_), _) => None,
                (method, None, _) => Some(belief.inference.posterior(method)),
            };
            scales.0.extend(posterior.into_iter().flat_map(|posterior| posterior.tensors(name)));
            let jitter = belief.inference.jitter();
            if jitter > 0.0 && process.method == Method::Exact {
                notes.push(format!("the kernel's matrix of `{name}` needed a jitter of {jitter:.0e} of its diagonal"));
            }
        }
        self.take_posteriors(scales);
        Ok(())
    }

    /// Puts the centres and coefficients that `scales` hold after the shared values.
    pub(super) fn take_posteriors(&mut self, scales: &Values) {
        let model = self.binding.model;
        let mut end = model.program.shared.length + SLACK;
        for (place, process, stages) in self.processes() {
            let (learned, shared) =
                (&model.learned[process.learned], &mut self.crew.workers[0].machine.shared);
            self.beliefs[place].posterior = Posterior::read(scales, &learned.name, learned.arity());
            let Some(posterior) = &self.beliefs[place].posterior else { continue };
            let (count, size) = (posterior.coefficients.len(), learned.arity() + 1);
            shared.reserve(end + count * size);
            shared[end..]
                .iter_mut()
                .zip(posterior.records())
                .for_each(|(own, value)| *own = T::of(value));
            shared[stages.centre + size + 1..][..2]
                .copy_from_slice(&[end, count].map(|number| T::of(number as f64)));
            // So that `f32` holds the next start exactly.
            end = (end + count * size).next_multiple_of(1024);
        }
    }

    /// The standard deviation of each number of the predictions that depends on a process with labels;
    /// or, at the arguments in a sheet, of the function at that place alone.
    pub fn deviations(
        &mut self,
        values: &[T],
        alone: Option<(usize, &Sheet)>,
    ) -> Result<Vec<(usize, Vec<f64>)>> {
        let mut all: Vec<(usize, Vec<f64>)> = Vec::new();
        for (place, process, stages) in self.processes() {
            let spread = &stages.spreads[usize::from(alone.is_some())];
            if spread.results.is_empty()
                || self.beliefs[place].posterior.is_none()
                || alone.is_some_and(|(function, _)| function != process.learned)
            {
                continue;
            }
            let states = if alone.is_some() {
                Vec::new()
            } else {
                self.states(values).map_err(|failure| self.explain(failure))?
            };
            let mut variances =
                self.evaluate(&spread.sites, alone.map(|(_, sheet)| sheet), values, &states);
            let sites = variances.split_off(spread.results.len());
            let (Some(posterior), worker) =
                (&self.beliefs[place].posterior, &mut self.crew.workers[0])
            else {
                continue;
            };
            let lower = posterior
                .factor(&mut worker.pairs(stages))
                .map_err(|fault| fault.explain(self.binding.model, place, &self.binding.data))?;
            let mut cross = Pairs { stage: &spread.cross, ..worker.pairs(stages) };
            for (result, (&number, mut own)) in spread.results.iter().zip(variances).enumerate() {
                // Far below 0, it is the series at the kink of a kernel whose functions lack that derivative.
                let rounding =
                    T::EPSILON.cbrt() * own.iter().copied().fold(T::EPSILON.powi(2), f64::max);
                posterior.condition(&lower, &mut cross, (result, &sites), &mut own);
                own.iter_mut()
                    .filter(|variance| **variance < -rounding)
                    .for_each(|variance| *variance = f64::NAN);
                match all.iter_mut().find(|(other, _)| *other == number) {
                    Some((_, sums)) => sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += own),
                    None => all.push((number, own)),
                }
            }
        }
        let root =
            |variance: &mut f64| *variance = if *variance < 0.0 { 0.0 } else { variance.sqrt() };
        all.iter_mut().flat_map(|(_, variances)| variances).for_each(root);
        Ok(all)
    }
}
