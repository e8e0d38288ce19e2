//! A fit as one page of HTML, with no script and nothing to fetch. `html!` escapes all that it is given.

mod chart;
mod functions;
mod rows;
mod tables;

use maud::{DOCTYPE, PreEscaped, html};
use oracle_runtime::{Model, Result, Table, Trained};

const LEVEL: f64 = 0.95;

/// The report of a fit. With the `data` of training, and its `test` rows if they came apart, it also
/// sets the model beside the measurements.
pub fn report<M: Model>(
    trained: &Trained<M>,
    data: Option<&Table>,
    test: Option<&Table>,
) -> Result<String> {
    let (model, summary) = (trained.executable().description(), &trained.summary);
    let parts = data.map(|data| trained.rows(data, test)).transpose()?.unwrap_or_default();
    let name = model.name.as_deref().unwrap_or("Model");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (name) }
                (tables::overview(trained))
                .top { section { (tables::metrics(summary)) } section { (tables::parameters(trained.executable().description(), summary)) } }
                (functions::section(trained))
                (rows::experiments(model, &parts))
                (rows::residuals(model, &parts))
                (rows::confusion(model, &trained.classes, &parts))
                (tables::constraints(summary))
                (tables::candidates(summary))
                (tables::training(summary))
                h2 { "Model" }
                @for (name, value) in &trained.constants { p.lead { "With " code { (name) " = " (value) } "." } }
                pre { (trained.source.trim_end()) }
                footer { "ml-oracle " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    Ok(page.into_string())
}
