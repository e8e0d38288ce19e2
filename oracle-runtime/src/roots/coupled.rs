//! Several equations in as many unknowns.
//!
//! Newton's steps are damped until the residuals fall, each in proportion to its own terms. Where
//! that stalls, the search starts again without damping, and then from scattered points.

use super::linear::Solver;
use super::{ENDED, Search, Verdict, balance, moved, rounding, tolerance};
use crate::Real;

const ROUNDS: u32 = 16;
const EVALUATIONS: u32 = 80;
const RETREATS: u32 = 8;
/// A step goes at most this share of the way to a bound that it would cross.
const TO_BOUND: f64 = 0.99;

#[derive(Clone, Copy, Default)]
struct Walk {
    round: u32,
    /// In this round, and since the last accepted point.
    evaluations: u32,
    retreats: u32,
    /// Whether it is back at the last accepted point, which is taken as it is.
    settles: u32,
    /// At that point: the weighted squares of the residuals, and the largest relative step.
    merit: f64,
    stride: f64,
}

pub fn iterate<T: Real>(search: &mut Search<T>, count: usize) -> bool {
    let (mut solver, mut any_open) =
        (Solver::new(search.size, std::mem::take(&mut search.scratch)), false);
    for l in 0..count {
        if search.vectors[0][l] != T::of(ENDED) {
            // SAFETY: it holds only numbers.
            any_open |= unsafe {
                search.with_state(l, |search, walk: &mut Walk| walk.take(search, &mut solver, l))
            };
        }
    }
    any_open
}

impl Walk {
    fn take<T: Real>(
        &mut self,
        search: &mut Search<T>,
        solver: &mut Solver<T>,
        l: usize,
    ) -> Verdict {
        let Search { size, stride, guess, lower, upper, residual, magnitude, jacobian, .. } =
            *search;
        let ([_, base, weights, stays], point) = (&mut search.vectors, &mut *search.point);
        let slots = || (0..size).map(|unknown| unknown * stride + l);
        let entry = |row: usize, column: usize| jacobian[(column * size + row) * stride + l];
        let merit = |weights: &[T]| {
            slots().map(|at| (weights[at] * residual[at]).f64().powi(2)).sum::<f64>()
        };
        let is_exact = slots().all(|at| {
            residual[at].f64().abs() <= rounding::<T>() * magnitude[at].f64()
                && magnitude[at].f64().is_finite()
        });
        if is_exact || self.settles == 1 {
            slots().for_each(|at| search.root[at] = point[at]);
            return Verdict::Found;
        }
        self.evaluations += 1;
        let is_first = self.evaluations == 1;
        let step = solver.solve(entry, |row| -residual[row * stride + l]);
        let has_step = step.iter().all(|step| step.f64().is_finite());
        let target = |(at, step): (usize, &T)| (at, moved::<T>(point[at].f64(), step.f64()));
        let is_close = |(at, target): (usize, f64)| {
            (target - point[at].f64()).abs() <= tolerance::<T>() * target.abs()
                && (lower[at].f64()..=upper[at].f64()).contains(&target)
        };
        let relative = |(at, step): (usize, &T)| {
            step.f64().abs() / (point[at].f64().abs() + tolerance::<T>() * guess[at].f64().abs())
        };
        let length = slots().zip(step).map(relative).fold(0.0, f64::max);
        let has_fallen =
            !is_first && merit(weights) <= 0.01 * self.merit && length <= 0.1 * self.stride;
        let is_balanced =
            slots().all(|at| residual[at].f64().abs() <= balance::<T>() * magnitude[at].f64());
        if has_step && (is_balanced || has_fallen) && slots().zip(step).map(target).all(is_close) {
            slots().zip(step).for_each(|(at, &step)| search.root[at] = point[at] + step);
            return Verdict::Found;
        }

        let is_damped = self.round.is_multiple_of(2);
        let is_accepted = has_step && (is_first || !is_damped || merit(weights) < self.merit);
        if is_accepted && self.evaluations < EVALUATIONS {
            for (row, at) in slots().enumerate() {
                let effects = slots()
                    .enumerate()
                    .map(|(column, other)| (entry(row, column) * point[other]).f64().abs());
                weights[at] = T::of(
                    (magnitude[at].f64() + effects.sum::<f64>()).max(T::MIN_POSITIVE).recip(),
                );
            }
            (self.merit, self.retreats, self.stride) = (merit(weights), 0, length);
            for (at, step) in slots().zip(step) {
                let (from, step) = (point[at].f64(), step.f64());

                base[at] = point[at];
                point[at] = T::of(bounded(
                    from,
                    moved::<T>(from, step),
                    [lower[at].f64(), upper[at].f64()],
                ));
            }
            return Verdict::Again;
        }
        // Rounding inside a function can keep the last steps from shrinking.
        if !is_first && self.stride <= tolerance::<T>().powf(0.75) && self.merit <= T::EPSILON {
            slots().for_each(|at| point[at] = base[at]);
            self.settles = 1;
            return Verdict::Again;
        }
        if !is_first && self.retreats < RETREATS && self.evaluations < EVALUATIONS {
            self.retreats += 1;
            slots().for_each(|at| point[at] = base[at] + T::of(0.3) * (point[at] - base[at]));
            return Verdict::Again;
        }
        *self = Walk { round: self.round + 1, ..Walk::default() };
        if self.round == ROUNDS || stays[l] != T::ZERO {
            return Verdict::Failed;
        }
        for (unknown, at) in slots().enumerate() {
            point[at] = T::of(scattered(
                self.round,
                unknown,
                guess[at].f64(),
                [lower[at].f64(), upper[at].f64()],
            ));
        }
        Verdict::Again
    }
}

/// Where a move ends. It stops short of a bound, unless it all but lands there.
fn bounded(from: f64, to: f64, [lower, upper]: [f64; 2]) -> f64 {
    match to.clamp(lower, upper) {
        bound if (to - bound).abs() > 1e-6 * (from - bound).abs() => {
            from + TO_BOUND * (bound - from)
        }
        inside => inside,
    }
}

/// A round's start: the guess, and then points ever further from it.
fn scattered(round: u32, unknown: usize, guess: f64, [lower, upper]: [f64; 2]) -> f64 {
    let guess = guess.clamp(lower, upper);
    let share = f64::from(sobol_burley::sample(round, unknown as u32, 0));
    let (swing, reach) = (2.0 * share - 1.0, f64::from(round - 1));
    let size = if guess == 0.0 { 1.0 } else { guess.abs() };
    let far =
        |distance: f64| if distance > 0.0 { distance } else { size } * 2f64.powf(reach * swing);
    match (lower.is_finite(), upper.is_finite()) {
        _ if round == 1 => guess,
        (true, true) => lower + share * (upper - lower),
        (true, false) => lower + far(guess - lower),
        (false, true) => upper - far(upper - guess),
        (false, false) => guess + swing * size * 1.7f64.powf(reach - 2.0),
    }
}
