//! Training from end to end: split, scale, start, optimise, judge.

mod enforce;
mod guide;
mod horizon;
mod hypers;
mod inducing;
mod metrics;
mod periods;
mod plan;
mod prior;
mod scaling;
mod search;
mod settings;
mod starts;
mod uncertainty;
mod unseen;

use std::ops::ControlFlow;

use oracle_abi::{Model, Start};
use rand::SeedableRng;
use rand_pcg::Pcg64;

pub(crate) use scaling::moments;
pub(crate) use settings::check_settings;
pub(crate) use unseen::Unseen;

use crate::data::{Dataset, Purpose, load, split};
use crate::engine::Engine;
use crate::fit::{Probes, Simulation};
use crate::real::{narrow, widen};
use crate::{Classes, Error, Fit, Init, Real, Result, Summary, Table, Typed, Values, verify};
use enforce::Enforcement;
use search::Search;

type Observer<'a> = dyn FnMut(&Progress) -> ControlFlow<()> + 'a;

/// What training takes besides its data.
#[derive(Default)]
pub struct Training<'a> {
    test: Option<&'a Table>,
    init: Option<Init>,
    observer: Option<Box<Observer<'a>>>,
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

    /// Shows each iteration to a callback. On `Break`, training ends with the best fit so far.
    pub fn observe(self, observer: impl FnMut(&Progress) -> ControlFlow<()> + 'a) -> Self {
        Training { observer: Some(Box::new(observer)), ..self }
    }
}

/// Where training stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Which start this is, from 0, and how many there are.
    pub start: (usize, usize),
    pub optimizer: &'static str,
    /// The iterations or epochs of this stage so far, and the most that it may take.
    pub iteration: (usize, usize),
    pub objective: f64,
    /// The objective on the validation rows, without its penalties.
    pub validation: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub objective: f64,
    pub gradient: Values,
    /// What the user should know about the rows.
    pub notes: Vec<String>,
}

/// Independent random numbers for each use, so that one use never shifts another.
#[derive(Clone, Copy)]
enum Stream {
    Split,
    Start(usize),
    Batches(usize),
}

