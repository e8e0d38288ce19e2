//! The centre and the spread of some numbers.

/// The mean and the population deviation of the finite values, if there are any.
pub fn moments(values: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    let values = values.filter(|value| value.is_finite());
    // Measured from the first value, a constant column has a deviation of exactly 0.
    let (first, count) = (values.clone().next()?, values.clone().count() as f64);
    let mean = first + values.clone().map(|value| value - first).sum::<f64>() / count;
    Some((mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()))
}

/// The deviation; or for a constant its size, or 1.
pub fn spread((mean, deviation): (f64, f64)) -> f64 {
    [deviation, mean.abs()]
        .into_iter()
        .find(|&size| size > 1e-14 * mean.abs() && size.is_normal())
        .unwrap_or(1.0)
}
