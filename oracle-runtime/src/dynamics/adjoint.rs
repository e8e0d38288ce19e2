//! The gradient of a simulation: the tape, read backwards.

use oracle_abi::{Feed, Stage};

use super::feeds::{Moment, leg_of};
use super::grid::{Grid, Terms};
use super::lane::Lane;
use super::scheme::explicit_tableau;
use super::stepper::Stepper;
use super::tableau::{ESDIRK4, Tableau};
use super::tape::{Event, Flip};
use crate::Real;
use crate::engine::{Gradient, Machine, Scene};
use crate::kernels::widely;

/// One lane's deferred products are taken after this many frames, which are then still cached.
const WARM_FRAMES: usize = 32;

/// The layout of the cotangents: of the state, of each power in the interpolant of a step,
/// and of each stage. A stage's reverse pass works above the later stages' results, so that those
/// need no copying.
#[derive(Clone, Copy)]
struct Scratch {
    length: usize,
    stages: usize,
}

impl Scratch {
    fn through_readings(self, power: usize) -> usize {
        (1 + power) * self.length
    }

    /// The cotangent of a slope that is the first of one step and the last of the step before.
    fn carried(self) -> usize {
        self.through_readings(4)
    }

    /// From one stage's work to that of the stage before.
    fn step(self) -> usize {
        (2 * self.length).next_multiple_of(16)
    }

    fn work(self, stage: usize) -> usize {
        (self.carried() + self.length).next_multiple_of(16)
            + (self.stages - 1 - stage) * self.step()
    }

    fn of_stage(self, stage: usize) -> usize {
        self.work(stage) + self.length
    }
}

impl<T: Real> Stepper<T> {
    /// Adds the derivatives that follow from a cotangent for each of `self.states`.
    pub fn adjoint(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        cotangents: &[T],
        gradient: &mut Gradient<T>,
    ) {
        self.scratch.reserve(self.grid.len());
        self.scratch[..self.grid.len()].fill(T::ZERO);
        for segment in (0..self.segments()).rev() {
            self.replay(machine, scene, segment);
            if self.grid.stride == 1 {
                self.sweep::<1>(machine, scene, cotangents, gradient, segment == 0);
            } else {
                widely(
                    #[inline(always)]
                    || self.sweep::<4>(machine, scene, cotangents, gradient, segment == 0),
                );
            }
        }
    }

    /// For each stage, how its slope's cotangent combines the parts of the scratch.
    fn transposed_terms(tableau: &Tableau, scratch: Scratch, with_readings: bool) -> Vec<Terms<T>> {
        let stages = if with_readings { tableau.c.len() } else { tableau.b.len() };
        let of_stage = |stage: usize| {
            let solution = tableau.b.get(stage).map(|&weight| (0, weight));
            let later = (stage + 1..stages)
                .rev()
                .map(|later| (scratch.of_stage(later), tableau.a[later][stage]));
            let readings = (0..4).filter(|_| with_readings).filter_map(|power| {
                Some((scratch.through_readings(power), tableau.dense_weights(power).nth(stage)?))
            });
            Terms::new(solution.into_iter().chain(readings).chain(later))
        };
        (0..stages).map(of_stage).collect()
    }

