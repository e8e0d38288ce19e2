//! The `orc` command.

fn main() -> std::process::ExitCode {
    ml_oracle::cli::run(std::env::args_os()).into()
}
