//! Chooses each lane's step size, and interpolates the rows that a step passes.

use oracle_abi::{Solver, Stage};

use super::lane::Lane;
use super::stepper::Stepper;
use super::tape::Reading;
use super::{Cause, Failure};
use crate::Real;
use crate::engine::{Machine, Scene};
use crate::kernels::widely;

/// After this many steps in one leg, a state that is only rounding noise holds nothing back.
const NOISE_AFTER: usize = 2000;

impl<T: Real> Stepper<T> {
    /// Returns `false` if it pauses at a full tape.
    pub(super) fn cross_adaptively<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
    ) -> Result<bool, Failure> {
        let is_guarded = !self.watch.guards.is_empty();
        let is_fixed = self.scheme.tableau.error.is_empty();
        if let (Solver::Rk4 { steps }, 0) = (scene.model.settings.solver, self.position.attempts) {
            for (lane, pace) in self.lanes.iter().zip(&mut self.controller.paces) {
                pace.proposal = (1.0 + 1e-9) * (lane.end - lane.time) / steps as f64;
                pace.most_steps += steps;
            }
        }
        // The first frame of the last step, if every lane took it.
        let mut taken_by_all = None;
        while self.propose(scene) {
            if self.position.attempts > 0 && self.is_full() {
                return Ok(false);
            }
            // Guards and implicit stages keep more of each lane, from step to step.
            if !is_fixed && !is_guarded && !self.scheme.tableau.is_implicit() {
                let has_same_lanes = W == 1 || self.narrow();
                if let Some(first) = taken_by_all.filter(|_| has_same_lanes) {
                    self.carry_last_stage(rates, first);
                }
            }
            self.position.attempts += 1;
            let first = self.tape.rates.count;
            self.controller.paces.iter_mut().for_each(|pace| pace.error = 0.0);
            if is_fixed {
                self.attempt::<W>(machine, scene, rates, first);
            } else if self.measure::<W>(
                machine,
                scene,
                rates,
                first,
                self.position.attempts > NOISE_AFTER,
            ) && self.recording
                && self.rests(rates, first)
            {
                self.measure_twin::<W>(machine, scene, rates, first);
                self.attempt::<W>(machine, scene, rates, first);
            }
            if is_guarded {
                self.evaluate_guards(machine, scene, true);
            }
            // The frames of a failed lane must not reach the tape, so then no lane moves.
            let any_failed = self.controller.paces.iter().any(|pace| pace.error.is_nan());
            let (first_reading, mut any_moved, mut any_stiff) =
                (self.tape.readings.len(), false, false);

            self.interpolate::<W>(scene, rates, first);
            taken_by_all = Some(first);
            for l in 0..self.lanes.len() {
                let error = self.controller.paces[l].error;
                if self.lanes[l].size == 0.0 || any_failed && !error.is_nan() {
                    continue;
                }
                self.count_step(l)?;
                let is_cut = is_guarded && error <= 1.0 && self.must_shorten(l);
                if is_fixed {
                    if let Some(state) = self.grid.broken(&self.next, l) {
                        return Err(self.lanes[l].failure(state, self.broken_rate(rates, l)));
                    }
                } else if !is_cut {
                    self.adapt(rates, l)?;
                }
                if error <= 1.0 && !is_cut {
                    any_stiff |= !is_fixed && self.watch_stability(scene, rates, first, l)?;
                    self.advance(scene, rates, l);
                    any_moved = true;
                } else {
                    (self.sizes[l], taken_by_all) = (T::ZERO, None);
                }
            }
            if any_moved {
                self.record(first_reading);
                if is_guarded {
                    self.flip(machine, scene, rates)?;
                }
            }
            if any_stiff {
                self.turn(true);
                self.use_lanes(self.lanes.len());
            }
        }
        Ok(true)
    }

    fn count_step(&mut self, l: usize) -> Result<(), Failure> {
        let pace = &mut self.controller.paces[l];
        pace.steps += 1;
        if pace.steps <= pace.most_steps {
            return Ok(());
        }
        let cause = Cause::TooManySteps(pace.most_steps);
        Err(self.lanes[l].failure(self.controller.worst(self.grid, l), cause))
    }

    /// Why a lane's last attempt is not finite.
    fn broken_rate(&self, rates: &Stage, l: usize) -> Cause {
        self.rootless(rates, self.attempted(rates, self.tape.rates.count), l).unwrap_or(Cause::Rate)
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
            lane.size = lane.size.min(lane.cap);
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
            // What has run out stays on its bound, also for parameters that are a little off.
            let state = &scene.model.states[at / self.grid.stride];
            let room = (value.f64() - state.lower).min(state.upper - value.f64());
            if room < 1e-6 * size {
                continue;
            }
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
    fn adapt(&mut self, rates: &Stage, l: usize) -> Result<(), Failure> {
        let (lane, pace) = (&self.lanes[l], &mut self.controller.paces[l]);
        let factor = pace.growth.min(10.0);
        pace.proposal = match pace.error {
            // A step that the end of the leg cut short says little of longer ones.
            ..=1.0 if factor == 10.0 => pace.proposal.max(lane.size * factor),
            ..=1.0 => lane.size * factor,
            1.0.. => lane.size * factor.max(0.1),
            _ => lane.size * 0.25,
        };
        let shortest = (4.0 * f64::EPSILON * lane.time.abs()).max(1e-18 * pace.duration);
        let cause = match pace.error {
            _ if pace.proposal > shortest => return Ok(()),
            error if error.is_nan() => self.broken_rate(rates, l),
            _ => Cause::Singular,
        };
        Err(lane.failure(self.controller.worst(self.grid, l), cause))
    }

    /// Fills `interpolant`, if the attempted step passes any row.
    fn interpolate<const W: usize>(&mut self, scene: &Scene<T>, rates: &Stage, first: usize) {
        let passes_a_row =
            |lane: &Lane| lane.next_within(&scene.data.sheet.time, lane.reach()).is_some();
        if self.scheme.tableau.is_implicit() || !self.lanes.iter().any(passes_a_row) {
            return;
        }
        let frames = &self.tape.rates.values[first * rates.frame..];
        let used = self.scheme.dense.iter().filter(|terms| terms.offsets().next().is_some());
        widely(
            #[inline(always)]
            || {
                for (terms, part) in used.zip(self.interpolant.chunks_exact_mut(self.grid.len())) {
                    self.grid.combine::<T, W>(None, &self.sizes, terms, frames, part);
                }
            },
        );
    }

    /// Takes a lane's attempted step, and reads the rows within it.
    fn advance(&mut self, scene: &Scene<T>, rates: &Stage, l: usize) {
        self.keep_roots(rates, l);
        let (grid, lane, times) = (self.grid, &mut self.lanes[l], &scene.data.sheet.time);
        let first_row = lane.unread.start;
        let reached = lane.reach();
        let (tableau, width, per_size) =
            (self.scheme.tableau, self.scheme.flow.read, lane.size.recip());
        while let Some(row) = lane.next_within(times, reached) {
            let (share, place) = ((times[row] - lane.time) * per_size, lane.place(row));
            let (read, powers) =
                (&mut self.states[place * width..][..width], tableau.powers(share).map(T::of));
            for (value, at) in read.iter_mut().zip((l..).step_by(grid.stride)) {
                let part = |power: usize| powers[power] * self.interpolant[power * grid.len() + at];
                *value = match tableau.is_implicit() {
                    true => self.next[at],
                    false => (part(3) + part(2)) + (part(1) + part(0)) + self.state[at],
                };
            }
            for &(state, [lower, upper]) in &self.watch.bounded {
                read[state] = T::of(read[state].f64().clamp(lower, upper));
            }
            self.tape.readings.push(Reading { lane: l, place, share });
            lane.unread.start += 1;
        }
        lane.time = reached;
        for at in (0..grid.states).map(|state| state * grid.stride + l) {
            self.state[at] = self.next[at];
            self.controller.peaks[at] = self.controller.peaks[at].max(self.next[at].f64().abs());
        }
        self.recall_roots(scene, l, first_row..self.lanes[l].unread.start);
    }
}
