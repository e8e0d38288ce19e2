//! The syntax of ml-oracle's modelling language: text in, a typed tree out. It knows no meaning.

#![forbid(unsafe_code)]

mod error;
mod expression;
mod nesting;
mod pairs;
mod statement;
mod tree;

pub use error::SyntaxError;
pub use tree::*;

use pest::Parser;

#[derive(pest_derive::Parser)]
#[grammar = "orc.pest"]
struct Grammar;

/// The longest model, in bytes.
pub const MAX_SOURCE: usize = 4 << 20;
/// How deep brackets and comments may nest.
pub const MAX_NESTING: usize = 100;
/// How many operators an expression may chain, those of the expressions around it included.
pub const MAX_CHAIN: usize = 5000;

/// Parses a model into its statements.
pub fn parse(source: &str) -> Result<Vec<Statement>, SyntaxError> {
    nesting::check(source)?;
    let model = Grammar::parse(Rule::model, source).map_err(|e| error::explain(source, &e))?;
    let mut statements = Vec::new();
    for pair in model.flat_map(|model| model.into_inner()) {
        if pair.as_rule() == Rule::statement {
            statement::read(pair, &mut statements)?;
        }
    }
    Ok(statements)
}

/// The words that start a statement.
pub const STATEMENT_WORDS: [&str; 15] = [
    "model", "const", "param", "input", "let", "fn", "output", "learn", "time", "state", "der",
    "next", "jump", "minimize", "train",
];
