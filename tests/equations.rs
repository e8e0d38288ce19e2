//! Implicit equations, against closed forms and finite differences.

mod common;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use common::*;
use ml_oracle::{Executable, Model, Table};
use oracle_abi::{Call, Code, FunctionId, Functions};
use rand::{RngExt, SeedableRng};

/// The column `y` that a model without parameters predicts for these inputs.
fn solve(equations: &str, xs: &[f64]) -> Result<Vec<f64>, String> {
    let data = table([("x", xs.to_vec()), ("y", vec![1.0; xs.len()])]);
    let trained =
        compile(&format!("input x; {equations}")).train(&data).map_err(|why| why.to_string())?;
    Ok(trained.predict(&data).unwrap().numbers("y").unwrap().to_vec())
}

#[test]
fn roots_are_found_from_poor_guesses() {
    type Case = (&'static str, &'static [f64], fn(f64) -> f64);
    let cases: [Case; 14] = [
        ("20; equation atan(y) = x", &[-1.5, 0.0, 0.3], f64::tan),
        ("1; equation exp(y) = x", &[1e-200, 1e-9, 1e9, 1e200], f64::ln),
        ("600; equation exp(y) = x", &[1e-3, 2.0], f64::ln),
        ("1; equation log(y) = x", &[-60.0, -5.0, 0.0, 80.0], f64::exp),
        ("1; equation y^3 = x", &[0.0, -8.0, 1e-30, 1e30], f64::cbrt),
        ("0; equation y^3 = x", &[0.0, 5.0, -1e-6], f64::cbrt),
        ("1 in [0, inf]; equation y^2 = x", &[0.0, 1e-40, 3.0], f64::sqrt),
        ("0 in [0, inf]; equation sqrt(y) = x", &[0.0, 1e-7, 40.0], |x| x * x),
        ("1; equation 1 / y = x", &[-1e3, -0.01, 1e-5, 1e8], f64::recip),
        ("1; equation y / (1 + y) = x", &[0.999, 2.0, -3.0], |x| x / (1.0 - x)),
        ("30; equation tanh(y) = x", &[0.5, -0.99], f64::atanh),
        ("0.5 in [0, 1]; equation y * (2 - y) = x", &[0.0, 1e-12, 0.9], |x| {
            x / (1.0 + (1.0 - x).sqrt())
        }),
        ("5; equation sign(y) * sqrt(abs(y)) = x", &[0.0, -2.0, 1e-4], |x| x * x.abs()),
        ("-3; equation max(y, 0) + x = 4", &[1.0, 3.5], |x| 4.0 - x),
    ];
    for (text, xs, root) in cases {
        let found = solve(&format!("output y; unknown y = {text};"), xs)
            .unwrap_or_else(|why| panic!("{text}: {why}"));
        for (&x, found) in xs.iter().zip(found) {
            assert!((found - root(x)).abs() <= 1e-12 * root(x).abs(), "{text} at {x}: {found}");
        }
    }
}

#[test]
fn a_pole_or_a_jump_is_no_root() {
    for text in ["1 / (y - 2) = 0 * x", "y + sign(y) = x / 2", "y^2 + x = 0", "exp(y) = -x"] {
        let why = solve(&format!("output y; unknown y = 1; equation {text};"), &[1.0]).unwrap_err();
        assert!(why.contains("no solution was found for `y`"), "{text}: {why}");
    }
    let singular = "unknown y; unknown b; equation 0.1 * y + 0.3 * b = x; equation 0.7 * y + 2.1 * b = 1; output y;";
    let at_pole = "unknown y = 0.999999999 in [0, 1]; equation 1 / (1 - y) = -x; output y;";
    let asymptotes = [
        "unknown y = 1; equation y / (1 + y) = x; output y;",
        "unknown y = 1; equation exp(-y) = x - 1; output y;",
    ];
    for text in asymptotes.into_iter().chain([singular, at_pole]) {
        assert!(solve(text, &[1.0]).unwrap_err().contains("no solution"), "{text}");
    }
    // Rachford and Rice's equation, with a pole just past the bound.
    let flash = "unknown y in [0, 1]; equation 0.9 * 2 / (1 + 2 * y) + 0.1 * (x - 1) / (1 + y * (x - 1)) = 0; output y;";
    assert_close(solve(flash, &[1e-9]).unwrap()[0], 0.85, 1e-8);
    let hidden = solve(
        "unknown z = 1; equation z^2 = x; output y = if z > 1 { 1 } else { 0 };",
        &[4.0, -4.0],
    );
    assert!(hidden.unwrap_err().contains("`z`"));
}

