//! A process without labels. Training moves its whitened values at the inducing points.

use faer::Mat;

use super::factor::{
    Factor, backward, cholesky, forward, invert_in_place, inverted, make_room, through_jitter,
};
use super::{Cloud, Fault, Pairs, Posterior};
use crate::Real;

pub struct Unlabelled {
    pub inducing: Cloud,
    pub whitened: Vec<f64>,
    factor: Factor,
}

impl Unlabelled {
    pub fn new<T: Real>(
        inducing: Cloud,
        whitened: Vec<f64>,
        pairs: &mut Pairs<T>,
    ) -> Result<Self, Fault> {
        let mut factor = Factor::new();
        make_room([&mut factor.lower], whitened.len())?;
        factor.factorise(Factor::steady(T::EPSILON), T::EPSILON, |matrix| {
            pairs.triangle(&inducing, matrix)
        })?;
        Ok(Unlabelled { inducing, whitened, factor })
    }

    pub fn coefficients(&self) -> Vec<f64> {
        let mut coefficients = self.whitened.clone();
        backward(&self.factor.lower, &mut coefficients);
        coefficients
    }

    /// Turns the coefficients' cotangent into that of the whitened values, and adds the derivatives
    /// through the kernel.
    pub fn pull<T: Real>(&self, cotangent: &mut [f64], pairs: &mut Pairs<T>, sums: &mut [T]) {
        forward(&self.factor.lower, cotangent);
        let (size, whitener) = (cotangent.len(), inverted(&self.factor.lower));
        // The derivative of a Cholesky factor keeps one triangle of this product, and mirrors it.
        let inner = Mat::from_fn(size, size, |row, column| {
            -0.5 * self.whitened[row.max(column)] * cotangent[row.min(column)]
        });
        let mut of_matrix = whitener.transpose() * inner * &whitener;
        through_jitter(&mut of_matrix, self.factor.jitter);
        pairs.pull_triangle(&self.inducing, &mut of_matrix, sums, &mut []);
    }

    /// `precision` is the lower triangle of that of the whitened values.
    pub fn posterior(&self, mut precision: Mat<f64>) -> Option<Posterior> {
        cholesky(&mut precision).then(|| {
            invert_in_place(&mut precision);
            Posterior::of_whitened(&self.inducing, &self.factor, &self.whitened, Some(precision))
        })
    }
}
