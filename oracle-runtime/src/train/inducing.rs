//! Places inducing points among a sample of a process's arguments.

use super::moments;
use crate::process::Cloud;

const ROUNDS: usize = 8;

/// For one argument they run from end to end, with a density that follows the root of the sample's. For
/// more they are the means of clusters, each of which starts at the point that is furthest from the others.
pub fn place(sample: &Cloud, count: usize) -> Cloud {
    if let [axis] = &sample[..] {
        return vec![along(axis.clone(), count)];
    }
    let weights: Vec<f64> = sample
        .iter()
        .map(|axis| {
            moments(axis.iter().copied())
                .map_or(0.0, |(_, deviation)| deviation.powi(-2).min(f64::MAX))
        })
        .collect();
    let (size, mut centres) = (sample[0].len(), vec![Vec::with_capacity(count); sample.len()]);
    // For each point, its distance from the nearest centre so far, and that centre.
    let approach = |nearest: &mut [(f64, usize)], centres: &Cloud, centre: usize| {
        let mut distances = vec![0.0; size];
        for ((axis, own), weight) in sample.iter().zip(centres).zip(&weights) {
            distances
                .iter_mut()
                .zip(axis)
                .for_each(|(sum, value)| *sum += weight * (value - own[centre]).powi(2));
        }
        nearest
            .iter_mut()
            .zip(distances)
            .filter(|(nearest, distance)| *distance < nearest.0)
            .for_each(|(nearest, distance)| *nearest = (distance, centre));
    };
    let mut nearest = vec![(f64::INFINITY, 0); size];
    for centre in 0..count {
        let furthest = (0..size)
            .max_by(|&a, &b| nearest[a].0.total_cmp(&nearest[b].0))
            .expect("the sample has a point");
        centres.iter_mut().zip(sample).for_each(|(own, axis)| own.push(axis[furthest]));
        approach(&mut nearest, &centres, centre);
    }
    for _ in 0..ROUNDS {
        for (own, axis) in centres.iter_mut().zip(sample) {
            let mut sums = vec![(0.0, 0.0); count];
            nearest.iter().zip(axis).for_each(|(&(_, centre), value)| {
                sums[centre] = (sums[centre].0 + value - own[centre], sums[centre].1 + 1.0)
            });
            own.iter_mut()
                .zip(sums)
                .for_each(|(own, (sum, members))| *own += sum / f64::max(members, 1.0));
        }
        nearest.fill((f64::INFINITY, 0));
        (0..count).for_each(|centre| approach(&mut nearest, &centres, centre));
    }
    centres
}

fn along(mut axis: Vec<f64>, count: usize) -> Vec<f64> {
    axis.sort_by(f64::total_cmp);
    // Over several neighbours, the chance gaps of an even sample average out.
    let last = axis[axis.len() - 1];
    let knots: Vec<f64> =
        axis.iter().copied().step_by(axis.len().div_ceil(64)).chain([last]).collect();
    let mut masses = vec![0.0];
    knots
        .windows(2)
        .for_each(|pair| masses.push(masses[masses.len() - 1] + (pair[1] - pair[0]).sqrt()));
    let at = |place: usize| {
        let mass = masses[masses.len() - 1]
            * if count > 1 { place as f64 / (count - 1) as f64 } else { 0.5 };
        let after = masses.partition_point(|&own| own < mass).clamp(1, masses.len() - 1);
        let share =
            (mass - masses[after - 1]) / (masses[after] - masses[after - 1]).max(f64::MIN_POSITIVE);
        knots[after - 1] + share * (knots[after] - knots[after - 1])
    };
    (0..count).map(at).collect()
}
