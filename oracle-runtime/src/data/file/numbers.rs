//! A column of numbers, whose decimals have a point or a comma.

use super::records::{EXACT, text};
use crate::error::quoted;

const MARKS: [&str; 2] = ["point", "comma"];

/// What is wrong with a cell, and what to do about it.
pub type Complaint = (String, Option<&'static str>);

#[derive(Default)]
pub struct Numbers {
    pub values: Vec<f64>,
    /// Whether decimals have a comma, once a cell has shown that.
    pub has_comma: Option<bool>,
    /// Until then, 1 or 2 in each row whose point or comma may group thousands. Its value takes it for a decimal one.
    doubts: Vec<u8>,
    /// The first such cell with each mark.
    first_doubts: [Option<(usize, String)>; 2],
    /// The first such cell whose mark was taken to group thousands.
    first_grouped: Option<(usize, String)>,
}

pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "NaN", "#N/A", "?"].iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Whether a cell starts as a number, a date or a limit does, and not as a name or a unit.
pub fn looks_numeric(cell: &str) -> bool {
    let rest = cell.trim_start_matches([
        '-', '\u{2212}', '+', '<', '>', '\u{2264}', '\u{2265}', '~', '=', '.', ',', ' ',
    ]);
    let is_unit = rest
        .strip_prefix("1/")
        .or(rest.strip_prefix("10^"))
        .is_some_and(|unit| unit.contains(char::is_alphabetic));
    rest.starts_with(|c: char| c.is_ascii_digit()) && !is_unit
        || rest.parse::<f64>().is_ok_and(f64::is_infinite)
}

