//! Evaluates the guards, and holds their modes.
//!
//! During a step each guard keeps its mode, so the rates stay smooth.

use oracle_abi::{Feed, Flow, Guard, Model, SLACK, Stage, UNLOCKED};

use super::chase::Chase;
use super::feeds::{Moment, feed, leg_of};
use super::grid::Grid;
use super::scheme::results;
use super::stepper::Stepper;
use super::timeline::is_linear;
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, Scene};

pub struct Watch<T> {
    pub is_steep: bool,
    pub guards: Vec<Guard>,
    /// Each state that flows between bounds.
    pub bounded: Vec<(usize, [f64; 2])>,
    /// The last evaluation of the guards.
    pub frame: Aligned<T>,
    pub pursuit: Pursuit<T>,
    /// Scratch for flips: the rates before one, and the guard whose moment counts in each lane.
    pub rates: Vec<T>,
    pub leaders: Vec<Option<usize>>,
}

#[derive(Clone)]
pub struct Pursuit<T> {
    /// The guards' results where each lane stands.
    pub here: Vec<T>,
    /// The widest that each gap has been.
    pub peaks: Vec<f64>,
    /// The fastest that each state has changed.
    pub top_rates: Vec<f64>,
    pub chases: Vec<Chase>,
}

impl<T> Pursuit<T> {
    pub fn forget(&mut self) {
        self.peaks.fill(0.0);
        self.top_rates.fill(0.0);
        self.chases.fill(Chase::default());
    }
}

/// One guard of one lane at one moment.
#[derive(Clone, Copy)]
pub struct Sight {
    pub holds: f64,
    pub gap: f64,
    pub speed: f64,
}

impl Sight {
    /// The time until the gap closes at this speed.
    pub fn lead(self) -> f64 {
        -self.gap / self.speed
    }
}

impl<T: Real> Watch<T> {
    pub fn new(model: &Model, flow: &Flow, grid: Grid) -> Self {
        let guards =
            model.program.dynamics.as_ref().map_or(Vec::new(), |dynamics| dynamics.guards.clone());
        let bounded = model
            .states
            .iter()
            .enumerate()
            .filter(|(_, it)| it.has_der && (it.lower.is_finite() || it.upper.is_finite()));
        Watch {
            is_steep: model.program.dynamics.as_ref().is_some_and(|dynamics| dynamics.may_be_steep),
            bounded: bounded.map(|(place, state)| (place, [state.lower, state.upper])).collect(),
            frame: Aligned::zeros(flow.guards.as_ref().map_or(0, |stage| stage.frame + SLACK)),
            pursuit: Pursuit {
                here: vec![T::ZERO; 3 * guards.len() * grid.stride],
                peaks: vec![0.0; guards.len() * grid.stride],
                top_rates: vec![0.0; grid.len()],
                chases: vec![Chase::default(); grid.stride],
            },
            rates: vec![T::ZERO; grid.len()],
            leaders: vec![None; grid.stride],
            guards,
        }
    }

    /// `results` are those of the guards' stage.
    pub fn sight(&self, results: &[T], guard: usize, l: usize) -> Sight {
        let (count, stride) = (self.guards.len(), self.leaders.len());
        let [holds, gap, speed] =
            [0, 1, 2].map(|part| results[(part * count + guard) * stride + l].f64());
        Sight { holds, gap, speed }
    }

    /// Takes the last evaluation as where a lane stands.
    pub fn stand(&mut self, stage: &Stage, l: usize) {
        for guard in 0..self.guards.len() {
            let gap = self.sight(&self.pursuit.here, guard, l).gap.abs();
            let peak = &mut self.pursuit.peaks[guard * stage.stride + l];
            *peak = if gap.is_finite() { peak.max(gap) } else { *peak };
        }
        let rates =
            self.frame[results(stage) + self.pursuit.here.len() + l..].iter().step_by(stage.stride);
        for (top, rate) in self.pursuit.top_rates[l..].iter_mut().step_by(stage.stride).zip(rates) {
            *top = top.max(rate.f64().abs());
        }
        let seen = self.frame[results(stage) + l..].iter().step_by(stage.stride);
        self.pursuit.here[l..]
            .iter_mut()
            .step_by(stage.stride)
            .zip(seen)
            .for_each(|(here, &seen)| *here = seen);
    }
}

