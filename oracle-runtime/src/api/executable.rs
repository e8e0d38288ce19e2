//! A model with its code. The work is done here, so that none of it is compiled in users' crates.

use std::fmt;
use std::sync::Arc;

use oracle_abi::{Code, Functions, Model as Description, Settings};

use super::Model;
use crate::control::{Evaluator, OneRow};
use crate::data::{Classes, Dataset, Loaded, Purpose, load};
use crate::engine::Engine;
use crate::{
    Evaluation, Fit, Init, Predictions, Profile, Real, Result, Rows, Surface, Table, Training,
    Values, Verdict,
};
use crate::{coordinate, fit, predict, profile, review, train, verify};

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
    /// The other candidates, and this one's settings before code changed any.
    rivals: Option<Arc<(Vec<Executable>, Settings)>>,
}

/// A model with its functions in their precision.
#[derive(Clone, Copy)]
pub struct Typed<'a, T> {
    pub model: &'a Description,
    pub functions: &'a Arc<dyn Functions<T>>,
}

impl<'a, T: Real> Typed<'a, T> {
    pub fn bind(self, data: Dataset) -> Result<Engine<'a, T>> {
        Engine::new(self.model, self.functions, data)
    }
}

/// Checks the settings, and evaluates `$body` with `$typed` in the executable's precision.
macro_rules! in_precision {
    ($executable:expr, $typed:ident => $body:expr) => {{
        let model = $executable.description();
        match $executable.checked_code()? {
            oracle_abi::Code::F32(functions) => {
                let $typed = $crate::Typed { model, functions };
                $body
            }
            oracle_abi::Code::F64(functions) => {
                let $typed = $crate::Typed { model, functions };
                $body
            }
        }
    }};
}
pub(crate) use in_precision;

impl Executable {
    /// For back ends.
    #[doc(hidden)]
    pub fn new(
        model: Description,
        code: Code,
        source: String,
        constants: Vec<(String, f64)>,
    ) -> Executable {
        Executable {
            scaling: model.settings.scaling,
            model: model.into(),
            code,
            source,
            constants,
            rivals: None,
        }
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

    /// How the model reads a table: pairs of a subject and what was found, and then the notes.
    #[doc(hidden)]
    pub fn account(&self, table: &Table) -> Result<(Vec<[String; 2]>, Vec<String>)> {
        let Loaded { data, lines, notes, mut account, .. } =
            load(&self.model, table, Purpose::Training, &mut Classes::new())?;
        let left_out =
            if lines.len() > data.len() { format!(" of {}", lines.len()) } else { String::new() };
        account.push(["rows".into(), format!("{}{left_out}", data.len())]);
        account.extend(
            data.named.then(|| ["experiments".into(), data.experiments.names.len().to_string()]),
        );
        Ok((account, notes))
    }

    pub(super) fn surface_of(&self, data: &Table, init: Option<&Init>) -> Result<Surface<'_>> {
        in_precision!(self, typed => Surface::new(typed, data, init))
    }

    pub(super) fn objective(&self, data: &Table, init: Option<&Init>) -> Result<Evaluation> {
        let mut evaluation = in_precision!(self, typed => train::evaluate(typed, data, init))?;
        evaluation.notes.extend(
            (self.candidates().len() > 1)
                .then(|| "of a `choose`, this is the first candidate".into()),
        );
        Ok(evaluation)
    }

    #[doc(hidden)]
    pub fn with_rivals(self, rivals: Vec<Executable>) -> Executable {
        Executable { rivals: Some(Arc::new((rivals, self.settings().clone()))), ..self }
    }

    /// Each candidate on its own. What code has changed of the settings holds for all.
    #[doc(hidden)]
    pub fn candidates(&self) -> Vec<Executable> {
        let mut all = vec![Executable { rivals: None, ..self.clone() }];
        let Some((rivals, written)) = self.rivals.as_deref() else { return all };
        let [written, now] = [written, self.settings()]
            .map(|settings| serde_json::to_value(settings).expect("settings are plain data"));
        for mut rival in rivals.iter().cloned() {
            let mut own = serde_json::to_value(rival.settings()).expect("settings are plain data");
            now.as_object()
                .into_iter()
                .flatten()
                .filter(|(name, value)| written[name] != **value)
                .for_each(|(name, value)| own[name] = value.clone());
            *rival.settings_mut() =
                serde_json::from_value(own).unwrap_or_else(|_| self.settings().clone());
            all.push(rival);
        }
        all
    }

    pub(crate) fn constants(&self) -> &[(String, f64)] {
        &self.constants
    }

    pub(crate) fn checked_code(&self) -> Result<&Code> {
        train::check_settings(&self.model, self.scaling).map(|()| &self.code)
    }

    pub(super) fn fit(&self, data: &Table, training: Training) -> Result<Fit> {
        coordinate::train(self, data, training)
    }

    /// The candidate that a fit belongs to, with the settings that it predicts with.
    pub(super) fn adopt(&self, fit: &Fit) -> Result<Executable> {
        let mut candidates = self.candidates();
        let likeness = |it: &Executable| {
            (it.model.identity == fit.probes.identity, it.model.picks == fit.picks)
        };
        let place =
            (0..candidates.len()).max_by_key(|&place| likeness(&candidates[place])).unwrap_or(0);
        let mut adopted = candidates.swap_remove(place);
        fit.simulation.apply(adopted.settings_mut());
        in_precision!(adopted, typed => fit::check(typed, fit).map(drop))?;
        Ok(adopted)
    }

    pub(super) fn predict(
        &self,
        fit: &Fit,
        function: Option<&str>,
        data: &Table,
        level: Option<f64>,
    ) -> Result<Predictions> {
        in_precision!(self, typed => match function {
            Some(name) => predict::function(typed, fit, name, data, level),
            None => predict::outputs(typed, fit, data, level),
        })
    }

    pub(super) fn profile(&self, fit: &Fit, data: &Table, level: f64) -> Result<Vec<Profile>> {
        let study = review::study(self, fit, data, None)?;
        in_precision!(study.candidates[0], typed => profile::all(typed, fit, &study.train(0, None)?, predict::check_level(level)?))
    }

    pub(super) fn rows(&self, fit: &Fit, data: &Table, test: Option<&Table>) -> Result<Vec<Rows>> {
        let study = review::study(self, fit, data, test)?;
        in_precision!(study.candidates[0], typed => review::rows(typed, fit, &study))
    }

    pub(super) fn verify(&self, fit: &Fit) -> Result<Vec<Verdict>> {
        in_precision!(self, typed => verify::all(typed, fit))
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
