//! Merges the products of one matrix in a sum: `W x + c W y` is `W (x + c y)`.
//!
//! Each derivative of a network is a pass through its layers. A weighted sum of them, such as a Laplacian, then needs only one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Graph, Id, Mark, Op, Reads, Unary};

/// A scalar factor, and a value.
type Term = (Id, Id);

/// What terms must share to be merged.
#[derive(Clone, Copy, PartialEq)]
struct Layer {
    matrix: Id,
    /// What the product is multiplied by.
    slope: Option<Id>,
    /// Whether it leaves a network, and so is marked as finite.
    is_last: bool,
}

struct Merger<'g> {
    graph: &'g mut Graph,
    users: FxHashMap<Id, usize>,
    /// The nodes that were taken apart as part of a larger sum.
    opened: FxHashSet<Id>,
}

impl Graph {
    pub fn merge_products(&mut self, results: Vec<&mut Id>) {
        let roots: Vec<Id> = results.iter().map(|result| **result).collect();
        let nodes = self.reachable(&roots, |id| !self.reads(id, Reads::LANE));
        let mut matrices = FxHashSet::default();
        if nodes.iter().filter_map(|&id| self.factors(id)).all(|[of, _]| matrices.insert(of)) {
            return;
        }
        let mut users = FxHashMap::default();
        let operands = nodes.iter().flat_map(|&id| self.op(id).operands());
        operands.chain(&roots).for_each(|&id| *users.entry(id).or_default() += 1);
        let (one, mut replacements) = (self.number(1.0), Vec::new());
        let mut merger = Merger { graph: self, users, opened: FxHashSet::default() };
        for &id in nodes.iter().rev() {
            let is_sum =
                matches!(merger.graph.op(id), Op::Binary(Binary::Add | Binary::Subtract, _));
            if is_sum && merger.graph.reads(id, Reads::LANE) && !merger.opened.contains(&id) {
                let parts = merger.parts((one, id)).expect("a sum has parts");
                let (sum, has_merged) = merger.sum(parts);
                replacements.extend(has_merged.then_some((id, sum)));
            }
        }
        let merged = self.substitute(&roots, &replacements);
        results.into_iter().zip(merged).for_each(|(result, merged)| *result = merged);
    }

    /// The matrix and the vector of a product without a bias.
    fn factors(&self, id: Id) -> Option<[Id; 2]> {
        match *self.op(id) {
            Op::Affine([matrix, vector, bias]) if self.is_zero(bias) => Some([matrix, vector]),
            _ => None,
        }
    }
}

impl Merger<'_> {
    fn has_one_user(&self, id: Id) -> bool {
        self.users.get(&id) == Some(&1) && self.graph.reads(id, Reads::LANE)
    }

    /// The terms that add up to this one. Only finite factors may move into the layers, which have no guards.
    fn parts(&mut self, (factor, id): Term) -> Option<Vec<Term>> {
        let g = &mut *self.graph;
        let is_factor = |x: Id| g.width(x) == 1 && g.is_finite(x) && !g.reads(x, Reads::LANE);
        Some(match *g.op(id) {
            Op::Binary(Binary::Add, [a, b]) => vec![(factor, a), (factor, b)],
            Op::Binary(Binary::Subtract, [a, b]) => vec![(factor, a), (g.negate(factor), b)],
            Op::Unary(Unary::Negate, x) => vec![(g.negate(factor), x)],
            Op::Binary(Binary::Multiply, [own, x] | [x, own]) if is_factor(own) => {
                vec![(g.multiply(factor, own), x)]
            }
            _ => return None,
        })
    }

    /// The layer that computes a node for its only user, and that layer's vector.
    fn product(&self, id: Id) -> Option<(Layer, Id)> {
        match *self.graph.op(id) {
            _ if !self.has_one_user(id) => None,
            Op::Mark(Mark::Finite, x) => {
                self.product(x).map(|(layer, vector)| (Layer { is_last: true, ..layer }, vector))
            }
            Op::Binary(Binary::Multiply, [a, b]) => {
                [[a, b], [b, a]].into_iter().find_map(|[slope, x]| {
                    let [matrix, vector] =
                        self.graph.factors(x).filter(|_| self.has_one_user(x))?;
                    Some((Layer { matrix, slope: Some(slope), is_last: false }, vector))
                })
            }
            _ => {
                let [matrix, vector] = self.graph.factors(id)?;
                Some((Layer { matrix, slope: None, is_last: false }, vector))
            }
        }
    }

    /// The sum of some terms, and whether it has fewer products than they do.
    fn sum(&mut self, mut pending: Vec<Term>) -> (Id, bool) {
        let (mut terms, mut layers) = (Vec::new(), Vec::<(Layer, Term, Vec<Term>)>::new());
        while let Some(term @ (factor, id)) = pending.pop() {
            if let Some((layer, vector)) = self.product(id) {
                match layers.iter_mut().find(|(known, ..)| *known == layer) {
                    Some((.., vectors)) => vectors.push((factor, vector)),
                    None => layers.push((layer, term, vec![(factor, vector)])),
                }
            } else if self.has_one_user(id)
                && let Some(parts) = self.parts(term)
            {
                self.opened.insert(id);
                pending.extend(parts);
            } else {
                terms.push(self.graph.multiply(factor, id));
            }
        }
        let has_merged = layers.iter().any(|(.., vectors)| vectors.len() > 1);
        for (Layer { matrix, slope, is_last }, (factor, first), vectors) in layers {
            if vectors.len() == 1 {
                terms.push(self.graph.multiply(factor, first));
                continue;
            }
            let (vector, g) = (self.sum(vectors).0, &mut *self.graph);
            let product = g.linear(matrix, vector);
            let product = slope.map_or(product, |slope| g.multiply(slope, product));
            terms.push(if is_last { g.mark(Mark::Finite, product) } else { product });
        }
        (self.graph.sum(terms), has_merged)
    }
}