/// A cell's number, if it is one with this decimal mark and its thousands are grouped in threes or not at all.
fn read(cell: &str, has_comma: bool) -> Option<f64> {
    let [decimal, other] = if has_comma { [',', '.'] } else { ['.', ','] };
    let (sign, digits) = cell
        .strip_prefix(['-', '\u{2212}'])
        .map_or((1.0, cell.strip_prefix('+').unwrap_or(cell)), |rest| (-1.0, rest));
    let (whole, rest) = digits.split_at(digits.find([decimal, 'e', 'E']).unwrap_or(digits.len()));
    let groups: Vec<&str> =
        whole.split([other, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let plain = groups.concat() + &rest.replacen(decimal, ".", 1);
    let is_sound = (groups.len() == 1 || is_grouped)
        && !rest.contains(other)
        && !plain.starts_with(['-', '+']);
    plain.parse::<f64>().ok().filter(|value| is_sound && !value.is_nan()).map(|value| sign * value)
}

/// The digits that a word starts with, moved to its end, and how many they are. It needs no branch, where their
/// count would defy prediction.
#[inline(always)]
fn leading_digits(word: &[u8]) -> (u64, usize) {
    const EACH: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(*word.first_chunk().expect("a word has 8 bytes"))
        ^ (EACH * u64::from(b'0'));
    let above_nine = (digits.wrapping_add(EACH * (127 - 9)) | digits) & (EACH * 128);
    let count = above_nine.trailing_zeros() / 8;
    (digits.unbounded_shl(64 - 8 * count), count as usize)
}

/// Neighbouring digits merge into pairs, then into fours, and then into one number.
#[inline(always)]
fn value_of(digits: u64) -> i64 {
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(1 + (10_000 << 32)) >> 32) as i64
}

/// A number of up to 15 digits without an exponent, and its length. Both its digits and their power of ten are
/// exact, so their quotient is rounded rightly.
#[inline(always)]
fn short_decimal(text: &[u8; 19], mark: u8, end: u8) -> Option<(f64, usize)> {
    const TENS: [f64; 9] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
    let sign = usize::from(text[0] == b'-');
    let (whole, places) = leading_digits(&text[sign..]);
    let (mut length, mut fraction, mut decimals) = (sign + places, 0, 0);
    if text[length] == mark {
        (fraction, decimals) = leading_digits(&text[length + 1..]);
        length += 1 + decimals;
    }
    let digits = match places + decimals {
        1..8 => value_of(whole >> (8 * decimals) | fraction),
        8..16 => value_of(whole) * TENS[decimals] as i64 + value_of(fraction),
        _ => return None,
    };
    let size = digits as f64 / TENS[decimals];
    (text[length] == end).then_some((f64::from_bits(size.to_bits() | (sign as u64) << 63), length))
}

impl Numbers {
    pub fn new(has_comma: Option<bool>) -> Numbers {
        Numbers { has_comma, ..Numbers::default() }
    }

    /// The decimal mark for `push_leading`. A byte that no UTF-8 has stands for none.
    pub fn mark(&self, separator: u8) -> u8 {
        self.has_comma
            .map(|has_comma| if has_comma { b',' } else { b'.' })
            .filter(|&mark| mark != separator)
            .unwrap_or(0xff)
    }

    /// Takes the number that `text` starts with, if `end` follows it and it raises no question. Returns its length.
    #[inline(always)]
    pub fn push_leading(&mut self, text: &[u8], mark: u8, end: u8) -> Option<usize> {
        let (value, length) = short_decimal(text.first_chunk()?, mark, end).or_else(|| {
            let long = (mark == b'.').then(|| fast_float2::parse_partial::<f64, _>(text).ok())?;
            long.filter(|&(value, length)| value.is_finite() && text.get(length) == Some(&end))
        })?;
        self.values.push(value);
        Some(length)
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty() || self.first_grouped.is_some()
    }

    /// Forgets a row that proved faulty.
    pub fn truncate(&mut self, rows: usize) {
        self.values.truncate(rows);
        self.doubts.truncate(rows);
        self.first_doubts
            .iter_mut()
            .chain([&mut self.first_grouped])
            .for_each(|first| drop(first.take_if(|(row, _)| *row >= rows)));
    }

    pub fn push(&mut self, cell: &[u8]) -> Result<f64, Complaint> {
        let exact = cell.strip_prefix(&[EXACT]);
        if let Ok(value) = fast_float2::parse::<f64, _>(exact.unwrap_or(cell))
            && value.is_finite()
        {
            let point = || cell.iter().position(|&byte| byte == b'.');
            let is_plain = match self.has_comma {
                _ if exact.is_some() => true,
                Some(false) => true,
                Some(true) => point().is_none(),
                // What the slow way would find, for the many columns that have three decimals.
                None => point().is_none_or(|point| {
                    let is_like_first = self.first_doubts[0].is_some()
                        && point + 4 == cell.len()
                        && (1.0..1000.0).contains(&value.abs());
                    is_like_first.then(|| self.doubt(false)).is_some()
                }),
            };
            if is_plain {
                self.values.push(value);
                return Ok(value);
            }
        }
        let value = self.decide(&text(cell))?;
        self.values.push(value);
        Ok(value)
    }

    fn doubt(&mut self, has_comma: bool) {
        self.doubts.resize(self.values.len(), 0);
        self.doubts.push(1 + u8::from(has_comma));
    }

    fn decide(&mut self, cell: &str) -> Result<f64, Complaint> {
        if is_missing(cell) {
            return Ok(f64::NAN);
        }
        let readings = [false, true].map(|has_comma| read(cell, has_comma));
        let own = || Some((self.values.len(), cell.to_owned()));
        let value = match (readings, self.has_comma) {
            ([None, None], _) if cell.starts_with(['<', '>', '\u{2264}', '\u{2265}']) => {
                let help = "write the value to fit to, or empty the cell to leave it out";
                return Err((format!("{} is a limit, and not a number", quoted(cell)), Some(help)));
            }
            ([None, None], _) => {
                return Err((
                    format!("{} is not a number", quoted(cell)),
                    Some(
                        "if it means that there is no value, name it in `train`, as in `missing = \"Bad\";`",
                    ),
                ));
            }
            ([Some(first), Some(second)], _) if first == second => first,
            ([Some(with_point), Some(with_comma)], known) => {
                let is_comma = cell.contains(',');
                if known.is_none() {
                    let first = self.first_doubts[usize::from(is_comma)].take().or_else(own);
                    self.first_doubts[usize::from(is_comma)] = first;
                    self.doubt(is_comma);
                } else if known != Some(is_comma) {
                    self.first_grouped = self.first_grouped.take().or_else(own);
                }
                if known.unwrap_or(is_comma) { with_comma } else { with_point }
            }
            ([Some(value), None] | [None, Some(value)], known) => {
                let has_comma = readings[1].is_some();
                if known == Some(!has_comma) {
                    let [own, other] = [has_comma, !has_comma].map(|mark| MARKS[usize::from(mark)]);
                    let why = format!(
                        "{} has a decimal {own}, where this column takes a {other}",
                        quoted(cell)
                    );
                    return Err((why, None));
                }
                if known.is_none() {
                    self.settle(has_comma);
                }
                value
            }
        };
        if value.is_finite() {
            Ok(value)
        } else {
            Err((format!("{} is infinite", quoted(cell)), None))
        }
    }

    /// The other mark has grouped thousands.
    fn settle(&mut self, has_comma: bool) {
        self.has_comma = Some(has_comma);
        let grouped = self
            .values
            .iter_mut()
            .zip(std::mem::take(&mut self.doubts))
            .filter(|(_, doubt)| *doubt == 2 - u8::from(has_comma));
        grouped.for_each(|(value, _)| *value = (*value * 1000.0).round());
        self.first_grouped = std::mem::take(&mut self.first_doubts)[usize::from(!has_comma)].take();
    }

    /// `is_decimal` says of the point and of the comma whether the rest of the file makes it a decimal one.
    /// That never makes the other mark one of thousands. The error has its row.
    pub fn finish(self, is_decimal: [bool; 2]) -> Result<Vec<f64>, (usize, Complaint)> {
        let is_mixed = self.first_doubts.iter().all(Option::is_some);
        let open = (0..2)
            .rev()
            .filter(|&mark| is_mixed || !is_decimal[mark])
            .find_map(|mark| self.first_doubts[mark].as_ref());
        // One mistyped cell must not turn a column's decimals into thousands.
        let open = open.or(self
            .first_grouped
            .as_ref()
            .filter(|(_, cell)| is_decimal[usize::from(cell.contains(','))]));
        let Some((row, cell)) = open else { return Ok(self.values) };
        let why = format!(
            "{} may be {} or {}, and the file does not settle which",
            quoted(cell),
            cell.replace(',', "."),
            cell.replace([',', '.'], "")
        );
        Err((
            *row,
            (
                why,
                Some(
                    "say which mark decimals have: `decimal = \",\";` or `decimal = \".\";` in `train`, or `--decimal` of `orc predict`",
                ),
            ),
        ))
    }
}
