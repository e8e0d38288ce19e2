//! Statements, from parsed rules.

use crate::expression::{bounds, expression, formal, ranges};
use crate::pairs::{Children, Pair, string};
use crate::*;

type Result<T> = std::result::Result<T, SyntaxError>;

pub fn read(statement: Pair, into: &mut Vec<Statement>) -> Result<()> {
    let pair = statement.into_inner().next().expect("a statement has a body");
    let rule = pair.as_rule();
    let mut parts = Children::of(pair);
    let statement = match rule {
        Rule::inputs => return list(parts, Rule::input, input, into),
        Rule::outputs => return list(parts, Rule::output, output, into),
        Rule::train => return list(parts, Rule::setting, setting, into),
        Rule::title => Statement::Model(parts.name()),
        Rule::constant => Statement::Const(definition(parts)?),
        Rule::definition => Statement::Let(definition(parts)?),
        Rule::function => Statement::Fn(function(parts)?),
        Rule::learn => Statement::Learn(function(parts)?),
        Rule::kernel => Statement::Kernel(function(parts)?),
        Rule::minimize => Statement::Minimize(own_expression(&mut parts)?),
        Rule::parameter => Statement::Param(Param {
            name: parts.name(),
            width: wrapped(&mut parts, Rule::width)?,
            start: own_expression(&mut parts)?,
            bounds: parts.optional(Rule::bounds).map(|pair| bounds(pair, 0)).transpose()?,
            per: parts.optional(Rule::per).map(per).transpose()?,
        }),
        Rule::time => Statement::Time(Time {
            name: parts.name(),
            headers: headers(&mut parts)?,
            period: wrapped(&mut parts, Rule::period)?,
            unit: parts.optional(Rule::unit).map(|unit| Children::of(unit).name()),
            start: wrapped(&mut parts, Rule::value)?,
        }),
        Rule::state => Statement::State(variable(parts)?),
        Rule::unknown => Statement::Unknown(variable(parts)?),
        Rule::equation => {
            Statement::Equation([own_expression(&mut parts)?, own_expression(&mut parts)?])
        }
        Rule::update => Statement::Update(Update {
            change: match parts.required(Rule::change).as_str() {
                "der" => Change::Der,
                "next" => Change::Next,
                _ => Change::Jump,
            },
            state: parts.name(),
            value: own_expression(&mut parts)?,
        }),
        _ => {
            let (condition, ranges) = (own_expression(&mut parts)?, ranges(&mut parts, 0)?);
            let last = ranges
                .last()
                .and_then(|last| last.range.as_ref())
                .map_or(condition.span, |range| range.span);
            Statement::Require(Require { span: condition.span.to(last), condition, ranges })
        }
    };
    into.push(statement);
    Ok(())
}

fn list(
    mut parts: Children,
    rule: Rule,
    item: fn(Children) -> Result<Statement>,
    into: &mut Vec<Statement>,
) -> Result<()> {
    for pair in parts.all(rule) {
        into.push(item(Children::of(pair))?);
    }
    Ok(())
}

fn input(mut parts: Children) -> Result<Statement> {
    Ok(Statement::Input(Input {
        name: parts.name(),
        class: parts.optional(Rule::class).is_some(),
        width: wrapped(&mut parts, Rule::width)?,
        headers: headers(&mut parts)?,
        linear: parts.optional(Rule::linear).is_some(),
    }))
}

fn output(mut parts: Children) -> Result<Statement> {
    Ok(Statement::Output(Output {
        name: parts.name(),
        class: parts.optional(Rule::class).is_some(),
        width: wrapped(&mut parts, Rule::width)?,
        headers: headers(&mut parts)?,
        value: wrapped(&mut parts, Rule::value)?,
    }))
}

fn variable(mut parts: Children) -> Result<Variable> {
    Ok(Variable {
        name: parts.name(),
        width: wrapped(&mut parts, Rule::width)?,
        start: wrapped(&mut parts, Rule::value)?,
        bounds: parts.optional(Rule::bounds).map(|pair| bounds(pair, 0)).transpose()?,
    })
}

fn setting(parts: Children) -> Result<Statement> {
    definition(parts).map(Statement::Setting)
}

fn definition(mut parts: Children) -> Result<Definition> {
    Ok(Definition { name: parts.name(), value: own_expression(&mut parts)? })
}

fn function(mut parts: Children) -> Result<Function> {
    let mut formals = Children::of(parts.required(Rule::formals));
    let formals = formals.all(Rule::formal).map(|pair| formal(pair, 0)).collect::<Result<_>>()?;
    let mut constraints = Vec::new();
    if let Some(clause) = parts.optional(Rule::constraints) {
        for pair in Children::of(clause).all(Rule::expression) {
            constraints.push(expression(pair, 0)?);
        }
    }
    Ok(Function { name: parts.name(), formals, body: own_expression(&mut parts)?, constraints })
}

fn per(pair: Pair) -> Result<Per> {
    match Children::of(pair).optional(Rule::string) {
        Some(column) => string(&column).map(Per::Column),
        None => Ok(Per::Experiment),
    }
}

fn headers(parts: &mut Children) -> Result<Option<Headers>> {
    let Some(pair) = parts.optional(Rule::headers) else { return Ok(None) };
    if let Some(again) = parts.optional(Rule::headers) {
        return Err(SyntaxError::new(pairs::span(&again), "`from` is given twice"));
    }
    let mut strings = Children::of(pair);
    let first = string(&strings.required(Rule::string))?;
    let last = strings.optional(Rule::string).map(|pair| string(&pair)).transpose()?;
    Ok(Some(Headers { first, last }))
}

fn own_expression(parts: &mut Children) -> Result<Expr> {
    expression(parts.required(Rule::expression), 0)
}

/// The expression inside an optional child.
fn wrapped(parts: &mut Children, rule: Rule) -> Result<Option<Expr>> {
    parts.optional(rule).map(|pair| own_expression(&mut Children::of(pair))).transpose()
}