/// From the collection of Moré, Garbow and Hillstrom, and a weak acid far from its guess.
#[test]
fn hard_systems_are_solved() {
    let cases = [
        (
            "unknown y = -1.2; unknown b = 1; equation 10 * (b - y^2) = 0; equation x - y = 1e-9 * (b - 1);",
            1.0,
        ),
        (
            "unknown y = 0; unknown b = 1; equation 1e4 * y * b = x; equation exp(-y) + exp(-b) = 1.0001;",
            1.098159e-5,
        ),
        (
            "unknown y = 0.5; unknown b = -2; equation y + ((5 - b) * b - 2) * b = 13 * x; equation y + ((b + 1) * b - 14) * b = 29;",
            5.0,
        ),
        ("unknown y = 0; unknown b = 0; equation y * b = 4 * x; equation y^3 = 2 * b^2;", 2.0),
        (
            "unknown y = 1 in [0, inf]; unknown b = 1 in [0, inf]; equation y * b = 1e-14; equation y + x = b;",
            1e-14,
        ),
    ];
    for (text, root) in cases {
        let found = solve(&format!("output y; {text}"), &[1.0])
            .unwrap_or_else(|why| panic!("{text}: {why}"));
        assert_close(found[0], root, 1e-6);
    }
}

/// Random equilibria of two binding steps have one positive solution, which must satisfy them.
#[test]
fn random_equilibria_hold() {
    let random = &mut rand_pcg::Pcg64::seed_from_u64(0);
    let mut column = |decades: f64| {
        (0..400).map(|_| 10f64.powf(random.random_range(-decades..decades))).collect::<Vec<_>>()
    };
    let columns = [
        ("k1", column(6.0)),
        ("k2", column(6.0)),
        ("metal", column(3.0)),
        ("ligand", column(3.0)),
        ("m", column(1.0)),
    ];
    let source = "input k1, k2, metal, ligand; output m; output l; output ml; output ml2; minimize sse(m);
        unknown m = metal in [0, inf]; unknown l = ligand in [0, inf]; unknown ml = 0 in [0, inf]; unknown ml2 = 0 in [0, inf];
        equation ml = k1 * m * l; equation ml2 = k2 * ml * l; equation metal = m + ml + ml2; equation ligand = l + ml + 2 * ml2;";
    let data = table(columns.clone());
    let found = train(source, &data).predict(&data).unwrap();
    for row in 0..400 {
        let [m, l, ml, ml2] = ["m", "l", "ml", "ml2"].map(|name| found.numbers(name).unwrap()[row]);
        let sides = [ml / (m * l), ml2 / (ml * l), m + ml + ml2, l + ml + 2.0 * ml2];
        sides
            .into_iter()
            .zip(&columns)
            .for_each(|(side, (_, given))| assert_close(side, given[row], 1e-9));
    }
}

