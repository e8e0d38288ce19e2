//! The graph: a flat, hash-consed arena of operations on vectors. A scalar has width 1.
//!
//! Operands precede their users, so ascending ids are a valid order of evaluation.

mod algebra;
mod build;
mod expansions;
mod interpret;
mod merge;
mod op;
mod reads;
mod roots;
mod shape;

pub use algebra::{Algebra, Value};
pub use expansions::Covariance;
pub use op::{Binary, Leaf, Mark, Op, Unary};
pub use reads::Reads;
pub use roots::{Block, System};

use oracle_abi::Transcendental;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

struct Node {
    op: Op,
    width: usize,
    reads: Reads,
    /// Neither infinite nor NaN, short of overflow in plain arithmetic.
    finite: bool,
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    known: FxHashMap<(Op, usize), Id>,
    /// What nodes are called, for the readers of generated code.
    names: FxHashMap<Id, String>,
    /// The equations of each iterate.
    systems: FxHashMap<Id, System>,
    /// The kernel of each process; and what each expansion starts from, and adds for a centre.
    pub covariances: Vec<Covariance>,
    summands: FxHashMap<Id, [Id; 2]>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn widest(&self) -> usize {
        self.nodes.iter().map(|node| node.width).fold(1, usize::max)
    }

    pub fn op(&self, id: Id) -> &Op {
        &self.nodes[id.0 as usize].op
    }

    pub fn width(&self, id: Id) -> usize {
        self.nodes[id.0 as usize].width
    }

    pub fn reads(&self, id: Id, any_of: Reads) -> bool {
        self.nodes[id.0 as usize].reads.any(any_of)
    }

    pub fn is_finite(&self, id: Id) -> bool {
        self.nodes[id.0 as usize].finite
    }

    /// The value of every element, if the node is a number.
    pub fn as_number(&self, id: Id) -> Option<f64> {
        match self.op(id) {
            Op::Number(bits) => Some(f64::from_bits(*bits)),
            _ => None,
        }
    }

    pub fn is_zero(&self, id: Id) -> bool {
        self.as_number(id) == Some(0.0)
    }

    pub fn name(&self, id: Id) -> Option<String> {
        match (self.names.get(&id), self.op(id)) {
            (Some(name), _) => Some(name.clone()),
            (_, Op::Slice(whole, offset)) => Some(format!("{}_{offset}", self.name(*whole)?)),
            (_, Op::Splat(inner) | Op::Mark(_, inner)) => self.name(*inner),
            _ => None,
        }
    }

    /// Names a node, unless it has a name or is a number.
    pub fn call(&mut self, id: Id, name: impl Into<String>) -> Id {
        if self.as_number(id).is_none() {
            self.names.entry(self.unmarked(id)).or_insert_with(|| name.into());
        }
        id
    }

    /// Names a derivative after its node. A leaf that stages share takes the new name `anyway`.
    pub fn name_derivative(&mut self, derivative: Id, of: Id, anyway: bool) {
        if anyway {
            self.names.remove(&derivative);
        }
        if let Some(name) = self.name(of).filter(|name| name.len() < 40) {
            self.call(derivative, format!("d_{name}"));
        }
    }

    /// The node behind any marks.
    pub fn unmarked(&self, mut id: Id) -> Id {
        while let Op::Mark(_, inner) = self.op(id) {
            id = *inner;
        }
        id
    }

    pub fn is_condition(&self, id: Id) -> bool {
        match self.op(self.unmarked(id)) {
            Op::Binary(binary, _) => binary.is_condition(),
            Op::Unary(unary, _) => *unary == Unary::Not,
            Op::Splat(inner) | Op::Slice(inner, _) => self.is_condition(*inner),
            _ => matches!(self.as_number(id), Some(0.0 | 1.0)),
        }
    }

