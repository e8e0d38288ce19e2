//! Predictions row by row and step by step, in a model's own types.

use std::borrow::{Borrow, BorrowMut};
use std::fmt;

use super::{Model, Record};
use crate::control::{Evaluator, Jacobians, Names};
use crate::{Error, Result};

/// A fitted model that is set up to predict. Unless it fails, no method allocates.
///
/// It belongs to one thread at a time; [`Trained::predictor`](crate::Trained::predictor) makes more.
pub struct Predictor<M: Model> {
    evaluator: Box<dyn Evaluator>,
    /// The arguments and the results of the evaluator.
    inputs: Vec<f64>,
    outputs: Vec<f64>,
    state: Vec<f64>,
    /// The last results, which callers borrow.
    last_outputs: Box<M::Outputs>,
    last_state: Box<M::State>,
}

fn check_width(found: usize, what: &str, names: &[String]) -> Result<()> {
    if found == names.len() { Ok(()) } else { Err(Names::misshapen(found, what, names)) }
}

/// Appends a record's numbers, if it has one for each name and all are finite.
fn append(
    numbers: &mut Vec<f64>,
    record: &(impl Record + ?Sized),
    what: &str,
    names: &[String],
) -> Result<()> {
    check_width(record.width(), what, names)?;
    let first = numbers.len();
    record.for_each(|number| numbers.push(number));
    Names::check_finite(&numbers[first..], what, names)
}

fn fill(record: &mut (impl Record + ?Sized), numbers: &[f64]) {
    let mut numbers = numbers.iter();
    record.fill_with(|| *numbers.next().expect("the widths were checked"));
}

impl<M: Model> fmt::Debug for Predictor<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Predictor").field("names", self.names()).finish_non_exhaustive()
    }
}

impl<M: Model> Predictor<M> {
    pub(super) fn new(evaluator: Box<dyn Evaluator>) -> Self {
        let (Names { inputs, outputs, states }, rows) = (evaluator.names(), evaluator.block_rows());
        Predictor {
            inputs: Vec::with_capacity(rows * inputs.len()),
            outputs: vec![0.0; rows * outputs.len()],
            state: Vec::with_capacity(states.len()),
            last_outputs: Record::zeros(outputs.len()),
            last_state: Record::zeros(states.len()),
            evaluator,
        }
    }

    /// What each number of the inputs, the outputs and the state stands for.
    pub fn names(&self) -> &Names {
        self.evaluator.names()
    }

    fn take(&mut self, state: Option<&M::State>, inputs: &M::Inputs) -> Result<()> {
        let names = self.evaluator.names();
        self.inputs.clear();
        self.state.clear();
        append(&mut self.inputs, inputs, "input", &names.inputs)?;
        match state {
            Some(state) => append(&mut self.state, state, "state", &names.states),
            None => Ok(()),
        }
    }

    fn outputs_of_taken(&mut self) -> Result<&M::Outputs> {
        let outputs = &mut self.outputs[..self.last_outputs.width()];
        self.evaluator.outputs(&self.state, &self.inputs, outputs)?;
        fill(&mut *self.last_outputs, outputs);
        Ok(&self.last_outputs)
    }

    /// The outputs of a static model for one row.
    pub fn predict(&mut self, inputs: &M::Inputs) -> Result<&M::Outputs> {
        self.take(None, inputs)?;
        self.outputs_of_taken()
    }

    /// The outputs of a static model for many rows, which is faster than one by one.
    pub fn predict_many(
        &mut self,
        inputs: &[impl Borrow<M::Inputs>],
        outputs: &mut [impl BorrowMut<M::Outputs>],
    ) -> Result<()> {
        if inputs.len() != outputs.len() {
            let (rows, room) = (inputs.len(), outputs.len());
            return Err(Error::new(format!(
                "there are {rows} rows of inputs, but {room} of outputs"
            )));
        }
        let in_row =
            |row: usize| move |why: Error| Error::new(format!("row {row}: {}", why.message));
        let rows = self.evaluator.block_rows();
        for (first, block) in (0..).step_by(rows).zip(outputs.chunks_mut(rows)) {
            self.inputs.clear();
            for (row, inputs) in (first..).zip(&inputs[first..][..block.len()]) {
                append(&mut self.inputs, inputs.borrow(), "input", &self.evaluator.names().inputs)
                    .map_err(in_row(row))?;
            }
            self.evaluator.block(block.len(), &self.inputs, &mut self.outputs)?;
            let names = &self.evaluator.names().outputs;
            for (place, outputs) in block.iter_mut().enumerate() {
                let numbers = &self.outputs[place * names.len()..][..names.len()];
                check_width(outputs.borrow_mut().width(), "output", names)
                    .and_then(|()| Names::check_finite(numbers, "output", names))
                    .map_err(in_row(first + place))?;
                fill(outputs.borrow_mut(), numbers);
            }
        }
        Ok(())
    }

    /// A learned function at these arguments.
    pub fn function(&mut self, name: &str, arguments: &[f64]) -> Result<&[f64]> {
        self.evaluator.function(name, arguments)
    }

    /// The state in an experiment's first row, which has these inputs. `first` holds what `first(y)`
    /// reads, from now on.
    pub fn start(&mut self, inputs: &M::Inputs, first: &M::Outputs) -> Result<&M::State> {
        self.take(None, inputs)?;
        check_width(first.width(), "output", &self.evaluator.names().outputs)?;
        let mut slots = self.outputs.iter_mut();
        first.for_each(|number| *slots.next().expect("the width was checked") = number);
        let state = self.evaluator.start(&self.inputs, &self.outputs)?;
        fill(&mut *self.last_state, state);
        Ok(&self.last_state)
    }

    /// The outputs at a state.
    pub fn observe(&mut self, state: &M::State, inputs: &M::Inputs) -> Result<&M::Outputs> {
        self.take(Some(state), inputs)?;
        self.outputs_of_taken()
    }

    /// The derivatives of the outputs at a state. A static model's state is empty.
    pub fn output_jacobians(&mut self, state: &M::State, inputs: &M::Inputs) -> Result<&Jacobians> {
        self.take(Some(state), inputs)?;
        self.evaluator.output_jacobians(&self.state, &self.inputs)
    }

    /// Moves a state from one row to the next: it applies each `jump` and `next`, and then follows
    /// each `der` for `duration`, from the time in `inputs` on. The inputs hold meanwhile.
    ///
    /// A step that fails leaves the state as it was.
    pub fn step(&mut self, state: &mut M::State, inputs: &M::Inputs, duration: f64) -> Result<()> {
        self.take(Some(state), inputs)?;
        self.evaluator.step(&mut self.state, &self.inputs, duration)?;
        fill(state, &self.state);
        Ok(())
    }

    /// The same, with the derivatives of the new state with respect to the old one and the inputs.
    ///
    /// They need a record of the solver's steps. There is room for 1000 of those, or fewer where
    /// that would pass 32 MB, and the room grows if one call takes more.
    pub fn step_with_jacobians(
        &mut self,
        state: &mut M::State,
        inputs: &M::Inputs,
        duration: f64,
    ) -> Result<&Jacobians> {
        self.take(Some(state), inputs)?;
        let jacobians =
            self.evaluator.step_with_jacobians(&mut self.state, &self.inputs, duration)?;
        fill(state, &self.state);
        Ok(jacobians)
    }
}
