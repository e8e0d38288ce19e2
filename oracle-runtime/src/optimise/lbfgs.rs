//! Limited-memory BFGS within bounds: a quasi-Newton step in the values that no bound holds, and
//! a search along its projection.

use std::collections::VecDeque;

use super::{Ending, Objective, Space, Watcher, dot};

const MEMORY: usize = 20;
const TRIALS: usize = 50;
/// The most values whose curvature is measured, at a few gradients each.
const MOST_MEASURED: usize = 200;
/// The Wolfe conditions: the share of the promised decrease, and of the slope that may remain.
const SUFFICIENT: f64 = 1e-4;
const FLAT: f64 = 0.9;

#[derive(Clone)]
struct Point {
    values: Vec<f64>,
    objective: f64,
    gradient: Vec<f64>,
}

/// A step, and the change of the gradient over it.
type Pair = (Vec<f64>, Vec<f64>);

pub fn lbfgs(
    objective: &mut dyn Objective,
    space: &Space,
    values: &mut [f64],
    iterations: usize,
    watcher: Watcher,
) -> Ending {
    minimise(false, objective, space, values, iterations, watcher)
}

/// If it `always_measures`, every start takes its sizes from the curvature, and not only the last.
pub fn minimise(
    always_measures: bool,
    objective: &mut dyn Objective,
    space: &Space,
    values: &mut [f64],
    iterations: usize,
    watcher: Watcher,
) -> Ending {
    let Some((value, gradient)) = objective.value_and_gradient(values) else {
        return Ending::Failed;
    };
    let mut point = Point { values: values.to_vec(), objective: value, gradient };
    let (mut history, mut metric, mut stalls) = (VecDeque::new(), Vec::new(), 0);
    let (mut at_restart, mut is_measured) = (f64::INFINITY, false);
    for _ in 0..iterations {
        let noise = 4.0 * objective.noise() * point.objective.abs();
        if history.is_empty() {
            // The search ends when a fresh start has gained nothing: in the values' present sizes,
            // and then in those that the curvature gives.
            let is_stuck = at_restart - point.objective <= 100.0 * noise;
            if is_stuck && is_measured {
                return Ending::Converged;
            }
            let size = |(place, &value)| {
                space
                    .size(place, value)
                    .unwrap_or(1.0)
                    .max(metric.get(place).map_or(0.0, |old: &f64| 1e-2 * old.sqrt()))
            };
            let mut sizes: Vec<f64> = point.values.iter().enumerate().map(size).collect();
            let has_changed = (is_stuck || always_measures)
                && measure_sizes(objective, space, &point, &mut sizes);
            if is_stuck && !has_changed {
                return Ending::Converged;
            }
            (at_restart, is_measured) = (point.objective, is_stuck);
            metric = sizes.into_iter().map(|size| size * size).collect();
        }
        let direction = direction(&point, space, &history, &metric);
        let Some(next) = search(objective, space, &point, &direction) else {
            history.clear();
            continue;
        };
        stalls = if point.objective - next.objective <= noise { stalls + 1 } else { 0 };
        let pair =
            (difference(&next.values, &point.values), difference(&next.gradient, &point.gradient));
        if history.len() == MEMORY {
            history.pop_front();
        }
        history.push_back(pair);
        if stalls >= 3 {
            history.clear();
        }
        point = next;
        values.copy_from_slice(&point.values);
        if watcher(values, point.objective).is_break() {
            return Ending::Stopped;
        }
    }
    Ending::Limit
}

