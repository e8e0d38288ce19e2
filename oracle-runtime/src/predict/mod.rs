//! Predictions of a fit, in the order of the table's rows.

pub mod ranges;
mod spread;

use std::collections::HashMap;

use oracle_abi::{LearnedKind, Model};

use spread::{Votes, half_widths, plain_mean};
pub use spread::{check_level, mean_of, reach};

use crate::data::{Dataset, Purpose, doubts, load, load_arguments};
use crate::error::quoted;
use crate::fit::check;
use crate::real::narrow;
use crate::train::Unseen;
use crate::{Doubt, Error, Fit, Real, Result, Table, Typed, Values};

/// One number in each row, and the further columns that it has, by the ends of their names.
type Number = (Vec<f64>, Vec<(&'static str, Vec<f64>)>);

#[derive(Clone, Debug)]
pub struct Predictions {
    pub columns: Vec<(String, Column)>,
    /// What the user should know about the rows.
    pub notes: Vec<String>,
}

/// A value for each row. A row without a prediction has NaN, or `None`.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Numbers(Vec<f64>),
    Labels(Vec<Option<String>>),
}

impl Column {
    #[allow(clippy::len_without_is_empty, reason = "a table has rows")]
    pub fn len(&self) -> usize {
        match self {
            Column::Numbers(numbers) => numbers.len(),
            Column::Labels(labels) => labels.len(),
        }
    }
}

impl Predictions {
    pub fn numbers(&self, name: &str) -> Option<&[f64]> {
        self.columns.iter().find_map(|(own, column)| match column {
            Column::Numbers(numbers) if own == name => Some(&numbers[..]),
            _ => None,
        })
    }

    fn add(&mut self, name: &str, columns: Vec<Number>) {
        let is_vector = columns.len() > 1;
        for (element, (numbers, further)) in columns.into_iter().enumerate() {
            let name = if is_vector { format!("{name}{element}") } else { name.to_owned() };
            let further: Vec<_> = further
                .into_iter()
                .map(|(end, numbers)| (format!("{name}_{end}"), Column::Numbers(numbers)))
                .collect();
            self.columns.extend([(name, Column::Numbers(numbers))].into_iter().chain(further));
        }
    }

    fn add_classes(&mut self, name: &str, classes: &[String], logits: &[Vec<f64>]) {
        let rows: Vec<Vec<f64>> =
            (0..logits[0].len()).map(|row| probabilities(logits, row)).collect();
        let labels =
            (0..rows.len()).map(|row| most_likely(logits, row).map(|class| classes[class].clone()));
        self.columns.push((name.to_owned(), Column::Labels(labels.collect())));
        for (class, label) in classes.iter().enumerate() {
            self.columns.push((
                format!("{name}_p_{label}"),
                Column::Numbers(rows.iter().map(|row| row[class]).collect()),
            ));
        }
    }
}

/// A row's logit for each class. A lone logit speaks for the later of two.
fn all_logits(logits: &[Vec<f64>], row: usize) -> impl Iterator<Item = f64> + Clone {
    (logits.len() == 1).then_some(0.0).into_iter().chain(logits.iter().map(move |logit| logit[row]))
}

/// The first of the most likely classes.
pub fn most_likely(logits: &[Vec<f64>], row: usize) -> Option<usize> {
    let mut logits = all_logits(logits, row);
    let largest = logits.clone().try_fold(f64::NEG_INFINITY, |largest, logit| {
        (!logit.is_nan()).then_some(logit.max(largest))
    })?;
    logits.position(|logit| logit == largest)
}

pub fn probabilities(logits: &[Vec<f64>], row: usize) -> Vec<f64> {
    let mut numbers: Vec<f64> = all_logits(logits, row).collect();
    to_probabilities(&mut numbers);
    numbers
}

/// Turns a logit for each class into its probability.
pub fn to_probabilities(numbers: &mut [f64]) {
    let largest = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    for logit in numbers.iter_mut() {
        *logit = if *logit == largest { 1.0 } else { (*logit - largest).exp() };
    }
    let total: f64 = numbers.iter().sum();
    numbers.iter_mut().for_each(|odds| *odds /= total);
}

/// The place of the learned function with this name.
pub fn learned_function(model: &Model, name: &str) -> Result<usize> {
    let place = model.learned.iter().position(|learned| learned.name == name);
    if place.is_some_and(|place| model.learned[place].kind == LearnedKind::Recurrent) {
        return Err(Error::new(format!(
            "`{name}` is recurrent, so its arguments alone do not give its value"
        ))
        .help("predict an output, or show a `let` that calls it"));
    }
    place.ok_or_else(|| {
        Error::new(format!("the model learns no function {}", quoted(name)))
            .suggest(name, model.learned.iter().map(|learned| learned.name.as_str()))
    })
}

pub(crate) fn outputs<T: Real>(
    typed: Typed<T>,
    fit: &Fit,
    table: &Table,
    level: Option<f64>,
) -> Result<Predictions> {
    let (model, mut classes) = (typed.model, fit.classes.clone());
    let loaded = load(model, table, Purpose::Prediction, &mut classes)?;
    let mut unseen = Unseen::new(typed, loaded.data, None)?;
    let votes =
        mean_of(model, &fit.voters(), |parameters, scales| unseen.predict(parameters, scales))?;
    let values = narrow(&unseen.values(&fit.parameters, &fit.scales));
    let deviations = unseen.engine.deviations(&values, None)?;
    let outside = unseen.outside(&fit.parameters, &fit.scales);
    let columns = with_spread::<T>(fit, model, votes, deviations, level, |parameters, scales| {
        unseen.predict(parameters, scales)
    })?;

    let (data, mut notes) = (&unseen.engine.binding.data, [loaded.notes, outside].concat());
    notes.extend(
        fit.scales
            .get(doubts::SPACING)
            .and_then(|step| doubts::other_spacing(model, data, step.numbers[0])),
    );
    let failed = data.rows_where(|row| columns.iter().any(|(column, _)| !column[row].is_finite()));
    if !failed.is_empty() {
        let lines = data.origin.listed(failed.iter().map(|&row| data.lines[row as usize]));
        notes.push(format!(
            "{}: a prediction is not a finite number in {} {lines}",
            data.origin.name,
            data.origin.unit()
        ));
    }
    let places: Vec<usize> = data
        .lines
        .iter()
        .scan(0, |next, line| {
            // Most rows follow each other as they do in the file.
            let place = if loaded.lines.get(*next) == Some(line) {
                *next
            } else {
                loaded.lines.partition_point(|other| other < line)
            };
            *next = place + 1;
            Some(place)
        })
        .collect();
    let reorder = |column: Vec<f64>| {
        let mut in_file_order = vec![f64::NAN; loaded.lines.len()];
        places
            .iter()
            .zip(column)
            .filter(|(_, value)| value.is_finite())
            .for_each(|(&place, value)| in_file_order[place] = value);
        in_file_order
    };
    let numbers = columns.into_iter().map(|(values, further)| {
        (reorder(values), further.into_iter().map(|(end, own)| (end, reorder(own))).collect())
    });
    Ok(named(model, &classes, numbers, notes))
}

/// Each number with the deviation that a process gives it, and with its interval if there is a `level`.
fn with_spread<T: Real>(
    fit: &Fit,
    model: &Model,
    votes: Votes,
    deviations: Vec<(usize, Vec<f64>)>,
    level: Option<f64>,
    predict: impl FnMut(&Values, &Values) -> Result<Vec<Vec<f64>>>,
) -> Result<Vec<Number>> {
    let mut deviations: HashMap<usize, Vec<f64>> = deviations.into_iter().collect();
    let step = if T::EPSILON < 1e-10 { 1e-4 } else { 1e-2 };
    let widths = match level.map(check_level).transpose()? {
        Some(level) if deviations.len() < votes.mean.len() || !fit.members.is_empty() => {
            half_widths(fit, model, &votes, (level, step), predict)?
        }
        _ => None,
    };
    if level.is_some() && widths.is_none() && deviations.is_empty() {
        let why = fit
            .summary
            .estimates
            .iter()
            .filter_map(|it| it.std_error.err())
            .find(|doubt| ![Doubt::Frozen, Doubt::OnBound, Doubt::Required].contains(doubt))
            .map_or(String::new(), |doubt| format!(": {doubt}"));
        return Err(Error::new(format!("this fit has no covariance to take intervals from{why}"))
            .help("train with `ensemble = 20;`, which gives intervals for any model"));
    }
    let number = |(place, values): (usize, Vec<f64>)| {
        let deviation = deviations.remove(&place);
        let of_process = level
            .map(|level| reach(level, None))
            .zip(deviation.as_ref())
            .map(|(reach, own)| own.iter().map(|own| own * reach).collect::<Vec<_>>());
        let width = of_process
            .filter(|_| fit.members.is_empty())
            .or_else(|| Some(widths.as_ref()?[place].clone()));
        let end = |name, side: f64| {
            Some((
                name,
                values
                    .iter()
                    .zip(width.as_ref()?)
                    .map(|(value, width)| value + side * width)
                    .collect(),
            ))
        };
        let further = [deviation.map(|own| ("std", own)), end("low", -1.0), end("high", 1.0)]
            .into_iter()
            .flatten()
            .collect();
        (values, further)
    };
    Ok(votes.mean.into_iter().enumerate().map(number).collect())
}

fn named(
    model: &Model,
    classes: &crate::Classes,
    mut columns: impl Iterator<Item = Number>,
    notes: Vec<String>,
) -> Predictions {
    let mut predictions = Predictions { columns: Vec::new(), notes };
    for output in &model.outputs {
        let own: Vec<Number> = columns.by_ref().take(output.width).collect();
        match classes
            .get(&output.name)
            .filter(|classes| output.class && classes.len() == output.observed_width())
        {
            Some(classes) => predictions.add_classes(
                &output.name,
                classes,
                &own.into_iter().map(|(logits, _)| logits).collect::<Vec<_>>(),
            ),
            None => predictions.add(&output.name, own),
        }
    }
    for (place, shown) in model.shown.iter().enumerate() {
        let own = columns.by_ref().take(shown.width).collect();
        let mut earlier = model
            .outputs
            .iter()
            .map(|output| &output.name)
            .chain(model.shown[..place].iter().map(|shown| &shown.name));
        if earlier.all(|name| *name != shown.name) {
            predictions.add(&shown.name, own);
        }
    }
    predictions
}

pub(crate) fn function<T: Real>(
    typed: Typed<T>,
    fit: &Fit,
    name: &str,
    table: &Table,
    level: Option<f64>,
) -> Result<Predictions> {
    let (model, (mut engine, values)) = (typed.model, check(typed, fit)?);
    let place = learned_function(model, name)?;
    let Dataset { sheet, origin, lines, .. } =
        load_arguments(&model.learned[place], table, &model.settings)?;
    let deviations = engine.deviations(&values, Some((place, &sheet)))?;
    let mut predict = |parameters: &Values, scales: &Values| {
        let values = narrow(&engine.adopt(parameters, scales).0);
        Ok(engine.evaluate(&model.program.learned[place], Some(&sheet), &values, &[]))
    };
    let mut columns = with_spread::<T>(
        fit,
        model,
        plain_mean(&fit.voters(), &mut predict)?,
        deviations,
        level,
        predict,
    )?;
    for row in
        (0..sheet.len()).filter(|&row| sheet.columns.iter().any(|argument| argument[row].is_nan()))
    {
        for (values, further) in &mut columns {
            further
                .iter_mut()
                .map(|(_, own)| own)
                .chain([values])
                .for_each(|column| column[row] = f64::NAN);
        }
    }
    let outside = |(element, column): (usize, &[f64])| {
        ranges::outside(&fit.scales, &model.learned[place], element, &[column], (&origin, &lines))
    };
    let mut predictions = Predictions {
        columns: Vec::new(),
        notes: sheet
            .columns
            .iter()
            .map(|column| &column[..])
            .enumerate()
            .filter_map(outside)
            .take(ranges::MOST_NOTES)
            .collect(),
    };
    predictions.add(name, columns);
    Ok(predictions)
}
