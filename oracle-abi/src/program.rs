//! A model's functions and the layout of their buffers.
//!
//! A lane buffer is a list of slots, each [`Stage::stride`] values long: one for each lane.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FunctionId, ProcessStages, Requirement};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub functions: Vec<Function>,
    pub shared: Shared,
    /// The length of the `sums` of a gradient, with each stage's partial sums at its end.
    pub sums: usize,
    /// How many values of `per` parameters a row reads.
    pub locals: usize,
    pub once: Once,
    pub domains: Vec<Domain>,
    pub terms: Vec<Term>,
    /// How many passes over the data must precede the one that takes the gradient: 0 where the
    /// objective is linear in its terms.
    pub passes: usize,
    /// Present where the objective is a sum of squares, or has the curvature of one.
    pub squares: Option<Squares>,
    /// Whether the objective is a negative log-likelihood.
    pub likelihood: Option<Likelihood>,
    pub dynamics: Option<Dynamics>,
    /// The outputs, then the shown quantities.
    pub predict: Stage,
    /// The outputs in one lane, with derivatives with respect to the columns.
    pub predict_one: Stage,
    /// Each state's rate of change, then the outputs.
    pub survey: Stage,
    /// The arguments of every call of each learned function.
    pub arguments: Stage,
    /// In a static model, the residuals of the equations that hold a learned function, with each
    /// unknown set to its measurement. They are 0 in a row that lacks one.
    pub guide: Stage,
    /// Each of the model's unknowns.
    pub unknowns: Stage,
    /// What follows from a row's data alone. The results are further columns, after the model's own.
    pub derived: Stage,
    /// Each learned function, on columns that are its arguments.
    pub learned: Vec<Stage>,
    pub processes: Vec<ProcessStages>,
    pub requirements: Vec<Requirement>,
    /// The conditions of the settings `rows` and `test`.
    pub filters: [Option<Stage>; 2],
}

impl Program {
    pub fn is_sum_of_squares(&self) -> bool {
        self.squares.as_ref().is_some_and(|squares| squares.is_exact)
    }
}

/// How long the buffers of a call must be, before their [slack](crate::SLACK). One that is not
/// used has length 0, and needs none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// The most lanes that it takes.
    pub stride: usize,
    pub frame: usize,
    /// Whether it reads `count` frames, each `frame` long.
    pub many_frames: bool,
    pub work: usize,
    pub sums: usize,
}

/// The layout of the `shared` buffer. Up to `totals.end`, `sums` has the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shared {
    /// How many parameters there are without `per`. They come first.
    pub parameters: usize,
    /// Where the values end that the runtime supplies for processes. They come next.
    pub supplied: usize,
    /// Where the values end that follow from the parameters and that lanes read.
    pub active: usize,
    /// The sum of each term.
    pub totals: Range<usize>,
    /// How many cells each term sums.
    pub counts: Range<usize>,
    pub scales: Range<usize>,
    pub objective: usize,
    /// Holds 1 throughout: a sum is a product with it.
    pub ones: Range<usize>,
    pub length: usize,
}

/// The functions that run once in an evaluation, outside all lanes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Once {
    /// Computes the shared values that lanes read.
    pub prepare: Option<FunctionId>,
    /// Then lays out the matrices for the stages of one lane.
    pub pack: Option<FunctionId>,
    /// Moves the sums of prepared values on to the parameters and totals behind them.
    pub pull: Option<FunctionId>,
    /// Computes the objective from the totals.
    pub objective: Option<FunctionId>,
    /// Adds the objective's derivatives with respect to the totals.
    pub weigh: Option<FunctionId>,
    /// Adds its derivatives with respect to the parameters, at fixed totals.
    pub penalise: Option<FunctionId>,
}

/// Some of a model's expressions, evaluated in lanes.
///
/// The frame's slots are the states, the feeds, the results, and then the stage's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    pub stride: usize,
    pub states: usize,
    pub feeds: Vec<Feed>,
    pub results: usize,
    /// Whether each result depends on a parameter or a state.
    pub sensitive: Vec<bool>,
    /// The unknowns whose search it starts from a recent root.
    pub roots: Vec<Root>,
    /// The length of a frame, in values.
    pub frame: usize,
    pub forward: Option<FunctionId>,
    /// Reads the results' cotangents from the first slots of `work`, writes those of the states
    /// and of all locals, or of all columns, to the next, and adds to `sums`.
    pub reverse: Option<FunctionId>,
    /// Completes `sums` after any number of reverse passes.
    pub collect: Option<FunctionId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Root {
    pub unknown: usize,
    /// The places among the feeds of its [`Feed::Root`] and of its [`Feed::Stays`].
    pub feed: usize,
    pub stays: usize,
    /// Where in a frame the new root is left.
    pub offset: usize,
}

