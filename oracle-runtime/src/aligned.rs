//! A buffer that starts on a cache line.

use std::ops::{Deref, DerefMut};

use crate::Real;

const LINE: usize = 64;

#[derive(Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Real> Aligned<T> {
    pub fn zeros(length: usize) -> Self {
        let mut storage = vec![T::ZERO; length + LINE / size_of::<T>()];
        let start = storage.as_ptr().align_offset(LINE).min(LINE / size_of::<T>());
        storage.truncate(start + length);
        Aligned { storage, start }
    }

    /// Makes room for `length` values, and keeps those that it has.
    #[inline]
    pub fn reserve(&mut self, length: usize) {
        if self.len() < length {
            self.grow(length);
        }
    }

    pub fn copy_from(&mut self, values: &[T]) {
        self.reserve(values.len());
        self[..values.len()].copy_from_slice(values);
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        let mut larger = Self::zeros(length.max(2 * self.len()));
        larger[..self.len()].copy_from_slice(self);
        *self = larger;
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}
