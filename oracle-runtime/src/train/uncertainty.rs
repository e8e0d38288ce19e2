//! Standard errors of the named parameters.
//!
//! The curvature is inverted with two tiny ridges. A variance that depends on the ridge belongs to
//! a parameter that the data cannot determine; any other is extrapolated to no ridge.

use oracle_abi::Points;

use super::starts;
use crate::engine::Engine;
use crate::optimise::{Normal, Objective, Space};
use crate::real::narrow;
use crate::{Doubt, Estimate, Real};

/// The most values for which a likelihood's Hessian is taken, at two gradients each.
const MOST_DIFFERENCES: usize = 400;
/// The most flops that the normal equations may cost.
const MOST_FLOPS: f64 = 1e11;

/// A matrix whose inverse, times `variance`, is the covariance.
struct Curvature {
    normal: Normal,
    variance: f64,
    /// The relative error of its entries.
    noise: f64,
}

pub fn estimates<T: Real>(engine: &mut Engine<T>, values: &[f64], settled: bool) -> Vec<Estimate> {
    let (model, space) = (engine.binding.model, starts::space(&engine.binding));
    if space.is_weight.iter().all(|&is_weight| is_weight) {
        return Vec::new();
    }
    let is_free: Vec<bool> =
        (0..values.len()).map(|place| !space.blocks(place, values[place], 0.0)).collect();
    let curvature = match (model.program.likelihood, &model.program.squares) {
        (None, None) => Err(Doubt::OtherObjective),
        _ if !settled => Err(Doubt::NotConverged),
        (Some(likelihood), _) => of_likelihood(engine, values, &space, &is_free, likelihood.term),
        (None, Some(_)) => of_squares(engine, values, &is_free),
    };
    let std_error = curvature.and_then(|curvature| invert(curvature, &is_free));

    let mut estimates = Vec::new();
    for parameter in model.parameters.iter().filter(|parameter| !parameter.is_weight()) {
        for (group, places) in engine.binding.layout.places(parameter, &engine.binding.data.sheet) {
            estimates.extend(places.enumerate().map(|(element, place)| Estimate {
                parameter: parameter.name.clone(),
                group: group.map(str::to_owned),
                element: (!parameter.shape.is_empty()).then_some(element),
                value: values[place],
                std_error: if is_free[place] {
                    std_error.as_ref().map_err(|doubt| *doubt).and_then(|of| of(place))
                } else {
                    Err(Doubt::OnBound)
                },
            }));
        }
    }
    estimates
}

/// Gauss-Newton's, with the residual variance from the measured cells less the free values.
fn of_squares<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    is_free: &[bool],
) -> Result<Curvature, Doubt> {
    let (program, dense) =
        (&engine.binding.model.program, engine.binding.layout.separable.0 as f64);
    if (engine.binding.residuals() as f64 + dense) * dense * dense > MOST_FLOPS {
        return Err(Doubt::TooManyValues);
    }
    let terms = engine.terms(&narrow(values)).map_err(|_| Doubt::Undetermined)?;
    let is_fitted =
        |term: &usize| program.domains[program.terms[*term].domain].residual_terms.contains(term);
    let is_measured =
        |term: &usize| program.terms[*term].cells.iter().any(|needed| !needed.is_empty());
    // The points of a box are no measurements.
    let is_over_rows =
        |term: &usize| program.domains[program.terms[*term].domain].points == Points::Rows;
    let mut fitted: Vec<usize> = (0..terms.len()).filter(is_fitted).filter(is_over_rows).collect();
    // A sum over rows may also compare with an input, and then has no `observed`.
    if fitted.iter().any(is_measured) {
        fitted.retain(is_measured);
    }
    let cells = |&term: &usize| {
        let described = &program.terms[term];
        let columns: std::collections::HashSet<&usize> = described.cells.iter().flatten().collect();
        let residuals = program.domains[described.domain]
            .residual_terms
            .iter()
            .filter(|&&own| own == term)
            .count();
        engine.binding.counts[term] * residuals.min(columns.len()).max(described.cells.len())
            / described.cells.len()
    };
    let freedom = fitted
        .iter()
        .map(cells)
        .sum::<usize>()
        .saturating_sub(is_free.iter().filter(|&&is_free| is_free).count());
    if freedom == 0 {
        return Err(Doubt::TooFewCells);
    }
    let variance =
        fitted.iter().map(|&term| terms[term].0 * terms[term].1).sum::<f64>() / freedom as f64;
    let normal = engine.normal_equations(values).ok_or(Doubt::Undetermined)?;
    Ok(Curvature { normal, variance, noise: 1e-13f64.max(1e3 * T::EPSILON * T::EPSILON) })
}

