//! Sizes a result by its effect on the rates or the outputs.

use std::ops::Range;

use oracle_abi::Learned;

use super::{Surveyor, moments, spread};
use crate::Real;
use crate::train::measured_columns;

/// A result of 1 should reach a rate's peaks, which are about this many times its typical size.
const CREST: f64 = 3.0;

/// A factor whose logarithm is within this of the right one is left as it is.
const FAR: f64 = 3.0;

/// Of the sizes that states call for, each with whether that state is measured. Those know best.
fn mean_logarithm(sizes: &[(bool, f64)]) -> Option<f64> {
    let any_measured = sizes.iter().any(|&(measured, _)| measured);
    let logs =
        sizes.iter().filter(|&&(measured, _)| measured == any_measured).map(|(_, size)| size.ln());
    Some(moments(logs)?.0)
}

fn root_mean_square(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    moments(values).map(|(mean, deviation)| mean.hypot(deviation)).filter(|size| size.is_normal())
}

impl<T: Real> Surveyor<'_, '_, T> {
    /// The offset and size of a result that enters rates or outputs linearly at three values, 1 apart.
    pub(super) fn by_effect(
        &mut self,
        learned: &Learned,
        offset: usize,
        open: &[usize],
        probes: [f64; 3],
    ) -> Option<(f64, f64)> {
        let states = self.model.row_states().len();
        let affected = if learned.drives_states {
            0..states
        } else {
            states..self.model.program.survey.results
        };
        let [none, once, twice] = self.probe(offset, open, probes);
        let mut sizes = Vec::new();
        for result in affected {
            let difference = |a: &[Vec<f64>], b: &[Vec<f64>]| -> Vec<f64> {
                a[result].iter().zip(&b[result]).map(|(a, b)| a - b).collect()
            };
            let (slopes, further) = (difference(&once, &none), difference(&twice, &once));
            let Some(slope) = root_mean_square(slopes.iter().copied()) else { continue };
            if root_mean_square(further.iter().zip(&slopes).map(|(a, b)| a - b))
                .is_some_and(|bend| bend > 1e-2 * slope)
            {
                return None;
            }
            let none: Vec<f64> = none[result]
                .iter()
                .zip(&slopes)
                .map(|(first, slope)| first - probes[0] * slope)
                .collect();
            if learned.drives_states {
                sizes.extend(self.typical_rate(result, &none).map(|rate| {
                    (self.model.row_states()[result].observed.is_some(), rate / slope)
                }));
            } else if let Some(found) = self.fit_constant(result - states, &none, &slopes) {
                return Some(found);
            }
        }
        Some((0.0, CREST * mean_logarithm(&sizes)?.exp()))
    }

    /// The same for the logarithm of a rate's factor, where a result of 0 would be far off.
    /// The factor grows with `sign` times the result.
    pub(super) fn by_exponent(
        &mut self,
        offset: usize,
        open: &[usize],
        sign: f64,
    ) -> Option<(f64, f64)> {
        let probes = [super::VANISHING, 0.0, 1.0, 2.0].map(|exponent| sign * exponent);
        let [least, none, once, twice] = self.probe(offset, open, probes);
        let (mut sizes, mut growth) = (Vec::new(), None);
        for state in 0..self.model.row_states().len() {
            let effect = |probed: &[Vec<f64>]| {
                root_mean_square(probed[state].iter().zip(&least[state]).map(|(a, b)| a - b))
            };
            let [Some(none), Some(once), Some(twice)] =
                [&none, &once, &twice].map(|probed| effect(probed))
            else {
                continue;
            };
            growth = Some((once / none).ln())
                .filter(|growth| *growth > 0.1 && ((twice / once).ln() - growth).abs() < 1e-2);
            growth?;
            let known: Vec<f64> = least[state]
                .iter()
                .map(|&rate| if rate.abs() < 1e-20 * none { 0.0 } else { rate })
                .collect();
            sizes.extend(
                self.typical_rate(state, &known)
                    .map(|rate| (self.model.row_states()[state].observed.is_some(), rate / none)),
            );
        }
        let distance = mean_logarithm(&sizes).filter(|distance| distance.abs() > FAR)?;
        Some((sign * distance / growth?, growth?.recip()))
    }

