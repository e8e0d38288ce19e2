//! What one thread does with its share of a domain.

use std::sync::Arc;

use oracle_abi::{Domain, Functions, Model, SLACK, Stage};

use super::rows::{Points, block_length, result, sum};
use super::{Machine, Scene};
use crate::Real;
use crate::aligned::Aligned;
use crate::data::Sheet;
use crate::dynamics::{Failure, Stepper};

/// Fewer experiments than this go one by one, with a layer's units in the lanes.
const FEWEST_IN_A_BLOCK: usize = 3;

pub struct Worker<T> {
    pub machine: Machine<T>,
    pub frame: Aligned<T>,
    /// For one experiment, and for a block of them.
    pub steppers: Vec<Stepper<T>>,
    cotangents: Vec<T>,
}

/// Derivatives with respect to the shared values and the `per` values.
pub struct Gradient<T> {
    pub sums: Aligned<T>,
    pub locals: Vec<T>,
    first_local: usize,
}

/// What one share of the data adds up to.
pub struct Tally<T> {
    pub totals: Vec<f64>,
    pub gradient: Gradient<T>,
}

impl<T: Real> Gradient<T> {
    #[inline]
    pub fn add_local(&mut self, place: usize, cotangent: T) {
        self.locals[place - self.first_local] += cotangent;
    }
}

impl<T: Real> Tally<T> {
    pub fn new(model: &Model, values: usize) -> Self {
        let (program, first_local) = (&model.program, model.program.shared.parameters);
        let gradient = Gradient {
            sums: Aligned::zeros(program.sums + 2 * SLACK),
            locals: vec![T::ZERO; values - first_local],
            first_local,
        };
        Tally { totals: vec![0.0; program.terms.len()], gradient }
    }
}

impl<T: Real> Worker<T> {
    pub fn new(model: &Model, functions: &Arc<dyn Functions<T>>) -> Self {
        let flows =
            model.program.dynamics.iter().flat_map(|dynamics| [&dynamics.single, &dynamics.block]);
        Worker {
            machine: Machine::new(&model.program, functions),
            frame: Aligned::default(),
            steppers: flows.map(|flow| Stepper::new(model, flow)).collect(),
            cotangents: Vec::new(),
        }
    }

    /// Each result of a stage at each point of a sheet.
    pub fn columns(
        &mut self,
        stage: &Stage,
        scene: &Scene<T>,
        sheet: &Sheet,
        states: &[T],
    ) -> Vec<Vec<f64>> {
        let rows: Vec<u32> = (0..sheet.len() as u32).take_while(|_| stage.results > 0).collect();
        self.columns_at(stage, scene, sheet, &rows, states)
    }

    pub fn columns_at(
        &mut self,
        stage: &Stage,
        scene: &Scene<T>,
        sheet: &Sheet,
        rows: &[u32],
        states: &[T],
    ) -> Vec<Vec<f64>> {
        let mut columns: Vec<Vec<f64>> =
            (0..stage.results).map(|_| Vec::with_capacity(rows.len())).collect();
        for (_, block) in (Points { sheet, rows, states }).blocks(stage) {
            block.evaluate(stage, &mut self.machine, scene, &mut self.frame);
            for (place, column) in columns.iter_mut().enumerate() {
                column.extend(
                    result(stage, &self.frame, place)[..block.rows.len()]
                        .iter()
                        .map(|value| value.f64()),
                );
            }
        }
        columns
    }

    /// Adds the derivatives that follow from a cotangent for each result of a stage at each of some
    /// rows. `cotangent` takes the result and the row's place among those.
    pub fn pull_rows(
        &mut self,
        stage: &Stage,
        scene: &Scene<T>,
        rows: &[u32],
        cotangent: impl Fn(usize, usize) -> f64,
        gradient: &mut Gradient<T>,
    ) {
        let Worker { machine, frame, .. } = self;
        for (first, block) in (Points { sheet: &scene.data.sheet, rows, states: &[] }).blocks(stage)
        {
            let count = block.evaluate(stage, machine, scene, frame);
            for (result, slot) in
                machine.work.chunks_exact_mut(stage.stride).take(stage.results).enumerate()
            {
                slot[..count].fill(T::ZERO);
                (first..)
                    .zip(&mut slot[..block.rows.len()])
                    .for_each(|(place, own)| *own = T::of(cotangent(result, place)));
            }
            machine.run(stage.reverse, frame, &mut gradient.sums, count);
            block.scatter_locals(stage, scene, &machine.work, gradient);
        }
        machine.collect(stage, frame, usize::from(!rows.is_empty()), &mut gradient.sums);
    }

