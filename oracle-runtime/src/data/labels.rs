//! Columns of text: experiments, groups and classes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;

/// The sorted labels of each `class` input and output, by its name.
pub type Classes = BTreeMap<String, Vec<String>>;

/// A label for each row, as a place in a list of the distinct ones in order of appearance.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub names: Vec<String>,
    pub codes: Vec<u32>,
}

#[derive(Default)]
pub struct LabelsBuilder {
    labels: Labels,
    known: HashMap<String, u32>,
}

/// Some systems write an accent as a character of its own.
pub fn composed(label: &str) -> Cow<'_, str> {
    if label.is_ascii() { label.into() } else { label.nfc().collect::<String>().into() }
}

/// What a label becomes where a tool takes it for a number, as pandas does with `2.0` and `True`.
pub fn as_number(label: &str) -> &str {
    match label {
        "True" | "TRUE" | "true" => "1",
        "False" | "FALSE" | "false" => "0",
        _ => label.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(label),
    }
}

impl LabelsBuilder {
    pub fn push(&mut self, label: &str) {
        let (Labels { names, codes }, label) = (&mut self.labels, &*composed(label));
        let repeated = codes.last().filter(|&&code| names[code as usize] == label);
        let code = repeated.or_else(|| self.known.get(label)).copied().unwrap_or_else(|| {
            self.known.insert(label.to_owned(), names.len() as u32);
            names.push(label.to_owned());
            names.len() as u32 - 1
        });
        codes.push(code);
    }

    pub fn extend(&mut self, other: &Labels) {
        (0..other.codes.len()).for_each(|row| self.push(other.of(row)));
    }

    pub fn finish(self) -> Labels {
        self.labels
    }
}

impl Labels {
    /// The same label in every row.
    pub fn uniform(name: &str, rows: usize) -> Labels {
        Labels { names: vec![name.to_owned()], codes: vec![0; rows] }
    }

    pub fn append(&mut self, other: &Labels) {
        let mut builder = LabelsBuilder {
            known: self.names.iter().cloned().zip(0..).collect(),
            labels: std::mem::take(self),
        };
        builder.extend(other);
        *self = builder.finish();
    }

    pub fn of(&self, row: usize) -> &str {
        &self.names[self.codes[row] as usize]
    }

    /// The labels of some rows. Those that no longer occur are dropped.
    pub fn select(&self, rows: &[u32]) -> Labels {
        let (mut selected, mut new_codes) = (Labels::default(), vec![None; self.names.len()]);
        for &row in rows {
            let code = self.codes[row as usize] as usize;
            selected.codes.push(*new_codes[code].get_or_insert_with(|| {
                selected.names.push(self.names[code].clone());
                selected.names.len() as u32 - 1
            }));
        }
        selected
    }
}

fn number(label: &str) -> Option<f64> {
    label.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Distinct labels as classes: sorted, and as numbers if all are, so that `1.0` is the class `1`.
pub fn sorted<'a>(labels: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut classes: Vec<String> = labels.cloned().collect();
    classes.sort();
    if classes.iter().all(|class| number(class).is_some()) {
        classes
            .sort_by(|a, b| number(a).partial_cmp(&number(b)).expect("finite numbers are ordered"));
        classes.dedup_by_key(|class| number(class));
    }
    classes
}

/// The place of a label among sorted classes.
pub fn class_of(label: &str, classes: &[String]) -> Option<usize> {
    let same_number = |value| classes.iter().position(|class| number(class) == Some(value));
    classes
        .iter()
        .position(|class| composed(class) == label)
        .or_else(|| number(label).and_then(same_number))
        .or_else(|| classes.iter().position(|class| as_number(class) == as_number(label)))
}
