//! Every two features work together through both back ends, or the compiler refuses them by name.

use ml_oracle::{Cells, Model, Table};

#[path = "../features.rs"]
#[allow(dead_code, reason = "the build has made the meetings")]
mod features;

/// Four runs of different lengths, with some cells missing.
fn data() -> Table {
    let rows: Vec<[f64; 2]> =
        (0..4).flat_map(|run| (0..5 + run % 2).map(move |t| [run, t].map(f64::from))).collect();
    let column = |cell: fn(f64, f64) -> f64| {
        Cells::from(Vec::from_iter(rows.iter().map(|&[run, t]| cell(run, t))))
    };
    Table::from_columns([
        ("run", column(|run, _| run)),
        ("plant", column(|run, _| run % 2.0)),
        ("t", column(|_, t| t)),
        ("F", column(|run, t| 0.1 + 0.03 * run + 0.04 * (3.0 * t + run).sin())),
        ("D", column(|_, t| if t == 2.0 { 0.2 } else { f64::NAN })),
        ("X", column(|run, t| 0.5 + (0.2 - 0.02 * run) * t)),
        ("S", column(|run, t| if t == run { f64::NAN } else { 4.0 - 0.3 * t })),
        ("P", column(|run, t| (0.7 * run + 2.0 * t).cos())),
        ("Q", column(|_, t| 7.0 - 0.5 * t)),
        ("N", column(|run, t| 5.0 + (run + t) % 3.0)),
        ("kind", column(|run, t| f64::from(t + run > 3.0))),
    ])
    .unwrap()
}

#[test]
fn refusals_name_their_cause() {
    for (feature, others, words) in features::REFUSED {
        for other in others {
            let message =
                ml_oracle::compile(&features::model(&[feature, other])).unwrap_err().to_string();
            assert!(message.contains(words), "{feature} with {other}: {message}");
        }
    }
}

#[test]
fn all_others_work() {
    let data = data();
    for (text, generated) in crate::meetings() {
        let (compiled, is_single) = (ml_oracle::compile(text).unwrap(), text.contains("f32"));
        let agree = |what: &str, a: f64, b: f64, tolerance: f64| {
            assert!((a - b).abs() <= tolerance * (1.0 + a.abs()), "{what}: {a}, but {b}\n{text}");
        };
        let rounding = if is_single { 5e-3 } else { 1e-6 };
        let [mut own, mut other] =
            [&compiled, &generated].map(|model| model.surface(&data, None).expect(text));
        let start = own.start.clone();
        let [(objective, gradient), found] =
            [&mut own, &mut other].map(|surface| surface.at(&start).expect(text));
        agree("objective", objective, found.0, rounding);

        // A direction that stays within the bounds on both sides.
        let room =
            |place: usize| (start[place] - own.lower[place]).min(own.upper[place] - start[place]);
        let direction: Vec<f64> = (0..start.len())
            .map(|place| (place as f64).cos() * room(place).min(start[place].abs()))
            .collect();
        let along =
            |gradient: &[f64]| gradient.iter().zip(&direction).map(|(a, b)| a * b).sum::<f64>();
        let step = if is_single { 1e-2 } else { 1e-4 };
        let [above, below] = [step, -step].map(|step| {
            let moved: Vec<f64> =
                start.iter().zip(&direction).map(|(value, change)| value + step * change).collect();
            own.at(&moved).expect(text).0
        });
        agree("slope", along(&gradient), along(&found.1), rounding);
        agree(
            "difference",
            along(&gradient),
            (above - below) / (2.0 * step),
            if is_single { 5e-2 } else { 2e-3 },
        );

        let trained = compiled.train(&data).expect(text);
        let loaded = generated.with_fit(trained.clone().into_fit()).expect(text);
        let [own, other] = [&trained, &loaded].map(|fit| fit.predict(&data).expect(text));
        for (&a, &b) in own.numbers("S").unwrap().iter().zip(other.numbers("S").unwrap()) {
            agree("prediction", a, b, rounding);
        }
    }
}
