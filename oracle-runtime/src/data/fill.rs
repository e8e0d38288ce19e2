//! Puts rows in order, fills gaps in inputs, and derives the columns that `lag` and `first` read.

use std::ops::Range;

use oracle_abi::{Clock, Column, Feed, Flow, InputKind, Model, Precision};

use super::Dataset;
use crate::kernels::widely;
use crate::real::all_finite;
use crate::{Error, Result};

pub fn column(model: &Model, wanted: Column) -> usize {
    model.columns.iter().position(|column| *column == wanted).expect("the model has this column")
}

fn counts_rows(model: &Model) -> bool {
    match model.time.as_ref().map(|time| &time.clock) {
        Some(clock) => matches!(clock, Clock::Every(_)),
        None => !model.states.is_empty() || model.has_lags(),
    }
}

/// The rows of these sorted lines. Where rows count as time, none may be missing between them.
pub fn keep(model: &Model, data: Dataset, lines: &[u32]) -> Result<Dataset> {
    let rows = data.rows_where(|row| lines.binary_search(&data.lines[row]).is_ok());
    let mut last = vec![None; data.experiments.names.len()];
    for (row, &code) in data.experiments.codes.iter().enumerate().filter(|_| counts_rows(model)) {
        let is_kept = rows.binary_search(&(row as u32)).is_ok();
        if is_kept && last[code as usize] == Some(false) {
            return Err(data
                .fault(row, "`rows` leaves out the row before, and this model counts rows as time")
                .help("to leave out a measurement alone, empty its cell"));
        }
        last[code as usize] = (is_kept || last[code as usize].is_some()).then_some(is_kept);
    }
    Ok(data.into_selection(&rows))
}

/// Where rows count as time, an empty one may be a lost sample or mere spacing. `gaps` are the rows
/// that follow one.
pub fn refuse_gaps(model: &Model, data: &Dataset, gaps: &[usize]) -> Result<()> {
    let counts_rows = counts_rows(model);
    let codes = &data.experiments.codes;
    match gaps.iter().find(|&&row| counts_rows && codes[row - 1] == codes[row]) {
        Some(&row) => Err(data
            .fault(row, "the row before is empty, and this model counts rows as time")
            .help("write `NA` in its cells if it is a sample without values, or else delete it")),
        None => Ok(()),
    }
}

/// In `f32`, times far from 0 are too coarse for an equation to read.
fn refuse_coarse_times(model: &Model, data: &Dataset) -> Result<()> {
    let flow = model.program.dynamics.iter().flat_map(|dynamics| {
        let Flow { start, rates, jump, guards, arrival, .. } = &*dynamics.single;
        [start, &dynamics.switches]
            .into_iter()
            .chain(rates)
            .chain(jump)
            .chain(guards)
            .chain(arrival)
    });
    let mut stages = flow
        .chain([&model.program.predict_one])
        .chain(model.program.domains.iter().map(|domain| &domain.stage));
    if model.precision == Precision::F64 || !stages.any(|stage| stage.feeds.contains(&Feed::Time)) {
        return Ok(());
    }
    for run in data.runs() {
        let times = data.sheet.time[run.clone()].iter().copied();
        let (first, last) =
            (times.clone().fold(f64::INFINITY, f64::min), times.fold(f64::NEG_INFINITY, f64::max));
        let (spacing, grain) = (
            (last - first) / run.len() as f64,
            f64::from(f32::EPSILON) * first.abs().max(last.abs()),
        );
        if spacing > 0.0 && grain > 0.1 * spacing {
            return Err(data
                .fault(
                    run.start,
                    format!("`precision = f32` cannot tell the times near {last} apart"),
                )
                .help("count time from the start of the experiment, or use `f64`"));
        }
    }
    Ok(())
}

/// Adds its doubts to `notes`. Returns the data, and a note on the rows that it has left out.
pub fn complete(
    model: &Model,
    data: Dataset,
    notes: &mut Vec<String>,
) -> Result<(Dataset, Option<String>)> {
    let dynamic = !model.states.is_empty();
    let looks_back =
        |column: &Column| matches!(column, Column::Input { lag: 1.., .. } | Column::First { .. });
    let in_time_order =
        dynamic || model.settings.washout > 0 || model.columns.iter().any(looks_back);
    let mut data = in_order(data, in_time_order)?;
    for run in data.runs() {
        data.ranks.extend(0..run.len() as u32);
    }
    data.sheet.counted =
        data.ranks.iter().map(|&rank| rank as usize >= model.settings.washout).collect();
    if let Some(time) = &model.time {
        if let Clock::Every(period) = time.clock {
            data.sheet.time = data
                .ranks
                .iter()
                .map(|&rank| time.start.unwrap_or(0.0) + f64::from(rank) * period)
                .collect::<Vec<_>>()
                .into();
        }
        if let Some(start) = time.start.filter(|_| dynamic)
            && let Some(row) = data.sheet.time.iter().position(|&time| time < start)
        {
            return Err(data.fault(
                row,
                format!("the time {} is before the start, {start}", data.sheet.time[row]),
            ));
        }
    }
    refuse_coarse_times(model, &data)?;
    notes.extend(super::doubts::notes(model, &data));
    for (place, &column) in model.columns.iter().enumerate() {
        derive(model, &mut data, place, column)?;
    }
    if dynamic { Ok((data, None)) } else { complete_rows(model, data) }
}

