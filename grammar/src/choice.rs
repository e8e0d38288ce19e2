//! Where a model has calls of `choose`.

use crate::pairs::{Pair, name, span};
use crate::{Rule, Span};

#[derive(Clone, Debug)]
pub struct Choice {
    /// The name of what holds it.
    pub owner: String,
    pub span: Span,
    /// From the opening bracket to the closing one.
    pub brackets: Span,
    pub alternatives: Vec<Span>,
}

/// Those of one statement, outer ones before inner ones.
pub fn all(statement: Pair) -> Vec<Choice> {
    let (mut owner, mut choices) = (String::new(), Vec::new());
    for pair in statement.into_inner().flatten() {
        let own_name = || {
            pair.clone()
                .into_inner()
                .find(|part| part.as_rule() == Rule::name)
                .map(|part| name(&part).text)
        };
        match pair.as_rule() {
            Rule::minimize | Rule::equation | Rule::require => {
                owner = format!("{:?}", pair.as_rule())
            }
            Rule::update => {
                owner = format!(
                    "{}({})",
                    pair.clone().into_inner().next().map_or("", |change| change.as_str()),
                    own_name().unwrap_or_default()
                )
            }
            Rule::application if own_name().as_deref() == Some("choose") => {
                let Some(arguments) =
                    pair.clone().into_inner().find(|part| part.as_rule() == Rule::arguments)
                else {
                    continue;
                };
                let alternatives =
                    arguments.clone().into_inner().filter(|part| part.as_rule() == Rule::argument);
                choices.push(Choice {
                    owner: owner.clone(),
                    span: span(&pair),
                    brackets: span(&arguments),
                    alternatives: alternatives.map(|part| span(&part)).collect(),
                });
            }
            Rule::application | Rule::argument | Rule::formal | Rule::range | Rule::unit => {}
            _ => owner = own_name().unwrap_or(owner),
        }
    }
    choices
}
