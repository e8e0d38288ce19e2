//! A trained model, and its file.

mod file;
mod init;
mod probe;
mod summary;
mod values;

pub use init::Init;
pub(crate) use probe::{Probes, check};
pub use summary::{Doubt, Estimate, Metric, Scores, StageReport, Summary};
pub use values::{Tensor, Values};

use oracle_abi::{Settings, Solver};
use serde::{Deserialize, Serialize};

use crate::Classes;

/// All that is needed to predict, and how training went.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model's text.
    pub source: String,
    /// The constants that were set from outside it.
    pub constants: Vec<(String, f64)>,
    /// The fitted values, weights included.
    pub parameters: Values,
    /// The labels of each `class` input and output.
    pub classes: Classes,
    /// How training went.
    pub summary: Summary,
    pub(crate) simulation: Simulation,
    pub(crate) scales: Values,
    pub(crate) probes: Probes,
}

/// The settings that predictions depend on, which code may have changed from those in the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Simulation {
    experiment: Option<String>,
    warmup: usize,
    solver: Solver,
}

impl Simulation {
    pub fn of(Settings { experiment, warmup, solver, .. }: &Settings) -> Simulation {
        Simulation { experiment: experiment.clone(), warmup: *warmup, solver: *solver }
    }

    pub fn apply(&self, settings: &mut Settings) {
        let Simulation { experiment, warmup, solver } = self.clone();
        (settings.experiment, settings.warmup, settings.solver) = (experiment, warmup, solver);
    }
}

impl Fit {
    /// In the shapes of the parameters, and NaN where there is none.
    pub(crate) fn std_errors(&self) -> Values {
        let mut errors = self.parameters.clone();
        for (name, tensor) in &mut errors.0 {
            let mut own = self.summary.estimates.iter().filter(|it| it.parameter == *name).fuse();
            tensor
                .numbers
                .fill_with(|| own.next().and_then(|it| it.std_error.ok()).unwrap_or(f64::NAN));
        }
        errors
    }
}
