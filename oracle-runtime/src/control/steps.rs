//! Starts and steps of a dynamic model, as experiments of one row and of two.

use oracle_abi::{Column, Model};

use super::outputs::sources;
use super::{Jacobians, OneRow};
use crate::dynamics::{Columns, Sensitivities, Stepper, Switches, TOO_MANY_FLIPS, Timeline};
use crate::engine::Scene;
use crate::{Error, Real, Result};

/// The tape is set up for this many steps of the solver, within this many bytes.
const STEPS: usize = 1000;
const TAPE_BYTES: usize = 32 << 20;
/// And the timeline for this many flips of a condition within a step.
const LEGS: usize = 256;

pub struct Motion<T> {
    stepper: Stepper<T>,
    switches: Switches<T>,
    timeline: [Timeline; 1],
    jacobians: Jacobians,
}

impl<T: Real> Motion<T> {
    pub(super) fn new(model: &Model, columns: &Columns) -> Option<Self> {
        let mut stepper = Stepper::new(model, &model.program.dynamics.as_ref()?.control);
        stepper.reserve(model, STEPS, TAPE_BYTES);
        stepper.reserve_sensitivities(model, columns);
        Some(Motion {
            stepper,
            switches: Switches::new(model),
            timeline: [Timeline { legs: Vec::with_capacity(LEGS), ..Timeline::default() }],
            jacobians: Jacobians::zeros(model, model.states.len()),
        })
    }
}

impl<T: Real> OneRow<T> {
    /// Leaves the start state in `results`.
    pub(super) fn begin(&mut self, inputs: &[f64], first: &[f64]) -> Result<()> {
        let bench = &mut self.bench;
        bench.write_row(0, inputs);
        for (column, values) in bench.model.columns.iter().zip(&mut bench.data.sheet.columns) {
            if let Column::First { output, element } = *column {
                let (_, numbers, _) = sources(&bench.model).nth(output).expect("the model has it");
                values.fill(first[numbers][element]);
            }
        }
        self.results.clear();
        if let Some(dynamics) = &bench.model.program.dynamics {
            bench.check_firsts(&dynamics.control.start)?;
            let (time, origin) =
                (bench.data.sheet.time[0], bench.model.time.as_ref().and_then(|time| time.start));
            if let Some(origin) = origin.filter(|&origin| time < origin) {
                return Err(Error::new(format!("the time {time} is before the start, {origin}")));
            }
            self.simulate(1, false)?;
        }
        Ok(())
    }

    pub(super) fn advance(
        &mut self,
        state: &mut [f64],
        inputs: &[f64],
        duration: f64,
        recording: bool,
    ) -> Result<&Jacobians> {
        self.take_state(state)?;
        let bench = &mut self.bench;
        let Some(dynamics) = &bench.model.program.dynamics else {
            return Err(
                Error::new("this model has no state to step").help("`predict` gives its outputs")
            );
        };
        let (flow, has_rates) = (&dynamics.control, dynamics.control.rates.is_some());
        [flow.rates.as_ref(), flow.jump.as_ref(), flow.guards.as_ref(), Some(&dynamics.switches)]
            .into_iter()
            .flatten()
            .try_for_each(|stage| bench.check_firsts(stage))?;
        (0..2).for_each(|row| bench.write_row(row, inputs));
        let time = bench.data.sheet.time[0];
        let end = time + duration;
        if !(duration >= 0.0 && end.is_finite()) {
            return Err(Error::new(format!("a step cannot last {duration}")));
        }
        if has_rates && (end - time - duration).abs() > 1e-4 * duration {
            return Err(Error::new(format!(
                "a step of {duration} is lost in the rounding of the time {time}"
            ))
            .help("count time from the start of the experiment"));
        }
        bench.data.sheet.time[1] = end;
        self.simulate(2, recording)?;
        let jacobians = &self.motion.as_ref().expect("the model is dynamic").jacobians;
        if recording {
            jacobians.check_finite(&self.names.states, &self.names)?;
        }
        state.copy_from_slice(&self.results);
        Ok(jacobians)
    }

    /// Simulates the first row from the model's start, or the first two from `state`. Leaves the
    /// last state in `results`.
    fn simulate(&mut self, rows: usize, recording: bool) -> Result<()> {
        let (bench, machine) = (&self.bench, &mut self.machine);
        let Motion { stepper, switches, timeline, jacobians } =
            self.motion.as_mut().expect("the model is dynamic");
        timeline[0].rows = 0..rows;
        let origin = bench.model.time.as_ref().and_then(|time| time.start).filter(|_| rows == 1);
        timeline[0]
            .plan(&bench.model, &bench.data, &bench.layout, origin, switches, machine)
            .map_err(|_| Error::new(TOO_MANY_FLIPS))?;
        let start = (rows > 1).then_some(&self.state[..]);
        let scene = Scene { timelines: &timeline[..], start, ..bench.scene() };
        stepper
            .simulate(machine, &scene, &[0], recording)
            .map_err(|failure| failure.describe(&bench.model))?;
        let states = bench.model.states.len();
        self.results.clear();
        self.results.extend(stepper.states[(rows - 1) * states..].iter().map(|value| value.f64()));
        if recording {
            let (columns, by_state) = (&bench.columns, &mut self.by_state);
            let mut chain = Sensitivities { machine, scene: &scene, columns, by_state };
            stepper.sensitivities(&mut chain, |_, _, _, derivatives| {
                for (state, own) in derivatives.chunks(columns.width()).take(states).enumerate() {
                    jacobians.set_row(state, &bench.input_columns, |column| own[column].f64());
                }
            });
        }
        Ok(())
    }
}
