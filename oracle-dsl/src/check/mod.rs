//! Names and shapes are checked as the syntax tree is lowered to the graph.
//!
//! A declaration is lowered when it is first used, so statements may come in any order.

mod builtins;
mod calls;
mod constant;
mod constraints;
mod data;
mod dynamics;
mod equations;
mod expression;
pub mod identity;
mod inverse;
mod kernels;
mod labels;
mod layers;
mod names;
mod network;
mod objective;
mod parameters;
mod placement;
mod process;
mod recurrent;
mod require;
mod search;
mod settings;
mod squares;
mod structure;
mod survey;
mod switches;
mod terms;

use oracle_abi::{Guard, Likelihood, Model, Points};
use oracle_grammar::{Span, Statement, Word};
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Id};
use crate::{Diagnostic, Diagnostics, Options, limits};
use names::Declaration;
use require::RequirementGraph;

/// The faults that are reported at once.
const MOST_FAULTS: usize = 10;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The names that a function, a box or a `diff` binds. The last one of a name wins.
type Scope<'a> = [(&'a str, Id)];

/// What a model computes.
pub struct Equations {
    pub graph: Graph,
    pub sizes: Sizes,
    pub objective: Objective,
    pub motion: Option<Motion>,
    pub predictions: Vec<Id>,
    pub survey: Vec<Id>,
    pub arguments: Vec<Id>,
    pub unknowns: Vec<Id>,
    /// The difference of the sides of each declared equation.
    pub residuals: Vec<Id>,
    pub guide: Vec<Id>,
    /// Each learned function, of coordinates.
    pub learned: Vec<Id>,
    pub processes: Vec<ProcessGraph>,
    pub requirements: Vec<RequirementGraph>,
    pub filters: [Option<Id>; 2],
}

/// The results of a process's [stages](oracle_abi::ProcessStages).
pub struct ProcessGraph {
    pub rows: Vec<Id>,
    pub pairs: Id,
    pub features: Vec<Id>,
    /// The function on its own, of coordinates.
    pub alone: Id,
}

/// How many numbers there are of each kind.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub parameters: usize,
    pub locals: usize,
    pub scales: usize,
    pub supplied: usize,
    pub centres: usize,
}

pub struct Objective {
    /// A function of the parameters and of the terms' totals.
    pub value: Id,
    pub domains: Vec<Points>,
    pub terms: Vec<Term>,
    pub squares: Option<SumOfSquares>,
    pub likelihood: Option<Likelihood>,
}

pub struct Term {
    /// What one point adds.
    pub value: Id,
    /// The same; or for a likelihood, squares that have its curvature.
    pub stand_in: Id,
    pub description: oracle_abi::Term,
    /// How many levels of other terms' totals it reads.
    pub nesting: usize,
}

/// The objective, up to a constant, as a sum of squares.
pub struct SumOfSquares {
    /// Each with its term, which is the sum of their squares.
    pub residuals: Vec<(usize, Id)>,
    /// Vectors without lanes, each with the weight of its squares.
    pub penalties: Vec<(f64, Id)>,
    /// Whether they have the objective's gradient too, and not only its curvature.
    pub is_exact: bool,
}

/// How the state moves. Each list has a node for each state.
pub struct Motion {
    pub states: Vec<Id>,
    /// The states of recurrent networks, each with its value once it has seen a row.
    pub arrivals: Vec<(Id, Id)>,
    /// Those of them that may run on after an experiment's end: nothing reads them, and they stay finite.
    pub idling: Vec<Id>,
    pub start: Vec<Id>,
    pub rates: Option<Vec<Id>>,
    /// The same with their conditions in place, and without the bounds of states.
    pub written_rates: Vec<Id>,
    pub jump: Option<Vec<Id>>,
    /// For each condition on time, itself and the difference of its sides.
    pub switches: Vec<Id>,
    pub guards: Vec<Guard>,
    /// The results of [`oracle_abi::Flow::guards`].
    pub watched: Option<Vec<Id>>,
}

