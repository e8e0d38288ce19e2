//! The body of one fused loop.

use rustc_hash::FxHashMap;

use super::{Kind, Scheduler, Sink};
use crate::graph::{Binary, Id, Op, Unary};
use crate::loops::{Instruction, Loop, Register, Step};

struct Body<'a> {
    scheduler: &'a Scheduler<'a>,
    /// The depth whose nodes it computes; a plain copy has none.
    depth: Option<usize>,
    registers: FxHashMap<Id, Register>,
    steps: Vec<Step>,
}

impl Scheduler<'_> {
    pub(super) fn emit_loop(&mut self, depth: Option<usize>, width: usize, sinks: &[Sink]) {
        let mut body =
            Body { scheduler: self, depth, registers: FxHashMap::default(), steps: Vec::new() };
        for sink in sinks {
            let store = match *sink {
                Sink::Store { value, place, .. } => Step::Store(place, body.evaluate(value)),
                Sink::Add { value, place } => {
                    let (value, before) = (body.evaluate(value), body.push(Step::Load(place)));
                    Step::Store(place, body.push(Step::Binary(Binary::Add, before, value)))
                }
                Sink::AddOuter { .. } => unreachable!("a kernel serves it"),
            };
            body.push(store);
        }
        let named = body
            .registers
            .iter()
            .filter_map(|(&id, &register)| Some((register, self.setting.graph.name(id)?)));
        let mut names: Vec<_> = named.collect();
        names.sort_unstable();
        let body = body.steps;
        self.code.push(Instruction::Loop(Loop {
            width,
            lanes: self.setting.stride > 1,
            body,
            names,
        }));
    }
}

impl Body<'_> {
    fn push(&mut self, step: Step) -> Register {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn computes(&self, id: Id) -> bool {
        self.scheduler.kind(id) == Kind::ElementWise
            && Some(self.scheduler.depths[&id]) == self.depth
    }

    /// Depth first, which keeps few registers alive.
    fn evaluate(&mut self, root: Id) -> Register {
        let root = self.scheduler.unmarked(root);
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            if self.registers.contains_key(&id) {
                pending.pop();
                continue;
            }
            let operands = self.operands(id);
            // What is computed comes before what is only loaded.
            let missing = operands.iter().filter(|operand| !self.registers.contains_key(operand));
            match missing.min_by_key(|&&operand| !self.computes(operand)) {
                Some(&operand) => pending.push(operand),
                None => {
                    let given: Vec<Register> = operands.iter().map(|x| self.registers[x]).collect();
                    let step = self.step(id, &given);
                    let register = self.push(step);
                    self.registers.insert(id, register);
                }
            }
        }
        self.registers[&root]
    }

    /// Which operand of a sum or difference is a product that nothing else needs, and its factors.
    fn fused_product(&self, id: Id) -> Option<(usize, [Id; 2])> {
        let graph = self.scheduler.setting.graph;
        let (Op::Binary(Binary::Add | Binary::Subtract, operands), true) =
            (graph.op(id), self.computes(id))
        else {
            return None;
        };
        operands.iter().enumerate().find_map(|(place, &operand)| match graph.op(operand) {
            Op::Binary(Binary::Multiply, factors)
                if self.computes(operand) && self.scheduler.users[&operand] == 1 =>
            {
                Some((place, *factors))
            }
            _ => None,
        })
    }

    fn operands(&self, id: Id) -> Vec<Id> {
        let own = self.scheduler.setting.graph.op(id).operands();
        let operands = match self.fused_product(id) {
            _ if !self.computes(id) => Vec::new(),
            Some((place, [a, b])) => vec![a, b, own[1 - place]],
            None => own.to_vec(),
        };
        operands.into_iter().map(|operand| self.scheduler.unmarked(operand)).collect()
    }

    fn step(&mut self, id: Id, x: &[Register]) -> Step {
        let graph = self.scheduler.setting.graph;
        let product = self.fused_product(id).map(|(place, _)| place);
        match (graph.op(id), product) {
            (Op::Number(bits), _) => Step::Number(f64::from_bits(*bits)),
            _ if !self.computes(id) => Step::Load(self.scheduler.place(id)),
            (Op::Binary(Binary::Subtract, _), Some(0)) => {
                Step::MultiplyAdd(x[0], x[1], self.push(Step::Unary(Unary::Negate, x[2])))
            }
            (Op::Binary(Binary::Subtract, _), Some(_)) => {
                Step::MultiplyAdd(self.push(Step::Unary(Unary::Negate, x[0])), x[1], x[2])
            }
            (_, Some(_)) => Step::MultiplyAdd(x[0], x[1], x[2]),
            // Against a finite factor, only that factor's zeros can meet what is not finite.
            (Op::Binary(Binary::Absorb, factors), _)
                if let Some(finite) =
                    factors.iter().position(|&factor| graph.is_finite(factor)) =>
            {
                let (product, zero) = (
                    self.push(Step::Binary(Binary::Multiply, x[0], x[1])),
                    self.push(Step::Number(0.0)),
                );
                Step::Select(x[finite], product, zero)
            }
            (Op::Unary(unary, _), _) => Step::Unary(*unary, x[0]),
            (Op::Binary(binary, _), _) => Step::Binary(*binary, x[0], x[1]),
            _ => Step::Select(x[0], x[1], x[2]),
        }
    }
}
