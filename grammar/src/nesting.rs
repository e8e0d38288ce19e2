//! Refuses, in one pass and before the recursive parser runs, what would exhaust it.

use crate::{MAX_NESTING, MAX_SOURCE, Span, SyntaxError};

pub fn check(source: &str) -> Result<(), SyntaxError> {
    let fault = |at: usize, length: usize, message: String| {
        Err(SyntaxError::new(Span { start: at, end: at + length }, message))
    };
    if source.len() > MAX_SOURCE {
        return fault(0, 0, format!("the model is longer than {} MB", MAX_SOURCE >> 20));
    }
    let bytes = source.as_bytes();
    let mut comments = Vec::new();
    // An `if` nests through its condition with no bracket, until its first brace.
    let (mut brackets, mut conditions) = (0usize, 0usize);
    let mut at = 0;
    while at < bytes.len() {
        let rest = &bytes[at..];
        let length = match rest {
            [b'/', b'*', ..] => {
                comments.push(at);
                2
            }
            [b'*', b'/', ..] if comments.pop().is_some() => 2,
            _ if !comments.is_empty() => 1,
            [b'/', b'/', ..] => rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
            [b'"', ..] | [b'r', b'"' | b'#', ..] => match string_length(rest) {
                Some(length) => length,
                None => return fault(at, 1, "this string is never closed".into()),
            },
            [b'(' | b'[' | b'{', ..] => {
                brackets += 1;
                conditions = conditions.saturating_sub(usize::from(rest[0] == b'{'));
                1
            }
            [b')' | b']' | b'}', ..] => {
                brackets = brackets.saturating_sub(1);
                1
            }
            _ => {
                let length = rest.iter().take_while(|&&byte| is_word(byte)).count();
                conditions += usize::from(&rest[..length] == b"if");
                length.max(1)
            }
        };
        if brackets + conditions + comments.len() > MAX_NESTING {
            return fault(at, 1, format!("this is nested more than {MAX_NESTING} deep"));
        }
        at += length;
    }
    match comments.first() {
        Some(&at) => fault(at, 2, "this comment is never closed".into()),
        None => Ok(()),
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of the string that `text` starts with, or of the `r#` before a raw name.
fn string_length(text: &[u8]) -> Option<usize> {
    let raw = text[0] == b'r';
    let hashes = text[1..].iter().take_while(|&&byte| raw && byte == b'#').count();
    let mut at = usize::from(raw) + hashes;
    if text.get(at) != Some(&b'"') {
        return Some(at);
    }
    loop {
        at += 1;
        match text.get(at)? {
            b'\\' if !raw => at += 1,
            b'"' if text[at + 1..].starts_with(&text[1..1 + hashes]) => {
                return Some(at + 1 + hashes);
            }
            _ => {}
        }
    }
}
