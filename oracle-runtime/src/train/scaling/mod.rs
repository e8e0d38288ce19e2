//! Chooses the scales, from the training rows alone.
//!
//! A learned function's arguments get mean 0 and deviation 1, or map their declared range onto
//! [-1, 1]. Its result gets the size at which it can explain what the data shows.

mod effect;
mod trial;

use oracle_abi::{Argument, Ending, Learned, LearnedKind, Model};

use super::hypers::{self, MOST_POINTS, Sample};
use crate::engine::Engine;
use crate::moments::{moments, spread};
use crate::real::narrow;
use crate::{Error, Real, Result, Values};

/// An exponent at which a factor is as good as 0.
const VANISHING: f64 = -80.0;

struct Surveyor<'e, 'a, T> {
    engine: &'e mut Engine<'a, T>,
    model: &'a Model,
    values: Vec<T>,
    scales: Vec<f64>,
    /// The best guess of the state at each row.
    states: Vec<T>,
}

/// `given` holds the scales of the functions whose weights come from a fit. It also starts the
/// hyperparameters that `is_free` names.
pub fn choose<T: Real>(
    engine: &mut Engine<T>,
    start: &mut [f64],
    given: Option<&Values>,
    is_free: &dyn Fn(&str) -> bool,
) -> Result<Vec<f64>> {
    let model = engine.binding.model;
    let mut scales = vec![1.0; model.program.shared.scales.len()];
    for learned in &model.learned {
        let [centres, _, offsets, _] = learned.scale_places();
        let level_and_least = learned
            .construction_places()
            .into_iter()
            .flat_map(|[level, _, least, _]| level.chain(least));
        centres.chain(offsets).chain(level_and_least).for_each(|place| scales[place] = 0.0);
    }
    let neutral = scales.clone();
    given.inspect(|given| given.write_scales(model, &mut scales));
    let is_given = |learned: &Learned| {
        let has = |part| {
            given.is_some_and(|given| given.get(&format!("{}.{part}", learned.name)).is_some())
        };
        has("size") && has("level") == learned.construction.is_some()
    };
    let is_scaled = |learned: &&Learned| {
        learned.scale_places().into_iter().any(|places| scales[places.clone()] != neutral[places])
    };
    if let Some(learned) = model.learned.iter().find(is_scaled).filter(|_| !model.settings.scaling)
    {
        return Err(Error::new(format!(
            "the weights of `{}` were fitted with scaling, and this model has `scaling = none`",
            learned.name
        )));
    }
    for output in &model.outputs {
        for element in 0..output.width {
            let moments = moments(engine.binding.data.sheet.present(output.observed + element));
            scales[output.scales + element] = moments.map_or(1.0, spread).powi(-2);
        }
    }
    // A fit's process serves only if its values belong to its inducing points, and those are as many.
    let is_new = |place: usize| {
        let (process, learned) =
            (&model.processes[place], &model.learned[model.processes[place].learned]);
        let points = given.and_then(|given| given.get(&format!("{}.inducing", learned.name)));
        !is_given(learned)
            || process.has_labels()
            || points.map_or(0, |points| points.numbers.len()) != process.inducing * learned.arity()
    };
    let is_open = |learned: &Learned| match learned.kind {
        LearnedKind::Process(place) => {
            is_new(place)
                && (!model.processes[place].has_labels() || learned.construction.is_some())
        }
        _ => model.settings.scaling && !is_given(learned),
    };
    let open: Vec<usize> =
        (0..model.learned.len()).filter(|&place| is_open(&model.learned[place])).collect();
    let mut surveyor =
        Surveyor { engine, model, values: narrow(start), scales, states: Vec::new() };
    if !open.is_empty() {
        surveyor.guess_states(&open);
    }
    // A function's arguments may come from another, and then follow its scales.
    for _ in 0..open.len().min(2) {
        for &place in &open {
            // The arguments of a function inside equations follow from its result.
            if model.learned[place].behind_equations {
                surveyor.scale_result(place, &open);
                surveyor.scale_arguments(place, &surveyor.silenced(&[place]));
            } else {
                surveyor.scale_arguments(place, &surveyor.scales.clone());
                surveyor.scale_result(place, &open);
            }
        }
    }
    let is_unlabelled = |learned: &Learned| matches!(learned.kind, LearnedKind::Process(place) if !model.processes[place].has_labels());
    for (place, learned) in model.learned.iter().enumerate() {
        let Some([level, spread, ..]) = learned.construction_places() else { continue };
        let [.., offset, size] = learned.scale_places();
        if open.contains(&place) {
            surveyor.scales.copy_within(offset.clone(), level.start);
            surveyor.scales.copy_within(size.clone(), spread.start);
        }
        // A process without labels still needs them for its start.
        if !is_unlabelled(learned) {
            surveyor.scales[offset].fill(0.0);
            surveyor.scales[size].fill(1.0);
        }
    }
    for place in (0..model.processes.len()).filter(|&place| is_new(place)) {
        let sample = match model.processes[place].has_labels() {
            true => {
                surveyor.engine.set_scales(&surveyor.scales);
                Sample::of_labels(surveyor.engine, place, start)
            }
            false => surveyor.sample(model.processes[place].learned),
        };
        hypers::start(surveyor.engine, place, &sample, (start, &mut surveyor.scales), is_free);
    }
    // A process is in the data's units.
    for places in
        model.processes.iter().flat_map(|process| model.learned[process.learned].scale_places())
    {
        surveyor.scales[places.clone()].copy_from_slice(&neutral[places]);
    }
    Ok(surveyor.scales)
}

