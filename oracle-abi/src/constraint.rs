//! What a model promises of its functions and parameters.

use serde::{Deserialize, Serialize};

use crate::Stage;

/// How far a `require` may be missed, in its own units.
pub const TOLERANCE: f64 = 1e-6;

/// What a construction needs of one weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sign {
    #[serde(rename = "*")]
    Any,
    #[serde(rename = "+")]
    Plus,
    #[serde(rename = "-")]
    Minus,
    #[serde(rename = "0")]
    Zero,
}

/// The `where` of a learned function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Construction {
    /// Each constraint, as it is written.
    pub constraints: Vec<String>,
    /// Where these follow each other among the scales: the level and the spread that each number of the
    /// result starts with, and the least and the most that each number of the arguments has been seen at.
    /// The function's own offset and size are 0 and 1, except while they stand in for it in a survey.
    pub scales: usize,
}

/// A `require`. It holds where no number of its slack is below 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Requirement {
    pub text: String,
    /// The variables of its box. Between parameters there are none.
    pub axes: Vec<(String, [f64; 2])>,
    /// Then the slack holds each difference with both signs.
    pub is_equality: bool,
    /// The slack, of columns that are the variables.
    pub slack: Stage,
    /// Of columns with the lower and the upper end of each variable: for each number of the slack a lower
    /// bound, then for each an upper bound, and then for each variable the side to which each number rises.
    pub bounds: Stage,
}
