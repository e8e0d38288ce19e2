//! What a model asks of a table: the columns of each of its variables.

use std::ops::Range;

use oracle_abi::{Headers as Declared, Settings};

use super::extract::Wanted;
use super::headers::Headers;
use super::table::{Reading, Table};
use crate::error::quoted;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Numbers,
    Time,
    Labels,
}

pub struct Field {
    headers: Declared,
    /// What it is for, in words.
    pub role: String,
    pub kind: Kind,
    is_required: bool,
    /// Its places among the numbers, or among the labels.
    pub columns: Range<usize>,
}

#[derive(Default)]
pub struct Request {
    pub fields: Vec<Field>,
}

impl Field {
    fn names(&self) -> Vec<&str> {
        match &self.headers {
            Declared::Named(names) => names.iter().map(String::as_str).collect(),
            Declared::Run(first, last) => vec![first, last],
        }
    }

    fn places(&self, headers: &Headers) -> Result<Vec<Option<usize>>> {
        let mut places = Vec::new();
        for name in self.names() {
            match headers.find(name)? {
                Some(place) => places.push(place),
                None if self.is_required => return Err(headers.lacks(name, &self.role)),
                None => return Ok(vec![None; self.columns.len()]),
            }
        }
        if let Declared::Run(first, last) = &self.headers {
            places = (places[0]..=places[1]).collect();
            if places.len() != self.columns.len() {
                let (file, first, last, found) =
                    (headers.file, quoted(first), quoted(last), places.len());
                return Err(Error::new(format!(
                    "{file} has {found} columns from {first} to {last}, and {} takes {}",
                    self.role,
                    self.columns.len()
                )));
            }
        }
        Ok(places.into_iter().map(Some).collect())
    }

    /// The headers that it has found in the first file that has any.
    pub fn found<'r>(&self, reading: &'r Reading) -> Option<Vec<&'r str>> {
        reading.matches.iter().find_map(|(wanted, headers)| {
            let places = if self.kind == Kind::Labels { &wanted.labels } else { &wanted.numbers };
            places[self.columns.clone()]
                .iter()
                .map(|&place| Some(headers[place?].as_str()))
                .collect()
        })
    }
}

impl Request {
    /// Returns the field's place.
    pub fn add(
        &mut self,
        headers: &Declared,
        width: usize,
        kind: Kind,
        role: String,
        is_required: bool,
    ) -> usize {
        let last = self
            .fields
            .iter()
            .rfind(|field| (field.kind == Kind::Labels) == (kind == Kind::Labels));
        let first = last.map_or(0, |field| field.columns.end);
        let columns = first..first + if kind == Kind::Labels { 1 } else { width };
        self.fields.push(Field { headers: headers.clone(), role, kind, is_required, columns });
        self.fields.len() - 1
    }

    pub fn add_one(&mut self, header: &str, kind: Kind, role: &str, is_required: bool) -> usize {
        self.add(&Declared::Named(vec![header.to_owned()]), 1, kind, role.into(), is_required)
    }

    /// `others` are the headers of further variables, whose columns none of these may take by accident.
    pub fn read(&self, table: &Table, others: &[&str], settings: &Settings) -> Result<Reading> {
        let names: Vec<&str> = self.fields.iter().flat_map(Field::names).collect();
        table.extract(&names, settings, |headers| {
            headers.refuse_accidents(others)?;
            let mut wanted = Wanted::default();
            for field in &self.fields {
                wanted.time =
                    wanted.time.or((field.kind == Kind::Time).then_some(field.columns.start));
                if field.kind == Kind::Labels { &mut wanted.labels } else { &mut wanted.numbers }
                    .extend(field.places(headers)?);
            }
            Ok(wanted)
        })
    }
}
