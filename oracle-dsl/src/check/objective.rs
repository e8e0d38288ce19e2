//! The objective: `minimize`, its error terms, and what stands in for it.

use std::f64::consts::TAU;

use oracle_abi::Transcendental::{Exp, Log, LogGamma, Softplus};
use oracle_abi::{Likelihood, Points};
use oracle_grammar::{Expr, Statement};

use super::dynamics::Changes;
use super::inverse::Measured;
use super::names::Declaration;
use super::{Checker, Result, Scope, builtins, fault, process};
use crate::Diagnostic;
use crate::graph::{Binary, Graph, Id, Leaf, Mark, Reads, Unary};

impl<'a> Checker<'a> {
    pub(super) fn objective(&mut self, changes: Option<&Changes>) -> Id {
        let written = self.statements.iter().filter_map(|statement| match statement {
            Statement::Minimize(expr) => Some(expr),
            _ => None,
        });
        let written: Vec<&Expr> = written.collect();
        let mut parts: Vec<Id> = written
            .iter()
            .filter_map(|expr| self.attempt(|checker| checker.minimize(expr)))
            .collect();
        for require in self.requires() {
            parts.extend(self.attempt(|checker| checker.require(require)));
        }
        if self.faults.is_empty() {
            let own = self.attempt(|checker| {
                checker.label_processes(changes, (!written.is_empty()).then_some(&parts[..]))
            });
            parts.extend(own.into_iter().flatten());
        }
        if written.is_empty() && self.faults.is_empty() {
            parts.extend(self.attempt(Self::default_objective).into_iter().flatten());
        }
        // An evidence beside a mean of squares is no likelihood.
        let is_measured = |term: &super::Term| term.description.is_measured();
        self.likelihood
            .take_if(|likelihood| likelihood.term.is_none() && self.terms.iter().any(is_measured));
        let sum = self.graph.sum(parts);
        self.attempt(|checker| checker.with_weights(sum)).unwrap_or(sum)
    }

    fn minimize(&mut self, expr: &'a Expr) -> Result<Id> {
        let value = self.expression(expr, &[])?;
        if self.graph.reads(value, Reads::ROW) {
            return Err(Diagnostic::new(
                expr.span,
                "this has a value in each row, and the objective is one number",
            )
            .help("put it inside `sum(...)` or `mean(...)`, or use a term such as `mse(y)`"));
        }
        if self.graph.reads(value, Reads::LOCAL) {
            return Err(Diagnostic::new(
                expr.span,
                "this has a value for each group, and the objective is one number",
            )
            .help("`l1(...)` and `l2(...)` sum over the groups"));
        }
        if self.graph.width(value) > 1 {
            return Err(Diagnostic::new(
                expr.span,
                "this is a vector, and the objective is one number",
            )
            .help("`total(...)` adds up its elements"));
        }
        Ok(value)
    }

    /// Puts the weights of learned functions into the penalties that stood in for them.
    fn with_weights(&mut self, objective: Id) -> Result<Id> {
        let mut penalties = Vec::new();
        for (stand_in, absolute, name) in std::mem::take(&mut self.penalised) {
            let Some(Declaration::Learn(function)) = self.declaration(&name.text) else {
                unreachable!("it was checked")
            };
            if process::written(function).is_some() {
                return fault(
                    name.span,
                    format!(
                        "`{}` is a Gaussian process, whose prior takes the place of a penalty",
                        name.text
                    ),
                );
            }
            let place = self.network(name, function, &vec![1; function.formals.len()])?;
            let matrices: Vec<Id> = self.networks[place]
                .layers
                .iter()
                .flat_map(|layer| layer.matrices())
                .copied()
                .collect();
            let sizes: Vec<Id> =
                matrices.into_iter().map(|matrix| self.size(absolute, matrix)).collect();
            penalties.push((stand_in, self.graph.sum(sizes)));
        }
        Ok(self.graph.substitute(&[objective], &penalties)[0])
    }

