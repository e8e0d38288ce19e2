//! The Jacobian of one experiment's states: its tape, read forwards.
//!
//! A stage's own Jacobian comes from one reverse pass for each of its results.

use oracle_abi::{Addend, Feed, Form, Product, SLACK, Size, Stage};

use super::stepper::{Stepper, leg_of};
use super::tape::Event;
use crate::Real;
use crate::engine::{Machine, Scene};
use crate::kernels::multiply;

/// The columns of an experiment's Jacobian: the active shared values, one that is left free for
/// the residual, and the `per` values that the experiment reads.
pub struct Columns {
    pub active: usize,
    /// Places among all values, in order.
    pub locals: Vec<usize>,
    /// The length of a row, padding included.
    pub width: usize,
}

impl Columns {
    pub fn of<T>(scene: &Scene<T>, experiment: usize) -> Columns {
        let program = &scene.model.program;
        let of_row = |row| {
            (0..program.locals).map(move |local| scene.layout.local(&scene.data.sheet, local, row))
        };
        let mut locals: Vec<usize> =
            scene.timelines[experiment].rows.clone().flat_map(of_row).collect();
        locals.sort_unstable();
        locals.dedup();
        let width = (program.shared.active + 1 + locals.len()).next_multiple_of(8);
        Columns { active: program.shared.active, locals, width }
    }
}

/// Chains the Jacobians of stages.
pub struct Sensitivities<'a, 'm, T> {
    pub machine: &'a mut Machine<'m, T>,
    pub scene: &'a Scene<'a, T>,
    pub columns: &'a Columns,
    /// Some results' derivatives with respect to the states.
    pub by_state: Vec<T>,
}

impl<T: Real> Sensitivities<'_, '_, T> {
    /// How much longer than its rows a buffer of derivatives must be.
    pub fn slack(&self) -> usize {
        self.scene.model.program.shared.totals.end + 2 * SLACK
    }

    /// Writes to `out` the derivatives of some results of an evaluated stage, each times a weight,
    /// given those of its states.
    pub fn push(
        &mut self,
        stage: &Stage,
        frame: &mut [T],
        row: usize,
        results: &[(usize, T)],
        states: &[T],
        out: &mut [T],
    ) {
        let (width, count) = (self.columns.width, stage.states);
        out[..results.len() * width].fill(T::ZERO);
        self.by_state.clear();
        self.by_state.resize(results.len() * count, T::ZERO);
        for (place, &(result, weight)) in
            results.iter().enumerate().filter(|(_, (result, _))| stage.sensitive[*result])
        {
            let out = &mut out[place * width..];
            self.machine.work[..stage.results].fill(T::ZERO);
            self.machine.work[result] = weight;
            self.machine.run(stage.reverse, frame, out, 1);
            let (by_state, by_local) = self.machine.work[stage.results..].split_at(count);
            self.by_state[place * count..][..count].copy_from_slice(by_state);
            for feed in &stage.feeds {
                let Feed::Local(local) = *feed else { continue };
                let value = self.scene.layout.local(&self.scene.data.sheet, local, row);
                out[self.columns.active
                    + 1
                    + self.columns.locals.partition_point(|&other| other < value)] +=
                    by_local[local];
            }
            self.machine.collect(stage, frame, 1, out);
        }
        // An infinite slope, as of a root at 0, counts only where the state moves at all.
        for (at, slope) in
            self.by_state.iter_mut().enumerate().filter(|(_, slope)| !slope.f64().is_finite())
        {
            let moved =
                out[at / count * width..].iter_mut().zip(&states[at % count * width..][..width]);
            moved
                .filter(|(_, state)| **state != T::ZERO)
                .for_each(|(out, state)| *out += *slope * *state);
            *slope = T::ZERO;
        }
        multiply(
            &product(Addend::Accumulate, results.len(), count, width),
            &self.by_state,
            states,
            out,
        );
    }
}

/// A small matrix times `depth` rows of this width.
fn product(addend: Addend, rows: usize, depth: usize, width: usize) -> Product {
    let (columns, a_row) = (Size::Fixed(width), depth);
    Product {
        activation: None,
        form: Form::Broadcast,
        addend,
        rows,
        columns,
        depth: Size::Fixed(depth),
        a_row,
        a_depth: 1,
        b_step: width,
        c_row: width,
    }
}

impl<T: Real> Stepper<'_, T> {
    /// Calls `visit` for each row of the one experiment on the tape, with the row, its state, and
    /// the derivatives of that state.
    pub fn sensitivities<'a, 'm>(
        &mut self,
        chain: &mut Sensitivities<'a, 'm, T>,
        mut visit: impl FnMut(&mut Sensitivities<'a, 'm, T>, usize, &[T], &[T]),
    ) {
        let (flow, tableau, states, scene) =
            (self.scheme.flow, self.scheme.tableau, self.grid.states, chain.scene);
        let (length, stages) = (states * chain.columns.width, tableau.c.len());
        let all: Vec<(usize, T)> = (0..states).map(|state| (state, T::ONE)).collect();
        let row_of = |leg| leg_of(scene, &self.lanes[0], leg).0.row;
        // The derivatives of the state, then of each stage's slope; apart, a combination of them.
        self.scratch.reserve((2 + stages) * length + 2 * chain.slack());
        let (parts, combined) = self.scratch.split_at_mut((1 + stages) * length + chain.slack());
        let mut factors = Vec::new();
        let mut combine =
            |size: f64, weights: &mut dyn Iterator<Item = f64>, parts: &[T], out: &mut [T]| {
                factors.clear();
                factors
                    .extend([T::ONE].into_iter().chain(weights.map(|weight| T::of(size * weight))));
                multiply(&product(Addend::Nothing, 1, factors.len(), length), &factors, parts, out);
            };

        let tape = &mut self.tape;
        chain.push(&flow.start, &mut tape.start, row_of(0), &all, &[], parts);
        let mut read = |chain: &mut Sensitivities<'a, 'm, T>, place: usize, derivatives: &[T]| {
            visit(
                chain,
                self.rows[place] as usize,
                &self.states[place * states..][..states],
                derivatives,
            );
        };
        for event in &tape.events {
            match event {
                Event::Read(readings) => {
                    tape.readings[readings.clone()]
                        .iter()
                        .for_each(|reading| read(chain, reading.place, parts));
                    continue;
                }
                Event::Jump { leg, frame } => {
                    let jump = flow.jump.as_ref().expect("it made this event");
                    chain.push(
                        jump,
                        &mut tape.jumps.values[frame * jump.frame..],
                        row_of(*leg),
                        &all,
                        parts,
                        combined,
                    );
                }
                Event::Step { leg, frames, sizes, readings } => {
                    let (rates, size) = (
                        flow.rates.as_ref().expect("it made this event"),
                        tape.sizes[*sizes].f64(),
                    );
                    for (stage, frame) in frames.clone().enumerate() {
                        combine(size, &mut tableau.a[stage].iter().copied(), parts, combined);
                        let frame = &mut tape.rates.values[frame * rates.frame..];
                        chain.push(
                            rates,
                            frame,
                            row_of(*leg),
                            &all,
                            combined,
                            &mut parts[(1 + stage) * length..],
                        );
                    }
                    for reading in &tape.readings[readings.clone()] {
                        combine(
                            size,
                            &mut (0..stages).map(|stage| tableau.weight_at(stage, reading.share)),
                            parts,
                            combined,
                        );
                        read(chain, reading.place, combined);
                    }
                    combine(size, &mut tableau.b.iter().copied(), parts, combined);
                }
            }
            parts[..length].copy_from_slice(&combined[..length]);
        }
    }
}
