//! The rows under the headers: which are data, which are skipped, and which are at fault.

use std::io::{Read, Seek};

use csv::ByteRecord;

use super::ahead::read_ahead;
use super::numbers::looks_numeric;
use super::records::{Records, text};
use super::{Layout, Text, is_missing, unreadable};
use crate::data::Origin;
use crate::data::extract::{Collector, Extract, Lines};
use crate::{Error, Result};

/// What the first cell of a row says if the row sums up the others.
const SUMS: &str = "total,totals,grand total,subtotal,sum,mean,average,avg,summe,gesamt,mittelwert,moyenne,\
    somme,totale,somma,suma,promedio,totaal,gemiddelde";
/// These may be labels as well, so they count only below a blank line or a sum.
const STATISTICS: &str = "min,minimum,max,maximum,median,sd,std,stdev,std dev,std. dev.,standard deviation,\
    se,sem,rsd,cv,variance,count";
const MOST_UNIT_ROWS: usize = 3;

impl Text {
    pub fn extract(
        &self,
        layout: &Layout,
        origin: &Origin,
        collector: Collector,
    ) -> Result<Extract> {
        let headers = &layout.headers;
        let mut body = Body {
            layout,
            origin,
            collector,
            named: headers.iter().rposition(|header| !header.is_empty()).map_or(0, |last| last + 1),
            skipped: Vec::new(),
            footnote: None,
            sums: Vec::new(),
            has_sums_as_labels: false,
            has_hashes_as_labels: false,
        };
        match &self.file {
            None => body.read(Records::new(&self.head[..], self.head.len(), layout.separator))?,
            Some(file) => {
                let mut file = file.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
                let lines = memchr::memchr_iter(b'\n', &self.head).count();
                body.collector.expect(
                    file.metadata().map_or(0, |it| it.len() as usize / self.head.len() + 1) * lines,
                );
                file.rewind().map_err(|why| unreadable(&origin.name, why))?;
                read_ahead(&mut *file, |ahead| {
                    body.read(Records::new(ahead, self.head.len(), layout.separator))
                })?
            }
        }
        body.skipped.extend(body.sums.iter().map(|&(line, _)| (line, "a sum")));
        body.skipped.sort_unstable();
        // Semicolons are the separator of countries that write decimal commas.
        body.collector.finish(body.skipped, layout.separator != b';', || self.marks(layout))
    }
}

struct Body<'a> {
    layout: &'a Layout,
    origin: &'a Origin,
    collector: Collector<'a>,
    /// The columns up to the last that has a header.
    named: usize,
    skipped: Vec<(u32, &'static str)>,
    /// Footnotes and sums may end a file. The fault of the first footnote holds if data follows after all.
    footnote: Option<Error>,
    sums: Vec<(u32, ByteRecord)>,
    has_sums_as_labels: bool,
    has_hashes_as_labels: bool,
}

fn has_no_number(record: &ByteRecord) -> bool {
    record.iter().all(|cell| !looks_numeric(&text(cell)))
}

/// Whether the first cell that is not empty is one of these words, perhaps with a unit or a colon.
fn is_called<'c>(cells: impl Iterator<Item = &'c [u8]>, words: &str) -> bool {
    let first = cells.map(<[u8]>::trim_ascii).find(|cell| !cell.is_empty()).unwrap_or_default();
    let word = first.split(|byte| b":([".contains(byte)).next().unwrap_or_default().trim_ascii();
    word.len() > 1
        && word.iter().all(|byte| !byte.is_ascii_digit())
        && words.split(',').any(|own| word.eq_ignore_ascii_case(own.as_bytes()))
}

