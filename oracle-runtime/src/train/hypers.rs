//! Where the hyperparameters start that a model leaves out.

use oracle_abi::{Method, Role};

use super::{inducing, moments, periods};
use crate::Real;
use crate::data::Sheet;
use crate::engine::Engine;
use crate::moments::spread;
use crate::optimise::Objective;
use crate::process::Cloud;
use crate::real::narrow;

/// Starts are chosen from at most this many points.
pub const MOST_POINTS: usize = 8000;
/// The noise starts at this share of the labels' deviation.
const NOISE: f64 = 0.3;
/// Up to this many labels, training tries more starts than one.
const FEW_LABELS: usize = 1000;

/// What a process will see.
pub struct Sample {
    pub arguments: Cloud,
    /// Empty if it has none.
    pub labels: Vec<f64>,
    /// The level of its values, and their spread around it.
    pub level: (f64, f64),
}

impl Sample {
    /// Keeps some of the points that are finite, or else one at 0.
    pub fn new(mut columns: Vec<Vec<f64>>, has_labels: bool, level: (f64, f64)) -> Sample {
        let mut kept: Vec<usize> = (0..columns[0].len())
            .filter(|&at| columns.iter().all(|column| column[at].is_finite()))
            .collect();
        // Each argument keeps its extremes, and a stride that is no whole number keeps periods out.
        if kept.len() > MOST_POINTS {
            let extremes = columns.iter().flat_map(|column| {
                let order = |a: &&usize, b: &&usize| column[**a].total_cmp(&column[**b]);
                [kept.iter().min_by(order), kept.iter().max_by(order)]
            });
            let drawn = (0..MOST_POINTS as u32).map(|at| {
                &kept[(f64::from(sobol_burley::sample(at, 0, 0)) * kept.len() as f64) as usize
                    % kept.len()]
            });
            kept = extremes.flatten().chain(drawn).copied().collect();
        }
        columns.iter_mut().for_each(|column| {
            *column = if kept.is_empty() {
                vec![0.0]
            } else {
                kept.iter().map(|&at| column[at]).collect()
            }
        });
        Sample {
            labels: if has_labels { columns.pop().unwrap_or_default() } else { Vec::new() },
            arguments: columns,
            level,
        }
    }

    pub fn of_labels<T: Real>(engine: &mut Engine<T>, process: usize, values: &[f64]) -> Sample {
        let (mut rows, described) = (
            engine.labelled_rows(process, &narrow(values)),
            &engine.binding.model.processes[process],
        );
        let learns_mean = described.hypers.iter().any(|hyper| hyper.role == Role::Mean);
        let labels: Vec<f64> = rows
            .label
            .iter()
            .zip(&rows.mean)
            .map(|(label, mean)| if learns_mean { *label } else { label - mean })
            .collect();
        let found @ (mean, deviation) = moments(labels.iter().copied()).unwrap_or((0.0, 1.0));
        let level = match described.method {
            Method::Classifier => (0.0, 2.0),
            _ if learns_mean => (mean, spread(found)),
            _ => (0.0, spread((0.0, mean.hypot(deviation)))),
        };
        rows.arguments.push(labels);
        Sample::new(rows.arguments, true, level)
    }
}

