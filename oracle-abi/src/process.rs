//! Gaussian processes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Stage;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// Its place in [`Model::learned`](crate::Model::learned).
    pub learned: usize,
    pub method: Method,
    /// How many inducing points it has, and where they lie among the scales, argument by argument.
    pub inducing: usize,
    pub points: usize,
    /// The hyperparameters that the model leaves out.
    pub hypers: Vec<Hyper>,
    /// The columns of measurements that a row needs for its label.
    pub needs: Vec<usize>,
    /// The outputs that depend on it, but to which the default objective gives no term.
    pub bystanders: Vec<usize>,
    /// Whether its noise is 0.
    pub interpolates: bool,
    /// Whether no point was found that is more similar to another than that is to itself.
    pub peaks_at_equals: bool,
    /// Where in the shared values the runtime leaves its evidence or, without labels, its coefficients.
    pub supplied: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Exact,
    /// Titsias's bound on the evidence.
    Sparse,
    /// Laplace's approximation, for the logit of two classes.
    Classifier,
    /// It has no labels. Its values at the inducing points are trained, as the multiples of the prior's
    /// Cholesky factor at this offset among the parameters. Its `prior` scales are the root of the
    /// prior's weight in the objective, and the start of each hyperparameter.
    Unlabelled {
        values: usize,
        prior: usize,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hyper {
    /// Its place in [`Model::parameters`](crate::Model::parameters).
    pub parameter: usize,
    pub role: Role,
    /// The [features](ProcessStages::features) that its kernel acts on.
    pub features: Range<usize>,
    /// Which summand of the whole kernel that one belongs to.
    pub summand: usize,
}

/// What a hyperparameter's start follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The spread of each feature.
    Length,
    Period,
    /// The spread of the labels; for `linear`, over the size of the features.
    Scale,
    Slope,
    /// The same in a further factor of a product, which must not bring the labels' unit again.
    Gain,
    /// It has no unit, and starts at 1.
    Shape,
    Noise,
    Mean,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessStages {
    /// For each row: the prior mean, the label, the noise's variance and the kernel with itself, and
    /// then the arguments.
    pub rows: Stage,
    /// The kernel between the point in each lane and the centre. Its reverse pass needs no forward
    /// one. The points are its states if they move in training, and else its columns.
    pub pairs: Stage,
    /// Where the centre lies among the shared values. Its coefficient follows; then, as numbers, how
    /// many centres have been fetched, where in the shared values all lie, and how many there are.
    pub centre: usize,
    /// What each kernel acts on, of columns that are the arguments.
    pub features: Stage,
    /// For the predictions, and for the function on its own.
    pub spreads: [Spread; 2],
}

/// How some results depend on a process, to first order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub results: Vec<usize>,
    /// The prior variance of each, and then the columns of `cross`.
    pub sites: Stage,
    /// The prior covariance of each with the process at the centre.
    pub cross: Stage,
}

impl Process {
    pub fn has_labels(&self) -> bool {
        !matches!(self.method, Method::Unlabelled { .. })
    }
}
