//! Products that broadcast each element of the left factor over a row of the right.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use oracle_abi::{Activation, Addend, Product, Size};

use super::map::Function;
use super::pack::Pack;
use super::{Method, Operands, ProductKernel, Vector, entry, first_lanes, load, store};
use crate::Real;

/// How many vectors wide the next tiles are, and how many of those `left` they cover. A tile has up to twelve
/// vectors, which leaves registers for the operands.
#[inline(always)]
fn across(rows: usize, left: usize) -> (usize, usize) {
    match (rows, left) {
        (..=3, 4 | 7..) => (4, if left.is_multiple_of(4) { left } else { (left - 3) / 4 * 4 }),
        (_, 1) => (1, 1),
        (4.., _) | (_, 2) if left.is_multiple_of(2) => (2, left),
        _ => (3, 3),
    }
}

/// The kernel whose tiles are `wide` vectors across, and as even in height as `rows` allows. Four rows of three would spill.
#[inline(always)]
fn tiled<S: Simd, T: Real>(rows: usize, wide: usize) -> ProductKernel<T> {
    macro_rules! sizes {
        ($($wide:literal, $tallest:literal: $($tall:literal / $short:literal)*;)*) => {
            match wide {
                $($wide => match rows.div_ceil(rows.div_ceil($tallest)) {
                    $($tall => tiles::<S, T, $tall, $short, $wide>,)*
                    _ => unreachable!(),
                })*
                _ => unreachable!(),
            }
        };
    }
    // For each width, the tallest tile, and each height with the next lower. That is 0 where the height is all rows.
    sizes!(
        1, 6: 1/0 2/0 3/0 4/3 5/4 6/5;
        2, 6: 1/0 2/0 3/0 4/3 5/4 6/5;
        3, 3: 1/0 2/0 3/2;
        4, 3: 1/0 2/0 3/0;
    )
}

/// The kernel for a `Broadcast`. A small product should not have to find its tiles in every call, so it expects whole ones.
pub fn kernel<S: Simd, T: Real>(shape: &Product) -> ProductKernel<T> {
    let vectors = match shape.columns {
        Size::Fixed(columns) => columns.div_ceil(Vector::<S, T>::LEN),
        Size::Count => 4,
    };
    tiled::<S, T>(shape.rows, across(shape.rows, vectors).0)
}

unsafe extern "C" fn tiles<
    S: Simd,
    T: Real,
    const TALL: usize,
    const SHORT: usize,
    const N: usize,
>(
    shape: &Product,
    count: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
) {
    let fits = shape.columns.given(count).div_ceil(Vector::<S, T>::LEN).is_multiple_of(N);
    let kernel = if fits { entry::<S, T, Bands<TALL, SHORT, N>> } else { parts::<S, T> };
    // SAFETY: the caller's promise is passed on.
    unsafe { kernel(shape, count, a, b, bias, c) }
}

/// Cuts the result into parts that tiles of one width cover.
#[inline(never)]
unsafe extern "C" fn parts<S: Simd, T: Real>(
    shape: &Product,
    count: usize,
    a: *const T,
    b: *const T,
    bias: *const T,
    c: *mut T,
) {
    let (lanes, columns, mut own) = (Vector::<S, T>::LEN, shape.columns.given(count), *shape);
    let mut column = 0;
    while column < columns {
        let (wide, vectors) = across(shape.rows, (columns - column).div_ceil(lanes));
        own.columns = Size::Fixed((vectors * lanes).min(columns - column));
        let bias = bias.wrapping_add(if shape.addend == Addend::RowBias { 0 } else { column });
        // SAFETY: the part lies within the result.
        unsafe {
            tiled::<S, T>(shape.rows, wide)(&own, count, a, b.add(column), bias, c.add(column))
        };
        column += vectors * lanes;
    }
}

/// A result that tiles of `N` vectors cover: first some of `TALL` rows, and then some of one row less.
struct Bands<const TALL: usize, const SHORT: usize, const N: usize>;

