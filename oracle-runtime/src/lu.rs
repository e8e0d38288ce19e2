//! Small linear systems, one for each lane. A library's preparations would cost more than they do.

use crate::Real;

pub struct Systems<T> {
    size: usize,
    /// Row after row. Once factorised, each diagonal entry is the reciprocal of its pivot.
    entries: Vec<T>,
    /// The row that each was swapped with.
    swaps: Vec<usize>,
}

impl<T: Real> Systems<T> {
    pub fn new(size: usize, lanes: usize) -> Self {
        Systems { size, entries: vec![T::ZERO; lanes * size * size], swaps: vec![0; lanes * size] }
    }

    #[inline]
    pub fn matrix(&mut self, lane: usize) -> &mut [T] {
        &mut self.entries[lane * self.size * self.size..][..self.size * self.size]
    }

    /// Replaces a lane's matrix `J` by the factors of `I - weight * J`. An infinite slope counts
    /// as none. A singular matrix gives solutions that are not finite.
    pub fn factorise(&mut self, lane: usize, weight: T) {
        let n = self.size;
        let (matrix, swaps) =
            (&mut self.entries[lane * n * n..][..n * n], &mut self.swaps[lane * n..][..n]);
        for entry in matrix.iter_mut() {
            *entry = if entry.f64().is_finite() { -weight * *entry } else { T::ZERO };
        }
        (0..n).for_each(|row| matrix[row * n + row] += T::ONE);
        factorise(matrix, swaps);
    }

    /// Solves in place for `width` right sides, whose rows start `step` apart.
    #[inline(always)]
    pub fn solve(&self, lane: usize, sides: &mut [T], step: usize, width: usize) {
        let n = self.size;
        substitute(
            &self.entries[lane * n * n..][..n * n],
            &self.swaps[lane * n..][..n],
            sides,
            step,
            width,
        );
    }
}

/// Replaces a matrix by its factors, with partial pivoting.
#[inline]
pub fn factorise<T: Real>(matrix: &mut [T], swaps: &mut [usize]) {
    let n = swaps.len();
    for column in 0..n {
        let size = |row: usize| matrix[row * n + column].f64().abs();
        let largest = (column + 1..n)
            .fold(column, |best, row| if size(row) > size(best) { row } else { best });
        swaps[column] = largest;
        if largest != column {
            (0..n).for_each(|at| matrix.swap(column * n + at, largest * n + at));
        }
        let (pivot, below) = matrix[column * n..].split_at_mut(n);
        pivot[column] = T::ONE / pivot[column];
        // Networks of reactions leave most entries 0.
        for row in below.chunks_exact_mut(n).filter(|row| row[column] != T::ZERO) {
            let factor = row[column] * pivot[column];
            row[column] = factor;
            row[column + 1..]
                .iter_mut()
                .zip(&pivot[column + 1..])
                .for_each(|(entry, &other)| *entry -= factor * other);
        }
    }
}

/// As [`Systems::solve`], given the factors.
#[inline(always)]
pub fn substitute<T: Real>(
    matrix: &[T],
    swaps: &[usize],
    sides: &mut [T],
    step: usize,
    width: usize,
) {
    let n = swaps.len();
    for (row, &other) in swaps.iter().enumerate() {
        (0..width).for_each(|at| sides.swap(row * step + at, other * step + at));
    }
    let eliminate = |sides: &mut [T], row: usize, known: std::ops::Range<usize>| {
        for (other, &factor) in known.clone().zip(&matrix[row * n..][known]) {
            for at in (0..width).filter(|_| factor != T::ZERO) {
                let part = factor * sides[other * step + at];
                sides[row * step + at] -= part;
            }
        }
    };
    (1..n).for_each(|row| eliminate(sides, row, 0..row));
    for row in (0..n).rev() {
        eliminate(sides, row, row + 1..n);
        sides[row * step..][..width].iter_mut().for_each(|side| *side *= matrix[row * n + row]);
    }
}

#[cfg(test)]
#[test]
fn solutions_satisfy_their_systems() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand_pcg::Pcg64::seed_from_u64(0);
    for n in 1..12 {
        let slopes: Vec<f64> = (0..n * n).map(|_| random.random_range(-9.0..9.0)).collect();
        let sides: Vec<f64> = (0..3 * n).map(|_| random.random()).collect();
        let (mut systems, mut found) = (Systems::new(n, 2), sides.clone());
        systems.matrix(1).copy_from_slice(&slopes);
        systems.factorise(1, 0.7);
        systems.solve(1, &mut found, 3, 2);
        for (row, at) in (0..n).flat_map(|row| [(row, 0), (row, 1)]) {
            let product: f64 =
                (0..n).map(|column| slopes[row * n + column] * found[3 * column + at]).sum();
            assert!((found[3 * row + at] - 0.7 * product - sides[3 * row + at]).abs() < 1e-10);
        }
    }
}
