//! The `orc` command.

mod arguments;
mod commands;
mod describe;
mod draft;
mod files;
mod format;
mod json;
mod lsp;
mod progress;
mod summary;

use std::io::{IsTerminal, Write};

use crate::{CompileError, Error, Executable, Trained};
use clap::{CommandFactory, Parser};

use arguments::{Cli, Command};
pub use files::model_text;

/// Why a command did not finish.
enum Failure {
    Model(CompileError),
    Run(Error),
    Output(std::io::Error),
    /// It has finished, but this is not met.
    Unmet(String),
}

type Result<T = ()> = std::result::Result<T, Failure>;

/// What `orc train` prints of a fit: for people, and as JSON.
pub fn summaries(trained: &Trained<Executable>) -> (String, String) {
    let mut text = Vec::new();
    summary::training(trained.executable().description(), trained, &mut text)
        .expect("memory takes any text");
    (String::from_utf8_lossy(&text).into_owned(), json::training(trained).to_string())
}

/// Runs a command line, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    let mut out = std::io::BufWriter::new(std::io::stdout());
    let result = match Cli::parse_from(arguments).command {
        Command::Check(arguments) => commands::check(&arguments, &mut out),
        Command::Train(arguments) => commands::train(&arguments, &mut out),
        Command::Eval(arguments) => commands::eval(&arguments, &mut out),
        Command::Predict(arguments) => commands::predict(&arguments, &mut out),
        Command::Verify(arguments) => commands::verify(&arguments, &mut out),
        Command::Profile(arguments) => commands::profile(&arguments, &mut out),
        Command::Report(arguments) => commands::report(&arguments, &mut out),
        Command::New(arguments) => commands::new(&arguments, &mut out),
        Command::Fmt(arguments) => format::run(&arguments, &mut out),
        Command::Lsp => lsp::serve(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "orc", &mut script);
            out.write_all(&script).map_err(Failure::from)
        }
        Command::Build(arguments) => commands::build(&arguments, &mut out),
    };
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let flushed = out.flush();
    match result.and_then(|()| Ok(flushed?)) {
        Ok(()) => return 0,
        // Whoever closed the pipe has read enough.
        Err(Failure::Output(why)) if why.kind() == std::io::ErrorKind::BrokenPipe => {
            return 0;
        }
        Err(Failure::Unmet(what)) => {
            tell(what);
            return 3;
        }
        Err(Failure::Output(why)) => tell(format_args!("error: cannot write the output: {why}")),
        Err(Failure::Model(faults)) if colour => tell(faults.coloured()),
        Err(Failure::Model(faults)) => tell(faults),
        Err(Failure::Run(why)) => tell(format_args!("error: {why}")),
    }
    1
}

/// Writes a line to standard error, if that is still open.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

impl From<CompileError> for Failure {
    fn from(faults: CompileError) -> Self {
        Failure::Model(faults)
    }
}

impl From<Error> for Failure {
    fn from(why: Error) -> Self {
        Failure::Run(why)
    }
}

impl From<std::io::Error> for Failure {
    fn from(why: std::io::Error) -> Self {
        Failure::Output(why)
    }
}

impl From<csv::Error> for Failure {
    fn from(why: csv::Error) -> Self {
        Failure::Output(match why.into_kind() {
            csv::ErrorKind::Io(why) => why,
            other => std::io::Error::other(format!("{other:?}")),
        })
    }
}