impl<const TALL: usize, const SHORT: usize, const N: usize> Method for Bands<TALL, SHORT, N> {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, p: Operands<T>) {
        let rows = p.shape.rows;
        let in_tall = rows - SHORT * (rows.next_multiple_of(TALL) - rows);
        let mut column = 0;
        while column < p.columns {
            let mut row = 0;
            // SAFETY: each tile lies within the result.
            unsafe {
                while row < in_tall {
                    tile::<S, T, TALL, N>(simd, p.below(row), column);
                    row += TALL;
                }
                while SHORT > 0 && row < rows {
                    tile::<S, T, SHORT, N>(simd, p.below(row), column);
                    row += SHORT;
                }
            }
            column += N * Vector::<S, T>::LEN;
        }
    }
}

/// A result that is one row of `N` vectors, with a bias or without.
pub struct Row<const N: usize, const BIAS: bool>;

impl<const N: usize, const BIAS: bool> Method for Row<N, BIAS> {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, p: Operands<T>) {
        let shape = Product {
            addend: if BIAS { Addend::ColumnBias } else { Addend::Nothing },
            activation: p.shape.activation.filter(|_| !BIAS),
            a_depth: 1,
            ..p.shape
        };
        // SAFETY: the tile is the result.
        unsafe { tile::<S, T, 1, N>(simd, Operands { shape, ..p }, 0) }
    }
}

/// A result that is one row, with an activation. `FLAT` promises a depth of 1.
pub struct Activated<F, const FLAT: bool>(PhantomData<F>);

impl<F: Function, const FLAT: bool> Method for Activated<F, FLAT> {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, p: Operands<T>) {
        let shape = Product { addend: Addend::ColumnBias, a_depth: 1, ..p.shape };
        let (p, lanes) =
            (Operands { shape, depth: if FLAT { 1 } else { p.depth }, ..p }, Vector::<S, T>::LEN);
        let mut column = 0;
        while column < p.columns {
            // SAFETY: the vectors lie within the result.
            column += lanes
                * unsafe {
                    match (p.columns - column).div_ceil(lanes) {
                        1 => activate::<S, T, F, 1>(simd, p, column),
                        2 => activate::<S, T, F, 2>(simd, p, column),
                        3 | 6 => activate::<S, T, F, 3>(simd, p, column),
                        5 => activate::<S, T, F, 5>(simd, p, column),
                        _ => activate::<S, T, F, 4>(simd, p, column),
                    }
                };
        }
    }
}

/// Returns `N`.
#[inline(always)]
unsafe fn activate<S: Simd, T: Real, F: Function, const N: usize>(
    simd: S,
    p: Operands<T>,
    column: usize,
) -> usize {
    // SAFETY: the caller gives `N` vectors.
    unsafe {
        let [sums] = sums::<S, T, 1, N>(simd, p, column);
        for (place, value) in F::of(Pack::<S, T, N>(sums)).0.into_iter().enumerate() {
            store::<S, T>(value, p.c.add(column + place * Vector::<S, T>::LEN));
        }
    }
    N
}

