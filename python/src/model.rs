//! A compiled model, and its training: here, or by jobs that go elsewhere as bytes.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ml_oracle::jobs::{self, Done, Job};
use ml_oracle::{Error, Executable, Init, Model as _, Source, Training};
use oracle_abi::{Clock, Headers};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::fit::Fit;
use crate::table::Table;
use crate::{fault, in_pool};

/// How long Ctrl-C may go unseen.
const PAUSE: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
pub struct Model(pub Executable);

/// A fit's bytes, or JSON.
#[derive(FromPyObject)]
pub enum Start {
    Json(String),
    Fit(PyBackedBytes),
}

pub fn init(start: Option<Start>) -> PyResult<Option<Init>> {
    let read = |start| match start {
        Start::Json(json) => Init::from_json(&json),
        Start::Fit(bytes) => ml_oracle::Fit::from_bytes(&bytes, "the fit").map(Init::from),
    };
    start.map(read).transpose().map_err(fault)
}

/// Unlike JSON, this keeps what is not finite.
fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("jobs and results are plain data")
}

/// Its name, whether it is a class, and its columns.
type Output = (String, bool, Vec<String>);

/// Jobs for Python to hand out, and where their results go.
type Errand = (Vec<Vec<u8>>, Sender<Vec<crate::Result<Done>>>);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python,
        text: String,
        name: String,
        constants: Vec<(String, f64)>,
    ) -> PyResult<Model> {
        let source = constants
            .into_iter()
            .fold(Source::new(text).named(name), |source, (constant, value)| {
                source.set(constant, value)
            });
        py.detach(|| source.compile()).map(Model).map_err(fault)
    }

    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<String> {
        ml_oracle::cli::model_text(&path).map_err(fault)
    }

    fn data(&self) -> Option<String> {
        self.0.settings().data.clone()
    }

    /// The columns of the time and the inputs. Then the outputs.
    fn columns(&self) -> (Vec<String>, Vec<Output>) {
        let model = self.0.description();
        let names = |headers: &Headers, width: usize| match headers {
            Headers::Named(names) => names.clone(),
            Headers::Run(first, last) => {
                let between = (1..width.saturating_sub(1)).map(|place| format!("{first}+{place}"));
                [first.clone()]
                    .into_iter()
                    .chain(between)
                    .chain((width > 1).then(|| last.clone()))
                    .collect()
            }
        };
        let time = model.time.iter().filter_map(|time| {
            if let Clock::Column(name) = &time.clock { Some(name.clone()) } else { None }
        });
        let inputs =
            time.chain(model.inputs.iter().flat_map(|input| names(&input.headers, input.width)));
        (
            inputs.collect(),
            model
                .outputs
                .iter()
                .map(|it| (it.name.clone(), it.class, names(&it.headers, it.width)))
                .collect(),
        )
    }

    /// The same model with some other settings.
    fn configured(&self, changes: &str) -> PyResult<Model> {
        let mut model = self.0.clone();
        for (name, value) in serde_json::from_str::<Map<String, Value>>(changes).map_err(fault)? {
            let mut all = serde_json::to_value(model.settings()).map_err(fault)?;
            *all.get_mut(&name).ok_or_else(|| fault(format!("there is no setting `{name}`")))? =
                value;
            *model.settings_mut() = serde_json::from_value(all)
                .map_err(|why| fault(format!("the setting `{name}`: {why}")))?;
        }
        Ok(Model(model))
    }

    /// Trains on another thread, while this one watches for signals and calls `dispatch` with each round of jobs.
    /// Whatever either raises ends training, and carries the best fit so far as `native_fit`.
    fn train(
        &self,
        py: Python,
        data: &Table,
        test: Option<&Table>,
        start: Option<Start>,
        threads: usize,
        dispatch: Option<Bound<PyAny>>,
    ) -> PyResult<Fit> {
        let data = &data.0;
        let (init, test, is_delegated) =
            (init(start)?, test.map(|test| &*test.0), dispatch.is_some());
        let ((errands, inbox), is_stopped) = (channel::<Errand>(), &AtomicBool::new(false));
        let train = move || {
            let flow = |_: &_| {
                if is_stopped.load(Relaxed) {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            let training = init.into_iter().fold(
                test.into_iter().fold(Training::new().observe(flow), Training::test),
                Training::init,
            );
            let delegate = |jobs: &[Job]| {
                let (reply, results) = channel();
                errands.send((jobs.iter().map(encode).collect(), reply)).ok()?;
                results.recv().ok()
            };
            self.0
                .train_with(data, if is_delegated { training.delegate(delegate) } else { training })
        };
        let inbox = Mutex::new(inbox);
        let watch = || loop {
            match py
                .detach(|| inbox.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(PAUSE))
            {
                Ok((jobs, reply)) => {
                    let results: Vec<PyBackedBytes> =
                        dispatch.as_ref().expect("it takes the jobs").call1((jobs,))?.extract()?;
                    let decode =
                        |bytes: &PyBackedBytes| rmp_serde::from_slice(bytes).map_err(fault);
                    _ = reply.send(results.iter().map(decode).collect::<PyResult<_>>()?);
                }
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Ok::<_, PyErr>(()),
            }
        };
        std::thread::scope(|scope| {
            let trainer = scope.spawn(|| in_pool(threads, train));
            let watched = watch();
            is_stopped.store(true, Relaxed);
            let trained = py.detach(|| {
                drop(std::mem::replace(
                    &mut *inbox.lock().unwrap_or_else(PoisonError::into_inner),
                    channel().1,
                ));
                trainer.join()
            });
            let trained = trained.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(Fit);
            let Err(raised) = watched else { return trained };
            raised.value(py).setattr("native_fit", trained.ok())?;
            Err(raised)
        })
    }
}

/// What a worker needs for any job of one search.
#[pyclass(frozen)]
pub struct Study(jobs::Study);

#[pymethods]
impl Study {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        data: &Table,
        test: Option<&Table>,
        start: Option<Start>,
    ) -> PyResult<Study> {
        let (model, data) = (&model.0, &data.0);
        let (init, test) = (init(start)?, test.map(|test| &*test.0));
        py.detach(|| in_pool(1, || jobs::Study::new(model.candidates(), data, test, init)))
            .map(Study)
    }

    fn run(&self, py: Python, job: &[u8]) -> PyResult<Vec<u8>> {
        let run = || {
            let job = rmp_serde::from_slice(job)
                .map_err(|why| Error::new(format!("cannot read the job: {why}")))?;
            Ok(encode(&self.0.run(&job, &mut |_| ControlFlow::Continue(()))))
        };
        py.detach(|| in_pool(1, run))
    }
}
