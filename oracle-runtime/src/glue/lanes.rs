//! Arithmetic on one number and on a vector of lanes. A condition is the number 1 or 0.
//!
//! Debug builds do not force these inline. Unoptimised, each copy keeps its own temporaries on the stack, and a model would overflow it.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;

use crate::Real;

type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The processor's widest instructions, in one precision.
#[derive(Clone, Copy)]
pub struct Lanes<S, T>(S, PhantomData<T>);

/// A vector of lanes.
#[derive(Clone, Copy)]
pub struct Wide<S: Simd, T: Real>(Vector<S, T>);

/// The first lane of each vector.
pub struct Starts {
    next: usize,
    end: usize,
    step: usize,
}

impl Iterator for Starts {
    type Item = usize;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<usize> {
        let lane = self.next;
        self.next += self.step;
        if lane < self.end { Some(lane) } else { None }
    }
}

impl<S: Simd, T: Real> Lanes<S, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(simd: S) -> Self {
        Lanes(simd, PhantomData)
    }

    /// That no lane lies past `STRIDE` lets the compiler drop the checks of `load` and `store`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lanes<const STRIDE: usize>(self, count: usize) -> Starts {
        Starts { next: 0, end: count.min(STRIDE), step: Vector::<S, T>::LEN }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn load(self, buffer: &[T], at: usize) -> Wide<S, T> {
        Wide(Vector::<S, T>::from_slice(self.0, &buffer[at..at + Vector::<S, T>::LEN]))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn splat(self, value: T) -> Wide<S, T> {
        Wide(Vector::<S, T>::splat(self.0, value))
    }

    /// Gives a literal its type.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn one(self, value: T) -> T {
        value
    }
}

impl<S: Simd, T: Real> Wide<S, T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn store(self, buffer: &mut [T], at: usize) {
        self.0.store_slice(&mut buffer[at..at + Vector::<S, T>::LEN]);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn abs(self) -> Self {
        Wide(self.0.abs())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sqrt(self) -> Self {
        Wide(self.0.sqrt())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn of(self, value: T) -> Self {
        Wide(Vector::<S, T>::splat(self.0.token(), value))
    }
}

macro_rules! operator {
    ($trait:ident $method:ident) => {
        impl<S: Simd, T: Real> $trait for Wide<S, T> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Self) -> Self {
                Wide(self.0.$method(other.0))
            }
        }

        operator!($trait $method f32);
        operator!($trait $method f64);
    };
    ($trait:ident $method:ident $real:ty) => {
        impl<S: Simd> $trait<$real> for Wide<S, $real> {
            type Output = Self;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: $real) -> Self {
                self.$method(self.of(other))
            }
        }

        impl<S: Simd> $trait<Wide<S, $real>> for $real {
            type Output = Wide<S, $real>;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Wide<S, $real>) -> Wide<S, $real> {
                other.of(self).$method(other)
            }
        }
    };
}

operator!(Add add);
operator!(Sub sub);
operator!(Mul mul);
operator!(Div div);

impl<S: Simd, T: Real> Neg for Wide<S, T> {
    type Output = Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn neg(self) -> Self {
        Wide(-self.0)
    }
}

/// The operations of the loop IR that have no operator, in terms of three comparisons.
pub trait Number: Copy + Sub<Output = Self> + Mul<Output = Self> {
    fn constant(self, value: f64) -> Self;
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    fn if_at_most(self, other: Self, then: Self, otherwise: Self) -> Self;
    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn select(self, then: Self, otherwise: Self) -> Self {
        self.if_equal(self.constant(0.0), otherwise, then)
    }

    /// The value where this is not 0, else 0.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn then(self, value: Self) -> Self {
        self.select(value, self.constant(0.0))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn less(self, other: Self) -> Self {
        self.if_less(other, self.constant(1.0), self.constant(0.0))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn less_equal(self, other: Self) -> Self {
        self.if_at_most(other, self.constant(1.0), self.constant(0.0))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn equal(self, other: Self) -> Self {
        self.if_equal(other, self.constant(1.0), self.constant(0.0))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn negation(self) -> Self {
        self.equal(self.constant(0.0))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn and(self, other: Self) -> Self {
        self.then(other.then(self.constant(1.0)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn or(self, other: Self) -> Self {
        self.select(self.constant(1.0), other.then(self.constant(1.0)))
    }

    /// A product in which 0 wins over infinity and NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn absorb(self, other: Self) -> Self {
        other.then(self.then(self * other))
    }

    /// 0 where this is finite, else NaN.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::eq_op)]
    fn taint(self) -> Self {
        self - self
    }

    /// This where it is finite, else 0.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn tame(self) -> Self {
        self.taint().select(self.constant(0.0), self)
    }

    /// This on a tie; NaN if either is.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn smaller(self, other: Self) -> Self {
        self.if_at_most(other, self, self.if_equal(self, other, self))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn larger(self, other: Self) -> Self {
        other.if_at_most(self, self, self.if_equal(self, other, self))
    }
}

macro_rules! comparisons {
    ($($method:ident $operator:tt $vectors:ident),*) => {
        comparisons!(f32: $($method $operator)*);
        comparisons!(f64: $($method $operator)*);

        impl<S: Simd, T: Real> Number for Wide<S, T> {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn constant(self, value: f64) -> Self {
                self.of(T::of(value))
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn then(self, value: Self) -> Self {
                let is_zero = self.0.simd_eq(T::ZERO);
                // A mask as wide as a vector clears bits in one instruction, and selects in two.
                if size_of_val(&is_zero) != size_of::<Self>() {
                    return Wide(is_zero.select(self.of(T::ZERO).0, value.0));
                }
                // SAFETY: they have the same size, and any bits are a vector of numbers.
                let bits: Vector<S, T> = unsafe { std::mem::transmute_copy(&is_zero) };
                Wide(Vector::<S, T>::from_bits(!bits.to_bits() & value.0.to_bits()))
            }

            $(#[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Self, then: Self, otherwise: Self) -> Self {
                Wide(self.0.$vectors(other.0).select(then.0, otherwise.0))
            })*
        }
    };
    ($real:ty: $($method:ident $operator:tt)*) => {
        impl Number for $real {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn constant(self, value: f64) -> Self {
                Real::of(value)
            }

            $(#[cfg_attr(not(debug_assertions), inline(always))]
            fn $method(self, other: Self, then: Self, otherwise: Self) -> Self {
                if self $operator other { then } else { otherwise }
            })*
        }
    };
}

comparisons!(if_less < simd_lt, if_at_most <= simd_le, if_equal == simd_eq);

/// A short dot product, as four sums side by side. The remark is for those who read the code.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn dot<T: Real, const N: usize>(_remark: &str, a: &[T], b: &[T]) -> T {
    let (a, b, mut sums) = (&a[..N], &b[..N], [T::ZERO; 4]);
    for at in 0..N {
        sums[at % 4] = if at < 4 { a[at] * b[at] } else { sums[at % 4] + a[at] * b[at] };
    }
    match N {
        1 => sums[0],
        2 => sums[0] + sums[1],
        3 => sums[0] + sums[1] + sums[2],
        _ => (sums[0] + sums[2]) + (sums[1] + sums[3]),
    }
}