/// `M` rows of `N` vectors of the product, with their bias.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn sums<S: Simd, T: Real, const M: usize, const N: usize>(
    simd: S,
    p: Operands<T>,
    column: usize,
) -> [[Vector<S, T>; N]; M] {
    let (lanes, shape) = (Vector::<S, T>::LEN, p.shape);
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    // SAFETY: every access lies in the tile's rows and columns, or in the rest of its last vector.
    unsafe {
        let mut sums = [[zero; N]; M];
        if shape.addend == Addend::RowBias {
            for i in 0..M {
                sums[i] = [Vector::<S, T>::splat(simd, *p.bias.add(i)); N];
            }
        } else if shape.addend == Addend::ColumnBias {
            for j in 0..N {
                sums[0][j] = load(simd, p.bias.add(column + j * lanes));
            }
            sums = [sums[0]; M];
        }

        let (mut a, mut b) = (p.a, p.b.add(column));
        macro_rules! step {
            ($sums:ident) => {
                let mut right = [zero; N];
                for j in 0..N {
                    right[j] = load(simd, b.add(j * lanes));
                }
                for i in 0..M {
                    let left = Vector::<S, T>::splat(simd, *a.add(i * shape.a_row));
                    for j in 0..N {
                        $sums[i][j] = left.mul_add(right[j], $sums[i][j]);
                    }
                }
                (a, b) = (a.wrapping_add(shape.a_depth), b.wrapping_add(shape.b_step));
            };
        }
        let mut steps = p.depth;
        // A small tile would wait on its own sums, so it keeps two sets of them.
        if M * N <= 6 && steps >= 4 {
            let mut others = [[zero; N]; M];
            for _ in 0..steps / 2 {
                step!(sums);
                step!(others);
            }
            for i in 0..M {
                for j in 0..N {
                    sums[i][j] += others[i][j];
                }
            }
            steps %= 2;
        }
        for _ in 0..steps {
            step!(sums);
        }

        sums
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<S: Simd, T: Real, const M: usize, const N: usize>(
    simd: S,
    p: Operands<T>,
    column: usize,
) {
    let (lanes, shape) = (Vector::<S, T>::LEN, p.shape);
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    // SAFETY: every access lies in the tile's rows and columns, or in the rest of its last vector.
    unsafe {
        let mut sums = sums::<S, T, M, N>(simd, p, column);
        let c = p.c.add(column);
        if shape.addend == Addend::Accumulate {
            let inside =
                first_lanes::<S, T>(simd, (p.columns - column - (N - 1) * lanes).min(lanes));
            // A row's last vector may reach into the next row, and a load after that store would stall.
            for i in 0..M {
                sums[i][N - 1] = inside.select(sums[i][N - 1], zero);
                for j in 0..N {
                    sums[i][j] += load(simd, c.add(i * shape.c_row + j * lanes));
                }
            }
        }
        macro_rules! finish {
            (|$sum:ident, $y:pat_param| $value:expr) => {
                for i in 0..M {
                    for j in 0..N {
                        let at = i * shape.c_row + j * lanes;
                        let ($sum, $y) = (sums[i][j], p.bias.wrapping_add(column + at));
                        store::<S, T>($value, c.add(at));
                    }
                }
            };
        }
        match shape.activation {
            Some(Activation::TanhSlope) => finish!(|sum, y| {
                let y = load(simd, y);
                (-y).mul_add(y, Vector::<S, T>::splat(simd, T::ONE)) * sum
            }),
            Some(Activation::Relu) => finish!(|sum, _| zero.max(sum)),
            Some(Activation::ReluSlope) => {
                finish!(|sum, y| load::<S, T>(simd, y).simd_le(zero).select(zero, sum))
            }
            Some(_) => finish!(|sum, y| load(simd, y) * sum),
            None => finish!(|sum, _| sum),
        }
    }
}

pub struct Outer;

impl Method for Outer {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, p: Operands<T>) {
        let shape = p.shape;
        for i in 0..shape.rows {
            for k in 0..p.depth {
                for j in (0..p.columns).step_by(Vector::<S, T>::LEN) {
                    // SAFETY: the indices are those that `Form::Outer` states.
                    unsafe {
                        let at = p.c.add((i * p.depth + k) * shape.c_row + j);
                        let (a, b) = (
                            load(simd, p.a.add(i * shape.a_row + j)),
                            load(simd, p.b.add(k * shape.b_step + j)),
                        );
                        store::<S, T>(a.mul_add(b, load(simd, at)), at);
                    }
                }
            }
        }
    }
}

pub struct Copy;

impl Method for Copy {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(_: S, p: Operands<T>) {
        let shape = p.shape;
        for i in 0..shape.rows {
            for j in 0..p.columns {
                // SAFETY: the indices are those that `Form::Copy` states.
                unsafe {
                    *p.c.add(i * shape.c_row + j) = *p.a.add(i * shape.a_row + j * shape.a_depth)
                }
            }
        }
    }
}
