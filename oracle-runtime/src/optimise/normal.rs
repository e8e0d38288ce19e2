//! A quadratic model whose matrix has the shape of an arrow: a dense part, and small groups that
//! touch only themselves and that part. Solving it takes time linear in the groups.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// The model `2 gᵀs + sᵀHs` of a change in the objective. Only `H`'s lower triangle is kept.
pub struct Normal {
    pub gradient: Vec<f64>,
    /// The sum of the squares. It is given only where these equations cost little more than it does.
    pub squares: Option<f64>,
    dense: usize,
    width: usize,
    /// For each value, its entries in the dense columns.
    rows: Vec<f64>,
    /// For each value in a group, its entries in that group's columns.
    groups: Vec<f64>,
}

/// The Cholesky factor of a damped [`Normal`], with the groups first.
pub struct Factor {
    dense: Mat<f64>,
    /// Each group's factor, side by side.
    groups: Mat<f64>,
    /// Each group's entries in the dense columns, solved by its factor.
    border: Mat<f64>,
    scales: Vec<f64>,
}

impl Normal {
    /// `length` values, of which those from `dense` on form groups of this `width`.
    pub fn zeros(length: usize, dense: usize, width: usize) -> Normal {
        Normal {
            gradient: vec![0.0; length],
            squares: None,
            dense,
            width,
            rows: vec![0.0; length * dense],
            groups: vec![0.0; (length - dense) * width],
        }
    }

    pub fn row(&mut self, place: usize) -> &mut [f64] {
        &mut self.rows[place * self.dense..][..self.dense]
    }

    /// For `column <= row`, in the dense part or in one group.
    pub fn entry(&mut self, row: usize, column: usize) -> &mut f64 {
        match column.checked_sub(self.dense) {
            Some(within) => &mut self.groups[(row - self.dense) * self.width + within % self.width],
            None => &mut self.rows[row * self.dense + column],
        }
    }

    /// A row's entries up to the diagonal: those in the dense columns, and those in its group.
    fn lower(&self, row: usize) -> (&[f64], &[f64]) {
        let in_group = row
            .checked_sub(self.dense)
            .map_or(&[][..], |within| &self.groups[within * self.width..][..=within % self.width]);
        (&self.rows[row * self.dense..][..self.dense.min(row + 1)], in_group)
    }

    pub fn diagonal(&self, place: usize) -> f64 {
        let (dense, in_group) = self.lower(place);
        *in_group.last().or(dense.last()).expect("a row has its diagonal")
    }

    pub fn is_finite(&self) -> bool {
        (0..self.gradient.len())
            .all(|place| (self.gradient[place] + self.diagonal(place)).is_finite())
    }

    /// Adds one of the same shape, or an empty one.
    pub fn add(&mut self, other: &Normal) {
        for (sums, parts) in [
            (&mut self.gradient, &other.gradient),
            (&mut self.rows, &other.rows),
            (&mut self.groups, &other.groups),
        ] {
            sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
        }
    }

    /// Removes the dense values from `first` on that are functions of earlier ones, given each
    /// one's slopes in those.
    pub fn eliminate(mut self, first: usize, slopes: &[Vec<(usize, f64)>]) -> Normal {
        if slopes.is_empty() {
            return self;
        }
        let (dense, removed) = (self.dense, first..first + slopes.len());
        for (row, column) in (0..dense).flat_map(|row| (0..row).map(move |column| (row, column))) {
            self.rows[column * dense + row] = self.rows[row * dense + column];
        }
        // Zero absorbs: a value that no residual reads may have an infinite slope.
        let pass_on = |values: &mut [f64], step: usize| {
            for (from, slopes) in removed.clone().zip(slopes) {
                let value = values[from * step];
                slopes
                    .iter()
                    .filter(|_| value != 0.0)
                    .for_each(|&(to, slope)| values[to * step] += slope * value);
            }
        };
        self.rows.chunks_exact_mut(dense).for_each(|row| pass_on(row, 1));
        (0..dense).for_each(|column| pass_on(&mut self.rows[column..], dense));
        pass_on(&mut self.gradient, 1);

        let kept =
            self.rows.chunks_exact(dense).enumerate().filter(|(row, _)| !removed.contains(row));
        self.rows = kept
            .flat_map(|(_, row)| row[..first].iter().chain(&row[removed.end..]))
            .copied()
            .collect();
        self.gradient.drain(removed);
        self.dense -= slopes.len();
        self
    }

    /// How much the model says that a step lowers the objective.
    pub fn decrease(&self, step: &[f64]) -> f64 {
        let of_row = |row: usize| {
            let (dense, in_group) = self.lower(row);
            let lower =
                super::dot(dense, step) + super::dot(in_group, &step[row + 1 - in_group.len()..]);
            -step[row] * (2.0 * (self.gradient[row] + lower) - self.diagonal(row) * step[row])
        };
        (0..step.len()).map(of_row).sum()
    }

