//! The solvers against closed forms.

mod common;

use common::*;
use ml_oracle::{Model, Table};

/// A model's output `x` at these times.
fn simulate(model: &str, times: &[f64]) -> Vec<f64> {
    let (model, data) = (
        compile(&format!("time t; output x; minimize 0; {model}")),
        table([("t", times.to_vec())]),
    );
    let fit = model.train(&data).unwrap();
    fit.predict(&data).unwrap().numbers("x").unwrap().to_vec()
}

/// The solution is `exp(sin(t))`.
fn error_at_the_end(solver: &str) -> f64 {
    let x = simulate(
        &format!("state x = 1; der(x) = cos(t) * x; train {{ solver = {solver}; }}"),
        &[0.0, 3.0],
    );
    (x[1] - 3f64.sin().exp()).abs()
}

#[test]
fn rk4_converges_with_order_four() {
    let [coarse, fine] = [160, 320].map(|steps| error_at_the_end(&format!("rk4(steps = {steps})")));
    assert_close((coarse / fine).log2(), 4.0, 0.03);
}

#[test]
fn the_adaptive_method_converges_with_order_five() {
    // A tolerance that every step meets leaves one step for each row.
    let error = |rows: usize| {
        let x = simulate(
            "state x = 1; der(x) = cos(t) * x; train { solver = explicit(rtol = 1, atol = 1); }",
            &spaced(0.0, 12.0, rows + 1),
        );
        x.iter()
            .zip(spaced(0.0, 12.0, rows + 1))
            .map(|(x, t)| (x - t.sin().exp()).abs())
            .fold(0.0, f64::max)
    };
    assert_close((error(200) / error(400)).log2(), 5.0, 0.06);
}

#[test]
fn the_error_follows_the_tolerance() {
    for tolerance in [1e-5, 1e-8, 1e-11] {
        assert!(
            error_at_the_end(&format!("explicit(rtol = {tolerance:e}, atol = {tolerance:e})"))
                < 10.0 * tolerance
        );
    }
}

#[test]
fn interpolated_rows_have_the_gradient_of_the_closed_form() {
    let t = spaced(0.0, 5.0, 200);
    let data = table([("t", t.clone()), ("x", vec![0.5; 200])]);
    let [ode, closed] = ["state x = a; der(x) = -k * x; output x;", "output x = a * exp(-k * t);"]
        .map(|model| {
            evaluate(
                &format!("param k = 0.7; param a = 2; time t; {model} minimize sse(x);"),
                &data,
            )
        });
    for name in ["k", "a"] {
        assert_close(value(&ode.gradient, name), value(&closed.gradient, name), 1e-6);
    }
}

#[test]
fn default_tolerances_follow_each_state() {
    let x = simulate(
        "state hot = 1e5; state x = 1e-9; der(hot) = 1; der(x) = -3 * x;",
        &[0.0, 1.0, 2.0],
    );
    assert_close(x[2], 1e-9 * (-6f64).exp(), 1e-5);
}

#[test]
fn a_system_at_rest_has_the_right_gradient() {
    let data = table([("t", vec![0.0, 30.0, 60.0]), ("x", vec![1.0; 3])]);
    let gradient = |der: &str| {
        value(
            &evaluate(
                &format!(
                    "param g = 0; time t; state x = 0; der(x) = {der}; output x; minimize sse(x);"
                ),
                &data,
            )
            .gradient,
            "g",
        )
    };
    assert_close(gradient("g - 2 * x"), -2.0, 1e-4);
    assert_close(gradient("g * cos(t)"), -2.0 * (30f64.sin() + 60f64.sin()), 1e-4);
}

#[test]
fn a_long_chain_and_a_root_leave_zero() {
    let links: String = (1..30)
        .map(|link| format!("state c{link} = 0; der(c{link}) = c{} - c{link};", link - 1))
        .collect();
    let x = simulate(&format!("state c0 = 1; der(c0) = -c0; {links} let x = c29;"), &[0.0, 30.0]);
    assert_close(
        x[1],
        (1..30).map(|k| 30.0 / f64::from(k)).product::<f64>() * (-30f64).exp(),
        1e-5,
    );
    assert_close(simulate("state x = 0; der(x) = sqrt(t);", &[0.0, 4.0])[1], 16.0 / 3.0, 1e-6);
}

#[test]
fn the_solver_stops_where_a_condition_on_time_flips() {
    let cases = [
        ("t > 37 && t < 37.01", 0.01),
        ("abs(t - 61.3) < 0.002", 0.004),
        ("(t - 5)^2 <= 1e-6", 0.002),
        ("sin(pi * t) > 0", 50.0),
        ("t == 50", 0.0),
    ];
    for (condition, time) in cases {
        for solver in ["rk4(steps = 1)", "explicit()", "stiff()"] {
            let x = simulate(
                &format!(
                    "state x = 1; der(x) = if {condition} {{ 1 }} else {{ 0 }}; train {{ solver = {solver}; }}"
                ),
                &[0.0, 100.0],
            );
            assert_close(x[1], 1.0 + time, 1e-10);
        }
    }
    assert_close(simulate("state x = 0; der(x) = sign(t - 1);", &[0.0, 4.0])[1], 2.0, 1e-12);
}

