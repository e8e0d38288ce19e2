//! Values that commas or tabs separate.

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::labels::LabelsBuilder;
use super::table::{Extract, Origin, number};
use crate::error::quoted;
use crate::{Error, Result};

pub struct Text {
    bytes: Vec<u8>,
}

/// The records that are not blank, each with the line on which it starts.
struct Records<'a> {
    bytes: &'a [u8],
    reader: Reader<&'a [u8]>,
    record: ByteRecord,
    /// How far lines have been counted, and the line there.
    counted: usize,
    line: u32,
    /// Whether a row of empty cells came just before this one.
    follows_gap: bool,
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

impl Records<'_> {
    fn advance(&mut self) -> bool {
        self.follows_gap = false;
        loop {
            let start = self.reader.position().byte() as usize;
            // Reading from memory, with any number of fields and no decoding, cannot fail.
            if !self.reader.read_byte_record(&mut self.record).unwrap_or(false) {
                return false;
            }
            // The reader counts only line feeds, and places a record before the blank lines above it.
            let start =
                start + self.bytes[start..].iter().take_while(|byte| is_line_end(byte)).count();
            let ends = memchr::memchr2_iter(b'\n', b'\r', &self.bytes[self.counted..start]);
            self.line += ends
                .filter(|at| !self.bytes[self.counted + at..].starts_with(b"\r\n"))
                .count() as u32;
            self.counted = start;
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                return true;
            }
            self.follows_gap |= self.record.len() > 1;
        }
    }
}

impl Text {
    pub fn new(bytes: Vec<u8>) -> Text {
        Text { bytes }
    }

    fn records(&self) -> Records<'_> {
        let first_line =
            self.bytes.trim_ascii_start().split(is_line_end).next().unwrap_or_default();
        let mut unquoted = first_line.split(|&byte| byte == b'"').step_by(2);
        let delimiter =
            if unquoted.any(|part| part.trim_ascii_end().contains(&b'\t') || part == b"\t") {
                b'\t'
            } else {
                b','
            };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(&self.bytes[..]);
        Records {
            bytes: &self.bytes,
            reader,
            record: ByteRecord::new(),
            counted: 0,
            line: 1,
            follows_gap: false,
        }
    }

    pub fn headers(&self, origin: &Origin) -> Result<Vec<String>> {
        let mut records = self.records();
        if !records.advance() {
            return Err(Error::new(format!("{} is empty", origin.name)));
        }
        if records.record.as_slice().contains(&0) {
            return Err(Error::new(format!("{} is not UTF-8 text", origin.name))
                .help("save it as CSV in UTF-8"));
        }
        Ok(records
            .record
            .iter()
            .map(|header| String::from_utf8_lossy(header).into_owned())
            .collect())
    }

    pub fn extract(
        &self,
        origin: &Origin,
        headers: &[String],
        numbers: &[usize],
        labels: &[usize],
    ) -> Result<Extract> {
        let named =
            headers.iter().rposition(|header| !header.trim().is_empty()).map_or(0, |last| last + 1);
        let mut extract =
            Extract { numbers: vec![Vec::new(); numbers.len()], ..Extract::default() };
        let mut builders: Vec<LabelsBuilder> =
            labels.iter().map(|_| LabelsBuilder::default()).collect();
        let mut records = self.records();
        records.advance();
        while records.advance() {
            let (record, line) = (&records.record, records.line);
            // Cells that have slipped sideways would be read under the wrong header.
            if record.len() < named
                || record.iter().skip(headers.len()).any(|cell| !cell.trim_ascii().is_empty())
            {
                let uneven = origin.fault(
                    line,
                    format!(
                        "the header has {} cells, and this row has {}",
                        headers.len(),
                        record.len()
                    ),
                );
                return Err(
                    uneven.help("give every row all its cells, and write decimals with a point")
                );
            }
            let fault = |place: usize, why: &str| {
                origin.fault(line, format!("column {}: {why}", quoted(&headers[place])))
            };
            for (column, &place) in extract.numbers.iter_mut().zip(numbers) {
                column.push(
                    number(record.get(place).unwrap_or_default())
                        .map_err(|why| fault(place, &why))?,
                );
            }
            for (builder, &place) in builders.iter_mut().zip(labels) {
                let label = str::from_utf8(record.get(place).unwrap_or_default());
                builder.push(
                    label
                        .map_err(|_| {
                            fault(place, "this is not UTF-8 text")
                                .help("save the file as CSV in UTF-8")
                        })?
                        .trim(),
                );
            }
            // In a file of one column, an empty cell is an empty line.
            let skips_a_line =
                headers.len() == 1 && extract.lines.last().is_some_and(|last| line > last + 1);
            if (records.follows_gap || skips_a_line) && !extract.lines.is_empty() {
                extract.gaps.push(extract.lines.len());
            }
            extract.lines.push(line);
        }
        extract.labels = builders.into_iter().map(LabelsBuilder::finish).collect();
        Ok(extract)
    }
}