/// The Hessian, by central differences of the exact gradient.
fn of_likelihood<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    space: &Space,
    is_free: &[bool],
    term: Option<usize>,
) -> Result<Curvature, Doubt> {
    let sizes = engine.binding.model.processes.iter().zip(engine.labels());
    let flops = sizes.map(|(process, rows)| {
        rows as f64
            * (if process.inducing > 0 { 4 * process.inducing } else { rows } as f64).powi(2)
    });
    if values.len() > MOST_DIFFERENCES
        || 4.0 * values.len() as f64 * flops.sum::<f64>() > MOST_FLOPS
    {
        return Err(Doubt::TooManyValues);
    }
    // Classes that separate perfectly have no best fit: larger values always do better.
    let mut doubled: Vec<f64> = values.iter().map(|value| 2.0 * value).collect();
    space.project(&mut doubled);
    let is_classifier = engine.binding.model.outputs.iter().any(|output| output.class);
    if is_classifier
        && engine.binding.model.processes.is_empty()
        && doubled != values
        && engine.value(&doubled).zip(engine.value(values)).is_some_and(|(far, near)| far <= near)
    {
        return Err(Doubt::Undetermined);
    }
    // The objective is this multiple of the sum over rows.
    let multiple = match term {
        Some(term) => engine.terms(&narrow(values)).ok().map(|terms| terms[term].0),
        None => engine.evidence_weight(&narrow(values)).map(|weight| -weight),
    };
    let multiple = multiple.ok_or(Doubt::Undetermined)?;
    let has_processes = !engine.binding.model.processes.is_empty();
    let mut column = |place: usize, step: f64| -> Option<Vec<f64>> {
        let [below, above] = [-step, step].map(|step| {
            let mut moved = values.to_vec();
            moved[place] =
                T::of((values[place] + step).clamp(space.lower[place], space.upper[place])).f64();
            engine.value_and_gradient(&moved).map(|(_, gradient)| (moved[place], gradient))
        });
        let ((from, below), (to, above)) = below.zip(above)?;
        Some(above.iter().zip(below).map(|(above, below)| (above - below) / (to - from)).collect())
    };
    let (mut normal, share) = (
        Normal::zeros(values.len(), values.len(), 1),
        if T::EPSILON < 1e-10 { 1e-3 } else { 1e-1 },
    );
    for place in (0..values.len()).filter(|&place| is_free[place]) {
        // A first difference finds the value's own deviation, of which the second takes a share.
        let size = space.size(place, values[place]).unwrap_or(1.0);
        let rough = column(place, share * 0.1 * size).ok_or(Doubt::Undetermined)?;
        let step = (share * (multiple / rough[place].abs()).sqrt())
            .clamp(1e3 * T::EPSILON * size, size.max(1.0));
        let first = rough[place];
        let entries = if step.is_nan() { rough } else { column(place, step).unwrap_or(rough) };
        // A matrix that is nearly singular leaves rounding alone in the differences.
        if has_processes && (entries[place] / first).abs() > 3.0 {
            return Err(Doubt::Undetermined);
        }
        for (other, entry) in entries.into_iter().enumerate() {
            *normal.entry(place.max(other), place.min(other)) +=
                if other == place { entry } else { 0.5 * entry };
        }
    }
    Ok(Curvature { normal, variance: multiple, noise: 1e-2 * share * share })
}

/// The standard error at each place.
fn invert(
    Curvature { normal, variance, noise }: Curvature,
    is_free: &[bool],
) -> Result<impl Fn(usize) -> Result<f64, Doubt> + use<>, Doubt> {
    let scale = |place: usize| {
        Some(normal.diagonal(place).sqrt().recip())
            .filter(|scale| is_free[place] && scale.is_finite())
            .unwrap_or(0.0)
    };
    let scales: Vec<f64> = (0..is_free.len()).map(scale).collect();
    let ridges = std::iter::successors(Some(noise), |ridge| Some(ridge * 30.0))
        .take_while(|&ridge| ridge < 1e-2);
    let factors =
        |ridge: f64| normal.factor(&scales, |_| ridge).zip(normal.factor(&scales, |_| 2.0 * ridge));
    let (less, more) = ridges.into_iter().find_map(factors).ok_or(Doubt::Undetermined)?;
    Ok(move |place| {
        let (less, more) = (less.variance(place), more.variance(place));
        let error = (variance * (2.0 * less - more)).sqrt();
        if less < 1.1 * more && error.is_finite() { Ok(error) } else { Err(Doubt::Undetermined) }
    })
}
