//! Data that a model can read, but perhaps not as its author means.

use std::ops::Range;

use oracle_abi::{Column, InputKind, Model};

use super::Dataset;
use crate::error::rounded;

/// The name of the scale that holds the [`spacing`] in training.
pub const SPACING: &str = "time.spacing";
/// A measurement is late after this share of its experiment.
const LATE: f64 = 0.02;
/// So many rows without a value are an outage, if most rows have one.
const OUTAGE: usize = 20;
/// A step of so many usual ones is a hole.
const HOLE: f64 = 5.0;

/// For rows that are in order, and whose gaps are not yet filled.
pub fn notes(model: &Model, data: &Dataset) -> Vec<String> {
    let of_column = |(place, column): (usize, &Column)| match *column {
        Column::First { output, element: 0 } => late_start(model, data, output),
        Column::Input { input, lag: 0, element: 0 } if !model.states.is_empty() => {
            outage(model, data, input, place)
        }
        _ => None,
    };
    let found = model.columns.iter().enumerate().filter_map(of_column).chain(hole(model, data));
    found.map(|(row, what)| data.fault(row, what).message).collect()
}

fn late_start(model: &Model, data: &Dataset, output: usize) -> Option<(usize, String)> {
    let (output, times) = (&model.outputs[output], &data.sheet.time);
    let late = |run: Range<usize>| {
        let row = run.clone().find(|&row| !data.sheet.columns[output.observed][row].is_nan())?;
        let (start, end) = (*times.get(run.start)?, times[run.end - 1]);
        (times[row] - start > LATE * (end - start)).then_some((row, times[row] - start))
    };
    let (row, delay) = data.runs().into_iter().find_map(late)?;
    Some((
        row,
        format!(
            "`first({})` is a measurement from {} after the start",
            output.name,
            rounded(delay)
        ),
    ))
}

fn outage(model: &Model, data: &Dataset, input: usize, column: usize) -> Option<(usize, String)> {
    let (input, values) = (&model.inputs[input], &data.sheet.columns[column]);
    let missing = values.iter().filter(|value| value.is_nan()).count();
    if input.kind == InputKind::Impulse || missing < OUTAGE || 2 * missing > values.len() {
        return None;
    }
    let stretches = data
        .runs()
        .into_iter()
        .flat_map(|run| values[run].chunk_by(|a, b| a.is_nan() == b.is_nan()));
    let placed =
        stretches.scan(0, |end, cells| Some((std::mem::replace(end, *end + cells.len()), cells)));
    let (row, cells) =
        placed.filter(|(_, cells)| cells[0].is_nan()).max_by_key(|(_, cells)| cells.len())?;
    (cells.len() >= OUTAGE).then(|| {
        (
            row,
            format!(
                "the input `{}` has no value in {} rows, which are filled in",
                input.name,
                cells.len()
            ),
        )
    })
}

fn hole(model: &Model, data: &Dataset) -> Option<(usize, String)> {
    let usual = spacing(model, data)?;
    let (row, step) = steps(data).find(|&(_, step)| step > HOLE * usual)?;
    Some((
        row,
        format!(
            "time moves on by {}, and elsewhere by {}; `lag` and recurrent layers count rows",
            rounded(step),
            rounded(usual)
        ),
    ))
}

/// Each row that follows another of its experiment, with the time between them.
fn steps(data: &Dataset) -> impl Iterator<Item = (usize, f64)> {
    let (times, codes) = (&data.sheet.time, &data.experiments.codes);
    (1..times.len())
        .filter(|&row| codes[row] == codes[row - 1])
        .map(|row| (row, (times[row] - times[row - 1]).abs()))
}

/// The median time between rows, for a model that counts them.
pub fn spacing(model: &Model, data: &Dataset) -> Option<f64> {
    let counts_rows = model.has_lags() || model.states.iter().any(|state| state.is_recurrent);
    let mut steps: Vec<f64> =
        steps(data).take_while(|_| counts_rows).map(|(_, step)| step).collect();
    let middle = steps.len().checked_sub(1)? / 2;
    Some(*steps.select_nth_unstable_by(middle, f64::total_cmp).1).filter(|step| step.is_normal())
}

/// Says if the rows lie further apart, or closer, than those of training.
pub fn other_spacing(model: &Model, data: &Dataset, trained: f64) -> Option<String> {
    let own = spacing(model, data).filter(|own| !(0.8..1.25).contains(&(own / trained)))?;
    Some(format!(
        "{}: rows are {} apart, and were {} in training; `lag` and recurrent layers count rows, so resample the data",
        data.origin.name,
        rounded(own),
        rounded(trained)
    ))
}
