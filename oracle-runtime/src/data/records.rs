//! Matches a model's variables to a table's columns, and reads them.

use oracle_abi::{Clock, Column, Headers, InputKind, Learned, Model, Per};

use super::labels::{class_of, sorted};
use super::table::{Extract, is_missing};
use super::{Classes, Dataset, Labels, Sheet, Table, fill, groupings};
use crate::error::{listed, quoted};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Training,
    Testing,
    /// Needs no measurements but those that `first` reads.
    Prediction,
}

pub struct Loaded {
    pub data: Dataset,
    /// The line of every row of the table, also of those that were left out.
    pub lines: Vec<u32>,
    /// What the user should know of how it was read.
    pub notes: Vec<String>,
}

/// The columns to read, as places in the table.
struct Request<'a> {
    table: &'a Table,
    numbers: Vec<usize>,
    labels: Vec<usize>,
}

/// Where a variable is in what was extracted.
enum Field {
    Absent,
    /// Nothing reads it.
    Unused,
    Numbers(std::ops::Range<usize>),
    Labels(usize),
}

impl Request<'_> {
    fn add(
        &mut self,
        headers: &Headers,
        width: usize,
        as_labels: bool,
        role: &str,
        required: bool,
    ) -> Result<Field> {
        let names = match headers {
            Headers::Named(names) => names.iter().collect(),
            Headers::Run(first, last) => vec![first, last],
        };
        let mut places = Vec::new();
        for name in names {
            match self.table.find(name)? {
                Some(place) => places.push(place),
                None if required => return Err(self.table.lacks(name, role)),
                None => return Ok(Field::Absent),
            }
        }
        if let Headers::Run(first, last) = headers {
            places = (places[0]..=places[1]).collect();
            if places.len() != width {
                let (table, first, last, found) =
                    (&self.table.origin.name, quoted(first), quoted(last), places.len());
                return Err(Error::new(format!(
                    "{table} has {found} columns from {first} to {last}, and {role} takes {width}"
                )));
            }
        }
        Ok(if as_labels {
            self.labels.extend(places);
            Field::Labels(self.labels.len() - 1)
        } else {
            self.numbers.extend(places);
            Field::Numbers(self.numbers.len() - width..self.numbers.len())
        })
    }

    fn add_one(
        &mut self,
        header: &str,
        as_labels: bool,
        role: &str,
        required: bool,
    ) -> Result<Field> {
        self.add(&Headers::Named(vec![header.to_owned()]), 1, as_labels, role, required)
    }

    /// Two variables that differ in case must not both land on one column by ignoring it.
    fn refuse_accidents(&self, model: &Model) -> Result<()> {
        let headers = model
            .inputs
            .iter()
            .map(|input| &input.headers)
            .chain(model.outputs.iter().map(|output| &output.headers));
        let mut wanted: Vec<&String> = headers
            .flat_map(|headers| if let Headers::Named(names) = headers { &names[..] } else { &[] })
            .collect();
        if let Some(Clock::Column(header)) = model.time.as_ref().map(|time| &time.clock) {
            wanted.push(header);
        }
        let mut taken = std::collections::HashMap::new();
        for header in wanted {
            if let Some(place) = self.table.find(header)?
                && let Some(other) =
                    taken.insert(place, header).filter(|other| other.trim() != header.trim())
            {
                let missing =
                    if self.table.header(place).trim() == header.trim() { other } else { header };
                return Err(Error::new(format!(
                    "{} has no column {}",
                    self.table.origin.name,
                    quoted(missing)
                ))
                .help(format!(
                    "the column {} belongs to another variable",
                    quoted(self.table.header(place))
                )));
            }
        }
        Ok(())
    }
}

/// Reads a model's columns. It adds the classes that are not yet known.
pub fn load(
    model: &Model,
    table: &Table,
    purpose: Purpose,
    classes: &mut Classes,
) -> Result<Loaded> {
    load_lines(model, table, purpose, classes, None)
}

