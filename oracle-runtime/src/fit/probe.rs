//! A few evaluations that a fit carries. They are repeated before it is used, so that a change in
//! how a model is compiled can never silently change an old fit.

use oracle_abi::{Column, Model};

use super::{Fit, Tensor, Values};
use crate::data::{Dataset, Labels, Sheet, groupings};
use crate::engine::Engine;
use crate::real::narrow;
use crate::{Error, Real, Result, Typed};

/// Each probe lies this many deviations from the mean of the training data.
const DEVIATIONS: [f64; 3] = [0.0, 0.5, -0.3];

/// By name, so that no layout has to stay as it is.
#[derive(Clone, Debug)]
pub struct Probes {
    /// The [identity](Model::identity) of the model that gave the results, and its rounding error.
    pub identity: u64,
    pub epsilon: f64,
    pub arguments: Values,
    pub results: Values,
}

fn column_name(model: &Model, column: &Column) -> String {
    match *column {
        Column::Input { input, element, lag } => {
            format!("input {} {element} {lag}", model.inputs[input].name)
        }
        Column::Observed { output, element } => {
            format!("observed {} {element}", model.outputs[output].name)
        }
        Column::First { output, element } => {
            format!("first {} {element}", model.outputs[output].name)
        }
    }
}

impl Probes {
    /// Probes around the data of an engine, whose rows have these states.
    pub fn around<T: Real>(
        typed: Typed<T>,
        data: &Dataset,
        states: &[T],
        parameters: &Values,
        scales: &Values,
    ) -> Result<Probes> {
        let model = typed.model;
        let near = |values: &mut dyn Iterator<Item = f64>| {
            let (mean, deviation) = crate::moments::moments(
                values.step_by(data.len().div_ceil(1000)).collect::<Vec<_>>().into_iter(),
            )
            .unwrap_or_default();
            Tensor::vector(DEVIATIONS.map(|share| mean + share * deviation).to_vec())
        };
        let mut arguments = vec![("time".to_owned(), near(&mut data.sheet.time.iter().copied()))];
        for (column, values) in model.columns.iter().zip(&data.sheet.columns) {
            arguments.push((column_name(model, column), near(&mut values.iter().copied())));
        }
        for (place, state) in model.row_states().iter().enumerate() {
            let mut values =
                states[place..].iter().step_by(model.row_states().len()).map(|value| value.f64());
            arguments.push((format!("state {}", state.name), near(&mut values)));
        }
        let arguments = Values(arguments);
        let results = run(typed, &arguments, parameters, scales).ok_or_else(mismatch)?.0;
        Ok(Probes { identity: model.identity, epsilon: T::EPSILON, arguments, results })
    }
}

/// The rates and the outputs at the probes, with the engine that gave them and its values.
fn run<'a, T: Real>(
    typed: Typed<'a, T>,
    arguments: &Values,
    parameters: &Values,
    scales: &Values,
) -> Option<(Values, Engine<'a, T>, Vec<T>)> {
    let (model, count) = (typed.model, DEVIATIONS.len());
    let known: std::collections::HashMap<&str, &Tensor> =
        arguments.0.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    let argument = |name: &str| {
        known
            .get(name)
            .map(|tensor| tensor.numbers.clone())
            .filter(|numbers| numbers.len() == count)
    };
    let columns = model
        .columns
        .iter()
        .map(|column| argument(&column_name(model, column)))
        .collect::<Option<_>>()?;
    let states: Vec<Vec<f64>> = model
        .row_states()
        .iter()
        .map(|state| argument(&format!("state {}", state.name)))
        .collect::<Option<_>>()?;
    let states: Vec<T> =
        (0..count).flat_map(|probe| states.iter().map(move |state| T::of(state[probe]))).collect();

    let groups = vec![Labels::uniform("", count); groupings(model).len()];
    let sheet =
        Sheet { time: argument("time")?.into(), groups, ..Sheet::of_columns(columns, count) };
    let mut engine = typed.bind(Dataset { sheet, ..Dataset::default() }).ok()?;
    let values = narrow(&engine.adopt(parameters, scales).0);

    let rates = model.row_states().iter().map(|state| format!("rate {}", state.name));
    let outputs = model.outputs.iter().flat_map(|output| {
        (0..output.width).map(|element| format!("output {} {element}", output.name))
    });
    let results = engine
        .evaluate(&model.program.survey, None, &values, &states)
        .into_iter()
        .map(Tensor::vector);
    Some((Values(rates.chain(outputs).zip(results).collect()), engine, values))
}

