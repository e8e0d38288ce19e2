//! The columns that a model asks of a table, cell by cell.

mod plain;

use csv::ByteRecord;
use oracle_abi::Settings;
pub use plain::Lines;
use plain::Use;

use super::Origin;
use super::file::{Complaint, Numbers, Stamps, cell_text};
use super::labels::{Labels, LabelsBuilder};
use crate::error::{listed, quoted};
use crate::{Error, Result};

/// Columns by their places among the headers. One that a file lacks is read as missing.
#[derive(Clone, Default)]
pub struct Wanted {
    pub numbers: Vec<Option<usize>>,
    pub labels: Vec<Option<usize>>,
    /// Which of the numbers may be timestamps.
    pub time: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Times {
    #[default]
    Numbers,
    /// In microseconds.
    Durations,
    /// In microseconds since 1970.
    Stamps,
}

/// The columns that were asked for, and the line of each row.
#[derive(Default)]
pub struct Extract {
    pub lines: Vec<u32>,
    /// The rows that follow an empty one, which was left out.
    pub gaps: Vec<usize>,
    pub numbers: Vec<Vec<f64>>,
    pub labels: Vec<Labels>,
    pub times: Times,
    pub has_decimal_commas: bool,
    /// What was skipped under the headers.
    pub notes: Vec<String>,
}

pub struct Collector<'a> {
    wanted: &'a Wanted,
    headers: &'a [String],
    origin: &'a Origin,
    settings: &'a Settings,
    uses: Vec<Use>,
    numbers: Vec<Numbers>,
    stamps: Option<Stamps>,
    labels: Vec<LabelsBuilder>,
    extract: Extract,
}