/// The same, as if the table had only these sorted lines.
pub fn load_lines(
    model: &Model,
    table: &Table,
    purpose: Purpose,
    classes: &mut Classes,
    kept: Option<&[u32]>,
) -> Result<Loaded> {
    let mut request = Request { table, numbers: Vec::new(), labels: Vec::new() };
    request.refuse_accidents(model)?;
    let mut inputs = Vec::new();
    for input in &model.inputs {
        let role = format!("the input `{}`", input.name);
        if purpose == Purpose::Prediction && !input.predicts && model.settings.warmup == 0 {
            inputs.push(Field::Unused);
            continue;
        }
        inputs.push(request.add(
            &input.headers,
            input.width,
            input.kind == InputKind::Class,
            &role,
            true,
        )?);
    }
    let mut outputs = Vec::new();
    for (place, output) in model.outputs.iter().enumerate() {
        let starts_a_state = model.columns.contains(&Column::First { output: place, element: 0 });
        let columns = output.observed..output.observed + output.observed_width();
        let is_fitted = model
            .program
            .terms
            .iter()
            .flat_map(|term| term.cells.iter().flatten())
            .chain(model.processes.iter().flat_map(|process| &process.needs))
            .any(|column| columns.contains(column));
        let required = starts_a_state || is_fitted && purpose == Purpose::Training;
        let wanted = required || purpose != Purpose::Prediction || model.settings.warmup > 0;
        let role = format!("the output `{}`", output.name);
        outputs.push(if wanted {
            request.add(&output.headers, output.width, output.class, &role, required)?
        } else {
            Field::Absent
        });
    }
    let time = match model.time.as_ref().map(|time| &time.clock) {
        Some(Clock::Column(header)) => request.add_one(header, false, "the time", true)?,
        _ => Field::Absent,
    };
    let experiment = match &model.settings.experiment {
        Some(header) => {
            request.add_one(header, true, "the experiment", purpose == Purpose::Training)?
        }
        None => Field::Absent,
    };
    let mut groups = Vec::new();
    for per in groupings(model) {
        groups.push(match per {
            Per::Column(header) => {
                Some(request.add_one(header, true, "a parameter's `per`", true)?)
            }
            Per::Experiment => None,
        });
    }

    let mut reader =
        Reader { extract: table.extract(&request.numbers, &request.labels)?, request, classes };
    let lines = reader.extract.lines.clone();
    // An experiment without a name is the training file's own, or one that no fit has seen.
    let unnamed =
        || Labels::uniform(if purpose == Purpose::Training { "1" } else { "" }, lines.len());
    let experiments = reader.groups(&experiment)?.unwrap_or_else(unnamed);
    let mut sheet = Sheet::of_columns(vec![Vec::new(); model.columns.len()], lines.len());
    for field in groups {
        sheet.groups.push(
            field
                .map(|field| reader.groups(&field))
                .transpose()?
                .flatten()
                .unwrap_or_else(|| experiments.clone()),
        );
    }
    if let Field::Numbers(place) = time {
        sheet.time = std::mem::take(&mut reader.extract.numbers[place.start]);
    }
    for (place, (input, field)) in model.inputs.iter().zip(inputs).enumerate() {
        let first = fill::column(model, Column::Input { input: place, element: 0, lag: 0 });
        reader.take(field, &input.name, &mut sheet.columns[first..first + input.width])?;
    }
    for (output, field) in model.outputs.iter().zip(outputs) {
        reader.take(
            field,
            &output.name,
            &mut sheet.columns[output.observed..][..output.observed_width()],
        )?;
    }

    let named = !matches!(experiment, Field::Absent);
    let data = Dataset {
        sheet,
        origin: table.origin.clone(),
        lines: lines.clone(),
        experiments,
        named,
        ranks: Vec::new(),
    };
    fill::refuse_gaps(model, &data, &reader.extract.gaps)?;
    let data = match kept {
        Some(kept) => fill::keep(model, data, kept)?,
        None => data,
    };
    let (data, notes) = fill::complete(model, data)?;
    Ok(Loaded { data, lines, notes })
}

