//! What the runtime needs to know in order to scale the learned functions.

use super::Checker;
use super::dynamics::Changes;
use crate::graph::{Id, Leaf, Op, Reads};

impl Checker<'_> {
    /// Completes the description of each learned function, and returns the results of the survey and of the arguments.
    pub(super) fn survey(
        &mut self,
        changes: Option<&Changes>,
        outputs: &[Id],
        as_measured: &[(Id, Id)],
    ) -> [Vec<Id>; 2] {
        let mut results = changes.map_or(Vec::new(), |changes| changes.overall.clone());
        let solved = [&self.algebra.residuals[..], &self.algebra.inverted_values()].concat();
        let written = &results[..results.len() - self.sequences.len()];
        for place in 0..self.networks.len() {
            let [drives, is_behind] =
                [written, &solved].map(|values| self.reads_function(values, place));
            let learned = &mut self.model.learned[place];
            (learned.drives_states, learned.behind_equations) = (drives, is_behind);
        }
        results.extend(outputs);

        let mut measured = Vec::new();
        for (output, &value) in
            self.model.outputs.iter().zip(outputs).filter(|(output, _)| !output.class)
        {
            measured.extend(self.graph.elements(value).into_iter().zip(output.observed..));
        }
        for &(value, column) in &measured {
            if let Some(state) = self.state_offset(value) {
                self.model.states[state].observed.get_or_insert(column);
            }
        }

        let (g, mut arguments) = (&mut self.graph, Vec::new());
        for (place, learned) in self.model.learned.iter_mut().enumerate() {
            let mut on_rows = Vec::new();
            for call in self.calls.iter().filter(|call| call.function == place) {
                for (predicts, element) in learned.predicts.iter_mut().zip(g.elements(call.result))
                {
                    *predicts = predicts.or(measured
                        .iter()
                        .find(|&&(value, _)| value == element)
                        .map(|&(_, column)| column));
                }
                let unbound =
                    g.reads(call.arguments, Reads::VARIABLE | Reads::COORDINATE | Reads::TOTAL);
                if g.reads(call.arguments, Reads::ROW | Reads::LOCAL)
                    && !unbound
                    && !on_rows.contains(&call.arguments)
                {
                    on_rows.push(call.arguments);
                }
            }
            learned.calls = on_rows.len();
            arguments.extend(g.substitute(&on_rows, as_measured));
        }
        [results, arguments]
    }

    /// The results of [`oracle_abi::Program::guide`], and each unknown in them with its measurement.
    pub(super) fn guide(&mut self, outputs: &[Id]) -> (Vec<Id>, Vec<(Id, Id)>) {
        let (mut measured, mut guide) = (Vec::new(), Vec::new());
        let outputs = if self.model.states.is_empty() { outputs } else { &[] };
        for (place, &output) in outputs.iter().enumerate() {
            let observed = self.observed(place);
            let pairs = self.graph.elements(output).into_iter().zip(self.graph.elements(observed));
            measured.extend(pairs.filter(|&(value, _)| {
                !self.model.outputs[place].class
                    && self.graph.reads(value, Reads::ACTIVE)
                    && self.algebra.values.contains(&value)
            }));
        }
        for residual in self.graph.substitute(&self.algebra.residuals, &measured) {
            let is_open = |&value: &Id| self.graph.reads(value, Reads::ACTIVE);
            let learns = (0..self.networks.len())
                .any(|place| self.reads_function(&[residual], place))
                && !self.graph.reads(residual, Reads::POSTERIOR);
            if learns && !self.unknowns_in(residual).iter().any(is_open) {
                let present = self.present(&self.measurements(residual));
                guide.push(self.graph.mask(present, residual));
            }
        }
        (guide, measured)
    }

    pub(super) fn state_offset(&self, value: Id) -> Option<usize> {
        match *self.graph.op(value) {
            Op::Leaf(Leaf::State(offset)) => Some(offset),
            Op::Slice(whole, element) => Some(self.state_offset(whole)? + element),
            _ => None,
        }
    }

    /// Notes the ranges of the arguments that run over a box, in the calls from `since` on.
    pub(super) fn note_spans(&mut self, ranges: &[[f64; 2]], since: usize) {
        for call in &self.calls[since..] {
            let mut offset = 0;
            for argument in &mut self.model.learned[call.function].arguments {
                let value = self.graph.slice(call.arguments, offset, argument.width);
                if let Op::Leaf(Leaf::Coordinate(axis)) = *self.graph.op(value) {
                    let [lower, upper] = argument.spanned.unwrap_or(ranges[axis]);
                    argument.spanned =
                        Some([lower.min(ranges[axis][0]), upper.max(ranges[axis][1])]);
                }
                offset += argument.width;
            }
        }
    }
}
