//! Divides the data into training, validation and test rows.

use std::borrow::Cow;
use std::collections::HashMap;

use oracle_abi::Model;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::Dataset;
use crate::error::{listed, quoted};

/// From this many experiments on, whole ones are held out.
const MANY_EXPERIMENTS: usize = 8;
/// From this many on, the default spares one for validation.
const SOME_EXPERIMENTS: usize = 4;
const DEFAULT_SHARES: [f64; 3] = [0.7, 0.15, 0.15];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Train,
    Validation,
    Test,
    /// It validates this fold, and trains the others.
    Fold(u32),
}

/// The part of each row. It goes by lines, so that candidates that order their rows differently share it.
pub struct Division {
    lines: Vec<u32>,
    parts: Vec<Part>,
    pub folds: usize,
    /// How the data was divided, in words.
    pub notes: Vec<String>,
}

/// The rows that are left to divide.
struct Rest<'a> {
    model: &'a Model,
    data: &'a Dataset,
    rows: Vec<u32>,
    random: &'a mut Pcg64,
}

impl Division {
    /// `tested` says for each row whether it is a test row, unless a share is to decide that.
    pub fn new(
        model: &Model,
        data: &Dataset,
        tested: Option<Vec<bool>>,
        random: &mut Pcg64,
    ) -> Division {
        let is_tested = |row: usize| tested.as_ref().is_some_and(|tested| tested[row]);
        let parts = (0..data.len())
            .map(|row| if is_tested(row) { Part::Test } else { Part::Train })
            .collect();
        let mut division =
            Division { lines: data.lines.clone(), parts, folds: 0, notes: Vec::new() };
        let mut rest = Rest { model, data, rows: data.rows_where(|row| !is_tested(row)), random };
        division.split(&mut rest, tested.is_some());
        if let Some(folds) = model.settings.folds {
            rest.rows.retain(|&row| division.parts[row as usize] != Part::Test);
            division.fold(&mut rest, folds);
        }
        division
    }

    fn split(&mut self, rest: &mut Rest, has_test: bool) {
        let (model, experiments) = (rest.model, rest.experiments());
        let by_default = model.settings.split.is_none();
        let few = by_default && (2..MANY_EXPERIMENTS).contains(&experiments);
        let must_choose = !model.choices.is_empty() && model.settings.folds.is_none();
        let [train, validation, test] = model.settings.split.unwrap_or(DEFAULT_SHARES);
        let [train, validation, test] = match few {
            _ if by_default && !model.has_network() && model.choices.is_empty() => return,
            true if experiments >= SOME_EXPERIMENTS => {
                [1.0 - 1.0 / experiments as f64, 1.0 / experiments as f64, 0.0]
            }
            true if model.settings.folds.is_some() => return,
            true => {
                let remedy = if must_choose {
                    format!("; `folds = {experiments};` would judge the candidates better")
                } else {
                    String::new()
                };
                return self.notes.push(format!("{experiments} experiments are too few to hold one out, so all are used for training{remedy}"));
            }
            false if has_test => [train + test, validation, 0.0],
            false => [train, validation, test],
        };
        let shares = if model.settings.folds.is_some() {
            [train + validation, 0.0, test]
        } else {
            [train, validation, test]
        };
        if shares[1] + shares[2] > 0.0 {
            let how =
                self.deal(rest, few || experiments >= MANY_EXPERIMENTS, "the last rows", |count| {
                    in_order(count, shares)
                });
            self.notes.extend(
                rest.rows
                    .iter()
                    .any(|&row| self.parts[row as usize] != Part::Train)
                    .then(|| format!("held out: {how}")),
            );
        }
    }

    fn fold(&mut self, rest: &mut Rest, wanted: usize) {
        let experiments = rest.experiments();
        let counted =
            rest.rows.iter().filter(|&&row| rest.data.sheet.counted[row as usize]).count();
        let (units, unit) =
            if experiments > 1 { (experiments, "experiments") } else { (counted, "rows") };
        let folds = wanted.min(units);
        if folds < wanted {
            self.notes.push(format!("there are only {units} {unit}, and so as many folds"));
        }
        if folds > 1 {
            self.folds = folds;
            let how = self.deal(rest, experiments > 1, "stretches of rows", |count| {
                (0..count).map(|place| Part::Fold((place * folds / count) as u32)).collect()
            });
            self.notes.push(format!("folds: {how}"));
        }
    }

