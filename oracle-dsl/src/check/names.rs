//! What each name stands for.

use oracle_grammar as syntax;
use oracle_grammar::{Statement, Word};

use super::{Checker, Result, Scope, builtins, fault};
use crate::Diagnostic;
use crate::graph::Id;

#[derive(Clone, Copy)]
pub enum Declaration<'a> {
    Const(&'a syntax::Definition),
    Param(&'a syntax::Param),
    Input(&'a syntax::Input),
    Time(&'a syntax::Time),
    State(&'a syntax::Variable),
    Unknown(&'a syntax::Variable),
    Let(&'a syntax::Definition),
    /// An output with a value of its own.
    Output(&'a syntax::Output, &'a syntax::Expr),
    Fn(&'a syntax::Function),
    Learn(&'a syntax::Function),
    Kernel(&'a syntax::Function),
}

impl<'a> Declaration<'a> {
    fn of(statement: &'a Statement) -> Option<(&'a Word, Self)> {
        Some(match statement {
            Statement::Const(it) => (&it.name, Declaration::Const(it)),
            Statement::Param(it) => (&it.name, Declaration::Param(it)),
            Statement::Input(it) => (&it.name, Declaration::Input(it)),
            Statement::Time(it) => (&it.name, Declaration::Time(it)),
            Statement::State(it) => (&it.name, Declaration::State(it)),
            Statement::Unknown(it) => (&it.name, Declaration::Unknown(it)),
            Statement::Let(it) => (&it.name, Declaration::Let(it)),
            Statement::Output(it) => (&it.name, Declaration::Output(it, it.value.as_ref()?)),
            Statement::Fn(it) => (&it.name, Declaration::Fn(it)),
            Statement::Kernel(it) => (&it.name, Declaration::Kernel(it)),
            Statement::Learn(it) => (&it.name, Declaration::Learn(it)),
            _ => return None,
        })
    }

    pub fn is_function(self) -> bool {
        matches!(self, Declaration::Fn(_) | Declaration::Learn(_) | Declaration::Kernel(_))
    }
}

impl<'a> Checker<'a> {
    pub(super) fn declare(&mut self) {
        for statement in self.statements {
            self.attempt(|checker| checker.declare_one(statement));
        }
        for (name, value) in &self.options.set {
            self.attempt(|checker| match checker.declaration(name) {
                Some(Declaration::Const(_)) if !value.is_finite() => Err(Diagnostic::general(
                    format!("`{name}` can be set to a finite number, and not to {value}"),
                )),
                Some(Declaration::Const(_)) => Ok(()),
                Some(Declaration::Param(_)) => Err(Diagnostic::general(format!(
                    "`{name}` is a parameter, so it cannot be set"
                ))
                .help("give its start value with `--init`")),
                _ => Err(Diagnostic::general(format!("the model has no constant `{name}` to set"))
                    .suggest(name, checker.names(|it| matches!(it, Declaration::Const(_))))),
            });
        }
    }

    fn declare_one(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Model(name) => match self.model.name.replace(name.text.clone()) {
                Some(first) => fault(name.span, format!("the model is already named `{first}`")),
                None => Ok(()),
            },
            _ => {
                let Some((name, declaration)) = Declaration::of(statement) else { return Ok(()) };
                let Some((first, _)) = self.declared.insert(&name.text, (name, declaration)) else {
                    return Ok(());
                };
                let twice =
                    Diagnostic::new(name.span, format!("`{}` is declared twice", name.text));
                let twice = twice.related(first.span, "first declared here");
                Err(match declaration {
                    Declaration::Output(..) => {
                        twice.help(format!("to measure it as it is, write `output {};`", name.text))
                    }
                    _ => twice,
                })
            }
        }
    }

    /// Lowers what the rest refers to first, so that it is laid out in the order of the source.
    pub(super) fn lower_declarations(&mut self) {
        let all = || self.statements.iter().filter_map(Declaration::of);
        let is_leaf =
            |it: Declaration| !matches!(it, Declaration::Let(_) | Declaration::Output(..));
        let (leaves, rest): (Vec<_>, Vec<_>) =
            all().filter(|(_, it)| !it.is_function()).partition(|&(_, it)| is_leaf(it));
        let functions: Vec<_> = all().filter(|(_, it)| it.is_function()).collect();
        for (name, _) in leaves {
            self.attempt(|checker| checker.value(name));
        }
        self.solve_equations();
        for statement in self.statements {
            if let Statement::Output(output) = statement {
                self.attempt(|checker| checker.output(output));
            }
        }
        for (name, _) in rest {
            self.attempt(|checker| checker.value(name));
        }
        for (_, declaration) in functions {
            self.attempt(|checker| checker.check_function(declaration));
        }
    }

    pub(super) fn declaration(&self, name: &str) -> Option<Declaration<'a>> {
        self.declared.get(name).map(|&(_, declaration)| declaration)
    }

    pub(super) fn names(
        &self,
        keep: impl Fn(Declaration<'a>) -> bool,
    ) -> impl Iterator<Item = &'a str> {
        self.declared.iter().filter(move |(_, (_, it))| keep(*it)).map(|(&name, _)| name)
    }

    pub(super) fn lookup(&mut self, name: &'a Word, scope: &Scope<'a>) -> Result<Id> {
        let text = name.text.as_str();
        if let Some(&(_, value)) = scope.iter().rev().find(|(bound, _)| *bound == text) {
            return Ok(value);
        }
        match (self.declaration(text), text) {
            (Some(_), _) => self.value(name),
            (None, "pi") => Ok(self.graph.number(std::f64::consts::PI)),
            (None, "inf") => Ok(self.graph.number(f64::INFINITY)),
            _ => Err(self.undeclared(name, scope)),
        }
    }

    pub(super) fn undeclared(&self, name: &Word, scope: &Scope<'a>) -> Diagnostic {
        let text = &name.text;
        let unknown = Diagnostic::new(name.span, format!("`{text}` is not declared"));
        if builtins::names().any(|builtin| builtin == text) {
            return unknown.help(format!("the built-in function is called as `{text}(...)`"));
        }
        let variables =
            self.names(|it| !it.is_function()).chain(scope.iter().map(|&(bound, _)| bound));
        unknown.suggest(text, variables.chain(["pi", "inf"]))
    }

    /// The value of a declared name.
    pub(super) fn value(&mut self, name: &'a Word) -> Result<Id> {
        if let Some(known) = self.values.get(name.text.as_str()) {
            return known.clone();
        }
        let (_, declaration) = self.declared[name.text.as_str()];
        if declaration.is_function() {
            return fault(
                name.span,
                format!("`{0}` is a function: call it, as in `{0}(...)`", name.text),
            );
        }
        let value = self.within(name, |checker| match declaration {
            Declaration::Const(constant) => checker.constant(constant),
            Declaration::Param(parameter) => checker.parameter(parameter),
            Declaration::Input(input) => checker.input(input),
            Declaration::Time(time) => checker.time(time),
            Declaration::State(state) => checker.state(state),
            Declaration::Unknown(unknown) => checker.unknown(unknown),
            Declaration::Let(definition) => checker.expression(&definition.value, &[]),
            Declaration::Output(output, value) => checker.output_value(output, value),
            Declaration::Fn(_) | Declaration::Learn(_) | Declaration::Kernel(_) => {
                unreachable!("refused above")
            }
        });
        let value = value.map(|value| self.graph.call(value, &name.text));
        self.values.insert(&name.text, value.clone());
        value
    }

    /// Lowers the declaration that `name` refers to, and refuses one that needs itself.
    pub(super) fn within<T>(
        &mut self,
        name: &'a Word,
        lower: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(start) = self.active.iter().position(|outer| outer.text == name.text) {
            let chain =
                self.active[start..].iter().chain([&name]).map(|link| format!("`{}`", link.text));
            let chain = chain.collect::<Vec<_>>().join(" needs ");
            let cycle = Diagnostic::new(
                name.span,
                format!("`{}` is defined in terms of itself: {chain}", name.text),
            );
            return Err(match self.declaration(&name.text) {
Some(Declaration::Let(_)) => cycle.help(format!("to solve the loop, declare `unknown {0} = ...;` and write `equation {0} = ...;`", name.text)),
_ => cycle,
});
        }
        self.active.push(name);
        let result = lower(self);
        self.active.pop();
        result
    }
}
