//! A stage: some results in lanes, their reverse pass, and the frame that links the two.

use oracle_abi::{Feed, Function, Root, Size, Stage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shared::boundary;
use super::{Assembler, ROW_LANES};
use crate::differentiate::cotangents;
use crate::graph::{Binary, Graph, Id, Leaf, Op, Reads, System, Unary};
use crate::loops::{Buffer, Instruction, Loop, Place, Step};
use crate::schedule::{
    Memory, Setting, Sink, outer_over_frames, outer_remark, schedule, sum_over_lanes,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Derivative {
    None,
    /// Summed over the lanes, for a gradient.
    Summed,
    /// The same, from a reverse pass that needs no forward one.
    Fused,
    /// Kept for each lane, for a Jacobian.
    EachLane,
    /// With respect to the states and the columns alone, for a controller.
    Inputs,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub name: &'a str,
    pub results: &'a [Id],
    pub stride: usize,
    /// How many states its frame starts with.
    pub states: usize,
    pub derivative: Derivative,
}

impl<'a> Request<'a> {
    /// Values alone, for a block of rows.
    pub fn rows(name: &'a str, results: &'a [Id]) -> Self {
        Request { name, results, stride: ROW_LANES, states: 0, derivative: Derivative::None }
    }

    pub fn with_states(self, states: usize) -> Self {
        Request { states, ..self }
    }
}

/// A stage while it is laid out.
struct Draft {
    stride: usize,
    states: usize,
    frame: Memory,
    sums: Memory,
    /// What is in memory before the reverse pass, or before both.
    given: FxHashMap<Id, Place>,
    /// Where the runtime puts a recent root of each iterate.
    starts: FxHashMap<Id, Place>,
    reverse: Vec<Sink>,
    /// Outer products to add for all frames at once: two vectors, and where they go.
    deferred: Vec<(Id, Option<Id>, Place)>,
    /// Scalars to add over the lanes at the end: where each is added up, and where it goes.
    partial: Vec<(Place, Place)>,
}

impl Assembler<'_> {
    pub(super) fn stage(&mut self, request: Request) -> Stage {
        let Request { results, stride, states, derivative, .. } = request;
        let summed = self.shared.layout().totals.end;
        let has_partial_sums =
            matches!(derivative, Derivative::Summed | Derivative::Fused) && stride > 1;
        let taken = match derivative {
            Derivative::EachLane => summed * stride,
            _ if has_partial_sums => summed.max(self.sums),
            _ => summed,
        };
        let mut draft = Draft {
            stride,
            states,
            frame: Memory::new(Buffer::Frame, self.line, states * stride),
            sums: Memory::new(Buffer::Sums, self.line, taken),
            given: FxHashMap::default(),
            starts: FxHashMap::default(),
            reverse: Vec::new(),
            deferred: Vec::new(),
            partial: Vec::new(),
        };
        let mut feeds = draft.lay_out_leaves(self.graph, results);
        let iterates = draft.lay_out_starts(self.graph, results, &mut feeds);
        let mut forward = Vec::new();
        let mut sensitive = Vec::new();
        for &value in results {
            let width = self.graph.width(value);
            forward.push(Sink::Store {
                value,
                place: draft.frame.pack(width, stride),
                padded: stride > 1,
            });
            sensitive.extend(std::iter::repeat_n(
                self.graph.reads(
                    value,
                    if derivative == Derivative::Inputs { Reads::ROW } else { Reads::ACTIVE },
                ),
                width,
            ));
        }
        if derivative != Derivative::None {
            self.differentiate(&mut draft, request);
        }

        let mut saved = if derivative == Derivative::Fused {
            Vec::new()
        } else {
            draft.save_for_reverse(self.graph, results)
        };
        let mut roots = Vec::new();
        for iterate in iterates {
            let System { root, block, .. } = self.graph.system(iterate);
            let known = saved.iter().find(|(id, _)| id == root).map(|&(_, place)| place);
            let place = known.unwrap_or_else(|| draft.keep(self.graph, *root));
            saved.extend(known.is_none().then_some((*root, place)));
            let (feed, size) =
                (draft.starts[&iterate].offset / stride - states, block.leaves.len());
            let root = |at| Root {
                unknown: block.first + at,
                feed: feed + at,
                stays: feed + size,
                offset: place.skip(at).offset,
            };
            roots.extend((0..size).map(root));
        }
        forward.extend(saved.iter().map(|&(value, place)| Sink::Store {
            value,
            place,
            padded: true,
        }));
        let forward = self.schedule(&mut draft, &forward, 0);
        draft.given.extend(saved);
        let deferred = draft.keep_deferred(self.graph);
        let reverse = std::mem::take(&mut draft.reverse);
        let ports = (sensitive.len() + states + self.fed_ports(derivative)) * stride;
        let reverse = self.schedule(&mut draft, &reverse, ports);
        let collect = self.collect(&draft, &deferred);

        if has_partial_sums {
            self.sums = draft.sums.length();
        }

        let (frame, sums) = (draft.frame.length(), draft.sums.length());
        let mut define = |suffix: &str, (body, work), sums, many_frames| {
            let name = format!("{}{suffix}", request.name);
            self.define(Function { name, stride, frame, many_frames, work, sums }, body)
        };
        Stage {
            stride,
            states,
            feeds,
            results: sensitive.len(),
            sensitive,
            roots,
            frame,
            forward: define("", forward, 0, false),
            reverse: define("_reverse", reverse, sums, false),
            collect: define("_collect", (collect, 0), sums, stride == 1),
        }
    }

    /// How many cotangents a reverse pass leaves after those of the states.
    fn fed_ports(&self, derivative: Derivative) -> usize {
        if derivative == Derivative::Inputs { self.columns } else { self.locals }
    }

    /// Adds the sinks of the reverse pass.
    fn differentiate(&mut self, draft: &mut Draft, request: Request) {
        let (fed_ports, of_inputs) =
            (self.fed_ports(request.derivative), request.derivative == Derivative::Inputs);
        let (graph, stride) = (&mut *self.graph, draft.stride);
        let mut port = Place::new(Buffer::Work, 0, stride);
        let mut seeded = Vec::new();
        for &result in request.results {
            let cotangent = graph.leaf(Leaf::Cotangent(port.offset / stride), graph.width(result));
            draft.given.insert(cotangent, port);
            graph.name_derivative(cotangent, result, true);
            seeded.push((result, cotangent));
            port = port.skip(graph.width(result));
        }
        if seeded.is_empty() {
            return;
        }

        let mut own = graph.leaves(
            request.results,
            Reads::STATE | if of_inputs { Reads::DATA | Reads::LINEAR } else { Reads::LOCAL },
        );
        own.retain(|&(id, _)| !graph.reads(id, Reads::FLAG));
        let mut shared = boundary(graph, request.results, |_| false);
        shared.retain(|&id| graph.reads(id, Reads::PARAMETER) && !of_inputs);
        let wrt: Vec<Id> = own.iter().map(|&(id, _)| id).chain(shared.iter().copied()).collect();
        let found = cotangents(graph, &seeded, &wrt);

        let (mut is_written, padded) = (vec![false; draft.states + fed_ports], stride > 1);
        for (&(_, leaf), &cotangent) in own.iter().zip(&found) {
            let start = match leaf {
                Leaf::State(offset) => offset,
                Leaf::Local(offset) | Leaf::Column(offset) | Leaf::Linear(offset) => {
                    draft.states + offset
                }
                _ => unreachable!("only these were asked for"),
            };
            let Some(value) = cotangent else { continue };
            is_written[start..][..graph.width(value)].fill(true);
            draft.reverse.push(Sink::Store { value, place: port.skip(start), padded });
        }
        for slot in (0..is_written.len()).filter(|&slot| !is_written[slot]) {
            draft.reverse.push(Sink::Store {
                value: graph.number(0.0),
                place: port.skip(slot),
                padded,
            });
        }

        for (&id, &cotangent) in shared.iter().zip(&found[own.len()..]) {
            let offset = self.shared.offset(graph, id);
            // Active values and totals have room in the sums, and were laid out before any stage.
            assert!(offset < self.shared.layout().totals.end, "a cotangent would be lost");
            for value in summands(graph, cotangent) {
                draft.add_to_sums(graph, value, offset, request.derivative);
            }
        }
    }

    /// The instructions for `sinks`, and how much scratch they need past `ports` values.
    fn schedule(
        &mut self,
        draft: &mut Draft,
        sinks: &[Sink],
        ports: usize,
    ) -> (Vec<Instruction>, usize) {
        let graph = &*self.graph;
        let roots: Vec<Id> = sinks.iter().flat_map(Sink::values).collect();
        let roots = graph.with_bodies(&roots, |id| {
            !graph.reads(id, Reads::LANE) || draft.given.contains_key(&id)
        });
        let centres = graph.leaves(&roots, Reads::CENTRE).into_iter().map(|(id, _)| id);
        for id in
            boundary(graph, &roots, |id| draft.given.contains_key(&id)).into_iter().chain(centres)
        {
            draft.given.insert(id, self.shared.place(graph, id));
        }
        let mut packed = FxHashMap::default();
        for id in graph.reachable(&roots, |id| draft.stride > 1 || draft.given.contains_key(&id)) {
            let is_product = matches!(graph.op(id), Op::Affine(_) | Op::Transposed(_));
            if draft.stride == 1
                && is_product
                && graph.width(id) > 1
                && !draft.given.contains_key(&id)
            {
                packed.insert(id, self.shared.packed(graph, id, self.line));
            }
        }
        let mut work = Memory::new(Buffer::Work, self.line, ports);
        let setting = Setting {
            graph,
            stride: draft.stride,
            given: &draft.given,
            ones: self.shared.ones(),
            packed: &packed,
            starts: &draft.starts,
            work: &mut work,
        };
        (schedule(setting, sinks), work.length())
    }

    fn collect(&self, draft: &Draft, kept: &FxHashMap<Id, Place>) -> Vec<Instruction> {
        let ones = (self.shared.ones(), 1);
        let mut body = Vec::new();
        for &(column, row, sum) in &draft.deferred {
            let vector = |id| (kept[&id], self.graph.width(id));
            let vectors = [vector(column), row.map_or(ones, vector)];
            let steps =
                vectors.map(
                    |(place, _)| {
                        if place.buffer == Buffer::Frame { draft.frame.length() } else { 0 }
                    },
                );
            body.push(outer_remark(self.graph, column, row));
            body.push(outer_over_frames(vectors, steps, Size::Count, sum));
        }
        // The partial sums lie one after the other, and so do most of their parameters.
        for run in draft.partial.chunk_by(|a, b| a.1.offset + 1 == b.1.offset) {
            body.push(sum_over_lanes([(run[0].0, run.len()), ones], draft.stride, run[0].1));
        }
        if let Some(&(first, _)) = draft.partial.first() {
            let clear = vec![Step::Number(0.0), Step::Store(first, 0)];
            body.push(Instruction::Loop(Loop {
                width: draft.partial.len(),
                lanes: true,
                body: clear,
                names: Vec::new(),
            }));
        }
        body
    }
}

impl Draft {
    /// Gives a slot to each leaf that differs between lanes.
    fn lay_out_leaves(&mut self, graph: &Graph, results: &[Id]) -> Vec<Feed> {
        let mut feeds = Vec::new();
        for (id, leaf) in graph.leaves(results, Reads::LANE) {
            let feed = |element: usize| match leaf {
                Leaf::Time => Feed::Time,
                Leaf::Counted => Feed::Counted,
                Leaf::Switch(switch) => Feed::Switch(switch + element),
                Leaf::Mode(guard) => Feed::Mode(guard + element),
                Leaf::Slope(first) => Feed::Slope(first + element),
                Leaf::Local(offset) => Feed::Local(offset + element),
                Leaf::Column(first)
                | Leaf::Linear(first)
                | Leaf::Observed(first)
                | Leaf::Derived(first)
                | Leaf::Coordinate(first) => Feed::Column(first + element),
                _ => unreachable!("{leaf:?} is not fed"),
            };
            let place = match leaf {
                Leaf::Centre(_) => continue,
                Leaf::State(offset) => Place::new(Buffer::Frame, 0, self.stride).skip(offset),
                _ => {
                    feeds.extend((0..graph.width(id)).map(feed));
                    self.frame.pack(graph.width(id), self.stride)
                }
            };
            self.given.insert(id, place);
        }
        feeds
    }

    /// Gives slots to the last root of each block that the rows solve once. Returns their iterates.
    fn lay_out_starts(&mut self, graph: &Graph, results: &[Id], feeds: &mut Vec<Feed>) -> Vec<Id> {
        let mut all = graph.loops(results, &|id| !graph.reads(id, Reads::ROW));
        all.retain(|&id| matches!(graph.op(id), Op::Iterate(..)));
        let first = |id: Id| graph.system(id).block.first;
        let is_alone = |&id: &Id| all.iter().all(|&other| other == id || first(other) != first(id));
        let iterates: Vec<Id> = all.iter().copied().filter(is_alone).collect();
        for &iterate in &iterates {
            feeds.extend(
                (first(iterate)..).take(graph.width(iterate)).map(Feed::Root).chain([Feed::Stays]),
            );
            self.starts.insert(iterate, self.frame.pack(graph.width(iterate) + 1, self.stride));
        }
        iterates
    }

    fn add_to_sums(&mut self, graph: &Graph, value: Id, offset: usize, derivative: Derivative) {
        let (column, row) = match *graph.op(value) {
            Op::Outer([column, row]) => (column, Some(row)),
            _ => (value, None),
        };
        let scalar = row.is_none() && graph.width(value) == 1;
        let place = Place::new(Buffer::Sums, offset, 1);
        let sink = match (derivative, self.stride) {
            (Derivative::EachLane, stride) => {
                let place = Place::new(Buffer::Sums, offset * stride, stride);
                if row.is_some() {
                    Sink::AddOuter { column, row, place }
                } else {
                    Sink::Add { value, place }
                }
            }
            (_, 1) if scalar => Sink::Add { value, place },
            (_, 1) => return self.deferred.push((column, row, place)),
            (_, stride) if scalar => {
                let partial = self.sums.reserve(1, stride);
                self.partial.push((partial, place));
                Sink::Add { value, place: partial }
            }
            _ => Sink::AddOuter { column, row, place },
        };
        self.reverse.push(sink);
    }

    fn deferred_vectors(&self) -> Vec<Id> {
        self.deferred.iter().flat_map(|&(column, row, _)| [Some(column), row]).flatten().collect()
    }

    /// Finds room in the frame for what the forward pass computes and the reverse pass reads.
    fn save_for_reverse(&mut self, graph: &Graph, results: &[Id]) -> Vec<(Id, Place)> {
        let is_shared = |id| !graph.reads(id, Reads::LANE);
        let is_worth_saving = |&id: &Id| {
            let free =
                matches!(graph.op(id), Op::Leaf(_) | Op::Mark(..) | Op::Splat(_) | Op::Slice(..));
            !is_shared(id) && !free && !graph.is_condition(id)
        };
        let computed: FxHashSet<Id> = graph
            .reachable(&graph.with_bodies(results, is_shared), is_shared)
            .into_iter()
            .filter(is_worth_saving)
            .collect();
        let roots: Vec<Id> =
            self.reverse.iter().flat_map(Sink::values).chain(self.deferred_vectors()).collect();
        let mut needed = graph.reachable(&roots, |id| is_shared(id) || computed.contains(&id));
        needed.retain(|id| computed.contains(id));
        let is_at_hand = |id| is_shared(id) || needed.binary_search(&id).is_ok();
        let in_memory = kernel_operands(graph, &[results, &roots].concat());
        // Layers are long, so storing and loading one costs more than a few operations do.
        let is_cheap = |&id: &Id| {
            graph.width(id) > 1
                && !in_memory.contains(&id)
                && follows_from(graph, id, 3, &is_at_hand)
        };
        needed.iter().filter(|id| !is_cheap(id)).map(|&id| (id, self.keep(graph, id))).collect()
    }

    /// Has the reverse pass leave in the frame the vectors whose products are deferred.
    fn keep_deferred(&mut self, graph: &Graph) -> FxHashMap<Id, Place> {
        let mut kept = FxHashMap::default();
        for value in self.deferred_vectors() {
            if kept.contains_key(&value) {
                continue;
            }
            let already =
                self.given.get(&graph.unmarked(value)).filter(|place| place.buffer != Buffer::Work);
            let place = already.copied().unwrap_or_else(|| {
                let place = self.keep(graph, value);
                self.reverse.push(Sink::Store { value, place, padded: true });
                place
            });
            kept.insert(value, place);
        }
        kept
    }

    fn keep(&mut self, graph: &Graph, id: Id) -> Place {
        match (graph.op(graph.unmarked(id)), graph.width(id)) {
            (Op::Unary(..) | Op::Binary(..) | Op::Select(_), 1) => self.frame.pack(1, self.stride),
            (_, width) => self.frame.reserve(width, self.stride),
        }
    }
}

/// The nodes behind `roots` that are read from memory.
fn kernel_operands(graph: &Graph, roots: &[Id]) -> FxHashSet<Id> {
    let ops = graph
        .reachable(roots, |id| !graph.reads(id, Reads::LANE))
        .into_iter()
        .map(|id| graph.op(id));
    let kernels = ops
        .filter(|op| !matches!(op, Op::Unary(..) | Op::Binary(..) | Op::Select(_) | Op::Mark(..)));
    kernels.flat_map(Op::operands).chain(roots).map(|&id| graph.unmarked(id)).collect()
}

/// Whether sums and products, nested so deep at most, give a node from others that are at hand.
fn follows_from(graph: &Graph, id: Id, depth: usize, is_at_hand: &impl Fn(Id) -> bool) -> bool {
    let op = graph.op(id);
    depth > 0
        && matches!(
            op,
            Op::Unary(Unary::Negate, _)
                | Op::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, _)
                | Op::Mark(..)
        )
        && op
            .operands()
            .iter()
            .all(|&x| is_at_hand(x) || follows_from(graph, x, depth - 1, is_at_hand))
}

/// The parts of a sum that holds outer products, which are never formed in memory; else the sum.
pub fn summands(graph: &Graph, sum: Option<Id>) -> Vec<Id> {
    let is_sum = |id| matches!(graph.op(id), Op::Binary(Binary::Add, _));
    let (mut parts, mut pending) = (Vec::new(), Vec::from_iter(sum));
    let terms = graph.reachable(&pending, |id| !is_sum(id));
    let has_outer = terms.iter().any(|&term| matches!(graph.op(term), Op::Outer(_)));
    while let Some(id) = pending.pop() {
        if has_outer && is_sum(id) {
            pending.extend(graph.op(id).operands());
        } else {
            parts.push(id);
        }
    }
    parts
}
