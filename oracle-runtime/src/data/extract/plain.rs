//! The quick way through lines that have no quote and raise no question, which is nearly all of a large file.

use super::{Collector, Wanted};
use crate::data::file::{Numbers, cell_text};

/// Fewer bytes than this are not worth another thread.
const LEAST_SHARE: usize = 1 << 16;

/// What a column of the file is read as.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Nothing,
    Number(usize),
    Label(usize),
    Stamp,
}

/// One for each header; none unless each wanted column has a header of its own.
pub fn uses(wanted: &Wanted, headers: usize) -> Vec<Use> {
    let numbers = (0..).map(Use::Number).zip(&wanted.numbers);
    let mut all = numbers.chain((0..).map(Use::Label).zip(&wanted.labels));
    let mut uses = vec![Use::Nothing; headers];
    let is_plain = all.all(|(own, place)| {
        place.is_some_and(|place| std::mem::replace(&mut uses[place], own) == Use::Nothing)
    });
    if is_plain && headers > 1 { uses } else { Vec::new() }
}

/// Whole lines without quotes.
#[derive(Clone, Copy)]
pub struct Lines<'t> {
    pub text: &'t [u8],
    pub separator: u8,
    /// The number of the first.
    pub first: u32,
    /// Whether a line that does not start with a digit needs a closer look.
    pub is_suspect: &'t (dyn Fn(&[u8]) -> bool + Sync),
}

impl Collector<'_> {
    /// Makes room for about this many rows.
    pub fn expect(&mut self, rows: usize) {
        for column in &mut self.numbers {
            // The guess may be far too large; the column then grows as it needs.
            _ = column.values.try_reserve(rows);
        }
    }

    /// Adds rows up to the first that needs a closer look. Returns how many bytes and lines they had.
    pub fn push_lines(&mut self, lines: Lines) -> (usize, usize) {
        let threads =
            if lines.text.len() < 2 * LEAST_SHARE { 1 } else { rayon::current_num_threads() };
        let rows = self.extract.lines.len();
        (self.share_lines(lines, threads), self.extract.lines.len() - rows)
    }

    fn share_lines(&mut self, lines: Lines, threads: usize) -> usize {
        let half = lines.text.len() / 2;
        let is_settled = self.stamps.is_none() && !self.numbers.iter().any(Numbers::has_doubts);
        if threads < 2 || half < LEAST_SHARE || !is_settled {
            return self.take_lines(lines);
        }
        let end = memchr::memrchr(b'\n', &lines.text[..half]).map_or(0, |last| last + 1);
        let (first, second) = lines.text.split_at(end);
        let mut other = Collector::new(self.wanted, self.headers, self.origin, self.settings);
        other.numbers = self.numbers.iter().map(|column| Numbers::new(column.has_comma)).collect();
        let (own, others) = rayon::join(
            || self.share_lines(Lines { text: first, ..lines }, threads / 2),
            || other.share_lines(Lines { text: second, first: 0, ..lines }, threads - threads / 2),
        );
        // The second half counts only if the first would have left it to be read in the same way.
        let agrees = |(own, other): (&Numbers, &Numbers)| {
            own.has_comma == other.has_comma && !other.has_doubts()
        };
        if own < end || end == 0 || !self.numbers.iter().zip(&other.numbers).all(agrees) {
            return own;
        }
        let next = self.extract.lines.last().map_or(0, |last| last + 1);
        self.extract.lines.extend(other.extract.lines.iter().map(|line| next + line));
        self.numbers
            .iter_mut()
            .zip(other.numbers)
            .for_each(|(own, other)| own.values.extend(other.values));
        self.labels
            .iter_mut()
            .zip(other.labels)
            .for_each(|(own, other)| own.extend(&other.finish()));
        own + others
    }

    fn take_lines(&mut self, lines: Lines) -> usize {
        let (mut rest, mut line, mut texts) = (lines.text, lines.first, Vec::new());
        let ends =
            std::iter::repeat_n(lines.separator, self.uses.len().saturating_sub(1)).chain([b'\n']);
        let mark = |own| {
            if let Use::Number(column) = own {
                self.numbers[column].mark(lines.separator)
            } else {
                0
            }
        };
        let cells: Vec<_> =
            self.uses.iter().zip(ends).map(|(&own, end)| (own, mark(own), end)).collect();
        while rest.first().is_some_and(|first| first.is_ascii_digit() || !(lines.is_suspect)(rest))
        {
            let Some(after) = self.take_line(rest, &cells, lines.separator, &mut texts) else {
                self.numbers
                    .iter_mut()
                    .for_each(|column| column.truncate(self.extract.lines.len()));
                break;
            };
            self.extract.lines.push(line);
            (rest, line) = (after, line + 1);
        }
        lines.text.len() - rest.len()
    }

    /// `cells` has the use, decimal mark and end of each. Returns what follows the line.
    /// Its labels wait in `texts` until the rest has proved sound.
    #[inline(always)]
    fn take_line<'t>(
        &mut self,
        mut rest: &'t [u8],
        cells: &[(Use, u8, u8)],
        separator: u8,
        texts: &mut Vec<(usize, &'t [u8])>,
    ) -> Option<&'t [u8]> {
        let (mut has_number, mut stamp) = (false, None);
        texts.clear();
        for &(own, mark, end) in cells {
            if let Use::Number(column) = own
                && let Some(length) = self.numbers[column].push_leading(rest, mark, end)
            {
                (rest, has_number) = (&rest[length + 1..], true);
                continue;
            }
            let length = rest.iter().position(|&byte| byte == separator || byte == b'\n');
            let (cell, after) = rest.split_at(length.filter(|&length| rest[length] == end)?);
            match own {
                Use::Number(column) => {
                    has_number |= !self.numbers[column].push(cell).ok()?.is_nan()
                }
                Use::Label(column) => texts.push((column, cell)),
                Use::Stamp => stamp = Some(cell),
                Use::Nothing => {}
            }
            rest = &after[1..];
        }
        has_number.then_some(())?;
        if let Some((stamps, cell)) = self.stamps.as_mut().zip(stamp) {
            stamps.push(&cell_text(cell)).ok()?;
        }
        texts.iter().for_each(|&(column, cell)| self.labels[column].push(&cell_text(cell)));
        Some(rest)
    }
}
