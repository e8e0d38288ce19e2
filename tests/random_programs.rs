//! On random models, the interpreter, the compiled code and finite differences agree.

#[path = "common/columns.rs"]
mod columns;
mod common;
#[path = "common/programs.rs"]
#[allow(dead_code, reason = "the other models serve other tests")]
mod programs;

use columns::{INPUTS, OUTPUTS, columns};
use common::{assert_close, compile, init};
use ml_oracle::{Executable, Model, Table, Values};
use oracle_abi::Column;
use programs::WITH_EQUATIONS;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

fn start(model: &Executable, data: &Table) -> Values {
    model.train(data).unwrap().parameters()
}

fn flat(values: &Values) -> Vec<f64> {
    values.0.iter().flat_map(|(_, tensor)| tensor.numbers.clone()).collect()
}

/// Compares the gradient with a central difference, along a random direction in each parameter.
fn check_gradient(
    source: &str,
    random: &mut Pcg64,
    at: &Values,
    gradient: &Values,
    objective: impl Fn(&Values) -> f64,
) {
    let size = objective(at).abs()
        + flat(gradient).iter().fold(0.0, |size: f64, &slope| size.hypot(slope));
    for (place, (name, slopes)) in gradient.0.iter().enumerate() {
        let direction: Vec<f64> =
            slopes.numbers.iter().map(|_| random.random_range(-1.0..1.0)).collect();
        let [below, above] = [-1e-6, 1e-6].map(|step| {
            let mut moved = at.clone();
            moved.0[place]
                .1
                .numbers
                .iter_mut()
                .zip(&direction)
                .for_each(|(value, share)| *value += step * share);
            objective(&moved)
        });
        let slope: f64 =
            slopes.numbers.iter().zip(&direction).map(|(slope, share)| slope * share).sum();
        let difference = (above - below) / 2e-6;
        assert!(
            (slope - difference).abs() <= 1e-7 * size,
            "{name}: {slope}, but {difference} by differences\n{source}"
        );
    }
}

#[test]
fn static_models_match_the_interpreter_and_differences() {
    for seed in (0..40).chain(WITH_EQUATIONS..WITH_EQUATIONS + 12) {
        let random = &mut Pcg64::seed_from_u64(seed);
        let columns = columns(random, &[[3, 5, 7, 83][seed as usize % 4]]);
        let data = Table::from_columns(columns.clone()).unwrap();
        let with = |settings| {
            format!(
                "{}train {{ scaling = none; split = none; optimizer = adam(epochs = 0); {settings} }}",
                programs::static_model(seed)
            )
        };
        let (source, model) = (with(""), compile(&with("")));
        let at = start(&model, &data);
        let found = model.evaluate(&data, Some(&init(&at))).unwrap();

        let reference = oracle_dsl::compile(&source, &Default::default()).unwrap();
        let cell = |column: &Column, row: usize| match *column {
            Column::Input { input, element, .. } => columns[input + element].1[row],
            Column::Observed { output, element } => columns[INPUTS.len() + output + element].1[row],
            Column::First { .. } => unreachable!(),
        };
        let rows: Vec<Vec<f64>> = (0..columns[0].1.len())
            .map(|row| model.description().columns.iter().map(|column| cell(column, row)).collect())
            .collect();
        if seed < WITH_EQUATIONS {
            assert_close(found.objective, reference.interpret(&flat(&at), &rows).unwrap(), 1e-11);
        }
        check_gradient(&source, random, &at, &found.gradient, |values| {
            model.evaluate(&data, Some(&init(values))).unwrap().objective
        });

        let single = compile(&with("precision = f32;")).evaluate(&data, Some(&init(&at))).unwrap();
        assert_close(single.objective, found.objective, 1e-3);
        let size = flat(&found.gradient).iter().fold(0.0, |size: f64, &slope| size.hypot(slope));
        assert!(
            flat(&single.gradient)
                .iter()
                .zip(flat(&found.gradient))
                .all(|(a, b)| (a - b).abs() <= 1e-3 * size),
            "{source}"
        );
    }
}

fn dynamic(seed: u64, settings: &str) -> String {
    format!(
        "{}train {{ experiment = \"run\"; scaling = none; split = none; {settings} }}",
        programs::dynamic_model(seed)
    )
}

