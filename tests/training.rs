//! Training against closed forms.

mod common;

use common::*;
use ml_oracle::{Doubt, Fit, Model, Scores, Table, Training};
use rand::SeedableRng;
use rand_pcg::Pcg64;

const LINE: &str = "param a = 0; param b = 1; input x; output y = a + b * x;";

fn noisy_line(rows: usize) -> (Vec<f64>, Vec<f64>) {
    let (x, random) = (spaced(1.0, 5.0, rows), &mut Pcg64::seed_from_u64(1));
    let y = map(&x, |x| 2.0 - 0.7 * x + 0.3 * noise(random));
    (x, y)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The slope, the sum of squares of `x` around its mean, and that of the residuals.
fn regression(x: &[f64], y: &[f64]) -> [f64; 3] {
    let product = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).map(|(u, v)| (u - mean(a)) * (v - mean(b))).sum::<f64>()
    };
    [
        product(x, y) / product(x, x),
        product(x, x),
        product(y, y) - product(x, y).powi(2) / product(x, x),
    ]
}

fn std_error(fit: &Fit, name: &str) -> Result<f64, Doubt> {
    fit.summary.estimates.iter().find(|estimate| estimate.parameter == name).unwrap().std_error
}

fn rmse(metrics: &[ml_oracle::Metric]) -> f64 {
    let Scores::Numbers { rmse, .. } = metrics[0].scores else { panic!("not a number") };
    rmse.unwrap()
}

#[test]
fn every_optimiser_finds_the_regression_line() {
    let (x, y) = noisy_line(40);
    let ([slope, ..], data) = (regression(&x, &y), table([("x", x), ("y", y)]));
    let optimisers = [
        ("least_squares()", 1e-10),
        ("lbfgs()", 1e-6),
        ("sgd(rate = 0.05, epochs = 3000)", 1e-8),
        ("adam(rate = 0.1, final_rate = 1e-5, epochs = 1000, batch = 16)", 1e-2),
        ("adam(epochs = 3) |> lbfgs(2) |> least_squares()", 1e-10),
    ];
    for (optimiser, tolerance) in optimisers {
        let fit =
            train(&format!("{LINE} minimize mse(y); train {{ optimizer = {optimiser}; }}"), &data);
        assert_close(value(&fit.parameters, "b"), slope, tolerance);
    }
}

#[test]
fn adam_follows_its_definition() {
    let (mut k, mut mean, mut square) = (3.0f64, 0.0, 0.0);
    for step in 1..=300 {
        let slope = 2.0 * (k - 1.0);
        (mean, square) = (0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope);
        k -= 0.01 * (mean / (1.0 - 0.9f64.powi(step)))
            / ((square / (1.0 - 0.999f64.powi(step))).sqrt() + 1e-8);
    }
    let fit = train(
        "param k = 3; output y = k; minimize mse(y); train { optimizer = adam(rate = 0.01, epochs = 300); }",
        &table([("y", vec![1.0])]),
    );
    assert_close(value(&fit.parameters, "k"), k, 1e-12);
}

#[test]
fn no_optimiser_leaves_the_bounds() {
    // Past either bound the model is NaN.
    let model = "param a = 0.5 in [0, 1]; param b = 0.5 in [0, 1]; param c = 0; output y = c + 0 * (a^1.5 + (1 - b)^1.5);
                 minimize sse(y) + (a + 1)^2 + (b - 2)^2 + (c - a - b)^2;";
    for optimiser in [
        "least_squares()",
        "lbfgs()",
        "adam(rate = 0.05, epochs = 500)",
        "sgd(rate = 0.1, epochs = 200)",
    ] {
        let fit = train(
            &format!("{model} train {{ optimizer = {optimiser}; }}"),
            &table([("y", vec![2.0])]),
        );
        assert_eq!(
            [value(&fit.parameters, "a"), value(&fit.parameters, "b")],
            [0.0, 1.0],
            "{optimiser}"
        );
        assert_close(value(&fit.parameters, "c"), 1.5, 1e-6);
        assert_eq!(std_error(&fit, "a"), Err(Doubt::OnBound));
    }
}

#[test]
fn a_step_on_which_the_model_fails_is_shortened() {
    for optimiser in [
        "least_squares()",
        "lbfgs()",
        "sgd(rate = 0.3, epochs = 3) |> lbfgs()",
        "adam(rate = 5, epochs = 1) |> lbfgs()",
    ] {
        let fit = train(
            &format!(
                "param k = 1; output y = log(k); minimize sse(y); train {{ optimizer = {optimiser}; }}"
            ),
            &table([("y", vec![-6.0])]),
        );
        assert_close(value(&fit.parameters, "k"), (-6f64).exp(), 1e-6);
    }
}

