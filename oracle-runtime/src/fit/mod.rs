//! A trained model, and its file.

mod file;
mod init;
mod probe;
mod summary;
mod values;

pub use file::write_whole;
pub use init::Init;
pub(crate) use probe::{Probes, check};
pub use summary::{Candidate, Correlation, Doubt, Estimate, Metric, Scores, StageReport, Summary};
pub use values::{Tensor, Values};

use std::borrow::Cow;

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
    /// Which alternative of each `choose` won, in the order of the text.
    pub picks: Vec<usize>,
    /// Where `orc` read the data.
    pub files: Files,
    /// The fitted values, weights included.
    pub parameters: Values,
    /// The labels of each `class` input and output.
    pub classes: Classes,
    /// How training went.
    pub summary: Summary,
    pub(crate) simulation: Simulation,
    pub(crate) scales: Values,
    pub(crate) probes: Probes,
    /// For each parameter, rows of changes whose outer products add up to the covariance of all.
    pub(crate) deviations: Values,
    /// The parameters and the scales of each member of an ensemble.
    pub(crate) members: Vec<(Values, Values)>,
}

/// Paths from the fit's own folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub data: Vec<String>,
    pub test: Vec<String>,
}

/// The settings that predictions depend on, which code may have changed from those in the source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Simulation {
    experiment: Option<String>,
    warmup: usize,
    solver: Solver,
    #[serde(default)]
    decimal_comma: Option<bool>,
    #[serde(default)]
    day_first: Option<bool>,
    #[serde(default)]
    missing: Vec<String>,
    /// All settings of training, and the checksum of its rows.
    #[serde(default)]
    training: Option<(Settings, u32)>,
}

impl Simulation {
    pub fn of_training(settings: &Settings, checksum: u32) -> Simulation {
        let Settings { experiment, warmup, solver, decimal_comma, day_first, missing, .. } =
            settings.clone();
        Simulation {
            experiment,
            warmup,
            solver,
            decimal_comma,
            day_first,
            missing,
            training: Some((settings.clone(), checksum)),
        }
    }

    pub fn set(&mut self, settings: &Settings) {
        *self =
            Simulation { training: self.training.take(), ..Simulation::of_training(settings, 0) };
    }

    pub fn apply(&self, settings: &mut Settings) {
        (settings.experiment, settings.warmup, settings.solver) =
            (self.experiment.clone(), self.warmup, self.solver);
        (settings.decimal_comma, settings.day_first) = (self.decimal_comma, self.day_first);
        settings.epoch = self.training.as_ref().and_then(|(trained, _)| trained.epoch);
        settings.missing.clone_from(&self.missing);
    }

    /// Restores the settings of training. Returns the checksum of its rows, if the fit has one.
    pub fn apply_training(&self, settings: &mut Settings) -> Option<u32> {
        let (trained, checksum) = self.training.clone()?;
        *settings = trained;
        Some(checksum)
    }
}

impl Fit {
    /// How many members its ensemble has; 0 without one.
    pub fn ensemble(&self) -> usize {
        self.members.len()
    }

    /// The parameters and scales whose predictions are averaged.
    pub(crate) fn voters(&self) -> Cow<'_, [(Values, Values)]> {
        if self.members.is_empty() {
            vec![(self.parameters.clone(), self.scales.clone())].into()
        } else {
            (&self.members).into()
        }
    }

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
