//! The precompiled kernels that compiled code calls, and their shapes.

use serde::{Deserialize, Serialize};

/// A size that is fixed, or is the call's [`count`](crate::Call::count).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Size {
    Fixed(usize),
    Count,
}

impl Size {
    #[inline(always)]
    pub fn given(self, count: usize) -> usize {
        match self {
            Size::Fixed(size) => size,
            Size::Count => count,
        }
    }
}

/// What a matrix product is added to.
///
/// All but `Accumulate` may overwrite the rest of the last vector of each row of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Addend {
    Nothing,
    /// `bias[i]` in row `i`.
    RowBias,
    /// `bias[j]` in column `j`.
    ColumnBias,
    /// What the result held before.
    Accumulate,
}

/// How a product reads its right factor, which decides what it puts side by side in a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// `c[i][j] = Σ a[i * a_row + k * a_depth] * b[k * b_step + j]`.
    Broadcast,
    /// `c[i][j] = Σ a[i * a_row + k] * b[j * b_step + k]`.
    Dots,
    /// `c[i * depth + k][j] += a[i * a_row + j] * b[k * b_step + j]`: an outer product in each lane.
    Outer,
    /// `c[i][j] = a[i * a_row + j * a_depth]`: no product, but a factor laid out for one.
    Copy,
}

/// What a product does to its result while that is still in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activation {
    Tanh,
    Sigmoid,
    Softplus,
    Relu,
    /// Multiplies by `1 - y²`, where `y` takes the place of the bias and lies as the result does.
    TanhSlope,
    /// Multiplies by that `y` itself.
    GivenSlope,
    /// Gives 0 where that `y` is at most 0.
    ReluSlope,
}

impl Activation {
    pub fn is_slope(self) -> bool {
        matches!(self, Activation::TanhSlope | Activation::GivenSlope | Activation::ReluSlope)
    }
}

/// A matrix product over `i < rows`, `j < columns` and `k < depth`. Row `i` of the result starts
/// at `i * c_row`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    pub form: Form,
    pub addend: Addend,
    /// A slope needs a `Broadcast` without an addend, and `Relu` one with a row bias; any other, one row with a column bias and an `a_depth` of 1.
    pub activation: Option<Activation>,
    pub rows: usize,
    pub columns: Size,
    pub depth: Size,
    pub a_row: usize,
    pub a_depth: usize,
    pub b_step: usize,
    pub c_row: usize,
}

/// A function that takes more than an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Transcendental {
    Exp,
    Log,
    Tanh,
    Sigmoid,
    Softplus,
    Sin,
    Cos,
    Tan,
    Atan,
    Sinh,
    Cosh,
    Erf,
    LogGamma,
    Pow,
    Atan2,
}

/// A function applied to `rows` runs of `columns` values, which start `stride` apart. It may
/// overwrite the rest of the last vector of each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    pub function: Transcendental,
    pub rows: usize,
    pub columns: Size,
    pub stride: usize,
}

/// The most unknowns of a [`System`].
pub const MOST_UNKNOWNS: usize = 200;

/// A small dense system of equations in each lane, or the centres of a process. Its operands are slots of `stride` values, and
/// a matrix lists its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct System {
    pub task: Task,
    pub size: usize,
    pub stride: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Its operands are scratch, the matrix, the right side, and the solution.
    Solve { transposed: bool },
    /// Starts the search for a root. Its operands are the search's [memory](System::part), a start
    /// that is NaN where there is none, the point to evaluate next, and the root. A `warm` start has
    /// one more slot, which is 1 where the search must stay near it.
    Begin { warm: bool },
    /// Takes the evaluation of that point, and says whether any lane needs another. A lane without
    /// a root gets NaN.
    Iterate,
    /// Fetches a process's `first` or next centre, which with its coefficient has `size` values, and
    /// says whether there was one. Its first operand is all shared values, and the others are the
    /// place of that coefficient. Its count is how many shared values there are.
    Fetch { first: bool },
}

/// What a search's memory holds, in order. Compiled code writes all but the last.
#[derive(Clone, Copy)]
pub enum Part {
    Guess,
    Lower,
    Upper,
    Residual,
    /// How large the terms of each residual are, which bounds its rounding error.
    Magnitude,
    Jacobian,
    Own,
}

impl System {
    /// How many values each lane's search keeps, besides four vectors.
    pub const LANE_STATE: usize = 48;

    /// Where a part of a search's memory starts.
    pub fn part(&self, part: Part) -> usize {
        let matrix = if matches!(part, Part::Own) { self.size - 1 } else { 0 };
        (part as usize + matrix) * self.size * self.stride
    }

    /// How many values each operand has.
    pub fn lengths(&self) -> [usize; 4] {
        let (vector, scratch) = (self.size * self.stride, (2 * self.size + 4) * self.size);
        match self.task {
            Task::Fetch { .. } => [1; 4],
            Task::Solve { .. } => [scratch, self.size * vector, vector, vector],
            Task::Begin { .. } | Task::Iterate => {
                let own = Self::LANE_STATE * self.stride + 4 * vector;
                let flag = if self.task == (Task::Begin { warm: true }) { self.stride } else { 0 };
                [self.part(Part::Own) + own + scratch, vector + flag, vector, vector]
            }
        }
    }
}

/// The buffers of a [`Call`](crate::Call).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Buffer {
    Shared,
    Frame,
    Work,
    Sums,
}

/// A call of a kernel from generated Rust, with the buffer and the offset of each operand.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KernelCall {
    /// `a`, `b`, `bias` and `c`.
    Product(Product, [(Buffer, usize); 4]),
    /// `x`, `y` and the result.
    Map(Map, [(Buffer, usize); 3]),
    System(System, [(Buffer, usize); 4]),
}