    #[inline(always)]
    fn sweep<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        cotangents: &[T],
        gradient: &mut Gradient<T>,
        has_start: bool,
    ) {
        let (grid, flow, explicit) =
            (self.grid, &*self.scheme.flow, explicit_tableau(scene.model.settings.solver));
        let (states, length) = (grid.states, grid.len());
        let tableaus = &[explicit, &ESDIRK4][..1 + usize::from(self.scheme.tableau.is_implicit())];
        // An explicit tableau that goes with the implicit one has more stages.
        let places = Scratch { length, stages: explicit.c.len() };
        let terms: Vec<_> = tableaus
            .iter()
            .map(|tableau| {
                [false, true].map(|readings| Self::transposed_terms(tableau, places, readings))
            })
            .collect();
        self.scratch.reserve(places.work(0) + machine.work.len());
        let scratch = &mut *self.scratch;
        let mut lanes: Vec<&Lane> = self.lanes.iter().collect();
        let add_locals = |stage: &Stage,
                          (lanes, leg, moment): (&[&Lane], usize, Moment),
                          work: &[T],
                          gradient: &mut Gradient<T>| {
            for feed in &stage.feeds {
                let Feed::Local(local) = *feed else { continue };
                for (lane, &cotangent) in
                    lanes.iter().zip(&work[(stage.results + stage.states + local) * grid.stride..])
                {
                    gradient.add_local(
                        scene.layout.local(
                            &scene.data.sheet,
                            local,
                            moment.row(leg_of(scene, lane, leg).0),
                        ),
                        cotangent,
                    );
                }
            }
        };
        let has_locals = scene.model.program.locals > 0;

        let tape = &mut self.tape;
        let mut has_carried = false;
        for (place, event) in tape.events.iter().enumerate().rev() {
            let read = match event {
                Event::Read(readings) => readings,
                &Event::Exchange(pair @ [a, b]) => {
                    lanes.swap(a, b);
                    grid.exchange(&mut scratch[..length], pair);
                    continue;
                }
                Event::Jump { leg, moment, frame } => {
                    let jump = moment.stage(flow);
                    grid.copy::<T, W>(states, scratch, &mut machine.work);
                    machine.run(
                        jump.reverse,
                        &mut tape.jumps[*moment as usize].values[frame * jump.frame..],
                        &mut gradient.sums,
                        grid.count,
                    );
                    grid.copy::<T, W>(states, &machine.work[length..], scratch);
                    add_locals(jump, (&lanes, *leg, *moment), &machine.work, gradient);
                    continue;
                }
                Event::Flips { leg, frame, flips } => {
                    let stage = flow.guards.as_ref().expect("it made this event");
                    machine.work[..stage.results * grid.stride].fill(T::ZERO);
                    for (&Flip { lane, guard }, kicks) in tape.flips[flips.clone()]
                        .iter()
                        .zip(tape.kicks[flips.start * states..].chunks_exact(states))
                    {
                        let gap = &mut machine.work
                            [(self.watch.guards.len() + guard) * grid.stride + lane];
                        kicks
                            .iter()
                            .zip(scratch[lane..].iter().step_by(grid.stride))
                            .for_each(|(&kick, &cotangent)| *gap += kick * cotangent);
                    }
                    machine.run(
                        stage.reverse,
                        &mut tape.guards.values[frame * stage.frame..],
                        &mut gradient.sums,
                        grid.count,
                    );
                    grid.add::<T, W>(&machine.work[stage.results * grid.stride..], 1, 0, scratch);
                    add_locals(stage, (&lanes, *leg, Moment::Departure), &machine.work, gradient);
                    continue;
                }
                Event::Step { leg, frames, sizes, count, readings, implicit } => {
                    let grid = Grid { count: *count, ..grid };
                    let (tableau, terms) =
                        (tableaus[usize::from(*implicit)], &terms[usize::from(*implicit)]);
                    let rates = flow.rates.as_ref().expect("it made this event");
                    if !readings.is_empty() {
                        let parts =
                            &mut scratch[places.through_readings(0)..places.through_readings(4)];
                        parts.fill(T::ZERO);
                        for reading in &tape.readings[readings.clone()] {
                            let (powers, mut at) =
                                (tableau.powers(reading.share).map(T::of), reading.lane);
                            for &cotangent in &cotangents[reading.place * flow.read..][..flow.read]
                            {
                                (0..4).for_each(|power| {
                                    parts[power * length + at] += powers[power] * cotangent
                                });
                                at += grid.stride;
                            }
                        }
                    }
                    // A frame that two steps share goes backwards once, with the earlier.
                    let shares = matches!(tape.events[..place].last(), Some(Event::Step { frames: earlier, .. }) if earlier.end > frames.start);
                    let own = frames.start + usize::from(shares)..frames.end;
                    for (stage, terms) in
                        terms[usize::from(!readings.is_empty())].iter().enumerate().rev()
                    {
                        let (parts, work) = scratch.split_at_mut(places.work(stage));
                        let carried =
                            std::mem::take(&mut has_carried).then(|| &parts[places.carried()..]);
                        grid.combine::<T, W>(carried, &tape.sizes[*sizes..], terms, parts, work);
                        if shares && stage == 0 {
                            grid.copy::<T, W>(states, work, &mut parts[places.carried()..]);
                            has_carried = true;
                            break;
                        }
                        let frame = &mut tape.rates.values[(frames.start + stage) * rates.frame..];
                        if let Some(solver) =
                            self.implicit.as_mut().filter(|_| *implicit && stage > 0)
                        {
                            solver.factorise::<W>(
                                machine,
                                (rates, frame),
                                grid,
                                &tape.sizes[*sizes..],
                                true,
                            );
                            solver.solve::<W>(grid, &tape.sizes[*sizes..], work);
                        }
                        machine.run_in(rates.reverse, frame, work, &mut gradient.sums, grid.count);
                        if has_locals {
                            add_locals(
                                rates,
                                (&lanes[..grid.count.min(lanes.len())], *leg, Moment::Departure),
                                work,
                                gradient,
                            );
                        }
                    }
                    if W == 1 && tape.rates.count - own.start >= WARM_FRAMES {
                        let warm = std::mem::replace(&mut tape.rates.count, own.start) - own.start;
                        machine.collect(
                            rates,
                            &mut tape.rates.values[own.start * rates.frame..],
                            warm,
                            &mut gradient.sums,
                        );
                    }
                    let (state, of_stages) = scratch.split_at_mut(length);
                    let last = &of_stages[places.of_stage(frames.len() - 1) - length..];
                    grid.add::<T, W>(last, own.len(), places.step(), state);
                    readings
                }
            };
            for reading in &tape.readings[read.clone()] {
                for (state, &cotangent) in
                    cotangents[reading.place * flow.read..][..flow.read].iter().enumerate()
                {
                    scratch[state * grid.stride + reading.lane] += cotangent;
                }
            }
        }
        if has_start {
            grid.copy::<T, W>(states, scratch, &mut machine.work);
            machine.run(flow.start.reverse, &mut tape.start, &mut gradient.sums, grid.count);
            add_locals(&flow.start, (&lanes, 0, Moment::Departure), &machine.work, gradient);
            machine.collect(&flow.start, &mut tape.start, 1, &mut gradient.sums);
        }
        let [jumps, arrivals] = &mut tape.jumps;
        for (stage, frames) in [
            (&flow.rates, &mut tape.rates),
            (&flow.jump, jumps),
            (&flow.arrival, arrivals),
            (&flow.guards, &mut tape.guards),
        ] {
            if let Some(stage) = stage {
                machine.collect(stage, &mut frames.values, frames.count, &mut gradient.sums);
            }
        }
    }
}
