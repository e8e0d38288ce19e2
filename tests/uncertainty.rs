//! Intervals, profiles and correlations, against closed forms and repeated experiments.

mod common;

use common::{assert_close, compile, file, map, noise, spaced, table, train};
use ml_oracle::{Model, Predictions, Table};
use rand::SeedableRng;
use rand_pcg::Pcg64;

const LINE: &str = "param a = 0; param b = 0; input x; output y = a + b * x;";
/// Student's t for 95% at three degrees of freedom, from tables.
const STUDENT: f64 = 3.182_446_305;

fn five_points() -> Table {
    file("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n")
}

#[test]
fn a_line_has_the_intervals_of_the_textbook() {
    // The slope is 0.8 and the intercept 0.6. The residual variance is 1.2, and x has a mean of 3 and squares of 10.
    let trained = train(LINE, &five_points());
    let found = trained.predict_interval(&file("x\n7\n"), 0.95).unwrap();
    assert_close(
        found.numbers("y_high").unwrap()[0],
        6.2 + STUDENT * (1.2f64 * (0.2 + 1.6)).sqrt(),
        1e-6,
    );
    assert_close(trained.summary.correlations[0].value, -3.0 / 11f64.sqrt(), 1e-9);
    let slope = &trained.profile(&five_points(), 0.95).unwrap()[1];
    assert_close(slope.low.unwrap(), 0.8 - STUDENT * 0.12f64.sqrt(), 1e-3);
    assert_close(slope.high.unwrap(), 0.8 + STUDENT * 0.12f64.sqrt(), 1e-4);
    assert!(
        trained
            .profile(&file("x,y\n1,1\n2,3\n3,2\n4,5\n5,9\n"), 0.95)
            .unwrap_err()
            .message
            .contains("not the data")
    );
}

#[test]
fn a_profile_follows_a_change_of_variables_and_may_be_open() {
    let trained =
        train("param a = 0; param k = 0; input x; output y = a + exp(k) * x;", &five_points());
    let logarithm = &trained.profile(&five_points(), 0.95).unwrap()[1];
    assert_close(logarithm.high.unwrap(), (0.8 + STUDENT * 0.12f64.sqrt()).ln(), 1e-4);
    assert_eq!(logarithm.low, None);

    let counts = file("x,y\n1,3\n1,5\n");
    let rate =
        &train("param r = 1 in [0, inf]; input x; output y = r * x; minimize poisson(y);", &counts)
            .profile(&counts, 0.95)
            .unwrap()[0];
    for end in [rate.low, rate.high].map(Option::unwrap) {
        assert_close(2.0 * (2.0 * (end - 4.0) - 8.0 * (end / 4.0).ln()), 3.841_458_8, 1e-3);
    }
}

#[test]
fn what_the_data_cannot_separate_is_named_and_still_predicts() {
    let trained = train(
        "param a = 1; param b = 2; param c = 0; input x; output y = c + a * b * x;",
        &five_points(),
    );
    assert_eq!(trained.summary.inseparable, [["a", "b"]]);
    let found = trained.predict_interval(&file("x\n7\n"), 0.95).unwrap();
    // A value too many costs a degree of freedom.
    assert_close(
        found.numbers("y_high").unwrap()[0],
        6.2 + 4.302_652_73 * (1.8f64 * 1.8).sqrt(),
        1e-3,
    );
}

fn covers(found: &Predictions, name: &str, row: usize, truth: f64) -> bool {
    let [low, high] =
        ["low", "high"].map(|end| found.numbers(&format!("{name}_{end}")).unwrap()[row]);
    (low..=high).contains(&truth)
}

/// How often, of 200 times, each interval holds the truth.
fn coverage<const N: usize>(
    what: &str,
    mut experiment: impl FnMut(&mut Pcg64) -> [bool; N],
) -> [usize; N] {
    let found = (0..200).map(|seed| experiment(&mut Pcg64::seed_from_u64(seed)));
    let counts = found.fold([0; N], |counts, held| {
        std::array::from_fn(|place| counts[place] + usize::from(held[place]))
    });
    println!("{what}: {counts:?} of 200");
    counts
}