/// With `z^2 = k x`, `z'' = -sqrt(k) / (4 x^1.5)`.
#[test]
fn derivatives_of_roots_nest() {
    let blocks = [
        "unknown z = 1 in [0, inf]; equation z^2 = k * x;",
        "unknown z = 1 in [0, inf]; unknown w = 1; equation z * w = k * x; equation w^3 = z^3;",
        "unknown v[2] = 1; equation v * [v[1], 1] = [k * x, v[0]]; let z = v[0];",
    ];
    for block in blocks {
        let source = format!(
            "param k = 3; input x; {block} minimize sum(diff(diff(z, x), x) + diff(z, x = 4));"
        );
        let found = evaluate(&source, &table([("x", vec![0.5, 2.0])]));
        let factor = -(0.5f64.powf(-1.5) + 2f64.powf(-1.5)) / 4.0 + 0.5;
        assert_close(found.objective, factor * 3f64.sqrt(), 1e-7);
        assert_close(value(&found.gradient, "k"), factor * 0.5 / 3f64.sqrt(), 1e-7);
    }
}

#[test]
fn roots_of_parameters_and_linear_blocks_have_gradients() {
    let source =
        "param k = 4; param c = 2 per experiment; input x; unknown z = 1; unknown a; unknown b;
        equation z^2 = k; equation a + c * b = z * x; equation a - b = 1; minimize sum(b);";
    let found = evaluate(source, &table([("x", vec![1.0, 2.0])]));
    assert_close(found.objective, (6.0 - 2.0) / 3.0, 1e-12);
    assert_close(value(&found.gradient, "k"), 0.25, 1e-7);
    assert_close(value(&found.gradient, "c"), -4.0 / 9.0, 1e-7);
}

#[test]
fn inner_variables_are_observed_through_their_equations() {
    let source = "param a = 1; param b = 1; input x; let r = a * x; let s = b * x^2;
        output total = r + s; output ratio = exp(r - s); minimize sse(r) + mean(observed(s));";
    let data = file("x,total,ratio\n1,5,1\n2,3,\n3,4,1\n");
    let found = evaluate(source, &data);
    assert_close(found.objective, 1.5f64.powi(2) + 1.0 + 2.25, 1e-12);
    assert_close(value(&found.gradient, "a"), -3.0 + 6.0, 1e-12);
    let why = compile(source).evaluate(&file("x,total,ratio\n1,5,1\n2,3,-1\n"), None).unwrap_err();
    assert!(why.message.contains("line 3") && why.message.contains("observed("), "{why}");
}

struct Counting {
    inner: Arc<dyn Functions<f64>>,
    calls: Vec<AtomicUsize>,
}

impl Functions<f64> for Counting {
    fn call(&self, function: FunctionId, call: Call<'_, f64>) {
        self.calls[function.0].fetch_add(1, Ordering::Relaxed);
        self.inner.call(function, call);
    }
}

#[test]
fn sequential_equations_are_solved_once() {
    let searches = |epochs: usize, gain: &str| {
        let source = format!(
            "param k = 1; input a; unknown z = 1; equation z^3 + z = {gain} * a; learn f(z) = dense(3, tanh) |> dense(1);
             let label = f(z); output y = label + exp(label); minimize mse(label);
             train {{ split = none; optimizer = adam(epochs = {epochs}); }}"
        );
        let (compiled, bodies) =
            (compile(&source), oracle_dsl::compile(&source, &Default::default()).unwrap().bodies);
        let Code::F64(inner) = compiled.code().clone() else { panic!("it is in f64") };
        let counting = Arc::new(Counting {
            inner,
            calls: bodies.iter().map(|_| AtomicUsize::new(0)).collect(),
        });
        let counted = Executable::new(
            compiled.description().clone(),
            Code::F64(counting.clone()),
            source,
            Vec::new(),
        );
        counted.train(&table([("a", spaced(0.0, 3.0, 50)), ("y", spaced(1.0, 4.0, 50))])).unwrap();
        let searches = |body: &[_]| {
            body.iter().any(|it| matches!(it, oracle_dsl::loops::Instruction::Repeat { .. }))
        };
        let calls = bodies.iter().zip(&counting.calls).filter(|(body, _)| searches(body));
        calls.map(|(_, calls)| calls.load(Ordering::Relaxed)).sum::<usize>()
    };
    assert_eq!(searches(300, "2"), searches(1, "2"));
    assert!(searches(300, "k") >= searches(1, "k") + 299);
}

