//! Recognises an objective that is a sum of squares, or has the curvature of one, which Gauss-Newton methods can use.

use super::{SumOfSquares, Term};
use crate::graph::{Binary, Graph, Id, Leaf, Op, Reads, Unary};

/// A shared subexpression is visited once for each use, so the search needs an end.
const BUDGET: usize = 500_000;

/// `weight * base^2`, or `weight * base` for a total. It counts where `mask` holds.
#[derive(Clone, Copy)]
struct Piece {
    weight: Id,
    mask: Id,
    base: Id,
}

struct Search<'a> {
    graph: &'a mut Graph,
    visits: usize,
    squares: Vec<Piece>,
    totals: Vec<(usize, Piece)>,
}

pub fn recognise(graph: &mut Graph, objective: Id, terms: &[Term]) -> Option<SumOfSquares> {
    let Search { squares, totals, .. } = Search::run(graph, objective)?;
    let is_plain = |graph: &Graph, piece: &Piece| graph.as_number(piece.mask) == Some(1.0);
    let mut found = SumOfSquares { residuals: Vec::new(), penalties: Vec::new(), is_exact: true };
    for piece in squares {
        if !is_plain(graph, &piece) || graph.reads(piece.base, Reads::TOTAL) {
            return None;
        }
        found.penalties.push((graph.as_number(piece.weight)?, piece.base));
    }
    let mut summed: Vec<usize> = totals.iter().map(|&(term, _)| term).collect();
    summed.sort_unstable();
    summed.dedup();
    for term in summed {
        let value = terms[term].value;
        if graph
            .leaves(&[value], Reads::TOTAL)
            .iter()
            .any(|&(total, _)| graph.reads(total, Reads::ACTIVE))
        {
            return None;
        }
        let exact = Search::run(graph, value).map(|search| search.squares);
        found.is_exact &= exact.is_some();
        let squares = exact.or_else(|| Some(Search::run(graph, terms[term].stand_in)?.squares))?;
        for Piece { weight, mask, base } in squares {
            let root = graph.unary(Unary::Sqrt, weight);
            let residual = graph.multiply(root, base);
            found.residuals.push((term, graph.mask(mask, residual)));
        }
    }
    Some(found)
}

impl Search<'_> {
    fn run(graph: &mut Graph, root: Id) -> Option<Search<'_>> {
        let one = graph.number(1.0);
        let mut search = Search { graph, visits: 0, squares: Vec::new(), totals: Vec::new() };
        let mut pending = vec![(Piece { weight: one, mask: one, base: root }, 0)];
        while let Some((piece, element)) = pending.pop() {
            pending.extend(search.visit(piece, element)?.into_iter().rev());
        }
        let negative = |piece: &Piece| {
            search
                .graph
                .as_number(piece.weight)
                .is_some_and(|weight| weight < 0.0 || weight.is_nan())
        };
        let any_negative =
            search.squares.iter().chain(search.totals.iter().map(|(_, piece)| piece)).any(negative);
        (!any_negative).then_some(search)
    }

    /// Takes one element of `piece.base` apart. Returns what is left to visit, or `None` if it
    /// is no sum of squares.
    fn visit(&mut self, piece: Piece, element: usize) -> Option<Vec<(Piece, usize)>> {
        self.visits += 1;
        let g = &mut *self.graph;
        let is_fixed = |g: &Graph, id| !g.reads(id, Reads::ACTIVE);
        let part = |base| (Piece { base, ..piece }, element);
        let weighted = |g: &mut Graph, binary, factor, base| {
            let factor = g.element(factor, element);
            (Piece { weight: g.binary(binary, piece.weight, factor), base, ..piece }, element)
        };
        Some(match g.op(piece.base).clone() {
            _ if self.visits > BUDGET => return None,
            _ if is_fixed(g, piece.base) => Vec::new(),
            Op::Leaf(Leaf::Total { term, .. }) => {
                self.totals.push((term, piece));
                Vec::new()
            }
            Op::Binary(Binary::Multiply, [a, b]) if a == b => {
                self.squares.push(Piece { base: g.element(a, element), ..piece });
                Vec::new()
            }
            Op::Binary(Binary::Add, [a, b]) => vec![part(a), part(b)],
            Op::Binary(Binary::Subtract, [a, b]) if is_fixed(g, b) => vec![part(a)],
            Op::Binary(Binary::Multiply, [a, b] | [b, a]) if is_fixed(g, a) => {
                vec![weighted(g, Binary::Multiply, a, b)]
            }
            Op::Binary(Binary::Divide, [a, b]) if is_fixed(g, b) => {
                vec![weighted(g, Binary::Divide, b, a)]
            }
            // `w * r * r`.
            Op::Binary(Binary::Multiply, [a, b] | [b, a]) if matches!(*g.op(a), Op::Binary(Binary::Multiply, [w, r] | [r, w]) if r == b && is_fixed(g, w)) =>
            {
                let factor = *g.op(a).operands().iter().find(|&&operand| operand != b)?;
                let square = g.square(b);
                vec![weighted(g, Binary::Multiply, factor, square)]
            }
            // `r^2 / y^2`.
            Op::Binary(Binary::Divide, [a, b]) => {
                let [above, below] = [a, b].map(|id| match *g.op(id) {
                    Op::Binary(Binary::Multiply, [x, y]) if x == y => Some(x),
                    _ => None,
                });
                let ratio = g.divide(above?, below?);
                vec![part(g.square(ratio))]
            }
            Op::Select([condition, a, b]) if is_fixed(g, condition) => {
                let holds = g.element(condition, element);
                let fails = g.unary(Unary::Not, holds);
                let mut within = |condition, base| {
                    (
                        Piece { mask: g.binary(Binary::And, piece.mask, condition), base, ..piece },
                        element,
                    )
                };
                vec![within(holds, a), within(fails, b)]
            }
            Op::Total(vector) => match *g.op(vector) {
                Op::Binary(Binary::Multiply, [a, b])
                    if a == b && !g.reads(piece.mask, Reads::LANE) =>
                {
                    self.squares.push(Piece { base: a, ..piece });
                    Vec::new()
                }
                _ => (0..g.width(vector))
                    .map(|element| (Piece { base: vector, ..piece }, element))
                    .collect(),
            },
            Op::Slice(whole, offset) => vec![(Piece { base: whole, ..piece }, offset + element)],
            Op::Splat(_) | Op::Concat(_) => {
                vec![(Piece { base: g.element(piece.base, element), ..piece }, 0)]
            }
            _ => return None,
        })
    }
}
