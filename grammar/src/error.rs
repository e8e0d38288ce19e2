//! Syntax errors in the user's words rather than the grammar's.

use pest::error::{Error, ErrorVariant, InputLocation};

use crate::{Rule, STATEMENT_WORDS, Span};

#[derive(Debug)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// Whether `span` holds a word that should have started a statement.
    pub starts_statement: bool,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        SyntaxError { span, message: message.into(), help: None, starts_statement: false }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        SyntaxError { help: Some(help.into()), ..self }
    }
}

/// What a message names, most telling first.
const EXPECTATIONS: [(Rule, &str); 16] = [
    (Rule::EOI, "a statement"),
    (Rule::statement, "a statement"),
    (Rule::semicolon, "`;`"),
    (Rule::comma, "`,`"),
    (Rule::equals, "`=`"),
    (Rule::expression, "an expression"),
    (Rule::number, "an expression"),
    (Rule::close_paren, "`)`"),
    (Rule::close_bracket, "`]`"),
    (Rule::open_brace, "`{`"),
    (Rule::close_brace, "`}`"),
    (Rule::open_paren, "`(`"),
    (Rule::open_bracket, "`[`"),
    (Rule::otherwise, "`else`"),
    (Rule::experiment, "`experiment` or a column's name in quotes"),
    (Rule::string, "a column's name in quotes"),
];

pub fn explain(source: &str, error: &Error<Rule>) -> SyntaxError {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    let tried = match &error.variant {
        ErrorVariant::ParsingError { positives, .. } => positives.as_slice(),
        ErrorVariant::CustomError { message } => {
            return SyntaxError::new(Span { start: at, end: at }, message);
        }
    };
    let known = EXPECTATIONS.iter().find(|(rule, _)| tried.contains(rule));
    let expected = match known {
        Some((_, words)) => words,
        None if tried.contains(&Rule::model) => "a statement",
        None if tried.contains(&Rule::formals) => "`(`",
        None if tried.contains(&Rule::bounds) => "`in`",
        None => "a name",
    };

    let (before, rest) = source.split_at(at);
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let found = &rest[..word.max(rest.chars().next().map_or(0, char::len_utf8))];
    let on_new_line = before[before.trim_end().len()..].contains(['\n', '\r']);
    if expected == "`;`" && (found.is_empty() || on_new_line || found == "}") {
        let end = end_of_code(before);
        return SyntaxError::new(Span { start: end, end }, "a `;` is missing here");
    }
    let message = match found {
        "" => format!("expected {expected}, found the end of the model"),
        _ => format!("expected {expected}, found `{}`", found.escape_debug()),
    };
    let mut error = SyntaxError::new(Span { start: at, end: at + found.len() }, message);
    error.starts_statement = expected == "a statement" && !STATEMENT_WORDS.contains(&found);
    match found {
        "*" if before.ends_with('*') => error.help("a power is written `a^b`"),
        "#" | "%" if error.starts_statement => error.help("a comment starts with `//`"),
        "." if expected == "an expression" => error.help("write `0.5`, with a digit first"),
        "where" => error
            .help("a `where` follows a `learn`; of anything else, `require` states a condition"),
        "'" => error.help("a string stands in double quotes"),
        _ => error,
    }
}

/// Where the last token of `text` ends, before any white space and line comments.
fn end_of_code(mut text: &str) -> usize {
    loop {
        text = text.trim_end();
        let line = text.rfind(['\n', '\r']).map_or(0, |end| end + 1);
        match text[line..].find("//") {
            Some(comment) => text = &text[..line + comment],
            None => return text.len(),
        }
    }
}
