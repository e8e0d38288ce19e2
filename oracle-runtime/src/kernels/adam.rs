//! Adam's update, as PyTorch defines it.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::{Vector, lane_multiple};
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
        length.next_multiple_of(lane_multiple::<T>())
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
    let state = moments.mean.chunks_exact_mut(lanes).zip(moments.square.chunks_exact_mut(lanes));
    let values = step.from.chunks_exact(lanes).zip(step.to.chunks_exact_mut(lanes));
    for (((mean, square), (from, to)), gradient) in
        state.zip(values).zip(step.gradient.chunks_exact(lanes))
    {
        let g = Vector::<S, T>::from_slice(simd, gradient);
        let m =
            Vector::<S, T>::from_slice(simd, mean).mul_add(T::of(BETA_1), g * T::of(1.0 - BETA_1));
        let v = Vector::<S, T>::from_slice(simd, square)
            .mul_add(T::of(BETA_2), g * g * T::of(1.0 - BETA_2));
        m.store_slice(mean);
        v.store_slice(square);
        (m / (v.sqrt() + epsilon))
            .mul_add(-rate, Vector::<S, T>::from_slice(simd, from))
            .store_slice(to);
    }
}
