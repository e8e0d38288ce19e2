//! Start values from outside the model: a fit, or JSON.

use std::path::Path;

use oracle_abi::Parameter;
use serde_json::{Map, Value};

use super::{Fit, Values};
use crate::data::{as_number, composed};
use crate::engine::Binding;
use crate::error::quoted;
use crate::{Error, Result};

/// The most bytes of start values in JSON.
const MOST_JSON: u64 = 256 << 20;

/// Start values for some or all parameters.
#[derive(Clone, Debug)]
pub struct Init {
    origin: String,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Json(Map<String, Value>),
    Fit(Box<Fit>),
}

impl From<Fit> for Init {
    fn from(fit: Fit) -> Init {
        Init { origin: "the fit".into(), content: Content::Fit(fit.into()) }
    }
}

impl From<Values> for Init {
    fn from(values: Values) -> Init {
        let values = values.0.into_iter().map(|(name, tensor)| (name, tensor.to_json()));
        Init { origin: "the start values".into(), content: Content::Json(values.collect()) }
    }
}

impl Init {
    /// Reads a fit, or JSON such as `{"k": 0.3, "f.0.bias": [0, 0], "c0": {"run1": 1.1}}`.
    pub fn open(path: impl AsRef<Path>) -> Result<Init> {
        let origin = path.as_ref().display().to_string();
        let bytes = Fit::read_or(path.as_ref(), MOST_JSON)?;
        if Fit::is_recognised(&bytes) {
            return Ok(Init {
                content: Content::Fit(Fit::from_bytes(&bytes, &origin)?.into()),
                origin,
            });
        }
        Init::parse(&crate::decode(&bytes).map(|(text, _)| text).unwrap_or_default(), origin)
    }

    pub fn from_json(json: &str) -> Result<Init> {
        Init::parse(json, "the start values".into())
    }

    fn parse(json: &str, origin: String) -> Result<Init> {
        match serde_json::from_str(json) {
            Ok(values) => Ok(Init { origin, content: Content::Json(values) }),
            Err(why) => {
                Err(Error::new(format!("{origin} is neither a fit nor a JSON object: {why}")))
            }
        }
    }

    /// The scales that its weights belong to.
    pub(crate) fn scales(&self) -> Option<&Values> {
        match &self.content {
            Content::Fit(fit) => Some(&fit.scales),
            Content::Json(_) => None,
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        match &self.content {
            Content::Fit(fit) => fit.parameters.get(name).is_some(),
            Content::Json(values) => values.contains_key(name),
        }
    }

    fn fault(&self, message: impl std::fmt::Display) -> Error {
        Error::new(format!("{}: {message}", self.origin))
    }

    fn parameter<'m>(&self, binding: &Binding<'m>, name: &str) -> Result<&'m Parameter> {
        let parameters = &binding.model.parameters;
        parameters.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
            let unknown = self.fault(format!("the model has no parameter {}", quoted(name)));
            unknown.suggest(name, parameters.iter().map(|parameter| parameter.name.as_str()))
        })
    }

    fn misshapen(&self, parameter: &Parameter) -> Error {
        let shape = match parameter.shape[..] {
            [] => "one finite number".into(),
            [length] => format!("a list of {length} numbers"),
            _ => format!("{} lists of {} numbers each", parameter.shape[0], parameter.shape[1]),
        };
        self.fault(format!("`{}` must be {shape}", parameter.name))
    }

    /// Writes its values into the vector. `others` are the labels of held-out groups.
    pub(crate) fn write(
        &self,
        binding: &Binding,
        others: &[&str],
        vector: &mut [f64],
    ) -> Result<()> {
        match &self.content {
            Content::Fit(fit) => {
                for (name, tensor) in &fit.parameters.0 {
                    let parameter = self.parameter(binding, name)?;
                    if tensor.shape != parameter.shape
                        || tensor.groups.is_some() && parameter.per.is_none()
                    {
                        return Err(self.misshapen(parameter));
                    }
                }
                fit.parameters.write(binding, vector);
            }
            Content::Json(values) => {
                for (name, value) in values {
                    self.write_json(
                        binding,
                        self.parameter(binding, name)?,
                        value,
                        others,
                        vector,
                    )?;
                }
            }
        }
        for parameter in &binding.model.parameters {
            let places = binding.layout.places(parameter, &binding.data.sheet);
            for (element, value) in
                places.into_iter().flat_map(|(_, places)| vector[places].iter().enumerate())
            {
                let (name, [lower, upper]) = (&parameter.name, parameter.bounds(element));
                if !(lower..=upper).contains(value) {
                    let whose = if parameter.signs.is_empty() {
                        "its bounds"
                    } else {
                        "what its `where` allows,"
                    };
                    return Err(self.fault(format!(
                        "`{name}` is {value}, outside {whose} [{lower}, {upper}]"
                    )));
                }
            }
        }
        Ok(())
    }

    fn write_json(
        &self,
        binding: &Binding,
        parameter: &Parameter,
        value: &Value,
        others: &[&str],
        vector: &mut [f64],
    ) -> Result<()> {
        let places = binding.layout.places(parameter, &binding.data.sheet);
        let by_group = value.as_object().filter(|_| parameter.per.is_some());
        let labels = || places.iter().filter_map(|(label, _)| *label).chain(others.iter().copied());
        if let Some(label) = by_group
            .into_iter()
            .flat_map(Map::keys)
            .find(|label| labels().all(|known| !is_alike(known, label)))
        {
            let unknown = self.fault(format!(
                "the data has no group {} for `{}`",
                quoted(label),
                parameter.name
            ));
            return Err(unknown.suggest(label, labels()));
        }
        for (label, places) in &places {
            let Some(value) = by_group.zip(*label).map_or(Some(value), |(groups, label)| {
                groups
                    .get(label)
                    .or_else(|| Some(groups.iter().find(|(own, _)| is_alike(own, label))?.1))
            }) else {
                continue;
            };
            let mut numbers = Vec::new();
            flatten(value, &parameter.shape, &mut numbers)
                .ok_or_else(|| self.misshapen(parameter))?;
            vector[places.clone()].copy_from_slice(&numbers);
        }
        Ok(())
    }
}

fn is_alike(a: &str, b: &str) -> bool {
    as_number(&composed(a)) == as_number(&composed(b))
}

fn flatten(value: &Value, shape: &[usize], numbers: &mut Vec<f64>) -> Option<()> {
    let Some((&length, rest)) = shape.split_first() else {
        return value.as_f64().map(|number| numbers.push(number));
    };
    value
        .as_array()
        .filter(|items| items.len() == length)?
        .iter()
        .try_for_each(|item| flatten(item, rest, numbers))
}
