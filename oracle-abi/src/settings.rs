//! The `train` block.

use serde::{Deserialize, Serialize};

/// The most points of a box, and the most fixed steps between two rows.
pub const MOST_POINTS: usize = 65_536;
pub const MOST_STEPS: usize = 100_000;

/// The settings of a `train` block. Saved fits hold them under these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The file that `orc` reads. In Rust, the data is an argument.
    pub data: Option<String>,
    /// The column that tells experiments apart.
    pub experiment: Option<String>,
    /// The shares of training, validation and test rows; `None` chooses them from the model.
    pub split: Option<[f64; 3]>,
    /// The first rows of a new experiment, from which it sets its own values.
    pub warmup: usize,
    /// The first rows of each experiment, which the objective leaves out.
    pub washout: usize,
    /// The stages of training. Empty chooses from the model.
    pub optimizer: Vec<Optimizer>,
    /// What integrates each `der`.
    pub solver: Solver,
    /// How many starts to train from.
    pub starts: usize,
    /// Whether networks are scaled to the data.
    pub scaling: bool,
    /// Whether rows are shuffled.
    pub shuffle: bool,
    /// Decides every random choice.
    pub seed: u64,
    /// How many points a mean over a box takes.
    pub points: usize,
    /// How many folds validate, in place of one share.
    pub folds: Option<usize>,
    /// How many fits on resampled data predict together.
    pub ensemble: Option<usize>,
    /// The parameters and functions that keep their start values.
    pub freeze: Vec<String>,
    /// What validation has to meet.
    pub goal: Vec<Goal>,
    /// Whether decimals have a comma, and whether dates have their day first; `None` tells that from the data.
    pub decimal_comma: Option<bool>,
    pub day_first: Option<bool>,
    /// Further words or numbers that stand for a missing value.
    pub missing: Vec<String>,
    /// What timestamps count from in a static model, in microseconds since 1970. Training sets it.
    pub epoch: Option<f64>,
}

/// A limit on one output's score: from above for an error, and else from below.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub score: Score,
    pub output: String,
    pub limit: f64,
    pub is_strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Score {
    Rmse,
    Mse,
    Mae,
    R2,
    Accuracy,
}

impl Score {
    pub fn is_error(self) -> bool {
        !matches!(self, Score::R2 | Score::Accuracy)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            data: None,
            experiment: None,
            split: None,
            warmup: 0,
            washout: 0,
            optimizer: Vec::new(),
            solver: Solver::Automatic,
            starts: 1,
            scaling: true,
            shuffle: true,
            seed: 0,
            points: 1024,
            folds: None,
            ensemble: None,
            freeze: Vec::new(),
            goal: Vec::new(),
            decimal_comma: None,
            day_first: None,
            missing: Vec::new(),
            epoch: None,
        }
    }
}

/// One stage of training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Optimizer {
    Adam(Descent),
    Sgd(Descent),
    Lbfgs { iterations: Option<usize> },
    LeastSquares { iterations: Option<usize> },
}

/// The settings of Adam and of plain gradient descent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    pub rate: f64,
    /// The rate falls geometrically to this.
    pub final_rate: Option<f64>,
    pub epochs: usize,
    pub batch: Option<usize>,
}

impl Default for Descent {
    fn default() -> Self {
        Descent { rate: 1e-3, final_rate: None, epochs: 100, batch: None }
    }
}

/// What integrates each `der`. Saved fits hold it under these names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Solver {
    /// Explicit, until the equations turn out to be stiff.
    Automatic,
    /// This many equal steps between two rows.
    Rk4 { steps: usize },
    /// A tolerance that is `None` follows the precision and each state's own size.
    Explicit { rtol: Option<f64>, atol: Option<f64> },
    /// Implicit, with tolerances as for `Explicit`.
    Stiff { rtol: Option<f64>, atol: Option<f64> },
}

impl Solver {
    /// `rtol` and `atol`, if it adapts its steps.
    pub fn tolerances(self) -> Option<[Option<f64>; 2]> {
        match self {
            Solver::Automatic => Some([None, None]),
            Solver::Rk4 { .. } => None,
            Solver::Explicit { rtol, atol } | Solver::Stiff { rtol, atol } => Some([rtol, atol]),
        }
    }
}
