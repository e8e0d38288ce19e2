//! From a graph to loops and kernel calls.
//!
//! Each node runs as late as its users allow. A node's *depth* counts the trips through memory
//! between it and the results, and element-wise nodes of one depth and width share a loop. So
//! arithmetic is fused, and few values are alive at a time.

mod body;
mod gates;
mod kernels;
mod loops;
mod memory;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::graph::{Graph, Id, Op};
use crate::loops::{Instruction, Place};

pub use kernels::{Matrix, outer_over_frames, outer_remark, sum_over_lanes};
pub use loops::schedule;
pub use memory::Memory;

/// What a function must do with a value.
#[derive(Clone, Copy)]
pub enum Sink {
    /// `padded` if a kernel may write whole vectors there.
    Store { value: Id, place: Place, padded: bool },
    /// Adds to a place of the value's own layout.
    Add { value: Id, place: Place },
    /// Adds the outer product of two vectors, or with no `row` the first. Where the place has no
    /// lanes, it adds up all lanes.
    AddOuter { column: Id, row: Option<Id>, place: Place },
}

/// What a function is scheduled in.
pub struct Setting<'a> {
    pub graph: &'a Graph,
    pub stride: usize,
    /// The nodes that are in memory when the function starts.
    pub given: &'a FxHashMap<Id, Place>,
    pub ones: Place,
    /// For some products of one lane, a copy of the matrix whose columns lie a `step` apart.
    pub packed: &'a FxHashMap<Id, Place>,
    /// For some iterates, a better start than their guess.
    pub starts: &'a FxHashMap<Id, Place>,
    pub work: &'a mut Memory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Given,
    Number,
    /// Another way to read its operand's memory.
    View,
    ElementWise,
    Kernel,
    Concat,
}

/// Work to do at one depth.
#[derive(Default)]
struct Level {
    kernels: Vec<Id>,
    outers: Vec<Sink>,
    /// By width: the sinks that a loop serves, and the nodes that it leaves for later ones.
    loops: BTreeMap<usize, (Vec<Sink>, Vec<Id>)>,
    /// Temporaries that nothing after this level reads.
    released: Vec<Id>,
}

struct Scheduler<'a> {
    setting: Setting<'a>,
    gates: FxHashMap<Id, gates::Gate>,
    depths: FxHashMap<Id, usize>,
    users: FxHashMap<Id, usize>,
    /// The last depth at which a node is read from memory.
    last_read: FxHashMap<Id, usize>,
    places: FxHashMap<Id, Place>,
    /// The results of kernels that their only user overwrites, which keeps the cache small.
    overwritten_by: FxHashMap<Id, Id>,
    levels: BTreeMap<Reverse<usize>, Level>,
    code: Vec<Instruction>,
}

/// For sinks that need no loop with a condition.
fn straight(setting: Setting, sinks: &[Sink]) -> Vec<Instruction> {
    let graph = setting.graph;
    let roots: Vec<Id> = sinks.iter().flat_map(Sink::values).collect();
    let mut nodes = graph.reachable(&roots, |id| setting.given.contains_key(&id));
    let gates = gates::find(&setting, &roots, &mut nodes);
    let mut scheduler = Scheduler {
        setting,
        gates,
        depths: nodes.iter().map(|&id| (id, 1)).collect(),
        users: FxHashMap::default(),
        last_read: FxHashMap::default(),
        places: FxHashMap::default(),
        overwritten_by: FxHashMap::default(),
        levels: BTreeMap::new(),
        code: Vec::new(),
    };
    for &id in nodes.iter().rev() {
        scheduler.deepen_operands(id);
    }
    for &sink in sinks {
        scheduler.plan_sink(sink);
    }
    for &id in nodes.iter().rev() {
        scheduler.plan_node(id);
    }
    for &id in nodes.iter().rev() {
        scheduler.plan_in_place(id);
    }
    for &id in &nodes {
        scheduler.plan_temporary(id);
    }
    scheduler.emit()
}

impl Sink {
    pub fn values(&self) -> impl Iterator<Item = Id> + use<> {
        match *self {
            Sink::Store { value, .. } | Sink::Add { value, .. } => [Some(value), None],
            Sink::AddOuter { column, row, .. } => [Some(column), row],
        }
        .into_iter()
        .flatten()
    }
}

