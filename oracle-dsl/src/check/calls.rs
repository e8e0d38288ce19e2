//! Calls: of the user's functions, which are expanded in place, of built-in ones, and of `diff`.

use oracle_grammar::{Argument, Call, Expr, ExprKind, Formal, Function, Span, Word};

use super::names::Declaration;
use super::{Checker, Result, Scope, builtins, fault};
use crate::Diagnostic;
use crate::diagnostic::plural;
use crate::differentiate::tangents;
use crate::graph::{Id, Leaf, Op, Reads};

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, call: &'a Call, span: Span, scope: &Scope<'a>) -> Result<Id> {
        let declaration = self.check_call(call, span, scope)?;
        let (callee, name) = (&call.callee, call.callee.text.as_str());
        let given: Vec<&'a Expr> = call.arguments.iter().map(|argument| &argument.value).collect();
        if declaration.is_none() && builtins::find(name).is_none() {
            return match name {
                "diff" => self.diff(given[0], &call.arguments[1], scope),
                "lag" => self.lag(given[0], given[1], scope),
                "first" => self.named_output(name, given[0]).map(|(_, output)| self.first(output)),
                "observed" => self.measured(name, given[0]).map(|measured| measured.observed),
                "sum" | "mean" => self.aggregate(call, span, scope),
                "evidence" => self.evidence(given[0]),
                "l1" | "l2" => self.penalty(name, given[0], scope),
                _ => self.error_term(name, &given, scope),
            };
        }
        let arguments =
            given.iter().map(|expr| self.expression(expr, scope)).collect::<Result<Vec<_>>>()?;
        match (declaration, builtins::find(name)) {
            (Some(Declaration::Fn(function) | Declaration::Kernel(function)), _) => {
                self.expand(callee, function, arguments)
            }
            (Some(Declaration::Learn(function)), _) => self.learned(callee, function, &arguments),
            (_, builtin) => {
                self.same_width(&arguments, span)?;
                let value =
                    (builtin.expect("the callee is known").expand)(&mut self.graph, &arguments);
                Ok(if name == "sign" { self.unless_rootless(value, arguments[0]) } else { value })
            }
        }
    }

    /// Checks all of a call but its arguments' values. Returns the user's function, if it is one.
    fn check_call(
        &self,
        call: &'a Call,
        span: Span,
        scope: &Scope<'a>,
    ) -> Result<Option<Declaration<'a>>> {
        let (callee, name) = (&call.callee, call.callee.text.as_str());
        let declared = self.declared.get(name).copied();
        let special = builtins::SPECIAL.iter().find(|(special, _)| *special == name);
        let built_in =
            builtins::find(name).map(|builtin| builtin.arity).or(special.map(|&(_, arity)| arity));
        let function = declared.filter(|(_, it)| it.is_function());
        // A variable is never called, so in a call its name still means the built-in function.
        let arity = match (function, built_in) {
            (
                Some((_, Declaration::Fn(it) | Declaration::Learn(it) | Declaration::Kernel(it))),
                _,
            ) => it.formals.len(),
            (_, Some(arity)) => arity,
            _ if declared.is_some() || scope.iter().any(|(bound, _)| *bound == name) => {
                return Err(Diagnostic::new(callee.span, format!("`{name}` is not a function"))
                    .help(format!(
                        "a product is written `{name} * (...)`, and an element `{name}[0]`"
                    )));
            }
            _ => return Err(self.unknown_function(callee)),
        };
        if call.arguments.len() != arity {
            let message = format!(
                "`{name}` takes {}, not {}",
                plural(arity, "argument"),
                call.arguments.len()
            );
            let wrong = Diagnostic::new(span, message);
            return Err(function
                .map_or(wrong.clone(), |(word, _)| wrong.related(word.span, "declared here")));
        }
        let may_be_named = |place| function.is_none() && name == "diff" && place == 1;
        for (place, argument) in call.arguments.iter().enumerate() {
            if let Some(label) = argument.label.as_ref().filter(|_| !may_be_named(place)) {
                return fault(
                    label.span,
                    format!("`{name}` takes its arguments in order, not by name"),
                );
            }
        }
        if let Some(range) = call.ranges.first().filter(|_| function.is_some() || name != "mean") {
            return fault(range.name.span, "only `mean` ranges over a box");
        }
        Ok(function.map(|(_, declaration)| declaration))
    }

    pub(super) fn unknown_function(&self, callee: &Word) -> Diagnostic {
        let name = callee.text.as_str();
        let unknown = Diagnostic::new(callee.span, format!("there is no function `{name}`"));
        match name {
            "ln" => unknown.help("the natural logarithm is `log`"),
            "pow" => unknown.help("a power is written `a^b`"),
            "der" | "next" | "jump" => unknown.help("to use this value twice, name it with `let`"),
            _ => {
                let built_in = builtins::names().map(|name| -> &'a str { name });
                unknown.suggest(name, self.names(Declaration::is_function).chain(built_in))
            }
        }
    }

    pub(super) fn expand(
        &mut self,
        callee: &'a Word,
        function: &'a Function,
        arguments: Vec<Id>,
    ) -> Result<Id> {
        let key = (function.name.text.as_str(), arguments);
        if let Some(&value) = self.expansions.get(&key) {
            return Ok(value);
        }
        let names = function.formals.iter().map(|formal| formal.name.text.as_str());
        let scope: Vec<_> = names.zip(key.1.iter().copied()).collect();
        let value = self.within(callee, |checker| checker.expression(&function.body, &scope))?;
        self.expansions.insert(key, value);
        Ok(value)
    }

    /// Checks what does not depend on a call, so that a function that nothing calls is checked too.
    pub(super) fn check_function(&mut self, declaration: Declaration<'a>) -> Result<()> {
        let (Declaration::Fn(function)
        | Declaration::Learn(function)
        | Declaration::Kernel(function)) = declaration
        else {
            return Ok(());
        };
        distinct(&function.formals)?;
        match declaration {
            Declaration::Learn(_) if super::process::written(function).is_some() => {
                return self.check_process(function);
            }
            Declaration::Learn(_) => return self.architecture(function).map(drop),
            Declaration::Kernel(_) if function.formals.len() != 2 => {
                return fault(
                    function.name.span,
                    "a kernel takes two points, as in `kernel mine(a, b) = ...;`",
                );
            }
            _ => {}
        }
        if let Some(range) = function.formals.iter().find_map(|formal| formal.range.as_ref()) {
            return fault(range.span, "only the arguments of a `learn` have ranges");
        }
        let unused = self.graph.number(0.0);
        let mut scope =
            function.formals.iter().map(|formal| (formal.name.text.as_str(), unused)).collect();
        self.check_names(&function.body, &mut scope, unused)
    }

    fn check_names(
        &self,
        expr: &'a Expr,
        scope: &mut Vec<(&'a str, Id)>,
        unused: Id,
    ) -> Result<()> {
        let children: Vec<&Expr> = match &expr.kind {
            ExprKind::Name(name) => {
                let text = name.text.as_str();
                let known = scope.iter().any(|(bound, _)| *bound == text)
                    || self.declared.contains_key(text);
                return if known || ["pi", "inf"].contains(&text) {
                    Ok(())
                } else {
                    Err(self.undeclared(name, scope))
                };
            }
            ExprKind::Call(call) => {
                self.check_call(call, expr.span, scope)?;
                let labels = call.arguments.iter().filter_map(|argument| argument.label.as_ref());
                let bound = labels.chain(call.ranges.iter().map(|range| &range.name));
                scope.extend(bound.map(|name| (name.text.as_str(), unused)));
                call.arguments.iter().map(|argument| &argument.value).collect()
            }
            ExprKind::Number(_) | ExprKind::Text(_) => Vec::new(),
            ExprKind::Negate(inner) | ExprKind::Not(inner) => vec![inner],
            ExprKind::Infix(_, a, b) | ExprKind::Index(a, b) => vec![a, b],
            ExprKind::Vector(items) | ExprKind::Tuple(items) => items.iter().collect(),
            ExprKind::If(branches, last) => {
                branches.iter().flat_map(|(a, b)| [a, b]).chain([&**last]).collect()
            }
        };
        children.into_iter().try_for_each(|child| self.check_names(child, scope, unused))
    }

    /// `diff(expr, x)`, `diff(expr, x[i])` or `diff(expr, x = point)`.
    fn diff(&mut self, expr: &'a Expr, by: &'a Argument, scope: &Scope<'a>) -> Result<Id> {
        let (name, index) = match (&by.label, &by.value.kind) {
            (Some(name), _) | (None, ExprKind::Name(name)) => (name, None),
            (None, ExprKind::Index(vector, index)) => match &vector.kind {
                ExprKind::Name(name) => (name, Some(self.index(vector, index, scope)?.1)),
                _ => return fault(vector.span, "expected the name of a variable here"),
            },
            _ => return fault(by.value.span, "expected the name of a variable here"),
        };
        let is_bound = scope.iter().any(|(bound, _)| *bound == name.text);
        let point = match by.label {
            Some(_) => self.expression(&by.value, scope)?,
            None => self.lookup(name, scope)?,
        };
        // The model's own variables are leaves. Any other name is bound to a new one.
        let own = match self.declaration(&name.text).filter(|_| !is_bound) {
            Some(
                Declaration::Input(_)
                | Declaration::Time(_)
                | Declaration::State(_)
                | Declaration::Param(_)
                | Declaration::Unknown(_),
            ) => Some(self.value(name)?),
            _ if is_bound || by.label.is_some() => None,
            _ => {
                let message = format!(
                    "`{}` is not an input, a parameter, a state, an unknown or a bound variable",
                    name.text
                );
                return Err(Diagnostic::new(name.span, message)
                    .help("the derivative at a point is `diff(f(s), s = ...)`"));
            }
        };
        let width = self.graph.width(point);
        let variable = own.unwrap_or_else(|| self.graph.variable(width));
        if self.graph.width(variable) != width {
            return fault(
                by.value.span,
                format!("`{}` has {}", name.text, plural(self.graph.width(variable), "element")),
            );
        }
        let binding = own.is_none().then_some((name.text.as_str(), variable));
        let inner = [scope, binding.as_slice()].concat();
        let calls = self.calls.len();
        let value = self.expression(expr, &inner)?;
        if *self.graph.op(variable) == Op::Leaf(Leaf::Time) {
            self.forbid(value, expr.span, "what is differentiated by time", Reads::STATE)?;
        }
        self.forbid(value, expr.span, "what is differentiated", Reads::TOTAL)?;
        if self.reads_recurrent(value) {
            return fault(expr.span, "`diff` cannot pass through a recurrent network");
        }
        if self.graph.reads(value, Reads::POSTERIOR)
            && self.graph.reads(variable, Reads::PARAMETER | Reads::LOCAL)
        {
            return fault(
                expr.span,
                "`diff` by a parameter cannot pass through a Gaussian process",
            );
        }
        self.check_orders(value, expr.span)?;
        let by_unknown =
            own.is_some() && matches!(self.declaration(&name.text), Some(Declaration::Unknown(_)));
        if own.is_some() && !by_unknown && self.graph.reads(value, Reads::UNKNOWN) {
            return Err(Diagnostic::new(expr.span, "an equation cannot hold a derivative through an unknown")
.help("to hold the unknown fixed, write a `fn` and take its derivative at a point: `diff(g(s, T), s = x)`"));
        }
        if index.is_none() && width > 1 && self.graph.width(value) > 1 {
            return fault(
                name.span,
                format!(
                    "both this and what is differentiated are vectors: name an element, as in `{}[0]`",
                    name.text
                ),
            );
        }

        let mut slopes = Vec::new();
        for element in index.map_or(0..width, |index| index..index + 1) {
            let direction: Vec<Id> =
                (0..width).map(|i| self.graph.number(f64::from(i == element))).collect();
            let seeds = match by_unknown {
                true => self.alone(variable, element),
                false => vec![(variable, self.graph.concat(&direction))],
            };
            let zero = self.graph.numbers(0.0, self.graph.width(value));
            slopes.push(tangents(&mut self.graph, &[value], &seeds)[0].unwrap_or(zero));
            self.within_limit(expr.span)?;
        }
        let slope = self.graph.concat(&slopes);
        let slope = super::switches::with_steps_marked(&mut self.graph, slope, value);
        let pairs = match by_unknown {
            _ if variable == point => return Ok(slope),
            true => {
                self.graph.elements(variable).into_iter().zip(self.graph.elements(point)).collect()
            }
            false => vec![(variable, point)],
        };
        Ok(self.bind(slope, &pairs, calls))
    }

    /// Puts values in place of variables, also in the calls of learned functions from `since` on.
    pub(super) fn bind(&mut self, value: Id, values: &[(Id, Id)], since: usize) -> Id {
        for place in since..self.calls.len() {
            let call = self.calls[place];
            let bound = self.graph.substitute(&[call.arguments, call.result], values);
            if bound[0] != call.arguments {
                self.calls.push(super::network::Use {
                    arguments: bound[0],
                    result: bound[1],
                    ..call
                });
            }
        }
        self.graph.substitute(&[value], values)[0]
    }
}

pub fn distinct(formals: &[Formal]) -> Result<()> {
    let mut seen = rustc_hash::FxHashSet::default();
    match formals.iter().find(|formal| !seen.insert(&formal.name.text)) {
        Some(Formal { name, .. }) => fault(name.span, format!("`{}` is named twice", name.text)),
        None => Ok(()),
    }
}
