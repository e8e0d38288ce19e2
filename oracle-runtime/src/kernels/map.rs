//! Applies a transcendental function to every element.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use oracle_abi::{Map, Transcendental};

use super::pack::Pack;
use super::{Vector, load, store};
use crate::Real;

trait Function {
    fn of<S: Simd, T: Real, const N: usize>(x: Pack<S, T, N>) -> Pack<S, T, N>;
}

macro_rules! function {
    ($name:ident, $x:ident => $value:expr) => {
        struct $name;

        impl Function for $name {
            #[inline(always)]
            fn of<S: Simd, T: Real, const N: usize>($x: Pack<S, T, N>) -> Pack<S, T, N> {
                $value
            }
        }
    };
}

function!(Exp, x => x.exp());
function!(Log, x => x.log());
function!(Tanh, x => x.tanh());
function!(Sigmoid, x => x.sigmoid());
function!(Softplus, x => x.softplus());
function!(Sin, x => mend_large(x, x.sin(), f64::sin));
function!(Cos, x => mend_large(x, x.cos(), f64::cos));

/// Takes the lanes whose argument is too large to reduce from the scalar function.
#[inline(always)]
fn mend_large<S: Simd, T: Real, const N: usize>(
    x: Pack<S, T, N>,
    mut y: Pack<S, T, N>,
    scalar: fn(f64) -> f64,
) -> Pack<S, T, N> {
    let limit = Pack::<S, T, N>::SINE_LIMIT;
    if x.abs().any_above(limit) {
        for (x, y) in x.0.iter().zip(&mut y.0) {
            for (x, y) in
                x.as_slice().iter().zip(y.as_mut_slice()).filter(|(x, _)| x.f64().abs() > limit)
            {
                *y = T::of(scalar(x.f64()));
            }
        }
    }
    y
}

/// # Safety
///
/// As [`Kernels::map`](super::Kernels::map).
#[inline(always)]
pub unsafe fn map_at<T: Real>(
    level: Level,
    shape: &Map,
    count: usize,
    x: *const T,
    y: *const T,
    result: *mut T,
) {
    let columns = shape.columns.given(count);
    macro_rules! in_lanes {
        ($function:ident) => {
            // SAFETY: the caller's promise is passed on.
            return unsafe { dispatch!(level, simd => runs::<_, T, $function>(simd, shape, columns, x, result)) }
        };
    }
    let scalar: fn(f64, f64) -> f64 = match shape.function {
        Transcendental::Exp => in_lanes!(Exp),
        Transcendental::Log => in_lanes!(Log),
        Transcendental::Tanh => in_lanes!(Tanh),
        Transcendental::Sigmoid => in_lanes!(Sigmoid),
        Transcendental::Softplus => in_lanes!(Softplus),
        Transcendental::Sin => in_lanes!(Sin),
        Transcendental::Cos => in_lanes!(Cos),
        Transcendental::Tan => |x, _| x.tan(),
        Transcendental::Atan => |x, _| x.atan(),
        Transcendental::Sinh => |x, _| x.sinh(),
        Transcendental::Cosh => |x, _| x.cosh(),
        Transcendental::Erf => |x, _| libm::erf(x),
        Transcendental::LogGamma => |x, _| libm::lgamma(x),
        Transcendental::Pow => f64::powf,
        Transcendental::Atan2 => f64::atan2,
    };
    // SAFETY: the caller's promise is passed on.
    unsafe { one_by_one(scalar, shape, columns, x, y, result) }
}

#[inline(never)]
unsafe fn one_by_one<T: Real>(
    function: fn(f64, f64) -> f64,
    shape: &Map,
    columns: usize,
    x: *const T,
    y: *const T,
    result: *mut T,
) {
    for row in 0..shape.rows {
        for at in row * shape.stride..row * shape.stride + columns {
            // SAFETY: `at` lies within a run.
            unsafe { *result.add(at) = T::of(function((*x.add(at)).f64(), (*y.add(at)).f64())) }
        }
    }
}

/// Goes four vectors at a time: down the runs while four are left, then along each.
#[inline(always)]
unsafe fn runs<S: Simd, T: Real, F: Function>(
    simd: S,
    shape: &Map,
    columns: usize,
    x: *const T,
    result: *mut T,
) {
    let (lanes, stride) = (Vector::<S, T>::LEN, shape.stride);
    // SAFETY: every vector starts within a run.
    unsafe {
        if columns == 1 && shape.rows == 1 {
            // A vector load of a value that was just stored alone would stall.
            return store::<S, T>(
                F::of(Pack::<S, T, 1>([Vector::<S, T>::splat(simd, *x)])).0[0],
                result,
            );
        }
        let mut row = 0;
        while row < shape.rows {
            let down = shape.rows - row >= 4;
            let (step, advance) = if down { (stride, lanes) } else { (lanes, 4 * lanes) };
            let (mut at, end) = (row * stride, row * stride + columns);
            while at + advance - lanes < end {
                pack::<S, T, F, 4>(simd, x.add(at), result.add(at), step);
                at += advance;
            }
            while at < end {
                pack::<S, T, F, 1>(simd, x.add(at), result.add(at), step);
                at += lanes;
            }
            row += if down { 4 } else { 1 };
        }
    }
}

#[inline(always)]
unsafe fn pack<S: Simd, T: Real, F: Function, const N: usize>(
    simd: S,
    x: *const T,
    result: *mut T,
    step: usize,
) {
    let mut values = Pack([Vector::<S, T>::splat(simd, T::ZERO); N]);
    // SAFETY: the caller gives `N` vectors, `step` apart.
    unsafe {
        for i in 0..N {
            values.0[i] = load(simd, x.add(i * step));
        }
        let values = F::of::<S, T, N>(values);
        for i in 0..N {
            store::<S, T>(values.0[i], result.add(i * step));
        }
    }
}
