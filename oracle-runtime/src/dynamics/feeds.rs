//! What the stepper puts into the frames of its stages.

use oracle_abi::{Feed, Flow, Stage};

use super::grid::Grid;
use super::lane::Lane;
use super::timeline::Leg;
use crate::Real;
use crate::engine::Scene;

/// What each lane carries from step to step besides its state, as slots.
#[derive(Clone)]
pub struct Carried<T> {
    /// Each unknown's last root, or NaN.
    pub roots: Vec<T>,
    pub modes: Vec<T>,
}

/// The two ends of a leg, at each of which the state may jump.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Departure,
    Arrival,
}

impl Moment {
    pub fn stage(self, flow: &Flow) -> &Stage {
        let stage = if self == Moment::Arrival { &flow.arrival } else { &flow.jump };
        stage.as_ref().expect("the state jumps at this moment")
    }

    /// The row whose inputs count.
    #[inline]
    pub fn row(self, leg: &Leg) -> usize {
        if self == Moment::Arrival { leg.reaches.start } else { leg.row }
    }
}

/// A lane's leg at this place and `true`, or its last leg if it has finished.
pub fn leg_of<'s, T>(scene: &'s Scene<T>, lane: &Lane, leg: usize) -> (&'s Leg, bool) {
    let legs = &scene.timelines[lane.experiment].legs;
    (&legs[leg.min(legs.len() - 1)], leg < legs.len())
}

/// Writes a stage's feeds at one end of a leg. Padding lanes repeat the last experiment.
pub fn feed<T: Real>(
    stage: &Stage,
    lanes: &[Lane],
    grid: Grid,
    scene: &Scene<T>,
    (leg, moment, carried): (usize, Moment, &Carried<T>),
    slots: &mut [T],
) {
    let (sheet, arrives) = (&scene.data.sheet, moment == Moment::Arrival);
    let row = |lane: &Lane| if arrives { moment.row(leg_of(scene, lane, leg).0) } else { lane.row };
    for (feed, slot) in stage.feeds.iter().zip(slots.chunks_mut(grid.stride)) {
        let (own, padding) = slot[..grid.count].split_at_mut(lanes.len());
        let own_lanes = own.iter_mut().zip(lanes);
        match *feed {
            Feed::Column(column) => {
                let values = &sheet.columns[column][..];
                own_lanes.for_each(|(value, lane)| *value = T::of(values[row(lane)]));
            }
            Feed::Local(local) => own_lanes.for_each(|(value, lane)| {
                *value = scene.values[scene.layout.local(sheet, local, row(lane))]
            }),
            Feed::Time => own_lanes.for_each(|(value, lane)| {
                *value = T::of(if arrives { lane.end } else { leg_of(scene, lane, leg).0.start })
            }),
            Feed::Counted => own_lanes.for_each(|(value, lane)| {
                let (leg, is_running) = leg_of(scene, lane, leg);
                *value = T::from(
                    is_running && if arrives { !leg.reaches.is_empty() } else { leg.jumps },
                );
            }),
            Feed::Slope(column) => own_lanes.for_each(|(value, lane)| {
                *value = T::of(leg_of(scene, lane, leg).0.slope(sheet, column))
            }),
            Feed::Root(unknown) => {
                own.copy_from_slice(&carried.roots[unknown * grid.stride..][..lanes.len()])
            }
            Feed::Stays => own.fill(T::ZERO),
            Feed::Mode(guard) => {
                own.copy_from_slice(&carried.modes[guard * grid.stride..][..lanes.len()])
            }
            Feed::Switch(switch) => own_lanes.for_each(|(value, lane)| {
                *value = T::from(leg_of(scene, lane, leg).0.switches >> switch & 1 == 1);
            }),
        }
        padding.fill(if *feed == Feed::Counted { T::ZERO } else { own[lanes.len() - 1] });
    }
}

/// Has the next evaluation of a stage start from the roots in this frame. Within an adaptive step
/// it `stays` on their branch: where that ends, the equations have no solution.
#[inline(always)]
pub fn pass_roots<T: Real>(stage: &Stage, grid: Grid, frame: &[T], held: &mut [T], stays: bool) {
    for root in &stage.roots {
        for (start, &found) in
            held[root.feed * grid.stride..][..grid.count].iter_mut().zip(&frame[root.offset..])
        {
            *start = if found.f64().is_nan() { *start } else { found };
        }
        held[root.stays * grid.stride..][..grid.count].fill(T::from(stays));
    }
}
