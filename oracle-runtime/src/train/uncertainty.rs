//! How well the data determines the values: the curvature of the objective at a fit.

use oracle_abi::{Points, Process};

use super::covariance::{Covariance, Curvature};
use super::{Enforcement, has_hidden_layers, starts};
use crate::engine::Engine;
use crate::optimise::{Normal, Objective, Space};
use crate::real::narrow;
use crate::{Correlation, Doubt, Estimate, Real, Summary, Tensor, Values};

/// The most weights for whose sake alone a covariance is computed, and the most numbers whose correlations are.
const MOST_WEIGHTS: usize = 1500;
const MOST_CORRELATED: usize = 40;
/// The most values for which a likelihood's Hessian is taken, at two gradients each.
const MOST_DIFFERENCES: usize = 400;
/// The most flops that the normal equations may cost.
const MOST_FLOPS: f64 = 1e11;

/// Adds the estimates and their correlations to a summary. Returns the [deviations](crate::Fit).
pub fn assess<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    settled: bool,
    summary: &mut Summary,
) -> Values {
    let (model, space) = (engine.binding.model, starts::space(&engine.binding, values));
    // A network rarely ends at a minimum, where alone a Hessian is positive.
    let is_squares = model.program.squares.is_some()
        && (model.program.likelihood.is_none() || has_hidden_layers(model));
    let is_linearised = is_squares && settled && values.len() <= MOST_WEIGHTS;
    if values.is_empty() || !(space.is_weight.contains(&false) || is_linearised) {
        return Values::default();
    }
    let is_free: Vec<bool> =
        (0..values.len()).map(|place| !space.blocks(place, values[place], 0.0)).collect();
    let covariance = |engine: &mut Engine<T>| {
        let curvature = match (model.program.likelihood, &model.program.squares) {
            (None, None) => Err(Doubt::OtherObjective),
            _ if !settled => Err(Doubt::NotConverged),
            (Some(likelihood), _) if !is_squares => {
                of_likelihood(engine, values, &space, &is_free, likelihood.term)
            }
            _ => of_squares(engine, values),
        };
        Covariance::new(curvature?, &is_free, &space.is_weight)
    };
    let free = covariance(engine);
    let held = (!model.program.requirements.is_empty())
        .then(|| Enforcement::while_held(engine, values, covariance));
    let covariance = held.as_ref().unwrap_or(&free).as_ref().map_err(|doubt| *doubt);

    let mut places = Vec::new();
    for parameter in model.parameters.iter().filter(|parameter| !parameter.is_weight()) {
        for (group, own) in engine.binding.layout.places(parameter, &engine.binding.data.sheet) {
            for (element, place) in own.enumerate() {
                let is_fixed = |error: f64| {
                    held.is_some()
                        && free.as_ref().is_ok_and(|free| {
                            free.std_error(place).is_ok_and(|free| error < 0.03 * free)
                        })
                };
                let std_error = match () {
                    () if starts::is_frozen(model, parameter) => Err(Doubt::Frozen),
                    () if !is_free[place] => Err(Doubt::OnBound),
                    () => covariance.and_then(|it| it.std_error(place)).and_then(|error| {
                        if is_fixed(error) { Err(Doubt::Required) } else { Ok(error) }
                    }),
                };
                let (group, element) =
                    (group.map(str::to_owned), (!parameter.shape.is_empty()).then_some(element));
                summary.estimates.push(Estimate {
                    parameter: parameter.name.clone(),
                    group,
                    element,
                    value: values[place],
                    std_error,
                });
                places.push(place);
            }
        }
    }
    let Ok(covariance) = covariance else { return Values::default() };
    summary.freedom = covariance.curvature.freedom;
    correlate(covariance, &places, summary);
    // A process's coefficients would have to move with its hyperparameters.
    if model.processes.iter().any(Process::has_labels) {
        return Values::default();
    }
    let open = summary
        .estimates
        .iter()
        .zip(places)
        .filter(|(it, _)| it.std_error == Err(Doubt::Undetermined));
    let open: Vec<(usize, f64)> = open
        .map(|(it, place)| (place, if it.value == 0.0 { 1.0 } else { it.value.abs() }))
        .collect();
    let directions = covariance.directions(&space.is_weight, &open);
    let of_parameter = |(name, places): (String, Tensor)| {
        let numbers = directions
            .iter()
            .flat_map(|direction| places.numbers.iter().map(|&place| direction[place as usize]))
            .collect();
        (
            name,
            Tensor { shape: vec![directions.len(), places.numbers.len()], groups: None, numbers },
        )
    };
    Values(
        Values::places(&engine.binding)
            .0
            .into_iter()
            .filter(|_| !directions.is_empty())
            .map(of_parameter)
            .collect(),
    )
}