impl<T: Real> Surveyor<'_, '_, T> {
    /// The scales with these functions silenced, so that each gives its offset.
    fn silenced(&self, functions: &[usize]) -> Vec<f64> {
        let mut scales = self.scales.clone();
        functions.iter().for_each(|&place| {
            scales[self.model.learned[place].scale_places()[3].clone()].fill(0.0)
        });
        scales
    }

    fn survey(&mut self, scales: &[f64]) -> Vec<Vec<f64>> {
        self.engine.set_scales(scales);
        self.engine.evaluate(&self.model.program.survey, None, &self.values, &self.states)
    }

    /// The measurements where a state has them, and else the known physics on its own.
    fn guess_states(&mut self, open: &[usize]) {
        let (count, mut scales) = (self.model.row_states().len(), self.silenced(open));
        // A result of 0 does not silence a function inside `exp`.
        let simulated = [None, Some(VANISHING), Some(-VANISHING)].into_iter().find_map(|offset| {
            for (&place, offset) in open.iter().zip(offset.into_iter().cycle()) {
                scales[self.model.learned[place].scale_places()[2].clone()].fill(offset);
            }
            self.engine.set_scales(&scales);
            self.engine.states(&self.values).ok()
        });
        self.states =
            simulated.unwrap_or_else(|| vec![T::ONE; count * self.engine.binding.data.len()]);
        let data = &self.engine.binding.data;
        for (place, column) in self
            .model
            .row_states()
            .iter()
            .enumerate()
            .filter_map(|(place, state)| Some((place, state.observed?)))
        {
            for run in data.runs() {
                let measured = &data.sheet.columns[column];
                let Some(mut last) =
                    measured[run.clone()].iter().copied().find(|value| !value.is_nan())
                else {
                    continue;
                };
                for row in run {
                    last = if measured[row].is_nan() { last } else { measured[row] };
                    self.states[row * count + place] = T::of(last);
                }
            }
        }
    }

    /// Each number of the arguments of each call of a function, unless ranges say all there is to know.
    fn survey_arguments(&mut self, place: usize, scales: &[f64]) -> Vec<Vec<f64>> {
        let (model, learned) = (self.model, &self.model.learned[place]);
        if learned.calls == 0 || learned.arguments.iter().all(|argument| argument.range.is_some()) {
            return Vec::new();
        }
        self.engine.set_scales(scales);
        let mut all =
            self.engine.evaluate(&model.program.arguments, None, &self.values, &self.states);
        all.drain(model.argument_places(place)).collect()
    }

