//! The periods at which labels swing, from their periodogram.

use std::f64::consts::TAU;

use super::moments;

const PEAKS: usize = 4;
/// The most sines that a scan may take.
const MOST_WORK: usize = 30_000_000;

/// The strongest first.
pub fn strongest(axis: &[f64], labels: &[f64]) -> Vec<f64> {
    let Some((centre, deviation)) =
        moments(axis.iter().copied()).filter(|it| it.1.is_normal() && !labels.is_empty())
    else {
        return Vec::new();
    };
    let span = deviation * 12f64.sqrt();
    let places: Vec<f64> = axis.iter().map(|x| (x - centre) / span).collect();
    let swings = without_trend(&places, labels);
    // Uneven rows can show more cycles than there are rows. Of equal aliases, the slowest wins.
    let quarters = (8 * axis.len()).min(MOST_WORK / axis.len());
    let power = |cycles: f64| {
        let (sine, cosine) = places.iter().zip(&swings).fold((0.0, 0.0), |sums, (x, y)| {
            let (sine, cosine) = (TAU * cycles * x).sin_cos();
            (sums.0 + y * sine, sums.1 + y * cosine)
        });
        (
            cycles,
            f64::hypot(sine, cosine) * if 2.0 * cycles > axis.len() as f64 { 0.5 } else { 1.0 },
        )
    };
    let scan: Vec<(f64, f64)> = (5..quarters).map(|quarter| power(0.25 * quarter as f64)).collect();
    let mut peaks: Vec<(f64, f64)> = scan
        .windows(3)
        .filter(|three| three[1].1 > three[0].1.max(three[2].1))
        .map(|three| three[1])
        .collect();
    peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
    let sharpened = |&(rough, _): &(f64, f64)| {
        (-25..=25)
            .map(|step| power(rough + 0.01 * f64::from(step)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    };
    peaks.iter().take(PEAKS).filter_map(sharpened).map(|(cycles, _)| span / cycles).collect()
}

/// What a cubic leaves of the labels.
fn without_trend(places: &[f64], labels: &[f64]) -> Vec<f64> {
    let remove = |from: &mut [f64], part: &[f64]| {
        let dot = |a: &[f64]| a.iter().zip(part).map(|(a, b)| a * b).sum::<f64>();
        let share = dot(from) / dot(part).max(1e-20);
        from.iter_mut().zip(part).for_each(|(own, part)| *own -= share * part);
    };
    let (mut left, mut basis) = (labels.to_vec(), Vec::<Vec<f64>>::new());
    for degree in 0..4 {
        let mut power: Vec<f64> = places.iter().map(|x| x.powi(degree)).collect();
        basis.iter().for_each(|lower| remove(&mut power, lower));
        remove(&mut left, &power);
        basis.push(power);
    }
    left
}
