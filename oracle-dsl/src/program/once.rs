//! The functions that run outside all lanes.

use oracle_abi::{Function, FunctionId, Once};

use super::Assembler;
use super::stage::summands;
use crate::check::Objective;
use crate::differentiate::cotangents;
use crate::graph::{Id, Leaf, Op, Reads};
use crate::loops::{Buffer, Place};
use crate::schedule::{Memory, Setting, Sink, schedule};

impl Assembler<'_> {
    /// Also returns how many passes must precede the gradient's. Call it after all stages, which
    /// say what there is to prepare.
    pub(super) fn once(&mut self, objective: &Objective) -> (Once, usize) {
        let layout = self.shared.layout();
        let store = |(value, offset)| Sink::Store {
            value,
            place: Place::new(Buffer::Shared, offset, 1),
            padded: false,
        };
        let prepare: Vec<Sink> = self.shared.prepared.iter().copied().map(store).collect();

        let mut pulled = Vec::new();
        for &(value, offset) in
            self.shared.prepared.iter().filter(|(_, offset)| *offset < layout.active)
        {
            pulled.push((value, self.graph.leaf(Leaf::Sum(offset), self.graph.width(value))));
        }
        let pull = self.derivatives(&pulled, |_| true);
        let whole = [(objective.value, self.graph.number(1.0))];
        let weigh = self.derivatives(&whole, |leaf| matches!(leaf, Leaf::Total { .. }));
        let penalise = self.derivatives(&whole, |leaf| !matches!(leaf, Leaf::Total { .. }));

        let weights_need_totals = weigh
            .iter()
            .flat_map(Sink::values)
            .any(|weight| self.graph.reads(weight, Reads::TOTAL));
        let nesting = objective.terms.iter().map(|term| term.nesting).fold(0, usize::max);
        let packing = std::mem::take(&mut self.shared.packing);
        let once = Once {
            prepare: self.function("prepare", &prepare),
            pack: self.define(
                Function { name: "pack".into(), stride: 1, ..Function::default() },
                packing,
            ),
            pull: self.function("pull", &pull),
            objective: self.function("objective", &[store((objective.value, layout.objective))]),
            weigh: self.function("weigh", &weigh),
            penalise: self.function("penalise", &penalise),
        };
        (once, if weights_need_totals || nesting > 0 { nesting + 1 } else { 0 })
    }

    /// Sinks that add to `sums` the cotangents of the `wanted` leaves.
    fn derivatives(&mut self, results: &[(Id, Id)], wanted: fn(Leaf) -> bool) -> Vec<Sink> {
        let roots: Vec<Id> = results.iter().map(|&(result, _)| result).collect();
        let leaves = self.graph.leaves(&roots, Reads::PARAMETER);
        let leaves: Vec<Id> =
            leaves.into_iter().filter(|&(_, leaf)| wanted(leaf)).map(|(id, _)| id).collect();
        let mut sinks = Vec::new();
        for (cotangent, leaf) in cotangents(self.graph, results, &leaves).into_iter().zip(leaves) {
            let place = Place::new(Buffer::Sums, self.shared.offset(self.graph, leaf), 1);
            sinks.extend(summands(self.graph, cotangent).into_iter().map(|value| {
                match *self.graph.op(value) {
                    Op::Outer([column, row]) => Sink::AddOuter { column, row: Some(row), place },
                    _ => Sink::Add { value, place },
                }
            }));
        }
        sinks
    }

    fn function(&mut self, name: &str, sinks: &[Sink]) -> Option<FunctionId> {
        let graph = &*self.graph;
        let roots: Vec<Id> = sinks.iter().flat_map(Sink::values).collect();
        let leaves = graph.leaves(&graph.with_bodies(&roots, |_| false), Reads::ANY);
        let given = &leaves.into_iter().map(|(id, _)| (id, self.shared.place(graph, id))).collect();
        let mut work = Memory::new(Buffer::Work, self.line, 0);
        let (packed, starts) = (&Default::default(), &Default::default());
        let body = schedule(
            Setting {
                graph,
                stride: 1,
                given,
                ones: self.shared.ones(),
                packed,
                starts,
                work: &mut work,
            },
            sinks,
        );
        let only_stores = sinks.iter().all(|sink| matches!(sink, Sink::Store { .. }));
        let sums = if only_stores { 0 } else { self.shared.layout().totals.end };
        self.define(
            Function {
                name: name.into(),
                stride: 1,
                work: work.length(),
                sums,
                ..Function::default()
            },
            body,
        )
    }
}