    /// What a process without labels will see: each argument's range, or else its values in the rows.
    fn sample(&mut self, place: usize) -> Sample {
        let (learned, survey) =
            (&self.model.learned[place], self.survey_arguments(place, &self.silenced(&[place])));
        let count = if survey.is_empty() { MOST_POINTS } else { learned.calls * survey[0].len() };
        let arguments = learned
            .arguments
            .iter()
            .flat_map(|argument| std::iter::repeat_n(argument, argument.width));
        let axis = |(element, argument): (usize, &Argument)| match argument
            .range
            .or(argument.spanned)
            .or(survey.is_empty().then_some([-1.0, 1.0]))
        {
            Some([lower, upper]) => (0..count as u32)
                .map(|at| {
                    lower
                        + (upper - lower)
                            * f64::from(sobol_burley::sample(
                                at % (1 << 16),
                                element as u32 % 256,
                                0,
                            ))
                })
                .collect(),
            None => survey[element..]
                .iter()
                .step_by(learned.arity())
                .take(learned.calls)
                .flatten()
                .copied()
                .collect(),
        };
        let [.., offset, size] = learned.scale_places().map(|places| self.scales[places.start]);
        Sample::new(arguments.enumerate().map(axis).collect(), false, (offset, size))
    }

    fn scale_arguments(&mut self, place: usize, scales: &[f64]) {
        let (learned, survey) = (&self.model.learned[place], self.survey_arguments(place, scales));
        let counted = &self.engine.binding.data.sheet.counted;

        let [centres, factors, ..] = learned.scale_places();
        let arguments = learned
            .arguments
            .iter()
            .flat_map(|argument| std::iter::repeat_n(argument, argument.width));
        for (element, argument) in arguments.enumerate() {
            let calls = survey.iter().skip(element).step_by(learned.arity()).take(learned.calls);
            let seen = calls.flat_map(|call| {
                call.iter().zip(counted).filter(|(_, counted)| **counted).map(|(&value, _)| value)
            });
            let of_range =
                |[lower, upper]: [f64; 2]| (lower.midpoint(upper), 0.5 * (upper - lower));
            let found = argument
                .range
                .or(argument.spanned)
                .map(of_range)
                .or_else(|| moments(seen.clone()))
                .unwrap_or((0.0, 1.0));
            if let Some([.., least, most]) = learned.construction_places() {
                let ends = seen
                    .filter(|value| value.is_finite())
                    .chain(argument.spanned.into_iter().flatten());
                self.scales[least.start + element] = ends.clone().reduce(f64::min).unwrap_or(0.0);
                self.scales[most.start + element] = ends.reduce(f64::max).unwrap_or(1.0);
            }
            (self.scales[centres.start + element], self.scales[factors.start + element]) =
                (found.0, spread(found).recip());
        }
    }

    fn scale_result(&mut self, place: usize, open: &[usize]) {
        let learned = &self.model.learned[place];
        let [.., offsets, sizes] = learned.scale_places();
        for (element, &predicts) in learned.predicts.iter().enumerate() {
            let (offset, size) = (offsets.start + element, sizes.start + element);
            self.scales[offset] = 0.0;
            let direct =
                predicts.and_then(|column| moments(self.engine.binding.data.sheet.present(column)));
            let found = direct
                .map(|moments| (moments.0, spread(moments)))
                .or_else(|| self.by_guide(offset, open))
                .or_else(|| self.by_trial(learned, offset, open))
                .or_else(|| self.by_effect(learned, offset, open, [0.0, 1.0, 2.0]))
                // A rectifier is linear far from 0, which matters where the result must be large.
                .or_else(|| {
                    self.by_effect(learned, offset, open, [20.0, 21.0, 22.0])
                        .filter(|&(_, size)| size > 1.0)
                })
                .or_else(|| {
                    [1.0, -1.0]
                        .into_iter()
                        .filter(|_| learned.drives_states)
                        .find_map(|sign| self.by_exponent(offset, open, sign))
                });
            (self.scales[offset], self.scales[size]) = match (found, learned.ending) {
                (Some(found), Ending::Linear) => found,
                (Some((offset, size)), Ending::Positive) => (0.0, offset.hypot(size)),
                (None, _) | (_, Ending::Shaped) => (0.0, 1.0),
            };
        }
    }
}
