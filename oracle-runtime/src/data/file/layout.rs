//! The separator and the row of headers. The names that a model looks for tell both.

use std::collections::{HashMap, HashSet};

use super::Text;
use super::numbers::looks_numeric;
use super::records::{Records, text};
use crate::data::headers::loose;
use crate::{Error, Result};

/// Of two that do equally well the earlier wins, since a comma may also be a decimal one.
const SEPARATORS: [(u8, &str); 5] =
    [(b'\t', "tabs"), (b';', "semicolons"), (b'|', "bars"), (b',', "commas"), (b' ', "spaces")];
/// The rows among which the headers are looked for.
const MOST_TITLE_ROWS: usize = 500;

pub struct Layout {
    pub separator: u8,
    pub headers: Vec<String>,
    /// The line of the headers, and how many rows that are not blank precede it.
    pub line: u64,
    pub title_rows: usize,
}

impl Layout {
    pub fn separator_name(&self) -> &'static str {
        SEPARATORS
            .iter()
            .find(|(byte, _)| *byte == self.separator)
            .map_or("what its first line says", |(_, name)| name)
    }
}

impl Text {
    pub fn layout(&self, name: &str, wanted: &[&str]) -> Result<Layout> {
        let wanted: HashSet<String> = wanted.iter().map(|name| loose(name)).collect();
        let first_line = self.head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let declared = match text(first_line.strip_prefix(b"\"").unwrap_or(first_line))
            .to_lowercase()
            .as_bytes()
        {
            _ if self.is_workbook => Some(b','),
            [b's', b'e', b'p', b'=', separator, ..] if separator.is_ascii() => Some(*separator),
            _ => None,
        };
        let mut best = None;
        for separator in
            declared.map_or(SEPARATORS.map(|(byte, _)| byte).to_vec(), |byte| vec![byte])
        {
            let (mut records, mut rows) = (
                Records::new(
                    &self.head[..self.head.len().min(super::HEAD as usize)],
                    1 << 14,
                    separator,
                ),
                Vec::new(),
            );
            while rows.len() < MOST_TITLE_ROWS && records.advance().unwrap_or(false) {
                rows.push((records.line, records.record.clone()));
                // The usual file has its headers first, and there is no need to look further.
                if rows.len() == 1
                    && !wanted.is_empty()
                    && rows[0]
                        .1
                        .iter()
                        .map(|cell| loose(&text(cell)))
                        .collect::<HashSet<_>>()
                        .is_superset(&wanted)
                {
                    records
                        .advance()
                        .into_iter()
                        .filter(|&more| more)
                        .for_each(|_| rows.push((records.line, records.record.clone())));
                    break;
                }
            }
            let mut widths = HashMap::new();
            rows.iter().for_each(|(_, row)| *widths.entry(row.len()).or_insert(0) += 1);
            let Some((count, width)) =
                widths.into_iter().map(|(width, count)| (count, width)).max()
            else {
                continue;
            };
            let evenness = if width > 1 { 100 * count / rows.len() } else { 0 };
            for (place, (line, row)) in rows.iter().enumerate() {
                let words: Vec<_> = row
                    .iter()
                    .map(text)
                    .filter(|cell| {
                        !cell.is_empty() && (place == 0 || wanted.len() > 8 || !looks_numeric(cell))
                    })
                    .collect();
                let found = words
                    .iter()
                    .map(|word| loose(word))
                    .filter(|word| wanted.contains(word))
                    .collect::<HashSet<_>>()
                    .len();
                let is_header = row.len() == width && 2 * words.len() > width;
                // Spaces and a header of one cell count only where nothing else does.
                let score = (
                    found,
                    separator != b' ',
                    row.len() == width,
                    evenness,
                    is_header,
                    separator == b',' && width == 1,
                );
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    let headers = row.iter().map(|cell| text(cell).into_owned()).collect();
                    best = Some((
                        score,
                        Layout {
                            separator,
                            headers,
                            line: *line,
                            title_rows: place.saturating_sub(usize::from(
                                declared.is_some() && !self.is_workbook,
                            )),
                        },
                    ));
                }
            }
        }
        best.map(|(_, layout)| layout).ok_or_else(|| Error::new(format!("{name} is empty")))
    }
}
