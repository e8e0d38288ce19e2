//! Says when each named quantity is computed, for people to read.

use oracle_abi::{Column, Placement, When};
use oracle_grammar::Statement;

use super::Checker;
use super::dynamics::Changes;
use crate::graph::{Id, Reads};

impl Checker<'_> {
    pub(super) fn place_quantities(&mut self, changes: Option<&Changes>) {
        let mut trained: Vec<Id> = self.terms.iter().map(|term| term.value).collect();
        trained.extend(self.processes.iter().flat_map(|process| &process.rows));
        trained.extend(changes.into_iter().flat_map(Changes::all));
        let trained = self.graph.reachable(&trained, |_| false);
        let place = |names, value: Id, solved| {
            let when = match self.graph.reads(value, Reads::ACTIVE) {
                false => When::Before,
                true if trained.binary_search(&value).is_ok() => When::EveryStep,
                true => When::After,
            };
            Placement { names, when, solved, sources: self.functions_in(value) }
        };

        let declared = &self.model.unknowns[..self.algebra.solved.len()];
        let mut placements = Vec::new();
        for block in declared.chunk_by(|a, b| a.block == b.block) {
            let names: Vec<String> = block.iter().map(|unknown| unknown.name.clone()).collect();
            let values = self.algebra.values[block[0].block.clone()].iter();
            placements.extend(
                values.map(|&value| place(names.clone(), value, true)).min_by_key(|it| it.when),
            );
        }
        for statement in self.statements {
            let name = match statement {
                Statement::Let(it) => &it.name.text,
                Statement::Output(it) if it.value.is_some() => &it.name.text,
                _ => continue,
            };
            let Some(&Ok(value)) = self.values.get(name.as_str()) else { continue };
            if !self.graph.reads(value, Reads::ROW) {
                continue;
            }
            let own = place(vec![name.clone()], value, false);
            let is_alike = |it: &&mut Placement| {
                !it.solved && (it.when, &it.sources) == (own.when, &own.sources)
            };
            match placements.iter_mut().find(is_alike) {
                Some(alike) => alike.names.extend(own.names),
                None => placements.push(own),
            }
        }
        for (name, _, observed) in &self.algebra.inverted {
            let output = |column: usize| match self.model.columns[column] {
                Column::Observed { output, .. } => Some(self.model.outputs[output].name.clone()),
                _ => None,
            };
            let mut sources: Vec<String> =
                self.measurements(*observed).into_iter().filter_map(output).collect();
            sources.dedup();
            placements.push(Placement {
                names: vec![format!("observed({name})")],
                when: When::Inverted,
                solved: true,
                sources,
            });
        }
        self.model.placements = placements;
    }

    /// The names of the learned functions that `value` depends on.
    fn functions_in(&self, value: Id) -> Vec<String> {
        let is_read = |&place: &usize| self.reads_function(&[value], place);
        (0..self.networks.len())
            .filter(is_read)
            .map(|place| self.model.learned[place].name.clone())
            .collect()
    }
}
