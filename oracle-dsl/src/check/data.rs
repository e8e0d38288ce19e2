//! What a model reads from the data and is compared with: inputs, time and outputs.

use oracle_abi::{Clock, Column, Headers, Input, InputKind, Output, Quantity, Time};
use oracle_grammar::{self as syntax, Expr, ExprKind, Statement, Word};

use super::names::Declaration;
use super::{Checker, Result, Scope, fault};
use crate::diagnostic::plural;
use crate::graph::{Id, Leaf, Op, Reads};
use crate::{Diagnostic, limits};

/// Each unit of time, in seconds.
const UNITS: [(&str, f64); 7] = [
    ("milliseconds", 1e-3),
    ("seconds", 1.0),
    ("minutes", 60.0),
    ("hours", 3600.0),
    ("days", 86_400.0),
    ("weeks", 604_800.0),
    ("years", 31_557_600.0),
];

/// The columns of a variable: its own name, or for a vector that name with each index.
fn headers(name: &Word, given: &Option<syntax::Headers>, vector: Option<usize>) -> Result<Headers> {
    let stem = given.as_ref().map_or(&name.text, |given| &given.first.text);
    match (given.as_ref().and_then(|given| given.last.as_ref()), vector) {
        (Some(last), Some(_)) => Ok(Headers::Run(stem.clone(), last.text.clone())),
        (Some(last), None) => {
            fault(last.span, format!("`{}` takes one column, not a run of them", name.text))
        }
        (None, Some(width)) => {
            Ok(Headers::Named((0..width).map(|index| format!("{stem}{index}")).collect()))
        }
        (None, None) => Ok(Headers::Named(vec![stem.clone()])),
    }
}

impl<'a> Checker<'a> {
    pub(super) fn input(&mut self, input: &'a syntax::Input) -> Result<Id> {
        let name = &input.name;
        let width = self.width(&input.width)?;
        let kind = match (input.class, input.linear, width) {
            (false, false, _) => InputKind::Held,
            (false, true, _) => InputKind::Linear,
            (true, false, Some(_)) => InputKind::Class,
            (true, true, _) => {
                return fault(
                    name.span,
                    "labels cannot be interpolated, so a `class` cannot be `linear`",
                );
            }
            (true, false, None) => {
                return fault(
                    name.span,
                    format!("say how many labels there are, as in `input class {}[3]`", name.text),
                );
            }
        };
        let headers = headers(name, &input.headers, width.filter(|_| !input.class))?;
        self.model.inputs.push(Input {
            name: name.text.clone(),
            headers,
            width: width.unwrap_or(1),
            kind,
            predicts: false,
        });
        Ok(self.lagged(self.model.inputs.len() - 1, 0))
    }

    fn lagged(&mut self, input: usize, lag: usize) -> Id {
        let Input { width, kind, .. } = self.model.inputs[input];
        let first = self.columns(width, |element| Column::Input { input, element, lag });
        self.graph.leaf(
            if kind == InputKind::Linear { Leaf::Linear(first) } else { Leaf::Column(first) },
            width,
        )
    }

    /// The place of the first of `width` consecutive columns, which are added if they are new.
    fn columns(&mut self, width: usize, column: impl Fn(usize) -> Column) -> usize {
        let columns = &mut self.model.columns;
        columns.iter().position(|known| *known == column(0)).unwrap_or_else(|| {
            columns.extend((0..width).map(column));
            columns.len() - width
        })
    }

    pub(super) fn lag(&mut self, input: &'a Expr, rows: &'a Expr, scope: &Scope<'a>) -> Result<Id> {
        let value = self.expression(input, scope)?;
        let lag = self.whole(rows, scope, "a lag", [0, limits::COUNT])?;
        let column = match *self.graph.op(value) {
            Op::Leaf(Leaf::Column(first) | Leaf::Linear(first)) => Some(self.model.columns[first]),
            _ => None,
        };
        match column {
            Some(Column::Input { input, lag: before, .. }) => Ok(self.lagged(input, before + lag)),
            _ => Err(Diagnostic::new(input.span, "`lag` takes an input")
                .help("to keep another quantity for a row, make it the `next` of a state")),
        }
    }

    pub(super) fn time(&mut self, time: &'a syntax::Time) -> Result<Id> {
        let name = &time.name;
        if let Some(first) = &self.model.time {
            return fault(name.span, format!("the model already has a time, `{}`", first.name));
        }
        let unit = time
            .unit
            .as_ref()
            .map(|unit| {
                let known =
                    UNITS.iter().find(|(name, _)| *name == unit.text).map(|&(_, seconds)| seconds);
                let names = UNITS.map(|(name, _)| name);
                known.ok_or_else(|| {
                    Diagnostic::new(unit.span, format!("there is no unit `{}`", unit.text))
                        .help(format!("there are {}", crate::diagnostic::listed(names.iter())))
                        .suggest(&unit.text, names)
                })
            })
            .transpose()?;
        let clock = match (&time.period, &time.headers) {
            (Some(period), Some(_)) => {
                return fault(
                    period.span,
                    "time comes from a column or from `every`, not from both",
                );
            }
            (Some(period), None) => Clock::Every(self.positive(period, "a period")?),
            (None, given) => match headers(name, given, None)? {
                Headers::Named(mut names) => Clock::Column(names.remove(0)),
                Headers::Run(..) => unreachable!("a run needs a width"),
            },
        };
        let start =
            time.start.as_ref().map(|start| match self.number(start, &[], "the start time")? {
                value if value.is_finite() => Ok(value),
                _ => fault(start.span, "the start time must be finite"),
            });
        self.model.time =
            Some(Time { name: name.text.clone(), clock, unit, start: start.transpose()? });
        Ok(self.graph.leaf(Leaf::Time, 1))
    }

