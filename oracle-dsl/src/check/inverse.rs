//! `observed(v)` of an inner variable: the value that the measured outputs imply.
//!
//! Every named quantity that training moves becomes an unknown, and its definition an equation. Those
//! that read no parameter are solved with the outputs set to their measurements.

use oracle_grammar::{Expr, ExprKind, Span, Word};
use rustc_hash::FxHashMap;

use super::equations::{Sought, UNBOUNDED, element_names};
use super::names::Declaration;
use super::{Checker, Result, fault};
use crate::Diagnostic;
use crate::graph::{Id, Reads};

/// A variable that has measurements.
pub struct Measured<'a> {
    pub name: &'a Word,
    /// Its place, unless it is an inner variable.
    pub output: Option<usize>,
    pub observed: Id,
}

/// A node that becomes an unknown.
struct Cut {
    value: Id,
    name: String,
    /// Whether its own operands give it an equation.
    is_defined: bool,
}

impl<'a> Checker<'a> {
    /// What the argument of `function` names.
    pub(super) fn measured(&mut self, function: &str, expr: &'a Expr) -> Result<Measured<'a>> {
        if let ExprKind::Name(name) = &expr.kind
            && self.output_statement(&name.text).is_none()
            && let Some(Declaration::Let(_) | Declaration::Unknown(_) | Declaration::State(_)) =
                self.declaration(&name.text)
        {
            let value = self.value(name)?;
            return Ok(Measured {
                name,
                output: None,
                observed: self.invert(value, &name.text, name.span)?,
            });
        }
        let (name, output) = self.named_output(function, expr)?;
        Ok(Measured { name, output: Some(output), observed: self.observed(output) })
    }

    pub(super) fn invert(&mut self, value: Id, name: &str, span: Span) -> Result<Id> {
        if let Some(&(.., observed)) =
            self.algebra.inverted.iter().find(|(_, own, _)| *own == value)
        {
            return Ok(observed);
        }
        if !self.algebra.is_solved {
            return fault(
                span,
                format!("`{name}` is no output, so an equation cannot hold its `observed`"),
            );
        }
        let undetermined = || {
            Diagnostic::new(span, format!("the measured outputs do not determine `{name}` through equations that are free of parameters"))
                .help(format!("compare an output instead or, if the data measures it, add `output {name};`"))
        };
        if !self.graph.reads(value, Reads::ACTIVE) {
            return Err(undetermined());
        }
        let mut outputs = Vec::new();
        for output in self.output_statements().filter(|output| !output.class) {
            let place = self.output(output)?;
            outputs.push((self.lookup(&output.name, &[])?, self.observed(place)));
        }

        let mut all: Vec<Id> = outputs.iter().map(|&(output, _)| output).collect();
        all.extend(self.algebra.residuals.iter().chain([&value]));
        let cuts = self.cuts(&all, value, name);
        let (sought, leaves) = self.cut_unknowns(&cuts, span);
        let g = &mut self.graph;
        // One pass gives each node in terms of the leaves before it.
        let mut residuals = Vec::new();
        let mut all = g.rewrite(&all, |g, old, new| match leaves.get(&old) {
            Some(&(leaf, is_defined)) => {
                residuals.extend(is_defined.then(|| g.subtract(leaf, new)));
                leaf
            }
            None => new,
        });
        let target = all.pop().expect("it was added last");
        residuals.extend(all.split_off(outputs.len()));
        residuals.extend(
            all.into_iter()
                .zip(outputs)
                .map(|(output, (_, observed))| g.subtract(output, observed)),
        );
        let mut residuals: Vec<Id> =
            residuals.into_iter().flat_map(|residual| g.elements(residual)).collect();
        residuals.retain(|&residual| {
            !g.reads(residual, Reads::ACTIVE | Reads::SCALE | Reads::TOTAL | Reads::VARIABLE)
        });

        let structure = self.structure(&sought, &residuals);
        let own = self.graph.elements(target);
        let wanted = (0..sought.len()).filter(|&place| own.contains(&sought[place].leaf));
        if !wanted.clone().all(|place| structure.determines(place)) {
            return Err(undetermined());
        }
        let values = self.solve_blocks(&structure, &sought, &residuals, wanted)?;
        let observed = self.graph.substitute(&[target], &values)[0];
        if !self.graph.reads(observed, Reads::OBSERVED) {
            return Err(undetermined());
        }
        self.algebra.inverted.push((name.to_owned(), value, observed));
        Ok(self.graph.call(observed, format!("observed_{name}")))
    }

    /// The nodes behind `roots` that become unknowns, in order.
    fn cuts(&self, roots: &[Id], target: Id, name: &str) -> Vec<Cut> {
        let (g, mut cuts) = (&self.graph, Vec::new());
        let mut add = |value, name: &str, is_defined| {
            cuts.push(Cut { value, name: name.to_owned(), is_defined })
        };
        self.algebra.solved.iter().for_each(|unknown| add(unknown.leaf, &unknown.name, false));
        let mut named: Vec<(&str, Id)> = self
            .values
            .iter()
            .filter_map(|(&name, value)| Some((name, *value.as_ref().ok()?)))
            .collect();
        named.sort_unstable();
        for (name, value) in named.into_iter().filter(|&(_, value)| g.reads(value, Reads::ROW)) {
            add(value, name, true);
        }
        add(target, name, true);
        self.calls
            .iter()
            .for_each(|call| add(call.result, &self.model.learned[call.function].name, false));
        let behind = g.reachable(roots, |id| !g.reads(id, Reads::ACTIVE));
        cuts.retain(|cut| {
            g.reads(cut.value, Reads::ACTIVE) && behind.binary_search(&cut.value).is_ok()
        });
        cuts.sort_by_key(|cut| cut.value);
        cuts.dedup_by_key(|cut| cut.value);
        cuts
    }

    /// An unknown for each number of the cuts. Also returns each cut's leaves, and whether it is defined.
    fn cut_unknowns(
        &mut self,
        cuts: &[Cut],
        span: Span,
    ) -> (Vec<Sought>, FxHashMap<Id, (Id, bool)>) {
        let (mut sought, mut leaves, one) =
            (Vec::new(), FxHashMap::default(), self.graph.number(1.0));
        for Cut { value, name, is_defined } in cuts {
            let declared = self.algebra.solved.iter().find(|unknown| unknown.leaf == *value);
            let state = self.state_offset(*value).map(|at| &self.model.states[at]);
            let guess = declared
                .map(|it| it.guess)
                .filter(|&guess| !self.graph.reads(guess, Reads::ACTIVE));
            let (guess, bounds) = (
                guess.unwrap_or(one),
                declared
                    .map(|it| it.bounds)
                    .or(state.map(|it| [it.lower, it.upper]))
                    .unwrap_or(UNBOUNDED),
            );
            let (width, mut own) = (self.graph.width(*value), Vec::new());
            for name in element_names(name, (width > 1).then_some(width)) {
                let leaf = self.unknown_leaf();
                sought.push(Sought {
                    name: format!("observed({name})"),
                    leaf,
                    guess,
                    bounds,
                    span,
                });
                own.push(leaf);
            }
            leaves.insert(*value, (self.graph.concat(&own), *is_defined));
        }
        (sought, leaves)
    }
}
