//! Chooses each lane's step size, and interpolates the rows that a step passes.

use oracle_abi::{Solver, Stage};

use super::lanes::Grid;
use super::stepper::{Lane, Stepper, results};
use super::tape::Reading;
use super::{Cause, Failure};
use crate::Real;
use crate::engine::{Machine, Scene};
use crate::kernels::widely;

/// The steps that an experiment may take, besides some for each row.
const STEPS: usize = 100_000;
const STEPS_PER_ROW: usize = 100;
/// Without `atol`, a state that has decayed is resolved down to this share of its peak.
const SHARE_OF_PEAK: f64 = 1e-2;
/// A state that starts at 0 counts as at least this share of the largest: those at the end of a
/// chain rise as high powers of time, which no step resolves in relative terms.
const NEGLIGIBLE: f64 = 1e-12;
/// After this many steps in one leg, a state that is only rounding noise holds nothing back.
const NOISE_AFTER: usize = 2000;

/// A prime, so that no cycle of accepted and rejected steps hides from the test.
const STIFFNESS_EVERY: usize = 37;

pub struct Controller<T> {
    rtol: f64,
    atol: Option<f64>,
    paces: Vec<Pace>,
    /// The largest size that each state has had in each lane.
    peaks: Vec<f64>,
    started_at_zero: Vec<bool>,
    pub errors: Vec<T>,
    /// Each of those in tolerances.
    ratios: Vec<f64>,
    /// Scratch for `judge`.
    by_lane: [Vec<f64>; 3],
    /// Put aside while the twin steps.
    own_paces: Vec<Pace>,
    own_state: Vec<T>,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    proposal: f64,
    duration: f64,
    steps: usize,
    most_steps: usize,
    /// The last step's error in tolerances.
    error: f64,
    /// By how much that error lets a step grow.
    growth: f64,
}

impl<T: Real> Controller<T> {
    pub fn new(solver: Solver, grid: Grid) -> Self {
        let [rtol, atol] = solver.tolerances().unwrap_or_default();
        let rtol = rtol.unwrap_or(1e-7f64.max(20.0 * T::EPSILON)).max(4.0 * T::EPSILON);
        Controller {
            rtol,
            atol,
            paces: Vec::with_capacity(grid.stride),
            own_paces: Vec::with_capacity(grid.stride),
            own_state: vec![T::ZERO; grid.len()],
            peaks: vec![0.0; grid.len()],
            started_at_zero: Vec::with_capacity(grid.len()),
            errors: vec![T::ZERO; grid.len()],
            ratios: vec![0.0; grid.len()],
            by_lane: [(); 3].map(|()| vec![0.0; grid.stride]),
        }
    }

    pub fn reset(&mut self, lanes: &[Lane], scene: &Scene<T>, state: &[T]) {
        self.paces.clear();
        for lane in lanes {
            let timeline = &scene.timelines[lane.experiment];
            let (duration, most_steps) = (
                timeline.duration(),
                STEPS + STEPS_PER_ROW * (timeline.rows.len() + timeline.legs.len()),
            );
            self.paces.push(Pace {
                proposal: duration / 32.0,
                duration,
                most_steps,
                ..Pace::default()
            });
        }
        self.peaks.iter_mut().zip(state).for_each(|(peak, value)| *peak = value.f64().abs());
        self.started_at_zero.clear();
        self.started_at_zero.extend(state.iter().map(|&value| value == T::ZERO));
    }

