//! The derivatives of many explicit steps of one experiment at once.
//!
//! Once the tape holds their states, steps do not depend on each other. So each takes a lane, as does each row
//! within one, and a reverse pass for each state gives its derivatives with respect to its start and the parameters.

use std::collections::VecDeque;

use oracle_abi::{SLACK, Stage};

use super::feeds::leg_of;
use super::grid::{Grid, Terms};
use super::lane::Lane;
use super::scheme::{explicit_tableau, results};
use super::sensitivity::Sensitivities;
use super::tableau::Tableau;
use super::tape::{Event, Tape};
use crate::Real;
use crate::aligned::Aligned;
use crate::kernels::{lane_multiple, widely};
use crate::real::all_finite;

/// With more rows than this in a step, chaining its stages once is the shorter way.
const MOST_READINGS: usize = 7;
/// The most derivatives of a state for which lanes of them are worth their memory.
pub const MOST_DERIVATIVES: usize = 100_000;

/// A step, up to its end or to a row within it.
struct Passage {
    frames: std::ops::Range<usize>,
    size: f64,
    share: Option<f64>,
    /// The row whose inputs hold.
    row: usize,
}

#[derive(Default)]
pub struct Transitions<T> {
    /// The events that are ready, each with its first lane.
    ready: VecDeque<(usize, usize)>,
    passages: Vec<Passage>,
    frames: Aligned<T>,
    sums: Aligned<T>,
    /// The cotangents of each stage's state, and then of the `per` values.
    cotangents: Vec<T>,
    /// For each lane and state, a row of derivatives with respect to the states, and one of the chain's columns.
    by_state: Vec<T>,
    by_column: Vec<T>,
}

impl<T: Real> Transitions<T> {
    /// The first lane of an event: its readings follow each other, and then its end. `None` if it has none, or if
    /// a slope is infinite, which only the chain can absorb.
    pub fn find(
        &mut self,
        chain: &mut Sensitivities<T>,
        (tape, lane, event): (&Tape<T>, &Lane, usize),
        stages: [&Stage; 2],
    ) -> Option<usize> {
        let Event::Step { readings, implicit: false, .. } = &tape.events[event] else {
            return None;
        };
        if readings.len() > MOST_READINGS {
            return None;
        }
        if self.ready.is_empty() {
            self.gather(chain, (tape, lane, event), stages[1].stride);
            let tableau = explicit_tableau(chain.scene.model.settings.solver);
            widely(
                #[inline(always)]
                || self.differentiate(chain, tableau, &tape.rates.values, stages),
            );
        }
        let (own, first) = self.ready.pop_front()?;
        debug_assert_eq!(own, event);
        let (area, lanes) = (stages[0].states.pow(2), readings.len() + 1);
        all_finite(&self.by_state[first * area..][..lanes * area]).then_some(first)
    }

    /// Writes the derivatives at the end of a lane's passage, given those at the start of its step.
    pub fn apply(&self, lane: usize, [states, width]: [usize; 2], start: &[T], end: &mut [T]) {
        let length = states * width;
        end[..length].copy_from_slice(&self.by_column[lane * length..][..length]);
        super::sensitivity::accumulate(
            [states, states, width],
            &self.by_state[lane * states * states..],
            start,
            end,
        );
    }

    fn gather(
        &mut self,
        chain: &Sensitivities<T>,
        (tape, lane, first): (&Tape<T>, &Lane, usize),
        lanes: usize,
    ) {
        self.passages.clear();
        for (place, event) in tape.events.iter().enumerate().skip(first) {
            let Event::Step { leg, frames, sizes, readings, implicit: false, .. } = event else {
                continue;
            };
            if readings.len() > MOST_READINGS {
                continue;
            } else if self.passages.len() + readings.len() >= lanes {
                break;
            }
            self.ready.push_back((place, self.passages.len()));
            let (size, row) = (tape.sizes[*sizes].f64(), leg_of(chain.scene, lane, *leg).0.row);
            let shares = tape.readings[readings.clone()].iter().map(|reading| Some(reading.share));
            self.passages.extend(shares.chain([None]).map(|share| Passage {
                frames: frames.clone(),
                size,
                share,
                row,
            }));
        }
    }