    /// Factorises `SHS + damping`, where `S` holds `scales`. A value whose scale is 0 is fixed.
    /// `None` unless that is positive definite.
    pub fn factor(&self, scales: &[f64], damping: impl Fn(usize) -> f64) -> Option<Factor> {
        let (dense, width, grouped) = (self.dense, self.width, scales.len() - self.dense);
        let scaled = |row: usize, column: usize, entry: f64| match scales[row] * scales[column] {
            0.0 => f64::from(row == column),
            scale => scale * entry + if row == column { damping(row) } else { 0.0 },
        };
        let in_rows = |row: usize, column: usize| {
            if column <= row { scaled(row, column, self.rows[row * dense + column]) } else { 0.0 }
        };
        let in_groups = |row: usize, column: usize| {
            let row = column - column % width + row;
            scaled(dense + row, dense + column, self.groups[row * width + column % width])
        };
        let mut factor = Factor {
            dense: Mat::from_fn(dense, dense, in_rows),
            groups: Mat::from_fn(width, grouped, in_groups),
            border: Mat::from_fn(grouped, dense, |row, column| in_rows(dense + row, column)),
            scales: scales.to_vec(),
        };
        let mut memory = MemBuffer::new(llt::factor::cholesky_in_place_scratch::<f64>(
            dense.max(width),
            Par::Seq,
            Default::default(),
        ));
        let mut cholesky = |matrix: MatMut<f64>| {
            llt::factor::cholesky_in_place(
                matrix,
                Default::default(),
                Par::Seq,
                MemStack::new(&mut memory),
                Default::default(),
            )
            .ok()
        };
        for first in (0..grouped).step_by(width) {
            cholesky(factor.groups.as_mut().subcols_mut(first, width))?;
            solve_lower_triangular_in_place(
                factor.groups.subcols(first, width),
                factor.border.as_mut().subrows_mut(first, width),
                Par::Seq,
            );
        }
        if grouped > 0 {
            let (lower, full, border) = (
                BlockStructure::TriangularLower,
                BlockStructure::Rectangular,
                factor.border.as_ref(),
            );
            matmul(
                factor.dense.as_mut(),
                lower,
                Accum::Add,
                border.transpose(),
                full,
                border,
                full,
                -1.0,
                Par::Seq,
            );
        }
        cholesky(factor.dense.as_mut())?;
        Some(factor)
    }
}

fn column(values: &mut [f64]) -> MatMut<'_, f64> {
    let length = values.len();
    MatMut::from_column_major_slice_mut(values, length, 1)
}

impl Factor {
    fn group(&self, first: usize) -> MatRef<'_, f64> {
        self.groups.subcols(first, self.groups.nrows())
    }

    /// Solves by the factor, in scaled values.
    pub fn forward(&self, values: &mut [f64]) {
        let ((dense, grouped), width) =
            (values.split_at_mut(self.dense.nrows()), self.groups.nrows());
        for (group, values) in grouped.chunks_mut(width).enumerate() {
            solve_lower_triangular_in_place(self.group(group * width), column(values), Par::Seq);
        }
        for (place, value) in dense.iter_mut().enumerate() {
            *value -= super::dot(self.border.col_as_slice(place), grouped);
        }
        solve_lower_triangular_in_place(self.dense.as_ref(), column(dense), Par::Seq);
    }

    /// The step to the model's damped minimum, in scaled values.
    pub fn step(&self, gradient: &[f64]) -> Vec<f64> {
        let mut step: Vec<f64> =
            gradient.iter().zip(&self.scales).map(|(slope, scale)| -slope * scale).collect();
        self.forward(&mut step);
        self.backward(&mut step);
        step
    }

    /// Solves by the factor's transpose.
    pub fn backward(&self, values: &mut [f64]) {
        let ((dense, grouped), width) =
            (values.split_at_mut(self.dense.nrows()), self.groups.nrows());
        solve_upper_triangular_in_place(self.dense.transpose(), column(dense), Par::Seq);
        for (place, value) in dense.iter().enumerate() {
            grouped
                .iter_mut()
                .zip(self.border.col_as_slice(place))
                .for_each(|(other, entry)| *other -= entry * value);
        }
        for (group, values) in grouped.chunks_mut(width).enumerate() {
            solve_upper_triangular_in_place(
                self.group(group * width).transpose(),
                column(values),
                Par::Seq,
            );
        }
    }

    /// A diagonal entry of the inverse, in the values' own units.
    pub fn variance(&self, place: usize) -> f64 {
        let (size, width) = (self.dense.nrows(), self.groups.nrows());
        let (mut dense, mut group) = (vec![0.0; size], vec![0.0; width]);
        if let Some(within) = place.checked_sub(size) {
            let first = within - within % width;
            group[within % width] = 1.0;
            solve_lower_triangular_in_place(self.group(first), column(&mut group), Par::Seq);
            for (place, value) in dense.iter_mut().enumerate() {
                *value = -super::dot(&self.border.col_as_slice(place)[first..], &group);
            }
        } else {
            dense[place] = 1.0;
        }
        solve_lower_triangular_in_place(self.dense.as_ref(), column(&mut dense), Par::Seq);
        (super::dot(&dense, &dense) + super::dot(&group, &group)) * self.scales[place].powi(2)
    }
}
