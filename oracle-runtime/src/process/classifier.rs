//! A process as the logit of two classes, by Laplace's approximation.
//!
//! `matrices[0]` holds the kernel's matrix `K`, and `vectors` the coefficients and the probabilities at
//! the mode. The factor is that of `B = I + S K S`, where `S` has the deviation of each label.

use faer::{ColRef, Mat};

use super::factor::{
    backward, cholesky, dot, forward, half_log_determinant, invert_in_place, make_room, mirror,
};
use super::{Fault, Inference, Pairs, Posterior, Rows};
use crate::Real;

const MOST_ITERATIONS: usize = 100;

fn times(matrix: &Mat<f64>, vector: &[f64]) -> Vec<f64> {
    (matrix * ColRef::from_slice(vector)).iter().copied().collect()
}

fn deviation(probability: f64) -> f64 {
    (probability * (1.0 - probability)).max(1e-100).sqrt()
}

impl Inference {
    pub(super) fn classifier_evidence<T: Real>(
        &mut self,
        pairs: &mut Pairs<T>,
    ) -> Result<f64, Fault> {
        let Inference {
            rows,
            factor,
            matrices: [kernel, _],
            vectors: [coefficients, probabilities],
            ..
        } = self;
        let size = rows.len();
        make_room([&mut factor.lower, kernel], size)?;
        pairs.triangle(&rows.arguments, kernel);
        // `B` alone could hide a kernel that is no covariance.
        factor.factorise(super::Factor::steady(T::EPSILON), T::EPSILON, |matrix| {
            matrix.copy_from(&*kernel)
        })?;
        factor.jitter = 0.0;
        mirror(kernel.as_mut());
        let posterior = |coefficients: &[f64], shifts: &[f64]| {
            let margins =
                (0..size).map(|at| (1.0 - 2.0 * rows.label[at]) * (rows.mean[at] + shifts[at]));
            -0.5 * dot(coefficients, shifts)
                - margins.map(|margin| margin.max(0.0) + (-margin.abs()).exp().ln_1p()).sum::<f64>()
        };
        *coefficients = vec![0.0; size];
        let (mut shifts, mut gain) = (vec![0.0; size], f64::INFINITY);
        let mut value = posterior(coefficients, &shifts);
        for _ in 0..MOST_ITERATIONS {
            *probabilities =
                (0..size).map(|at| (1.0 + (-rows.mean[at] - shifts[at]).exp()).recip()).collect();
            let deviations: Vec<f64> = probabilities.iter().copied().map(deviation).collect();
            for column in 0..size {
                let entries = factor.lower.col_as_slice_mut(column)[column..].iter_mut();
                let parts = kernel.col_as_slice(column)[column..].iter().zip(&deviations[column..]);
                entries
                    .zip(parts)
                    .for_each(|(entry, (own, other))| *entry = own * other * deviations[column]);
                factor.lower[(column, column)] += 1.0;
            }
            if !cholesky(&mut factor.lower) {
                return Err(Fault::Indefinite);
            }
            if gain <= 1e-11 * (1.0 + value.abs()) {
                break;
            }
            // Newton's step for the mode, halved until it gains.
            let mut step: Vec<f64> =
                (0..size).map(|at| rows.label[at] - probabilities[at] - coefficients[at]).collect();
            let mut held: Vec<f64> = times(kernel, &step)
                .iter()
                .zip(&deviations)
                .map(|(shift, own)| shift * own)
                .collect();
            forward(&factor.lower, &mut held);
            backward(&factor.lower, &mut held);
            (0..size).for_each(|at| step[at] -= deviations[at] * held[at]);
            let shift = times(kernel, &step);
            let moved = |from: &[f64], by: &[f64], share: f64| {
                from.iter().zip(by).map(|(from, by)| from + share * by).collect::<Vec<f64>>()
            };
            let trials = (0..30)
                .map(|halvings| 0.5f64.powi(halvings))
                .map(|share| (moved(coefficients, &step, share), moved(&shifts, &shift, share)));
            let scored = trials
                .map(|(own, shifts)| (posterior(&own, &shifts), own, shifts))
                .find(|trial| trial.0 >= value - 1e-13 * value.abs());
            let Some((reached, own, own_shifts)) = scored else { break };
            (gain, value, *coefficients, shifts) = (reached - value, reached, own, own_shifts);
        }
        Ok(value - half_log_determinant(&factor.lower))
    }

    /// The mode moves with the kernel too, which changes the determinant.
    pub(super) fn classifier_pull<T: Real>(
        &mut self,
        weight: f64,
        pairs: &mut Pairs<T>,
        sums: &mut [T],
        slopes: &mut Rows,
    ) {
        let Inference {
            rows,
            factor,
            matrices: [kernel, _],
            vectors: [coefficients, probabilities],
            ..
        } = self;
        let (size, inverse) = (rows.len(), &mut factor.lower);
        invert_in_place(inverse);
        let by_mode: Vec<f64> =
            (0..size).map(|at| (1.0 - inverse[(at, at)]) * (probabilities[at] - 0.5)).collect();
        let deviations: Vec<f64> = probabilities.iter().copied().map(deviation).collect();
        for column in 0..size {
            (column..size)
                .for_each(|row| inverse[(row, column)] *= deviations[row] * deviations[column]);
        }
        mirror(inverse.as_mut());
        let pulls: Vec<f64> = by_mode
            .iter()
            .zip(times(inverse, &times(kernel, &by_mode)))
            .map(|(own, held)| own - held)
            .collect();
        for column in 0..size {
            for row in column..size {
                let outer = coefficients[row] * (coefficients[column] + pulls[column])
                    + pulls[row] * coefficients[column];
                inverse[(row, column)] = 0.5 * weight * (outer - inverse[(row, column)]);
            }
            slopes.mean[column] = weight * (coefficients[column] + pulls[column]);
        }
        pairs.pull_triangle(&rows.arguments, inverse, sums, &mut slopes.arguments);
    }

    pub(super) fn classifier_posterior(&self) -> Posterior {
        Posterior {
            centres: self.rows.arguments.clone(),
            coefficients: self.vectors[0].clone(),
            diagonal: self.vectors[1]
                .iter()
                .map(|&probability| deviation(probability).powi(-2))
                .collect(),
            spread: None,
        }
    }
}
