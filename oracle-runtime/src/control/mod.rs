//! Evaluates a fit one row or one step at a time, without allocating.

mod names;
mod outputs;
mod steps;

use std::ops::Index;
use std::sync::Arc;

pub use names::Names;
use oracle_abi::{Column, Feed, Model, Per, SLACK, Stage};

use crate::aligned::Aligned;
use crate::api::Typed;
use crate::data::{Dataset, Labels, Sheet, groupings};
use crate::dynamics::Columns;
use crate::engine::{Layout, Machine, Scene};
use crate::error::quoted;
use crate::real::{all_finite, narrow, widen};
use crate::roots::Recall;
use crate::{Error, Fit, Real, Result};
use steps::Motion;

/// Derivatives of a new state or of the outputs. Each matrix has a row for each of their numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Jacobians {
    /// A column for each number of the state.
    pub by_state: Matrix,
    /// A column for each number of the inputs, except the time.
    pub by_inputs: Matrix,
}

/// Numbers in rows: `matrix[row][column]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// Row after row.
    pub numbers: Vec<f64>,
}

impl Index<usize> for Matrix {
    type Output = [f64];

    fn index(&self, row: usize) -> &[f64] {
        assert!(row < self.rows, "there is no row {row}");
        &self.numbers[row * self.columns..][..self.columns]
    }
}

impl Jacobians {
    fn zeros(model: &Model, rows: usize) -> Jacobians {
        let matrix = |columns| Matrix { rows, columns, numbers: vec![0.0; rows * columns] };
        Jacobians {
            by_state: matrix(model.states.len()),
            by_inputs: matrix(model.input_columns().count()),
        }
    }

    /// `rows` names what they are the derivatives of.
    fn check_finite(&self, rows: &[String], names: &Names) -> Result<()> {
        let inputs = &names.inputs[names.inputs.len() - self.by_inputs.columns..];
        for (matrix, columns) in [(&self.by_state, &names.states[..]), (&self.by_inputs, inputs)] {
            if let Some(at) = matrix.numbers.iter().position(|slope| !slope.is_finite()) {
                let [of, by] = [&rows[at / matrix.columns], &columns[at % matrix.columns]]
                    .map(|name| quoted(name));
                return Err(Error::new(format!("{of} has no finite slope in {by} here"))
                    .help("a root or a power has none at 0"));
            }
        }
        Ok(())
    }

    /// Fills a row from a derivative for each of [`Columns::Inputs`].
    fn set_row(&mut self, row: usize, input_columns: &[usize], derivative: impl Fn(usize) -> f64) {
        let Jacobians { by_state, by_inputs } = self;
        let states = by_state.columns;
        (0..states).for_each(|state| by_state.numbers[row * states + state] = derivative(state));
        for (place, column) in input_columns.iter().enumerate() {
            by_inputs.numbers[row * by_inputs.columns + place] = derivative(states + column);
        }
    }
}

/// What a [`Predictor`](crate::Predictor) does, on plain numbers in the order of its [`Names`].
pub trait Evaluator: Send + Sync {
    fn names(&self) -> &Names;
    /// The shared values, and the `per` values of a row.
    fn constants(&self) -> [Vec<f64>; 2];
    fn outputs(&mut self, state: &[f64], inputs: &[f64], outputs: &mut [f64]) -> Result<()>;
    /// The most rows that `block` takes.
    fn block_rows(&self) -> usize;
    /// The outputs of several rows, one row after the other.
    fn block(&mut self, rows: usize, inputs: &[f64], outputs: &mut [f64]) -> Result<()>;
    fn output_jacobians(&mut self, state: &[f64], inputs: &[f64]) -> Result<&Jacobians>;
    fn function(&mut self, name: &str, arguments: &[f64]) -> Result<&[f64]>;
    fn start(&mut self, inputs: &[f64], first: &[f64]) -> Result<&[f64]>;
    fn step(&mut self, state: &mut [f64], inputs: &[f64], duration: f64) -> Result<()>;
    fn step_with_jacobians(
        &mut self,
        state: &mut [f64],
        inputs: &[f64],
        duration: f64,
    ) -> Result<&Jacobians>;
}

