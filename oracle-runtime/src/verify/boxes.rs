//! Branch and bound. A box is dropped once its lower bound clears the tolerance, and is else halved.

use oracle_abi::{Requirement, TOLERANCE};

use super::Finding;
use crate::Real;
use crate::data::Sheet;
use crate::engine::Engine;

/// The boxes that are bounded in one call.
const BATCH: usize = 4096;
/// Once a violation is known, a box matters only if it may hold one of this share of its size.
const NOTABLE: f64 = 0.1;

/// The most boxes that a search bounds.
#[derive(Clone, Copy, PartialEq)]
pub struct Effort(pub usize);

impl Effort {
    pub const FULL: Effort = Effort(4_000_000);
}

pub struct Outcome {
    pub finding: Finding,
    /// Points that miss the requirement or may, the worst first; each with the least slack near it.
    pub suspects: Vec<(f64, Vec<f64>)>,
}

/// Both ends of each variable, box after box; and each box's lower bound, or its parent's.
#[derive(Default)]
struct Boxes {
    ends: Vec<[f64; 2]>,
    floors: Vec<f64>,
}

impl Boxes {
    fn get(&self, place: usize) -> &[[f64; 2]] {
        let axes = self.ends.len() / self.floors.len();
        &self.ends[place * axes..][..axes]
    }

    fn push(&mut self, ends: impl IntoIterator<Item = [f64; 2]>, floor: f64) {
        self.ends.extend(ends);
        self.floors.push(floor);
    }
}

/// A number that is NaN counts as the lowest.
fn or_lowest(value: f64) -> f64 {
    if value.is_nan() { f64::NEG_INFINITY } else { value }
}

pub fn search<T: Real>(
    engine: &mut Engine<T>,
    requirement: &Requirement,
    values: &[T],
    Effort(mut budget): Effort,
) -> Outcome {
    let (axes, width) = (&requirement.axes, requirement.slack.results);
    let is_read = |axis: usize| requirement.slack.feeds.contains(&oracle_abi::Feed::Column(axis));
    let (mut open, mut stuck) = (Boxes::default(), Boxes::default());
    open.push(axes.iter().map(|(_, range)| range.map(|end| T::of(end).f64())), f64::NEG_INFINITY);
    let (mut found, mut worst) = (Vec::<(f64, Vec<f64>)>::new(), 0f64);
    while !open.floors.is_empty() && open.floors.len() <= budget && worst > f64::NEG_INFINITY {
        budget -= open.floors.len();
        let mut next = Boxes::default();
        for first in (0..open.floors.len()).step_by(BATCH) {
            let batch = first..open.floors.len().min(first + BATCH);
            let column =
                |end: usize| batch.clone().map(|place| open.get(place)[end / 2][end % 2]).collect();
            let sheet = Sheet::of_columns((0..2 * axes.len()).map(column).collect(), batch.len());
            let bounds = engine.evaluate(&requirement.bounds, Some(&sheet), values, &[]);

            // Each box that is left is tried at the corner to which its worst number falls.
            let (mut left, mut corners) = (Vec::new(), vec![Vec::new(); axes.len()]);
            for (lane, place) in batch.enumerate() {
                let floor = |number: usize| {
                    or_lowest(bounds[number][lane]).min(or_lowest(bounds[width + number][lane]))
                };
                let floors = (0..width).map(|number| (floor(number), number));
                let (floor, number) =
                    floors.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a slack has numbers");
                if floor < -TOLERANCE {
                    left.push((place, floor));
                    for (axis, corners) in corners.iter_mut().enumerate() {
                        corners.push(
                            open.get(place)[axis]
                                [usize::from(bounds[(2 + axis) * width + number][lane] < 0.0)],
                        );
                    }
                }
            }
            let corners = Sheet::of_columns(corners, left.len());
            let slacks = engine.evaluate(&requirement.slack, Some(&corners), values, &[]);
            let slack = |lane: usize| {
                slacks.iter().map(|number| or_lowest(number[lane])).fold(f64::INFINITY, f64::min)
            };
            worst = (0..left.len())
                .map(slack)
                .filter(|&slack| slack < -TOLERANCE)
                .fold(worst, f64::min);
            for (lane, (place, floor)) in left.into_iter().enumerate() {
                let (ends, slack) = (open.get(place), slack(lane));
                let middle = |axis: usize| T::of(ends[axis][0].midpoint(ends[axis][1])).f64();
                let share = |&axis: &usize| {
                    (ends[axis][1] - ends[axis][0]) / (axes[axis].1[1] - axes[axis].1[0])
                };
                let divisible = (0..axes.len()).filter(|&axis| {
                    is_read(axis) && !ends[axis].contains(&middle(axis)) && share(&axis) > 1e-18
                });
                let axis = divisible.max_by(|a, b| share(a).total_cmp(&share(b)));
                if slack < -TOLERANCE && (axis.is_none() || floor >= 1.25 * slack || slack == worst)
                {
                    found
                        .push((slack, corners.columns.iter().map(|column| column[lane]).collect()));
                }
                match axis {
                    _ if worst < 0.0 && floor > NOTABLE * worst
                        || slack < -TOLERANCE && floor >= 1.25 * slack => {}
                    None => stuck.push(ends.iter().copied(), floor),
                    Some(axis) => {
                        for half in [[ends[axis][0], middle(axis)], [middle(axis), ends[axis][1]]] {
                            next.push(
                                (0..axes.len())
                                    .map(|other| if other == axis { half } else { ends[other] }),
                                floor,
                            );
                        }
                    }
                }
            }
        }
        // A counterexample is worth sharpening, but not at any price.
        if worst < 0.0 {
            budget = budget.min(50_000);
        }
        open = next;
    }

    let names = || axes.iter().map(|(name, _)| name.clone());
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some((slack, at)) = found.first() {
        return Outcome {
            finding: Finding::Refuted {
                at: names().zip(at.iter().copied()).collect(),
                by: slack.is_finite().then_some(-slack),
            },
            suspects: found,
        };
    }
    open.ends.append(&mut stuck.ends);
    open.floors.append(&mut stuck.floors);
    let mut order: Vec<usize> = (0..open.floors.len()).collect();
    order.sort_by(|&a, &b| open.floors[a].total_cmp(&open.floors[b]));
    let centre = |&place: &usize| {
        (open.floors[place], open.get(place).iter().map(|ends| ends[0].midpoint(ends[1])).collect())
    };
    Outcome {
        finding: order.first().map_or(Finding::Proved, |&place| Finding::Undecided {
            within: names().zip(open.get(place).iter().copied()).collect(),
        }),
        suspects: order.iter().step_by(order.len().div_ceil(1000).max(1)).map(centre).collect(),
    }
}
