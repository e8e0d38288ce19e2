//! Small linear systems, in `W` lanes at a time. A library's preparations would cost more than they do.

use std::array::from_fn;

use crate::Real;

/// One system for each lane.
pub struct Systems<T> {
    size: usize,
    /// For each run of lanes, row after row. Once factorised, each diagonal entry is the reciprocal of its pivot.
    entries: Vec<T>,
    /// The row that each was swapped with.
    swaps: Vec<u32>,
}

impl<T: Real> Systems<T> {
    pub fn new(size: usize, lanes: usize) -> Self {
        Systems { size, entries: vec![T::ZERO; lanes * size * size], swaps: vec![0; lanes * size] }
    }

    /// Those of the run of lanes that starts with `first`.
    #[inline(always)]
    pub fn matrices<const W: usize>(&mut self, first: usize) -> &mut [[T; W]] {
        let area = self.size * self.size;
        &mut self.entries[first * area..].as_chunks_mut().0[..area]
    }

    /// Replaces each matrix `J` by the factors of `I - weight * J`. An infinite slope counts
    /// as none. A singular matrix gives solutions that are not finite.
    #[inline(always)]
    pub fn factorise<const W: usize>(&mut self, first: usize, weights: [T; W]) {
        let n = self.size;
        let matrix = &mut self.entries[first * n * n..].as_chunks_mut::<W>().0[..n * n];
        for entry in matrix.iter_mut() {
            *entry =
                from_fn(
                    |l| if entry[l].f64().is_finite() { -weights[l] * entry[l] } else { T::ZERO },
                );
        }
        matrix.iter_mut().step_by(n + 1).for_each(|entry| *entry = from_fn(|l| entry[l] + T::ONE));
        factorise(matrix, &mut self.swaps[first * n..].as_chunks_mut().0[..n]);
    }

    /// Solves in place for `width` right sides, whose rows start `step` runs apart.
    #[inline(always)]
    pub fn solve<const W: usize>(
        &self,
        first: usize,
        sides: &mut [[T; W]],
        step: usize,
        width: usize,
    ) {
        let n = self.size;
        let matrix = &self.entries[first * n * n..].as_chunks().0[..n * n];
        substitute(matrix, &self.swaps[first * n..].as_chunks().0[..n], sides, step, width);
    }
}

#[inline(always)]
fn is_zero<T: Real, const W: usize>(lanes: [T; W]) -> bool {
    lanes.iter().fold(true, |all, &lane| all & (lane == T::ZERO))
}

/// In each lane, exchanges `width` values of a row with those of that lane's other row.
#[inline(always)]
fn exchange<T: Real, const W: usize>(
    rows: &mut [[T; W]],
    row: usize,
    others: [u32; W],
    step: usize,
    width: usize,
) {
    if others == [row as u32; W] {
        return;
    }
    for (l, other) in others.into_iter().enumerate() {
        for at in 0..width {
            let (own, other) = (row * step + at, other as usize * step + at);
            (rows[own][l], rows[other][l]) = (rows[other][l], rows[own][l]);
        }
    }
}

/// Replaces a matrix by its factors, with partial pivoting.
#[inline(always)]
pub fn factorise<T: Real, const W: usize>(matrix: &mut [[T; W]], swaps: &mut [[u32; W]]) {
    let n = swaps.len();
    for column in 0..n {
        let sizes = |row: usize| from_fn::<_, W, _>(|l| matrix[row * n + column][l].f64().abs());
        let (mut rows, mut largest) = ([column as u32; W], sizes(column));
        for row in column + 1..n {
            // The diagonal stays while it is nearly as large, since an exchange takes a lane at a time.
            let own = sizes(row).map(|size| if W > 1 { 0.1 * size } else { size });
            rows = from_fn(|l| if own[l] > largest[l] { row as u32 } else { rows[l] });
            largest = from_fn(|l| if own[l] > largest[l] { own[l] } else { largest[l] });
        }
        swaps[column] = rows;
        exchange(matrix, column, rows, n, n);
        let (pivot, below) = matrix[column * n..].split_at_mut(n);
        pivot[column] = from_fn(|l| T::ONE / pivot[column][l]);
        for row in 0..n - column - 1 {
            let row = &mut below[row * n..][..n];
            // Networks of reactions leave most entries 0.
            if is_zero(row[column]) {
                continue;
            }
            let factors: [T; W] = from_fn(|l| row[column][l] * pivot[column][l]);
            row[column] = factors;
            for at in column + 1..n {
                row[at] = from_fn(|l| row[at][l] - factors[l] * pivot[at][l]);
            }
        }
    }
}

/// As [`Systems::solve`], given the factors.
#[inline(always)]
pub fn substitute<T: Real, const W: usize>(
    matrix: &[[T; W]],
    swaps: &[[u32; W]],
    sides: &mut [[T; W]],
    step: usize,
    width: usize,
) {
    let n = swaps.len();
    for (row, &others) in swaps.iter().enumerate() {
        exchange(sides, row, others, step, width);
    }
    for row in 1..n {
        eliminate(&matrix[row * n..][..row], 0, sides, [row, step, width]);
    }
    for row in (0..n).rev() {
        eliminate(&matrix[row * n..][row + 1..n], row + 1, sides, [row, step, width]);
        for side in &mut sides[row * step..][..width] {
            *side = from_fn(|l| side[l] * matrix[row * n + row][l]);
        }
    }
}

/// Takes from a row of the sides those from `first` on, each times its factor.
#[inline(always)]
fn eliminate<T: Real, const W: usize>(
    factors: &[[T; W]],
    first: usize,
    sides: &mut [[T; W]],
    [row, step, width]: [usize; 3],
) {
    for (other, &factors) in (first..).zip(factors) {
        for at in 0..if W == 1 && is_zero(factors) { 0 } else { width } {
            let (own, known) = (sides[row * step + at], sides[other * step + at]);
            sides[row * step + at] = from_fn(|l| own[l] - factors[l] * known[l]);
        }
    }
}

#[cfg(test)]
#[test]
fn solutions_satisfy_their_systems() {
    use rand::{RngExt, SeedableRng};
    let mut random = rand_pcg::Pcg64::seed_from_u64(0);
    for n in 1..12 {
        let mut draw = |count| -> Vec<[f64; 4]> {
            (0..count).map(|_| from_fn(|_| random.random_range(-9.0..9.0))).collect()
        };
        let (slopes, sides) = (draw(n * n), draw(3 * n));
        let (mut systems, mut found) = (Systems::new(n, 8), sides.clone());
        systems.matrices(4).copy_from_slice(&slopes);
        systems.factorise(4, [0.7; 4]);
        systems.solve(4, &mut found, 3, 2);
        for (row, at, l) in
            (0..n).flat_map(|row| (0..8).map(move |place| (row, place / 4, place % 4)))
        {
            let product: f64 =
                (0..n).map(|column| slopes[row * n + column][l] * found[3 * column + at][l]).sum();
            assert!((found[3 * row + at][l] - 0.7 * product - sides[3 * row + at][l]).abs() < 1e-9);
        }
    }
}
