//! The algebra of Gaussian processes. Compiled code gives the kernel, pair by pair; each method here
//! turns its matrix into an evidence or coefficients, and hands the matrix's cotangent back.
//!
//! The algebra is in `f64`, whatever the model's precision.

mod classifier;
mod exact;
mod factor;
mod pairs;
mod posterior;
mod sparse;
mod unlabelled;

pub use pairs::Pairs;
pub use posterior::{Posterior, fetch};
pub use unlabelled::Unlabelled;

use faer::Mat;
use oracle_abi::{Method, Model};

use crate::data::Dataset;
use crate::{Error, Real};
use factor::Factor;

/// Points, argument by argument.
pub type Cloud = Vec<Vec<f64>>;

/// The results of a process's stage on its rows, or their cotangents.
#[derive(Default)]
pub struct Rows {
    pub mean: Vec<f64>,
    pub label: Vec<f64>,
    /// A variance.
    pub noise: Vec<f64>,
    /// The kernel of each point with itself.
    pub own: Vec<f64>,
    pub arguments: Cloud,
}

impl Rows {
    pub fn of(mut columns: Vec<Vec<f64>>) -> Rows {
        let arguments = columns.split_off(4);
        let [mean, label, noise, own] = columns.try_into().expect("four are left");
        Rows { mean, label, noise, own, arguments }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Vec<f64>> {
        [&self.mean, &self.label, &self.noise, &self.own].into_iter().chain(&self.arguments)
    }

    fn zeros_like(&self) -> Rows {
        Rows::of(self.columns().map(|column| vec![0.0; column.len()]).collect())
    }

    fn len(&self) -> usize {
        self.label.len()
    }
}

/// Why a process has no evidence. A number is a place among its rows, or a row of the data.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Indefinite,
    NotFinite(usize),
    /// These have equal arguments, other labels, and no noise.
    Conflict([usize; 2]),
    /// A sparse process cannot have a row without noise.
    Noiseless(usize),
    /// An exact process on this many rows needs this many bytes.
    Memory([usize; 2]),
}

/// What an evidence leaves for its gradient and for the posterior.
pub struct Inference {
    pub rows: Rows,
    /// Empty unless it is sparse.
    pub inducing: Cloud,
    factor: Factor,
    /// Each method has its own use for these.
    matrices: [Mat<f64>; 2],
    vectors: [Vec<f64>; 2],
}

impl Inference {
    pub fn new() -> Inference {
        Inference {
            rows: Rows::default(),
            inducing: Cloud::new(),
            factor: Factor::new(),
            matrices: [Mat::new(), Mat::new()],
            vectors: Default::default(),
        }
    }

    pub fn evidence<T: Real>(
        &mut self,
        method: Method,
        pairs: &mut Pairs<T>,
    ) -> Result<f64, Fault> {
        let is_sound = |place: usize| self.rows.columns().all(|column| column[place].is_finite());
        if let Some(place) = (0..self.rows.len()).find(|&place| !is_sound(place)) {
            return Err(Fault::NotFinite(place));
        }
        match method {
            _ if self.rows.len() == 0 => Ok(0.0),
            Method::Sparse => self.sparse_evidence(pairs),
            Method::Classifier => self.classifier_evidence(pairs),
            _ => self.exact_evidence(pairs),
        }
    }

    /// Adds the derivatives of `weight` times the last evidence through the kernel, and returns the
    /// cotangents of its rows. It uses up what the evidence left.
    pub fn pull<T: Real>(
        &mut self,
        method: Method,
        weight: f64,
        pairs: &mut Pairs<T>,
        sums: &mut [T],
    ) -> Rows {
        let mut slopes = self.rows.zeros_like();
        match method {
            _ if self.rows.len() == 0 => {}
            Method::Sparse => self.sparse_pull(weight, pairs, sums, &mut slopes),
            Method::Classifier => self.classifier_pull(weight, pairs, sums, &mut slopes),
            _ => self.exact_pull(weight, pairs, sums, &mut slopes),
        }
        slopes
    }

    /// What the last evidence has learned.
    pub fn posterior(&self, method: Method) -> Posterior {
        match method {
            Method::Sparse => self.sparse_posterior(),
            Method::Classifier => self.classifier_posterior(),
            _ => self.exact_posterior(),
        }
    }

    /// What the last evidence added to the diagonal, as a share of its mean.
    pub fn jitter(&self) -> f64 {
        self.factor.jitter
    }
}

impl Fault {
    /// The same with each place turned into its row.
    pub fn among(self, rows: &[u32]) -> Fault {
        match self {
            Fault::NotFinite(place) => Fault::NotFinite(rows[place] as usize),
            Fault::Noiseless(place) => Fault::Noiseless(rows[place] as usize),
            other => other,
        }
    }

    pub fn explain(self, model: &Model, process: usize, data: &Dataset) -> Error {
        let name = &model.learned[model.processes[process].learned].name;
        match self {
            Fault::Indefinite => Error::new(format!("the kernel's matrix of `{name}` is not positive definite"))
                .help("a kernel of your own may be no valid covariance, or a hyperparameter may be 0 or not finite"),
            Fault::NotFinite(row) => data.fault(row, format!("an argument, the label, the mean or the noise of `{name}` is not a finite number"))
                .help("look for a division by 0, or the logarithm, root or power of a negative number"),
            Fault::Conflict([first, second]) => data
                .fault(second, format!("`{name}` has the same arguments as in {} {} and another label, so with `noise = 0` it cannot pass through both", data.origin.unit(), data.lines[first]))
                .help("leave `noise` out to learn it"),
            Fault::Noiseless(row) => data.fault(row, format!("the noise of `{name}` is 0, which a process with `inducing` points cannot have")),
            Fault::Memory([rows, bytes]) => {
                Error::new(format!("the exact process `{name}` needs {:.1} GB for its {rows} rows, which is more than is free", bytes as f64 / 1e9))
                    .help("make it sparse, as in `gp(se(), inducing = 200)`")
            }
        }
    }
}
