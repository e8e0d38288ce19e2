//! Files of data. Every kind becomes separated text in UTF-8, which one reader takes apart.

mod ahead;
mod body;
mod layout;
mod numbers;
mod records;
mod stamps;
mod workbook;

use std::borrow::Cow;
use std::io::Read;
use std::sync::Mutex;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
pub use layout::Layout;
pub use numbers::{Complaint, Numbers, is_missing};
pub use records::text as cell_text;
pub use stamps::{Stamps, span};

use crate::{Error, Result};

/// The first bytes, from which the kind and the layout are told.
const HEAD: u64 = 4 << 20;
/// A larger file of UTF-8 is read as it is needed, and not kept in memory.
const LARGE: u64 = 64 << 20;

pub struct Text {
    /// All of it, unless there is a `file`.
    head: Vec<u8>,
    file: Option<Mutex<std::fs::File>>,
    /// Whether it was written here, so that its decimals have a point.
    is_workbook: bool,
    /// What it was converted from, if anything.
    kind: Option<String>,
}

/// Text in whatever encoding it was saved, and the name of that. `None` if it is no text.
pub fn decode(bytes: &[u8]) -> Option<(Cow<'_, str>, &'static Encoding)> {
    let guess = || {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        detector.guess(None, Utf8Detection::Allow)
    };
    let encoding = match bytes {
        [(1..), 0, (1..), 0, ..] => UTF_16LE,
        [0, (1..), 0, (1..), ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => guess(),
    };
    let (text, encoding, _) = encoding.decode(bytes);
    (!text.trim_end_matches('\0').contains('\0')).then_some((text, encoding))
}

impl Text {
    pub fn open(file: std::fs::File, name: &str) -> Result<Text> {
        let mut head = Vec::new();
        (&file).take(HEAD).read_to_end(&mut head).map_err(|why| unreadable(name, why))?;
        let is_plain = !head.contains(&0)
            && str::from_utf8(&head).err().is_none_or(|why| why.error_len().is_none());
        if is_plain && file.metadata().is_ok_and(|it| it.is_file() && it.len() > LARGE) {
            return Ok(Text { head, file: Some(Mutex::new(file)), is_workbook: false, kind: None });
        }
        Text::read(head.as_slice().chain(file), name)
    }

    pub fn read(mut source: impl Read, name: &str) -> Result<Text> {
        let foreign =
            || Error::new(format!("{name} is neither text nor a workbook")).help("save it as CSV");
        let mut bytes = Vec::new();
        source
            .by_ref()
            .take(1 << 16)
            .read_to_end(&mut bytes)
            .map_err(|why| unreadable(name, why))?;
        let is_workbook = workbook::is_recognised(&bytes);
        if !is_workbook && (decode(&bytes).is_none() || bytes.starts_with(&[0; 4])) {
            return Err(foreign());
        }
        source.read_to_end(&mut bytes).map_err(|why| unreadable(name, why))?;
        if is_workbook {
            let head = workbook::as_text(&bytes)
                .map_err(|why| Error::new(format!("cannot read the workbook {name}: {why}")))?;
            return Ok(Text {
                head,
                file: None,
                is_workbook,
                kind: Some("a workbook's first sheet".into()),
            });
        }
        let (text, encoding) = decode(&bytes).ok_or_else(foreign)?;
        // Old tools end a file with a control character.
        let head = text.trim_end_matches(['\0', '\u{1a}']).as_bytes().to_vec();
        Ok(Text {
            head,
            file: None,
            is_workbook,
            kind: (encoding != UTF_8).then(|| encoding.name().into()),
        })
    }

    /// How it was saved, in words.
    pub fn form(&self, layout: &Layout, has_decimal_commas: bool) -> Vec<String> {
        let separated =
            (!self.is_workbook).then(|| format!("separated by {}", layout.separator_name()));
        let titles = (layout.title_rows > 0).then(|| format!("headers in line {}", layout.line));
        [self.kind.clone(), separated, has_decimal_commas.then(|| "decimal commas".into()), titles]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn unreadable(name: &str, why: std::io::Error) -> Error {
    Error::new(format!("cannot read {name}: {why}"))
}
