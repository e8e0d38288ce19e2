//! Finds a column by its header.

use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;
use crate::{Error, Result};

/// A header without what the eye does not tell apart: case, spacing, and the forms of one letter.
pub fn loose(header: &str) -> String {
    let plain = if header.is_ascii() { header.to_owned() } else { header.nfkc().collect() };
    plain.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// numpy writes its headers as a comment.
pub fn uncommented(header: &str) -> &str {
    header.strip_prefix("# ").unwrap_or(header)
}

pub struct Headers<'a> {
    /// What messages call their file.
    pub file: &'a str,
    pub names: &'a [String],
    loose: Vec<String>,
}

impl<'a> Headers<'a> {
    pub fn new(file: &'a str, names: &'a [String]) -> Self {
        Headers { file, names, loose: names.iter().map(|name| loose(name)).collect() }
    }

    /// The place of a column. Headers match exactly, or else loosely.
    pub fn find(&self, header: &str) -> Result<Option<usize>> {
        let wanted = loose(header);
        let rules: [&dyn Fn(usize) -> bool; 3] = [
            &|place| self.names[place].trim() == header.trim(),
            &|place| self.loose[place] == wanted,
            &|place| place == 0 && uncommented(&self.loose[0]) == wanted,
        ];
        for matches in rules {
            let mut places = (0..self.names.len()).filter(|&place| matches(place));
            match (places.next(), places.next()) {
                (Some(first), Some(second)) => {
                    return Err(Error::new(format!(
                        "{} has the column {} twice: as column {} and {}",
                        self.file,
                        quoted(header),
                        first + 1,
                        second + 1
                    )));
                }
                (Some(place), None) => return Ok(Some(place)),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn lacks(&self, header: &str, role: &str) -> Error {
        Error::new(format!("{} has no column {} for {role}", self.file, quoted(header)))
            .suggest(header, self.names.iter().map(String::as_str))
    }

    /// Two variables that differ in case must not both land on one column by ignoring it.
    pub fn refuse_accidents(&self, wanted: &[&str]) -> Result<()> {
        let mut taken = std::collections::HashMap::new();
        for &header in wanted {
            if let Some(place) = self.find(header)?
                && let Some(other) =
                    taken.insert(place, header).filter(|other| other.trim() != header.trim())
            {
                let missing =
                    if self.names[place].trim() == header.trim() { other } else { header };
                return Err(Error::new(format!("{} has no column {}", self.file, quoted(missing)))
                    .help(format!(
                        "the column {} belongs to another variable",
                        quoted(&self.names[place])
                    )));
            }
        }
        Ok(())
    }
}
