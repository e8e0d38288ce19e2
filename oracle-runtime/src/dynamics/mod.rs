//! One stepper, driven by a tableau, for all dynamic models.
//!
//! Experiments are lanes, each with its own time and step size; one that has finished its leg
//! steps by zero. The stepper leaves a tape of frames. Read backwards, the tape gives the exact
//! gradient of the discrete scheme; read forwards, each row's Jacobian. Step sizes are not
//! differentiated.

mod adjoint;
mod chase;
mod checkpoints;
mod control;
mod errors;
mod feeds;
mod flips;
mod grid;
mod guards;
mod implicit;
mod lane;
mod narrow;
mod scheme;
mod sensitivity;
mod stability;
mod stepper;
mod switches;
mod tableau;
mod tape;
mod timeline;
mod transitions;

pub use sensitivity::{Columns, Sensitivities, identity};
pub use stepper::Stepper;
pub use switches::Switches;
pub use timeline::{TOO_MANY_FLIPS, Timeline, timelines};

use oracle_abi::Model;

use crate::Error;
use crate::data::Dataset;
use crate::process::Fault;

/// Why a simulation, or another evaluation, ended early.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// The last row that it passed.
    pub row: usize,
    pub time: f64,
    pub state: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Start,
    Jump,
    Arrival,
    /// The rate is not a number, or a fixed step overflowed.
    Rate,
    /// No step is short enough.
    Singular,
    TooManySteps(usize),
    /// The unknown at this place has no root.
    Root(usize),
    /// The Gaussian process at this place fails.
    Process(usize, Fault),
    /// Each side of a condition drives the state back to the other.
    Chatter,
    /// The equations are too stiff for `f32`.
    Precision,
}

impl Failure {
    pub fn explain(&self, model: &Model, data: &Dataset) -> Error {
        if let Cause::Process(process, fault) = self.cause {
            return fault.explain(model, process, data);
        }
        let error = self.describe(model);
        Error { help: error.help, ..data.fault(self.row, error.message) }
    }

    /// Without its row.
    pub fn describe(&self, model: &Model) -> Error {
        let (state, time) = (&model.states[self.state].name, self.time as f32);
        let at = model
            .time
            .as_ref()
            .map_or(String::new(), |clock| format!(" at {} = {time}", clock.name));
        let domain =
            "look for a division by 0, or the logarithm, root or power of a negative number";
        let (message, help) = match self.cause {
            Cause::Start => {
                (format!("the start value of `{state}` is not a finite number"), domain)
            }
            Cause::Jump => (
                format!("`{state}` is not a finite number after this row's `next` or `jump`"),
                domain,
            ),
            Cause::Arrival => (
                format!(
                    "`{state}` is not a finite number after this row's step of its recurrent network"
                ),
                "its arguments must be finite in every row, and a `relu` layer may grow without bound",
            ),
            Cause::Rate => (format!("the rate of `{state}` is not a finite number{at}"), domain),
            Cause::Singular => (
                format!("the solver cannot get past `{state}`{at}"),
                "it may grow without bound there, or change faster than so large a time can resolve",
            ),
            Cause::Process(..) => unreachable!("no simulation takes an evidence"),
            Cause::Root(unknown) => return crate::roots::no_root(model, unknown, &at),
            Cause::Chatter => (
                format!(
                    "a condition in the rate of `{state}` chatters{at}: each of its sides leads straight back to the other"
                ),
                "smooth the switch with `tanh` or `sigmoid`, or give the state bounds if it should rest there",
            ),
            Cause::Precision => {
                (format!("the equations are too stiff for `f32`{at}"), "use `precision = f64;`")
            }
            Cause::TooManySteps(steps) => (
                format!("the solver has taken {steps} steps{at}, held back by `{state}`"),
                "its rate may swing or flip back and forth; if it is stiff, use `solver = stiff();`",
            ),
        };
        Error::new(message).help(help)
    }
}
