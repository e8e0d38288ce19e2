//! The data of a search, read for each candidate and divided once for all.

use std::sync::Arc;

use oracle_abi::Model;

use crate::api::in_precision;
use crate::data::{Dataset, Division, Part, Purpose, load, load_lines};
use crate::train::Stream;
use crate::{Classes, Error, Executable, Init, Model as _, Real, Result, Table, Typed};

pub struct Study {
    pub candidates: Vec<Executable>,
    /// For each candidate: the data, and the test rows that came apart from it.
    sets: Vec<Arc<(Dataset, Option<Dataset>)>>,
    pub division: Division,
    pub classes: Classes,
    pub init: Option<Init>,
    pub notes: Vec<String>,
}

/// The rows of a table that `rows` keeps, and for each whether `test` holds.
pub fn read<T: Real>(
    typed: Typed<T>,
    table: &Table,
    purpose: Purpose,
    classes: &mut Classes,
    notes: &mut Vec<String>,
) -> Result<(Dataset, Option<Vec<bool>>)> {
    let (model, mut loaded) = (typed.model, load(typed.model, table, purpose, classes)?);
    let holds = |stage: &oracle_abi::Stage, data: &Dataset| -> Result<Vec<bool>> {
        let mut engine = typed.bind(data.select(&[0]))?;
        let values = vec![T::ZERO; engine.binding.layout.length];
        Ok(engine.evaluate(stage, Some(&data.sheet), &values, &[])[0]
            .iter()
            .map(|&value| value != 0.0)
            .collect())
    };
    let [rows, test] = &model.program.filters;
    if let Some(rows) = rows {
        let is_kept = holds(rows, &loaded.data)?;
        let mut lines: Vec<u32> = loaded
            .data
            .lines
            .iter()
            .zip(is_kept)
            .filter_map(|(&line, is_kept)| is_kept.then_some(line))
            .collect();
        if lines.is_empty() {
            return Err(Error::new(format!("no row of {} meets `rows`", loaded.data.origin.name)));
        }
        lines.sort_unstable();
        notes.extend(loaded.left_out.take());
        notes.push(format!(
            "{}: `rows` keeps {} of {} rows",
            loaded.data.origin.name,
            lines.len(),
            loaded.data.len()
        ));
        loaded = load_lines(model, table, purpose, classes, Some(&lines))?;
    }
    notes.append(&mut loaded.notes);
    let tested = test.as_ref().map(|test| holds(test, &loaded.data)).transpose()?;
    Ok((loaded.data, tested))
}

impl Study {
    pub fn new(
        mut candidates: Vec<Executable>,
        table: &Table,
        test: Option<&Table>,
        init: Option<Init>,
    ) -> Result<Study> {
        let (mut classes, mut notes) = (Classes::new(), Vec::new());
        let (mut sets, mut known) =
            (Vec::new(), Vec::<(String, Arc<(Dataset, Option<Dataset>)>)>::new());
        let lead =
            candidates.iter().position(|it| !it.description().states.is_empty()).unwrap_or(0);
        let mut division = None;
        for (place, candidate) in candidates.iter_mut().enumerate() {
            let reading = reading(candidate.description());
            if let Some((_, set)) =
                known.iter().find(|(own, _)| *own == reading).filter(|_| place != lead)
            {
                candidate.settings_mut().epoch = set.0.epoch;
                sets.push(set.clone());
                continue;
            }
            let mut own = Vec::new();
            let mut read_one = |candidate: &Executable, table, purpose| in_precision!(candidate, typed => read(typed, table, purpose, &mut classes, &mut own));
            let (data, tested) = read_one(candidate, table, Purpose::Training)?;
            candidate.settings_mut().epoch = data.epoch;
            let apart = test
                .map(|test| read_one(candidate, test, Purpose::Testing))
                .transpose()?
                .map(|(data, _)| data);
            let model = candidate.description();
            if place == lead {
                own.extend(unused_measurements(model, &data)?);
                own.extend(
                    tested
                        .as_ref()
                        .is_some_and(|tested| !tested.contains(&true))
                        .then(|| "no row meets `test`".into()),
                );
                own.extend((tested.is_some() && test.is_some()).then(|| "the file of test rows takes the place of those that meet `test`, which are not used".into()));
                let tested = tested.or_else(|| test.map(|_| vec![false; data.len()]));
                let found = Division::new(
                    model,
                    &data,
                    tested,
                    &mut Stream::Split.random(model.settings.seed),
                );
                notes = [own, found.notes.clone()].concat();
                division = Some(found);
            }
            sets.push(Arc::new((data, apart)));
            known.push((reading, sets[place].clone()));
        }
        Ok(Study {
            candidates,
            sets,
            division: division.expect("one candidate leads"),
            classes,
            init,
            notes,
        })
    }

    pub fn forget_test(&mut self) {
        self.sets.iter_mut().for_each(|set| Arc::make_mut(set).1 = None);
    }

    pub fn whole(&self, candidate: usize) -> &Dataset {
        &self.sets[candidate].0
    }

    pub fn rows(&self, candidate: usize, wanted: impl Fn(Part) -> bool) -> Option<Dataset> {
        self.division.select(
            self.candidates[candidate].description(),
            self.whole(candidate),
            wanted,
        )
    }

    /// What trains, in a fold or in the end.
    pub fn train(&self, candidate: usize, fold: Option<u32>) -> Result<Dataset> {
        self.train_without(candidate, fold, |_| false)
    }

    pub fn train_without(
        &self,
        candidate: usize,
        fold: Option<u32>,
        is_spared: impl Fn(Part) -> bool,
    ) -> Result<Dataset> {
        let trains = |part| {
            part == Part::Train
                || matches!(part, Part::Fold(own) if Some(own) != fold) && !is_spared(part)
        };
        self.rows(candidate, trains).ok_or_else(|| {
            let none = Error::new(format!(
                "{} has no measurement to train on",
                self.whole(candidate).origin.name
            ));
            none.help(if self.candidates[candidate].description().settings.washout > 0 {
                "`washout` may leave out every row"
            } else {
                "`test` holds in every row"
            })
        })
    }

    pub fn validation(&self, candidate: usize, fold: Option<u32>) -> Option<Dataset> {
        self.rows(candidate, |part| part == fold.map_or(Part::Validation, Part::Fold))
    }

    pub fn test(&self, candidate: usize) -> Option<Dataset> {
        self.sets[candidate].1.clone().or_else(|| self.rows(candidate, |part| part == Part::Test))
    }
}

/// All that decides what a model makes of a table.
fn reading(model: &Model) -> String {
    let (settings, is_fitted) = (
        &model.settings,
        model.program.terms.iter().flat_map(|term| &term.cells).collect::<Vec<_>>(),
    );
    let groupings = crate::data::groupings(model);
    format!(
        "{:?}",
        (
            &model.columns,
            &model.inputs,
            &model.time,
            model.states.is_empty(),
            groupings,
            is_fitted,
            settings.washout,
            &settings.experiment
        )
    )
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