/// Values that are not determined move together along what the data leaves open, so they correlate too.
fn correlate(covariance: &Covariance, places: &[usize], summary: &mut Summary) {
    let is_open = |estimate: &Estimate| estimate.std_error == Err(Doubt::Undetermined);
    let mut chosen: Vec<(&Estimate, usize)> = summary
        .estimates
        .iter()
        .zip(places.iter().copied())
        .filter(|(it, _)| it.std_error.is_ok() || is_open(it))
        .collect();
    chosen.sort_by_key(|(estimate, _)| estimate.group.is_some());
    chosen.truncate(MOST_CORRELATED);
    let matrix =
        covariance.correlations(&chosen.iter().map(|&(_, place)| place).collect::<Vec<_>>());
    let mut sets: Vec<usize> = (0..chosen.len()).collect();
    for (a, b) in (0..chosen.len()).flat_map(|a| (a + 1..chosen.len()).map(move |b| (a, b))) {
        let (first, second, value) = (chosen[a].0, chosen[b].0, matrix[a][b]);
        match [first, second].map(is_open) {
            [true, true] if value.abs() > 0.2 => {
                let (from, to) = (sets[b], sets[a]);
                sets.iter_mut().filter(|set| **set == from).for_each(|set| *set = to);
            }
            [false, false] if value.is_finite() && first.group.is_none() => {
                summary.correlations.push(Correlation {
                    between: [first.label(), second.label()],
                    value: value.clamp(-1.0, 1.0),
                })
            }
            _ => {}
        }
    }
    summary.correlations.sort_by(|a, b| b.value.abs().total_cmp(&a.value.abs()));
    let members = |set: usize| {
        (0..chosen.len())
            .filter(|&place| sets[place] == set)
            .map(|place| chosen[place].0.label())
            .collect::<Vec<_>>()
    };
    summary.inseparable = (0..chosen.len()).map(members).filter(|names| names.len() > 1).collect();
}

/// How much the objective rises at one standard deviation from a fit, and the degrees of freedom of that.
pub fn unit_of_objective<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
) -> Result<(f64, Option<usize>), Doubt> {
    let (program, space) = (&engine.binding.model.program, starts::space(&engine.binding, values));
    let free = (0..values.len()).filter(|&place| !space.blocks(place, values[place], 0.0)).count();
    match (program.likelihood, &program.squares) {
        (Some(likelihood), _) => Ok((0.5 * multiple(engine, values, likelihood.term)?, None)),
        (None, Some(_)) => residual_variance(engine, values, free)
            .map(|(variance, freedom)| (variance, Some(freedom))),
        (None, None) => Err(Doubt::OtherObjective),
    }
}

/// The Gauss-Newton matrix, which for a likelihood is half its Fisher information.
fn of_squares<T: Real>(engine: &mut Engine<T>, values: &[f64]) -> Result<Curvature, Doubt> {
    let dense = engine.binding.layout.separable.0 as f64;
    if (engine.binding.residuals() as f64 + dense) * dense * dense > MOST_FLOPS {
        return Err(Doubt::TooManyValues);
    }
    let (variance, freedom) = unit_of_objective(engine, values)?;
    let normal = engine.normal_equations(values).ok_or(Doubt::Undetermined)?;
    Ok(Curvature { normal, variance, noise: 1e-13f64.max(1e3 * T::EPSILON * T::EPSILON), freedom })
}

/// The objective is this multiple of the sum over rows.
fn multiple<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    term: Option<usize>,
) -> Result<f64, Doubt> {
    let multiple = match term {
        Some(term) => engine.terms(&narrow(values)).ok().map(|terms| terms[term].0),
        None => engine.evidence_weight(&narrow(values)).map(|weight| -weight),
    };
    multiple.ok_or(Doubt::Undetermined)
}

/// From the measured cells less the `free` values, which is also returned.
fn residual_variance<T: Real>(
    engine: &mut Engine<T>,
    values: &[f64],
    free: usize,
) -> Result<(f64, usize), Doubt> {
    let program = &engine.binding.model.program;
    let terms = engine.terms(&narrow(values)).map_err(|_| Doubt::Undetermined)?;
    let is_fitted =
        |term: &usize| program.domains[program.terms[*term].domain].residual_terms.contains(term);
    let is_measured = |term: &usize| program.terms[*term].is_measured();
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
    let freedom = fitted.iter().map(cells).sum::<usize>().saturating_sub(free);
    if freedom == 0 {
        return Err(Doubt::TooFewCells);
    }
    let variance =
        fitted.iter().map(|&term| terms[term].0 * terms[term].1).sum::<f64>() / freedom as f64;
    Ok((variance, freedom))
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
    let multiple = multiple(engine, values, term)?;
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
    Ok(Curvature { normal, variance: multiple, noise: 1e-2 * share * share, freedom: None })
}
