//! Reads a model's variables from a table.

use std::collections::HashMap;
use std::path::Path;

use oracle_abi::{Clock, Column, Headers, InputKind, Learned, Model, Per, Settings};
use rayon::prelude::*;

use super::extract::Times;
use super::file::{is_missing, span};
use super::labels::{LabelsBuilder, class_of, sorted};
use super::request::{Field, Kind, Request};
use super::table::Reading;
use super::{Classes, Dataset, Labels, Sheet, Table, fill, groupings};
use crate::error::{listed, quoted};
use crate::{Error, Result};

/// The years 1982 to 2064, as a spreadsheet counts them.
const SERIAL_DAYS: std::ops::Range<f64> = 30_000.0..60_000.0;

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
    /// The one of those that names the rows without an input.
    pub left_out: Option<String>,
    /// The form of the file, and for each variable its role and what was found.
    pub account: Vec<[String; 2]>,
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
    let (mut request, mut variables) = (Request::default(), Vec::new());
    let kind = |is_class| if is_class { Kind::Labels } else { Kind::Numbers };
    for (place, input) in model.inputs.iter().enumerate() {
        let first = fill::column(model, Column::Input { input: place, element: 0, lag: 0 });
        let is_read = purpose != Purpose::Prediction || input.predicts || model.settings.warmup > 0;
        let field = is_read.then(|| {
            request.add(
                &input.headers,
                input.width,
                kind(input.kind == InputKind::Class),
                format!("the input `{}`", input.name),
                true,
            )
        });
        variables.push((&input.name, first..first + input.width, field, 0.0));
    }
    for (place, output) in model.outputs.iter().enumerate() {
        let columns = output.observed..output.observed + output.observed_width();
        let mut fitted = model
            .program
            .terms
            .iter()
            .flat_map(|term| term.cells.iter().flatten())
            .chain(model.processes.iter().flat_map(|process| &process.needs));
        let is_required = model.columns.contains(&Column::First { output: place, element: 0 })
            || purpose == Purpose::Training && fitted.any(|column| columns.contains(column));
        let is_read = is_required || purpose != Purpose::Prediction || model.settings.warmup > 0;
        let field = is_read.then(|| {
            request.add(
                &output.headers,
                output.width,
                kind(output.class),
                format!("the output `{}`", output.name),
                is_required,
            )
        });
        variables.push((&output.name, columns, field, f64::NAN));
    }
    let clock = model
        .time
        .as_ref()
        .and_then(|time| if let Clock::Column(header) = &time.clock { Some(header) } else { None });
    let time = clock.map(|header| request.add_one(header, Kind::Time, "the time", true));
    let is_named = purpose == Purpose::Training && !table.has_several_files();
    let experiment = model
        .settings
        .experiment
        .as_ref()
        .map(|header| request.add_one(header, Kind::Labels, "the experiment", is_named));
    let by_column = |per: &Per| {
        if let Per::Column(header) = per {
            Some(request.add_one(header, Kind::Labels, "a parameter's `per`", true))
        } else {
            None
        }
    };
    let groups: Vec<Option<usize>> = groupings(model).into_iter().map(by_column).collect();

    let declared = model
        .inputs
        .iter()
        .map(|input| &input.headers)
        .chain(model.outputs.iter().map(|output| &output.headers));
    let names = declared
        .flat_map(|headers| if let Headers::Named(names) = headers { &names[..] } else { &[] })
        .chain(clock);
    let mut reader = Reader {
        reading: request.read(
            table,
            &names.map(String::as_str).collect::<Vec<_>>(),
            &model.settings,
        )?,
        classes,
    };
    let (account, rows) = (reader.account(&request), reader.reading.extract.lines.len());
    let (experiments, named) =
        reader.experiments(experiment.map(|field| &request.fields[field]), purpose)?;
    let mut sheet = Sheet::of_columns(vec![Vec::new(); model.columns.len()], rows);
    for field in groups {
        sheet.groups.push(field.map_or_else(
            || Ok(experiments.clone()),
            |field| reader.groups(&request.fields[field], 0..rows),
        )?);
    }
    for (name, columns, field, otherwise) in variables {
        let found = match field
            .map(|field| &request.fields[field])
            .filter(|field| field.found(&reader.reading).is_some())
        {
            Some(field) => reader.take(field, name, columns.len())?,
            None => vec![vec![otherwise; rows]; columns.len()],
        };
        columns.zip(found).for_each(|(place, values)| sheet.columns[place] = values.into());
    }
    let mut epoch = None;
    if let Some(field) = time {
        let mut times = std::mem::take(
            &mut reader.reading.extract.numbers[request.fields[field].columns.start],
        );
        let is_serial = |time: &f64| time.is_nan() || SERIAL_DAYS.contains(time);
        if reader.reading.extract.times == Times::Numbers
            && model.time.as_ref().is_some_and(|time| time.unit.is_some())
            && times.iter().all(is_serial)
        {
            let why = "these times may be a spreadsheet's dates, counted in days from 1900";
            return Err(reader.fault(0, &request.fields[field], why).help(
                "save them as dates; or if they are plain numbers, leave out the unit of `time`",
            ));
        }
        epoch = count_time(model, &mut times, reader.reading.extract.times, &experiments, named);
        sheet.time = times.into();
    }

    let Reading { origin, extract, .. } = reader.reading;
    let data = Dataset {
        sheet,
        origin,
        lines: extract.lines.clone(),
        experiments,
        named,
        ranks: Vec::new(),
        epoch,
    };
    fill::refuse_gaps(model, &data, &extract.gaps)?;
    let data = match kept {
        Some(kept) => fill::keep(model, data, kept)?,
        None => data,
    };
    let mut notes = extract.notes;
    let (mut data, left_out) = fill::complete(model, data, &mut notes)?;
    notes.extend(left_out.clone());
    data.sheet.columns.iter_mut().chain([&mut data.sheet.time]).for_each(|column| column.share());
    Ok(Loaded { data, lines: extract.lines, notes, left_out, account })
}