#[test]
fn inputs_are_held_interpolated_or_dosed() {
    let data = file("t,held,ramp,dose\n0,1,0,\n1,,,5\n1,,,\n3,2,6,\n4,,,1\n");
    let model = compile(
        "time t; input held, ramp linear, dose; state a = 0; state b = 0; state c = 0; state d = 0;
         der(a) = held; der(b) = ramp; jump(c) = dose; der(d) = if ramp > 3 { 1 } else { 0 };
         output a, b, c, d; output before = lag(held, 1); minimize 0;",
    );
    let found = model.train(&data).unwrap().predict(&data).unwrap();
    let expected = [
        ("a", [0.0, 1.0, 1.0, 3.0, 5.0]),
        ("b", [0.0, 1.0, 1.0, 9.0, 15.0]),
        ("c", [0.0, 0.0, 5.0, 5.0, 5.0]),
        ("d", [0.0, 0.0, 0.0, 1.5, 2.5]),
        ("before", [1.0, 1.0, 1.0, 1.0, 2.0]),
    ];
    for (name, values) in expected {
        found
            .numbers(name)
            .unwrap()
            .iter()
            .zip(values)
            .for_each(|(&found, expected)| assert_close(found, expected, 1e-12));
    }
}

#[test]
fn a_parameter_may_change_within_an_experiment() {
    let t = spaced(0.0, 6.0, 13);
    let x = map(&t, |t| (-0.2 * t.min(3.0) - 0.9 * (t - 3.0).max(0.0)).exp());
    let data = table([("phase", map(&t, |t| f64::from(t >= 3.0))), ("t", t), ("x", x)]);
    let fit = train(
        "param k = 0.5 per \"phase\"; time t; state x = 1; der(x) = -k * x; output x;",
        &data,
    );
    fit.parameters
        .get("k")
        .unwrap()
        .numbers
        .iter()
        .zip([0.2, 0.9])
        .for_each(|(&k, truth)| assert_close(k, truth, 1e-5));
}

#[test]
fn a_tank_that_starts_empty_can_be_fitted() {
    let truth = "time t; state x = 0; der(x) = 1 - k * sqrt(x); output x;";
    let t = spaced(0.0, 5.0, 8);
    let x = simulate("state x = 0; der(x) = 1 - 0.6 * sqrt(x);", &t);
    let fit = train(
        &format!("param k = 0.3; {truth} train {{ optimizer = least_squares(); }}"),
        &table([("t", t), ("x", x)]),
    );
    assert_close(value(&fit.parameters, "k"), 0.6, 1e-5);
}

#[test]
fn a_failed_simulation_names_its_place() {
    let data: Table =
        file("run,t,x\ncalm,0,0.1\ncalm,1,0.1\nrunaway,0,1\nrunaway,0.5,2\nrunaway,2,3\n");
    let model = compile(
        "param k = 1; time t; state x = first(x); der(x) = k * x^2; output x; train { experiment = \"run\"; }",
    );
    let message = model.evaluate(&data, None).unwrap_err().message;
    assert!(
        message.contains("line 5")
            && message.contains("`runaway`")
            && message.contains("`x` at t = 1"),
        "{message}"
    );
}

/// Faster runs need more steps, so lanes finish at different times and change places.
#[test]
fn lanes_of_unlike_pace_have_their_own_gradients() {
    let rows: Vec<[f64; 2]> =
        (0..23).flat_map(|run| (0..4 + run % 5).map(move |t| [run, t].map(f64::from))).collect();
    let column =
        |cell: &dyn Fn(f64, f64) -> f64| Vec::from_iter(rows.iter().map(|&[run, t]| cell(run, t)));
    let pace = |run: f64| 1.0 + (run * 7.0) % 11.0;
    let data = table([
        ("run", column(&|run, _| run)),
        ("t", column(&|_, t| t)),
        ("w", column(&|run, _| pace(run))),
        ("u", column(&|_, t| (t / 2.0).floor())),
        ("x", column(&|_, _| 0.0)),
    ]);
    let found = evaluate(
        "param k = 1 per experiment; time t; input w, u; state x = 0; state v = 1; state z = 0;
         der(x) = k * w * v; der(v) = -k * w * x; der(z) = u; output x; minimize sse(x);
         train { experiment = \"run\"; solver = explicit(rtol = 1e-9, atol = 1e-11); }",
        &data,
    );
    // Each run's part of the objective is the sum of `sin(k w t)²`.
    for (run, &slope) in (0..).map(f64::from).zip(&found.gradient["k"].numbers) {
        let angles = rows.iter().filter(|row| row[0] == run).map(|row| pace(run) * row[1]);
        let expected: f64 = angles.map(|angle| angle * (2.0 * angle).sin()).sum();
        assert!((slope - expected).abs() < 1e-4, "run {run}: {slope}, but {expected}");
    }
}

#[test]
fn the_logarithm_of_a_tiny_rate_finds_its_size() {
    let times = spaced(0.0, 10.0, 30);
    let data = table([("x", map(&times, |t| (-0.3 * t).exp())), ("t", times)]);
    for sign in [1.0, -1.0] {
        let model = &format!("time t; state x = 1; learn f(v) = dense(3, tanh) |> dense(1); let rate = exp({sign} * f(x));
        der(x) = -1e12 * rate * x; output x; train {{ split = none; }}");
        let found = train(model, &data).predict_function("f", &table([("v", vec![0.5])])).unwrap();
        assert_close((sign * found.numbers("f").unwrap()[0]).exp(), 3e-13, 1e-2);
    }
}
