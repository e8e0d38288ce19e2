//! A compiler for hybrid process models: known equations around learned functions.
//!
//! ```
//! # #[cfg(feature = "jit")] {
//! use ml_oracle::{Table, Training};
//!
//! let decay = ml_oracle::compile(
//!     "param k = 1 in [0, inf];
//!      time t;
//!      state c = first(c);
//!      der(c) = -k * c;
//!      output c;",
//! )?;
//! let data = Table::from_columns([("t", vec![0.0, 1.0, 2.0]), ("c", vec![8.0, 4.0, 2.0])])?;
//! let fit = decay.train(&data, Training::default())?;
//! assert!((fit.summary.estimates[0].value - 2f64.ln()).abs() < 1e-5);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "jit")]
mod compile;
#[cfg(feature = "jit")]
mod jit;

#[cfg(feature = "jit")]
pub use compile::{CompileError, Emit, Source, compile};
pub use oracle_runtime::{
    Cells, Classes, Column, Doubt, Error, Estimate, Evaluation, Executable, Fit, Init, Metric,
    Observer, Predictions, Progress, Scores, StageReport, Summary, Table, Tensor, Training, Values,
};
