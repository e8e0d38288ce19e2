//! Where the stepper must stop. That depends on the data alone, so it is worked out once.

use std::ops::Range;

use oracle_abi::{Column, Feed, InputKind, Model};

use super::switches::{Sampler, Switches};
use crate::data::{Dataset, Sheet};
use crate::engine::{Layout, Machine};
use crate::{Real, Result};

/// A stretch of time in which nothing is discontinuous.
#[derive(Clone, Default)]
pub struct Leg {
    pub start: f64,
    pub end: f64,
    /// The row whose inputs hold.
    pub row: usize,
    /// Whether that row's jumps, if there are any, come first.
    pub jumps: bool,
    /// The rows that are read on the way or at the end.
    pub reaches: Range<usize>,
    /// A bit for each condition on time that holds.
    pub switches: u128,
}

/// An experiment as its legs. The first leads from the start to the first row.
#[derive(Default)]
pub struct Timeline {
    pub rows: Range<usize>,
    pub legs: Vec<Leg>,
    /// The shortest time between two rows that differ in it.
    pub spacing: f64,
}

impl Timeline {
    pub fn duration(&self) -> f64 {
        self.legs[self.legs.len() - 1].end - self.legs[0].start
    }
}

impl Leg {
    pub fn interpolate(&self, sheet: &Sheet, column: usize, time: f64) -> f64 {
        sheet.columns[column][self.row] + self.slope(sheet, column) * (time - sheet.time[self.row])
    }

    /// How fast an interpolated input changes.
    pub fn slope(&self, sheet: &Sheet, column: usize) -> f64 {
        let (row, time, values) = (self.row, &sheet.time, &sheet.columns[column]);
        // Before the first row, and in a leg without length, it is constant.
        let between_rows = self.start >= time[row] && self.end > self.start;
        if between_rows {
            (values[row + 1] - values[row]) / (time[row + 1] - time[row])
        } else {
            0.0
        }
    }
}

pub fn is_linear(model: &Model, column: usize) -> bool {
    matches!(model.columns.get(column), Some(&Column::Input { input, .. }) if model.inputs[input].kind == InputKind::Linear)
}

pub fn timelines<T: Real>(
    model: &Model,
    data: &Dataset,
    layout: &Layout,
    machine: &mut Machine<T>,
) -> Result<Vec<Timeline>> {
    let (mut switches, mut timelines) = (Switches::new(model), Vec::new());
    for rows in data.runs().into_iter().filter(|_| model.program.dynamics.is_some()) {
        let mut timeline = Timeline { rows, ..Timeline::default() };
        let start = model.time.as_ref().and_then(|time| time.start);
        timeline
            .plan(model, data, layout, start, &mut switches, machine)
            .map_err(|row| data.fault(row, TOO_MANY_FLIPS))?;
        timelines.push(timeline);
    }
    Ok(timelines)
}

pub const TOO_MANY_FLIPS: &str = "a condition on time in a `der` flips too often";

impl Timeline {
    /// Lays out the legs of its rows, from `start` or else from the first row. It fails with the row
    /// after which a condition flips too often.
    pub fn plan<T: Real>(
        &mut self,
        model: &Model,
        data: &Dataset,
        layout: &Layout,
        start: Option<f64>,
        switches: &mut Switches<T>,
        machine: &mut Machine<T>,
    ) -> std::result::Result<(), usize> {
        let dynamics =
            model.program.dynamics.as_ref().expect("only a dynamic model has a timeline");
        let (flow, sheet) = (&dynamics.single, &data.sheet);
        let stages = flow.rates.iter().chain(&flow.guards).chain([&dynamics.switches]);
        let feeds = stages.flat_map(|stage| &stage.feeds);
        // An equation that reads the time may change fast where the state does not show it yet.
        let reads_time = flow.rates.iter().any(|rates| rates.feeds.contains(&Feed::Time));
        let may_pass_rows = model.settings.solver.tolerances().is_some()
            && flow.jump.is_none()
            && flow.arrival.is_none()
            && !reads_time;
        let continues = |leg: &Leg, next: &Leg| {
            let is_unchanged = |feed: &Feed| match *feed {
                Feed::Column(column) if is_linear(model, column) => {
                    let (before, after) = (leg.slope(sheet, column), next.slope(sheet, column));
                    (before - after).abs() <= 1e-12 * before.abs()
                }
                Feed::Column(column) => {
                    sheet.columns[column][leg.row] == sheet.columns[column][next.row]
                }
                Feed::Local(local) => {
                    layout.local(sheet, local, leg.row) == layout.local(sheet, local, next.row)
                }
                _ => true,
            };
            may_pass_rows
                && leg.end > leg.start
                && next.end > next.start
                && leg.switches == next.switches
                && feeds.clone().all(is_unchanged)
        };

        let time = |row: usize| sheet.time.get(row).copied().unwrap_or(0.0);
        let Timeline { rows, legs, spacing } = self;
        let start = start.unwrap_or(time(rows.start));
        let duration = time(rows.end - 1) - start;
        legs.clear();
        *spacing = duration;
        for reached in rows.clone() {
            let first = reached == rows.start;
            let (row, start) =
                if first { (reached, start) } else { (reached - 1, time(reached - 1)) };
            let whole = Leg {
                start,
                end: time(reached),
                row,
                jumps: !first,
                reaches: reached..reached + 1,
                switches: 0,
            };
            if whole.end > whole.start {
                *spacing = spacing.min(whole.end - whole.start);
            }
            let add = |next: Leg| match legs.last_mut() {
                Some(leg) if leg.start >= time(leg.row) && continues(leg, &next) => {
                    (leg.end, leg.reaches.end) = (next.end, next.reaches.end)
                }
                _ => legs.push(next),
            };
            switches
                .cut(
                    &mut Sampler { model, stage: &dynamics.switches, sheet, machine, leg: whole },
                    duration,
                    add,
                )
                .ok_or(row)?;
        }
        Ok(())
    }
}