/// Replaces the size of each named value by the change over which the objective bends by its own
/// size. A value that started at 0 may be far smaller than that. Returns whether it did any.
fn measure_sizes(
    objective: &mut dyn Objective,
    space: &Space,
    point: &Point,
    sizes: &mut [f64],
) -> bool {
    let is_free = |place: usize| !space.blocks(place, point.values[place], -point.gradient[place]);
    let named: Vec<usize> =
        (0..sizes.len()).filter(|&place| !space.is_weight[place] && is_free(place)).collect();
    if named.is_empty() || named.len() > MOST_MEASURED {
        return false;
    }
    let (scale, mut moved) = (point.objective.abs(), point.values.clone());
    for place in named {
        let mut step = -1e-4 * sizes[place].copysign(point.gradient[place]);
        for _ in 0..8 {
            moved[place] = point.values[place] + step;
            space.project(&mut moved);
            let Some((_, gradient)) = objective.value_and_gradient(&moved) else { break };
            let taken = moved[place] - point.values[place];
            let bend = ((gradient[place] - point.gradient[place]) * taken).abs();
            if bend > objective.noise() * scale {
                sizes[place] = taken.abs() * (scale / bend).sqrt();
                break;
            }
            step *= 1e3;
        }
        moved[place] = point.values[place];
    }
    true
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The two-loop recursion, on the values that are free to move.
fn direction(point: &Point, space: &Space, history: &VecDeque<Pair>, metric: &[f64]) -> Vec<f64> {
    let held: Vec<usize> = (0..metric.len())
        .filter(|&place| space.blocks(place, point.values[place], -point.gradient[place]))
        .collect();
    let add = |to: &mut [f64], factor: f64, from: &[f64]| {
        to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
        held.iter().for_each(|&place| to[place] = 0.0);
    };
    let in_metric = |vector: &[f64]| -> Vec<f64> {
        vector.iter().zip(metric).map(|(value, metric)| value * metric).collect()
    };
    let free_dot = |a: &[f64], b: &[f64]| {
        dot(a, b) - held.iter().map(|&place| a[place] * b[place]).sum::<f64>()
    };

    let mut q = vec![0.0; metric.len()];
    add(&mut q, -1.0, &point.gradient);
    let mut used = Vec::new();
    for (step, change) in history.iter().rev() {
        let curvature = free_dot(step, change);
        if curvature > 0.0 && curvature.is_normal() {
            let share = dot(step, &q) / curvature;
            add(&mut q, -share, change);
            used.push((step, change, curvature, share));
        }
    }
    let length = match used.first() {
        Some(&(_, change, curvature, _)) => curvature / free_dot(change, &in_metric(change)),
        None => 0.5 / dot(&q, &in_metric(&q)).sqrt(),
    };
    let mut direction: Vec<f64> = in_metric(&q).into_iter().map(|value| length * value).collect();
    for &(step, change, curvature, share) in used.iter().rev() {
        let correction = share - dot(change, &direction) / curvature;
        add(&mut direction, correction, step);
    }
    direction
}

/// A point along the projected direction that is low enough and, if one is found, flat enough.
fn search(
    objective: &mut dyn Objective,
    space: &Space,
    from: &Point,
    direction: &[f64],
) -> Option<Point> {
    let (mut length, mut too_short, mut too_long) = (1.0, 0.0, f64::INFINITY);
    let (mut best, mut avoids_bounds) = (None::<Point>, false);
    for _ in 0..TRIALS {
        let mut values: Vec<f64> = from
            .values
            .iter()
            .zip(direction)
            .map(|(value, direction)| value + length * direction)
            .collect();
        space.project(&mut values);
        if avoids_bounds {
            space.stop_short(&from.values, &mut values);
        }
        let step = difference(&values, &from.values);
        let promise = dot(&from.gradient, &step);
        if !promise.is_finite()
            || promise == 0.0
            || best.as_ref().is_some_and(|best| best.values == values)
        {
            break;
        }
        let trial = (promise < 0.0).then(|| objective.value_and_gradient(&values)).flatten();
        if trial.is_none()
            && promise < 0.0
            && !avoids_bounds
            && space.stop_short(&from.values, &mut values)
        {
            avoids_bounds = true;
            continue;
        }
        let lowest = best.as_ref().map_or(f64::INFINITY, |best| best.objective);
        let mut share = 0.25;
        match trial {
            Some((value, gradient))
                if value <= from.objective + SUFFICIENT * promise && value < lowest =>
            {
                let is_flat = dot(&gradient, &step) >= FLAT * promise;
                best = Some(Point { values, objective: value, gradient });
                if is_flat {
                    break;
                }
                too_short = length;
            }
            _ if -promise <= objective.noise() * from.objective.abs() && promise < 0.0 => break,
            failed => {
                // The minimum of the parabola through what is known.
                share = failed.map_or(share, |(value, _)| {
                    (-0.5 * promise / (value - from.objective - promise)).clamp(0.01, 0.5)
                });
                too_long = length;
            }
        }
        if too_short > 0.9 * too_long {
            break;
        }
        length = match (too_short > 0.0, too_long.is_finite()) {
            (true, true) => too_short.midpoint(too_long),
            (true, false) => 4.0 * length,
            (false, _) => share * length,
        };
    }
    best
}