    /// Simulates experiments block by block, and visits each block.
    pub fn simulate(
        &mut self,
        scene: &Scene<T>,
        experiments: &[u32],
        recording: bool,
        mut visit: impl FnMut(&mut Stepper<T>, &mut Machine<T>, &mut Aligned<T>),
    ) -> Result<(), Failure> {
        let lanes =
            scene.model.program.dynamics.as_ref().map_or(1, |dynamics| dynamics.block.start.stride);
        for block in experiments.chunks(block_length::<T>(experiments.len(), lanes)) {
            let together = block.len() >= FEWEST_IN_A_BLOCK;
            for part in block.chunks(if together { lanes } else { 1 }) {
                let stepper = &mut self.steppers[usize::from(together)];
                stepper.simulate(&mut self.machine, scene, part, recording)?;
                visit(stepper, &mut self.machine, &mut self.frame);
            }
        }
        Ok(())
    }

    /// Adds up a domain's terms over some points, or over some experiments if it reads states.
    /// Given a weight for each term, it also adds up their gradient.
    pub fn pass(
        &mut self,
        scene: &Scene<T>,
        domain: &Domain,
        sheet: &Sheet,
        units: &[u32],
        weights: Option<&[T]>,
        tally: &mut Tally<T>,
    ) -> Result<(), Failure> {
        let stage = &domain.stage;
        let mut cotangents = std::mem::take(&mut self.cotangents);
        let on_points = |points: Points<T>,
                         machine: &mut Machine<T>,
                         frame: &mut Aligned<T>,
                         tally: &mut Tally<T>,
                         cotangents: &mut Vec<T>| {
            cotangents.resize(points.states.len(), T::ZERO);
            for (first, block) in points.blocks(stage) {
                let count = block.evaluate(stage, machine, scene, frame);
                for (place, &term) in domain.terms.iter().enumerate() {
                    tally.totals[term] += sum(&result(stage, frame, place)[..count]);
                }
                let Some(weights) = weights else { continue };
                block.follow_roots(stage, scene, frame);
                for (slot, &term) in machine.work.chunks_exact_mut(stage.stride).zip(&domain.terms)
                {
                    slot[..count].fill(weights[term]);
                }
                machine.run(stage.reverse, frame, &mut tally.gradient.sums, count);
                block.scatter_locals(stage, scene, &machine.work, &mut tally.gradient);
                for state in 0..stage.states {
                    let slot =
                        &machine.work[(stage.results + state) * stage.stride..][..block.rows.len()];
                    let rows = cotangents[first * stage.states..].chunks_exact_mut(stage.states);
                    rows.zip(slot).for_each(|(row, &cotangent)| row[state] = cotangent);
                }
            }
            machine.collect(stage, frame, usize::from(weights.is_some()), &mut tally.gradient.sums);
        };
        let mut outcome = Ok(());
        if stage.states == 0 {
            on_points(
                Points { sheet, rows: units, states: &[] },
                &mut self.machine,
                &mut self.frame,
                tally,
                &mut cotangents,
            );
        } else {
            outcome = self.simulate(scene, units, weights.is_some(), |stepper, machine, frame| {
                on_points(
                    Points { sheet, rows: &stepper.rows, states: &stepper.states },
                    machine,
                    frame,
                    tally,
                    &mut cotangents,
                );
                if weights.is_some() {
                    stepper.adjoint(machine, scene, &cotangents, &mut tally.gradient);
                }
            });
        }
        self.cotangents = cotangents;
        outcome
    }
}
