//! Many models as generated Rust. It must do without `unsafe`, and document all that it declares.

// A build in release need not wait for them.
#![cfg(any(test, debug_assertions))]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

use ml_oracle::{Executable, Model};

include!(concat!(env!("OUT_DIR"), "/models.rs"));

#[cfg(test)]
#[path = "../../common/columns.rs"]
mod columns;
#[cfg(test)]
mod pairs;

#[cfg(test)]
mod tests {
    use ml_oracle::{Model, Optimizer, Solver, Table, Values};
    use rand::SeedableRng;

    use crate::columns::columns;

    fn flat(values: &Values) -> Vec<f64> {
        values.0.iter().flat_map(|(_, tensor)| tensor.numbers.clone()).collect()
    }

    #[test]
    fn unoptimised_code_needs_little_stack() {
        let data = columns(&mut rand_pcg::Pcg64::seed_from_u64(0), &[4, 3, 5, 6]);
        let (data, models) = (Table::from_columns(data).unwrap(), crate::random());
        let evaluate = move || {
            models.iter().all(|(_, model)| model.evaluate(&data, None).unwrap().objective > 0.0)
        };
        let thread = std::thread::Builder::new().stack_size(1 << 19).spawn(evaluate).unwrap();
        assert!(thread.join().unwrap());
    }

    #[test]
    fn both_back_ends_agree() {
        for (seed, (text, mut generated)) in (0..).zip(crate::random()) {
            let mut compiled = ml_oracle::compile(text).unwrap();
            if seed % 3 == 1 {
                let stiff = Solver::Stiff { rtol: Some(1e-3), atol: Some(1e-4) };
                [&mut compiled, &mut generated]
                    .into_iter()
                    .for_each(|model| model.settings_mut().solver = stiff);
            }
            let tolerance = if text.contains("f32") { 2e-3 } else { 1e-9 };
            let agree = |what: &str, a: &[f64], b: &[f64]| {
                let size = a.iter().fold(0.0, |size: f64, &value| size.hypot(value));
                let close = a.iter().zip(b).all(|(a, b)| (a - b).abs() <= tolerance * size);
                assert!(close && a.len() == b.len(), "{what}: {a:?}, but {b:?}\n{text}");
            };
            // One experiment takes one lane, and these take a block and a part of one.
            for lengths in [&[7][..], &[4, 3, 5, 6].repeat(5)] {
                let random = &mut rand_pcg::Pcg64::seed_from_u64(seed);
                let data = Table::from_columns(columns(random, lengths)).unwrap();
                let [a, b] =
                    [&compiled, &generated].map(|model| model.evaluate(&data, None).unwrap());
                agree("objective", &[a.objective], &[b.objective]);
                agree("gradient", &flat(&a.gradient), &flat(&b.gradient));

                // A wrong Jacobian would move the minimum. On a kink, rounding does too.
                let is_smooth =
                    compiled.description().states.iter().all(|it| it.lower.is_infinite());
                let optimizer = match compiled.description().program.squares {
                    Some(_) if lengths.len() == 1 && is_smooth => {
                        Optimizer::LeastSquares { iterations: Some(100) }
                    }
                    _ => Optimizer::Lbfgs { iterations: Some(1) },
                };
                let [a, b] = [&mut compiled, &mut generated].map(|model| {
                    model.settings_mut().optimizer = vec![optimizer];
                    model.train(&data).unwrap()
                });
                // Rounding decides which points a `require` adds.
                if compiled.description().program.requirements.is_empty() {
                    agree("the minimum", &[a.summary.objective], &[b.summary.objective]);
                }
                assert!(
                    b.verify().unwrap().iter().all(|it| it.finding == ml_oracle::Finding::Proved)
                );

                let b = generated.with_fit(a.clone().into_fit()).unwrap();
                let [first, second] = [&a, &b].map(|trained| trained.predict(&data).expect(text));
                agree("predictions", first.numbers("y").unwrap(), second.numbers("y").unwrap());
                let [first, second] = [&a, &b].map(|trained| {
                    let mut predictor = trained.predictor().unwrap();
                    let inputs = vec![0.3; predictor.names().inputs.len()];
                    let mut state = vec![0.2; predictor.names().states.len()];
                    let mut all = predictor
                        .output_jacobians(&state, &inputs)
                        .unwrap()
                        .by_inputs
                        .numbers
                        .clone();
                    if !state.is_empty() {
                        let step = predictor.step_with_jacobians(&mut state, &inputs, 0.5).unwrap();
                        all.extend(
                            step.by_state
                                .numbers
                                .iter()
                                .chain(&step.by_inputs.numbers)
                                .chain(&state),
                        );
                    }
                    all
                });
                agree("Jacobians", &first, &second);
            }
        }
    }
}
