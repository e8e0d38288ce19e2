//! The wide kernels: matrix products, transcendental functions and Adam's update.
//!
//! The instructions are chosen at run time. All that runs under `vectorize` must be
//! `#[inline(always)]`, closures included: what is not inlined loses them, and crawls.

/// Evaluates an expression with a level's token. Levels between the baseline and AVX2 are rare,
/// and each costs as much to compile as any other.
#[doc(hidden)]
#[macro_export]
macro_rules! at_level {
    ($level:expr, $simd:ident => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let result = match ($level.as_avx512(), $level.as_avx2(), $level.as_sse2()) {
            (Some($simd), ..) => $body,
            (_, Some($simd), _) => $body,
            (.., Some($simd)) => $body,
            _ => unreachable!("every x86-64 processor has SSE2"),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = $crate::fearless_simd::dispatch!($level, $simd => $body);
        result
    }};
}

mod adam;
mod dots;
mod elementary;
mod map;
mod pack;
mod product;
mod special;
#[cfg(test)]
mod tests;

use fearless_simd::{Level, Simd, SimdBase, SimdFloatElement};
use oracle_abi::{Activation, Addend, Form, Map, Product, SLACK, Size};

use crate::{Real, SystemKernel};

pub(crate) use adam::{AdamStep, Moments};

type Vector<S, T> = <T as SimdFloatElement>::Native<S>;
type Lanes<S, T> = <Vector<S, T> as SimdBase<S>>::Array;

/// `kernel(shape, count, a, b, bias, c)`.
///
/// # Safety
///
/// `shape` must be the one that the kernel was chosen for. Each pointer must be valid for all that
/// `shape` and `count` say of it, and for [`SLACK`] values more. What is written through `c` must
/// not be an element of `a`, `b` or `bias`.
pub type ProductKernel<T> =
    unsafe extern "C" fn(&Product, usize, *const T, *const T, *const T, *mut T);

/// `kernel(shape, count, x, y, result)`.
///
/// # Safety
///
/// As for a [`ProductKernel`].
pub type MapKernel<T> = unsafe extern "C" fn(&Map, usize, *const T, *const T, *mut T);

/// Chooses the kernel for a shape and for this processor. The kernels are compiled once, here,
/// whoever calls them.
pub trait Kernels: Sized {
    fn product_kernel(shape: &Product) -> ProductKernel<Self>;
    fn map_kernel(shape: &Map) -> MapKernel<Self>;
    fn system_kernel() -> SystemKernel<Self>;
}

macro_rules! kernels {
    ($type:ty) => {
        impl Kernels for $type {
            fn product_kernel(shape: &Product) -> ProductKernel<Self> {
                product_kernel(Level::new(), shape)
            }

            fn map_kernel(shape: &Map) -> MapKernel<Self> {
                map::kernel(Level::new(), shape)
            }

            fn system_kernel() -> SystemKernel<Self> {
                crate::roots::kernel
            }
        }
    };
}

kernels!(f32);
kernels!(f64);

/// A product's operands, with its sizes resolved.
#[derive(Clone, Copy)]
struct Operands<T> {
    shape: Product,
    columns: usize,
    depth: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
}

impl<T> Operands<T> {
    /// The product of the rows from this one on.
    #[inline(always)]
    fn below(self, rows: usize) -> Self {
        let biases = match self.shape.addend {
            Addend::RowBias => rows,
            Addend::Nothing => rows * self.shape.c_row,
            _ => 0,
        };
        Operands {
            a: self.a.wrapping_add(rows * self.shape.a_row),
            bias: self.bias.wrapping_add(biases),
            c: self.c.wrapping_add(rows * self.shape.c_row),
            ..self
        }
    }
}

/// One way to compute a product.
trait Method {
    /// # Safety
    ///
    /// As for a [`ProductKernel`].
    unsafe fn run<S: Simd, T: Real>(simd: S, operands: Operands<T>);
}

unsafe extern "C" fn entry<S: Simd, T: Real, M: Method>(
    shape: &Product,
    count: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
) {
    // SAFETY: `choose` had the token, and the caller's promise is passed on.
    unsafe {
        token::<S>().vectorize(
            #[inline(always)]
            move || {
                let (columns, depth) = (shape.columns.given(count), shape.depth.given(count));
                M::run(token::<S>(), Operands { shape: *shape, columns, depth, a, b, bias, c });
            },
        );
    }
}

