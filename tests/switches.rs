//! Switches, bounds on states and checkpoints, against closed forms and finite differences.

mod common;

use common::*;
use ml_oracle::{Init, Model, Optimizer, Table};

const SOLVERS: [&str; 3] = ["", "solver = stiff();", "solver = rk4(200);"];

/// Checks the sum of `x` at `end`, and its slope in `p`, for each solver and in one lane and many.
#[track_caller]
fn check(equations: &str, end: f64, expected: [f64; 2]) {
    check_within(equations, end, expected, 1e-4);
}

#[track_caller]
fn check_within(equations: &str, end: f64, expected: [f64; 2], tolerance: f64) {
    for (solver, runs) in SOLVERS.into_iter().flat_map(|solver| [(solver, 1), (solver, 5)]) {
        let source = format!(
            "time t; {equations} output x; minimize sse(x); train {{ experiment = \"run\"; {solver} }}"
        );
        let rows: String = (0..runs).map(|run| format!("{run},0,\n{run},{end},-1\n")).collect();
        let found = evaluate(&source, &file(format!("run,t,x\n{rows}")));
        let x = (found.objective / f64::from(runs)).sqrt() - 1.0;
        let slope = value(&found.gradient, "p") / f64::from(runs) / (2.0 * (x + 1.0));
        let is_close = |found: f64, expected: f64| {
            (found - expected).abs() < tolerance * expected.abs().max(0.1)
        };
        assert!(
            is_close(x, expected[0]) && is_close(slope, expected[1]),
            "{x} and {slope}, not {expected:?}, in {runs} runs of {source}"
        );
    }
}

#[test]
fn a_threshold_on_a_state_moves_with_its_parameter() {
    check("param p = 2; state x = 0; der(x) = if x < p { 1 } else { 3 };", 5.0, [11.0, -2.0]);
    // It decays until it is 1, at ln(p).
    check(
        "param p = 3; state x = p; der(x) = if x > 1 { -x } else { -0.1 };",
        4.0,
        [0.6 + 0.1 * 3f64.ln(), 0.1 / 3.0],
    );
    check("param p = 2; state x = -1; der(x) = p + sign(x);", 3.0, [6.0, 5.0]);
}

#[test]
fn moments_in_time_move_with_their_parameters() {
    check(
        "param p = 1; state x = 0; der(x) = if t > p && t < 1.01 * p { 100 } else { 0 };",
        50.0,
        [1.0, 1.0],
    );
    check(
        "param p = 0.01; state x = 0; der(x) = if abs(t - 37) < p { 100 } else { 0 };",
        50.0,
        [2.0, 200.0],
    );
    check(
        "param p = 1; param q = 1; state x = 0; der(x) = (t > q) + 2 * (t > p);",
        3.0,
        [6.0, -2.0],
    );
    check("param p = 0; state x = 0; der(x) = if t > p { 1 } else { 0 };", 3.0, [3.0, -1.0]);
    check("param p = 0; state x = 0; der(x) = if t < p { 0 } else { 1 };", 3.0, [3.0, -1.0]);
    let width = 2.0 * 2f64.ln().sqrt();
    check(
        "param p = 1; state x = 0; der(x) = p * (exp(-(t - 60 * p)^2) > 0.5);",
        100.0,
        [width, width],
    );
    // A clock that is a state, through forty periods.
    let turns =
        "param p = 0.5; state age = 0; state x = 0; der(age) = 1; der(x) = sin(2 * pi * age) > p;";
    check(turns, 40.0, [40.0 / 3.0, -40.0 / std::f64::consts::PI / 0.75f64.sqrt()]);
    // Ten whole periods and a quarter.
    let end = 20.5 * std::f64::consts::PI;
    check(
        "param p = 1; state x = 0; der(x) = if sin(p * t) > 0 { 1 } else { 0 };",
        end,
        [end * 10.5 / 20.5, end * 10.0 / 20.5],
    );
}

