//! Results for programs.

use ml_oracle::{Evaluation, Fit, Metric, Scores, Tensor};
use serde_json::{Map, Value, json};

use crate::commands::Seconds;

pub fn evaluation(evaluation: &Evaluation) -> Value {
    json!({ "objective": evaluation.objective, "gradient": evaluation.gradient.to_json() })
}

pub fn training(fit: &Fit, seconds: Seconds) -> Value {
    let summary = &fit.summary;
    let mut parameters = Map::new();
    for estimates in summary.estimates.chunk_by(|a, b| a.parameter == b.parameter) {
        let name = &estimates[0].parameter;
        let Some(value) = fit.parameters.get(name) else { continue };
        let numbers =
            estimates.iter().map(|estimate| estimate.std_error.unwrap_or(f64::NAN)).collect();
        parameters.insert(name.clone(), json!({ "value": value.to_json(), "std_error": Tensor { numbers, ..value.clone() }.to_json() }));
    }
    json!({
        "objective": summary.objective,
        "parameters": parameters,
        "metrics": { "train": metrics(&summary.train), "validation": metrics(&summary.validation), "test": metrics(&summary.test) },
        "constraints": summary.constraints,
        "stages": summary.stages,
        "notes": summary.notes,
        "interrupted": summary.interrupted,
        "seconds": { "compile": seconds.compile, "train": seconds.train },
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
