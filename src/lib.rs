#![doc = include_str!("../docs/rust.md")]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "jit")]
mod compile;
#[cfg(feature = "jit")]
mod export;
#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "report")]
mod report;
#[cfg(feature = "report")]
#[doc(hidden)]
pub mod text;

#[cfg(feature = "jit")]
pub use compile::{CompileError, Emit, Source, compile, export_c};
#[cfg(feature = "jit")]
pub use export::CSource;
/// Compiles the model in a file to Rust, as [`oracle!`] does, and again whenever the file changes.
///
/// The path counts from the calling file's folder, or else from the crate's. A model without a
/// `model` statement is named after its file: `fed-batch.orc` gives `FedBatch`.
///
/// ```
/// use ml_oracle::{Model, Table};
///
/// ml_oracle::include_oracle!("examples/bioreactor/model.orc");
///
/// let trained = Bioreactor::new().train(&Table::open("examples/bioreactor/runs.csv")?)?;
/// assert!((0.4..0.6).contains(&trained.parameters().Y));
/// # Ok::<(), ml_oracle::Error>(())
/// ```
pub use oracle_macros::include_oracle;
/// Compiles a model to Rust.
///
/// `model Line;` gives the struct `Line`, which implements [`Model`], and its `LineParameters`,
/// `LineInputs`, `LineOutputs` and, if it has states, `LineState`.
///
/// ```
/// use ml_oracle::{Model, Table};
///
/// ml_oracle::oracle! {
///     model Line;
///     param slope = 1;
///     input x;
///     output y = slope * x;
/// }
///
/// let data = Table::from_columns([("x", [1.0, 2.0]), ("y", [3.0, 6.0])])?;
/// let mut predictor = Line::new().train(&data)?.predictor()?;
/// assert!((predictor.predict(&LineInputs { x: 4.0 })?.y - 12.0).abs() < 1e-6);
/// # Ok::<(), ml_oracle::Error>(())
/// ```
pub use oracle_macros::oracle;
pub use oracle_runtime::{
    Candidate, Cells, Classes, Column, Correlation, Descent, Doubt, Error, Estimate, Evaluation,
    Executable, Files, Finding, Fit, Goal, Init, Jacobians, Matrix, Metric, Model, Names,
    Optimizer, Parameters, Predictions, Predictor, Profile, Progress, Record, Result, Score,
    Scores, Settings, Solver, StageReport, Summary, Surface, Table, Tensor, Trained, Training,
    Values, Verdict,
};
#[doc(hidden)]
pub use oracle_runtime::{glue, jobs};
#[cfg(feature = "report")]
pub use report::report;
