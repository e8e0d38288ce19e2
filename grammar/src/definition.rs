//! Where a name is declared.

use pest::iterators::{Pair, Pairs};

use crate::pairs::span;
use crate::{Rule, Span};

fn name_of<'s>(pair: &Pair<'s, Rule>) -> Option<Pair<'s, Rule>> {
    pair.clone().into_inner().find(|inner| inner.as_rule() == Rule::name)
}

fn bare<'s>(name: &Pair<'s, Rule>) -> &'s str {
    name.as_str().trim_start_matches("r#")
}

pub fn find(pairs: Pairs<Rule>, offset: usize) -> Option<Span> {
    let around: Vec<_> = pairs
        .clone()
        .flatten()
        .filter(|pair| (span(pair).start..=span(pair).end).contains(&offset))
        .collect();
    let place = around.iter().rposition(|pair| pair.as_rule() == Rule::name)?;
    let (name, holders) = (&around[place], &around[..place]);
    let is_label = |pair: &Pair<Rule>| {
        [Rule::argument, Rule::setting].contains(&pair.as_rule())
            && name_of(pair).as_ref() == Some(name)
    };
    if holders.iter().any(is_label) {
        return None;
    }
    let lists = holders.iter().rev().flat_map(|holder| holder.clone().into_inner());
    let bound = lists
        .filter(|list| [Rule::formals, Rule::ranges].contains(&list.as_rule()))
        .flat_map(Pair::into_inner);
    let declared = |rules: &'static [Rule]| {
        pairs.clone().flatten().filter(|pair| rules.contains(&pair.as_rule()))
    };
    use Rule::{
        constant, definition, function, input, kernel, learn, output, parameter, state, time,
        unknown,
    };
    // `output x;` only reports what is declared elsewhere.
    let all = bound
        .chain(declared(&[
            constant, parameter, input, definition, function, learn, kernel, time, state, unknown,
        ]))
        .chain(declared(&[output]));
    all.filter_map(|pair| name_of(&pair))
        .find(|own| bare(own) == bare(&around[place]))
        .map(|own| span(&own))
}