#[test]
fn dynamic_models_match_differences_in_one_lane_and_in_many() {
    for seed in (0..12).chain([2, 3, 6, 7].map(|seed| WITH_EQUATIONS + seed)) {
        let random = &mut Pcg64::seed_from_u64(seed);
        let solver =
            if seed % 4 < 2 { "rk4(steps = 2)" } else { "explicit(rtol = 1e-12, atol = 1e-12)" };
        let source = dynamic(seed, &format!("solver = {solver}; optimizer = adam(epochs = 0);"));
        let (model, columns) = (compile(&source), columns(random, &[6, 1, 4, 5, 3]));
        let data = Table::from_columns(columns.clone()).unwrap();
        let fit = model.train(&data).unwrap();
        let (at, start) = (fit.parameters.clone(), fit.into());
        let together = model.evaluate(&data, Some(&start)).unwrap();
        check_gradient(&source, random, &at, &together.gradient, |values| {
            model.evaluate(&data, Some(&init(values))).unwrap().objective
        });

        let runs = &columns[INPUTS.len() + OUTPUTS.len()].1;
        let alone = [0.0, 1.0, 2.0, 3.0, 4.0].map(|run| {
            let own = |values: &[f64]| {
                values
                    .iter()
                    .zip(runs)
                    .filter(|(_, own)| **own == run)
                    .map(|(&value, _)| value)
                    .collect::<Vec<_>>()
            };
            model
                .evaluate(
                    &Table::from_columns(columns.iter().map(|(name, values)| (*name, own(values))))
                        .unwrap(),
                    Some(&start),
                )
                .unwrap()
        });
        assert_close(alone.iter().map(|one| one.objective).sum(), together.objective, 1e-10);
        for (name, slopes) in
            together.gradient.0.iter().filter(|(_, slopes)| slopes.groups.is_none())
        {
            for (place, slope) in slopes.numbers.iter().enumerate() {
                let sum: f64 =
                    alone.iter().map(|one| one.gradient.get(name).unwrap().numbers[place]).sum();
                assert!(
                    (sum - slope).abs() <= 1e-8 * (1.0 + slope.abs()),
                    "{name}: {sum} one by one, {slope} together\n{source}"
                );
            }
        }
    }
}

/// A wrong Jacobian would leave least squares where the true gradient is not 0.
#[test]
fn least_squares_ends_where_the_gradient_vanishes() {
    let mut converged = 0;
    for seed in (0..8).chain([WITH_EQUATIONS, WITH_EQUATIONS + 1]) {
        let data =
            Table::from_columns(columns(&mut Pcg64::seed_from_u64(seed), &[5, 4, 6])).unwrap();
        let ridge = "minimize 30 * (l2(f) + l2(g) + l2(w) + l2(c) + a^2 + b^2);";
        let model =
            compile(&(dynamic(seed, "optimizer = least_squares(iterations = 150);") + ridge));
        let length = |gradient: &Values| {
            flat(gradient).iter().fold(0.0, |size: f64, &slope| size.hypot(slope))
        };
        let before = length(&model.evaluate(&data, None).unwrap().gradient);
        let fit = model.train(&data).unwrap();
        if fit.summary.stages[0].ending == "converged" {
            let after = length(&model.evaluate(&data, Some(&fit.into())).unwrap().gradient);
            assert!(
                after < 1e-5 * before,
                "seed {seed}: the gradient fell from {before} to {after}"
            );
            converged += 1;
        }
    }
    assert!(converged >= 6, "only {converged} converged");
}

/// The objective merges the passes of these derivatives through the layers, and an output does not.
#[test]
fn sums_of_derivatives_keep_their_values_and_gradients() {
    let residuals = [
        "ux + uz + 1e12 * k * (p - 101325)",
        "(ux + uz + sin(uxx + uzz)) * (1 + uxz / k)",
        "uz - k * uxx + u * ux",
        "-(2 * uxx - uz) * k - 0.3 * (uzz - x)",
        "uz - uxx + sin(uxx + uzz)",
        "exp(k) * uxx + uzz - uz + diff(g(x * z), x) + diff(g(x * z), z)",
        "if k > 1 { uz + uxx / (k - 0.7) + uzz } else { ux - uz }",
    ];
    let data = common::table([
        ("x", common::spaced(-1.0, 2.0, 11)),
        ("p", vec![101325.0; 11]),
        ("z", common::map(&common::spaced(0.0, 9.0, 11), f64::sin)),
    ]);
    for (residual, (activation, scaling)) in residuals.into_iter().flat_map(|residual| {
        [("tanh", "none"), ("softplus", "standard"), ("sin", "standard")].map(|it| (residual, it))
    }) {
        let source = format!(
            "param k = 0.7; input x, z, p;
            learn f(a, b) = dense(5, {activation}) |> dense(6, {activation}) |> dense(5, tanh) |> dense(1);
            learn g(a) = dense(5, {activation}) |> dense(1) where bounded(0, 2);
            let u = f(x, z); let ux = diff(u, x); let uz = diff(u, z); let uxx = diff(ux, x); let uzz = diff(uz, z); let uxz = diff(ux, z);
            output r = {residual}; minimize mean(r^2);
            train {{ scaling = {scaling}; split = none; optimizer = lbfgs(iterations = 1); }}"
        );
        let model = compile(&source);
        let trained = model.train(&data).unwrap();
        let predicted = trained.predict(&data).unwrap();
        let squares: f64 = predicted.numbers("r").unwrap().iter().map(|r| r * r).sum();
        assert_close(trained.summary.objective, squares / 11.0, 1e-12);

        let mut surface = model.surface(&data, None).unwrap();
        let start = surface.start.clone();
        let direction: Vec<f64> = (0..start.len()).map(|place| (place as f64).cos()).collect();
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let moved = start.iter().zip(&direction).map(|(value, change)| value + step * change);
            surface.at(&Vec::from_iter(moved)).unwrap().0
        });
        let gradient = surface.at(&start).unwrap().1;
        let slope: f64 = gradient.iter().zip(&direction).map(|(a, b)| a * b).sum();
        assert_close(slope, (above - below) / 2e-6, 1e-6);
    }
}
