//! A first model for a file, from what its columns look like.

use std::collections::HashSet;

use crate::{Cells, Error, Table};

use super::Result;

const TIMES: [&str; 11] = [
    "t",
    "timestamp",
    "date",
    "datetime",
    "time",
    "zeit",
    "hours",
    "minutes",
    "seconds",
    "day",
    "days",
];
const EXPERIMENTS: [&str; 8] =
    ["run", "batch", "experiment", "exp", "trial", "lot", "subject", "campaign"];
/// Text with more labels than this is no class.
const MOST_CLASSES: usize = 12;

struct Column {
    header: String,
    name: String,
    cells: Cells,
}

impl Column {
    fn is_called(&self, words: &[&str]) -> bool {
        let first = self
            .header
            .split(|c: char| !c.is_alphabetic())
            .find(|word| !word.is_empty())
            .unwrap_or_default();
        first != "T" && words.contains(&&*first.to_lowercase())
    }

    fn numbers(&self) -> Option<&[f64]> {
        if let Cells::Numbers(numbers) = &self.cells { Some(numbers) } else { None }
    }

    fn changes(&self, row: usize) -> bool {
        match &self.cells {
            Cells::Numbers(numbers) => numbers[row] != numbers[row - 1],
            Cells::Text(labels) => labels[row] != labels[row - 1],
        }
    }

    fn classes(&self) -> Option<usize> {
        let Cells::Text(labels) = &self.cells else { return None };
        let count = labels.iter().filter(|label| !label.is_empty()).collect::<HashSet<_>>().len();
        ((2..=MOST_CLASSES).contains(&count) && 2 * count <= labels.len()).then_some(count)
    }

    /// A setting mostly stays as it is, and a measurement does not.
    fn is_held(&self) -> bool {
        let numbers: Vec<f64> = self
            .numbers()
            .unwrap_or_default()
            .iter()
            .copied()
            .filter(|number| !number.is_nan())
            .collect();
        2 * numbers.windows(2).filter(|pair| pair[0] == pair[1]).count() > numbers.len()
    }

    /// A measurement in few rows. A dose is as rare, but mostly the same.
    fn is_rare(&self) -> bool {
        !self.is_held()
            && self.numbers().is_some_and(|numbers| {
                5 * numbers.iter().filter(|it| !it.is_nan()).count() < numbers.len()
            })
    }

    /// Its name with `size`, and its header where that differs.
    fn declared(&self, size: &str) -> String {
        let from = if self.name == self.header.trim() {
            String::new()
        } else {
            format!(" from {:?}", self.header.trim())
        };
        format!("{}{size}{from}", self.name)
    }

    fn input(&self) -> String {
        match self.classes() {
            Some(count) => format!("input class {};\n", self.declared(&format!("[{count}]"))),
            None => format!("input {};\n", self.declared("")),
        }
    }
}

/// A name for each column: its header up to any unit, as an identifier that is not taken.
fn named(table: &Table) -> Result<Vec<Column>> {
    let mut taken: HashSet<String> =
        ["f", "rate", "if", "else", "class", "from", "linear", "pi", "inf"]
            .map(String::from)
            .into();
    let mut column = |(header, cells): (String, Cells)| {
        let words = header
            .split(['(', '['])
            .next()
            .unwrap_or_default()
            .split(|c: char| !c.is_ascii_alphanumeric());
        let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let stem = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
            stem
        } else {
            format!("x{stem}")
        };
        let mut names =
            [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
        Column {
            name: names.find(|name| taken.insert(name.clone())).expect("there is no end of names"),
            header,
            cells,
        }
    };
    let has_values = |column: &Column| {
        column.numbers().is_none_or(|numbers| numbers.iter().any(|number| !number.is_nan()))
    };
    Ok(table
        .columns()?
        .into_iter()
        .filter(|(header, _)| !header.trim().is_empty())
        .map(&mut column)
        .filter(has_values)
        .collect())
}

