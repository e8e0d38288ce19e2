//! Whatever `where` compiles must hold, for any weights and far outside the data.

mod common;

use common::{assert_close, compile, file, init, map, noise, spaced, table, train};
use ml_oracle::{Executable, Finding, Model, Table, Tensor, Trained, Training, Values};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

type Point = [f64; 2];

/// Each constraint of `f(a, b)`, and what it promises.
#[derive(Clone, Copy)]
enum Promise {
    Slope(usize, f64),
    /// Along which arguments, and with which sign.
    Curve([f64; 2], f64),
    Range(f64, f64),
    Period(usize, f64),
    Mirror(usize, f64),
    Definite(f64),
    Lipschitz(f64),
    Pin([Option<f64>; 2], f64),
    Smooth,
}

use Promise::*;

const CONSTRAINTS: [(&str, Promise); 28] = [
    ("increasing(a)", Slope(0, 1.0)),
    ("decreasing(a)", Slope(0, -1.0)),
    ("increasing(b)", Slope(1, 1.0)),
    ("decreasing(b)", Slope(1, -1.0)),
    ("convex(a)", Curve([1.0, 0.0], 1.0)),
    ("concave(a)", Curve([1.0, 0.0], -1.0)),
    ("convex(a, b)", Curve([1.0, 1.0], 1.0)),
    ("concave(a, b)", Curve([1.0, 1.0], -1.0)),
    ("positive", Range(0.0, f64::INFINITY)),
    ("bounded(0, 3)", Range(0.0, 3.0)),
    ("bounded(-4, 3)", Range(-4.0, 3.0)),
    ("periodic(b, 2.5)", Period(1, 2.5)),
    ("even(b)", Mirror(1, 1.0)),
    ("even(a)", Mirror(0, 1.0)),
    ("odd(a)", Mirror(0, -1.0)),
    ("odd(b)", Mirror(1, -1.0)),
    ("positive_definite", Definite(1.0)),
    ("negative_definite", Definite(-1.0)),
    ("lipschitz(0.7)", Lipschitz(0.7)),
    ("smooth(2)", Smooth),
    ("f(0, b) == 0", Pin([Some(0.0), None], 0.0)),
    ("f(a, 0) == 0", Pin([None, Some(0.0)], 0.0)),
    ("f(4, b) == 3", Pin([Some(4.0), None], 3.0)),
    ("f(4, b) == 0", Pin([Some(4.0), None], 0.0)),
    ("f(4, b) == 1", Pin([Some(4.0), None], 1.0)),
    ("f(0, 0) == 0", Pin([Some(0.0), Some(0.0)], 0.0)),
    ("f(1, 2) == 1", Pin([Some(1.0), Some(2.0)], 1.0)),
    ("f(3, 2) == 2", Pin([Some(3.0), Some(2.0)], 2.0)),
];
/// The declared range of both arguments.
const RANGE: f64 = 4.0;

fn sample() -> Table {
    let (a, b) = (spaced(0.0, RANGE, 9), map(&spaced(0.0, 80.0, 9), |b| b % RANGE));
    table([("y", map(&a, |a| 0.3 + 0.5 * a)), ("a", a), ("b", b)])
}

fn values_at(trained: &Trained<Executable>, points: &[Point]) -> Vec<f64> {
    let axis = |axis: usize| points.iter().map(|point| point[axis]).collect();
    trained
        .predict_function("f", &table([("a", axis(0)), ("b", axis(1))]))
        .unwrap()
        .numbers("f")
        .unwrap()
        .to_vec()
}

/// The model with weights of this size, as far as their signs allow.
fn with_weights(model: &Executable, size: f64, random: &mut Pcg64) -> Trained<Executable> {
    let weights =
        model.description().parameters.iter().filter(|parameter| parameter.is_weight()).map(
            |parameter| {
                let size = if parameter.name.ends_with("weight") || parameter.name.ends_with("bias")
                {
                    size
                } else {
                    1.0
                };
                let draw = |element| {
                    let ([lower, upper], drawn) = (parameter.bounds(element), size * noise(random));
                    [drawn, -drawn]
                        .into_iter()
                        .find(|value| (lower..=upper).contains(value))
                        .unwrap_or(0.0)
                };
                (
                    parameter.name.clone(),
                    Tensor {
                        shape: parameter.shape.clone(),
                        groups: None,
                        numbers: (0..parameter.width()).map(draw).collect(),
                    },
                )
            },
        );
    model.train_with(&sample(), Training::new().init(init(&Values(weights.collect())))).unwrap()
}

