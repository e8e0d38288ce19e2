//! How compiled code is called.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A kernel may read, and write back unchanged, this many values past the end of its operand.
/// Every buffer is that much longer than its contents.
pub const SLACK: usize = 16;

/// The arguments of every compiled function.
pub struct Call<'a, T> {
    /// What all rows have in common: parameters, what follows from them alone, and scales.
    pub shared: &'a mut [T],
    /// A stage's arguments, its results, and what its reverse pass needs again.
    pub frame: &'a mut [T],
    /// Cotangents in and out, then scratch.
    pub work: &'a mut [T],
    /// Where derivatives with respect to `shared` are added up.
    pub sums: &'a mut [T],
    /// How many lanes are in use: a whole number of vectors, or 1 where the stride is 1.
    /// For a `collect` of stride 1, how many frames `frame` holds.
    pub count: usize,
}

/// A function's place in [`Program::functions`](crate::Program::functions).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionId(pub usize);

/// A model's functions in one precision. They never allocate.
pub trait Functions<T>: Send + Sync {
    fn call(&self, function: FunctionId, call: Call<'_, T>);
}

/// What a back end makes of a model.
#[derive(Clone)]
pub enum Code {
    F32(Arc<dyn Functions<f32>>),
    F64(Arc<dyn Functions<f64>>),
}
