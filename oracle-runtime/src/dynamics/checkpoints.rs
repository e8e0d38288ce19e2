//! Keeps the tape small on a long record.
//!
//! Whenever the tape is full, the stepper notes where it stands and starts a new one. Derivatives
//! take each of these segments in turn, and simulate it again first.

use super::Failure;
use super::errors::Controller;
use super::feeds::Carried;
use super::guards::Pursuit;
use super::lane::Lane;
use super::stepper::Stepper;
use super::tape::{Event, Reading};
use crate::Real;
use crate::engine::{Machine, Scene};

const TAPE_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub leg: usize,
    /// How many steps it has tried in that leg.
    pub attempts: usize,
}

/// All that decides how a simulation goes on.
#[derive(Clone)]
struct Checkpoint<T> {
    position: Position,
    is_implicit: bool,
    lanes: Vec<Lane>,
    controller: Controller<T>,
    pursuit: Pursuit<T>,
    carried: Carried<T>,
    /// The state, the step sizes and the held feeds.
    slots: [Vec<T>; 3],
    ramps: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Checkpoints<T> {
    /// The start of each segment but the first.
    starts: Vec<Checkpoint<T>>,
    on_tape: usize,
}

impl<T: Real> Stepper<T> {
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        let (tape, flow) = (&self.tape, &self.scheme.flow);
        let frames = [
            (&flow.rates, &tape.rates),
            (&flow.jump, &tape.jumps[0]),
            (&flow.arrival, &tape.jumps[1]),
            (&flow.guards, &tape.guards),
        ];
        let values = frames
            .map(|(stage, frames)| stage.as_ref().map_or(0, |stage| stage.frame * frames.count));
        let notes =
            tape.events.len() * size_of::<Event>() + tape.readings.len() * size_of::<Reading>();
        values.iter().sum::<usize>() * size_of::<T>() + notes > TAPE_BYTES
    }

    /// Simulates from the start to the end.
    pub(super) fn in_segments(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
    ) -> Result<(), Failure> {
        self.checkpoints.starts.clear();
        self.rewind();
        while !self.resume(machine, scene)? {
            self.checkpoints.starts.push(Checkpoint {
                position: self.position,
                is_implicit: self.scheme.tableau.is_implicit(),
                lanes: self.lanes.clone(),
                controller: self.controller.clone(),
                pursuit: self.watch.pursuit.clone(),
                carried: self.carried.clone(),
                slots: [&self.state, &self.sizes, &self.held].map(Vec::clone),
                ramps: self.ramps.clone(),
            });
        }
        self.checkpoints.on_tape = self.checkpoints.starts.len();
        Ok(())
    }

    pub(super) fn segments(&self) -> usize {
        self.checkpoints.starts.len() + 1
    }

    /// Puts a segment on the tape.
    pub(super) fn replay(&mut self, machine: &mut Machine<T>, scene: &Scene<T>, segment: usize) {
        if std::mem::replace(&mut self.checkpoints.on_tape, segment) == segment {
            return;
        }
        match segment.checked_sub(1).map(|place| self.checkpoints.starts[place].clone()) {
            Some(start) => {
                self.turn(start.is_implicit);
                (self.position, self.lanes, self.ramps) =
                    (start.position, start.lanes, start.ramps);
                (self.controller, self.watch.pursuit, self.carried) =
                    (start.controller, start.pursuit, start.carried);
                [self.state, self.sizes, self.held] = start.slots;
            }
            None => self.rewind(),
        }
        self.resume(machine, scene).expect("it took these very steps before");
    }
}