/// Tries a promise at three points for each draw. `error` is what rounding may add to a value.
fn check(
    trained: &Trained<Executable>,
    promise: Promise,
    on_range: bool,
    error: f64,
    random: &mut Pcg64,
) {
    let mut triples = Vec::new();
    for draw in 0..48 {
        let reach = [0.1, 3.0, 100.0, 1e4][draw % 4];
        let [p, q] = [(); 2].map(|()| {
            [(); 2].map(|()| {
                if on_range { random.random_range(0.0..RANGE) } else { reach * noise(random) }
            })
        });
        let with = |axis: usize, value: f64| if axis == 0 { [value, p[1]] } else { [p[0], value] };
        let toward =
            |shares: [f64; 2]| [0, 1].map(|axis| p[axis] + shares[axis] * (q[axis] - p[axis]));
        triples.push(match promise {
            Slope(axis, _) => {
                [with(axis, p[axis].min(q[axis])), with(axis, p[axis].max(q[axis])), p]
            }
            Curve(along, _) => [p, toward(along), toward(along.map(|share| 0.5 * share))],
            Period(axis, period) => [p, with(axis, p[axis] - 3.0 * period), p],
            Mirror(axis, _) => [p, with(axis, -p[axis]), p],
            Pin(at, _) => [[0, 1].map(|axis| at[axis].unwrap_or(p[axis])); 3],
            Lipschitz(_) => [p, toward([if draw % 3 == 0 { 1.0 } else { 0.01 }; 2]), p],
            Range(..) | Definite(_) | Smooth => [p, [0.0; 2], q],
        });
    }
    for (points, found) in triples.iter().zip(values_at(trained, triples.as_flattened()).chunks(3))
    {
        let reach =
            points.as_flattened().iter().fold(1.0, |most: f64, value| most.max(value.abs()));
        let slack = error * reach + 1e-11 * found.iter().map(|value| value.abs()).sum::<f64>();
        let holds = match promise {
            Slope(_, sign) => sign * (found[1] - found[0]) >= -slack,
            Curve(_, sign) => sign * (found[0] + found[1] - 2.0 * found[2]) >= -slack,
            Range(lower, upper) if on_range => (lower - slack..=upper + slack).contains(&found[0]),
            Range(lower, upper) => (lower..=upper).contains(&found[0]),
            Period(..) => (found[1] - found[0]).abs() <= slack,
            Mirror(_, sign) => (found[1] - sign * found[0]).abs() <= slack,
            Definite(sign) => sign * found[0] > 0.0 && found[1] == 0.0,
            Lipschitz(limit) => {
                (found[1] - found[0]).abs()
                    <= limit * (points[1][0] - points[0][0]).hypot(points[1][1] - points[0][1])
                        + slack
            }
            Pin(_, value) => (found[0] - value).abs() <= error.min(1e-9),
            Smooth => found[0].is_finite(),
        };
        assert!(holds, "{found:?} at {points:?}\n{}", trained.source);
    }
}

/// Each constraint, each pair, and this many larger sets.
fn combinations(larger: usize) -> Vec<Vec<usize>> {
    let (random, all) = (&mut Pcg64::seed_from_u64(1), Vec::from_iter(0..CONSTRAINTS.len()));
    let pairs = all.iter().flat_map(|&later| (0..=later).map(move |earlier| vec![earlier, later]));
    // Most random sets conflict, so half of them are drawn from the shapes of rate laws.
    let rates = [0, 1, 2, 4, 5, 8, 9, 9, 19, 20, 20, 21, 22, 23, 24, 25];
    let sets = (0..larger).map(|draw| {
        if draw % 2 == 0 { &all[..] } else { &rates }
            .sample(random, 3 + draw % 3)
            .copied()
            .collect()
    });
    pairs.chain(sets.collect::<Vec<_>>()).collect()
}

fn source(chosen: &[usize], body: &str) -> String {
    let clauses: Vec<&str> = chosen.iter().map(|&place| CONSTRAINTS[place].0).collect();
    format!(
        "input a, b; learn f(a in [0, {RANGE}], b in [0, {RANGE}]) = {body} where {}; output y = f(a, b);
        train {{ split = none; optimizer = adam(epochs = 0); }}",
        clauses.join(", ")
    )
}

fn compiled(chosen: &[usize], body: &str) -> Option<Executable> {
    let refusal = |why: &ml_oracle::CompileError| {
        assert!(
            why.to_string().contains("cannot be guaranteed") && why.to_string().contains("require"),
            "{why}"
        )
    };
    ml_oracle::compile(&source(chosen, body)).inspect_err(refusal).ok()
}

