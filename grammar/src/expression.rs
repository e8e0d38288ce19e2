//! Expressions, from parsed rules: precedence is settled here.
//!
//! `depth` bounds how deep the tree already is, so that no pass over it can run out of stack.

use std::iter::Peekable;

use pest::iterators::Pairs;

use crate::pairs::{Children, Pair, name, span, string};
use crate::*;

type Result<T> = std::result::Result<T, SyntaxError>;

const COMPARISON: u8 = 4;
const PREFIX: u8 = 7;

pub fn expression(pair: Pair, depth: usize) -> Result<Expr> {
    let whole = span(&pair);
    let tokens = pair.into_inner();
    let operators = [Rule::infix, Rule::prefix, Rule::index];
    let depth = depth + 1 + tokens.clone().filter(|t| operators.contains(&t.as_rule())).count();
    if depth > MAX_CHAIN {
        let start = Span { start: whole.start, end: whole.start };
        let message = format!("this expression chains more than {MAX_CHAIN} operators");
        return Err(SyntaxError::new(start, message).help("name its parts with `let`"));
    }
    climb(&mut tokens.peekable(), 0, depth)
}

/// Each operator with its symbol and its strength.
const OPERATORS: [(Infix, &str, u8); 14] = [
    (Infix::Pipe, "|>", 1),
    (Infix::Or, "||", 2),
    (Infix::And, "&&", 3),
    (Infix::Equal, "==", COMPARISON),
    (Infix::NotEqual, "!=", COMPARISON),
    (Infix::Less, "<", COMPARISON),
    (Infix::LessEqual, "<=", COMPARISON),
    (Infix::Greater, ">", COMPARISON),
    (Infix::GreaterEqual, ">=", COMPARISON),
    (Infix::Add, "+", 5),
    (Infix::Subtract, "-", 5),
    (Infix::Multiply, "*", 6),
    (Infix::Divide, "/", 6),
    (Infix::Power, "^", PREFIX + 1),
];

impl Infix {
    pub fn symbol(self) -> &'static str {
        OPERATORS.iter().find(|(infix, ..)| *infix == self).expect("every operator is listed").1
    }
}

fn infix(symbol: &str) -> (Infix, u8) {
    let &(infix, _, strength) =
        OPERATORS.iter().find(|(_, own, _)| *own == symbol).expect("the grammar has no other");
    (infix, strength)
}

/// Reads an operand and the operators that bind at least as tightly as `least`.
fn climb(tokens: &mut Peekable<Pairs<Rule>>, least: u8, depth: usize) -> Result<Expr> {
    let mut left = operand(tokens, depth)?;
    let mut compared = false;
    while let Some(token) = tokens.next_if(|token| infix(token.as_str()).1 >= least) {
        let (operator, strength) = infix(token.as_str());
        if strength == COMPARISON && std::mem::replace(&mut compared, true) {
            return Err(SyntaxError::new(span(&token), "comparisons cannot be chained")
                .help("write `a < b && b < c`"));
        }
        let right = climb(tokens, strength + u8::from(operator != Infix::Power), depth)?;
        let span = left.span.to(right.span);
        left = Expr { kind: ExprKind::Infix(operator, left.into(), right.into()), span };
    }
    Ok(left)
}

fn operand(tokens: &mut Peekable<Pairs<Rule>>, depth: usize) -> Result<Expr> {
    let token = tokens.next().expect("the grammar requires an operand");
    if token.as_rule() == Rule::prefix {
        let inner = climb(tokens, PREFIX, depth)?;
        let span = span(&token).to(inner.span);
        let kind = match token.as_str() {
            "-" => ExprKind::Negate(inner.into()),
            "!" => ExprKind::Not(inner.into()),
            _ => inner.kind,
        };
        return Ok(Expr { kind, span });
    }
    let mut value = primary(token, depth)?;
    while let Some(index) = tokens.next_if(|token| token.as_rule() == Rule::index) {
        let span = value.span.to(span(&index));
        let index = expression(Children::of(index).required(Rule::expression), depth)?;
        value = Expr { kind: ExprKind::Index(value.into(), index.into()), span };
    }
    Ok(value)
}

fn primary(pair: Pair, depth: usize) -> Result<Expr> {
    let mut span = span(&pair);
    let kind = match pair.as_rule() {
        Rule::number => match pair.as_str().replace('_', "").parse::<f64>() {
            Ok(value) if value.is_finite() => ExprKind::Number(value),
            _ => return Err(SyntaxError::new(span, "this number is too large")),
        },
        Rule::string => ExprKind::Text(string(&pair)?.text),
        Rule::application => {
            let mut parts = Children::of(pair);
            let name = parts.name();
            match parts.optional(Rule::arguments) {
                Some(arguments) => ExprKind::Call(call(name, arguments, depth)?),
                None => {
                    // The rule's own span takes in the white space after the name.
                    span = name.span;
                    ExprKind::Name(name)
                }
            }
        }
        Rule::vector => ExprKind::Vector(expressions(pair, depth)?),
        Rule::group => {
            let mut items = expressions(pair, depth)?;
            if items.len() == 1 { items.remove(0).kind } else { ExprKind::Tuple(items) }
        }
        _ => {
            let mut items = expressions(pair, depth)?.into_iter();
            let otherwise = items.next_back().expect("the grammar requires an `else`");
            let branches = std::iter::from_fn(|| items.next().zip(items.next())).collect();
            ExprKind::If(branches, otherwise.into())
        }
    };
    Ok(Expr { kind, span })
}

fn expressions(pair: Pair, depth: usize) -> Result<Vec<Expr>> {
    Children::of(pair).all(Rule::expression).map(|item| expression(item, depth)).collect()
}

fn call(callee: Word, pair: Pair, depth: usize) -> Result<Call> {
    let mut parts = Children::of(pair);
    let mut call = Call { callee, arguments: Vec::new(), ranges: Vec::new() };
    for argument in parts.all(Rule::argument) {
        let mut parts = Children::of(argument);
        let label = parts.optional(Rule::name).map(|label| name(&label));
        let value = expression(parts.required(Rule::expression), depth)?;
        call.arguments.push(Argument { label, value });
    }
    Ok(Call { ranges: ranges(&mut parts, depth)?, ..call })
}

/// What follows a `for`, if there is one.
pub fn ranges(parts: &mut Children, depth: usize) -> Result<Vec<Formal>> {
    let Some(ranges) = parts.optional(Rule::ranges) else { return Ok(Vec::new()) };
    Children::of(ranges).all(Rule::range).map(|range| formal(range, depth)).collect()
}

pub fn formal(pair: Pair, depth: usize) -> Result<Formal> {
    let mut parts = Children::of(pair);
    let range = parts.optional(Rule::bounds).map(|pair| bounds(pair, depth)).transpose()?;
    Ok(Formal { name: parts.name(), range })
}

pub fn bounds(pair: Pair, depth: usize) -> Result<Bounds> {
    let span = span(&pair);
    let mut parts = Children::of(pair);
    let lower = expression(parts.required(Rule::expression), depth)?;
    let upper = expression(parts.required(Rule::expression), depth)?;
    Ok(Bounds { lower, upper, span })
}
