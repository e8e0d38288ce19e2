//! Models and data on which a careless default goes wrong.

mod common;

use common::*;
use ml_oracle::{Doubt, Model, Table};
use rand::SeedableRng;
use rand_pcg::Pcg64;

fn curve(x: Vec<f64>, function: impl FnMut(f64) -> f64) -> Table {
    table([("y", map(&x, function)), ("x", x)])
}

fn refusal(source: &str, data: &Table) -> String {
    compile(source).train(data).unwrap_err().message
}

#[test]
fn a_bound_on_which_the_model_fails_does_not_end_the_search() {
    let data = curve(spaced(0.0, 200.0, 9), |x| 200.0 * x / (50.0 + x));
    for objective in ["huber(y, 1)", "sse(y)", "log(1 + sse(y))"] {
        let source = format!(
            "input x; param V = 1 in [0, inf]; param K = 1 in [0, inf];
             output y = V * x / (K + x); minimize {objective};"
        );
        assert_close(value(&train(&source, &data).parameters, "K"), 50.0, 1e-4);
    }
}

#[test]
fn a_dose_response_curve_is_found_from_plain_starts() {
    let source =
        "input x; param lo = 0; param hi = 1; param K = 1 in [0, inf]; param n = 1 in [0, inf];
                  output y = lo + (hi - lo) * x^n / (K^n + x^n);";
    for (top, half) in [(90.0, 5.0), (1000.0, 0.8), (30.0, 20.0)] {
        let doses = vec![0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];
        let data = curve(doses, |x| 10.0 + (top - 10.0) / (1.0 + (half / x).powf(1.5)));
        assert_close(value(&train(source, &data).parameters, "K"), half, 1e-5);
    }
}

#[test]
fn a_likelihood_finds_the_least_squares_line_far_from_the_origin() {
    for (origin, span) in [(1.7e9, 3e5), (1e6, 5e3)] {
        let random = &mut Pcg64::seed_from_u64(1);
        let data = curve(spaced(origin, origin + span, 80), |x| {
            3.0 + 9.0 * (x - origin) / span + 0.3 * noise(random)
        });
        let line = "input x; param a = 0; param b = 0; output y = a * x + b;";
        let likely = train(&format!("{line} param s = 1 in [0, inf]; minimize nll(y, s);"), &data);
        assert_close(
            value(&likely.parameters, "a"),
            value(&train(line, &data).parameters, "a"),
            1e-3,
        );
    }
}

#[test]
fn positive_networks_reach_large_values() {
    let data = curve(spaced(-3.0, 3.0, 120), |x| 1e4 * (1.2 + x.sin()));
    for (last, output) in [
        ("dense(1, softplus)", "f(x)"),
        ("dense(1)", "softplus(f(x))"),
        ("dense(1, softplus)", "1 + f(x)"),
    ] {
        let source =
            format!("input x; learn f(x) = dense(8, tanh) |> {last}; output y = {output};");
        let objective = train(&source, &data).summary.objective;
        assert!(objective < 1e-4, "{source}: {objective}");
    }
}

#[test]
fn a_last_activation_keeps_its_range() {
    let source = "input x; learn f(x) = dense(4, tanh) |> dense(1, sigmoid); output y = f(x);";
    let trained = train(source, &curve(spaced(0.0, 1.0, 40), |x| 0.1 + 0.8 * x));
    assert!(trained.summary.objective < 1e-4);
    let far = trained.predict(&table([("x", vec![-1e3, 1e3])])).unwrap();
    assert!(far.numbers("y").unwrap().iter().all(|y| (0.0..=1.0).contains(y)));
}

#[test]
fn a_pulse_made_of_kinks_is_not_stepped_over() {
    let source =
        "param k = 1; time t; state x = 0; der(x) = k * max(0, 0.01 - abs(t - 37)); output x;";
    assert_close(value(&train(source, &file("t,x\n0,0\n100,3e-4\n")).parameters, "k"), 3.0, 1e-6);
}

