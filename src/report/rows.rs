//! The sections that set the model beside its measurements.

use std::collections::BTreeMap;

use maud::{Markup, html};
use oracle_abi::{Column, Model, Output};
use oracle_runtime::{Classes, Rows};

use super::chart::{Chart, Mark, Point};
use crate::text::number;

/// The charts of experiments that are open at first, and the most that there are.
const OPEN_CHARTS: usize = 24;
const MOST_CHARTS: usize = 3000;
/// The most numbers of the outputs that are drawn.
const MOST_SERIES: usize = 24;
const BINS: usize = 31;

/// One number of an output.
struct Series {
    name: String,
    output: usize,
    element: usize,
}

impl Series {
    fn all(model: &Model, parts: &[Rows]) -> Vec<Series> {
        let of_output = |(output, own): (usize, &Output)| {
            let name = |element| {
                if own.width > 1 { format!("{}{element}", own.name) } else { own.name.clone() }
            };
            (0..own.width)
                .filter(|_| !own.class)
                .map(|element| Series { name: name(element), output, element })
                .collect::<Vec<_>>()
        };
        let is_measured = |series: &Series| {
            parts
                .iter()
                .any(|rows| (0..rows.codes.len()).any(|row| series.pair(rows, row).is_some()))
        };
        model
            .outputs
            .iter()
            .enumerate()
            .flat_map(of_output)
            .filter(is_measured)
            .take(MOST_SERIES)
            .collect()
    }

    fn predicted(&self, rows: &Rows, row: usize) -> f64 {
        rows.predicted[self.output][self.element][row]
    }

    /// The measurement and the prediction of a row that counts.
    fn pair(&self, rows: &Rows, row: usize) -> Option<Point> {
        let measured = rows.measured[self.output][self.element][row];
        (rows.counted[row] && !measured.is_nan()).then(|| [measured, self.predicted(rows, row)])
    }

    fn dots(&self, parts: &[Rows], point: impl Fn(Point) -> Point) -> Vec<Mark> {
        parts
            .iter()
            .map(|rows| {
                Mark::Dots(
                    rows.part,
                    (0..rows.codes.len())
                        .filter_map(|row| self.pair(rows, row).map(&point))
                        .collect(),
                )
            })
            .collect()
    }
}

fn abscissa(model: &Model) -> Option<&str> {
    match (&model.time, Rows::only_input(model).map(|column| model.columns[column])) {
        (Some(time), _) => Some(&time.name),
        (_, Some(Column::Input { input, .. })) => Some(&model.inputs[input].name),
        _ => (!model.states.is_empty()).then_some("row"),
    }
}

/// A chart for each experiment and measured number. The held-out and the worst come first.
pub fn experiments(model: &Model, parts: &[Rows]) -> Markup {
    let (series, Some(abscissa)) = (Series::all(model, parts), abscissa(model)) else {
        return html!();
    };
    let mut members: BTreeMap<&str, Vec<(&Rows, Vec<usize>)>> = BTreeMap::new();
    for rows in parts {
        let mut own = vec![Vec::new(); rows.experiments.len()];
        rows.codes.iter().enumerate().for_each(|(row, &code)| own[code as usize].push(row));
        rows.experiments
            .iter()
            .zip(own)
            .for_each(|(name, own)| members.entry(name).or_default().push((rows, own)));
    }
    let error = |series: &Series, pieces: &[(&Rows, Vec<usize>)]| {
        let pairs = pieces
            .iter()
            .flat_map(|(rows, own)| own.iter().filter_map(|&row| series.pair(rows, row)));
        let (squares, count) = pairs.fold((0.0, 0.0), |(squares, count), [measured, predicted]| {
            (squares + (predicted - measured).powi(2), count + 1.0)
        });
        (squares / count).sqrt()
    };
    let mut all: Vec<_> = members
        .into_iter()
        .map(|(name, pieces)| {
            (name, series.iter().map(|own| error(own, &pieces)).collect::<Vec<_>>(), pieces)
        })
        .collect();
    let (open, is_many) =
        ((OPEN_CHARTS / series.len().max(1)).max(1), all.len() * series.len() > OPEN_CHARTS);
    if is_many {
        let typical: Vec<f64> = (0..series.len())
            .map(|place| {
                all.iter()
                    .map(|(_, errors, _)| errors[place])
                    .filter(|error| error.is_finite())
                    .sum()
            })
            .collect();
        let badness = |errors: &[f64]| {
            errors.iter().zip(&typical).map(|(own, all)| own / all).fold(0.0, f64::max)
        };
        all.sort_by(|a, b| badness(&b.1).total_cmp(&badness(&a.1)));
    }
    let (count, shown) = (all.len(), all.len().min(MOST_CHARTS / series.len().max(1)));
    let charts = |places: std::ops::Range<usize>| {
        html!(.charts.fours[series.len() % 2 == 0 && series.len() % 3 != 0] { @for (name, errors, pieces) in &all[places] { @for (series, error) in series.iter().zip(errors) {
            @let title = html! {
                @if model.settings.experiment.is_some() { b { (name) } " " }
                @for (rows, _) in pieces { span.tag.(rows.part) { (rows.part) } }
                @if error.is_finite() { span.aside { "rmse " (number(*error, 3)) } }
            };
            (Chart { title, axes: [abscissa, &series.name], is_log: false, marks: course(series, pieces) }.draw())
        }}})
    };
    html! { @if !series.is_empty() {
        h2 { "Measured and simulated" }
        p.lead { "Dots are measurements, and the line is the model." @if is_many { " The experiments that fit worst come first." } }
        (charts(0..shown.min(open)))
        @if shown > open { details { summary { (shown - open) " more experiments" } (charts(open..shown)) } }
        @if count > shown { p.lead { "The " (count - shown) " that fit best are not drawn." } }
    }}
}

