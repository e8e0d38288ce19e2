//! The derivative of each primitive along a direction.

use std::f64::consts::FRAC_2_SQRT_PI;

use oracle_abi::Transcendental;
use rustc_hash::FxHashMap;

use crate::graph::{Binary, Graph, Id, Mark, Op, Reads, Unary};

/// How each root moves, given pairs of a node and how it moves.
pub fn tangents(graph: &mut Graph, roots: &[Id], seeds: &[(Id, Id)]) -> Vec<Option<Id>> {
    let mut moves: FxHashMap<Id, Id> = seeds.iter().copied().collect();
    for id in graph.reachable(roots, |id| moves.contains_key(&id)) {
        let operands = graph.op(id).operands();
        let given: Vec<Option<Id>> = operands.iter().map(|x| moves.get(x).copied()).collect();
        if moves.contains_key(&id) || given.iter().all(Option::is_none) {
            continue;
        }
        if let Some(tangent) = rule(graph, id, &given).filter(|&tangent| !graph.is_zero(tangent)) {
            graph.name_derivative(tangent, id, false);
            moves.insert(id, tangent);
        }
    }
    roots.iter().map(|root| moves.get(root).copied()).collect()
}

/// The tangent of `y`, from those of its operands.
fn rule(g: &mut Graph, y: Id, t: &[Option<Id>]) -> Option<Id> {
    let width = g.width(y);
    Some(match g.op(y).clone() {
        Op::Number(_) | Op::Leaf(_) | Op::Unary(Unary::Not, _) => return None,
        Op::Unary(linear @ (Unary::Negate | Unary::Tame | Unary::Taint), _) => {
            g.unary(linear, t[0]?)
        }
        Op::Unary(Unary::Abs, x) => times(g, t[0], |g| sign(g, x))?,
        Op::Unary(Unary::Sqrt, _) => times(g, t[0], |g| g.with_number(0.5, Binary::Divide, y))?,
        Op::Binary(binary, operands) => return arithmetic(g, binary, y, operands, [t[0], t[1]]),
        Op::Apply(Transcendental::Pow, [x, p]) => {
            let along_base = times(g, t[0], |g| {
                let less = g.with_number(-1.0, Binary::Add, p);
                let lower = g.power(x, less);
                g.absorb(p, lower)
            });
            let along_exponent = times(g, t[1], |g| {
                let log = g.apply(Transcendental::Log, x);
                g.absorb(y, log)
            });
            plus(g, along_base, along_exponent)?
        }
        Op::Apply(Transcendental::Atan2, [rise, run]) => {
            let squares = [g.square(rise), g.square(run)];
            let length = g.sum(squares);
            let (up, along) = (times(g, t[0], |_| run), times(g, t[1], |g| g.negate(rise)));
            let turn = plus(g, up, along);
            times(g, turn, |g| g.with_number(1.0, Binary::Divide, length))?
        }
        Op::Apply(function, [x, _]) => times(g, t[0], |g| slope(g, function, x, y))?,
        Op::Select([condition, ..]) => choose(g, condition, [t[1], t[2]]),
        Op::Mark(Mark::Finite, _) => g.mark(Mark::Finite, t[0]?),
        Op::Mark(Mark::Solved(_), _) | Op::Root(_) => t[0]?,
        Op::Mark(..) => return None,
        // The implicit function theorem.
        Op::Iterate(_, operands) => {
            let (block, [.., jacobian]) = (g.system(y).block.clone(), g.system(y).body);
            let moving = operands.iter().zip(t).skip(1).filter_map(|(&x, &t)| Some((x, t?)));
            let open = tangents(g, &[block.residual], &moving.collect::<Vec<_>>())[0]?;
            let drift = g.close(&block, y, open);
            let side = g.negate(drift);
            g.solve(jacobian, side, false)
        }
        Op::Expansion { process, order, arguments } => {
            let (next, moved) = (g.expansion(process, order + 1, arguments), t[0]?);
            if width == 1 {
                let products = g.absorb(moved, next);
                return Some(g.total(products));
            }
            lane_product(g, next, moved, false)
        }
        Op::Solve([matrix, _], transposed) => {
            let lost = t[0].map(|moved| lane_product(g, moved, y, transposed));
            let side = arithmetic(g, Binary::Subtract, y, [y, y], [t[1], lost])?;
            g.solve(matrix, side, transposed)
        }
        Op::Splat(_) => g.splat(t[0]?, width),
        Op::Slice(_, offset) => g.slice(t[0]?, offset, width),
        Op::Concat(parts) => {
            let or_zero =
                |(t, &part): (&Option<Id>, &Id)| t.unwrap_or(g.numbers(0.0, g.width(part)));
            let parts: Vec<Id> = t.iter().zip(&parts).map(or_zero).collect();
            g.concat(&parts)
        }
        Op::Total(_) => g.total(t[0]?),
        Op::Affine([matrix, vector, _]) => {
            let product = bilinear(g, Graph::linear, [matrix, vector], [t[0], t[1]]);
            plus(g, product, t[2])?
        }
        Op::Transposed(operands) => bilinear(g, Graph::transposed, operands, [t[0], t[1]])?,
        Op::Outer(operands) => bilinear(g, Graph::outer, operands, [t[0], t[1]])?,
    })
}

