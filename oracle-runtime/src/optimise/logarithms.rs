//! L-BFGS on the logarithms of the positive values. Lengths and scales may have to move by decades.

use super::lbfgs::minimise;
use super::{Ending, Normal, Objective, Space, Watcher};

/// How far a logarithm may move. Further off, a length is as good as infinite and a noise as 0.
const REACH: f64 = 25.0;

struct Logarithms<'a> {
    inner: &'a mut dyn Objective,
    is_positive: &'a [bool],
    space: &'a Space,
}

fn plain(values: &[f64], is_positive: &[bool], space: &Space) -> Vec<f64> {
    let mut plain: Vec<f64> = values
        .iter()
        .zip(is_positive)
        .map(|(&value, &is_log)| if is_log { value.exp() } else { value })
        .collect();
    space.project(&mut plain);
    plain
}

impl Objective for Logarithms<'_> {
    fn value(&mut self, values: &[f64]) -> Option<f64> {
        self.inner.value(&plain(values, self.is_positive, self.space))
    }

    fn value_and_gradient(&mut self, values: &[f64]) -> Option<(f64, Vec<f64>)> {
        let values = plain(values, self.is_positive, self.space);
        let (value, mut gradient) = self.inner.value_and_gradient(&values)?;
        (0..values.len())
            .filter(|&place| self.is_positive[place])
            .for_each(|place| gradient[place] *= values[place]);
        Some((value, gradient))
    }

    fn normal_equations(&mut self, _: &[f64]) -> Option<Normal> {
        None
    }

    fn noise(&self) -> f64 {
        self.inner.noise()
    }
}

pub fn in_logarithms(
    objective: &mut dyn Objective,
    space: &Space,
    values: &mut [f64],
    iterations: usize,
    watcher: Watcher,
) -> Ending {
    let is_positive: Vec<bool> = values
        .iter()
        .zip(&space.lower)
        .map(|(&value, &lower)| value > 0.0 && lower >= 0.0)
        .collect();
    let (mut own, mut logs) = (space.clone(), values.to_vec());
    for place in (0..values.len()).filter(|&place| is_positive[place]) {
        logs[place] = values[place].ln();
        own.lower[place] = space.lower[place].ln().max(logs[place] - REACH);
        own.upper[place] = space.upper[place].ln().min(logs[place] + REACH);
        own.is_weight[place] = true;
    }
    let mut objective = Logarithms { inner: objective, is_positive: &is_positive, space };
    // The size of a mean says nothing of how far it may move.
    minimise(true, &mut objective, &own, &mut logs, iterations, &mut |logs, objective| {
        values.copy_from_slice(&plain(logs, &is_positive, space));
        watcher(values, objective)
    })
}
