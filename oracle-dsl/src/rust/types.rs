//! The structs that a user sees.

use oracle_abi::{Column, InputKind, Model, Parameter, Start};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::Docs;
use super::idents::{Scope, ident};
use crate::Diagnostic;

struct Field {
    name: String,
    /// `None` for a scalar.
    width: Option<usize>,
    doc: Vec<String>,
}

impl Field {
    fn new(name: &str, width: usize, own_doc: Option<&Vec<String>>, doc: String) -> Field {
        Field {
            name: name.to_owned(),
            width: (width > 1).then_some(width),
            doc: own_doc.cloned().unwrap_or(vec![format!(" {doc}")]),
        }
    }

    fn numbers(&self) -> TokenStream {
        self.width.map(Literal::usize_unsuffixed).map_or(quote!(f64), |width| quote!([f64; #width]))
    }
}

fn inputs(model: &Model, docs: &Docs) -> Vec<Field> {
    let time = model
        .time
        .iter()
        .map(|time| Field::new(&time.name, 1, docs.variables.get(&time.name), "The time.".into()));
    let columns = model.columns.iter().filter_map(|column| {
        let Column::Input { input, element: 0, lag } = *column else { return None };
        let (name, input) = (&model.inputs[input].name, &model.inputs[input]);
        let form = if input.kind == InputKind::Class {
            ", with 1 for its class and 0 for the others"
        } else {
            ""
        };
        Some(match lag {
            0 => Field::new(
                name,
                input.width,
                docs.variables.get(name),
                format!("The input `{name}`{form}."),
            ),
            _ => Field::new(
                &format!("{name}_lag{lag}"),
                input.width,
                None,
                format!("`lag({name}, {lag})`{form}."),
            ),
        })
    });
    time.chain(columns).collect()
}

fn outputs(model: &Model, docs: &Docs) -> Vec<Field> {
    let field = |output: &oracle_abi::Output| {
        let doc = format!(
            "The {} `{}`.",
            if output.class { "probability of each class of" } else { "output" },
            output.name
        );
        Field::new(
            &output.name,
            output.observed_width(),
            docs.outputs.get(&output.name).or(docs.variables.get(&output.name)),
            doc,
        )
    };
    model.outputs.iter().map(field).collect()
}

fn states(model: &Model, docs: &Docs) -> Vec<Field> {
    fn stem(state: &oracle_abi::State) -> &str {
        state.name.split('[').next().unwrap_or_default()
    }
    let field = |elements: &[_]| {
        let name = stem(&elements[0]);
        Field::new(name, elements.len(), docs.variables.get(name), format!("The state `{name}`."))
    };
    model.states.chunk_by(|a, b| stem(a) == stem(b)).map(field).collect()
}

fn idents(fields: &[Field]) -> Vec<Ident> {
    let mut scope = Scope::without(&[]);
    fields.iter().map(|field| scope.fresh(&field.name)).collect()
}

/// A struct of plain numbers.
fn record(name: &Ident, doc: &str, fields: &[Field]) -> TokenStream {
    let (names, types, docs) =
        (idents(fields), fields.iter().map(Field::numbers), fields.iter().map(|field| &field.doc));
    let zeros = fields.iter().map(|field| {
        field
            .width
            .map(Literal::usize_unsuffixed)
            .map_or(quote!(0.0), |width| quote!([0.0; #width]))
    });
    let docs = docs.map(|lines| quote!(#(#[doc = #lines])*));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(non_snake_case)]
        pub struct #name {
            #(#docs pub #names: #types,)*
        }

        #[automatically_derived]
        impl ::core::default::Default for #name {
            fn default() -> Self {
                Self { #(#names: #zeros),* }
            }
        }

        ::ml_oracle::glue::record!(#name: #(#names)*);
    }
}

/// Those that all candidates have.
fn parameters(candidates: &[&Model], docs: &Docs, name: &Ident, doc: &str) -> TokenStream {
    let is_common = |own: &Parameter| {
        candidates.iter().all(|model| {
            model.parameters.iter().any(|it| it.name == own.name && it.shape == own.shape)
        })
    };
    let named: Vec<&Parameter> = candidates[0]
        .parameters
        .iter()
        .filter(|parameter| !parameter.is_weight() && is_common(parameter))
        .collect();
    let field = |parameter: &&Parameter| {
        let what = if matches!(parameter.start, Start::Estimated(_)) {
            "start value of"
        } else {
            "parameter"
        };
        let doc = format!(
            "The {what} `{}`{}.",
            parameter.name,
            if parameter.per.is_some() { ", by the label of each group" } else { "" }
        );
        Field {
            width: parameter.shape.first().copied(),
            ..Field::new(&parameter.name, 1, docs.variables.get(&parameter.name), doc)
        }
    };
    let fields: Vec<Field> = named.iter().map(field).collect();
    let types = named.iter().zip(&fields).map(|(parameter, field)| {
        match (&parameter.per, field.numbers()) {
            (Some(_), numbers) => {
                quote!(::std::collections::BTreeMap<::std::string::String, #numbers>)
            }
            (None, numbers) => numbers,
        }
    });
    let (names, keys) = (idents(&fields), fields.iter().map(|field| &field.name));
    let docs = fields.iter().map(|Field { doc, .. }| quote!(#(#[doc = #doc])*));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, PartialEq)]
        #[allow(non_snake_case)]
        pub struct #name {
            #(#docs pub #names: #types,)*
        }

        ::ml_oracle::glue::parameters!(#name: #(#names = #keys)*);
    }
}

pub fn items(candidates: &[&Model], docs: &Docs, name: &str) -> Result<TokenStream, Diagnostic> {
    let (model, layout) = (candidates[0], |model| {
        [inputs, outputs, states].map(|fields| {
            fields(model, docs)
                .into_iter()
                .map(|field| (field.name, field.width))
                .collect::<Vec<_>>()
        })
    });
    if candidates.iter().any(|other| layout(other) != layout(model)) {
        return Err(Diagnostic::general("these candidates differ in their inputs, outputs or states, so no one Rust type fits them").help("choose with `orc train`, and write the winner here"));
    }
    let [of_parameters, of_inputs, of_outputs, of_state] =
        ["Parameters", "Inputs", "Outputs", "State"].map(|part| format_ident!("{name}{part}"));
    let parameters = parameters(
        candidates,
        docs,
        &of_parameters,
        &format!(" The named parameters of [`{name}`]."),
    );
    let inputs =
        record(&of_inputs, &format!(" What [`{name}`] reads in one row."), &inputs(model, docs));
    let outputs = record(
        &of_outputs,
        &format!(" What [`{name}`] predicts for one row."),
        &outputs(model, docs),
    );
    let (state, state_type) = match &model.states[..] {
        [] => (quote!(), quote!(())),
        _ => (
            record(&of_state, &format!(" The state of [`{name}`]."), &states(model, docs)),
            quote!(#of_state),
        ),
    };

    let mut doc = if docs.model.is_empty() {
        vec![" A compiled model.".to_owned()]
    } else {
        docs.model.clone()
    };
    for learned in model.learned.iter().filter(|_| candidates.len() == 1) {
        doc.extend([
            String::new(),
            format!(" It learns `{}` as `{}`.", learned.name, learned.architecture),
        ]);
        doc.extend(docs.variables.get(&learned.name).cloned().unwrap_or_default());
    }
    let name = ident(name);
    Ok(quote! {
        #(#[doc = #doc])*
        #[derive(Clone, Debug)]
        pub struct #name(::ml_oracle::glue::Executable);

        ::ml_oracle::glue::model!(#name: #of_parameters, #of_inputs, #of_outputs, #state_type);

        #parameters
        #inputs
        #outputs
        #state
    })
}