#[test]
fn an_empty_row_is_refused_where_rows_count_as_time() {
    let source = "param k = 1; time t every 1; state x = 1; der(x) = -k * x; output x;";
    for text in ["x,note\n1,a\n,\n0.2,b\n", "x\n1\n\n0.2\n"] {
        assert!(refusal(source, &file(text)).contains("line 4: the row before is empty"));
    }
    let spaced_out = train(source, &file("x,note\n1,a\n\n0.5,b\n,\n"));
    assert_close(value(&spaced_out.parameters, "k"), 2f64.ln(), 1e-5);
}

#[test]
fn times_that_f32_cannot_tell_apart_are_refused() {
    let source = "param k = 1; time t; state x = 0; der(x) = if t > 1700000900 { k } else { 0 };
                  output x; train { precision = f32; }";
    assert!(refusal(source, &file("t,x\n1700000000,0\n1700001200,3\n")).contains("f32"));
}

#[test]
fn what_the_data_cannot_show_has_no_standard_error() {
    let classifier = "input x; param a = 0; param b = 0; output class c = a * x + b;";
    let separated = train(classifier, &file("x,c\n0,0\n1,0\n2,0\n3,1\n4,1\n"));
    assert_eq!(separated.summary.estimates[0].std_error, Err(Doubt::Undetermined));
    let boxed = train("param k = 1; minimize mean((k - s)^2 for s in [0, 1]);", &file("x\n1\n"));
    assert_eq!(boxed.summary.estimates[0].std_error, Err(Doubt::TooFewCells));
}

#[test]
fn an_objective_without_a_minimum_is_not_called_converged() {
    let fit =
        train("param k = 1; input x; output y = k * x; minimize -sse(y);", &file("x,y\n1,0\n"));
    assert!(fit.summary.stages[0].ending.starts_with("diverged"), "{:?}", fit.summary.stages);
}

#[test]
fn models_without_a_meaning_do_not_compile() {
    for (source, expected) in [
        ("learn f() = dense(1); output x = f();", "needs an argument"),
        ("param n = 9; output y = 0.5 * n; minimize binomial(y, n);", "number of trials"),
    ] {
        assert!(ml_oracle::compile(source).err().unwrap().to_string().contains(expected));
    }
}

#[test]
fn a_long_oscillation_is_fitted_from_the_wrong_period() {
    let source =
        "param w = 1; time t; state x = 1; state v = 0; der(x) = v; der(v) = -w^2 * x; output x;";
    let t = spaced(0.0, 80.0, 400);
    let data = table([("x", map(&t, |t| (1.7 * t).cos())), ("t", t)]);
    assert_close(value(&train(source, &data).parameters, "w").abs(), 1.7, 1e-6);
    let named = train(&format!("{source} train {{ optimizer = least_squares(); }}"), &data);
    assert!(named.summary.objective > 0.5);
}

#[test]
fn a_missed_oscillation_shows_beside_experiments_at_other_levels() {
    let source =
        "param w = 2; time t; input level; state x = 1; state v = 0; der(x) = v; der(v) = -w^2 * x;
                  output y = x + level; train { experiment = \"level\"; }";
    let rows = spaced(0.0, 599.0, 600);
    let (t, level) = (
        map(&rows, |row| 0.1 * (row % 300.0)),
        map(&rows, |row| if row < 300.0 { 0.0 } else { 20.0 }),
    );
    let y = t.iter().zip(&level).map(|(t, level)| (3.0 * t).cos() + level).collect();
    let fit = train(source, &table([("t", t), ("level", level), ("y", y)]));
    assert_close(value(&fit.parameters, "w").abs(), 3.0, 1e-6);
}

#[test]
fn a_continuous_rate_may_hold_a_sign() {
    let source =
        "param k = 0.5; time t; state h = -4; der(h) = -k * sign(h) * sqrt(abs(h)); output h;";
    assert_close(value(&train(source, &file("t,h\n0,-4\n2,-1\n")).parameters, "k"), 1.0, 1e-5);
}
