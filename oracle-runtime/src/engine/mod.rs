//! A model bound to data: its objective, gradient, normal equations and predictions.

mod domains;
mod inspect;
mod jacobian;
mod layout;
mod machine;
mod processes;
mod rows;
mod shards;
mod worker;

pub use domains::spread_over;
pub use layout::Layout;
pub use machine::Machine;
pub use rows::{Points, result};
pub use worker::Gradient;

use std::sync::Arc;

use oracle_abi::{Functions, Model, Points as Kind, Process, SLACK};

use crate::data::{Dataset, Sheet};
use crate::dynamics::{Failure, Timeline, timelines};
use crate::roots::Recall;
use crate::{Real, Result};
use domains::Extent;
use processes::Belief;
use shards::{Crew, divide};
use worker::Tally;

/// Less work than this, in flops, is not worth waking a thread for.
const LEAST_SHARE: f64 = 2e6;

/// What every thread reads during an evaluation.
pub struct Scene<'a, T> {
    pub model: &'a Model,
    pub data: &'a Dataset,
    pub layout: &'a Layout,
    pub timelines: &'a [Timeline],
    pub recall: &'a Recall,
    /// All learned values, in the order of the layout.
    pub values: &'a [T],
    /// The state that one experiment starts from, in place of the model's.
    pub start: Option<&'a [T]>,
}

/// What does not change between evaluations.
pub struct Binding<'a> {
    pub model: &'a Model,
    pub data: Dataset,
    pub layout: Layout,
    timelines: Vec<Timeline>,
    extents: Vec<Extent>,
    /// In a dynamic model, the roots that the simulation has followed. In a static one, those of
    /// the last step of a descent.
    recall: Recall,
    /// The rows that count or, in a dynamic model, the experiments.
    pub units: Vec<u32>,
    /// How many cells each term sums.
    pub counts: Vec<usize>,
}

pub struct Engine<'a, T> {
    pub binding: Binding<'a>,
    crew: Crew<'a, T>,
    beliefs: Vec<Belief>,
    /// One for each share; the first ends up with the sum of all.
    tallies: Vec<Tally<T>>,
    /// The objective's derivative with respect to each term, scaled up for a batch.
    weights: Vec<T>,
    /// The totals of the last pass, scaled up for a batch.
    totals: Vec<f64>,
    /// The gradient in one piece, where there are `per` values.
    joined: Vec<T>,
}

impl Binding<'_> {
    fn scene<'s, T>(&'s self, values: &'s [T]) -> Scene<'s, T> {
        Scene {
            model: self.model,
            data: &self.data,
            layout: &self.layout,
            timelines: &self.timelines,
            recall: &self.recall,
            values,
            start: None,
        }
    }

    /// How many rows some units have.
    fn rows_in(&self, units: &[u32]) -> usize {
        match &self.timelines[..] {
            [] => units.len(),
            timelines => units.iter().map(|&unit| timelines[unit as usize].rows.len()).sum(),
        }
    }

    /// What a batch's sums are multiplied by, so that they stand for all measured cells.
    fn enlargement(&self, term: usize, batch: Option<&[u32]>) -> f64 {
        let program = &self.model.program;
        let (Some(batch), Kind::Rows) =
            (batch, &program.domains[program.terms[term].domain].points)
        else {
            return 1.0;
        };
        let (described, sheet) = (&program.terms[term], &self.data.sheet);
        let in_row =
            |row: usize| described.cells.iter().filter(|needed| sheet.has(row, needed)).count();
        let cells = match &self.timelines[..] {
            _ if self.counts[term] == self.data.len() * described.cells.len() => {
                self.rows_in(batch) * described.cells.len()
            }
            [] => batch.iter().map(|&row| in_row(row as usize)).sum(),
            timelines => batch
                .iter()
                .flat_map(|&unit| timelines[unit as usize].rows.clone())
                .map(in_row)
                .sum(),
        };
        self.counts[term] as f64 / cells.max(1) as f64
    }
}

