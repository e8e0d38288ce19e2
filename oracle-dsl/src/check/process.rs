//! `gp(...)`: its declaration, and its value at some arguments.

use std::ops::Range;

use oracle_abi::{
    Argument, Ending, Hyper, Learned, LearnedKind, Method, Parameter, Process, Role, Start,
};
use oracle_grammar::{Call, Expr, ExprKind, Function, Span, Word};

use super::kernels::Builder;
use super::network::Network;
use super::parameters::unbounded;
use super::{Checker, ProcessGraph, Result, Scope, fault};
use crate::diagnostic::listed;
use crate::graph::{Covariance, Id, Leaf, Mark, Op, Reads};
use crate::{Diagnostic, limits};

/// What the checker keeps of a process.
pub struct Draft<'a> {
    pub function: &'a Function,
    mean: Part<'a>,
    pub noise: Option<&'a Expr>,
    features: Vec<Id>,
    /// Its evidence, or its coefficients.
    pub supplied: Id,
    /// Where its `evidence` is asked for.
    pub asked: Option<Span>,
    /// The results of its stage on rows, once it has labels.
    pub rows: Vec<Id>,
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Written(&'a Expr),
    LeftOut(Id),
}

/// The call of `gp`, if that is what a function learns.
pub fn written(function: &Function) -> Option<&Call> {
    match &function.body.kind {
        ExprKind::Call(call) if call.callee.text == "gp" => Some(call),
        _ => None,
    }
}

/// The argument with each of these names. A call may have no others that are named.
pub fn by_name<'a>(call: &'a Call, names: &[&str]) -> Result<Vec<Option<&'a Expr>>> {
    let mut found = vec![None; names.len()];
    if let Some(range) = call.ranges.first() {
        return fault(range.name.span, "only `mean` ranges over a box");
    }
    for argument in &call.arguments {
        let Some(Word { text, span }) = &argument.label else { continue };
        let Some(place) = names.iter().position(|name| name == text) else {
            let unknown = Diagnostic::new(*span, format!("`{}` has no `{text}`", call.callee.text));
            let help = if names.is_empty() {
                "a kernel of your own reads `param`s".into()
            } else {
                format!("it takes {}", listed(names.iter()))
            };
            return Err(unknown.help(help).suggest(text, names.iter().copied()));
        };
        if found[place].replace(&argument.value).is_some() {
            return fault(*span, format!("`{text}` is given twice"));
        }
    }
    Ok(found)
}

fn kernel_of(call: &Call) -> Result<&Expr> {
    match call.arguments.iter().filter(|argument| argument.label.is_none()).collect::<Vec<_>>()[..]
    {
        [kernel] => Ok(&kernel.value),
        _ => Err(Diagnostic::new(call.callee.span, "`gp` takes one kernel, and all else by name")
            .help("as in `gp(se(), noise = 0.1)`")),
    }
}

const OPTIONS: [&str; 3] = ["mean", "noise", "inducing"];

impl<'a> Checker<'a> {
    /// Checks what does not depend on a call.
    pub(super) fn check_process(&self, function: &'a Function) -> Result<()> {
        let call = written(function).expect("it is a process");
        self.check_learned(function).and(kernel_of(call)).and(by_name(call, &OPTIONS)).map(drop)
    }