impl<T: Real> Stepper<T> {
    /// Evaluates the guards where the lanes stand, or `ahead` at the end of their attempts.
    pub(super) fn evaluate_guards(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        ahead: bool,
    ) {
        let Some(stage) = &self.scheme.flow.guards else { return };
        let (grid, leg, sheet) = (self.grid, self.position.leg, &scene.data.sheet);
        let (state, feeds) = self.watch.frame.split_at_mut(grid.len());
        state.copy_from_slice(if ahead { &self.next } else { &self.state });
        feed(stage, &self.lanes, grid, scene, (leg, Moment::Departure, &self.carried), feeds);
        for (feed, slot) in stage.feeds.iter().zip(feeds.chunks_mut(grid.stride)) {
            for (value, lane) in slot.iter_mut().zip(&self.lanes) {
                let time = if ahead { lane.reach() } else { lane.time };
                match *feed {
                    Feed::Time => *value = T::of(time),
                    Feed::Column(column) if is_linear(scene.model, column) => {
                        *value = T::of(leg_of(scene, lane, leg).0.interpolate(sheet, column, time));
                    }
                    _ => break,
                }
            }
        }
        machine.run(stage.forward, &mut self.watch.frame, &mut [], grid.count);
    }

    /// Sets each mode at the start of a leg.
    pub(super) fn lock_guards(&mut self, machine: &mut Machine<T>, scene: &Scene<T>) {
        if self.watch.guards.is_empty() {
            return;
        }
        let (flow, stride) = (self.scheme.flow.clone(), self.grid.stride);
        let stage = flow.guards.as_ref().expect("there are guards");
        for (modes, guard) in self.carried.modes.chunks_exact_mut(stride).zip(&self.watch.guards) {
            modes.iter_mut().filter(|_| !guard.is_bound).for_each(|mode| *mode = T::of(UNLOCKED));
        }
        let slots = (0..self.watch.guards.len()).flat_map({
            let lanes = self.lanes.len();
            move |guard| (0..lanes).map(move |l| (guard, l))
        });
        // A jump may have lifted a state off its bound, and the conditions read that.
        let mut is_stale = true;
        while std::mem::take(&mut is_stale) {
            self.evaluate_guards(machine, scene, false);
            for (guard, l) in slots.clone().filter(|&(guard, _)| self.watch.guards[guard].is_bound)
            {
                let (sight, mode) = (
                    self.watch.sight(&self.watch.frame[results(stage)..], guard, l),
                    &mut self.carried.modes[guard * stride + l],
                );
                is_stale |= sight.holds == 0.0 && std::mem::take(mode) != T::ZERO;
            }
        }
        (0..self.lanes.len()).for_each(|l| self.watch.stand(stage, l));
        for (guard, l) in slots.filter(|&(guard, _)| !self.watch.guards[guard].is_bound) {
            let (sight, lane) =
                (self.watch.sight(&self.watch.pursuit.here, guard, l), &self.lanes[l]);
            // A moment that lies on the very start must still flip, or it could never move later.
            let is_due = sight.gap == 0.0
                && sight.speed != 0.0
                && !self.watch.guards[guard].reads_state
                && lane.time == scene.timelines[lane.experiment].legs[0].start;
            self.carried.modes[guard * stride + l] =
                T::of(if is_due { f64::from(sight.speed > 0.0) } else { sight.holds });
        }
        for l in 0..self.lanes.len() {
            let duration = self.controller.paces[l].duration;
            self.watch.pursuit.chases[l].begin_leg(duration);
            self.lanes[l].cap = self.watch.longest(l, duration);
        }
    }

    /// Whether a guard's condition differs from its mode in a lane.
    pub(super) fn differs(&self, sight: Sight, guard: usize, l: usize) -> bool {
        let mode = self.carried.modes[guard * self.grid.stride + l].f64();
        // Exactly on its bound, a state may rest or be free. Only a free one passes derivatives on.
        mode != UNLOCKED
            && mode != sight.holds
            && !(self.watch.guards[guard].is_bound && sight.gap == 0.0)
    }
}
