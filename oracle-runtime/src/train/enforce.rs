//! Enforces each `require` by an augmented Lagrangian, at points that grow by its counterexamples.
//!
//! Each shortfall counts in units of how much a change of the values moves it. So requirements of any
//! size weigh alike, and a point that no value can move, such as the origin of a Lyapunov function, is left alone.

use oracle_abi::{Optimizer, Requirement, TOLERANCE};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Observer, Progress, plan, starts};
use crate::data::Sheet;
use crate::engine::{Engine, spread_over};
use crate::optimise::{Objective, Space, lbfgs, least_squares};
use crate::real::narrow;
use crate::verify::{self, Effort, Finding, Verdict};
use crate::{Real, StageReport, Summary};

const ROUNDS: usize = 60;
/// The counterexamples that one round adds.
const NEW_POINTS: usize = 200;
/// The boxes that a round may spend on a proof before it widens the margin.
const EFFORT: Effort = Effort(300_000);
/// How often a margin is widened for a proof that stays undecided.
const WIDENINGS: usize = 5;
/// The penalty grows to at most this multiple of its start.
const STIFFEST: f64 = 1e10;
/// The random changes of the values that measure how points move.
const PROBES: usize = 6;

/// The points of one requirement. Each list of lists is by number of the slack, and then by point.
struct Pool<'a> {
    requirement: &'a Requirement,
    axes: Vec<Vec<f64>>,
    count: usize,
    /// The first points are spread over the box, and stay.
    spread: usize,
    /// How far each slack moves for a relative change of the values of 1.
    mobility: Vec<Vec<f64>>,
    /// What each shortfall is divided by: the mobility and the room that is left. NaN where there is no value.
    units: Vec<Vec<f64>>,
    /// Each multiplier, as the amount by which it raises the target.
    shifts: Vec<Vec<f64>>,
    /// How far clear of 0 the targets lie, in units of mobility.
    margin: f64,
}

pub struct Enforcement<'a> {
    pools: Vec<Pool<'a>>,
    space: Space,
    /// What a shortfall of 1 costs.
    penalty: f64,
}

/// The values after random changes of this relative size. The directions are the same in every call.
fn nudged(values: &[f64], space: &Space, step: f64) -> impl Iterator<Item = Vec<f64>> {
    let mut random = Pcg64::seed_from_u64(0);
    (0..PROBES).map(move |_| {
        let nudge = |(place, &value): (usize, &f64)| {
            let change =
                step * space.size(place, value).unwrap_or(1.0) * random.random_range(-1.7..1.7);
            value + if space.blocks(place, value + change, change) { -change } else { change }
        };
        let mut moved: Vec<f64> = values.iter().enumerate().map(nudge).collect();
        space.project(&mut moved);
        moved
    })
}

/// The objective's second derivative along a typical relative change of the values.
fn curvature<T: Real>(engine: &mut Engine<T>, values: &[f64], space: &Space) -> f64 {
    const STEP: f64 = 0.01;
    let here = engine.value(values);
    let bend = |(near, far): (Vec<f64>, Vec<f64>)| {
        Some(engine.value(&far)? - 2.0 * engine.value(&near)? + here?)
    };
    let bends = nudged(values, space, STEP).zip(nudged(values, space, 2.0 * STEP)).filter_map(bend);
    bends.map(f64::abs).sum::<f64>() / (STEP * STEP * PROBES as f64)
}

impl<'a> Pool<'a> {
    fn new(requirement: &'a Requirement, points: usize) -> Self {
        let ranges: Vec<[f64; 2]> = requirement.axes.iter().map(|&(_, range)| range).collect();
        let (inner, corners) =
            (if ranges.is_empty() { 0 } else { points }, 1usize << ranges.len().min(6));
        let mut axes = spread_over(&ranges, inner);
        for (axis, (values, range)) in axes.iter_mut().zip(&ranges).enumerate() {
            values.extend((0..corners).map(|corner| range[corner >> (axis % 6) & 1]));
        }
        let (count, lists) =
            (inner + corners, vec![vec![0.0; inner + corners]; requirement.slack.results]);
        Pool {
            requirement,
            axes,
            count,
            spread: count,
            mobility: lists.clone(),
            units: lists.clone(),
            shifts: lists,
            margin: 0.0,
        }
    }

