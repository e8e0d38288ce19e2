//! What follows from a row's data alone is computed once, and then read like any other column.

use rustc_hash::FxHashSet;

use crate::graph::{Binary, Graph, Id, Leaf, Op, Reads, Unary};

pub struct Derived {
    pub values: Vec<Id>,
    /// The column of each value.
    leaves: Vec<Id>,
    columns: usize,
}

impl Derived {
    /// `columns` is how many the model has of its own.
    pub fn new(columns: usize) -> Derived {
        Derived { values: Vec::new(), leaves: Vec::new(), columns }
    }

    /// `results` with a column in place of each costly part that reads the data and nothing `moving`.
    pub fn replace(&mut self, graph: &mut Graph, results: &[Id], moving: Reads) -> Vec<Id> {
        let varies =
            Reads::ACTIVE | Reads::SCALE | Reads::TOTAL | Reads::FLAG | Reads::COORDINATE | moving;
        let is_fixed = |id| !graph.reads(id, varies);
        let mut costly = FxHashSet::default();
        for id in graph.reachable(results, |id| !graph.reads(id, Reads::ROW)) {
            let op = graph.op(id);
            let is_slow = matches!(
                op,
                Op::Apply(..)
                    | Op::Root(_)
                    | Op::Iterate(..)
                    | Op::Solve(..)
                    | Op::Unary(Unary::Sqrt, _)
                    | Op::Binary(Binary::Divide, _)
            );
            if is_fixed(id)
                && graph.reads(id, Reads::ROW)
                && (is_slow || op.operands().iter().any(|x| costly.contains(x)))
            {
                costly.insert(id);
            }
        }
        // A column for each element of a repeated number would be a waste.
        let is_part = |id| is_fixed(id) && !matches!(graph.op(id), Op::Splat(_));
        let mut parts = graph.reachable(results, is_part);
        parts.retain(|&id| is_part(id) && costly.contains(&id));
        let columns: Vec<(Id, Id)> =
            parts.into_iter().map(|part| (part, self.column(graph, part))).collect();
        graph.substitute(results, &columns)
    }

    fn column(&mut self, graph: &mut Graph, value: Id) -> Id {
        if let Some(place) = self.values.iter().position(|&known| known == value) {
            return self.leaves[place];
        }
        let leaf = graph.leaf(Leaf::Derived(self.columns), graph.width(value));
        if let Some(name) = graph.name(value) {
            graph.call(leaf, name);
        }
        self.columns += graph.width(value);
        self.values.push(value);
        self.leaves.push(leaf);
        leaf
    }
}
