//! ml-oracle's runtime: data, SIMD kernels, the stepper, optimisers and saved fits.
//!
//! It sees a model only as a [description](oracle_abi::Model) and a set of functions. It does not
//! know the compiler, nor what a particular layer or loss is.

mod aligned;
mod data;
mod dynamics;
mod engine;
mod error;
mod fit;
mod kernels;
mod optimise;
mod predict;
mod real;
mod train;

pub use data::{Cells, Classes, Table};
pub use error::{Error, Result};
pub use fit::{Doubt, Estimate, Fit, Init, Metric, Scores, StageReport, Summary, Tensor, Values};
pub use kernels::{Kernels, MapKernel, ProductKernel};
pub use predict::{Column, Predictions};
pub use real::Real;
pub use train::{Evaluation, Observer, Progress, Training};

use oracle_abi::{Code, Model};

/// A model with its code, from any back end.
pub struct Executable {
    pub model: Model,
    pub code: Code,
    /// What it was compiled from. A fit carries both.
    pub source: String,
    pub constants: Vec<(String, f64)>,
}

/// A model with its functions in their precision.
#[derive(Clone, Copy)]
struct Typed<'a, T> {
    model: &'a Model,
    functions: &'a dyn oracle_abi::Functions<T>,
}

impl<'a, T: Real> Typed<'a, T> {
    fn bind(self, data: data::Dataset) -> Result<engine::Engine<'a, T>> {
        engine::Engine::new(self.model, self.functions, data)
    }
}

/// Evaluates `$body` with `$typed` in the executable's precision.
macro_rules! in_precision {
    ($executable:expr, $typed:ident => $body:expr) => {
        match &$executable.code {
            Code::F32(functions) => {
                let $typed = Typed { model: &$executable.model, functions: &**functions };
                $body
            }
            Code::F64(functions) => {
                let $typed = Typed { model: &$executable.model, functions: &**functions };
                $body
            }
        }
    };
}

impl Executable {
    /// The objective and its gradient over all rows, at the start values.
    pub fn evaluate(&self, data: &Table, init: Option<&Init>) -> Result<Evaluation> {
        in_precision!(self, typed => train::evaluate(typed, data, init))
    }

    pub fn train(&self, data: &Table, training: Training) -> Result<Fit> {
        let fit = in_precision!(self, typed => train::train(typed, data, training))?;
        Ok(Fit { source: self.source.clone(), constants: self.constants.clone(), ..fit })
    }

    /// The outputs in each row of the data.
    pub fn predict(&self, fit: &Fit, data: &Table) -> Result<Predictions> {
        in_precision!(self, typed => predict::outputs(typed, fit, data))
    }

    /// A learned function, at the arguments in each row of the data.
    pub fn predict_function(&self, fit: &Fit, function: &str, data: &Table) -> Result<Predictions> {
        in_precision!(self, typed => predict::function(typed, fit, function, data))
    }

    /// Refuses a fit that this model does not reproduce.
    pub fn check(&self, fit: &Fit) -> Result<()> {
        in_precision!(self, typed => fit::check(typed, fit).map(drop))
    }
}
