//! The library's calls for Python. `ml_oracle/` gives them their Python form, and `_native.pyi` their types.

mod fit;
mod model;
mod objective;
mod table;

use pyo3::prelude::*;

pyo3::create_exception!(
    ml_oracle,
    Error,
    pyo3::exceptions::PyValueError,
    "A fault in the model, the data or the numerics."
);

type Result<T> = std::result::Result<T, ml_oracle::Error>;

fn fault(why: impl std::fmt::Display) -> PyErr {
    let text = why.to_string();
    Error::new_err(text.strip_prefix("error: ").unwrap_or(&text).to_owned())
}

/// Runs on threads of its own; 0 takes all cores. A global pool would not survive a `fork`.
fn in_pool<R: Send>(threads: usize, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(8 << 20)
        .build()
        .map_err(fault)?
        .install(work)
        .map_err(fault)
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        Error,
        fit::Fit,
        model::{Model, Study},
        objective::Objective,
        table::Table,
    };

    #[pyfunction]
    fn command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| ml_oracle::cli::run(arguments))
    }
}
