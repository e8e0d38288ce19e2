//! Simulates a block of experiments, leg by leg.

use std::ops::Range;
use std::sync::Arc;

use oracle_abi::{Flow, Model, Root, SLACK, Solver, Stage};

use super::checkpoints::{Checkpoints, Position};
use super::errors::Controller;
use super::feeds::{Carried, Moment, feed, leg_of, pass_roots};
use super::grid::Grid;
use super::guards::Watch;
use super::implicit::{Implicit, MOST_STATES};
use super::lane::Lane;
use super::scheme::{Scheme, explicit_tableau, results};
use super::tableau::ESDIRK4;
use super::tape::{Event, Reading, Tape};
use super::transitions::Transitions;
use super::{Cause, Failure};
use crate::Real;
use crate::aligned::Aligned;
use crate::engine::{Machine, Scene};
use crate::kernels::widely;
use crate::real::all_finite;

/// The flips of guards that a reserved tape has room for.
const FLIPS: usize = 64;

pub struct Stepper<T> {
    pub(super) scheme: Scheme<T>,
    /// The scheme that is not in use, if the solver may turn implicit.
    pub(super) spare: Option<Scheme<T>>,
    pub(super) implicit: Option<Implicit<T>>,
    pub(super) grid: Grid,
    pub(super) lanes: Vec<Lane>,
    pub(super) tape: Tape<T>,
    pub(super) controller: Controller<T>,
    pub(super) watch: Watch<T>,
    pub(super) carried: Carried<T>,
    pub(super) position: Position,
    pub(super) checkpoints: Checkpoints<T>,
    /// Whether the tape outlasts each step.
    pub(super) recording: bool,
    /// Whether the first frame of the next attempt is evaluated already.
    pub(super) has_first_stage: bool,
    pub(super) state: Vec<T>,
    pub(super) next: Vec<T>,
    pub(super) sizes: Vec<T>,
    /// How far the attempted step moves the state with each power of its share.
    pub(super) interpolant: Vec<T>,
    /// The feeds of the rates at the start of the leg.
    pub(super) held: Vec<T>,
    /// For each moving feed and lane: its value at the leg's row, and its slope.
    pub(super) ramps: Vec<(f64, f64)>,
    pub(super) scratch: Aligned<T>,
    pub(super) transitions: Transitions<T>,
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
        let watch = Watch::new(model, flow, grid);
        Stepper {
            spare: may_turn.then(|| Scheme::new(model, flow, &ESDIRK4)),
            implicit: None,
            grid,
            lanes: Vec::new(),
            tape: Tape::default(),
            controller: Controller::new(model.settings.solver, grid),
            carried: Carried {
                roots: vec![T::ZERO; model.unknowns.len() * grid.stride],
                modes: vec![T::ZERO; watch.guards.len() * grid.stride],
            },
            watch,
            position: Position::default(),
            checkpoints: Checkpoints::default(),
            recording: false,
            has_first_stage: false,
            state: vec![T::ZERO; grid.len()],
            next: vec![T::ZERO; grid.len()],
            sizes: vec![T::ZERO; grid.stride],
            interpolant: vec![T::ZERO; 4 * grid.len()],
            held: vec![T::ZERO; scheme.feeds * grid.stride],
            ramps: vec![(0.0, 0.0); scheme.moving.len() * grid.stride],
            scratch: Aligned::default(),
            transitions: Transitions::default(),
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
        tape.jumps[0].values.reserve(flow.jump.as_ref().map_or(0, |jump| jump.frame) + SLACK);
        tape.rates.values.reserve(step * steps + SLACK);
        if let Some(guards) = &flow.guards {
            tape.guards.values.reserve(FLIPS * guards.frame + SLACK);
            tape.flips.reserve(FLIPS);
            tape.kicks.reserve(FLIPS * self.grid.states);
        }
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
        self.lanes.clear();
        self.rows.clear();
        for &experiment in experiments {
            let rows = &scene.timelines[experiment as usize].rows;
            self.lanes.push(Lane::new(experiment as usize, rows.start, self.rows.len()));
            self.rows.extend(rows.start as u32..rows.end as u32);
        }
        self.states.resize(self.rows.len() * self.scheme.flow.read, T::ZERO);
        self.use_lanes(experiments.len());
        self.in_segments(machine, scene)
    }

    pub(super) fn rewind(&mut self) {
        self.turn(false);
        self.lanes.sort_unstable_by_key(|lane| lane.first_place);
        self.position = Position::default();
        self.sizes.fill(T::ZERO);
        self.carried.modes.fill(T::ZERO);
        self.watch.pursuit.forget();
        self.carried.roots.fill(T::of(f64::NAN));
    }

