//! The objective for an optimiser in Python. A thread of its own keeps the data bound between calls.

use std::sync::mpsc::{Sender, channel};

use ml_oracle::{Descent, Executable, Init, Model as _, Optimizer, Trained, Training, Values};
use pyo3::prelude::*;

use crate::fit::Fit;
use crate::model::{Model, Start, init};
use crate::table::Table;
use crate::{fault, in_pool};

type Question = (Vec<f64>, Sender<Option<(f64, Vec<f64>)>>);

#[pyclass(frozen)]
pub struct Objective {
    #[pyo3(get)]
    start: Vec<f64>,
    #[pyo3(get)]
    bounds: Vec<(f64, f64)>,
    places: Values,
    /// The model that trains for no epoch, and its fit, which has the scales.
    idle: (Executable, ml_oracle::Fit),
    data: Table,
    questions: Sender<Question>,
}

fn untrained(
    model: &Executable,
    data: &ml_oracle::Table,
    init: Option<Init>,
) -> crate::Result<Trained<Executable>> {
    model.train_with(data, init.into_iter().fold(Training::new(), Training::init))
}

#[pymethods]
impl Objective {
    #[new]
    fn new(py: Python, model: &Model, data: &Table, start: Option<Start>) -> PyResult<Objective> {
        let (model, data) = (&model.0, &data.0);
        if model.candidates().len() > 1 {
            return Err(fault("a model with a `choose` has no one objective"));
        }
        let (mut model, init) = (model.clone(), init(start)?);
        let settings = model.settings_mut();
        settings.optimizer = vec![Optimizer::Adam(Descent { epochs: 0, ..Descent::default() })];
        (settings.split, settings.starts, settings.folds, settings.ensemble, settings.goal) =
            (Some([1.0, 0.0, 0.0]), 1, None, None, Vec::new());
        let fit = py.detach(|| in_pool(0, || untrained(&model, data, init)))?.into_fit();
        let ((questions, inbox), (reply, answer)) = (channel::<Question>(), channel());
        let (own, table, first) = (model.clone(), data.clone(), Init::from(fit.clone()));
        let serve = move || {
            let mut surface = match own.surface(&table, Some(&first)) {
                Ok(surface) => surface,
                Err(why) => {
                    _ = reply.send(Err(why));
                    return Ok(());
                }
            };
            let bounds = surface.lower.iter().copied().zip(surface.upper.iter().copied()).collect();
            _ = reply.send(Ok((surface.start.clone(), bounds, surface.places.clone())));
            inbox.into_iter().for_each(|(values, reply)| _ = reply.send(surface.at(&values)));
            Ok(())
        };
        std::thread::spawn(move || in_pool(0, serve).is_ok());
        let answer: crate::Result<_> = py.detach(move || answer.recv()).map_err(fault)?;
        let (start, bounds, places) = answer.map_err(fault)?;
        Ok(Objective {
            start,
            bounds,
            places,
            idle: (model, fit),
            data: Table(data.clone()),
            questions,
        })
    }

    fn at(&self, py: Python, values: Vec<f64>) -> PyResult<Option<(f64, Vec<f64>)>> {
        let (reply, answer) = channel();
        self.questions.send((self.checked(values)?, reply)).map_err(fault)?;
        py.detach(move || answer.recv()).map_err(fault)
    }

    fn fit(&self, py: Python, values: Vec<f64>) -> PyResult<Fit> {
        let (model, mut fit) = self.idle.clone();
        fit.parameters = self.places.gather(&self.checked(values)?);
        py.detach(|| in_pool(0, || untrained(&model, &self.data.0, Some(fit.into())))).map(Fit)
    }
}

impl Objective {
    fn checked(&self, values: Vec<f64>) -> PyResult<Vec<f64>> {
        let (found, wanted) = (values.len(), self.start.len());
        if found == wanted {
            Ok(values)
        } else {
            Err(fault(format!("the objective takes {wanted} values, not {found}")))
        }
    }
}
