//! Assembles a checked model's functions: which there are, what each computes, and where its
//! arguments lie.

mod derived;
mod once;
mod shared;
mod stage;

use std::sync::Arc;

use oracle_abi::{
    Domain, Dynamics, Flow, Function, FunctionId, Model, Points, Precision, Program, Squares,
    Transcendental,
};

use crate::check::{Equations, Motion, Objective};
use crate::graph::{Graph, Id, Op, Reads, Unary};
use crate::loops::Instruction;
use derived::Derived;
use shared::SharedValues;
use stage::{Derivative, Request};

/// The lanes of a block of rows. It is no power of two, at which the slots of a wide layer would
/// compete for the same few sets of the cache.
const ROW_LANES: usize = 80;
/// The lanes of a block of experiments. Every stage of every step keeps its frame.
const EXPERIMENT_LANES: usize = 32;

struct Assembler<'a> {
    graph: &'a mut Graph,
    shared: SharedValues,
    derived: Derived,
    /// How many values fill a cache line.
    line: usize,
    states: usize,
    locals: usize,
    columns: usize,
    /// Where the partial sums of the stages so far end.
    sums: usize,
    functions: Vec<Function>,
    bodies: Vec<Vec<Instruction>>,
}

/// Completes `model.program`, and returns the bodies of its functions.
pub fn assemble(model: &mut Model, equations: &mut Equations) -> Vec<Vec<Instruction>> {
    let shared = SharedValues::new(equations, ROW_LANES);
    let Equations { graph, objective, .. } = equations;
    let mut assembler = Assembler {
        graph,
        shared,
        derived: Derived::new(model.columns.len()),
        line: if model.precision == Precision::F32 { 16 } else { 8 },
        states: model.states.len(),
        locals: equations.sizes.locals,
        columns: model.columns.len(),
        sums: 0,
        functions: Vec::new(),
        bodies: Vec::new(),
    };

    let mut domains = Vec::new();
    for (place, points) in objective.domains.iter().enumerate() {
        domains.push(assembler.domain(place, points, objective));
    }
    let dynamics = equations.motion.as_ref().map(|motion| Dynamics {
        single: assembler.flow(motion, "single", 1, Derivative::Summed),
        block: assembler.flow(motion, "block", EXPERIMENT_LANES, Derivative::Summed),
        control: assembler.flow(motion, "control", 1, Derivative::Inputs),
        switches: assembler.stage(Request::rows("switches", &motion.switches).without_states()),
        guards: motion.guards.clone(),
        may_be_steep: motion.rates.iter().any(|rates| assembler.takes_root_of_state(rates)),
    });
    let predict = assembler.stage(Request::rows("predict", &equations.predictions));
    let outputs = Request::rows("predict_one", &equations.predictions[..model.outputs.len()]);
    let predict_one =
        assembler.stage(Request { stride: 1, derivative: Derivative::Inputs, ..outputs });
    let survey = assembler.stage(Request::rows("survey", &equations.survey));
    let unknowns = assembler.stage(Request::rows("unknowns", &equations.unknowns));
    let derived = assembler.derived.values.clone();
    let derived = assembler.stage(Request::rows("derived", &derived).without_states());
    let mut learned = Vec::new();
    for (function, &result) in model.learned.iter().zip(&equations.learned) {
        let name = format!("learned_{}", function.name);
        learned.push(assembler.stage(Request::rows(&name, &[result]).without_states()));
    }
    let (once, passes) = assembler.once(objective);

    let Assembler { graph, mut shared, line, sums, functions, bodies, .. } = assembler;
    let penalties = objective.squares.as_ref().map(|squares| &squares.penalties);
    let squares = penalties.map(|penalties| Squares {
        penalties: penalties
            .iter()
            .map(|&(weight, value)| shared.penalty(graph, weight, value))
            .collect(),
    });
    model.program = Program {
        functions,
        sums: sums.max(shared.layout().totals.end).next_multiple_of(line),
        shared: shared.layout(),
        locals: equations.sizes.locals,
        once,
        domains,
        terms: objective.terms.iter().map(|term| term.description.clone()).collect(),
        passes,
        squares,
        likelihood: objective.likelihood,
        dynamics,
        predict,
        predict_one,
        survey,
        unknowns,
        derived,
        learned,
    };
    bodies
}