#[test]
fn a_branch_may_be_nan_beyond_its_flip() {
    // The slope of the root is infinite at the flip, which costs some accuracy.
    let over_weir = 2.0 * (1.0 - 2f64.ln());
    let falls =
        "param p = 1; state x = 2; der(x) = if x > 1 { -p * (1 + sqrt(x - 1)) } else { -1 };";
    check_within(falls, 1.0, [over_weir, -over_weir], 1e-2);
    let rises = "param p = 1; state x = 1 - p; der(x) = if x > 1 { 1 + sqrt(x - 1) } else { 1 };";
    check_within(rises, 1.0 + over_weir, [2.0, -2.0], 1e-2);
}

#[test]
fn a_condition_may_depend_on_another() {
    let source = "param p = 2; state x = 0; let gear = if x > p { 2 } else { 1 }; der(x) = if gear * x > 3 { 5 } else { 1 };";
    check(source, 3.0, [7.0, -4.0]);
}

#[test]
fn a_state_rests_on_its_bound_and_leaves_it() {
    let both = "param p = 1; state s = 3 in [0, inf]; state x = 0; der(s) = -p; der(x) = s;";
    check(both, 10.0, [4.5, -4.5]);
    check(
        "param p = 4; state x = 1 in [0, 2]; der(x) = if t < p { 1 } else { -1 };",
        5.0,
        [1.0, 1.0],
    );
    check("param p = 2; state x = 0 in [0, inf]; der(x) = t - p;", 5.0, [4.5, -3.0]);
    // It has never been pushed outwards, so it still passes derivatives on.
    check(
        "param p = 0; state b = 0 in [0, inf]; state x = 0; der(b) = p; der(x) = b;",
        2.0,
        [0.0, 2.0],
    );
    // Whatever `K`, all the substrate turns into biomass.
    for k in ["1e-2", "1e-6", "1e-12"] {
        let monod = format!(
            "param p = 0.5; state s = 10 in [0, inf]; state x = 0.1; der(x) = s / ({k} + s) * x; der(s) = -s / ({k} + s) * x / p;"
        );
        check(&monod, 20.0, [5.1, 10.0]);
    }
}

/// Each day it is let go for 2.4 hours, and is back on its bound before the next.
#[test]
fn brief_releases_from_a_bound_are_all_seen() {
    let source = "time t; state x = 0 in [0, inf]; state y = 0; der(x) = sin(2 * pi * t / 24) - 0.95; der(y) = x; output y;";
    let data = table([("t", vec![0.0, 24.0, 384.0]), ("y", vec![0.0; 3])]);
    let found = train(source, &data).predict(&data).unwrap();
    let y = found.numbers("y").unwrap();
    assert!(y[1] > 0.1);
    assert_close(y[2], 16.0 * y[1], 1e-5);
}

#[test]
fn starts_jumps_and_steps_keep_within_the_bounds() {
    let data = file("u,x\n-5,-0.2\n9,0\n-0.5,0\n0,0\n");
    let found = train("input u; state x = first(x) in [0, 1]; next(x) = x + u; output x;", &data)
        .predict(&data)
        .unwrap();
    assert_eq!(found.numbers("x").unwrap(), [0.0, 0.0, 1.0, 0.5]);
}

#[test]
fn chatter_is_an_error_unless_the_rate_is_continuous() {
    let data = file("t,x\n0,1\n5,0\n");
    for rate in ["if x > 0 { -1 } else { 1 }", "0.5 - sign(x)"] {
        let why = compile(&format!("time t; state x = 1; der(x) = {rate}; output x;"))
            .evaluate(&data, None)
            .unwrap_err();
        assert!(why.message.contains("`x` chatters"), "{why}");
    }
    let offset = "time t; state x = 10000; der(x) = if x > 9999 { -1 } else { 1 }; output x;";
    assert!(compile(offset).evaluate(&data, None).unwrap_err().message.contains("chatters"));
    for rate in ["-sign(x) * sqrt(abs(x))", "if x > 0 { -sqrt(x) } else { sqrt(-x) }"] {
        assert!(
            evaluate(
                &format!("time t; state x = 1; der(x) = {rate}; output x; minimize sse(x);"),
                &data
            )
            .objective
                < 1e-12
        );
    }
}

