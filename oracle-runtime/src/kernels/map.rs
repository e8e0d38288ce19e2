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
function!(Sin, x => mend_large(x, Pack::<S, T, N>::SINE_LIMIT, x.sin(), f64::sin));
function!(Cos, x => mend_large(x, Pack::<S, T, N>::SINE_LIMIT, x.cos(), f64::cos));
function!(Tan, x => mend_large(x, Pack::<S, T, N>::SINE_LIMIT, x.sin() / x.cos(), f64::tan));
function!(Sinh, x => mend_large(x, Pack::<S, T, N>::COSH_LIMIT, x.tanh() * x.cosh(), f64::sinh));
function!(Cosh, x => mend_large(x, Pack::<S, T, N>::COSH_LIMIT, x.cosh(), f64::cosh));
function!(Atan, x => x.atan());
function!(Erf, x => x.erf());

/// Takes the lanes whose argument is beyond a limit from the scalar function.
#[inline(always)]
fn mend_large<S: Simd, T: Real, const N: usize>(
    x: Pack<S, T, N>,
    limit: f64,
    mut y: Pack<S, T, N>,
    scalar: fn(f64) -> f64,
) -> Pack<S, T, N> {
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
            // These are rare in a layer, so one kernel of each will do. Every further one slows the build.
            Transcendental::Tan => any::<S, T, Tan>,
            Transcendental::Sinh => any::<S, T, Sinh>,
            Transcendental::Cosh => any::<S, T, Cosh>,
            Transcendental::Atan => any::<S, T, Atan>,
            Transcendental::Erf => any::<S, T, Erf>,
            Transcendental::Pow if shape.columns != Size::Fixed(1) => power::<S, T>,
            Transcendental::Pow | Transcendental::Atan2 | Transcendental::LogGamma => one_by_one,
        }
    }
    at_level!(level, simd => choose(simd, shape))
}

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

fn in_lanes<S: Simd, T: Real, F: Function>(shape: &Map) -> MapKernel<T> {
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

unsafe extern "C" fn power<S: Simd, T: Real>(
    shape: &Map,
    count: usize,
    x: *const T,
    y: *const T,
    result: *mut T,
) {
    let (lanes, columns) = (Vector::<S, T>::LEN, shape.columns.given(count));
    // SAFETY: `choose` had the token, and every vector starts within a run.
    unsafe {
        token::<S>().vectorize(
            #[inline(always)]
            move || {
                for (row, column) in (0..shape.rows).flat_map(|row| {
                    (0..columns).step_by(2 * lanes).map(move |column| (row, column))
                }) {
                    // The last pair may be one vector twice.
                    let at = [0, if column + lanes < columns { lanes } else { 0 }]
                        .map(|more| row * shape.stride + column + more);
                    let base =
                        Pack::<S, T, 2>([load(token(), x.add(at[0])), load(token(), x.add(at[1]))]);
                    let exponent =
                        Pack::<S, T, 2>([load(token(), y.add(at[0])), load(token(), y.add(at[1]))]);
                    for (place, mut found) in
                        base.ordinary_power(exponent).0.into_iter().enumerate()
                    {
                        if !found.simd_eq(found).all_true() {
                            for l in
                                (0..lanes).filter(|l| at[place] - row * shape.stride + l < columns)
                            {
                                if found[l].f64().is_nan() {
                                    found[l] = T::of(
                                        base.0[place][l].f64().powf(exponent.0[place][l].f64()),
                                    );
                                }
                            }
                        }
                        store::<S, T>(found, result.add(at[place]));
                    }
                }
            },
        )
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
