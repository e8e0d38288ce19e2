//! The data of one member of an ensemble.

use oracle_abi::Model;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::{Dataset, Labels};

/// From this many experiments on, whole ones are drawn.
const MANY_EXPERIMENTS: usize = 5;

/// Experiments or rows, drawn with replacement. A simulation cannot repeat a row, so it counts a random half of
/// them, which makes a fit vary as much.
pub fn resample(model: &Model, data: &Dataset, random: &mut Pcg64) -> Dataset {
    let mut members = vec![Vec::new(); data.experiments.names.len()];
    (0..).zip(&data.experiments.codes).for_each(|(row, &code)| members[code as usize].push(row));
    let mut draw = |count: usize| {
        let mut drawn: Vec<usize> = (0..count).map(|_| random.random_range(0..count)).collect();
        drawn.sort_unstable();
        drawn
    };
    // An experiment that is drawn whole would always give its own values the same rows.
    if members.len() >= MANY_EXPERIMENTS && model.program.locals == 0 {
        let drawn = draw(members.len());
        let experiments = Labels {
            names: drawn.iter().map(|&code| data.experiments.names[code].clone()).collect(),
            codes: (0..)
                .zip(&drawn)
                .flat_map(|(copy, &code)| std::iter::repeat_n(copy, members[code].len()))
                .collect(),
        };
        return Dataset {
            experiments,
            ..data.select(&drawn.iter().flat_map(|&code| members[code].clone()).collect::<Vec<_>>())
        };
    }
    if model.states.is_empty() {
        return data
            .select(&draw(data.len()).into_iter().map(|row| row as u32).collect::<Vec<_>>());
    }
    let mut is_kept: Vec<bool> = (0..data.len()).map(|row| row % 2 == 0).collect();
    is_kept.shuffle(random);
    data.subset(model, |row| is_kept[row])
}
