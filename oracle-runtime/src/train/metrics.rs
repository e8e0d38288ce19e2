//! How well each output matches its measurements.

use oracle_abi::{Model, Output};

use super::moments;
use crate::data::Sheet;
use crate::predict::{most_likely, probabilities};
use crate::{Metric, Scores, Values};

/// For each output that has a measurement. `predictions` lists the outputs' columns.
pub fn of(model: &Model, sheet: &Sheet, mut predictions: &[Vec<f64>]) -> Vec<Metric> {
    let metric = |output: &Output| {
        let own = predictions.split_off(..output.width).expect("each output has its columns");
        let columns = output.observed..output.observed + output.width;
        let rows: Vec<usize> = (0..sheet.len())
            .filter(|&row| columns.clone().any(|column| sheet.has(row, &[column])))
            .collect();
        let scores = if output.class {
            accuracy(output, sheet, own, &rows)
        } else {
            errors(output, sheet, own)
        };
        (!rows.is_empty()).then(|| Metric { output: output.name.clone(), rows: rows.len(), scores })
    };
    model.outputs.iter().filter_map(metric).collect()
}

fn accuracy(output: &Output, sheet: &Sheet, logits: &[Vec<f64>], rows: &[usize]) -> Scores {
    let is_right = |&&row: &&usize| {
        most_likely(logits, row)
            .is_some_and(|class| sheet.columns[output.observed + class][row] == 1.0)
    };
    Scores::Classes { accuracy: rows.iter().filter(is_right).count() as f64 / rows.len() as f64 }
}

/// A vector's cells are pooled, each column around its own mean.
fn errors(output: &Output, sheet: &Sheet, predictions: &[Vec<f64>]) -> Scores {
    let (mut cells, mut squares, mut distances, mut variation) = (0.0, 0.0, 0.0, 0.0);
    for (column, predicted) in (output.observed..).zip(predictions) {
        let (mean, _) = moments(sheet.present(column)).unwrap_or_default();
        for row in (0..sheet.len()).filter(|&row| sheet.has(row, &[column])) {
            let measured = sheet.columns[column][row];
            cells += 1.0;
            squares += (predicted[row] - measured).powi(2);
            distances += (predicted[row] - measured).abs();
            variation += (measured - mean).powi(2);
        }
    }
    let finite = |score: f64| score.is_finite().then_some(score);
    Scores::Numbers {
        rmse: finite((squares / cells).sqrt()),
        mae: finite(distances / cells),
        r2: finite(1.0 - squares / variation),
    }
}

/// The default objective, from predictions: each output's mean square over its variance, or its cross entropy.
pub fn standard_loss(
    model: &Model,
    sheet: &Sheet,
    mut predictions: &[Vec<f64>],
    scales: &Values,
) -> f64 {
    let loss = |output: &Output| {
        let own = predictions.split_off(..output.width).expect("each output has its columns");
        let weights = &scales[format!("{}.weight", output.name).as_str()].numbers;
        let cell = |element: usize, row: usize| match sheet.columns[output.observed + element][row]
        {
            _ if !sheet.has(row, &[output.observed + element]) => None,
            measured if output.class => {
                (measured == 1.0).then(|| -probabilities(own, row)[element].ln())
            }
            measured => Some(weights[element] * (own[element][row] - measured).powi(2)),
        };
        let cells = (0..output.observed_width())
            .flat_map(|element| (0..sheet.len()).filter_map(move |row| cell(element, row)));
        let (sum, count) = cells.fold((0.0, 0.0), |(sum, count), loss| (sum + loss, count + 1.0));
        sum / f64::max(count, 1.0)
    };
    Some(model.outputs.iter().map(loss).sum())
        .filter(|loss: &f64| !loss.is_nan())
        .unwrap_or(f64::INFINITY)
}
