//! The mean of an ensemble, and how far a prediction may be off.

use std::collections::HashSet;

use oracle_abi::Model;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::probabilities;
use crate::{Doubt, Error, Fit, Result, Values};

type Columns = Vec<Vec<f64>>;

pub struct Votes {
    pub mean: Columns,
    /// The sums of the squared distances from it; none for a lone fit.
    squares: Columns,
}

/// How many standard deviations an interval reaches to each side.
pub fn reach(level: f64, freedom: Option<usize>) -> f64 {
    let student = freedom
        .filter(|&freedom| freedom < 100_000)
        .and_then(|freedom| StudentsT::new(0.0, 1.0, freedom as f64).ok());
    student.map_or_else(
        || Normal::standard().inverse_cdf(0.5 + 0.5 * level),
        |student| student.inverse_cdf(0.5 + 0.5 * level),
    )
}

pub fn check_level(level: f64) -> Result<f64> {
    if level > 0.0 && level < 1.0 {
        Ok(level)
    } else {
        Err(Error::new(format!(
            "an interval's level lies between 0 and 1, as 0.95 does, and this is {level}"
        )))
    }
}

/// The mean over parameters and scales. That of a classifier's logits is taken of their probabilities.
pub fn mean_of(
    model: &Model,
    voters: &[(Values, Values)],
    mut predict: impl FnMut(&Values, &Values) -> Result<Columns>,
) -> Result<Votes> {
    let ends = model.outputs.iter().scan(0, |end, output| {
        Some((output.class, std::mem::replace(end, *end + output.width)..*end))
    });
    let classes: Vec<_> = ends
        .filter_map(|(class, columns)| (class && voters.len() > 1).then_some(columns))
        .collect();
    let mut votes = plain_mean(voters, |parameters, scales| {
        let mut columns = predict(parameters, scales)?;
        for logits in &classes {
            for row in 0..columns[0].len() {
                let shares = probabilities(&columns[logits.clone()], row);
                columns[logits.clone()]
                    .iter_mut()
                    .rev()
                    .zip(shares.into_iter().rev())
                    .for_each(|(column, share)| column[row] = share);
            }
        }
        Ok(columns)
    })?;
    for logits in classes {
        let to_logit = |share: &mut f64| {
            *share = share.ln() - if logits.len() == 1 { (-*share).ln_1p() } else { 0.0 }
        };
        votes.mean[logits.clone()].iter_mut().flatten().for_each(|share| {
            *share = share.clamp(f64::MIN_POSITIVE, 1.0 - f64::EPSILON);
            to_logit(share);
        });
    }
    Ok(votes)
}

pub fn plain_mean(
    voters: &[(Values, Values)],
    mut predict: impl FnMut(&Values, &Values) -> Result<Columns>,
) -> Result<Votes> {
    let mut votes = Votes { mean: predict(&voters[0].0, &voters[0].1)?, squares: Vec::new() };
    for (count, (parameters, scales)) in (2..).zip(&voters[1..]) {
        votes.squares.resize(votes.mean.len(), vec![0.0; votes.mean.first().map_or(0, Vec::len)]);
        let sums = votes.mean.iter_mut().flatten().zip(votes.squares.iter_mut().flatten());
        for ((mean, squares), value) in sums.zip(predict(parameters, scales)?.into_iter().flatten())
        {
            let gap = value - *mean;
            *mean += gap / f64::from(count);
            *squares += gap * (value - *mean);
        }
    }
    Ok(votes)
}

/// How far the interval of each number reaches to each side: by an ensemble's spread, or else by the
/// covariance of the values. `step` is the relative change of a value by which its effect is measured.
pub fn half_widths(
    fit: &Fit,
    model: &Model,
    votes: &Votes,
    (level, step): (f64, f64),
    mut predict: impl FnMut(&Values, &Values) -> Result<Columns>,
) -> Result<Option<Columns>> {
    let roots = |squares: &Columns, factor: f64| {
        squares
            .iter()
            .map(|column| column.iter().map(|square| factor * square.sqrt()).collect())
            .collect()
    };
    if let count @ 2.. = fit.members.len() {
        return Ok(Some(roots(
            &votes.squares,
            reach(level, Some(count - 1))
                * ((1.0 + 1.0 / count as f64) / (count - 1) as f64).sqrt(),
        )));
    }
    let Some((_, first)) = fit.deviations.0.first() else { return Ok(None) };
    let mut squares: Columns = votes.mean.iter().map(|column| vec![0.0; column.len()]).collect();
    let open = fit.summary.estimates.iter().filter(|it| it.std_error == Err(Doubt::Undetermined));
    let open: HashSet<&str> = open.map(|it| &*it.parameter).collect();
    for direction in 0..first.shape[0] {
        let own = |name: &str| {
            fit.deviations[name]
                .numbers
                .chunks(fit.parameters[name].numbers.len())
                .nth(direction)
                .expect("the fit was checked")
        };
        let relative = |parameter: &oracle_abi::Parameter| {
            // One that the data leaves open has a huge change, of which even a share could cross a switch.
            let is_open = open.contains(&*parameter.name);
            let size = |value: f64, change: f64| match () {
                () if parameter.is_weight() => 1.0,
                () if is_open && value != 0.0 => value.abs(),
                () => value.abs().max(change.abs()),
            };
            let changes =
                own(&parameter.name).iter().zip(&fit.parameters[parameter.name.as_str()].numbers);
            changes.map(|(&change, &value)| change.abs() / size(value, change)).fold(0.0, f64::max)
        };
        let share = (step / model.parameters.iter().map(relative).fold(0.0, f64::max)).min(1.0);
        let mut moved = |side: f64| {
            let mut values = fit.parameters.clone();
            for (name, tensor) in &mut values.0 {
                let parameter = model
                    .parameters
                    .iter()
                    .find(|it| it.name == *name)
                    .expect("the fit was checked");
                for (value, change) in tensor.numbers.iter_mut().zip(own(name)) {
                    *value =
                        (*value + side * share * change).clamp(parameter.lower, parameter.upper);
                }
            }
            predict(&values, &fit.scales)
        };
        // A fit may lie next to values at which the model fails.
        let (above, below, distance) = match [moved(1.0), moved(-1.0)] {
            [Ok(above), Ok(below)] => (above, below, 2.0 * share),
            [Ok(side), _] | [_, Ok(side)] => (side, votes.mean.clone(), share),
            [Err(why), _] => {
                return Err(Error::new(format!(
                    "there are no intervals, since the model fails close to the fit: {}",
                    why.message
                )));
            }
        };
        for (square, (above, below)) in
            squares.iter_mut().flatten().zip(above.iter().flatten().zip(below.iter().flatten()))
        {
            *square += ((above - below) / distance).powi(2);
        }
    }
    Ok(Some(roots(&squares, reach(level, fit.summary.freedom))))
}
