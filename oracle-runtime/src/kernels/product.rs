//! Products that broadcast each element of the left factor over a row of the right.

use fearless_simd::prelude::*;
use oracle_abi::Addend;

use super::{Operands, Vector, first_lanes, load, store};
use crate::Real;

/// Covers the result with tiles of up to twelve vectors, which leaves registers for the operands.
///
/// # Safety
///
/// As [`Kernels::matrix_product`](super::Kernels::matrix_product).
#[inline(always)]
pub unsafe fn broadcast<S: Simd, T: Real>(simd: S, p: Operands<T>) {
    let (lanes, rows) = (Vector::<S, T>::LEN, p.shape.rows);
    let mut column = 0;
    while column < p.columns {
        let left = (p.columns - column).div_ceil(lanes);
        let (tallest, wide) = match (rows, left) {
            (1, 5) => (1, 5),
            (..=3, 4 | 7..) => (3, 4),
            (..=3, 3..) => (4, 3),
            (_, 1) => (6, 1),
            _ if left.is_multiple_of(2) => (6, 2),
            _ => (4, 3),
        };
        let mut row = 0;
        while row < rows {
            // Two tiles of medium height beat a tall one and a flat one.
            let left = rows - row;
            let tall = if left <= tallest { left } else { tallest.min(left.div_ceil(2)) };
            macro_rules! tiles {
                ($($m:literal x $n:literal)*) => {
                    match (tall, wide) {
                        // SAFETY: the tile lies within the result.
                        $(($m, $n) => unsafe { tile::<S, T, $m, $n>(simd, p, row, column) },)*
                        _ => unreachable!(),
                    }
                };
            }
            tiles!(1 x 1  2 x 1  3 x 1  4 x 1  5 x 1  6 x 1  1 x 2  2 x 2  3 x 2  4 x 2  5 x 2  6 x 2
                   1 x 3  2 x 3  3 x 3  4 x 3  1 x 4  2 x 4  3 x 4  1 x 5);
            row += tall;
        }
        column += wide * lanes;
    }
}

/// `M` rows of `N` vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<S: Simd, T: Real, const M: usize, const N: usize>(
    simd: S,
    p: Operands<T>,
    row: usize,
    column: usize,
) {
    let (lanes, shape) = (Vector::<S, T>::LEN, *p.shape);
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    // SAFETY: every access lies in the tile's rows and columns, or in the rest of its last vector.
    unsafe {
        let mut sums = [[zero; N]; M];
        for i in 0..M {
            for j in 0..N {
                sums[i][j] = match shape.addend {
                    Addend::RowBias => Vector::<S, T>::splat(simd, *p.bias.add(row + i)),
                    Addend::ColumnBias => load(simd, p.bias.add(column + j * lanes)),
                    Addend::Nothing | Addend::Accumulate => zero,
                };
            }
        }

        let (mut a, mut b) = (p.a.add(row * shape.a_row), p.b.add(column));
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
        if M * N <= 5 && steps >= 4 {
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

        let c = p.c.add(row * shape.c_row + column);
        if shape.addend == Addend::Accumulate {
            let inside =
                first_lanes::<S, T>(simd, (p.columns - column - (N - 1) * lanes).min(lanes));
            for i in 0..M {
                sums[i][N - 1] = inside.select(sums[i][N - 1], zero);
                for j in 0..N {
                    let at = c.add(i * shape.c_row + j * lanes);
                    store::<S, T>(load(simd, at) + sums[i][j], at);
                }
            }
        } else {
            for i in 0..M {
                for j in 0..N {
                    store::<S, T>(sums[i][j], c.add(i * shape.c_row + j * lanes));
                }
            }
        }
    }
}

/// # Safety
///
/// As [`Kernels::matrix_product`](super::Kernels::matrix_product).
#[inline(always)]
pub unsafe fn outer<S: Simd, T: Real>(simd: S, p: Operands<T>) {
    let shape = *p.shape;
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
