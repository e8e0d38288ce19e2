//! One equation in one unknown.
//!
//! Lanes take plain Newton steps, side by side, for as long as those shrink fast. Any other lane
//! goes on alone: it damps its steps, or else scans outwards, until the residual changes sign, and
//! then narrows that bracket.

use super::{ENDED, FRESH, SEARCHING, Search, Verdict, balance, moved, rounding, tolerance};
use crate::Real;
use crate::kernels::widely;

/// Marks a lane whose plain steps have just gone wrong.
const ASTRAY: f64 = -3.0;
const MOST_EVALUATIONS: u32 = 600;
const MOST_DESCENTS: u32 = 60;
/// The points on each of a scan's four rays.
const PROBES: u32 = 32;

pub fn iterate<T: Real>(search: &mut Search<T>, count: usize) -> bool {
    let (mut any_open, any_alone) = widely(
        #[inline(always)]
        || side_by_side(search, count),
    );
    for l in (0..count).filter(|_| any_alone) {
        if [ASTRAY, SEARCHING].contains(&search.vectors[0][l].f64()) {
            // SAFETY: it holds only numbers.
            any_open |=
                unsafe { search.with_state(l, |search, walk: &mut Walk| walk.take(search, l)) };
        }
    }
    any_open
}

/// A lane's mark is the length of its last step. Returns whether any lane has stepped, and whether
/// any must go on alone.
#[inline(always)]
fn side_by_side<T: Real>(search: &mut Search<T>, count: usize) -> (bool, bool) {
    let [lower, upper, residual, magnitude, slope] =
        [search.lower, search.upper, search.residual, search.magnitude, search.jacobian]
            .map(|part| &part[..count]);
    let [marks, origins, residuals, _] =
        search.vectors.each_mut().map(|vector| &mut vector[..count]);
    let (point, root) = (&mut search.point[..count], &mut search.root[..count]);
    let abs = |x: T| if x < T::ZERO { -x } else { x };
    let (mut stepped, mut alone) = (0u32, 0u32);
    for l in 0..count {
        let (here, mark, step) = (point[l], marks[l], residual[l] / slope[l]);
        let (next, length) = (here - step, abs(step));
        let is_plain = mark > T::ZERO;
        let is_inside = (next >= lower[l]) & (next <= upper[l]) & (abs(slope[l]) < T::of(FRESH));
        let (size, tenth) = (abs(residual[l]), T::of(0.1));
        let has_fallen =
            (mark < T::of(FRESH)) & (length <= tenth * mark) & (size <= tenth * residuals[l]);
        let is_balanced = size <= T::of(balance::<T>()) * magnitude[l];
        let is_close = is_inside
            & (length <= T::of(tolerance::<T>()) * abs(here))
            & (is_balanced | has_fallen);
        let is_exact =
            (size <= T::of(rounding::<T>()) * magnitude[l]) & (magnitude[l] < T::of(FRESH));
        let (ends, shrinks) = (is_close | is_exact, is_inside & (length + length < mark));
        let steps = is_plain & !ends & shrinks;
        let new_mark = if ends {
            T::of(ENDED)
        } else if shrinks {
            length
        } else {
            T::of(ASTRAY)
        };
        root[l] = if is_plain & is_close {
            next
        } else if is_plain & is_exact {
            here
        } else {
            root[l]
        };
        origins[l] = if mark == T::of(FRESH) { here } else { origins[l] };
        residuals[l] = size;
        marks[l] = if is_plain { new_mark } else { mark };
        point[l] = if steps { next } else { here };
        stepped |= u32::from(steps);
        alone |= u32::from((marks[l] == T::of(ASTRAY)) | (marks[l] == T::of(SEARCHING)));
    }
    (stepped != 0, alone != 0)
}

/// An evaluation, with Newton's step from there.
#[derive(Clone, Copy)]
struct Point {
    at: f64,
    residual: f64,
    step: f64,
}

impl Default for Point {
    fn default() -> Self {
        Point { at: f64::NAN, residual: f64::NAN, step: f64::NAN }
    }
}

impl Point {
    fn opposes(self, other: Point) -> bool {
        self.residual * other.residual.signum() < 0.0
    }

    /// Whether it has a residual, and `other` has a larger one or none.
    fn beats(self, other: Point) -> bool {
        self.residual.abs() < other.residual.abs()
            || other.residual.is_nan() && !self.residual.is_nan()
    }
}

