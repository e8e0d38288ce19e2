//! Candidates, folds, ensembles, and the settings that choose rows.

mod common;

use std::ops::ControlFlow;

use common::{assert_close, compile, file, map, noise, spaced, table, train, value};
use ml_oracle::{Doubt, Fit, Model, Scores, Table, Training};
use rand::SeedableRng;
use rand_pcg::Pcg64;

/// A noisy wave whose last ten rows are raised by `shift` and moved along by it.
fn wave(shift: f64) -> Table {
    let (x, random) =
        (map(&spaced(0.0, 59.0, 60), |row| row * 0.37 % 3.0), &mut Pcg64::seed_from_u64(0));
    let (mut y, mut x) = (map(&x, |x| (2.0 * x).sin() + 0.05 * noise(random)), x);
    y[50..].iter_mut().chain(&mut x[50..]).for_each(|value| *value += shift);
    table([("x", x), ("y", y), ("n", spaced(0.0, 59.0, 60))])
}

fn rmse(metrics: &[ml_oracle::Metric]) -> f64 {
    let Scores::Numbers { rmse: Some(rmse), .. } = metrics[0].scores else { panic!("{metrics:?}") };
    rmse
}

const NETWORKS: &str = "input x, n; learn f(x) = choose(dense(1), dense(choose(2, 5), tanh) |> dense(1), gp(se())); output y = f(x);";

#[test]
fn neither_threads_nor_test_rows_change_a_fit() {
    for settings in [
        "test = n >= 50; starts = 2;",
        "test = n >= 50; folds = 3; ensemble = 3;",
        "split = (0.6, 0.2, 0.2); shuffle = false; goal = rmse(y) < 0;",
    ] {
        let model = compile(&format!("{NETWORKS} train {{ {settings} }}"));
        let fit = |threads: usize, shift: f64| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| model.train(&wave(shift)).unwrap())
        };
        let (alone, together, moved) = (fit(1, 0.0), fit(3, 0.0), fit(2, 40.0));
        assert_eq!(alone.to_bytes(), together.to_bytes());
        assert_eq!((&alone.parameters, &alone.picks), (&moved.parameters, &moved.picks));
        assert_eq!(
            alone.predict(&wave(0.0)).unwrap().columns,
            moved.predict(&wave(0.0)).unwrap().columns
        );
        assert!(
            alone.summary.candidates.len() == 4
                && rmse(&alone.summary.test) < 0.1
                && rmse(&moved.summary.test) > 10.0
        );

        let loaded = model.with_fit(Fit::from_bytes(&alone.to_bytes(), "fit").unwrap()).unwrap();
        assert_eq!(
            loaded.predict(&wave(0.0)).unwrap().columns,
            alone.predict(&wave(0.0)).unwrap().columns
        );
    }
}

#[test]
fn test_rows_in_the_middle_of_a_simulation_are_not_read() {
    let source =
        "time t; state c; learn r(c) = dense(3, tanh) |> dense(1); der(c) = -r(c); output c;
        train { test = t < 1 || t > 3 && t < 4; split = none; }";
    let fits = [0.0, 9.0].map(|shift| {
        let t = spaced(0.0, 6.0, 31);
        let c =
            map(&t, |t| (-0.5 * t).exp() + if t < 1.0 || t > 3.0 && t < 4.0 { shift } else { 0.0 });
        train(source, &table([("t", t), ("c", c)]))
    });
    assert_eq!(fits[0].parameters, fits[1].parameters);
    assert_close(rmse(&fits[1].summary.test), 9.0, 0.01);
}

#[test]
fn leaving_one_out_gives_its_closed_form() {
    // For a mean, each held-out error is n / (n - 1) times the plain one.
    let trained = train(
        "param a = 0; input x; output y = a + 0 * x; train { folds = 99; }",
        &file("x,y\n0,1\n0,2\n0,4\n0,9\n"),
    );
    assert_close(value(&trained.parameters, "a"), 4.0, 1e-9);
    assert_close(rmse(&trained.summary.validation), rmse(&trained.summary.train) * 4.0 / 3.0, 1e-9);
    assert_eq!(trained.summary.folds, 4);
}

#[test]
fn many_starts_do_not_make_folds_find_a_pattern_in_noise() {
    let random = &mut Pcg64::seed_from_u64(2);
    let [a, b, y] = [(); 3].map(|()| (0..30).map(|_| noise(random)).collect());
    let source = "input a, b; learn f(a, b) = dense(4, tanh) |> dense(1); output y = f(a, b);
        train { folds = 15; starts = 6; goal = r2(y) > 0.3; }";
    assert!(train(source, &table([("a", a), ("b", b), ("y", y)])).summary.missed_goal.is_some());
}

