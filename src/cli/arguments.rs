//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

/// Compiles, trains and runs hybrid process models
#[derive(Parser)]
#[command(name = "orc", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first model for a file of data
    New(New),
    /// Check a model, and say what it learns and how it reads its data
    Check(Check),
    /// Train a model, print a summary, and save the fit
    Train(Train),
    /// Print the objective and its gradient at the start values
    Eval(Eval),
    /// Print a fit's predictions as CSV
    Predict(Predict),
    /// Prove each `where` and `require` of a fit, or find a counterexample
    Verify(Verify),
    /// Print profile-likelihood intervals of the parameters
    Profile(Profile),
    /// Write a page of HTML that shows a fit
    Report(Report),
    /// Print the generated code, or a fit as C
    Build(Build),
    /// Even out the spaces and the indentation of models
    Fmt(Format),
    /// Serve an editor, on standard input and output
    Lsp,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Format {
    /// The models' files; `-` formats standard input to standard output
    #[arg(required = true)]
    pub models: Vec<PathBuf>,
    /// Change nothing, and fail if any would change
    #[arg(long)]
    pub check: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Target {
    /// Rust, as `oracle!` generates it
    Rust,
    /// A fit as C99, also for CasADi; with `--out`, its header goes beside it
    C,
    /// The loops and kernel calls that a back end translates
    Ir,
    /// Cranelift's IR for this processor
    Clif,
}

#[derive(Args)]
pub struct Model {
    /// The model's file
    pub model: PathBuf,
    /// Give a constant another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, f64)>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub model: Model,
    /// The data, in place of the model's `data`
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub model: Model,
    /// The data, in place of the model's `data`; repeat it for several files, and `-` is standard input
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
    /// Start values: a fit, or JSON such as {"k": 0.3}
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,
    /// The seed of all random choices, in place of the model's `seed`
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many threads to use; the result does not depend on it [default: all cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    pub run: Eval,
    /// Test rows, in place of a share of the data
    #[arg(long, value_name = "FILE")]
    pub test: Vec<PathBuf>,
    /// Where to save the fit [default: the model's path, ending in .fit]
    #[arg(long, value_name = "FIT")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Predict {
    /// A file that `orc train` saved
    pub fit: PathBuf,
    /// The rows to predict; `-` is standard input
    #[arg(long, value_name = "FILE", required = true)]
    pub data: Vec<PathBuf>,
    /// The mark of decimals, in place of the model's `decimal`
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    pub decimal: Option<String>,
    /// The order of dates, in place of the model's `dates`
    #[arg(long, value_name = "ORDER", value_parser = ["day_first", "month_first"])]
    pub dates: Option<String>,
    /// Evaluate this learned function, on columns named after its arguments
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Add a column for a named quantity
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "function")]
    pub show: Vec<String>,
    /// Add the ends of an interval with this probability, such as 0.95
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    pub interval: Option<f64>,
}

#[derive(Args)]
pub struct Verify {
    /// A file that `orc train` saved
    pub fit: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct New {
    /// The data to model
    #[arg(long, value_name = "FILE")]
    pub data: PathBuf,
    /// Write it to this file, which must be new
    #[arg(long, value_name = "MODEL")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Profile {
    /// A file that `orc train` saved
    pub fit: PathBuf,
    /// The data of training, if it has moved
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
    /// The probability of each interval
    #[arg(long, default_value_t = 0.95, value_parser = level)]
    pub level: f64,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Report {
    /// A file that `orc train` saved
    pub fit: PathBuf,
    /// The data of training, if it has moved
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
    /// The test rows, if they have moved or are new
    #[arg(long, value_name = "FILE")]
    pub test: Vec<PathBuf>,
    /// Where to write it [default: the fit's path, ending in .html]
    #[arg(long, value_name = "PAGE")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    pub model: Model,
    /// What to print
    #[arg(long)]
    pub emit: Target,
    /// Write it to this file
    #[arg(long, value_name = "PATH")]
    pub out: Option<PathBuf>,
}

fn assignment(text: &str) -> Result<(String, f64), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    match value.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok((name.trim().to_owned(), number)),
        _ => Err(format!("`{value}` is not a finite number")),
    }
}

fn level(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&level: &f64| level > 0.0 && level < 1.0)
        .ok_or("expected a probability between 0 and 1, such as 0.95")
}
