//! Applies a transcendental function to every element.

use fearless_simd::Level;
use fearless_simd::prelude::*;
use oracle_abi::{Map, Size, Transcendental};

use super::pack::Pack;
use super::{MapKernel, Vector, load, store, token};
use crate::Real;

/// How many vectors go through a function together.
const ABREAST: usize = 4;

pub trait Function {
    fn of<S: Simd, T: Real, const N: usize>(x: Pack<S, T, N>) -> Pack<S, T, N>;
}

macro_rules! function {
    ($name:ident, $x:ident => $value:expr) => {
        pub struct $name;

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

pub fn kernel<T: Real>(level: Level, shape: &Map) -> MapKernel<T> {
    fn choose<S: Simd, T: Real>(_: S, shape: &Map) -> MapKernel<T> {
        match shape.function {
            Transcendental::Exp => in_lanes::<S, T, Exp>(shape),
            Transcendental::Log => in_lanes::<S, T, Log>(shape),
            Transcendental::Tanh => in_lanes::<S, T, Tanh>(shape),
            Transcendental::Sigmoid => in_lanes::<S, T, Sigmoid>(shape),
            Transcendental::Softplus => in_lanes::<S, T, Softplus>(shape),
            Transcendental::Sin => in_lanes::<S, T, Sin>(shape),
            Transcendental::Cos => in_lanes::<S, T, Cos>(shape),
            _ => one_by_one,
        }
    }
    at_level!(level, simd => choose(simd, shape))
}

fn in_lanes<S: Simd, T: Real, F: Function>(shape: &Map) -> MapKernel<T> {
    unsafe extern "C" fn any<S: Simd, T: Real, F: Function>(
        shape: &Map,
        count: usize,
        x: *const T,
        _: *const T,
        result: *mut T,
    ) {
        // SAFETY: `choose` had the token, and the caller's promise is passed on.
        unsafe {
            token::<S>().vectorize(
                #[inline(always)]
                move || runs::<S, T, F>(token(), shape, shape.columns.given(count), x, result),
            )
        }
    }

    unsafe extern "C" fn short<S: Simd, T: Real, F: Function, const N: usize>(
        _: &Map,
        _: usize,
        x: *const T,
        _: *const T,
        result: *mut T,
    ) {
        // SAFETY: as above, and the one run has `N` vectors.
        unsafe {
            token::<S>().vectorize(
                #[inline(always)]
                move || pack::<S, T, F, N>(token(), x, result, Vector::<S, T>::LEN),
            )
        }
    }

    /// A vector load of a value that was just stored alone would stall.
    unsafe extern "C" fn one<S: Simd, T: Real, F: Function>(
        _: &Map,
        _: usize,
        x: *const T,
        _: *const T,
        result: *mut T,
    ) {
        // SAFETY: as above.
        unsafe {
            token::<S>().vectorize(
                #[inline(always)]
                move || {
                    store::<S, T>(
                        F::of(Pack::<S, T, 1>([Vector::<S, T>::splat(token(), *x)])).0[0],
                        result,
                    )
                },
            )
        }
    }

    let (1, Size::Fixed(columns)) = (shape.rows, shape.columns) else { return any::<S, T, F> };
    match columns.div_ceil(Vector::<S, T>::LEN) {
        _ if columns == 1 => one::<S, T, F>,
        2 => short::<S, T, F, 2>,
        3 => short::<S, T, F, 3>,
        4 => short::<S, T, F, 4>,
        _ => any::<S, T, F>,
    }
}

unsafe extern "C" fn one_by_one<T: Real>(
    shape: &Map,
    count: usize,
    x: *const T,
    y: *const T,
    result: *mut T,
) {
    let function: fn(f64, f64) -> f64 = match shape.function {
        Transcendental::Tan => |x, _| x.tan(),
        Transcendental::Atan => |x, _| x.atan(),
        Transcendental::Sinh => |x, _| x.sinh(),
        Transcendental::Cosh => |x, _| x.cosh(),
        Transcendental::Erf => |x, _| libm::erf(x),
        Transcendental::LogGamma => |x, _| libm::lgamma(x),
        Transcendental::Pow => f64::powf,
        Transcendental::Atan2 => f64::atan2,
        other => unreachable!("{other:?} runs in lanes"),
    };
    for row in 0..shape.rows {
        for at in row * shape.stride..row * shape.stride + shape.columns.given(count) {
            // SAFETY: `at` lies within a run.
            unsafe { *result.add(at) = T::of(function((*x.add(at)).f64(), (*y.add(at)).f64())) }
        }
    }
}

/// Takes vectors from several runs while enough are left, and then from along each.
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
        let mut row = 0;
        while row < shape.rows {
            let down = shape.rows - row >= ABREAST;
            let (step, advance) = if down { (stride, lanes) } else { (lanes, ABREAST * lanes) };
            let (mut at, end) = (row * stride, row * stride + columns);
            while at + advance - lanes < end {
                pack::<S, T, F, ABREAST>(simd, x.add(at), result.add(at), step);
                at += advance;
            }
            while at < end {
                pack::<S, T, F, 1>(simd, x.add(at), result.add(at), step);
                at += lanes;
            }
            row += if down { ABREAST } else { 1 };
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
