//! `require`: its bounds are sound, its verdicts are right, and training meets it.

mod common;
#[path = "common/programs.rs"]
#[allow(dead_code, reason = "the other models serve other tests")]
mod programs;

use common::{assert_close, compile, map, noise, orc, spaced, table, train, value};
use ml_oracle::{Doubt, Finding, Table};
use oracle_abi::{Call, Code, Feed, Functions, Program, SLACK, Stage};
use oracle_runtime::Real;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const LANES: usize = 64;

/// Each result of a stage in each lane, straight from the compiled code.
fn run<T: Real>(
    code: &dyn Functions<T>,
    program: &Program,
    parameters: &[f64],
    stage: &Stage,
    column: impl Fn(usize, usize) -> f64,
) -> Vec<Vec<f64>> {
    let buffer = |length: usize| vec![T::ONE; length + SLACK];
    let (mut shared, mut frame) = (buffer(program.shared.length), buffer(stage.frame));
    let mut work = buffer(program.functions.iter().map(|function| function.work).max().unwrap());
    shared.iter_mut().zip(parameters).for_each(|(own, &value)| *own = T::of(value));
    for (feed, slot) in stage.feeds.iter().zip(frame.chunks_mut(stage.stride)) {
        let Feed::Column(place) = *feed else { panic!("{feed:?}") };
        (0..LANES).for_each(|lane| slot[lane] = T::of(column(place, lane)));
    }
    for (function, count) in [(program.once.prepare, 1), (stage.forward, LANES)] {
        function.into_iter().for_each(|function| {
            code.call(
                function,
                Call {
                    shared: &mut shared,
                    frame: &mut frame,
                    work: &mut work,
                    sums: &mut [],
                    count,
                },
            )
        });
    }
    let results = frame.chunks(stage.stride).skip(stage.feeds.len()).take(stage.results);
    results.map(|slot| slot[..LANES].iter().map(|value| value.f64()).collect()).collect()
}

/// Returns how many bounds there were on small boxes, and how many of them were tight.
fn contains_samples<T: Real>(
    code: &dyn Functions<T>,
    program: &Program,
    random: &mut Pcg64,
    source: &str,
) -> [usize; 2] {
    let (requirement, parameters) = (
        &program.requirements[0],
        map(&vec![0.0; program.shared.parameters], |_| 0.5 * noise(random)),
    );
    let width = |lane: usize| [0.0, 1e-4, 1e-2, 0.1, 0.5, 1.0, 3.0, 30.0][lane % 8];
    let boxes: Vec<[f64; 4]> = (0..LANES)
        .map(|lane| {
            let [x, z] = [(); 2].map(|()| if lane < 8 { 0.0 } else { noise(random) });
            [x, x + width(lane), z - width(lane), z].map(|end| T::of(end).f64())
        })
        .collect();
    let bounds = run(code, program, &parameters, &requirement.bounds, |end, lane| boxes[lane][end]);
    for sample in 0..24 {
        let shares = [0, 1]
            .map(|axis| if sample < 4 { f64::from(sample >> axis & 1) } else { random.random() });
        let at = |axis: usize, lane: usize| {
            (1.0 - shares[axis])
                .mul_add(boxes[lane][2 * axis], shares[axis] * boxes[lane][2 * axis + 1])
                .clamp(boxes[lane][2 * axis], boxes[lane][2 * axis + 1])
        };
        for (number, values) in
            run(code, program, &parameters, &requirement.slack, at).into_iter().enumerate()
        {
            for (lane, value) in values.into_iter().enumerate() {
                let (low, high) = (bounds[number][lane], bounds[2 + number][lane]);
                assert!(
                    !(value < low
                        || value > high
                        || value.is_nan() && low.is_finite() && high.is_finite()),
                    "{value} is not in [{low}, {high}] on {:?}\n{source}",
                    boxes[lane]
                );
            }
        }
    }
    let small = (0..LANES).filter(|&lane| width(lane) == 1e-4);
    [small.clone().count(), small.filter(|&lane| bounds[2][lane] - bounds[0][lane] < 1e-2).count()]
}

#[test]
fn bounds_contain_every_sampled_value_of_random_programs() {
    let mut counts = [0; 2];
    for seed in 0..90 {
        let source = format!(
            "{} train {{ scaling = none; precision = {}; }}",
            programs::requirement(seed),
            if seed % 3 == 2 { "f32" } else { "f64" }
        );
        let (model, random) = (compile(&source), &mut Pcg64::seed_from_u64(seed));
        let found = match model.code() {
            Code::F32(code) => {
                contains_samples(&**code, &model.description().program, random, &source)
            }
            Code::F64(code) => {
                contains_samples(&**code, &model.description().program, random, &source)
            }
        };
        counts = [counts[0] + found[0], counts[1] + found[1]];
    }
    assert!(10 * counts[1] > 9 * counts[0], "bounds that hold only by being wide: {counts:?}");
}

fn finding(requirement: &str) -> Finding {
    train(&format!("require {requirement};"), &Table::empty()).verify().unwrap().remove(0).finding
}

#[test]
fn known_inequalities_are_proved() {
    for requirement in [
        "exp(x) >= 1 + x for x in [-5, 5]",
        "sin(x)^2 + cos(x)^2 == 1 for x in [-7, 7]",
        "x^2 + y^2 >= 2 * x * y for x in [-1, 1], y in [-1, 1]",
        "sqrt(x) <= 0.5 + 0.5 * x for x in [0, 9]",
        "[abs(x), max(x, 0)] >= x for x in [-1, 1], unused in [0, 1]",
        "x^1.5 <= x for x in [0, 1]",
        "2 >= 1",
    ] {
        assert_eq!(finding(requirement), Finding::Proved, "{requirement}");
    }
}

