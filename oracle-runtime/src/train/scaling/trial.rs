//! Sizes a result that passes through solved equations, by trying constants in its place.

use oracle_abi::{Ending, Learned};

use super::Surveyor;
use crate::Real;
use crate::data::Sheet;

const DECADES: i32 = 14;
/// A static model is tried on at most this many rows.
const MOST_ROWS: usize = 1000;
/// The most that one cell adds to the misfit, in variances.
const WORST: f64 = 1e12;

impl<T: Real> Surveyor<'_, '_, T> {
    /// The constant that fits best, and the change of it that doubles the misfit.
    pub(super) fn by_trial(
        &mut self,
        learned: &Learned,
        offset: usize,
        open: &[usize],
    ) -> Option<(f64, f64)> {
        if !learned.behind_equations || learned.ending == Ending::Shaped {
            return None;
        }
        let sheet = &self.engine.binding.data.sheet;
        let sample = self.model.states.is_empty().then(|| sheet.thinned(MOST_ROWS));
        let mut scales = self.silenced(open);
        let mut misfit = |constant: f64| {
            scales[offset] = constant;
            self.misfit(&scales, sample.as_ref())
        };
        let signs = if learned.ending == Ending::Positive { &[1.0][..] } else { &[1.0, -1.0] };
        let at_zero = misfit(0.0);
        let (mut best, mut least) = (0.0, at_zero);
        for sign in signs {
            let (mut own_least, mut last) = (f64::INFINITY, at_zero);
            for constant in (-DECADES..=DECADES).map(|decade| sign * 10f64.powi(decade)) {
                let found = misfit(constant);
                // On a plateau, the first is as good as any.
                if found < 0.99 * least {
                    (best, least) = (constant, found);
                }
                own_least = own_least.min(found);
                // Once its effect has saturated, a larger one only makes a simulation stiffer.
                let is_near = |other: f64, share: f64| (found - other).abs() < share * found;
                let is_saturated =
                    sample.is_none() && is_near(last, 0.01) && !is_near(at_zero, 0.1);
                if found > 2.0 * own_least + 0.01 || is_saturated {
                    break;
                }
                last = found;
            }
        }
        // Only a clear gain is evidence of other units.
        let plain = [0.0, 1.0].map(|constant| (constant, misfit(constant)));
        let plain = if plain[1].1 < plain[0].1 { plain[1] } else { plain[0] };
        if least > 0.7 * plain.1 {
            (best, least) = plain;
        }
        for factor in [0.5, 0.25, 0.125, 0.0625].map(|power| 10f64.powf(power)) {
            for constant in [best * factor, best / factor] {
                let found = misfit(constant);
                if found < least {
                    (best, least) = (constant, found);
                }
            }
        }
        let changes = (-2 * DECADES..=2 * DECADES).map(|half| 10f64.powf(0.5 * f64::from(half)));
        let mut changes = changes.filter(|&change| change > 0.03 * best.abs());
        let matters = |&change: &f64| {
            best != 0.0 && change > best.abs()
                || signs.iter().any(|sign| misfit(best + sign * change) > least + least.max(0.01))
        };
        changes.find(matters).filter(|_| least.is_finite()).map(|size| (best, size))
    }

    /// The mean squared error of the outputs, in their variances.
    fn misfit(&mut self, scales: &[f64], sample: Option<&Sheet>) -> f64 {
        self.engine.set_scales(scales);
        let Ok(states) = self.engine.states(&self.values) else { return f64::INFINITY };
        let predictions =
            self.engine.evaluate(&self.model.program.predict, sample, &self.values, &states);
        let (sheet, mut predictions) =
            (sample.unwrap_or(&self.engine.binding.data.sheet), predictions.iter());
        let (mut sum, mut cells) = (0.0, 0.0);
        for output in &self.model.outputs {
            for (element, predicted) in
                predictions.by_ref().take(output.width).enumerate().filter(|_| !output.class)
            {
                let (column, weight) = (output.observed + element, scales[output.scales + element]);
                for row in (0..sheet.len()).filter(|&row| sheet.has(row, &[column])) {
                    sum +=
                        (weight * (predicted[row] - sheet.columns[column][row]).powi(2)).min(WORST);
                    cells += 1.0;
                }
            }
        }
        if cells > 0.0 { sum / cells } else { f64::INFINITY }
    }
}
