//! Where a search starts.

use oracle_abi::{Model, Parameter, Start};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::Real;
use crate::engine::{Binding, Engine};
use crate::optimise::{Objective, Space};

/// What is frozen stays at `values`.
pub fn space(binding: &Binding, values: &[f64]) -> Space {
    let length = binding.layout.length;
    let mut space = Space {
        lower: vec![0.0; length],
        upper: vec![0.0; length],
        is_weight: vec![false; length],
    };
    for parameter in &binding.model.parameters {
        for (_, places) in binding.layout.places(parameter, &binding.data.sheet) {
            for (element, place) in places.clone().enumerate() {
                [space.lower[place], space.upper[place]] = if is_frozen(binding.model, parameter) {
                    [values[place]; 2]
                } else {
                    parameter.bounds(element)
                };
            }
            space.is_weight[places].fill(parameter.is_weight());
        }
    }
    space
}

pub fn is_frozen(model: &Model, parameter: &Parameter) -> bool {
    model.settings.freeze.iter().any(|name| parameter.is_of(name))
}

/// The start that the model states, with random weights.
pub fn written(binding: &Binding, random: &mut Pcg64) -> Vec<f64> {
    let mut values = vec![1.0; binding.layout.length];
    for parameter in &binding.model.parameters {
        for (_, places) in binding.layout.places(parameter, &binding.data.sheet) {
            match &parameter.start {
                Start::Given(start) => values[places].copy_from_slice(start),
                Start::Random(spread) => {
                    for (element, value) in values[places].iter_mut().enumerate() {
                        let drawn = spread * random.random_range(-1.0..1.0);
                        let [lower, upper] = parameter.bounds(element);
                        *value = if (lower..=upper).contains(&drawn) {
                            drawn
                        } else {
                            (-drawn).clamp(lower, upper)
                        };
                    }
                }
                Start::FromData => values[places].fill(f64::from(parameter.lower == 0.0)),
                Start::Estimated(_) => {
                    values[places].fill(1f64.clamp(parameter.lower, parameter.upper))
                }
            }
        }
    }
    for (place, measured) in first_measurements(binding) {
        values[place] = measured;
    }
    values
}

/// The place of each estimated start value whose state is measured, and its first measurement.
pub fn first_measurements(binding: &Binding) -> Vec<(usize, f64)> {
    let (sheet, mut found) = (&binding.data.sheet, Vec::new());
    for parameter in &binding.model.parameters {
        let Start::Estimated(first) = parameter.start else { continue };
        for (element, state) in
            binding.model.states[first..][..parameter.width()].iter().enumerate()
        {
            let Some(column) = state.observed else { continue };
            for run in binding.data.runs() {
                let place = binding.layout.local(sheet, parameter.offset + element, run.start);
                found.extend(
                    sheet.columns[column][run]
                        .iter()
                        .find(|value| !value.is_nan())
                        .map(|&value| (place, value.clamp(parameter.lower, parameter.upper))),
                );
            }
        }
    }
    found
}

/// A further start: new weights, and each named parameter drawn around the first start.
pub fn drawn(binding: &Binding, first: &[f64], random: &mut Pcg64) -> Vec<f64> {
    let mut values = written(binding, random);
    for parameter in binding
        .model
        .parameters
        .iter()
        .filter(|parameter| matches!(parameter.start, Start::Given(_) | Start::FromData))
    {
        // All groups share a draw: a start in which each is far off in its own way is hopeless.
        let shares: Vec<f64> = (0..parameter.width()).map(|_| random.random()).collect();
        for (_, places) in binding.layout.places(parameter, &binding.data.sheet) {
            places
                .zip(&shares)
                .for_each(|(place, &share)| values[place] = draw(parameter, first[place], share));
        }
    }
    values
}

/// The value at a share of a parameter's range of starts.
fn draw(&Parameter { lower, upper, .. }: &Parameter, start: f64, share: f64) -> f64 {
    let up_to_tenfold =
        |distance: f64| if distance > 0.0 { distance } else { 1.0 } * 10f64.powf(2.0 * share - 1.0);
    let value = match (lower.is_finite(), upper.is_finite()) {
        (true, true) if lower * upper > 0.0 && (upper / lower).log10().abs() >= 2.0 => {
            lower * (upper / lower).powf(share)
        }
        (true, true) => lower + share * (upper - lower),
        (true, false) => lower + up_to_tenfold(start - lower),
        (false, true) => upper - up_to_tenfold(upper - start),
        (false, false) => {
            start + (6.0 * share - 3.0) * if start == 0.0 { 1.0 } else { start.abs() }
        }
    };
    value.clamp(lower, upper)
}

/// Shrinks the last layer of each network that drives a state or stands behind equations, until the model works.
/// `is_free` says which parameters the user has not given.
pub fn calm<T: Real>(engine: &mut Engine<T>, values: &mut [f64], is_free: impl Fn(&str) -> bool) {
    let model = engine.binding.model;
    let drivers =
        model.learned.iter().filter(|learned| learned.drives_states || learned.behind_equations);
    let drivers = drivers.filter(|learned| !learned.parameters.is_empty());
    let last_weights = drivers.map(|learned| &model.parameters[learned.parameters.end - 2]);
    let last_weights: Vec<&Parameter> =
        last_weights.filter(|weight| is_free(&weight.name)).collect();
    for factor in [0.03, 0.1, 0.1, 0.0] {
        for weight in &last_weights {
            values[weight.offset..][..weight.width()].iter_mut().for_each(|value| *value *= factor);
        }
        if last_weights.is_empty() || engine.value(values).is_some() {
            break;
        }
    }
    super::guide::follow(engine, values, is_free);
}
