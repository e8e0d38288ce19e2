//! Holds a bioreactor's substrate at a set point, with the feed that a fitted model calls for.

use ml_oracle::{Error, Model, Predictor, Table, include_oracle};

include_oracle!("bioreactor/model.orc");

/// In g/L, h and L/h.
const SET_POINT: f64 = 2.0;
const PERIOD: f64 = 0.5;
const LARGEST_FEED: f64 = 2.0;

/// The feed that brings the substrate to its set point within one period, by Newton's method.
fn feed(model: &mut Predictor<Bioreactor>, state: BioreactorState, t: f64) -> Result<f64, Error> {
    let mut inputs = BioreactorInputs { t, F: 0.0 };
    for _ in 0..4 {
        let mut next = state;
        // The rows are X, S and V, and the one column is F.
        let slope = model.step_with_jacobians(&mut next, &inputs, PERIOD)?.by_inputs[1][0];
        inputs.F = (inputs.F + (SET_POINT - next.S) / slope).clamp(0.0, LARGEST_FEED);
    }
    Ok(inputs.F)
}

fn main() -> Result<(), Error> {
    let runs = Table::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/bioreactor/runs.csv"))?;
    let trained = Bioreactor::new().train(&runs)?;
    // A second copy of the model stands in for the plant.
    let (mut model, mut plant) = (trained.predictor()?, trained.predictor()?);

    let mut state = BioreactorState { X: 1.0, S: 3.0, V: 1.0 };
    println!("    t      F      X      S");
    for t in (0..12).map(|period| PERIOD * f64::from(period)) {
        let inputs = BioreactorInputs { t, F: feed(&mut model, state, t)? };
        println!("{t:5.1} {:6.3} {:6.3} {:6.3}", inputs.F, state.X, state.S);
        plant.step(&mut state, &inputs, PERIOD)?;
    }
    Ok(())
}
