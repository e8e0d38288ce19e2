//! Data on its way in and out.

use std::path::PathBuf;
use std::sync::Arc;

use ml_oracle::{Cells, Column, Predictions};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

use crate::fault;

#[pyclass(frozen)]
pub struct Table(pub Arc<ml_oracle::Table>);

fn table(opened: crate::Result<ml_oracle::Table>) -> PyResult<Table> {
    Ok(Table(opened.map_err(fault)?.into()))
}

#[pymethods]
impl Table {
    #[staticmethod]
    fn of_columns(py: Python, columns: Vec<(String, Bound<PyAny>)>) -> PyResult<Table> {
        let column = |(name, cells): (String, Bound<PyAny>)| match PyBuffer::<f64>::get(&cells) {
            Ok(numbers) => Ok((name, Cells::Numbers(numbers.to_vec(py)?))),
            Err(_) => Ok((name, Cells::Text(cells.extract()?))),
        };
        table(ml_oracle::Table::from_columns(
            columns.into_iter().map(column).collect::<PyResult<Vec<_>>>()?,
        ))
    }

    #[staticmethod]
    fn of_paths(py: Python, paths: Vec<PathBuf>) -> PyResult<Table> {
        py.detach(|| table(ml_oracle::Table::open_all(&paths)))
    }

    #[staticmethod]
    fn of_contents(py: Python, files: Vec<(String, PyBackedBytes)>) -> PyResult<Table> {
        py.detach(|| {
            table(ml_oracle::Table::read_all(
                files.iter().map(|(name, bytes)| (name.clone(), &bytes[..])),
            ))
        })
    }

    #[staticmethod]
    fn empty() -> Table {
        Table(ml_oracle::Table::empty().into())
    }

    #[staticmethod]
    fn files(paths: Vec<PathBuf>) -> PyResult<Vec<PathBuf>> {
        ml_oracle::Table::files(&paths).map_err(fault)
    }
}

/// What numpy takes as an array, without a copy.
pub fn numbers<'py>(py: Python<'py>, values: &[f64]) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, size_of_val(values), |bytes| {
        bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(bytes, value)| *bytes = value.to_ne_bytes());
        Ok(())
    })
}

/// The columns by name, and the notes.
pub type Predicted<'py> = (Vec<(String, Bound<'py, PyAny>)>, Vec<String>);

pub fn predicted(py: Python, Predictions { columns, notes }: Predictions) -> PyResult<Predicted> {
    let column = |(name, column)| match column {
        Column::Numbers(values) => Ok((name, numbers(py, &values)?.into_any())),
        Column::Labels(labels) => Ok((name, labels.into_pyobject(py)?)),
    };
    Ok((columns.into_iter().map(column).collect::<PyResult<_>>()?, notes))
}
