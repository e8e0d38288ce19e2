//! A model's names as Rust identifiers.

use proc_macro2::{Ident, Span};
use rustc_hash::FxHashSet;

/// The compiler's own names, such as `f.0` and `observed(v)`, lose their marks. A keyword becomes a raw identifier, or gets a `_` if it cannot be one.
pub fn ident(name: &str) -> Ident {
    let is_mark = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric();
    let name = name.replace([']', ')'], "").replace(is_mark, "_");
    match name.as_str() {
        "_" | "self" | "Self" | "super" | "crate" => {
            Ident::new(&format!("{name}_"), Span::call_site())
        }
        "gen" => Ident::new_raw(&name, Span::call_site()),
        _ => syn::parse_str(&name).unwrap_or_else(|_| Ident::new_raw(&name, Span::call_site())),
    }
}

/// The name of the type for a model that has only a file's name: `fed-batch` gives `FedBatch`.
pub fn type_name(stem: &str) -> String {
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name != "Model" {
        name
    } else {
        format!("My{name}")
    }
}

/// Hands out identifiers that differ from each other.
pub struct Scope(FxHashSet<String>);

impl Scope {
    pub fn without(reserved: &[&str]) -> Scope {
        Scope(reserved.iter().map(|&name| name.to_owned()).collect())
    }

    pub fn fresh(&mut self, name: &str) -> Ident {
        let numbered = (2..).map(|number| ident(&format!("{name}_{number}")));
        let mut candidates = [ident(name)].into_iter().chain(numbered);
        candidates
            .find(|candidate| self.0.insert(candidate.to_string()))
            .expect("the numbers have no end")
    }
}
