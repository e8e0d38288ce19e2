//! The places of rows, for messages.

use std::sync::Arc;

use crate::Error;
use crate::error::listed;

/// How messages refer to a table and its rows.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub name: String,
    /// Whether rows are known by their lines in a file, or by their indices.
    pub is_file: bool,
    /// Where there are several, each one's name and the lines before it.
    pub files: Arc<[(String, u32)]>,
}

impl Origin {
    pub fn unit(&self) -> &'static str {
        if self.is_file { "line" } else { "row" }
    }

    /// The file of a line, and the line within that.
    pub fn locate(&self, line: u32) -> (&str, u32) {
        let file = self.files[..self.files.partition_point(|(_, before)| *before < line)].last();
        file.map_or((&self.name, line), |(name, before)| (name, line - before))
    }

    pub fn fault(&self, line: u32, message: impl std::fmt::Display) -> Error {
        let (name, line) = self.locate(line);
        Error::new(format!("{name}, {} {line}: {message}", self.unit()))
    }

    /// The first few of these lines.
    pub fn listed(&self, lines: impl ExactSizeIterator<Item = u32>) -> String {
        listed(lines.map(|line| self.locate(line)).map(|(name, line)| {
            if self.files.is_empty() { line.to_string() } else { format!("{line} of {name}") }
        }))
    }
}
