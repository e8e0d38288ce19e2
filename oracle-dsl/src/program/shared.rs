//! The values that all lanes share, and where each lies.
//!
//! What lanes read and that depends on no lane is computed once, by `prepare`. Lanes add its
//! cotangent at the same offset of `sums`, and `pull` passes that on to the parameters.

use oracle_abi::{Penalty, Shared};
use rustc_hash::FxHashMap;

use crate::check::Equations;
use crate::graph::{Graph, Id, Leaf, Op, Reads};
use crate::loops::{Buffer, Instruction, Place};
use crate::schedule::Matrix;

pub struct SharedValues {
    layout: Shared,
    /// Where the centre leaves start.
    centres: usize,
    offsets: FxHashMap<Id, usize>,
    /// What `prepare` computes, with its offset.
    pub prepared: Vec<(Id, usize)>,
    /// The copies of matrices that it makes afterwards, by the matrix's offset and the product's kind.
    packed: FxHashMap<(usize, bool), Place>,
    pub packing: Vec<Instruction>,
}

/// The nodes without lanes that `roots` read directly, numbers aside.
pub fn boundary(graph: &Graph, roots: &[Id], stop: impl Fn(Id) -> bool) -> Vec<Id> {
    let is_shared = |id| !graph.reads(id, Reads::LANE);
    let mut nodes = graph.reachable(roots, |id| is_shared(id) || stop(id));
    nodes.retain(|&id| is_shared(id) && graph.as_number(id).is_none());
    nodes
}

impl SharedValues {
    pub fn new(equations: &Equations, lanes: usize) -> SharedValues {
        let Equations { graph, objective, motion, sizes, .. } = equations;
        let mut differentiated: Vec<Id> = objective.terms.iter().map(|term| term.value).collect();
        differentiated.extend(&equations.guide);
        if let Some(squares) = &objective.squares {
            differentiated.extend(squares.residuals.iter().map(|&(_, residual)| residual));
            differentiated.extend(squares.penalties.iter().map(|&(_, value)| value));
        }
        if let Some(motion) = motion {
            differentiated.extend(motion.arrivals.iter().map(|&(_, arrived)| arrived));
            differentiated.extend(
                motion.start.iter().chain(
                    motion.rates.iter().chain(&motion.jump).chain(&motion.watched).flatten(),
                ),
            );
        }

        differentiated.extend(
            equations
                .processes
                .iter()
                .flat_map(|process| process.rows.iter().chain([&process.pairs])),
        );

        let supplied = sizes.parameters + sizes.supplied;
        let layout = Shared {
            parameters: sizes.parameters,
            supplied,
            length: supplied,
            ..Shared::default()
        };
        let mut values = SharedValues {
            layout,
            centres: 0,
            offsets: FxHashMap::default(),
            prepared: Vec::new(),
            packed: FxHashMap::default(),
            packing: Vec::new(),
        };
        for id in boundary(graph, &differentiated, |_| false) {
            if graph.reads(id, Reads::PARAMETER) && !matches!(graph.op(id), Op::Leaf(_)) {
                values.offset(graph, id);
            }
        }
        values.layout.active = values.layout.length;
        values.layout.totals = values.take(objective.terms.len());
        values.layout.counts = values.take(objective.terms.len());
        values.layout.scales = values.take(sizes.scales);
        values.centres = values.take(sizes.centres).start;
        values.layout.objective = values.take(1).start;
        values.layout.ones = values.take(lanes.max(graph.widest()));
        values
    }

    fn take(&mut self, length: usize) -> std::ops::Range<usize> {
        self.layout.length += length;
        self.layout.length - length..self.layout.length
    }

    pub fn layout(&self) -> Shared {
        self.layout.clone()
    }

    pub fn ones(&self) -> Place {
        Place::new(Buffer::Shared, self.layout.ones.start, 1)
    }

    pub fn place(&mut self, graph: &Graph, id: Id) -> Place {
        match graph.op(id) {
            Op::Leaf(Leaf::Sum(offset)) => Place::new(Buffer::Sums, *offset, 1),
            _ => Place::new(Buffer::Shared, self.offset(graph, id), 1),
        }
    }

    pub fn offset(&mut self, graph: &Graph, id: Id) -> usize {
        match *graph.op(id) {
            Op::Leaf(Leaf::Parameter(offset)) => offset,
            Op::Leaf(Leaf::Supplied { offset, .. }) => self.layout.parameters + offset,
            Op::Leaf(Leaf::Centre(offset)) => self.centres + offset,
            Op::Leaf(Leaf::Scale(offset)) => self.layout.scales.start + offset,
            Op::Leaf(Leaf::Count(term)) => self.layout.counts.start + term,
            Op::Leaf(Leaf::Total { term, .. }) => self.layout.totals.start + term,
            Op::Slice(whole, offset) if matches!(graph.op(whole), Op::Leaf(_)) => {
                self.offset(graph, whole) + offset
            }
            _ => self.offsets.get(&id).copied().unwrap_or_else(|| {
                let offset = self.take(graph.width(id)).start;
                self.offsets.insert(id, offset);
                self.prepared.push((id, offset));
                offset
            }),
        }
    }

    /// A copy of a product's matrix in which each column starts a cache line.
    pub fn packed(&mut self, graph: &Graph, product: Id, line: usize) -> Place {
        let (operands, step) =
            (graph.op(product).operands(), graph.width(product).next_multiple_of(line));
        let from = self.place(graph, operands[0]);
        let key = (from.offset, matches!(graph.op(product), Op::Affine(_)));
        self.packed.get(&key).copied().unwrap_or_else(|| {
            self.layout.length = self.layout.length.next_multiple_of(line);
            let to =
                Place { offset: self.take(step * graph.width(operands[1])).start, step, ..from };
            self.packed.insert(key, to);
            self.packing.push(Matrix::of(graph, product, graph.width(operands[1]), from).pack(to));
            to
        })
    }

    pub fn penalty(&mut self, graph: &Graph, weight: f64, value: Id) -> Penalty {
        let start = self.offset(graph, value);
        Penalty { values: start..start + graph.width(value), weight }
    }
}
