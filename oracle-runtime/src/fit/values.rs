//! Learned values by name, and their place in the vector that optimisers move.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::Range;

use oracle_abi::{Method, Model};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::data::{as_number, composed};
use crate::engine::Binding;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tensor {
    /// Empty for a scalar.
    pub shape: Vec<usize>,
    /// The labels of a parameter with `per`. Each has its own values of this shape.
    pub groups: Option<Vec<String>>,
    /// Group after group, and row after row.
    pub numbers: Vec<f64>,
}

/// Tensors by name, in the model's order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(pub Vec<(String, Tensor)>);

impl Tensor {
    pub(crate) fn vector(numbers: Vec<f64>) -> Tensor {
        Tensor { shape: vec![numbers.len()], groups: None, numbers }
    }

    pub(crate) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// The mean over the groups.
    pub(crate) fn mean(&self) -> Vec<f64> {
        let (width, count) = (self.width(), self.numbers.len() / self.width());
        (0..width)
            .map(|element| {
                self.numbers[element..].iter().step_by(width).sum::<f64>() / count as f64
            })
            .collect()
    }

    /// Nested arrays, under each group's label if it has groups. What is not finite is `null`.
    pub fn to_json(&self) -> Value {
        fn nest(shape: &[usize], numbers: &[f64]) -> Value {
            match shape {
                [] => numbers[0].into(),
                [count, rest @ ..] => {
                    numbers.chunks(numbers.len() / count).map(|part| nest(rest, part)).collect()
                }
            }
        }
        let Some(groups) = &self.groups else { return nest(&self.shape, &self.numbers) };
        let parts = self.numbers.chunks(self.width()).map(|part| nest(&self.shape, part));
        groups.iter().cloned().zip(parts).collect::<Map<_, _>>().into()
    }
}

impl std::ops::Index<&str> for Values {
    type Output = Tensor;

    /// Panics if there is no such name; [`Values::get`] does not.
    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("there is no parameter `{name}`"))
    }
}

impl Values {
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, tensor)| tensor)
    }

    pub fn to_json(&self) -> Value {
        self.0
            .iter()
            .map(|(name, tensor)| (name.clone(), tensor.to_json()))
            .collect::<Map<_, _>>()
            .into()
    }

    pub(crate) fn from_vector(binding: &Binding, vector: &[f64]) -> Values {
        let named = binding.model.parameters.iter().map(|parameter| {
            let places = binding.layout.places(parameter, &binding.data.sheet);
            let groups = places.iter().map(|(label, _)| label.map(str::to_owned)).collect();
            let numbers =
                places.into_iter().flat_map(|(_, places)| &vector[places]).copied().collect();
            (parameter.name.clone(), Tensor { shape: parameter.shape.clone(), groups, numbers })
        });
        Values(named.collect())
    }

    /// Each value's place in the vector, for [`Values::gather`].
    pub(crate) fn places(binding: &Binding) -> Values {
        Values::from_vector(
            binding,
            &(0..binding.layout.length).map(|place| place as f64).collect::<Vec<_>>(),
        )
    }

    /// The values at these places of a vector, as a [`Surface`](crate::Surface) gives them.
    pub fn gather(&self, vector: &[f64]) -> Values {
        let mut values = self.clone();
        values
            .0
            .iter_mut()
            .flat_map(|(_, tensor)| &mut tensor.numbers)
            .for_each(|place| *place = vector[*place as usize]);
        values
    }

    /// Writes these values, whose shapes are the model's, into a vector. A group that they do not
    /// know takes the mean of the others. Returns the places of such groups.
    pub(crate) fn write(&self, binding: &Binding, vector: &mut [f64]) -> Vec<usize> {
        let mut unseen = Vec::new();
        for parameter in &binding.model.parameters {
            let Some(tensor) = self.get(&parameter.name) else { continue };
            let labels = tensor.groups.iter().flatten().map(|label| composed(label));
            let known: HashMap<Cow<str>, &[f64]> =
                labels.zip(tensor.numbers.chunks(tensor.width())).collect();
            let alike = LazyCell::new(|| {
                let labels = tensor.groups.iter().flatten().map(|label| as_number(label));
                labels.zip(tensor.numbers.chunks(tensor.width())).collect::<HashMap<_, _>>()
            });
            let mean: Vec<f64> = tensor
                .mean()
                .into_iter()
                .map(|mean| mean.clamp(parameter.lower, parameter.upper))
                .collect();
            for (label, places) in binding.layout.places(parameter, &binding.data.sheet) {
                let own = label.map_or(Some(&tensor.numbers[..parameter.width()]), |label| {
                    known.get(label).or_else(|| alike.get(as_number(label))).copied()
                });
                vector[places.clone()].copy_from_slice(own.unwrap_or(&mean));
                unseen.extend(places.filter(|_| own.is_none()));
            }
        }
        unseen
    }

    pub(crate) fn from_scales(model: &Model, scales: &[f64]) -> Values {
        Values(
            scale_places(model)
                .map(|(name, places)| (name, Tensor::vector(scales[places].to_vec())))
                .collect(),
        )
    }

    pub(crate) fn to_scales(&self, model: &Model) -> Vec<f64> {
        let mut scales = vec![1.0; model.program.shared.scales.len()];
        self.write_scales(model, &mut scales);
        scales
    }

    /// Writes the scales that these values hold at the model's sizes.
    pub(crate) fn write_scales(&self, model: &Model, scales: &mut [f64]) {
        for (name, places) in scale_places(model) {
            if let Some(tensor) =
                self.get(&name).filter(|tensor| tensor.numbers.len() == places.len())
            {
                scales[places].copy_from_slice(&tensor.numbers);
            }
        }
    }
}

/// The name of each run of scales.
fn scale_places(model: &Model) -> impl Iterator<Item = (String, Range<usize>)> {
    let of_functions = model.learned.iter().flat_map(|learned| {
        let parts = ["centre", "factor", "offset", "size"].into_iter().zip(learned.scale_places());
        let constructed = ["level", "variation", "least", "most"]
            .into_iter()
            .zip(learned.construction_places().into_iter().flatten());
        parts.chain(constructed).map(|(part, places)| (format!("{}.{part}", learned.name), places))
    });
    let of_processes = model.processes.iter().flat_map(|process| {
        let learned = &model.learned[process.learned];
        let widths = process.hypers.iter().map(|hyper| model.parameters[hyper.parameter].width());
        let prior = if let Method::Unlabelled { prior, .. } = process.method {
            prior..prior + 1 + widths.sum::<usize>()
        } else {
            0..0
        };
        let parts = [
            ("inducing", process.points..process.points + process.inducing * learned.arity()),
            ("prior", prior),
        ];
        parts
            .into_iter()
            .filter(|(_, places)| !places.is_empty())
            .map(|(part, places)| (format!("{}.{part}", learned.name), places))
    });
    of_functions.chain(of_processes).chain(model.outputs.iter().map(|output| {
        (format!("{}.weight", output.name), output.scales..output.scales + output.width)
    }))
}
