//! Results for people.

use std::io::{Result, Write};
use std::path::PathBuf;

use ml_oracle::{Doubt, Estimate, Evaluation, Fit, Metric, Scores, Summary, Verdict};
use oracle_abi::Model;

use crate::commands::Seconds;
use crate::describe;
use crate::text::{number, plural, table};

/// Of a parameter with more values, only the first are listed.
const MOST_LISTED: usize = 24;

pub fn training(
    model: &Model,
    fit: &Fit,
    seconds: Seconds,
    saved: Option<&PathBuf>,
    out: &mut impl Write,
) -> Result<()> {
    let summary = &fit.summary;
    writeln!(
        out,
        "{}: objective {}",
        model.name.as_deref().unwrap_or("Fit"),
        number(summary.objective, 6)
    )?;
    for stage in &summary.stages {
        let unit =
            if ["adam", "sgd"].contains(&stage.optimizer.as_str()) { "epoch" } else { "iteration" };
        writeln!(
            out,
            "  {}, {}: {}",
            stage.optimizer,
            plural(stage.iterations, unit),
            stage.ending
        )?;
    }
    if !summary.estimates.is_empty() {
        writeln!(out)?;
        table(&estimates(&summary.estimates), 1..3, out)?;
    }
    if !model.learned.is_empty() {
        writeln!(out)?;
        table(
            &model
                .learned
                .iter()
                .map(|learned| describe::learned(model, learned))
                .collect::<Vec<_>>(),
            0..0,
            out,
        )?;
    }
    if !summary.constraints.is_empty() {
        writeln!(out)?;
        verdicts(&summary.constraints, out)?;
    }
    for (classes, headers) in [(false, &["rmse", "mae", "r2"][..]), (true, &["accuracy"])] {
        let mut rows = metrics(summary, classes);
        if !rows.is_empty() {
            rows.insert(
                0,
                ["output", "", "rows"].iter().chain(headers).map(|&header| header.into()).collect(),
            );
            writeln!(out)?;
            table(&rows, 2..6, out)?;
        }
    }
    write!(
        out,
        "\nCompiled in {:.0} ms, trained in {} s.",
        1e3 * seconds.compile,
        number(seconds.train, 2)
    )?;
    writeln!(out, "{}", saved.map_or(String::new(), |path| format!(" Saved as {}", path.display())))
}

pub fn verdicts(verdicts: &[Verdict], out: &mut impl Write) -> Result<()> {
    let row = |verdict: &Verdict| vec![verdict.constraint.clone(), verdict.finding.to_string()];
    table(&verdicts.iter().map(row).collect::<Vec<_>>(), 0..0, out)
}

fn estimates(estimates: &[Estimate]) -> Vec<Vec<String>> {
    let mut rows = vec![["parameter", "value", "std. error"].map(String::from).to_vec()];
    for own in estimates.chunk_by(|a, b| a.parameter == b.parameter) {
        for Estimate { parameter, group, element, value, std_error } in own.iter().take(MOST_LISTED)
        {
            let index = element.map_or(String::new(), |element| format!("[{element}]"));
            let group = group.as_ref().map_or(String::new(), |group| format!(" ({group})"));
            let (error, reason) = std_error
                .map_or_else(|doubt| ("-".into(), reason(doubt)), |error| (number(error, 3), ""));
            rows.push(vec![
                format!("{parameter}{index}{group}"),
                number(*value, 6),
                error,
                reason.into(),
            ]);
        }
        if own.len() > MOST_LISTED {
            let rest = format!("`--json` lists {} more", own.len() - MOST_LISTED);
            rows.push(vec!["...".into(), String::new(), String::new(), rest]);
        }
    }
    rows
}

fn reason(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::OnBound => "ends on its bound",
        Doubt::Undetermined => "the data cannot determine it",
        Doubt::TooFewCells => "there are no more measurements than values to learn",
        Doubt::OtherObjective => "the objective is neither least squares nor a likelihood",
        Doubt::NotConverged => "training has not converged",
        Doubt::TooManyValues => "the model is too large for standard errors",
    }
}

fn metrics(summary: &Summary, classes: bool) -> Vec<Vec<String>> {
    let parts =
        [("train", &summary.train), ("validation", &summary.validation), ("test", &summary.test)];
    let mut all: Vec<(&str, &Metric)> = parts
        .iter()
        .flat_map(|&(part, metrics)| metrics.iter().map(move |metric| (part, metric)))
        .collect();
    all.retain(|(_, metric)| matches!(metric.scores, Scores::Classes { .. }) == classes);
    all.sort_by_key(|(_, metric)| summary.train.iter().position(|own| own.output == metric.output));
    let row = |(part, Metric { output, rows, scores }): (&str, &Metric)| {
        let scores = match *scores {
            Scores::Numbers { rmse, mae, r2 } => vec![
                rmse.map(|rmse| number(rmse, 4)),
                mae.map(|mae| number(mae, 4)),
                r2.map(|r2| if r2 > -1e3 { format!("{r2:.4}") } else { number(r2, 4) }),
            ],
            Scores::Classes { accuracy } => vec![Some(format!("{accuracy:.4}"))],
        };
        [output.clone(), part.into(), rows.to_string()]
            .into_iter()
            .chain(scores.into_iter().map(|score| score.unwrap_or("-".into())))
            .collect()
    };
    all.into_iter().map(row).collect()
}

pub fn evaluation(evaluation: &Evaluation, out: &mut impl Write) -> Result<()> {
    writeln!(out, "objective {}\n", number(evaluation.objective, 10))?;
    let mut rows = vec![vec!["parameter".into(), "gradient".into()]];
    for (name, tensor) in &evaluation.gradient.0 {
        rows.push(match tensor.numbers[..] {
            [slope] => vec![name.clone(), number(slope, 6)],
            _ => {
                let length =
                    tensor.numbers.iter().fold(0.0, |length: f64, &slope| length.hypot(slope));
                vec![
                    name.clone(),
                    number(length, 6),
                    format!("(the norm of {} values)", tensor.numbers.len()),
                ]
            }
        });
    }
    table(&rows, 1..2, out)
}
