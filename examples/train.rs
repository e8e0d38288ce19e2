//! Trains a model that is written in Rust source, on columns in memory.

use std::ops::ControlFlow;

use ml_oracle::{Error, Model, Table, Training, oracle};

oracle! {
    /// An enzyme's rate, which saturates in its substrate.
    model Enzyme;

    /// The rate at saturation.
    param v_max = 1 in [0, inf];
    /// The concentration at half that rate.
    param k_m = 1 in [0, inf];
    input substrate;
    output rate = v_max * substrate / (k_m + substrate);
}

fn main() -> Result<(), Error> {
    // Simulated with v_max = 4 and k_m = 0.7, and a ripple for noise.
    let substrate: Vec<f64> = (1..=30).map(|row| 0.2 * f64::from(row)).collect();
    let rate = substrate.iter().map(|s| 4.0 * s / (0.7 + s) + 0.03 * (40.0 * s).sin()).collect();
    let data = Table::from_columns([("substrate", substrate), ("rate", rate)])?;

    let training = Training::new().observe(|progress| {
        println!("iteration {}: {:.3e}", progress.iteration.0, progress.objective);
        ControlFlow::Continue(())
    });
    let trained = Enzyme::new().train_with(&data, training)?;

    let (values, errors) = (trained.parameters(), trained.std_errors());
    println!("v_max = {:.3} ± {:.3}", values.v_max, errors.v_max);
    println!("k_m   = {:.3} ± {:.3}", values.k_m, errors.k_m);
    let rate = trained.predictor()?.predict(&EnzymeInputs { substrate: 10.0 })?.rate;
    println!("at 10, the rate is {rate:.3}");
    Ok(())
}
