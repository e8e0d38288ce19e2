//! The files that commands read and write.

use std::path::{Path, PathBuf};

use crate::{Error, Executable, Fit, Model, Source, Table, Trained};
use same_file::Handle;

use super::Result;

/// Refuses, before any work is done, an output that cannot be written or that would destroy an input.
pub fn check_destination<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result {
    let refuse = |why: &str| {
        Err(Error::new(format!("cannot write {}: {why}", out.display()))
            .help("name another file with `--out`")
            .into())
    };
    let handle = |path: &Path| match path.to_str() {
        Some("-") => Handle::stdin().ok(),
        // Opening a pipe could wait for ever.
        _ => path.is_file().then(|| Handle::from_path(path).ok()).flatten(),
    };
    let existing = out.is_file().then(|| handle(out)).flatten();
    let same = |input: &PathBuf| existing.is_some() && handle(input) == existing;
    match out.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        _ if inputs.into_iter().any(same) => refuse("this command reads it"),
        _ if existing.is_some() && out.extension().is_some_and(|it| it == "orc") => {
            refuse("it is a model")
        }
        _ if out.is_dir() => refuse("it is a folder"),
        Some(folder) if !folder.is_dir() => refuse("its folder does not exist"),
        _ => Ok(()),
    }
}

pub fn is_fit(path: &Path) -> bool {
    path.is_file() && Fit::read_or(path, 0).is_ok_and(|bytes| Fit::is_recognised(&bytes))
}

/// No text takes the place of a fit.
pub fn write(path: &Path, text: String) -> Result {
    if is_fit(path) {
        return Err(Error::new(format!("cannot write {}: it is a fit", path.display())).into());
    }
    Ok(std::fs::write(path, text)
        .map_err(|why| Error::new(format!("cannot write {}: {why}", path.display())))?)
}

pub fn open(paths: &[PathBuf]) -> oracle_runtime::Result<Option<Table>> {
    (!paths.is_empty()).then(|| Table::open_all(paths)).transpose()
}

fn read(path: &Path) -> oracle_runtime::Result<Vec<u8>> {
    Fit::read_or(path, 2 * oracle_dsl::limits::SOURCE as u64)
}

fn text(bytes: &[u8], path: &Path) -> oracle_runtime::Result<String> {
    let decoded = oracle_runtime::decode(bytes).map(|(text, _)| text.into_owned());
    decoded.ok_or_else(|| Error::new(format!("{} is not text", path.display())))
}

/// The text of a model's file, in whatever encoding it was saved.
pub fn model_text(path: &Path) -> oracle_runtime::Result<String> {
    text(&read(path)?, path)
}

/// The text of a model's file, or of the model in a fit.
pub fn source(path: &Path) -> Result<Source> {
    let (name, bytes) = (path.display().to_string(), read(path)?);
    let source = match Fit::is_recognised(&bytes) {
        true => Source::of_fit(&Fit::from_bytes(&bytes, &name)?),
        false => Source::new(text(&bytes, path)?),
    };
    Ok(source.named(name))
}

pub fn open_fit(path: &Path, show: &[String]) -> Result<Trained<Executable>> {
    let fit = Fit::load(path)?;
    let source = Source::of_fit(&fit).named(path.display().to_string());
    Ok(show.iter().fold(source, Source::show).compile()?.with_fit(fit)?)
}

/// The way to `target` from the folder of the file `from`.
pub fn relative(target: &Path, from: &Path) -> Option<String> {
    let folder = std::path::absolute(from).ok()?.parent()?.canonicalize().ok()?;
    let way = pathdiff::diff_paths(target.canonicalize().ok()?, folder)?;
    Some(way.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// The data and the test rows of the fit at `path`: those that are `given`, or else those that it was trained on.
pub fn of_training(
    trained: &Trained<Executable>,
    path: &Path,
    given: [&[PathBuf]; 2],
) -> [Vec<PathBuf>; 2] {
    let written = Vec::from_iter(trained.executable().settings().data.clone());
    let saved = [
        if trained.files.data.is_empty() { &written } else { &trained.files.data },
        &trained.files.test,
    ];
    [0, 1].map(|place| {
        if given[place].is_empty() {
            saved[place].iter().map(|name| path.with_file_name(name)).collect()
        } else {
            given[place].to_vec()
        }
    })
}
