//! The rows under the headers.

use std::io::{Read, Seek};

use csv::ByteRecord;

use super::numbers::looks_numeric;
use super::records::{Records, text};
use super::{Layout, Text, is_missing, unreadable};
use crate::data::extract::{Collector, Extract, Lines};
use crate::data::table::Origin;
use crate::{Error, Result};

/// What the first cell of a row says if the row sums up the others.
const SUMMARIES: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "mean",
    "average",
    "avg",
    "summe",
    "gesamt",
    "mittelwert",
    "moyenne",
];
const MOST_UNIT_ROWS: usize = 3;

impl Text {
    pub fn extract(
        &self,
        layout: &Layout,
        origin: &Origin,
        collector: Collector,
    ) -> Result<Extract> {
        let collector = collector.of_file(self.is_workbook, layout.separator);
        let Some(file) = &self.file else {
            return read(
                Records::new(&self.head[..], self.head.len(), layout.separator),
                layout,
                origin,
                collector,
            );
        };
        let mut file = file.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        file.rewind().map_err(|why| unreadable(&origin.name, why))?;
        read(Records::new(&mut *file, self.head.len(), layout.separator), layout, origin, collector)
    }
}

fn has_no_number(record: &ByteRecord) -> bool {
    record.iter().all(|cell| !looks_numeric(&text(cell)))
}

fn is_summary<'c>(cells: impl Iterator<Item = &'c [u8]>) -> bool {
    let first = cells.map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty()).unwrap_or_default();
    let word = first.strip_suffix(b":").unwrap_or(first);
    word.first().is_some_and(u8::is_ascii_alphabetic)
        && SUMMARIES.iter().any(|summary| word.eq_ignore_ascii_case(summary.as_bytes()))
}

fn read(
    mut records: Records<impl Read>,
    layout: &Layout,
    origin: &Origin,
    mut collector: Collector,
) -> Result<Extract> {
    let headers = &layout.headers;
    let named = headers.iter().rposition(|header| !header.is_empty()).map_or(0, |last| last + 1);
    // Rows that are no data may end a file. The fault of the first holds if data follows after all.
    let (mut skipped, mut footer, mut sums) =
        (Vec::<(u32, &str)>::new(), None::<Error>, Vec::<(u32, ByteRecord)>::new());
    let mut has_summary_labels = false;
    loop {
        if footer.is_none() && sums.is_empty() && !collector.is_empty() {
            let separator = layout.separator;
            let is_suspect = &|rest: &[u8]| {
                !has_summary_labels
                    && is_summary(rest.split(|&byte| byte == separator || byte == b'\n'))
            };
            let take = |text: &[u8], first: u64| match u32::try_from(first + text.len() as u64) {
                Ok(_) => {
                    collector.push_lines(Lines { text, separator, first: first as u32, is_suspect })
                }
                Err(_) => (0, 0),
            };
            records.offer(take).map_err(|why| unreadable(&origin.name, why))?;
        }
        if !records.advance().map_err(|why| unreadable(&origin.name, why))? {
            break;
        }
        let (record, line) = (
            &records.record,
            u32::try_from(records.line)
                .map_err(|_| Error::new(format!("{} has too many lines", origin.name)))?,
        );
        if records.line <= layout.line {
            continue;
        }
        let is_row = |part: &[u8]| {
            named > 1
                && memchr::memchr_iter(layout.separator, part).count() + 1 >= named
                && part.iter().any(u8::is_ascii_digit)
        };
        if records.is_long
            && record.iter().any(|cell| cell.split(|&byte| byte == b'\n').skip(1).any(is_row))
        {
            return Err(origin
                .fault(line, "a quote opens here and takes in the rows below")
                .help("close it, or remove it"));
        }
        // Cells that have slipped sideways would be read under the wrong header.
        let is_uneven = record.len() < named
            || record.len() > named
                && record.iter().skip(headers.len()).any(|cell| !cell.trim_ascii().is_empty());
        if !is_uneven && !has_summary_labels && is_summary(record.iter()) && !collector.is_empty() {
            sums.push((line, record.clone()));
            continue;
        }
        has_summary_labels |= collector.is_empty() && is_summary(record.iter());
        let fault = match is_uneven {
            true => Some(origin.fault(line, format!("the header has {} cells, and this row has {}", headers.len(), record.len())).help("give every row all its cells, and put a cell in quotes if it holds the separator")),
            false if footer.is_none() && sums.is_empty() => collector.push(record, line, records.follows_gap).err(),
            false => collector.check(record, line).err(),
        };
        let Some(fault) = fault else {
            if let Some(fault) = footer {
                return Err(fault);
            }
            if !sums.is_empty() {
                // Among the data, such a word is a label where the model reads it as one.
                for (line, sum) in sums.drain(..) {
                    if !collector.reads_label_in(&sum) {
                        return Err(origin
                            .fault(line, "this row sums up others, and data follows it")
                            .help("delete it"));
                    }
                    collector.push(&sum, line, false)?;
                }
                has_summary_labels = true;
                collector.push(record, line, records.follows_gap)?;
            }
            continue;
        };
        let words = || record.iter().map(text).filter(|cell| !is_missing(cell));
        skipped.push((
            line,
            match () {
                () if record.iter().map(text).eq(headers.iter().map(String::as_str)) => {
                    "the headers again"
                }
                () if record[0].starts_with(b"#")
                    && !is_missing(&text(&record[0]))
                    && (is_uneven || words().count() == 1) =>
                {
                    "a comment"
                }
                () if collector.is_empty()
                    && skipped.len() < MOST_UNIT_ROWS
                    && record.len() <= headers.len()
                    && has_no_number(record) =>
                {
                    "units"
                }
                () if !collector.is_empty()
                    && named > 1
                    && !looks_numeric(&text(&record[0]))
                    && (has_no_number(record) && record.len() < named
                        || words().count() == 1 && text(&record[0]).contains(' ')) =>
                {
                    footer.get_or_insert(fault);
                    "a footnote"
                }
                () => return Err(fault),
            },
        ));
    }
    skipped.extend(sums.into_iter().map(|(line, _)| (line, "a sum")));
    skipped.sort_unstable();
    collector.finish(skipped)
}
