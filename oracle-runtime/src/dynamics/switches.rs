//! Finds the moments between two rows at which a condition on time flips.
//!
//! Each comparison is sampled on its own, so a window as short as `t > 37 && t < 37.01` shows. Where
//! its sides come close and part again, as in `abs(t - 37) < 0.01`, the search looks closer.

use oracle_abi::{Feed, Model, SLACK, Stage};

use super::timeline::{Leg, is_linear};
use crate::aligned::Aligned;
use crate::data::Dataset;
use crate::engine::Machine;
use crate::{Real, Result};

const SAMPLES: usize = 64;
/// An experiment is sampled in at least this many stretches.
const STRETCHES: f64 = 64.0;
/// How many stretches one interval may be searched in.
const BUDGET: usize = 2_000_000;

pub struct Switches<'a, 'm, T> {
    model: &'a Model,
    stage: &'a Stage,
    data: &'a Dataset,
    machine: &'a mut Machine<'m, T>,
    frame: Aligned<T>,
}

impl<'a, 'm, T: Real> Switches<'a, 'm, T> {
    pub fn new(
        model: &'a Model,
        stage: &'a Stage,
        data: &'a Dataset,
        machine: &'a mut Machine<'m, T>,
    ) -> Self {
        Switches { model, stage, data, machine, frame: Aligned::zeros(stage.frame + SLACK) }
    }

    /// A leg between two rows, in the pieces in which no condition flips.
    pub fn cut(&mut self, leg: Leg, duration: f64) -> Result<Vec<Leg>> {
        let count = self.stage.results / 2;
        if count == 0 {
            return Ok(vec![leg]);
        }
        let mut edges = vec![leg.start];
        for switch in 0..count {
            self.find_flips(&leg, switch, duration, &mut edges)?;
        }
        edges.sort_by(f64::total_cmp);
        // What flips within rounding of an edge, such as `t == 3`, flips at that edge.
        let blur = 8.0 * T::EPSILON * leg.start.abs().max(leg.end.abs());
        edges.dedup_by(|next, last| *next - *last <= blur);
        edges.retain(|&edge| edge == leg.start || leg.end - edge > blur);
        edges.push(leg.end);

        let piece = |edges: &[f64]| {
            let middle = edges[0].midpoint(edges[1]);
            self.sample(&leg, [middle; 2]);
            let reaches = if edges[1] == leg.end {
                leg.reaches.clone()
            } else {
                leg.reaches.start..leg.reaches.start
            };
            let switches = (0..count).map(|switch| self.result(2 * switch)[0] != T::ZERO).collect();
            Leg {
                start: edges[0],
                end: edges[1],
                row: leg.row,
                jumps: leg.jumps && edges[0] == leg.start,
                reaches,
                switches,
            }
        };
        Ok(edges.windows(2).map(piece).collect())
    }

    fn find_flips(
        &mut self,
        leg: &Leg,
        switch: usize,
        duration: f64,
        flips: &mut Vec<f64>,
    ) -> Result<()> {
        let parts = (STRETCHES * (leg.end - leg.start) / duration).ceil().min(STRETCHES) as usize;
        let edge = |part| time_at([leg.start, leg.end], part, parts);
        let mut pending: Vec<[f64; 2]> =
            (0..parts).map(|part| [edge(part), edge(part + 1)]).collect();
        let resolution = T::EPSILON * leg.start.abs().max(leg.end.abs());
        for _ in 0..BUDGET {
            let Some(span) = pending.pop() else { return Ok(()) };
            self.sample(leg, span);
            let (holds, gaps) = (self.result(2 * switch), self.result(2 * switch + 1));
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
        Err(self
            .data
            .fault(leg.row, "a condition on time in a `der` flips too often before the next row"))
    }

    fn sample(&mut self, leg: &Leg, span: [f64; 2]) {
        let sheet = &self.data.sheet;
        for (feed, slot) in self.stage.feeds.iter().zip(self.frame.chunks_mut(self.stage.stride)) {
            for (sample, value) in slot[..SAMPLES].iter_mut().enumerate() {
                let time = time_at(span, sample, SAMPLES - 1);
                *value = T::of(match *feed {
                    Feed::Column(column) if is_linear(self.model, column) => {
                        sheet.columns[column][leg.row]
                            + leg.slope(sheet, column) * (time - sheet.time[leg.row])
                    }
                    Feed::Column(column) => sheet.columns[column][leg.row],
                    _ => time,
                });
            }
        }
        self.machine.run(self.stage.forward, &mut self.frame, &mut [], SAMPLES);
    }

    fn result(&self, place: usize) -> &[T] {
        &self.frame[(self.stage.feeds.len() + place) * self.stage.stride..][..SAMPLES]
    }
}

/// The end of the first `part` of `parts` equal parts.
fn time_at([start, end]: [f64; 2], part: usize, parts: usize) -> f64 {
    if part == parts { end } else { start + (end - start) * part as f64 / parts as f64 }
}