impl Assembler<'_> {
    fn domain(&mut self, place: usize, points: &Points, objective: &Objective) -> Domain {
        let is_here = |&term: &usize| objective.terms[term].description.domain == place;
        let terms: Vec<usize> = (0..objective.terms.len()).filter(is_here).collect();
        let values: Vec<Id> = terms.iter().map(|&term| objective.terms[term].value).collect();
        let residuals = objective.squares.iter().flat_map(|squares| &squares.residuals);
        let (residual_terms, residuals): (Vec<usize>, Vec<Id>) =
            residuals.filter(|(term, _)| is_here(term)).copied().unzip();

        let [values, residuals] = [values, residuals]
            .map(|results| self.derived.replace(self.graph, &results, Reads::NONE));

        let with_states = *points == Points::Rows && self.states > 0;
        let label =
            if *points == Points::Rows { "rows".to_owned() } else { format!("domain{place}") };
        let request = Request {
            name: &label,
            results: &values,
            stride: ROW_LANES,
            with_states,
            derivative: Derivative::Summed,
        };
        let stage = self.stage(request);
        // The stepper chains the Jacobians of one experiment at a time.
        let (stride, derivative) =
            if with_states { (1, Derivative::Summed) } else { (ROW_LANES, Derivative::EachLane) };
        let name = &format!("{label}_residuals");
        let residuals =
            self.stage(Request { name, results: &residuals, stride, with_states, derivative });
        Domain { points: points.clone(), terms, stage, residuals, residual_terms }
    }

    fn flow(
        &mut self,
        motion: &Motion,
        kind: &str,
        stride: usize,
        derivative: Derivative,
    ) -> Arc<Flow> {
        let mut stage = |name: &str, results: &[Id], with_states, derivative| {
            // A controller's inputs are new in every call.
            let results = &match derivative {
                Derivative::Summed if with_states => {
                    self.derived.replace(self.graph, results, Reads::CLOCK)
                }
                _ => results.to_vec(),
            };
            self.stage(Request {
                name: &format!("{name}_{kind}"),
                results,
                stride,
                with_states,
                derivative,
            })
        };
        Arc::new(Flow {
            start: stage(
                "start",
                &motion.start,
                false,
                if derivative == Derivative::Inputs { Derivative::None } else { derivative },
            ),
            rates: motion.rates.as_ref().map(|rates| stage("rates", rates, true, derivative)),
            jump: motion.jump.as_ref().map(|jump| stage("jump", jump, true, derivative)),
            guards: motion
                .watched
                .as_ref()
                .map(|watched| stage("guards", watched, true, derivative)),
        })
    }

    fn takes_root_of_state(&self, rates: &[Id]) -> bool {
        let g = &*self.graph;
        let is_root = |id| matches!(g.op(id), Op::Unary(Unary::Sqrt, x) | Op::Apply(Transcendental::Pow, [x, _]) if g.reads(*x, Reads::STATE));
        let nodes = g.reachable(rates, |id| !g.reads(id, Reads::STATE));
        nodes.into_iter().any(|id| is_root(id) || matches!(g.op(id), Op::Iterate(..)))
    }

    /// Adds a function, unless it has nothing to do.
    fn define(&mut self, function: Function, body: Vec<Instruction>) -> Option<FunctionId> {
        if body.is_empty() {
            return None;
        }
        self.functions.push(function);
        self.bodies.push(body);
        Some(FunctionId(self.functions.len() - 1))
    }
}