/// What the runtime puts into a slot of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feed {
    Time,
    Column(usize),
    /// A value of a `per` parameter.
    Local(usize),
    /// 1 in the lanes that count, else 0.
    Counted,
    /// Whether a condition on time holds during this step, as 1 or 0.
    Switch(usize),
    /// The same for a [`Guard`], or [`UNLOCKED`].
    Mode(usize),
    /// How fast an interpolated column changes.
    Slope(usize),
    /// A recent value of an unknown, or NaN.
    Root(usize),
    /// 1 where a block must stay on the branch of those values, else 0.
    Stays,
}

/// A set of points that terms sum over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub points: Points,
    /// Places in [`Program::terms`], in the order of the stage's results.
    pub terms: Vec<usize>,
    pub stage: Stage,
    /// For [`Squares`]. With more lanes than one, its reverse pass keeps them apart in `sums`.
    pub residuals: Stage,
    /// The term that each residual belongs to.
    pub residual_terms: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Points {
    Rows,
    /// Quasi-random points within these ranges.
    Box(Vec<[f64; 2]>),
    /// The groups of the parameter at this place.
    Groups(usize),
    /// Those at which training enforces the requirement at this place. After the variables, each has
    /// a target for every number of the slack, and then the weight of every shortfall.
    Required(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    pub domain: usize,
    /// For each number that a point adds, the columns that must be present.
    pub cells: Vec<Vec<usize>>,
}

impl Term {
    /// Whether it compares with measurements.
    pub fn is_measured(&self) -> bool {
        self.cells.iter().any(|needed| !needed.is_empty())
    }
}

/// The squares outside all domains.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Squares {
    pub penalties: Vec<Penalty>,
    /// Whether the residuals give the gradient too. Those of a likelihood give only its Fisher information.
    pub is_exact: bool,
}

/// `weight` times the sum of the squares of some active shared values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Penalty {
    pub values: Range<usize>,
    pub weight: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Likelihood {
    /// One of the terms that are negative log-likelihoods. The objective's derivative with
    /// respect to it tells a mean, or any other multiple, from the sum. `None` for the
    /// evidence of processes.
    pub term: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dynamics {
    /// For least squares: the rates in lanes, with the derivatives of each lane apart.
    pub slopes: Option<Stage>,
    /// For one experiment.
    pub single: Arc<Flow>,
    /// For several side by side.
    pub block: Arc<Flow>,
    /// For a controller: one lane, and derivatives with respect to the columns.
    pub control: Arc<Flow>,
    /// For each condition on time, whether it holds and the difference of its sides.
    pub switches: Stage,
    pub guards: Vec<Guard>,
    /// Whether the rates take a root of the state, whose slope may be infinite where a guard flips.
    pub may_be_steep: bool,
}

/// A condition in a `der` whose moment of flipping depends on the state or the parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    /// Whether it holds while a state rests on a bound.
    pub is_bound: bool,
    pub reads_state: bool,
    /// The time, or an interpolated input.
    pub reads_clock: bool,
    /// Whether the difference of its sides is not linear in those.
    pub is_curved: bool,
}

/// The mode of a guard that follows its condition at every evaluation.
pub const UNLOCKED: f64 = 2.0;

/// The stages that move the state. The results of each are a whole state or its rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flow {
    /// How many of the states are read at each row.
    pub read: usize,
    pub start: Stage,
    /// The state once recurrent layers have seen a row, before that row is read. A controller has
    /// none: it is part of its outputs and its jump.
    pub arrival: Option<Stage>,
    pub rates: Option<Stage>,
    /// The state after a row's `jump`s and `next`s.
    pub jump: Option<Stage>,
    /// Whether each guard holds, the difference of each one's sides, how fast each of those
    /// changes, and the rates. Only the differences have derivatives.
    pub guards: Option<Stage>,
}
