//! The built-in functions of numbers, as expansions into primitives.

use std::f64::consts::{FRAC_1_SQRT_2, LN_10};

use oracle_abi::Transcendental::*;

use crate::graph::{Binary, Graph, Id, Mark, Unary};

pub struct Builtin {
    pub name: &'static str,
    pub arity: usize,
    pub expand: fn(&mut Graph, &[Id]) -> Id,
}

const fn builtin(name: &'static str, arity: usize, expand: fn(&mut Graph, &[Id]) -> Id) -> Builtin {
    Builtin { name, arity, expand }
}

const BUILTINS: [Builtin; 27] = [
    builtin("exp", 1, |g, x| g.apply(Exp, x[0])),
    builtin("log", 1, |g, x| g.apply(Log, x[0])),
    builtin("log10", 1, log10),
    builtin("sqrt", 1, |g, x| g.unary(Unary::Sqrt, x[0])),
    builtin("abs", 1, |g, x| g.unary(Unary::Abs, x[0])),
    builtin("sign", 1, sign),
    builtin("min", 2, |g, x| g.binary(Binary::Min, x[0], x[1])),
    builtin("max", 2, |g, x| g.binary(Binary::Max, x[0], x[1])),
    builtin("clamp", 3, clamp),
    builtin("sin", 1, |g, x| g.apply(Sin, x[0])),
    builtin("cos", 1, |g, x| g.apply(Cos, x[0])),
    builtin("tan", 1, |g, x| g.apply(Tan, x[0])),
    builtin("atan", 1, |g, x| g.apply(Atan, x[0])),
    builtin("atan2", 2, |g, x| g.apply_two(Atan2, x[0], x[1])),
    builtin("sinh", 1, |g, x| g.apply(Sinh, x[0])),
    builtin("cosh", 1, |g, x| g.apply(Cosh, x[0])),
    builtin("tanh", 1, |g, x| g.apply(Tanh, x[0])),
    builtin("erf", 1, |g, x| g.apply(Erf, x[0])),
    builtin("sigmoid", 1, |g, x| g.apply(Sigmoid, x[0])),
    builtin("softplus", 1, |g, x| g.apply(Softplus, x[0])),
    builtin("relu", 1, |g, x| g.with_number(0.0, Binary::Max, x[0])),
    builtin("elu", 1, elu),
    builtin("silu", 1, silu),
    builtin("gelu", 1, gelu),
    builtin("dot", 2, |g, x| dot(g, x[0], x[1])),
    builtin("norm", 1, norm),
    builtin("total", 1, |g, x| g.total(x[0])),
];

/// The functions that look at their arguments' syntax or at the data, with their arity.
pub const SPECIAL: [(&str, usize); 17] = [
    ("diff", 2),
    ("lag", 2),
    ("first", 1),
    ("observed", 1),
    ("sum", 1),
    ("mean", 1),
    ("sse", 1),
    ("mse", 1),
    ("mae", 1),
    ("huber", 2),
    ("nll", 2),
    ("poisson", 1),
    ("binomial", 2),
    ("cross_entropy", 1),
    ("evidence", 1),
    ("l1", 1),
    ("l2", 1),
];

pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|builtin| builtin.name).chain(SPECIAL.map(|(name, _)| name))
}

pub fn dot(g: &mut Graph, a: Id, b: Id) -> Id {
    let products = g.multiply(a, b);
    g.total(products)
}

fn norm(g: &mut Graph, x: &[Id]) -> Id {
    let squares = dot(g, x[0], x[0]);
    g.unary(Unary::Sqrt, squares)
}

fn log10(g: &mut Graph, x: &[Id]) -> Id {
    if let Some(value) = g.as_number(x[0]) {
        return g.numbers(value.log10(), g.width(x[0]));
    }
    let (log, base) = (g.apply(Log, x[0]), g.number(LN_10));
    g.divide(log, base)
}

fn sign(g: &mut Graph, x: &[Id]) -> Id {
    let zero = g.number(0.0);
    let [above, below] = [[zero, x[0]], [x[0], zero]].map(|[a, b]| {
        let holds = g.binary(Binary::Less, a, b);
        g.mark(Mark::Sign, holds)
    });
    g.subtract(above, below)
}

fn clamp(g: &mut Graph, x: &[Id]) -> Id {
    let raised = g.binary(Binary::Max, x[0], x[1]);
    g.binary(Binary::Min, raised, x[2])
}

fn elu(g: &mut Graph, x: &[Id]) -> Id {
    let zero = g.number(0.0);
    let below = g.binary(Binary::Min, x[0], zero);
    let exp = g.apply(Exp, below);
    let (curve, above) =
        (g.with_number(-1.0, Binary::Add, exp), g.binary(Binary::Less, zero, x[0]));
    g.select(above, x[0], curve)
}

fn silu(g: &mut Graph, x: &[Id]) -> Id {
    let gate = g.apply(Sigmoid, x[0]);
    g.multiply(x[0], gate)
}

fn gelu(g: &mut Graph, x: &[Id]) -> Id {
    let scaled = g.scale(FRAC_1_SQRT_2, x[0]);
    let erf = g.apply(Erf, scaled);
    let (gate, half) = (g.with_number(1.0, Binary::Add, erf), g.scale(0.5, x[0]));
    g.multiply(half, gate)
}
