//! The sections that follow from a fit's summary.

use maud::{Markup, html};
use oracle_runtime::{Finding, Model, Scores, Summary, Trained};

use super::LEVEL;
use super::chart::{Chart, Mark, Point};
use crate::text::{number, plural};

/// The rows of a table that are open at first.
const OPEN_ROWS: usize = 30;

fn score(value: Option<f64>) -> String {
    value.map_or("\u{2013}".into(), |value| number(value, 4))
}

/// A table whose rows past the first are folded away.
fn long_table(head: Markup, rows: Vec<Markup>) -> Markup {
    let (open, rest) = rows.split_at(rows.len().min(OPEN_ROWS));
    let table = |rows: &[Markup]| html!(table { tr { (head) } @for row in rows { (row) } });
    html!((table(open)) @if !rest.is_empty() { details { summary { (rest.len()) " more" } (table(rest)) } })
}

pub fn overview<M: Model>(trained: &Trained<M>) -> Markup {
    let summary = &trained.summary;
    let unproved = summary.constraints.iter().filter(|verdict| verdict.finding != Finding::Proved);
    html! {
        p.lead {
            "Objective " (number(summary.objective, 6))
            @if let Some(data) = trained.files.data.first().and_then(|path| std::path::Path::new(path).file_name()) { ", fitted to " (data.to_string_lossy()) @if trained.files.data.len() > 1 { " and " (trained.files.data.len() - 1) " more" } }
            @if trained.ensemble() > 0 { ". Predictions are the mean of " (trained.ensemble()) " fits" } "."
        }
        @if summary.interrupted { p.warning { "Training was interrupted." } }
        @if let Some(goal) = &summary.missed_goal { p.warning { "Not met: " (goal) } }
        @for verdict in unproved { p.warning { code { (verdict.constraint) } " is " (verdict.finding) } }
        @if !summary.notes.is_empty() { ul.notes { @for note in &summary.notes { li { (note) } } } }
    }
}

pub fn metrics(summary: &Summary) -> Markup {
    let all = summary.metrics();
    let has = |classes: bool| {
        all.iter().any(|(_, metric)| matches!(metric.scores, Scores::Classes { .. }) == classes)
    };
    html! { @if !all.is_empty() {
        h2 { "Errors" }
        @if summary.folds > 0 { p.lead { "Validation is pooled over " (summary.folds) " folds." } }
        table {
            tr { th { "output" } th {} th.number { "rows" } @if has(false) { th.number { "rmse" } th.number { "mae" } th.number { "R\u{b2}" } } @if has(true) { th.number { "accuracy" } } }
            @for (part, metric) in &all { tr {
                td { (metric.output) } td { span.tag.(part) { (part) } } td.number { (metric.rows) }
                @match metric.scores {
                    Scores::Numbers { rmse, mae, r2 } => { @for value in [rmse, mae, r2] { td.number { (score(value)) } } },
                    Scores::Classes { accuracy } => { @if has(false) { td colspan="3" {} } td.number { (score(Some(accuracy))) } },
                }
            }}
        }
    }}
}

pub fn parameters(model: &oracle_abi::Model, summary: &Summary) -> Markup {
    let reach = summary.reach(LEVEL);
    let row = |estimate: &oracle_runtime::Estimate| {
        let declared = model.parameters.iter().find(|it| it.name == estimate.parameter);
        let end =
            |value: f64| number(declared.map_or(value, |it| value.clamp(it.lower, it.upper)), 4);
        html!(tr { td { (estimate.label()) } td.number { (number(estimate.value, 5)) } @match estimate.std_error {
            Ok(error) => { td.number { (number(error, 2)) } td.number { (end(estimate.value - reach * error)) " to " (end(estimate.value + reach * error)) } },
            Err(doubt) => td.aside colspan="2" { (doubt) },
        }})
    };
    html! { @if !summary.estimates.is_empty() {
        h2 { "Parameters" }
        (long_table(html!(th { "name" } th.number { "value" } th.number { "standard error" } th.number { "95% interval" }), summary.estimates.iter().map(row).collect()))
        ul.notes { @for line in summary.entanglements() { li { (line) } } }
    }}
}

pub fn constraints(summary: &Summary) -> Markup {
    html! { @if !summary.constraints.is_empty() {
        h2 { "Constraints" }
        table { @for verdict in &summary.constraints {
            tr { td { code { (verdict.constraint) } } td.(if verdict.finding == Finding::Proved { "proved" } else { "unproved" }) { (verdict.finding) } }
        }}
    }}
}

pub fn candidates(summary: &Summary) -> Markup {
    let row = |candidate: &oracle_runtime::Candidate| html!(tr.chosen[candidate.is_chosen] { td { code { (candidate.label()) } } td.number { (score(candidate.loss)) } td { @if candidate.is_chosen { "chosen" } (candidate.failure.as_deref().unwrap_or("")) } });
    html! { @if !summary.candidates.is_empty() {
        h2 { "Candidates" }
        (long_table(html!(th { "candidate" } th.number { "validation loss" } th {}), summary.ranking().into_iter().map(row).collect()))
    }}
}

pub fn training(summary: &Summary) -> Markup {
    let is_log = summary
        .curve
        .iter()
        .all(|&(_, objective, loss)| objective > 0.0 && loss.is_none_or(|loss| loss > 0.0));
    let line = |part, value: fn(f64, Option<f64>) -> Option<f64>| {
        let point = |&(iteration, objective, loss): &(usize, f64, Option<f64>)| {
            value(objective, loss).map(|y| [iteration as f64, if is_log { y.log10() } else { y }])
        };
        Mark::Line(part, summary.curve.iter().filter_map(point).collect::<Vec<Point>>())
    };
    let title = html!(span.tag.train { "objective" } @if summary.curve.iter().any(|point| point.2.is_some()) { span.tag.validation { "validation" } });
    html! { @if !summary.stages.is_empty() {
        h2 { "Training" }
        .charts.pairs {
            @if summary.curve.len() > 1 { (Chart { title, axes: ["iteration", "loss"], is_log, marks: vec![line("train", |objective, _| Some(objective)), line("validation", |_, loss| loss)] }.draw()) }
            div { table { @for stage in &summary.stages { tr { td { code { (stage.optimizer) } } td.number { (plural(stage.iterations, stage.unit())) } td { (stage.ending) } } } } }
        }
    }}
}