/// The model at its fitted values, on a sheet of a few rows that each call rewrites.
struct Bench<T> {
    model: Arc<Model>,
    data: Dataset,
    layout: Layout,
    values: Vec<T>,
    /// It is empty, so that no call depends on the one before.
    recall: Recall,
    input_columns: Vec<usize>,
    /// What the derivatives of a row stand for.
    columns: Columns,
}

pub struct OneRow<T> {
    bench: Bench<T>,
    names: Names,
    machine: Machine<T>,
    frame: Aligned<T>,
    motion: Option<Motion<T>>,
    /// Each row's place, for a block of them.
    rows: Vec<u32>,
    state: Vec<T>,
    /// The numbers that the last call lent out.
    results: Vec<f64>,
    /// The derivatives of the state with respect to itself, and those of the outputs.
    identity: Aligned<T>,
    derivatives: Aligned<T>,
    by_state: Vec<T>,
    jacobians: Jacobians,
}

impl<T: Real> Bench<T> {
    fn scene(&self) -> Scene<'_, T> {
        let Bench { model, data, layout, values, recall, .. } = self;
        Scene { model, data, layout, timelines: &[], recall, values, start: None }
    }

    #[inline]
    fn write_row(&mut self, row: usize, inputs: &[f64]) {
        let sheet = &mut self.data.sheet;
        let (time, inputs) = inputs.split_at(usize::from(self.model.time.is_some()));
        sheet.time[row] = time.first().copied().unwrap_or(0.0);
        for (&column, &value) in self.input_columns.iter().zip(inputs) {
            sheet.columns[column][row] = value;
        }
    }

    /// Refuses a stage that reads a first measurement which was not given.
    fn check_firsts(&self, stage: &Stage) -> Result<()> {
        for feed in &stage.feeds {
            if let Feed::Column(column) = *feed
                && let Column::First { output, .. } = self.model.columns[column]
                && !self.data.sheet.columns[column][0].is_finite()
            {
                let name = &self.model.outputs[output].name;
                return Err(Error::new(format!("`first({name})` has no finite value"))
                    .help("pass it to `start`"));
            }
        }
        Ok(())
    }
}

/// The label that was chosen for each grouping, or one that no fit knows.
fn chosen_labels<'g>(model: &Model, fit: &Fit, groups: &[(&str, &'g str)]) -> Result<Vec<&'g str>> {
    let groupings = groupings(model);
    let columns = groupings.iter().map(|per| match per {
        Per::Column(column) => column,
        Per::Experiment => model.settings.experiment.as_deref().unwrap_or("experiment"),
    });
    let mut labels = vec!["\0"; groupings.len()];
    for &(column, label) in groups {
        let mut places = (0..).zip(columns.clone()).filter(|(_, own)| *own == column).peekable();
        if places.peek().is_none() {
            let unknown =
                Error::new(format!("no parameter has a value for each {}", quoted(column)));
            return Err(unknown.suggest(column, columns));
        }
        for (place, _) in places {
            let members =
                model.parameters.iter().filter(|it| it.per.as_ref() == Some(groupings[place]));
            let tensor = members.filter_map(|member| fit.parameters.get(&member.name)).take(1);
            let known =
                tensor.flat_map(|tensor| tensor.groups.iter().flatten().map(String::as_str));
            if known.clone().all(|known| known != label) {
                let unknown =
                    format!("the fit has no group {} in {}", quoted(label), quoted(column));
                return Err(Error::new(unknown).suggest(label, known));
            }
            labels[place] = label;
        }
    }
    Ok(labels)
}

