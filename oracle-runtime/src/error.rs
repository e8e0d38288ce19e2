//! What can go wrong after a model has compiled.

use std::fmt;

/// A fault in the data, the start values, a saved fit or the numerics. It names the place.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Error {
    pub message: String,
    /// What the user can do about it.
    pub help: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Error { message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Error { help: Some(help.into()), ..self }
    }

    /// Says which of the `known` names was most likely meant, or else lists them.
    pub(crate) fn suggest<'a>(
        self,
        written: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let likeness = |name: &str| {
            strsim::normalized_damerau_levenshtein(&written.to_lowercase(), &name.to_lowercase())
        };
        let close = known
            .iter()
            .filter(|name| name.len().max(written.len()) < 200)
            .map(|name| (likeness(name), name));
        match close.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((likeness, name)) if likeness >= 0.6 => {
                self.help(format!("did you mean {}?", quoted(name)))
            }
            _ if known.is_empty() => self,
            _ => self.help(format!("there are {}", listed(known.into_iter().map(quoted)))),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Error {}

/// A user's text, safe to print and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let visible =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let shown: String = text.chars().take(LONGEST).map(visible).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "..." } else { "" })
}

/// The first few items, and how many more there are.
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const MOST: usize = 12;
    let more = items.len().saturating_sub(MOST);
    let shown = items.take(MOST).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

/// A number to four digits.
pub(crate) fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.3e}").parse().unwrap_or(value)).trim_end_matches(".0").into()
}
