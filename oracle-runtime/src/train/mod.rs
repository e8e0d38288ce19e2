//! One run of training: scale, start, optimise, judge.

pub mod advice;
mod covariance;
mod enforce;
mod guide;
mod horizon;
mod hypers;
mod inducing;
pub mod metrics;
mod periods;
mod plan;
mod prior;
mod scaling;
mod search;
mod settings;
mod starts;
mod surface;
pub mod uncertainty;
mod unseen;

use std::ops::ControlFlow;

use oracle_abi::Model;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::moments::moments;
pub(crate) use settings::check_settings;
pub(crate) use unseen::Unseen;

use crate::coordinate::{Done, Job};
use crate::data::Dataset;
use crate::engine::Engine;
use crate::real::narrow;
use crate::{Error, Init, Real, Result, Table, Typed, Values};
pub use enforce::Enforcement;
pub use plan::has_hidden_layers;
pub use search::Search;
pub use starts::space;
pub use surface::{Evaluation, Surface, evaluate};

pub type Observer<'a> = dyn FnMut(&Progress) -> ControlFlow<()> + 'a;

/// Does jobs elsewhere. It returns the result of each in order, or `None` to end the search.
pub type Delegate<'a> = dyn FnMut(&[Job]) -> Option<Vec<Result<Done>>> + 'a;

/// What training takes besides its data.
#[derive(Default)]
pub struct Training<'a> {
    pub(crate) test: Option<&'a Table>,
    pub(crate) init: Option<Init>,
    pub(crate) observer: Option<Box<Observer<'a>>>,
    pub(crate) delegate: Option<Box<Delegate<'a>>>,
}

impl<'a> Training<'a> {
    /// Training as the model's settings say.
    pub fn new() -> Self {
        Self::default()
    }

    /// Test rows, in place of a share of the data.
    pub fn test(self, rows: &'a Table) -> Self {
        Training { test: Some(rows), ..self }
    }

    /// Start values: a fit, a model's parameters, or an [`Init`].
    pub fn init(self, values: impl Into<Init>) -> Self {
        Training { init: Some(values.into()), ..self }
    }

    /// Hands the jobs of a search to workers, each of which has the same [`Study`](crate::jobs::Study).
    #[doc(hidden)]
    pub fn delegate(self, run: impl FnMut(&[Job]) -> Option<Vec<Result<Done>>> + 'a) -> Self {
        Training { delegate: Some(Box::new(run)), ..self }
    }

    /// Shows each iteration to a callback. On `Break`, training ends with the best fit so far.
    pub fn observe(self, observer: impl FnMut(&Progress) -> ControlFlow<()> + 'a) -> Self {
        Training { observer: Some(Box::new(observer)), ..self }
    }
}

/// Where training stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Which run of training this is, from 0, and how many there are: starts, candidates and folds.
    pub start: (usize, usize),
    pub optimizer: &'static str,
    /// The iterations or epochs of this stage so far, and the most that it may take.
    pub iteration: (usize, usize),
    pub objective: f64,
    /// The objective on the validation rows, without its penalties.
    pub validation: Option<f64>,
}

/// Independent random numbers for each use, so that one use never shifts another.
#[derive(Clone, Copy)]
pub enum Stream {
    Split,
    Start(usize),
    Batches(usize),
    Member(usize),
}

impl Stream {
    pub fn random(self, seed: u64) -> Pcg64 {
        let stream = match self {
            Stream::Split => 0,
            Stream::Start(start) => 1 + 2 * start as u64,
            Stream::Batches(start) => 2 + 2 * start as u64,
            Stream::Member(member) => !(member as u64),
        };
        Pcg64::seed_from_u64(seed ^ stream.wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }
}

/// The column that measures each number of the outputs. A classifier's logits have none.
fn measured_columns(model: &Model) -> impl Iterator<Item = Option<usize>> {
    model.outputs.iter().flat_map(|output| {
        (0..output.width).map(move |element| (!output.class).then_some(output.observed + element))
    })
}

/// The training rows with their scales, and the first start.
pub struct Problem<'a, T> {
    pub typed: Typed<'a, T>,
    pub engine: Engine<'a, T>,
    pub scales: Values,
    pub start: Vec<f64>,
}

impl<'a, T: Real> Problem<'a, T> {
    pub fn new(
        typed: Typed<'a, T>,
        data: Dataset,
        init: Option<&Init>,
        held_out: &[&str],
    ) -> Result<Self> {
        let (model, mut engine) = (typed.model, typed.bind(data)?);
        let terms = model.program.terms.iter().zip(&engine.binding.counts);
        let measured = terms.filter(|(term, _)| term.is_measured()).map(|(_, &count)| count);
        let lacks_labels = model
            .processes
            .iter()
            .zip(engine.labels())
            .any(|(process, count)| process.has_labels() && count == 0);
        if measured.max() == Some(0) || lacks_labels {
            let none = Error::new(format!(
                "{} has no measurement to train on",
                engine.binding.data.origin.name
            ));
            return Err(if model.settings.washout > 0 {
                none.help("`washout` may leave out every row")
            } else {
                none
            });
        }
        let mut start =
            starts::written(&engine.binding, &mut Stream::Start(0).random(model.settings.seed));
        if let Some(init) = init {
            init.write(&engine.binding, held_out, &mut start)?;
        }
        let is_free = |name: &str| !init.is_some_and(|init| init.has(name));
        for function in &model.settings.freeze {
            if let Some(weight) = model
                .parameters
                .iter()
                .find(|it| it.is_of(function) && it.is_weight() && is_free(&it.name))
            {
                return Err(Error::new(format!(
                    "`{function}` is frozen, and nothing gives `{}` a value",
                    weight.name
                ))
                .help("pass a fit with `--init`"));
            }
        }
        let mut scales =
            scaling::choose(&mut engine, &mut start, init.and_then(Init::scales), &is_free)?;
        engine.set_scales(&scales);
        starts::calm(&mut engine, &mut start, is_free);
        if init.and_then(Init::scales).is_none() {
            prior::weigh(&mut engine, &start, &mut scales, prior::FIRST_SHARE);
        }
        Ok(Problem { typed, engine, scales: Values::from_scales(model, &scales), start })
    }

    /// Moves on to the start with this number. A member of an ensemble takes its named parameters from `winner`.
    pub fn restart(&mut self, start: usize, winner: Option<&Values>) -> Result<()> {
        let (model, Problem { engine, start: values, .. }) = (self.typed.model, self);
        if start > 0 {
            let first = std::mem::take(values);
            *values = starts::drawn(
                &engine.binding,
                &first,
                &mut Stream::Start(start).random(model.settings.seed),
            );
            if let Some(Values(all)) = winner {
                let is_named = |name: &String| {
                    model.parameters.iter().any(|it| it.name == *name && !it.is_weight())
                };
                Values(all.iter().filter(|(name, _)| is_named(name)).cloned().collect())
                    .write(&engine.binding, values);
            }
            space(&engine.binding, &first).project(values);
            let is_frozen = |name: &str| {
                model.parameters.iter().any(|it| it.name == name && starts::is_frozen(model, it))
            };
            starts::calm(engine, values, |name| !is_frozen(name));
        }
        engine.checked_gradient(&narrow(values)).map(drop)
    }
}
