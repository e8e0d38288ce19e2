//! Steps for stiff equations: each stage is solved by Newton's method, with the Jacobian at the
//! start of the step. The derivatives follow from the implicit function theorem.

use oracle_abi::{Model, SLACK, Stage};

use super::feeds::pass_roots;
use super::lanes::{Grid, Terms};
use super::scheme::results;
use super::stepper::Stepper;
use super::tableau::ESDIRK4;
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, Scene};
use crate::lu::Systems;

const MOST_ITERATIONS: usize = 10;
/// A stage is solved to this share of the step's tolerance.
const SHARE_OF_TOLERANCE: f64 = 0.01;
/// The default solver stays explicit for more states than this.
pub const MOST_STATES: usize = 500;

pub struct Implicit<T> {
    pub systems: Systems<T>,
    /// Takes what the reverse passes add for the parameters, which nobody reads.
    sums: Aligned<T>,
    /// Each stage's slope as its equation gives it. The rates in its frame would magnify what
    /// Newton's method leaves.
    slopes: Vec<T>,
    stages: Vec<Terms<T>>,
    error: Terms<T>,
    /// The explicit part of a stage, and a correction to the stage.
    known: Vec<T>,
    change: Vec<T>,
    is_open: Vec<bool>,
    /// In each lane, the fastest rate of decay times the weight of a stage.
    pub fastest: Vec<f64>,
}

impl<T: Real> Implicit<T> {
    pub fn new(model: &Model, grid: Grid) -> Self {
        let terms =
            |weights: &[f64]| Terms::new((0..).step_by(grid.len()).zip(weights.iter().copied()));
        Implicit {
            systems: Systems::new(grid.states, grid.stride),
            sums: Aligned::zeros(model.program.sums + 2 * SLACK),
            slopes: vec![T::ZERO; ESDIRK4.c.len() * grid.len()],
            stages: ESDIRK4.a.iter().map(|row| terms(row)).collect(),
            error: terms(ESDIRK4.error),
            known: vec![T::ZERO; grid.len()],
            change: vec![T::ZERO; grid.len()],
            is_open: vec![false; grid.stride],
            fastest: vec![0.0; grid.stride],
        }
    }

    /// Factorises the matrix of an evaluated stage, or its transpose, in each lane that moves.
    pub fn factorise(
        &mut self,
        machine: &mut Machine<T>,
        (rates, frame): (&Stage, &mut [T]),
        grid: Grid,
        sizes: &[T],
        transposed: bool,
    ) {
        let Grid { states, stride, count } = grid;
        let moving = || (0..count).filter(|&l| sizes[l] != T::ZERO);
        let (down, along) = if transposed { (1, states) } else { (states, 1) };
        for result in 0..states {
            machine.work[..2 * grid.len()].fill(T::ZERO);
            machine.work[result * stride..][..count].fill(T::ONE);
            machine.run(rates.reverse, frame, &mut self.sums, count);
            for l in moving() {
                let matrix = self.systems.matrix(l);
                for state in 0..states {
                    matrix[result * down + state * along] =
                        machine.work[(states + state) * stride + l];
                }
            }
        }
        for l in moving() {
            let weight = T::of(ESDIRK4.diagonal) * sizes[l];
            let decays = self
                .systems
                .matrix(l)
                .iter()
                .step_by(states + 1)
                .map(|&slope| -(weight * slope).f64());
            self.fastest[l] = decays.filter(|decay| decay.is_finite()).fold(0.0, f64::max);
            self.systems.factorise(l, weight);
        }
    }

    /// Solves in place for a whole state, in each lane that moves.
    pub fn solve(&self, grid: Grid, sizes: &[T], sides: &mut [T]) {
        for l in (0..grid.count).filter(|&l| sizes[l] != T::ZERO) {
            self.systems.solve(l, &mut sides[l..], grid.stride, 1);
        }
    }
}

impl<T: Real> Stepper<T> {
    /// As `attempt`, and leaves the step's error with the controller. A lane in which Newton's
    /// method fails has NaN in `next`.
    pub(super) fn attempt_implicitly<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
    ) {
        let Stepper {
            grid,
            scheme,
            lanes,
            tape,
            controller,
            state,
            next,
            sizes,
            held,
            ramps,
            implicit,
            ..
        } = self;
        let (grid, length) = (*grid, grid.len());
        let own = implicit.get_or_insert_with(|| Implicit::new(scene.model, grid));
        tape.rates.values.reserve((first + own.stages.len()) * rates.frame + SLACK);
        let slots = |l: usize| (0..grid.states).map(move |state| state * grid.stride + l);
        let weight = |l: usize| T::of(ESDIRK4.diagonal) * sizes[l];
        next.copy_from_slice(state);
        for stage in 0..own.stages.len() {
            let frame = &mut tape.rates.values[(first + stage) * rates.frame..];
            let mut evaluate = |at: &[T], frame: &mut [T]| {
                grid.copy::<T, W>(grid.states, at, frame);
                scheme.feed::<W>(grid, scene, lanes, (held, ramps), stage, &mut frame[length..]);
                machine.run(rates.forward, frame, &mut [], grid.count);
                pass_roots(rates, grid, frame, held, true);
            };
            if stage == 0 {
                evaluate(state, frame);
                grid.copy::<T, W>(grid.states, &frame[results(rates)..], &mut own.slopes);
                own.factorise(machine, (rates, frame), grid, sizes, false);
                continue;
            }
            let Implicit { systems, slopes, stages, known, change, is_open, .. } = own;
            grid.combine::<T, W>(Some(state), sizes, &stages[stage], slopes, known);
            let mut correct = |l: usize, slope: &[T], next: &mut [T]| {
                slots(l).for_each(|at| change[at] = known[at] + weight(l) * slope[at] - next[at]);
                systems.solve(l, &mut change[l..], grid.stride, 1);
                // The frame then keeps the point at which the rates failed.
                if !rates.roots.is_empty() && grid.broken(change, l).is_some() {
                    return false;
                }
                slots(l).for_each(|at| next[at] += change[at]);
                controller.resolves(slots(l), change, next, SHARE_OF_TOLERANCE)
            };
            // The last stage's slope serves for a first guess.
            for l in 0..lanes.len() {
                is_open[l] = sizes[l] != T::ZERO;
                if is_open[l] {
                    correct(l, &slopes[(stage - 1) * length..], next);
                }
            }
            for _ in 0..MOST_ITERATIONS {
                evaluate(next, frame);
                for (l, is_open) in is_open[..lanes.len()].iter_mut().enumerate() {
                    *is_open = *is_open && !correct(l, &frame[results(rates)..], next);
                }
                if !is_open[..lanes.len()].contains(&true) {
                    break;
                }
            }
            for l in (0..lanes.len()).filter(|&l| sizes[l] != T::ZERO) {
                for at in slots(l) {
                    next[at] = if is_open[l] { T::of(f64::NAN) } else { next[at] };
                    slopes[stage * length + at] = (next[at] - known[at]) / weight(l);
                }
            }
        }
        // The solve takes out of the estimate what the step itself damps.
        grid.combine::<T, W>(None, sizes, &own.error, &own.slopes, &mut controller.errors);
        own.solve(grid, sizes, &mut controller.errors);
    }
}