    fn default_objective(&mut self) -> Result<Vec<Id>> {
        if self.model.outputs.is_empty() && self.requirements.is_empty() {
            return Err(Diagnostic::general(
                "the model has no `output` and no `minimize`, so there is nothing to fit",
            ));
        }
        let mut parts = Vec::new();
        for statement in self.output_statements() {
            let (output, y) = (self.output(statement)?, self.lookup(&statement.name, &[])?);
            if self.graph.reads(y, Reads::POSTERIOR) {
                let own = &self.model.outputs[output];
                let columns = own.observed..own.observed + own.observed_width();
                let is_label = self
                    .model
                    .processes
                    .iter()
                    .flat_map(|it| &it.needs)
                    .any(|column| columns.contains(column));
                let process = self
                    .model
                    .processes
                    .iter()
                    .position(|it| self.reads_function(&[y], it.learned));
                process
                    .into_iter()
                    .filter(|_| !is_label)
                    .for_each(|process| self.model.processes[process].bystanders.push(output));
                continue;
            }
            parts.push(if statement.class {
                self.cross_entropy(output, y)
            } else {
                let observed = self.observed(output);
                let g = &mut self.graph;
                let (error, weight) = (
                    g.subtract(y, observed),
                    g.leaf(Leaf::Scale(self.model.outputs[output].scales), g.width(y)),
                );
                let square = g.square(error);
                let loss = g.multiply(weight, square);
                let term = self.by_cell(output, loss, &[]);
                self.mean(term)
            });
        }
        Ok(parts)
    }