    /// All that `roots` depend on, in order, without looking behind a node at which `stop` holds.
    pub fn reachable(&self, roots: &[Id], stop: impl Fn(Id) -> bool) -> Vec<Id> {
        let mut seen = FxHashSet::default();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if seen.insert(id) && !stop(id) {
                pending.extend(self.op(id).operands());
            }
        }
        let mut order: Vec<Id> = seen.into_iter().collect();
        order.sort_unstable();
        order
    }

    /// How often each node is an operand of one of `nodes`, or among `roots`.
    pub fn users(&self, nodes: impl Iterator<Item = Id>, roots: &[Id]) -> FxHashMap<Id, usize> {
        let mut users = FxHashMap::default();
        let operands = nodes.flat_map(|id| self.op(id).operands());
        operands.chain(roots).for_each(|&id| *users.entry(id).or_default() += 1);
        users
    }

    /// The leaves of the given kinds that `roots` depend on.
    pub fn leaves(&self, roots: &[Id], kinds: Reads) -> Vec<(Id, Leaf)> {
        let nodes = self.reachable(roots, |id| !self.reads(id, kinds));
        let leaf = |id| match self.op(id) {
            Op::Leaf(leaf) if self.reads(id, kinds) => Some((id, *leaf)),
            _ => None,
        };
        nodes.into_iter().filter_map(leaf).collect()
    }

    /// `roots` with some nodes replaced, and simplified anew.
    pub fn substitute(&mut self, roots: &[Id], replacements: &[(Id, Id)]) -> Vec<Id> {
        let mut new: FxHashMap<Id, Id> = replacements.iter().copied().collect();
        let Some(&oldest) = new.keys().min() else { return roots.to_vec() };
        for id in self.reachable(roots, |id| id < oldest || new.contains_key(&id)) {
            if !new.contains_key(&id)
                && let Some(rebuilt) = self.rebuild_from(id, &new)
            {
                new.insert(id, rebuilt);
            }
        }
        roots.iter().map(|root| *new.get(root).unwrap_or(root)).collect()
    }

    /// `roots` with each node passed through `change`, which gets the old node and the new one.
    pub fn rewrite(
        &mut self,
        roots: &[Id],
        mut change: impl FnMut(&mut Graph, Id, Id) -> Id,
    ) -> Vec<Id> {
        let mut new: FxHashMap<Id, Id> = FxHashMap::default();
        for id in self.reachable(roots, |_| false) {
            let rebuilt = self.rebuild_from(id, &new).unwrap_or(id);
            let changed = change(self, id, rebuilt);
            new.extend((changed != id).then_some((id, changed)));
        }
        roots.iter().map(|root| *new.get(root).unwrap_or(root)).collect()
    }

    /// A node on new operands, if it has any.
    fn rebuild_from(&mut self, id: Id, new: &FxHashMap<Id, Id>) -> Option<Id> {
        let operands = self.op(id).operands();
        operands.iter().find(|operand| new.contains_key(operand))?;
        let operands: Vec<Id> = operands.iter().map(|x| *new.get(x).unwrap_or(x)).collect();
        let rebuilt = self.rebuild(id, &operands);
        if let Some(name) = self.names.get(&id).cloned() {
            self.call(rebuilt, name);
        }
        Some(rebuilt)
    }

    /// The same operation on other operands.
    pub fn rebuild(&mut self, id: Id, with: &[Id]) -> Id {
        let width = self.width(id);
        match *self.op(id) {
            Op::Number(_) | Op::Leaf(_) => id,
            Op::Unary(unary, _) => self.unary(unary, with[0]),
            Op::Binary(binary, _) => self.binary(binary, with[0], with[1]),
            Op::Apply(Transcendental::Pow, _) => self.power(with[0], with[1]),
            Op::Apply(function, _) => self.apply_two(function, with[0], with[1]),
            Op::Select(_) => self.select(with[0], with[1], with[2]),
            Op::Mark(mark, _) => self.mark(mark, with[0]),
            Op::Splat(_) => self.splat(with[0], width),
            Op::Slice(_, offset) => self.slice(with[0], offset, width),
            Op::Concat(_) => self.concat(with),
            Op::Total(_) => self.total(with[0]),
            Op::Affine(_) => self.affine(with[0], with[1], with[2]),
            Op::Transposed(_) => self.transposed(with[0], with[1]),
            Op::Outer(_) => self.outer(with[0], with[1]),
            Op::Solve(_, transposed) => self.solve(with[0], with[1], transposed),
            Op::Iterate(..) => self.rebuild_iterate(id, with),
            Op::Expansion { process, order, .. } => self.expansion(process, order, with[0]),
            Op::Root(_) => self.system(with[0]).root,
        }
    }

    fn intern(&mut self, op: Op, width: usize) -> Id {
        let key = (op, width);
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let op = key.0.clone();
        let reads = match &op {
            Op::Leaf(leaf) => Reads::of(*leaf),
            _ => op
                .operands()
                .iter()
                .fold(Reads::NONE, |all, x| all | self.nodes[x.0 as usize].reads),
        };
        let reads = match op {
            Op::Iterate(..) | Op::Mark(Mark::Solved(_), _) => reads | Reads::ROOT,
            Op::Expansion { .. } => reads | Reads::PARAMETER | Reads::POSTERIOR,
            _ => reads,
        };
        let id = Id(self.nodes.len() as u32);
        self.nodes.push(Node { finite: self.stays_finite(&op), op, width, reads });
        self.known.insert(key, id);
        id
    }

    fn stays_finite(&self, op: &Op) -> bool {
        use Transcendental::*;
        let all = |operands: &[Id]| operands.iter().all(|&operand| self.is_finite(operand));
        match op {
            Op::Number(bits) => f64::from_bits(*bits).is_finite(),
            Op::Leaf(leaf) => !Reads::of(*leaf).any(Reads::UNBOUNDED),
            Op::Unary(Unary::Tame | Unary::Not, _)
            | Op::Mark(Mark::Finite, _)
            | Op::Iterate(..) => true,
            Op::Solve(..) | Op::Root(_) | Op::Expansion { .. } => false,
            Op::Binary(binary, _) if binary.is_condition() => true,
            Op::Binary(Binary::Divide, [a, b]) => {
                self.is_finite(*a) && self.as_number(*b).is_some_and(f64::is_normal)
            }
            Op::Select([_, branches @ ..]) => all(branches),
            Op::Apply(Exp, [x, _]) => self.is_finite(*x) && self.is_never_positive(*x),
            Op::Unary(Unary::Sqrt, _) | Op::Apply(Log | Tan | Sinh | Cosh | LogGamma | Pow, _) => {
                false
            }
            _ => all(op.operands()),
        }
    }

    fn is_never_positive(&self, id: Id) -> bool {
        match self.op(id) {
            Op::Binary(Binary::Min, operands) => operands.iter().any(|&x| self.is_zero(x)),
            Op::Unary(Unary::Negate, x) => {
                matches!(self.op(*x), Op::Binary(Binary::Multiply, [a, b]) if a == b)
            }
            _ => false,
        }
    }
}
