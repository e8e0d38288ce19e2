//! Divides the data into training, validation and test rows.

use oracle_abi::Model;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::Dataset;

/// From this many experiments on, whole ones are held out.
const MANY_EXPERIMENTS: usize = 8;
/// From this many on, the default spares one for validation.
const SOME_EXPERIMENTS: usize = 4;
const DEFAULT_SHARES: [f64; 3] = [0.7, 0.15, 0.15];

pub struct Parts {
    pub train: Dataset,
    pub validation: Option<Dataset>,
    pub test: Option<Dataset>,
    /// How the data was divided, in words.
    pub note: Option<String>,
}

/// `has_test` says that the test rows come from elsewhere.
pub fn split(model: &Model, data: Dataset, has_test: bool, random: &mut Pcg64) -> Parts {
    let experiments = data.experiments.names.len();
    let by_default = model.settings.split.is_none();
    let few = by_default && (2..MANY_EXPERIMENTS).contains(&experiments);
    let [train, validation, test] = model.settings.split.unwrap_or(DEFAULT_SHARES);
    let shares = match few {
        _ if by_default && !model.has_network() => [1.0, 0.0, 0.0],
        true if experiments >= SOME_EXPERIMENTS => {
            [1.0 - 1.0 / experiments as f64, 1.0 / experiments as f64, 0.0]
        }
        true => {
            let note = format!(
                "{experiments} experiments are too few to hold one out, so all are used for training"
            );
            return Parts { train: data, validation: None, test: None, note: Some(note) };
        }
        false if has_test => [train + test, validation, 0.0],
        false => [train, validation, test],
    };
    if shares[1] + shares[2] == 0.0 {
        return Parts { train: data, validation: None, test: None, note: None };
    }

    let mut deal = |count: usize| {
        let mut parts = in_order(count, shares);
        if model.settings.shuffle {
            parts.shuffle(random);
        }
        parts
    };
    let whole = few || experiments >= MANY_EXPERIMENTS;
    let in_time = !whole && !model.states.is_empty();
    let (parts, how): (Vec<u8>, _) = if whole {
        let parts = deal(experiments);
        (
            data.experiments.codes.iter().map(|&code| parts[code as usize]).collect(),
            "whole experiments",
        )
    } else if in_time {
        let counted = |run: &std::ops::Range<usize>| {
            data.sheet.counted[run.clone()].iter().filter(|&&counted| counted).count()
        };
        let of_run = |run| {
            [vec![0; std::ops::Range::len(&run) - counted(&run)], in_order(counted(&run), shares)]
                .concat()
        };
        (data.runs().into_iter().flat_map(of_run).collect(), "the last rows in time")
    } else {
        (
            deal(data.len()),
            if model.settings.shuffle { "rows drawn at random" } else { "the last rows" },
        )
    };

    let [train, validation, test] = [0, 1, 2].map(|part| {
        // A later stretch of time is simulated from the start of its experiment.
        let rows = data.rows_where(|row| parts[row] == part || in_time && parts[row] < part);
        let mut selected = data.select(&rows);
        selected
            .sheet
            .counted
            .iter_mut()
            .zip(&rows)
            .for_each(|(counted, &row)| *counted &= parts[row as usize] == part);
        selected
    });
    let [validation, test] =
        [validation, test].map(|part| part.sheet.counted.contains(&true).then_some(part));
    let note = (validation.is_some() || test.is_some()).then(|| format!("held out: {how}"));
    Parts { train, validation, test, note }
}

/// The part of each of `count` items. A share above 0 gets an item, if training keeps one.
fn in_order(count: usize, shares: [f64; 3]) -> Vec<u8> {
    let mut spare = count.saturating_sub(1);
    let [validation, test] = [shares[1], shares[2]].map(|share| {
        let size =
            ((share * count as f64).round() as usize).max(usize::from(share > 0.0)).min(spare);
        spare -= size;
        size
    });
    [vec![0; count - validation - test], vec![1; validation], vec![2; test]].concat()
}
