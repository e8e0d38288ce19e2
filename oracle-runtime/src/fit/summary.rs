//! How training went.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Over the training rows, at the saved values.
    pub objective: f64,
    /// One for each number of each named parameter, in the order of [`Fit::parameters`](crate::Fit).
    pub estimates: Vec<Estimate>,
    pub train: Vec<Metric>,
    pub validation: Vec<Metric>,
    pub test: Vec<Metric>,
    /// The stages of the start that was saved.
    pub stages: Vec<StageReport>,
    /// What the user should know about the data and the search.
    pub notes: Vec<String>,
    pub interrupted: bool,
    /// Each `where`, and then each `require`.
    #[serde(default)]
    pub constraints: Vec<crate::Verdict>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub parameter: String,
    pub group: Option<String>,
    /// Its index in a vector.
    pub element: Option<usize>,
    pub value: f64,
    pub std_error: Result<f64, Doubt>,
}

/// Why there is no standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    OnBound,
    /// Other values can make up for a change in it.
    Undetermined,
    /// There are no more measurements than values to learn.
    TooFewCells,
    /// The objective is neither least squares nor a likelihood.
    OtherObjective,
    NotConverged,
    /// The matrix that it needs would be too large.
    TooManyValues,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub output: String,
    /// The rows with a measurement.
    pub rows: usize,
    pub scores: Scores,
}

/// A score is `None` where a prediction is not finite, and `r2` also for a constant column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Scores {
    Numbers { rmse: Option<f64>, mae: Option<f64>, r2: Option<f64> },
    Classes { accuracy: f64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageReport {
    pub optimizer: String,
    /// Iterations, or epochs.
    pub iterations: usize,
    /// Why it stopped, in words.
    pub ending: String,
}
