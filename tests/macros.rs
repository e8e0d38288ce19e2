//! The typed interface that the macros generate.

#![forbid(unsafe_code)]

mod common;

use std::ops::ControlFlow;

use common::*;
use ml_oracle::{Descent, Model, Optimizer, Solver, Table, Training, include_oracle, oracle};

include_oracle!("../examples/bioreactor/model.orc");

oracle! {
    /// A line with an offset for each probe.
    model Line;
    /// The gain.
    param slope = 1;
    param offset = 0 per "probe";
    param w[2] = [0, 0];
    input x, r#type[2];
    output y = slope * x + offset + dot(w, r#type);
    train { split = none; }
}

macro_rules! power {
    ($name:ident, $exponent:expr) => {
        oracle! { model $name; param k = 1; input x; output y = k * x^$exponent; train { split = none; } }
    };
}
power!(Cube, 1 + 2);

fn lines() -> Table {
    let x = spaced(0.0, 11.0, 12);
    let (first, second) = (map(&x, f64::sin), map(&x, f64::cos));
    let y = map(&x, |x| 2.0 * x + x % 2.0 + 3.0 * x.sin() - x.cos());
    table([
        ("probe", map(&x, |x| x % 2.0)),
        ("x", x),
        ("type0", first),
        ("type1", second),
        ("y", y),
    ])
}

#[test]
fn parameters_inputs_and_outputs_are_fields() {
    let trained = Line::new().train(&lines()).unwrap();
    let LineParameters { slope, offset, w } = trained.parameters();
    for (found, expected) in [(slope, 2.0), (offset["1"], 1.0), (w[0], 3.0), (w[1], -1.0)] {
        assert_close(found, expected, 1e-7);
    }
    assert!(trained.std_errors().offset["0"] < 1e-6);
    let mut predictor = trained.predictor_for(&[("probe", "1")]).unwrap();
    let inputs = LineInputs { x: 2.0, r#type: [1.0, 0.5] };
    assert_close(predictor.predict(&inputs).unwrap().y, 7.5, 1e-7);
    let mut outputs = [LineOutputs::default(); 2];
    predictor.predict_many(&[LineInputs::default(), inputs], &mut outputs).unwrap();
    assert_close(outputs[1].y, 7.5, 1e-7);
}

#[test]
fn an_expression_from_another_macro_stays_whole() {
    let trained =
        Cube::new().train(&table([("x", vec![1.0, 2.0]), ("y", vec![5.0, 40.0])])).unwrap();
    assert_close(trained.parameters().k, 5.0, 1e-7);
}

#[test]
fn code_sets_settings_and_start_values_and_stops_training() {
    let (mut model, mut seen) = (Line::new(), 0);
    model.settings_mut().optimizer =
        vec![Optimizer::Adam(Descent { rate: 1e-9, ..Descent::default() })];
    let start = LineParameters { slope: 7.0, offset: [("0".into(), 0.5)].into(), w: [1.0, 2.0] };
    let training = Training::new().init(start).observe(|progress| {
        seen += 1;
        if progress.iteration.0 < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let trained = model.train_with(&lines(), training).unwrap();
    assert!(seen == 3 && trained.summary.interrupted && trained.std_errors().slope.is_nan());
    assert_close(trained.parameters().slope, 7.0, 1e-6);
    assert_close(trained.parameters().offset["0"], 0.5, 1e-6);
}

#[test]
fn senseless_settings_are_errors() {
    type Change = fn(&mut ml_oracle::Settings);
    let changes: [(Change, &str); 6] = [
        (|it| it.starts = 0, "`starts`"),
        (|it| it.scaling = false, "`scaling`"),
        (|it| it.split = Some([f64::NAN, 0.0, 0.0]), "`split`"),
        (|it| it.solver = Solver::Rk4 { steps: 0 }, "`steps`"),
        (
            |it| {
                it.optimizer =
                    vec![Optimizer::Sgd(Descent { batch: Some(0), ..Descent::default() })]
            },
            "`batch`",
        ),
        (|it| it.points = usize::MAX, "`points`"),
    ];
    for (change, expected) in changes {
        let mut model = Line::new();
        change(model.settings_mut());
        assert!(model.train(&lines()).unwrap_err().message.contains(expected));
    }
}

#[test]
fn fits_pass_between_the_macro_and_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let example = |name: &str| format!("{}/examples/bioreactor/{name}", env!("CARGO_MANIFEST_DIR"));
    let (runs, data) = (example("runs.csv"), Table::open(example("runs.csv")).unwrap());
    stdout(folder.path(), &["train", &example("model.orc"), "--out", "orc.fit"]);
    let loaded = Bioreactor::new().load(folder.path().join("orc.fit")).unwrap();

    // A solver that code chose is saved too.
    let mut model = Bioreactor::new();
    model.settings_mut().solver = Solver::Rk4 { steps: 1 };
    let mut own = model.train(&data).unwrap();
    own.configure(|settings| settings.solver = Solver::Rk4 { steps: 2 }).unwrap();
    own.save(folder.path().join("own.fit")).unwrap();
    for (trained, file) in [(loaded, "orc.fit"), (own, "own.fit")] {
        let printed = stdout(folder.path(), &["predict", file, "--data", &runs]);
        let last: f64 = printed.lines().last().unwrap().split(',').next().unwrap().parse().unwrap();
        assert_close(
            *trained.predict(&data).unwrap().numbers("X").unwrap().last().unwrap(),
            last,
            1e-10,
        );
    }
    let refusal = Line::new().load(folder.path().join("orc.fit")).unwrap_err();
    assert!(refusal.message.contains("does not belong"));
}

#[test]
fn a_fit_of_inline_tokens_holds_them_as_they_were_written() {
    let fit = Line::new().train(&lines()).unwrap().into_fit();
    assert!(
        fit.source.contains("model Line;\n/// The gain.\nparam slope = 1;\n"),
        "{}",
        fit.source
    );
    assert_close(
        compile(&fit.source).with_fit(fit).unwrap().parameters["slope"].numbers[0],
        2.0,
        1e-7,
    );
}

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/macro_errors/*.rs");
}
