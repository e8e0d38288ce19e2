//! The `orc` command.

mod arguments;
mod commands;
mod describe;
mod draft;
mod files;
mod json;
mod progress;
mod summary;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use ml_oracle::{CompileError, Error};

use arguments::{Cli, Command};

/// Why a command did not finish.
enum Failure {
    Model(CompileError),
    Run(Error),
    Output(std::io::Error),
    /// It has finished, but this is not met.
    Unmet(String),
}

type Result<T = ()> = std::result::Result<T, Failure>;

fn main() -> ExitCode {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    let result = match Cli::parse().command {
        Command::Check(arguments) => commands::check(&arguments, &mut out),
        Command::Train(arguments) => commands::train(&arguments, &mut out),
        Command::Eval(arguments) => commands::eval(&arguments, &mut out),
        Command::Predict(arguments) => commands::predict(&arguments, &mut out),
        Command::Verify(arguments) => commands::verify(&arguments, &mut out),
        Command::Profile(arguments) => commands::profile(&arguments, &mut out),
        Command::Report(arguments) => commands::report(&arguments, &mut out),
        Command::New(arguments) => commands::new(&arguments, &mut out),
        Command::Build(arguments) => commands::build(&arguments, &mut out),
    };
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let flushed = out.flush();
    match result.and_then(|()| Ok(flushed?)) {
        Ok(()) => return ExitCode::SUCCESS,
        // Whoever closed the pipe has read enough.
        Err(Failure::Output(why)) if why.kind() == std::io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS;
        }
        Err(Failure::Unmet(what)) => {
            tell(what);
            return ExitCode::from(3);
        }
        Err(Failure::Output(why)) => tell(format_args!("error: cannot write the output: {why}")),
        Err(Failure::Model(faults)) if colour => tell(faults.coloured()),
        Err(Failure::Model(faults)) => tell(faults),
        Err(Failure::Run(why)) => tell(format_args!("error: {why}")),
    }
    ExitCode::FAILURE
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