fn course(series: &Series, pieces: &[(&Rows, Vec<usize>)]) -> Vec<Mark> {
    let mut line: Vec<Point> = pieces
        .iter()
        .flat_map(|(rows, own)| {
            own.iter().map(|&row| [rows.abscissa[row], series.predicted(rows, row)])
        })
        .collect();
    line.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let dots = |(rows, own): &(&Rows, Vec<usize>)| {
        Mark::Dots(
            rows.part,
            own.iter()
                .filter_map(|&row| Some([rows.abscissa[row], series.pair(rows, row)?[0]]))
                .collect(),
        )
    };
    pieces.iter().map(dots).chain([Mark::Line("model", line)]).collect()
}

pub fn residuals(model: &Model, parts: &[Rows]) -> Markup {
    let series = Series::all(model, parts);
    let charts = |series: &Series| {
        let chart = |title: &str, axes, marks| {
            Chart { title: html!(b { (series.name) } " " (title)), axes, is_log: false, marks }
                .draw()
        };
        let with = |guide, mut marks: Vec<Mark>| {
            marks.push(Mark::Guide(guide));
            marks
        };
        html! {
            (chart("measured against predicted", ["predicted", "measured"], with(1.0, series.dots(parts, |[measured, predicted]| [predicted, measured]))))
            (chart("residuals", ["predicted", "measured \u{2212} predicted"], with(0.0, series.dots(parts, |[measured, predicted]| [predicted, measured - predicted]))))
            (chart("their distribution", ["measured \u{2212} predicted", "rows"], vec![histogram(series, parts)]))
        }
    };
    html! { @if !series.is_empty() {
        h2 { "Residuals" }
        p.lead { "A good model leaves a shapeless band around 0. A curve or a funnel is something that it misses." }
        .charts { @for series in &series { (charts(series)) } }
    }}
}

fn histogram(series: &Series, parts: &[Rows]) -> Mark {
    let pairs = parts
        .iter()
        .flat_map(|rows| (0..rows.codes.len()).filter_map(|row| series.pair(rows, row)));
    let errors: Vec<f64> = pairs
        .map(|[measured, predicted]| measured - predicted)
        .filter(|error| error.is_finite())
        .collect();
    let (reach, bins) = (
        errors.iter().fold(1e-300, |most, error| error.abs().max(most)),
        errors.len().isqrt().clamp(5, BINS) | 1,
    );
    let mut counts = vec![0.0; bins];
    errors.iter().for_each(|error| {
        counts[(((error / reach + 1.0) * 0.5 * bins as f64) as usize).min(bins - 1)] += 1.0
    });
    let edge = |bin: usize| reach * (2.0 * bin as f64 / bins as f64 - 1.0);
    let steps = counts
        .iter()
        .enumerate()
        .flat_map(|(bin, &count)| [[edge(bin), count], [edge(bin + 1), count]]);
    Mark::Area("bars", [[-reach, 0.0]].into_iter().chain(steps).chain([[reach, 0.0]]).collect())
}

pub fn confusion(model: &Model, classes: &Classes, parts: &[Rows]) -> Markup {
    let matrix = |output: usize, labels: &[String], rows: &Rows| {
        let mut counts = vec![vec![0usize; labels.len()]; labels.len()];
        for row in (0..rows.codes.len()).filter(|&row| rows.counted[row]) {
            let measured = rows.measured[output].iter().position(|class| class[row] == 1.0);
            measured
                .zip(rows.class(output, row))
                .into_iter()
                .for_each(|(measured, predicted)| counts[measured][predicted] += 1);
        }
        html!(figure.wide { figcaption { b { (model.outputs[output].name) } " " span.tag.(rows.part) { (rows.part) } } table.matrix {
            tr { th.aside { "measured \\ predicted" } @for label in labels { th { (label) } } }
            @for (class, (label, line)) in labels.iter().zip(&counts).enumerate() { tr { th { (label) } @for (other, count) in line.iter().enumerate() {
                @let share = *count as f64 / line.iter().sum::<usize>().max(1) as f64;
                td style=(format!("background:rgb({} / {:.2})", if other == class { "37 99 168" } else { "190 50 40" }, 0.45 * share.sqrt())) { (count) }
            }}}
        }})
    };
    let outputs = model.outputs.iter().enumerate().filter(|(_, output)| output.class);
    let outputs: Vec<(usize, &Vec<String>)> =
        outputs.filter_map(|(place, output)| Some((place, classes.get(&output.name)?))).collect();
    html! { @if !outputs.is_empty() && !parts.is_empty() {
        h2 { "Confusion matrix" }
        .row { @for (output, labels) in outputs { @for rows in parts { (matrix(output, labels, rows)) } } }
    }}
}
