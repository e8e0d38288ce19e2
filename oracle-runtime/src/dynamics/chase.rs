//! Finds the moment at which a guard flips.
//!
//! A step that ends beyond a flip is shortened, by Newton's method on the guard's gap, until it ends
//! just beyond.

use oracle_abi::UNLOCKED;

use super::guards::{Sight, Watch};
use super::scheme::results;
use super::stepper::Stepper;
use crate::Real;

/// A flip is located to this share of the tolerance, in steps.
const SHARE_OF_TOLERANCE: f64 = 0.01;
/// A stage next to an infinite slope spoils the derivatives of a long step. So where there may be
/// one, steps shrink tenfold on the way to a flip, down to this many times its margin, and grow
/// likewise after it.
const SHORTEST: f64 = 1e3;
/// Steps that follow a curved gap, as shares of the experiment: the first, the shortest, and the
/// longest if the gap reads the time.
const FIRST: f64 = 1e-4;
const FINEST: f64 = 1e-5;
const COARSEST: f64 = 1.0 / 512.0;

/// One lane's search for flips.
#[derive(Clone, Copy, Default)]
pub struct Chase {
    /// A time by which a guard has flipped, while that flip is located.
    flipped_by: Option<f64>,
    /// How far beyond the flip a step may end.
    slack: f64,
    shortened: u32,
    /// The longest step after a flip.
    recovery: Option<f64>,
    /// The longest step that resolves the curved gaps. The control of errors does not see those, and
    /// a step that grew faster could span whole periods.
    resolution: f64,
    /// Whether its accepted step ends at a flip.
    pub has_arrived: bool,
    /// How many flips in a row were undone at once.
    pub rebounds: u32,
    pub last_flip: f64,
}

impl Chase {
    pub fn begin_leg(&mut self, duration: f64) {
        let resolution = if self.resolution > 0.0 { self.resolution } else { FIRST * duration };
        *self = Chase { resolution, ..Chase::default() };
    }
}

/// What the guards say of one attempt.
struct Findings {
    /// The step to try in its place, and how long after it the next gap will close. Infinite if none.
    shorter: f64,
    nearest: f64,
    /// Whether any guard differs at its end, and whether one of those must be located.
    flips: bool,
    crosses: bool,
    is_unresolved: bool,
}

impl<T: Real> Watch<T> {
    /// The longest step that the curved gaps allow where a lane stands.
    pub fn longest(&self, l: usize, duration: f64) -> f64 {
        let resolution = self.pursuit.chases[l].resolution;
        let curved = self.guards.iter().enumerate().filter(|(guard, it)| {
            it.is_curved && !self.sight(&self.pursuit.here, *guard, l).gap.is_nan()
        });
        curved
            .map(
                |(_, it)| {
                    if it.reads_clock { resolution.min(COARSEST * duration) } else { resolution }
                },
            )
            .fold(f64::INFINITY, f64::min)
    }

    /// The step to take towards a flip that lies this far ahead.
    fn aim(&self, lead: f64, slack: f64) -> f64 {
        if self.is_steep && lead > SHORTEST * slack { 0.9 * lead } else { lead + 0.5 * slack }
    }
}

