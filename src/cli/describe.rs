//! What `orc check` says of a model.

use std::io::{Result, Write};

use oracle_abi::{
    Clock, Headers, InputKind, Learned, LearnedKind, Method, Model, Parameter, Per, Placement,
    Process, Solver, Start, When,
};

use crate::Executable;
use crate::text::{plural, table};

pub fn learned(model: &Model, learned: &Learned) -> Vec<String> {
    let arguments: Vec<&str> =
        learned.arguments.iter().map(|argument| argument.name.as_str()).collect();
    let weights = model.parameters[learned.parameters.clone()].iter().map(Parameter::width).sum();
    let size = match learned.kind {
        LearnedKind::Process(place) => match model.processes[place] {
            Process { method: Method::Exact, .. } => "exact".into(),
            Process { method: Method::Classifier, .. } => "by Laplace's approximation".into(),
            Process { method: Method::Sparse, inducing, .. } => {
                format!("sparse, {}", plural(inducing, "inducing point"))
            }
            Process { inducing, .. } => {
                format!("without labels, {}", plural(inducing, "inducing point"))
            }
        },
        _ => plural(weights, "weight"),
    };
    vec![
        format!("{}({})", learned.name, arguments.join(", ")),
        format!("{}, {size}", learned.architecture),
    ]
}

fn constraints(model: &Model) -> Vec<Vec<String>> {
    let built = model.learned.iter().filter_map(|learned| {
        Some(vec![
            format!(
                "{} where {}",
                learned.name,
                learned.construction.as_ref()?.constraints.join(", ")
            ),
            "by construction".into(),
        ])
    });
    let required = model
        .program
        .requirements
        .iter()
        .map(|it| vec![it.text.clone(), "enforced in training, then proved".into()]);
    built.chain(required).collect()
}

fn parameter(parameter: &Parameter) -> Vec<String> {
    let Parameter { name, shape, start, lower, upper, per, .. } = parameter;
    let mut facts = vec![match start {
        Start::Given(values) if shape.is_empty() => format!("starts at {}", values[0]),
        Start::FromData if shape.is_empty() => "starts from the data".into(),
        Start::Estimated(_) => "the state's start value".into(),
        _ => plural(parameter.width(), "value"),
    }];
    facts.extend(
        (lower.is_finite() || upper.is_finite()).then(|| format!("within [{lower}, {upper}]")),
    );
    facts.extend(per.as_ref().map(|per| match per {
        Per::Experiment => "for each experiment".into(),
        Per::Column(column) => format!("for each {column:?}"),
    }));
    vec![name.clone(), facts.join(", ")]
}

fn columns(headers: &Headers) -> String {
    match headers {
        Headers::Named(names) if names.len() == 1 => format!("{:?}", names[0]),
        Headers::Named(names) => format!("{:?} to {:?}", names[0], names[names.len() - 1]),
        Headers::Run(first, last) => format!("{first:?} to {last:?}"),
    }
}

fn data(model: &Model) -> Vec<Vec<String>> {
    let mut rows = Vec::from_iter(model.time.as_ref().map(|time| match &time.clock {
        Clock::Column(column) => vec![time.name.clone(), format!("time, from {column:?}")],
        Clock::Every(period) => vec![time.name.clone(), format!("time, {period} for each row")],
    }));
    for input in &model.inputs {
        let how = match input.kind {
            InputKind::Class => ", as labels",
            _ if model.states.is_empty() => "",
            InputKind::Held => ", held until the next row",
            InputKind::Linear => ", interpolated between rows",
            InputKind::Impulse => ", 0 where it is empty",
        };
        rows.push(vec![
            input.name.clone(),
            format!("input, from {}{how}", columns(&input.headers)),
        ]);
    }
    for output in &model.outputs {
        let kind = if output.class {
            format!("one of {} classes", output.observed_width())
        } else {
            "output".into()
        };
        rows.push(vec![
            output.name.clone(),
            format!("{kind}, compared with {}", columns(&output.headers)),
        ]);
    }
    rows
}

