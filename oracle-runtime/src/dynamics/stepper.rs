//! Simulates a block of experiments, leg by leg.

use std::ops::Range;
use std::sync::Arc;

use oracle_abi::{Feed, Flow, Model, SLACK, Solver, Stage};

use super::errors::Controller;
use super::implicit::{Implicit, MOST_STATES};
use super::lanes::Grid;
use super::scheme::{Scheme, explicit_tableau, results};
use super::tableau::ESDIRK4;
use super::tape::{Event, Reading, Tape};
use super::timeline::Leg;
use super::{Cause, Failure};
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, Scene};
use crate::kernels::{lane_multiple, widely};
use crate::real::all_finite;

#[derive(Clone, Default)]
pub struct Lane {
    pub experiment: usize,
    /// Its first row, and that row's place among those of all lanes.
    first_row: usize,
    first_place: usize,
    /// The row whose inputs hold.
    pub row: usize,
    pub time: f64,
    pub end: f64,
    pub unread: Range<usize>,
    /// Where its steps must end next.
    pub stop: f64,
    /// The step that it is about to take.
    pub size: f64,
}

pub struct Stepper<T> {
    pub(super) scheme: Scheme<T>,
    /// The scheme that is not in use, if the solver may turn implicit.
    pub(super) spare: Option<Scheme<T>>,
    pub(super) implicit: Option<Implicit<T>>,
    pub(super) grid: Grid,
    pub(super) lanes: Vec<Lane>,
    pub(super) tape: Tape<T>,
    pub(super) controller: Controller<T>,
    /// Whether the tape outlasts each step.
    pub(super) recording: bool,
    pub(super) state: Vec<T>,
    pub(super) next: Vec<T>,
    pub(super) sizes: Vec<T>,
    /// The feeds of the rates at the start of the leg.
    pub(super) held: Vec<T>,
    /// For each moving feed and lane: its value at the leg's row, and its slope.
    pub(super) ramps: Vec<(f64, f64)>,
    pub(super) scratch: Aligned<T>,
    /// The rows of all lanes, and the state at each.
    pub rows: Vec<u32>,
    pub states: Vec<T>,
}

impl<T: Real> Stepper<T> {
    pub fn new(model: &Model, flow: &Arc<Flow>) -> Self {
        let grid = Grid { states: model.states.len(), stride: flow.start.stride, count: 0 };
        let solver = model.settings.solver;
        let tableau = if matches!(solver, Solver::Stiff { .. }) {
            &ESDIRK4
        } else {
            explicit_tableau(solver)
        };
        let (scheme, may_turn) = (
            Scheme::new(model, flow, tableau),
            solver == Solver::Automatic && grid.states <= MOST_STATES,
        );
        Stepper {
            spare: may_turn.then(|| Scheme::new(model, flow, &ESDIRK4)),
            implicit: None,
            grid,
            lanes: Vec::new(),
            tape: Tape::default(),
            controller: Controller::new(model.settings.solver, grid),
            recording: false,
            state: vec![T::ZERO; grid.len()],
            next: vec![T::ZERO; grid.len()],
            sizes: vec![T::ZERO; grid.stride],
            held: vec![T::ZERO; scheme.feeds * grid.stride],
            ramps: vec![(0.0, 0.0); scheme.moving.len() * grid.stride],
            scratch: Aligned::default(),
            rows: Vec::new(),
            states: Vec::new(),
            scheme,
        }
    }

    /// Makes room for one experiment's tape, so that a simulation within it allocates nothing: for
    /// `steps` steps, or as many as `bytes` hold.
    pub fn reserve(&mut self, model: &Model, steps: usize, bytes: usize) {
        if self.spare.is_some() || self.scheme.tableau.is_implicit() {
            self.implicit = Some(Implicit::new(model, self.grid));
        }
        let (flow, tape) = (&self.scheme.flow, &mut self.tape);
        let step = flow.rates.as_ref().map_or(0, |rates| rates.frame) * self.scheme.stages.len();
        let steps = steps.min(bytes / size_of::<T>() / step.max(1)).max(1);
        tape.start.reserve(flow.start.frame + SLACK);
        tape.jumps.values.reserve(flow.jump.as_ref().map_or(0, |jump| jump.frame) + SLACK);
        tape.rates.values.reserve(step * steps + SLACK);
        tape.events.reserve(steps);
        tape.sizes.reserve(steps);
        tape.readings.reserve(2);
        self.lanes.reserve(1);
        self.rows.reserve(2);
        self.states.reserve(2 * self.grid.states);
    }

