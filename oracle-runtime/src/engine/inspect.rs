//! Values row by row: for predictions, for scaling, and to say where an evaluation fails.

use oracle_abi::{Points as Kind, Stage};

use super::{Engine, Machine};
use crate::data::Sheet;
use crate::dynamics::{Cause, Failure};
use crate::process::Fault;
use crate::real::widen;
use crate::roots::no_root;
use crate::{Error, Real, Result, Values};

impl<T: Real> Engine<'_, T> {
    pub fn explain(&self, failure: Failure) -> Error {
        failure.explain(self.binding.model, &self.binding.data)
    }

    /// Takes a fit's scales. Returns its values, and the places of the groups that it does not know.
    pub fn adopt(&mut self, parameters: &Values, scales: &Values) -> (Vec<f64>, Vec<usize>) {
        self.set_scales(&scales.to_scales(self.binding.model));
        self.take_posteriors(scales);
        let mut values = vec![0.0; self.binding.layout.length];
        let unseen = parameters.write(&self.binding, &mut values);
        (values, unseen)
    }

    /// A machine of its own with the shared values at these parameters, also as its twin.
    pub fn prepared_machine(&mut self, values: &[T]) -> Machine<T> {
        self.prepare(values);
        let mut machine = self.crew.machine();
        machine.follow(self.machine());
        machine.once(self.binding.model.program.once.pack, &mut []);
        machine.twin.copy_from(&machine.shared);
        machine
    }

    /// The state at each row, one row after the other. Empty for a static model.
    pub fn states(&mut self, values: &[T]) -> std::result::Result<Vec<T>, Failure> {
        let mut states = Vec::new();
        if !self.binding.timelines.is_empty() {
            self.prepare(values);
            let (scene, worker) = (self.binding.scene(values), &mut self.crew.workers[0]);
            worker.simulate(&scene, &self.binding.units, false, |stepper, _, _| {
                states.extend(&stepper.states)
            })?;
        }
        Ok(states)
    }

    /// Each result of a stage at each point of a sheet; by default, of the data.
    pub fn evaluate(
        &mut self,
        stage: &Stage,
        sheet: Option<&Sheet>,
        values: &[T],
        states: &[T],
    ) -> Vec<Vec<f64>> {
        self.prepare(values);
        let (scene, worker) = (self.binding.scene(values), &mut self.crew.workers[0]);
        worker.columns(stage, &scene, sheet.unwrap_or(&scene.data.sheet), states)
    }

    /// The sum of the squares of a static stage's results, and its slope in each shared parameter.
    pub fn squares_of(&mut self, stage: &Stage, values: &[T]) -> (f64, Vec<f64>) {
        let (columns, program) =
            (self.evaluate(stage, None, values, &[]), &self.binding.model.program);
        let (gradient, rows) =
            (&mut self.tallies[0].gradient, self.binding.data.rows_where(|_| true));
        gradient.sums[..program.shared.totals.end].fill(T::ZERO);
        self.crew.workers[0].pull_rows(
            stage,
            &self.binding.scene(values),
            &rows,
            |result, row| 2.0 * columns[result][row],
            gradient,
        );
        self.pull(values);
        let slopes = widen(&self.tallies[0].gradient.sums[..program.shared.parameters]);
        (columns.iter().flatten().map(|value| value * value).sum(), slopes)
    }

    /// The outputs and the shown quantities at each row.
    pub fn predict(&mut self, values: &[T]) -> Result<Vec<Vec<f64>>> {
        let states = self.states(values).map_err(|failure| self.explain(failure))?;
        self.predict_at(values, &states)
    }

    /// The same, given the states.
    pub fn predict_at(&mut self, values: &[T], states: &[T]) -> Result<Vec<Vec<f64>>> {
        let columns = self.evaluate(&self.binding.model.program.predict, None, values, states);
        let fails = |row: usize| columns.iter().any(|column| !column[row].is_finite());
        self.check_roots(values, states, fails).map(|()| columns)
    }

    /// Refuses the first row that `fails` and in which an unknown has no root.
    fn check_roots(
        &mut self,
        values: &[T],
        states: &[T],
        fails: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let model = self.binding.model;
        let rows = if model.unknowns.is_empty() {
            Vec::new()
        } else {
            self.binding.data.rows_where(fails)
        };
        if rows.is_empty() {
            return Ok(());
        }
        let (roots, data) =
            (self.evaluate(&model.program.unknowns, None, values, states), &self.binding.data);
        let rootless = |row: usize| {
            let lacks = |&unknown: &usize| {
                !roots[unknown][row].is_finite()
                    && model.unknowns[unknown]
                        .needs
                        .iter()
                        .all(|&column| !data.sheet.columns[column][row].is_nan())
            };
            let error = no_root(model, (0..roots.len()).find(lacks)?, "");
            Some(Error { help: error.help, ..data.fault(row, error.message) })
        };
        rows.into_iter().find_map(|row| rootless(row as usize)).map_or(Ok(()), Err)
    }

    /// The objective and its gradient, or an error that says where either is not finite.
    pub fn checked_gradient(&mut self, values: &[T]) -> Result<(f64, Vec<T>)> {
        let is_static = self.binding.model.states.is_empty();
        let objective = self.gradient(values, None).or_else(|failure| {
            if let Cause::Process(_, Fault::NotFinite(row)) = failure.cause {
                let states = self.states(values).unwrap_or_default();
                self.check_roots(values, &states, |other| {
                    other == row && (!states.is_empty() || is_static)
                })?;
            }
            Err(self.explain(failure))
        })?;
        let gradient = self.slopes()[..values.len()].to_vec();
        if !objective.is_finite() {
            return Err(self.locate_fault(values, objective)?);
        }
        let (model, sheet) = (self.binding.model, &self.binding.data.sheet);
        for parameter in &model.parameters {
            let places = self
                .binding
                .layout
                .places(parameter, sheet)
                .into_iter()
                .flat_map(|(_, places)| places);
            if let Some(place) =
                places.into_iter().find(|&place| !gradient[place].f64().is_finite())
            {
                let (name, value) = (&parameter.name, values[place]);
                return Err(Error::new(format!(
                    "the objective has no finite slope in `{name}` at {value}"
                ))
.help(match model.unknowns.is_empty() {
true => "a root or a power has none at 0; start a little away from there",
false => "the equations may not fix their unknowns in some row, as when two say the same; or a root or a power may be at 0",
}));
            }
        }
        Ok((objective, gradient))
    }

    fn locate_fault(&mut self, values: &[T], objective: f64) -> Result<Error> {
        let model = self.binding.model;
        let help = "look for a division by 0, an overflow, or the logarithm, root or power of a negative number";
        let states = self.states(values).map_err(|failure| self.explain(failure))?;
        for (place, domain) in model.program.domains.iter().enumerate() {
            let sheet = self.binding.extents[place].points(&self.binding, None).0.clone();
            let terms = self.evaluate(&domain.stage, Some(&sheet), values, &states);
            let Some(point) =
                (0..sheet.len()).find(|&point| terms.iter().any(|term| !term[point].is_finite()))
            else {
                continue;
            };
            if let Kind::Box(_) = domain.points {
                let at = sheet
                    .columns
                    .iter()
                    .map(|axis| (axis[point] as f32).to_string())
                    .collect::<Vec<_>>()
                    .join(", ");
                return Ok(Error::new(format!(
                    "a mean over a box is not a finite number at the point ({at})"
                ))
                .help(help));
            }
            if domain.points == Kind::Rows {
                self.check_roots(values, &states, |row| row == point)?;
                let predictions = self.evaluate(&model.program.predict, None, values, &states);
                let names = model
                    .outputs
                    .iter()
                    .flat_map(|output| std::iter::repeat_n(&output.name, output.width));
                let message =
                    match names.zip(&predictions).find(|(_, column)| !column[point].is_finite()) {
                        Some((name, column)) => format!("the output `{name}` is {}", column[point]),
                        None => "a term of the objective is not a finite number".into(),
                    };
                return Ok(self.binding.data.fault(point, message).help(help));
            }
        }
        Ok(Error::new(format!(
            "the objective is {objective}, though every row's part of it is finite"
        ))
        .help(help))
    }
}
