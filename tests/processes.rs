//! Gaussian processes, against closed forms and finite differences.

mod common;

use std::f64::consts::TAU;

use common::*;
use ml_oracle::{Fit, Init, Model, Table};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Rows of `a`, `b`, a smooth `y` with noise, and its sign as `kind`.
fn sample(rows: usize) -> Table {
    let random = &mut Pcg64::seed_from_u64(1);
    let [a, b] =
        [(); 2].map(|()| (0..rows).map(|_| random.random_range(-2.0..2.0)).collect::<Vec<f64>>());
    let y: Vec<f64> =
        a.iter().zip(&b).map(|(a, b)| (1.5 * a).sin() + 0.3 * b + 0.1 * noise(random)).collect();
    let kind = map(&y, |y| f64::from(y + 0.5 * noise(random) > 0.0));
    table([("a", a), ("b", b), ("y", y), ("kind", kind), ("t", spaced(0.0, 3.0, rows))])
}

/// With one row, the posterior is the kernel times a number.
#[test]
fn one_row_has_the_closed_forms() {
    let source = "input x; learn f(x) = gp(se(length = 2, scale = 3), mean = 1, noise = 4);
        output y = f(x); output slope = diff(y, x); output doubled = 2 * y; output change = f(x) - f(0);";
    let trained = train(source, &file("x,y\n0,6\n"));
    assert_close(trained.summary.objective, 0.5 * (1.0 + (TAU * 25.0).ln()), 1e-14);
    let (found, k) = (trained.predict(&file("x\n1\n")).unwrap(), 9.0 * (-0.125f64).exp());
    let expected = [
        ("y", 1.0 + k / 5.0),
        ("y_std", (9.0 - k * k / 25.0).sqrt()),
        ("slope", -k / 20.0),
        ("slope_std", (2.25 - k * k / 400.0).sqrt()),
        ("doubled_std", 2.0 * (9.0 - k * k / 25.0).sqrt()),
        ("change_std", (18.0 - 2.0 * k - (k - 9.0).powi(2) / 25.0).sqrt()),
    ];
    for (name, expected) in expected {
        assert_close(found.numbers(name).unwrap()[0], expected, 1e-12);
    }
    let mut predictor = trained.predictor().unwrap();
    assert_close(
        predictor.output_jacobians(&[], &[1.0]).unwrap().by_inputs[0][0],
        -k / 20.0,
        1e-12,
    );
}