#[test]
fn what_is_not_shown_is_not_claimed() {
    let Finding::Refuted { at, by: Some(by) } =
        finding("exp(-((x - 0.3)^2 + (y - 0.6)^2) / 1e-12) <= 0.5 for x in [0, 1], y in [0, 1]")
    else {
        panic!()
    };
    assert!(
        (at[0].1 - 0.3).abs() + (at[1].1 - 0.6).abs() < 1e-6 && (0.35..=0.5).contains(&by),
        "{at:?}, {by}"
    );
    assert!(matches!(finding("exp(x) >= 1.000002 + x for x in [-5, 4]"), Finding::Refuted { .. }));
    assert!(matches!(finding("tan(x) <= 1e6 for x in [0, 2]"), Finding::Refuted { .. }));
    assert!(matches!(finding("log(x) <= 9 for x in [-1, 1]"), Finding::Refuted { by: None, .. }));
    let Finding::Undecided { within } = finding("tanh(1 / (x * x - 2)) >= -1 for x in [1, 2]")
    else {
        panic!()
    };
    assert_close(within[0].1[0], 2f64.sqrt(), 1e-9);
}

#[test]
fn the_optimum_and_its_errors_are_those_of_the_reduced_model() {
    let (x, random) = (spaced(0.0, 2.0, 40), &mut Pcg64::seed_from_u64(0));
    let data =
        table([("y", map(&x, |x| 2.0 * x + 0.5 * x * x + 1.0 + 0.05 * noise(random))), ("x", x)]);
    for objective in ["sse(y)", "nll(y, 0.05)"] {
        let full = train(
            &format!(
                "param a = 0; param b = 1; param c = 0; input x; output y = a * x + b * x^2 + c; minimize {objective}; require a <= b; require c == 1.1; require a >= -9;"
            ),
            &data,
        );
        let reduced = train(
            &format!("param a = 0; input x; output y = a * (x + x^2) + 1.1; minimize {objective};"),
            &data,
        );
        assert_close(full.summary.objective, reduced.summary.objective, 1e-5);
        assert_close(value(&full.parameters, "b"), value(&reduced.parameters, "a"), 1e-5);
        assert_close(
            full.summary.estimates[1].std_error.unwrap(),
            reduced.summary.estimates[0].std_error.unwrap(),
            0.05,
        );
        assert_eq!(full.summary.estimates[2].std_error, Err(Doubt::Required));
    }
}

#[test]
fn a_rate_inside_an_equation_meets_its_requirement() {
    let t = spaced(0.0, 6.0, 25);
    let data = table([("c", map(&t, |t| 2.0 * (-0.8 * t).exp())), ("t", t)]);
    for precision in ["f64", "f32"] {
        let source = format!(
            "time t; state c = 2; learn r(c in [0, 2]) = dense(4, tanh) |> dense(1); der(c) = -r(c); output c;
            require r(s) <= 1.2 for s in [0, 3]; train {{ split = none; precision = {precision}; }}"
        );
        let trained = train(&source, &data);
        assert_eq!(trained.summary.constraints[0].finding, Finding::Proved);
        let rates = trained.predict_function("r", &table([("c", spaced(0.0, 3.0, 999))])).unwrap();
        let fastest = rates.numbers("r").unwrap().iter().copied().fold(0.0, f64::max);
        assert!(
            (1.15..=1.200_001).contains(&fastest) && trained.summary.objective < 0.01,
            "{fastest}"
        );
    }
}

#[test]
fn an_unmet_requirement_is_saved_and_has_status_3() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("m.orc"),
        "param k = 2 in [1, 3]; require k * s <= 0.5 for s in [0, 1];",
    )
    .unwrap();
    assert_eq!(orc(folder.path(), &["train", "m.orc"]).status.code(), Some(3));
    let verified = orc(folder.path(), &["verify", "m.fit", "--json"]);
    let verdict =
        &serde_json::from_slice::<serde_json::Value>(&verified.stdout).unwrap()["constraints"][0];
    assert_eq!(
        (verified.status.code(), &verdict["verdict"], &verdict["by"]),
        (Some(3), &"refuted".into(), &0.5.into())
    );
}

#[test]
fn a_requirement_is_met_whatever_its_size_and_its_start() {
    let data = table([("x", vec![1.0, 0.0]), ("y", vec![3e3, 4e3])]);
    for (start, requirement, expected) in [
        (0, "a^2 + b^2 <= 1e6", 600.0),
        (0, "max(a, 9) <= 600", 600.0),
        (-1, "log(a) >= 9", 9f64.exp()),
    ] {
        let source = format!(
            "param a = {start}; param b = 0; input x; output y = a * x + b * (1 - x); require {requirement};"
        );
        assert_close(value(&train(&source, &data).parameters, "a"), expected, 1e-4);
    }
}

#[test]
fn a_slope_is_proved_up_to_a_pin_on_a_bound() {
    let s = spaced(0.0, 4.0, 30);
    let source = "input s; learn f(s) = dense(4, tanh) |> dense(1) where increasing(s), positive, f(0) == 0; output y = f(s);
require diff(f(z), z) >= 0.5 for z in [0, 0.5];";
    let trained = train(source, &table([("y", map(&s, |s| s / (0.4 + s))), ("s", s)]));
    assert!(
        trained.summary.constraints[3].finding == Finding::Proved
            && trained.summary.objective < 0.02
    );
}
