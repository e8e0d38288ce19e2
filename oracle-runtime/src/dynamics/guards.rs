//! Finds the moment at which a guard flips.
//!
//! During a step each guard keeps its mode, so the rates stay smooth. A step that ends beyond a flip
//! is shortened, by Newton's method on the guard's gap, until it ends just beyond.

use oracle_abi::{Feed, Flow, Guard, Model, SLACK, Stage, UNLOCKED};

use super::feeds::{Moment, feed, leg_of};
use super::lanes::Grid;
use super::scheme::results;
use super::stepper::Stepper;
use super::timeline::is_linear;
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, Scene};

/// A flip is located to this share of the tolerance, in steps.
const SHARE_OF_TOLERANCE: f64 = 0.01;
/// A gap that moves with time is followed in steps down to this share of the experiment.
const FINEST: f64 = 1e-6;

/// A stage next to an infinite slope spoils the derivatives of a long step. So where there may be
/// one, steps shrink tenfold on the way to a flip, down to this many times its margin, and grow
/// likewise after it.
const SHORTEST: f64 = 1e3;

pub struct Watch<T> {
    is_steep: bool,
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
    pub chases: Vec<Chase>,
}

#[derive(Clone, Copy, Default)]
pub struct Chase {
    /// A time by which a guard has flipped, while that flip is located.
    flipped_by: Option<f64>,
    /// How far beyond the flip a step may end.
    slack: f64,
    shortened: u32,
    /// The longest step after a flip.
    recovery: Option<f64>,
    /// Whether its accepted step ends at a flip.
    pub has_arrived: bool,
    /// How many flips in a row were undone at once.
    pub rebounds: u32,
    pub last_flip: f64,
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
    fn lead(self) -> f64 {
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
        self.carried.modes.fill(T::of(UNLOCKED));
        self.evaluate_guards(machine, scene, false);
        let stage = self.scheme.flow.guards.as_ref().expect("there are guards");
        let (Pursuit { here, chases, .. }, modes) =
            (&mut self.watch.pursuit, &mut self.carried.modes);
        let (length, count) = (here.len(), modes.len());
        here.copy_from_slice(&self.watch.frame[results(stage)..][..length]);
        modes.copy_from_slice(&here[..count]);
        chases.fill(Chase::default());
    }

    /// Whether a guard's condition differs from its mode in a lane.
    pub(super) fn differs(&self, sight: Sight, guard: usize, l: usize) -> bool {
        let mode = self.carried.modes[guard * self.grid.stride + l].f64();
        mode != UNLOCKED && mode != sight.holds
    }

    /// Judges a lane's attempt by its guards, and caps its next.
    pub(super) fn must_shorten(&mut self, l: usize) -> bool {
        let (watch, lane, duration) =
            (&self.watch, &self.lanes[l], self.controller.paces[l].duration);
        let ahead =
            &watch.frame[results(self.scheme.flow.guards.as_ref().expect("there are guards"))..];
        let (size, mut chase) = (lane.size, watch.pursuit.chases[l]);
        if chase.flipped_by.is_none() {
            let grain = 4.0 * f64::EPSILON * lane.reach().abs();
            (chase.slack, chase.shortened) =
                (grain.max(SHARE_OF_TOLERANCE * self.controller.rtol * size), 0);
        }
        let (shortest, margin) = (SHORTEST * chase.slack, 0.5 * chase.slack);
        let is_long = |size: f64| watch.is_steep && size > shortest;
        let aim = |time: f64| if is_long(time) { 0.9 * time } else { time + margin };
        let tolerance = SHARE_OF_TOLERANCE * self.controller.rtol;
        let (mut shorter, mut nearest, mut crosses, mut flips) =
            (f64::INFINITY, f64::INFINITY, false, false);
        for (guard, &kind) in watch.guards.iter().enumerate() {
            let [from, to] =
                [&watch.pursuit.here[..], ahead].map(|results| watch.sight(results, guard, l));
            let differs = self.differs(to, guard, l);
            flips |= differs;
            // The rates of a state that leaves its bound are right in either mode.
            if kind == Guard::Bound && from.holds == 1.0
                || self.carried.modes[guard * self.grid.stride + l].f64() == UNLOCKED
            {
                continue;
            }
            // Where a state only comes ever closer, it is the solver's own error that crosses.
            if from.gap.abs().max(to.gap.abs())
                <= tolerance * watch.pursuit.peaks[guard * self.grid.stride + l]
            {
                continue;
            }
            crosses |= differs;
            let is_near = size <= chase.slack || (-chase.slack..=0.0).contains(&to.lead());
            if differs && (!is_near || is_long(size)) {
                shorter = shorter.min(aim(crossing([from, to], size)));
            } else if !differs && to.lead() >= 0.0 {
                nearest = nearest.min(to.lead());
            }
            if size > chase.slack && kind != Guard::Bound {
                let timed = kind == Guard::Condition { timed: true };
                shorter = shorter.min(unseen_flip([from, to], size, timed, FINEST * duration));
            }
        }
        let (must_shorten, lane) = (shorter < f64::INFINITY, &mut self.lanes[l]);
        chase.has_arrived = flips && !must_shorten;
        if must_shorten {
            chase.flipped_by = crosses.then_some(lane.reach()).or(chase.flipped_by);
            chase.shortened += 1;
            let longest = if chase.shortened > 4 { 0.5 * size } else { size - margin };
            lane.cap = shorter.min(longest).max(margin);
        } else {
            let flipped_by = chase.flipped_by.filter(|&time| !crosses && time > lane.reach());
            let recovery = match watch.is_steep && flips {
                true => Some(shortest),
                false => chase
                    .recovery
                    .map(|longest| 10.0 * longest)
                    .filter(|&longest| longest < duration),
            };
            let approach = flipped_by.map(|time| aim(nearest.min(time - lane.reach())));
            lane.cap = approach.into_iter().chain(recovery).fold(f64::INFINITY, f64::min);
            // A gap that rounding keeps open needs a wider margin.
            let slack = chase.slack * if size <= chase.slack { 2.0 } else { 1.0 };
            chase = Chase { flipped_by, recovery, slack, shortened: 0, ..chase };
        }
        self.watch.pursuit.chases[l] = chase;
        must_shorten
    }
}

/// When a gap closes within a step.
fn crossing([from, to]: [Sight; 2], size: f64) -> f64 {
    let newton = if from.gap.abs() < to.gap.abs() { from.lead() } else { size + to.lead() };
    let secant = size * from.gap / (from.gap - to.gap);
    [newton, secant].into_iter().find(|time| (0.0..=size).contains(time)).unwrap_or(0.5 * size)
}

/// A shorter step if the gap may have closed and opened again within this one; else infinity.
fn unseen_flip([from, to]: [Sight; 2], size: f64, timed: bool, finest: f64) -> f64 {
    // In a dip, the gap stays above the tangents at its ends.
    let meeting = (to.gap - from.gap - size * to.speed) / (from.speed - to.speed);
    let is_dip = from.gap * to.gap > 0.0 && from.lead() > 0.0 && to.lead() < 0.0;
    if is_dip && (from.lead()..size).contains(&meeting) {
        return meeting.min(0.9 * size);
    }
    // The control of errors does not see a gap that swings with time.
    let defect = to.gap - from.gap - 0.5 * size * (from.speed + to.speed);
    let is_unresolved =
        timed && size > finest && defect.abs() > 0.25 * from.gap.abs().max(to.gap.abs());
    if is_unresolved { 0.4 * size } else { f64::INFINITY }
}