impl Scheduler<'_> {
    fn kind(&self, id: Id) -> Kind {
        match self.setting.graph.op(id) {
            _ if self.setting.given.contains_key(&id) => Kind::Given,
            _ if self.gates.contains_key(&id) => Kind::Kernel,
            Op::Leaf(leaf) => unreachable!("{leaf:?} has no place"),
            Op::Number(_) => Kind::Number,
            Op::Mark(..) | Op::Splat(_) | Op::Slice(..) => Kind::View,
            Op::Unary(..) | Op::Binary(..) | Op::Select(_) => Kind::ElementWise,
            Op::Concat(_) => Kind::Concat,
            _ => Kind::Kernel,
        }
    }

    fn operands(&self, id: Id) -> Vec<Id> {
        self.gates
            .get(&id)
            .map_or(self.setting.graph.op(id).operands(), |gate| &gate.operands)
            .to_vec()
    }

    /// The node behind any marks, unless one of them is given.
    fn unmarked(&self, mut id: Id) -> Id {
        while let (Kind::View, Op::Mark(_, inner)) = (self.kind(id), self.setting.graph.op(id)) {
            id = *inner;
        }
        id
    }

    /// The node whose memory `id` reads.
    fn source(&self, mut id: Id) -> Id {
        while self.kind(id) == Kind::View {
            id = self.setting.graph.op(id).operands()[0];
        }
        id
    }

    /// Whether a loop of the right depth and width computes `id` itself.
    fn fuses(&self, id: Id) -> bool {
        self.kind(self.unmarked(id)) == Kind::ElementWise
    }

    fn deepen_operands(&mut self, id: Id) {
        let kind = self.kind(id);
        if matches!(kind, Kind::ElementWise | Kind::Kernel | Kind::Concat) {
            for operand in self.operands(id) {
                let through_memory = kind != Kind::ElementWise || !self.fuses(operand);
                let least = self.depths[&id] + usize::from(through_memory);
                self.depths
                    .entry(self.source(operand))
                    .and_modify(|depth| *depth = least.max(*depth));
            }
        }
    }

    fn level(&mut self, depth: usize) -> &mut Level {
        self.levels.entry(Reverse(depth)).or_default()
    }

    fn note_read(&mut self, id: Id, depth: usize) {
        let last = self.last_read.entry(self.source(id)).or_insert(depth);
        *last = depth.min(*last);
    }

    /// Serves a sink as soon as its values exist.
    fn plan_sink(&mut self, sink: Sink) {
        let ready = sink
            .values()
            .map(|value| self.depths[&self.source(value)])
            .fold(usize::MAX, usize::min);
        for value in sink.values() {
            *self.users.entry(self.source(value)).or_default() += 1;
        }
        let (Sink::Store { value, .. } | Sink::Add { value, .. }) = sink else {
            sink.values().for_each(|value| self.note_read(value, ready - 1));
            return self.level(ready - 1).outers.push(sink);
        };
        let value = self.unmarked(value);
        if let Sink::Store { place, padded, .. } = sink
            && !self.places.contains_key(&value)
        {
            let kind = self.kind(value);
            let writes_itself = kind == Kind::Concat || kind == Kind::Kernel && padded;
            if writes_itself || kind == Kind::ElementWise {
                self.places.insert(value, place);
            }
            if writes_itself {
                return;
            }
        }
        let depth = ready - usize::from(!self.fuses(value));
        if !self.fuses(value) {
            self.note_read(value, depth);
        }
        let width = self.setting.graph.width(value);
        self.level(depth).loops.entry(width).or_default().0.push(sink);
    }

    fn plan_node(&mut self, id: Id) {
        let (graph, depth) = (self.setting.graph, self.depths[&id]);
        match self.kind(id) {
            Kind::Given | Kind::Number | Kind::View => {}
            Kind::Concat => {
                // Its parts arrive at different depths, so it keeps its memory throughout.
                let mut place = self.places.get(&id).copied().unwrap_or_else(|| {
                    self.setting.work.reserve(graph.width(id), self.setting.stride)
                });
                self.places.insert(id, place);
                for &value in graph.op(id).operands() {
                    self.plan_sink(Sink::Store { value, place, padded: place.lanes });
                    place = place.skip(graph.width(value));
                }
            }
            kind => {
                if kind == Kind::Kernel {
                    self.level(depth).kernels.push(id);
                }
                for operand in self.operands(id) {
                    let source = self.source(operand);
                    *self.users.entry(source).or_default() += 1;
                    if kind == Kind::Kernel || !self.fuses(operand) || self.depths[&source] != depth
                    {
                        self.note_read(operand, depth);
                    }
                }
            }
        }
    }

    fn plan_in_place(&mut self, id: Id) {
        let op = self.setting.graph.op(id);
        let is_element_wise = self.kind(id) == Kind::ElementWise
            || self.kind(id) == Kind::Kernel && matches!(op, Op::Apply(..));
        let in_memory = self.places.contains_key(&id) || self.last_read.contains_key(&id);
        let uses = |operand: Id| op.operands().iter().filter(|&&other| other == operand).count();
        let is_spent = |operand: &&Id| {
            self.kind(**operand) == Kind::Kernel
                && self.users[operand] == uses(**operand)
                && !self.places.contains_key(operand)
        };
        let candidates = match op {
            Op::Affine([_, _, bias]) if self.kind(id) == Kind::Kernel => std::slice::from_ref(bias),
            _ if is_element_wise => op.operands(),
            _ => &[],
        };
        if let Some(&operand) = candidates.iter().filter(|_| in_memory).find(is_spent)
            && (self.setting.stride > 1 || self.activation_of(operand, id).is_some())
        {
            self.overwritten_by.insert(operand, id);
        }
    }

    /// Gives scratch memory to a value that is read again and has no place of its own.
    fn plan_temporary(&mut self, id: Id) {
        let computed = matches!(self.kind(id), Kind::ElementWise | Kind::Kernel)
            && !self.overwritten_by.contains_key(&id);
        if let Some(&last) =
            self.last_read.get(&id).filter(|_| computed && !self.places.contains_key(&id))
        {
            self.level(last).released.push(id);
            if self.kind(id) == Kind::ElementWise {
                let width = self.setting.graph.width(id);
                self.level(self.depths[&id]).loops.entry(width).or_default().1.push(id);
            }
        }
    }

    fn emit(mut self) -> Vec<Instruction> {
        for (Reverse(depth), level) in std::mem::take(&mut self.levels) {
            for sink in level.outers {
                self.emit_outer(sink);
            }
            for id in level.kernels.into_iter().rev() {
                match self.gates.get(&id) {
                    Some(&gate) => self.emit_gate(id, gate),
                    None => self.emit_kernel(id),
                }
            }
            for (width, (mut sinks, temporaries)) in level.loops {
                for value in temporaries {
                    sinks.push(Sink::Store { value, place: self.destination(value), padded: true });
                }
                self.emit_loop(Some(depth), width, &sinks);
            }
            for id in level.released {
                self.setting.work.release(self.places[&id], self.setting.graph.width(id));
            }
        }
        self.code
    }

    /// Where a node's value goes.
    fn destination(&mut self, id: Id) -> Place {
        let next = |id: &Id| {
            self.overwritten_by.get(id).copied().filter(|_| !self.places.contains_key(id))
        };
        let chain: Vec<Id> = std::iter::successors(Some(id), next).collect();
        let (last, Setting { graph, stride, work, .. }) =
            (chain[chain.len() - 1], &mut self.setting);
        let place =
            *self.places.entry(last).or_insert_with(|| work.reuse(graph.width(last), *stride));
        self.places.extend(chain.into_iter().map(|id| (id, place)));
        place
    }

    /// Where a node's value is.
    fn place(&self, id: Id) -> Place {
        match (self.kind(id), self.setting.graph.op(id)) {
            (Kind::Given, _) => self.setting.given[&id],
            (_, Op::Mark(_, inner)) => self.place(*inner),
            (_, Op::Splat(scalar)) => Place { step: 0, ..self.place(*scalar) },
            (_, Op::Slice(whole, offset)) => self.place(*whole).skip(*offset),
            _ => self.places[&id],
        }
    }
}
