//! Data in the form that a model's functions read.

use std::ops::Range;

use oracle_abi::{Column, Model, Per};

use super::Labels;
use super::Origin;
use super::series::Series;
use crate::Error;
use crate::error::quoted;

/// Points with their numbers: the rows of the data, or the points of another domain.
#[derive(Clone, Default)]
pub struct Sheet {
    pub columns: Vec<Series>,
    /// Empty if the model has no time.
    pub time: Series,
    /// Whether the objective and the metrics count each point.
    pub counted: Vec<bool>,
    /// One for each of the model's [`groupings`].
    pub groups: Vec<Labels>,
}

/// In a dynamic model, the rows of each experiment are together and in order of time.
#[derive(Clone, Default)]
pub struct Dataset {
    pub sheet: Sheet,
    pub origin: Origin,
    pub lines: Vec<u32>,
    pub experiments: Labels,
    /// Whether a column names the experiments.
    pub named: bool,
    /// How many rows precede each row in its experiment.
    pub ranks: Vec<u32>,
    /// What its timestamps count from, where that is one moment for all rows.
    pub epoch: Option<f64>,
}

/// The distinct `per`s of a model.
pub fn groupings(model: &Model) -> Vec<&Per> {
    let mut groupings = Vec::new();
    for per in model.parameters.iter().filter_map(|parameter| parameter.per.as_ref()) {
        if !groupings.contains(&per) {
            groupings.push(per);
        }
    }
    groupings
}

fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    if values.is_empty() {
        Vec::new()
    } else {
        rows.iter().map(|&row| values[row as usize]).collect()
    }
}

impl Sheet {
    fn select(&self, rows: &[u32], labels: impl Fn(&Labels) -> Labels) -> Sheet {
        Sheet {
            columns: self.columns.iter().map(|column| pick(column, rows).into()).collect(),
            time: pick(&self.time, rows).into(),
            counted: pick(&self.counted, rows),
            groups: self.groups.iter().map(labels).collect(),
        }
    }

    /// At most this many of its points, evenly spread. The groups keep their numbers.
    pub fn thinned(&self, most: usize) -> Sheet {
        let rows: Vec<u32> =
            (0..self.len() as u32).step_by(self.len().div_ceil(most).max(1)).collect();
        self.select(&rows, |labels| Labels {
            names: labels.names.clone(),
            codes: pick(&labels.codes, &rows),
        })
    }

    /// Points that all count, and have nothing but these columns.
    pub fn of_columns(columns: Vec<Vec<f64>>, points: usize) -> Sheet {
        Sheet {
            columns: columns.into_iter().map(Series::from).collect(),
            counted: vec![true; points],
            ..Sheet::default()
        }
    }

    pub fn len(&self) -> usize {
        self.counted.len()
    }

    /// Whether a point counts, and has a value in each of `columns`.
    pub fn has(&self, point: usize, columns: &[usize]) -> bool {
        self.counted[point] && columns.iter().all(|&column| !self.columns[column][point].is_nan())
    }

    /// A column's values at the points that count and have one.
    pub fn present(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        let counted = self.columns[column].iter().zip(&self.counted);
        counted.filter(|(value, counted)| **counted && !value.is_nan()).map(|(&value, _)| value)
    }
}

impl Dataset {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// The stretches of rows that belong to one experiment.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let lengths = self.experiments.codes.chunk_by(|a, b| a == b).map(<[u32]>::len);
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
    }

    /// These rows, in this order.
    pub fn select(&self, rows: &[u32]) -> Dataset {
        Dataset {
            sheet: self.sheet.select(rows, |labels| labels.select(rows)),
            origin: self.origin.clone(),
            lines: pick(&self.lines, rows),
            experiments: self.experiments.select(rows),
            named: self.named,
            epoch: self.epoch,
            ranks: pick(&self.ranks, rows),
        }
    }

    /// The same, without a copy if they are all rows in their order.
    pub fn into_selection(self, rows: &[u32]) -> Dataset {
        if rows.len() == self.len() && rows.is_sorted() { self } else { self.select(rows) }
    }

    /// The rows that are `wanted`. A simulation also needs those before them, without their measurements.
    pub fn subset(&self, model: &Model, wanted: impl Fn(usize) -> bool) -> Dataset {
        if (0..self.len()).all(&wanted) {
            return self.clone();
        }
        if model.states.is_empty() {
            return self.select(&self.rows_where(wanted));
        }
        let up_to_last = |run: Range<usize>| {
            run.start as u32
                ..run
                    .clone()
                    .rfind(|&row| wanted(row) && self.sheet.counted[row])
                    .map_or(0, |last| last as u32 + 1)
        };
        let rows: Vec<u32> = self.runs().into_iter().flat_map(up_to_last).collect();
        let mut subset = self.select(&rows);
        for place in (0..rows.len()).filter(|&place| !wanted(rows[place] as usize)) {
            subset.sheet.counted[place] = false;
            let columns = model.columns.iter().zip(&mut subset.sheet.columns);
            columns
                .filter(|(kind, _)| matches!(kind, Column::Observed { .. }))
                .for_each(|(_, column)| column[place] = f64::NAN);
        }
        subset
    }

    /// CRC-32 of its numbers, and of which rows share a label.
    pub fn checksum(&self) -> u32 {
        let mut checksum = crc32fast::Hasher::new();
        for numbers in self
            .sheet
            .columns
            .iter()
            .chain([&self.sheet.time])
            .flat_map(|column| column.chunks(1024))
        {
            checksum.update(
                numbers
                    .iter()
                    .map(|number| number.to_le_bytes())
                    .collect::<Vec<_>>()
                    .as_flattened(),
            );
        }
        for labels in self.sheet.groups.iter().chain([&self.experiments]) {
            labels.codes.chunks(1024).for_each(|codes| {
                checksum.update(
                    codes.iter().map(|code| code.to_le_bytes()).collect::<Vec<_>>().as_flattened(),
                )
            });
        }
        checksum.finalize()
    }

    pub fn rows_where(&self, keep: impl Fn(usize) -> bool) -> Vec<u32> {
        (0..self.len()).filter(|&row| keep(row)).map(|row| row as u32).collect()
    }

    /// An error that names a row's line and experiment.
    pub fn fault(&self, row: usize, message: impl std::fmt::Display) -> Error {
        match self.named {
            true => self.origin.fault(
                self.lines[row],
                format!("in experiment {}, {message}", quoted(self.experiments.of(row))),
            ),
            false => self.origin.fault(self.lines[row], message),
        }
    }
}