impl<T: Real> OneRow<T> {
    pub fn new(
        typed: Typed<T>,
        model: &Arc<Model>,
        fit: &Fit,
        groups: &[(&str, &str)],
    ) -> Result<Self> {
        let (program, states) = (&model.program, model.states.len());
        let rows = program.predict.stride;
        let labels = chosen_labels(model, fit, groups)?;
        let sheet = Sheet {
            time: vec![0.0; rows].into(),
            groups: labels.into_iter().map(|label| Labels::uniform(label, rows)).collect(),
            ..Sheet::of_columns(vec![vec![f64::NAN; rows]; model.columns.len()], rows)
        };
        let mut engine = typed.bind(Dataset { sheet, ..Dataset::default() })?;
        let values = narrow(&engine.adopt(&fit.parameters, &fit.scales).0);
        let machine = engine.prepared_machine(&values);

        let (names, columns) = (
            Names::new(model, &fit.classes),
            Columns::Inputs { states, columns: model.columns.len() },
        );
        let stages = [&program.predict, &program.predict_one].into_iter().chain(&program.learned);
        let widest = stages.clone().map(|stage| stage.results).fold(states, usize::max);
        let mut identity = Aligned::zeros(columns.room(model, states));
        crate::dynamics::identity(&mut identity, states, columns.width());
        Ok(OneRow {
            frame: Aligned::zeros(stages.map(|stage| stage.frame).fold(0, usize::max) + SLACK),
            motion: Motion::new(model, &columns),
            rows: (0..rows as u32).collect(),
            state: Vec::with_capacity(states),
            results: Vec::with_capacity(widest.max(names.outputs.len())),
            identity,
            derivatives: Aligned::zeros(columns.room(model, program.predict_one.results)),
            by_state: Vec::with_capacity(widest * states),
            jacobians: Jacobians::zeros(model, names.outputs.len()),
            bench: Bench {
                model: model.clone(),
                data: engine.binding.data,
                layout: engine.binding.layout,
                values,
                recall: Recall::default(),
                input_columns: model.input_columns().collect(),
                columns,
            },
            names,
            machine,
        })
    }

    fn take_state(&mut self, state: &[f64]) -> Result<()> {
        if state.len() != self.names.states.len() {
            return Err(Error::new("this model's outputs depend on its state")
                .help("`observe` gives them at a state, and `step` moves that"));
        }
        self.state.clear();
        self.state.extend(state.iter().map(|&value| T::of(value)));
        Ok(())
    }
}

impl<T: Real> Evaluator for OneRow<T> {
    fn names(&self) -> &Names {
        &self.names
    }

    fn constants(&self) -> [Vec<f64>; 2] {
        let Bench { model, data, layout, values, .. } = &self.bench;
        let local = |local| values[layout.local(&data.sheet, local, 0)].f64();
        [widen(&self.machine.shared), (0..model.program.locals).map(local).collect()]
    }

    fn outputs(&mut self, state: &[f64], inputs: &[f64], outputs: &mut [f64]) -> Result<()> {
        self.evaluate_row(state, inputs)?;
        outputs.copy_from_slice(&self.results);
        Ok(())
    }

    fn block_rows(&self) -> usize {
        self.rows.len()
    }

    fn block(&mut self, rows: usize, inputs: &[f64], outputs: &mut [f64]) -> Result<()> {
        self.evaluate_rows(rows, inputs, outputs)
    }

    fn output_jacobians(&mut self, state: &[f64], inputs: &[f64]) -> Result<&Jacobians> {
        self.evaluate_row(state, inputs)?;
        self.differentiate_row();
        self.jacobians.check_finite(&self.names.outputs, &self.names)?;
        Ok(&self.jacobians)
    }

    fn function(&mut self, name: &str, arguments: &[f64]) -> Result<&[f64]> {
        self.evaluate_function(name, arguments)?;
        if !all_finite(&self.results) {
            return Err(Error::new(format!("`{name}` is not a finite number at {arguments:?}")));
        }
        Ok(&self.results)
    }

    fn start(&mut self, inputs: &[f64], first: &[f64]) -> Result<&[f64]> {
        self.begin(inputs, first)?;
        Ok(&self.results)
    }

    fn step(&mut self, state: &mut [f64], inputs: &[f64], duration: f64) -> Result<()> {
        self.advance(state, inputs, duration, false).map(drop)
    }

    fn step_with_jacobians(
        &mut self,
        state: &mut [f64],
        inputs: &[f64],
        duration: f64,
    ) -> Result<&Jacobians> {
        self.advance(state, inputs, duration, true)
    }
}