    /// The survey with each of these constants in the place of one result.
    fn probe<const N: usize>(
        &mut self,
        offset: usize,
        open: &[usize],
        constants: [f64; N],
    ) -> [Vec<Vec<f64>>; N] {
        let mut scales = self.silenced(open);
        constants.map(|constant| {
            scales[offset] = constant;
            self.survey(&scales)
        })
    }

    /// How fast a state changes: as measured, or else by the known physics, or else by its own
    /// size over a whole experiment.
    fn typical_rate(&self, state: usize, known_rates: &[f64]) -> Option<f64> {
        let (data, described) = (&self.engine.binding.data, &self.model.row_states()[state]);
        let time = |row: usize| if described.has_der { data.sheet.time[row] } else { row as f64 };
        let value = |row: usize| self.states[row * self.model.row_states().len() + state].f64();
        let slopes = |run: Range<usize>| {
            let rows: Vec<usize> = run
                .filter(|&row| {
                    described
                        .observed
                        .is_some_and(|column| !data.sheet.columns[column][row].is_nan())
                })
                .collect();
            // Differences over several rows keep noise out.
            let apart = rows.len().div_ceil(64);
            rows.iter()
                .zip(&rows[apart..])
                .map(|(&from, &to)| (value(to) - value(from)) / (time(to) - time(from)))
                .collect::<Vec<_>>()
        };
        let measured: Vec<f64> = data.runs().into_iter().flat_map(slopes).collect();
        root_mean_square(measured.into_iter())
            .or_else(|| root_mean_square(known_rates.iter().copied()))
            .or_else(|| {
                let duration = root_mean_square(
                    data.runs().into_iter().map(|run| time(run.end - 1) - time(run.start)),
                )?;
                Some(root_mean_square((0..data.len()).map(value)).unwrap_or(1.0) / duration)
            })
    }

    /// The constant result that fits an output best, and the size of what that leaves.
    fn fit_constant(
        &self,
        element: usize,
        predicted: &[f64],
        slopes: &[f64],
    ) -> Option<(f64, f64)> {
        let (column, sheet) =
            (measured_columns(self.model).nth(element)??, &self.engine.binding.data.sheet);
        let rows = (0..sheet.len())
            .filter(|&row| sheet.has(row, &[column]) && (predicted[row] + slopes[row]).is_finite());
        let cells = rows.map(|row| (sheet.columns[column][row] - predicted[row], slopes[row]));
        best_constant(cells, 0.1 * spread(moments(sheet.present(column))?))
    }

    /// The offset and size of a result that enters equations linearly, where their unknowns are measured.
    pub(super) fn by_guide(&mut self, offset: usize, open: &[usize]) -> Option<(f64, f64)> {
        let (mut scales, guide) = (self.silenced(open), &self.model.program.guide);
        let [none, once, twice] = [0.0, 1.0, 2.0].map(|value| {
            scales[offset] = value;
            self.engine.set_scales(&scales);
            self.engine.evaluate(guide, None, &self.values, &[])
        });
        (0..guide.results).find_map(|place| {
            let rows = none[place].iter().zip(&once[place]).zip(&twice[place]);
            let cells = rows
                .clone()
                .map(|((none, once), _)| (-none, once - none))
                .filter(|&(_, slope)| slope.is_normal());
            let bend =
                root_mean_square(rows.map(|((none, once), twice)| twice - 2.0 * once + none));
            let slope = root_mean_square(cells.clone().map(|(_, slope)| slope))?;
            let least = 0.1 * root_mean_square(cells.clone().map(|(misfit, _)| misfit))?;
            best_constant(cells, least).filter(|_| bend.is_none_or(|bend| bend < 1e-2 * slope))
        })
    }
}

/// The constant that explains each misfit best through its slope, and the size of what that leaves,
/// which counts as at least `least`.
fn best_constant(
    cells: impl Iterator<Item = (f64, f64)> + Clone,
    least: f64,
) -> Option<(f64, f64)> {
    let slope = root_mean_square(cells.clone().map(|(_, slope)| slope))?;
    let offset = moments(cells.clone().map(|(misfit, slope)| misfit * slope))?.0 / (slope * slope);
    let left =
        root_mean_square(cells.map(|(misfit, slope)| misfit - offset * slope)).unwrap_or(0.0);
    Some((offset, left.max(least) / slope))
}
