//! Saved fits.

mod common;

use common::*;
use ml_oracle::{Fit, Init, Model, Source, Table};

const MODEL: &str =
    "const gain = 2; param c = 0 per \"g\"; input x; learn f(x) = dense(3, tanh) |> dense(1);
                     output y = c + gain * f(x); train { split = none; optimizer = lbfgs(5); }";

fn data() -> Table {
    file("g,x,y\na,1,2\na,2,5\nb,3,4\nb,4,9\n")
}

fn predictions(fit: &Fit) -> Vec<f64> {
    Source::of_fit(fit)
        .compile()
        .unwrap()
        .with_fit(fit.clone())
        .unwrap()
        .predict(&data())
        .unwrap()
        .numbers("y")
        .unwrap()
        .to_vec()
}

#[test]
fn a_fit_is_self_contained() {
    let model = Source::new(MODEL).set("gain", 3.0).compile().unwrap();
    let fit = model.train(&data()).unwrap();
    let loaded = Fit::from_bytes(&fit.to_bytes(), "fit").unwrap();
    assert_eq!(predictions(&loaded), fit.predict(&data()).unwrap().numbers("y").unwrap());
    assert_eq!(loaded.to_bytes(), fit.to_bytes());
    // As a start, it brings the scales that its weights belong to.
    let other = file("g,x,y\na,1,2\n");
    let objective = model.evaluate(&other, Some(&Init::from(loaded))).unwrap().objective;
    assert_close(objective, (predictions(&fit)[0] - 2.0).powi(2) / 4.0, 1e-12);
}

#[test]
fn a_damaged_fit_is_refused_or_unchanged() {
    let fit = train(MODEL, &data());
    let bytes = fit.to_bytes();
    for place in 0..bytes.len() {
        assert!(Fit::from_bytes(&bytes[..place], "fit").is_err());
        let mut damaged = bytes.clone();
        damaged[place] ^= 1 << (place % 7);
        assert!(
            Fit::from_bytes(&damaged, "fit").map_or(true, |loaded| loaded.to_bytes() == bytes),
            "byte {place}"
        );
    }
}

#[test]
fn a_fit_of_another_model_is_refused() {
    let fit = train(MODEL, &data());
    let load = |from, to| compile(&MODEL.replace(from, to)).with_fit(Fit::clone(&fit));
    // The last differs only far from the data.
    for (from, to) in [
        ("dense(3", "dense(4"),
        ("tanh", "sigmoid"),
        ("gain = 2", "gain = 2.000001"),
        ("f(x);", "f(min(x, 99));"),
    ] {
        assert!(load(from, to).unwrap_err().message.contains("does not belong"));
    }
    assert!(
        load("c = 0", "c = 98 in [98, 99]").unwrap_err().message.contains("outside its bounds")
    );
    let mut emptied = Fit::clone(&fit);
    emptied.parameters.0[0].1.numbers.clear();
    assert!(compile(MODEL).with_fit(emptied).is_err());
    assert!(
        load("split", "scaling = none; split").unwrap_err().message.contains("no longer gives")
    );
    for (from, to) in [
        ("c = 0", "c = 1 in [-99, 99]"),
        ("split", "precision = f32; split"),
        ("input", "model M; input"),
    ] {
        load(from, to).unwrap();
    }
}

#[test]
fn a_later_format_is_named() {
    let mut bytes = train(MODEL, &data()).to_bytes();
    let marker = br#"format\":1"#;
    let place = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
    bytes[place + marker.len() - 1] = b'7';
    assert!(Fit::from_bytes(&bytes, "fit").unwrap_err().message.contains("has format 7"));
}

/// The file must never be saved anew: it stands for every fit of its format.
#[test]
fn a_fit_of_format_1_still_opens() {
    let fit = Fit::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fits/format-1.fit")).unwrap();
    let data = file("run,t,Feed (L/h),X,S\nnew,0,0.05,0.3,8\nnew,5,0.05,,\n");
    let found =
        Source::of_fit(&fit).compile().unwrap().with_fit(fit).unwrap().predict(&data).unwrap();
    assert_close(found.numbers("X").unwrap()[1], 1.76916872, 1e-6);
}

#[test]
fn start_values_are_checked() {
    let model = compile(
        "param k = 1 in [0, 2]; param w[2] = 0; param c = 0 per \"g\"; input x; output y = k * x + c + w[0];",
    );
    let cases = [
        (r#"{"kk": 1}"#, "no parameter `kk`"),
        (r#"{"k": 3}"#, "outside its bounds"),
        (r#"{"w": [1]}"#, "a list of 2 numbers"),
        (r#"{"k": "1"}"#, "one finite number"),
        (r#"{"c": {"z": 1}}"#, "no group `z`"),
    ];
    for (json, expected) in cases {
        let message =
            model.evaluate(&data(), Some(&Init::from_json(json).unwrap())).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn start_values_find_their_labels_however_written() {
    let (model, data) = (
        compile("param c = 0 per \"g\"; output y = c; minimize sse(y);"),
        file("g,y\n1.0,2\ne\u{301},3\n"),
    );
    let start = Init::from_json("{\"c\": {\"1\": 2, \"e\u{301}\": 3}}").unwrap();
    assert_eq!(model.evaluate(&data, Some(&start)).unwrap().objective, 0.0);
}

#[test]
fn the_unit_of_time_belongs_to_a_model() {
    let model = |unit: &str| compile(&format!("param k = 1; time t in {unit}; output y = k * t;"));
    let fit = model("hours").train(&file("t,y\n00:00:00,0\n02:00:00,1\n")).unwrap().into_fit();
    assert!(model("minutes").with_fit(fit).unwrap_err().message.contains("does not belong"));
}

#[test]
fn a_constant_that_no_fit_could_hold_is_refused() {
    let source = Source::new("const cap = 1; param k = 1; output y = min(k, cap);")
        .set("cap", f64::INFINITY);
    assert!(source.compile().unwrap_err().to_string().contains("finite"));
}
