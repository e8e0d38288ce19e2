//! A table with named columns, from files or from memory.

use std::io::Read;
use std::path::{Path, PathBuf};

use oracle_abi::Settings;

use super::cells::of_columns;
use super::extract::{Collector, Extract, Wanted};
use super::file::{Numbers, Text, is_missing};
use super::headers::Headers;
use super::{Cells, Labels, Origin};
use crate::error::quoted;
use crate::{Error, Result};

/// Rows of data under named columns.
pub struct Table {
    name: String,
    /// Each with its own name.
    parts: Vec<(String, Body)>,
}

enum Body {
    Text(Text),
    Columns(Vec<String>, Vec<Cells>),
}

/// What has been read of a table.
pub struct Reading {
    pub origin: Origin,
    pub extract: Extract,
    /// For each file, what was asked of it and its headers.
    pub matches: Vec<(Wanted, Vec<String>)>,
    /// Each form that a file has, in words.
    pub form: Vec<String>,
}

impl Table {
    /// Opens a file of separated values or a workbook. A pattern such as `runs/*.csv` opens all that match it.
    pub fn open(path: impl AsRef<Path>) -> Result<Table> {
        Table::open_all(&[path])
    }

    /// Several files or patterns, of which each file is one experiment. `-` is standard input.
    pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Table> {
        let mut parts = Vec::new();
        for path in Table::files(paths)? {
            let name = path.display().to_string();
            parts.push(match &*name {
                "-" => (
                    "standard input".into(),
                    Body::Text(Text::read(std::io::stdin(), "standard input")?),
                ),
                _ => {
                    let file = std::fs::File::open(&path)
                        .map_err(|why| Error::new(format!("cannot read {name}: {why}")))?;
                    (name.clone(), Body::Text(Text::open(file, &name)?))
                }
            });
        }
        Table::of_parts(parts)
    }

    /// The same for what several files hold, each with its name.
    pub fn read_all(sources: impl IntoIterator<Item = (String, impl Read)>) -> Result<Table> {
        let part = |(name, source): (String, _)| {
            Text::read(source, &name).map(|text| (name, Body::Text(text)))
        };
        Table::of_parts(sources.into_iter().map(part).collect::<Result<_>>()?)
    }

    fn of_parts(parts: Vec<(String, Body)>) -> Result<Table> {
        let name = match &parts[..] {
            [] => return Err(Error::new("there is no file of data")),
            [(name, _)] => name.clone(),
            [(first, _), rest @ ..] => format!("{first} and {} more", rest.len()),
        };
        Ok(Table { name, parts })
    }