    /// Notes each moving lane's error in tolerances, which is NaN if its step failed. The loops run
    /// over lanes and have no branches, so that they fill vectors.
    #[inline(always)]
    fn judge(
        &mut self,
        grid: Grid,
        lanes: &[Lane],
        [state, next]: [&[T]; 2],
        order: i32,
        is_stuck: bool,
    ) {
        let Controller {
            rtol, atol, paces, peaks, started_at_zero, errors, ratios, by_lane, ..
        } = self;
        let count = lanes.len();
        let [largest, is_tiny, sums] = by_lane.each_mut().map(|values| &mut values[..count]);
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        for l in 0..count {
            (largest[l], sums[l]) = (0.0, 0.0);
            is_tiny[l] = f64::from(lanes[l].size <= 1e-9 * paces[l].duration);
        }
        let slots = (0..grid.states).map(|state| state * grid.stride..state * grid.stride + count);
        for slot in slots.clone() {
            let (state, next, peaks) = (&state[slot.clone()], &next[slot.clone()], &peaks[slot]);
            for l in 0..count {
                largest[l] = larger(
                    larger(state[l].f64().abs(), next[l].f64().abs()),
                    larger(peaks[l], largest[l]),
                );
            }
        }
        let (rtol, floor) = (*rtol, atol.unwrap_or(0.0));
        let of_peak = if atol.is_none() { rtol * SHARE_OF_PEAK } else { 0.0 };
        let noise = if atol.is_none() && is_stuck { T::EPSILON } else { 0.0 };
        for slot in slots {
            let (state, next, errors) =
                (&state[slot.clone()], &next[slot.clone()], &errors[slot.clone()]);
            let (peaks, from_zero, ratios) =
                (&peaks[slot.clone()], &started_at_zero[slot.clone()], &mut ratios[slot]);
            for l in 0..count {
                let (state, next, error) = (state[l].f64(), next[l].f64(), errors[l].f64().abs());
                let magnitude = larger(state.abs(), next.abs());
                let least = if from_zero[l] { NEGLIGIBLE * largest[l] } else { 0.0 };
                let own_size = larger(magnitude, larger(peaks[l], least));
                let ratio =
                    error / (floor + of_peak * own_size + noise * largest[l] + rtol * magnitude);
                // A state that leaves 0 as a root of time has the same relative error in any first step.
                let leaves_zero = (peaks[l] == 0.0) & (state == 0.0) & (is_tiny[l] != 0.0);
                let taint = 0.0 * (error + next);
                ratios[l] = taint + if (error > 0.0) & !leaves_zero { ratio } else { 0.0 };
                sums[l] += ratios[l] * ratios[l];
            }
        }
        let (errors, growths, share) = (sums, largest, (grid.states as f64).recip());
        for l in 0..count {
            errors[l] = (share * errors[l]).sqrt();
            growths[l] = 0.9 * inverse_root(errors[l], order);
        }
        for l in (0..count).filter(|&l| lanes[l].size > 0.0) {
            (paces[l].error, paces[l].growth) = (errors[l], growths[l]);
        }
    }

    /// Whether a change to some slots of a state lies within a share of the tolerance.
    pub fn resolves(
        &self,
        mut slots: impl Iterator<Item = usize> + Clone,
        change: &[T],
        state: &[T],
        share: f64,
    ) -> bool {
        let largest =
            slots.clone().map(|at| self.peaks[at].max(state[at].f64().abs())).fold(0.0, f64::max);
        slots.all(|at| {
            let (magnitude, own_size) =
                (state[at].f64().abs(), self.peaks[at].max(NEGLIGIBLE * largest));
            let tolerance =
                self.atol.unwrap_or(self.rtol * SHARE_OF_PEAK * own_size) + self.rtol * magnitude;
            change[at].f64().abs() <= share * tolerance + 8.0 * T::EPSILON * magnitude
        })
    }

    /// The state that had most of a lane's last error.
    fn worst(&self, grid: Grid, l: usize) -> usize {
        let ratio = |state: usize| self.ratios[state * grid.stride + l];
        let failed = (0..grid.states).find(|&state| ratio(state).is_nan());
        failed.or((0..grid.states).max_by(|&a, &b| ratio(a).total_cmp(&ratio(b)))).unwrap_or(0)
    }
}

/// `x` to the power `-1 / n` for `n` from 3 to 5, within a percent, which is all that a step size
/// needs. A guess from its bits gets one step of Newton's method.
#[inline(always)]
fn inverse_root(x: f64, n: i32) -> f64 {
    let (x, one, share) =
        (x.clamp(1e-30, 1e30) as f32, 0.96f32.to_bits() as i32, (n as f32).recip());
    // Small enough, the offset turns into a whole number by a sum that rounds it.
    let (offset, rounder) = (share * ((x.to_bits() as i32 - one) >> 8) as f32, 12_582_912f32);
    let offset = ((offset + rounder).to_bits() as i32 - rounder.to_bits() as i32) << 8;
    let guess = f32::from_bits((one - offset) as u32);
    let above = |least: i32| if n > least { guess } else { 1.0 };
    f64::from(guess + share * guess * (1.0 - x * guess * guess * guess * above(3) * above(4)))
}

