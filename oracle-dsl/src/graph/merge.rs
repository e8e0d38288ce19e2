//! Merges the products of one matrix in a sum: `W x + c W y` is `W (x + c y)`.
//!
//! Each derivative of a network is a pass through its layers. A weighted sum of them, such as a Laplacian, then needs only one.
//! The rest of the sum stays as it is written, since multiplying out a difference would lose its digits.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Graph, Id, Mark, Op, Reads, Unary};

/// Each round merges one layer, from the last backwards.
const ROUNDS: usize = 16;

/// What products must share to be merged.
#[derive(Clone, Copy, PartialEq)]
struct Layer {
    matrix: Id,
    /// What the product is multiplied by.
    slope: Option<Id>,
    /// Whether it leaves a network, and so is marked as finite.
    is_last: bool,
}

/// A layer's result within a sum, which multiplies it by a shared scalar.
struct Term {
    node: Id,
    layer: Layer,
    vector: Id,
    factor: Id,
}

struct Search<'g> {
    graph: &'g mut Graph,
    users: FxHashMap<Id, usize>,
    /// The nodes that were seen as part of a larger sum.
    opened: FxHashSet<Id>,
}

impl Graph {
    pub fn merge_products(&mut self, results: Vec<&mut Id>) {
        let mut roots: Vec<Id> = results.iter().map(|result| **result).collect();
        for _ in 0..ROUNDS {
            let sums = self.mergeable(&roots);
            if sums.is_empty() {
                break;
            }
            let taken: FxHashSet<Id> = sums.values().flatten().map(|term| term.node).collect();
            let mut renewed = FxHashMap::default();
            roots = self.rewrite(&roots, |g, old, new| {
                let mut value =
                    if taken.contains(&old) { g.numbers(0.0, g.width(old)) } else { new };
                for terms in sums
                    .get(&old)
                    .iter()
                    .flat_map(|terms| terms.chunk_by(|a, b| a.layer == b.layer))
                {
                    let merged = g.merged(terms, &renewed);
                    value = g.add(value, merged);
                }
                renewed.insert(old, value);
                value
            });
        }
        results.into_iter().zip(roots).for_each(|(result, root)| *result = root);
    }

    /// For each sum, the terms that share their layer with another, layer by layer.
    fn mergeable(&mut self, roots: &[Id]) -> FxHashMap<Id, Vec<Term>> {
        let mut nodes = self.reachable(roots, |id| !self.reads(id, Reads::LANE));
        nodes.retain(|&id| self.reads(id, Reads::LANE));
        let (mut matrices, mut sums) = (FxHashSet::default(), FxHashMap::default());
        if nodes.iter().filter_map(|&id| self.linear_in(id)).all(|[of, _]| matrices.insert(of)) {
            return sums;
        }
        let users = self.users(nodes.iter().copied(), roots);
        let mut search = Search { graph: self, users, opened: FxHashSet::default() };
        for &id in nodes.iter().rev() {
            if matches!(search.graph.op(id), Op::Binary(Binary::Add | Binary::Subtract, _))
                && !search.opened.contains(&id)
            {
                let terms = search.terms(id);
                sums.extend((!terms.is_empty()).then_some((id, terms)));
            }
        }
        sums
    }

    /// The sum of one layer's terms. Layers have no guards, so a factor is made finite as a network's arguments are.
    fn merged(&mut self, terms: &[Term], renewed: &FxHashMap<Id, Id>) -> Id {
        let Layer { matrix, slope, is_last } = terms[0].layer;
        self.algebra(|a| {
            let guarded = |guard| {
                terms
                    .iter()
                    .map(move |term| (a.of(term.factor).unary(guard), renewed[&term.vector]))
            };
            let vector = a.sum(guarded(Unary::Tame).map(|(factor, vector)| factor * vector));
            let product = vector.map(|g, vector| g.linear(renewed[&matrix], vector));
            let product = slope.map_or(product, |slope| product * renewed[&slope]);
            let product = if is_last { product.mark(Mark::Finite) } else { product };
            (product + a.sum(guarded(Unary::Taint).map(|(taint, _)| taint))).id
        })
    }

    /// The matrix and the vector of a product without a bias.
    fn linear_in(&self, id: Id) -> Option<[Id; 2]> {
        match *self.op(id) {
            Op::Affine([matrix, vector, bias]) if self.is_zero(bias) => Some([matrix, vector]),
            _ => None,
        }
    }
}

impl Search<'_> {
    fn terms(&mut self, sum: Id) -> Vec<Term> {
        let (one, mut layers) = (self.graph.number(1.0), Vec::<Vec<Term>>::new());
        let mut pending = self.parts(one, sum);
        while let Some((factor, node)) = pending.pop() {
            if let Some((layer, vector)) = self.product(node) {
                let term = Term { node, layer, vector, factor };
                match layers.iter_mut().find(|terms| terms[0].layer == layer) {
                    Some(terms) => terms.push(term),
                    None => layers.push(vec![term]),
                }
            } else if self.has_one_user(node) {
                pending.extend(self.parts(factor, node));
            }
        }
        layers.into_iter().filter(|terms| terms.len() > 1).flatten().collect()
    }

    fn has_one_user(&self, id: Id) -> bool {
        self.users[&id] == 1 && self.graph.reads(id, Reads::LANE)
    }

    /// The operands in which a node is linear, each with its factor.
    fn parts(&mut self, factor: Id, id: Id) -> Vec<(Id, Id)> {
        let g = &mut *self.graph;
        let is_scalar = |x: Id| {
            !g.reads(x, Reads::LANE)
                && (g.width(x) == 1 || matches!(g.op(x), Op::Splat(_) | Op::Number(_)))
        };
        let parts = match *g.op(id) {
            Op::Binary(Binary::Add, [a, b]) => vec![(factor, a), (factor, b)],
            Op::Binary(Binary::Subtract, [a, b]) => vec![(factor, a), (g.negate(factor), b)],
            Op::Unary(Unary::Negate, x) => vec![(g.negate(factor), x)],
            Op::Binary(by @ Binary::Multiply, [own, x] | [x, own])
            | Op::Binary(by @ Binary::Divide, [x, own])
                if is_scalar(own) =>
            {
                let own = g.element(own, 0);
                vec![(g.binary(by, factor, own), x)]
            }
            _ => return Vec::new(),
        };
        self.opened.insert(id);
        parts
    }

    /// The layer that computes a node for its only user, and that layer's vector.
    fn product(&self, id: Id) -> Option<(Layer, Id)> {
        let layer = |slope, x| {
            let [matrix, vector] = self.graph.linear_in(x).filter(|_| self.has_one_user(x))?;
            Some((Layer { matrix, slope, is_last: false }, vector))
        };
        match *self.graph.op(id) {
            _ if !self.has_one_user(id) => None,
            Op::Mark(Mark::Finite, x) => {
                self.product(x).map(|(layer, vector)| (Layer { is_last: true, ..layer }, vector))
            }
            Op::Binary(Binary::Multiply, [a, b]) => layer(Some(a), b).or(layer(Some(b), a)),
            _ => layer(None, id),
        }
    }
}
