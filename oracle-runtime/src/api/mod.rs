//! The interface that a model has, whichever back end compiled it.

mod executable;
mod predictor;
mod records;
mod trained;

use std::path::Path;

pub use executable::Executable;
pub(crate) use executable::{Typed, in_precision};
use oracle_abi::Settings;
pub use predictor::Predictor;
pub use records::{Field, Numbers, Parameters, Record};
pub use trained::Trained;

use crate::{Evaluation, Fit, Init, Result, Surface, Table, Training};

/// A compiled model.
///
/// The macros implement it with a struct of named fields for each of its types. An [`Executable`],
/// which is compiled at run time, implements it with slices of numbers in the same order.
pub trait Model: Sized {
    /// The fitted values, by name.
    type Parameters: Parameters;
    /// The time, if the model has one, then each input and each `lag` of one.
    type Inputs: Record + ?Sized;
    /// The outputs. A `class` output is the probability of each class, in sorted order.
    type Outputs: Record + ?Sized;
    /// The states.
    type State: Record + ?Sized;

    /// The same model without its types.
    fn executable(&self) -> &Executable;

    /// The settings of the `train` block, to change them. `scaling` is part of the compiled code,
    /// and must stay as it is.
    fn settings_mut(&mut self) -> &mut Settings;

    /// The settings of the `train` block.
    fn settings(&self) -> &Settings {
        &self.executable().description().settings
    }

    /// Fits the model to data.
    fn train(&self, data: &Table) -> Result<Trained<Self>> {
        self.train_with(data, Training::default())
    }

    /// The same, with test rows, start values or an observer.
    fn train_with(&self, data: &Table, training: Training) -> Result<Trained<Self>> {
        self.with_fit(self.executable().fit(data, training)?)
    }

    /// The objective and its gradient over all rows, at the start values.
    fn evaluate(&self, data: &Table, init: Option<&Init>) -> Result<Evaluation> {
        self.executable().objective(data, init)
    }

    /// The same as a function of one vector, for an optimiser of your own.
    fn surface(&self, data: &Table, init: Option<&Init>) -> Result<Surface<'_>> {
        self.executable().surface_of(data, init)
    }

    /// Opens a saved fit. One of another model is refused.
    fn load(&self, path: impl AsRef<Path>) -> Result<Trained<Self>> {
        self.with_fit(Fit::load(path)?)
    }

    /// Joins a fit to the model. One of another model is refused.
    fn with_fit(&self, fit: Fit) -> Result<Trained<Self>> {
        Trained::new(self.executable(), fit)
    }
}
