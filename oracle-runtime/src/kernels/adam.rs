//! Adam's update, as PyTorch defines it.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::{Vector, lane_multiple, load, store};
use crate::Real;
use crate::aligned::Aligned;

const BETA_1: f64 = 0.9;
const BETA_2: f64 = 0.999;
const EPSILON: f64 = 1e-8;
/// Moments that decay into the subnormals would slow every later step. In this many steps, one
/// that is not negligible cannot get there.
const BETWEEN_FLUSHES: u64 = 128;

pub struct Moments<T> {
    mean: Aligned<T>,
    square: Aligned<T>,
    /// Each beta to the power of the steps taken.
    decayed: [f64; 2],
    steps: u64,
}

/// The slices are padded to [`Moments::padded`].
pub struct AdamStep<'a, T> {
    pub rate: f64,
    pub gradient: &'a [T],
    pub from: &'a [T],
    pub to: &'a mut [T],
}

impl<T: Real> Moments<T> {
    pub fn padded(length: usize) -> usize {
        length.next_multiple_of(2 * lane_multiple::<T>())
    }

    pub fn new(length: usize) -> Self {
        let length = Self::padded(length);
        Moments {
            mean: Aligned::zeros(length),
            square: Aligned::zeros(length),
            decayed: [1.0; 2],
            steps: 0,
        }
    }

    pub fn step(&mut self, step: AdamStep<T>) {
        // Below this the correction is exactly 1, and subnormal powers are slow.
        let decay = |power: f64, beta: f64| if power > 1e-20 { power * beta } else { 0.0 };
        self.decayed = [decay(self.decayed[0], BETA_1), decay(self.decayed[1], BETA_2)];
        at_level!(Level::new(), simd => simd.vectorize(#[inline(always)] || update(simd, self, step)));
        self.steps += 1;
        if self.steps.is_multiple_of(BETWEEN_FLUSHES) {
            let negligible = T::of(T::MIN_POSITIVE / T::EPSILON);
            for moment in self.mean.iter_mut().chain(self.square.iter_mut()) {
                *moment =
                    if *moment < negligible && *moment > -negligible { T::ZERO } else { *moment };
            }
        }
    }
}

#[inline(always)]
fn update<S: Simd, T: Real>(simd: S, moments: &mut Moments<T>, step: AdamStep<T>) {
    let lanes = Vector::<S, T>::LEN;
    let root_correction = (1.0 - moments.decayed[1]).sqrt();
    let rate = T::of(step.rate * root_correction / (1.0 - moments.decayed[0]));
    let epsilon = T::of(EPSILON * root_correction);
    let [betas, rests] =
        [[BETA_1, BETA_2], [1.0 - BETA_1, 1.0 - BETA_2]].map(|pair| pair.map(T::of));
    let largest = T::of(0.25 / T::MIN_POSITIVE.sqrt());
    let length = moments.mean.len();
    let (means, squares) = (&mut moments.mean[..length], &mut moments.square[..length]);
    let (gradient, from, to) =
        (&step.gradient[..length], &step.from[..length], &mut step.to[..length]);
    // The divider sets the pace, so two vectors share one division.
    for first in (0..length / (2 * lanes)).map(|pair| pair * 2 * lanes) {
        let mut pair = [[Vector::<S, T>::splat(simd, T::ZERO); 2]; 2];
        for (at, half) in [first, first + lanes].into_iter().zip(&mut pair) {
            // SAFETY: each slice has both vectors.
            unsafe {
                let g = load(simd, gradient.as_ptr().add(at));
                let mean = load(simd, means.as_ptr().add(at)).mul_add(betas[0], g * rests[0]);
                let square =
                    load(simd, squares.as_ptr().add(at)).mul_add(betas[1], g * g * rests[1]);
                store::<S, T>(mean, means.as_mut_ptr().add(at));
                store::<S, T>(square, squares.as_mut_ptr().add(at));
                *half = [mean, (square.sqrt() + epsilon).min(largest)];
            }
        }
        let factor = Vector::<S, T>::splat(simd, -rate) / (pair[0][1] * pair[1][1]);
        for (at, own) in [first, first + lanes].into_iter().zip(0..2) {
            // SAFETY: as above.
            unsafe {
                let moved = pair[own][0]
                    .mul_add(pair[1 - own][1] * factor, load(simd, from.as_ptr().add(at)));
                store::<S, T>(moved, to.as_mut_ptr().add(at));
            }
        }
    }
}
