//! Products whose every element is a dot product of two contiguous runs.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use oracle_abi::{Addend, Form, Product, Size};

use super::{Method, Operands, Vector, entry, first_lanes, load, store};
use crate::Real;

/// The columns of a tile. Their sums are reduced together, and stored as one short vector.
const COLUMNS: usize = 4;

/// `WHOLE` promises an accumulation over a whole number of vectors, as for a weight's gradient.
pub struct Tiles<const WHOLE: bool>;

impl<const WHOLE: bool> Method for Tiles<WHOLE> {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, mut p: Operands<T>) {
        if WHOLE {
            (p.shape.addend, p.depth) =
                (Addend::Accumulate, (p.depth / Vector::<S, T>::LEN).max(1) * Vector::<S, T>::LEN);
        }
        let mut rows = p.shape.rows;
        while rows > 0 {
            // SAFETY: the band lies within the result.
            let tall = unsafe {
                match rows {
                    1 => band::<S, T, 1>(simd, p),
                    2 | 4 => band::<S, T, 2>(simd, p),
                    _ => band::<S, T, 3>(simd, p),
                }
            };
            (p, rows) = (p.below(tall), rows - tall);
        }
    }
}

/// The same for a large result. It transposes a panel of the right factor at a time, after which no lanes need adding up.
pub struct Turned;

impl Method for Turned {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Real>(simd: S, p: Operands<T>) {
        const DEPTH: usize = 80;
        let (lanes, mut panel) =
            (Vector::<S, T>::LEN, MaybeUninit::<[Vector<S, T>; 2 * DEPTH]>::uninit());
        let (panel, width) = (panel.as_mut_ptr().cast::<T>(), 2 * lanes);
        // A last vector that is mostly empty would cost more than adding up lanes.
        let turned =
            p.columns - if 2 * (p.columns % lanes) < lanes { p.columns % lanes } else { 0 };
        let mut shape = Product { form: Form::Broadcast, b_step: width, ..p.shape };
        // SAFETY: the depth is a whole number of vectors, and all of the panel that the product reads is written first.
        unsafe {
            let mut column = 0;
            while column < turned {
                let columns = width.min(turned - column);
                shape.columns = Size::Fixed(columns);
                let multiply = super::product::kernel::<S, T>(&shape);
                let mut first = 0;
                while first < p.depth {
                    let depth = DEPTH.min(p.depth - first);
                    let from = (p.b.add(column * p.shape.b_step + first), p.shape.b_step);
                    turn::<S, T>(simd, from, [columns, depth], (panel, width));
                    multiply(&shape, depth, p.a.add(first), panel, p.bias, p.c.add(column));
                    first += DEPTH;
                }
                column += width;
            }
            if turned < p.columns {
                let rest = Product { columns: Size::Fixed(p.columns - turned), ..p.shape };
                let (b, c) = (p.b.add(turned * rest.b_step), p.c.add(turned));
                entry::<S, T, Tiles<true>>(&rest, p.depth, p.a, b, p.bias, c);
            }
        }
    }
}

/// Transposes `rows` runs of `length` values, square by square.
#[inline(always)]
unsafe fn turn<S: Simd, T: Real>(
    simd: S,
    from: (*const T, usize),
    [rows, length]: [usize; 2],
    to: (*mut T, usize),
) {
    let lanes = Vector::<S, T>::LEN;
    for row in (0..rows.div_ceil(lanes)).map(|square| square * lanes) {
        for k in (0..length / lanes).map(|square| square * lanes) {
            // SAFETY: the caller gives the runs, and room for whole squares.
            unsafe {
                let (source, target) = (from.0.add(row * from.1 + k), to.0.add(k * to.1 + row));
                transpose::<S, T>(simd, (source, from.1), rows - row, (target, to.1));
            }
        }
    }
}

