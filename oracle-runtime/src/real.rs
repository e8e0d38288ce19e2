//! The two precisions.

use fearless_simd::SimdFloatElement;

use crate::kernels::Kernels;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + Kernels + Send + Sync + 'static {
    const ZERO: Self;
    const ONE: Self;
    const EPSILON: f64;
    const MIN_POSITIVE: f64;
    /// The bits that the significand stores.
    const FRACTION_BITS: u32;
    const MAX_EXPONENT: i32;

    /// The nearest value.
    fn of(value: f64) -> Self;
    fn f64(self) -> f64;
}

macro_rules! real {
    ($type:ident) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: f64 = $type::EPSILON as f64;
            const MIN_POSITIVE: f64 = $type::MIN_POSITIVE as f64;
            const FRACTION_BITS: u32 = $type::MANTISSA_DIGITS - 1;
            const MAX_EXPONENT: i32 = $type::MAX_EXP - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn f64(self) -> f64 {
                self.into()
            }
        }
    };
}

real!(f32);
real!(f64);

pub(crate) fn narrow<T: Real>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::of(value)).collect()
}

pub(crate) fn widen<T: Real>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.f64()).collect()
}

/// Without a branch, so that it fills vectors.
#[inline(always)]
pub(crate) fn all_finite<T: Real>(values: &[T]) -> bool {
    let infinity = T::of(f64::INFINITY);
    values.iter().fold(true, |all, &value| all & (value < infinity) & (value > -infinity))
}
