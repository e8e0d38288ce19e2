//! Levenberg-Marquardt within bounds, as a trust region in relative changes of the values.

use super::{Ending, Normal, Objective, Space, Watcher, dot};

/// The least damping, relative to the diagonal. Less would be lost in rounding.
const RIDGE: f64 = 1e-14;

/// A bolder first step lands on a plateau more often.
const FIRST_RADIUS: f64 = 0.3;

struct Region {
    radius: f64,
    /// The damping that gave the last step, and so a guess for the next.
    damping: f64,
}

pub fn least_squares(
    objective: &mut dyn Objective,
    space: &Space,
    values: &mut [f64],
    iterations: usize,
    watcher: Watcher,
) -> Ending {
    let (Some(mut value), Some(mut normal)) =
        (objective.value(values), objective.normal_equations(values))
    else {
        return Ending::Failed;
    };
    let noise = objective.noise();
    // Most steps succeed. So cheap equations, which give the objective too, need not wait for its verdict.
    let squares = normal.squares.filter(|squares| (squares - value).abs() <= 1e4 * noise * value);
    let is_eager = squares.is_some();
    value = squares.unwrap_or(value);
    let mut sizes = vec![0.0; values.len()];
    let mut region = Region { radius: FIRST_RADIUS, damping: 0.0 };
    let mut last_polish = f64::INFINITY;
    for _ in 0..iterations {
        resize(&mut sizes, space, values, &normal, value);
        let mut avoids_bounds = false;
        loop {
            let Some((mut trial, length, is_full)) = region.trial(&normal, space, values, &sizes)
            else {
                return Ending::Converged;
            };
            let is_full = !(avoids_bounds && space.stop_short(values, &mut trial)) && is_full;
            let step: Vec<f64> =
                trial.iter().zip(values.iter()).map(|(to, from)| to - from).collect();
            let promise = normal.decrease(&step);
            // The objective can no longer judge a full step this small, but the model still can.
            let is_polish = is_full && promise.abs() <= 1e4 * noise * value.abs();
            if step.iter().all(|&change| change == 0.0)
                || is_polish
                    && (promise <= noise * noise.sqrt().sqrt() * value.abs()
                        || promise > 0.8 * last_polish)
            {
                return Ending::Converged;
            }
            let (mut reached, mut early) = (None, None);
            if promise > 0.0 {
                early = if is_eager { objective.normal_equations(&trial) } else { None };
                let squares =
                    early.as_ref().and_then(|next| next.squares).filter(|it| it.is_finite());
                reached = squares.or_else(|| objective.value(&trial));
            }
            let gain = reached.map_or(f64::NEG_INFINITY, |reached| value - reached);
            let accepted = gain > 1e-4 * promise || is_polish && gain >= -1e4 * noise * value.abs();
            let next =
                accepted.then(|| early.or_else(|| objective.normal_equations(&trial))).flatten();
            let has_failed = promise > 0.0 && reached.is_none() || accepted && next.is_none();
            if has_failed && !avoids_bounds && space.stop_short(values, &mut trial) {
                avoids_bounds = true;
                continue;
            }
            match gain / promise {
                _ if is_polish && next.is_some() => last_polish = promise,
                ratio if next.is_some() && (ratio - 1.0).abs() < 1e-6 => {
                    region.radius = region.radius.max(10.0 * length)
                }
                0.75.. if next.is_some() => {
                    // Unless the model is exact, no named value should change by more than its own size.
                    let named = (0..step.len())
                        .filter(|&place| !space.is_weight[place] && sizes[place] > 0.0);
                    let largest =
                        named.map(|place| step[place].abs() / sizes[place]).fold(0.5, f64::max);
                    region.radius = region.radius.max(length / largest);
                }
                0.25.. if next.is_some() => {}
                _ => region.radius = length * if next.is_some() { 0.5 } else { 0.25 },
            }
            if let Some((reached, next)) = reached.zip(next) {
                (value, normal) = (reached, next);
                values.copy_from_slice(&trial);
                break;
            }
            if region.radius < 1e-14 || (0.0..=noise * value.abs()).contains(&promise) {
                return Ending::Converged;
            }
        }
        if watcher(values, value).is_break() {
            return Ending::Stopped;
        }
    }
    Ending::Limit
}

