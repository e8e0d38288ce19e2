//! The outputs of single rows, their derivatives, and the learned functions.

use std::ops::Range;

use oracle_abi::{Feed, Model, Output};

use super::{Names, OneRow};
use crate::dynamics::Sensitivities;
use crate::engine::{Points, result};
use crate::kernels::lane_multiple;
use crate::predict::{learned_function, to_probabilities};
use crate::real::all_finite;
use crate::roots::no_root;
use crate::{Error, Real, Result};

/// Each output, where its numbers lie among those of all, and the result that each comes from. A
/// lone logit speaks for the later of two classes, so the earlier has none.
pub(super) fn sources(
    model: &Model,
) -> impl Iterator<Item = (&Output, Range<usize>, impl Iterator<Item = Option<usize>> + Clone)> {
    model.outputs.iter().scan((0, 0), |(number, result), output| {
        let (numbers, results) =
            (*number..*number + output.observed_width(), *result..*result + output.width);
        (*number, *result) = (numbers.end, results.end);
        let absent = std::iter::repeat_n(None, numbers.len() - results.len());
        Some((output, numbers, absent.chain(results.map(Some))))
    })
}

/// Writes one row's outputs, given each result of its stage.
#[inline]
fn write_outputs(model: &Model, result: impl Fn(usize) -> f64, outputs: &mut [f64]) {
    for (output, numbers, places) in sources(model) {
        let own = &mut outputs[numbers];
        own.iter_mut().zip(places).for_each(|(own, place)| *own = place.map_or(0.0, &result));
        if output.class {
            to_probabilities(own);
        }
    }
}

impl<T: Real> OneRow<T> {
    /// Leaves the outputs in `results`.
    pub(super) fn evaluate_row(&mut self, state: &[f64], inputs: &[f64]) -> Result<()> {
        self.take_state(state)?;
        self.bench.write_row(0, inputs);
        let (model, scene) = (&*self.bench.model, self.bench.scene());
        let stage = &model.program.predict_one;
        self.bench.check_firsts(stage)?;
        let points = Points { sheet: &scene.data.sheet, rows: &[0], states: &self.state };
        points.evaluate(stage, &mut self.machine, &scene, &mut self.frame);
        self.results.resize(self.names.outputs.len(), 0.0);
        write_outputs(model, |place| result(stage, &self.frame, place)[0].f64(), &mut self.results);
        Names::check_finite(&self.results, "output", &self.names.outputs).map_err(|why| {
            let rootless = stage.roots.iter().find(|root| self.frame[root.offset].f64().is_nan());
            rootless.map_or(why, |root| no_root(model, root.unknown, ""))
        })
    }

    pub(super) fn evaluate_rows(
        &mut self,
        rows: usize,
        inputs: &[f64],
        outputs: &mut [f64],
    ) -> Result<()> {
        self.take_state(&[])?;
        self.bench.check_firsts(&self.bench.model.program.predict_one)?;
        let (taken, given) = (self.names.inputs.len(), self.names.outputs.len());
        (0..rows).for_each(|row| self.bench.write_row(row, &inputs[row * taken..][..taken]));
        let (model, scene) = (&*self.bench.model, self.bench.scene());
        let stage = &model.program.predict;
        let points = Points { sheet: &scene.data.sheet, rows: &self.rows[..rows], states: &[] };
        points.evaluate(stage, &mut self.machine, &scene, &mut self.frame);
        for row in 0..rows {
            let result = |place| result(stage, &self.frame, place)[row].f64();
            write_outputs(model, result, &mut outputs[row * given..][..given]);
        }
        Ok(())
    }

    /// Fills `jacobians` for the row that was just evaluated.
    pub(super) fn differentiate_row(&mut self) {
        let (bench, scene) = (&self.bench, self.bench.scene());
        let (model, width) = (&*bench.model, bench.columns.width());
        let stage = &model.program.predict_one;
        let mut chain = Sensitivities {
            machine: &mut self.machine,
            scene: &scene,
            columns: &bench.columns,
            by_state: &mut self.by_state,
        };
        let all = (0..stage.results).map(|place| (place, T::ONE));
        chain.push(stage, &mut self.frame, 0, all, &self.identity, &mut self.derivatives);
        let slope = |place: Option<usize>, column: usize| {
            place.map_or(0.0, |place| self.derivatives[place * width + column].f64())
        };
        for (output, numbers, places) in sources(model) {
            let (first, probabilities) = (numbers.start, &self.results[numbers]);
            for (element, place) in places.clone().enumerate() {
                self.jacobians.set_row(first + element, &bench.input_columns, |column| {
                    let own = slope(place, column);
                    if !output.class {
                        return own;
                    }
                    let terms = places.clone().zip(probabilities);
                    let mean: f64 = terms.map(|(other, share)| share * slope(other, column)).sum();
                    probabilities[element] * (own - mean)
                });
            }
        }
    }

    /// Leaves its value in `results`.
    pub(super) fn evaluate_function(&mut self, name: &str, arguments: &[f64]) -> Result<()> {
        let model = &*self.bench.model;
        let place = learned_function(model, name)?;
        let (stage, arity) = (&model.program.learned[place], model.learned[place].arity());
        if arguments.len() != arity || !all_finite(arguments) {
            return Err(Error::new(format!(
                "the arguments of `{name}` must be finite and number {arity}, unlike {arguments:?}"
            )));
        }
        let count = lane_multiple::<T>();
        for (feed, slot) in stage.feeds.iter().zip(self.frame.chunks_mut(stage.stride)) {
            let Feed::Column(argument) = *feed else {
                unreachable!("it reads its arguments alone")
            };
            slot[..count].fill(T::of(arguments[argument]));
        }
        self.machine.run(stage.forward, &mut self.frame, &mut [], count);
        self.results.clear();
        self.results
            .extend((0..stage.results).map(|place| result(stage, &self.frame, place)[0].f64()));
        Ok(())
    }
}