    /// `mse(y)` and its kin.
    pub(super) fn error_term(
        &mut self,
        kind: &str,
        given: &[&'a Expr],
        scope: &Scope<'a>,
    ) -> Result<Id> {
        let Measured { name, output, observed } = self.measured(kind, given[0])?;
        let y = self.lookup(name, &[])?;
        match (output.filter(|&output| self.model.outputs[output].class), kind) {
            (Some(output), "cross_entropy") => return Ok(self.cross_entropy(output, y)),
            (Some(_), _) => {
                return fault(
                    name.span,
                    format!("`{0}` is a class, so its error is `cross_entropy({0})`", name.text),
                );
            }
            (None, "cross_entropy") => {
                return fault(name.span, "`cross_entropy` takes an `output class`");
            }
            (None, _) => {}
        }
        let extra = match given.get(1) {
            Some(expr) => {
                let extra = self.expression(expr, scope)?;
                if ![1, self.graph.width(y)].contains(&self.graph.width(extra)) {
                    return fault(
                        expr.span,
                        format!("this must be one number, or as wide as `{}`", name.text),
                    );
                }
                if self.graph.as_number(extra).is_some_and(|value| value <= 0.0 || value.is_nan()) {
                    return fault(expr.span, "this must be above 0");
                }
                if kind == "binomial" && self.graph.reads(extra, Reads::ACTIVE | Reads::TOTAL) {
                    return fault(
                        expr.span,
                        "the number of trials must be a constant or come from the data",
                    );
                }
                self.forbid(extra, expr.span, "a sum", Reads::VARIABLE)?
            }
            None => y,
        };
        let g = &mut self.graph;
        let error = g.subtract(y, observed);
        let loss = match kind {
            "sse" | "mse" => g.square(error),
            "mae" => g.unary(Unary::Abs, error),
            "huber" => huber(g, error, extra),
            "nll" => gaussian(g, error, extra),
            "poisson" => poisson(g, y, observed),
            _ => binomial(g, y, observed, extra),
        };
        let term = match output {
            Some(output) => self.by_cell(output, loss, &self.measurements(extra)),
            None => self.by_element(loss),
        };
        if matches!(kind, "nll" | "poisson" | "binomial") {
            self.likelihood.get_or_insert(Likelihood { term: Some(term) });
            let squares = information(&mut self.graph, kind, [y, error, extra]);
            self.terms[term].stand_in =
                self.graph.substitute(&[self.terms[term].value], &[(loss, squares)])[0];
        }
        Ok(if matches!(kind, "mse" | "mae") { self.mean(term) } else { self.total(term) })
    }

    /// The term that sums `loss` over an output's measured cells, where `others` are measured too.
    fn by_cell(&mut self, output: usize, loss: Id, others: &[usize]) -> usize {
        let (first, width) = (self.model.outputs[output].observed, self.graph.width(loss));
        let others: Vec<usize> = others
            .iter()
            .copied()
            .filter(|column| !(first..first + width).contains(column))
            .collect();
        let (observed, counted) = (self.observed(output), self.present(&others));
        let g = &mut self.graph;
        let measured = g.binary(Binary::Equal, observed, observed);
        let present = g.binary(Binary::And, counted, measured);
        let losses = g.mask(present, loss);
        let value = g.total(losses);
        let cells =
            (first..first + width).map(|column| [&[column], &others[..]].concat()).collect();
        self.term(Points::Rows, value, cells)
    }

    /// The term that sums each element of `loss` where all that it reads is measured.
    fn by_element(&mut self, loss: Id) -> usize {
        let (mut cells, mut parts) = (Vec::new(), Vec::new());
        for element in self.graph.elements(loss) {
            let needed = self.measurements(element);
            let present = self.present(&needed);
            parts.push(self.graph.mask(present, element));
            cells.push(needed);
        }
        let value = self.graph.sum(parts);
        self.term(Points::Rows, value, cells)
    }

    fn cross_entropy(&mut self, output: usize, logits: Id) -> Id {
        let (one_hot, first) = (self.observed(output), self.model.outputs[output].observed);
        let present = self.present(&[first]);
        let g = &mut self.graph;
        let one_hot = g.unary(Unary::Tame, one_hot);
        let loss = if g.width(logits) == 1 {
            let (earlier, later) = (g.element(one_hot, 0), g.element(one_hot, 1));
            let side = g.subtract(earlier, later);
            let margin = g.multiply(side, logits);
            g.apply(Softplus, margin)
        } else {
            let largest = g.elements(logits).into_iter().reduce(|a, b| g.binary(Binary::Max, a, b));
            let largest = g.mark(Mark::Fixed, largest.expect("a vector has elements"));
            let shifted = g.subtract(logits, largest);
            let odds = g.apply(Exp, shifted);
            let total = g.total(odds);
            let (log, right) = (g.apply(Log, total), builtins::dot(g, one_hot, shifted));
            g.subtract(log, right)
        };
        let value = g.mask(present, loss);
        let term = self.term(Points::Rows, value, vec![vec![first]]);
        self.likelihood.get_or_insert(Likelihood { term: Some(term) });
        self.mean(term)
    }
}

/// Squares whose Gauss-Newton matrix is a likelihood's Fisher information.
fn information(g: &mut Graph, kind: &str, operands: [Id; 3]) -> Id {
    g.algebra(|a| {
        let [y, error, extra] = operands.map(|id| a.of(id));
        let variance = match kind {
            "nll" => return (0.5 * (error / extra).square() + 0.5 * extra.apply(Log).square()).id,
            "poisson" => y,
            _ => y * (1.0 - y / extra),
        };
        (y * (0.5 / variance).sqrt().mark(Mark::Fixed)).square().id
    })
}

fn huber(g: &mut Graph, error: Id, delta: Id) -> Id {
    let (size, square, half) = (g.unary(Unary::Abs, error), g.square(error), g.scale(0.5, delta));
    let (within, excess) = (g.binary(Binary::LessEqual, size, delta), g.subtract(size, half));
    let (near, far) = (g.scale(0.5, square), g.multiply(delta, excess));
    g.select(within, near, far)
}

fn gaussian(g: &mut Graph, error: Id, deviation: Id) -> Id {
    let score = g.divide(error, deviation);
    let square = g.square(score);
    let parts = [g.scale(0.5, square), g.apply(Log, deviation), g.number(0.5 * TAU.ln())];
    g.sum(parts)
}

fn poisson(g: &mut Graph, mean: Id, count: Id) -> Id {
    let (evidence, orders) = (count_times_log(g, count, mean), log_factorial(g, count));
    let loss = g.subtract(mean, evidence);
    g.add(loss, orders)
}

fn binomial(g: &mut Graph, mean: Id, count: Id, trials: Id) -> Id {
    let (share, rest) = (g.divide(mean, trials), g.subtract(trials, count));
    let other_share = g.with_number(1.0, Binary::Subtract, share);
    let gains = [
        count_times_log(g, count, share),
        count_times_log(g, rest, other_share),
        log_factorial(g, trials),
    ];
    let losses = [log_factorial(g, count), log_factorial(g, rest)];
    let (gain, loss) = (g.sum(gains), g.sum(losses));
    g.subtract(loss, gain)
}

fn count_times_log(g: &mut Graph, count: Id, x: Id) -> Id {
    let log = g.apply(Log, x);
    g.absorb(count, log)
}

/// NaN for a negative count.
fn log_factorial(g: &mut Graph, count: Id) -> Id {
    let count = g.mark(Mark::Fixed, count);
    let (next, possible) =
        (g.with_number(1.0, Binary::Add, count), g.with_number(0.0, Binary::LessEqual, count));
    let (log, impossible) = (g.apply(LogGamma, next), g.number(f64::NAN));
    g.select(possible, log, impossible)
}
