//! Keeps the lanes that still move together, so that a step costs nothing for those that wait.

use super::stepper::Stepper;
use super::tape::Event;
use crate::Real;
use crate::kernels::lane_multiple;

impl<T: Real> Stepper<T> {
    /// Puts this many lanes in use, and their padding.
    pub(super) fn use_lanes(&mut self, lanes: usize) {
        self.grid.count = lanes.next_multiple_of(lane_multiple::<T>()).min(self.grid.stride);
    }

    /// Uses no more lanes than the proposed step moves. Returns whether they are those of the last.
    /// All must be in use again at the end of the leg, and for an implicit step.
    pub(super) fn narrow(&mut self) -> bool {
        let before = self.grid.count;
        self.use_lanes(self.lanes.iter().filter(|lane| lane.size > 0.0).count());
        let (mut is_same, mut waiting) = (self.grid.count == before, 0);
        for l in self.grid.count..self.lanes.len() {
            if self.lanes[l].size > 0.0 {
                waiting += self.lanes[waiting..].iter().take_while(|lane| lane.size > 0.0).count();
                self.exchange([waiting, l]);
                is_same = false;
            }
        }
        is_same
    }

    fn exchange(&mut self, pair @ [a, b]: [usize; 2]) {
        let grid = self.grid;
        self.lanes.swap(a, b);
        self.controller.exchange(grid, pair);
        grid.exchange(&mut self.ramps, pair);
        for slots in [&mut self.state, &mut self.sizes, &mut self.held, &mut self.carried.roots] {
            grid.exchange(slots, pair);
        }
        if self.recording {
            self.tape.events.push(Event::Exchange(pair));
        }
    }
}
