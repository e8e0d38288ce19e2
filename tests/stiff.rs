//! Stiff equations, against published values, closed forms and the explicit solver.

#[path = "common/columns.rs"]
mod columns;
mod common;
#[allow(dead_code)]
#[path = "common/programs.rs"]
mod programs;

use common::*;
use ml_oracle::{Model, Table};
use rand::SeedableRng;

const ROBERTSON: &str = "time t; state a = 1; state b = 0; state c = 0; output a, b, c;
    der(a) = -k1 * a + k3 * b * c; der(b) = k1 * a - k3 * b * c - k2 * b^2; der(c) = k2 * b^2;
    const k2 = 3e7;";

/// The values at t = 40 are those in Hairer and Wanner's test of this problem.
#[test]
fn robertsons_kinetics_reach_their_published_values() {
    let data = file("t,a,b,c\n0,1,0,0\n40,1,0,0\n4e5,1,0,0\n");
    for solver in ["", "solver = stiff();"] {
        let source = format!("{ROBERTSON} const k1 = 0.04; const k3 = 1e4; train {{ {solver} }}");
        let found = train(&source, &data).predict(&data).unwrap();
        for (state, expected) in [("a", 0.7158270687), ("b", 9.185534765e-6), ("c", 0.2841637457)] {
            assert_close(found.numbers(state).unwrap()[1], expected, 1e-5);
        }
    }
}

#[test]
fn the_first_step_of_a_very_long_record_is_checked() {
    let source =
        ROBERTSON.replace("b = 0;", "b = 0 in [0, 1];") + "const k1 = 0.04; const k3 = 1e4;";
    let data = file("t,a,b,c\n0,1,0,0\n0.4,1,0,0\n40,1,0,0\n4e10,1,0,0\n");
    assert_close(
        train(&source, &data).predict(&data).unwrap().numbers("a").unwrap()[2],
        0.7158270687,
        1e-5,
    );
}

#[test]
fn stiff_rates_are_recovered_by_default() {
    let times: Vec<f64> =
        [0.0].into_iter().chain((0..12).map(|row| 0.1 * 3f64.powi(row))).collect();
    let blank = table([
        ("t", times.clone()),
        ("a", vec![0.0; 13]),
        ("b", vec![0.0; 13]),
        ("c", vec![0.0; 13]),
    ]);
    let truth = train(&format!("{ROBERTSON} const k1 = 0.04; const k3 = 1e4;"), &blank)
        .predict(&blank)
        .unwrap();
    let column = |name| (name, truth.numbers(name).unwrap().to_vec());
    let data = table([("t", times), column("a"), column("b"), column("c")]);
    let fit = train(
        &format!("{ROBERTSON} param k1 = 0.1 in [0, inf]; param k3 = 1e3 in [0, inf];"),
        &data,
    );
    assert_close(value(&fit.parameters, "k1"), 0.04, 1e-4);
    assert_close(value(&fit.parameters, "k3"), 1e4, 1e-4);
}

/// `x` follows `slow` at once: `x = g * fast / (fast - k) * exp(-k t)`.
#[test]
fn the_gradient_across_a_change_of_solver_matches_the_closed_form() {
    let source = "param k = 0.5; param g = 2; const fast = 1e6; time t; input u; state slow = 1; state x = 0;
                  der(slow) = -k * u * slow; der(x) = fast * (g * slow - x); output x; minimize sum(x);
                  train { experiment = \"run\"; }";
    for runs in [1, 5] {
        let rows = |value: fn(f64, f64) -> f64| {
            (0..2 * runs).map(|row| value(f64::from(row / 2), f64::from(row % 2))).collect()
        };
        let data = table([
            ("run", rows(|run, _| run)),
            ("t", rows(|_, row| 3.0 * row)),
            ("u", rows(|run, _| 1.0 / (1.0 + run))),
        ]);
        let decays = (0..runs).map(|run| 1.0 / f64::from(1 + run)).map(|u| (u, (-1.5 * u).exp()));
        let gradient = evaluate(source, &data).gradient;
        assert_close(value(&gradient, "g"), decays.clone().map(|(_, decay)| decay).sum(), 1e-5);
        assert_close(value(&gradient, "k"), decays.map(|(u, decay)| -6.0 * u * decay).sum(), 1e-5);
    }
}

#[test]
fn random_models_have_the_explicit_solvers_gradient() {
    for seed in 0..6 {
        let lengths = &[4, 1, 3, 5][..if seed < 3 { 1 } else { 4 }];
        let data = Table::from_columns(columns::columns(
            &mut rand_pcg::Pcg64::seed_from_u64(seed),
            lengths,
        ))
        .unwrap();
        let [explicit, stiff] = ["explicit", "stiff"].map(|solver| {
            let settings = format!("experiment = \"run\"; scaling = none; solver = {solver}(rtol = 1e-10, atol = 1e-10);");
            compile(&format!("{}train {{ {settings} }}", programs::dynamic_model(seed))).evaluate(&data, None).unwrap()
        });
        assert_close(stiff.objective, explicit.objective, 1e-8);
        for ((name, own), (_, other)) in stiff.gradient.0.iter().zip(&explicit.gradient.0) {
            for (own, other) in own.numbers.iter().zip(&other.numbers) {
                assert!((own - other).abs() < 1e-6 * (1.0 + other.abs()), "{name}: {own}, {other}");
            }
        }
    }
}

/// Between rows this dense, explicit steps are affordable, and lie at the edge of their stability.
#[test]
fn derivatives_stay_bounded_at_the_edge_of_stability() {
    for (end, rows) in [(10.0, 1001), (1.0, 101), (3.0, 700)] {
        let data = table([("t", spaced(0.0, end, rows))]);
        let slopes = |solver: &str| {
            let source = format!(
                "{ROBERTSON} param k1 = 0.04; param k3 = 1e4; minimize sum(a); train {{ {solver} }}"
            );
            let gradient = evaluate(&source, &data).gradient;
            ["k1", "k3"].map(|name| value(&gradient, name))
        };
        let expected = slopes("solver = stiff(rtol = 1e-11);");
        for found in ["", "solver = explicit();"].map(slopes) {
            (0..2).for_each(|place| assert_close(found[place], expected[place], 1e-3));
        }
    }
}

#[test]
fn stiffness_that_f32_cannot_resolve_is_an_error() {
    let source = format!(
        "{ROBERTSON} param k1 = 0.04; const k3 = 1e4; minimize sum(a); train {{ precision = f32; }}"
    );
    let refusal = compile(&source).evaluate(&table([("t", vec![0.0, 1e8])]), None).unwrap_err();
    assert!(refusal.message.contains("too stiff for `f32`"), "{refusal}");
}