/// The unit in which each value's change is measured. It follows the value's own size, but falls
/// slowly enough that the value can cross 0.
fn resize(sizes: &mut [f64], space: &Space, values: &[f64], normal: &Normal, objective: f64) {
    // The change that would, on its own, move the residuals by their whole size.
    let telling = |place| {
        Some((objective.abs() / normal.diagonal(place)).sqrt()).filter(|change| change.is_normal())
    };
    // A value at 0 gets no more pull than the others have, or it would take over their parts.
    let pulls = (0..sizes.len())
        .filter_map(|place| Some(space.size(place, values[place])? / telling(place)?));
    let pull = pulls.reduce(f64::max).map_or(1.0, |pull| pull.min(1.0));
    for (place, size) in sizes.iter_mut().enumerate() {
        *size = match space.size(place, values[place]) {
            Some(own) if space.is_weight[place] => own,
            Some(own) => own.max(0.7 * *size),
            None if *size > 0.0 => *size,
            None => pull * telling(place).unwrap_or(0.0),
        };
    }
}

impl Region {
    /// The next point to try, the length of its step, and whether that step is undamped.
    fn trial(
        &mut self,
        normal: &Normal,
        space: &Space,
        values: &[f64],
        sizes: &[f64],
    ) -> Option<(Vec<f64>, f64, bool)> {
        let mut scales = sizes.to_vec();
        let mut direction: Vec<f64> = normal.gradient.iter().map(|slope| -slope).collect();
        let mut found = None;
        loop {
            let is_held = |&place: &usize| {
                scales[place] > 0.0
                    && (space.blocks(place, values[place], direction[place])
                        || normal.diagonal(place) <= 0.0)
            };
            let held: Vec<usize> = (0..values.len()).filter(is_held).collect();
            if let Some(is_full) = found.filter(|_| held.is_empty()) {
                let mut trial: Vec<f64> = (0..values.len())
                    .map(|place| values[place] + direction[place] * scales[place])
                    .collect();
                let wanted = trial.clone();
                space.project(&mut trial);
                let is_full = is_full && trial == wanted;
                return Some((trial, dot(&direction, &direction).sqrt(), is_full));
            }
            held.into_iter().for_each(|place| scales[place] = 0.0);
            direction = self.step(normal, &scales)?;
            found = Some(self.damping == 0.0);
        }
    }

    /// Finds the damping at which the scaled step is about as long as the radius, by Newton's
    /// method on the reciprocal of its length.
    fn step(&mut self, normal: &Normal, scales: &[f64]) -> Option<Vec<f64>> {
        let slope: Vec<f64> =
            normal.gradient.iter().zip(scales).map(|(slope, scale)| slope * scale).collect();
        let (mut too_little, mut too_much) = (0.0, dot(&slope, &slope).sqrt() / self.radius);
        if !too_much.is_normal() {
            return None;
        }
        let (mut damping, mut tried_none, mut ridge) = (self.damping.min(too_much), false, RIDGE);
        let mut fallback = None;
        for _ in 0..40 {
            tried_none |= damping == 0.0;
            let Some(factor) = normal.factor(scales, |place| {
                damping + ridge * normal.diagonal(place) * scales[place].powi(2)
            }) else {
                // Where slopes cancel, rounding is not small beside the diagonal.
                if ridge > 1e4 * RIDGE {
                    (too_little, damping) = (damping, (30.0 * damping).max(RIDGE * too_much));
                } else {
                    ridge *= 30.0;
                }
                continue;
            };
            let step = factor.step(&normal.gradient);
            let length = dot(&step, &step).sqrt();
            self.damping = damping;
            if length <= 1.25 * self.radius && (damping == 0.0 || length >= 0.7 * self.radius) {
                return Some(step);
            }
            let mut solved = step.clone();
            factor.forward(&mut solved);
            let next =
                damping + (length / self.radius - 1.0) * length * length / dot(&solved, &solved);
            if length < self.radius {
                (too_much, fallback) = (damping, Some(step));
            } else {
                too_little = damping;
            }
            damping = match next {
                _ if next > too_little && next < too_much => next,
                ..=0.0 if !tried_none && too_little == 0.0 => 0.0,
                _ => (too_little * too_much).sqrt().max(1e-2 * too_much),
            };
        }
        fallback
    }
}