impl Stream {
    fn random(self, seed: u64) -> Pcg64 {
        let stream = match self {
            Stream::Split => 0,
            Stream::Start(start) => 1 + 2 * start as u64,
            Stream::Batches(start) => 2 + 2 * start as u64,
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

/// A process's evidence takes one label from each row. Other measurements of it are named, and refused
/// where they are all that a row has.
fn unused_measurements(model: &Model, data: &Dataset) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for (process, &output) in model
        .processes
        .iter()
        .flat_map(|process| process.bystanders.iter().map(move |output| (process, output)))
    {
        let (output, function) = (&model.outputs[output], &model.learned[process.learned].name);
        let rows = data.rows_where(|row| data.sheet.has(row, &[output.observed]));
        let lost = format!(
            "the evidence of `{function}` cannot use the measurements of `{}`",
            output.name
        );
        let remedy = "a `minimize` with an `mse` for each output fits the process to all of them";
        if let Some(&row) = rows.iter().find(|&&row| !data.sheet.has(row as usize, &process.needs))
        {
            return Err(data.fault(row as usize, lost).help(remedy));
        }
        notes.extend((!rows.is_empty()).then(|| format!("{lost}; {remedy}")));
    }
    Ok(notes)
}

/// The training rows with their scales, and the first start.
struct Problem<'a, T> {
    typed: Typed<'a, T>,
    engine: Engine<'a, T>,
    scales: Values,
    start: Vec<f64>,
}

impl<'a, T: Real> Problem<'a, T> {
    fn new(
        typed: Typed<'a, T>,
        data: Dataset,
        init: Option<&Init>,
        held_out: &[&str],
    ) -> Result<Self> {
        let (model, mut engine) = (typed.model, typed.bind(data)?);
        let terms = model.program.terms.iter().zip(&engine.binding.counts);
        let measured = terms
            .filter(|(term, _)| term.cells.iter().any(|needed| !needed.is_empty()))
            .map(|(_, &count)| count);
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
        let mut scales =
            scaling::choose(&mut engine, &mut start, init.and_then(Init::scales), &is_free)?;
        engine.set_scales(&scales);
        starts::calm(&mut engine, &mut start, is_free);
        if init.and_then(Init::scales).is_none() {
            prior::weigh(&mut engine, &start, &mut scales, prior::FIRST_SHARE);
        }
        Ok(Problem { typed, engine, scales: Values::from_scales(model, &scales), start })
    }
}

pub(crate) fn evaluate<T: Real>(
    typed: Typed<T>,
    table: &Table,
    init: Option<&Init>,
) -> Result<Evaluation> {
    let loaded = load(typed.model, table, Purpose::Training, &mut Classes::new())?;
    let Problem { mut engine, start, .. } = Problem::new(typed, loaded.data, init, &[])?;
    let (objective, gradient) = engine.checked_gradient(&narrow(&start))?;
    Ok(Evaluation {
        objective,
        gradient: Values::from_vector(&engine.binding, &widen(&gradient)),
        notes: loaded.notes,
    })
}

pub(crate) fn train<T: Real>(
    typed: Typed<T>,
    table: &Table,
    mut training: Training,
) -> Result<Fit> {
    let (model, mut classes) = (typed.model, Classes::new());
    let loaded = load(model, table, Purpose::Training, &mut classes)?;
    let mut summary = Summary { notes: loaded.notes, ..Summary::default() };
    summary.notes.extend(unused_measurements(model, &loaded.data)?);
    let all_groups: Vec<String> =
        loaded.data.sheet.groups.iter().flat_map(|labels| labels.names.clone()).collect();
    let mut parts = split(
        model,
        loaded.data,
        training.test.is_some(),
        &mut Stream::Split.random(model.settings.seed),
    );
    summary.notes.extend(parts.note);
    if let Some(test) = training.test {
        let loaded = load(model, test, Purpose::Testing, &mut classes)?;
        summary.notes.extend(loaded.notes);
        parts.test = Some(loaded.data);
    }

    let seen = parts.train.experiments.names.clone();
    let mut problem = Problem::new(
        typed,
        parts.train,
        training.init.as_ref(),
        &all_groups.iter().map(String::as_str).collect::<Vec<_>>(),
    )?;
    let mut validation =
        parts.validation.map(|data| Unseen::new(typed, data, Some(&seen))).transpose()?;
    let mut test = parts.test.map(|data| Unseen::new(typed, data, Some(&seen))).transpose()?;
    let learns_starts = model.parameters.iter().any(|it| matches!(it.start, Start::Estimated(_)));
    if learns_starts
        && model.settings.warmup == 0
        && validation.as_ref().is_some_and(|part| {
            part.engine.binding.data.experiments.names.iter().any(|name| !seen.contains(name))
        })
    {
        summary.notes.push("held-out experiments start from the mean of the learned start values; with `warmup = n;` they set their own".into());
    }
    let mut enforcement = Enforcement::new(&mut problem.engine, &problem.start);
    let mut best = Search {
        problem: &mut problem,
        validation: validation.as_mut(),
        observer: training.observer.as_mut().map(|observer| &mut **observer as &mut Observer),
    }
    .run(&mut summary)?;

    let Problem { mut engine, mut scales, .. } = problem;
    let observer = training.observer.as_mut().map(|observer| &mut **observer as &mut Observer);
    let required = enforcement.run(
        &mut engine,
        &mut best.values,
        validation.is_some(),
        observer,
        &mut summary,
    );
    let parameters = Values::from_vector(&engine.binding, &best.values);
    summary.constraints = [verify::constructions(model, &parameters, &scales), required].concat();
    let values = narrow(&best.values);
    if !model.processes.is_empty() {
        engine.condition(&values, &mut scales, &mut summary.notes)?;
    }
    let states = engine.states(&values).map_err(|failure| engine.explain(failure))?;
    let predictions = engine.evaluate(&model.program.predict, None, &values, &states);
    summary.train = metrics::of(model, &engine.binding.data.sheet, &predictions);
    for (name, part, metrics) in [
        ("validation", &mut validation, &mut summary.validation),
        ("test", &mut test, &mut summary.test),
    ] {
        let Some(part) = part else { continue };
        let values = narrow(&part.values(&parameters, &scales));
        // A fit is worth keeping even if it fails on rows that it has not seen.
        match part.engine.predict(&values) {
            Ok(predictions) => {
                *metrics = metrics::of(model, &part.engine.binding.data.sheet, &predictions)
            }
            Err(why) => summary.notes.push(format!("there are no {name} metrics: {}", why.message)),
        }
        if metrics.is_empty() && part.engine.binding.counts.iter().all(|&count| count == 0) {
            summary.notes.push(format!("the {name} rows have no measurement to compare with"));
        }
    }
    summary.estimates = enforcement.estimates(
        &mut engine,
        &best.values,
        !summary.interrupted && (best.settled || !plan::has_hidden_layers(model)),
    );
    let probes = Probes::around(typed, &engine.binding.data, &states, &parameters, &scales)?;
    Ok(Fit {
        source: String::new(),
        constants: Vec::new(),
        parameters,
        classes,
        summary,
        simulation: Simulation::of(&model.settings),
        scales,
        probes,
    })
}
