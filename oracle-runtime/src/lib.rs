//! ml-oracle's runtime: data, SIMD kernels, the stepper, optimisers and saved fits.
//!
//! It sees a model only as a [description](oracle_abi::Model) and a set of functions. It does not
//! know the compiler, nor what a particular layer or loss is.

mod aligned;
mod api;
mod control;
mod coordinate;
mod data;
mod dynamics;
mod engine;
mod error;
mod fit;
#[doc(hidden)]
pub mod glue;
mod kernels;
mod lu;
mod moments;
mod optimise;
mod predict;
mod process;
mod profile;
mod real;
mod review;
mod roots;
mod train;
mod verify;

/// The parts of a search that other machines can do.
#[doc(hidden)]
pub mod jobs {
    pub use crate::coordinate::{Done, Job, Study};
}

use api::Typed;
pub use api::{Executable, Model, Parameters, Predictor, Record, Trained};
pub use control::{Jacobians, Matrix, Names};
#[doc(hidden)]
pub use data::decode;
pub use data::{Cells, Classes, Table};
pub use error::{Error, Result};
#[doc(hidden)]
pub use fearless_simd;
#[doc(hidden)]
pub use fit::write_whole;
pub use fit::{
    Candidate, Correlation, Doubt, Estimate, Files, Fit, Init, Metric, Scores, StageReport,
    Summary, Tensor, Values,
};
#[doc(hidden)]
pub use kernels::{Kernels, MapKernel, ProductKernel};
pub use oracle_abi::{Descent, Goal, Optimizer, Score, Settings, Solver};
pub use predict::{Column, Predictions};
pub use profile::Profile;
#[doc(hidden)]
pub use real::Real;
#[doc(hidden)]
pub use review::Rows;
#[doc(hidden)]
pub use roots::SystemKernel;
pub use train::{Evaluation, Progress, Surface, Training};
pub use verify::{Finding, Verdict};
