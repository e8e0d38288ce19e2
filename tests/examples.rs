//! Each example runs as its README says, and finds what its data was simulated with.

mod common;

use std::fs;
use std::path::Path;

use common::{assert_close, stdout};
use ml_oracle::{Fit, Scores};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs an example's commands on a copy. Returns its fit, and what the last command printed.
fn run(example: &str) -> (Fit, String) {
    let (fit, mut printed) = run_all(example);
    (fit, printed.pop().unwrap())
}

fn run_all(example: &str) -> (Fit, Vec<String>) {
    let (scratch, folder) = (tempfile::tempdir().unwrap(), Path::new("examples").join(example));
    fs::create_dir_all(scratch.path().join(&folder)).unwrap();
    for entry in fs::read_dir(Path::new(ROOT).join(&folder)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), scratch.path().join(&folder).join(entry.file_name())).unwrap();
    }
    let mut printed = Vec::new();
    for command in fs::read_to_string(scratch.path().join(&folder).join("README.md"))
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("orc "))
    {
        printed.push(stdout(scratch.path(), &command.split(' ').collect::<Vec<_>>()));
    }
    (Fit::load(scratch.path().join(folder).join("model.fit")).unwrap(), printed)
}

fn column(csv: &str) -> Vec<f64> {
    csv.lines().skip(1).map(|cell| cell.parse().unwrap()).collect()
}

/// Each true value lies within four standard errors, which are under a tenth of it.
fn assert_recovers(fit: &Fit, truths: &[(&str, f64)]) {
    for &(name, truth) in truths {
        let estimate =
            fit.summary.estimates.iter().find(|estimate| estimate.parameter == name).unwrap();
        let error = estimate.std_error.unwrap();
        assert!(
            (estimate.value - truth).abs() < 4.0 * error && error < 0.1 * truth,
            "{estimate:?}"
        );
    }
}