impl<T: Real> Stepper<T> {
    pub(super) fn cross_adaptively<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        leg: usize,
    ) -> Result<(), Failure> {
        let mut attempts = 0;
        while self.propose(scene) {
            attempts += 1;
            let first = self.tape.rates.count;
            self.controller.paces.iter_mut().for_each(|pace| pace.error = 0.0);
            if self.measure::<W>(machine, scene, rates, first, attempts > NOISE_AFTER)
                && self.recording
                && self.rests(rates, first)
            {
                self.measure_twin::<W>(machine, scene, rates, first);
                self.attempt::<W>(machine, scene, rates, first);
            }
            // The frames of a failed lane must not reach the tape, so then no lane moves.
            let any_failed = self.controller.paces.iter().any(|pace| pace.error.is_nan());
            let (first_reading, mut any_moved, mut any_stiff) =
                (self.tape.readings.len(), false, false);
            let may_turn = self.spare.as_ref().is_some_and(|spare| spare.tableau.is_implicit());
            for l in 0..self.lanes.len() {
                let error = self.controller.paces[l].error;
                if self.lanes[l].size == 0.0 || any_failed && !error.is_nan() {
                    continue;
                }
                self.adapt(l)?;
                if error <= 1.0 {
                    any_stiff |= may_turn
                        && self.controller.paces[l].steps.is_multiple_of(STIFFNESS_EVERY)
                        && self.is_stiff(scene, rates, first, l);
                    self.advance(scene, rates, l);
                    any_moved = true;
                } else {
                    self.sizes[l] = T::ZERO;
                }
            }
            if any_moved {
                self.record(leg, first_reading);
            }
            if any_stiff {
                self.turn(true);
            }
        }
        Ok(())
    }

    /// Sets each lane's next step. Returns whether any has one left.
    fn propose(&mut self, scene: &Scene<T>) -> bool {
        let (times, stops_at_rows) = (&scene.data.sheet.time, self.scheme.tableau.is_implicit());
        for ((lane, size), pace) in
            self.lanes.iter_mut().zip(&mut self.sizes).zip(&self.controller.paces)
        {
            let row = lane.unread.clone().next().filter(|_| stops_at_rows);
            lane.stop = row.map_or(lane.end, |row| times[row].clamp(lane.time, lane.end));
            let left = lane.stop - lane.time;
            // Equal steps to the end of the leg leave no sliver.
            lane.size = if left <= 1.05 * pace.proposal {
                left
            } else {
                left / (left / pace.proposal).ceil()
            };
            *size = T::of(lane.size);
        }
        self.lanes.iter().any(|lane| lane.size > 0.0)
    }

    /// Attempts a step, and notes the error in each lane. Returns whether any passes.
    fn measure<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
        is_stuck: bool,
    ) -> bool {
        self.attempt::<W>(machine, scene, rates, first);
        let (controller, frames) =
            (&mut self.controller, &self.tape.rates.values[first * rates.frame..]);
        widely(
            #[inline(always)]
            || {
                if !self.scheme.tableau.is_implicit() {
                    self.grid.combine::<T, W>(
                        None,
                        &self.sizes,
                        &self.scheme.error,
                        frames,
                        &mut controller.errors,
                    );
                }
                let lanes = if W == 1 { &self.lanes[..1] } else { &self.lanes };
                controller.judge(
                    self.grid,
                    lanes,
                    [&self.state, &self.next],
                    self.scheme.tableau.order,
                    is_stuck,
                );
            },
        );
        self.lanes
            .iter()
            .zip(&controller.paces)
            .any(|(lane, pace)| lane.size > 0.0 && pace.error <= 1.0)
    }

    /// Whether, under the default tolerance, a state that parameters could move is exactly at rest.
    fn rests(&self, rates: &Stage, first: usize) -> bool {
        let frames = &self.tape.rates.values[first * rates.frame..];
        let is_still = |l: usize, at: usize| {
            let (bound, size) =
                (64.0 * T::EPSILON * self.state[at].f64().abs(), self.lanes[l].size);
            self.scheme
                .error
                .offsets()
                .all(|offset| size * frames[offset + at].f64().abs() <= bound)
        };
        let mut moving = (0..self.lanes.len()).filter(|&l| self.lanes[l].size > 0.0);
        let sensitive = || (0..self.grid.states).filter(|&state| rates.sensitive[state]);
        self.controller.atol.is_none()
            && moving.any(|l| sensitive().any(|state| is_still(l, state * self.grid.stride + l)))
    }

    /// A state at rest allows any step, but its derivatives do not. So the step must also suit a
    /// twin whose state and parameters are slightly off.
    fn measure_twin<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
    ) {
        self.controller.own_paces.clone_from(&self.controller.paces);
        self.controller.own_state.copy_from_slice(&self.state);
        for (at, value) in self
            .state
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| rates.sensitive[at / self.grid.stride])
        {
            let size = value.f64().abs().max(self.controller.peaks[at]);
            *value += T::of(1e-2 * if size > 0.0 { size } else { 1e-4 });
        }
        machine.swap_twin();
        self.measure::<W>(machine, scene, rates, first, false);
        machine.swap_twin();
        self.state.copy_from_slice(&self.controller.own_state);
        for (pace, &own) in self.controller.paces.iter_mut().zip(&self.controller.own_paces) {
            // A twin that fails, or that only tiny steps would suit, has no say.
            let has_a_say = pace.error > own.error && pace.proposal > 1e-4 * pace.duration;
            *pace = if has_a_say { *pace } else { own };
        }
    }

    /// Proposes a lane's next step size from its error.
    fn adapt(&mut self, l: usize) -> Result<(), Failure> {
        let (lane, pace) = (&self.lanes[l], &mut self.controller.paces[l]);
        let factor = pace.growth.min(10.0);
        pace.proposal = match pace.error {
            // A step that the end of the leg cut short says little of longer ones.
            ..=1.0 if factor == 10.0 => pace.proposal.max(lane.size * factor),
            ..=1.0 => lane.size * factor,
            1.0.. => lane.size * factor.max(0.1),
            _ => lane.size * 0.25,
        };
        pace.steps += 1;
        let shortest = (4.0 * f64::EPSILON * lane.time.abs()).max(1e-18 * pace.duration);
        let cause = match pace.error {
            _ if pace.steps > pace.most_steps => Cause::TooManySteps(pace.most_steps),
            _ if pace.proposal > shortest => return Ok(()),
            error if error.is_nan() => Cause::Rate,
            _ => Cause::Singular,
        };
        Err(lane.failure(self.controller.worst(self.grid, l), cause))
    }

    /// Takes a lane's attempted step, and reads the rows within it.
    fn advance(&mut self, scene: &Scene<T>, rates: &Stage, l: usize) {
        let (grid, lane, times) = (self.grid, &mut self.lanes[l], &scene.data.sheet.time);
        let reached = if lane.size == lane.stop - lane.time {
            lane.stop
        } else {
            (lane.time + lane.size).min(lane.stop)
        };
        let frames =
            &self.tape.rates.values[self.tape.rates.count * rates.frame + results(rates)..];
        while let Some(row) =
            lane.unread.clone().next().filter(|&row| times[row] <= reached && times[row] < lane.end)
        {
            let share = (times[row] - lane.time) / lane.size;
            let place = lane.place(row);
            let read = &mut self.states[place * grid.states..][..grid.states];
            let (stages, base) = if self.scheme.tableau.is_implicit() {
                (0, &self.next)
            } else {
                (self.scheme.stages.len(), &self.state)
            };
            read.fill(T::ZERO);
            for stage in 0..stages {
                let weight = T::of(lane.size * self.scheme.tableau.weight_at(stage, share));
                read.iter_mut().enumerate().for_each(|(state, value)| {
                    *value += weight * frames[stage * rates.frame + state * grid.stride + l]
                });
            }
            read.iter_mut()
                .enumerate()
                .for_each(|(state, value)| *value += base[state * grid.stride + l]);
            self.tape.readings.push(Reading { lane: l, place, share });
            lane.unread.start += 1;
        }
        lane.time = reached;
        for at in (0..grid.states).map(|state| state * grid.stride + l) {
            self.state[at] = self.next[at];
            self.controller.peaks[at] = self.controller.peaks[at].max(self.next[at].f64().abs());
        }
    }
}

#[cfg(test)]
#[test]
fn the_inverse_root_is_within_a_percent() {
    for (x, n) in (-600..600).flat_map(|power| [3, 4, 5].map(|n| (1.1f64.powi(power), n))) {
        assert!((inverse_root(x, n) * x.powf(1.0 / f64::from(n)) - 1.0).abs() < 0.01, "{x}");
    }
}