    /// Goes on from its position with an empty tape. Returns `false` if it pauses at a full one.
    pub(super) fn resume(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
    ) -> Result<bool, Failure> {
        self.tape.clear();
        if self.grid.stride == 1 {
            self.run::<1>(machine, scene)
        } else {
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
    ) -> Result<bool, Failure> {
        let flow = self.scheme.flow.clone();
        let legs = self
            .lanes
            .iter()
            .map(|lane| scene.timelines[lane.experiment].legs.len())
            .fold(0, usize::max);
        for leg in self.position.leg..legs {
            let is_new = self.position.attempts == 0;
            if is_new {
                if self.is_full() {
                    return Ok(false);
                }
                let jumps = self.enter(scene, leg);
                if leg == 0 {
                    self.start::<W>(machine, scene, &flow.start)?;
                }
                if let Some(jump) = flow.jump.as_ref().filter(|_| jumps) {
                    self.jump::<W>(machine, scene, jump, Moment::Departure)?;
                }
            }
            if let Some(rates) =
                flow.rates.as_ref().filter(|_| self.lanes.iter().any(|lane| lane.time < lane.end))
            {
                if is_new {
                    self.lock_guards(machine, scene);
                    self.hold(scene, rates);
                }
                let has_crossed = match scene.model.settings.solver {
                    Solver::Rk4 { steps } if flow.guards.is_none() => {
                        self.cross_in_steps::<W>(machine, scene, rates, steps)?
                    }
                    _ => self.cross_adaptively::<W>(machine, scene, rates)?,
                };
                self.use_lanes(self.lanes.len());
                if !has_crossed {
                    return Ok(false);
                }
            }
            if flow.arrival.is_some() {
                self.jump::<W>(machine, scene, Moment::Arrival.stage(&flow), Moment::Arrival)?;
            }
            self.read_at_end(scene);
            self.position = Position { leg: leg + 1, attempts: 0 };
        }
        Ok(true)
    }

    fn start<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        start: &Stage,
    ) -> Result<(), Failure> {
        if let Some(state) = scene.start {
            self.state.copy_from_slice(state);
        } else {
            self.tape.start.reserve(start.frame + SLACK);
            feed(
                start,
                &self.lanes,
                self.grid,
                scene,
                (0, Moment::Departure, &self.carried),
                &mut self.tape.start,
            );
            machine.run(start.forward, &mut self.tape.start, &mut [], self.grid.count);
            self.grid.copy::<T, W>(
                self.grid.states,
                &self.tape.start[results(start)..],
                &mut self.state,
            );
        }
        self.check(Cause::Start, start, &self.tape.start)?;
        self.controller.reset(&self.lanes, scene, &self.state);
        Ok(())
    }

