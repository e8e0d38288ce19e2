//! Chooses each lane's step size, and interpolates the rows that a step passes.

use oracle_abi::{Solver, Stage};

use super::lanes::Grid;
use super::stepper::{Lane, Stepper, results};
use super::tape::Reading;
use super::{Cause, Failure};
use crate::Real;
use crate::engine::{Machine, Scene};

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

pub struct Controller<T> {
    rtol: f64,
    atol: Option<f64>,
    paces: Vec<Pace>,
    /// The largest size that each state has had in each lane.
    peaks: Vec<f64>,
    started_at_zero: Vec<bool>,
    errors: Vec<T>,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    proposal: f64,
    duration: f64,
    steps: usize,
    most_steps: usize,
    /// The last step's error in tolerances, and the state that had most of it.
    error: f64,
    worst: usize,
}

impl<T: Real> Controller<T> {
    pub fn new(solver: Solver, grid: Grid) -> Self {
        let (rtol, atol) = match solver {
            Solver::Explicit { rtol, atol } => (rtol, atol),
            Solver::Rk4 { .. } => (None, None),
        };
        let rtol = rtol.unwrap_or(1e-7f64.max(20.0 * T::EPSILON)).max(4.0 * T::EPSILON);
        Controller {
            rtol,
            atol,
            paces: Vec::new(),
            peaks: vec![0.0; grid.len()],
            started_at_zero: Vec::new(),
            errors: vec![T::ZERO; grid.len()],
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

    /// A lane's error in tolerances, which is NaN if its step failed, and the worst state.
    fn norm(
        &self,
        grid: Grid,
        l: usize,
        size: f64,
        states: [&[T]; 2],
        is_stuck: bool,
    ) -> (f64, usize) {
        let slots = (0..grid.states).map(|state| state * grid.stride + l);
        let magnitude = |at: usize| states[0][at].f64().abs().max(states[1][at].f64().abs());
        let largest = slots.clone().map(|at| magnitude(at).max(self.peaks[at])).fold(0.0, f64::max);
        let noise = if is_stuck { T::EPSILON * largest } else { 0.0 };
        let (mut sum, mut worst) = (0.0, (0.0, 0));
        for (state, at) in slots.enumerate() {
            let (error, magnitude) = (self.errors[at].f64().abs(), magnitude(at));
            if !(error + states[1][at].f64()).is_finite() {
                return (f64::NAN, state);
            }
            let least = if self.started_at_zero[at] { NEGLIGIBLE * largest } else { 0.0 };
            let own_size = magnitude.max(self.peaks[at]).max(least);
            let tolerance = self.atol.unwrap_or(self.rtol * SHARE_OF_PEAK * own_size + noise)
                + self.rtol * magnitude;
            // A state that leaves 0 as a root of time has the same relative error in any first step.
            let leaves_zero = self.peaks[at] == 0.0
                && states[0][at] == T::ZERO
                && size <= 1e-9 * self.paces[l].duration;
            if error > 0.0 && !leaves_zero {
                let ratio = error / tolerance;
                sum += ratio * ratio;
                worst = if ratio > worst.0 { (ratio, state) } else { worst };
            }
        }
        ((sum / grid.states as f64).sqrt(), worst.1)
    }
}

impl<T: Real> Stepper<'_, T> {
    pub(super) fn cross_adaptively<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        leg: usize,
    ) -> Result<(), Failure> {
        let mut attempts = 0;
        while self.propose() {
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
            let (first_reading, mut any_moved) = (self.tape.readings.len(), false);
            for l in 0..self.lanes.len() {
                let error = self.controller.paces[l].error;
                if self.lanes[l].size == 0.0 || any_failed && !error.is_nan() {
                    continue;
                }
                self.adapt(l)?;
                if error <= 1.0 {
                    self.advance(scene, rates, l);
                    any_moved = true;
                } else {
                    self.sizes[l] = T::ZERO;
                }
            }
            if any_moved {
                self.record(leg, first_reading);
            }
        }
        Ok(())
    }

    /// Sets each lane's next step. Returns whether any has one left.
    fn propose(&mut self) -> bool {
        for ((lane, size), pace) in
            self.lanes.iter_mut().zip(&mut self.sizes).zip(&self.controller.paces)
        {
            let left = lane.end - lane.time;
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
        self.grid.combine::<T, W>(
            None,
            &self.sizes,
            &self.scheme.error,
            frames,
            &mut controller.errors,
        );
        for (l, lane) in self.lanes.iter().enumerate().filter(|(_, lane)| lane.size > 0.0) {
            let (error, worst) =
                controller.norm(self.grid, l, lane.size, [&self.state, &self.next], is_stuck);
            controller.paces[l] = Pace { error, worst, ..controller.paces[l] };
        }
        self.lanes
            .iter()
            .zip(&controller.paces)
            .any(|(lane, pace)| lane.size > 0.0 && pace.error <= 1.0)
    }

    /// Whether, under the default tolerance, a state that parameters could move is exactly at rest.
    fn rests(&self, rates: &Stage, first: usize) -> bool {
        let frames = &self.tape.rates.values[first * rates.frame..];
        let is_still = |l: usize, at: usize| {
            let bound = 64.0 * T::EPSILON * self.state[at].f64().abs() / self.lanes[l].size;
            self.scheme.error.offsets().all(|offset| frames[offset + at].f64().abs() <= bound)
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
        let (own, own_state) = (self.controller.paces.clone(), self.state.clone());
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
        self.state = own_state;
        for (pace, own) in self.controller.paces.iter_mut().zip(own) {
            // A twin that fails, or that only tiny steps would suit, has no say.
            let has_a_say = pace.error > own.error && pace.proposal > 1e-4 * pace.duration;
            *pace = if has_a_say { *pace } else { own };
        }
    }

    /// Proposes a lane's next step size from its error.
    fn adapt(&mut self, l: usize) -> Result<(), Failure> {
        let (lane, pace) = (&self.lanes[l], &mut self.controller.paces[l]);
        let factor = (0.9 * pace.error.powf(-1.0 / f64::from(self.scheme.tableau.order))).min(10.0);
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
        Err(lane.failure(pace.worst, cause))
    }

    /// Takes a lane's attempted step, and reads the rows within it.
    fn advance(&mut self, scene: &Scene<T>, rates: &Stage, l: usize) {
        let (grid, lane, times) = (self.grid, &mut self.lanes[l], &scene.data.sheet.time);
        let reached = if lane.size == lane.end - lane.time {
            lane.end
        } else {
            (lane.time + lane.size).min(lane.end)
        };
        let frames =
            &self.tape.rates.values[self.tape.rates.count * rates.frame + results(rates)..];
        while let Some(row) =
            lane.unread.clone().next().filter(|&row| times[row] <= reached && times[row] < lane.end)
        {
            let share = (times[row] - lane.time) / lane.size;
            let place = lane.first_place + row - scene.timelines[lane.experiment].rows.start;
            let read = &mut self.states[place * grid.states..][..grid.states];
            read.fill(T::ZERO);
            for stage in 0..self.scheme.stages.len() {
                let weight = T::of(lane.size * self.scheme.tableau.weight_at(stage, share));
                read.iter_mut().enumerate().for_each(|(state, value)| {
                    *value += weight * frames[stage * rates.frame + state * grid.stride + l]
                });
            }
            read.iter_mut()
                .enumerate()
                .for_each(|(state, value)| *value += self.state[state * grid.stride + l]);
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
