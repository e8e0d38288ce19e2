//! What the integration tests share.

#![allow(dead_code, reason = "each test file uses some of it")]

use std::path::Path;
use std::process::{Command, Output};

use ml_oracle::{Evaluation, Executable, Init, Model, Table, Trained, Values};
use rand::RngExt;
use rand_pcg::Pcg64;

pub fn compile(source: &str) -> Executable {
    ml_oracle::compile(source).unwrap_or_else(|faults| panic!("{faults}\n{source}"))
}

pub fn table<const N: usize>(columns: [(&str, Vec<f64>); N]) -> Table {
    Table::from_columns(columns).unwrap()
}

pub fn file(contents: impl AsRef<[u8]>) -> Table {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data.csv"), contents).unwrap();
    Table::open(folder.path().join("data.csv")).unwrap()
}

pub fn train(source: &str, data: &Table) -> Trained<Executable> {
    compile(source).train(data).unwrap_or_else(|why| panic!("{why}"))
}

pub fn evaluate(source: &str, data: &Table) -> Evaluation {
    compile(source).evaluate(data, None).unwrap_or_else(|why| panic!("{why}"))
}

pub fn value(values: &Values, name: &str) -> f64 {
    values.get(name).unwrap().numbers[0]
}

pub fn init(values: &Values) -> Init {
    Init::from_json(&values.to_json().to_string()).unwrap()
}

/// `count` numbers from `first` to `last`.
pub fn spaced(first: f64, last: f64, count: usize) -> Vec<f64> {
    (0..count).map(|place| first + (last - first) * place as f64 / (count - 1) as f64).collect()
}

pub fn map(values: &[f64], function: impl FnMut(f64) -> f64) -> Vec<f64> {
    values.iter().copied().map(function).collect()
}

/// Roughly normal, with deviation 1.
pub fn noise(random: &mut Pcg64) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{found} is not within {tolerance:e} of {expected}"
    );
}

pub fn orc(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_orc")).current_dir(folder).args(arguments).output().unwrap()
}

/// What a command that must succeed prints.
pub fn stdout(folder: &Path, arguments: &[&str]) -> String {
    let output = orc(folder, arguments);
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
