//! What each command does.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ml_oracle::{
    Column, Error, Executable, Finding, Fit, Init, Model as _, Predictions, Source, Table, Trained,
    Training, Verdict,
};

use crate::arguments::{Build, Eval, Model, Predict, Train, Verify};
use crate::progress::Reporter;
use crate::{Failure, Result, describe, json, summary, tell};

/// How long the two parts of `train` took.
#[derive(Clone, Copy)]
pub struct Seconds {
    pub compile: f64,
    pub train: f64,
}

/// The text of a model's file, or of the model in a fit.
fn source(Model { model: path, set }: &Model) -> Result<Source> {
    let name = path.display().to_string();
    let bytes =
        std::fs::read(path).map_err(|why| Error::new(format!("cannot read {name}: {why}")))?;
    let source = if Fit::is_recognised(&bytes) {
        Source::of_fit(&Fit::from_bytes(&bytes, &name)?)
    } else {
        Source::new(String::from_utf8(bytes).map_err(|why| {
            let line = 1 + why.as_bytes()[..why.utf8_error().valid_up_to()]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            Error::new(format!("{name}, line {line}: this is not UTF-8 text"))
                .help("save the model in UTF-8")
        })?)
    };
    Ok(set
        .iter()
        .fold(source.named(name), |source, (constant, value)| source.set(constant, *value)))
}

/// What `eval` and `train` start from.
struct Setup {
    executable: Executable,
    /// None, if the model reads none.
    data: Option<PathBuf>,
    init: Option<Init>,
}

fn setup(arguments: &Eval) -> Result<Setup> {
    let mut executable = source(&arguments.model)?.compile()?;
    let settings = executable.settings_mut();
    settings.seed = arguments.seed.unwrap_or(settings.seed);
    let beside_model =
        |data: &String| arguments.model.model.parent().unwrap_or(Path::new("")).join(data);
    let data = arguments.data.clone().or_else(|| settings.data.as_ref().map(beside_model));
    let model = executable.description();
    if data.is_none()
        && !(model.columns.is_empty() && model.states.is_empty() && model.time.is_none())
    {
        return Err(Error::new("the model names no data")
            .help("pass `--data FILE`, or add `train { data = \"runs.csv\"; }`")
            .into());
    }
    // As one of the pool's threads, this one hands out work without a wait.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(arguments.threads.map_or(0, usize::from))
        .use_current_thread();
    pool.build_global().map_err(|why| Error::new(format!("cannot start the threads: {why}")))?;
    Ok(Setup { executable, data, init: arguments.init.as_ref().map(Init::open).transpose()? })
}

fn open_data(path: Option<PathBuf>) -> Result<Table> {
    Ok(path.map_or_else(|| Ok(Table::empty()), Table::open)?)
}

fn tell_notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
}

/// Refuses, before any work is done, an output that cannot be written or that would destroy an input.
fn check_destination<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result {
    let refuse = |why: &str| {
        Err(Error::new(format!("cannot write {}: {why}", out.display()))
            .help("name another file with `--out`")
            .into())
    };
    let same = |input: &PathBuf| {
        out.canonicalize().is_ok_and(|out| input.canonicalize().is_ok_and(|input| input == out))
    };
    match out.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        _ if inputs.into_iter().any(same) => refuse("this command reads it"),
        _ if out.is_dir() => refuse("it is a folder"),
        Some(folder) if !folder.is_dir() => refuse("its folder does not exist"),
        _ => Ok(()),
    }
}

pub fn check(arguments: &Model, out: &mut impl Write) -> Result {
    Ok(describe::write(source(arguments)?.compile()?.description(), out)?)
}

pub fn train(arguments: &Train, out: &mut impl Write) -> Result {
    let (started, model) = (Instant::now(), &arguments.run.model.model);
    let Setup { executable, data, init } = setup(&arguments.run)?;
    let compile = started.elapsed().as_secs_f64();
    let path = arguments.out.clone().unwrap_or_else(|| model.with_extension("fit"));
    let named_data = executable.settings().data.as_ref().map(|data| model.with_file_name(data));
    check_destination(
        &path,
        [model].into_iter().chain(&data).chain(&arguments.test).chain(&named_data),
    )?;
    let (data, test) = (open_data(data)?, arguments.test.as_ref().map(Table::open).transpose()?);

    let mut reporter = Reporter::new();
    let training = Training::new().observe(move |progress| reporter.observe(progress));
    let training =
        init.into_iter().fold(test.iter().fold(training, Training::test), Training::init);
    let fit = executable.train_with(&data, training);
    let (fit, seconds) =
        (fit?, Seconds { compile, train: started.elapsed().as_secs_f64() - compile });

    // The result is worth printing even if it cannot be saved.
    let saved = fit.save(&path);
    tell_notes(&fit.summary.notes);
    if fit.summary.interrupted {
        tell("note: training was interrupted, so this is the best fit so far");
    }
    let printed = if arguments.run.json {
        writeln!(out, "{:#}", json::training(&fit, seconds))
    } else {
        summary::training(
            executable.description(),
            &fit,
            seconds,
            saved.is_ok().then_some(&path),
            out,
        )
    };
    saved?;
    all_met(&fit.summary.constraints).and(printed.map_err(Failure::from))
}