const SERIES: &str =
    "param k1 = 1 in [0, inf]; param k2 = 0.1 in [0, inf]; time t; state A = 1; state B = 0;
    der(A) = -k1 * A; der(B) = k1 * A - k2 * B; output B;";

fn intermediate(t: f64) -> f64 {
    0.7 / (0.2 - 0.7) * ((-0.7 * t).exp() - (-0.2 * t).exp())
}

fn series(random: &mut Pcg64) -> Table {
    let t = spaced(0.0, 12.0, 25);
    table([("B", map(&t, |t| intermediate(t) + 0.02 * noise(random))), ("t", t)])
}

#[test]
fn intervals_of_a_mechanistic_model_cover_the_truth() {
    let (model, later) = (compile(SERIES), file("t\n0\n2\n20\n"));
    let counts = coverage("errors, profiles and predictions", |random| {
        let data = series(random);
        let trained = model.train(&data).unwrap();
        let (found, profiles) = (
            trained.predict_interval(&later, 0.95).unwrap(),
            trained.profile(&data, 0.95).unwrap(),
        );
        let by_error = |place: usize, truth: f64| {
            let estimate = &trained.summary.estimates[place];
            (estimate.value - truth).abs()
                <= trained.summary.reach(0.95) * estimate.std_error.unwrap()
        };
        let by_profile = |place: usize, truth: f64| {
            (profiles[place].low.unwrap()..=profiles[place].high.unwrap()).contains(&truth)
        };
        [
            by_error(0, 0.7),
            by_error(1, 0.2),
            by_profile(0, 0.7),
            by_profile(1, 0.2),
            covers(&found, "B", 1, intermediate(2.0)),
            covers(&found, "B", 2, intermediate(20.0)),
        ]
    });
    assert!(counts.iter().all(|count| (180..=198).contains(count)), "{counts:?}");
}

#[test]
fn intervals_of_ensembles_and_networks_cover_the_truth() {
    let (model, later) =
        (compile(&format!("{SERIES} train {{ ensemble = 20; }}")), file("t\n0\n2\n20\n"));
    let mechanistic = coverage("a mechanistic ensemble", |random| {
        let found = model.train(&series(random)).unwrap().predict_interval(&later, 0.95).unwrap();
        [covers(&found, "B", 1, intermediate(2.0)), covers(&found, "B", 2, intermediate(20.0))]
    });
    let networks = ["", "ensemble = 10;"].map(|settings| {
        let model = compile(&format!("input x; learn f(x) = dense(3, tanh) |> dense(1); output y = f(x); train {{ {settings} }}"));
        coverage(&format!("a network, {settings}"), |random| {
            let x = spaced(0.0, 3.0, 60);
            let trained = model.train(&table([("y", map(&x, |x| x.sin() + 0.05 * noise(random))), ("x", x)])).unwrap();
            let found = trained.predict_interval(&file("x\n1\n2.5\n"), 0.95).unwrap();
            [covers(&found, "y", 0, 1f64.sin()), covers(&found, "y", 1, 2.5f64.sin())]
        })
    });
    assert!(
        networks.as_flattened().iter().chain(&mechanistic).all(|&count| count >= 170),
        "{mechanistic:?}, {networks:?}"
    );
}

#[test]
fn use_beyond_the_training_range_is_noted() {
    let trained = train(
        "input x; learn f(s) = dense(1); output y = f(2 * x); train { split = none; }",
        &five_points(),
    );
    assert_eq!(trained.predict(&five_points()).unwrap().notes, [""; 0]);
    let notes =
        [trained.predict(&file("x\n3\n8\n")), trained.predict_function("f", &file("s\n3\n16\n"))]
            .map(|found| found.unwrap().notes.concat());
    assert!(
        notes
            .iter()
            .all(|note| note.contains("from 2 to 10") && note.ends_with("as far as 16, in line 3")),
        "{notes:?}"
    );
}

