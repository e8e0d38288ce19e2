//! The optimisers. None leaves the bounds, and each shortens a step on which the model fails.

mod descent;
mod lbfgs;
mod least_squares;
mod logarithms;
mod normal;

pub use descent::{Method, descend};
pub use lbfgs::lbfgs;
pub use least_squares::least_squares;
pub use logarithms::in_logarithms;
pub use normal::{Factor, Normal};

use std::ops::ControlFlow;

use crate::Real;
use crate::engine::Engine;
use crate::kernels::widely;
use crate::real::{all_finite, narrow, widen};

/// What the optimisers know of the learned values.
#[derive(Clone)]
pub struct Space {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// Whether each is a weight of a standardised network, whose natural size is 1.
    pub is_weight: Vec<bool>,
}

impl Space {
    pub fn project(&self, values: &mut [f64]) {
        for ((value, &lower), &upper) in values.iter_mut().zip(&self.lower).zip(&self.upper) {
            *value = value.clamp(lower, upper);
        }
    }

    /// The same, in which only these places may leave their values.
    pub fn only(&self, values: &[f64], places: impl IntoIterator<Item = usize>) -> Space {
        let mut space = Space {
            lower: values.to_vec(),
            upper: values.to_vec(),
            is_weight: self.is_weight.clone(),
        };
        for place in places {
            (space.lower[place], space.upper[place]) = (self.lower[place], self.upper[place]);
        }
        space
    }

    /// Takes back a little of each move that has just reached a bound, where a model often fails,
    /// as `x / (k + x)` does at 0. Returns whether there was one.
    pub fn stop_short(&self, from: &[f64], values: &mut [f64]) -> bool {
        let mut any = false;
        for (place, value) in values.iter_mut().enumerate() {
            if *value != from[place] && self.blocks(place, *value, 0.0) {
                *value += 0.1 * (from[place] - *value);
                any = true;
            }
        }
        any
    }

    /// Whether a value lies on a bound that a move in this direction would cross.
    pub fn blocks(&self, place: usize, value: f64, direction: f64) -> bool {
        value <= self.lower[place] && direction <= 0.0
            || value >= self.upper[place] && direction >= 0.0
    }

    /// The size of a value, if it tells one.
    pub fn size(&self, place: usize, value: f64) -> Option<f64> {
        if self.is_weight[place] { Some(1.0) } else { value.is_normal().then_some(value.abs()) }
    }
}

/// Why an optimiser stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Converged,
    Limit,
    /// The watcher said so.
    Stopped,
    /// The model fails however short the step.
    Failed,
}

/// Sees the values and the objective after each iteration.
pub type Watcher<'a> = &'a mut dyn FnMut(&[f64], f64) -> ControlFlow<()>;

/// A function to minimise. `None` where it, or what is asked of it, is not finite.
pub trait Objective {
    fn value(&mut self, values: &[f64]) -> Option<f64>;
    fn value_and_gradient(&mut self, values: &[f64]) -> Option<(f64, Vec<f64>)>;
    fn normal_equations(&mut self, values: &[f64]) -> Option<Normal>;
    /// The relative size of the changes in its value that mean nothing.
    fn noise(&self) -> f64;
}

impl<T: Real> Objective for Engine<'_, T> {
    fn value(&mut self, values: &[f64]) -> Option<f64> {
        self.objective(&narrow(values)).ok().filter(|value| value.is_finite())
    }

    fn value_and_gradient(&mut self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        let value = self.finite_gradient(&narrow(values), None)?;
        Some((value, widen(&self.slopes()[..values.len()])))
    }

    fn normal_equations(&mut self, values: &[f64]) -> Option<Normal> {
        let mut normal = self.normal(&narrow(values)).ok()?;
        if !self.binding.model.program.is_sum_of_squares() {
            let slopes = self.value_and_gradient(values)?.1;
            (normal.gradient, normal.squares) =
                (slopes.iter().map(|slope| 0.5 * slope).collect(), None);
        }
        Some(normal).filter(Normal::is_finite)
    }

    fn noise(&self) -> f64 {
        let model = self.binding.model;
        let adapts = model.states.iter().any(|state| state.has_der)
            && model.settings.solver.tolerances().is_some();
        let solves = adapts || !model.processes.is_empty();
        T::EPSILON.max(if solves { 1e-13 } else { 0.0 })
    }
}

impl<T: Real> Engine<'_, T> {
    fn finite_gradient(&mut self, values: &[T], batch: Option<&[u32]>) -> Option<f64> {
        let value = self.gradient(values, batch).ok()?;
        (value.is_finite()
            && widely(
                #[inline(always)]
                || all_finite(self.slopes()),
            ))
        .then_some(value)
    }
}

/// Over the length of the shorter.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((groups, rest), (other_groups, other_rest)) =
        (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let sums = groups
        .iter()
        .zip(other_groups)
        .fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.into_iter().chain(rest.iter().zip(other_rest).map(|(a, b)| a * b)).sum()
}