impl<'a> Collector<'a> {
    pub fn new(
        wanted: &'a Wanted,
        headers: &'a [String],
        origin: &'a Origin,
        settings: &'a Settings,
    ) -> Self {
        let numbers = wanted.numbers.iter().map(|_| Numbers::new(settings.decimal_comma)).collect();
        let labels = wanted.labels.iter().map(|_| LabelsBuilder::default()).collect();
        Collector {
            wanted,
            uses: plain::uses(wanted, headers.len()),
            headers,
            origin,
            settings,
            numbers,
            stamps: None,
            labels,
            extract: Extract::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.extract.lines.is_empty()
    }

    fn fault(&self, line: u32, place: Option<usize>, (why, help): Complaint) -> Error {
        let header = quoted(place.map_or("", |place| &self.headers[place]));
        Error {
            help: help.map(str::to_owned),
            ..self.origin.fault(line, format!("column {header}: {why}"))
        }
    }

    /// Adds a row whole, or not at all.
    pub fn push(&mut self, record: &ByteRecord, line: u32, follows_gap: bool) -> Result<()> {
        let (rows, cell) = (self.extract.lines.len(), |place: Option<usize>| {
            place.and_then(|place| record.get(place)).unwrap_or_default()
        });
        let is_marked = |cell: &[u8]| {
            self.settings.missing.iter().any(|mark| mark.eq_ignore_ascii_case(&cell_text(cell)))
        };
        let others = (0..self.numbers.len()).filter(|&column| Some(column) != self.wanted.time);
        for column in others.chain(self.wanted.time) {
            let place = self.wanted.numbers[column];
            let pushed = match &mut self.stamps {
                Some(stamps) if Some(column) == self.wanted.time => {
                    stamps.push(&cell_text(cell(place)))
                }
                _ => self.numbers[column]
                    .push(cell(place))
                    .or_else(|why| {
                        if is_marked(cell(place)) {
                            self.numbers[column].push(b"")
                        } else {
                            Err(why)
                        }
                    })
                    .map(drop)
                    .or_else(|why| self.start_stamps(column, cell(place), why)),
            };
            if let Err(why) = pushed {
                self.numbers.iter_mut().for_each(|column| column.truncate(rows));
                return Err(self.fault(line, place, why));
            }
        }
        for (builder, &place) in self.labels.iter_mut().zip(&self.wanted.labels) {
            builder.push(&cell_text(cell(place)));
        }
        // In a file of one column, an empty cell is an empty line.
        let skips_a_line = self.headers.len() == 1
            && self.extract.lines.last().is_some_and(|last| line > last + 1);
        self.extract.gaps.extend(((follows_gap || skips_a_line) && rows > 0).then_some(rows));
        self.extract.lines.push(line);
        Ok(())
    }

    /// A column of time holds timestamps if its first value is one.
    #[cold]
    fn start_stamps(
        &mut self,
        column: usize,
        cell: &[u8],
        why: Complaint,
    ) -> std::result::Result<(), Complaint> {
        if Some(column) != self.wanted.time
            || self.numbers[column].values.iter().any(|value| !value.is_nan())
        {
            return Err(why);
        }
        let mut stamps = Stamps::new(self.extract.lines.len(), self.settings.day_first);
        stamps.push(&cell_text(cell))?;
        self.stamps = Some(stamps);
        self.uses
            .iter_mut()
            .filter(|own| **own == Use::Number(column))
            .for_each(|own| *own = Use::Stamp);
        Ok(())
    }

    /// Whether a row would do as the first one.
    pub fn check(&self, record: &ByteRecord, line: u32) -> Result<()> {
        Collector::new(self.wanted, self.headers, self.origin, self.settings)
            .push(record, line, false)
    }

    /// Whether a row's first cell that is not empty is read as a label.
    pub fn reads_label_in(&self, record: &ByteRecord) -> bool {
        self.wanted.labels.contains(&record.iter().position(|cell| !cell.trim_ascii().is_empty()))
    }

    /// `skipped` has the lines that were no data, each with what it was. `marks` says of the point and of the comma
    /// whether any column of the file shows it to be a decimal one.
    pub fn finish(
        mut self,
        skipped: Vec<(u32, &str)>,
        presumes_point: bool,
        marks: impl Fn() -> [bool; 2],
    ) -> Result<Extract> {
        let needs_marks =
            self.settings.decimal_comma.is_none() && self.numbers.iter().any(Numbers::has_doubts);
        let marks = if needs_marks { marks() } else { [false; 2] };
        let shows = |has_comma| {
            marks[usize::from(has_comma)]
                || self.numbers.iter().any(|column| column.has_comma == Some(has_comma))
        };
        let is_decimal = [shows(false) || presumes_point && !shows(true), shows(true)];
        let mut extract = std::mem::take(&mut self.extract);
        for (column, numbers) in std::mem::take(&mut self.numbers).into_iter().enumerate() {
            let values = match self.stamps.take_if(|_| Some(column) == self.wanted.time) {
                Some(stamps) => stamps.finish().map(|(values, has_dates)| {
                    extract.times = if has_dates { Times::Stamps } else { Times::Durations };
                    values
                }),
                None => numbers.finish(is_decimal),
            };
            extract.numbers.push(values.map_err(|(row, why)| {
                self.fault(extract.lines[row], self.wanted.numbers[column], why)
            })?);
        }
        let lines = listed(skipped.iter().map(|(line, what)| format!("{line} ({what})")));
        extract.notes.extend(
            (!skipped.is_empty()).then(|| format!("{}: skipped line {lines}", self.origin.name)),
        );
        Ok(Extract {
            labels: self.labels.into_iter().map(LabelsBuilder::finish).collect(),
            has_decimal_commas: is_decimal[1],
            ..extract
        })
    }
}

impl Extract {
    /// Empties the cells that hold a number which `marks` has for a missing value, in all columns but that of `time`.
    pub fn forget(&mut self, marks: &[String], time: Option<usize>) {
        for mark in marks.iter().filter_map(|mark| mark.replace(',', ".").parse::<f64>().ok()) {
            let columns =
                self.numbers.iter_mut().enumerate().filter(|(column, _)| Some(*column) != time);
            columns
                .flat_map(|(_, cells)| cells)
                .filter(|cell| **cell == mark)
                .for_each(|cell| *cell = f64::NAN);
        }
    }

    /// Adds the rows of another file, whose lines count on from `before`.
    pub fn append(&mut self, other: Extract, before: u32) {
        self.gaps.extend(other.gaps.iter().map(|row| self.lines.len() + row));
        self.lines.extend(other.lines.iter().map(|line| before + line));
        self.numbers.iter_mut().zip(other.numbers).for_each(|(own, other)| own.extend(other));
        self.labels.iter_mut().zip(other.labels).for_each(|(own, other)| own.append(&other));
        self.notes.extend(other.notes);
    }
}
