//! Cuts a function at each search for a root: what the search needs, its loop, and the rest.
//!
//! What one part computes and a later one reads stays in memory. So the last evaluation of the
//! equations also serves their derivatives.

use oracle_abi::{Part, System, Task};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Setting, Sink, straight};
use crate::graph::{Id, Op};
use crate::loops::{Instruction, Place};

struct Parts<'a> {
    setting: Setting<'a>,
    given: FxHashMap<Id, Place>,
    /// Those that no part has served yet.
    sinks: Vec<Sink>,
}

pub fn schedule(setting: Setting, sinks: &[Sink]) -> Vec<Instruction> {
    let (graph, stride) = (setting.graph, setting.stride);
    let values: Vec<Id> = sinks.iter().flat_map(Sink::values).collect();
    let iterates = graph.iterates(&values, |id| setting.given.contains_key(&id));
    if iterates.is_empty() {
        return straight(setting, sinks);
    }
    let mut parts = Parts { given: setting.given.clone(), sinks: sinks.to_vec(), setting };
    let mut code = Vec::new();
    for iterate in iterates {
        let system = graph.system(iterate);
        let warm = parts.setting.starts.contains_key(&iterate);
        let shape = System { task: Task::Begin { warm }, size: graph.width(iterate), stride };
        let memory = parts.setting.work.reserve(shape.lengths()[0].div_ceil(stride), stride);
        let at = |part| Place { offset: memory.offset + shape.part(part), ..memory };
        let store = |(value, part)| Sink::Store { value, place: at(part), padded: stride > 1 };

        let [point, root] = [iterate, system.root].map(|value| parts.keep(value).0);
        let start = parts.setting.starts.get(&iterate).copied().unwrap_or(at(Part::Guess));
        let operands = [memory, start, point, root];
        let first = [graph.op(iterate).operands()[0], system.bounds[0], system.bounds[1]];
        let first = first.into_iter().zip([Part::Guess, Part::Lower, Part::Upper]).map(store);
        let unchanging = parts.unchanging(iterate);
        code.extend(parts.part(first.collect(), &unchanging, &system.body));
        let name = graph.name(system.root).unwrap_or("_".into());
        code.push(Instruction::Remark(format!("solve for {name}")));
        code.push(Instruction::System { shape, operands });

        let results = [Part::Residual, Part::Magnitude, Part::Jacobian];
        let body = parts.part(system.body.into_iter().zip(results).map(store).collect(), &[], &[]);
        code.push(Instruction::Repeat {
            body,
            shape: System { task: Task::Iterate, ..shape },
            operands,
        });
    }
    let rest = std::mem::take(&mut parts.sinks);
    code.extend(parts.straight(&rest));
    code
}

impl Parts<'_> {
    fn straight(&mut self, sinks: &[Sink]) -> Vec<Instruction> {
        straight(Setting { given: &self.given, work: self.setting.work, ..self.setting }, sinks)
    }

    /// From now on, a value is in memory: where a sink wants it, or else in scratch. Also says
    /// whether that place is padded.
    fn keep(&mut self, id: Id) -> (Place, bool) {
        let is_it = |sink: &Sink| matches!(sink, Sink::Store { value, .. } if *value == id);
        let kept = match self.sinks.iter().position(is_it).map(|at| self.sinks.remove(at)) {
            Some(Sink::Store { place, padded, .. }) => (place, padded),
            _ => {
                (self.setting.work.reserve(self.setting.graph.width(id), self.setting.stride), true)
            }
        };
        self.given.insert(id, kept.0);
        kept
    }

    /// The nodes of a search's body that do not depend on its iterate.
    fn unchanging(&self, iterate: Id) -> Vec<Id> {
        let graph = self.setting.graph;
        let mut nodes =
            graph.reachable(&graph.system(iterate).body, |id| self.given.contains_key(&id));
        let mut changing = FxHashSet::from_iter([iterate]);
        nodes.retain(|&id| {
            let changes =
                id == iterate || graph.op(id).operands().iter().any(|x| changing.contains(x));
            changing.extend(changes.then_some(id));
            !changes
        });
        nodes
    }

    /// Serves `sinks`. Of all that they and `also` need, it keeps what `next` or a later part reads.
    fn part(&mut self, mut sinks: Vec<Sink>, also: &[Id], next: &[Id]) -> Vec<Instruction> {
        let graph = self.setting.graph;
        let is_given = |id| self.given.contains_key(&id);
        let is_free = |id| {
            matches!(graph.op(id), Op::Number(_) | Op::Mark(..) | Op::Splat(_) | Op::Slice(..))
        };
        let values: Vec<Id> =
            sinks.iter().flat_map(Sink::values).chain(also.iter().copied()).collect();
        let computed = graph.reachable(&values, is_given).into_iter();
        let computed: FxHashSet<Id> =
            computed.filter(|&id| !is_given(id) && !is_free(id)).collect();

        let later: Vec<Id> =
            self.sinks.iter().flat_map(Sink::values).chain(next.iter().copied()).collect();
        let later = graph.with_bodies(&later, is_given);
        let mut needed = graph.reachable(&later, |id| is_given(id) || computed.contains(&id));
        needed.retain(|id| computed.contains(id));

        let kept: Vec<(Id, (Place, bool))> =
            needed.into_iter().map(|id| (id, self.keep(id))).collect();
        for (value, (place, padded)) in kept.iter().copied() {
            self.given.remove(&value);
            sinks.push(Sink::Store { value, place, padded });
        }
        let code = self.straight(&sinks);
        self.given.extend(kept.into_iter().map(|(value, (place, _))| (value, place)));
        code
    }
}
