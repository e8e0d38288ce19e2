//! Profile-likelihood intervals: how far each parameter can move, with all others fitted anew, before the fit
//! is significantly worse.

use std::ops::ControlFlow;

use rayon::prelude::*;
use serde::Serialize;

use crate::data::Dataset;
use crate::optimise::{Objective, in_logarithms, lbfgs, least_squares};
use crate::predict::reach;
use crate::train::{space, uncertainty};
use crate::{Doubt, Error, Estimate, Fit, Real, Result, Typed};

/// A side is open if the fit is no worse this many times the value's own size away.
const FURTHEST: f64 = 1e4;
const STEPS: usize = 60;

/// The values of a parameter that the data allows. An end is `None` if it allows all that way, up to a bound
/// or without end.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    pub parameter: String,
    /// Its index in a vector.
    pub element: Option<usize>,
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

pub fn all<T: Real>(
    typed: Typed<T>,
    fit: &Fit,
    data: &Dataset,
    level: f64,
) -> Result<Vec<Profile>> {
    let (model, mut engine) = (typed.model, typed.bind(data.clone())?);
    let values = engine.adopt(&fit.parameters, &fit.scales).0;
    let (variance, freedom) =
        uncertainty::unit_of_objective(&mut engine, &values).map_err(|doubt| {
            Error::new(match doubt {
                Doubt::TooFewCells => {
                    "there is no profile without more measurements than values to learn"
                }
                _ => "a profile needs an objective that is a sum of squares or a likelihood",
            })
        })?;
    let rise = variance * reach(level, freedom).powi(2);
    let optimise = if model.program.squares.is_some() && model.program.likelihood.is_none() {
        least_squares
    } else if model.processes.is_empty() {
        lbfgs
    } else {
        in_logarithms
    };
    // A network that has stopped early is at no minimum, which a profile must rise from.
    let mut best = values.clone();
    let bounds = space(&engine.binding, &values);
    optimise(&mut engine, &bounds, &mut best, 300, &mut |_, _| ControlFlow::Continue(()));
    let is_better = engine
        .value(&values)
        .zip(engine.value(&best))
        .is_some_and(|(own, best)| own - best > 0.01 * variance);
    if is_better && !model.program.requirements.is_empty() {
        return Err(Error::new(
            "a profile does not enforce a `require`, and without that there is a better fit",
        )
        .help("the standard errors allow for it; or state it as a parameter's bounds"));
    }
    let values = if is_better { best } else { values };
    let place_of = |estimate: &Estimate| {
        let parameter =
            model.parameters.iter().find(|it| it.name == estimate.parameter && it.per.is_none())?;
        estimate
            .element
            .or(Some(0))
            .filter(|&element| element < parameter.width())
            .map(|element| parameter.offset + element)
    };
    let named = fit
        .summary
        .estimates
        .iter()
        .filter(|it| it.std_error != Err(Doubt::Frozen))
        .filter_map(|it| Some((it, place_of(it)?)));
    let sides: Vec<(&Estimate, usize, f64)> = named
        .flat_map(|(estimate, place)| [(estimate, place, -1.0), (estimate, place, 1.0)])
        .collect();
    let end = |&(estimate, place, side): &(&Estimate, usize, f64)| {
        let mut engine = typed.bind(data.clone()).ok()?;
        engine.adopt(&fit.parameters, &fit.scales);
        let mut space = bounds.clone();
        let room = (if side > 0.0 { space.upper[place] } else { space.lower[place] }
            - values[place])
            .abs();
        let (least, mut inside) = (engine.value(&values)?, values.clone());
        // The root of the rise is nearly linear in the distance, and is 1 at the end.
        let mut height = |distance: f64| {
            let mut trial = inside.clone();
            trial[place] =
                (values[place] + side * distance).clamp(values[place] - room, values[place] + room);
            (space.lower[place], space.upper[place]) = (trial[place], trial[place]);
            optimise(&mut engine, &space, &mut trial, 300, &mut |_, _| ControlFlow::Continue(()));
            let height = engine
                .value(&trial)
                .map_or(f64::INFINITY, |value| ((value - least).max(0.0) / rise).sqrt());
            if height < 1.0 {
                inside = trial;
            }
            height
        };
        let size = if values[place] == 0.0 { 1.0 } else { values[place].abs() };
        let first_step =
            estimate.std_error.ok().filter(|error| error.is_normal()).unwrap_or(0.05 * size);
        crossing(&mut height, first_step, room.min(FURTHEST * size.max(first_step)))
            .map(|distance| values[place] + side * distance)
    };
    let ends: Vec<Option<f64>> = sides.par_iter().map(end).collect();
    let profiles = sides.chunks(2).zip(ends.chunks(2)).map(|(sides, ends)| {
        let (Estimate { parameter, element, .. }, value) = (sides[0].0.clone(), values[sides[0].1]);
        Profile { parameter, element, value, low: ends[0], high: ends[1] }
    });
    Ok(profiles.collect())
}

/// The distance, up to `most`, at which `height` rises through 1.
fn crossing(height: &mut dyn FnMut(f64) -> f64, first: f64, most: f64) -> Option<f64> {
    let (mut near, mut far, mut distance) = ((0.0, 0.0), None::<(f64, f64)>, first.min(most));
    for _ in 0..STEPS {
        let found = (distance, height(distance));
        match found.1 {
            height if (height - 1.0).abs() < 1e-5 => return Some(distance),
            ..1.0 if distance >= most => return None,
            ..1.0 => near = found,
            _ => far = Some(found),
        }
        distance = match far {
            None => (distance / found.1.clamp(0.4, 0.99)).min(most),
            Some((far, _)) if far - near.0 < 1e-6 * far => break,
            Some(far) => {
                near.0
                    + (far.0 - near.0)
                        * if far.1.is_finite() {
                            ((1.0 - near.1) / (far.1 - near.1)).clamp(0.02, 0.98)
                        } else {
                            0.5
                        }
            }
        };
    }
    far.map(|_| distance)
}