/// Brings each experiment's rows together and, if asked, into the order of time.
fn in_order(data: Dataset, by_time: bool) -> Result<Dataset> {
    if !by_time && data.experiments.codes.is_sorted() {
        return Ok(data);
    }
    let mut rows = data.rows_where(|_| true);
    let experiment = |row: &u32| data.experiments.codes[*row as usize];
    rows.sort_by_key(experiment);
    if by_time && !data.sheet.time.is_empty() {
        let time = |row: u32| data.sheet.time[row as usize];
        if let Some(row) = data.sheet.time.iter().position(|time| time.is_nan()) {
            return Err(data.fault(row, "the time is missing"));
        }
        for run in rows.chunk_by_mut(|a, b| experiment(a) == experiment(b)) {
            let rises = run.windows(2).filter(|pair| time(pair[1]) > time(pair[0])).count();
            let falls = run.windows(2).filter(|pair| time(pair[1]) < time(pair[0])).count();
            if rises == 0 && falls > 0 {
                run.reverse();
            } else if let Some(pair) = run.windows(2).find(|pair| {
                (time(pair[1]) < time(pair[0])) == (falls <= rises)
                    && time(pair[1]) != time(pair[0])
            }) {
                let (from, to) = (time(pair[0]), time(pair[1]));
                let turn = if to < from { "steps back" } else { "turns forward" };
                return Err(data.fault(pair[1] as usize, format!("time {turn}, from {from} to {to}"))
                    .help("if a new run starts here, name the column that tells runs apart: `experiment = \"run\";` in `train`"));
            }
        }
    }
    Ok(data.into_selection(&rows))
}

/// Completes a column. Those that it derives from come before it.
fn derive(model: &Model, data: &mut Dataset, place: usize, kind: Column) -> Result<()> {
    let mut values: Vec<f64> = std::mem::take(&mut data.sheet.columns[place]).into();
    match kind {
        Column::Input { input, lag: 0, .. } if !model.states.is_empty() => {
            let input = &model.inputs[input];
            for run in data.runs() {
                if !fill_gaps(
                    &mut values[run.clone()],
                    data.sheet.time.get(run.clone()),
                    input.kind,
                ) {
                    return Err(data.fault(
                        run.start,
                        format!("the input `{}` has no value in any row", input.name),
                    ));
                }
            }
        }
        Column::Input { lag: 0, .. } | Column::Observed { .. } => {}
        Column::Input { input, element, lag } => {
            let now = &data.sheet.columns[column(model, Column::Input { input, element, lag: 0 })];
            values = data
                .ranks
                .iter()
                .enumerate()
                .map(|(row, &rank)| now[row - lag.min(rank as usize)])
                .collect();
        }
        Column::First { output, element } => {
            let output = &model.outputs[output];
            for Range { start, end } in data.runs() {
                let Some(&first) = data.sheet.columns[output.observed + element][start..end]
                    .iter()
                    .find(|value| !value.is_nan())
                else {
                    return Err(data.fault(
                        start,
                        format!(
                            "`first({0})` needs a measurement of `{0}`, and there is none",
                            output.name
                        ),
                    ));
                };
                values.resize(end, first);
            }
        }
    }
    data.sheet.columns[place] = values.into();
    Ok(())
}

/// Fills one experiment's empty cells. Returns whether it had a value to fill them with.
fn fill_gaps(values: &mut [f64], time: Option<&[f64]>, kind: InputKind) -> bool {
    if kind == InputKind::Impulse {
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
    }
    let Some(mut last) = values.iter().position(|value| !value.is_nan()) else { return false };
    let first = values[last];
    values[..last].fill(first);
    for next in last + 1..=values.len() {
        let after = values.get(next).copied();
        if after.is_some_and(f64::is_nan) {
            continue;
        }
        let at = |row: usize| time.map_or(row as f64, |time| time[row]);
        let slope = match after {
            Some(after) if kind == InputKind::Linear && at(next) > at(last) => {
                (after - values[last]) / (at(next) - at(last))
            }
            _ => 0.0,
        };
        for row in last + 1..next {
            values[row] = values[last] + slope * (at(row) - at(last));
        }
        last = next;
    }
    true
}

/// The rows of a static model that have all its inputs, in the order of the file.
fn complete_rows(model: &Model, data: Dataset) -> Result<(Dataset, Option<String>)> {
    let mut complete = vec![true; data.len()];
    let inputs = model
        .columns
        .iter()
        .zip(&data.sheet.columns)
        .filter(|(column, _)| matches!(column, Column::Input { .. }));
    for values in inputs.map(|(_, values)| values).chain([&data.sheet.time]).filter(|values| {
        !widely(
            #[inline(always)]
            || all_finite(values),
        )
    }) {
        complete
            .iter_mut()
            .zip(values.iter())
            .for_each(|(complete, value)| *complete &= !value.is_nan());
    }
    if !complete.contains(&false) && data.lines.is_sorted() {
        return Ok((data, None));
    }
    let [mut kept, mut dropped] =
        [true, false].map(|wanted| data.rows_where(|row| complete[row] == wanted));
    for rows in [&mut kept, &mut dropped] {
        rows.sort_by_key(|&row| data.lines[row as usize]);
    }
    let (name, unit) = (&data.origin.name, data.origin.unit());
    if kept.is_empty() {
        return Err(Error::new(format!("every row of {name} lacks an input")));
    }
    let lines = data.origin.listed(dropped.iter().map(|&row| data.lines[row as usize]));
    let note = match dropped.len() {
        0 => None,
        1 => Some(format!("{name}: {unit} {lines} lacks an input, and is left out")),
        _ => Some(format!("{name}: {unit}s {lines} lack an input, and are left out")),
    };
    Ok((data.into_selection(&kept), note))
}
