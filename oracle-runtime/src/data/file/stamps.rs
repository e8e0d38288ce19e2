//! A column of timestamps, or of durations such as `26:30:00`.

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::numbers::{Complaint, is_missing};
use crate::error::quoted;

/// Each form of a date besides ISO's; for one with two readings, with the day first and with the month first.
const DATES: [[&str; 2]; 13] = [
    ["%d.%m.%y", "%m.%d.%y"],
    ["%d.%m.%Y", "%m.%d.%Y"],
    ["%d/%m/%y", "%m/%d/%y"],
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d-%m-%y", "%m-%d-%y"],
    ["%d-%m-%Y", "%m-%d-%Y"],
    ["%Y/%m/%d"; 2],
    ["%Y.%m.%d"; 2],
    ["%Y-%m-%d"; 2],
    ["%d-%b-%y"; 2],
    ["%d-%b-%Y"; 2],
    ["%d %b %Y"; 2],
    ["%b %d %Y"; 2],
];
const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", ""];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Duration,
    Local,
    WithOffset,
}

#[derive(Default)]
pub struct Stamps {
    /// Microseconds since 1970, with the day first and with the month first, as long as that reading is possible.
    readings: [Option<Vec<f64>>; 2],
    kind: Option<Kind>,
    /// The first cell whose readings differ, with its row.
    first_doubt: Option<(usize, String)>,
    /// The forms, with the last that served in front.
    forms: Vec<[String; 2]>,
}

fn micros(civil: DateTime, offset: Offset) -> Option<f64> {
    offset
        .to_timestamp(civil)
        .ok()
        .filter(|_| civil.year() >= 1000)
        .map(|instant| instant.as_microsecond() as f64)
}

fn duration(cell: &str) -> Option<f64> {
    let (sign, cell) = cell.strip_prefix('-').map_or((1e6, cell), |rest| (-1e6, rest));
    let parts: Vec<f64> = cell
        .split(':')
        .map(|part| part.parse().ok().filter(|&part: &f64| part >= 0.0))
        .collect::<Option<_>>()?;
    let [hours, minutes @ ..60.0, seconds @ ..60.0] = parts[..] else { return None };
    (hours < 1e9).then_some(sign * (3600.0 * hours + 60.0 * minutes + seconds))
}

impl Stamps {
    /// For a column that has had this many empty cells.
    pub fn new(rows: usize, day_first: Option<bool>) -> Stamps {
        // Dots go with the day first, unless the model says otherwise.
        let forms = DATES
            .iter()
            .map(|&[first, second]| {
                [first, if first.contains('.') && day_first.is_none() { first } else { second }]
            })
            .flat_map(|date| CLOCKS.map(|clock| date.map(|date| format!("{date}{clock}"))));
        let readings = [true, false]
            .map(|own| day_first.is_none_or(|wanted| wanted == own).then(|| vec![f64::NAN; rows]));
        Stamps { readings, forms: forms.collect(), ..Stamps::default() }
    }

    fn read(&mut self, cell: &str) -> Option<(Kind, [Option<f64>; 2])> {
        let tight =
            || Pieces::parse(&cell.replace(" +", "+").replace(" -", "-")).map(Pieces::into_owned);
        let may_be_iso =
            cell.get(..4).is_some_and(|year| year.bytes().all(|byte| byte.is_ascii_digit()));
        if may_be_iso && let Ok(pieces) = Pieces::parse(cell).or_else(|_| tight()) {
            let (civil, offset) = (
                pieces.date().to_datetime(pieces.time().unwrap_or_default()),
                pieces.to_numeric_offset(),
            );
            return Some((
                if offset.is_some() { Kind::WithOffset } else { Kind::Local },
                [micros(civil, offset.unwrap_or(Offset::UTC)); 2],
            ));
        }
        let (cell, kind) =
            cell.strip_suffix(" UTC").map_or((cell, Kind::Local), |cell| (cell, Kind::WithOffset));
        let plain = cell.contains(',').then(|| cell.replace(", ", " ").replace(',', "."));
        let cell = plain.as_deref().unwrap_or(cell);
        let parse = |form: &String| {
            micros(strtime::parse(form, cell).ok()?.to_datetime().ok()?, Offset::UTC)
        };
        let found = self
            .forms
            .iter()
            .map(
                |[first, second]| {
                    if first == second { [parse(first); 2] } else { [first, second].map(parse) }
                },
            )
            .enumerate()
            .find(|(_, readings)| *readings != [None; 2]);
        let Some((place, readings)) = found else {
            return duration(cell).map(|micros| (Kind::Duration, [Some(micros); 2]));
        };
        self.forms[..=place].rotate_right(1);
        Some((kind, readings))
    }

    pub fn push(&mut self, cell: &str) -> Result<(), Complaint> {
        let fault = |why: &str, help| Err((format!("{} {why}", quoted(cell)), help));
        let (kind, found) = match self.read(cell) {
            _ if is_missing(cell) => (self.kind, [Some(f64::NAN); 2]),
            Some((kind, _)) if self.kind.is_some_and(|known| known != kind) => {
                return fault(
                    "is of another kind than the times above it",
                    Some("give all a date or none, and all an offset from UTC or none"),
                );
            }
            Some((kind, found)) => (Some(kind), found),
            None if duration(&format!("{cell}:00")).is_some() => {
                return fault(
                    "may be hours and minutes, or minutes and seconds",
                    Some("write it as hours:minutes:seconds"),
                );
            }
            None => {
                return fault(
                    "is neither a number nor a time",
                    Some(
                        "write it as 2026-03-31 14:05:00, as 31.03.2026 14:05, or as hours:minutes:seconds",
                    ),
                );
            }
        };
        self.kind = kind;
        for (reading, found) in self.readings.iter_mut().zip(found) {
            *reading = reading.take().zip(found).map(|(mut values, found)| {
                values.push(found);
                values
            });
        }
        match &self.readings {
            [None, None] => {
                return fault("has its day and its month the other way round than the rest", None);
            }
            [Some(values), Some(_)] if found[0] != found[1] && !is_missing(cell) => {
                self.first_doubt.get_or_insert_with(|| (values.len() - 1, cell.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    /// The microseconds, and whether they count from 1970. The error has its row.
    pub fn finish(self) -> Result<(Vec<f64>, bool), (usize, Complaint)> {
        match (self.readings, self.first_doubt) {
            ([Some(_), Some(_)], Some((row, cell))) => {
                let why = format!(
                    "{} may have its day or its month first, and nothing in its column says which",
                    quoted(&cell)
                );
                Err((
                    row,
                    (
                        why,
                        Some(
                            "say which: `dates = day_first;` or `dates = month_first;` in `train`, or `--dates` of `orc predict`",
                        ),
                    ),
                ))
            }
            ([first, second], _) => {
                Ok((first.or(second).unwrap_or_default(), self.kind != Some(Kind::Duration)))
            }
        }
    }
}

/// The first and the last of some timestamps, in words.
pub fn span(micros: &[f64]) -> String {
    let [first, last] = [f64::min, f64::max].map(|end| {
        let instant =
            jiff::Timestamp::from_microsecond(micros.iter().copied().fold(f64::NAN, end) as i64);
        instant.unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S").to_string()
    });
    format!("from {first} to {last}")
}
