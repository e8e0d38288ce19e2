//! The primitives, and what each does to numbers.

use oracle_abi::Transcendental;
use oracle_grammar::Span;

use super::Id;

/// A value that comes from outside the graph. Most carry an offset into their own kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    Parameter(usize),
    /// What the runtime computes for a process: its coefficients, or else its evidence.
    Supplied {
        offset: usize,
        is_evidence: bool,
    },
    /// A process's centre, or that one's coefficient, which the runtime puts among the shared values.
    Centre(usize),
    Scale(usize),
    /// How many cells a term sums.
    Count(usize),
    /// A term's sum over its domain; `active` if it depends on a parameter.
    Total {
        term: usize,
        active: bool,
    },
    /// The cotangent of a shared value, summed over all lanes.
    Sum(usize),
    State(usize),
    Local(usize),
    Time,
    Column(usize),
    /// A column that is interpolated between rows.
    Linear(usize),
    /// A column of measurements, which may be missing.
    Observed(usize),
    Coordinate(usize),
    Counted,
    Switch(usize),
    Mode(usize),
    /// How fast an interpolated column changes.
    Slope(usize),
    /// A column that is computed once from the others.
    Derived(usize),
    /// One number that equations determine, until they are solved.
    Unknown(usize),
    Cotangent(usize),
    /// A bound variable, until its value is substituted.
    Variable(usize),
    /// The direction in which a node moves, while a derivative awaits its transposition.
    Tangent(Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Abs,
    Sqrt,
    Not,
    /// Its operand where that is finite, else 0. It guards the way into a network.
    Tame,
    /// 0 where its operand is finite, else NaN. It carries past a network what `Tame` removed.
    Taint,
}

/// A condition is the number 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// A product in which 0 wins over infinity and NaN.
    Absorb,
    Divide,
    /// The first operand on a tie; NaN if either is.
    Min,
    Max,
    Less,
    LessEqual,
    Equal,
    And,
    Or,
}

/// An identity that tells the compiler something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// The value and its derivatives count as finite. It guards the way out of a network.
    Finite,
    /// The derivative is 0.
    Fixed,
    /// It is 0 but for rounding, and so are its derivatives and its bounds.
    Rounding,
    /// A comparison that the user wrote, at which a `der` may be discontinuous.
    Condition(Span),
    /// The same for the sign of a value.
    Sign,
    /// Whether a state rests on a bound.
    Bound,
    /// The value of the unknown at this place in the model.
    Solved(usize),
}

/// A matrix is a vector that lists its rows; the other operand's width gives its shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of an `f64`, in every element.
    Number(u64),
    Leaf(Leaf),
    Unary(Unary, Id),
    Binary(Binary, [Id; 2]),
    /// A function of one operand has it twice.
    Apply(Transcendental, [Id; 2]),
    /// The condition, the value where it holds, and the value elsewhere.
    Select([Id; 3]),
    Mark(Mark, Id),
    Splat(Id),
    /// The elements from an offset on.
    Slice(Id, usize),
    Concat(Box<[Id]>),
    Total(Id),
    /// `matrix * vector + bias`.
    Affine([Id; 3]),
    /// `transpose(matrix) * vector`.
    Transposed([Id; 2]),
    /// `column * transpose(row)`.
    Outer([Id; 2]),
    /// The solution for a matrix, which lists its columns, and a right side; or for the transpose.
    Solve([Id; 2], bool),
    /// The last point at which Newton's method evaluated the block that starts at this unknown. It
    /// is finite, and near enough to the root for derivatives. The operands are the first guess, and
    /// all that the [equations](super::System) read.
    Iterate(usize, Box<[Id]>),
    /// An iterate after its last correction, or NaN if there is no root.
    Root(Id),
    /// The sum over the centres of a process of each coefficient times the kernel at these arguments,
    /// differentiated `order` times with respect to them.
    Expansion {
        process: usize,
        order: u32,
        arguments: Id,
    },
}

impl Op {
    pub fn operands(&self) -> &[Id] {
        match self {
            Op::Number(_) | Op::Leaf(_) => &[],
            Op::Unary(_, x)
            | Op::Mark(_, x)
            | Op::Splat(x)
            | Op::Slice(x, _)
            | Op::Total(x)
            | Op::Root(x)
            | Op::Expansion { arguments: x, .. } => std::slice::from_ref(x),
            Op::Binary(_, two)
            | Op::Apply(_, two)
            | Op::Transposed(two)
            | Op::Outer(two)
            | Op::Solve(two, _) => two,
            Op::Select(three) | Op::Affine(three) => three,
            Op::Concat(parts) | Op::Iterate(_, parts) => parts,
        }
    }
}

impl Unary {
    pub fn of(self, x: f64) -> f64 {
        match self {
            Unary::Negate => -x,
            Unary::Abs => x.abs(),
            Unary::Sqrt => x.sqrt(),
            Unary::Not => f64::from(x == 0.0),
            Unary::Tame if x.is_finite() => x,
            Unary::Tame => 0.0,
            Unary::Taint => x * 0.0,
        }
    }
}

impl Binary {
    pub fn of(self, a: f64, b: f64) -> f64 {
        match self {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Absorb if a == 0.0 || b == 0.0 => 0.0,
            Binary::Multiply | Binary::Absorb => a * b,
            Binary::Divide => a / b,
            Binary::Min if a <= b || a.is_nan() => a,
            Binary::Max if a >= b || a.is_nan() => a,
            Binary::Min | Binary::Max => b,
            Binary::Less => f64::from(a < b),
            Binary::LessEqual => f64::from(a <= b),
            Binary::Equal => f64::from(a == b),
            Binary::And => f64::from(a != 0.0 && b != 0.0),
            Binary::Or => f64::from(a != 0.0 || b != 0.0),
        }
    }

    pub fn is_condition(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Equal | Self::And | Self::Or)
    }
}

pub fn apply(function: Transcendental, x: f64, y: f64) -> f64 {
    match function {
        Transcendental::Exp => x.exp(),
        Transcendental::Log => x.ln(),
        Transcendental::Tanh => x.tanh(),
        Transcendental::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Transcendental::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Transcendental::Sin => x.sin(),
        Transcendental::Cos => x.cos(),
        Transcendental::Tan => x.tan(),
        Transcendental::Atan => x.atan(),
        Transcendental::Sinh => x.sinh(),
        Transcendental::Cosh => x.cosh(),
        Transcendental::Erf => libm::erf(x),
        Transcendental::LogGamma => libm::lgamma(x),
        Transcendental::Pow => x.powf(y),
        Transcendental::Atan2 => x.atan2(y),
    }
}
