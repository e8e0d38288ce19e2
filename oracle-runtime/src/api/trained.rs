//! A model together with one of its fits.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use oracle_abi::Settings;

use super::{Executable, Model, Parameters, Predictor};
use crate::{Fit, Init, Names, Predictions, Profile, Result, Rows, Table, Verdict};

/// A model together with one of its fits. It dereferences to the [`Fit`], which has the
/// [`summary`](Fit::summary) and can [`save`](Fit::save) itself.
pub struct Trained<M> {
    executable: Executable,
    fit: Fit,
    model: PhantomData<fn() -> M>,
}

impl<M: Model> Trained<M> {
    pub(super) fn new(executable: &Executable, fit: Fit) -> Result<Self> {
        Ok(Trained { executable: executable.adopt(&fit)?, fit, model: PhantomData })
    }

    /// The fitted values.
    pub fn parameters(&self) -> M::Parameters {
        M::Parameters::from_values(&self.fit.parameters)
    }

    /// The standard error of each named parameter. Where there is none it is NaN, and
    /// [`Summary::estimates`](crate::Summary::estimates) says why.
    pub fn std_errors(&self) -> M::Parameters {
        M::Parameters::from_values(&self.fit.std_errors())
    }

    /// The outputs in each row of a table. A dynamic model simulates each experiment.
    pub fn predict(&self, data: &Table) -> Result<Predictions> {
        self.predict_with(None, data, None)
    }

    /// A learned function, at the arguments in each row of a table.
    pub fn predict_function(&self, function: &str, data: &Table) -> Result<Predictions> {
        self.predict_with(Some(function), data, None)
    }

    /// The outputs, each with the columns `NAME_low` and `NAME_high`: an interval that holds its true value, without
    /// noise, with this probability.
    pub fn predict_interval(&self, data: &Table, level: f64) -> Result<Predictions> {
        self.predict_with(None, data, Some(level))
    }

    /// The same for a learned function.
    pub fn predict_function_interval(
        &self,
        function: &str,
        data: &Table,
        level: f64,
    ) -> Result<Predictions> {
        self.predict_with(Some(function), data, Some(level))
    }

    /// For the command and for Python: whichever of the four predictions these options ask for.
    #[doc(hidden)]
    pub fn predict_with(
        &self,
        function: Option<&str>,
        data: &Table,
        level: Option<f64>,
    ) -> Result<Predictions> {
        self.executable.predict(&self.fit, function, data, level)
    }

    /// Profile-likelihood intervals of the named parameters without `per`, given the data of training.
    pub fn profile(&self, data: &Table, level: f64) -> Result<Vec<Profile>> {
        self.executable.profile(&self.fit, data, level)
    }

    /// The candidate that was trained.
    pub fn executable(&self) -> &Executable {
        &self.executable
    }

    /// For reports: the measured and predicted rows of each part of the data of training.
    #[doc(hidden)]
    pub fn rows(&self, data: &Table, test: Option<&Table>) -> Result<Vec<Rows>> {
        self.executable.rows(&self.fit, data, test)
    }

    /// For reports: the quantiles that training saw of one number of a function's arguments.
    #[doc(hidden)]
    pub fn seen(&self, function: usize, element: usize) -> Option<&[f64]> {
        crate::predict::ranges::quantiles(
            &self.fit.scales,
            &self.executable.description().learned[function],
            element,
        )
    }

    /// For exports: what a predictor's numbers stand for, the shared values, and the mean of each `per` value.
    #[doc(hidden)]
    pub fn constants_of_code(&self) -> Result<(Names, Vec<f64>, Vec<f64>)> {
        let evaluator = self.executable.evaluator(&self.fit, &[])?;
        let [shared, locals] = evaluator.constants();
        Ok((evaluator.names().clone(), shared, locals))
    }

    /// Proves or refutes each `where` and each `require` anew.
    pub fn verify(&self) -> Result<Vec<Verdict>> {
        self.executable.verify(&self.fit)
    }

    /// Sets up for predictions that allocate nothing. Each parameter with `per` takes the mean of
    /// its groups.
    pub fn predictor(&self) -> Result<Predictor<M>> {
        self.predictor_for(&[])
    }

    /// The same for given groups. Each is a column, as `per` or `experiment` names it, and a label.
    pub fn predictor_for(&self, groups: &[(&str, &str)]) -> Result<Predictor<M>> {
        Ok(Predictor::new(self.executable.evaluator(&self.fit, groups)?))
    }

    /// Changes the settings that it predicts and is saved with: `experiment`, `warmup`, `solver`,
    /// `decimal_comma`, `day_first` and `missing`. They start as they were in training.
    pub fn configure(&mut self, change: impl FnOnce(&mut Settings)) -> Result<()> {
        let (mut settings, mut fit) = (self.executable.settings().clone(), self.fit.clone());
        change(&mut settings);
        fit.simulation.set(&settings);
        *self = Trained::new(&self.executable, fit)?;
        Ok(())
    }

    /// The fit alone.
    pub fn into_fit(self) -> Fit {
        self.fit
    }
}

impl<M> Deref for Trained<M> {
    type Target = Fit;

    fn deref(&self) -> &Fit {
        &self.fit
    }
}

impl<M> Clone for Trained<M> {
    fn clone(&self) -> Self {
        Trained { executable: self.executable.clone(), fit: self.fit.clone(), model: PhantomData }
    }
}

impl<M> fmt::Debug for Trained<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fit.fmt(f)
    }
}

impl<M> From<Trained<M>> for Init {
    fn from(trained: Trained<M>) -> Init {
        trained.fit.into()
    }
}
