//! Each row's last roots, from which its next search starts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// No two threads ever work on one row, so the order of their accesses does not matter.
#[derive(Default)]
pub struct Recall {
    unknowns: usize,
    /// For each row and unknown, the bits of where to start and of the last root.
    cells: Vec<[AtomicU64; 2]>,
}

impl Recall {
    pub fn new(rows: usize, unknowns: usize) -> Recall {
        let nothing = |_| [f64::NAN.to_bits(); 2].map(AtomicU64::new);
        Recall { unknowns, cells: (0..rows * unknowns).map(nothing).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// NaN if there is none.
    #[inline]
    pub fn start(&self, row: usize, unknown: usize) -> f64 {
        self.cells
            .get(row * self.unknowns + unknown)
            .map_or(f64::NAN, |cell| f64::from_bits(cell[0].load(Relaxed)))
    }

    #[inline]
    pub fn set(&self, row: usize, unknown: usize, start: f64) {
        if let Some(cell) = self.cells.get(row * self.unknowns + unknown) {
            cell[0].store(start.to_bits(), Relaxed);
        }
    }

    /// Notes a root that will go on moving as it has since the last one.
    #[inline]
    pub fn follow(&self, row: usize, unknown: usize, root: f64) {
        let [start, last] = &self.cells[row * self.unknowns + unknown];
        let change = root - f64::from_bits(last.load(Relaxed));
        start.store(if change.is_nan() { root } else { root + change }.to_bits(), Relaxed);
        last.store(root.to_bits(), Relaxed);
    }
}