fn mismatch() -> Error {
    Error::new("this fit does not belong to this model: their equations or variables differ")
        .help("only names of models, comments, parameters' starts and bounds, and `train` blocks may differ")
}

/// Checks that a fit has the model's shapes and gives its probes' results. Returns an engine with
/// its scales, and its values.
pub fn check<'a, T: Real>(typed: Typed<'a, T>, fit: &Fit) -> Result<(Engine<'a, T>, Vec<T>)> {
    let model = typed.model;
    let has_parameter = |parameter: &oracle_abi::Parameter| {
        fit.parameters.get(&parameter.name).is_some_and(|own| {
            let length = own.groups.as_ref().map_or(1, Vec::len) * parameter.width();
            own.shape == parameter.shape
                && own.groups.is_some() == parameter.per.is_some()
                && own.numbers.len() == length.max(1)
        })
    };
    let shapes = |values: &Values| {
        values.0.iter().map(|(name, own)| (name.clone(), own.numbers.len())).collect::<Vec<_>>()
    };
    let count = fit.deviations.0.first().and_then(|(_, first)| first.shape.first()).copied();
    let repeated = |count: usize| {
        shapes(&fit.parameters)
            .into_iter()
            .map(|(name, length)| (name, length.saturating_mul(count)))
            .collect::<Vec<_>>()
    };
    let has_deviations = fit.deviations.0.is_empty()
        || count.is_some_and(|count| shapes(&fit.deviations) == repeated(count));
    let is_member = |(own, _): &(Values, Values)| {
        own.0.iter().map(|(_, it)| (&it.shape, &it.groups)).eq(fit
            .parameters
            .0
            .iter()
            .map(|(_, it)| (&it.shape, &it.groups)))
            && shapes(own) == repeated(1)
    };
    if fit.probes.identity != model.identity
        || !has_deviations
        || !fit.members.iter().all(is_member)
        || fit.parameters.0.len() != model.parameters.len()
        || !model.parameters.iter().all(has_parameter)
    {
        return Err(mismatch());
    }
    for oracle_abi::Parameter { name, lower, upper, .. } in &model.parameters {
        // In `f32`, a value on a bound is rounded.
        let is_inside = |value: &&f64| {
            (value.clamp(*lower, *upper) - **value).abs() <= 1e-6 * value.abs() + 1e-37
        };
        if let Some(value) =
            fit.parameters[name.as_str()].numbers.iter().find(|value| !is_inside(value))
        {
            return Err(Error::new(format!(
                "this fit has `{name}` at {value}, outside its bounds [{lower}, {upper}]"
            )));
        }
    }
    let (results, engine, values) =
        run(typed, &fit.probes.arguments, &fit.parameters, &fit.scales).ok_or_else(mismatch)?;
    for (name, found) in &results.0 {
        let saved = &fit.probes.results.get(name).ok_or_else(mismatch)?.numbers;
        // Processors round differently, and a rate may be a small difference of large flows.
        let size = saved
            .iter()
            .filter(|value| value.is_finite())
            .fold(0.0, |size, value| value.abs().max(size));
        let epsilon = T::EPSILON.max(fit.probes.epsilon);
        let tolerance = 30.0 * epsilon.sqrt() * size + 100.0 * epsilon;
        let differs = |(found, saved): &(&f64, &f64)| {
            (*found - *saved).abs() > tolerance || found.is_nan() != saved.is_nan()
        };
        if let Some((found, saved)) = found.numbers.iter().zip(saved).find(differs) {
            return Err(Error::new(format!("this fit no longer gives the results that it was saved with: `{name}` is {found}, not {saved}"))
                .help("it was made with another `scaling`, or by a release that computed this model differently"));
        }
    }
    Ok((engine, values))
}