/// A tank at steady state, with a rate constant of `unit / (1 + c)`.
#[test]
fn a_network_in_an_equation_trains_in_any_units() {
    for unit in [1e-7, 1.0, 1e6] {
        let outlet = spaced(0.2, 3.0, 40);
        let stay: Vec<f64> = (0..40).map(|row| (1.0 + f64::from(row % 3)) / unit).collect();
        let feed =
            outlet.iter().zip(&stay).map(|(c, stay)| c + stay * unit * c / (1.0 + c)).collect();
        let source = "input stay, feed; unknown c = feed in [0, inf]; learn k(c) = dense(6, tanh) |> dense(1);
            equation feed - c = stay * k(c) * c; output c; train { split = none; }";
        let trained = train(source, &table([("stay", stay), ("feed", feed), ("c", outlet)]));
        let found = trained.predict_function("k", &table([("c", vec![1.0])])).unwrap();
        assert_close(found.numbers("k").unwrap()[0], 0.5 * unit, 1e-2);
    }
}

#[test]
fn an_unknown_may_stand_inside_the_network_alone() {
    let speeds = spaced(0.5, 3.0, 40);
    let data = table([("dp", map(&speeds, |v| 1e4 * v * v)), ("v", speeds)]);
    let source = "input dp; unknown v = 1 in [0, inf]; learn f(v) = dense(4, tanh) |> dense(1); equation dp = f(v); output v; train { split = none; }";
    assert!(train(source, &data).summary.objective < 1e-5);
}

#[test]
fn a_branch_that_ends_is_an_error() {
    let source = "time t; state x = -3; unknown z = -2; equation z^3 - 3 * z = x; der(x) = 2 + 0.1 * z; output z;";
    let why = compile(source).evaluate(&file("t,z\n0,0\n5,0\n"), None).unwrap_err();
    assert!(why.message.contains("`z` at t = 2.7"), "{why}");
}

/// `x' = -k sqrt(x)`, with the root as an unknown.
#[test]
fn an_algebraic_variable_follows_the_state() {
    for (runs, solver) in [(1, ""), (5, "solver = stiff();"), (5, "solver = rk4(50);")] {
        let source = format!(
            "param k = 0.5; time t; state x = 4; unknown q = 3 in [0, inf]; equation q^2 = x; der(x) = -k * q;
             output q; minimize sum(q); train {{ experiment = \"run\"; {solver} }}"
        );
        let rows: String = (0..runs).map(|run| format!("{run},0\n{run},1\n{run},3\n")).collect();
        let found = evaluate(&source, &file(format!("run,t\n{rows}")));
        assert_close(found.objective, f64::from(runs) * (6.0 - 1.0), 1e-6);
        assert_close(value(&found.gradient, "k"), f64::from(runs) * -2.0, 1e-5);
    }
}

/// The guess leads to another root at the end, but the simulation has followed this one.
#[test]
fn a_simulation_stays_on_its_branch() {
    let source = "time t; state x = 0; der(x) = 1 + 0.1 * z; unknown z = 0.1; equation sin(z - x) = 0; output z;";
    let data: Table = table([("t", spaced(0.0, 8.0, 17)), ("z", vec![0.0; 17])]);
    assert_close(
        train(source, &data).predict(&data).unwrap().numbers("z").unwrap()[16],
        10.0 * 0.8f64.exp_m1(),
        1e-6,
    );
}

#[test]
fn a_lost_root_names_the_experiment_the_time_and_the_unknown() {
    let source = "time t; state x = 1; unknown q = 1 in [0, inf]; equation q^2 = x; der(x) = -1 + 0.1 * q; output x;
        train { experiment = \"run\"; }";
    let why =
        compile(source).evaluate(&file("run,t,x\nB7,0,1\nB7,5,1\n"), None).unwrap_err().message;
    assert!(why.contains("`B7`") && why.contains("t = 1.07") && why.contains("`q`"), "{why}");
}
