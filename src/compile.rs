//! From a model's text to machine code.

use std::fmt;

use oracle_dsl::loops::Instruction;
use oracle_dsl::{Compiled, Diagnostics, Options};
use oracle_runtime::{Executable, Fit, Model};

use crate::export::{self, CSource};
use crate::jit;

/// Compiles a model to machine code.
pub fn compile(text: &str) -> Result<Executable, CompileError> {
    Source::new(text).compile()
}

/// Writes a fit as C. The names of its functions start with that of the model, or else with `name`.
pub fn export_c(fit: &Fit, name: &str) -> Result<CSource, CompileError> {
    let mut source = Source::of_fit(fit).named(name);
    source.options.exports = true;
    let compiled = source.lower()?;
    let trained =
        source.executable(compiled.model.clone(), compiled.bodies.clone())?.with_fit(fit.clone());
    trained
        .and_then(|trained| export::write(&compiled, &trained, name))
        .map_err(CompileError::plain)
}

/// A model's text, with what may be changed without editing it.
#[derive(Clone, Debug)]
pub struct Source {
    text: String,
    name: String,
    options: Options,
}

/// What the compiler can print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// Rust, as `oracle!` generates it
    Rust,
    /// The loops and kernel calls that a back end translates
    Ir,
    /// Cranelift's IR for this processor
    Clif,
}

/// Why a model does not compile. It prints each fault with its line.
#[derive(Clone, Debug)]
pub struct CompileError {
    plain: String,
    coloured: String,
}

impl Source {
    pub fn new(text: impl Into<String>) -> Source {
        Source { text: text.into(), name: "model".into(), options: Options::default() }
    }

    /// The model that a fit was made with.
    pub fn of_fit(fit: &Fit) -> Source {
        Source {
            options: Options {
                set: fit.constants.clone(),
                picks: Some(fit.picks.clone()),
                ..Options::default()
            },
            ..Source::new(&fit.source)
        }
    }

    /// What messages call it, such as its path.
    pub fn named(self, name: impl Into<String>) -> Source {
        Source { name: name.into(), ..self }
    }

    /// Gives a constant another value.
    pub fn set(mut self, constant: impl Into<String>, value: f64) -> Source {
        self.options.set.push((constant.into(), value));
        self
    }

    /// Has predictions report a named quantity beside the outputs.
    pub fn show(mut self, quantity: impl Into<String>) -> Source {
        self.options.show.push(quantity.into());
        self
    }

    fn rendered(&self, faults: &Diagnostics) -> CompileError {
        let render = |colour| faults.render(&self.text, &self.name, colour);
        CompileError { plain: render(false), coloured: render(true) }
    }

    fn lower(&self) -> Result<Compiled, CompileError> {
        oracle_dsl::compile(&self.text, &self.options).map_err(|faults| self.rendered(&faults))
    }

    /// The same text with even spaces and indentation.
    pub fn formatted(&self) -> Result<String, CompileError> {
        oracle_dsl::format(&self.text).map_err(|faults| self.rendered(&faults))
    }

    fn executable(
        &self,
        model: oracle_abi::Model,
        bodies: Vec<Vec<Instruction>>,
    ) -> Result<Executable, CompileError> {
        let code = jit::compile(&model, bodies, None).map_err(CompileError::of_back_end)?;
        Ok(Executable::new(model, code, self.text.clone(), self.options.set.clone()))
    }

    pub fn compile(&self) -> Result<Executable, CompileError> {
        let executable = |Compiled { model, bodies, .. }| self.executable(model, bodies);
        let mut first = self.lower()?;
        let rivals = std::mem::take(&mut first.rivals)
            .into_iter()
            .map(executable)
            .collect::<Result<_, _>>()?;
        Ok(executable(first)?.with_rivals(rivals))
    }

    pub fn emit(&self, what: Emit) -> Result<String, CompileError> {
        let compiled = self.lower()?;
        let mut text = String::new();
        match what {
            Emit::Rust => {
                let stem = std::path::Path::new(&self.name).file_stem().unwrap_or_default();
                let name = oracle_dsl::type_name(&stem.to_string_lossy());
                text = compiled
                    .to_rust_file(&name, &self.text, &self.options.set)
                    .map_err(|faults| self.rendered(&faults))?;
            }
            Emit::Ir => text = compiled.to_string(),
            Emit::Clif => drop(
                jit::compile(&compiled.model, compiled.bodies, Some(&mut text))
                    .map_err(CompileError::of_back_end)?,
            ),
        }
        Ok(text)
    }
}

impl CompileError {
    fn of_back_end(why: jit::Fault) -> CompileError {
        CompileError::plain(format_args!("cannot generate machine code: {why}"))
    }

    fn plain(why: impl fmt::Display) -> CompileError {
        let plain = format!("error: {why}");
        CompileError { coloured: plain.clone(), plain }
    }

    /// The message in a terminal's colours.
    pub fn coloured(&self) -> &str {
        &self.coloured
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.plain)
    }
}

impl std::error::Error for CompileError {}
