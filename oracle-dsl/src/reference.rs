//! The objective by the interpreter, for tests to compare compiled code with.

use oracle_abi::Points;

use crate::Compiled;
use crate::graph::Leaf;

impl Compiled {
    /// The objective of a static model with `scaling = none`, no `per`, no unknowns, no process and sums over rows alone.
    /// Each row lists the model's [columns](oracle_abi::Model::columns). `None` for other models.
    pub fn interpret(&self, parameters: &[f64], rows: &[Vec<f64>]) -> Option<f64> {
        let (graph, objective, model) =
            (&self.equations.graph, &self.equations.objective, &self.model);
        let plain = model.time.is_none() && model.states.is_empty() && model.program.locals == 0;
        if !plain
            || !model.unknowns.is_empty()
            || !model.processes.is_empty()
            || model.settings.scaling
            || objective.domains.iter().any(|points| *points != Points::Rows)
        {
            return None;
        }
        let count = |term: usize| {
            let cells = objective.terms[term].description.cells.iter();
            let present = |needed: &Vec<usize>| {
                rows.iter().filter(|row| needed.iter().all(|&c| !row[c].is_nan())).count()
            };
            cells.map(present).sum::<usize>().max(1) as f64
        };
        let evaluate = |root, totals: &[f64], row: &[f64]| {
            graph.interpret(root, &|leaf, element| match leaf {
                Leaf::Parameter(offset) => parameters[offset + element],
                Leaf::Column(first) | Leaf::Linear(first) | Leaf::Observed(first) => {
                    row[first + element]
                }
                Leaf::Total { term, .. } => totals[term],
                Leaf::Count(term) => count(term),
                Leaf::Counted => 1.0,
                _ => f64::NAN,
            })[0]
        };
        let mut totals = Vec::new();
        for term in &objective.terms {
            totals.push(rows.iter().map(|row| evaluate(term.value, &totals, row)).sum());
        }
        Some(evaluate(objective.value, &totals, &[]))
    }
}