    /// Starts a leg in each lane that has it. Returns whether any begins with a jump.
    fn enter(&mut self, scene: &Scene<T>, leg: usize) -> bool {
        let mut jumps = false;
        for lane in &mut self.lanes {
            (lane.time, lane.cap) = (lane.end, f64::INFINITY);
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
        moment: Moment,
    ) -> Result<(), Failure> {
        let (grid, leg, frames) =
            (self.grid, self.position.leg, &mut self.tape.jumps[moment as usize]);
        frames.values.reserve((frames.count + 1) * jump.frame + SLACK);
        let frame = &mut frames.values[frames.count * jump.frame..];
        grid.copy::<T, W>(grid.states, &self.state, frame);
        feed(
            jump,
            &self.lanes,
            grid,
            scene,
            (leg, moment, &self.carried),
            &mut frame[grid.len()..],
        );
        machine.run(jump.forward, frame, &mut [], grid.count);
        grid.copy::<T, W>(grid.states, &frame[results(jump)..], &mut self.state);
        let frame = frames.count;
        let cause = if moment == Moment::Arrival { Cause::Arrival } else { Cause::Jump };
        self.check(
            cause,
            jump,
            &self.tape.jumps[moment as usize].values[frame * jump.frame..][..jump.frame],
        )?;
        if self.recording {
            self.tape.events.push(Event::Jump { leg, moment, frame });
            self.tape.jumps[moment as usize].count += 1;
        }
        Ok(())
    }

    pub(super) fn hold(&mut self, scene: &Scene<T>, rates: &Stage) {
        let leg = self.position.leg;
        feed(
            rates,
            &self.lanes,
            self.grid,
            scene,
            (leg, Moment::Departure, &self.carried),
            &mut self.held,
        );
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

    /// Returns `false` if it pauses at a full tape.
    fn cross_in_steps<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        steps: usize,
    ) -> Result<bool, Failure> {
        if self.position.attempts == 0 {
            for (lane, size) in self.lanes.iter_mut().zip(&mut self.sizes) {
                lane.size = (lane.end - lane.time) / steps as f64;
                *size = T::of(lane.size);
            }
        }
        while self.position.attempts < steps {
            if self.position.attempts > 0 && self.is_full() {
                return Ok(false);
            }
            self.position.attempts += 1;
            let first = self.tape.rates.count;
            self.attempt::<W>(machine, scene, rates, first);
            std::mem::swap(&mut self.state, &mut self.next);
            self.check(Cause::Rate, rates, self.attempted(rates, first))?;
            self.record(self.tape.readings.len());
            self.lanes.iter_mut().for_each(|lane| lane.time += lane.size);
            if !rates.roots.is_empty() {
                (0..self.lanes.len()).for_each(|l| self.keep_roots(rates, l));
            }
        }
        Ok(true)
    }

    /// The frames of the last attempt.
    #[inline(always)]
    pub(super) fn attempted(&self, rates: &Stage, first: usize) -> &[T] {
        &self.tape.rates.values[first * rates.frame..][..self.scheme.stages.len() * rates.frame]
    }

    /// Takes the roots at the end of a lane's accepted step.
    #[inline]
    pub(super) fn keep_roots(&mut self, rates: &Stage, l: usize) {
        for &Root { unknown, feed, .. } in &rates.roots {
            self.carried.roots[unknown * self.grid.stride + l] =
                self.held[feed * self.grid.stride + l];
        }
    }

    /// The first unknown that has no root in a lane of some frames, where the state is finite.
    pub(super) fn rootless(&self, stage: &Stage, frames: &[T], l: usize) -> Option<Cause> {
        let is_sound = |frame: &&[T]| stage.states == 0 || self.grid.broken(frame, l).is_none();
        frames.chunks_exact(stage.frame).filter(is_sound).find_map(|frame| {
            let rootless = stage.roots.iter().find(|root| frame[root.offset + l].f64().is_nan());
            rootless.map(|root| Cause::Root(root.unknown))
        })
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
        // A rejected attempt may have strayed to other roots.
        for &Root { unknown, feed, stays, .. } in &rates.roots {
            self.held[stays * self.grid.stride..][..self.grid.count].fill(T::ZERO);
            let (stride, lanes) = (self.grid.stride, self.lanes.len());
            self.held[feed * stride..][..lanes]
                .copy_from_slice(&self.carried.roots[unknown * stride..][..lanes]);
        }
        if self.scheme.tableau.is_implicit() {
            self.attempt_widely::<W>(machine, scene, rates, first);
        } else if W == 1 {
            self.stages::<W>(machine, scene, rates, first);
        } else {
            widely(
                #[inline(always)]
                || self.stages::<W>(machine, scene, rates, first),
            );
        }
    }

    #[inline(never)]
    fn attempt_widely<const W: usize>(
        &mut self,
        machine: &mut Machine<T>,
        scene: &Scene<T>,
        rates: &Stage,
        first: usize,
    ) {
        widely(
            #[inline(always)]
            || self.attempt_implicitly::<W>(machine, scene, rates, first),
        );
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
            if !std::mem::take(&mut self.has_first_stage) {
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
            pass_roots(rates, grid, frame, &mut self.held, !scheme.tableau.error.is_empty());
        }
        grid.combine::<T, W>(
            Some(&self.state),
            &self.sizes,
            &scheme.solution,
            frames,
            &mut self.next,
        );
    }

    /// Makes the last stage of the step that all lanes have just taken, in the frames from `first` on, the first of the next.
    pub(super) fn carry_last_stage(&mut self, rates: &Stage, first: usize) {
        let (frames, last) = (&mut self.tape.rates, first + self.scheme.stages.len() - 1);
        if self.recording {
            frames.count = last;
        } else {
            frames.values.copy_within(last * rates.frame..(last + 1) * rates.frame, 0);
        }
        self.has_first_stage = true;
    }

    /// Keeps the step that was just attempted, with the readings from `first_reading` on.
    #[inline]
    pub(super) fn record(&mut self, first_reading: usize) {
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
            leg: self.position.leg,
            frames,
            sizes: tape.sizes.len(),
            count: self.grid.count,
            readings,
            implicit: tableau.is_implicit(),
        });
        tape.sizes.extend(self.sizes.iter().copied());
    }

    fn read_at_end(&mut self, scene: &Scene<T>) {
        if !self.carried.roots.is_empty() {
            (0..self.lanes.len())
                .for_each(|l| self.recall_roots(scene, l, self.lanes[l].unread.clone()));
        }
        let (states, stride) = (self.scheme.flow.read, self.grid.stride);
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

    /// Has these rows' outputs start from a lane's roots, so that they stay on its branch.
    pub(super) fn recall_roots(&self, scene: &Scene<T>, l: usize, rows: Range<usize>) {
        for (unknown, roots) in self.carried.roots.chunks_exact(self.grid.stride).enumerate() {
            rows.clone().for_each(|row| scene.recall.set(row, unknown, roots[l].f64()));
        }
    }

    /// Refuses a state that is not finite after a stage ran in these frames.
    #[inline]
    fn check(&self, cause: Cause, stage: &Stage, frames: &[T]) -> Result<(), Failure> {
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
            .find_map(|(l, lane)| Some((l, lane, self.grid.broken(&self.state, l)?)))
        {
            Some((l, lane, state)) => {
                Err(lane.failure(state, self.rootless(stage, frames, l).unwrap_or(cause)))
            }
            None => Ok(()),
        }
    }
}
