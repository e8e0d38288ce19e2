//! Roots of equations, and the linear systems that their derivatives need.
//!
//! An iterate's operands are what its equations read, so every pass sees through it. The equations
//! themselves are ordinary nodes that follow it, and the scheduler repeats them until they hold.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Graph, Id, Mark, Op, Reads, Unary};
use crate::differentiate::tangents;

/// Equations that must be solved together.
#[derive(Clone)]
pub struct Block {
    /// The place of its first unknown in the model.
    pub first: usize,
    /// An unknown leaf for each number, with its bounds.
    pub leaves: Vec<Id>,
    pub bounds: Vec<[f64; 2]>,
    /// A vector that reads no other unknown leaf.
    pub residual: Id,
}

/// A block at its iterate.
pub struct System {
    pub block: Block,
    pub root: Id,
    /// The lower and the upper bounds.
    pub bounds: [Id; 2],
    /// The residual, the magnitude of its terms, and its Jacobian.
    pub body: [Id; 3],
}

impl Graph {
    pub fn system(&self, iterate: Id) -> &System {
        &self.systems[&iterate]
    }

    /// The root of a block. One that is linear and has no bounds needs no search.
    pub fn root(&mut self, block: Block, guess: Id) -> Id {
        let jacobian = self.jacobian(&block);
        let inside = self.reachable(&[block.residual], |id| !self.reads(id, Reads::UNKNOWN));
        let may_jump = |&id: &Id| self.reads(id, Reads::UNKNOWN) && self.is_condition(id);
        let is_bounded = block.bounds.iter().flatten().any(|bound| bound.is_finite());
        if is_bounded || self.reads(jacobian, Reads::UNKNOWN) || inside.iter().any(may_jump) {
            let iterate = self.iterate(block, guess);
            return self.system(iterate).root;
        }
        let zero = self.number(0.0);
        let zeros: Vec<(Id, Id)> = block.leaves.iter().map(|&leaf| (leaf, zero)).collect();
        let offset = self.substitute(&[block.residual], &zeros)[0];
        let side = self.negate(offset);
        match block.leaves.len() {
            1 => {
                let root = self.divide(side, jacobian);
                let taint = self.unary(Unary::Taint, root);
                let taint = self.mark(Mark::Fixed, taint);
                self.add(root, taint)
            }
            _ => self.solve(jacobian, side, false),
        }
    }

    fn iterate(&mut self, block: Block, guess: Id) -> Id {
        let is_open = |id| self.reads(id, Reads::UNKNOWN);
        let mut operands = self.reachable(&[block.residual], |id| !is_open(id));
        let process_of = |&id: &Id| match *self.op(id) {
            Op::Expansion { process, arguments, .. } if is_open(id) => {
                Some((process, self.width(arguments)))
            }
            _ => None,
        };
        let processes: Vec<(usize, usize)> = operands.iter().filter_map(process_of).collect();
        operands.retain(|&id| !is_open(id) && self.as_number(id).is_none());
        operands.insert(0, guess);
        // No node stands for a posterior, so its value at the origin does.
        for (process, arity) in processes {
            let origin = self.numbers(0.0, arity);
            operands.push(self.expansion(process, 0, origin));
        }
        let iterate = self.intern(Op::Iterate(block.first, operands.into()), block.leaves.len());
        if !self.systems.contains_key(&iterate) {
            let open = [block.residual, self.magnitude(block.residual), self.jacobian(&block)];
            let body = open.map(|part| self.close(&block, iterate, part));
            let bounds = [0, 1].map(|side| {
                let numbers: Vec<Id> =
                    block.bounds.iter().map(|bounds| self.number(bounds[side])).collect();
                self.concat(&numbers)
            });
            let root = self.intern(Op::Root(iterate), block.leaves.len());
            self.systems.insert(iterate, System { block, root, bounds, body });
        }
        iterate
    }

    pub(super) fn rebuild_iterate(&mut self, iterate: Id, with: &[Id]) -> Id {
        let block = self.system(iterate).block.clone();
        let pairs = self.op(iterate).operands().iter().copied().zip(with.iter().copied());
        let residual = self.substitute(&[block.residual], &pairs.skip(1).collect::<Vec<_>>())[0];
        self.iterate(Block { residual, ..block }, with[0])
    }

