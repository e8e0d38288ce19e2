//! `oracle!` and `include_oracle!`: a model's tokens or file become text, and the compiler does the rest.

#![forbid(unsafe_code)]

mod text;

use std::path::PathBuf;

use oracle_dsl::{Diagnostics, Options, compile, type_name};
use proc_macro::{Span, TokenStream};
use quote::quote;
use syn::LitStr;

use text::Text;

#[proc_macro]
pub fn oracle(tokens: TokenStream) -> TokenStream {
    inline(&Text::of(tokens)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro]
pub fn include_oracle(path: TokenStream) -> TokenStream {
    syn::parse(path).and_then(included).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn inline(text: &Text) -> syn::Result<proc_macro2::TokenStream> {
    let source = &text.source;
    let compiled = compile(source, &Options::default()).map_err(|faults| text.blame(&faults))?;
    let name = compiled.model.name.as_deref().ok_or_else(|| {
        let message = "this model has no name for its type\nhelp: start it with `model Reactor;`";
        syn::Error::new(Span::call_site().into(), message)
    })?;
    compiled.to_rust(name, quote!(#source), &[]).map_err(|faults| text.blame(&faults))
}

fn included(literal: LitStr) -> syn::Result<proc_macro2::TokenStream> {
    let (written, fault) = (literal.value(), |message| syn::Error::new(literal.span(), message));
    let beside = literal.span().unwrap().local_file().map(|file| file.with_file_name(""));
    let folders =
        beside.into_iter().chain(std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from));
    let path = folders.map(|folder| folder.join(&written)).find(|path| path.exists()).ok_or_else(
        || {
            fault(format!(
                "there is no {written} beside this file, nor beside the crate's Cargo.toml"
            ))
        },
    )?;
    let (source, path) = std::fs::read_to_string(&path)
        .and_then(|source| Ok((source, std::path::absolute(&path)?)))
        .map_err(|why| fault(format!("cannot read {written}: {why}")))?;
    let rendered = |faults: Diagnostics| {
        fault(faults.render(&source, &written, false).trim_start_matches("error: ").to_owned())
    };
    let compiled = compile(&source, &Options::default()).map_err(rendered)?;
    let name = type_name(&path.file_stem().unwrap_or_default().to_string_lossy());
    // Through `include_str!`, cargo learns to rebuild when the file changes.
    let path = path.to_string_lossy();
    compiled.to_rust(&name, quote!(::core::include_str!(#path)), &[]).map_err(rendered)
}
