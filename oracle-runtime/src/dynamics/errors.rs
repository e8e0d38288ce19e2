//! Weighs each lane's error against the tolerances.

use std::array::from_fn;

use oracle_abi::Solver;

use super::grid::{Grid, run};
use super::lane::Lane;
use crate::Real;
use crate::engine::Scene;

/// The steps that an experiment may take, besides some for each row.
const STEPS: usize = 100_000;
const STEPS_PER_ROW: usize = 100;
/// Without `atol`, a state that has decayed is resolved down to this share of its peak.
const SHARE_OF_PEAK: f64 = 1e-2;
/// A state that starts at 0 counts as at least this share of the largest: those at the end of a
/// chain rise as high powers of time, which no step resolves in relative terms.
const NEGLIGIBLE: f64 = 1e-12;

#[derive(Clone)]
pub struct Controller<T> {
    pub rtol: f64,
    pub atol: Option<f64>,
    pub paces: Vec<Pace>,
    /// The largest size that each state has had in each lane.
    pub peaks: Vec<f64>,
    started_at_zero: Vec<bool>,
    pub errors: Vec<T>,
    /// Each of those in tolerances.
    ratios: Vec<f64>,
    /// Scratch for `judge`.
    by_lane: [Vec<f64>; 3],
    /// Put aside while the twin steps.
    pub own_paces: Vec<Pace>,
    pub own_state: Vec<T>,
}

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub proposal: f64,
    pub duration: f64,
    /// A step this short passes no row, nor anything else that the data could show.
    tiny: f64,
    pub steps: usize,
    pub most_steps: usize,
    /// The last step's error in tolerances.
    pub error: f64,
    /// By how much that error lets a step grow.
    pub growth: f64,
    /// The longest stable step, and how many steps ago it showed.
    pub ceiling: f64,
    pub calm: usize,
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
                ceiling: f64::INFINITY,
                duration,
                most_steps,
                tiny: (1e-9 * timeline.spacing).max(1e-16 * duration),
                ..Pace::default()
            });
        }
        self.peaks.iter_mut().zip(state).for_each(|(peak, value)| *peak = value.f64().abs());
        self.started_at_zero.clear();
        self.started_at_zero.extend(state.iter().map(|&value| value == T::ZERO));
    }

    pub fn exchange(&mut self, grid: Grid, pair: [usize; 2]) {
        self.paces.swap(pair[0], pair[1]);
        grid.exchange(&mut self.peaks, pair);
        grid.exchange(&mut self.started_at_zero, pair);
    }

    /// Notes each moving lane's error in tolerances, which is NaN if its step failed. The loops run
    /// over lanes and have no branches, so that they fill vectors.
    #[inline(always)]
    pub fn judge(
        &mut self,
        grid: Grid,
        lanes: &[Lane],
        [state, next]: [&[T]; 2],
        order: i32,
        is_stuck: bool,
    ) {
        let tolerance = self.tolerance();
        let Controller { atol, paces, peaks, started_at_zero, errors, ratios, by_lane, .. } = self;
        let count = lanes.len();
        let [largest, is_tiny, sums] = by_lane.each_mut().map(|values| &mut values[..count]);
        for l in 0..count {
            (largest[l], sums[l]) = (0.0, 0.0);
            is_tiny[l] = f64::from(
                lanes[l].size <= larger(paces[l].tiny, 64.0 * f64::EPSILON * lanes[l].time.abs()),
            );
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
                let ratio = error / (tolerance(own_size, magnitude) + noise * largest[l]);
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

    /// For each lane of a run, whether a change to its state lies within a share of the tolerance.
    #[inline(always)]
    pub fn resolves<const W: usize>(
        &self,
        grid: Grid,
        first: usize,
        change: &[T],
        state: &[T],
        share: f64,
    ) -> [bool; W] {
        let slots = (0..grid.states).map(|state| state * grid.stride + first);
        let (mut largest, mut holds, tolerance) = ([0.0; W], [true; W], self.tolerance());
        for at in slots.clone().filter(|_| self.atol.is_none()) {
            let (peaks, state) = (run::<_, W>(&self.peaks, at), run::<_, W>(state, at));
            largest = from_fn(|l| larger(larger(state[l].f64().abs(), peaks[l]), largest[l]));
        }
        for at in slots {
            let (peaks, state, change) =
                (run::<_, W>(&self.peaks, at), run::<_, W>(state, at), run::<_, W>(change, at));
            holds = from_fn(|l| {
                let magnitude = state[l].f64().abs();
                let allowed =
                    share * tolerance(larger(peaks[l], NEGLIGIBLE * largest[l]), magnitude);
                holds[l] & (change[l].f64().abs() <= allowed + 8.0 * T::EPSILON * magnitude)
            });
        }
        holds
    }

    /// The error that a state may have, given its own size and its present magnitude.
    #[inline(always)]
    fn tolerance(&self) -> impl Fn(f64, f64) -> f64 + use<T> {
        let (rtol, floor) = (self.rtol, self.atol.unwrap_or(0.0));
        let of_peak = if self.atol.is_none() { rtol * SHARE_OF_PEAK } else { 0.0 };
        move |own_size, magnitude| floor + of_peak * own_size + rtol * magnitude
    }

    /// The state that had most of a lane's last error.
    pub fn worst(&self, grid: Grid, l: usize) -> usize {
        let ratio = |state: usize| self.ratios[state * grid.stride + l];
        let failed = (0..grid.states).find(|&state| ratio(state).is_nan());
        failed.or((0..grid.states).max_by(|&a, &b| ratio(a).total_cmp(&ratio(b)))).unwrap_or(0)
    }
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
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

#[cfg(test)]
#[test]
fn the_inverse_root_is_within_a_percent() {
    for (x, n) in (-600..600).flat_map(|power| [3, 4, 5].map(|n| (1.1f64.powi(power), n))) {
        assert!((inverse_root(x, n) * x.powf(1.0 / f64::from(n)) - 1.0).abs() < 0.01, "{x}");
    }
}
