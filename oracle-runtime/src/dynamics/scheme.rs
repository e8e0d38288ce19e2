//! Where a method finds its slopes and feeds in the frames of a model's rates.

use std::sync::Arc;

use oracle_abi::{Feed, Flow, Model, Solver, Stage};

use super::grid::{Grid, Terms};
use super::lane::Lane;
use super::tableau::{RK4, TSIT5, Tableau};
use super::timeline::is_linear;
use crate::Real;
use crate::engine::Scene;

/// A tableau laid out for one flow.
pub struct Scheme<T> {
    pub flow: Arc<Flow>,
    pub tableau: &'static Tableau,
    /// These read the slopes in a step's frames.
    pub stages: Vec<Terms<T>>,
    pub solution: Terms<T>,
    pub error: Terms<T>,
    pub dense: [Terms<T>; 4],
    /// How many feeds the rates have.
    pub feeds: usize,
    /// The feeds that move during a step: each one's place, and its column unless it is the time.
    pub moving: Vec<(usize, Option<usize>)>,
}

impl<T: Real> Scheme<T> {
    /// Writes the feeds of one stage of a step, from the held values and the ramps.
    #[inline(always)]
    pub fn feed<const W: usize>(
        &self,
        grid: Grid,
        scene: &Scene<T>,
        lanes: &[Lane],
        (held, ramps): (&[T], &[(f64, f64)]),
        stage: usize,
        feeds: &mut [T],
    ) {
        grid.copy::<T, W>(self.feeds, held, feeds);
        for (moving, &(place, column)) in self.moving.iter().enumerate() {
            for (l, lane) in lanes.iter().enumerate() {
                let time = (lane.time + self.tableau.c[stage] * lane.size).min(lane.end);
                let (value, slope) = ramps[moving * grid.stride + l];
                let origin = column.map_or(0.0, |_| scene.data.sheet.time[lane.row]);
                feeds[place * grid.stride + l] = T::of(value + slope * (time - origin));
            }
        }
    }

    pub fn new(model: &Model, flow: &Arc<Flow>, tableau: &'static Tableau) -> Self {
        let slopes =
            |stage| flow.rates.as_ref().map_or(0, |rates| stage * rates.frame + results(rates));
        let terms = |weights: &[f64]| Terms::new((0..).map(slopes).zip(weights.iter().copied()));
        let feeds = flow.rates.iter().flat_map(|rates| rates.feeds.iter().enumerate());
        let moving = feeds.filter_map(|(place, feed)| match *feed {
            Feed::Time => Some((place, None)),
            Feed::Column(column) if is_linear(model, column) => Some((place, Some(column))),
            _ => None,
        });
        Scheme {
            flow: flow.clone(),
            tableau,
            stages: tableau.a.iter().map(|row| terms(row)).collect(),
            solution: terms(tableau.b),
            error: terms(tableau.error),
            dense: std::array::from_fn(|power| {
                terms(&Vec::from_iter(tableau.dense_weights(power)))
            }),
            feeds: flow.rates.as_ref().map_or(0, |rates| rates.feeds.len()),
            moving: moving.collect(),
        }
    }
}

pub fn explicit_tableau(solver: Solver) -> &'static Tableau {
    if matches!(solver, Solver::Rk4 { .. }) { &RK4 } else { &TSIT5 }
}

/// Where a stage's results start in its frame.
pub fn results(stage: &Stage) -> usize {
    (stage.states + stage.feeds.len()) * stage.stride
}