fn arithmetic(
    g: &mut Graph,
    binary: Binary,
    y: Id,
    [a, b]: [Id; 2],
    t: [Option<Id>; 2],
) -> Option<Id> {
    match binary {
        Binary::Add => plus(g, t[0], t[1]),
        Binary::Subtract => {
            let opposite = t[1].map(|t| g.negate(t));
            plus(g, t[0], opposite)
        }
        Binary::Multiply | Binary::Absorb if a == b => times(g, t[0], |g| g.scale(2.0, a)),
        Binary::Multiply | Binary::Absorb => bilinear(g, Graph::absorb, [a, b], t),
        Binary::Divide => {
            let lost = times(g, t[1], |_| y);
            let change = arithmetic(g, Binary::Subtract, y, [a, b], [t[0], lost]);
            times(g, change, |g| g.with_number(1.0, Binary::Divide, b))
        }
        Binary::Min | Binary::Max => {
            // A reverse pass can tell the side from a layer's result, and then its argument need not be kept.
            let is_reverse = t[1].is_some_and(|t| g.reads(t, Reads::TANGENT));
            let b = if is_reverse && g.as_number(a).is_some() && g.width(y) > 1 { y } else { b };
            let [low, high] = if binary == Binary::Min { [a, b] } else { [b, a] };
            let first_wins = g.binary(Binary::LessEqual, low, high);
            Some(choose(g, first_wins, t))
        }
        Binary::Less | Binary::LessEqual | Binary::Equal | Binary::And | Binary::Or => None,
    }
}

/// The derivative of `y = function(x)`.
fn slope(g: &mut Graph, function: Transcendental, x: Id, y: Id) -> Id {
    use Transcendental::*;
    let one_and_square = |g: &mut Graph, binary, of| {
        let square = g.square(of);
        g.with_number(1.0, binary, square)
    };
    match function {
        Exp => y,
        Log => g.with_number(1.0, Binary::Divide, x),
        Tanh => one_and_square(g, Binary::Subtract, y),
        Tan => one_and_square(g, Binary::Add, y),
        Sigmoid => {
            let rest = g.with_number(1.0, Binary::Subtract, y);
            g.multiply(y, rest)
        }
        Softplus => g.apply(Sigmoid, x),
        Sin => g.apply(Cos, x),
        Cos => {
            let sine = g.apply(Sin, x);
            g.negate(sine)
        }
        Atan => {
            let spread = one_and_square(g, Binary::Add, x);
            g.with_number(1.0, Binary::Divide, spread)
        }
        Sinh => g.apply(Cosh, x),
        Cosh => g.apply(Sinh, x),
        Erf => {
            let square = g.square(x);
            let exponent = g.negate(square);
            let bell = g.apply(Exp, exponent);
            g.scale(FRAC_2_SQRT_PI, bell)
        }
        LogGamma => unreachable!("the counts that reach the gamma function are fixed"),
        Pow | Atan2 => unreachable!("functions of two operands have their own rules"),
    }
}

/// A matrix that lists its columns and may differ between lanes, times a vector. Only a square one may
/// be transposed.
fn lane_product(g: &mut Graph, matrix: Id, vector: Id, transposed: bool) -> Id {
    let (columns, mut parts) = (g.width(vector), Vec::new());
    let size = g.width(matrix) / columns;
    for place in 0..columns {
        let column = g.slice(matrix, place * size, size);
        let factor = if transposed { vector } else { g.element(vector, place) };
        let products = g.absorb(column, factor);
        parts.push(if transposed { g.total(products) } else { products });
    }
    if transposed { g.concat(&parts) } else { g.sum(parts) }
}

fn sign(g: &mut Graph, x: Id) -> Id {
    let zero = g.number(0.0);
    let (above, below) = (g.binary(Binary::Less, zero, x), g.binary(Binary::Less, x, zero));
    g.subtract(above, below)
}

fn choose(g: &mut Graph, condition: Id, branches: [Option<Id>; 2]) -> Id {
    let zero = g.number(0.0);
    g.select(condition, branches[0].unwrap_or(zero), branches[1].unwrap_or(zero))
}

fn bilinear(
    g: &mut Graph,
    product: fn(&mut Graph, Id, Id) -> Id,
    [a, b]: [Id; 2],
    t: [Option<Id>; 2],
) -> Option<Id> {
    let first = t[0].map(|t| product(g, t, b));
    let second = t[1].map(|t| product(g, a, t));
    plus(g, first, second)
}

/// A tangent times a partial derivative. Zero absorbs, so that a branch that is not taken, or a
/// factor that is 0, adds nothing even where the other factor is infinite or NaN.
fn times(g: &mut Graph, tangent: Option<Id>, partial: impl FnOnce(&mut Graph) -> Id) -> Option<Id> {
    let tangent = tangent?;
    let partial = partial(g);
    Some(g.absorb(tangent, partial))
}

fn plus(g: &mut Graph, a: Option<Id>, b: Option<Id>) -> Option<Id> {
    a.into_iter().chain(b).reduce(|a, b| g.add(a, b))
}