fn product_kernel<T: Real>(level: Level, shape: &Product) -> ProductKernel<T> {
    // With one lane a product is so short that finding its tiles would cost as much again.
    fn choose<S: Simd, T: Real>(_: S, shape: &Product) -> ProductKernel<T> {
        fn row<S: Simd, T: Real, const N: usize>(shape: &Product) -> ProductKernel<T> {
            if shape.addend == Addend::ColumnBias {
                entry::<S, T, product::Row<N, true>>
            } else {
                entry::<S, T, product::Row<N, false>>
            }
        }
        fn activated<S: Simd, T: Real, F: map::Function>(shape: &Product) -> ProductKernel<T> {
            if shape.depth == Size::Fixed(1) {
                entry::<S, T, product::Activated<F, true>>
            } else {
                entry::<S, T, product::Activated<F, false>>
            }
        }
        match shape.activation {
            Some(Activation::Tanh) => return activated::<S, T, map::Tanh>(shape),
            Some(Activation::Sigmoid) => return activated::<S, T, map::Sigmoid>(shape),
            Some(Activation::Softplus) => return activated::<S, T, map::Softplus>(shape),
            _ => {}
        }
        let is_one_row = shape.rows == 1
            && shape.a_depth == 1
            && matches!(shape.addend, Addend::Nothing | Addend::ColumnBias);
        let vectors = match shape.columns {
            Size::Fixed(columns) if is_one_row => columns.div_ceil(Vector::<S, T>::LEN),
            _ => 0,
        };
        match (shape.form, vectors) {
            (Form::Broadcast, 1) => row::<S, T, 1>(shape),
            (Form::Broadcast, 2) => row::<S, T, 2>(shape),
            (Form::Broadcast, 3) => row::<S, T, 3>(shape),
            (Form::Broadcast, 4) => row::<S, T, 4>(shape),
            (Form::Broadcast, 5) => row::<S, T, 5>(shape),
            (Form::Broadcast, 6) => row::<S, T, 6>(shape),
            (Form::Broadcast, 7) => row::<S, T, 7>(shape),
            (Form::Broadcast, 8) => row::<S, T, 8>(shape),
            (Form::Broadcast, ..) => product::kernel::<S, T>(shape),

            (Form::Dots, _) if shape.addend == Addend::Accumulate && shape.depth == Size::Count => {
                // Adding up the lanes of the widest vectors costs as much as turning a narrow factor.
                let fewest = if size_of::<Vector<S, T>>() == 64 { 16 } else { 64 };
                if shape.rows >= 64 && shape.columns.given(0) >= fewest {
                    entry::<S, T, dots::Turned>
                } else {
                    entry::<S, T, dots::Tiles<true>>
                }
            }
            (Form::Dots, ..) => entry::<S, T, dots::Tiles<false>>,
            (Form::Outer, ..) => entry::<S, T, product::Outer>,
            (Form::Copy, ..) => entry::<S, T, product::Copy>,
        }
    }
    at_level!(level, simd => choose(simd, shape))
}

/// # Safety
///
/// The processor must have the token's instructions.
#[inline(always)]
unsafe fn token<S: Simd>() -> S {
    const { assert!(size_of::<S>() == 0) };
    // SAFETY: a token has no bytes; it only stands for the caller's promise.
    unsafe { std::mem::zeroed() }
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
        Form::Outer | Form::Copy => unreachable!("only compiled code uses these"),
    };
    assert!(matches!(shape.addend, Addend::Nothing | Addend::Accumulate));
    assert!((rows - 1) * shape.a_row + a_end <= a.len() && b_end <= b.len());
    assert!((rows - 1) * shape.c_row + columns + SLACK <= c.len());
    // SAFETY: the lengths were just checked, and `c` is borrowed alone.
    unsafe {
        T::product_kernel(shape)(shape, 0, a.as_ptr(), b.as_ptr(), a.as_ptr(), c.as_mut_ptr())
    }
}

/// Runs plain code, which must be inlined, with this processor's widest instructions.
#[inline]
pub(crate) fn widely<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2() {
        return avx2.vectorize(work);
    }
    work()
}

/// How many lanes a block is padded to a multiple of: a vector, and at least 32 bytes.
pub fn lane_multiple<T: Real>() -> usize {
    #[inline(always)]
    fn lanes<S: Simd, T: Real>(_: S) -> usize {
        Vector::<S, T>::LEN
    }
    at_level!(Level::new(), simd => lanes::<_, T>(simd)).max(32 / size_of::<T>())
}

/// # Safety
///
/// `from` must be valid for a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, T: Real>(simd: S, from: *const T) -> Vector<S, T> {
    // SAFETY: the caller's promise.
    Vector::<S, T>::load_array(simd, unsafe { from.cast::<Lanes<S, T>>().read() })
}

/// # Safety
///
/// `to` must be valid for a whole vector.
#[inline(always)]
unsafe fn store<S: Simd, T: Real>(value: Vector<S, T>, to: *mut T) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<Lanes<S, T>>().write(value.to_array()) }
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
