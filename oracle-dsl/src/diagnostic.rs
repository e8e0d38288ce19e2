//! What is wrong with a model, and where.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use oracle_grammar::{STATEMENT_WORDS, Span, SyntaxError};

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    /// `None` where the fault lies outside the source, or in the model as a whole.
    pub span: Option<Span>,
    /// Another place that has a part in the fault, and that part.
    pub related: Option<(Span, &'static str)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Diagnostic { span: Some(span), ..Self::general(message) }
    }

    pub(crate) fn general(message: impl Into<String>) -> Self {
        Diagnostic { message: message.into(), span: None, related: None, help: None }
    }

    pub(crate) fn syntax(source: &str, error: SyntaxError) -> Self {
        let fault = Diagnostic { help: error.help, ..Self::new(error.span, error.message) };
        match error.starts_statement {
            true => fault.suggest(&source[error.span.start..error.span.end], STATEMENT_WORDS),
            false => fault,
        }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Diagnostic { help: Some(help.into()), ..self }
    }

    pub(crate) fn related(self, span: Span, part: &'static str) -> Self {
        Diagnostic { related: Some((span, part)), ..self }
    }

    /// Names the candidate that `written` most likely misspells, if any is close.
    pub(crate) fn suggest<'a>(
        self,
        written: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let lower = written.to_lowercase();
        let most = written.chars().count().div_ceil(3).min(written.chars().count().max(1) - 1);
        let nearest = known
            .into_iter()
            .filter(|name| name.len().abs_diff(written.len()) <= most && name.len() < 100)
            .map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name))
            .min();
        match nearest {
            Some((distance, name)) if distance <= most => {
                self.help(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    fn group<'a>(&'a self, source: &'a str, path: &'a str) -> Group<'a> {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(span) = self.span {
            let mut snippet = Snippet::source(source)
                .path(path)
                .annotation(AnnotationKind::Primary.span(span.start..span.end));
            if let Some((span, part)) = self.related {
                let context = AnnotationKind::Context.span(span.start..span.end).label(part);
                snippet = snippet.annotation(context);
            }
            group = group.element(snippet);
        }
        group.elements(self.help.iter().map(|help| Level::HELP.message(help)))
    }
}

/// At least one fault, in the order of the source.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl From<Diagnostic> for Diagnostics {
    fn from(fault: Diagnostic) -> Self {
        Diagnostics(vec![fault])
    }
}

impl Diagnostics {
    /// Each fault with its line of `source`, which the reader knows as `path`.
    pub fn render(&self, source: &str, path: &str, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let faults = self.0.iter().map(|fault| renderer.render(&[fault.group(source, path)]));
        faults.collect::<Vec<_>>().join("\n\n")
    }
}

/// `1 number`, `2 numbers`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names in backticks, and how many more there are.
pub(crate) fn listed(names: impl ExactSizeIterator<Item = impl std::fmt::Display>) -> String {
    const MOST: usize = 8;
    let more = names.len().saturating_sub(MOST);
    let shown = names.take(MOST).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}
