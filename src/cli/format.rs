//! `orc fmt`.

use std::io::Write;
use std::path::Path;

use super::arguments::Format;
use super::{Failure, Result, model_text, tell};
use crate::text::plural;
use crate::{Error, Source};

/// One file's fault does not keep the others from their turn.
pub fn run(Format { models, check }: &Format, out: &mut impl Write) -> Result {
    let mut faults = 0;
    for path in models {
        match one(path, *check, out) {
            Ok(()) => continue,
            Err(Failure::Model(why)) => tell(why),
            Err(Failure::Run(why)) => tell(format_args!("error: {why}")),
            Err(other) => return Err(other),
        }
        faults += 1;
    }
    if faults == 0 {
        Ok(())
    } else {
        Err(Error::new(format!("{} not formatted", plural(faults, "file"))).into())
    }
}

fn one(path: &Path, only_checks: bool, out: &mut impl Write) -> Result {
    let (name, is_piped) = (path.display().to_string(), path.as_os_str() == "-");
    let text =
        if is_piped { std::io::read_to_string(std::io::stdin())? } else { model_text(path)? };
    let formatted = Source::new(&text).named(&name).formatted()?;
    match (only_checks, formatted == text) {
        (false, _) if is_piped => Ok(out.write_all(formatted.as_bytes())?),
        (_, true) => Ok(()),
        (true, false) => Err(Error::new(format!("`orc fmt` would change {name}")).into()),
        (false, false) => replace(path, &formatted)
            .map_err(|why| Error::new(format!("cannot write {name}: {why}")).into()),
    }
}

/// In one step, so that a full disk leaves the model whole.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    // A rename alone would pass over a file that is read-only.
    std::fs::File::options().write(true).open(path)?;
    oracle_runtime::write_whole(path, text.as_bytes())
}