    fn slacks<T: Real>(&self, engine: &mut Engine<T>, values: &[f64]) -> Vec<Vec<f64>> {
        engine.evaluate(
            &self.requirement.slack,
            Some(&Sheet::of_columns(self.axes.clone(), self.count)),
            &narrow(values),
            &[],
        )
    }

    /// Measures the points anew. The multipliers stay as they are.
    fn measure<T: Real>(&mut self, engine: &mut Engine<T>, values: &[f64], space: &Space) {
        let (here, step) = (self.slacks(engine, values), T::EPSILON.cbrt());
        let mut squares = vec![vec![0.0; self.count]; here.len()];
        for moved in nudged(values, space, step) {
            for ((squares, here), there) in
                squares.iter_mut().zip(&here).zip(self.slacks(engine, &moved))
            {
                (0..self.count).for_each(|point| {
                    squares[point] += ((there[point] - here[point]) / step).powi(2) / PROBES as f64
                });
            }
        }
        squares
            .iter_mut()
            .flatten()
            .for_each(|square| *square = if square.is_finite() { square.sqrt() } else { 0.0 });
        self.mobility = squares;
        let floor = (1e-4 * self.mobility.iter().flatten().copied().fold(0.0, f64::max))
            .max(0.1 * TOLERANCE);
        for (number, here) in here.into_iter().enumerate() {
            self.units[number].resize(self.count, 0.0);
            for (point, slack) in here.into_iter().enumerate() {
                let (mobility, old) = (self.mobility[number][point], self.units[number][point]);
                let unit = if slack.is_finite() && (mobility > 0.0 || slack > 0.0) {
                    mobility + slack.max(0.0) + floor
                } else {
                    f64::NAN
                };
                self.shifts[number][point] *=
                    if (unit / old).is_normal() { (unit / old).powi(2).min(4.0) } else { 0.0 };
                self.units[number][point] = unit;
            }
        }
    }

    /// The points with their targets and weights. Those without a unit do not count.
    fn sheet(&self, penalty: f64) -> Sheet {
        let root = (penalty / (self.spread as f64).sqrt()).sqrt();
        let targets = self.shifts.iter().zip(&self.mobility).map(|(shifts, mobility)| {
            shifts.iter().zip(mobility).map(|(shift, own)| shift + self.margin * own).collect()
        });
        let weights = self.units.iter().map(|units| {
            units.iter().map(|unit| if unit.is_nan() { 0.0 } else { root / unit }).collect()
        });
        let columns = self.axes.iter().cloned().chain(targets).chain(weights).collect();
        Sheet {
            counted: (0..self.count)
                .map(|point| self.units.iter().any(|own| !own[point].is_nan()))
                .collect(),
            ..Sheet::of_columns(columns, 0)
        }
    }

    /// Moves the multipliers. Returns the worst shortfall from the margin and the largest move, as multiples of
    /// what is negligible.
    fn update(&mut self, slacks: &[Vec<f64>]) -> [f64; 2] {
        let mut worst = [0f64; 2];
        for (number, shifts) in self.shifts.iter_mut().enumerate() {
            for point in (0..self.count).filter(|&point| !self.units[number][point].is_nan()) {
                let mobility = self.mobility[number][point];
                let (shortfall, negligible) = (
                    self.margin * mobility - slacks[number][point],
                    (1e-9 * mobility).max(0.1 * TOLERANCE),
                );
                let moved = (shifts[point] + shortfall).max(0.0);
                worst = [
                    worst[0].max(shortfall / negligible),
                    worst[1].max((moved - shifts[point]).abs() / negligible),
                ];
                shifts[point] = moved;
            }
        }
        worst
    }

