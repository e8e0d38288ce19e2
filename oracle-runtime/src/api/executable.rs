//! A model with its code. The work is done here, so that none of it is compiled in users' crates.

use std::fmt;
use std::sync::Arc;

use oracle_abi::{Code, Functions, Model as Description, Settings};

use super::Model;
use crate::control::{Evaluator, OneRow};
use crate::data::Dataset;
use crate::engine::Engine;
use crate::{Evaluation, Fit, Init, Predictions, Real, Result, Table, Training, Values, Verdict};
use crate::{fit, predict, train, verify};

/// A model with its code, from any back end. Its methods are those of [`Model`].
#[derive(Clone)]
pub struct Executable {
    model: Arc<Description>,
    code: Code,
    /// The `scaling` that the code was compiled with.
    scaling: bool,
    /// What it was compiled from. A fit carries both.
    source: String,
    constants: Vec<(String, f64)>,
}

/// A model with its functions in their precision.
#[derive(Clone, Copy)]
pub struct Typed<'a, T> {
    pub model: &'a Description,
    functions: &'a Arc<dyn Functions<T>>,
}

impl<'a, T: Real> Typed<'a, T> {
    pub fn bind(self, data: Dataset) -> Result<Engine<'a, T>> {
        Engine::new(self.model, self.functions, data)
    }
}

/// Checks the settings, and evaluates `$body` with `$typed` in the executable's precision.
macro_rules! in_precision {
    ($executable:expr, $typed:ident => $body:expr) => {{
        train::check_settings(&$executable.model, $executable.scaling)?;
        match &$executable.code {
            Code::F32(functions) => {
                let $typed = Typed { model: &$executable.model, functions };
                $body
            }
            Code::F64(functions) => {
                let $typed = Typed { model: &$executable.model, functions };
                $body
            }
        }
    }};
}

impl Executable {
    /// For back ends.
    #[doc(hidden)]
    pub fn new(
        model: Description,
        code: Code,
        source: String,
        constants: Vec<(String, f64)>,
    ) -> Executable {
        Executable { scaling: model.settings.scaling, model: model.into(), code, source, constants }
    }

    /// What the model is made of. Its form may change in any release.
    #[doc(hidden)]
    pub fn description(&self) -> &Description {
        &self.model
    }

    #[doc(hidden)]
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The model's text.
    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn objective(&self, data: &Table, init: Option<&Init>) -> Result<Evaluation> {
        in_precision!(self, typed => train::evaluate(typed, data, init))
    }

    pub(super) fn fit(&self, data: &Table, training: Training) -> Result<Fit> {
        let fit = in_precision!(self, typed => train::train(typed, data, training))?;
        Ok(Fit { source: self.source.clone(), constants: self.constants.clone(), ..fit })
    }

    /// This model with the settings that a fit predicts with, if the fit is one of its own.
    pub(super) fn adopt(&self, fit: &Fit) -> Result<Executable> {
        let mut adopted = self.clone();
        fit.simulation.apply(adopted.settings_mut());
        in_precision!(adopted, typed => fit::check(typed, fit).map(drop))?;
        Ok(adopted)
    }

    pub(super) fn predict(&self, fit: &Fit, data: &Table) -> Result<Predictions> {
        in_precision!(self, typed => predict::outputs(typed, fit, data))
    }

    pub(super) fn predict_function(
        &self,
        fit: &Fit,
        name: &str,
        data: &Table,
    ) -> Result<Predictions> {
        in_precision!(self, typed => predict::function(typed, fit, name, data))
    }

    pub(super) fn verify(&self, fit: &Fit) -> Result<Vec<Verdict>> {
        in_precision!(self, typed => {
            let (mut engine, values) = fit::check(typed, fit)?;
            let mut verdicts = verify::constructions(typed.model, &fit.parameters, &fit.scales);
            verdicts.extend(verify::requirements(&mut engine, &values));
            Ok(verdicts)
        })
    }

    pub(super) fn evaluator(
        &self,
        fit: &Fit,
        groups: &[(&str, &str)],
    ) -> Result<Box<dyn Evaluator>> {
        in_precision!(self, typed => Ok(Box::new(OneRow::new(typed, &self.model, fit, groups)?)))
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Executable")
            .field("name", &self.model.name)
            .field("settings", self.settings())
            .finish_non_exhaustive()
    }
}

impl Model for Executable {
    type Parameters = Values;
    type Inputs = [f64];
    type Outputs = [f64];
    type State = [f64];

    fn executable(&self) -> &Executable {
        self
    }

    fn settings_mut(&mut self) -> &mut Settings {
        &mut Arc::make_mut(&mut self.model).settings
    }
}