    /// Fills `rows` and `states`. If `recording`, it also leaves the tape for derivatives.
    pub fn simulate(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        experiments: &[u32],
        recording: bool,
    ) -> Result<(), Failure> {
        self.recording = recording;
        self.turn(false);
        self.tape.clear();
        self.lanes.clear();
        self.rows.clear();
        for &experiment in experiments {
            let rows = &scene.timelines[experiment as usize].rows;
            self.lanes.push(Lane {
                experiment: experiment as usize,
                first_row: rows.start,
                first_place: self.rows.len(),
                ..Lane::default()
            });
            self.rows.extend(rows.start as u32..rows.end as u32);
        }
        self.states.resize(self.rows.len() * self.grid.states, T::ZERO);
        self.sizes.fill(T::ZERO);
        if self.grid.stride == 1 {
            self.grid.count = 1;
            self.run::<1>(machine, scene)
        } else {
            self.grid.count = experiments.len().next_multiple_of(lane_multiple::<T>());
            self.run::<4>(machine, scene)
        }
    }

    /// Changes to the implicit scheme or back, if the solver has both.
    pub(super) fn turn(&mut self, implicit: bool) {
        if let Some(spare) =
            self.spare.as_mut().filter(|spare| spare.tableau.is_implicit() == implicit)
        {
            std::mem::swap(&mut self.scheme, spare);
        }
    }

