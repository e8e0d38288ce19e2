//! Steps for stiff equations: each stage is solved by Newton's method, with the Jacobian at the
//! start of the step. The derivatives follow from the implicit function theorem.

use std::array::from_fn;

use oracle_abi::{Model, SLACK, Stage};

use super::feeds::pass_roots;
use super::grid::{Grid, Terms, run};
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
    #[inline(always)]
    pub fn factorise<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        (rates, frame): (&Stage, &mut [T]),
        grid: Grid,
        sizes: &[T],
        transposed: bool,
    ) {
        let Grid { states, stride, count } = grid;
        let (down, along) = if transposed { (1, states) } else { (states, 1) };
        for result in 0..states {
            let work = machine.work.as_chunks_mut::<W>().0;
            for (state, run) in
                (0..states).flat_map(|state| (0..count / W).map(move |run| (state, run)))
            {
                work[state * stride / W + run] = [T::from(state == result); W];
            }
            machine.run(rates.reverse, frame, &mut self.sums, count);
            for first in moving::<T, W>(grid, sizes) {
                let matrices = self.systems.matrices::<W>(first);
                for state in 0..states {
                    matrices[result * down + state * along] =
                        run(&machine.work, (states + state) * stride + first);
                }
            }
        }
        for first in moving::<T, W>(grid, sizes) {
            let (weights, mut fastest) = (weights::<T, W>(sizes, first), [0.0; W]);
            for slopes in self.systems.matrices::<W>(first).iter().step_by(states + 1) {
                let decays: [f64; W] = from_fn(|l| -(weights[l] * slopes[l]).f64());
                fastest = from_fn(|l| {
                    if (decays[l] > fastest[l]) & decays[l].is_finite() {
                        decays[l]
                    } else {
                        fastest[l]
                    }
                });
            }
            self.fastest[first..][..W].copy_from_slice(&fastest);
            self.systems.factorise(first, weights);
        }
    }

    /// Solves in place for a whole state, in each lane that moves.
    #[inline(always)]
    pub fn solve<const W: usize>(&self, grid: Grid, sizes: &[T], sides: &mut [T]) {
        for first in moving::<T, W>(grid, sizes) {
            self.systems.solve::<W>(first, sides[first..].as_chunks_mut().0, grid.stride / W, 1);
        }
    }

    /// One step of Newton's method in the open lanes of a run. With `keeps_failure`, a lane stays at the point
    /// at which its rates failed.
    #[inline(always)]
    fn correct<const W: usize>(
        &mut self,
        grid: Grid,
        (first, weights): (usize, [T; W]),
        slopes: &[T],
        next: &mut [T],
        keeps_failure: bool,
    ) {
        let (slots, mut moves) = (
            (0..grid.states).map(|state| state * grid.stride + first),
            run::<_, W>(&self.is_open, first),
        );
        for at in slots.clone() {
            let [known, slope, next] =
                [run::<_, W>(&self.known, at), run(slopes, at), run(next, at)];
            self.change[at..][..W].copy_from_slice(&from_fn::<_, W, _>(|l| {
                known[l] + weights[l] * slope[l] - next[l]
            }));
        }
        self.systems.solve::<W>(first, self.change[first..].as_chunks_mut().0, grid.stride / W, 1);
        if keeps_failure {
            moves = from_fn(|l| moves[l] && grid.broken(&self.change, first + l).is_none());
        }
        for at in slots {
            let [change, own] = [run::<_, W>(&self.change, at), run(next, at)];
            next[at..][..W].copy_from_slice(&from_fn::<_, W, _>(|l| {
                if moves[l] { own[l] + change[l] } else { own[l] }
            }));
        }
    }
}

/// The first lane of each run in which any moves.
#[inline(always)]
fn moving<T: Real, const W: usize>(grid: Grid, sizes: &[T]) -> impl Iterator<Item = usize> {
    (0..grid.count / W)
        .map(|run| run * W)
        .filter(|&first| run::<T, W>(sizes, first) != [T::ZERO; W])
}

/// The weight of a stage's own slope in each lane of a run.
#[inline(always)]
fn weights<T: Real, const W: usize>(sizes: &[T], first: usize) -> [T; W] {
    let sizes = run::<T, W>(sizes, first);
    from_fn(|l| T::of(ESDIRK4.diagonal) * sizes[l])
}

impl<T: Real> Stepper<T> {
    /// As `attempt`, and leaves the step's error with the controller. A lane in which Newton's
    /// method fails has NaN in `next`.
    #[inline(always)]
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
        let (mut slopes, has_roots) = (std::mem::take(&mut own.slopes), !rates.roots.is_empty());
        next.copy_from_slice(state);
        for stage in 0..own.stages.len() {
            let frame = &mut tape.rates.values[(first + stage) * rates.frame..];
            if stage > 0 {
                grid.combine::<T, W>(
                    Some(state),
                    sizes,
                    &own.stages[stage],
                    &slopes,
                    &mut own.known,
                );
                (0..grid.count).for_each(|l| own.is_open[l] = sizes[l] != T::ZERO);
                // The last stage's slope serves for a first guess.
                for first in moving::<T, W>(grid, sizes) {
                    own.correct::<W>(
                        grid,
                        (first, weights(sizes, first)),
                        &slopes[(stage - 1) * length..],
                        next,
                        has_roots,
                    );
                }
            }
            for _ in 0..MOST_ITERATIONS {
                grid.copy::<T, W>(grid.states, next, frame);
                scheme.feed::<W>(grid, scene, lanes, (held, ramps), stage, &mut frame[length..]);
                machine.run(rates.forward, frame, &mut [], grid.count);
                pass_roots(rates, grid, frame, held, true);
                let mut is_solved = true;
                for first in moving::<T, W>(grid, sizes).filter(|_| stage > 0) {
                    own.correct::<W>(
                        grid,
                        (first, weights(sizes, first)),
                        &frame[results(rates)..],
                        next,
                        has_roots,
                    );
                    let resolved = controller.resolves::<W>(
                        grid,
                        first,
                        &own.change,
                        next,
                        SHARE_OF_TOLERANCE,
                    );
                    for (is_open, resolved) in own.is_open[first..].iter_mut().zip(resolved) {
                        *is_open &= !resolved;
                        is_solved &= !*is_open;
                    }
                }
                if is_solved {
                    break;
                }
            }
            if stage == 0 {
                grid.copy::<T, W>(grid.states, &frame[results(rates)..], &mut slopes);
                own.factorise::<W>(machine, (rates, frame), grid, sizes, false);
                continue;
            }
            for first in moving::<T, W>(grid, sizes) {
                let (weights, is_open) =
                    (weights::<T, W>(sizes, first), run::<_, W>(&own.is_open, first));
                for at in (0..grid.states).map(|state| state * grid.stride + first) {
                    let [known, own] = [run::<_, W>(&own.known, at), run(next, at)];
                    let own: [T; W] =
                        from_fn(|l| if is_open[l] { T::of(f64::NAN) } else { own[l] });
                    next[at..][..W].copy_from_slice(&own);
                    slopes[stage * length + at..][..W]
                        .copy_from_slice(&from_fn::<_, W, _>(|l| (own[l] - known[l]) / weights[l]));
                }
            }
        }
        // The solve takes out of the estimate what the step itself damps.
        grid.combine::<T, W>(None, sizes, &own.error, &slopes, &mut controller.errors);
        own.solve::<W>(grid, sizes, &mut controller.errors);
        own.slopes = slopes;
    }
}
