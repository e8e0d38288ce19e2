//! Assembles a checked model's functions: which there are, what each computes, and where its
//! arguments lie.

mod derived;
mod exports;
mod once;
mod processes;
mod shared;
mod stage;

use std::sync::Arc;

use oracle_abi::{
    Domain, Dynamics, Flow, Function, FunctionId, Model, Points, Precision, Program, Squares,
    Transcendental,
};

use crate::check::{Equations, Motion, Objective};
use crate::graph::{Graph, Id, Leaf, Mark, Op, Reads, Unary};
use crate::loops::Instruction;
use derived::Derived;
pub use exports::{Export, Kind as ExportKind, plan as plan_exports};
use shared::SharedValues;
use stage::{Derivative, Request};

/// The lanes of a block of rows. It is no power of two, at which the slots of a wide layer would
/// compete for the same few sets of the cache.
const ROW_LANES: usize = 80;
/// The points that meet one centre in a call.
const PAIR_LANES: usize = 208;
/// The lanes of a block of experiments. Every stage of every step keeps its frame.
const EXPERIMENT_LANES: usize = 32;

struct Assembler<'a> {
    graph: &'a mut Graph,
    shared: SharedValues,
    derived: Derived,
    /// How many values fill a cache line.
    line: usize,
    /// All states, and those that rows read.
    states: usize,
    row_states: usize,
    locals: usize,
    columns: usize,
    /// Where the partial sums of the stages so far end.
    sums: usize,
    functions: Vec<Function>,
    bodies: Vec<Vec<Instruction>>,
}

