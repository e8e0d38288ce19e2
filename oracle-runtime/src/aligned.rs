//! A buffer that starts on a cache line.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::Real;

const LINE: usize = 64;

/// Its values lie within `storage`, which never moves them.
pub struct Aligned<T> {
    #[expect(dead_code, reason = "it owns the values")]
    storage: Vec<T>,
    values: NonNull<[T]>,
}

// SAFETY: it owns its values as a `Vec` does.
unsafe impl<T: Send> Send for Aligned<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Aligned<T> {}

impl<T> Default for Aligned<T> {
    fn default() -> Self {
        Aligned { storage: Vec::new(), values: NonNull::from(&mut [][..]) }
    }
}

impl<T: Real> Aligned<T> {
    pub fn zeros(length: usize) -> Self {
        let mut storage = vec![T::ZERO; length + LINE / size_of::<T>()];
        let start = storage.as_ptr().align_offset(LINE).min(LINE / size_of::<T>());
        Aligned { values: NonNull::from(&mut storage[start..start + length]), storage }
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
        // SAFETY: `storage` keeps them alive, and is never touched.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and this borrow is the only one.
        unsafe { self.values.as_mut() }
    }
}
