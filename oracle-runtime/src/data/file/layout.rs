//! The separator and the row of headers. The names that a model looks for tell both.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use csv::ByteRecord;

use super::Text;
use super::numbers::{Numbers, looks_numeric};
use super::records::{Records, text};
use crate::data::headers::{loose, uncommented};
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

/// How well a row suits as the headers. Earlier fields weigh more.
#[derive(PartialEq, PartialOrd)]
struct Merit {
    wanted_names: usize,
    is_not_spaced: bool,
    has_usual_width: bool,
    /// The percentage of rows with that width.
    evenness: usize,
    is_mostly_words: bool,
    is_lone_column: bool,
}

impl Text {
    /// The rows of the head that are not blank, with their lines.
    fn rows(&self, separator: u8) -> impl Iterator<Item = (u64, ByteRecord)> {
        let mut records = Records::new(
            &self.head[..self.head.len().min(super::HEAD as usize)],
            1 << 14,
            separator,
        );
        std::iter::from_fn(move || {
            records.advance().unwrap_or(false).then(|| (records.line, records.record.clone()))
        })
    }

    /// The separator that a first line such as `sep=;` names.
    fn declared(&self) -> Option<u8> {
        let line = self.head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        match *text(line.strip_prefix(b"\"").unwrap_or(line)).to_lowercase().as_bytes() {
            [b's', b'e', b'p', b'=', separator, ..] if separator.is_ascii() => Some(separator),
            _ => None,
        }
    }

    pub fn layout(&self, name: &str, wanted: &[&str]) -> Result<Layout> {
        let wanted: HashSet<String> = wanted.iter().map(|name| loose(name)).collect();
        let declared = self.declared().filter(|_| !self.is_workbook);
        let separators = declared
            .or(self.is_workbook.then_some(b','))
            .map_or(SEPARATORS.map(|(byte, _)| byte).to_vec(), |byte| vec![byte]);
        // The usual file has its headers first, and there is no need to look further.
        let starts_with_headers = |&separator: &u8| {
            self.rows(separator).next().is_some_and(|(_, row)| {
                !wanted.is_empty()
                    && wanted.is_subset(&row.iter().map(|cell| loose(&text(cell))).collect())
            })
        };
        let plain: Vec<u8> = separators.iter().copied().filter(starts_with_headers).collect();
        let (separators, most) =
            if plain.is_empty() { (separators, MOST_TITLE_ROWS + 2) } else { (plain, 2) };
        let mut best = None;
        for separator in separators {
            let rows: Vec<_> = self.rows(separator).take(most).collect();
            let mut widths = HashMap::new();
            rows.iter().for_each(|(_, row)| *widths.entry(row.len()).or_insert(0) += 1);
            let (count, width) =
                widths.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default();
            for (place, (line, row)) in rows.iter().enumerate() {
                let is_word = |cell: &Cow<str>| {
                    !cell.is_empty() && (place == 0 || wanted.len() > 8 || !looks_numeric(cell))
                };
                let words: Vec<_> = row.iter().map(text).filter(is_word).collect();
                let found: HashSet<_> =
                    words.iter().flat_map(|word| [loose(word), loose(uncommented(word))]).collect();
                let merit = Merit {
                    wanted_names: found.intersection(&wanted).count(),
                    is_not_spaced: separator != b' ',
                    has_usual_width: row.len() == width,
                    evenness: if width > 1 { 100 * count / rows.len() } else { 0 },
                    is_mostly_words: row.len() == width && 2 * words.len() > width,
                    is_lone_column: separator == b',' && width == 1,
                };
                if best.as_ref().is_none_or(|(best, _)| merit > *best) {
                    let headers = row.iter().map(|cell| text(cell).into_owned()).collect();
                    let title_rows = place.saturating_sub(usize::from(declared.is_some()));
                    best = Some((merit, Layout { separator, headers, line: *line, title_rows }));
                }
            }
        }
        best.map(|(_, layout)| layout).ok_or_else(|| Error::new(format!("{name} is empty")))
    }

    /// Says where the headers were looked for, unless that is plain.
    pub fn explain(&self, layout: &Layout, why: Error) -> Error {
        let sheet = if self.is_workbook { " of the first sheet" } else { "" };
        let looked = format!(
            "line {}{sheet} is the likeliest row of headers among the first {MOST_TITLE_ROWS}",
            layout.line
        );
        if !self.is_workbook && layout.headers.len() > 1 && layout.title_rows == 0 {
            return why;
        }
        let help = why.help.iter().chain([&looked]).cloned().collect::<Vec<_>>().join("; ");
        why.help(help)
    }

    /// Whether any column shows in its first rows that the point is a decimal one, and the comma.
    pub fn marks(&self, layout: &Layout) -> [bool; 2] {
        let mut columns: Vec<_> = layout.headers.iter().map(|_| Some(Numbers::default())).collect();
        for (_, row) in
            self.rows(layout.separator).skip_while(|(line, _)| *line <= layout.line).take(1000)
        {
            for (column, cell) in
                columns.iter_mut().zip(&row).filter(|(_, cell)| looks_numeric(&text(cell)))
            {
                column.take_if(|numbers| numbers.push(cell).is_err());
            }
        }
        [false, true].map(|has_comma| {
            columns.iter().flatten().any(|column| column.has_comma == Some(has_comma))
        })
    }
}
