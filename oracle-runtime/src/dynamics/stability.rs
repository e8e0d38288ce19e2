//! Watches the fastest rate of decay, which bounds explicit steps.
//!
//! Past that bound, the control of errors still keeps the state in check, but its derivatives grow
//! without limit.

use oracle_abi::Stage;

use super::scheme::results;
use super::stepper::Stepper;
use super::{Cause, Failure};
use crate::Real;
use crate::engine::Scene;

/// A step times the fastest rate at which the explicit method still damps well. It is stable to 3.5.
const DAMPED: f64 = 2.5;
/// Without derivatives, stiffness is tested once in this many steps. It is a prime, so that no cycle
/// of accepted and rejected steps hides from the test.
const EVERY: usize = 37;

impl<T: Real> Stepper<T> {
    /// Looks at a lane's accepted step, whose frames start at `first`, and may shorten the next.
    /// Returns whether the lane should go on implicitly.
    pub(super) fn watch_stability(
        &mut self,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
        l: usize,
    ) -> Result<bool, Failure> {
        let (grid, lane, controller) = (self.grid, &self.lanes[l], &mut self.controller);
        if self.scheme.tableau.is_implicit() {
            // Where rounding swamps the 1 in `1 + step * rate`, the derivatives are noise.
            let fastest = self.implicit.as_ref().map_or(0.0, |implicit| implicit.fastest[l]);
            if self.recording && size_of::<T>() == 4 && fastest * T::EPSILON > 0.1 {
                return Err(lane.failure(controller.worst(grid, l), Cause::Precision));
            }
            return Ok(false);
        }
        let pace = &mut controller.paces[l];
        if !self.recording && !pace.steps.is_multiple_of(EVERY) {
            return Ok(false);
        }
        // The last two stages lie at the same time, so they differ by a state and its effect alone.
        let frames =
            &self.tape.rates.values[(first + self.scheme.stages.len() - 2) * rates.frame..];
        let (mut cause, mut effect) = (0.0, 0.0);
        for at in (0..grid.states).map(|state| state * grid.stride + l) {
            let weight = (controller.peaks[at] + self.next[at].f64().abs() + 1e-100).recip();
            let change = |at: usize| weight * (frames[at + rates.frame] - frames[at]).f64();
            cause += change(at).powi(2);
            effect += (lane.size * change(at + results(rates))).powi(2);
        }
        if self.recording {
            // The ceiling lifts ever faster, since the rate that it was for may have passed.
            pace.calm += 1;
            pace.ceiling *= 1.0 + 0.005 * pace.calm as f64;
            if effect > DAMPED * DAMPED * cause && cause > T::EPSILON * T::EPSILON {
                (pace.ceiling, pace.calm) =
                    (lane.size * (DAMPED * (cause / effect).sqrt()).max(0.3), 0);
            }
            pace.proposal = pace.proposal.min(pace.ceiling);
        }
        if self.spare.is_none() || effect <= cause || pace.steps < EVERY {
            return Ok(false);
        }
        let timeline = &scene.timelines[lane.experiment];
        let affordable = 500 + 10 * (timeline.rows.len() + timeline.legs.len()) + 20 * grid.states;
        Ok(pace.duration > affordable as f64 * lane.size)
    }
}
