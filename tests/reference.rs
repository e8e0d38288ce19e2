//! Stiff equations and a DAE, against diffsol's BDF method, which shares nothing with our stepper.

mod common;

use common::*;
use diffsol::{DenseMatrix, NalgebraLU, NalgebraMat, OdeBuilder, OdeSolverMethod};

const TIMES: [f64; 4] = [0.01, 0.3, 2.0, 30.0];

/// A Michaelis-Menten mechanism with a fast binding step. The third variable is the free enzyme,
/// from its balance if `mass` is 0, and else from its rate.
fn reference(binding: f64, mass: f64) -> Vec<[f64; 3]> {
    let third = move |balance: f64, rate: f64| if mass == 0.0 { balance } else { rate };
    let problem = OdeBuilder::<NalgebraMat<f64>>::new()
        .rtol(1e-11)
        .atol([1e-14])
        .rhs_implicit(
            move |x, _, _, y| {
                let net = binding * x[0] * x[2] - 5e3 * x[1];
                y.copy_from_slice(&[
                    -net,
                    net - 2.0 * x[1],
                    third(x[1] + x[2] - 0.1, 2.0 * x[1] - net),
                ]);
            },
            move |x, _, _, v, y| {
                let net = binding * (v[0] * x[2] + x[0] * v[2]) - 5e3 * v[1];
                y.copy_from_slice(&[-net, net - 2.0 * v[1], third(v[1] + v[2], 2.0 * v[1] - net)]);
            },
        )
        .mass(move |v, _, _, beta, y| {
            (0..3).for_each(|at| y[at] = [1.0, 1.0, mass][at] * v[at] + beta * y[at])
        })
        .init(|_, _, y| y.copy_from_slice(&[3.0, 0.0, 0.1]), 3)
        .build()
        .unwrap();
    let (states, _) = problem.bdf::<NalgebraLU<f64>>().unwrap().solve_dense(&TIMES).unwrap();
    (0..TIMES.len()).map(|row| [0, 1, 2].map(|state| states.get_index(state, row))).collect()
}

#[test]
fn stiff_kinetics_and_their_dae_match_diffsol() {
    let forms = [
        (1.0, "state e = 0.1; der(e) = 2 * c - net;"),
        (0.0, "unknown e = 1; equation c + e = 0.1;"),
        (0.0, "unknown e = 1 in [0, inf]; equation log(c + e) = log(0.1);"),
    ];
    for ((mass, enzyme), solver) in
        forms.into_iter().flat_map(|form| [(form, ""), (form, "solver = stiff();")])
    {
        let source = format!(
            "param binding = 1e4; time t = 0; state s = 3; state c = 0; {enzyme} let net = binding * s * e - 5e3 * c;
             der(s) = -net; der(c) = net - 2 * c; output s, c, e; minimize sum(s + 10 * e);
             train {{ {solver} optimizer = adam(epochs = 0); }}"
        );
        let data = table([("t", TIMES.to_vec())]);
        let found = train(&source, &data).predict(&data).unwrap();
        for (row, expected) in reference(1e4, mass).into_iter().enumerate() {
            for (name, expected) in ["s", "c", "e"].into_iter().zip(expected) {
                let found = found.numbers(name).unwrap()[row];
                assert!(
                    (found - expected).abs() < 1e-5 * expected + 1e-8,
                    "{name}: {found}, not {expected}, in {source}"
                );
            }
        }
        let objective =
            |binding| reference(binding, mass).iter().map(|x| x[0] + 10.0 * x[2]).sum::<f64>();
        let slope = (objective(1e4 + 10.0) - objective(1e4 - 10.0)) / 20.0;
        assert_close(value(&evaluate(&source, &data).gradient, "binding"), slope, 1e-3);
    }
}