    /// Has the points that bind pull, and no others. Close neighbours would count as further conditions.
    fn hold(&mut self, slacks: Vec<Vec<f64>>) {
        let is_near = |a: usize, b: usize| {
            self.axes.iter().zip(&self.requirement.axes).all(|(axis, (_, [lower, upper]))| {
                (axis[a] - axis[b]).abs() <= 0.05 * (upper - lower)
            })
        };
        for ((shifts, slacks), mobility) in self.shifts.iter_mut().zip(slacks).zip(&self.mobility) {
            let mut binding: Vec<usize> = (0..self.count)
                .filter(|&point| slacks[point] <= 1e-5 * mobility[point] + TOLERANCE)
                .collect();
            binding.sort_by(|&a, &b| slacks[a].total_cmp(&slacks[b]));
            shifts.fill(f64::from(f32::MIN));
            while let Some(&point) = binding.first() {
                shifts[point] = slacks[point] + 1e-2 * mobility[point];
                binding.retain(|&other| !is_near(point, other));
            }
        }
        self.spread = 1;
    }

    fn add(&mut self, suspects: &[(f64, Vec<f64>)]) {
        let (worst, rest) = suspects.split_at(suspects.len().min(NEW_POINTS / 4));
        for (_, point) in worst
            .iter()
            .chain(rest.iter().step_by(rest.len().div_ceil(NEW_POINTS).max(1)))
            .filter(|(_, point)| !point.is_empty())
        {
            self.axes.iter_mut().zip(point).for_each(|(axis, &value)| axis.push(value));
            self.shifts.iter_mut().for_each(|shifts| shifts.push(0.0));
            self.count += 1;
        }
    }
}

impl<'a> Enforcement<'a> {
    /// Gives the objective a mild penalty, under which the search runs.
    pub fn new<T: Real>(engine: &mut Engine<'a, T>, start: &[f64]) -> Self {
        let model = engine.binding.model;
        let pools: Vec<Pool> = model
            .program
            .requirements
            .iter()
            .map(|it| Pool::new(it, model.settings.points))
            .collect();
        let space = starts::space(&engine.binding, start);
        let size = (!pools.is_empty()).then(|| {
            engine.value(start).map_or(0.0, f64::abs).max(0.01 * curvature(engine, start, &space))
        });
        let mut enforcement = Enforcement {
            pools,
            space,
            penalty: size.filter(|size| size.is_normal()).unwrap_or(1.0),
        };
        for pool in &mut enforcement.pools {
            pool.measure(engine, start, &enforcement.space);
        }
        enforcement.apply(engine);
        enforcement
    }

    fn apply<T: Real>(&self, engine: &mut Engine<T>) {
        (0..)
            .zip(&self.pools)
            .for_each(|(place, pool)| engine.enforce_at(place, pool.sheet(self.penalty)));
    }

    fn release<T: Real>(&self, engine: &mut Engine<T>) {
        (0..self.pools.len()).for_each(|place| engine.enforce_at(place, Sheet::default()));
    }