#[test]
fn a_network_with_a_likelihood_has_standard_errors() {
    let (x, random) = (spaced(0.0, 3.0, 400), &mut Pcg64::seed_from_u64(1));
    let data = table([("y", map(&x, |x| x.sin() + 0.1 * noise(random))), ("x", x)]);
    let fit = train(
        "param sd = 1 in [0, inf]; input x; learn f(x) = dense(4, tanh) |> dense(1) where f(0) == 0;
         output y = f(x); minimize nll(y, sd); train { split = none; }",
        &data,
    );
    // A deviation that is estimated from `n` cells has the error `sd / sqrt(2 n)`.
    let sd = &fit.summary.estimates[0];
    assert_close(sd.value, 0.1, 0.1);
    assert_close(sd.std_error.unwrap(), sd.value / 800f64.sqrt(), 0.02);
    let found = fit.predict_interval(&table([("x", vec![1.5])]), 0.999).unwrap();
    let [low, high] = ["y_low", "y_high"].map(|end| found.numbers(end).unwrap()[0]);
    assert!((low..high).contains(&1.5f64.sin()) && high - low < 0.15, "{low} to {high}");
}

#[test]
fn least_squares_finds_the_maximum_of_a_likelihood() {
    let data = file("y\n1\n3\n2\n7\n2\n");
    for loss in ["poisson(y)", "binomial(y, 10)", "nll(y, sd)"] {
        let fit = train(
            &format!(
                "param m = 1 in [0.1, 9]; param sd = 1 in [0.1, 9]; output y = m; minimize {loss}; train {{ optimizer = least_squares(); }}"
            ),
            &data,
        );
        assert_close(common::value(&fit.parameters, "m"), 3.0, 1e-6);
        if loss.contains("sd") {
            assert_close(common::value(&fit.parameters, "sd"), 4.4f64.sqrt(), 1e-6);
        }
    }
}

#[test]
fn a_threshold_that_no_row_reaches_widens_no_interval() {
    let widths = ["", "+ if x > edge { 9 } else { 0 }"].map(|beyond| {
        let model = format!(
            "param edge = 5.1; param a = 0; param b = 0; input x; output y = a + b * x {beyond};"
        );
        let found = train(&model, &five_points()).predict_interval(&five_points(), 0.9).unwrap();
        found.numbers("y_high").unwrap()[4] - found.numbers("y").unwrap()[4]
    });
    assert_close(widths[1], widths[0], 1e-3);
}

#[test]
fn a_profile_refuses_a_binding_requirement_and_other_labels() {
    let profile =
        |more: &str| train(&format!("{LINE} {more}"), &five_points()).profile(&five_points(), 0.95);
    assert!(profile("require b >= 2;").unwrap_err().message.contains("`require`"));
    assert!(profile("require b >= -2;").is_ok());

    let data = |labels: [&str; 4]| {
        file(format!(
            "g,y\n{},1\n{},1.1\n{},2\n{},2.1\n",
            labels[0], labels[1], labels[2], labels[3]
        ))
    };
    let fit = train("param c = 0 per \"g\"; output y = c;", &data(["a", "a", "b", "b"]));
    assert!(
        fit.profile(&data(["a", "b", "a", "b"]), 0.95)
            .unwrap_err()
            .message
            .contains("not the data")
    );
}

#[test]
fn stopping_early_does_not_hold_back_a_named_parameter() {
    let (model, random) = (
        compile(
            "param b = 0; input x, u; learn f(x) = dense(4, tanh) |> dense(1); output y = f(x) + b * u;",
        ),
        &mut Pcg64::seed_from_u64(5),
    );
    let mut covers = || {
        let [x, u] = [(); 2].map(|()| Vec::from_iter((0..150).map(|_| noise(random))));
        let y = Vec::from_iter(u.iter().map(|u| 0.3 * u + noise(random)));
        let fit = model.train(&table([("x", x), ("u", u), ("y", y)])).unwrap();
        let b = &fit.summary.estimates[0];
        (b.value - 0.3).abs() < 1.96 * b.std_error.unwrap()
    };
    assert!((0..100).filter(|_| covers()).count() >= 89);
}
