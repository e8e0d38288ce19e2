//! How a model's own types turn into numbers, and back.

use std::collections::BTreeMap;

use crate::{Tensor, Values};

/// A fixed number of numbers: a row's inputs or outputs, or a state.
pub trait Record {
    /// One that holds this many zeros.
    fn zeros(width: usize) -> Box<Self>;
    /// How many numbers it holds.
    fn width(&self) -> usize;
    /// Visits its numbers in order.
    fn for_each(&self, visit: impl FnMut(f64));
    /// Replaces its numbers in order.
    fn fill_with(&mut self, next: impl FnMut() -> f64);
}

impl Record for [f64] {
    fn zeros(width: usize) -> Box<Self> {
        vec![0.0; width].into()
    }

    fn width(&self) -> usize {
        self.len()
    }

    fn for_each(&self, visit: impl FnMut(f64)) {
        self.iter().copied().for_each(visit);
    }

    fn fill_with(&mut self, next: impl FnMut() -> f64) {
        <[f64]>::fill_with(self, next);
    }
}

/// The state of a static model.
impl Record for () {
    fn zeros(_: usize) -> Box<Self> {
        Box::new(())
    }

    fn width(&self) -> usize {
        0
    }

    fn for_each(&self, _: impl FnMut(f64)) {}

    fn fill_with(&mut self, _: impl FnMut() -> f64) {}
}

/// A model's parameters.
pub trait Parameters {
    /// Picks them from the values of one of the model's fits.
    #[doc(hidden)]
    fn from_values(values: &Values) -> Self;
}

impl Parameters for Values {
    fn from_values(values: &Values) -> Values {
        values.clone()
    }
}

/// A scalar or a vector.
pub trait Numbers: Copy {
    const ZERO: Self;
    const SHAPE: &[usize];

    fn slice(&self) -> &[f64];
    fn slice_mut(&mut self) -> &mut [f64];

    fn of(numbers: &[f64]) -> Self {
        let mut own = Self::ZERO;
        own.slice_mut().copy_from_slice(numbers);
        own
    }
}

impl Numbers for f64 {
    const ZERO: Self = 0.0;
    const SHAPE: &[usize] = &[];

    #[inline]
    fn slice(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    #[inline]
    fn slice_mut(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }
}

impl<const N: usize> Numbers for [f64; N] {
    const ZERO: Self = [0.0; N];
    const SHAPE: &[usize] = &[N];

    fn slice(&self) -> &[f64] {
        self
    }

    fn slice_mut(&mut self) -> &mut [f64] {
        self
    }
}

/// The type of one parameter.
pub trait Field: Sized {
    fn of_tensor(tensor: &Tensor) -> Self;
    fn tensor(&self) -> Tensor;

    fn named(values: &Values, name: &str) -> Self {
        Self::of_tensor(values.get(name).expect("the fit was checked against the model"))
    }
}

impl<N: Numbers> Field for N {
    fn of_tensor(tensor: &Tensor) -> N {
        N::of(&tensor.numbers)
    }

    fn tensor(&self) -> Tensor {
        Tensor { shape: N::SHAPE.to_vec(), groups: None, numbers: self.slice().to_vec() }
    }
}

impl<N: Numbers> Field for BTreeMap<String, N> {
    fn of_tensor(tensor: &Tensor) -> Self {
        let labels = tensor.groups.iter().flatten().cloned();
        labels.zip(tensor.numbers.chunks(tensor.width()).map(N::of)).collect()
    }

    fn tensor(&self) -> Tensor {
        Tensor {
            shape: N::SHAPE.to_vec(),
            groups: Some(self.keys().cloned().collect()),
            numbers: self.values().flat_map(N::slice).copied().collect(),
        }
    }
}