impl<'a, T: Real> Engine<'a, T> {
    pub fn new(
        model: &'a Model,
        functions: &'a Arc<dyn Functions<T>>,
        mut data: Dataset,
    ) -> Result<Self> {
        let (program, layout) = (&model.program, Layout::new(model, &data));
        let mut crew = Crew::new(model, functions);
        let (worker, mut recall) = (&mut crew.workers[0], Recall::default());
        worker.machine.prepare(program);
        data.sheet.columns.truncate(model.columns.len());
        let scene = Scene {
            model,
            data: &data,
            layout: &layout,
            timelines: &[],
            recall: &recall,
            values: &[],
            start: None,
        };
        let derived = worker.columns(&program.derived, &scene, &data.sheet, &[]);
        data.sheet.columns.extend(derived.into_iter().map(Into::into));
        if !model.states.is_empty() {
            recall = Recall::new(data.len(), model.unknowns.len());
        }
        let machine = &mut worker.machine;
        let timelines = timelines(model, &data, &layout, machine)?;
        let units = if model.states.is_empty() {
            data.rows_where(|row| data.sheet.counted[row])
        } else {
            (0..timelines.len() as u32).collect()
        };
        let extents: Vec<Extent> = program
            .domains
            .iter()
            .map(|domain| Extent::new(model, &domain.points, &data, &layout))
            .collect();
        let counts: Vec<usize> =
            program.terms.iter().map(|term| extents[term.domain].count(&data, term)).collect();
        for (shared, &count) in
            machine.shared[program.shared.counts.clone()].iter_mut().zip(&counts)
        {
            *shared = T::of(count.max(1) as f64);
        }
        let binding = Binding { model, data, layout, timelines, extents, recall, units, counts };
        Ok(Engine {
            tallies: vec![Tally::new(model, binding.layout.length)],
            beliefs: model.processes.iter().map(|process| Belief::new(process, &binding)).collect(),
            binding,
            crew,
            weights: vec![T::ZERO; program.terms.len()],
            totals: vec![0.0; program.terms.len()],
            joined: Vec::new(),
        })
    }

    fn machine(&mut self) -> &mut Machine<T> {
        &mut self.crew.workers[0].machine
    }

    /// Whether each search for a root starts from the row's last one. That suits small steps alone:
    /// after a large one it could find another root than the guess leads to.
    pub fn follow_roots(&mut self, follows: bool) {
        let Binding { model, data, recall, .. } = &mut self.binding;
        if model.states.is_empty() {
            *recall = Recall::new(if follows { data.len() } else { 0 }, model.unknowns.len());
        }
    }

    pub fn set_scales(&mut self, scales: &[f64]) {
        let place = self.binding.model.program.shared.scales.clone();
        self.machine().shared[place]
            .iter_mut()
            .zip(scales)
            .for_each(|(shared, &scale)| *shared = T::of(scale));
    }

    /// Gives a requirement the [points](Kind::Required) at which the objective enforces it.
    pub fn enforce_at(&mut self, requirement: usize, points: Sheet) {
        let is_it = |domain: &oracle_abi::Domain| domain.points == Kind::Required(requirement);
        let place = self.binding.model.program.domains.iter().position(is_it);
        self.binding.extents[place.expect("each requirement has a domain")] = Extent::of(points);
    }

    /// Computes the shared values.
    fn prepare(&mut self, values: &[T]) {
        let program = &self.binding.model.program;
        let (machine, shared) = (self.machine(), program.shared.parameters);
        machine.shared[..shared].copy_from_slice(&values[..shared]);
        machine.prepare(program);
        if self.supply_coefficients() {
            self.machine().prepare(program);
        }
    }

