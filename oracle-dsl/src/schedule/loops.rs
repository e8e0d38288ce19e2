//! Cuts a function at each search for a root and each sum over centres: what that loop needs, the
//! loop, and the rest.
//!
//! What one part computes and a later one reads stays in memory. So the last evaluation of the
//! equations also serves their derivatives.

use oracle_abi::{Part, System, Task};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Setting, Sink, straight};
use crate::graph::{Covariance, Id, Op, Reads};
use crate::loops::{Instruction, Place};

struct Parts<'a> {
    setting: Setting<'a>,
    given: FxHashMap<Id, Place>,
    /// Those that no part has served yet.
    sinks: Vec<Sink>,
}

pub fn schedule(setting: Setting, sinks: &[Sink]) -> Vec<Instruction> {
    let values: Vec<Id> = sinks.iter().flat_map(Sink::values).collect();
    let loops = setting.graph.loops(&values, &|id| setting.given.contains_key(&id));
    if loops.is_empty() {
        return straight(setting, sinks);
    }
    let mut parts = Parts { given: setting.given.clone(), sinks: sinks.to_vec(), setting };
    let mut code = Vec::new();
    for id in loops {
        match *parts.setting.graph.op(id) {
            // It ran inside a search.
            _ if parts.given.contains_key(&id) => {}
            Op::Expansion { process, .. } => parts.expand(id, process, &mut code),
            _ => parts.search(id, &mut code),
        }
    }
    let rest = std::mem::take(&mut parts.sinks);
    code.extend(parts.schedule(&rest));
    code
}

impl Parts<'_> {
    fn schedule(&mut self, sinks: &[Sink]) -> Vec<Instruction> {
        schedule(Setting { given: &self.given, work: self.setting.work, ..self.setting }, sinks)
    }

    fn search(&mut self, iterate: Id, code: &mut Vec<Instruction>) {
        let (graph, stride) = (self.setting.graph, self.setting.stride);
        let system = graph.system(iterate);
        let warm = self.setting.starts.contains_key(&iterate);
        let shape = System { task: Task::Begin { warm }, size: graph.width(iterate), stride };
        let memory = self.setting.work.reserve(shape.lengths()[0].div_ceil(stride), stride);
        let at = |part| Place { offset: memory.offset + shape.part(part), ..memory };
        let store = |(value, part)| Sink::Store { value, place: at(part), padded: stride > 1 };

        let [point, root] = [iterate, system.root].map(|value| self.keep(value).0);
        let start = self.setting.starts.get(&iterate).copied().unwrap_or(at(Part::Guess));
        let operands = [memory, start, point, root];
        let first = [graph.op(iterate).operands()[0], system.bounds[0], system.bounds[1]];
        let first = first.into_iter().zip([Part::Guess, Part::Lower, Part::Upper]).map(store);
        let unchanging = self.unchanging(iterate);
        code.extend(self.part(first.collect(), &unchanging, &system.body));
        let name = graph.name(system.root).unwrap_or("_".into());
        code.push(Instruction::Remark(format!("solve for {name}")));
        code.push(Instruction::System { shape, operands });

        let results = [Part::Residual, Part::Magnitude, Part::Jacobian];
        let body = self.part(system.body.into_iter().zip(results).map(store).collect(), &[], &[]);
        code.push(Instruction::Repeat {
            body,
            shape: System { task: Task::Iterate, ..shape },
            operands,
        });
    }

    fn expand(&mut self, expansion: Id, process: usize, code: &mut Vec<Instruction>) {
        let (graph, (place, padded)) = (self.setting.graph, self.keep(expansion));
        let (Covariance { centre, coefficient, .. }, [zero, value]) =
            (&graph.covariances[process], graph.summand(expansion));
        let mut unchanging = graph.reachable(&[value], |id| {
            !graph.reads(id, Reads::CENTRE) || self.given.contains_key(&id)
        });
        unchanging.retain(|&id| !graph.reads(id, Reads::CENTRE));
        code.extend(self.part(
            vec![Sink::Store { value: zero, place, padded }],
            &unchanging,
            &[value],
        ));

        let record = self.given[coefficient];
        let operands = [Place { offset: 0, ..record }, record, record, record];
        let fetch = |first| System {
            task: Task::Fetch { first },
            size: graph.width(*centre) + 1,
            stride: 1,
        };
        code.push(Instruction::System { shape: fetch(true), operands });
        code.push(Instruction::Repeat {
            body: self.schedule(&[Sink::Add { value, place }]),
            shape: fetch(false),
            operands,
        });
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
        let code = self.schedule(&sinks);
        self.given.extend(kept.into_iter().map(|(value, (place, _))| (value, place)));
        code
    }
}