    fn run<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
    ) -> Result<(), Failure> {
        let flow = self.scheme.flow.clone();
        let legs = self
            .lanes
            .iter()
            .map(|lane| scene.timelines[lane.experiment].legs.len())
            .fold(0, usize::max);
        for leg in 0..legs {
            let jumps = self.enter(scene, leg);
            if leg == 0 {
                if let Some(state) = scene.start {
                    self.state.copy_from_slice(state);
                } else {
                    self.tape.start.reserve(flow.start.frame + SLACK);
                    feed(&flow.start, &self.lanes, self.grid, scene, leg, &mut self.tape.start);
                    machine.run(flow.start.forward, &mut self.tape.start, &mut [], self.grid.count);
                    self.grid.copy::<T, W>(
                        self.grid.states,
                        &self.tape.start[results(&flow.start)..],
                        &mut self.state,
                    );
                }
                self.check(Cause::Start)?;
                self.controller.reset(&self.lanes, scene, &self.state);
            }
            if let Some(jump) = flow.jump.as_ref().filter(|_| jumps) {
                self.jump::<W>(machine, scene, jump, leg)?;
            }
            if let Some(rates) =
                flow.rates.as_ref().filter(|_| self.lanes.iter().any(|lane| lane.time < lane.end))
            {
                self.hold(scene, rates, leg);
                match scene.model.settings.solver {
                    Solver::Rk4 { steps } => {
                        self.cross_in_steps::<W>(machine, scene, rates, leg, steps)?
                    }
                    _ => self.cross_adaptively::<W>(machine, scene, rates, leg)?,
                }
            }
            self.read_at_end();
        }
        Ok(())
    }

    /// Starts a leg in each lane that has it. Returns whether any begins with a jump.
    fn enter(&mut self, scene: &Scene<T>, leg: usize) -> bool {
        let mut jumps = false;
        for lane in &mut self.lanes {
            lane.time = lane.end;
            if let Some(leg) = scene.timelines[lane.experiment].legs.get(leg) {
                (lane.row, lane.time, lane.end, lane.unread) =
                    (leg.row, leg.start, leg.end, leg.reaches.clone());
                jumps |= leg.jumps;
            }
        }
        jumps
    }

    fn jump<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        jump: &Stage,
        leg: usize,
    ) -> Result<(), Failure> {
        let (grid, frames) = (self.grid, &mut self.tape.jumps);
        frames.values.reserve((frames.count + 1) * jump.frame + SLACK);
        let frame = &mut frames.values[frames.count * jump.frame..];
        grid.copy::<T, W>(grid.states, &self.state, frame);
        feed(jump, &self.lanes, grid, scene, leg, &mut frame[grid.len()..]);
        machine.run(jump.forward, frame, &mut [], grid.count);
        grid.copy::<T, W>(grid.states, &frame[results(jump)..], &mut self.state);
        if self.recording {
            self.tape.events.push(Event::Jump { leg, frame: frames.count });
            frames.count += 1;
        }
        self.check(Cause::Jump)
    }

    fn hold(&mut self, scene: &Scene<T>, rates: &Stage, leg: usize) {
        feed(rates, &self.lanes, self.grid, scene, leg, &mut self.held);
        let sheet = &scene.data.sheet;
        for (&(_, column), ramps) in
            self.scheme.moving.iter().zip(self.ramps.chunks_mut(self.grid.stride))
        {
            for (ramp, lane) in ramps.iter_mut().zip(&self.lanes) {
                let (leg, _) = leg_of(scene, lane, leg);
                *ramp = column.map_or((0.0, 1.0), |column| {
                    (sheet.columns[column][leg.row], leg.slope(sheet, column))
                });
            }
        }
    }

    fn cross_in_steps<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        leg: usize,
        steps: usize,
    ) -> Result<(), Failure> {
        for (lane, size) in self.lanes.iter_mut().zip(&mut self.sizes) {
            lane.size = (lane.end - lane.time) / steps as f64;
            *size = T::of(lane.size);
        }
        for _ in 0..steps {
            self.attempt::<W>(machine, scene, rates, self.tape.rates.count);
            std::mem::swap(&mut self.state, &mut self.next);
            self.check(Cause::Rate)?;
            self.record(leg, self.tape.readings.len());
            self.lanes.iter_mut().for_each(|lane| lane.time += lane.size);
        }
        Ok(())
    }

    /// Evaluates the stages of a step in the frames from `first` on, and leaves its result in `next`.
    #[inline(always)]
    pub(super) fn attempt<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
    ) {
        if self.scheme.tableau.is_implicit() {
            self.attempt_implicitly::<W>(machine, scene, rates, first);
        } else if W == 1 {
            self.stages::<W>(machine, scene, rates, first);
        } else {
            widely(
                #[inline(always)]
                || self.stages::<W>(machine, scene, rates, first),
            );
        }
    }

    #[inline(always)]
    fn stages<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
    ) {
        let (grid, scheme) = (self.grid, &self.scheme);
        self.tape.rates.values.reserve((first + scheme.stages.len()) * rates.frame + SLACK);
        let frames = &mut self.tape.rates.values[first * rates.frame..];
        for (stage, terms) in scheme.stages.iter().enumerate() {
            let (earlier, frame) = frames.split_at_mut(stage * rates.frame);
            scheme.feed::<W>(
                grid,
                scene,
                &self.lanes,
                (&self.held, &self.ramps),
                stage,
                &mut frame[grid.len()..],
            );
            grid.combine::<T, W>(Some(&self.state), &self.sizes, terms, earlier, frame);
            machine.run(rates.forward, frame, &mut [], grid.count);
        }
        grid.combine::<T, W>(
            Some(&self.state),
            &self.sizes,
            &scheme.solution,
            frames,
            &mut self.next,
        );
    }

    /// Keeps the step that was just attempted, with the readings from `first_reading` on.
    #[inline]
    pub(super) fn record(&mut self, leg: usize, first_reading: usize) {
        let tape = &mut self.tape;
        if !self.recording {
            return tape.readings.clear();
        }
        let readings = first_reading..tape.readings.len();
        let tableau = self.scheme.tableau;
        let frames = tape.rates.count
            ..tape.rates.count
                + if readings.is_empty() { tableau.b.len() } else { tableau.c.len() };
        tape.rates.count = frames.end;
        tape.events.push(Event::Step {
            leg,
            frames,
            sizes: tape.sizes.len(),
            readings,
            implicit: tableau.is_implicit(),
        });
        tape.sizes.extend(self.sizes.iter().copied());
    }

    fn read_at_end(&mut self) {
        let Grid { states, stride, .. } = self.grid;
        let (first, now, read) = (self.tape.readings.len(), &self.state[..], &mut self.states[..]);
        for (l, lane) in self.lanes.iter_mut().enumerate() {
            for row in std::mem::take(&mut lane.unread) {
                let place = lane.place(row);
                let mut at = l;
                for value in &mut read[place * states..][..states] {
                    (*value, at) = (now[at], at + stride);
                    // Too few values for the vectoriser's preparations to pay.
                    std::hint::black_box(());
                }
                if self.recording {
                    self.tape.readings.push(Reading { lane: l, place, share: 1.0 });
                }
            }
        }
        if self.recording {
            self.tape.events.push(Event::Read(first..self.tape.readings.len()));
        }
    }

    #[inline]
    fn check(&self, cause: Cause) -> Result<(), Failure> {
        if self.grid.stride > 1
            && widely(
                #[inline(always)]
                || all_finite(&self.state),
            )
        {
            return Ok(());
        }
        match self
            .lanes
            .iter()
            .enumerate()
            .find_map(|(l, lane)| Some((lane, self.grid.broken(&self.state, l)?)))
        {
            Some((lane, state)) => Err(lane.failure(state, cause)),
            None => Ok(()),
        }
    }
}

