//! Results for people.

use std::io::{Result, Write};
use std::path::PathBuf;

use crate::{Estimate, Evaluation, Fit, Metric, Profile, Scores, Summary, Verdict};
use oracle_abi::Model;

use super::describe;
use crate::text::{number, plural, table};

/// Of a parameter with more values, only the first are listed.
const MOST_LISTED: usize = 24;

pub fn training(model: &Model, fit: &Fit, out: &mut impl Write) -> Result<()> {
    let summary = &fit.summary;
    writeln!(
        out,
        "{}: objective {}",
        model.name.as_deref().unwrap_or("Fit"),
        number(summary.objective, 6)
    )?;
    for stage in &summary.stages {
        writeln!(
            out,
            "  {}, {}: {}",
            stage.optimizer,
            plural(stage.iterations, stage.unit()),
            stage.ending
        )?;
    }
    if fit.ensemble() > 0 {
        writeln!(
            out,
            "  predictions and metrics are those of the mean of {} fits",
            fit.ensemble()
        )?;
    }
    if summary.folds > 0 {
        writeln!(out, "  validation is pooled over {} folds", summary.folds)?;
    }
    if !summary.candidates.is_empty() {
        writeln!(out)?;
        table(&candidates(summary), 1..2, out)?;
    }
    if !summary.estimates.is_empty() {
        writeln!(out)?;
        table(&estimates(&summary.estimates), 1..3, out)?;
        summary
            .entanglements()
            .iter()
            .try_for_each(|line| writeln!(out, "  {}", line.replace(char::is_control, " ")))?;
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
    Ok(())
}

pub fn ending(
    [compile, train]: [f64; 2],
    saved: Option<&PathBuf>,
    out: &mut impl Write,
) -> Result<()> {
    write!(out, "\nCompiled in {:.0} ms, trained in {} s.", 1e3 * compile, number(train, 2))?;
    writeln!(out, "{}", saved.map_or(String::new(), |path| format!(" Saved as {}", path.display())))
}

pub fn verdicts(verdicts: &[Verdict], out: &mut impl Write) -> Result<()> {
    let row = |verdict: &Verdict| vec![verdict.constraint.clone(), verdict.finding.to_string()];
    table(&verdicts.iter().map(row).collect::<Vec<_>>(), 0..0, out)
}

fn estimates(estimates: &[Estimate]) -> Vec<Vec<String>> {
    let mut rows = vec![["parameter", "value", "std. error"].map(String::from).to_vec()];
    for own in estimates.chunk_by(|a, b| a.parameter == b.parameter) {
        for estimate in own.iter().take(MOST_LISTED) {
            let (error, reason) = estimate.std_error.map_or_else(
                |doubt| ("-".into(), doubt.to_string()),
                |error| (number(error, 3), String::new()),
            );
            rows.push(vec![estimate.label(), number(estimate.value, 6), error, reason]);
        }
        if own.len() > MOST_LISTED {
            let rest = format!("`--json` lists {} more", own.len() - MOST_LISTED);
            rows.push(vec!["...".into(), String::new(), String::new(), rest]);
        }
    }
    rows
}

fn candidates(summary: &Summary) -> Vec<Vec<String>> {
    let row = |it: &crate::Candidate| {
        let remark = if it.is_chosen { "chosen" } else { it.failure.as_deref().unwrap_or("") };
        vec![it.label(), it.loss.map_or("-".into(), |loss| number(loss, 4)), remark.into()]
    };
    let more = summary
        .candidates
        .len()
        .checked_sub(MOST_LISTED + 1)
        .map(|more| vec![format!("`--json` lists {} more", more + 1)]);
    [vec!["candidate".into(), "loss".into()]]
        .into_iter()
        .chain(summary.ranking().into_iter().take(MOST_LISTED).map(row))
        .chain(more)
        .collect()
}

pub fn profiles(profiles: &[Profile], level: f64, out: &mut impl Write) -> Result<()> {
    if profiles.is_empty() {
        return writeln!(out, "The model has no free named parameter without `per`.");
    }
    writeln!(
        out,
        "Profile-likelihood intervals at {}%. At an open end, the data sets no limit within the bounds.\n",
        (1e4 * level).round() / 100.0
    )?;
    let row = |Profile { parameter, element, value, low, high }: &Profile| {
        let name = element.map_or(parameter.clone(), |element| format!("{parameter}[{element}]"));
        [name]
            .into_iter()
            .chain(
                [Some(*value), *low, *high]
                    .map(|end| end.map_or("open".into(), |end| number(end, 6))),
            )
            .collect()
    };
    let head = ["parameter", "value", "low", "high"].map(String::from).to_vec();
    table(&[head].into_iter().chain(profiles.iter().map(row)).collect::<Vec<_>>(), 1..4, out)
}

fn metrics(summary: &Summary, classes: bool) -> Vec<Vec<String>> {
    let mut all = summary.metrics();
    all.retain(|(_, metric)| matches!(metric.scores, Scores::Classes { .. }) == classes);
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