/// Completes `model.program`, and returns the bodies of its functions and what is exported.
pub fn assemble(
    model: &mut Model,
    equations: &mut Equations,
    exports: Vec<exports::Planned>,
) -> (Vec<Vec<Instruction>>, Vec<Export>) {
    // Merging makes new shared values, so it comes before their layout.
    let Equations { graph, objective, .. } = equations;
    graph.merge_products(objective.terms.iter_mut().map(|term| &mut term.value).collect());
    if let Some(squares) = &mut objective.squares {
        graph.merge_products(squares.residuals.iter_mut().map(|(_, value)| value).collect());
    }
    let shared = SharedValues::new(
        equations,
        if model.processes.is_empty() { ROW_LANES } else { PAIR_LANES },
    );
    let Equations { graph, objective, .. } = equations;
    let mut assembler = Assembler {
        graph,
        shared,
        derived: Derived::new(model.columns.len()),
        line: if model.precision == Precision::F32 { 16 } else { 8 },
        states: model.states.len(),
        row_states: model.row_states().len(),
        locals: equations.sizes.locals,
        columns: model.columns.len(),
        sums: 0,
        functions: Vec::new(),
        bodies: Vec::new(),
    };

    let on_rows =
        |name, results| Request::rows(name, results).with_states(model.row_states().len());
    let mut domains = Vec::new();
    for (place, points) in objective.domains.iter().enumerate() {
        domains.push(assembler.domain(place, points, objective));
    }
    let dynamics = equations.motion.as_ref().map(|motion| Dynamics {
        single: assembler.flow(motion, "single", 1, Derivative::Summed),
        block: assembler.flow(motion, "block", EXPERIMENT_LANES, Derivative::Summed),
        control: assembler.flow(motion, "control", 1, Derivative::Inputs),
        slopes: motion.rates.as_ref().filter(|_| objective.squares.is_some()).map(|rates| {
            let results = &assembler.derived.replace(assembler.graph, rates, Reads::CLOCK);
            let request = Request::rows("slopes", results).with_states(assembler.states);
            assembler.stage(Request {
                stride: EXPERIMENT_LANES,
                derivative: Derivative::EachLane,
                ..request
            })
        }),
        switches: assembler.stage(Request::rows("switches", &motion.switches)),
        guards: motion.guards.clone(),
        may_be_steep: motion.rates.iter().any(|rates| assembler.takes_root_of_state(rates)),
    });
    let predict = assembler.stage(on_rows("predict", &equations.predictions));
    let arrivals = equations.motion.as_ref().map_or(&[][..], |motion| &motion.arrivals);
    let outputs =
        assembler.graph.substitute(&equations.predictions[..model.outputs.len()], arrivals);
    let outputs = Request::rows("predict_one", &outputs).with_states(model.states.len());
    let predict_one =
        assembler.stage(Request { stride: 1, derivative: Derivative::Inputs, ..outputs });
    let survey = assembler.stage(on_rows("survey", &equations.survey));
    let arguments = assembler.stage(on_rows("arguments", &equations.arguments));
    let guide =
        Request { derivative: Derivative::Summed, ..Request::rows("guide", &equations.guide) };
    let guide = assembler.stage(guide);
    let unknowns = assembler.stage(on_rows("unknowns", &equations.unknowns));
    let mut processes = Vec::new();
    for (place, (process, own)) in model.processes.iter().zip(&equations.processes).enumerate() {
        let g = &mut *assembler.graph;
        let is_class = |place: usize| model.outputs.get(place).is_some_and(|output| output.class);
        let known =
            |(place, &value)| if is_class(place) { g.numbers(0.0, g.width(value)) } else { value };
        let numbers: Vec<Id> = equations.predictions.iter().enumerate().map(known).collect();
        let numbers: Vec<Id> = numbers.into_iter().flat_map(|value| g.elements(value)).collect();
        processes.push(assembler.process(
            &model.learned[process.learned].name,
            place,
            own,
            [&numbers, &[own.alone]],
        ));
    }
    let derived = assembler.derived.values.clone();
    let derived = assembler.stage(Request::rows("derived", &derived));
    let mut learned = Vec::new();
    for (function, &result) in model.learned.iter().zip(&equations.learned) {
        let name = format!("learned_{}", function.name);
        learned.push(assembler.stage(Request::rows(&name, &[result])));
    }
    let mut requirements = std::mem::take(&mut model.program.requirements);
    for (place, (requirement, own)) in
        requirements.iter_mut().zip(&equations.requirements).enumerate()
    {
        requirement.slack = assembler.stage(Request::rows(&format!("slack{place}"), &[own.slack]));
        requirement.bounds = assembler.stage(Request::rows(&format!("bounds{place}"), &own.bounds));
    }
    let filters = [0, 1].map(|place| {
        Some(assembler.stage(Request::rows(
            ["filter_rows", "filter_test"][place],
            &[equations.filters[place]?],
        )))
    });
    let exports = exports.into_iter().map(|planned| assembler.export(planned)).collect();
    let (once, passes) = assembler.once(objective);

    let Assembler { graph, mut shared, line, sums, functions, bodies, .. } = assembler;
    let squares = objective.squares.as_ref().map(|squares| Squares {
        is_exact: squares.is_exact,
        penalties: squares
            .penalties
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
        arguments,
        unknowns,
        guide,
        derived,
        learned,
        processes,
        requirements,
        filters,
    };
    (bodies, exports)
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

        let states = if *points == Points::Rows { self.row_states } else { 0 };
        let label =
            if *points == Points::Rows { "rows".to_owned() } else { format!("domain{place}") };
        let request = Request {
            name: &label,
            results: &values,
            stride: ROW_LANES,
            states,
            derivative: Derivative::Summed,
        };
        let stage = self.stage(request);
        // The stepper chains the Jacobians of one experiment at a time.
        let (stride, derivative) =
            if states > 0 { (1, Derivative::Summed) } else { (ROW_LANES, Derivative::EachLane) };
        let name = &format!("{label}_residuals");
        let residuals =
            self.stage(Request { name, results: &residuals, stride, states, derivative });
        Domain { points: points.clone(), terms, stage, residuals, residual_terms }
    }

    fn flow(
        &mut self,
        motion: &Motion,
        kind: &str,
        stride: usize,
        derivative: Derivative,
    ) -> Arc<Flow> {
        let is_control = derivative == Derivative::Inputs;
        let (mut jump, mut arrival) = (motion.jump.clone(), None);
        if !motion.arrivals.is_empty() {
            let then = jump.as_ref().filter(|_| is_control).unwrap_or(&motion.states);
            let (moved, counted) =
                (self.graph.substitute(then, &motion.arrivals), self.graph.leaf(Leaf::Counted, 1));
            let where_counted = |(&moved, &state)| {
                let idles = !is_control && motion.idling.contains(&state);
                let value = if idles { moved } else { self.graph.select(counted, moved, state) };
                // The stepper stops at once at one that is not.
                if is_control { value } else { self.graph.mark(Mark::Finite, value) }
            };
            *(if is_control { &mut jump } else { &mut arrival }) =
                Some(moved.iter().zip(&motion.states).map(where_counted).collect());
        }
        let (all, read) = (self.states, if is_control { self.states } else { self.row_states });
        let start = Request {
            name: &format!("start_{kind}"),
            results: &motion.start,
            stride,
            states: 0,
            derivative: if is_control { Derivative::None } else { derivative },
        };
        let start = self.stage(start);
        let stages = [
            ("rates", &motion.rates),
            ("jump", &jump),
            ("guards", &motion.watched),
            ("arrival", &arrival),
        ];
        let [rates, jump, guards, arrival] = stages.map(|(name, results)| {
            let results = results.as_ref()?;
            // A controller's inputs are new in every call.
            let results = &if is_control {
                results.clone()
            } else {
                self.derived.replace(self.graph, results, Reads::CLOCK)
            };
            Some(self.stage(Request {
                name: &format!("{name}_{kind}"),
                results,
                stride,
                states: all,
                derivative,
            }))
        });
        Arc::new(Flow { read, start, arrival, rates, jump, guards })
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