    /// An expression of a block's leaves, at its iterate.
    pub fn close(&mut self, block: &Block, iterate: Id, open: Id) -> Id {
        let pairs: Vec<(Id, Id)> =
            block.leaves.iter().copied().zip(self.elements(iterate)).collect();
        self.substitute(&[open], &pairs)[0]
    }

    fn jacobian(&mut self, block: &Block) -> Id {
        let (one, zeros) = (self.number(1.0), self.numbers(0.0, block.leaves.len()));
        let mut entries = Vec::new();
        for &leaf in &block.leaves {
            let column = tangents(self, &[block.residual], &[(leaf, one)])[0].unwrap_or(zeros);
            entries.extend(self.elements(column));
        }
        // Most entries of a large block are 0, and a run of them is one store.
        let runs: Vec<&[Id]> =
            entries.chunk_by(|&a, &b| self.is_zero(a) && self.is_zero(b)).collect();
        let parts: Vec<Id> = runs.into_iter().map(|run| self.splat(run[0], run.len())).collect();
        self.concat(&parts)
    }

    /// What `value` would be if no terms cancelled.
    fn magnitude(&mut self, value: Id) -> Id {
        let is_arithmetic = |g: &Graph, id| {
            use Binary::*;
            let op = g.op(id);
            matches!(
                op,
                Op::Binary(Add | Subtract | Multiply | Divide, _)
                    | Op::Unary(Unary::Negate, _)
                    | Op::Mark(..)
                    | Op::Concat(_)
            )
        };
        let mut sizes: FxHashMap<Id, Id> = FxHashMap::default();
        for id in self.reachable(&[value], |id| !is_arithmetic(self, id)) {
            let size = match self.op(id).clone() {
                Op::Binary(Binary::Add | Binary::Subtract, [a, b]) => {
                    self.add(sizes[&a], sizes[&b])
                }
                Op::Binary(Binary::Multiply, [a, b]) => {
                    // An error in one factor is magnified by the other's value.
                    let [first, second] = [(a, b), (b, a)].map(|(own, other)| {
                        let factor = self.unary(Unary::Abs, other);
                        self.multiply(sizes[&own], factor)
                    });
                    self.binary(Binary::Max, first, second)
                }
                Op::Binary(Binary::Divide, [a, b]) => {
                    let divisor = self.unary(Unary::Abs, b);
                    self.divide(sizes[&a], divisor)
                }
                Op::Unary(Unary::Negate, x) | Op::Mark(_, x) => sizes[&x],
                Op::Concat(parts) => {
                    self.concat(&parts.iter().map(|part| sizes[part]).collect::<Vec<_>>())
                }
                _ => self.unary(Unary::Abs, id),
            };
            sizes.insert(id, size);
        }
        sizes[&value]
    }

    /// A right side of 0 gives 0, whatever the matrix.
    pub fn solve(&mut self, matrix: Id, side: Id, transposed: bool) -> Id {
        match self.width(side) {
            _ if self.is_zero(side) => side,
            1 => {
                let reciprocal = self.with_number(1.0, Binary::Divide, matrix);
                self.absorb(side, reciprocal)
            }
            width => self.intern(Op::Solve([matrix, side], transposed), width),
        }
    }

    /// The iterates and expansions that `values` depend on, in order, without looking behind `stop`.
    /// Each is computed by a loop.
    pub fn loops(&self, values: &[Id], stop: &dyn Fn(Id) -> bool) -> Vec<Id> {
        let mut nodes = self
            .reachable(values, |id| !self.reads(id, Reads::ROOT | Reads::POSTERIOR) || stop(id));
        nodes.retain(|&id| {
            matches!(self.op(id), Op::Iterate(..) | Op::Expansion { .. }) && !stop(id)
        });
        nodes
    }

    /// `values`, and all that the loops on the way to them compute.
    pub fn with_bodies(&self, values: &[Id], stop: impl Fn(Id) -> bool) -> Vec<Id> {
        let (mut all, mut seen, mut done) = (values.to_vec(), FxHashSet::default(), 0);
        while done < all.len() {
            let loops = self.loops(&all[std::mem::replace(&mut done, all.len())..], &stop);
            for id in loops.into_iter().filter(|&id| seen.insert(id)) {
                match self.systems.get(&id) {
                    Some(system) => all.extend(system.body.into_iter().chain(system.bounds)),
                    None => all.extend(self.summand(id)),
                }
            }
        }
        all
    }
}
