//! Columns in memory.

use csv::ByteRecord;
use oracle_abi::Settings;

use super::Origin;
use super::extract::{Collector, Extract, Wanted};
use super::labels::{Labels, LabelsBuilder};
use crate::Result;
use crate::error::quoted;

/// A column in memory.
#[derive(Clone, Debug)]
pub enum Cells {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    Text(Vec<String>),
}

pub(super) fn of_columns(
    columns: &[Cells],
    wanted: &Wanted,
    headers: &[String],
    origin: &Origin,
    settings: &Settings,
) -> Result<Extract> {
    let rows = columns.first().map_or(0, Cells::len);
    let mut extract = Extract { lines: (0..rows as u32).collect(), ..Extract::default() };
    for (column, place) in wanted.numbers.iter().enumerate() {
        extract.numbers.push(match place.map(|place| (&columns[place], &headers[place..=place])) {
            None => vec![f64::NAN; rows],
            Some((Cells::Numbers(numbers), header)) => {
                match numbers.iter().position(|number| number.is_infinite()) {
                    Some(row) => {
                        return Err(origin.fault(
                            row as u32,
                            format!("column {}: the value is infinite", quoted(&header[0])),
                        ));
                    }
                    None => numbers.clone(),
                }
            }
            Some((Cells::Text(texts), header)) => {
                let alone = Wanted {
                    numbers: vec![Some(0)],
                    time: (wanted.time == Some(column)).then_some(0),
                    ..Wanted::default()
                };
                let mut collector = Collector::new(&alone, header, origin, settings);
                (0..).zip(texts).try_for_each(|(row, text)| {
                    collector.push(&ByteRecord::from(&[text][..]), row, false)
                })?;
                let mut own = collector.finish(Vec::new(), true, || [false; 2])?;
                extract.times = if alone.time.is_some() { own.times } else { extract.times };
                own.numbers.remove(0)
            }
        });
    }
    extract.labels = wanted
        .labels
        .iter()
        .map(|place| {
            place.map_or_else(|| Labels::uniform("", rows), |place| columns[place].labels())
        })
        .collect();
    Ok(extract)
}

impl Cells {
    pub(super) fn len(&self) -> usize {
        match self {
            Cells::Numbers(numbers) => numbers.len(),
            Cells::Text(texts) => texts.len(),
        }
    }

    fn labels(&self) -> Labels {
        let mut labels = LabelsBuilder::default();
        match self {
            Cells::Numbers(numbers) => {
                let text =
                    |number: &f64| if number.is_nan() { String::new() } else { number.to_string() };
                numbers.iter().for_each(|number| labels.push(&text(number)));
            }
            Cells::Text(texts) => texts.iter().for_each(|text| labels.push(text.trim())),
        }
        labels.finish()
    }
}

impl From<Vec<f64>> for Cells {
    fn from(numbers: Vec<f64>) -> Self {
        Cells::Numbers(numbers)
    }
}

impl From<&[f64]> for Cells {
    fn from(numbers: &[f64]) -> Self {
        Cells::Numbers(numbers.to_vec())
    }
}

impl<const N: usize> From<[f64; N]> for Cells {
    fn from(numbers: [f64; N]) -> Self {
        Cells::Numbers(numbers.to_vec())
    }
}

impl From<Vec<String>> for Cells {
    fn from(texts: Vec<String>) -> Self {
        Cells::Text(texts)
    }
}

impl From<Vec<&str>> for Cells {
    fn from(texts: Vec<&str>) -> Self {
        Cells::Text(texts.into_iter().map(str::to_owned).collect())
    }
}
