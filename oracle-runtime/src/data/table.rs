//! A table with named columns, from a file or from memory.

use std::path::Path;

use super::labels::{Labels, LabelsBuilder};
use super::text::Text;
use crate::error::quoted;
use crate::{Error, Result};

/// Rows of data under named columns.
pub struct Table {
    pub(super) origin: Origin,
    headers: Vec<String>,
    body: Body,
}

enum Body {
    Text(Text),
    Columns(Vec<Cells>),
}

/// A column in memory.
#[derive(Clone, Debug)]
pub enum Cells {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    Text(Vec<String>),
}

/// How messages refer to a table and its rows.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub name: String,
    /// Whether rows are known by their lines in a file, or by their indices.
    pub is_file: bool,
}

impl Origin {
    pub fn unit(&self) -> &'static str {
        if self.is_file { "line" } else { "row" }
    }

    pub fn fault(&self, line: u32, message: impl std::fmt::Display) -> Error {
        Error::new(format!("{}, {} {line}: {message}", self.name, self.unit()))
    }
}

/// The columns that were asked for, and the line of each row.
#[derive(Default)]
pub struct Extract {
    pub lines: Vec<u32>,
    /// The rows that follow an empty one, which was left out.
    pub gaps: Vec<usize>,
    pub numbers: Vec<Vec<f64>>,
    pub labels: Vec<Labels>,
}

impl Table {
    /// Opens a file of values that commas or tabs separate, under a line of headers.
    pub fn open(path: impl AsRef<Path>) -> Result<Table> {
        let name = path.as_ref().display().to_string();
        let bytes =
            std::fs::read(path).map_err(|why| Error::new(format!("cannot read {name}: {why}")))?;
        let origin = Origin { name, is_file: true };
        let text = Text::new(bytes);
        Ok(Table { headers: text.headers(&origin)?, origin, body: Body::Text(text) })
    }

    /// The data of a model that reads none.
    pub fn empty() -> Table {
        Table::from_columns([("", vec![0.0])]).expect("one column has one length")
    }

    /// A table of equally long columns.
    pub fn from_columns<N: Into<String>, C: Into<Cells>>(
        columns: impl IntoIterator<Item = (N, C)>,
    ) -> Result<Table> {
        let (headers, columns): (Vec<String>, Vec<Cells>) =
            columns.into_iter().map(|(name, cells)| (name.into(), cells.into())).unzip();
        if let Some(odd) = columns.iter().position(|column| column.len() != columns[0].len()) {
            let [first, other] = [0, odd]
                .map(|place| format!("{} has {}", quoted(&headers[place]), columns[place].len()));
            return Err(Error::new(format!(
                "the columns differ in their number of rows: {first}, and {other}"
            )));
        }
        Ok(Table {
            origin: Origin { name: "the table".into(), is_file: false },
            headers,
            body: Body::Columns(columns),
        })
    }

    /// Each header with its cells: as numbers if all are, and else as text, where a missing one is empty.
    pub fn columns(&self) -> Result<Vec<(String, Cells)>> {
        let all = self.extract(&[], &Vec::from_iter(0..self.headers.len()))?.labels;
        let cells = |Labels { names, codes }: Labels| match names
            .iter()
            .map(|name| number(name.as_bytes()))
            .collect::<std::result::Result<Vec<_>, _>>()
        {
            Ok(numbers) => {
                Cells::Numbers(codes.iter().map(|&code| numbers[code as usize]).collect())
            }
            Err(_) => Cells::Text(
                codes
                    .iter()
                    .map(|&code| &names[code as usize])
                    .map(|name| if is_missing(name) { String::new() } else { name.clone() })
                    .collect(),
            ),
        };
        Ok(self.headers.iter().cloned().zip(all.into_iter().map(cells)).collect())
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.origin.name
    }

    /// The place of a column. Headers match exactly, or else ignoring case and outer spaces.
    pub(super) fn find(&self, header: &str) -> Result<Option<usize>> {
        let loose = header.trim().to_lowercase();
        let rules: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == header, &|name| name.trim() == header.trim(), &|name| {
                name.trim().to_lowercase() == loose
            }];
        for matches in rules {
            let mut places = (0..self.headers.len()).filter(|&place| matches(&self.headers[place]));
            match (places.next(), places.next()) {
                (Some(first), Some(second)) => {
                    let (name, header) = (&self.origin.name, quoted(header));
                    return Err(Error::new(format!(
                        "{name} has the column {header} twice: as column {} and {}",
                        first + 1,
                        second + 1
                    )));
                }
                (Some(place), None) => return Ok(Some(place)),
                _ => {}
            }
        }
        Ok(None)
    }

    pub(super) fn header(&self, place: usize) -> &str {
        &self.headers[place]
    }

    pub(super) fn lacks(&self, header: &str, role: &str) -> Error {
        let missing =
            Error::new(format!("{} has no column {} for {role}", self.origin.name, quoted(header)));
        match &self.headers[..] {
            [only] if only.contains([';', '|']) => {
                missing.help("columns must be separated by commas or tabs")
            }
            headers => missing.suggest(header, headers.iter().map(String::as_str)),
        }
    }

    /// Reads some columns as numbers, and some as labels.
    pub(super) fn extract(&self, numbers: &[usize], labels: &[usize]) -> Result<Extract> {
        let extract = match &self.body {
            Body::Text(text) => text.extract(&self.origin, &self.headers, numbers, labels)?,
            Body::Columns(columns) => {
                let as_numbers = |&place: &usize| {
                    let fault = |(row, why)| {
                        self.origin
                            .fault(row, format!("column {}: {why}", quoted(&self.headers[place])))
                    };
                    columns[place].numbers().map_err(fault)
                };
                Extract {
                    lines: (0..columns.first().map_or(0, Cells::len) as u32).collect(),
                    gaps: Vec::new(),
                    numbers: numbers.iter().map(as_numbers).collect::<Result<_>>()?,
                    labels: labels.iter().map(|&place| columns[place].labels()).collect(),
                }
            }
        };
        if extract.lines.is_empty() {
            return Err(Error::new(format!("{} has no rows", self.origin.name)));
        }
        Ok(extract)
    }
}

impl Cells {
    fn len(&self) -> usize {
        match self {
            Cells::Numbers(numbers) => numbers.len(),
            Cells::Text(texts) => texts.len(),
        }
    }

    fn numbers(&self) -> std::result::Result<Vec<f64>, (u32, String)> {
        match self {
            Cells::Numbers(numbers) => match numbers.iter().position(|number| number.is_infinite())
            {
                Some(row) => Err((row as u32, "the value is infinite".into())),
                None => Ok(numbers.clone()),
            },
            Cells::Text(texts) => (0..)
                .zip(texts)
                .map(|(row, text)| number(text.as_bytes()).map_err(|why| (row, why)))
                .collect(),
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

pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "NaN", "#N/A", "?"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// A cell's number, which is NaN if it is missing, or what is wrong with it.
pub fn number(cell: &[u8]) -> std::result::Result<f64, String> {
    if let Ok(value) = fast_float2::parse::<f64, _>(cell)
        && value.is_finite()
    {
        return Ok(value);
    }
    let cell = String::from_utf8_lossy(cell);
    match (cell.trim(), cell.trim().parse::<f64>()) {
        (_, Ok(value)) if value.is_finite() => Ok(value),
        (cell, _) if is_missing(cell) => Ok(f64::NAN),
        (cell, Ok(value)) if value.is_infinite() => Err(format!("{} is infinite", quoted(cell))),
        (cell, _) => Err(format!("{} is not a number", quoted(cell))),
    }
}