#[test]
fn standard_errors_match_their_formulas() {
    let (x, y) = noisy_line(30);
    let ([_, spread, residual], data) = (regression(&x, &y), table([("x", x), ("y", y)]));
    for objective in ["minimize sse(y);", "minimize 3 * mse(y);", ""] {
        assert_close(
            std_error(&train(&format!("{LINE} {objective}"), &data), "b").unwrap(),
            (residual / 28.0 / spread).sqrt(),
            1e-8,
        );
    }
    let fit = train(&format!("{LINE} param sd = 1 in [0, inf]; minimize nll(y, sd);"), &data);
    let deviation = (residual / 30.0).sqrt();
    assert_close(value(&fit.parameters, "sd"), deviation, 1e-6);
    assert_close(std_error(&fit, "b").unwrap(), deviation / spread.sqrt(), 1e-5);
    assert_close(std_error(&fit, "sd").unwrap(), deviation / 60f64.sqrt(), 1e-5);

    let fit =
        train("param a = 1; param b = 2; param c = 0; input x; output y = a * b * x + c;", &data);
    assert_eq!([std_error(&fit, "a"), std_error(&fit, "b")], [Err(Doubt::Undetermined); 2]);
    assert!(std_error(&fit, "c").is_ok());
    assert_eq!(
        std_error(&train(&format!("{LINE} minimize mae(y);"), &data), "b"),
        Err(Doubt::OtherObjective)
    );
}

#[test]
fn a_share_of_classes_has_the_binomial_error() {
    let fit = train(
        "param logit = 0; output class ok = logit;",
        &table([("ok", (0..40).map(|row| f64::from(row < 30)).collect())]),
    );
    assert_close(value(&fit.parameters, "logit"), 3f64.ln(), 1e-7);
    assert_close(std_error(&fit, "logit").unwrap(), (1.0f64 / 30.0 + 1.0 / 10.0).sqrt(), 1e-5);
}

#[test]
fn thousands_of_groups_are_eliminated_exactly() {
    let (groups, random) = (3000, &mut Pcg64::seed_from_u64(2));
    let x: Vec<f64> = (0..3 * groups).map(|row| (row % 3) as f64 - 1.0).collect();
    let y: Vec<f64> =
        x.iter().enumerate().map(|(row, x)| (row / 3) as f64 + 2.0 * x + noise(random)).collect();
    let data = table([
        ("g", (0..3 * groups).map(|row| (row / 3) as f64).collect()),
        ("x", x.clone()),
        ("y", y.clone()),
    ]);
    let fit = train(
        "param a = 0 per \"g\"; param b = 1; input x; output y = a + exp(b) * x; minimize sse(y);",
        &data,
    );
    let slope = x.iter().zip(&y).map(|(x, y)| x * y).sum::<f64>() / (2 * groups) as f64;
    assert_close(value(&fit.parameters, "b").exp(), slope, 1e-9);
    assert_close(fit.parameters.get("a").unwrap().numbers[7], mean(&y[21..24]), 1e-8);
    let variance = fit.summary.objective / (2 * groups - 1) as f64;
    assert_close(std_error(&fit, "a").unwrap(), (variance / 3.0).sqrt(), 1e-8);
    assert_close(
        std_error(&fit, "b").unwrap(),
        (variance / (2 * groups) as f64).sqrt() / slope,
        1e-8,
    );
}

#[test]
fn a_penalty_on_groups_sums_over_them() {
    let data = file("g,y\na,1\na,3\nb,8\n");
    let fit = train("param c = 0 per \"g\"; output y = c; minimize sse(y) + l2(c);", &data);
    fit.parameters
        .get("c")
        .unwrap()
        .numbers
        .iter()
        .zip([4.0 / 3.0, 4.0])
        .for_each(|(&found, expected)| assert_close(found, expected, 1e-9));
}

#[test]
fn penalties_act_on_the_standardised_network() {
    let (x, y) = noisy_line(30);
    let ([slope, ..], centre) = (regression(&x, &y), mean(&x));
    let deviation = mean(&map(&y, |value| (value - mean(&y)).powi(2)));
    let model = compile(
        "input x; learn f(x) = dense(1); output y = f(x); minimize mse(y) + 2 * l2(f); train { split = none; }",
    );
    let fit = model.train(&table([("x", x), ("y", y)])).unwrap();
    let found = fit.predict_function("f", &table([("x", vec![centre, centre + 1.0])])).unwrap();
    let f = found.numbers("f").unwrap();
    assert_close(f[1] - f[0], slope * deviation / (deviation + 2.0), 1e-8);
}

