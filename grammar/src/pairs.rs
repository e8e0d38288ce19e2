//! Access to the children of a parsed rule.

use crate::{Rule, Span, SyntaxError, Word};

pub type Pair<'a> = pest::iterators::Pair<'a, Rule>;

/// The children of a pair, taken out by rule and in order.
pub struct Children<'a>(Vec<Pair<'a>>);

impl<'a> Children<'a> {
    pub fn of(pair: Pair<'a>) -> Self {
        Children(pair.into_inner().collect())
    }

    pub fn optional(&mut self, rule: Rule) -> Option<Pair<'a>> {
        let place = self.0.iter().position(|pair| pair.as_rule() == rule)?;
        Some(self.0.remove(place))
    }

    pub fn required(&mut self, rule: Rule) -> Pair<'a> {
        self.optional(rule).expect("the grammar requires this child")
    }

    pub fn all(&mut self, rule: Rule) -> impl Iterator<Item = Pair<'a>> {
        self.0.extract_if(.., move |pair| pair.as_rule() == rule)
    }

    pub fn name(&mut self) -> Word {
        name(&self.required(Rule::name))
    }
}

pub fn span(pair: &Pair) -> Span {
    Span { start: pair.as_span().start(), end: pair.as_span().end() }
}

pub fn name(pair: &Pair) -> Word {
    Word { text: pair.as_str().trim_start_matches("r#").to_owned(), span: span(pair) }
}

pub fn string(pair: &Pair) -> Result<Word, SyntaxError> {
    let (literal, span) = (pair.as_str(), span(pair));
    let quoted = literal.trim_start_matches('r').trim_matches('#');
    let inside = &quoted[1..quoted.len() - 1];
    let text = if literal.starts_with('r') { Some(inside.to_owned()) } else { unescape(inside) };
    text.map(|text| Word { text, span }).ok_or_else(|| {
        SyntaxError::new(span, "this string has a backslash that starts no escape")
            .help("in a path, write `/` in its place")
    })
}

/// Resolves Rust's escapes.
fn unescape(mut rest: &str) -> Option<String> {
    let from_hex = |digits: &str| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    let mut text = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let (escaped, length) = match escape.chars().next()? {
            'n' => (Some('\n'), 1),
            'r' => (Some('\r'), 1),
            't' => (Some('\t'), 1),
            '0' => (Some('\0'), 1),
            same @ ('\\' | '"' | '\'') => (Some(same), 1),
            'x' => (Some(from_hex(escape.get(1..3)?).filter(char::is_ascii)?), 3),
            'u' => {
                let (digits, _) = escape.strip_prefix("u{")?.split_once('}')?;
                (Some(from_hex(digits)?), digits.len() + 3)
            }
            '\n' | '\r' => (None, escape.len() - escape.trim_start().len()),
            _ => return None,
        };
        text.extend(escaped);
        rest = &escape[length..];
    }
    Some(text + rest)
}
