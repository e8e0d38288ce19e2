//! The formatter. It evens out spaces and indentation, and gives each statement a line of its own. Line breaks
//! within a statement, and all comments, stay as they are.

use std::collections::{HashMap, HashSet};

use pest::iterators::Pairs;

use crate::Rule;

const INDENT: &str = "    ";

#[derive(Clone, Copy, PartialEq)]
enum Leader {
    Statement,
    /// The end of a `train` block.
    Brace,
}

/// What the parser knows of the text, by where it starts.
#[derive(Default)]
struct Marks {
    /// The end of each token that may be longer than a character.
    ends: HashMap<usize, usize>,
    /// The tokens that begin a line.
    leaders: HashMap<usize, Leader>,
    /// The opening brace of each `train`, and whether that closes on the same line.
    blocks: HashMap<usize, bool>,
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
                Rule::statement | Rule::setting => {
                    _ = marks.leaders.insert(start, Leader::Statement)
                }
                Rule::train => {
                    let [open, close] = [Rule::open_brace, Rule::close_brace].map(|brace| {
                        pair.clone()
                            .into_inner()
                            .find(|inner| inner.as_rule() == brace)
                            .map_or(end, |it| it.as_span().start())
                    });
                    marks
                        .blocks
                        .insert(open, !pair.get_input()[open..close].contains(['\r', '\n']));
                    marks.leaders.insert(close, Leader::Brace);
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

#[derive(Clone, Copy, Default)]
struct Token<'s> {
    start: usize,
    text: &'s str,
    /// The space before it.
    gap: &'s str,
}

/// Indentation is counted in levels.
#[derive(Default)]
struct Writer<'s> {
    text: String,
    last: Token<'s>,
    /// That of the present statement, unless it has ended; and that of the present line.
    statement: Option<usize>,
    line: usize,
    /// That of the line of each open bracket.
    open: Vec<usize>,
    /// Within a `train` block, whether it is on one line, where it then stays.
    block: Option<bool>,
}

impl<'s> Writer<'s> {
    /// What comes between the last token and this one.
    fn space(&mut self, marks: &Marks, Token { start, text, gap }: Token, newline: &str) -> String {
        let (leader, last) = (marks.leaders.get(&start).copied(), self.last);
        let breaks = gap.matches('\n').count().max(gap.matches('\r').count());
        let closed = self.open.pop_if(|_| leader.is_none() && [")", "]", "}"].contains(&text));
        let stays = self.block == Some(true);
        self.block.take_if(|_| leader == Some(Leader::Brace));
        if self.text.is_empty() {
            String::new()
        } else if breaks > 0 || leader.is_some() && !stays {
            self.line = match self.statement {
                None => usize::from(self.block.is_some()),
                Some(level) => closed.unwrap_or(1 + self.open.last().unwrap_or(&level)),
            };
            let is_blank = breaks > 1 && last.text != "{" && leader != Some(Leader::Brace);
            newline.repeat(1 + usize::from(is_blank)) + &INDENT.repeat(self.line)
        } else if text.starts_with("//") {
            // Comments may be lined up.
            " ".repeat(gap.len().max(1))
        } else {
            let is_joined = marks.joins_last.contains(&start)
                || [",", ";", ")", "]", "^", ".."].contains(&text);
            let last_joins = marks.joins_next.contains(&last.start)
                || ["(", "[", "^", ".."].contains(&last.text);
            " ".repeat(usize::from(!(is_joined || last_joins && !is_comment(text))))
        }
    }

    fn write(&mut self, marks: &Marks, token: Token<'s>, newline: &str) {
        let space = self.space(marks, token, newline);
        self.text.extend([&space, token.text]);
        if let Some(&is_short) = marks.blocks.get(&token.start) {
            (self.block, self.statement) = (Some(is_short), None);
        } else if ["(", "[", "{"].contains(&token.text) {
            self.open.push(self.line);
        } else if token.text == ";" {
            self.statement = None;
        } else if marks.leaders.get(&token.start) == Some(&Leader::Statement) {
            self.statement = Some(self.line);
        }
        self.last = token;
    }
}

pub fn format(source: &str, pairs: Pairs<Rule>) -> String {
    let (marks, newline) = (Marks::new(pairs), if source.contains("\r\n") { "\r\n" } else { "\n" });
    let (mut writer, mut end) = (Writer::default(), 0);
    while let Some(skipped) = source[end..].find(|c: char| !c.is_whitespace() && c != '\u{feff}') {
        let start = end + skipped;
        let token = Token { start, text: marks.token(source, start), gap: &source[end..start] };
        writer.write(&marks, token, newline);
        end = start + token.text.len();
    }
    if writer.text.is_empty() { writer.text } else { writer.text + newline }
}
