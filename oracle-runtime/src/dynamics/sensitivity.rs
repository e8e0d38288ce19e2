//! The Jacobian of one experiment's states: its tape, read forwards.
//!
//! A stage's own Jacobian comes from one reverse pass for each of its results.

use oracle_abi::{Addend, Feed, Form, Model, Product, SLACK, Size, Stage};

use super::feeds::leg_of;
use super::scheme::explicit_tableau;
use super::stepper::Stepper;
use super::tableau::{ESDIRK4, MOST_STAGES};
use super::tape::Event;
use super::transitions::MOST_DERIVATIVES;
use crate::Real;
use crate::engine::{Machine, Scene};
use crate::kernels::multiply;

/// What a Jacobian's columns stand for.
pub enum Columns {
    /// The active shared values, one column that is left free for the residual, and the `per`
    /// values that an experiment reads, by their places among all values.
    Parameters { active: usize, locals: Vec<usize> },
    /// The state at the start, and then each column of the data.
    Inputs { states: usize, columns: usize },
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
        Columns::Parameters { active: program.shared.active, locals }
    }

    /// The length of a row, padding included.
    pub fn width(&self) -> usize {
        let used = match self {
            Columns::Parameters { active, locals } => active + 1 + locals.len(),
            Columns::Inputs { states, columns } => states + columns,
        };
        used.max(1).next_multiple_of(8)
    }

    /// Where a reverse pass leaves a feed's cotangent, and the column that it belongs to.
    pub(super) fn of_feed<T>(
        &self,
        scene: &Scene<T>,
        feed: Feed,
        row: usize,
    ) -> Option<(usize, usize)> {
        match (self, feed) {
            (Columns::Parameters { active, locals }, Feed::Local(local)) => {
                let value = scene.layout.local(&scene.data.sheet, local, row);
                Some((local, active + 1 + locals.partition_point(|&other| other < value)))
            }
            (Columns::Inputs { states, .. }, Feed::Column(column)) => {
                Some((column, states + column))
            }
            _ => None,
        }
    }

    /// How long a buffer for this many rows of derivatives must be.
    pub fn room(&self, model: &Model, rows: usize) -> usize {
        (rows * self.width() + model.program.shared.totals.end + 2 * SLACK).next_multiple_of(SLACK)
    }
}

/// Chains the Jacobians of stages.
pub struct Sensitivities<'a, T> {
    pub machine: &'a mut Machine<T>,
    pub scene: &'a Scene<'a, T>,
    pub columns: &'a Columns,
    /// Scratch for some results' derivatives with respect to the states.
    pub by_state: &'a mut Vec<T>,
}

