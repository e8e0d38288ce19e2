//! Where each learned function was trained, and where it is used beyond that.

use oracle_abi::{Learned, Model};

use crate::data::Origin;
use crate::engine::Engine;
use crate::error::rounded;
use crate::{Real, Tensor, Values};

/// The shares of the training rows, from none to all, at which each argument's value is kept.
const QUANTILES: usize = 21;
/// A value counts as outside if it is beyond an end by this share of the range.
const LEEWAY: f64 = 0.05;
pub const MOST_NOTES: usize = 5;
/// The rows that the inner quantiles are taken from.
const MOST_ROWS: usize = 4000;

/// Visits each number of each function's arguments, with its values in the rows of each call.
fn each_argument<T: Real>(
    engine: &mut Engine<T>,
    values: &[T],
    states: &[T],
    mut visit: impl FnMut(&Learned, usize, &[&[f64]]),
) {
    let model: &Model = engine.binding.model;
    if model.learned.iter().all(|learned| learned.calls == 0) {
        return;
    }
    let all = engine.evaluate(&model.program.arguments, None, values, states);
    for (place, learned) in
        model.learned.iter().enumerate().filter(|(_, learned)| learned.calls > 0)
    {
        let own = &all[model.argument_places(place)];
        for element in 0..learned.arity() {
            visit(
                learned,
                element,
                &own[element..]
                    .iter()
                    .step_by(learned.arity())
                    .map(Vec::as_slice)
                    .collect::<Vec<_>>(),
            );
        }
    }
}

/// The scales `f.seen`: a row of quantiles for each number of the arguments.
pub fn seen<T: Real>(engine: &mut Engine<T>, values: &[T], states: &[T]) -> Vec<(String, Tensor)> {
    let mut all: Vec<(String, Tensor)> = Vec::new();
    each_argument(engine, values, states, |learned, element, calls| {
        let finite = || calls.iter().copied().flatten().copied().filter(|value| value.is_finite());
        let ends = finite().fold([f64::INFINITY, f64::NEG_INFINITY], |[least, most], value| {
            [least.min(value), most.max(value)]
        });
        let mut sorted: Vec<f64> = finite()
            .step_by((calls.len() * calls[0].len()).div_ceil(MOST_ROWS) | 1)
            .chain(ends)
            .collect();
        sorted.sort_unstable_by(f64::total_cmp);
        if element == 0 {
            all.push((
                format!("{}.seen", learned.name),
                Tensor {
                    shape: vec![learned.arity(), QUANTILES],
                    groups: None,
                    numbers: Vec::new(),
                },
            ));
        }
        let quantiles =
            (0..QUANTILES).map(|share| sorted[share * (sorted.len() - 1) / (QUANTILES - 1)]);
        all.last_mut().expect("the first number has added it").1.numbers.extend(quantiles);
    });
    all
}

/// The quantiles of one number of a function's arguments, if a fit has them.
pub fn quantiles<'v>(scales: &'v Values, learned: &Learned, element: usize) -> Option<&'v [f64]> {
    scales
        .get(&format!("{}.seen", learned.name))?
        .numbers
        .chunks_exact(QUANTILES)
        .nth(element)
        .filter(|own| own[0].is_finite())
}

/// Says which of these values lie outside what training saw.
pub fn outside(
    scales: &Values,
    learned: &Learned,
    element: usize,
    calls: &[&[f64]],
    (origin, lines): (&Origin, &[u32]),
) -> Option<String> {
    let seen = quantiles(scales, learned, element)?;
    let (least, most) = (seen[0], seen[QUANTILES - 1]);
    let leeway = LEEWAY * (most - least) + 1e-6 * most.abs().max(least.abs());
    let beyond = |value: f64| (least - value).max(value - most);
    let is_outside = |value: f64| (value < least - leeway) | (value > most + leeway);
    let rows: Vec<usize> =
        (0..calls[0].len()).filter(|&row| calls.iter().any(|call| is_outside(call[row]))).collect();
    let furthest = rows
        .iter()
        .flat_map(|&row| calls.iter().map(move |call| call[row]))
        .filter(|value| !value.is_nan())
        .max_by(|a, b| beyond(*a).total_cmp(&beyond(*b)))?;
    let [least, most, furthest] = [least, most, furthest].map(rounded);
    let lines = origin.listed(rows.iter().map(|&row| lines[row]));
    let (function, argument) = (&learned.name, learned.argument_name(element));
    Some(format!(
        "{}: `{function}` was trained for `{argument}` from {least} to {most}, and is used outside that range, as far as {furthest}, in {} {lines}",
        origin.name,
        origin.unit()
    ))
}

/// The same for the rows of an engine.
pub fn all_outside<T: Real>(
    engine: &mut Engine<T>,
    values: &[T],
    states: &[T],
    scales: &Values,
) -> Vec<String> {
    let (mut notes, origin, lines) =
        (Vec::new(), engine.binding.data.origin.clone(), engine.binding.data.lines.clone());
    if scales.0.iter().any(|(name, _)| name.ends_with(".seen")) {
        each_argument(engine, values, states, |learned, element, calls| {
            notes.extend(outside(scales, learned, element, calls, (&origin, &lines)))
        });
    }
    notes.truncate(MOST_NOTES);
    notes
}
