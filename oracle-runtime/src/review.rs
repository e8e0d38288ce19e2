//! A fit beside the data that it was trained on, for reports and profiles.

use oracle_abi::{Column, Model};

use crate::coordinate::Study;
use crate::data::{Dataset, Part};
use crate::predict::mean_of;
use crate::train::Unseen;
use crate::{Error, Executable, Fit, Real, Result, Table, Typed};

/// The rows of one part. A dynamic model's also hold the rows before them, which do not count.
pub struct Rows {
    /// "train", "validation" or "test".
    pub part: &'static str,
    pub experiments: Vec<String>,
    /// Each row's place among those.
    pub codes: Vec<u32>,
    pub counted: Vec<bool>,
    /// The time, the only input, or else the row's number in its experiment.
    pub abscissa: Vec<f64>,
    /// For each output, its columns.
    pub measured: Vec<Vec<Vec<f64>>>,
    pub predicted: Vec<Vec<Vec<f64>>>,
}

/// The data as training divided it, if it is the same.
pub fn study(
    executable: &Executable,
    fit: &Fit,
    table: &Table,
    test: Option<&Table>,
) -> Result<Study> {
    let mut executable = executable.clone();
    let checksum = fit.simulation.apply_training(crate::Model::settings_mut(&mut executable));
    // Whether there was a file of test rows decides the shares.
    for test in [test, test.xor(Some(table))] {
        let mut study = Study::new(vec![executable.clone()], table, test, None)?;
        if checksum.is_none_or(|checksum| {
            study.train(0, None).is_ok_and(|train| train.checksum() == checksum)
        }) {
            if test.is_some_and(|test| std::ptr::eq(test, table)) {
                study.forget_test();
            }
            return Ok(study);
        }
    }
    Err(Error::new(format!("{} is not the data that this fit was trained on", table.name())))
}

pub fn rows<T: Real>(typed: Typed<T>, fit: &Fit, study: &Study) -> Result<Vec<Rows>> {
    let train = study.train(0, None)?;
    let seen = train.experiments.names.clone();
    let parts = [
        ("train", Some(train)),
        ("validation", study.rows(0, |part| part == Part::Validation)),
        ("test", study.test(0)),
    ];
    let of_part = |(part, data): (&'static str, Option<Dataset>)| {
        let mut unseen = Unseen::new(typed, data?, Some(&seen)).ok()?;
        let predictions = mean_of(typed.model, &fit.voters(), |parameters, scales| {
            unseen.predict(parameters, scales)
        })
        .ok()?;
        Some(Rows::new(
            typed.model,
            part,
            std::mem::take(&mut unseen.engine.binding.data),
            predictions.mean,
        ))
    };
    Ok(parts.into_iter().filter_map(of_part).collect())
}

impl Rows {
    fn new(
        model: &Model,
        part: &'static str,
        mut data: Dataset,
        predictions: Vec<Vec<f64>>,
    ) -> Rows {
        let (mut predictions, columns) = (predictions.into_iter(), &mut data.sheet.columns);
        let measured = |output: &oracle_abi::Output| {
            columns[output.observed..][..output.observed_width()]
                .iter_mut()
                .map(|column| std::mem::take(column).into())
                .collect()
        };
        let measured = model.outputs.iter().map(measured).collect();
        let abscissa = match (&model.time, Rows::only_input(model)) {
            (Some(_), _) => data.sheet.time.into(),
            (_, Some(column)) => std::mem::take(&mut columns[column]).into(),
            _ => data.ranks.iter().map(|&rank| rank.into()).collect(),
        };
        let predicted = model
            .outputs
            .iter()
            .map(|output| predictions.by_ref().take(output.width).collect())
            .collect();
        Rows {
            part,
            experiments: data.experiments.names,
            codes: data.experiments.codes,
            counted: data.sheet.counted,
            abscissa,
            measured,
            predicted,
        }
    }

    /// The class that a classifier predicts in a row.
    pub fn class(&self, output: usize, row: usize) -> Option<usize> {
        crate::predict::most_likely(&self.predicted[output], row)
    }

    /// The column of a static model that reads no other.
    pub fn only_input(model: &Model) -> Option<usize> {
        let is_read = |&column: &usize| matches!(model.columns[column], Column::Input { input, .. } if model.inputs[input].predicts);
        let mut columns = model.input_columns().filter(is_read);
        columns.next().filter(|_| columns.next().is_none() && model.states.is_empty())
    }
}