#[test]
fn every_example_has_a_test() {
    let folders = fs::read_dir(Path::new(ROOT).join("examples"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir());
    for folder in folders {
        assert!(
            include_str!("examples.rs").contains(&format!("({:?})", folder.file_name())),
            "{folder:?}"
        );
    }
}

#[test]
fn bioreactor() {
    let (fit, rates) = run("bioreactor");
    assert_recovers(&fit, &[("Y", 0.42)]);
    for (s, rate) in
        column(include_str!("../examples/bioreactor/substrate.csv")).into_iter().zip(column(&rates))
    {
        assert_close(rate, 0.45 * (1.0 - (-s / 2.0).exp()), 0.05);
    }
}

#[test]
fn kinetics() {
    assert_recovers(&run("kinetics").0, &[("k1", 0.08), ("k2", 0.02), ("E1", 55.0), ("E2", 72.0)]);
}

/// An example's learned function, at the arguments that its README tabulates.
fn assert_learns(values: &str, arguments: &[f64], truth: fn(f64) -> f64) {
    assert_eq!(column(values).len(), arguments.len());
    column(values)
        .into_iter()
        .zip(arguments)
        .for_each(|(found, &at)| assert_close(found, truth(at), 0.05));
}

#[test]
fn titration() {
    assert_learns(&run("titration").1, &[4.0, 4.5, 5.0, 5.5], |ph| {
        0.05 + 0.9 / (1.0 + 10f64.powf(4.9 - ph))
    });
}

#[test]
fn vapour() {
    assert_learns(&run("vapour").1, &[0.1, 0.3, 0.5], |x| (1.1 - 0.3 * x) * (1.0 - x).powi(2));
}

#[test]
fn tank() {
    let (fit, rates) = run("tank");
    assert_recovers(&fit, &[("rise", 12.0)]);
    assert_learns(&rates, &[0.5, 1.0, 2.0], |c| 0.004 / (1.0 + 0.8 * c));
}

#[test]
fn radicals() {
    let (fit, rates) = run("radicals");
    assert_recovers(&fit, &[("kd", 0.02)]);
    assert_learns(&rates, &[1.0, 1.5, 2.7], |m| 2e4 / (1.0 + 0.5 * m));
}

fn pairs(csv: &str) -> Vec<[f64; 2]> {
    let pair =
        |line: &str| line.split_once(',').map(|(a, b)| [a, b].map(|cell| cell.parse().unwrap()));
    csv.lines().skip(1).map(|line| pair(line).unwrap()).collect()
}

#[test]
fn mauna_loa() {
    let (forecast, measured) =
        (pairs(&run("mauna-loa").1), pairs(include_str!("../examples/mauna-loa/from-1995.csv")));
    assert!(forecast.len() == measured.len() && forecast[0][1] < 0.5 && forecast[80][1] > 1.0);
    for ([mean, deviation], [year, co2]) in forecast.into_iter().zip(measured) {
        assert!(
            (mean - co2).abs() < 4.0 * deviation + 0.5,
            "{year}: {mean} and {deviation}, but {co2}"
        );
    }
}

#[test]
fn batch() {
    for (c, [rate, deviation]) in [0.5, 1.0, 2.0].into_iter().zip(pairs(&run("batch").1)) {
        let truth = 0.9 * c / (0.4 + c + c * c / 1.5);
        assert!(
            (rate - truth).abs() < 4.0 * deviation && deviation < 0.05,
            "{rate} and {deviation}, but {truth}"
        );
    }
}

#[test]
fn heater() {
    assert!(
        matches!(run("heater").0.summary.test[0].scores, Scores::Numbers { rmse: Some(rmse), .. } if rmse < 0.012)
    );
}

#[test]
fn classifier() {
    let (fit, predictions) = run("classifier");
    assert!(matches!(fit.summary.test[0].scores, Scores::Classes { accuracy } if accuracy > 0.93));
    assert!(predictions.starts_with("regime,regime_p_annular,regime_p_bubbly,"));
}

#[test]
fn fin() {
    let (fit, profile) = run("fin");
    assert_close(common::value(&fit.parameters, "m"), 1.6, 0.02);
    assert_close(column(&profile)[10], 1.6f64.cosh().recip(), 0.03);
}

#[test]
fn the_models_in_the_docs_compile() {
    let pages =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let texts: Vec<String> = pages
        .chain([Path::new(ROOT).join("README.md")])
        .filter_map(|page| fs::read_to_string(page).ok())
        .collect();
    let models: Vec<&str> = texts
        .iter()
        .flat_map(|text| text.split("```orc\n").skip(1))
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(models.contains(&include_str!("../examples/bioreactor/model.orc")));
    models.into_iter().for_each(|model| drop(common::compile(model)));
}

#[test]
fn growth() {
    let printed = run_all("growth").1;
    let (free, constrained) = (column(&printed[2]), column(&printed[3]));
    [free[1], constrained[1]].into_iter().for_each(|rate| assert_close(rate, 1.5 / 3.8, 0.03));
    assert!(free[4] > 2.0 && (0.4..0.7).contains(&constrained[4]), "{free:?}, {constrained:?}");
}

#[test]
fn lyapunov() {
    let printed = run_all("lyapunov").1;
    assert!(column(&printed[1]).is_sorted_by(|before, after| before > after && *after > 0.0));
    assert_eq!(printed[2].matches("proved").count(), 2);
}

/// Whether a line has these words, and nearly these numbers. The small ones are standard errors, which vary more.
fn resembles(line: &str, shown: &str) -> bool {
    let is_alike = |(a, b): (&str, &str)| match [a, b].map(str::parse::<f64>) {
        [Ok(a), Ok(b)] => (a - b).abs() <= b.abs() * if b.abs() > 0.01 { 0.05 } else { 0.25 },
        _ => a == b,
    };
    let [words, shown] = [line, shown].map(str::split_whitespace);
    words.clone().count() == shown.clone().count() && words.zip(shown).all(is_alike)
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let (scratch, example) =
        (tempfile::tempdir().unwrap(), Path::new(ROOT).join("examples/bioreactor"));
    let folder = scratch.path();
    for name in ["runs.csv", "substrate.csv"] {
        fs::copy(example.join(name), folder.join(name)).unwrap();
    }
    let (mut model, mut printed) = (String::new(), String::new());
    for block in include_str!("../docs/tutorial.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("csv", rows) => {
                assert!(fs::read_to_string(folder.join("runs.csv")).unwrap().starts_with(rows))
            }
            ("sh", commands) => commands.lines().for_each(|command| {
                printed = stdout(folder, &command.split(' ').skip(1).collect::<Vec<_>>())
            }),
            ("text", lines) => lines.lines().for_each(|shown| {
                assert!(printed.lines().any(|line| resembles(line, shown)), "{shown}\n{printed}")
            }),
            (_, statements) => {
                model += statements;
                fs::write(folder.join("reactor.orc"), &model).unwrap();
            }
        }
    }
    let errors = ["draft.fit", "reactor.fit"].map(|fit| {
        match Fit::load(folder.join(fit)).unwrap().summary.test[1].scores {
            Scores::Numbers { rmse, .. } => rmse.unwrap(),
            classes => panic!("{classes:?}"),
        }
    });
    assert!(
        errors[0] > 0.12 && errors[1] < 0.08 && folder.join("reactor.html").exists(),
        "{errors:?}"
    );
}
