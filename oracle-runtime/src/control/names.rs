//! What a predictor's numbers stand for.

use oracle_abi::{Column, InputKind, Model};

use crate::error::{listed, quoted};
use crate::{Classes, Error, Result};

/// The name of each number of a predictor's records, in order: `x`, `v[2]`, `lag(u, 1)`, and
/// `kind[label]` for a class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub states: Vec<String>,
}

impl Names {
    pub(super) fn new(model: &Model, classes: &Classes) -> Names {
        let element_of = |name: &str, width: usize, is_class: bool, element: usize| match classes
            .get(name)
            .filter(|_| is_class)
            .and_then(|labels| labels.get(element))
        {
            Some(label) => format!("{name}[{label}]"),
            None if width > 1 => format!("{name}[{element}]"),
            None => name.to_owned(),
        };
        let inputs = model.columns.iter().filter_map(|column| {
            let Column::Input { input, element, lag } = *column else { return None };
            let input = &model.inputs[input];
            let name =
                element_of(&input.name, input.width, input.kind == InputKind::Class, element);
            Some(if lag > 0 { format!("lag({name}, {lag})") } else { name })
        });
        let outputs = model.outputs.iter().flat_map(|output| {
            let width = output.observed_width();
            (0..width).map(move |element| element_of(&output.name, width, output.class, element))
        });
        Names {
            inputs: model.time.iter().map(|time| time.name.clone()).chain(inputs).collect(),
            outputs: outputs.collect(),
            states: model.states.iter().map(|state| state.name.clone()).collect(),
        }
    }

    pub(crate) fn misshapen(found: usize, what: &str, names: &[String]) -> Error {
        let (count, names) = (names.len(), listed(names.iter().map(|name| quoted(name))));
        let error = Error::new(format!("the number of {what}s must be {count}, not {found}"));
        if count > 0 { error.help(format!("they are {names}")) } else { error }
    }

    #[inline]
    pub(crate) fn check_finite(numbers: &[f64], what: &str, names: &[String]) -> Result<()> {
        #[cold]
        fn fault(what: &str, name: &str, value: f64) -> Error {
            Error::new(format!("the {what} {} is {value}", quoted(name)))
        }
        match numbers.iter().position(|number| !number.is_finite()) {
            Some(place) => Err(fault(what, &names[place], numbers[place])),
            None => Ok(()),
        }
    }
}