const DESCENDING: u32 = 0;
const NARROWING: u32 = 1;
const SCANNING: u32 = 2;
/// Back at the best point, which is taken as it is.
const SETTLING: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Walk {
    phase: u32,
    evaluations: u32,
    /// How often the step from the anchor has been shortened, and how far the scan has come.
    retreats: u32,
    probes: u32,
    /// Where the descent stands, the scan's last point, or one end of the bracket.
    anchor: Point,
    other_end: Point,
    best: Point,
    /// The scan goes on from here if its bracket holds no root.
    last_probe: Point,
    /// In a descent, the multiple of Newton's step; in a bracket, the length of the last move.
    pace: f64,
    /// The residual at the ends of a new bracket. Near a pole it grows beyond that.
    ceiling: f64,
    origin: f64,
}

impl Walk {
    fn take<T: Real>(&mut self, search: &mut Search<T>, l: usize) -> Verdict {
        let [at, residual, slope, magnitude, lower, upper] = [
            &*search.point,
            search.residual,
            search.jacobian,
            search.magnitude,
            search.lower,
            search.upper,
        ]
        .map(|part| part[l].f64());
        let here = Point {
            at,
            residual,
            step: if slope.is_finite() { -residual / slope } else { f64::NAN },
        };
        self.evaluations += 1;
        if self.evaluations == 1 {
            // The plain steps may have led far astray.
            self.origin = search.vectors[1][l].f64();
            if at != self.origin {
                search.point[l] = T::of(self.origin);
                return Verdict::Again;
            }
        }
        let near_pole = self.phase == NARROWING && residual.abs() > self.ceiling;
        let has_fallen = residual.abs() <= 0.1 * self.best.residual.abs()
            && here.step.abs() <= 0.1 * self.best.step.abs();
        let is_close = here.step.abs() <= tolerance::<T>() * at.abs()
            && (lower..=upper).contains(&(at + here.step))
            && (residual.abs() <= balance::<T>() * magnitude || has_fallen);
        let size = if self.origin == 0.0 { 1.0 } else { self.origin.abs() };
        // Far out on an asymptote, rounding alone makes the sides equal.
        let has_run_off =
            at.abs() > 8.0 * size && (slope * at).abs() <= 64.0 * rounding::<T>() * magnitude;
        let is_level = residual.abs() <= rounding::<T>() * magnitude && magnitude.is_finite();
        let (is_exact, stays) = (is_level && !has_run_off, search.vectors[3][l] != T::ZERO);
        let here = if is_level && has_run_off { Point { at, ..Point::default() } } else { here };
        if is_close || is_exact || self.phase == SETTLING {
            search.root[l] = T::of(if is_close { at + here.step } else { at });
            return Verdict::Found;
        }
        if self.phase == SCANNING && !here.residual.is_nan() {
            self.last_probe = here;
        }
        if here.beats(self.best) {
            self.best = here;
        }
        // Where its branch folds, a step overshoots onto another.
        let leaps = residual.abs() > 4.0 * self.anchor.residual.abs();
        let next = match self.phase {
            _ if self.evaluations > MOST_EVALUATIONS => None,
            NARROWING => self.narrow::<T>(here),
            _ if here.opposes(self.anchor) && !(stays && leaps) => self.enclose::<T>(here),
            DESCENDING => self.descend::<T>(here, [lower, upper]),
            _ => None,
        };
        // Rounding inside a function can hide a root that lies next to 0.
        let is_noise = self.best.step.abs() <= 64.0 * T::EPSILON * size
            && self.phase == NARROWING
            && !near_pole
            && self.best.at.abs() <= tolerance::<T>() * size;
        let next = match next {
            Some(next) => next,
            None if is_noise => self.settle(),
            None if stays => return Verdict::Failed,
            None => match self.scan::<T>(size, [lower, upper]) {
                Some(next) => next,
                None if self.best.at.abs().max(self.best.step.abs())
                    <= 64.0 * T::EPSILON * size
                    && self.best.residual.abs() < rounding::<T>() =>
                {
                    self.settle()
                }
                None => return Verdict::Failed,
            },
        };
        search.point[l] = T::of(next);
        Verdict::Again
    }

    fn settle(&mut self) -> f64 {
        self.phase = SETTLING;
        self.best.at
    }

