//! A sparse process, by Titsias's bound. Rows pass in blocks, so time and memory are linear in them.
//!
//! A row's *features* are its kernel with the inducing points, whitened by their factor and divided by
//! the row's noise. `matrices` hold `B`, which is `I` plus the features' squares, and its inverse.
//! `vectors[0]` holds the mean of the whitened inducing values.

use std::f64::consts::TAU;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, ColRef, Mat, Par};

use super::factor::{
    Factor, backward, cholesky, dot, forward, half_log_determinant, invert_in_place, inverted,
    make_room, mirror, through_jitter,
};
use super::{Fault, Inference, Pairs, Posterior, Rows};
use crate::Real;

/// One block of rows.
struct Block {
    whitener: Mat<f64>,
    kernel: Mat<f64>,
    features: Mat<f64>,
    /// The reciprocal of each row's noise, as a deviation.
    weights: Vec<f64>,
}

impl Block {
    fn new(factor: &Factor) -> Block {
        Block {
            whitener: inverted(&factor.lower),
            kernel: Mat::new(),
            features: Mat::new(),
            weights: Vec::new(),
        }
    }

    fn load<T: Real>(&mut self, inference: &Inference, rows: Range<usize>, pairs: &mut Pairs<T>) {
        for matrix in [&mut self.kernel, &mut self.features] {
            matrix.resize_with(rows.len(), self.whitener.nrows(), |_, _| 0.0);
        }
        pairs.rectangle(
            &inference.rows.arguments,
            rows.clone(),
            &inference.inducing,
            0,
            &mut self.kernel,
        );
        matmul(
            &mut self.features,
            Accum::Replace,
            &self.kernel,
            self.whitener.transpose(),
            1.0,
            Par::Seq,
        );
        self.weights =
            inference.rows.noise[rows].iter().map(|noise| noise.sqrt().recip()).collect();
        for column in 0..self.features.ncols() {
            self.features
                .col_as_slice_mut(column)
                .iter_mut()
                .zip(&self.weights)
                .for_each(|(entry, weight)| *entry *= weight);
        }
    }
}

impl Inference {
    fn blocks(&self, length: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let end = self.rows.len();
        (0..end).step_by(length).map(move |first| first..end.min(first + length))
    }

    pub(super) fn sparse_evidence<T: Real>(&mut self, pairs: &mut Pairs<T>) -> Result<f64, Fault> {
        if let Some(place) = self.rows.noise.iter().position(|&noise| noise <= 0.0) {
            return Err(Fault::Noiseless(place));
        }
        let size = self.inducing[0].len();
        make_room([&mut self.factor.lower], size)?;
        self.factor.factorise(Factor::steady(T::EPSILON), T::EPSILON, |matrix| {
            pairs.triangle(&self.inducing, matrix)
        })?;
        let (mut block, mut squares, mut mean) =
            (Block::new(&self.factor), Mat::identity(size, size), vec![0.0; size]);
        let mut loss = 0.0;
        for rows in self.blocks(pairs.stage.stride) {
            block.load(self, rows.clone(), pairs);
            let (features, all) = (&block.features, BlockStructure::Rectangular);
            triangular::matmul(
                &mut squares,
                BlockStructure::TriangularLower,
                Accum::Add,
                features.transpose(),
                all,
                features,
                all,
                1.0,
                Par::Seq,
            );
            let scores: Vec<f64> = rows
                .clone()
                .zip(&block.weights)
                .map(|(at, weight)| weight * (self.rows.label[at] - self.rows.mean[at]))
                .collect();
            mean.iter_mut()
                .zip((features.transpose() * ColRef::from_slice(&scores)).iter())
                .for_each(|(sum, part)| *sum += part);
            let own = rows.map(|at| {
                (TAU * self.rows.noise[at]).ln() + self.rows.own[at] / self.rows.noise[at]
            });
            loss += own.sum::<f64>() + dot(&scores, &scores) - features.squared_norm_l2();
        }
        mirror(squares.as_mut());
        let mut inverse = squares.clone();
        if !cholesky(&mut inverse) {
            return Err(Fault::Indefinite);
        }
        forward(&inverse, &mut mean);
        let evidence = 0.5 * (dot(&mean, &mean) - loss) - half_log_determinant(&inverse);
        backward(&inverse, &mut mean);
        invert_in_place(&mut inverse);
        (self.matrices, self.vectors[0]) = ([squares, inverse], mean);
        Ok(evidence)
    }

    pub(super) fn sparse_pull<T: Real>(
        &mut self,
        weight: f64,
        pairs: &mut Pairs<T>,
        sums: &mut [T],
        slopes: &mut Rows,
    ) {
        let ([squares, inverse], mean, mut block) =
            (&self.matrices, ColRef::from_slice(&self.vectors[0]), Block::new(&self.factor));
        let size = mean.nrows();
        let explained = Mat::<f64>::identity(size, size) - inverse;
        let mut pulls = Mat::new();
        for rows in self.blocks(pairs.stage.stride) {
            block.load(self, rows.clone(), pairs);
            let (features, weights) = (&block.features, &block.weights);
            pulls.resize_with(rows.len(), size, |_, _| 0.0);
            matmul(&mut pulls, Accum::Replace, features, &explained, 1.0, Par::Seq);
            let fitted = features * mean;
            let errors: Vec<f64> = (0..)
                .zip(rows.clone())
                .map(|(l, at)| weights[l] * (self.rows.label[at] - self.rows.mean[at]) - fitted[l])
                .collect();
            let mut known = vec![0.0; rows.len()];
            for column in 0..size {
                let (pulls, features) =
                    (pulls.col_as_slice_mut(column), features.col_as_slice(column));
                for l in 0..known.len() {
                    known[l] += pulls[l] * features[l];
                    pulls[l] = weight * weights[l] * (pulls[l] + errors[l] * mean[column]);
                }
            }
            for (l, at) in rows.clone().enumerate() {
                let half = 0.5 * weight / self.rows.noise[at];
                (slopes.mean[at], slopes.own[at]) = (weight * weights[l] * errors[l], -half);
                slopes.noise[at] = half
                    * (errors[l] * errors[l] + self.rows.own[at] / self.rows.noise[at]
                        - known[l]
                        - 1.0);
            }
            matmul(&mut block.kernel, Accum::Replace, &pulls, &block.whitener, 1.0, Par::Seq);
            pairs.pull_rectangle(
                (&self.rows.arguments, rows, &self.inducing),
                &block.kernel,
                sums,
                &mut slopes.arguments,
            );
        }
        let whitened = Mat::from_fn(size, size, |row, column| {
            0.5 * weight
                * (explained[(row, column)] + f64::from(row == column)
                    - squares[(row, column)]
                    - mean[row] * mean[column])
        });
        let mut cotangent = block.whitener.transpose() * whitened * &block.whitener;
        through_jitter(&mut cotangent, self.factor.jitter);
        pairs.pull_triangle(&self.inducing, &mut cotangent, sums, &mut []);
    }

    pub(super) fn sparse_posterior(&self) -> Posterior {
        Posterior::of_whitened(
            &self.inducing,
            &self.factor,
            &self.vectors[0],
            Some(self.matrices[1].clone()),
        )
    }
}