    pub(super) fn output_value(
        &mut self,
        output: &'a syntax::Output,
        expr: &'a Expr,
    ) -> Result<Id> {
        let value = self.expression(expr, &[])?;
        let (name, found) = (&output.name.text, self.graph.width(value));
        let width = self.width(&output.width)?.unwrap_or(if output.class { found } else { 1 });
        if found != width {
            let message =
                format!("`{name}` has {}, and its value has {found}", plural(width, "element"));
            return Err(Diagnostic::new(expr.span, message)
                .help(format!("declare it as `{name}[{found}]`")));
        }
        Ok(value)
    }

    /// Describes an output if that is not done, and returns its place.
    pub(super) fn output(&mut self, output: &'a syntax::Output) -> Result<usize> {
        let name = &output.name;
        let first = self.output_statement(&name.text).expect("it is among the statements");
        if !std::ptr::eq(first, output) {
            let twice = Diagnostic::new(name.span, format!("`{}` is an output twice", name.text));
            return Err(twice.related(first.name.span, "first here"));
        }
        if let Some(&place) = self.outputs.get(name.text.as_str()) {
            return Ok(place);
        }
        let declared = self.width(&output.width)?;
        // A value of its own may read the output's measurements, so it is not needed here.
        let width = match output.value {
            Some(_) if !output.class => declared.unwrap_or(1),
            _ => self.lookup(name, &[]).map(|value| self.graph.width(value))?,
        };
        if declared.is_some_and(|declared| declared != width) {
            return fault(name.span, format!("`{}` has {}", name.text, plural(width, "element")));
        }
        if width > limits::RESULTS {
            return fault(name.span, format!("an output has at most {} elements", limits::RESULTS));
        }
        let vector = (!output.class && (width > 1 || declared.is_some())).then_some(width);
        let (place, scales) = (self.model.outputs.len(), self.take_scales(width));
        let headers = headers(name, &output.headers, vector)?;
        let mut described = Output {
            name: name.text.clone(),
            headers,
            width,
            class: output.class,
            observed: 0,
            scales,
        };
        described.observed = self.columns(described.observed_width(), |element| Column::Observed {
            output: place,
            element,
        });
        self.model.outputs.push(described);
        self.outputs.insert(&name.text, place);
        Ok(place)
    }

    pub(super) fn output_statements(&self) -> impl Iterator<Item = &'a syntax::Output> + use<'a> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Output(output) => Some(output),
            _ => None,
        })
    }

    pub(super) fn output_statement(&self, name: &str) -> Option<&'a syntax::Output> {
        self.output_statements().find(|output| output.name.text == name)
    }

    /// The output that the argument of `function` names.
    pub(super) fn named_output(
        &mut self,
        function: &str,
        expr: &'a Expr,
    ) -> Result<(&'a Word, usize)> {
        let ExprKind::Name(name) = &expr.kind else {
            return fault(expr.span, format!("`{function}` takes the name of an output"));
        };
        let Some(output) = self.output_statement(&name.text) else {
            let message = format!("`{function}` takes an output, and `{}` is none", name.text);
            let fault = Diagnostic::new(name.span, message);
            return Err(match self.declaration(&name.text) {
                Some(_) => {
                    fault.help(format!("if the data measures it, add `output {};`", name.text))
                }
                None => fault
                    .suggest(&name.text, self.output_statements().map(|it| it.name.text.as_str())),
            });
        };
        Ok((name, self.output(output)?))
    }

    pub(super) fn observed(&mut self, output: usize) -> Id {
        let output = &self.model.outputs[output];
        let leaf = self.graph.leaf(Leaf::Observed(output.observed), output.observed_width());
        self.graph.call(leaf, format!("observed_{}", output.name))
    }

    pub(super) fn first(&mut self, output: usize) -> Id {
        let width = self.model.outputs[output].observed_width();
        let first = self.columns(width, |element| Column::First { output, element });
        let leaf = self.graph.leaf(Leaf::Column(first), width);
        self.graph.call(leaf, format!("first_{}", self.model.outputs[output].name))
    }

    /// The outputs, then the quantities that the caller wants shown.
    pub(super) fn predictions(&mut self) -> Vec<Id> {
        let mut outputs: Vec<&syntax::Output> = self.output_statements().collect();
        outputs.sort_by_key(|output| self.outputs[output.name.text.as_str()]);
        let mut values = Vec::new();
        for output in outputs {
            values.extend(self.attempt(|checker| {
                let value = checker.lookup(&output.name, &[])?;
                let span = output.value.as_ref().map_or(output.name.span, |value| value.span);
                checker.forbid(value, span, "an output", Reads::FIT)
            }));
        }
        for name in &self.options.show {
            values.extend(self.attempt(|checker| checker.shown(name)));
        }
        values
    }

    fn shown(&mut self, name: &str) -> Result<Id> {
        let Some(&(word, _)) = self.declared.get(name).filter(|(_, it)| !it.is_function()) else {
            let unknown =
                Diagnostic::general(format!("the model has no quantity `{name}` to show"));
            return Err(unknown.suggest(name, self.names(|it: Declaration| !it.is_function())));
        };
        let value = self.value(word)?;
        self.model.shown.push(Quantity { name: name.to_owned(), width: self.graph.width(value) });
        self.forbid(value, word.span, "a quantity to show", Reads::TOTAL | Reads::VARIABLE)
    }
}
