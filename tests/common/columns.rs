//! Random data for the random models.

use rand::RngExt;
use rand_pcg::Pcg64;

pub const INPUTS: [&str; 7] = ["x", "z", "v0", "v1", "v2", "v3", "v4"];
pub const OUTPUTS: [&str; 3] = ["y", "pair0", "pair1"];

type Columns = Vec<(&'static str, Vec<f64>)>;

/// Experiments of these lengths, with some measurements missing.
pub fn columns(random: &mut Pcg64, lengths: &[usize]) -> Columns {
    let rows: Vec<(usize, usize)> = lengths
        .iter()
        .enumerate()
        .flat_map(|(run, &length)| (0..length).map(move |row| (run, row)))
        .collect();
    let mut draw = |missing: f64| {
        rows.iter()
            .map(|_| {
                if random.random_bool(missing) { f64::NAN } else { random.random_range(-1.0..1.0) }
            })
            .collect()
    };
    let mut columns: Columns = INPUTS.map(|name| (name, draw(0.0))).into();
    columns.extend(OUTPUTS.map(|name| (name, draw(0.2))));
    columns.push(("run", rows.iter().map(|&(run, _)| run as f64).collect()));
    columns.push((
        "t",
        rows.iter().map(|&(run, row)| row as f64 * (0.2 + 0.03 * run as f64)).collect(),
    ));
    columns
}
