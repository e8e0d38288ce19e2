//! What a fit keeps of a process, and the variances that follow from it.

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};

use super::factor::{Factor, backward, make_room};
use super::{Cloud, Fault, Pairs};
use crate::{Real, Tensor, Values};

/// How many points have their variances computed together.
const BLOCK: usize = 416;

/// With `L` the factor of the centres' matrix plus `diagonal`, and `w` a point's kernel with the centres
/// solved by `L`, the point's variance is its prior's, less `w'w`, plus `w' spread w`.
pub struct Posterior {
    pub centres: Cloud,
    pub coefficients: Vec<f64>,
    pub diagonal: Vec<f64>,
    pub spread: Option<Mat<f64>>,
}

impl Posterior {
    pub(super) fn of_whitened(
        centres: &Cloud,
        factor: &Factor,
        mean: &[f64],
        spread: Option<Mat<f64>>,
    ) -> Posterior {
        let mut coefficients = mean.to_vec();
        backward(&factor.lower, &mut coefficients);
        Posterior {
            centres: centres.clone(),
            diagonal: vec![factor.added; mean.len()],
            coefficients,
            spread,
        }
    }

    /// As tensors under the name of its function.
    pub fn tensors(&self, name: &str) -> Vec<(String, Tensor)> {
        let (size, matrix) =
            (self.diagonal.len(), |shape, numbers| Tensor { shape, groups: None, numbers });
        let centres = (0..size).flat_map(|at| self.centres.iter().map(move |axis| axis[at]));
        let mut tensors = vec![
            ("centres", matrix(vec![size, self.centres.len()], centres.collect())),
            ("coefficients", Tensor::vector(self.coefficients.clone())),
            ("diagonal", Tensor::vector(self.diagonal.clone())),
        ];
        let entries = |spread: &Mat<f64>| {
            (0..size).flat_map(|column| spread.col_as_slice(column)).copied().collect()
        };
        tensors.extend(
            self.spread
                .as_ref()
                .map(|spread| ("spread", matrix(vec![size, size], entries(spread)))),
        );
        tensors.into_iter().map(|(part, tensor)| (format!("{name}.{part}"), tensor)).collect()
    }

    /// `None` if the tensors are missing, or do not fit together.
    pub fn read(values: &Values, name: &str, arity: usize) -> Option<Posterior> {
        let part = |part: &str| values.get(&format!("{name}.{part}")).map(|tensor| &tensor.numbers);
        let coefficients = part("coefficients")?.clone();
        let (size, sized) = (coefficients.len(), |name, length| {
            part(name).filter(|numbers| numbers.len() == length)
        });
        let centres = sized("centres", size * arity)?;
        Some(Posterior {
            centres: (0..arity)
                .map(|axis| centres[axis..].iter().step_by(arity).copied().collect())
                .collect(),
            diagonal: sized("diagonal", size)?.clone(),
            spread: sized("spread", size * size).map(|entries| {
                Mat::from_fn(size, size, |row, column| entries[column * size + row])
            }),
            coefficients,
        })
    }

    /// Each centre with its coefficient, as compiled code fetches them.
    pub fn records(&self) -> impl Iterator<Item = f64> {
        (0..self.diagonal.len()).flat_map(|at| {
            self.centres.iter().chain([&self.coefficients]).map(move |axis| axis[at])
        })
    }

    pub fn factor<T: Real>(&self, pairs: &mut Pairs<T>) -> Result<Mat<f64>, Fault> {
        let mut factor = Factor::new();
        make_room([&mut factor.lower], self.diagonal.len())?;
        factor.factorise(0.0, T::EPSILON, |matrix| {
            pairs.triangle(&self.centres, matrix);
            self.diagonal.iter().enumerate().for_each(|(at, added)| matrix[(at, at)] += added);
        })?;
        Ok(factor.lower)
    }

    /// Turns the prior variances of one result of `cross` at some sites into the posterior's.
    pub fn condition<T: Real>(
        &self,
        lower: &Mat<f64>,
        cross: &mut Pairs<T>,
        (result, sites): (usize, &[Vec<f64>]),
        variances: &mut [f64],
    ) {
        let mut block = Mat::new();
        for (first, variances) in (0..).step_by(BLOCK).zip(variances.chunks_mut(BLOCK)) {
            block.resize_with(variances.len(), lower.nrows(), |_, _| 0.0);
            cross.rectangle(
                sites,
                first..first + variances.len(),
                &self.centres,
                result,
                &mut block,
            );
            solve_lower_triangular_in_place(
                lower.as_ref(),
                block.as_mut().transpose_mut(),
                Par::Seq,
            );
            let kept = self.spread.as_ref().map(|spread| &block * spread);
            for column in 0..block.ncols() {
                for (l, (variance, own)) in
                    variances.iter_mut().zip(block.col_as_slice(column)).enumerate()
                {
                    *variance += own * (kept.as_ref().map_or(0.0, |kept| kept[(l, column)]) - own);
                }
            }
        }
    }
}

/// Does a [`Task::Fetch`](oracle_abi::Task::Fetch). Where there is no centre, the coefficient is 0.
pub fn fetch<T: Real>(
    shared: &mut [T],
    coefficient: usize,
    size: usize,
    first: bool,
) -> Option<bool> {
    let [own, fetched, start, count] = shared.get_mut(coefficient..)?.first_chunk_mut()?;
    let place = if first { 0 } else { fetched.f64() as usize };
    (*own, *fetched) = (T::ZERO, T::of((place + 1) as f64));
    if place >= count.f64() as usize {
        return Some(false);
    }
    let from = (start.f64() as usize).checked_add(place.checked_mul(size)?)?;
    shared.get(from..from.checked_add(size)?)?;
    shared.copy_within(from..from + size, (coefficient + 1).checked_sub(size)?);
    Some(true)
}
