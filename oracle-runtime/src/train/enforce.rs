//! Enforces each `require` by an augmented Lagrangian, at points that grow by its counterexamples.
//!
//! Each shortfall counts in units of how much a change of the values moves it. So requirements of any
//! size weigh alike, and a point that no value can move, such as the origin of a Lyapunov function, is left alone.

use std::ops::ControlFlow;

use oracle_abi::{Optimizer, Requirement, TOLERANCE};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Observer, Progress, plan, starts, uncertainty};
use crate::data::Sheet;
use crate::engine::{Engine, spread_over};
use crate::optimise::{Objective, Space, lbfgs, least_squares};
use crate::real::narrow;
use crate::verify::{self, Effort, Finding, Verdict};
use crate::{Doubt, Estimate, Real, StageReport, Summary};

const ROUNDS: usize = 60;
/// The counterexamples that one round adds.
const NEW_POINTS: usize = 200;
/// The boxes that a round may spend on a proof before it widens the margin.
const EFFORT: Effort = Effort(300_000);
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

    /// Measures the mobility of the points from `first` on.
    fn measure<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        values: &[f64],
        space: &Space,
        first: usize,
    ) {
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
        for (mobility, squares) in self.mobility.iter_mut().zip(squares) {
            mobility.truncate(first);
            mobility.extend(
                squares[first..]
                    .iter()
                    .map(|square| if square.is_finite() { square.sqrt() } else { 0.0 }),
            );
        }
    }

    /// The points with their targets and weights. Those that cannot move do not count.
    fn sheet(&self, penalty: f64) -> Sheet {
        let most = self.mobility.iter().flatten().copied().fold(0.0, f64::max);
        let floor = (1e-4 * most).max(0.1 * TOLERANCE);
        let root = (penalty / (self.spread as f64).sqrt()).sqrt();
        let targets = self.shifts.iter().zip(&self.mobility).map(|(shifts, mobility)| {
            shifts.iter().zip(mobility).map(|(shift, own)| shift + self.margin * own).collect()
        });
        let weights = self
            .mobility
            .iter()
            .map(|mobility| mobility.iter().map(|own| root / (own + floor)).collect());
        let columns = self.axes.iter().cloned().chain(targets).chain(weights).collect();
        Sheet {
            counted: (0..self.count)
                .map(|point| self.mobility.iter().any(|own| own[point] > 0.0))
                .collect(),
            ..Sheet::of_columns(columns, 0)
        }
    }

    /// Moves the multipliers. Returns the worst shortfall from the margin, and the largest move.
    fn update(&mut self, slacks: &[Vec<f64>]) -> [f64; 2] {
        let mut worst = [0f64; 2];
        for ((shifts, mobility), slacks) in self.shifts.iter_mut().zip(&self.mobility).zip(slacks) {
            for point in (0..self.count).filter(|&point| mobility[point] > 0.0) {
                let shortfall = self.margin * mobility[point] - slacks[point];
                let moved = (shifts[point] + shortfall).max(0.0);
                worst = [worst[0].max(shortfall), worst[1].max((moved - shifts[point]).abs())];
                shifts[point] = moved;
            }
        }
        worst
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
        let space = starts::space(&engine.binding);
        let size = (!pools.is_empty()).then(|| {
            engine.value(start).map_or(0.0, f64::abs).max(0.01 * curvature(engine, start, &space))
        });
        let mut enforcement = Enforcement {
            pools,
            space,
            penalty: size.filter(|size| size.is_normal()).unwrap_or(1.0),
        };
        for pool in &mut enforcement.pools {
            pool.measure(engine, start, &enforcement.space, 0);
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
        mut observer: Option<&mut Observer>,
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
        for round in 0..if may_move { ROUNDS } else { 0 } {
            let worst = self.pools.iter_mut().map(|pool| pool.update(&pool.slacks(engine, values)));
            let [shortfall, change] =
                worst.fold([0f64; 2], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
            // A small model is taken to its constrained optimum, and a network to the first point that is proved.
            if is_network || change <= 0.1 * TOLERANCE || round >= ROUNDS / 2 {
                proved = self.prove(engine, values, is_network, shortfall, round);
                if proved.is_some() {
                    break;
                }
            }
            if shortfall > 0.25 * before && shortfall > 0.1 * TOLERANCE {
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
            before = shortfall.max(TOLERANCE * 0.1);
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
                let flow = observer
                    .as_mut()
                    .map_or(ControlFlow::Continue(()), |observer| observer(&progress));
                summary.interrupted = flow.is_break();
                flow
            });
            if summary.interrupted {
                break;
            }
        }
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

    /// The verdicts, if all are proofs. Otherwise it adds what it has found, and widens margins that are too
    /// narrow for what happens between the points.
    fn prove<T: Real>(
        &mut self,
        engine: &mut Engine<T>,
        values: &[f64],
        is_network: bool,
        shortfall: f64,
        round: usize,
    ) -> Option<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        for pool in &mut self.pools {
            let outcome = verify::search(engine, pool.requirement, &narrow(values), EFFORT);
            let first = pool.count;
            pool.add(&outcome.suspects);
            pool.measure(engine, values, &self.space, first);
            let has_room = !pool.requirement.is_equality && outcome.finding != Finding::Proved;
            let is_undecided = matches!(outcome.finding, Finding::Undecided { .. });
            if has_room
                && (is_undecided
                    || is_network
                    || round >= ROUNDS / 2 && shortfall < 100.0 * TOLERANCE)
            {
                let least = if is_network { 1e-5 } else { 10.0 * T::EPSILON.max(1e-9) };
                pool.margin =
                    (pool.margin * if is_undecided { 4.0 } else { 1.3 }).clamp(least, 0.1);
            }
            verdicts.push(Verdict {
                constraint: pool.requirement.text.clone(),
                finding: outcome.finding,
            });
        }
        verdicts.iter().all(|verdict| verdict.finding == Finding::Proved).then_some(verdicts)
    }

    /// The standard errors with the objective made stiff across the requirements that bind.
    pub fn estimates<T: Real>(
        mut self,
        engine: &mut Engine<T>,
        values: &[f64],
        settled: bool,
    ) -> Vec<Estimate> {
        let free = uncertainty::estimates(engine, values, settled);
        if free.is_empty() || self.pools.is_empty() {
            return free;
        }
        for pool in &mut self.pools {
            pool.measure(engine, values, &self.space, 0);
            let slacks = pool.slacks(engine, values);
            pool.margin = 0.0;
            for ((shifts, slacks), mobility) in
                pool.shifts.iter_mut().zip(slacks).zip(&pool.mobility)
            {
                // Neighbours of the point that binds most would count as further conditions.
                let most = (0..pool.count).max_by(|&a, &b| shifts[a].total_cmp(&shifts[b]));
                for point in 0..pool.count {
                    let binds =
                        shifts[point] > 0.0 && Some(point) == most || pool.requirement.is_equality;
                    shifts[point] = if binds {
                        slacks[point] + 1e-2 * mobility[point]
                    } else {
                        f64::from(f32::MIN)
                    };
                }
            }
            pool.spread = 1;
        }
        self.penalty = 1e4 * curvature(engine, values, &self.space);
        self.apply(engine);
        let mut held = uncertainty::estimates(engine, values, settled);
        self.release(engine);
        for (held, free) in held.iter_mut().zip(free) {
            if held.std_error.is_ok_and(|held| free.std_error.is_ok_and(|free| held < 0.03 * free))
            {
                held.std_error = Err(Doubt::OnBound);
            }
        }
        held
    }
}