    /// Gives out the parts that `for_count` lists: to `whole` experiments, in time, or to rows. Returns which.
    fn deal(
        &mut self,
        rest: &mut Rest,
        whole: bool,
        unshuffled: &str,
        for_count: impl Fn(usize) -> Vec<Part>,
    ) -> String {
        // With a `lag`, a row shares its inputs with its neighbours, which would give it away.
        let (data, shuffle) =
            (rest.data, rest.model.settings.shuffle && (whole || !rest.model.has_lags()));
        let experiment = |row: &u32| data.experiments.codes[*row as usize];
        let mut shuffled = |count: usize| {
            let mut parts = for_count(count);
            if shuffle {
                parts.shuffle(rest.random);
            }
            parts
        };
        if whole {
            let codes = distinct(rest.rows.iter().map(experiment));
            let parts = shuffled(codes.len());
            rest.rows.iter().for_each(|row| {
                self.parts[*row as usize] =
                    parts[codes.partition_point(|&code| code < experiment(row))]
            });
            let named = |(wanted, role): (Part, &str)| {
                let own = codes.iter().zip(&parts).filter(|(_, part)| **part == wanted);
                let names: Vec<String> =
                    own.map(|(&code, _)| quoted(&data.experiments.names[code as usize])).collect();
                (!names.is_empty()).then(|| format!("; {} to {role}", listed(names.into_iter())))
            };
            let roles = [(Part::Validation, "validate"), (Part::Test, "test")];
            return format!(
                "whole experiments{}",
                String::from_iter(roles.into_iter().filter_map(named))
            );
        }
        if rest.model.states.is_empty() {
            rest.rows
                .iter()
                .zip(shuffled(rest.rows.len()))
                .for_each(|(&row, part)| self.parts[row as usize] = part);
            return if shuffle { "rows drawn at random" } else { unshuffled }.into();
        }
        for run in rest.rows.chunk_by(|a, b| experiment(a) == experiment(b)) {
            let counted = run.iter().filter(|&&row| data.sheet.counted[row as usize]);
            counted
                .clone()
                .zip(for_count(counted.count()))
                .for_each(|(&row, part)| self.parts[row as usize] = part);
        }
        format!("{unshuffled} in time")
    }

    /// The rows of the `wanted` parts, if any of them counts.
    pub fn select(
        &self,
        model: &Model,
        data: &Dataset,
        wanted: impl Fn(Part) -> bool,
    ) -> Option<Dataset> {
        let parts: Cow<[Part]> = if data.lines == self.lines {
            Cow::Borrowed(&self.parts)
        } else {
            let known: HashMap<&u32, &Part> = self.lines.iter().zip(&self.parts).collect();
            data.lines
                .iter()
                .map(|line| known.get(line).map_or(Part::Train, |part| **part))
                .collect()
        };
        let selected = data.subset(model, |row| wanted(parts[row]));
        selected.sheet.counted.contains(&true).then_some(selected)
    }
}

impl Rest<'_> {
    fn experiments(&self) -> usize {
        distinct(self.rows.iter().map(|&row| self.data.experiments.codes[row as usize])).len()
    }
}

fn distinct(codes: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut codes: Vec<u32> = codes.collect();
    codes.dedup();
    codes.sort_unstable();
    codes.dedup();
    codes
}

/// The part of each of `count` items. A share above 0 gets an item, if training keeps one.
fn in_order(count: usize, shares: [f64; 3]) -> Vec<Part> {
    let mut spare = count.saturating_sub(1);
    let [validation, test] = [shares[1], shares[2]].map(|share| {
        let size =
            ((share * count as f64).round() as usize).max(usize::from(share > 0.0)).min(spare);
        spare -= size;
        size
    });
    [
        vec![Part::Train; count - validation - test],
        vec![Part::Validation; validation],
        vec![Part::Test; test],
    ]
    .concat()
}
