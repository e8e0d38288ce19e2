//! The formatter. It evens out spaces and indentation, and gives each statement a line of its own. Line breaks
//! within a statement, and all comments, stay as they are.

use std::collections::{HashMap, HashSet};

use pest::iterators::Pairs;

use crate::Rule;

const INDENT: &str = "    ";

/// What the parser knows of the text, by where it starts.
#[derive(Default)]
struct Marks {
    /// The end of each token that may be longer than a character.
    ends: HashMap<usize, usize>,
    /// The tokens that begin a line and, for each, whether it lies within `train`.
    leaders: HashMap<usize, bool>,
    /// Where the braces of each `train` open, and close.
    blocks: HashMap<usize, usize>,
    /// Those without a space before them, and after them.
    joins_last: HashSet<usize>,
    joins_next: HashSet<usize>,
}

impl Marks {
    fn new(pairs: Pairs<Rule>) -> Marks {
        let mut marks = Marks::default();
        for pair in pairs.flatten() {
            let (start, end) = (pair.as_span().start(), pair.as_span().end());
            match pair.as_rule() {
                rule @ (Rule::statement | Rule::setting) => {
                    _ = marks.leaders.insert(start, rule == Rule::setting)
                }
                Rule::train => {
                    let [open, close] = [Rule::open_brace, Rule::close_brace].map(|brace| {
                        pair.clone()
                            .into_inner()
                            .find(|inner| inner.as_rule() == brace)
                            .map_or(end, |it| it.as_span().start())
                    });
                    marks.blocks.insert(open, close);
                    marks.leaders.insert(close, false);
                }
                Rule::open_paren | Rule::arguments | Rule::index | Rule::width => {
                    _ = marks.joins_last.insert(start)
                }
                Rule::prefix => _ = marks.joins_next.insert(start),
                Rule::name
                | Rule::word
                | Rule::number
                | Rule::string
                | Rule::infix
                | Rule::change
                | Rule::otherwise
                | Rule::experiment => {
                    marks.ends.entry(start).or_insert(end);
                }
                _ => {}
            }
        }
        marks
    }

    /// The token or the comment that starts here.
    fn token<'s>(&self, source: &'s str, start: usize) -> &'s str {
        let rest = &source[start..];
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => {
                rest[..rest.find(['\r', '\n']).unwrap_or(rest.len())].trim_end().len()
            }
            [b'/', b'*', ..] => block_comment(rest.as_bytes()),
            _ if self.ends.contains_key(&start) => self.ends[&start] - start,
            [b'.', b'.', ..] => 2,
            _ => rest.chars().next().map_or(0, char::len_utf8),
        };
        &rest[..length]
    }
}

/// The length of a comment that may hold others.
fn block_comment(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

fn is_comment(token: &str) -> bool {
    token.starts_with("//") || token.starts_with("/*")
}

pub fn format(source: &str, pairs: Pairs<Rule>) -> String {
    let (marks, newline) = (Marks::new(pairs), if source.contains("\r\n") { "\r\n" } else { "\n" });
    let (mut text, mut end, mut last) = (String::new(), 0, (usize::MAX, ""));
    // The level of the present statement, unless it has ended; that of the present line; and that of the line of each open bracket.
    let (mut statement, mut line, mut open) = (None::<usize>, 0, Vec::<usize>::new());
    let (mut is_in_train, mut is_short) = (false, false);
    while let Some(skipped) = source[end..].find(|c: char| !c.is_whitespace() && c != '\u{feff}') {
        let (start, gap) = (end + skipped, &source[end..end + skipped]);
        let (token, leader) = (marks.token(source, start), marks.leaders.get(&start));
        let breaks = gap.matches('\n').count().max(gap.matches('\r').count());
        let is_closing = [")", "]", "}"].contains(&token);
        let ends_train = is_closing && leader.is_some();
        // A short `train` block stays on its line.
        let stays = (leader == Some(&true) || ends_train) && is_short;
        let closed = if is_closing { open.pop() } else { None };
        is_in_train &= !ends_train;
        if !text.is_empty() && (breaks > 0 || leader.is_some() && !stays) {
            line = match (statement.filter(|_| leader.is_none()), closed) {
                (None, _) => usize::from(is_in_train),
                (_, Some(own)) => own,
                (Some(level), None) => {
                    1 + open.get(usize::from(is_in_train)..).and_then(<[_]>::last).unwrap_or(&level)
                }
            };
            text +=
                &(newline.repeat(if breaks > 1 && last.1 != "{" && !ends_train { 2 } else { 1 })
                    + &INDENT.repeat(line));
        } else if token.starts_with("//") && !text.is_empty() {
            // Comments may be lined up.
            text += &" ".repeat(gap.len().max(1));
        } else {
            let joins = marks.joins_last.contains(&start)
                || [",", ";", ")", "]", "^", ".."].contains(&token)
                || (marks.joins_next.contains(&last.0)
                    || ["(", "[", "^", "..", ""].contains(&last.1))
                    && !is_comment(token);
            text += if joins || text.is_empty() { "" } else { " " };
        }
        text += token;
        if let Some(&close) = marks.blocks.get(&start) {
            open.push(0);
            is_short = !source[start..close].contains(['\r', '\n']);
            (is_in_train, statement) = (true, None);
        } else if ["(", "[", "{"].contains(&token) {
            open.push(line);
        } else if token == ";" || ends_train {
            statement = None;
        } else if leader.is_some() {
            statement = Some(line);
        }
        (end, last) = (start + token.len(), (start, token));
    }
    if text.is_empty() { text } else { text + newline }
}
