//! The loop IR. Layout, buffers and kernel calls are all decided: a back end is one `match`.

pub use oracle_abi::Buffer;
use oracle_abi::{Map, Product, System};

pub use crate::graph::{Binary, Unary};

/// Element `i` of lane `l` is at `offset + i * step + l`, or without `l` if not `lanes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub buffer: Buffer,
    pub offset: usize,
    pub step: usize,
    pub lanes: bool,
}

impl Place {
    /// Consecutive slots of a buffer with `stride` lanes.
    pub(crate) fn new(buffer: Buffer, offset: usize, stride: usize) -> Place {
        Place { buffer, offset, step: stride, lanes: stride > 1 }
    }

    /// The same, `elements` further on.
    pub(crate) fn skip(self, elements: usize) -> Place {
        Place { offset: self.offset + elements * self.step, ..self }
    }
}

#[derive(Clone, Debug)]
pub enum Instruction {
    Loop(Loop),
    /// Says in the model's words what the next instruction computes.
    Remark(String),
    /// `c = a * b + bias`. Without a bias, `bias` repeats `a`.
    Product {
        shape: Product,
        a: Place,
        b: Place,
        bias: Place,
        c: Place,
    },
    /// `c = a · b + bias` in one lane, where that is too short to be worth a call.
    Dot {
        length: usize,
        a: Place,
        b: Place,
        bias: Option<Place>,
        c: Place,
    },
    /// `result = function(x, y)`. For a function of one operand, `y` repeats `x`.
    Map {
        shape: Map,
        x: Place,
        y: Place,
        result: Place,
    },
    System {
        shape: System,
        operands: [Place; 4],
    },
    /// Runs its body and then the system, until that needs no further evaluation.
    Repeat {
        body: Vec<Instruction>,
        shape: System,
        operands: [Place; 4],
    },
}

/// Runs its body for each of `width` elements and, if `lanes`, in each lane of the call. No
/// element reads what another writes, but it may overwrite what it has read.
#[derive(Clone, Debug)]
pub struct Loop {
    pub width: usize,
    pub lanes: bool,
    pub body: Vec<Step>,
    /// What some of the steps' results are called in the model.
    pub names: Vec<(Register, String)>,
}

/// The result of the step at this place in the body.
pub type Register = usize;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Number(f64),
    Load(Place),
    Unary(Unary, Register),
    Binary(Binary, Register, Register),
    /// `a * b + c`, with one rounding where the processor can.
    MultiplyAdd(Register, Register, Register),
    Select(Register, Register, Register),
    Store(Place, Register),
}

impl Step {
    pub fn operands(&self) -> impl Iterator<Item = Register> + use<> {
        let operands = match *self {
            Step::Number(_) | Step::Load(_) => [None; 3],
            Step::Unary(_, x) | Step::Store(_, x) => [Some(x), None, None],
            Step::Binary(_, a, b) => [Some(a), Some(b), None],
            Step::MultiplyAdd(a, b, c) | Step::Select(a, b, c) => [a, b, c].map(Some),
        };
        operands.into_iter().flatten()
    }

    pub fn place(&self) -> Option<Place> {
        match *self {
            Step::Load(place) | Step::Store(place, _) => Some(place),
            _ => None,
        }
    }
}
