//! What each command does.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use crate::{
    CSource, Column, Emit, Error, Executable, Files, Finding, Fit, Init, Model as _, Predictions,
    Source, Table, Training, Verdict,
};

use super::arguments::{
    Build, Check, Eval, Model, New, Predict, Profile, Report, Target, Train, Verify,
};
use super::files::{self, check_destination, open_fit};
use super::progress::Reporter;
use super::{Failure, Result, describe, draft, json, summary, tell};

fn source(Model { model, set }: &Model) -> Result<Source> {
    Ok(set
        .iter()
        .fold(files::source(model)?, |source, (constant, value)| source.set(constant, *value)))
}

/// What the `train` block names, beside the model's file.
fn written_data(executable: &Executable, model: &Model) -> Vec<PathBuf> {
    executable.settings().data.iter().map(|data| model.model.with_file_name(data)).collect()
}

/// What `eval` and `train` start from.
struct Setup {
    executable: Executable,
    /// Empty if the model reads none.
    data: Vec<PathBuf>,
    init: Option<Init>,
}

fn setup(arguments: &Eval) -> Result<Setup> {
    let mut executable = source(&arguments.model)?.compile()?;
    let settings = executable.settings_mut();
    settings.seed = arguments.seed.unwrap_or(settings.seed);
    let data = Table::files(&if arguments.data.is_empty() {
        written_data(&executable, &arguments.model)
    } else {
        arguments.data.clone()
    })?;
    let model = executable.description();
    if data.is_empty()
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

fn tell_notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(format_args!("note: {note}")));
}

pub fn check(Check { model, data }: &Check, out: &mut impl Write) -> Result {
    let candidates = source(model)?.compile()?.candidates();
    describe::write(candidates[0].description(), out)?;
    describe::candidates(&candidates, out)?;
    // A model may be written before its data exists.
    let written = Table::files(&written_data(&candidates[0], model)).unwrap_or_default();
    let Some(table) =
        files::open(if data.is_empty() && written.iter().all(|path| path.exists()) {
            &written
        } else {
            data
        })?
    else {
        candidates[0]
            .settings()
            .data
            .iter()
            .for_each(|name| tell(format_args!("note: there is no {name}, so no data is read")));
        return Ok(());
    };
    let (account, notes) = candidates[0].account(&table)?;
    Ok(describe::reading(table.name(), account, &notes, out)?)
}

pub fn train(arguments: &Train, out: &mut impl Write) -> Result {
    let (started, model) = (Instant::now(), &arguments.run.model.model);
    let Setup { executable, data, init } = setup(&arguments.run)?;
    let compile = started.elapsed().as_secs_f64();
    let path = arguments.out.clone().unwrap_or_else(|| model.with_extension("fit"));
    let (written, test) = (
        Table::files(&written_data(&executable, &arguments.run.model)).unwrap_or_default(),
        Table::files(&arguments.test)?,
    );
    // A fit may take the place of the one that it starts from.
    let start = arguments.run.init.iter().filter(|path| !files::is_fit(path));
    check_destination(
        &path,
        [model].into_iter().chain(&data).chain(&test).chain(&written).chain(start),
    )?;
    let ways =
        |all: &[PathBuf]| all.iter().filter_map(|file| files::relative(file, &path)).collect();
    let files = Files { data: ways(&data), test: ways(&test) };
    let (data, test) = (files::open(&data)?.unwrap_or_else(Table::empty), files::open(&test)?);

    let mut reporter = Reporter::new();
    let training = Training::new().observe(move |progress| reporter.observe(progress));
    let training =
        init.into_iter().fold(test.iter().fold(training, Training::test), Training::init);
    let fit = executable.train_with(&data, training);
    let (fit, train) = (fit?, started.elapsed().as_secs_f64() - compile);

    // The result is worth printing even if it cannot be saved.
    let (model, mut fit) = (fit.executable().clone(), fit.into_fit());
    fit.files = files;
    let saved = fit.save(&path);
    tell_notes(&fit.summary.notes);
    if fit.summary.interrupted {
        tell("note: training was interrupted, so this is the best fit so far");
    }
    let printed = if arguments.run.json {
        let mut all = json::training(&fit);
        all["seconds"] = serde_json::json!({ "compile": compile, "train": train });
        writeln!(out, "{all:#}")
    } else {
        summary::training(model.description(), &fit, out)
            .and_then(|()| summary::ending([compile, train], saved.is_ok().then_some(&path), out))
    };
    saved?;
    all_met(&fit.summary.constraints, fit.summary.missed_goal.as_ref())
        .and(printed.map_err(Failure::from))
}

fn all_met(verdicts: &[Verdict], missed_goal: Option<&String>) -> Result {
    let unmet = verdicts.iter().filter(|verdict| verdict.finding != Finding::Proved);
    let lines: Vec<String> = unmet
        .map(|verdict| format!("not met: `{}` is {}", verdict.constraint, verdict.finding))
        .chain(missed_goal.map(|goal| format!("not met: {goal}")))
        .collect();
    if lines.is_empty() { Ok(()) } else { Err(Failure::Unmet(lines.join("\n"))) }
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
    all_met(&verdicts, None).and(printed.map_err(Failure::from))
}

