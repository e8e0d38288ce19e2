//! Runs a graph that is linear in its tangent leaves backwards.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::graph::{Binary, Graph, Id, Mark, Op, Reads, Unary};

/// The cotangent of each tangent leaf, given pairs of a linear node and its cotangent.
pub fn transpose(g: &mut Graph, results: &[(Id, Id)]) -> FxHashMap<Id, Id> {
    let roots: Vec<Id> = results.iter().map(|&(root, _)| root).collect();
    let mut received: FxHashMap<Id, Vec<(usize, Id)>> = FxHashMap::default();
    for &(root, cotangent) in results {
        received.entry(root).or_default().push((0, cotangent));
    }
    let mut leaves = FxHashMap::default();
    for id in g.reachable(&roots, |id| !g.reads(id, Reads::TANGENT)).into_iter().rev() {
        let Some(pieces) = received.remove(&id).filter(|_| g.reads(id, Reads::TANGENT)) else {
            continue;
        };
        let cotangent = assemble(g, &pieces, g.width(id));
        if let Some(name) = g.name(id) {
            g.call(cotangent, name);
        }
        match *g.op(id) {
            _ if g.is_zero(cotangent) => {}
            Op::Leaf(_) => drop(leaves.insert(id, cotangent)),
            Op::Slice(whole, offset) => {
                received.entry(whole).or_default().push((offset, cotangent))
            }
            _ => {
                for (place, operand) in g.op(id).operands().to_vec().into_iter().enumerate() {
                    if g.reads(operand, Reads::TANGENT) {
                        let share = rule(g, id, place, cotangent);
                        received.entry(operand).or_default().extend(share.map(|share| (0, share)));
                    }
                }
            }
        }
    }
    leaves
}

/// What the operand at `place` receives from `c`, the cotangent of `y`.
fn rule(g: &mut Graph, y: Id, place: usize, c: Id) -> Option<Id> {
    Some(match (g.op(y).clone(), place) {
        (Op::Unary(Unary::Negate, _), _) | (Op::Binary(Binary::Subtract, _), 1) => g.negate(c),
        (Op::Unary(Unary::Tame, _) | Op::Binary(Binary::Add | Binary::Subtract, _), _) => c,
        (Op::Unary(Unary::Taint, _), _) => return None,
        (Op::Binary(Binary::Multiply | Binary::Absorb, factors), _) => {
            g.absorb(c, factors[1 - place])
        }
        (Op::Select([condition, ..]), 1) => g.mask(condition, c),
        (Op::Select([condition, ..]), 2) => {
            let zero = g.number(0.0);
            g.select(condition, zero, c)
        }
        (Op::Mark(Mark::Finite, _), _) => g.mark(Mark::Finite, c),
        (Op::Splat(_), _) => g.total(c),
        (Op::Total(x), _) => g.splat(c, g.width(x)),
        (Op::Concat(parts), _) => {
            let offset = parts[..place].iter().map(|&part| g.width(part)).sum();
            g.slice(c, offset, g.width(parts[place]))
        }
        (Op::Affine([_, vector, _]), 0) => g.outer(c, vector),
        (Op::Affine([matrix, ..]), 1) => g.transposed(matrix, c),
        (Op::Affine(_), 2) => c,
        (Op::Transposed([_, vector]), 0) => g.outer(vector, c),
        (Op::Transposed([matrix, _]), 1) => g.linear(matrix, c),
        (Op::Outer([_, row]), 0) => g.linear(c, row),
        (Op::Outer([column, _]), 1) => g.transposed(c, column),
        (Op::Solve([matrix, _], transposed), 1) => g.solve(matrix, c, !transposed),
        (op, _) => unreachable!("{op:?} is not linear in operand {place}"),
    })
}

/// Adds up pieces, each at its offset, into one vector.
fn assemble(g: &mut Graph, pieces: &[(usize, Id)], width: usize) -> Id {
    let (whole, parts): (Vec<_>, Vec<_>) = pieces.iter().partition(|(_, x)| g.width(*x) == width);
    let mut runs: BTreeMap<usize, Vec<Id>> = BTreeMap::from([(0, Vec::new()), (width, Vec::new())]);
    for &(offset, part) in &parts {
        runs.extend([offset, offset + g.width(part)].map(|edge| (edge, Vec::new())));
    }
    let edges: Vec<usize> = runs.keys().copied().collect();
    for &(offset, part) in &parts {
        let first = edges.partition_point(|&edge| edge < offset);
        let end = offset + g.width(part);
        for run in edges[first..].windows(2).take_while(|run| run[0] < end) {
            let share = g.slice(part, run[0] - offset, run[1] - run[0]);
            runs.entry(run[0]).or_default().push(share);
        }
    }
    let sum_of_run = |run: &[usize]| {
        let sum = g.sum(runs[&run[0]].iter().copied());
        g.splat(sum, run[1] - run[0])
    };
    let sums: Vec<Id> = edges.windows(2).map(sum_of_run).collect();
    let scattered = g.concat(&sums);
    g.sum(whole.iter().map(|&(_, piece): &(usize, Id)| piece).chain([scattered]))
}
