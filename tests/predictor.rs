//! Rows, steps and their Jacobians, against closed forms and differences, without allocating.

#[path = "common/columns.rs"]
mod columns;
mod common;
#[allow(dead_code)]
#[path = "common/programs.rs"]
mod programs;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::*;
use ml_oracle::{Executable, Jacobians, Predictor, Table};
use rand::SeedableRng;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

const UNTRAINED: &str = "split = none; optimizer = adam(epochs = 0);";

fn untrained(source: &str, settings: &str, data: &Table) -> Predictor<Executable> {
    train(&format!("{source} train {{ {UNTRAINED} {settings} }}"), data).predictor().unwrap()
}

fn random_data(seed: u64) -> Table {
    let random = &mut rand_pcg::Pcg64::seed_from_u64(seed);
    Table::from_columns(columns::columns(random, &[5, 4])).unwrap()
}

/// `at` is the state and then the inputs, of which the first `skipped` have no derivative.
fn check(
    found: &Jacobians,
    at: &[f64],
    skipped: usize,
    mut function: impl FnMut(&[f64]) -> Vec<f64>,
) {
    let states = found.by_state.columns;
    for place in (0..states).chain(states + skipped..at.len()) {
        let [below, above] = [-1e-6, 1e-6].map(|step| {
            let mut moved = at.to_vec();
            moved[place] += step;
            function(&moved)
        });
        for row in 0..above.len() {
            let slope = match place.checked_sub(states + skipped) {
                Some(input) => found.by_inputs[row][input],
                None => found.by_state[row][place],
            };
            let difference = (above[row] - below[row]) / 2e-6;
            assert!(
                (slope - difference).abs() < 1e-6 * (1.0 + slope.abs()),
                "{row}, {place}: {slope}, {difference}"
            );
        }
    }
}

#[test]
fn a_step_and_its_jacobians_match_the_closed_form() {
    let source = "param k = 0.7; time t; input u, dose; state x = first(x);
                  jump(x) = dose; der(x) = u - k * x; output x;";
    let mut tank = untrained(source, "", &file("t,u,dose,x\n0,1,0,2\n1,1,0,2\n"));
    let mut state = tank.start(&[5.0, 0.0, 0.0], &[2.0]).unwrap().to_vec();
    let jacobians = tank.step_with_jacobians(&mut state, &[5.0, 3.0, 0.5], 2.0).unwrap();
    let decay = (-1.4f64).exp();
    assert_close(state[0], 2.5 * decay + 3.0 / 0.7 * (1.0 - decay), 1e-6);
    assert_close(jacobians.by_state[0][0], decay, 1e-5);
    assert_close(jacobians.by_inputs[0][0], (1.0 - decay) / 0.7, 1e-5);
    assert_close(jacobians.by_inputs[0][1], decay, 1e-5);
}

#[test]
fn random_steps_match_differences_and_allocate_nothing() {
    for seed in 0..8 {
        let solver = [
            "rk4(steps = 2)",
            "explicit(rtol = 1e-12, atol = 1e-12)",
            "stiff(rtol = 1e-11, atol = 1e-11)",
        ][seed as usize / 3];
        let settings = format!("experiment = \"run\"; solver = {solver};");
        let mut model = untrained(&programs::dynamic_model(seed), &settings, &random_data(seed));
        let at = [0.2, -0.4, 0.5, 0.4, 0.1, -0.3, 0.7, 0.2, -0.6, 0.9, 0.3];
        let (state, inputs) = at.split_at(3);
        let count = allocations(|| {
            let mut state: [f64; 3] = model.start(inputs, &[0.0; 3]).unwrap().try_into().unwrap();
            model.step(&mut state, inputs, 0.5).unwrap();
            model.step_with_jacobians(&mut state, inputs, 0.5).unwrap();
            model.observe(&state, inputs).unwrap();
            model.output_jacobians(&state, inputs).unwrap();
            model.function("g", &[0.1]).unwrap();
        });
        assert_eq!(count, 0);

        let step = model.step_with_jacobians(&mut state.to_vec(), inputs, 0.5).unwrap().clone();
        check(&step, &at, 1, |at| {
            let mut state = at[..3].to_vec();
            model.step(&mut state, &at[3..], 0.5).unwrap();
            state
        });
        let outputs = model.output_jacobians(state, inputs).unwrap().clone();
        check(&outputs, &at, 1, |at| model.observe(&at[..3], &at[3..]).unwrap().to_vec());
    }
}