pub fn eval(arguments: &Eval, out: &mut impl Write) -> Result {
    let Setup { executable, data, init } = setup(arguments)?;
    let evaluation =
        executable.evaluate(&files::open(&data)?.unwrap_or_else(Table::empty), init.as_ref())?;
    tell_notes(&evaluation.notes);
    match arguments.json {
        true => Ok(writeln!(out, "{:#}", json::evaluation(&evaluation))?),
        false => Ok(summary::evaluation(&evaluation, out)?),
    }
}

pub fn predict(arguments: &Predict, out: &mut impl Write) -> Result {
    let mut trained = open_fit(&arguments.fit, &arguments.show)?;
    if arguments.decimal.is_some() || arguments.dates.is_some() {
        trained.configure(|settings| {
            settings.decimal_comma =
                arguments.decimal.as_ref().map(|mark| mark == ",").or(settings.decimal_comma);
            settings.day_first =
                arguments.dates.as_ref().map(|order| order == "day_first").or(settings.day_first);
        })?;
    }
    let data = Table::open_all(&arguments.data)?;
    let predictions =
        trained.predict_with(arguments.function.as_deref(), &data, arguments.interval)?;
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
    let (model, source) = (&arguments.model, source(&arguments.model)?);
    let check = |paths: &[PathBuf]| {
        let read = Table::files(&written_data(&source.compile()?, model)).unwrap_or_default();
        paths.iter().try_for_each(|path| check_destination(path, read.iter().chain([&model.model])))
    };
    let code = match (arguments.emit, &arguments.out) {
        (Target::Rust, _) => source.emit(Emit::Rust)?,
        (Target::Ir, _) => source.emit(Emit::Ir)?,
        (Target::Clif, _) => source.emit(Emit::Clif)?,
        (Target::C, None) => export(model)?.code,
        (Target::C, Some(path)) => {
            check(&["c", "h"].map(|ending| path.with_extension(ending)))?;
            return Ok(export(model)?.save(path)?);
        }
    };
    let Some(path) = &arguments.out else { return Ok(out.write_all(code.as_bytes())?) };
    check(std::slice::from_ref(path)).and_then(|()| files::write(path, code))
}

fn export(Model { model: path, set }: &Model) -> Result<CSource> {
    if !set.is_empty() {
        return Err(
            Error::new("C is written from a fit, whose constants `--set` cannot change").into()
        );
    }
    let fit = Fit::load(path)
        .map_err(|why| why.help("C is written from a fit, which `orc train` saves"))?;
    Ok(crate::export_c(&fit, &path.file_stem().unwrap_or_default().to_string_lossy())?)
}

pub fn new(New { data, out: path }: &New, out: &mut impl Write) -> Result {
    let (table, here) = (Table::open(data)?, PathBuf::from("model.orc"));
    let way = files::relative(data, path.as_ref().unwrap_or(&here))
        .unwrap_or_else(|| data.display().to_string());
    let text = draft::model(&table, &way)?;
    match path {
        None => Ok(out.write_all(text.as_bytes())?),
        Some(path) if path.exists() => {
            Err(Error::new(format!("{} exists, and is left as it is", path.display())).into())
        }
        Some(path) => files::write(path, text),
    }
}

pub fn profile(arguments: &Profile, out: &mut impl Write) -> Result {
    let trained = open_fit(&arguments.fit, &[])?;
    let [data, _] = files::of_training(&trained, &arguments.fit, [&arguments.data, &[]]);
    let elsewhere = |why: Error| {
        if why.help.is_some() { why } else { why.help("`--data` names the data of training") }
    };
    let table = files::open(&data).map_err(elsewhere)?.unwrap_or_else(Table::empty);
    let profiles = trained.profile(&table, arguments.level)?;
    Ok(match arguments.json {
        true => writeln!(out, "{:#}", json::profiles(&profiles, arguments.level)),
        false => summary::profiles(&profiles, arguments.level, out),
    }?)
}

pub fn report(arguments: &Report, out: &mut impl Write) -> Result {
    let (trained, path) = (
        open_fit(&arguments.fit, &[])?,
        arguments.out.clone().unwrap_or_else(|| arguments.fit.with_extension("html")),
    );
    let [data, test] =
        files::of_training(&trained, &arguments.fit, [&arguments.data, &arguments.test]);
    let read = Table::files(&[&data[..], &test].concat()).unwrap_or_default();
    check_destination(&path, read.iter().chain([&arguments.fit]))?;
    let with_data = || {
        let [data, test] = [&data, &test].map(|paths| files::open(paths));
        crate::report(&trained, data?.as_ref(), test?.as_ref())
    };
    // A fit that has travelled without its data still has much to show.
    let page = match with_data() {
        Err(why) if arguments.data.is_empty() && arguments.test.is_empty() => {
            tell(format_args!(
                "note: the report shows no measurements, since {}; `--data` and `--test` name the files",
                why.message
            ));
            crate::report(&trained, None, None)
        }
        page => page,
    };
    files::write(&path, page?)?;
    Ok(writeln!(out, "Saved as {}", path.display())?)
}