    /// Trains on until all is proved, or that seems out of reach. A network that `is_validated` has been
    /// stopped in time, so it moves no further than it must.
    pub fn run<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        values: &mut [f64],
        is_validated: bool,
        observer: &mut Observer,
        summary: &mut Summary,
    ) -> Vec<Verdict> {
        let model = engine.binding.model;
        if self.pools.is_empty() {
            return Vec::new();
        }
        let stands_still = |it: &Optimizer| matches!(it, Optimizer::Adam(plan) | Optimizer::Sgd(plan) if plan.epochs == 0);
        let may_move = !values.is_empty()
            && !summary.interrupted
            && !model
                .settings
                .optimizer
                .first()
                .is_some_and(|_| model.settings.optimizer.iter().all(stands_still));
        let is_network = plan::has_hidden_layers(model);
        let has_squares =
            matches!(plan::default_optimizers(&engine.binding)[0], Optimizer::LeastSquares { .. });
        let (optimise, limit) =
            (if has_squares { least_squares } else { lbfgs }, if has_squares { 30 } else { 300 });
        let limit = if !is_network {
            10 * limit
        } else if is_validated {
            limit / 3
        } else {
            limit
        };
        let (mildest, mut before, mut iterations, mut proved) =
            (self.penalty, f64::INFINITY, 0, None);
        // The values at which nothing was refuted. Where a wider margin brings no proof, the first were the best.
        let mut unrefuted: Vec<Vec<f64>> = Vec::new();
        for round in 0..if may_move { ROUNDS } else { 0 } {
            let update = |pool: &mut Pool| {
                pool.measure(engine, values, &self.space);
                pool.update(&pool.slacks(engine, values))
            };
            let [shortfall, change] = self
                .pools
                .iter_mut()
                .map(update)
                .fold([0f64; 2], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
            // A small model is taken to its constrained optimum, and a network to the first point that is proved.
            if is_network || change <= 1.0 || round >= ROUNDS / 2 {
                let verdicts = self.prove(engine, values, is_network, round);
                if verdicts.iter().all(|it| it.finding == Finding::Proved) {
                    (proved, unrefuted) = (Some(verdicts), Vec::new());
                    break;
                }
                unrefuted.extend(
                    verdicts
                        .iter()
                        .all(|it| !matches!(it.finding, Finding::Refuted { .. }))
                        .then(|| values.to_vec()),
                );
                if unrefuted.len() > WIDENINGS {
                    break;
                }
            }
            if shortfall > 0.25 * before && shortfall > 1.0 {
                if self.penalty >= STIFFEST * mildest && shortfall > 0.99 * before {
                    break;
                }
                let growth =
                    if is_network { 3.0 } else { 10f64 }.min(STIFFEST * mildest / self.penalty);
                self.penalty *= growth;
                self.pools
                    .iter_mut()
                    .flat_map(|pool| &mut pool.shifts)
                    .flatten()
                    .for_each(|shift| *shift /= growth);
            }
            before = shortfall.max(1.0);
            self.apply(engine);
            optimise(engine, &self.space, values, limit, &mut |_: &[f64], objective| {
                iterations += 1;
                let progress = Progress {
                    start: (0, 1),
                    optimizer: "require",
                    iteration: (iterations, ROUNDS * limit),
                    objective,
                    validation: None,
                };
                let flow = observer(&progress);
                summary.interrupted = flow.is_break();
                flow
            });
            if summary.interrupted {
                break;
            }
        }
        unrefuted.first().inspect(|first| values.copy_from_slice(first));
        self.release(engine);
        summary.objective = engine.value(values).unwrap_or(summary.objective);
        let verdicts = proved.unwrap_or_else(|| verify::requirements(engine, &narrow(values)));
        let ending = if verdicts.iter().all(|it| it.finding == Finding::Proved) {
            "all is proved"
        } else {
            "not all is proved"
        };
        summary.stages.extend((iterations > 0).then(|| StageReport {
            optimizer: "require".into(),
            iterations,
            ending: ending.into(),
        }));
        verdicts
    }

    /// Tries the proofs. It adds what they find, and widens margins that are too narrow for what happens between the points.
    fn prove<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        values: &[f64],
        is_network: bool,
        round: usize,
    ) -> Vec<Verdict> {
        let prove = |pool: &mut Pool| {
            let outcome = verify::search(engine, pool.requirement, &narrow(values), EFFORT);
            if outcome.finding != Finding::Proved {
                pool.add(&outcome.suspects);
                pool.measure(engine, values, &self.space);
                let is_undecided = matches!(outcome.finding, Finding::Undecided { .. });
                let (least, most) = match is_network {
                    true => (1e-5, 0.1),
                    false => (
                        10.0 * T::EPSILON.max(1e-9),
                        if is_undecided || round >= ROUNDS / 2 {
                            1e-3
                        } else {
                            100.0 * T::EPSILON.max(1e-9)
                        },
                    ),
                };
                let wider = (pool.margin * if is_network && !is_undecided { 1.3 } else { 4.0 })
                    .clamp(least, most);
                pool.margin =
                    if pool.requirement.is_equality { 0.0 } else { wider.max(pool.margin) };
            }
            Verdict { constraint: pool.requirement.text.clone(), finding: outcome.finding }
        };
        self.pools.iter_mut().map(prove).collect()
    }

    /// Does `work` with the objective made stiff across the requirements that bind at these values.
    pub fn while_held<T: Real, R>(
        engine: &mut Engine<'a, T>,
        values: &[f64],
        work: impl FnOnce(&mut Engine<T>) -> R,
    ) -> R {
        let mut held = Enforcement::new(engine, values);
        held.release(engine);
        for pool in &mut held.pools {
            pool.hold(pool.slacks(engine, values));
        }
        held.penalty = 1e4 * curvature(engine, values, &held.space);
        held.apply(engine);
        let result = work(engine);
        held.release(engine);
        result
    }
}