#[test]
fn steps_retrace_a_simulation() {
    let source = "param c = 1 per experiment; time t; input u; state x = first(x); state n = 0;
                  next(n) = n + u; der(x) = c * n - x + if t > 1.3 { 1 } else { 0 }; output x;
                  train { experiment = \"run\"; split = none; }";
    let data = file("run,t,u,x\na,0,1,1\na,1,-2,2\na,2.5,0,1\nb,0,1,1\nb,1,1,4\n");
    let trained = train(source, &data);
    let mut model = trained.predictor_for(&[("run", "a")]).unwrap();
    let mut state = model.start(&[0.0, 1.0], &[1.0]).unwrap().to_vec();
    model.step(&mut state, &[0.0, 1.0], 1.0).unwrap();
    model.step(&mut state, &[1.0, -2.0], 1.5).unwrap();
    assert_close(state[0], trained.predict(&data).unwrap().numbers("x").unwrap()[2], 1e-5);
    assert!(trained.predictor_for(&[("run", "c")]).err().unwrap().message.contains("no group `c`"));
}

#[test]
fn one_row_many_rows_and_a_table_agree() {
    let source =
        "input x, z; learn f(x, z) = dense(5, tanh) |> dense(3); output w = x * f(x, z)[0];
                  output class three[3] = f(x, z); output class two = z * f(x, z)[1];";
    let rows: Vec<[f64; 2]> = (0..200).map(f64::from).map(|row| [row.sin(), row.cos()]).collect();
    let column = |value: &dyn Fn(usize) -> f64| (0..200).map(value).collect::<Vec<_>>();
    let data = table([
        ("x", column(&|row| rows[row][0])),
        ("z", column(&|row| rows[row][1])),
        ("w", column(&|row| row as f64)),
        ("three", column(&|row| (row % 3) as f64)),
        ("two", column(&|row| (row % 2) as f64)),
    ]);
    let trained = train(&format!("{source} train {{ {UNTRAINED} }}"), &data);
    let (mut model, all) = (trained.predictor().unwrap(), trained.predict(&data).unwrap());
    let mut many = vec![[0.0; 6]; 200];
    let count = allocations(|| {
        model.predict_many(&rows, &mut many).unwrap();
        model.predict(&rows[0]).unwrap();
    });
    assert_eq!(count, 0);
    let names = ["w", "three_p_0", "three_p_1", "three_p_2", "two_p_0", "two_p_1"];
    for (row, inputs) in rows.iter().enumerate() {
        for (place, &one) in model.predict(inputs).unwrap().iter().enumerate() {
            let expected = all.numbers(names[place]).unwrap()[row];
            assert_close(one, expected, 1e-10);
            assert_close(many[row][place], expected, 1e-10);
        }
    }
    let jacobians = model.output_jacobians(&[], &rows[1]).unwrap().clone();
    check(&jacobians, &rows[1], 0, |at| model.predict(at).unwrap().to_vec());
}

#[test]
fn misuse_is_an_error_that_changes_nothing() {
    let source = "time t; input u; state x = 1; der(x) = u * x^2 + 0 * t + first(x); output x; param k = 1; output y = k * log(x);";
    let mut model = untrained(source, "", &file("t,u,x,y\n0,0,1,0\n1,0,2,0\n"));
    let mut state = [1.0];
    let mut refuses = |model: &mut Predictor<Executable>, inputs: &[f64], duration, expected| {
        let message = model.step(&mut state, inputs, duration).unwrap_err().message;
        assert!(message.contains(expected) && state == [1.0], "{message}");
    };
    refuses(&mut model, &[0.0, 1.0], 1.0, "`first(x)` has no finite value");
    model.start(&[0.0, 0.0], &[0.0, f64::NAN]).unwrap();
    refuses(&mut model, &[0.0], 1.0, "inputs must be 2, not 1");
    refuses(&mut model, &[0.0, f64::NAN], 1.0, "the input `u` is NaN");
    refuses(&mut model, &[1e16, 1.0], 1.0, "lost in the rounding");
    refuses(&mut model, &[0.0, 1.0], -1.0, "cannot last -1");
    refuses(&mut model, &[0.0, 1.0], 2.0, "cannot get past `x`");
    assert!(model.predict(&[0.0, 1.0]).unwrap_err().message.contains("depend on its state"));
    assert!(model.observe(&[-1.0], &[0.0, 1.0]).unwrap_err().message.contains("`y` is NaN"));
    model.step(&mut state, &[0.0, 1.0], 0.5).unwrap();
    assert_close(state[0], 2.0, 1e-6);
}

#[test]
fn the_first_row_may_lie_after_the_start() {
    let source = "param k = 0.5; time t = 0; state x = 8; der(x) = -k * x; output y = x;";
    let mut model = untrained(source, "", &file("t,y\n1,4\n"));
    assert_close(model.start(&[2.0], &[0.0]).unwrap()[0], 8.0 / 1f64.exp(), 1e-6);
    assert!(model.start(&[-1.0], &[0.0]).unwrap_err().message.contains("before the start"));
}

#[test]
fn an_infinite_slope_is_an_error() {
    let source =
        "param k = 1; input u; state s = 0; next(s) = k * s + sqrt(u); output y = s + sqrt(u);";
    let (mut model, mut state) = (untrained(source, "", &file("u,y\n1,1\n")), [2.0]);
    assert!(
        model
            .output_jacobians(&state, &[0.0])
            .unwrap_err()
            .message
            .contains("`y` has no finite slope in `u`")
    );
    assert!(model.step_with_jacobians(&mut state, &[0.0], 1.0).is_err());
}
