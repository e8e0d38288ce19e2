//! Separated text as records, each with the line on which it starts.

use std::io::{self, Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

/// Turns every line ending into a line feed, which is all that the reader counts.
struct Feeds<R> {
    inner: R,
    follows_return: bool,
}

impl<R: Read> Read for Feeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.inner.read(buffer)?;
            if length == 0
                || !self.follows_return && memchr::memchr(b'\r', &buffer[..length]).is_none()
            {
                return Ok(length);
            }
            let mut kept = 0;
            for place in 0..length {
                let byte = buffer[place];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(byte == b'\n' && self.follows_return));
                self.follows_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

pub struct Records<R> {
    reader: Reader<Chain<Feeds<R>, &'static [u8]>>,
    pub record: ByteRecord,
    pub line: u64,
    /// The line feeds inside its quotes.
    pub inner_lines: u64,
    /// Whether a row of empty cells came just before it.
    pub follows_gap: bool,
}

impl<R: Read> Records<R> {
    pub fn new(source: R, delimiter: u8) -> Self {
        let source = Feeds { inner: source, follows_return: false }.chain(&b"\n"[..]);
        let mut builder = ReaderBuilder::new();
        builder
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .terminator(Terminator::Any(b'\n'))
            .buffer_capacity(1 << 16);
        Records {
            reader: builder.from_reader(source),
            record: ByteRecord::new(),
            line: 0,
            inner_lines: 0,
            follows_gap: false,
        }
    }

    /// Moves on to the next record that is not blank.
    pub fn advance(&mut self) -> csv::Result<bool> {
        self.follows_gap = false;
        loop {
            let before = self.reader.position().line();
            if !self.reader.read_byte_record(&mut self.record)? {
                return Ok(false);
            }
            // The reader places a record before the blank lines above it, so its start follows from its end.
            let after = self.reader.position().line();
            self.inner_lines = if after > before + 1 {
                memchr::memchr_iter(b'\n', self.record.as_slice()).count() as u64
            } else {
                0
            };
            self.line = (after - 1).saturating_sub(self.inner_lines).max(before);
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                return Ok(true);
            }
            self.follows_gap |= self.record.len() > 1;
        }
    }
}

/// A cell without the spaces around it, or the quotes that a space has kept from the reader.
pub fn text(cell: &[u8]) -> std::borrow::Cow<'_, str> {
    fn bare(text: &str) -> &str {
        let trimmed =
            text.trim_matches(|c: char| c.is_whitespace() || ['\u{feff}', '\u{200b}'].contains(&c));
        trimmed
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|_| text.starts_with(' '))
            .unwrap_or(trimmed)
    }
    match String::from_utf8_lossy(cell) {
        std::borrow::Cow::Borrowed(text) => bare(text).into(),
        lossy => bare(&lossy).to_owned().into(),
    }
}
