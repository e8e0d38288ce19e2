//! ml-oracle's compiler, from source text to loops in which every decision is made.
//!
//! ```text
//! text ─ parse ─ check ─ differentiate ─ schedule ─ loops
//! ```

#![forbid(unsafe_code)]

mod candidates;
mod check;
mod diagnostic;
mod differentiate;
mod enclose;
mod graph;
pub mod limits;
pub mod loops;
mod print;
mod program;
mod reference;
mod rust;
mod schedule;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use oracle_grammar::Span;
pub use program::{Export, ExportKind};
pub use rust::type_name;

use oracle_abi::Model;

/// What a caller may change without editing the model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// New values for constants.
    pub set: Vec<(String, f64)>,
    /// Named quantities that predictions report beside the outputs.
    pub show: Vec<String>,
    /// The alternative of each `choose`, where only one candidate is wanted.
    pub picks: Option<Vec<usize>>,
    /// Whether to add the functions of an export.
    pub exports: bool,
}

/// A model, ready for a back end.
pub struct Compiled {
    pub model: Model,
    /// The body of each of the model's functions.
    pub bodies: Vec<Vec<loops::Instruction>>,
    /// The other candidates, if the model has a `choose`.
    pub rivals: Vec<Compiled>,
    pub exports: Vec<Export>,
    equations: check::Equations,
    docs: rust::Docs,
}

/// Compiles a model, or says all that is wrong with it.
pub fn compile(source: &str, options: &Options) -> Result<Compiled, Diagnostics> {
    on_a_deep_stack(|| pipeline(source, options))
}

/// The same model with even spaces and indentation.
pub fn format(source: &str) -> Result<String, Diagnostics> {
    on_a_deep_stack(|| {
        Ok(oracle_grammar::format(source).map_err(|e| Diagnostic::syntax(source, e))?)
    })
}

/// Where the name at this offset is declared.
pub fn definition(source: &str, offset: usize) -> Option<Span> {
    on_a_deep_stack(|| Ok(oracle_grammar::definition(source, offset))).ok()?
}

/// The passes over the syntax tree recurse, as deep as the stated limits allow.
fn on_a_deep_stack<R: Send>(
    work: impl FnOnce() -> Result<R, Diagnostics> + Send,
) -> Result<R, Diagnostics> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(limits::STACK)
            .spawn_scoped(scope, work)
            .map_err(|why| Diagnostic::general(format!("cannot start the compiler: {why}")))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn pipeline(source: &str, options: &Options) -> Result<Compiled, Diagnostics> {
    let parse = |text: &str| oracle_grammar::parse(text).map_err(|e| Diagnostic::syntax(text, e));
    let tree = parse(source)?;
    if tree.choices.is_empty() {
        return lower(source, tree, options);
    }
    let (mut all, mut terms) = (Vec::new(), None);
    for candidates::Candidate { text, picks, choices } in candidates::all(source, &tree, options)? {
        let tree = parse(&text)?;
        let filters = check::identity::of_filters(&tree.statements);
        let mut compiled = lower(&text, tree, options)?;
        let own = (filters, candidates::common_settings(&compiled.model.settings));
        if *terms.get_or_insert_with(|| own.clone()) != own {
            return Err(Diagnostic::general("all candidates are judged on the same rows in the same way, so `choose` cannot change that").help("of the settings, it suits `optimizer`, `solver`, `starts`, `scaling`, `precision`, `points` and `freeze`").into());
        }
        (compiled.model.picks, compiled.model.choices) = (picks, choices);
        all.push(compiled);
    }
    let first = all.remove(0);
    Ok(Compiled { rivals: all, ..first })
}

fn lower(
    source: &str,
    tree: oracle_grammar::Tree,
    options: &Options,
) -> Result<Compiled, Diagnostics> {
    let (mut model, mut equations) = check::check(source, &tree.statements, options)?;
    let planned =
        if options.exports { program::plan_exports(&model, &mut equations)? } else { Vec::new() };
    let (bodies, exports) = program::assemble(&mut model, &mut equations, planned);
    if model
        .program
        .functions
        .iter()
        .any(|function| function.frame + function.work + function.sums > limits::MEMORY)
    {
        let message =
            format!("a block of rows would need more than {} numbers of memory", limits::MEMORY);
        return Err(Diagnostic::general(message)
            .help("use fewer or narrower vectors and layers")
            .into());
    }
    Ok(Compiled {
        model,
        bodies,
        rivals: Vec::new(),
        exports,
        equations,
        docs: rust::Docs::of(tree),
    })
}
