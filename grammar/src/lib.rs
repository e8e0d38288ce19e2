//! The syntax of ml-oracle's modelling language: text in, a typed tree out. It knows no meaning.

#![forbid(unsafe_code)]

mod choice;
mod definition;
mod error;
mod expression;
mod format;
mod nesting;
mod pairs;
mod statement;
mod tree;

pub use choice::Choice;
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

fn pairs(source: &str) -> Result<pest::iterators::Pairs<'_, Rule>, SyntaxError> {
    nesting::check(source)?;
    Grammar::parse(Rule::model, source).map_err(|e| error::explain(source, &e))
}

/// The same model with even spaces and indentation.
pub fn format(source: &str) -> Result<String, SyntaxError> {
    Ok(format::format(source, pairs(source)?))
}

/// Where the name at this offset is declared.
pub fn definition(source: &str, offset: usize) -> Option<Span> {
    definition::find(pairs(source).ok()?, offset)
}

pub fn parse(source: &str) -> Result<Tree, SyntaxError> {
    let model = pairs(source)?;
    let (mut tree, mut end) =
        (Tree { statements: Vec::new(), docs: Vec::new(), choices: Vec::new() }, 0);
    for pair in
        model.flat_map(|model| model.into_inner()).filter(|pair| pair.as_rule() == Rule::statement)
    {
        let span = pairs::span(&pair);
        let lines = source[end..span.start]
            .lines()
            .map(str::trim_start)
            .filter(|line| !line.starts_with("////"));
        let doc: Vec<String> =
            lines.filter_map(|line| line.strip_prefix("///")).map(str::to_owned).collect();
        if pair.as_str().contains("choose") {
            tree.choices.extend(choice::all(pair.clone()));
        }
        statement::read(pair, &mut tree.statements)?;
        tree.docs.resize(tree.statements.len(), doc);
        end = span.end;
    }
    Ok(tree)
}

/// The words that start a statement.
pub const STATEMENT_WORDS: [&str; 19] = [
    "model", "const", "param", "input", "let", "fn", "output", "learn", "kernel", "time", "state",
    "der", "next", "jump", "unknown", "equation", "minimize", "require", "train",
];