/// A square of as many vectors as each has lanes. Each side has its start, and the step from row to row.
/// Past the rows that are `left`, the last is repeated.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn transpose<S: Simd, T: Real>(
    simd: S,
    from: (*const T, usize),
    left: usize,
    to: (*mut T, usize),
) {
    let (lanes, mut rows) = (Vector::<S, T>::LEN, [Vector::<S, T>::splat(simd, T::ZERO); 16]);
    for row in 0..lanes {
        // SAFETY: the caller gives the square.
        rows[row] = unsafe { load(simd, from.0.add(row.min(left - 1) * from.1)) };
    }
    for _ in 0..lanes.ilog2() {
        let before = rows;
        for row in 0..lanes / 2 {
            (rows[2 * row], rows[2 * row + 1]) = before[row].interleave(before[row + lanes / 2]);
        }
    }
    for row in 0..lanes {
        // SAFETY: as above.
        unsafe { store::<S, T>(rows[row], to.0.add(row * to.1)) };
    }
}

/// The first `M` rows. Returns `M`.
#[inline(always)]
unsafe fn band<S: Simd, T: Real, const M: usize>(simd: S, p: Operands<T>) -> usize {
    let (mut b, mut column) = (p.b, 0);
    // SAFETY: each tile lies within the result.
    unsafe {
        while column + COLUMNS <= p.columns {
            tile::<S, T, M, COLUMNS>(simd, Operands { b, ..p }, column);
            (b, column) = (b.wrapping_add(COLUMNS * p.shape.b_step), column + COLUMNS);
        }
        match p.columns - column {
            0 => {}
            1 => tile::<S, T, M, 1>(simd, Operands { b, ..p }, column),
            2 => tile::<S, T, M, 2>(simd, Operands { b, ..p }, column),
            _ => tile::<S, T, M, 3>(simd, Operands { b, ..p }, column),
        }
    }
    M
}

