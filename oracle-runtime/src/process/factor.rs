//! The Cholesky factor of a kernel's matrix. Symmetric matrices keep their lower triangle alone.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, Par};

use super::Fault;

/// Below this many bytes, asking the system would take longer than the work.
const SURELY_FREE: usize = 64 << 20;

pub struct Factor {
    pub lower: Mat<f64>,
    /// What was added to the diagonal: as a share of its mean, and as it is.
    pub jitter: f64,
    pub added: f64,
}

/// Makes each matrix square and of this size, or says that they would not fit.
pub fn make_room<const N: usize>(matrices: [&mut Mat<f64>; N], size: usize) -> Result<(), Fault> {
    if matrices.iter().all(|matrix| matrix.nrows() == size) {
        return Ok(());
    }
    let bytes = (N * size_of::<f64>()).saturating_mul(size * size);
    let fault = Fault::Memory([size, bytes]);
    if bytes > SURELY_FREE && bytes as u64 > free_memory() {
        return Err(fault);
    }
    for matrix in matrices {
        *matrix = Mat::new();
        matrix.try_reserve(size, size).map_err(|_| fault)?;
        matrix.resize_with(size, size, |_, _| 0.0);
    }
    Ok(())
}

fn free_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return u64::MAX };
    system.refresh_memory();
    let in_container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory()).filter(|&bytes| bytes > 0).unwrap_or(u64::MAX).min(in_container)
}

/// Threads divide a product's result and never its sums, so their number changes no bit.
fn threads_for(size: usize) -> Par {
    if size >= 400 && rayon::current_num_threads() > 1 { Par::rayon(0) } else { Par::Seq }
}

/// Factorises in place. Returns whether the matrix is positive definite.
pub fn cholesky(matrix: &mut Mat<f64>) -> bool {
    let par = threads_for(matrix.nrows());
    let mut memory =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(matrix.nrows(), par, Default::default()));
    cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    )
    .is_ok()
}

/// Half the logarithm of the determinant, given the factor.
pub fn half_log_determinant(lower: &Mat<f64>) -> f64 {
    (0..lower.nrows()).map(|at| lower[(at, at)].ln()).sum()
}

pub fn forward(lower: &Mat<f64>, vector: &mut [f64]) {
    solve_lower_triangular_in_place(
        lower.as_ref(),
        MatMut::from_column_major_slice_mut(vector, lower.nrows(), 1),
        Par::Seq,
    );
}

pub fn backward(lower: &Mat<f64>, vector: &mut [f64]) {
    solve_upper_triangular_in_place(
        lower.transpose(),
        MatMut::from_column_major_slice_mut(vector, lower.nrows(), 1),
        Par::Seq,
    );
}

/// The inverse of a factor, whose upper triangle is 0.
pub fn inverted(lower: &Mat<f64>) -> Mat<f64> {
    let mut inverse = Mat::zeros(lower.nrows(), lower.nrows());
    invert_lower_triangular(inverse.as_mut(), lower.as_ref(), Par::Seq);
    inverse
}

/// Replaces a factor by the whole inverse of its matrix.
///
/// Takahashi's recurrence gives each block of columns from the inverse beyond it, by one plain product.
/// That needs no second matrix, and is faster than two triangular ones.
pub fn invert_in_place(matrix: &mut Mat<f64>) {
    let size = matrix.nrows();
    // A multiple of the height of faer's tiles.
    let length = (size / 20).clamp(1, 192).next_multiple_of(12);
    let (mut own, mut multipliers) = (Mat::zeros(length, length), Mat::zeros(length, size));
    let all = BlockStructure::Rectangular;
    for first in (0..size).step_by(length).rev() {
        let width = length.min(size - first);
        let (mut corner, mut right, mut below, beyond) =
            matrix.get_mut(first.., first..).split_at_mut(width, width);
        let (mut own, mut multipliers) =
            (own.get_mut(..width, ..width), multipliers.get_mut(..width, ..below.nrows()));
        invert_lower_triangular(own.as_mut(), corner.as_ref(), Par::Seq);
        let upper = own.as_ref().transpose();
        // For a small triangle, the plain product is the faster.
        if length > 24 {
            triangular::matmul(
                &mut multipliers,
                all,
                Accum::Replace,
                upper,
                BlockStructure::TriangularUpper,
                below.as_ref().transpose(),
                all,
                -1.0,
                Par::Seq,
            );
        } else {
            matmul(
                &mut multipliers,
                Accum::Replace,
                upper,
                below.as_ref().transpose(),
                -1.0,
                Par::Seq,
            );
        }
        matmul(&mut right, Accum::Replace, &multipliers, &beyond, 1.0, threads_for(beyond.nrows()));
        below.copy_from(right.as_ref().transpose());
        matmul(&mut corner, Accum::Replace, upper, &own, 1.0, Par::Seq);
        triangular::matmul(
            &mut corner,
            BlockStructure::TriangularLower,
            Accum::Add,
            &multipliers,
            all,
            &below,
            all,
            1.0,
            Par::Seq,
        );
        mirror(corner);
    }
}

/// Copies the lower triangle to the upper.
pub fn mirror(mut matrix: MatMut<f64>) {
    for column in 1..matrix.ncols() {
        (0..column).for_each(|row| matrix[(row, column)] = matrix[(column, row)]);
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Factor {
    pub fn new() -> Factor {
        Factor { lower: Mat::new(), jitter: 0.0, added: 0.0 }
    }

    /// Factorises what `fill` writes, with the least jitter from `least` on at which no pivot is lost in
    /// the rounding of the entries, which is `epsilon`.
    pub fn factorise(
        &mut self,
        least: f64,
        epsilon: f64,
        mut fill: impl FnMut(&mut Mat<f64>),
    ) -> Result<(), Fault> {
        let size = self.lower.nrows();
        self.jitter = least;
        while self.jitter <= 100.0 * epsilon.sqrt() {
            fill(&mut self.lower);
            let diagonal: Vec<f64> = (0..size).map(|at| self.lower[(at, at)]).collect();
            self.added = self.jitter * diagonal.iter().sum::<f64>() / size as f64;
            if !self.added.is_finite() {
                break;
            }
            (0..size).for_each(|at| self.lower[(at, at)] += self.added);
            let noise = 4.0 * epsilon * (size as f64).sqrt();
            if cholesky(&mut self.lower)
                && (0..size).all(|at| self.lower[(at, at)].powi(2) > noise * diagonal[at])
            {
                return Ok(());
            }
            self.jitter = (10.0 * self.jitter).max(10f64.powf(noise.log10().ceil()));
        }
        Err(Fault::Indefinite)
    }

    /// The least jitter for inducing points. A steady one keeps the objective smooth.
    pub fn steady(epsilon: f64) -> f64 {
        10f64.powf(epsilon.sqrt().log10().round())
    }
}

/// Adds to a cotangent what reaches the matrix through its jitter.
pub fn through_jitter(cotangent: &mut Mat<f64>, jitter: f64) {
    let size = cotangent.nrows();
    let share = jitter * (0..size).map(|at| cotangent[(at, at)]).sum::<f64>() / size as f64;
    (0..size).for_each(|at| cotangent[(at, at)] += share);
}
