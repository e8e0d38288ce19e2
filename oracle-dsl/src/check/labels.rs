//! Where each process gets its labels, and what it adds to the objective.

use oracle_abi::Transcendental::Log;
use oracle_abi::{LearnedKind, Likelihood, Method, Role};
use oracle_grammar::{Expr, ExprKind, Span};

use super::dynamics::Changes;
use super::names::Declaration;
use super::network::Use;
use super::{Checker, Result, fault, process};
use crate::Diagnostic;
use crate::graph::{Id, Leaf, Reads};

/// Without labels, nothing else holds a hyperparameter: its logarithm has this deviation around its start.
const HYPER_DEVIATION: f64 = 0.5;

/// A classifier's learned mean stays within this. Where classes separate, Laplace's approximation would
/// otherwise drive it, and the scale with it, into the hundreds.
const MOST_LOGIT: f64 = 7.0;

impl<'a> Checker<'a> {
    pub(super) fn evidence(&mut self, expr: &'a Expr) -> Result<Id> {
        let ExprKind::Name(name) = &expr.kind else {
            return fault(expr.span, "`evidence` takes the name of a Gaussian process");
        };
        if !matches!(self.declaration(&name.text), Some(Declaration::Learn(function)) if process::written(function).is_some())
        {
            return fault(
                name.span,
                format!("`evidence` takes a Gaussian process, and `{}` is none", name.text),
            );
        }
        for output in self.output_statements() {
            self.lookup(&output.name, &[])?;
        }
        let Some(LearnedKind::Process(process)) =
            self.network_place(&name.text).map(|place| self.model.learned[place].kind)
        else {
            return fault(
                name.span,
                format!("no output depends on `{}`, so it has no labels", name.text),
            );
        };
        self.processes[process].asked = Some(name.span);
        Ok(self.processes[process].supplied)
    }

    /// Finds each process's labels, or notes that it has none. Returns what they add to the objective,
    /// beyond the parts that are `written`.
    pub(super) fn label_processes(
        &mut self,
        changes: Option<&Changes>,
        written: Option<&[Id]>,
    ) -> Result<Vec<Id>> {
        let mut trained: Vec<Id> = changes.into_iter().flat_map(Changes::all).collect();
        trained.extend(
            self.terms.iter().map(|term| term.value).chain(written.into_iter().flatten().copied()),
        );
        trained.extend(self.sequences.iter().flat_map(|sequence| &sequence.arguments));
        let mut parts = Vec::new();
        for process in 0..self.processes.len() {
            let (name, asked) =
                (&self.processes[process].function.name, self.processes[process].asked);
            if let Method::Unlabelled { values, prior } = self.model.processes[process].method {
                parts.push(self.prior(process, values, prior));
            } else if let Some(span) = asked {
                self.label(process, span, &trained)?;
            } else if written.is_none()
                && self.needs_no_other_term(process)?
                && self.label(process, name.span, &trained).is_ok()
            {
                parts.push(self.graph.negate(self.processes[process].supplied));
            } else {
                self.unlabelled.push(&name.text);
            }
        }
        if self.model.processes.iter().any(|process| process.has_labels()) {
            self.likelihood.get_or_insert(Likelihood { term: None });
        }
        Ok(parts)
    }

    /// Whether the outputs that depend on a process hold nothing else to learn.
    fn needs_no_other_term(&mut self, process: usize) -> Result<bool> {
        let place = self.model.processes[process].learned;
        let mut outputs = self
            .output_statements()
            .map(|output| self.lookup(&output.name, &[]))
            .collect::<Result<Vec<_>>>()?;
        outputs.retain(|&output| self.reads_function(&[output], place));
        let g = &self.graph;
        let own = self.calls.iter().filter(|call| call.function == place).map(|call| call.result);
        let own: Vec<Id> = own.chain([g.covariances[process].orders[0]]).collect();
        let own = g.leaves(&own, Reads::ACTIVE);
        Ok(g.leaves(&outputs, Reads::ACTIVE).iter().all(|leaf| own.contains(leaf)))
    }

