//! Separated text as records, each with the line on which it starts.

use std::io::{self, BufRead, BufReader, Read};

use csv::ByteRecord;
use csv_core::ReadFieldResult;

/// Precedes a workbook's number, whose point is never in doubt.
pub const EXACT: u8 = 0x1f;
const LONGEST_LINE: u64 = 64 << 20;
const BUFFER: usize = 1 << 20;
const LEAST_REACH: usize = 1 << 10;

/// Turns every line ending into a line feed.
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
    source: BufReader<Feeds<R>>,
    separator: u8,
    /// The line that was read last, with its line feed; and how many have been.
    raw: Vec<u8>,
    lines: u64,
    /// How far ahead `offer` looks. It grows while all is taken, so that little is looked at in vain.
    reach: usize,
    /// For lines with quotes.
    reader: Option<csv_core::Reader>,
    pub record: ByteRecord,
    pub line: u64,
    /// Whether it has line feeds inside its quotes.
    pub is_long: bool,
    /// Whether a row of empty cells came just before it.
    pub follows_gap: bool,
    /// Whether such a row did, or an empty line.
    pub follows_blank: bool,
}

impl<R: Read> Records<R> {
    /// It reads about `size` bytes at a time.
    pub fn new(source: R, size: usize, separator: u8) -> Self {
        Records {
            source: BufReader::with_capacity(
                size.clamp(1, BUFFER),
                Feeds { inner: source, follows_return: false },
            ),
            separator,
            raw: Vec::new(),
            lines: 0,
            reach: LEAST_REACH,
            reader: None,
            record: ByteRecord::new(),
            line: 0,
            is_long: false,
            follows_gap: false,
            follows_blank: false,
        }
    }

    fn next_line(&mut self) -> io::Result<bool> {
        self.raw.clear();
        let length = self.source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.raw)?;
        if length as u64 == LONGEST_LINE {
            return Err(io::Error::other(format!(
                "line {} is longer than {} MB",
                self.lines + 1,
                LONGEST_LINE >> 20
            )));
        }
        self.raw.extend((self.raw.last() != Some(&b'\n')).then_some(b'\n'));
        self.lines += 1;
        Ok(length > 0)
    }

    /// Gives `take` whole lines that have no quote, and the number of the first. It says how many bytes and lines
    /// it took. That is far quicker than a record for each.
    pub fn offer(&mut self, take: impl FnOnce(&[u8], u64) -> (usize, usize)) -> io::Result<()> {
        let ahead = self.source.fill_buf()?;
        let ahead = &ahead[..ahead.len().min(self.reach)];
        let ahead = &ahead[..memchr::memchr(b'"', ahead).unwrap_or(ahead.len())];
        let ahead = &ahead[..memchr::memrchr(b'\n', ahead).map_or(0, |last| last + 1)];
        let (bytes, lines) = take(ahead, self.lines + 1);
        self.reach = if bytes == ahead.len() { BUFFER.min(2 * self.reach) } else { LEAST_REACH };
        self.lines += lines as u64;
        self.source.consume(bytes);
        Ok(())
    }

    /// Moves on to the next record that is not blank.
    pub fn advance(&mut self) -> io::Result<bool> {
        (self.follows_gap, self.follows_blank) = (false, false);
        while self.next_line()? {
            self.line = self.lines;
            self.record.clear();
            if self.raw.contains(&b'"') {
                self.unquote()?;
            } else {
                self.raw[..self.raw.len() - 1]
                    .split(|&byte| byte == self.separator)
                    .for_each(|cell| self.record.push_field(cell));
            }
            self.is_long = self.lines > self.line;
            if self.record.iter().any(|cell| !cell.trim_ascii().is_empty()) {
                return Ok(true);
            }
            self.follows_gap |= self.record.len() > 1;
            self.follows_blank = true;
        }
        Ok(false)
    }

    fn unquote(&mut self) -> io::Result<()> {
        let (mut cell, mut piece, mut start) = (Vec::new(), [0; 256], 0);
        let mut reader = self
            .reader
            .take()
            .unwrap_or_else(|| csv_core::ReaderBuilder::new().delimiter(self.separator).build());
        reader.reset();
        loop {
            if start == self.raw.len() {
                start = 0;
                if !self.next_line()? || cell.len() as u64 > LONGEST_LINE {
                    return Err(io::Error::other(format!(
                        "a quote opens in line {} and never closes",
                        self.line
                    )));
                }
            }
            let (result, read, written) = reader.read_field(&self.raw[start..], &mut piece);
            start += read;
            cell.extend_from_slice(&piece[..written]);
            if let ReadFieldResult::Field { record_end } = result {
                self.record.push_field(&cell);
                cell.clear();
                if record_end {
                    self.reader = Some(reader);
                    return Ok(());
                }
            }
        }
    }
}

/// A cell without the spaces around it, or the quotes that a space has kept from the reader.
pub fn text(cell: &[u8]) -> std::borrow::Cow<'_, str> {
    fn bare(text: &str) -> &str {
        let trimmed = text.trim_matches(|c: char| {
            c.is_whitespace() || ['\u{feff}', '\u{200b}', EXACT as char].contains(&c)
        });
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