    /// Computes the shared values at parameters that are a little off, and within their bounds.
    fn prepare_twin(&mut self) {
        let model = self.binding.model;
        if model.states.is_empty() || !matches!(model.settings.solver.tolerances(), Some([_, None]))
        {
            return;
        }
        let machine = self.machine();
        machine.twin.copy_from(&machine.shared);
        machine.swap_twin();
        for parameter in model.parameters.iter().filter(|parameter| parameter.per.is_none()) {
            for value in &mut machine.shared[parameter.offset..][..parameter.width()] {
                let (own, shift) =
                    (value.f64(), 1e-2 * if *value == T::ZERO { 1e-4 } else { value.f64().abs() });
                *value = T::of(if own + shift <= parameter.upper {
                    own + shift
                } else {
                    (own - shift).max(parameter.lower)
                });
            }
        }
        machine.prepare(&model.program);
        machine.swap_twin();
    }

    /// One pass over every domain. With `weighted`, it adds to the first tally's gradient.
    fn pass(
        &mut self,
        values: &[T],
        batch: Option<&[u32]>,
        weighted: bool,
    ) -> std::result::Result<(), Failure> {
        let Engine { binding, crew, tallies, weights, totals, .. } = self;
        let (scene, program) = (binding.scene(values), &binding.model.program);
        let (weights, summed) = (weighted.then_some(&weights[..]), program.shared.totals.end);
        tallies[0].totals.fill(0.0);
        for (domain, extent) in program.domains.iter().zip(&binding.extents) {
            let (sheet, units) = extent.points(binding, batch);
            let cost = binding.cost(domain, units);
            let lanes = program
                .dynamics
                .as_ref()
                .filter(|_| domain.stage.states > 0)
                .map_or(&domain.stage, |dynamics| &dynamics.block.start)
                .stride;
            let shares = divide(units, lanes, cost, LEAST_SHARE.max(200.0 * summed as f64));
            while tallies.len() < shares.len() {
                tallies.push(Tally::new(binding.model, binding.layout.length));
            }
            let outcome = crew.run(&shares, tallies, |worker, units, tally| {
                worker.pass(&scene, domain, sheet, units, weights, tally)
            });
            // The other tallies are left clean, also after a failure.
            let (first, others) = tallies[..shares.len().max(1)].split_at_mut(1);
            for other in others {
                drain(&mut other.totals, &mut first[0].totals);
                if weighted {
                    drain(&mut other.gradient.sums[..summed], &mut first[0].gradient.sums);
                    drain(&mut other.gradient.locals, &mut first[0].gradient.locals);
                }
            }
            outcome?;
        }
        for (term, total) in totals.iter_mut().enumerate() {
            *total = tallies[0].totals[term] * binding.enlargement(term, batch);
            crew.workers[0].machine.shared[program.shared.totals.start + term] = T::of(*total);
        }
        Ok(())
    }

    /// Runs the passes after which every total is right, those that others read included.
    fn settle(
        &mut self,
        values: &[T],
        batch: Option<&[u32]>,
        passes: usize,
    ) -> std::result::Result<(), Failure> {
        self.prepare(values);
        if !self.beliefs.is_empty() {
            self.supply_evidence(values)?;
            self.crew.workers[0].machine.prepare(&self.binding.model.program);
        }
        for pass in 1..=passes {
            self.pass(values, batch, false)?;
            if pass < passes {
                self.prepare(values);
            }
        }
        Ok(())
    }

    fn objective_of_totals(&mut self) -> f64 {
        let program = &self.binding.model.program;
        let machine = self.machine();
        machine.once(program.once.objective, &mut []);
        machine.shared[program.shared.objective].f64()
    }

    pub fn objective(&mut self, values: &[T]) -> std::result::Result<f64, Failure> {
        self.settle(values, None, self.binding.model.program.passes.max(1))?;
        Ok(self.objective_of_totals())
    }

    /// The objective without what does not depend on the rows, as far as it separates.
    pub fn misfit(&mut self, values: &[T]) -> std::result::Result<f64, Failure> {
        let (objective, program) = (self.objective(values)?, &self.binding.model.program);
        if program.passes > 0 || self.binding.model.processes.iter().any(Process::has_labels) {
            return Ok(objective);
        }
        self.weigh();
        let over_rows =
            |&term: &usize| program.domains[program.terms[term].domain].points == Kind::Rows;
        Ok((0..program.terms.len())
            .filter(over_rows)
            .map(|term| self.weights[term].f64() * self.totals[term])
            .sum())
    }