#[test]
fn matern_kernels_have_their_derivatives_at_a_training_input() {
    for (kernel, bend) in [("matern32", 3.0), ("matern52", 5.0 / 3.0), ("se", 1.0)] {
        let source = format!("input x; learn f(x) = gp({kernel}(length = 1, scale = 1), mean = 0, noise = 0);
            output y = f(x); output slope = diff(y, x); let bend = diff(slope, x); output curve = bend;");
        let data = file("x,y\n0.5,1\n");
        let found = train(&source, &data).predict(&data).unwrap();
        assert_eq!(found.numbers("slope").unwrap(), [0.0]);
        assert_close(found.numbers("curve").unwrap()[0], -bend, 1e-12);
        assert_close(found.numbers("slope_std").unwrap()[0], f64::sqrt(bend), 1e-12);
    }
}

#[test]
fn every_method_has_the_gradient_of_its_objective() {
    let kernels =
        "kernel mine(u, v) = exp(-norm(u - v) / w); param w = 1.3; param g = 0.7; input a, b;";
    let sum = "mine() * rq(p) + periodic(q) + linear() + matern52()";
    let models = [
        format!("learn f(p, q) = gp({sum}); output y = f(a, b);"),
        format!("learn f(p, q) = gp({sum}, mean = w * p, noise = 0.2 + (g * q)^2); output y = f(a, g * b + a);"),
        "learn n(x) = dense(3, tanh) |> dense(2); learn f(v) = gp(matern32()); output y = f(n([a, b]));".into(),
        format!("learn f(p, q) = gp({sum}, inducing = 9); output y = f(a, b);"),
        format!("learn f(p, q) = gp({sum}); output class kind = f(a, g * b);"),
        format!("learn f(p, q) = gp({sum}, inducing = 7); output y = g * f(a, b) + f(0, 0);"),
        "time t; state y = 0; learn f(p, q) = gp(se() + matern12(p), inducing = 6); der(y) = f(y, a) - y; output y;".into(),
    ];
    // More rows than one block of pairs has.
    for (model, data) in models.iter().zip([sample(230)].iter().cycle()) {
        let source = format!(
            "{kernels} {model} train {{ split = none; solver = rk4(1); optimizer = adam(rate = 0.01, epochs = 5); }}"
        );
        let compiled = compile(&source);
        let fit = compiled.train(data).unwrap().into_fit();
        let at = |fit: Fit| compiled.evaluate(data, Some(&Init::from(fit))).unwrap();
        for (place, (name, slopes)) in at(fit.clone()).gradient.0.iter().enumerate() {
            let [below, above] = [-1e-5, 1e-5].map(|step| {
                let mut moved = fit.clone();
                moved.parameters.0[place].1.numbers[0] += step;
                at(moved).objective
            });
            let (slope, difference) = (slopes.numbers[0], (above - below) / 2e-5);
            assert!(
                (slope - difference).abs() < 1e-5 * (1.0 + slope.abs()),
                "{name}: {slope}, but {difference}\n{source}"
            );
        }
    }
}

#[test]
fn a_sparse_process_with_enough_points_is_the_exact_one() {
    let data = sample(300);
    let [exact, sparse] = ["", ", inducing = 25"].map(|inducing| {
        let trained = train(&format!("input a; learn f(a) = gp(se(length = 1, scale = 1), mean = 0, noise = 0.4{inducing}); output y = f(a);"), &data);
        (trained.summary.objective, trained.predict(&file("a\n0.3\n")).unwrap())
    });
    assert_close(sparse.0, exact.0, 1e-5);
    for name in ["y", "y_std"] {
        assert_close(sparse.1.numbers(name).unwrap()[0], exact.1.numbers(name).unwrap()[0], 1e-4);
    }
}

#[test]
fn default_training_finds_the_noise_in_either_precision_and_a_fit_keeps_its_data() {
    for precision in ["f64", "f32"] {
        let (source, data) = (
            format!(
                "input a, b; learn f(a, b) = gp(se()); output y = f(a, b); train {{ precision = {precision}; }}"
            ),
            sample(150),
        );
        let trained = train(&source, &data);
        assert_close(value(&trained.parameters, "f.noise"), 0.1, 0.15);
        let opened =
            compile(&source).with_fit(Fit::from_bytes(&trained.to_bytes(), "it").unwrap()).unwrap();
        assert_eq!(opened.predict(&data).unwrap().columns, trained.predict(&data).unwrap().columns);
    }
}

#[test]
fn a_period_is_found_from_the_data() {
    let x = spaced(0.0, 40.0, 120);
    let data =
        table([("y", map(&x, |x| (TAU * x / 3.3).sin().exp() + 0.02 * (x * x).sin())), ("x", x)]);
    assert_close(
        value(
            &train("input x; learn f(x) = gp(periodic()); output y = f(x);", &data).parameters,
            "f.0.period",
        ),
        3.3,
        1e-3,
    );
}

#[test]
fn a_process_may_stand_in_an_equation_after_its_labels() {
    let source =
        "input x; learn f(x) = gp(se(length = 1, scale = 1), mean = 0, noise = 0); output y = f(x);
        unknown z = 0.5; equation f(z) = 0.5; output half = z + 0 * x;";
    let found = train(source, &file("x,y\n0,1\n0,1\n")).predict(&file("x\n0\n")).unwrap();
    assert_close(found.numbers("half").unwrap()[0], (2.0 * 2f64.ln()).sqrt(), 1e-12);
}

#[test]
fn what_cannot_be_factorised_says_why() {
    let fault = |kernel: &str, data: &Table| {
        let source = format!(
            "input a; kernel box(u, v) = abs(u - v) < 1; learn f(a) = gp({kernel}); output y = f(a);"
        );
        compile(&source).train(data).unwrap_err().to_string()
    };
    assert!(fault("box(), noise = 0.01", &sample(50)).contains("not positive definite"));
    let conflict = fault("se(), noise = 0", &file("a,y\n1,1\n2,1\n1,2\n"));
    assert!(conflict.contains("line 4") && conflict.contains("line 2"), "{conflict}");
    assert!(fault("se()", &sample(1_000_000)).contains("inducing"));

    let x = spaced(0.0, 1.0, 60);
    let smooth = train(
        "input x; learn f(x) = gp(se(length = 1, scale = 1), mean = 0, noise = 0); output y = f(x);",
        &table([("y", x.clone()), ("x", x)]),
    );
    assert!(smooth.summary.notes[0].contains("jitter"));
}

#[test]
fn measurements_that_an_evidence_cannot_use_are_not_lost_in_silence() {
    let model = compile("input x; learn f(x) = gp(se()); output a = f(x); output b = 2 * f(x);");
    assert!(
        model.train(&file("x,a,b\n0,1,\n1,2,\n2,,6\n")).unwrap_err().message.contains("line 4")
    );
}

#[test]
fn the_level_of_the_labels_changes_no_optimum() {
    let x = spaced(0.0, 6.0, 40);
    let [near, far] = [0.0, 1e6].map(|level| {
        train(
            "input x; learn f(x) = gp(se()); output y = f(x);",
            &table([
                ("y", map(&x, |x| level + x.sin() + 0.1 * (97.0 * x * x).sin())),
                ("x", x.clone()),
            ]),
        )
        .summary
        .objective
    });
    assert_close(far, near, 1e-5);
}