    /// Returns its place among the learned functions.
    pub(super) fn declare_process(
        &mut self,
        callee: &Word,
        function: &'a Function,
        call: &'a Call,
        arguments: Vec<Argument>,
    ) -> Result<usize> {
        self.check_process(function)?;
        let [mean, noise, inducing] = by_name(call, &OPTIONS)?[..] else {
            unreachable!("there are three")
        };
        let (name, arity) =
            (&function.name.text, arguments.iter().map(|argument| argument.width).sum::<usize>());
        if arity > limits::PROCESS_ARGUMENTS {
            return fault(
                callee.span,
                format!("a process takes at most {} numbers", limits::PROCESS_ARGUMENTS),
            );
        }
        let has_labels = !self.unlabelled.contains(&name.as_str());
        let inducing = match inducing {
            Some(count) => self.whole(count, &[], "`inducing`", [1, limits::INDUCING])?,
            None if has_labels => 0,
            None => (16 * arity).min(96),
        };
        if let Some(noise) = noise.filter(|_| inducing > 0 && has_labels)
            && matches!(noise.kind, ExprKind::Number(0.0))
        {
            return fault(
                noise.span,
                "a process with `inducing` points cannot interpolate, so its noise must be above 0",
            );
        }
        let constraints = self.constraints(function, &arguments)?;
        let construction = self.construction(&constraints, arity, 1);
        let (place, process, first) =
            (self.model.learned.len(), self.model.processes.len(), self.model.parameters.len());
        let (g, sizes) = (&mut self.graph, &mut self.sizes);
        let (point, centre) = (g.variable(arity), g.leaf(Leaf::Centre(sizes.centres), arity));
        let coefficient = g.leaf(Leaf::Centre(sizes.centres + arity), 1);
        g.covariances.push(Covariance { point, centre, coefficient, orders: Vec::new() });
        let supplied = g.leaf(
            Leaf::Supplied { offset: sizes.supplied, is_evidence: has_labels },
            if has_labels { 1 } else { inducing },
        );
        g.call(
            supplied,
            format!("{name}.{}", if has_labels { "evidence" } else { "coefficients" }),
        );
        let (supplied_at, method) =
            (sizes.supplied, if inducing > 0 { Method::Sparse } else { Method::Exact });
        sizes.supplied += g.width(supplied);
        sizes.centres += arity + 4;

        // A network in the kernel or the mean is declared on the way, and must come after this one.
        let (scales, points) =
            (self.take_scales(2 * (arity + 1)), self.take_scales(inducing * arity));
        self.model.processes.push(Process {
            learned: place,
            method,
            inducing,
            points,
            hypers: Vec::new(),
            needs: Vec::new(),
            bystanders: Vec::new(),
            interpolates: false,
            peaks_at_equals: true,
            supplied: supplied_at,
        });
        self.model.learned.push(Learned {
            name: name.clone(),
            arguments,
            width: 1,
            architecture: String::new(),
            parameters: first..first,
            scales,
            predicts: vec![None],
            calls: 0,
            drives_states: false,
            behind_equations: false,
            ending: Ending::Linear,
            kind: LearnedKind::Process(process),
            construction,
        });
        self.networks.push(Network {
            layers: Vec::new(),
            anchors: Vec::from_iter((!has_labels).then_some(supplied)),
            first_call: callee.span,
            constraints,
            constructed: None,
        });
        self.processes.push(Draft {
            function,
            mean: Part::LeftOut(supplied),
            noise,
            features: Vec::new(),
            supplied,
            asked: None,
            rows: Vec::new(),
        });

        let scopes = [point, centre].map(|vector| self.scope_of(process, vector));
        let embedded = scopes.clone().map(|scope| self.embedded(place, scope));
        let mut builder = Builder {
            process,
            scopes: [&embedded[0], &embedded[1]],
            features: Vec::new(),
            parts: Vec::new(),
            summand: 0,
        };
        let kernel = self.kernel(kernel_of(call)?, &mut builder, true);
        // Later uses of the process must find a kernel, even after a fault.
        self.graph.covariances[process]
            .orders
            .push(kernel.as_ref().map_or(coefficient, |&(kernel, _)| kernel));
        let (_, words) = kernel?;
        self.processes[process].features = builder.features;
        self.processes[process].mean = match mean {
            Some(expr) => {
                self.at_arguments(expr, &scopes[0], "the mean of a process", Reads::PARTICULAR)?;
                Part::Written(expr)
            }
            None => Part::LeftOut(self.left_out(
                process,
                "mean",
                1,
                (Role::Mean, 0..0, 0),
                callee.span,
            )?),
        };
        if !function.constraints.is_empty() {
            self.construct_process(process, &builder.parts)?;
        }
        let kernel = self.graph.covariances[process].orders[0];
        let own = self.graph.substitute(&[kernel], &[(point, centre)])[0];
        let peaks = self.tried(process, [kernel, own]).all(|[other, own]| {
            other.partial_cmp(&(own + 1e-9 * own.abs())).is_none_or(|order| order.is_le())
        });
        self.model.processes[process].peaks_at_equals = peaks;
        self.model.learned[place].architecture = format!("gp({words})");
        if !has_labels {
            let values = self.sizes.parameters;
            self.add_parameter(
                unbounded(format!("{name}.whitened"), vec![inducing], Start::Random(0.0), None),
                callee.span,
            )?;
            let hypers = self.model.processes[process]
                .hypers
                .iter()
                .map(|hyper| self.model.parameters[hyper.parameter].width());
            let prior = self.take_scales(1 + hypers.sum::<usize>());
            self.model.processes[process].method = Method::Unlabelled { values, prior };
        }
        Ok(place)
    }

