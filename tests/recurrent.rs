//! Recurrent networks, against their formulas, finite differences, and their own controller.

mod common;

use common::*;
use ml_oracle::{Init, Model, Table};

fn records() -> Table {
    let runs = [5, 1, 7, 4]
        .into_iter()
        .enumerate()
        .flat_map(|(run, rows)| (0..rows).map(move |row| [run as f64, f64::from(row)]));
    let (run, t): (Vec<f64>, Vec<f64>) = runs.map(|[run, row]| (run, row)).unzip();
    let u: Vec<f64> = run.iter().zip(&t).map(|(run, t)| (1.3 * t + run).sin()).collect();
    table([("y", map(&u, |u| 0.5 * u * u)), ("run", run), ("t", t), ("u", u)])
}

const MODELS: [&str; 4] = [
    "learn f(u) = rnn(3, relu) |> gru(2) |> dense(1); output y = f(u);",
    "param c = 0.3 per experiment; learn f(u) = dense(2, tanh) |> lstm(3) |> dense(1); output y = f(c * u) - f(u);",
    "learn f(u) = lstm(2); learn g(v) = gru(1); output y = g(f(u)) + u;",
    "time t; state y = 0.2; learn f(u, y) = gru(3) |> dense(1); der(y) = f(u, y) - y + (t > 1.5); jump(y) = 0.1 * f(u, y); output y;",
];

fn source(model: &str, optimizer: &str) -> String {
    format!(
        "input u; {model} train {{ experiment = \"run\"; split = none; solver = rk4(2); optimizer = {optimizer}; }}"
    )
}

#[test]
fn cells_of_one_unit_follow_their_formulas() {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    for (layer, gates) in [("rnn", 1), ("gru", 3), ("lstm", 4)] {
        let [of_input, of_state, biases] =
            [[0.5, -0.3, 0.8, 0.2], [0.1, 0.7, -0.6, 0.4], [0.2, 0.1, -0.1, 0.3]];
        let matrix = |row: [f64; 4]| {
            format!("{:?}", row[..gates].iter().map(|&weight| [weight]).collect::<Vec<_>>())
        };
        let init = format!(
            r#"{{"f.0.weight_ih": {}, "f.0.weight_hh": {}, "f.0.bias_ih": {:?}, "f.0.bias_hh": {:?}}}"#,
            matrix(of_input),
            matrix(of_state),
            vec![0.0; gates],
            &biases[..gates]
        );
        let (mut h, mut c, mut sum) = (0.0, 0.0, 0.0);
        for u in [1.0, -2.0, 0.5] {
            let (fresh, old) =
                (|gate: usize| of_input[gate] * u, |gate: usize| of_state[gate] * h + biases[gate]);
            let gate = |place| sigmoid(fresh(place) + old(place));
            c = gate(1) * c + gate(0) * f64::tanh(fresh(2) + old(2));
            h = match layer {
                "rnn" => f64::tanh(fresh(0) + old(0)),
                "gru" => (1.0 - gate(1)) * f64::tanh(fresh(2) + gate(0) * old(2)) + gate(1) * h,
                _ => gate(3) * c.tanh(),
            };
            sum += h;
        }
        let model = compile(&format!(
            "input u; learn f(u) = {layer}(1); minimize sum(f(u)); train {{ scaling = none; }}"
        ));
        assert_close(
            model
                .evaluate(&file("u\n1\n-2\n0.5\n"), Some(&Init::from_json(&init).unwrap()))
                .unwrap()
                .objective,
            sum,
            1e-13,
        );
    }
}

#[test]
fn gradients_match_differences() {
    for model in MODELS {
        let (compiled, data) = (compile(&source(model, "adam(epochs = 3)")), records());
        let fit = compiled.train(&data).unwrap().into_fit();
        let at = |fit| compiled.evaluate(&data, Some(&Init::from(fit))).unwrap();
        for (place, (name, slopes)) in at(fit.clone()).gradient.0.iter().enumerate() {
            let [below, above] = [-1e-6, 1e-6].map(|step| {
                let mut moved = fit.clone();
                moved.parameters.0[place].1.numbers.iter_mut().for_each(|value| *value += step);
                at(moved).objective
            });
            let slope: f64 = slopes.numbers.iter().sum();
            assert!(
                (slope - (above - below) / 2e-6).abs() < 1e-7 * (1.0 + slope.abs()),
                "{name} in {model}"
            );
        }
    }
}

#[test]
fn least_squares_ends_where_the_gradient_vanishes() {
    let (compiled, data) = (
        compile(&(source(MODELS[3], "least_squares(300)") + "minimize sse(y) + l2(f);")),
        records(),
    );
    let fit = compiled.train(&data).unwrap();
    let gradient = compiled.evaluate(&data, Some(&fit.into())).unwrap().gradient;
    assert!(
        gradient.0.iter().flat_map(|(_, slopes)| &slopes.numbers).all(|slope| slope.abs() < 1e-3),
        "{gradient:?}"
    );
}

#[test]
fn a_controller_steps_through_the_same_outputs() {
    for model in MODELS {
        let trained = train(&source(model, "adam(epochs = 3)"), &records());
        let expected = trained.predict(&records()).unwrap();
        let groups = if model.contains("per") { &[("run", "0")][..] } else { &[] };
        let mut predictor = trained.predictor_for(groups).unwrap();
        let inputs = |t: f64| [t, (1.3 * t).sin()][usize::from(!model.contains("time"))..].to_vec();
        let mut state = predictor.start(&inputs(0.0), &[0.0]).unwrap().to_vec();
        for (row, &expected) in (0..5).zip(expected.numbers("y").unwrap()) {
            assert_close(
                predictor.observe(&state, &inputs(row.into())).unwrap()[0],
                expected,
                1e-10,
            );
            predictor.step(&mut state, &inputs(row.into()), 1.0).unwrap();
        }
    }
}