fn solved(model: &Model) -> Vec<Vec<String>> {
    let solver = match model.settings.solver {
        Solver::Rk4 { steps } => {
            format!("integrated by rk4, {} between rows", plural(steps, "step"))
        }
        Solver::Automatic => {
            "integrated with adaptive steps, implicitly if they turn out stiff".into()
        }
        Solver::Explicit { .. } => "integrated with adaptive steps".into(),
        Solver::Stiff { .. } => "integrated with adaptive implicit steps".into(),
    };
    let states = |has_der: bool, how: String| {
        let names: Vec<&str> = model
            .states
            .iter()
            .filter(|state| state.has_der == has_der && !state.is_recurrent)
            .map(|state| state.name.as_str())
            .collect();
        (!names.is_empty()).then(|| vec![names.join(", "), how])
    };
    let recurrent = model.learned.iter().filter(|it| it.kind == LearnedKind::Recurrent);
    states(true, solver)
        .into_iter()
        .chain(states(false, "stepped from row to row".into()))
        .chain(
            recurrent
                .map(|it| vec![it.name.clone(), "advances at each row, from a state of 0".into()]),
        )
        .collect()
}

fn placed(model: &Model, Placement { names, when, solved, sources }: &Placement) -> Vec<String> {
    let how = match (solved, names.len()) {
        (false, _) => "computed".into(),
        (true, 1) => "solved from its equation".into(),
        (true, count) => format!("solved together from {count} equations"),
    };
    let (sources, is_dynamic) = (sources.join(", "), !model.states.is_empty());
    let from = match when {
        When::Before => format!("{how}, from the data alone"),
        When::Inverted => format!("worked back from the measured {sources}"),
        When::After => format!("{how} for predictions alone"),
        When::EveryStep if is_dynamic => format!("{how} as the states move"),
        When::EveryStep => format!("{how} in each row"),
    };
    let through = if *when >= When::EveryStep && !sources.is_empty() {
        format!(", through {sources}")
    } else {
        String::new()
    };
    vec![names.join(", "), from + &through]
}

/// The quantities that are computed at these times.
fn placements(model: &Model, times: &[When]) -> Vec<Vec<String>> {
    let at = |when| model.placements.iter().filter(move |placement| placement.when == when);
    times.iter().copied().flat_map(at).map(|placement| placed(model, placement)).collect()
}

pub fn write(model: &Model, out: &mut impl Write) -> Result<()> {
    let kind = if model.states.is_empty() { "static" } else { "dynamic" };
    let objective = match (&model.program.likelihood, &model.program.squares) {
        (Some(_), _) => "a likelihood",
        (_, Some(_)) => "a sum of squares",
        _ => "no sum of squares",
    };
    writeln!(
        out,
        "{} is a valid {kind} model. Its objective is {objective}.",
        model.name.as_deref().unwrap_or("This")
    )?;
    let named = model.parameters.iter().filter(|parameter| !parameter.is_weight()).map(parameter);
    let kernel = |process: &Process| {
        let verdict =
            if process.peaks_at_equals { "no point was found that is" } else { "some points are" };
        vec![
            format!("kernel of {}", model.learned[process.learned].name),
            format!("symmetric; {verdict} more similar to another point than that is to itself"),
        ]
    };
    let functions = model.learned.iter().map(|function| learned(model, function));
    let learns = named.chain(functions).chain(model.processes.iter().map(kernel)).collect();
    let sequential = placements(model, &[When::Before, When::Inverted, When::After]);
    let integrated = [solved(model), placements(model, &[When::EveryStep])].concat();
    for (title, rows) in [
        ("Learned", learns),
        ("Constraints", constraints(model)),
        ("Data", data(model)),
        ("Computed once, outside training (sequential)", sequential),
        ("Computed and differentiated in every step (integrated)", integrated),
    ] {
        if !rows.is_empty() {
            writeln!(out, "\n{title}")?;
            table(&rows, 0..0, out)?;
        }
    }
    Ok(())
}

pub fn candidates(all: &[Executable], out: &mut impl Write) -> Result<()> {
    if all.len() > 1 {
        writeln!(out, "\nThat is the first of {} candidates", all.len())?;
        let row = |it: &Executable| {
            it.description().choices.iter().map(|(name, text)| format!("{name} = {text}")).collect()
        };
        table(&all.iter().map(row).collect::<Vec<_>>(), 0..0, out)?;
    }
    Ok(())
}

pub fn reading(
    name: &str,
    account: Vec<[String; 2]>,
    notes: &[String],
    out: &mut impl Write,
) -> Result<()> {
    writeln!(out, "\nRead from {name}")?;
    table(&account.into_iter().map(Vec::from).collect::<Vec<_>>(), 0..0, out)?;
    notes.iter().try_for_each(|note| writeln!(out, "  {note}"))
}
