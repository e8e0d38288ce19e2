//! Hands out the slots of one buffer.

use rustc_hash::FxHashMap;

use crate::loops::{Buffer, Place};

pub struct Memory {
    buffer: Buffer,
    /// How many values fill the widest vector, which is also a cache line.
    line: usize,
    length: usize,
    /// Released offsets, by length. The latest is the warmest.
    free: FxHashMap<usize, Vec<usize>>,
}

impl Memory {
    /// A buffer whose first `taken` values are spoken for.
    pub fn new(buffer: Buffer, line: usize, taken: usize) -> Memory {
        Memory { buffer, line, length: taken, free: FxHashMap::default() }
    }

    pub fn length(&self) -> usize {
        self.length.next_multiple_of(self.line)
    }

    /// Slots right after the last.
    pub fn pack(&mut self, width: usize, stride: usize) -> Place {
        self.length += width * stride;
        Place::new(self.buffer, self.length - width * stride, stride)
    }

    /// Slots that start and end with a line, so that a kernel may write whole vectors.
    pub fn reserve(&mut self, width: usize, stride: usize) -> Place {
        self.length = self.length();
        let place = self.pack(width, stride);
        self.length = self.length();
        place
    }

    /// Like `reserve`, but takes released slots where it can.
    pub fn reuse(&mut self, width: usize, stride: usize) -> Place {
        let length = (width * stride).next_multiple_of(self.line);
        match self.free.get_mut(&length).and_then(Vec::pop) {
            Some(offset) => Place::new(self.buffer, offset, stride),
            None => self.reserve(width, stride),
        }
    }

    pub fn release(&mut self, place: Place, width: usize) {
        let length = (width * place.step).next_multiple_of(self.line);
        self.free.entry(length).or_default().push(place.offset);
    }
}
