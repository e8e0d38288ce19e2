//! What a model is made of, as far as data, training and reports need to know.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Construction, Process, Program, Settings, Sign};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    pub name: Option<String>,
    /// A hash of the statements that give a fit its meaning. It is the same in every release.
    pub identity: u64,
    /// A hash of the parts of the objective that are no penalties.
    pub loss: u64,
    /// Which alternative of each `choose` this candidate takes; and the name and text of those that matter.
    pub picks: Vec<usize>,
    pub choices: Vec<(String, String)>,
    pub precision: Precision,
    pub parameters: Vec<Parameter>,
    pub learned: Vec<Learned>,
    pub processes: Vec<Process>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// Further quantities that predictions report, after the outputs.
    pub shown: Vec<Quantity>,
    /// One for each number in the state; none in a static model.
    pub states: Vec<State>,
    /// How many of those are hidden in recurrent layers. They come last, and no row reads them.
    pub hidden: usize,
    /// One for each number that is solved for. Each needs only those up to the end of its block.
    pub unknowns: Vec<Unknown>,
    /// When each named quantity is computed.
    pub placements: Vec<Placement>,
    pub time: Option<Time>,
    /// The numbers that the functions read from each row.
    pub columns: Vec<Column>,
    pub settings: Settings,
    pub program: Program,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    F32,
    #[default]
    F64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// Empty for a scalar; rows and columns for a matrix.
    pub shape: Vec<usize>,
    /// Where its values start: among the shared ones, or among a row's own if it has `per`.
    pub offset: usize,
    pub start: Start,
    #[serde(with = "bound")]
    pub lower: f64,
    #[serde(with = "bound")]
    pub upper: f64,
    pub per: Option<Per>,
    /// What a `where` needs of each weight, if anything.
    pub signs: Vec<Sign>,
}

impl Parameter {
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bounds(&self, element: usize) -> [f64; 2] {
        match self.signs.get(element) {
            None | Some(Sign::Any) => [self.lower, self.upper],
            Some(Sign::Plus) => [0.0, self.upper],
            Some(Sign::Minus) => [self.lower, 0.0],
            Some(Sign::Zero) => [0.0; 2],
        }
    }

    /// Whether it has this name, or belongs to the function that has.
    pub fn is_of(&self, name: &str) -> bool {
        self.name.split('.').next() == Some(name)
    }

