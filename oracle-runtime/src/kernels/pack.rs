//! Several vectors that go through each operation together, so that their latencies overlap.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;

use super::Vector;
use crate::Real;

#[derive(Clone, Copy)]
pub struct Pack<S: Simd, T: Real, const N: usize>(pub [Vector<S, T>; N]);

/// The pack whose vector at each place `$i` is `$vector`.
macro_rules! each {
    ($pack:ident, $i:ident => $vector:expr) => {{
        let mut result = $pack;
        for $i in 0..N {
            result.0[$i] = $vector;
        }
        result
    }};
}

macro_rules! operator {
    ($trait:ident $method:ident) => {
        impl<S: Simd, T: Real, const N: usize> $trait for Pack<S, T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, i => self.0[i].$method(other.0[i]))
            }
        }

        impl<S: Simd, T: Real, const N: usize> $trait<f64> for Pack<S, T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.splat(other))
            }
        }
    };
}

operator!(Add add);
operator!(Sub sub);
operator!(Mul mul);
operator!(Div div);

impl<S: Simd, T: Real, const N: usize> Neg for Pack<S, T, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        each!(self, i => -self.0[i])
    }
}

impl<S: Simd, T: Real, const N: usize> Pack<S, T, N> {
    #[inline(always)]
    pub fn splat(self, value: f64) -> Self {
        Pack([Vector::<S, T>::splat(self.0[0].token(), T::of(value)); N])
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        each!(self, i => self.0[i].mul_add(factor.0[i], addend.0[i]))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        each!(self, i => self.0[i].abs())
    }

    /// `then` where this is below `bound`; `otherwise` elsewhere, and where either is NaN.
    #[inline(always)]
    pub fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        each!(self, i => self.0[i].simd_lt(bound.0[i]).select(then.0[i], otherwise.0[i]))
    }

    /// NaN stays NaN: where an operand is NaN, processors return the second one or NaN.
    #[inline(always)]
    pub fn clamp(self, lower: f64, upper: f64) -> Self {
        let (lower, upper) = (self.splat(lower), self.splat(upper));
        each!(self, i => upper.0[i].min(lower.0[i].max(self.0[i])))
    }

    #[inline(always)]
    pub fn any_above(self, bound: f64) -> bool {
        let mut any = false;
        for vector in self.0 {
            any |= vector.simd_gt(T::of(bound)).any_true();
        }
        any
    }

    /// The polynomial with these coefficients, the constant first.
    #[inline(always)]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut sum = self.splat(coefficients[coefficients.len() - 1]);
        for place in (0..coefficients.len() - 1).rev() {
            sum = sum.mul_add(self, self.splat(coefficients[place]));
        }
        sum
    }

    #[inline(always)]
    pub fn shift_bits_left(self, bits: u32) -> Self {
        each!(self, i => Vector::<S, T>::from_bits(self.0[i].to_bits() << bits))
    }

    #[inline(always)]
    pub fn shift_bits_right(self, bits: u32) -> Self {
        each!(self, i => Vector::<S, T>::from_bits(self.0[i].to_bits() >> bits))
    }

    #[inline(always)]
    pub fn add_bits(self, other: Self) -> Self {
        each!(self, i => Vector::<S, T>::from_bits(self.0[i].to_bits() + other.0[i].to_bits()))
    }

    #[inline(always)]
    pub fn subtract_bits(self, other: Self) -> Self {
        each!(self, i => Vector::<S, T>::from_bits(self.0[i].to_bits() - other.0[i].to_bits()))
    }

    #[inline(always)]
    pub fn xor_bits(self, other: Self) -> Self {
        each!(self, i => Vector::<S, T>::from_bits(self.0[i].to_bits() ^ other.0[i].to_bits()))
    }
}
