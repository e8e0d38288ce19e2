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

use crate::Classes;

/// All that is needed to predict, and how training went.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The model's text.
    pub source: String,
    /// The constants that were set from outside it.
    pub constants: Vec<(String, f64)>,
    pub parameters: Values,
    pub classes: Classes,
    pub summary: Summary,
    pub(crate) scales: Values,
    pub(crate) probes: Probes,
}