#[test]
fn every_allowed_combination_holds_for_networks() {
    let (random, mut allowed) = (&mut Pcg64::seed_from_u64(0), 0);
    for chosen in combinations(800) {
        let promises: Vec<Promise> = chosen.iter().map(|&place| CONSTRAINTS[place].1).collect();
        let curvature =
            promises.iter().find_map(|it| if let Curve(_, sign) = it { Some(*sign) } else { None });
        let activations = &["softplus", "elu", "relu", "tanh", "sigmoid"]
            [..if curvature.is_some() { 3 } else { 5 }];
        let activation =
            if chosen.contains(&19) { "softplus" } else { activations.choose(random).unwrap() };
        let Some(model) = compiled(
            &chosen,
            &(format!("dense(5, {activation}) |> ").repeat(random.random_range(1..3)) + "dense(1)"),
        ) else {
            assert!(chosen[0] != chosen[1] || chosen.len() > 2, "each holds alone");
            continue;
        };
        allowed += 1;
        let meets_bound = promises.iter().any(|it| matches!(it, Range(_, upper) if curvature == Some(-1.0) || curvature.is_some() && upper.is_finite()));
        for size in [1e-5, 0.1, 1.0, 10.0, 1e3] {
            let trained = with_weights(&model, size, random);
            assert!(
                trained.verify().unwrap().iter().all(|verdict| verdict.finding == Finding::Proved)
            );
            for &promise in &promises {
                let on_range =
                    meets_bound && (matches!(promise, Curve(..)) || chosen.contains(&19));
                check(&trained, promise, on_range, 1e-11 * f64::max(size, 1.0).powi(3), random);
            }
        }
    }
    assert!(allowed > 400, "{allowed}");
}

#[test]
fn every_allowed_combination_holds_for_processes() {
    let (random, mut allowed) = (&mut Pcg64::seed_from_u64(0), 0);
    for (turn, chosen) in combinations(300).into_iter().enumerate() {
        let body = ["gp(se())", "gp(matern52() + linear(a))", "gp(rq(), inducing = 5)"][turn % 3];
        let Some(model) = compiled(&chosen, body) else { continue };
        let trained =
            model.train(&sample()).unwrap_or_else(|why| panic!("{why}\n{}", model.source()));
        chosen.iter().for_each(|&place| check(&trained, CONSTRAINTS[place].1, false, 1e-9, random));
        allowed += 1;
    }
    assert!(allowed > 100, "{allowed}");
}

#[test]
fn a_pinned_process_is_the_prior_conditioned_on_its_pin() {
    let source = "input x; learn f(x) = gp(se(length = 1, scale = 1), mean = 0, noise = 0.5) where f(0) == 2; output y = f(x);";
    let found = train(source, &file("x,y\n1,3\n")).predict(&file("x\n2\n")).unwrap();
    // The inverse of the two-by-two matrix of the pin and the label.
    let ([near, far], diagonal) = ([1f64, 4.0].map(|square| (-0.5 * square).exp()), 1.25);
    let solve = |[pin, label]: [f64; 2]| {
        (far * (diagonal * pin - near * label) + near * (label - near * pin))
            / (diagonal - near * near)
    };
    assert_close(found.numbers("y").unwrap()[0], solve([2.0, 3.0]), 1e-9);
    assert_close(found.numbers("y_std").unwrap()[0], (1.0 - solve([far, near])).sqrt(), 1e-9);
}

