//! `choose`. Each candidate is the model's text with the other alternatives blanked out, so that every
//! place in it stays where it is.

use oracle_abi::Settings;
use oracle_grammar::{Choice, Span, Statement, Tree};

use crate::{Diagnostic, Options, limits};

pub struct Candidate {
    pub text: String,
    /// The alternative of each `choose`, in the order of the text.
    pub picks: Vec<usize>,
    /// The name and the text of those that matter.
    pub choices: Vec<(String, String)>,
}

fn holds(outer: Span, inner: Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn all(source: &str, tree: &Tree, options: &Options) -> Result<Vec<Candidate>, Diagnostic> {
    let is_hidden = tree.statements.iter().any(|it| matches!(it, Statement::Fn(own) | Statement::Learn(own) | Statement::Kernel(own) if own.name.text == "choose"));
    let choices = if is_hidden { &[][..] } else { &tree.choices };
    if let Some(empty) = choices.iter().find(|choice| choice.alternatives.is_empty()) {
        return Err(Diagnostic::new(empty.span, "`choose` needs something to choose from"));
    }
    if let Some(extra) = choices.get(limits::CANDIDATES) {
        return Err(too_many(extra));
    }
    // One inside an alternative that is not taken makes no difference, nor does that of a constant that is set.
    let matters = |place: usize, picks: &[usize]| {
        let is_taken = |(outer, &pick): (&Choice, &usize)| {
            !holds(outer.span, choices[place].span)
                || holds(outer.alternatives[pick], choices[place].span)
        };
        choices.iter().zip(&picks[..place]).all(is_taken)
            && options.set.iter().all(|(name, _)| *name != choices[place].owner)
    };
    let mut all = vec![Vec::new()];
    for (place, choice) in choices.iter().enumerate() {
        let extended = |picks: &Vec<usize>| {
            let own = match options.picks.as_ref().and_then(|picks| picks.get(place)) {
                Some(&pick) if pick < choice.alternatives.len() => pick..pick + 1,
                _ => 0..if matters(place, picks) { choice.alternatives.len() } else { 1 },
            };
            own.map(|pick| [&picks[..], &[pick]].concat())
                .take(limits::CANDIDATES + 1)
                .collect::<Vec<_>>()
        };
        all = all.iter().flat_map(extended).take(limits::CANDIDATES + 1).collect();
        if all.len() > limits::CANDIDATES {
            return Err(too_many(choice));
        }
    }
    let candidate = |picks: Vec<usize>| {
        let mut text = source.as_bytes().to_vec();
        for (Choice { span, brackets, alternatives, .. }, &pick) in choices.iter().zip(&picks) {
            let kept = alternatives[pick];
            for blank in [
                span.start..brackets.start,
                brackets.start + 1..kept.start,
                kept.end..brackets.end - 1,
            ] {
                text[blank].fill(b' ');
            }
        }
        let text = String::from_utf8(text).expect("whole tokens are blanked");
        let described = |place: usize| {
            let (choice, kept) = (&choices[place], choices[place].alternatives[picks[place]]);
            let earlier =
                choices[..place].iter().filter(|other| other.owner == choice.owner).count();
            let words = text[kept.start..kept.end].split_whitespace().collect::<Vec<_>>().join(" ");
            (
                if earlier > 0 {
                    format!("{}#{}", choice.owner, earlier + 1)
                } else {
                    choice.owner.clone()
                },
                words,
            )
        };
        Candidate {
            choices: (0..choices.len())
                .filter(|&place| matters(place, &picks))
                .map(described)
                .collect(),
            text,
            picks,
        }
    };
    Ok(all.into_iter().map(candidate).collect())
}

/// The settings without those in which candidates may differ.
pub fn common_settings(settings: &Settings) -> Settings {
    let (mut common, usual) = (settings.clone(), Settings::default());
    (common.optimizer, common.solver, common.starts) =
        (usual.optimizer, usual.solver, usual.starts);
    (common.scaling, common.points, common.freeze) = (usual.scaling, usual.points, usual.freeze);
    common
}

fn too_many(choice: &Choice) -> Diagnostic {
    Diagnostic::new(
        choice.span,
        format!("with this, the model has more than {} candidates", limits::CANDIDATES),
    )
}