impl<T: Real> Stepper<T> {
    /// Judges a lane's attempt by its guards, and caps its next.
    pub(super) fn must_shorten(&mut self, l: usize) -> bool {
        let (size, reach, duration) =
            (self.lanes[l].size, self.lanes[l].reach(), self.controller.paces[l].duration);
        let mut chase = self.watch.pursuit.chases[l];
        if chase.flipped_by.is_none() {
            let grain = 4.0 * f64::EPSILON * reach.abs();
            (chase.slack, chase.shortened) = (grain.max(self.sharpness() * size), 0);
        }
        let (found, margin) = (self.inspect(l, chase.slack), 0.5 * chase.slack);
        let must_shorten = found.shorter < f64::INFINITY || found.is_unresolved;
        chase.has_arrived = found.flips && !must_shorten;
        let cap = if must_shorten {
            chase.flipped_by = found.crosses.then_some(reach).or(chase.flipped_by);
            chase.resolution = if found.is_unresolved { 0.4 * size } else { chase.resolution };
            chase.shortened += 1;
            let longest =
                if chase.shortened > 4 || found.is_unresolved { 0.4 * size } else { size - margin };
            found.shorter.min(longest).max(margin)
        } else {
            chase.flipped_by = chase.flipped_by.filter(|&time| !found.crosses && time > reach);
            chase.recovery = match self.watch.is_steep && found.flips {
                true => Some(SHORTEST * chase.slack),
                false => chase
                    .recovery
                    .map(|longest| 10.0 * longest)
                    .filter(|&longest| longest < duration),
            };
            let approach = chase
                .flipped_by
                .map(|time| self.watch.aim(found.nearest.min(time - reach), chase.slack));
            // A gap that rounding keeps open needs a wider margin.
            chase.slack *= if size <= chase.slack { 2.0 } else { 1.0 };
            (chase.resolution, chase.shortened) = (chase.resolution.max(2.0 * size), 0);
            approach.into_iter().chain(chase.recovery).fold(f64::INFINITY, f64::min)
        };
        self.watch.pursuit.chases[l] = chase;
        self.lanes[l].cap = cap;
        must_shorten
    }

    /// The relative change in a step or a gap that counts as none.
    fn sharpness(&self) -> f64 {
        (SHARE_OF_TOLERANCE * self.controller.rtol).max(8.0 * T::EPSILON)
    }

    fn inspect(&self, l: usize, slack: f64) -> Findings {
        let (watch, size, duration) =
            (&self.watch, self.lanes[l].size, self.controller.paces[l].duration);
        let ahead =
            &watch.frame[results(self.scheme.flow.guards.as_ref().expect("there are guards"))..];
        let mut found = Findings {
            shorter: f64::INFINITY,
            nearest: f64::INFINITY,
            flips: false,
            crosses: false,
            is_unresolved: false,
        };
        for (guard, kind) in watch.guards.iter().enumerate() {
            let [from, to] =
                [&watch.pursuit.here[..], ahead].map(|results| watch.sight(results, guard, l));
            let (differs, at) = (self.differs(to, guard, l), guard * self.grid.stride + l);
            let (mode, widest) = (self.carried.modes[at].f64(), from.gap.abs().max(to.gap.abs()));
            found.flips |= differs;
            // The rates of a state that leaves its bound are right in either mode. And where a state
            // only comes ever closer, it is the solver's own error that crosses.
            let is_blurred = widest <= self.sharpness() * watch.pursuit.peaks[at];
            if kind.is_bound && mode == 1.0 || mode == UNLOCKED || is_blurred {
                continue;
            }
            found.crosses |= differs;
            let is_near = size <= slack || (-slack..=0.0).contains(&to.lead());
            if differs && (!is_near || watch.is_steep && size > SHORTEST * slack) {
                found.shorter = found.shorter.min(watch.aim(crossing([from, to], size), slack));
            } else if !differs && to.lead() >= 0.0 {
                found.nearest = found.nearest.min(to.lead());
            }
            if size > slack {
                found.shorter = found.shorter.min(dip([from, to], size));
            }
            let defect = to.gap - from.gap - 0.5 * size * (from.speed + to.speed);
            found.is_unresolved |=
                kind.is_curved && size > FINEST * duration && defect.abs() > 0.1 * widest;
        }
        found
    }
}

/// When a gap closes within a step.
fn crossing([from, to]: [Sight; 2], size: f64) -> f64 {
    let newton = if from.gap.abs() < to.gap.abs() { from.lead() } else { size + to.lead() };
    let secant = size * from.gap / (from.gap - to.gap);
    [newton, secant].into_iter().find(|time| (0.0..=size).contains(time)).unwrap_or(0.5 * size)
}

/// A shorter step if the gap may have closed and opened again within this one; else infinity. In a
/// dip, the gap stays beyond the tangents at its ends.
fn dip([from, to]: [Sight; 2], size: f64) -> f64 {
    let meeting = (to.gap - from.gap - size * to.speed) / (from.speed - to.speed);
    let is_dip = from.gap * to.gap > 0.0 && from.lead() > 0.0 && to.lead() < 0.0;
    if is_dip && (from.lead()..size).contains(&meeting) {
        meeting.min(0.9 * size)
    } else {
        f64::INFINITY
    }
}
