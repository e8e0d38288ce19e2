//! Finds the moments between two rows at which a condition on time flips.
//!
//! Each comparison is sampled on its own, so a window as short as `t > 37 && t < 37.01` shows. Where
//! its sides come close and part again, as in `abs(t - 37) < 0.01`, the search looks closer.

use oracle_abi::{Feed, Model, SLACK, Stage};

use super::timeline::{Leg, is_linear};
use crate::Real;
use crate::aligned::Aligned;
use crate::data::Sheet;
use crate::engine::{Machine, result};

const SAMPLES: usize = 64;
/// An experiment is sampled in at least this many stretches.
const STRETCHES: f64 = 64.0;
/// How many stretches one interval may be searched in.
const BUDGET: usize = 2_000_000;

/// The search's buffers.
pub struct Switches<T> {
    frame: Aligned<T>,
    edges: Vec<f64>,
    pending: Vec<[f64; 2]>,
}

/// Evaluates the conditions within one leg.
pub struct Sampler<'a, T> {
    pub model: &'a Model,
    pub stage: &'a Stage,
    pub sheet: &'a Sheet,
    pub machine: &'a mut Machine<T>,
    pub leg: Leg,
}

impl<T: Real> Switches<T> {
    pub fn new(model: &Model) -> Self {
        let frame = model.program.dynamics.as_ref().map_or(0, |dynamics| dynamics.switches.frame);
        Switches {
            frame: Aligned::zeros(frame + SLACK),
            edges: Vec::with_capacity(4 * SAMPLES),
            pending: Vec::with_capacity(4 * SAMPLES),
        }
    }

    /// Adds the pieces of a leg in which no condition flips. `None` if there are too many.
    pub fn cut(
        &mut self,
        sampler: &mut Sampler<T>,
        duration: f64,
        mut add: impl FnMut(Leg),
    ) -> Option<()> {
        let (leg, count) = (sampler.leg.clone(), sampler.stage.results / 2);
        self.edges.clear();
        self.edges.push(leg.start);
        for switch in 0..count {
            self.find_flips(sampler, switch, duration)?;
        }
        self.edges.sort_unstable_by(f64::total_cmp);
        // What flips within rounding of an edge, such as `t == 3`, flips at that edge.
        let blur = 8.0 * T::EPSILON * leg.start.abs().max(leg.end.abs());
        self.edges.dedup_by(|next, last| *next - *last <= blur);
        self.edges.retain(|&edge| edge == leg.start || leg.end - edge > blur);
        self.edges.push(leg.end);

        for &[start, end] in self.edges.array_windows() {
            if count > 0 {
                sampler.sample([start.midpoint(end); 2], &mut self.frame);
            }
            let holds = |switch| {
                u128::from(result(sampler.stage, &self.frame, 2 * switch)[0] != T::ZERO) << switch
            };
            let reaches =
                leg.reaches.start..if end == leg.end { leg.reaches.end } else { leg.reaches.start };
            add(Leg {
                start,
                end,
                jumps: leg.jumps && start == leg.start,
                reaches,
                switches: (0..count).map(holds).sum(),
                row: leg.row,
            });
        }
        Some(())
    }

    fn find_flips(&mut self, sampler: &mut Sampler<T>, switch: usize, duration: f64) -> Option<()> {
        let (Switches { frame, edges: flips, pending }, start, end) =
            (self, sampler.leg.start, sampler.leg.end);
        let parts = (STRETCHES * (end - start) / duration).ceil().min(STRETCHES) as usize;
        let edge = |part| time_at([start, end], part, parts);
        pending.clear();
        pending.extend((0..parts).map(|part| [edge(part), edge(part + 1)]));
        let resolution = T::EPSILON * start.abs().max(end.abs());
        for _ in 0..BUDGET {
            let Some(span) = pending.pop() else { return Some(()) };
            sampler.sample(span, frame);
            let [holds, gaps] = [0, 1].map(|part| result(sampler.stage, frame, 2 * switch + part));
            let time = |sample| time_at(span, sample, SAMPLES - 1);
            if span[1] - span[0] <= resolution {
                flips.extend((holds[0] != holds[SAMPLES - 1]).then_some(span[1]));
                continue;
            }
            let distance = |sample: usize| gaps[sample].f64().abs();
            for at in 0..SAMPLES - 1 {
                // The sides could meet inside a cell if they are nearer than they move around it.
                let (before, after) = (at.saturating_sub(1), (at + 2).min(SAMPLES - 1));
                let is_dip =
                    distance(at) <= distance(before) && distance(at + 1) <= distance(after);
                let nearest = distance(at).min(distance(at + 1));
                let may_meet = is_dip
                    && nearest > 0.0
                    && 2.0 * nearest < distance(before).max(distance(after));
                if holds[at] != holds[at + 1] || may_meet {
                    pending.push([time(at), time(at + 1)]);
                }
            }
        }
        None
    }
}

impl<T: Real> Sampler<'_, T> {
    fn sample(&mut self, span: [f64; 2], frame: &mut [T]) {
        let (sheet, leg) = (self.sheet, &self.leg);
        for (feed, slot) in self.stage.feeds.iter().zip(frame.chunks_mut(self.stage.stride)) {
            for (sample, value) in slot[..SAMPLES].iter_mut().enumerate() {
                let time = time_at(span, sample, SAMPLES - 1);
                *value = T::of(match *feed {
                    Feed::Column(column) if is_linear(self.model, column) => {
                        leg.interpolate(sheet, column, time)
                    }
                    Feed::Column(column) => sheet.columns[column][leg.row],
                    Feed::Root(_) => f64::NAN,
                    Feed::Stays => 0.0,
                    _ => time,
                });
            }
        }
        self.machine.run(self.stage.forward, frame, &mut [], SAMPLES);
    }
}

/// The end of the first `part` of `parts` equal parts.
fn time_at([start, end]: [f64; 2], part: usize, parts: usize) -> f64 {
    if part == parts { end } else { start + (end - start) * part as f64 / parts as f64 }
}
