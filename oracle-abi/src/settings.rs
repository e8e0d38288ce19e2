//! The `train` block.

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub data: Option<String>,
    pub experiment: Option<String>,
    /// The shares of training, validation and test rows; `None` chooses them from the model.
    pub split: Option<[f64; 3]>,
    pub warmup: usize,
    pub washout: usize,
    /// Empty chooses from the model.
    pub optimizer: Vec<Optimizer>,
    pub solver: Solver,
    pub starts: usize,
    pub scaling: bool,
    pub shuffle: bool,
    pub seed: u64,
    pub points: usize,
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
            solver: Solver::Explicit { rtol: None, atol: None },
            starts: 1,
            scaling: true,
            shuffle: true,
            seed: 0,
            points: 1024,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Optimizer {
    Adam(Descent),
    Sgd(Descent),
    Lbfgs { iterations: Option<usize> },
    LeastSquares { iterations: Option<usize> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descent {
    pub rate: f64,
    /// The rate falls geometrically to this.
    pub final_rate: Option<f64>,
    pub epochs: usize,
    pub batch: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Solver {
    Rk4 {
        steps: usize,
    },
    /// A tolerance that is `None` follows the precision and each state's own size.
    Explicit {
        rtol: Option<f64>,
        atol: Option<f64>,
    },
}
