//! A fit with its code.

use std::path::PathBuf;

use ml_oracle::{Executable, Model as _, Source, Trained};
use pyo3::prelude::*;

use crate::table::{Predicted, Table, predicted};
use crate::{fault, in_pool};

#[pyclass(frozen)]
pub struct Fit(pub Trained<Executable>);

fn compiled(fit: ml_oracle::Fit, show: &[String]) -> PyResult<Fit> {
    let executable =
        show.iter().fold(Source::of_fit(&fit), Source::show).compile().map_err(fault)?;
    in_pool(1, || executable.with_fit(fit)).map(Fit)
}

#[pymethods]
impl Fit {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Fit> {
        py.detach(|| compiled(ml_oracle::Fit::load(path).map_err(fault)?, &[]))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Fit> {
        py.detach(|| compiled(ml_oracle::Fit::from_bytes(bytes, "the pickle").map_err(fault)?, &[]))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(fault)
    }

    fn showing(&self, py: Python, quantities: Vec<String>) -> PyResult<Fit> {
        py.detach(|| compiled((*self.0).clone(), &quantities))
    }

    fn summaries(&self) -> (String, String) {
        ml_oracle::cli::summaries(&self.0)
    }

    fn parameters(&self) -> String {
        self.0.parameters.to_json().to_string()
    }

    fn classes(&self) -> ml_oracle::Classes {
        self.0.classes.clone()
    }

    /// For each learned function, the name of each number of its arguments.
    fn functions(&self) -> Vec<(String, Vec<String>)> {
        let names = |it: &oracle_abi::Learned| {
            (it.name.clone(), (0..it.arity()).map(|element| it.argument_name(element)).collect())
        };
        self.0.executable().description().learned.iter().map(names).collect()
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: &Table,
        function: Option<&str>,
        level: Option<f64>,
    ) -> PyResult<Predicted<'py>> {
        let predict = || self.0.predict_with(function, &data.0, level);
        predicted(py, py.detach(|| in_pool(1, predict))?)
    }

    fn profile(&self, py: Python, data: &Table, level: f64) -> PyResult<String> {
        let data = &data.0;
        serde_json::to_string(&py.detach(|| in_pool(0, || self.0.profile(data, level)))?)
            .map_err(fault)
    }

    fn report(&self, py: Python, data: Option<&Table>, test: Option<&Table>) -> PyResult<String> {
        let [data, test] = [data, test].map(|table| table.map(|table| &*table.0));
        py.detach(|| in_pool(0, || ml_oracle::report(&self.0, data, test)))
    }

    fn export_c(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        py.detach(|| ml_oracle::export_c(&self.0, &name).map_err(fault)?.save(&path).map_err(fault))
    }
}