    /// The files that these paths and patterns name, each once.
    #[doc(hidden)]
    pub fn files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
        let (mut files, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let Some(pattern) =
                path.to_str().filter(|text| text.contains(['*', '?']) && !path.exists())
            else {
                files.push(path.to_owned());
                continue;
            };
            // Brackets are common in names, and Excel's locks and hidden files are no data.
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
            let found = glob::glob_with(&pattern.replace('[', "[[]"), options)
                .map_err(|why| Error::new(format!("{pattern}: {why}")))?;
            let mut found = found
                .collect::<std::result::Result<Vec<_>, _>>()
                .map_err(|why| Error::new(format!("{pattern}: {why}")))?;
            found.retain(|file| {
                !file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("~$"))
            });
            if found.is_empty() {
                return Err(Error::new(format!("no file matches {pattern}")));
            }
            files.append(&mut found);
        }
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        Ok(files)
    }

    /// Reads what a file would hold. `name` is what messages call it.
    pub fn read(source: impl Read, name: &str) -> Result<Table> {
        Table::read_all([(name.to_owned(), source)])
    }

    /// The data of a model that reads none.
    pub fn empty() -> Table {
        Table::from_columns([("", vec![0.0])]).expect("one column has one length")
    }

    /// A table of equally long columns.
    pub fn from_columns<N: Into<String>, C: Into<Cells>>(
        columns: impl IntoIterator<Item = (N, C)>,
    ) -> Result<Table> {
        let (headers, columns): (Vec<String>, Vec<Cells>) =
            columns.into_iter().map(|(name, cells)| (name.into(), cells.into())).unzip();
        if let Some(odd) = columns.iter().position(|column| column.len() != columns[0].len()) {
            let [first, other] = [0, odd]
                .map(|place| format!("{} has {}", quoted(&headers[place]), columns[place].len()));
            return Err(Error::new(format!(
                "the columns differ in their number of rows: {first}, and {other}"
            )));
        }
        Ok(Table {
            name: "the table".into(),
            parts: vec![("the table".into(), Body::Columns(headers, columns))],
        })
    }

    pub(super) fn has_several_files(&self) -> bool {
        self.parts.len() > 1
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each header with its cells: as numbers if all are, and else as text, where a missing one is empty.
    #[doc(hidden)]
    pub fn columns(&self) -> Result<Vec<(String, Cells)>> {
        let mut first: Option<Vec<String>> = None;
        let every = |headers: &Headers| {
            let names = first.get_or_insert_with(|| headers.names.to_vec());
            let place = |(place, name): (usize, &String)| {
                if headers.names == names {
                    Some(place)
                } else {
                    headers.names.iter().position(|own| own == name)
                }
            };
            Ok(Wanted {
                labels: names.iter().enumerate().map(place).collect(),
                ..Wanted::default()
            })
        };
        let reading = self.extract(&[], &Settings::default(), every)?;
        let cells = |Labels { names, codes }: Labels| {
            // A first row of units is text among numbers.
            let is_unit = |code: usize| {
                code == 0 && codes.iter().filter(|&&own| own == 0).count() == 1 && codes.len() > 2
            };
            let mut numbers = Numbers::default();
            match names.iter().enumerate().try_for_each(|(code, name)| {
                numbers
                    .push(name.as_bytes())
                    .or_else(|why| if is_unit(code) { numbers.push(b"") } else { Err(why) })
                    .map(drop)
            }) {
                Ok(()) => Cells::Numbers(
                    codes.iter().map(|&code| numbers.values[code as usize]).collect(),
                ),
                Err(_) => Cells::Text(
                    codes
                        .iter()
                        .map(|&code| &names[code as usize])
                        .map(|name| if is_missing(name) { String::new() } else { name.clone() })
                        .collect(),
                ),
            }
        };
        Ok(first.into_iter().flatten().zip(reading.extract.labels.into_iter().map(cells)).collect())
    }

    /// Reads of each file what `ask` wants of its headers. `names` are those by which the headers are found.
    pub(super) fn extract(
        &self,
        names: &[&str],
        settings: &Settings,
        mut ask: impl FnMut(&Headers) -> Result<Wanted>,
    ) -> Result<Reading> {
        let (mut all, mut files, mut matches, mut form) =
            (None::<Extract>, Vec::new(), Vec::new(), Vec::new());
        for (name, body) in &self.parts {
            let origin = Origin {
                name: name.clone(),
                is_file: matches!(body, Body::Text(_)),
                ..Origin::default()
            };
            let (mut extract, wanted, headers) = match body {
                Body::Text(text) => {
                    let layout = text.layout(name, names)?;
                    let wanted = ask(&Headers::new(name, &layout.headers))
                        .map_err(|why| text.explain(&layout, why))?;
                    let extract = text.extract(
                        &layout,
                        &origin,
                        Collector::new(&wanted, &layout.headers, &origin, settings),
                    )?;
                    let own = text.form(&layout, extract.has_decimal_commas).join(", ");
                    form.extend((!form.contains(&own)).then_some(own));
                    (extract, wanted, layout.headers)
                }
                Body::Columns(headers, columns) => {
                    let wanted = ask(&Headers::new(name, headers))?;
                    (
                        of_columns(columns, &wanted, headers, &origin, settings)?,
                        wanted,
                        headers.clone(),
                    )
                }
            };
            if extract.lines.is_empty() {
                return Err(Error::new(format!("{name} has no rows")));
            }
            extract.forget(&settings.missing, wanted.time);
            let before = all.as_ref().and_then(|all| all.lines.last().copied()).unwrap_or(0);
            match &mut all {
                Some(all) if all.times != extract.times => {
                    return Err(Error::new(format!(
                        "{name} has another kind of time than {}",
                        self.parts[0].0
                    )));
                }
                Some(all) => all.append(extract, before),
                None => all = Some(extract),
            }
            files.extend((self.parts.len() > 1).then(|| (name.clone(), before)));
            matches.push((wanted, headers));
        }
        let origin = Origin {
            name: self.name.clone(),
            is_file: matches!(self.parts[0].1, Body::Text(_)),
            files: files.into(),
        };
        Ok(Reading { origin, extract: all.expect("a table has a part"), matches, form })
    }
}