/// Turns timestamps into the model's unit. They count from the start of each experiment; but in a static model
/// without experiments from the start of the training data, which it returns, so that time means the same in every file.
fn count_time(
    model: &Model,
    times: &mut [f64],
    kind: Times,
    experiments: &Labels,
    named: bool,
) -> Option<f64> {
    let time = model.time.as_ref().filter(|_| kind != Times::Numbers)?;
    let mut starts =
        vec![if kind == Times::Stamps { f64::INFINITY } else { 0.0 }; experiments.names.len()];
    times
        .iter()
        .zip(&experiments.codes)
        .filter(|_| kind == Times::Stamps)
        .for_each(|(&time, &code)| starts[code as usize] = time.min(starts[code as usize]));
    let is_calendar = kind == Times::Stamps
        && model.states.is_empty()
        && (!named || model.settings.epoch.is_some());
    let epoch = is_calendar
        .then(|| model.settings.epoch.unwrap_or(starts[0]))
        .filter(|epoch| epoch.is_finite());
    times.iter_mut().zip(&experiments.codes).for_each(|(own, &code)| {
        *own = (*own - epoch.unwrap_or(starts[code as usize])) / (1e6 * time.unit.unwrap_or(1.0))
    });
    epoch
}

struct Reader<'a> {
    reading: Reading,
    classes: &'a mut Classes,
}

