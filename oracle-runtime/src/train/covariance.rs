//! What follows from the curvature at a fit: standard errors, correlations, and directions for intervals.
//!
//! It is inverted with two tiny ridges. A variance that depends on the ridge belongs to a parameter that
//! the data cannot determine; any other is extrapolated to no ridge.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::Doubt;
use crate::optimise::{Factor, Normal};

/// Up to this many values, the directions give the covariance exactly. Beyond, as many random ones stand in.
const DIRECTIONS: usize = 128;
/// The ridge of the directions where some value is not determined. Less would magnify a solver's error.
const FIRM_RIDGE: f64 = 1e-6;
/// What is known of a weight without data: its deviation.
const WEIGHT_PRIOR: f64 = 3.0;

/// A matrix whose inverse, times `variance`, is the covariance.
pub struct Curvature {
    pub normal: Normal,
    pub variance: f64,
    /// The relative error of its entries.
    pub noise: f64,
    /// The degrees of freedom of `variance`, if that is estimated.
    pub freedom: Option<usize>,
}

pub struct Covariance {
    pub curvature: Curvature,
    scales: Vec<f64>,
    ridge: f64,
    /// With the ridge, and with twice that.
    factors: [Factor; 2],
}

impl Covariance {
    pub fn new(
        curvature: Curvature,
        is_free: &[bool],
        is_weight: &[bool],
    ) -> Result<Covariance, Doubt> {
        let normal = &curvature.normal;
        // A weight whose effects cancel, as the last bias does under a pin, has rounding errors for entries.
        let weights = (0..is_free.len()).filter(|&place| is_weight[place]);
        let noise = 1e-12 * weights.map(|place| normal.diagonal(place)).fold(0.0, f64::max);
        let counts =
            |place: usize| is_free[place] && !(is_weight[place] && normal.diagonal(place) < noise);
        let scale = |place: usize| {
            Some(normal.diagonal(place).sqrt().recip())
                .filter(|scale| counts(place) && scale.is_finite())
                .unwrap_or(0.0)
        };
        let scales: Vec<f64> = (0..is_free.len()).map(scale).collect();
        let mut ridges = std::iter::successors(Some(curvature.noise), |ridge| Some(ridge * 30.0))
            .take_while(|&ridge| ridge < 1e-2);
        let factors = |ridge: f64| {
            Some((
                ridge,
                [normal.factor(&scales, |_| ridge)?, normal.factor(&scales, |_| 2.0 * ridge)?],
            ))
        };
        let (ridge, factors) = ridges.find_map(factors).ok_or(Doubt::Undetermined)?;
        Ok(Covariance { curvature, scales, ridge, factors })
    }

    pub fn std_error(&self, place: usize) -> Result<f64, Doubt> {
        let [less, more] = self.factors.each_ref().map(|factor| factor.variance(place));
        let error = (self.curvature.variance * (2.0 * less - more)).sqrt();
        if less < 1.1 * more && error.is_finite() { Ok(error) } else { Err(Doubt::Undetermined) }
    }

    /// The correlation of each of these values with each.
    pub fn correlations(&self, places: &[usize]) -> Vec<Vec<f64>> {
        let column = |&place: &usize| {
            let unit: Vec<f64> =
                (0..self.scales.len()).map(|other| -f64::from(other == place)).collect();
            let solved = self.factors[0].step(&unit);
            places.iter().map(|&other| solved[other] * self.scales[other]).collect()
        };
        let matrix: Vec<Vec<f64>> = places.iter().map(column).collect();
        (0..places.len())
            .map(|a| {
                (0..places.len())
                    .map(|b| matrix[a][b] / (matrix[a][a].sqrt() * matrix[b][b].sqrt()))
                    .collect()
            })
            .collect()
    }

    /// Changes of the values whose outer products add up to the covariance. `open` has the places and the
    /// sizes of those that are not determined.
    pub fn directions(&self, is_weight: &[bool], open: &[(usize, f64)]) -> Vec<Vec<f64>> {
        let (Curvature { normal, variance, .. }, count) = (&self.curvature, self.scales.len());
        let ridge = if open.is_empty() && !is_weight.contains(&true) {
            self.ridge
        } else {
            self.ridge.max(FIRM_RIDGE)
        };
        let damping = |place: usize| {
            ridge
                + if is_weight[place] {
                    variance * (self.scales[place] / WEIGHT_PRIOR).powi(2)
                } else {
                    0.0
                }
        };
        let (Some(factor), mut random) =
            (normal.factor(&self.scales, damping), Pcg64::seed_from_u64(0))
        else {
            return Vec::new();
        };
        let direction = |own: usize| {
            let mut change: Vec<f64> = match count {
                ..=DIRECTIONS => (0..count).map(|place| f64::from(place == own)).collect(),
                _ => (0..count)
                    .map(|_| if random.random() { 1.0 } else { -1.0 } / (DIRECTIONS as f64).sqrt())
                    .collect(),
            };
            factor.backward(&mut change);
            change
                .iter()
                .zip(&self.scales)
                .map(|(change, scale)| variance.sqrt() * scale * change)
                .collect()
        };
        // A value that no row has tried may be anything.
        let untried = |&(place, size): &(usize, f64)| {
            (0..count).map(|other| if other == place { 1e3 * size } else { 0.0 }).collect()
        };
        (0..count.min(DIRECTIONS))
            .map(direction)
            .chain(
                open.iter()
                    .filter(|(place, _)| self.scales[*place] == 0.0)
                    .take(DIRECTIONS)
                    .map(untried),
            )
            .collect()
    }
}
