//! Results for programs.

use crate::{Evaluation, Fit, Metric, Profile, Scores, Tensor};
use serde_json::{Map, Value, json};

pub fn evaluation(evaluation: &Evaluation) -> Value {
    json!({ "objective": evaluation.objective, "gradient": evaluation.gradient.to_json() })
}

pub fn training(fit: &Fit) -> Value {
    let summary = &fit.summary;
    let mut parameters = Map::new();
    for estimates in summary.estimates.chunk_by(|a, b| a.parameter == b.parameter) {
        let name = &estimates[0].parameter;
        let Some(value) = fit.parameters.get(name) else { continue };
        let numbers =
            estimates.iter().map(|estimate| estimate.std_error.unwrap_or(f64::NAN)).collect();
        parameters.insert(name.clone(), json!({ "value": value.to_json(), "std_error": Tensor { numbers, ..value.clone() }.to_json() }));
    }
    let candidate = |it: &crate::Candidate| json!({ "choices": choices(&it.choices), "loss": it.loss, "failure": it.failure, "chosen": it.is_chosen });
    json!({
        "objective": summary.objective,
        "parameters": parameters,
        "metrics": { "train": metrics(&summary.train), "validation": metrics(&summary.validation), "test": metrics(&summary.test) },
        "correlations": summary.correlations,
        "inseparable": summary.inseparable,
        "chosen": choices(summary.candidates.iter().find(|it| it.is_chosen).map_or(&[], |it| &it.choices)),
        "candidates": summary.candidates.iter().map(candidate).collect::<Vec<_>>(),
        "missed_goal": summary.missed_goal,
        "constraints": summary.constraints,
        "stages": summary.stages,
        "notes": summary.notes,
        "interrupted": summary.interrupted,
    })
}

fn metrics(metrics: &[Metric]) -> Map<String, Value> {
    let entry = |Metric { output, rows, scores }: &Metric| match scores {
        Scores::Numbers { rmse, mae, r2 } => {
            (output.clone(), json!({ "rows": rows, "rmse": rmse, "mae": mae, "r2": r2 }))
        }
        Scores::Classes { accuracy } => {
            (output.clone(), json!({ "rows": rows, "accuracy": accuracy }))
        }
    };
    metrics.iter().map(entry).collect()
}

/// An alternative that is a number is given as one, and any other as its text.
fn choices(choices: &[(String, String)]) -> Map<String, Value> {
    let value = |text: &str| {
        let digits = text.replace(['_', ' '], "");
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite());
        digits
            .parse::<i64>()
            .ok()
            .map(Value::from)
            .or(number.map(Value::from))
            .unwrap_or_else(|| text.into())
    };
    choices.iter().map(|(name, text)| (name.clone(), value(text))).collect()
}

pub fn profiles(profiles: &[Profile], level: f64) -> Value {
    let entry = |own: &[Profile]| {
        let part = |part: fn(&Profile) -> Option<f64>| {
            if own[0].element.is_some() {
                own.iter().map(part).collect()
            } else {
                Value::from(part(&own[0]))
            }
        };
        (
            own[0].parameter.clone(),
            json!({ "value": part(|it| Some(it.value)), "low": part(|it| it.low), "high": part(|it| it.high) }),
        )
    };
    json!({ "level": level, "parameters": profiles.chunk_by(|a, b| a.parameter == b.parameter).map(entry).collect::<Map<_, _>>() })
}