#[test]
fn a_hybrid_model_trains_alike_in_any_units() {
    let errors = [(1.0, 1.0), (1e-6, 3600.0), (1e5, 1e-3)].map(|(amount, duration): (f64, f64)| {
        let t = spaced(0.0, 8.0, 40);
        let data = table([("x", map(&t, |t| amount / (1.0 + 9.0 * (-t).exp()))), ("t", map(&t, |t| t * duration))]);
        let fit = train("time t; state x = first(x); learn f(x) = dense(4, tanh) |> dense(1); der(x) = f(x) * x; output x; train { split = none; }", &data);
        rmse(&fit.summary.train) / amount
    });
    assert!(errors.iter().all(|&error| error < 1e-4), "{errors:?}");
}

const NETWORK: &str = "input x; learn f(x) = dense(24, tanh) |> dense(1); output y = f(x);";

#[test]
fn validation_stops_a_network_at_its_best_step() {
    let (x, y) = noisy_line(40);
    let (mut losses, model) = (Vec::new(), compile(&format!("{NETWORK} minimize mse(y);")));
    let observer = &mut |progress: &ml_oracle::Progress| {
        losses.extend(progress.validation);
        std::ops::ControlFlow::Continue(())
    };
    let fit =
        model.train_with(&table([("x", x), ("y", y)]), Training::new().observe(observer)).unwrap();
    let best = losses.iter().copied().fold(f64::INFINITY, f64::min);
    assert!(losses[losses.len() - 1] > best && losses.len() < 100);
    assert_close(rmse(&fit.summary.validation).powi(2), best, 1e-10);
}

#[test]
fn test_rows_reach_no_weight() {
    let (x, y) = noisy_line(40);
    let source = format!("{NETWORK} train {{ split = (0.6, 0.15, 0.25); shuffle = false; }}");
    let [first, second] = [0.0, 100.0].map(|shift| {
        let shifted = |values: &[f64]| {
            values
                .iter()
                .enumerate()
                .map(|(row, value)| if row < 30 { *value } else { value + shift })
                .collect()
        };
        train(&source, &table([("x", shifted(&x)), ("y", shifted(&y))]))
    });
    assert_eq!(first.parameters, second.parameters);
    assert!(rmse(&second.summary.test) > 50.0);
}

#[test]
fn the_default_split_depends_on_the_experiments() {
    let rows = |experiments: usize| {
        let column =
            |cell: fn(usize) -> usize| (0..20 * experiments).map(|row| cell(row) as f64).collect();
        let data = table([("run", column(|row| row / 20)), ("x", column(|row| row % 20))]);
        let model = "state x = 0; learn f(x) = dense(1); next(x) = x + f(x); output x; train { experiment = \"run\"; optimizer = adam(epochs = 0); }";
        let summary = train(model, &data).into_fit().summary;
        [summary.train, summary.validation, summary.test]
            .map(|metrics| metrics.first().map_or(0, |metric| metric.rows))
    };
    assert_eq!([1, 3, 5, 10].map(rows), [[14, 3, 3], [60, 0, 0], [80, 20, 0], [120, 40, 40]]);
}

#[test]
fn an_unseen_experiment_warms_up_or_takes_the_mean() {
    let (data, test): (Table, Table) =
        (file("run,y\na,1\na,1\nb,3\nb,3\n"), file("run,y\nc,7\nc,8\nc,8\n"));
    let score = |settings: &str| {
        let model = compile(&format!(
            "param c = 0 per experiment; output y = c; train {{ experiment = \"run\"; {settings} }}"
        ));
        let metrics =
            model.train_with(&data, Training::new().test(&test)).unwrap().into_fit().summary.test;
        (metrics[0].rows, (1e6 * rmse(&metrics)).round() / 1e6)
    };
    assert_eq!([score("warmup = 1;"), score("washout = 1;")], [(2, 1.0), (2, 6.0)]);
}

#[test]
fn further_starts_escape_a_local_minimum() {
    let x = spaced(0.0, 6.0, 60);
    let data = table([("y", map(&x, |x| (6.1 * x).sin())), ("x", x)]);
    let found = |starts| {
        value(&train(&format!("param w = 1 in [0.5, 8]; input x; output y = sin(w * x); train {{ starts = {starts}; }}"), &data).parameters, "w")
    };
    assert!(found(1) < 2.0);
    assert_close(found(40), 6.1, 1e-9);
}

#[test]
fn a_row_with_a_negative_weight_does_not_stop_the_default() {
    let data = table([("w", vec![3.0, -1.0]), ("y", vec![1.0, 2.0])]);
    assert_close(
        value(
            &train(
                "param c = 0; input w; output y = c; minimize sum(w * (y - observed(y))^2);",
                &data,
            )
            .parameters,
            "c",
        ),
        0.5,
        1e-7,
    );
}