    /// Declares a hyperparameter that starts from the data.
    pub(super) fn left_out(
        &mut self,
        process: usize,
        name: &str,
        width: usize,
        (role, features, summand): (Role, Range<usize>, usize),
        span: Span,
    ) -> Result<Id> {
        let name = format!("{}.{name}", self.processes[process].function.name.text);
        let free = unbounded(
            name,
            if width > 1 { vec![width] } else { Vec::new() },
            Start::FromData,
            None,
        );
        self.model.processes[process].hypers.push(Hyper {
            parameter: self.model.parameters.len(),
            role,
            features,
            summand,
        });
        self.add_parameter(
            if role == Role::Mean { free } else { Parameter { lower: 0.0, ..free } },
            span,
        )
    }

    /// Each of a process's formal arguments, as its part of a vector.
    pub(super) fn scope_of(&mut self, process: usize, vector: Id) -> Vec<(&'a str, Id)> {
        let (formals, mut offset) = (&self.processes[process].function.formals, 0);
        let widths = self.model.learned[self.model.processes[process].learned]
            .arguments
            .iter()
            .map(|argument| argument.width);
        let part = |width| {
            offset += width;
            self.graph.slice(vector, offset - width, width)
        };
        formals.iter().map(|formal| formal.name.text.as_str()).zip(widths.map(part)).collect()
    }

    /// One number, which is `what`.
    pub(super) fn at_arguments(
        &mut self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        what: &str,
        forbidden: Reads,
    ) -> Result<Id> {
        let value = self.expression(expr, scope)?;
        if self.graph.width(value) > 1 {
            return fault(expr.span, format!("{what} is one number, not a vector"));
        }
        self.forbid(value, expr.span, what, forbidden)
    }

    pub(super) fn prior_mean(&mut self, process: usize, arguments: Id) -> Result<Id> {
        if let Some(mean) = self.networks[self.model.processes[process].learned].constructed {
            return Ok(self
                .graph
                .substitute(&[mean], &[(self.graph.covariances[process].point, arguments)])[0]);
        }
        match self.processes[process].mean {
            Part::LeftOut(mean) => Ok(mean),
            Part::Written(expr) => {
                let scope = self.scope_of(process, arguments);
                self.at_arguments(expr, &scope, "the mean of a process", Reads::NONE)
            }
        }
    }

    pub(super) fn apply_process(&mut self, process: usize, arguments: &[Id]) -> Result<Id> {
        let (g, described) = (&mut self.graph, &self.model.processes[process]);
        let (place, has_labels, joined) =
            (described.learned, described.has_labels(), g.concat(arguments));
        let mean = self.prior_mean(process, joined)?;
        let (tame, taint) = self.guarded(arguments);
        let point = self.graph.concat(&tame);
        let sum = if has_labels {
            self.graph.expansion(process, 0, point)
        } else {
            self.over_inducing_points(process, point)
        };
        let value = self.graph.add(mean, sum);
        let (value, is_scaled) = (
            self.within_range(place, value),
            !has_labels || self.model.learned[place].construction.is_some(),
        );
        let value = if is_scaled { self.in_units(place, value) } else { value };
        let result = self.graph.add(value, taint);
        Ok(self.graph.call(result, &self.model.learned[place].name))
    }

