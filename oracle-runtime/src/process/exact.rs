//! An exact process. `vectors[0]` holds its coefficients.

use std::f64::consts::TAU;

use super::factor::{
    backward, dot, forward, half_log_determinant, invert_in_place, make_room, through_jitter,
};
use super::{Fault, Inference, Pairs, Posterior, Rows};
use crate::Real;

impl Inference {
    pub(super) fn exact_evidence<T: Real>(&mut self, pairs: &mut Pairs<T>) -> Result<f64, Fault> {
        let Inference { rows, factor, vectors: [coefficients, _], .. } = self;
        let size = rows.len();
        make_room([&mut factor.lower], size)?;
        factor.factorise(0.0, T::EPSILON, |matrix| {
            pairs.triangle(&rows.arguments, matrix);
            (0..size).for_each(|at| matrix[(at, at)] += rows.noise[at]);
        })?;
        *coefficients =
            rows.label.iter().zip(&rows.mean).map(|(label, mean)| label - mean).collect();
        forward(&factor.lower, coefficients);
        let misfit = dot(coefficients, coefficients);
        backward(&factor.lower, coefficients);
        Ok(-0.5 * (misfit + size as f64 * TAU.ln()) - half_log_determinant(&factor.lower))
    }

    /// The matrix's cotangent is half of `coefficients * coefficients' - inverse`.
    pub(super) fn exact_pull<T: Real>(
        &mut self,
        weight: f64,
        pairs: &mut Pairs<T>,
        sums: &mut [T],
        slopes: &mut Rows,
    ) {
        let Inference { rows, factor, vectors: [coefficients, _], .. } = self;
        let cotangent = &mut factor.lower;
        invert_in_place(cotangent);
        for (column, own) in coefficients.iter().enumerate() {
            cotangent.col_as_slice_mut(column)[column..]
                .iter_mut()
                .zip(&coefficients[column..])
                .for_each(|(entry, other)| *entry = 0.5 * weight * (own * other - *entry));
        }
        through_jitter(cotangent, factor.jitter);
        for (at, own) in coefficients.iter().enumerate() {
            (slopes.mean[at], slopes.noise[at]) = (weight * own, cotangent[(at, at)]);
        }
        pairs.pull_triangle(&rows.arguments, cotangent, sums, &mut slopes.arguments);
    }

    pub(super) fn exact_posterior(&self) -> Posterior {
        Posterior {
            centres: self.rows.arguments.clone(),
            coefficients: self.vectors[0].clone(),
            diagonal: self.rows.noise.iter().map(|noise| noise + self.factor.added).collect(),
            spread: None,
        }
    }
}