#[test]
fn constrained_functions_learn_from_the_default_start() {
    type Case = (&'static str, &'static str, fn(f64) -> f64);
    let (tanh, softplus) =
        ("dense(8, tanh) |> dense(1)", "dense(8, softplus) |> dense(8, softplus) |> dense(1)");
    let cases: [Case; 13] = [
        (softplus, "increasing(x)", |x| 1e3 * (3.0 * (x - 2.0)).tanh()),
        (tanh, "positive, f(0) == 0", |x| 1e-4 * x / (0.5 + x + x * x)),
        (tanh, "increasing(x), bounded(0, 1), f(0) == 0, f(4) == 1", |x| 3.0 * x / (4.0 + 2.0 * x)),
        (tanh, "decreasing(x), bounded(0, 1), f(0) == 1", |x| (-x).exp()),
        (softplus, "concave(x), increasing(x), bounded(0, 1), f(0) == 0", |x| x.tanh()),
        (softplus, "concave(x), positive", |x| 50.0 + 30.0 * x - 10.0 * x * x),
        (softplus, "concave(x), positive, f(0) == 0, f(4) == 0", |x| x * (4.0 - x) * (8.0 + x)),
        (softplus, "convex(x), increasing(x), bounded(0, 20), f(0) == 0", |x| x * x),
        (softplus, "convex(x), positive, f(1) == 0", |x| (x - 1.0).powi(2)),
        (softplus, "convex(x), positive_definite", |x| x.cosh() - 1.0),
        ("gp(se())", "positive", |x| 1e3 * (-x * x).exp()),
        ("gp(matern52())", "bounded(-1, 1), odd(x)", |x| (2.0 * x).tanh()),
        ("gp(se())", "periodic(x, 2), f(0) == 1", |x| (std::f64::consts::PI * x).sin().exp()),
    ];
    for (body, constraints, truth) in cases {
        let (x, random) = (spaced(0.0, RANGE, 80), &mut Pcg64::seed_from_u64(0));
        let clean = map(&x, truth);
        let span = clean.iter().copied().fold(f64::MIN, f64::max)
            - clean.iter().copied().fold(f64::MAX, f64::min);
        let data = table([("y", map(&clean, |y| y + 0.01 * span * noise(random))), ("x", x)]);
        let source = format!(
            "input x; learn f(x in [0, {RANGE}]) = {body} where {constraints}; output y = f(x); train {{ split = none; }}"
        );
        let found = train(&source, &data).predict(&data).unwrap();
        let error = found
            .numbers("y")
            .unwrap()
            .iter()
            .zip(clean)
            .map(|(found, truth)| (found - truth).powi(2))
            .sum::<f64>();
        assert!(
            (error / 80.0).sqrt() < 0.01 * span,
            "{constraints}: {}",
            (error / 80.0).sqrt() / span
        );
    }
}

#[test]
fn a_pin_on_a_bound_opens_to_the_sides_that_the_data_has() {
    let source = "input x; learn f(x) = dense(6, tanh) |> dense(1) where positive, f(0) == 0; output y = f(x); train { split = none; }";
    for (first, expected) in [(-2.0, 1.0), (-0.01, 0.0)] {
        let x = spaced(first, 2.0, 60);
        let found = train(source, &table([("y", map(&x, |x| x * x)), ("x", x)]))
            .predict(&file("x\n-1\n"))
            .unwrap();
        assert_close(found.numbers("y").unwrap()[0], expected, 0.03);
    }
}

#[test]
fn an_edge_may_be_pinned_to_a_function_of_the_other_arguments() {
    let source = "input a, b; learn f(a, b) = dense(4, tanh) |> dense(1) where f(a, 0) == sin(pi * a), f(0, b) == 0, f(1, b) == 0;
        output y = f(a, b); train { optimizer = adam(epochs = 0); }";
    let found = values_at(&train(source, &sample()), &[[0.3, 0.0], [0.0, 7.0], [1.0, -2.0]]);
    assert_close(found[0], (0.3 * std::f64::consts::PI).sin(), 1e-14);
    assert!(found[1].abs() + found[2].abs() < 1e-14, "{found:?}");
}

#[test]
fn a_recurrent_network_keeps_its_bounds() {
    let model = compile(
        "input a, b; learn f(a, b) = gru(3) |> dense(1) where bounded(1, 2), smooth(3); output y = f(a, b); train { split = none; optimizer = adam(epochs = 0); }",
    );
    let found =
        with_weights(&model, 30.0, &mut Pcg64::seed_from_u64(0)).predict(&sample()).unwrap();
    assert!(found.numbers("y").unwrap().iter().all(|y| (1.0..=2.0).contains(y)));
}

#[test]
fn weights_of_the_wrong_sign_are_neither_taken_nor_proved() {
    let model = compile(&source(&[0], "dense(1, tanh) |> dense(1)"));
    let given = |weight: f64| {
        Training::new()
            .init(ml_oracle::Init::from_json(&format!("{{\"f.1.weight\": [[{weight}]]}}")).unwrap())
    };
    assert!(model.train_with(&sample(), given(-1.0)).unwrap_err().to_string().contains("`where`"));
    let mut fit = model.train_with(&sample(), given(0.0)).unwrap().into_fit();
    fit.parameters.0[2].1.numbers[0] = -1e-12;
    assert_eq!(
        model.with_fit(fit).unwrap().verify().unwrap()[0].finding,
        Finding::Broken { name: "f.1.weight".into() }
    );
}