    /// Clears the gradient, and takes the objective's derivatives with respect to the totals.
    fn weigh(&mut self) {
        let program = &self.binding.model.program;
        let gradient = &mut self.tallies[0].gradient;
        gradient.sums[..program.shared.totals.end].fill(T::ZERO);
        gradient.locals.fill(T::ZERO);
        self.crew.workers[0].machine.once(program.once.weigh, &mut gradient.sums);
        self.take_weights();
    }

    /// Moves the sums of the active values on to the parameters and totals behind them.
    fn pull(&mut self, values: &[T]) {
        let program = &self.binding.model.program;
        loop {
            let sums = &mut self.tallies[0].gradient.sums;
            self.crew.workers[0].machine.once(program.once.pull, sums);
            sums[program.shared.supplied..program.shared.active].fill(T::ZERO);
            if !self.pull_supplied(values) {
                break;
            }
        }
    }

    /// The objective's derivative with respect to the first evidence.
    pub fn evidence_weight(&mut self, values: &[T]) -> Option<f64> {
        let model = self.binding.model;
        self.objective(values).ok()?;
        self.weigh();
        let sums = &mut self.tallies[0].gradient.sums;
        self.crew.workers[0].machine.once(model.program.once.penalise, sums);
        Some(sums[model.processes.iter().find(|process| process.has_labels())?.supplied].f64())
    }

    fn take_weights(&mut self) {
        let sums =
            &mut self.tallies[0].gradient.sums[self.binding.model.program.shared.totals.clone()];
        self.weights.iter_mut().zip(sums).for_each(|(weight, sum)| *weight = std::mem::take(sum));
    }

    /// The objective's derivative with respect to each term, and each term's total.
    pub fn terms(&mut self, values: &[T]) -> std::result::Result<Vec<(f64, f64)>, Failure> {
        self.objective(values)?;
        self.weigh();
        Ok(self
            .weights
            .iter()
            .map(|weight| weight.f64())
            .zip(self.totals.iter().copied())
            .collect())
    }

    /// The objective over a batch of units, or over all. Its gradient is then in [`Self::slopes`].
    pub fn gradient(
        &mut self,
        values: &[T],
        batch: Option<&[u32]>,
    ) -> std::result::Result<f64, Failure> {
        let program = &self.binding.model.program;
        let shared = &program.shared;
        self.settle(values, batch, program.passes)?;
        self.prepare_twin();
        self.weigh();
        // Each round passes the cotangents on to the sums that lie one level deeper.
        for _ in 0..program.passes.max(1) {
            for (term, weight) in self.weights.iter_mut().enumerate() {
                *weight *= T::of(self.binding.enlargement(term, batch));
            }
            self.pass(values, batch, true)?;
            self.pull(values);
            self.take_weights();
        }
        self.crew.workers[0]
            .machine
            .once(program.once.penalise, &mut self.tallies[0].gradient.sums);
        if !self.beliefs.is_empty() {
            self.pull(values);
        }
        let found = &self.tallies[0].gradient;
        if !found.locals.is_empty() {
            self.joined.clear();
            self.joined.extend(
                found.sums[..shared.parameters]
                    .iter()
                    .chain(&found.locals)
                    .chain(&[T::ZERO; 2 * SLACK]),
            );
        }
        Ok(self.objective_of_totals())
    }

    /// The last gradient, and some finite slack.
    pub fn slopes(&self) -> &[T] {
        let found = &self.tallies[0].gradient;
        if found.locals.is_empty() {
            &found.sums[..self.binding.layout.length + 2 * SLACK]
        } else {
            &self.joined
        }
    }
}

/// Adds `from` to `to`, and clears it.
fn drain<V: Copy + Default + std::ops::AddAssign>(from: &mut [V], to: &mut [V]) {
    crate::kernels::widely(
        #[inline(always)]
        || to.iter_mut().zip(from).for_each(|(to, from)| *to += std::mem::take(from)),
    );
}