    fn descend<T: Real>(&mut self, here: Point, [lower, upper]: [f64; 2]) -> Option<f64> {
        let next = if here.beats(self.anchor) {
            // Steps that hardly shrink creep along an exponential, or towards a multiple root.
            self.pace = if here.step / self.anchor.step > 0.4 { 2.0 * self.pace } else { 1.0 };
            (self.anchor, self.retreats) = (here, 0);
            // A step that rounding would swallow still tells on which side the root lies.
            let least = (T::EPSILON * here.at.abs()).copysign(here.step);
            let step = if (self.pace * here.step).abs() < least.abs() {
                least
            } else {
                self.pace * here.step
            };
            moved::<T>(here.at, step).clamp(lower, upper)
        } else {
            (self.pace, self.retreats) = (0.5, self.retreats + 1);
            // Many functions end at 0, and their roots may lie many decades above it.
            let leaves_side =
                here.residual.is_nan() && here.at * self.anchor.at <= 0.0 && self.retreats == 1;
            let towards = if leaves_side && self.anchor.at != 0.0 {
                -0.99 * self.anchor.at
            } else {
                0.25 * (here.at - self.anchor.at)
            };
            moved::<T>(self.anchor.at, towards)
        };
        let goes_on = self.retreats <= 8 && self.evaluations <= MOST_DESCENTS;
        (goes_on && next.is_finite() && next != self.anchor.at).then_some(next)
    }

    fn enclose<T: Real>(&mut self, here: Point) -> Option<f64> {
        let sizes = [here, self.anchor].map(|end| end.residual.abs());
        self.ceiling = sizes.into_iter().filter(|size| size.is_finite()).fold(0.0, f64::max);
        (self.phase, self.other_end, self.pace, self.retreats) =
            (NARROWING, here, f64::INFINITY, 0);
        self.narrow::<T>(here)
    }

    fn narrow<T: Real>(&mut self, here: Point) -> Option<f64> {
        if here.opposes(self.anchor) {
            self.other_end = here;
        } else if here.opposes(self.other_end) {
            self.anchor = here;
        }
        let (near, far) = if self.anchor.beats(self.other_end) {
            (self.anchor, self.other_end)
        } else {
            (self.other_end, self.anchor)
        };
        let is_inside = |at: f64| (at - near.at) * (far.at - at).signum() > 0.0 && at != far.at;
        let newton = moved::<T>(near.at, near.step);
        let next = if here.residual.is_nan() {
            self.retreats += 1;
            here.at.midpoint(if self.retreats % 2 == 1 { near.at } else { far.at })
        } else if is_inside(newton) && near.step.abs() < 0.5 * self.pace {
            newton
        } else {
            middle(near.at, far.at, self.retreats == 0)
        };
        let next = T::of(next).f64();
        self.pace = (next - near.at).abs();
        if is_inside(next) {
            return (self.retreats <= 16).then_some(next);
        }
        // No number lies between the ends. From next to a pole, Newton's step points outwards.
        let is_root = (0.0..=2.0).contains(&(near.step / (far.at - near.at)))
            || near.residual.abs() <= T::EPSILON.sqrt().sqrt() * self.ceiling
                && near.at == self.best.at;
        self.best = if is_root { near } else { self.best };
        is_root.then(|| self.settle())
    }

    /// Walks up and down from the start in growing steps, and then towards 0 from each side.
    fn scan<T: Real>(&mut self, size: f64, [lower, upper]: [f64; 2]) -> Option<f64> {
        (self.phase, self.anchor) = (SCANNING, self.last_probe);
        while self.probes < 4 * PROBES && self.evaluations <= MOST_EVALUATIONS {
            let (ray, place) = (self.probes / PROBES, (self.probes % PROBES) as i32);
            self.probes += 1;
            let (sign, bound) = if ray % 2 == 0 { (1.0, upper) } else { (-1.0, lower) };
            let share = f64::from(place) / f64::from(PROBES - 1);
            let next = match ray {
                2.. => sign * size * 0.25f64.powi(place),
                _ if (bound - self.origin).abs() <= 100.0 * size => {
                    self.origin + share * (bound - self.origin)
                }
                _ => {
                    self.origin
                        + sign
                            * size
                            * (1.25f64.powf(f64::from(place) * (0.25 + 3.0 * share * share)) - 1.0)
                }
            };
            if place == 0 {
                (self.anchor, self.last_probe) = Default::default();
            }
            if ray < 2 && self.origin != bound || (lower..=upper).contains(&next) && ray >= 2 {
                return Some(T::of(next.clamp(lower, upper)).f64()).filter(|next| next.is_finite());
            }
        }
        None
    }
}

/// A point that halves a bracket, in decades if it spans many. Across 0 it may take 0.
fn middle(a: f64, b: f64, may_be_zero: bool) -> f64 {
    let (small, large) = if a.abs() < b.abs() { (a, b) } else { (b, a) };
    match small * large.signum() {
        ..0.0 if may_be_zero => 0.0,
        size if (0.0..large.abs() / 16.0).contains(&size) => {
            large * (size / large.abs()).max(1e-6).sqrt()
        }
        _ => a.midpoint(b),
    }
}