impl<T: Real> Sensitivities<'_, T> {
    /// Writes to `out` the derivatives of some results of an evaluated stage, each times a weight,
    /// given those of its states.
    pub fn push(
        &mut self,
        stage: &Stage,
        frame: &mut [T],
        row: usize,
        results: impl ExactSizeIterator<Item = (usize, T)>,
        states: &[T],
        out: &mut [T],
    ) {
        let (width, count, rows) = (self.columns.width(), stage.states, results.len());
        out[..rows * width].fill(T::ZERO);
        self.by_state.clear();
        self.by_state.resize(rows * count, T::ZERO);
        for (place, (result, weight)) in
            results.enumerate().filter(|(_, (result, _))| stage.sensitive[*result])
        {
            let out = &mut out[place * width..];
            self.machine.work[..stage.results].fill(T::ZERO);
            self.machine.work[result] = weight;
            self.machine.run(stage.reverse, frame, out, 1);
            let (by_state, by_feed) = self.machine.work[stage.results..].split_at(count);
            self.by_state[place * count..][..count].copy_from_slice(by_state);
            for (port, column) in
                stage.feeds.iter().filter_map(|&feed| self.columns.of_feed(self.scene, feed, row))
            {
                out[column] += by_feed[port];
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
        accumulate([rows, count, width], self.by_state, states, out);
    }
}

/// The derivatives of a state with respect to itself.
pub fn identity<T: Real>(rows: &mut [T], states: usize, width: usize) {
    rows[..states * width].fill(T::ZERO);
    (0..states).for_each(|state| rows[state * width + state] = T::ONE);
}

/// Adds the product of a small matrix and some rows.
pub(super) fn accumulate<T: Real>(
    [rows, depth, width]: [usize; 3],
    matrix: &[T],
    from: &[T],
    to: &mut [T],
) {
    multiply(&product(Addend::Accumulate, rows, depth, width), matrix, from, to);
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

impl<T: Real> Stepper<T> {
    /// Makes room, so that `sensitivities` allocates nothing.
    pub fn reserve_sensitivities(&mut self, model: &Model, columns: &Columns) {
        let room = |matrices| columns.room(model, matrices * self.grid.states);
        self.scratch.reserve(room(1 + MOST_STAGES) + room(1));
    }

    /// Calls `visit` for each row of the one experiment on the tape, with the row, its state, and
    /// the derivatives of that state.
    pub fn sensitivities<'a>(
        &mut self,
        chain: &mut Sensitivities<'a, T>,
        mut visit: impl FnMut(&mut Sensitivities<'a, T>, usize, &[T], &[T]),
    ) {
        self.reserve_sensitivities(chain.scene.model, chain.columns);
        for segment in 0..self.segments() {
            self.replay(chain.machine, chain.scene, segment);
            self.follow_tape(chain, &mut visit, segment == 0);
        }
    }

    fn follow_tape<'a>(
        &mut self,
        chain: &mut Sensitivities<'a, T>,
        visit: &mut impl FnMut(&mut Sensitivities<'a, T>, usize, &[T], &[T]),
        has_start: bool,
    ) {
        let (flow, states, scene) = (&*self.scheme.flow, self.grid.states, chain.scene);
        let width = chain.columns.width();
        let length = states * width;
        let all = || (0..states).map(|state| (state, T::ONE));
        let row_of = |leg| leg_of(scene, &self.lanes[0], leg).0.row;
        // The derivatives of the state, then of each stage's slope; apart, a combination of them.
        let (parts, combined) =
            self.scratch.split_at_mut(chain.columns.room(scene.model, (1 + MOST_STAGES) * states));
        let combine =
            |size: f64, weights: &mut dyn Iterator<Item = f64>, parts: &[T], out: &mut [T]| {
                let mut factors = [T::ONE; 1 + MOST_STAGES];
                let count = factors[1..]
                    .iter_mut()
                    .zip(weights)
                    .map(|(factor, weight)| *factor = T::of(size * weight))
                    .count();
                multiply(&product(Addend::Nothing, 1, 1 + count, length), &factors, parts, out);
            };

        let tape = &mut self.tape;
        if has_start && scene.start.is_some() {
            identity(parts, states, chain.columns.width());
        } else if has_start {
            chain.push(&flow.start, &mut tape.start, row_of(0), all(), &[], parts);
        }
        let mut read = |chain: &mut Sensitivities<'a, T>, place: usize, derivatives: &[T]| {
            visit(
                chain,
                self.rows[place] as usize,
                &self.states[place * flow.read..][..flow.read],
                derivatives,
            );
        };
        let in_lanes =
            scene.model.program.dynamics.as_ref().and_then(|dynamics| dynamics.slopes.as_ref());
        let in_lanes = in_lanes.filter(|_| {
            matches!(chain.columns, Columns::Parameters { .. }) && length <= MOST_DERIVATIVES
        });
        for place in 0..tape.events.len() {
            match &tape.events[place] {
                Event::Step { readings, .. }
                    if let Some((single, wide)) = flow.rates.as_ref().zip(in_lanes)
                        && let Some(first) = self.transitions.find(
                            chain,
                            (tape, &self.lanes[0], place),
                            [single, wide],
                        ) =>
                {
                    for (lane, reading) in (first..).zip(&tape.readings[readings.clone()]) {
                        self.transitions.apply(lane, [states, width], parts, combined);
                        read(chain, reading.place, combined);
                    }
                    self.transitions.apply(
                        first + readings.len(),
                        [states, width],
                        parts,
                        combined,
                    );
                }
                Event::Read(readings) => {
                    tape.readings[readings.clone()]
                        .iter()
                        .for_each(|reading| read(chain, reading.place, parts));
                    continue;
                }
                Event::Exchange(_) => unreachable!("there is one lane"),
                Event::Jump { leg, moment, frame } => {
                    let jump = moment.stage(flow);
                    chain.push(
                        jump,
                        &mut tape.jumps[*moment as usize].values[frame * jump.frame..],
                        moment.row(leg_of(scene, &self.lanes[0], *leg).0),
                        all(),
                        parts,
                        combined,
                    );
                }
                Event::Flips { leg, frame, flips } => {
                    let stage = flow.guards.as_ref().expect("it made this event");
                    let frame = &mut tape.guards.values[frame * stage.frame..];
                    combined[..length].copy_from_slice(&parts[..length]);
                    let (before, moved) = parts.split_at_mut(length + SLACK);
                    for (flip, kicks) in tape.flips[flips.clone()]
                        .iter()
                        .zip(tape.kicks[flips.start * states..].chunks_exact(states))
                    {
                        let gap = std::iter::once((self.watch.guards.len() + flip.guard, T::ONE));
                        chain.push(stage, frame, row_of(*leg), gap, before, moved);
                        accumulate([states, 1, width], kicks, moved, combined);
                    }
                }
                Event::Step { leg, frames, sizes, readings, implicit, .. } => {
                    let tableau = if *implicit {
                        &ESDIRK4
                    } else {
                        explicit_tableau(scene.model.settings.solver)
                    };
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
                            all(),
                            combined,
                            &mut parts[(1 + stage) * length..],
                        );
                        if let Some(own) = self.implicit.as_mut().filter(|_| *implicit && stage > 0)
                        {
                            own.systems
                                .matrices::<1>(0)
                                .as_flattened_mut()
                                .copy_from_slice(chain.by_state);
                            own.systems.factorise(0, [T::of(tableau.diagonal * size)]);
                            own.systems.solve::<1>(
                                0,
                                parts[(1 + stage) * length..].as_chunks_mut().0,
                                width,
                                width,
                            );
                        }
                    }
                    for reading in &tape.readings[readings.clone()] {
                        combine(
                            size,
                            &mut (0..tableau.c.len())
                                .map(|stage| tableau.weight_at(stage, reading.share)),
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
