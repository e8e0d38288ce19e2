//! What a simulation leaves for its derivatives.

use std::ops::Range;

use super::feeds::Moment;
use crate::aligned::Aligned;

#[derive(Default)]
pub struct Tape<T> {
    pub events: Vec<Event>,
    pub readings: Vec<Reading>,
    /// Each step's size in every lane; 0 where the lane stood still.
    pub sizes: Vec<T>,
    pub start: Aligned<T>,
    pub rates: Frames<T>,
    /// Of the jumps, and of the arrivals.
    pub jumps: [Frames<T>; 2],
    pub guards: Frames<T>,
    pub flips: Vec<Flip>,
    /// For each flip, by how much the state after it moves with its guard's gap.
    pub kicks: Vec<T>,
}

/// The frames of one stage, one after the other.
#[derive(Default)]
pub struct Frames<T> {
    pub values: Aligned<T>,
    pub count: usize,
}

pub enum Event {
    Jump {
        leg: usize,
        moment: Moment,
        frame: usize,
    },
    /// Its stages' frames follow each other, and the first may be the last of the step before. The readings lie within it.
    Step {
        leg: usize,
        frames: Range<usize>,
        sizes: usize,
        /// The lanes in use.
        count: usize,
        readings: Range<usize>,
        implicit: bool,
    },
    /// Some guards flip. The frame is that of the guards just before.
    Flips {
        leg: usize,
        frame: usize,
        flips: Range<usize>,
    },
    /// Two lanes change places.
    Exchange([usize; 2]),
    /// Rows that read the state as it is.
    Read(Range<usize>),
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub lane: usize,
    /// The row's place among those of all lanes.
    pub place: usize,
    /// How far into its step it lies.
    pub share: f64,
}

#[derive(Clone, Copy)]
pub struct Flip {
    pub lane: usize,
    pub guard: usize,
}

impl<T> Tape<T> {
    pub fn clear(&mut self) {
        self.events.clear();
        self.readings.clear();
        self.sizes.clear();
        self.rates.count = 0;
        self.jumps.iter_mut().for_each(|frames| frames.count = 0);
        self.guards.count = 0;
        self.flips.clear();
        self.kicks.clear();
    }
}