impl Reader<'_> {
    fn header(&self, field: &Field) -> String {
        quoted(field.found(&self.reading).map_or("", |headers| headers[0]))
    }

    fn fault(&self, row: usize, field: &Field, why: &str) -> Error {
        self.reading
            .origin
            .fault(self.reading.extract.lines[row], format!("column {}: {why}", self.header(field)))
    }

    fn account(&self, request: &Request) -> Vec<[String; 2]> {
        let extract = &self.reading.extract;
        let of_field = |field: &Field| {
            let Some(headers) = field.found(&self.reading) else {
                return [field.role.clone(), "not in the data".into()];
            };
            let last = if let [_, .., last] = headers[..] {
                format!(" to {}", quoted(last))
            } else {
                String::new()
            };
            let detail = match field.kind {
                Kind::Labels => {
                    format!(", {} labels", extract.labels[field.columns.start].names.len())
                }
                _ => match extract.numbers[field.columns.clone()]
                    .par_iter()
                    .map(|column| column.iter().filter(|value| value.is_nan()).count())
                    .sum::<usize>()
                {
                    0 => String::new(),
                    missing => format!(", {missing} missing"),
                },
            };
            let stamps = match (field.kind, extract.times) {
                (Kind::Time, Times::Stamps) => {
                    format!(", as timestamps {}", span(&extract.numbers[field.columns.start]))
                }
                (Kind::Time, Times::Durations) => ", as durations".into(),
                _ => String::new(),
            };
            [field.role.clone(), format!("column {}{last}{stamps}{detail}", quoted(headers[0]))]
        };
        let form = (!self.reading.form.is_empty())
            .then(|| ["form".into(), self.reading.form.join("; or ")]);
        form.into_iter().chain(request.fields.iter().map(of_field)).collect()
    }

    /// The labels of a field, of which none may be empty in these rows.
    fn groups(&self, field: &Field, mut rows: std::ops::Range<usize>) -> Result<Labels> {
        let labels = &self.reading.extract.labels[field.columns.start];
        match rows.find(|&row| labels.of(row).is_empty()) {
            Some(row) => {
                Err(self.fault(row, field, "the cell is empty").help("every row needs its label"))
            }
            None => Ok(labels.clone()),
        }
    }

    /// Each row's experiment, and whether anything names them. No two files share one.
    fn experiments(&self, field: Option<&Field>, purpose: Purpose) -> Result<(Labels, bool)> {
        let (Reading { origin, extract, matches, .. }, rows) =
            (&self.reading, self.reading.extract.lines.len());
        let stem = |name: &str| {
            Path::new(name)
                .file_stem()
                .map_or(name.into(), |stem| stem.to_string_lossy().into_owned())
        };
        let field = field.filter(|field| field.found(&self.reading).is_some());
        if origin.files.is_empty() {
            // One without a name is the training file's own. Elsewhere it may be one of several that a fit has seen.
            let name = if purpose == Purpose::Training {
                "1".into()
            } else {
                Some(stem(&origin.name)).filter(|stem| stem != "1").unwrap_or_default()
            };
            return field.map_or(Ok((Labels::uniform(&name, rows), false)), |field| {
                Ok((self.groups(field, 0..rows)?, true))
            });
        }
        let file_of = |row: usize| {
            origin.files.partition_point(|(_, before)| *before < extract.lines[row]) - 1
        };
        let own = |row: usize| {
            field
                .filter(|field| matches[file_of(row)].0.labels[field.columns.start].is_some())
                .map(|field| (field, extract.labels[field.columns.start].of(row)))
        };
        let mut homes = HashMap::new();
        let is_shared = (0..rows).any(|row| {
            own(row).is_some_and(|(_, label)| {
                *homes.entry(label).or_insert(file_of(row)) != file_of(row)
            })
        });
        let mut stems: Vec<String> = origin.files.iter().map(|(name, _)| stem(name)).collect();
        if stems.iter().collect::<std::collections::HashSet<_>>().len() < stems.len()
            || stems.iter().any(|stem| homes.contains_key(&**stem))
                && (0..rows).any(|row| own(row).is_none())
        {
            stems = origin.files.iter().map(|(name, _)| name.clone()).collect();
        }
        let mut labels = LabelsBuilder::default();
        for row in 0..rows {
            match own(row) {
                Some((field, "")) => drop(self.groups(field, row..row + 1)?),
                Some((_, label)) if is_shared => {
                    labels.push(&format!("{}/{label}", stems[file_of(row)]))
                }
                Some((_, label)) => labels.push(label),
                None => labels.push(&stems[file_of(row)]),
            }
        }
        Ok((labels.finish(), true))
    }

    /// A variable's columns; labels become one-hot.
    fn take(&mut self, field: &Field, name: &str, width: usize) -> Result<Vec<Vec<f64>>> {
        if field.kind != Kind::Labels {
            return Ok(self.reading.extract.numbers[field.columns.clone()]
                .iter_mut()
                .map(std::mem::take)
                .collect());
        }
        let (classes, codes) = (
            self.classes_of(field, name, width)?,
            &self.reading.extract.labels[field.columns.start].codes,
        );
        let column = |class: usize| {
            codes
                .iter()
                .map(|&code| classes[code as usize].map_or(f64::NAN, |own| f64::from(own == class)))
                .collect()
        };
        Ok((0..width).map(column).collect())
    }

    /// The class of each distinct label; `None` for a missing one.
    fn classes_of(
        &mut self,
        field: &Field,
        name: &str,
        count: usize,
    ) -> Result<Vec<Option<usize>>> {
        let Labels { names, codes } = &self.reading.extract.labels[field.columns.start];
        let found = || sorted(names.iter().filter(|label| !is_missing(label)));
        let classes = self.classes.entry(name.to_owned()).or_insert_with(found).clone();
        let all = || listed(classes.iter().map(|class| quoted(class)));
        if classes.len() != count {
            let message = format!(
                "`{name}` tells {count} classes apart, and column {} of {} has {}",
                self.header(field),
                self.reading.origin.name,
                classes.len()
            );
            return Err(Error::new(message).help(format!("its labels are {}", all())));
        }
        let class = |(code, label): (u32, &String)| match class_of(label, &classes) {
            None if !is_missing(label) => {
                let row = codes.iter().position(|&own| own == code).expect("every label occurs");
                Err(self
                    .fault(row, field, &format!("{} is no class of `{name}`", quoted(label)))
                    .help(format!("its classes are {}", all())))
            }
            class => Ok(class),
        };
        (0..).zip(names).map(class).collect()
    }
}

/// The columns that are a learned function's arguments.
pub fn load_arguments(function: &Learned, table: &Table, settings: &Settings) -> Result<Dataset> {
    let names = Headers::Named(
        (0..function.arity()).map(|element| function.argument_name(element)).collect(),
    );
    let mut request = Request::default();
    request.add(
        &names,
        function.arity(),
        Kind::Numbers,
        format!("the argument of `{}`", function.name),
        true,
    );
    let Reading { origin, extract, .. } = request.read(table, &[], settings)?;
    Ok(Dataset {
        sheet: Sheet::of_columns(extract.numbers, extract.lines.len()),
        origin,
        lines: extract.lines,
        ..Dataset::default()
    })
}