struct Reader<'a> {
    request: Request<'a>,
    extract: Extract,
    classes: &'a mut Classes,
}

impl Reader<'_> {
    fn fault(&self, row: usize, labels: usize, why: &str) -> Error {
        let table = self.request.table;
        table.origin.fault(
            self.extract.lines[row],
            format!("column {}: {why}", quoted(table.header(self.request.labels[labels]))),
        )
    }

    fn groups(&self, field: &Field) -> Result<Option<Labels>> {
        let &Field::Labels(place) = field else { return Ok(None) };
        let labels = &self.extract.labels[place];
        match (0..labels.codes.len()).find(|&row| labels.of(row).is_empty()) {
            Some(row) => {
                Err(self.fault(row, place, "the cell is empty").help("every row needs its label"))
            }
            None => Ok(Some(labels.clone())),
        }
    }

    /// Moves a variable's cells into its columns; labels become one-hot.
    fn take(&mut self, field: Field, name: &str, columns: &mut [Vec<f64>]) -> Result<()> {
        match field {
            Field::Absent => columns.fill(vec![f64::NAN; self.extract.lines.len()]),
            Field::Unused => columns.fill(vec![0.0; self.extract.lines.len()]),
            Field::Numbers(places) => columns.swap_with_slice(&mut self.extract.numbers[places]),
            Field::Labels(place) => {
                let classes = self.classes_of(place, name, columns.len())?;
                for (class, column) in columns.iter_mut().enumerate() {
                    let cell = |&code: &u32| {
                        classes[code as usize].map_or(f64::NAN, |own| f64::from(own == class))
                    };
                    *column = self.extract.labels[place].codes.iter().map(cell).collect();
                }
            }
        }
        Ok(())
    }

    /// The class of each distinct label; `None` for a missing one.
    fn classes_of(&mut self, place: usize, name: &str, count: usize) -> Result<Vec<Option<usize>>> {
        let Labels { names, codes } = &self.extract.labels[place];
        let found = || sorted(names.iter().filter(|label| !is_missing(label)));
        let classes = self.classes.entry(name.to_owned()).or_insert_with(found).clone();
        let all = || listed(classes.iter().map(|class| quoted(class)));
        if classes.len() != count {
            let table = self.request.table;
            let (header, found) = (quoted(table.header(self.request.labels[place])), classes.len());
            let message = format!(
                "`{name}` tells {count} classes apart, and column {header} of {} has {found}",
                table.origin.name
            );
            return Err(Error::new(message).help(format!("its labels are {}", all())));
        }
        let class = |(code, label): (u32, &String)| match class_of(label, &classes) {
            None if !is_missing(label) => {
                let row = codes.iter().position(|&own| own == code).expect("every label occurs");
                Err(self
                    .fault(row, place, &format!("{} is no class of `{name}`", quoted(label)))
                    .help(format!("its classes are {}", all())))
            }
            class => Ok(class),
        };
        (0..).zip(names).map(class).collect()
    }
}

/// The columns that are a learned function's arguments.
pub fn load_arguments(function: &Learned, table: &Table) -> Result<Dataset> {
    let mut request = Request { table, numbers: Vec::new(), labels: Vec::new() };
    for argument in &function.arguments {
        let names = match argument.width {
            1 => vec![argument.name.clone()],
            width => (0..width).map(|index| format!("{}{index}", argument.name)).collect(),
        };
        request.add(
            &Headers::Named(names),
            argument.width,
            false,
            &format!("the argument of `{}`", function.name),
            true,
        )?;
    }
    let extract = table.extract(&request.numbers, &[])?;
    let sheet = Sheet::of_columns(extract.numbers, extract.lines.len());
    Ok(Dataset { sheet, origin: table.origin.clone(), lines: extract.lines, ..Dataset::default() })
}
