//! `orc fmt`.

use std::io::Write;
use std::path::Path;

use super::arguments::Format;
use super::{Result, tell};
use crate::{Error, Source};

pub fn run(Format { models, check }: &Format, out: &mut impl Write) -> Result {
    let mut uneven = 0;
    for path in models {
        let (name, is_piped) = (path.display().to_string(), path.as_os_str() == "-");
        let text = if is_piped {
            std::io::read_to_string(std::io::stdin())
        } else {
            std::fs::read_to_string(path)
        };
        let text = text.map_err(|why| Error::new(format!("cannot read {name}: {why}")))?;
        let formatted = Source::new(&text).named(&name).formatted()?;
        if *check && formatted != text {
            tell(format_args!("{name} is not formatted"));
            uneven += 1;
        } else if is_piped && !check {
            out.write_all(formatted.as_bytes())?;
        } else if formatted != text {
            replace(path, &formatted)
                .map_err(|why| Error::new(format!("cannot write {name}: {why}")))?;
        }
    }
    if uneven > 0 {
        Err(Error::new("`orc fmt` would change what is named above").into())
    } else {
        Ok(())
    }
}

/// In one step, so that a full disk leaves the model whole.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    Ok(file.persist(path).map(drop)?)
}
