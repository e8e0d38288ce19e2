//! Tokens as text, with the way back from a place in the text to the user's tokens.

use oracle_dsl::Diagnostics;
use proc_macro::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use proc_macro2::Ident;
use quote::quote;

#[derive(Default)]
pub struct Text {
    pub source: String,
    /// Where each token ends in the text, and where the user wrote it.
    tokens: Vec<(usize, Span)>,
    /// Whether the last token is a mark that the next one must follow at once.
    joint: bool,
    /// The column of the first token, which indentation counts from.
    margin: Option<usize>,
}

impl Text {
    pub fn of(tokens: TokenStream) -> Text {
        let mut text = Text::default();
        text.stream(tokens);
        text.source.push('\n');
        text
    }

    fn stream(&mut self, tokens: TokenStream) {
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Punct(mark) => match tokens.peek().filter(|_| mark == '#').and_then(doc)
                {
                    Some(doc) => {
                        let lines: String = doc
                            .split('\n')
                            .map(|line| {
                                // The lines of a block comment may start with a star.
                                format!(
                                    "///{}\n",
                                    line.trim_start()
                                        .strip_prefix('*')
                                        .filter(|_| doc.contains('\n'))
                                        .unwrap_or(line)
                                )
                            })
                            .collect();
                        self.token(&lines, mark.span());
                        tokens.next();
                    }
                    None => {
                        self.token(&mark.to_string(), mark.span());
                        self.joint = mark.spacing() == Spacing::Joint;
                    }
                },
                TokenTree::Group(group) => {
                    let (open, close) = match group.delimiter() {
                        // What `macro_rules!` passes as one expression stays one.
                        Delimiter::None if group.stream().into_iter().count() == 1 => ("", ""),
                        Delimiter::None | Delimiter::Parenthesis => ("(", ")"),
                        Delimiter::Brace => ("{", "}"),
                        Delimiter::Bracket => ("[", "]"),
                    };
                    self.token(open, group.span_open());
                    self.stream(group.stream());
                    self.token(close, group.span_close());
                }
                word => self.token(&word.to_string(), word.span()),
            }
        }
    }

    /// Adds a token, spaced as it was written, since a fit keeps the text.
    fn token(&mut self, token: &str, span: Span) {
        let margin = *self.margin.get_or_insert(span.column());
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let would_merge = self.source.ends_with(is_word) && token.starts_with(is_word);
        if let Some((_, last)) = self.tokens.last().filter(|_| !self.joint) {
            let last = last.end();
            if span.line() > last.line() {
                let breaks =
                    (span.line() - last.line()).min(2) - usize::from(self.source.ends_with('\n'));
                self.source +=
                    &("\n".repeat(breaks) + &" ".repeat(span.column().saturating_sub(margin)));
            } else if would_merge || (span.line(), span.column()) != (last.line(), last.column()) {
                self.source.push(' ');
            }
        }
        self.source += token;
        self.tokens.push((self.source.len(), span));
        self.joint = false;
    }

    /// An error on the tokens that a stretch of the text comes from.
    fn error(&self, place: Option<oracle_dsl::Span>, message: &str) -> syn::Error {
        let token_at = |offset: usize| {
            let place = self.tokens.partition_point(|&(end, _)| end <= offset);
            self.tokens.get(place).or(self.tokens.last()).map(|&(_, span)| span)
        };
        // An empty stretch, as of a missing `;`, belongs to the token before it.
        let ends = place.map(|place| {
            [place.start.min(place.end.saturating_sub(1)), place.end.saturating_sub(1)]
        });
        let [first, last] = [0, 1].map(|end| {
            let span = ends.and_then(|ends| token_at(ends[end]));
            Ident::new("_", span.unwrap_or_else(Span::call_site).into())
        });
        syn::Error::new_spanned(quote!(#first #last), message)
    }

    pub fn blame(&self, faults: &Diagnostics) -> syn::Error {
        let errors = faults.0.iter().flat_map(|fault| {
            let help = fault.help.iter().map(|help| format!("\nhelp: {help}"));
            let own = self.error(fault.span, &(fault.message.clone() + &help.collect::<String>()));
            [own]
                .into_iter()
                .chain(fault.related.map(|(place, part)| self.error(Some(place), part)))
        });
        let combined = errors.reduce(|mut all, error| {
            all.combine(error);
            all
        });
        combined.expect("there is at least one fault")
    }
}

/// The text of a doc comment, which reaches a macro as `#` and `[doc = "text"]`.
fn doc(token: &TokenTree) -> Option<String> {
    let TokenTree::Group(group) = token else { return None };
    let syn::MetaNameValue { path, value, .. } = syn::parse(group.stream()).ok()?;
    let text: syn::LitStr = syn::parse2(quote!(#value)).ok()?;
    path.is_ident("doc").then(|| text.value())
}
