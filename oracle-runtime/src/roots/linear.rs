//! A linear system of one lane, whose unknowns may differ in size by many orders.

use oracle_abi::{MOST_UNKNOWNS, System};

use crate::Real;
use crate::lu::{factorise, substitute};

/// Scratch for a system of this size.
pub struct Solver<'a, T> {
    swaps: [[u32; 1]; MOST_UNKNOWNS],
    size: usize,
    scratch: &'a mut [T],
}

impl<'a, T: Real> Solver<'a, T> {
    pub fn new(size: usize, scratch: &'a mut [T]) -> Self {
        Solver { swaps: [[0]; MOST_UNKNOWNS], size, scratch }
    }

    /// `entry` takes a row and a column. A singular matrix gives a solution that is not finite.
    pub fn solve(&mut self, entry: impl Fn(usize, usize) -> T, side: impl Fn(usize) -> T) -> &[T] {
        let (n, swaps) = (self.size, &mut self.swaps[..self.size]);
        let (matrix, rest) = self.scratch.split_at_mut(n * n);
        let (factors, rest) = rest.split_at_mut(n * n);
        let (solution, left) = rest[..2 * n].split_at_mut(n);
        for (row, entries) in matrix.chunks_exact_mut(n).enumerate() {
            entries.iter_mut().enumerate().for_each(|(column, own)| *own = entry(row, column));
            // The units of an equation must not decide the pivots.
            let weight = T::of(
                entries.iter().fold(0.0, |largest, own| own.f64().abs().max(largest)).recip(),
            );
            entries.iter_mut().for_each(|own| *own *= weight);
            left[row] = weight * side(row);
        }
        factors.copy_from_slice(matrix);
        solution.copy_from_slice(left);
        let factors = factors.as_chunks_mut().0;
        factorise(factors, swaps);
        substitute(factors, swaps, solution.as_chunks_mut().0, 1, 1);
        // One refinement makes the small elements as accurate as the large ones.
        for (left, entries) in left.iter_mut().zip(matrix.chunks_exact(n)) {
            entries.iter().zip(&*solution).for_each(|(&entry, &known)| *left -= entry * known);
        }
        substitute(factors, swaps, left.as_chunks_mut().0, 1, 1);
        let largest =
            |values: &[T]| values.iter().fold(0.0, |largest, own| own.f64().abs().max(largest));
        // Only rounding has kept such a matrix from being singular.
        let taint = T::of(if largest(left) > 0.1 * largest(solution) { f64::NAN } else { 0.0 });
        solution.iter_mut().zip(left).for_each(|(own, correction)| *own += *correction + taint);
        solution
    }
}

/// A right side of 0 gives 0, so that a lane which does not count spoils nothing.
pub fn in_lanes<T: Real>(
    shape: &System,
    count: usize,
    transposed: bool,
    [matrix, side]: [&[T]; 2],
    solution: &mut [T],
    scratch: &mut [T],
) {
    let (n, stride, mut solver) = (shape.size, shape.stride, Solver::new(shape.size, scratch));
    let (down, along) = if transposed { (n * stride, stride) } else { (stride, n * stride) };
    for l in 0..count {
        let own = solution[l..].iter_mut().step_by(stride);
        if (0..n).all(|row| side[row * stride + l] == T::ZERO) {
            own.for_each(|own| *own = T::ZERO);
            continue;
        }
        let found = solver.solve(
            |row, column| matrix[row * down + column * along + l],
            |row| side[row * stride + l],
        );
        own.zip(found).for_each(|(own, &found)| *own = found);
    }
}