/// Sets the hyperparameters that `is_free` names, and a process's scales.
pub fn start<T: Real>(
    engine: &mut Engine<T>,
    place: usize,
    sample: &Sample,
    (values, scales): (&mut [f64], &mut [f64]),
    is_free: &dyn Fn(&str) -> bool,
) {
    let model = engine.binding.model;
    let (process, (level, size)) = (&model.processes[place], sample.level);
    if process.inducing > 0 {
        let points = inducing::place(&sample.arguments, process.inducing).concat();
        scales[process.points..][..points.len()].copy_from_slice(&points);
    }
    let sheet = Sheet::of_columns(sample.arguments.clone(), sample.arguments[0].len());
    let features = engine.evaluate(
        &model.program.processes[place].features,
        Some(&sheet),
        &narrow(values),
        &[],
    );
    let (mut starts, mut choices) = (Vec::new(), Vec::new());
    for hyper in &process.hypers {
        let (own, parameter) =
            (&features[hyper.features.clone()], &model.parameters[hyper.parameter]);
        let moments = |axis: &Vec<f64>| moments(axis.iter().copied()).unwrap_or((0.0, 1.0));
        let norm = || {
            spread((
                0.0,
                own.iter()
                    .map(moments)
                    .fold(0.0, |norm: f64, (mean, deviation)| norm.hypot(mean).hypot(deviation)),
            ))
        };
        // Equal summands would stay equal.
        let finer = 0.3f64.powi(hyper.summand as i32);
        let swings = |axis: &Vec<f64>| periods::strongest(axis, &sample.labels);
        let swings: Vec<Vec<f64>> =
            own.iter().filter(|_| hyper.role == Role::Period).map(swings).collect();
        let earlier = choices.len() / parameter.width();
        let start = |element: usize| match hyper.role {
            Role::Length => finer * spread(moments(&own[element])) * (own.len() as f64).sqrt(),
            Role::Period => {
                swings[element].get(earlier).copied().unwrap_or(spread(moments(&own[element])))
            }
            Role::Scale => finer.sqrt() * size,
            Role::Slope => size / norm(),
            Role::Gain => norm().recip(),
            Role::Shape => 1.0,
            Role::Noise => NOISE * size,
            Role::Mean => level,
        };
        let own: Vec<f64> = (0..parameter.width()).map(start).collect();
        if is_free(&parameter.name) {
            values[parameter.offset..][..own.len()].copy_from_slice(&own);
            choices.extend((parameter.offset..).zip(swings));
        }
        starts.extend(own);
    }
    if let Method::Unlabelled { prior, .. } = process.method {
        scales[prior + 1..][..starts.len()].copy_from_slice(&starts);
    } else if sample.labels.len() <= 3 * FEW_LABELS || process.inducing > 0 {
        // The strongest swing may be a harmonic, so the evidence decides.
        engine.set_scales(scales);
        for (place, swings) in choices {
            let tried = |period: f64| {
                values[place] = period;
                (engine.value(values).unwrap_or(f64::INFINITY), period)
            };
            let multiples =
                swings.into_iter().flat_map(|period| [period, 2.0 * period, 3.0 * period]);
            if let Some((_, best)) = multiples
                .map(tried)
                .reduce(|best, other| if other.0 < best.0 - 1.0 { other } else { best })
            {
                values[place] = best;
            }
        }
    }
}

/// The evidence has several maxima: short lengths may explain what long ones leave as noise. Returns
/// the starts that are worth training from.
pub fn variations<T: Real>(engine: &mut Engine<T>, start: &[f64]) -> Vec<Vec<f64>> {
    let model = engine.binding.model;
    let hypers = || {
        model
            .processes
            .iter()
            .filter(|process| process.has_labels())
            .flat_map(|process| &process.hypers)
    };
    let varied = |length: f64, noise: f64| {
        let mut values = start.to_vec();
        for hyper in hypers() {
            let factor = match hyper.role {
                Role::Length => length,
                Role::Noise => noise,
                _ => 1.0,
            };
            let parameter = &model.parameters[hyper.parameter];
            values[parameter.offset..][..parameter.width()]
                .iter_mut()
                .for_each(|value| *value *= factor);
        }
        values
    };
    let mut all = vec![start.to_vec()];
    if !model.settings.optimizer.is_empty() || varied(2.0, 1.0) == start {
        return all;
    }
    let mut scored: Vec<(f64, Vec<f64>)> = Vec::new();
    for length in [3.0, 1.0, 0.3, 0.1, 0.03] {
        let own = [1.0, 0.1]
            .map(|noise| varied(length, noise))
            .into_iter()
            .filter_map(|values| Some((engine.value(&values)?, values)));
        scored.extend(own.min_by(|a, b| a.0.total_cmp(&b.0)));
    }
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    let wanted = if engine.labels().all(|count| count <= FEW_LABELS) { 3 } else { 1 };
    all.splice(
        0..0,
        scored
            .into_iter()
            .map(|(_, values)| values)
            .filter(|values| values != start || wanted == 1)
            .take(wanted.min(2)),
    );
    all.truncate(wanted);
    all
}
