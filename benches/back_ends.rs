//! Times the macro's code beside the JIT's, on one core: `cargo bench --bench back_ends [NAME]`.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::time::Instant;

use ml_oracle::{Descent, Executable, Model, Optimizer, Solver, Table, Training, include_oracle};

include_oracle!("../examples/bioreactor/model.orc");
include_oracle!("../examples/classifier/model.orc");
include_oracle!("../examples/fin/model.orc");
include_oracle!("../examples/kinetics/model.orc");
include_oracle!("yeast.orc");

const ROUNDS: usize = 15;
const STEPS: usize = 40;

/// The median time of a step, in microseconds.
fn step_time(model: &Executable, data: &Table) -> f64 {
    let mut moments = Vec::with_capacity(STEPS + 1);
    let training = Training::new().observe(|_| {
        moments.push(Instant::now());
        ControlFlow::Continue(())
    });
    model.train_with(data, training).expect("the model trains");
    median(moments.windows(2).map(|pair| 1e6 * (pair[1] - pair[0]).as_secs_f64()).collect())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The time of one call, in microseconds.
fn call_time<R>(calls: u32, mut call: impl FnMut() -> R) -> f64 {
    let start = Instant::now();
    (0..calls).for_each(|_| drop(black_box(call())));
    1e6 * start.elapsed().as_secs_f64() / f64::from(calls)
}

/// The two take turns, so that a change in the machine's speed touches both.
fn report<M>(name: &str, both: &mut [M; 2], mut time: impl FnMut(&mut M) -> f64) {
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(|_| both.each_mut().map(&mut time)).collect();
    let [jit, rust] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
    let ratio = median(rounds.iter().map(|[jit, rust]| jit / rust).collect());
    println!("{name:<48} {jit:>10.2} {rust:>10.2} {ratio:>8.2}");
}

fn compare(name: &str, generated: &impl Model, data: &Table) {
    if !std::env::args().skip(1).all(|word| word.starts_with('-') || name.contains(&word)) {
        return;
    }
    let generated = generated.executable();
    let mut both =
        [ml_oracle::compile(generated.source()).expect("it compiles"), generated.clone()];
    for model in &mut both {
        let settings = model.settings_mut();
        settings.clone_from(generated.settings());
        let descent = Descent { rate: 1e-4, epochs: STEPS, ..Descent::default() };
        (settings.optimizer, settings.split) =
            (vec![Optimizer::Adam(descent)], Some([1.0, 0.0, 0.0]));
    }
    report(&format!("{name}: gradient and Adam"), &mut both, |model| step_time(model, data));

    let mut fits = both.map(|model| model.train(data).expect("the model trains"));
    report(&format!("{name}: predict the table"), &mut fits, |fit| {
        call_time(3, || fit.predict(data))
    });
    let mut predictors = fits.map(|fit| fit.predictor().expect("it has a predictor"));
    let [inputs, start] = [&predictors[0].names().inputs, &predictors[0].names().states]
        .map(|names| vec![0.5; names.len()]);
    let mut state = start.clone();
    if start.is_empty() {
        return report(&format!("{name}: one row"), &mut predictors, |own| {
            call_time(999, || own.predict(&inputs).expect("it predicts")[0])
        });
    }
    report(&format!("{name}: one step with Jacobians"), &mut predictors, |own| {
        call_time(99, || {
            state.copy_from_slice(&start);
            own.step_with_jacobians(&mut state, &inputs, 0.5).map(drop).expect("it steps")
        })
    });
}

/// Runs that differ in their feed and their start. Their measurements only need to be there.
fn cultures(runs: usize) -> Table {
    let rows = || (0..runs).flat_map(|run| (0..25).map(move |row| (run as f64, f64::from(row))));
    let column =
        |value: fn(f64, f64) -> f64| rows().map(|(run, row)| value(run, row)).collect::<Vec<_>>();
    Table::from_columns([
        ("run", column(|run, _| run)),
        ("t", column(|_, row| 0.5 * row)),
        ("F", column(|run, row| 0.01 + 0.002 * (run + row).sin())),
        ("X", column(|run, row| 1.0 + 0.2 * run.sin() + 0.3 * row)),
        ("S", column(|run, row| (8.0 + run.cos()) / (1.0 + 0.2 * row))),
        ("E", column(|_, row| 0.1 + 0.05 * row)),
    ])
    .expect("the columns are equally long")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    println!("{:<48} {:>10} {:>10} {:>8}", "", "JIT, µs", "macro, µs", "speed-up");
    compare("bioreactor", &Bioreactor::new(), &Table::open("examples/bioreactor/runs.csv")?);
    compare("classifier", &FlowRegime::new(), &Table::open("examples/classifier/flows.csv")?);
    compare("fin", &Fin::new(), &Table::open("examples/fin/sensors.csv")?);
    compare("kinetics", &Kinetics::new(), &Table::open("examples/kinetics/batches.csv")?);
    for runs in [1, 640] {
        let mut yeast = Yeast::new();
        compare(&format!("yeast, {runs} runs"), &yeast, &cultures(runs));
        yeast.settings_mut().solver = Solver::Rk4 { steps: 2 };
        compare(&format!("yeast, {runs} runs, RK4"), &yeast, &cultures(runs));
    }
    Ok(())
}
