//! What training and prediction say of data and fits that are likely to mislead.

mod common;

use common::*;
use ml_oracle::{Model, Table};
use rand::SeedableRng;
use rand_pcg::Pcg64;

#[track_caller]
fn assert_notes(notes: &[String], expected: Option<&str>) {
    let notes: Vec<&String> = notes.iter().filter(|note| !note.starts_with("held out")).collect();
    assert!(
        notes.len() == expected.iter().len()
            && expected.is_none_or(|words| notes[0].contains(words)),
        "{notes:?}"
    );
}

/// Sixty rows this far apart, with these cells of `u` and `x` empty.
fn record(step: f64, no_input: std::ops::Range<usize>, no_output: std::ops::Range<usize>) -> Table {
    let times = spaced(0.0, 59.0 * step, 60);
    let [mut u, mut x] = [f64::sin, f64::cos].map(|wave| map(&times, wave));
    u[no_input].fill(f64::NAN);
    x[no_output].fill(f64::NAN);
    table([("t", times), ("u", u), ("x", x)])
}

#[test]
fn a_late_start_and_an_outage() {
    let model = "param k = 1; time t; input u; state x = first(x); der(x) = -k * u; output x;";
    let notes = |data: Table| evaluate(model, &data).notes;
    assert_notes(&notes(record(0.1, 3..20, 0..1)), None);
    assert_notes(
        &notes(record(0.1, 0..0, 0..10)),
        Some("row 10: `first(x)` is a measurement from 1 after"),
    );
    assert_notes(
        &notes(record(0.1, 30..55, 0..0)),
        Some("row 30: the input `u` has no value in 25 rows"),
    );
}

#[test]
fn lags_on_other_spacings() {
    let fit =
        train("param k = 1; time t; input u; output x = k * lag(u, 2);", &record(0.1, 0..0, 0..0));
    assert_notes(&fit.predict(&record(0.1, 0..0, 0..0)).unwrap().notes, None);
    assert_notes(
        &fit.predict(&record(0.3, 0..0, 0..0)).unwrap().notes,
        Some("rows are 0.3 apart, and were 0.1"),
    );
    let hole = file("t,u\n0,1\n0.1,1\n0.2,1\n5.2,1\n");
    assert_notes(&fit.predict(&hole).unwrap().notes, Some("line 5: time moves on by 5"));
}

#[test]
fn lags_are_held_out_in_order() {
    let model = compile("time t; input u; learn f(v) = dense(1); output x = f(lag(u, 1));");
    assert_eq!(
        model.train(&record(0.1, 0..0, 0..0)).unwrap().summary.notes[0],
        "held out: the last rows"
    );
}

#[test]
fn unequal_noise_and_overfitting() {
    let (x, random) = (spaced(0.0, 1.0, 40), &mut Pcg64::seed_from_u64(2));
    let mut noisy = |size: f64| map(&x, |x| x + size * noise(random));
    let data = table([("a", noisy(0.01)), ("b", noisy(0.2)), ("x", x.clone())]);
    let notes = |model: &str| train(&format!("input x; {model}"), &data).summary.notes.clone();
    let lines = "param k = 0; output a = k * x; output b = k * x;";
    assert_notes(&notes(lines), Some("`nll(y, sd)`"));
    assert_notes(&notes(&format!("{lines} minimize 400 * sse(a) + sse(b);")), None);
    let bent = table([("y", map(&x, |x| (x - 0.7).abs())), ("x", x)]);
    let fit = train(
        "input x; learn f(v) = dense(3, tanh) |> dense(1); output y = f(x); train { test = x > 0.7; }",
        &bent,
    );
    for words in ["rows of `y` are predicted much worse", "is used outside that range"] {
        assert!(
            fit.summary.notes.iter().any(|note| note.contains(words)),
            "{:?}",
            fit.summary.notes
        );
    }
}