#[test]
fn an_interrupted_search_keeps_its_best_so_far() {
    for settings in ["starts = 50;", "folds = 20;", "ensemble = 50;"] {
        let mut calls = 0;
        let stop = Training::new().observe(|_| {
            calls += 1;
            if calls > 150 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let trained = compile(&format!("input x; learn f(x) = dense(5, tanh) |> dense(1); output y = f(x); train {{ {settings} }}")).train_with(&wave(0.0), stop)
            .unwrap();
        assert!(trained.summary.interrupted && rmse(&trained.summary.train) < 0.1, "{settings}");
    }
}

#[test]
fn a_candidate_that_fails_is_listed_and_loses() {
    let trained =
        train("param a = 1; input x; output y = a * choose(log(x - 9), x, x^2);", &wave(0.0));
    let failures: Vec<bool> =
        trained.summary.candidates.iter().map(|it| it.failure.is_some()).collect();
    assert_eq!(failures, [true, false, false]);
}

#[test]
fn rows_reads_a_file_as_if_it_had_no_others() {
    let source = "param k = 1; time t; input skip; state c = first(c); der(c) = -k * c; output c;";
    let whole = train(
        &format!("{source} train {{ rows = skip == 0; }}"),
        &file("t,skip,c\n0,1,9\n1,0,2\n2,1,7\n3,0,0.5\n"),
    );
    assert_close(value(&whole.parameters, "k"), 2f64.ln(), 1e-6);
    assert_close(
        whole.predict(&file("t,c\n0,4\n1,\n")).unwrap().numbers("c").unwrap()[1],
        2.0,
        1e-6,
    );
    let counting =
        compile("param k = 1; input u; output y = k * lag(u, 1); train { rows = u < 5; }");
    assert!(
        counting
            .train(&file("u,y\n1,1\n9,1\n2,9\n"))
            .unwrap_err()
            .message
            .contains("counts rows as time")
    );
}

#[test]
fn what_is_frozen_stays_through_every_start() {
    let source =
        "param a = 1; input x; learn f(x) = dense(4, tanh) |> dense(1); output y = a * f(x);";
    let first = train(source, &wave(0.0));
    let model = compile(&format!("{source} train {{ freeze = f; starts = 3; ensemble = 2; }}"));
    assert!(model.train(&wave(0.0)).unwrap_err().message.contains("frozen"));
    let second = model.train_with(&wave(1.0), Training::new().init(first.clone())).unwrap();
    assert!(
        first.parameters.0[1..] == second.parameters.0[1..]
            && first.parameters["a"] != second.parameters["a"]
    );
    let held = train(
        "param a = 3; param b = 0; input x; output y = a * x + b; train { freeze = (a); starts = 4; }",
        &wave(0.0),
    );
    assert_eq!(
        (value(&held.parameters, "a"), held.summary.estimates[0].std_error),
        (3.0, Err(Doubt::Frozen))
    );
}

ml_oracle::oracle! {
    model Power;
    const power = choose(1, 2, 3);
    param a = 1;
    input x;
    output y = a * x^power;
}

#[test]
fn generated_code_searches_too() {
    let (x, mut model) = (spaced(0.0, 2.0, 20), Power::new());
    model.settings_mut().folds = Some(4);
    let trained = model.train(&table([("y", map(&x, |x| 3.0 * x * x)), ("x", x)])).unwrap();
    assert_close(trained.parameters().a, 3.0, 1e-9);
    assert_eq!((&trained.picks[..], trained.summary.folds), (&[1][..], 4));
    let loaded = Power::new().with_fit(trained.into_fit()).unwrap();
    assert_close(loaded.predict(&file("x\n5\n")).unwrap().numbers("y").unwrap()[0], 75.0, 1e-9);
}

#[test]
fn candidates_cannot_differ_in_their_rows() {
    for setting in ["rows = x <= n", "test = far", "missing = n"] {
        let model = format!(
            "const n = choose(40, 20); param k = 1; input x; let far = x > n; output y = k * x; train {{ {setting}; }}"
        );
        assert!(
            ml_oracle::compile(&model).unwrap_err().to_string().contains("same rows"),
            "{setting}"
        );
    }
}