struct Checker<'a> {
    source: &'a str,
    statements: &'a [Statement],
    options: &'a Options,
    graph: Graph,
    model: Model,
    sizes: Sizes,
    declared: FxHashMap<&'a str, (&'a Word, Declaration<'a>)>,
    values: FxHashMap<&'a str, Result<Id>>,
    /// The declarations being lowered, outermost first.
    active: Vec<&'a Word>,
    depth: usize,
    expansions: FxHashMap<(&'a str, Vec<Id>), Id>,
    outputs: FxHashMap<&'a str, usize>,
    networks: Vec<network::Network<'a>>,
    calls: Vec<network::Use>,
    sequences: Vec<recurrent::Sequence>,
    processes: Vec<process::Draft<'a>>,
    /// The processes that have turned out to have no labels.
    unlabelled: Vec<&'a str>,
    algebra: equations::Algebra<'a>,
    requirements: Vec<RequirementGraph>,
    /// What stands in for each `l1` (true) or `l2` of a learned function.
    penalised: Vec<(Id, bool, &'a Word)>,
    domains: Vec<Points>,
    terms: Vec<Term>,
    likelihood: Option<Likelihood>,
    /// Where `least_squares` is named.
    needs_squares: Option<Span>,
    /// A fault unless a process turns out to have no labels.
    provisional: Option<Diagnostic>,
    faults: Vec<Diagnostic>,
}

pub fn check(
    source: &str,
    statements: &[Statement],
    options: &Options,
) -> std::result::Result<(Model, Equations), Diagnostics> {
    let mut unlabelled = Vec::new();
    loop {
        let mut checker =
            Checker { unlabelled: unlabelled.clone(), ..Checker::new(source, statements, options) };
        checker.declare();
        checker.verdict()?;
        checker.settings();
        checker.lower_declarations();
        checker.verdict()?;

        let motion = checker.motion();
        let value = checker.objective(motion.as_ref());
        let (predictions, filters) = (checker.predictions(), checker.filters());
        checker.verdict()?;
        // A process is lowered as one with labels, until the whole model shows that it has none.
        if checker.unlabelled == unlabelled {
            checker.provisional.take().map_or(Ok(()), Err)?;
            return Ok(checker.equations(motion, value, predictions, filters)?);
        }
        unlabelled = checker.unlabelled;
    }
}

impl<'a> Checker<'a> {
    fn new(source: &'a str, statements: &'a [Statement], options: &'a Options) -> Self {
        let (identity, loss) =
            (identity::of(statements, &options.set), identity::of_loss(statements));
        let model = Model { identity, loss, ..Model::default() };
        Checker {
            source,
            statements,
            options,
            graph: Graph::default(),
            model,
            sizes: Sizes::default(),
            declared: FxHashMap::default(),
            values: FxHashMap::default(),
            active: Vec::new(),
            depth: 0,
            expansions: FxHashMap::default(),
            outputs: FxHashMap::default(),
            networks: Vec::new(),
            calls: Vec::new(),
            sequences: Vec::new(),
            processes: Vec::new(),
            unlabelled: Vec::new(),
            algebra: equations::Algebra::default(),
            requirements: Vec::new(),
            penalised: Vec::new(),
            domains: Vec::new(),
            terms: Vec::new(),
            likelihood: None,
            needs_squares: None,
            provisional: None,
            faults: Vec::new(),
        }
    }

    /// Notes a fault and goes on, so that one run reports several.
    fn attempt<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.faults.len() >= MOST_FAULTS {
            return None;
        }
        let result = part(self);
        if let Err(fault) = &result
            && !self.faults.iter().any(|known| {
                known.span == fault.span || self.is_too_large() && known.message == fault.message
            })
        {
            self.faults.push(fault.clone());
        }
        result.ok()
    }

    fn verdict(&mut self) -> std::result::Result<(), Diagnostics> {
        self.faults.sort_by_key(|fault| fault.span);
        if self.faults.is_empty() { Ok(()) } else { Err(Diagnostics(self.faults.clone())) }
    }

    fn equations(
        mut self,
        motion: Option<dynamics::Changes>,
        value: Id,
        predictions: Vec<Id>,
        filters: [Option<Id>; 2],
    ) -> Result<(Model, Equations)> {
        let motion = self.with_recurrent_states(motion)?;
        let learned = self.learned_functions()?;
        let processes = self.process_graphs()?;
        let outputs = &predictions[..self.model.outputs.len()];
        let (guide, measured) = self.guide(outputs);
        let [survey, arguments] = self.survey(motion.as_ref(), outputs, &measured);
        self.place_quantities(motion.as_ref());
        let motion = motion.map(|changes| self.moved(changes, outputs)).transpose()?;
        self.mark_training_inputs(&predictions, motion.as_ref());
        let squares = self.squares(value)?;
        let Checker {
            graph, model, sizes, domains, terms, likelihood, algebra, requirements, ..
        } = self;
        let unknowns = algebra.values;
        let objective = Objective { value, domains, terms, squares, likelihood };
        Ok((
            model,
            Equations {
                graph,
                sizes,
                objective,
                motion,
                predictions,
                survey,
                arguments,
                unknowns,
                residuals: algebra.residuals,
                guide,
                learned,
                processes,
                requirements,
                filters,
            },
        ))
    }

    fn squares(&mut self, objective: Id) -> Result<Option<SumOfSquares>> {
        let small = self.sizes.parameters <= limits::LEAST_SQUARES;
        let squares =
            small.then(|| squares::recognise(&mut self.graph, objective, &self.terms)).flatten();
        let Some(span) = self.needs_squares.filter(|_| squares.is_none()) else {
            return Ok(squares);
        };
        let needs = match small {
            true => "an objective of squares, `nll`, `poisson` or `binomial`".into(),
            false => format!("a model with at most {} values to learn", limits::LEAST_SQUARES),
        };
        Err(Diagnostic::new(span, format!("`least_squares` needs {needs}"))
            .help("`lbfgs()` takes any model"))
    }

    /// The source of a span, on one line.
    fn text(&self, span: Span) -> String {
        self.source[span.start..span.end].split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn take_scales(&mut self, count: usize) -> usize {
        self.sizes.scales += count;
        self.sizes.scales - count
    }
}

fn fault<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(span, message))
}
