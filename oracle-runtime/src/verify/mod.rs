//! Proofs of constraints: of a `where` from its construction, and of a `require` from bounds on boxes.

mod boxes;

use std::fmt;

pub use boxes::{Effort, search};
use oracle_abi::{Learned, Model};
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::real::narrow;
use crate::{Fit, Real, Result, Typed, Values};

/// What is known of one constraint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub constraint: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Finding {
    Proved,
    /// At this point it is missed by this much, or else has no value.
    Refuted {
        at: Vec<(String, f64)>,
        by: Option<f64>,
    },
    /// No counterexample was found, and this is the worst of the boxes that are left.
    Undecided {
        within: Vec<(String, [f64; 2])>,
    },
    /// The saved values of this name are not as its construction needs them.
    Broken {
        name: String,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = |word: &str, parts: Vec<String>| {
            if parts.is_empty() { String::new() } else { format!(" {word} {}", parts.join(", ")) }
        };
        match self {
            Finding::Proved => write!(f, "proved"),
            Finding::Refuted { at, by } => {
                let at = place(
                    "at",
                    at.iter().map(|(name, value)| format!("{name} = {value}")).collect(),
                );
                write!(
                    f,
                    "refuted{at}: {}",
                    by.map_or("it has no value".into(), |by| format!("it is missed by {by:.3e}"))
                )
            }
            Finding::Undecided { within } => {
                write!(
                    f,
                    "undecided{}",
                    place(
                        "for",
                        within
                            .iter()
                            .map(|(name, [lower, upper])| format!("{name} in [{lower}, {upper}]"))
                            .collect()
                    )
                )
            }
            Finding::Broken { name } => {
                write!(f, "not guaranteed: `{name}` does not suit its construction")
            }
        }
    }
}

/// Of an ensemble, the first finding among its members that is no proof.
pub fn all<T: Real>(typed: Typed<T>, fit: &Fit) -> Result<Vec<Verdict>> {
    let (mut engine, mut all) = (crate::fit::check(typed, fit)?.0, Vec::<Verdict>::new());
    for (parameters, scales) in
        [(fit.parameters.clone(), fit.scales.clone())].iter().chain(&fit.members)
    {
        let values = narrow(&engine.adopt(parameters, scales).0);
        let own =
            [constructions(typed.model, parameters, scales), requirements(&mut engine, &values)]
                .concat();
        for (place, verdict) in own.into_iter().enumerate() {
            match all.get_mut(place) {
                None => all.push(verdict),
                Some(known) if known.finding == Finding::Proved => *known = verdict,
                Some(_) => {}
            }
        }
    }
    Ok(all)
}

pub fn constructions(model: &Model, parameters: &Values, scales: &Values) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for learned in &model.learned {
        let Some(construction) = &learned.construction else { continue };
        let finding = broken(model, learned, parameters, scales)
            .map_or(Finding::Proved, |name| Finding::Broken { name });
        let verdict = |text| Verdict {
            constraint: format!("{} where {text}", learned.name),
            finding: finding.clone(),
        };
        verdicts.extend(construction.constraints.iter().map(verdict));
    }
    verdicts
}

/// The first values that are not finite or have the wrong sign, or a scale that would move the result.
fn broken(
    model: &Model,
    learned: &Learned,
    parameters: &Values,
    scales: &Values,
) -> Option<String> {
    let stem = format!("{}.", learned.name);
    let weights = model.parameters.iter().filter(|parameter| parameter.name.starts_with(&stem));
    let is_sound = |parameter: &&oracle_abi::Parameter| {
        parameters[parameter.name.as_str()].numbers.iter().enumerate().all(|(element, value)| {
            let [lower, upper] = parameter.bounds(element);
            value.is_finite() && (lower..=upper).contains(value)
        })
    };
    let fits = |part: &str, value: f64| match part {
        "offset" => value == 0.0,
        "size" => value == 1.0,
        "factor" | "variation" => value > 0.0 && value.is_finite(),
        _ => value.is_finite(),
    };
    let is_kept = |part: &&str| {
        scales
            .get(&format!("{stem}{part}"))
            .is_some_and(|scale| scale.numbers.iter().all(|&value| fits(part, value)))
    };
    let scale = ["centre", "factor", "offset", "size", "level", "variation"]
        .into_iter()
        .find(|part| !is_kept(part));
    weights
        .into_iter()
        .find(|parameter| !is_sound(parameter))
        .map(|parameter| parameter.name.clone())
        .or(scale.map(|part| format!("{stem}{part}")))
}

pub fn requirements<T: Real>(engine: &mut Engine<T>, values: &[T]) -> Vec<Verdict> {
    let requirements = &engine.binding.model.program.requirements;
    let verdict = |requirement: &oracle_abi::Requirement| Verdict {
        constraint: requirement.text.clone(),
        finding: search(engine, requirement, values, Effort::FULL).finding,
    };
    requirements.iter().map(verdict).collect()
}
