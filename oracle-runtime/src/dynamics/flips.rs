//! Flips the guards at the end of a step, and notes how the moment's movement carries on.
//!
//! If a gap is wider by `d`, its flip comes `d / speed` earlier, and the new rates act that much
//! longer in place of the old. That change of the state for each unit of gap is the flip's *kick*.

use oracle_abi::{SLACK, Stage, UNLOCKED};

use super::scheme::results;
use super::stepper::Stepper;
use super::tape::{Event, Flip};
use super::{Cause, Failure};
use crate::Real;
use crate::engine::{Machine, Scene};

/// So many flips in a row that are undone at once are no accident of rounding.
const MOST_REBOUNDS: u32 = 8;
/// A jump in a rate is none if it is this share of the rate's peak, and over the whole experiment
/// adds this share of the state.
const NO_JUMP: f64 = 1e-3;
/// A flip follows another at once if it does so within this share of the experiment.
const SOON: f64 = 1e-3;

impl<T: Real> Stepper<T> {
    /// Follows the accepted steps, after which `watch.frame` holds the guards where they ended.
    pub(super) fn flip(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
    ) -> Result<(), Failure> {
        let flow = self.scheme.flow.clone();
        let (stage, grid) = (flow.guards.as_ref().expect("there are guards"), self.grid);
        for l in (0..self.lanes.len()).filter(|&l| self.sizes[l] != T::ZERO) {
            self.watch.stand(stage, l);
        }
        if self.watch.pursuit.chases.iter().any(|chase| chase.has_arrived) {
            self.change_modes(machine, scene, stage)?;
            self.hold(scene, rates);
        }
        for (l, (lane, pace)) in self.lanes.iter_mut().zip(&self.controller.paces).enumerate() {
            lane.cap = lane.cap.min(self.watch.longest(l, pace.duration));
        }
        for &(state, [lower, upper]) in &self.watch.bounded {
            for value in &mut self.state[state * grid.stride..][..self.lanes.len()] {
                *value = T::of(value.f64().clamp(lower, upper));
            }
        }
        Ok(())
    }

    fn change_modes(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        stage: &Stage,
    ) -> Result<(), Failure> {
        let (grid, count, first) = (self.grid, self.watch.guards.len(), self.tape.flips.len());
        let new_rates = results(stage) + 3 * count * grid.stride;
        // The lanes that did not move must leave a sound frame too.
        self.evaluate_guards(machine, scene, false);
        let frame = self.tape.guards.count;
        self.tape.guards.values.reserve((frame + 1) * stage.frame + SLACK);
        self.tape.guards.values[frame * stage.frame..][..stage.frame]
            .copy_from_slice(&self.watch.frame[..stage.frame]);
        self.watch.leaders.fill(None);

        // One guard at a time, so that each gets its own share of the change in the rates.
        for _ in 0..count * (count + 1) {
            let round = self.tape.flips.len();
            (0..self.lanes.len()).for_each(|l| self.flip_next(stage, l));
            if self.tape.flips.len() == round {
                break;
            }
            self.watch.rates.copy_from_slice(&self.watch.frame[new_rates..][..grid.len()]);
            self.evaluate_guards(machine, scene, false);
            for &Flip { lane: l, guard } in &self.tape.flips[round..] {
                let before = self.watch.sight(&self.watch.pursuit.here, guard, l);
                let is_leaving = self.watch.guards[guard].is_bound && before.holds == 0.0;
                self.tape.kicks.extend((0..grid.states).map(|state| {
                    let at = state * grid.stride + l;
                    let (old, new) =
                        (self.watch.rates[at].f64(), self.watch.frame[new_rates + at].f64());
                    let (kick, is_noise) = (
                        (new - old) / before.speed,
                        (new - old).abs() <= 8.0 * T::EPSILON * old.abs(),
                    );
                    T::of(if kick.is_finite() && !is_noise && !is_leaving { kick } else { 0.0 })
                }));
            }
        }
        for l in 0..self.lanes.len() {
            if std::mem::take(&mut self.watch.pursuit.chases[l].has_arrived) {
                self.watch_rebounds(stage, first, l)?;
                self.watch.stand(stage, l);
            }
        }
        if self.recording {
            self.tape.events.push(Event::Flips {
                leg: self.position.leg,
                frame,
                flips: first..self.tape.flips.len(),
            });
            self.tape.guards.count += 1;
        } else {
            self.tape.flips.clear();
            self.tape.kicks.clear();
        }
        Ok(())
    }

    /// Flips one of a lane's guards. One that only follows from another's flip comes first, and
    /// shares that one's moment.
    fn flip_next(&mut self, stage: &Stage, l: usize) {
        let (watch, seen) = (&self.watch, &self.watch.frame[results(stage)..]);
        let differs =
            |results: &[T], guard: usize| self.differs(watch.sight(results, guard, l), guard, l);
        let open = (0..watch.guards.len())
            .filter(|&guard| watch.pursuit.chases[l].has_arrived && differs(seen, guard));
        let Some(guard) = open.min_by_key(|&guard| differs(&watch.pursuit.here, guard)) else {
            return;
        };
        let leader =
            watch.leaders[l].filter(|_| !differs(&watch.pursuit.here, guard)).unwrap_or(guard);
        self.carried.modes[guard * self.grid.stride + l] = T::of(watch.sight(seen, guard, l).holds);
        self.watch.leaders[l] = Some(leader);
        self.tape.flips.push(Flip { lane: l, guard: leader });
    }

    /// Unlocks a guard that keeps flipping where the rates are continuous. Where they jump and lead
    /// straight back, the model has no solution.
    fn watch_rebounds(&mut self, stage: &Stage, first: usize, l: usize) -> Result<(), Failure> {
        let (grid, watch, duration) = (self.grid, &self.watch, self.controller.paces[l].duration);
        let own = self.tape.flips[first..]
            .iter()
            .filter(|flip| flip.lane == l && !watch.guards[flip.guard].is_bound);
        let turns_back = |flip: &Flip| {
            let sights = [&watch.pursuit.here[..], &watch.frame[results(stage)..]];
            let [before, after] = sights.map(|results| watch.sight(results, flip.guard, l).speed);
            before * after < 0.0
        };
        let rates = results(stage) + 3 * watch.guards.len() * grid.stride;
        let before = &self.tape.guards.values[self.tape.guards.count * stage.frame..];
        let jump = |state: usize| {
            let at = state * grid.stride + l;
            let change = (watch.frame[rates + at] - before[rates + at]).f64().abs();
            change
                / ((self.controller.peaks[at] / duration).min(watch.pursuit.top_rates[at])
                    + f64::MIN_POSITIVE)
        };
        let state = (0..grid.states).max_by(|&a, &b| jump(a).total_cmp(&jump(b))).unwrap_or(0);
        let (jumps, chase, time) =
            (jump(state) > NO_JUMP, watch.pursuit.chases[l], self.lanes[l].time);
        let is_rebound = if jumps {
            own.clone().any(turns_back)
        } else {
            time - chase.last_flip < SOON * duration
        };
        let rebounds = if is_rebound { chase.rebounds + 1 } else { 0 };
        if rebounds > MOST_REBOUNDS {
            if jumps {
                return Err(self.lanes[l].failure(state, Cause::Chatter));
            }
            own.for_each(|flip| self.carried.modes[flip.guard * grid.stride + l] = T::of(UNLOCKED));
        }
        let chase = &mut self.watch.pursuit.chases[l];
        (chase.rebounds, chase.last_flip) = (rebounds, time);
        Ok(())
    }
}
