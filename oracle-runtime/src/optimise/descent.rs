//! Adam and plain gradient descent, on batches.

use oracle_abi::Descent;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::{Ending, Space, Watcher};
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::Engine;
use crate::kernels::{AdamStep, Moments, widely};
use crate::real::narrow;

/// How often a step on which the model fails is halved.
const RETREATS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Sgd,
    Adam,
    /// Each named parameter's rate is relative to its size.
    ScaledAdam,
}

/// The watcher sees each epoch, with the mean objective of its batches.
pub fn descend<T: Real>(
    engine: &mut Engine<T>,
    method: Method,
    plan: Descent,
    space: &Space,
    values: &mut [f64],
    random: &mut Pcg64,
    watcher: Watcher,
) -> Ending {
    let paced = |(place, &value): (usize, &f64)| {
        let pace = space
            .size(place, value)
            .filter(|&size| method == Method::ScaledAdam && size != 1.0)
            .map(T::of);
        Some((place, pace?))
    };
    let paces: Vec<(usize, T)> = values.iter().enumerate().filter_map(paced).collect();
    let is_bounded =
        |&place: &usize| space.lower[place].is_finite() || space.upper[place].is_finite();
    let places = (0..values.len()).filter(is_bounded);
    let bounded = places.clone().next().unwrap_or(0)..places.max().map_or(0, |last| last + 1);
    let [lower, upper] =
        [&space.lower, &space.upper].map(|bounds| narrow::<T>(&bounds[bounded.clone()]));
    let [mut current, mut previous] =
        [(); 2].map(|()| Aligned::<T>::zeros(Moments::<T>::padded(values.len())));
    current.iter_mut().zip(values.iter()).for_each(|(own, &value)| *own = T::of(value));
    previous.copy_from(&current);
    let first = current.to_vec();
    let mut moments = Moments::new(values.len());

    let mut units = engine.binding.units.clone();
    let size = plan.batch.unwrap_or(usize::MAX).min(units.len()).max(1);
    let batches = units.len().div_ceil(size).max(1);
    let last_step = (plan.epochs as f64 * batches as f64 - 1.0).max(1.0);
    let (mut rate, decay) =
        (plan.rate, plan.final_rate.map_or(1.0, |last| (last / plan.rate).powf(last_step.recip())));
    let mut ending = Ending::Limit;
    engine.follow_roots(true);
    'epochs: for _ in 0..plan.epochs {
        if batches > 1 && engine.binding.model.settings.shuffle {
            units.shuffle(random);
        }
        let mut sum = 0.0;
        for begin in (0..batches).map(|batch| batch * size) {
            let batch = (batches > 1).then(|| &units[begin..units.len().min(begin + size)]);
            let found =
                retreat(&mut current, &previous, |current| engine.finite_gradient(current, batch));
            let Some(objective) = found else {
                ending = Ending::Failed;
                break 'epochs;
            };
            sum += objective;
            let gradient = engine.slopes();
            std::mem::swap(&mut current, &mut previous);
            match method {
                Method::Sgd => current
                    .iter_mut()
                    .zip(previous.iter().zip(gradient.iter()))
                    .for_each(|(to, (&from, &slope))| *to = from - T::of(rate) * slope),
                _ => moments.step(AdamStep { rate, gradient, from: &previous, to: &mut current }),
            }
            for &(place, pace) in &paces {
                current[place] = previous[place] + pace * (current[place] - previous[place]);
            }
            widely(
                #[inline(always)]
                || project(&mut current[bounded.clone()], &lower, &upper),
            );
            rate *= decay;
        }
        values.iter_mut().zip(current.iter()).for_each(|(value, own)| *value = own.f64());
        if watcher(values, sum / batches as f64).is_break() {
            ending = Ending::Stopped;
            break;
        }
    }
    engine.follow_roots(false);
    // No batch has seen the last step yet.
    if plan.epochs > 0 {
        // Nor have all batches seen the one before, so it may have to go further back.
        let mut works =
            |current: &[T]| engine.objective(current).ok().filter(|value| value.is_finite());
        if retreat(&mut current, &previous, &mut works).is_none() {
            retreat(&mut current, &first, works);
        }
        values.iter_mut().zip(current.iter()).for_each(|(value, own)| *value = own.f64());
        space.project(values);
    }
    ending
}

/// Evaluates at `current`, which it moves back towards `previous` until that works.
fn retreat<T: Real>(
    current: &mut [T],
    previous: &[T],
    mut evaluate: impl FnMut(&[T]) -> Option<f64>,
) -> Option<f64> {
    for _ in 0..RETREATS {
        if let Some(value) = evaluate(current) {
            return Some(value);
        }
        current
            .iter_mut()
            .zip(previous)
            .for_each(|(value, &before)| *value = before + T::of(0.5) * (*value - before));
    }
    current.copy_from_slice(previous);
    None
}

#[inline(always)]
fn project<T: Real>(values: &mut [T], lower: &[T], upper: &[T]) {
    for ((value, &lower), &upper) in values.iter_mut().zip(lower).zip(upper) {
        let raised = if *value < lower { lower } else { *value };
        *value = if raised > upper { upper } else { raised };
    }
}
