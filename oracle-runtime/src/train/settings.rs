//! Refuses settings that code has made senseless. The compiler checks those that a model states.

use oracle_abi::{Descent, MOST_POINTS, MOST_STEPS, Model, Optimizer, Solver};

use crate::{Error, Result};

/// `scaling` is the setting that the model was compiled with.
pub fn check_settings(model: &Model, scaling: bool) -> Result<()> {
    let settings = &model.settings;
    let require = |holds: bool, name: &str, rule: &str| {
        if holds { Ok(()) } else { Err(Error::new(format!("the setting `{name}` {rule}"))) }
    };
    let positive = |name: &str, value: Option<f64>| {
        require(value.is_none_or(|value| value > 0.0 && value.is_finite()), name, "must be above 0")
    };
    let within = |name: &str, value: usize, most: usize| {
        require((1..=most).contains(&value), name, &format!("must be from 1 to {most}"))
    };
    require(settings.scaling == scaling, "scaling", "can change only in the model's text")?;
    require(settings.starts > 0, "starts", "must be at least 1")?;
    require(settings.folds.is_none_or(|folds| folds > 1), "folds", "must be at least 2")?;
    require(settings.ensemble.is_none_or(|members| members > 1), "ensemble", "must be at least 2")?;
    let is_learned = |name: &String| {
        model.parameters.iter().any(|it| it.is_of(name))
            || model.learned.iter().any(|it| it.name == *name)
            || !model.choices.is_empty()
    };
    require(
        settings.freeze.iter().all(is_learned),
        "freeze",
        "names something that the model does not learn",
    )?;
    within("points", settings.points, MOST_POINTS)?;
    let are_shares = |split: [f64; 3]| {
        split[0] > 0.0
            && split.iter().all(|&share| share >= 0.0)
            && (split.iter().sum::<f64>() - 1.0).abs() < 1e-6
    };
    let rule = "must be three shares that add up to 1, of which the first is above 0";
    require(settings.split.is_none_or(are_shares), "split", rule)?;
    match settings.solver {
        Solver::Rk4 { steps } => within("steps", steps, MOST_STEPS)?,
        Solver::Automatic => {}
        Solver::Explicit { rtol, atol } | Solver::Stiff { rtol, atol } => {
            positive("rtol", rtol).and(positive("atol", atol))?
        }
    }
    settings.optimizer.iter().try_for_each(|optimizer| match *optimizer {
        Optimizer::Adam(descent) | Optimizer::Sgd(descent) => {
            let Descent { rate, final_rate, batch, .. } = descent;
            positive("rate", Some(rate))?;
            positive("final_rate", final_rate)?;
            require(batch != Some(0), "batch", "must be at least 1")
        }
        Optimizer::Lbfgs { .. } => Ok(()),
        Optimizer::LeastSquares { .. } => require(
            model.program.squares.is_some(),
            "optimizer",
            "cannot be least squares, since the objective is no sum of squares",
        ),
    })
}