    /// The same sum as an expansion's, over centres whose number is known.
    fn over_inducing_points(&mut self, process: usize, point: Id) -> Id {
        let (g, Process { inducing, points, .. }) =
            (&mut self.graph, &self.model.processes[process]);
        let (kernel, centre) = (g.covariance(process, 0, point), g.covariances[process].centre);
        let numbers = g.elements(centre);
        let axes: Vec<Id> = (0..numbers.len())
            .map(|axis| g.leaf(Leaf::Scale(points + axis * inducing), *inducing))
            .collect();
        let varies = |id| g.reads(id, Reads::CENTRE);
        let nodes = g.reachable(&[kernel], |id| !varies(id) || numbers.contains(&id));
        let is_scalar = |&id: &Id| {
            !varies(id) || g.width(id) == 1 && !matches!(g.op(id), Op::Affine(_) | Op::Outer(_))
        };
        let values = if nodes.iter().all(is_scalar) {
            g.substitute(&[kernel], &numbers.into_iter().zip(axes).collect::<Vec<_>>())[0]
        } else {
            let mut copies = Vec::new();
            for at in 0..*inducing {
                let own: Vec<Id> = axes.iter().map(|&axis| g.element(axis, at)).collect();
                let own = g.concat(&own);
                copies.extend(g.substitute(&[kernel], &[(centre, own)]));
            }
            g.concat(&copies)
        };
        let products = g.multiply(self.processes[process].supplied, values);
        let sum = g.total(products);
        g.mark(Mark::Finite, sum)
    }

    /// Refuses a further derivative of `value` if its processes have too many of those.
    pub(super) fn check_orders(&self, value: Id, span: Span) -> Result<()> {
        let g = &self.graph;
        let count = |id| match *g.op(id) {
            Op::Expansion { arguments, .. } => g.width(id) * g.width(arguments).pow(2),
            _ => 0,
        };
        match g
            .reachable(&[value], |id| !g.reads(id, Reads::POSTERIOR))
            .into_iter()
            .all(|id| count(id) <= limits::PROCESS_DERIVATIVES)
        {
            true => Ok(()),
            false => {
                fault(span, "this process has too many arguments for a derivative of this order")
            }
        }
    }

    pub(super) fn process_graphs(&mut self) -> Result<Vec<ProcessGraph>> {
        let (mut graphs, mut alone) = (Vec::new(), Vec::new());
        for place in 0..self.processes.len() {
            let fixed = self
                .graph
                .leaf(Leaf::Coordinate(0), self.graph.width(self.graph.covariances[place].point));
            let parts = [self.prior_mean(place, fixed)?, self.graph.expansion(place, 0, fixed)];
            let latent = self.graph.sum(parts);
            alone.push(self.within_range(self.model.processes[place].learned, latent));
        }
        for (place, (draft, described)) in
            self.processes.iter().zip(&mut self.model.processes).enumerate()
        {
            described.supplied += self.sizes.parameters;
            let g = &mut self.graph;
            let (variable, arity) =
                (g.covariances[place].point, g.width(g.covariances[place].point));
            let fixed = g.leaf(Leaf::Coordinate(0), arity);
            let moves =
                draft.rows.last().is_some_and(|&arguments| g.reads(arguments, Reads::ACTIVE));
            let point = if moves { g.leaf(Leaf::State(0), arity) } else { fixed };
            let pairs = g.covariance(place, 0, point);
            graphs.push(ProcessGraph {
                rows: draft.rows.clone(),
                pairs: g.mark(Mark::Finite, pairs),
                features: g.substitute(&draft.features, &[(variable, fixed)]),
                alone: alone[place],
            });
        }
        Ok(graphs)
    }
}