    fn label(&mut self, process: usize, span: Span, trained: &[Id]) -> Result<()> {
        let (place, name) =
            (self.model.processes[process].learned, &self.processes[process].function.name.text);
        let without =
            format!("without `evidence({name})`, the process is fitted to the outputs' errors");
        let lacks = |why: String| Diagnostic::new(span, why).help(without.clone());
        if self.reads_function(trained, place) {
            return Err(lacks(format!(
                "`{name}` has an evidence, so its value can stand in outputs alone, and in no `der` or other term"
            )));
        }
        let unfit = Reads::STATE | Reads::POSTERIOR | Reads::FIT | Reads::COORDINATE;
        let mut calls = self.calls.clone();
        calls.retain(|call| {
            call.function == place
                && self.graph.reads(call.arguments, Reads::ROW)
                && !self.graph.reads(call.arguments, unfit)
        });
        let Some((Use { arguments, .. }, label, is_class)) = calls.into_iter().find_map(|call| {
            let (label, is_class) = self.label_of(call, name, span)?;
            Some((call, label, is_class))
        }) else {
            return Err(lacks(format!(
                "`{name}` has no labels: the measured outputs do not determine it through equations that are free of parameters and states"
            )));
        };
        let is_sparse = self.model.processes[process].method == Method::Sparse;
        if is_class && is_sparse {
            return Err(lacks("a classifier with `inducing` points has no evidence".into()));
        }
        let scope = self.scope_of(process, arguments);
        let noise = match (self.processes[process].noise, is_class) {
            (Some(noise), true) => {
                return fault(noise.span, "the logit of a classifier has no noise");
            }
            (None, true) => self.graph.number(0.0),
            (Some(noise), false) => self.at_arguments(noise, &scope, "the noise", unfit)?,
            (None, false) => self.left_out(process, "noise", 1, (Role::Noise, 0..0, 0), span)?,
        };
        let (mean, label) =
            (self.prior_mean(process, arguments)?, self.before_range(place, label, is_class)?);
        let g = &mut self.graph;
        let (kernel, centre) = (g.covariance(process, 0, arguments), g.covariances[process].centre);
        let own = if is_sparse {
            g.substitute(&[kernel], &[(centre, arguments)])[0]
        } else {
            g.number(0.0)
        };
        self.processes[process].rows = vec![mean, label, g.square(noise), own, arguments];
        let (needs, interpolates) =
            (self.measurements(label), self.graph.is_zero(noise) && !is_class);
        let described = &mut self.model.processes[process];
        (described.needs, described.interpolates) = (needs, interpolates);
        if is_class {
            described.method = Method::Classifier;
            for hyper in described.hypers.iter().filter(|hyper| hyper.role == Role::Mean) {
                let mean = &mut self.model.parameters[hyper.parameter];
                (mean.lower, mean.upper) = (-MOST_LOGIT, MOST_LOGIT);
            }
        }
        Ok(())
    }

    /// The measured value of a call, and whether that is a class.
    fn label_of(&mut self, call: Use, name: &str, span: Span) -> Option<(Id, bool)> {
        for output in self.output_statements() {
            let (place, value) = (self.output(output).ok()?, self.lookup(&output.name, &[]).ok()?);
            let Some(element) =
                self.graph.elements(value).into_iter().position(|own| own == call.result)
            else {
                continue;
            };
            let observed = self.observed(place);
            match output.class {
                true if self.graph.width(value) == 1 => {
                    return Some((self.graph.element(observed, 1), true));
                }
                true => {}
                false => return Some((self.graph.element(observed, element), false)),
            }
        }
        Some((self.invert(call.result, name, span).ok()?, false))
    }

    /// The squares of the whitened values and of the hyperparameters' changes, with their weight.
    fn prior(&mut self, process: usize, values: usize, prior: usize) -> Id {
        let (g, described) = (&mut self.graph, &self.model.processes[process]);
        let mut deviations = vec![g.leaf(Leaf::Parameter(values), described.inducing)];
        let mut next = prior + 1;
        for hyper in &described.hypers {
            let parameter = &self.model.parameters[hyper.parameter];
            let [value, start] = [Leaf::Parameter(parameter.offset), Leaf::Scale(next)]
                .map(|leaf| g.leaf(leaf, parameter.width()));
            next += parameter.width();
            let ratio = g.divide(value, start);
            let log = g.apply(Log, ratio);
            deviations
                .extend((hyper.role != Role::Mean).then(|| g.scale(HYPER_DEVIATION.recip(), log)));
        }
        let root = g.leaf(Leaf::Scale(prior), 1);
        let weighted: Vec<Id> =
            deviations.into_iter().map(|deviation| g.multiply(root, deviation)).collect();
        let squares: Vec<Id> =
            weighted.into_iter().map(|weighted| self.size(false, weighted)).collect();
        self.graph.sum(squares)
    }
}