impl Body<'_> {
    fn read(&mut self, mut records: Records<impl Read>) -> Result<()> {
        let unreadable = |why| unreadable(&self.origin.name, why);
        loop {
            if self.is_amid_data() && !self.has_hashes_as_labels {
                records.offer(|text, first| self.take_plain(text, first)).map_err(unreadable)?;
            }
            if !records.advance().map_err(unreadable)? {
                return Ok(());
            }
            let line = u32::try_from(records.line)
                .map_err(|_| Error::new(format!("{} has too many lines", self.origin.name)))?;
            if records.line > self.layout.line {
                self.take(&records, line)?;
            }
        }
    }

    fn is_amid_data(&self) -> bool {
        self.footnote.is_none() && self.sums.is_empty() && !self.collector.is_empty()
    }

    fn take_plain(&mut self, text: &[u8], first: u64) -> (usize, usize) {
        let (separator, may_sum) = (self.layout.separator, !self.has_sums_as_labels);
        let is_suspect = &|rest: &[u8]| {
            rest[0] == b'#'
                || may_sum
                    && is_called(rest.split(|&byte| byte == separator || byte == b'\n'), SUMS)
        };
        match u32::try_from(first + text.len() as u64) {
            Ok(_) => self.collector.push_lines(Lines {
                text,
                separator,
                first: first as u32,
                is_suspect,
            }),
            Err(_) => (0, 0),
        }
    }

    fn take(&mut self, records: &Records<impl Read>, line: u32) -> Result<()> {
        let record = &records.record;
        if records.is_long && record.iter().any(|cell| self.has_rows_in(cell)) {
            return Err(self
                .origin
                .fault(line, "a quote opens here and takes in the rows below")
                .help("close it, or remove it"));
        }
        if self.is_comment(record, line)? {
            self.skipped.push((line, "a comment"));
            return Ok(());
        }
        let is_apart = records.follows_blank || !self.sums.is_empty();
        let is_sum =
            is_called(record.iter(), SUMS) || is_apart && is_called(record.iter(), STATISTICS);
        self.has_sums_as_labels |= is_sum && self.collector.is_empty();
        match self.refuse_uneven(record, line) {
            Ok(()) if is_sum && !self.has_sums_as_labels => {
                self.sums.push((line, record.clone()));
                Ok(())
            }
            Ok(()) if self.footnote.is_none() && self.sums.is_empty() => self
                .collector
                .push(record, line, records.follows_gap)
                .or_else(|fault| self.skip(record, line, fault)),
            even => match even.and_then(|()| self.collector.check(record, line)) {
                Ok(()) => self
                    .resume()
                    .and_then(|()| self.collector.push(record, line, records.follows_gap)),
                Err(fault) => self.skip(record, line, fault),
            },
        }
    }

    fn has_rows_in(&self, cell: &[u8]) -> bool {
        cell.split(|&byte| byte == b'\n').skip(1).any(|part| {
            self.named > 1
                && memchr::memchr_iter(self.layout.separator, part).count() + 1 >= self.named
                && part.iter().any(u8::is_ascii_digit)
        })
    }

    /// Cells that have slipped sideways would be read under the wrong header.
    fn refuse_uneven(&self, record: &ByteRecord, line: u32) -> Result<()> {
        let width = self.layout.headers.len();
        if record.len() >= self.named
            && record.iter().skip(width).all(|cell| cell.trim_ascii().is_empty())
        {
            return Ok(());
        }
        Err(self
            .origin
            .fault(line, format!("the header has {width} cells, and this row has {}", record.len()))
            .help(
                "give every row all its cells, and put a cell in quotes if it holds the separator",
            ))
    }

    /// A `#` starts a label and not a comment where it starts every row, or a number such as that of run #2.
    fn is_comment(&mut self, record: &ByteRecord, line: u32) -> Result<bool> {
        let first = text(&record[0]);
        let hashed =
            first.strip_prefix('#').filter(|_| !is_missing(&first) && !first.ends_with(['!', '?']));
        let is_label = self.collector.reads_label_in(record);
        if hashed.is_none() && !self.has_hashes_as_labels
            || is_label && hashed.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            return Ok(false);
        }
        if self
            .refuse_uneven(record, line)
            .and_then(|()| self.collector.check(record, line))
            .is_err()
            || has_no_number(record)
        {
            return Ok(hashed.is_some());
        }
        self.has_hashes_as_labels |= self.collector.is_empty();
        if hashed.is_some() == self.has_hashes_as_labels || hashed.is_some() && !is_label {
            return Ok(!self.has_hashes_as_labels);
        }
        Err(self
            .origin
            .fault(line, "some rows start with `#` and others do not, so it may mark a comment or be part of a label")
            .help("delete the rows that are no data, or take the `#` out of the labels"))
    }

    /// Data follows what looked like the end. A word such as `Total` is then a label, where the model reads one.
    fn resume(&mut self) -> Result<()> {
        self.footnote.take().map_or(Ok(()), Err)?;
        for (line, sum) in self.sums.drain(..) {
            if !self.collector.reads_label_in(&sum) {
                return Err(self
                    .origin
                    .fault(line, "this row sums up others, and data follows it")
                    .help("delete it"));
            }
            self.collector.push(&sum, line, false)?;
        }
        self.has_sums_as_labels = true;
        Ok(())
    }

    /// Notes what a row that is no data is instead, or returns its fault.
    fn skip(&mut self, record: &ByteRecord, line: u32, fault: Error) -> Result<()> {
        let (headers, first) = (&self.layout.headers, text(&record[0]));
        let is_units = self.skipped.len() < MOST_UNIT_ROWS
            && record.len() <= headers.len()
            && has_no_number(record);
        let is_sentence = first.contains(' ')
            && record.iter().filter(|cell| !is_missing(&text(cell))).count() == 1;
        let is_footnote = self.named > 1
            && !looks_numeric(&first)
            && (is_sentence || has_no_number(record) && record.len() < self.named);
        let what = if record.iter().map(text).eq(headers.iter().map(String::as_str)) {
            "the headers again"
        } else if self.collector.is_empty() && is_units {
            "units"
        } else if !self.collector.is_empty() && is_footnote {
            self.footnote.get_or_insert(fault);
            "a footnote"
        } else {
            return Err(fault);
        };
        self.skipped.push((line, what));
        Ok(())
    }
}