fn names(columns: &[&Column]) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// `path` leads from the model to the data.
pub fn model(table: &Table, path: &str) -> Result<String> {
    let mut columns = named(table)?;
    let mut take = |is_it: &dyn Fn(&Column) -> bool| {
        columns.iter().position(is_it).map(|place| columns.remove(place))
    };
    let runs_on = |times: &[f64]| {
        5 * times.windows(2).filter(|pair| pair[1] > pair[0]).count() > 3 * times.len()
    };
    let time = take(&|column| {
        column.is_called(&TIMES) && column.numbers().map_or(column.classes().is_none(), runs_on)
    });
    // Labels that change just where time starts again tell experiments apart, whatever they are called.
    let restarts = |column: &Column| {
        time.as_ref().and_then(Column::numbers).is_some_and(|time| {
            time.windows(2).any(|pair| pair[1] < pair[0])
                && (1..time.len()).all(|row| (time[row] < time[row - 1]) == column.changes(row))
        })
    };
    let is_label = |column: &Column| {
        column.header.split(|c: char| !c.is_alphabetic()).all(|word| {
            ["", "id", "no", "nr", "number", "name"]
                .iter()
                .chain(&EXPERIMENTS)
                .any(|own| word.eq_ignore_ascii_case(own))
        })
    };
    let experiment = take(&|column| column.is_called(&EXPERIMENTS) && is_label(column))
        .or_else(|| take(&restarts));
    let (used, unused): (Vec<&Column>, Vec<&Column>) =
        columns.iter().partition(|column| column.numbers().is_some() || column.classes().is_some());
    let (measured, held): (Vec<&Column>, Vec<&Column>) =
        used.iter().partition(|column| column.numbers().is_some() && !column.is_held());

    let mut text = String::from(
        "// A first model, guessed from the columns. Put in what you know, and let the network learn only the rest.\nmodel Draft;\n\n",
    );
    let (rare, frequent): (Vec<&Column>, Vec<&Column>) =
        used.iter().partition(|column| column.is_rare());
    match (&time, &used[..]) {
        _ if let ([output], [first, ..], None) = (&rare[..], &frequent[..], &experiment) => {
            let arguments = names(&frequent);
            text.extend(time.iter().map(|time| format!("time {};\n", time.declared(""))));
            text.extend(frequent.iter().map(|column| column.input()));
            text += &format!(
                "\n// An argument such as `lag({}, 3)` allows for a delay.\nlearn f({arguments}) = gp(matern52());\n",
                first.name
            );
            text += &format!(
                "\n// The one rare measurement is taken for the result.\noutput {} = f({arguments});\n",
                output.declared("")
            );
        }
        (Some(time), _) if !measured.is_empty() => {
            text += &format!("time {};\n", time.declared(""));
            text.extend((!held.is_empty()).then(|| {
                format!(
                    "\n// These mostly stay as they are, so they are taken for settings.\n{}",
                    held.iter().map(|column| column.input()).collect::<String>()
                )
            }));
            text += "\n// Each measured quantity starts at its first measurement.\n";
            text.extend(
                measured.iter().map(|column| format!("state {0} = first({0});\n", column.name)),
            );
            let arguments = names(&[&measured[..], &held].concat());
            text += &format!(
                "\n// `where` can say what shape it has, as in `where increasing({})`.\nlearn f({arguments}) = dense(12, tanh) |> dense({});\nlet rate = f({arguments});\n\n// Write the balances here, such as `- flow / volume * {0}`.\n",
                measured[0].name,
                measured.len()
            );
            text.extend(measured.iter().enumerate().map(|(place, column)| {
                format!(
                    "der({}) = rate{};\n",
                    column.name,
                    if measured.len() > 1 { format!("[{place}]") } else { String::new() }
                )
            }));
            text += "\n";
            text.extend(measured.iter().map(|column| format!("output {};\n", column.declared(""))));
        }
        (_, [inputs @ .., output]) if !inputs.is_empty() || time.is_some() => {
            let inputs: Vec<&Column> = time.iter().chain(inputs.iter().copied()).collect();
            let (arguments, width) =
                (names(&inputs), output.classes().filter(|&count| count > 2).unwrap_or(1));
            text.extend(inputs.iter().map(|column| column.input()));
            text += &format!(
                "\n// With few rows, try `gp(matern52())`. `where` can say what shape it has.\nlearn f({arguments}) = dense(16, tanh) |> dense({width});\n"
            );
            text += &format!(
                "\n// The last column is taken for the result.\noutput {}{} = f({arguments});\n",
                if output.classes().is_some() { "class " } else { "" },
                output.declared("")
            );
        }
        _ => {
            return Err(Error::new(format!(
                "{} has no two columns of numbers or classes to relate",
                table.name()
            ))
            .into());
        }
    }
    text.extend(
        (!unused.is_empty())
            .then(|| format!("\n// Left out, since some cell is no number: {}\n// If such a cell means that there is no value, name it in `train`: `missing = \"Bad\";`\n", names(&unused))),
    );
    let experiment = experiment
        .map_or(String::new(), |column| format!("    experiment = {:?};\n", column.header.trim()));
    Ok(text + &format!("\ntrain {{\n    data = {path:?};\n{experiment}}}\n"))
}