#[test]
fn least_squares_recovers_a_threshold() {
    let times = spaced(0.0, 6.0, 25);
    let xs = map(&times, |t| if t < 2.2 { t } else { 2.2 + 0.3 * (t - 2.2) });
    let source = "param top = 1; param slow = 1.5; time t; state x = 0; der(x) = if x < top { 1 } else { slow }; output x;";
    let fit = train(source, &table([("t", times), ("x", xs)]));
    assert_close(value(&fit.parameters, "top"), 2.2, 1e-6);
    assert_close(value(&fit.parameters, "slow"), 0.3, 1e-6);
}

/// The network makes each step take kilobytes, so that these records need several segments.
#[test]
fn derivatives_across_checkpoints_are_right() {
    for solver in ["solver = rk4(3);", ""] {
        let source = |k: f64| {
            format!(
            "param k = {k}; time t; input u; state x = 1; state unused[60] = 0; learn f(x) = dense(2, tanh) |> dense(1);
             der(unused) = 0; der(x) = u - k * x + 0.01 * f(x) + if x > 0.5 {{ -0.1 }} else {{ 0 }}; output x; minimize sse(x);
             train {{ split = none; scaling = none; {solver} }}"
        )
        };
        let times = spaced(0.0, 3000.0, 6001);
        let inputs = map(&times, |t| if (t / 10.0).floor() % 2.0 == 0.0 { 1.0 } else { -1.0 });
        let data: Table = table([("t", times), ("x", map(&inputs, |u| 0.7 * u)), ("u", inputs)]);
        let [below, at, above] = [1.0 - 1e-3, 1.0, 1.0 + 1e-3].map(|k| evaluate(&source(k), &data));
        assert_close(value(&at.gradient, "k"), (above.objective - below.objective) / 2e-3, 1e-4);

        // Least squares reads the segments forwards, and must end where the gradient is 0.
        let mut model = compile(&source(1.0).replace("0.01 * f(x) +", ""));
        model.settings_mut().optimizer = vec![Optimizer::LeastSquares { iterations: Some(8) }];
        let best = Init::from(model.train(&data).unwrap());
        let slope = value(&model.evaluate(&data, Some(&best)).unwrap().gradient, "k");
        assert!(slope.abs() < 1e-3 * value(&at.gradient, "k").abs(), "{slope}");
    }
}

/// From `k = 1` on the switch chatters, but in one training run alone. All runs pull that way.
#[test]
fn a_descent_ends_short_of_where_the_model_fails() {
    let rows: String =
        (0..8).map(|run| format!("{run},0,0,{}\n{run},9,0.5,\n", 1 + run.min(1))).collect();
    let fit = train(
        "param k = 0.9; time t; input edge; learn f(v) = dense(1); state x = 0; state z = 0; der(z) = 1e-9 * f(x);
         der(x) = if x > 0.5 { edge - k } else { 1 }; output x;
         train { experiment = \"run\"; shuffle = false; optimizer = adam(rate = 0.03); }",
        &file(format!("run,t,x,edge\n{rows}")),
    );
    assert_close(value(&fit.parameters, "k"), 1.0, 0.05);
}

#[test]
fn the_slope_of_a_kink_is_a_switch() {
    // From `s = p` on, `x` grows at 1, or falls at 1 before.
    let clock = "param p = 1; state s = 0; der(s) = 1; state x = 0;";
    check(&format!("{clock} der(x) = diff(relu(s - p), s);"), 3.0, [2.0, -1.0]);
    check(&format!("{clock} der(x) = diff(abs(s - p), s);"), 3.0, [1.0, -2.0]);
    check(&format!("{clock} der(x) = diff(total(relu([s - p, s - 2 * p])), s);"), 3.0, [3.0, -3.0]);
}