impl Lane {
    /// The place of one of its rows among those of all lanes.
    pub fn place(&self, row: usize) -> usize {
        self.first_place + row - self.first_row
    }

    pub fn failure(&self, state: usize, cause: Cause) -> Failure {
        Failure {
            row: self.row.max(self.unread.start.saturating_sub(1)),
            time: self.time,
            state,
            cause,
        }
    }
}

/// A lane's leg at this place and `true`, or its last leg if it has finished.
pub fn leg_of<'s, T>(scene: &'s Scene<T>, lane: &Lane, leg: usize) -> (&'s Leg, bool) {
    let legs = &scene.timelines[lane.experiment].legs;
    (&legs[leg.min(legs.len() - 1)], leg < legs.len())
}

/// Writes a stage's feeds at the start of a leg. Padding lanes repeat the last experiment.
fn feed<T: Real>(
    stage: &Stage,
    lanes: &[Lane],
    grid: Grid,
    scene: &Scene<T>,
    leg: usize,
    slots: &mut [T],
) {
    let sheet = &scene.data.sheet;
    for (feed, slot) in stage.feeds.iter().zip(slots.chunks_mut(grid.stride)) {
        let (own, padding) = slot[..grid.count].split_at_mut(lanes.len());
        let own_lanes = own.iter_mut().zip(lanes);
        match *feed {
            Feed::Column(column) => {
                let values = &sheet.columns[column][..];
                own_lanes.for_each(|(value, lane)| *value = T::of(values[lane.row]));
            }
            Feed::Local(local) => own_lanes.for_each(|(value, lane)| {
                *value = scene.values[scene.layout.local(sheet, local, lane.row)]
            }),
            Feed::Time => {
                own_lanes.for_each(|(value, lane)| *value = T::of(leg_of(scene, lane, leg).0.start))
            }
            Feed::Counted => own_lanes.for_each(|(value, lane)| {
                let (leg, is_running) = leg_of(scene, lane, leg);
                *value = T::from(is_running && leg.jumps);
            }),
            Feed::Switch(switch) => own_lanes.for_each(|(value, lane)| {
                *value = T::from(leg_of(scene, lane, leg).0.switches >> switch & 1 == 1);
            }),
        }
        padding.fill(if *feed == Feed::Counted { T::ZERO } else { own[lanes.len() - 1] });
    }
}
