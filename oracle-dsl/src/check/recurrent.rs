//! Recurrent networks. Each call has states of its own: its result, and its layers' hidden ones.
//!
//! They move on when a row is reached, before that row is read. So a cell is computed once in each row,
//! and its result holds until the next.

use oracle_abi::State;
use oracle_grammar::{Span, Word};

use super::dynamics::Changes;
use super::equations::element_names;
use super::{Checker, Result, fault};
use crate::graph::{Id, Leaf, Reads};
use crate::limits;

/// One call of a recurrent network.
#[derive(Clone)]
pub struct Sequence {
    function: usize,
    pub arguments: Vec<Id>,
    pub result: Id,
    /// What its states' names start with.
    stem: String,
    span: Span,
}

impl Checker<'_> {
    pub(super) fn recurrent_result(
        &mut self,
        callee: &Word,
        function: usize,
        arguments: &[Id],
    ) -> Result<Id> {
        for &argument in arguments {
            self.forbid(
                argument,
                callee.span,
                "an argument of a recurrent network",
                Reads::FIT | Reads::UNKNOWN,
            )?;
        }
        let own = || self.sequences.iter().filter(|it| it.function == function);
        let result = match (own().find(|it| it.arguments == arguments), own().count()) {
            (Some(known), _) => known.result,
            (None, earlier) => {
                let stem = if earlier == 0 {
                    callee.text.clone()
                } else {
                    format!("{}.call{}", callee.text, earlier + 1)
                };
                let width = self.model.learned[function].width;
                let result = self.recurrent_state(&format!("{stem}.result"), width, callee.span)?;
                self.networks[function].anchors.push(result);
                self.sequences.push(Sequence {
                    function,
                    arguments: arguments.to_vec(),
                    result,
                    stem,
                    span: callee.span,
                });
                result
            }
        };
        let result = self.within_range(function, result);
        Ok(self.in_units(function, result))
    }

    fn recurrent_state(&mut self, name: &str, width: usize, span: Span) -> Result<Id> {
        let offset = self.model.states.len();
        if offset + width > limits::RESULTS {
            return fault(
                span,
                format!("a model has at most {} states, hidden ones included", limits::RESULTS),
            );
        }
        let (lower, upper) = (f64::NEG_INFINITY, f64::INFINITY);
        let state =
            |name| State { name, observed: None, has_der: false, is_recurrent: true, lower, upper };
        self.model
            .states
            .extend(element_names(name, (width > 1).then_some(width)).into_iter().map(state));
        let leaf = self.graph.leaf(Leaf::State(offset), width);
        Ok(self.graph.call(leaf, name))
    }

    /// Whether `value` depends on the result of a recurrent network.
    pub(super) fn reads_recurrent(&self, value: Id) -> bool {
        let states = self.graph.leaves(&[value], Reads::STATE);
        self.sequences.iter().any(|it| states.iter().any(|&(state, _)| state == it.result))
    }

    pub(super) fn with_recurrent_states(
        &mut self,
        changes: Option<Changes>,
    ) -> Result<Option<Changes>> {
        if self.sequences.is_empty() {
            return Ok(changes);
        }
        let (mut changes, mut hidden, visible) =
            (changes.unwrap_or_default(), Vec::new(), self.model.states.len());
        for Sequence { function, arguments, result, stem, span } in self.sequences.clone() {
            let mut states = Vec::new();
            for (number, layer) in self.networks[function].layers.clone().iter().enumerate() {
                for name in layer.states() {
                    let state = self.recurrent_state(
                        &format!("{stem}.{number}.{name}"),
                        layer.units,
                        span,
                    )?;
                    states.push(state);
                    // Without a time, every leg ends at a row.
                    changes.idling.extend(
                        (self.model.time.is_none() && layer.activation.is_none()).then_some(state),
                    );
                }
            }
            // The survey has no hidden states. Two rows from rest let a fit's probes see every weight.
            let mut resting: Vec<Id> = states
                .iter()
                .map(|&state| self.graph.numbers(0.0, self.graph.width(state)))
                .collect();
            self.standardised(function, &arguments, &mut resting)?;
            changes.overall.push(self.standardised(function, &arguments, &mut resting)?.0);

            // An argument may come from an earlier network, which has seen this row by now.
            let (arguments, mut moved) =
                (self.graph.substitute(&arguments, &changes.arrivals), states.clone());
            let (value, taint) = self.standardised(function, &arguments, &mut moved)?;
            let arrived = self.graph.add(value, taint);
            changes.add_recurrent(&mut self.graph, result, arrived);
            hidden.extend(states.into_iter().zip(moved));
        }
        hidden
            .into_iter()
            .for_each(|(state, arrived)| changes.add_recurrent(&mut self.graph, state, arrived));
        self.model.hidden = self.model.states.len() - visible;
        Ok(Some(changes))
    }
}