/// `p.b` already points to the tile's first column.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<S: Simd, T: Real, const M: usize, const N: usize>(
    simd: S,
    p: Operands<T>,
    column: usize,
) {
    let (lanes, shape) = (Vector::<S, T>::LEN, p.shape);
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    let whole = p.depth - p.depth % lanes;
    // SAFETY: every access lies in the tile's rows and columns, or in the rest of a last vector.
    unsafe {
        let (a, b) = (p.a, p.b);
        let mut sums = [[zero; COLUMNS]; M];
        let mut k = 0;
        while k < whole {
            let mut left = [zero; M];
            for i in 0..M {
                left[i] = load(simd, a.add(i * shape.a_row + k));
            }
            for j in 0..N {
                let right = load(simd, b.add(j * shape.b_step + k));
                for i in 0..M {
                    sums[i][j] = left[i].mul_add(right, sums[i][j]);
                }
            }
            k += lanes;
        }
        if whole < p.depth {
            let inside = first_lanes::<S, T>(simd, p.depth - whole);
            for i in 0..M {
                let left = load(simd, a.add(i * shape.a_row + whole));
                for j in 0..N {
                    sums[i][j] +=
                        inside.select(left * load(simd, b.add(j * shape.b_step + whole)), zero);
                }
            }
        }

        let mut totals = [[T::ZERO; COLUMNS]; M];
        for i in 0..M {
            totals[i] = reduce::<S, T>(simd, sums[i]);
        }
        let c = p.c.add(column);
        if shape.addend == Addend::Accumulate {
            for i in 0..M {
                add::<T, N>(&mut totals[i], c.add(i * shape.c_row));
                c.add(i * shape.c_row).copy_from_nonoverlapping(totals[i].as_ptr(), N);
            }
            return;
        }
        for i in 0..M {
            if shape.addend == Addend::RowBias {
                add::<T, N>(&mut totals[i], [*p.bias.add(i); N].as_ptr());
            } else if shape.addend == Addend::ColumnBias {
                add::<T, N>(&mut totals[i], p.bias.add(column));
            }
            // One store, so that a load of the whole vector is forwarded from it.
            c.add(i * shape.c_row).cast::<[T; COLUMNS]>().write(totals[i]);
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add<T: Real, const N: usize>(totals: &mut [T; COLUMNS], addends: *const T) {
    for j in 0..N {
        // SAFETY: the caller gives `N` addends.
        totals[j] += unsafe { *addends.add(j) };
    }
}

/// The sum of each vector's lanes.
#[inline(always)]
fn reduce<S: Simd, T: Real>(simd: S, v: [Vector<S, T>; COLUMNS]) -> [T; COLUMNS] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        return x86::reduce::<S, T>(avx2, v);
    }
    let _ = simd;
    [v[0].reduce_sum(), v[1].reduce_sum(), v[2].reduce_sum(), v[3].reduce_sum()]
}

/// Four sums share their shuffles, which the portable operations cannot express.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, f32x4, f32x8, f64x4, kernel};

    use super::Vector;
    use crate::Real;

    #[inline(always)]
    pub fn reduce<S: Simd, T: Real>(avx2: Avx2, v: [Vector<S, T>; 4]) -> [T; 4] {
        let mut totals = [T::ZERO; 4];
        if size_of::<T>() == 8 {
            let mut folded = [f64x4::splat(avx2, 0.0).into(); 4];
            for (folded, v) in folded.iter_mut().zip(&v) {
                *folded = fold::<_, f64x4<Avx2>>(avx2, v.as_slice()).into();
            }
            let sums: f64x4<Avx2> = doubles(avx2, folded).simd_into(avx2);
            convert(sums.as_slice(), &mut totals);
        } else {
            let mut folded = [f32x8::splat(avx2, 0.0).into(); 4];
            for (folded, v) in folded.iter_mut().zip(&v) {
                *folded = fold::<_, f32x8<Avx2>>(avx2, v.as_slice()).into();
            }
            let sums: f32x4<Avx2> = singles(avx2, folded).simd_into(avx2);
            convert(sums.as_slice(), &mut totals);
        }
        totals
    }

    /// Between two names of one type; it costs nothing.
    #[inline(always)]
    fn convert<A: Real, B: Real>(from: &[A], to: &mut [B]) {
        for (to, from) in to.iter_mut().zip(from) {
            *to = B::of(from.f64());
        }
    }

    /// Adds the 256-bit halves of a vector, if it has two.
    #[inline(always)]
    fn fold<T: Real, V: SimdFloat<Avx2, Element: Real>>(avx2: Avx2, lanes: &[T]) -> V {
        let mut halves = [V::splat(avx2, V::Element::ZERO); 2];
        for (half, lanes) in halves.iter_mut().zip(lanes.chunks_exact(V::LEN)) {
            convert(lanes, half.as_mut_slice());
        }
        if lanes.len() > V::LEN { halves[0] + halves[1] } else { halves[0] }
    }

    /// Hides a shuffle from the compiler, which would make it part of a slower horizontal addition.
    macro_rules! opaque {
        ($value:expr) => {{
            let mut value = $value;
            // SAFETY: it has no instruction.
            unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) value, options(pure, nomem, nostack, preserves_flags)) };
            value
        }};
    }

    kernel!(
        #[inline(always)]
        fn doubles(avx2: Avx2, v: [__m256d; 4]) -> __m256d {
            let pair = |a, b| {
                _mm256_add_pd(
                    _mm256_blend_pd::<0b1010>(a, b),
                    opaque!(_mm256_shuffle_pd::<0b0101>(a, b)),
                )
            };
            let (first, second) = (pair(v[0], v[1]), pair(v[2], v[3]));
            _mm256_add_pd(
                _mm256_blend_pd::<0b1100>(first, second),
                _mm256_permute2f128_pd::<0x21>(first, second),
            )
        }
    );

    kernel!(
        #[inline(always)]
        fn singles(avx2: Avx2, v: [__m256; 4]) -> __m128 {
            let pair =
                |a, b| _mm256_add_ps(_mm256_unpacklo_ps(a, b), opaque!(_mm256_unpackhi_ps(a, b)));
            let (first, second) = (pair(v[0], v[1]), pair(v[2], v[3]));
            let sums = _mm256_add_ps(
                _mm256_blend_ps::<0xCC>(first, second),
                opaque!(_mm256_shuffle_ps::<0x4E>(first, second)),
            );
            _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps::<1>(sums))
        }
    );
}