fn all_met(verdicts: &[Verdict]) -> Result {
    let unmet = verdicts.iter().filter(|verdict| verdict.finding != Finding::Proved);
    let lines: Vec<String> = unmet
        .map(|verdict| format!("not met: `{}` is {}", verdict.constraint, verdict.finding))
        .collect();
    if lines.is_empty() { Ok(()) } else { Err(Failure::Unmet(lines.join("\n"))) }
}

fn open_fit(path: &Path, show: &[String]) -> Result<Trained<Executable>> {
    let fit = Fit::load(path)?;
    let source = Source::of_fit(&fit).named(path.display().to_string());
    Ok(show.iter().fold(source, Source::show).compile()?.with_fit(fit)?)
}

pub fn verify(arguments: &Verify, out: &mut impl Write) -> Result {
    let verdicts = open_fit(&arguments.fit, &[])?.verify()?;
    let printed = match &verdicts[..] {
        _ if arguments.json => {
            writeln!(out, "{:#}", serde_json::json!({ "constraints": verdicts }))
        }
        [] => writeln!(out, "The model has no `where` and no `require`."),
        _ => summary::verdicts(&verdicts, out),
    };
    all_met(&verdicts).and(printed.map_err(Failure::from))
}

pub fn eval(arguments: &Eval, out: &mut impl Write) -> Result {
    let Setup { executable, data, init } = setup(arguments)?;
    let evaluation = executable.evaluate(&open_data(data)?, init.as_ref())?;
    tell_notes(&evaluation.notes);
    match arguments.json {
        true => Ok(writeln!(out, "{:#}", json::evaluation(&evaluation))?),
        false => Ok(summary::evaluation(&evaluation, out)?),
    }
}

pub fn predict(arguments: &Predict, out: &mut impl Write) -> Result {
    let trained = open_fit(&arguments.fit, &arguments.show)?;
    let data = Table::open(&arguments.data)?;
    let predictions = match &arguments.function {
        Some(function) => trained.predict_function(function, &data)?,
        None => trained.predict(&data)?,
    };
    tell_notes(&predictions.notes);
    write_csv(&predictions, out)
}

fn write_csv(predictions: &Predictions, out: &mut impl Write) -> Result {
    let Some((_, first)) = predictions.columns.first() else {
        return Err(Error::new("the model has no output")
            .help("`--function` and `--show` name what else to predict")
            .into());
    };
    let (mut writer, mut digits) = (csv::Writer::from_writer(out), ryu::Buffer::new());
    writer.write_record(predictions.columns.iter().map(|(name, _)| name))?;
    for row in 0..first.len() {
        for (_, column) in &predictions.columns {
            match column {
                Column::Numbers(numbers) if numbers[row].is_nan() => writer.write_field("")?,
                Column::Numbers(numbers) => writer.write_field(digits.format(numbers[row]))?,
                Column::Labels(labels) => {
                    writer.write_field(as_text(labels[row].as_deref().unwrap_or_default()))?
                }
            }
        }
        writer.write_record(None::<&str>)?;
    }
    Ok(writer.flush()?)
}

/// A label that a spreadsheet would run as a formula gets the apostrophe that marks text there.
fn as_text(label: &str) -> String {
    let is_formula =
        label.len() > 1 && label.starts_with(['=', '+', '-', '@']) && label.parse::<f64>().is_err();
    format!("{}{label}", if is_formula { "'" } else { "" })
}

pub fn build(arguments: &Build, out: &mut impl Write) -> Result {
    let code = source(&arguments.model)?.emit(arguments.emit)?;
    let Some(path) = &arguments.out else { return Ok(out.write_all(code.as_bytes())?) };
    check_destination(path, [&arguments.model.model])?;
    Ok(std::fs::write(path, code)
        .map_err(|why| Error::new(format!("cannot write {}: {why}", path.display())))?)
}
