//! Where one experiment of a block stands.

use std::ops::Range;

use super::{Cause, Failure};

#[derive(Clone, Default)]
pub struct Lane {
    pub experiment: usize,
    /// Its first row, and that row's place among those of all lanes.
    first_row: usize,
    pub first_place: usize,
    /// The row whose inputs hold.
    pub row: usize,
    pub time: f64,
    pub end: f64,
    pub unread: Range<usize>,
    /// Where its steps must end next.
    pub stop: f64,
    /// The step that it is about to take.
    pub size: f64,
    /// The longest step that the guards allow.
    pub cap: f64,
}

impl Lane {
    /// Before the first of some rows, which follow `first_place` others among those of all lanes.
    pub fn new(experiment: usize, first_row: usize, first_place: usize) -> Lane {
        Lane { experiment, first_row, first_place, ..Lane::default() }
    }

    /// The place of one of its rows among those of all lanes.
    pub fn place(&self, row: usize) -> usize {
        self.first_place + row - self.first_row
    }

    /// Its next row, if that lies within a step that ends then, and before the end of the leg.
    #[inline(always)]
    pub fn next_within(&self, times: &[f64], reached: f64) -> Option<usize> {
        self.unread.clone().next().filter(|&row| times[row] <= reached && times[row] < self.end)
    }

    /// When its attempted step ends.
    #[inline]
    pub fn reach(&self) -> f64 {
        if self.size == self.stop - self.time {
            self.stop
        } else {
            (self.time + self.size).min(self.stop)
        }
    }

    pub fn failure(&self, state: usize, cause: Cause) -> Failure {
        let passed = self.row.max(self.unread.start.saturating_sub(1));
        Failure {
            row: if matches!(cause, Cause::Arrival) { self.unread.start } else { passed },
            time: self.time,
            state,
            cause,
        }
    }
}