    /// Whether it belongs to a learned function.
    pub fn is_weight(&self) -> bool {
        matches!(self.start, Start::Random(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Start {
    Given(Vec<f64>),
    /// Uniform within this distance of 0.
    Random(f64),
    /// The start of the state at this place in [`Model::states`], guessed from its measurements.
    Estimated(usize),
    /// A [`Hyper`](crate::Hyper).
    FromData,
}

/// What a parameter has one value for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Per {
    Experiment,
    Column(String),
}

/// A learned function. It computes `offset + size * network((x - centre) * factor)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learned {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub width: usize,
    /// The architecture, for people to read.
    pub architecture: String,
    /// Its weights and biases, as places in [`Model::parameters`].
    pub parameters: Range<usize>,
    /// Where its centres, factors, offsets and sizes follow each other among the scales.
    pub scales: usize,
    /// For each number of the result, the column of measurements that it predicts directly.
    pub predicts: Vec<Option<usize>>,
    /// How many different calls it has on the rows of the data.
    pub calls: usize,
    /// Whether states change through it.
    pub drives_states: bool,
    /// Whether it reaches the measurements through equations that are solved or inverted.
    pub behind_equations: bool,
    pub ending: Ending,
    pub kind: LearnedKind,
    pub construction: Option<Construction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LearnedKind {
    Dense,
    /// The result of each call is a state, before its offset and size.
    Recurrent,
    /// The process at this place in [`Model::processes`].
    Process(usize),
}

/// What a network's last activation promises of its result, which scaling must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Linear,
    /// It may take any size, but no offset.
    Positive,
    /// It is left as it is.
    Shaped,
}

impl Learned {
    /// How many numbers its arguments hold.
    pub fn arity(&self) -> usize {
        self.arguments.iter().map(|argument| argument.width).sum()
    }

    /// The name of one number of its arguments.
    pub fn argument_name(&self, element: usize) -> String {
        let names = self.arguments.iter().flat_map(|Argument { name, width, .. }| {
            (0..*width).map(move |index| (name, (*width > 1).then_some(index)))
        });
        names
            .into_iter()
            .nth(element)
            .map(|(name, index)| {
                format!("{name}{}", index.map_or(String::new(), |index| index.to_string()))
            })
            .unwrap_or_default()
    }

    /// Where its centres, factors, offsets and sizes lie among the scales.
    pub fn scale_places(&self) -> [Range<usize>; 4] {
        runs(self.scales, [self.arity(), self.arity(), self.width, self.width])
    }

    /// Where the [scales of its construction](Construction::scales) lie.
    pub fn construction_places(&self) -> Option<[Range<usize>; 4]> {
        Some(runs(
            self.construction.as_ref()?.scales,
            [self.width, self.width, self.arity(), self.arity()],
        ))
    }
}

fn runs(mut end: usize, lengths: [usize; 4]) -> [Range<usize>; 4] {
    lengths.map(|length| {
        end += length;
        end - length..end
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    pub width: usize,
    pub range: Option<[f64; 2]>,
    /// What the boxes of the objective cover of it.
    pub spanned: Option<[f64; 2]>,
}

/// Which columns of a file hold a variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Headers {
    Named(Vec<String>),
    /// All from the first to the last, in the file's order.
    Run(String, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub headers: Headers,
    pub width: usize,
    pub kind: InputKind,
    /// Whether predictions read it, and not training alone.
    pub predicts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKind {
    /// Keeps its value until the next row that has one.
    Held,
    Linear,
    /// Read by `jump` alone, so an empty cell is 0.
    Impulse,
    /// Labels, as a one-hot vector.
    Class,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub headers: Headers,
    pub width: usize,
    pub class: bool,
    /// Its first column of measurements. A classifier has a one-hot column for each class.
    pub observed: usize,
    /// Where the reciprocals of its columns' variances start among the scales.
    pub scales: usize,
}

impl Output {
    /// How many columns of measurements it has.
    pub fn observed_width(&self) -> usize {
        if self.class { self.width.max(2) } else { self.width }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quantity {
    pub name: String,
    pub width: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub name: String,
    /// The column that measures it directly.
    pub observed: Option<usize>,
    pub has_der: bool,
    /// Whether it belongs to a recurrent network.
    pub is_recurrent: bool,
    #[serde(with = "bound")]
    pub lower: f64,
    #[serde(with = "bound")]
    pub upper: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unknown {
    pub name: String,
    #[serde(with = "bound")]
    pub lower: f64,
    #[serde(with = "bound")]
    pub upper: f64,
    /// The unknowns that are solved together with it.
    pub block: Range<usize>,
    /// The columns of measurements without which it has no value.
    pub needs: Vec<usize>,
}

/// Quantities that are computed in the same way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    pub names: Vec<String>,
    pub when: When,
    /// Whether they are one block of unknowns.
    pub solved: bool,
    /// The learned functions that they depend on or, after an inversion, the outputs.
    pub sources: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum When {
    /// From the data alone.
    Before,
    /// From the measured outputs, backwards.
    Inverted,
    EveryStep,
    /// For predictions alone.
    After,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Time {
    pub name: String,
    pub clock: Clock,
    /// The seconds in one unit, for timestamps.
    pub unit: Option<f64>,
    /// When each experiment starts, if not at its first row.
    pub start: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Clock {
    Column(String),
    Every(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Column {
    /// An input's value `lag` rows earlier.
    Input { input: usize, element: usize, lag: usize },
    /// NaN where it is missing.
    Observed { output: usize, element: usize },
    /// The first measured value in the row's experiment.
    First { output: usize, element: usize },
}

impl Model {
    pub fn has_network(&self) -> bool {
        self.learned.len() > self.processes.len()
    }

    /// The states that a simulation gives at each row.
    pub fn row_states(&self) -> &[State] {
        &self.states[..self.states.len() - self.hidden]
    }

    pub fn has_lags(&self) -> bool {
        self.columns.iter().any(|column| matches!(column, Column::Input { lag: 1.., .. }))
    }

    /// Where the calls of one function lie among all [arguments](Program::arguments).
    pub fn argument_places(&self, function: usize) -> Range<usize> {
        let size = |learned: &Learned| learned.calls * learned.arity();
        let first = self.learned[..function].iter().map(size).sum();
        first..first + size(&self.learned[function])
    }

    /// The columns that a caller gives for one row, after the time: the inputs and their lags.
    pub fn input_columns(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.columns.len())
            .filter(|&column| matches!(self.columns[column], Column::Input { .. }))
    }
}

/// As text, since JSON has no infinity.
mod bound {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bound: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(bound)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<f64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