    /// `single` is the stage whose frames are on the tape, and `wide` the same in lanes.
    #[inline(always)]
    fn differentiate(
        &mut self,
        chain: &mut Sensitivities<T>,
        tableau: &Tableau,
        tape: &[T],
        [single, wide]: [&Stage; 2],
    ) {
        let Transitions { passages, frames, sums, cotangents, by_state, by_column, .. } = self;
        let (program, machine, width) =
            (&chain.scene.model.program, &mut *chain.machine, chain.columns.width());
        let (states, stride) = (wide.states, wide.stride);
        let grid =
            Grid { states, stride, count: passages.len().next_multiple_of(lane_multiple::<T>()) };
        let padded = |l: usize| &passages[l.min(passages.len() - 1)];
        let stages = passages.iter().map(|passage| passage.frames.len()).fold(0, usize::max);
        frames.reserve(stages * wide.frame + SLACK);
        sums.reserve(
            wide.reverse
                .map_or(0, |reverse| program.functions[reverse.0].sums)
                .max(program.shared.active * stride)
                + SLACK,
        );
        let sizes: Vec<T> = (0..stride).map(|l| T::of(padded(l).size)).collect();
        let mut weights = vec![T::ZERO; stages * stride];
        for stage in 0..stages {
            let frame = &mut frames[stage * wide.frame..];
            for l in 0..grid.count {
                let Passage { frames, size, share, .. } = padded(l);
                let given = &tape[(frames.start + stage).min(frames.end - 1) * single.frame..]
                    [..results(single)];
                given
                    .iter()
                    .enumerate()
                    .for_each(|(slot, &value)| frame[slot * stride + l] = value);
                let at_end = tableau.b.get(stage).copied().unwrap_or(0.0);
                weights[stage * stride + l] =
                    T::of(size * share.map_or(at_end, |share| tableau.weight_at(stage, share)));
            }
            machine.run(wide.forward, frame, &mut [], grid.count);
        }

        let later = |stage: usize| {
            Terms::new(
                (stage + 1..stages).map(|later| (later * grid.len(), tableau.a[later][stage])),
            )
        };
        let terms: Vec<Terms<T>> = (0..stages).map(later).collect();
        cotangents.resize(stages * grid.len() + program.locals * stride, T::ZERO);
        by_state.resize(stride * states * states, T::ZERO);
        by_column.resize(stride * states * width, T::ZERO);
        for state in 0..states {
            let (of_stages, of_locals) = cotangents.split_at_mut(stages * grid.len());
            of_locals.fill(T::ZERO);
            for stage in (0..stages).rev() {
                match terms[stage].offsets().next() {
                    Some(_) => grid.combine::<T, 4>(
                        None,
                        &sizes,
                        &terms[stage],
                        of_stages,
                        &mut machine.work,
                    ),
                    None => machine.work[..grid.len()].fill(T::ZERO),
                }
                add(&mut machine.work[state * stride..], &weights[stage * stride..][..stride]);
                machine.run(wide.reverse, &mut frames[stage * wide.frame..], sums, grid.count);
                grid.copy::<T, 4>(
                    states,
                    &machine.work[grid.len()..],
                    &mut of_stages[stage * grid.len()..],
                );
                add(of_locals, &machine.work[2 * grid.len()..]);
            }
            let (total, others) = of_stages.split_at_mut(grid.len());
            grid.add::<T, 4>(others, stages - 1, grid.len(), total);
            for (l, passage) in passages.iter().enumerate() {
                let slopes = by_state[(l * states + state) * states..][..states].iter_mut();
                slopes.enumerate().for_each(|(other, slope)| {
                    *slope = total[other * stride + l] + T::from(other == state)
                });
                let (shared, rest) = by_column[(l * states + state) * width..][..width]
                    .split_at_mut(program.shared.active);
                shared
                    .iter_mut()
                    .zip(sums.chunks_exact(stride))
                    .for_each(|(slope, lanes)| *slope = lanes[l]);
                rest.fill(T::ZERO);
                for (local, column) in wide
                    .feeds
                    .iter()
                    .filter_map(|&feed| chain.columns.of_feed(chain.scene, feed, passage.row))
                {
                    rest[column - program.shared.active] += of_locals[local * stride + l];
                }
            }
            sums.fill(T::ZERO);
        }
    }
}

#[inline(always)]
fn add<T: Real>(sums: &mut [T], parts: &[T]) {
    sums.iter_mut().zip(parts).for_each(|(sum, &part)| *sum += part);
}
