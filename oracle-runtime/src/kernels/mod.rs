//! The wide kernels: matrix products, transcendental functions and Adam's update.
//!
//! The instructions are chosen at run time. All that runs under `dispatch!` must be
//! `#[inline(always)]`, closures included: what is not inlined loses them, and crawls.

mod adam;
mod dots;
mod elementary;
mod map;
mod pack;
mod product;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, Simd, SimdBase, SimdFloatElement, dispatch};
use oracle_abi::{Addend, Form, Map, Product, SLACK};

use crate::Real;

pub(crate) use adam::{AdamStep, Moments};

type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The kernels of one precision. They are compiled once, here, whoever calls them.
pub trait Kernels: Sized {
    /// # Safety
    ///
    /// Each pointer must be valid for all that `shape` and `count` say of it, and for [`SLACK`]
    /// values more. What is written through `c` must not be an element of `a`, `b` or `bias`.
    unsafe extern "C" fn matrix_product(
        shape: &Product,
        count: usize,
        a: *const Self,
        b: *const Self,
        bias: *const Self,
        c: *mut Self,
    );

    /// # Safety
    ///
    /// Each pointer must be valid for all that `shape` and `count` say of it, and for [`SLACK`]
    /// values more.
    unsafe extern "C" fn map(
        shape: &Map,
        count: usize,
        x: *const Self,
        y: *const Self,
        result: *mut Self,
    );
}

macro_rules! kernels {
    ($type:ty) => {
        impl Kernels for $type {
            unsafe extern "C" fn matrix_product(
                shape: &Product,
                count: usize,
                a: *const Self,
                b: *const Self,
                bias: *const Self,
                c: *mut Self,
            ) {
                // SAFETY: the caller's promise is passed on.
                unsafe { product_at(Level::new(), shape, count, a, b, bias, c) }
            }

            unsafe extern "C" fn map(
                shape: &Map,
                count: usize,
                x: *const Self,
                y: *const Self,
                result: *mut Self,
            ) {
                // SAFETY: the caller's promise is passed on.
                unsafe { map::map_at(Level::new(), shape, count, x, y, result) }
            }
        }
    };
}

kernels!(f32);
kernels!(f64);

/// A product's operands, with its sizes resolved.
#[derive(Clone, Copy)]
struct Operands<'a, T> {
    shape: &'a Product,
    columns: usize,
    depth: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
}

/// # Safety
///
/// As [`Kernels::matrix_product`].
#[inline(always)]
unsafe fn product_at<T: Real>(
    level: Level,
    shape: &Product,
    count: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
) {
    let p = Operands {
        shape,
        columns: shape.columns.given(count),
        depth: shape.depth.given(count),
        a,
        b,
        bias,
        c,
    };
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match shape.form {
            Form::Broadcast => dispatch!(level, simd => product::broadcast(simd, p)),
            Form::Dots => dispatch!(level, simd => dots::dots(simd, p)),
            Form::Outer => dispatch!(level, simd => product::outer(simd, p)),
        }
    }
}

/// A product without a bias, on slices that are checked to be long enough.
pub(crate) fn multiply<T: Real>(shape: &Product, a: &[T], b: &[T], c: &mut [T]) {
    let (rows, columns, depth) = (shape.rows, shape.columns.given(0), shape.depth.given(0));
    if rows == 0 || columns == 0 || depth == 0 {
        return;
    }
    let (a_end, b_end) = match shape.form {
        Form::Broadcast => {
            ((depth - 1) * shape.a_depth + 1, (depth - 1) * shape.b_step + columns + SLACK)
        }
        Form::Dots => (depth + SLACK, (columns - 1) * shape.b_step + depth + SLACK),
        Form::Outer => unreachable!("only compiled code uses it"),
    };
    assert!(matches!(shape.addend, Addend::Nothing | Addend::Accumulate));
    assert!((rows - 1) * shape.a_row + a_end <= a.len() && b_end <= b.len());
    assert!((rows - 1) * shape.c_row + columns + SLACK <= c.len());
    // SAFETY: the lengths were just checked, and `c` is borrowed alone.
    unsafe { T::matrix_product(shape, 0, a.as_ptr(), b.as_ptr(), a.as_ptr(), c.as_mut_ptr()) }
}

/// How many lanes a block is padded to a multiple of: a vector, and at least 32 bytes.
pub fn lane_multiple<T: Real>() -> usize {
    #[inline(always)]
    fn lanes<S: Simd, T: Real>(_: S) -> usize {
        Vector::<S, T>::LEN
    }
    dispatch!(Level::new(), simd => lanes::<_, T>(simd)).max(32 / size_of::<T>())
}

/// # Safety
///
/// `from` must be valid for a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, T: Real>(simd: S, from: *const T) -> Vector<S, T> {
    // SAFETY: the caller's promise.
    Vector::<S, T>::from_slice(simd, unsafe {
        std::slice::from_raw_parts(from, Vector::<S, T>::LEN)
    })
}

/// # Safety
///
/// `to` must be valid for a whole vector.
#[inline(always)]
unsafe fn store<S: Simd, T: Real>(value: Vector<S, T>, to: *mut T) {
    // SAFETY: the caller's promise.
    value.store_slice(unsafe { std::slice::from_raw_parts_mut(to, Vector::<S, T>::LEN) });
}

/// Holds in the first `count` lanes.
#[inline(always)]
fn first_lanes<S: Simd, T: Real>(simd: S, count: usize) -> <Vector<S, T> as SimdBase<S>>::Mask {
    let mut places = Vector::<S, T>::splat(simd, T::ZERO);
    for lane in 0..Vector::<S, T>::LEN {
        places[lane] = T::of(lane as f64);
    }
    places.simd_lt(T::of(count as i32 as f64))
}
