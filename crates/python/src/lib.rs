//! `halflit._native`. `python/halflit/_native.pyi` describes it; the package around it only converts arguments.

mod data;
mod logs;
mod model;
mod work;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use halflit::{Config, Error, Settings};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use data::Data;
use model::{Model, as_bytes, places};
use work::interruptibly;

/// Flags of `train`, and data in memory by the key that it stands for.
fn settings(flags: Vec<OsString>, held: HashMap<String, Data>) -> halflit::Result<Settings> {
    let settings = halflit_cli::train_settings(flags).map_err(Error::Invalid)?;
    Ok(held.into_iter().fold(settings, |settings, (key, data)| settings.provide(&key, data.0)))
}

fn resolve(flags: Vec<OsString>, held: HashMap<String, Data>) -> halflit::Result<Config> {
    settings(flags, held)?.resolve()
}

/// Returns the run's folder, and its summary as JSON.
#[pyfunction]
fn train(py: Python, flags: Vec<OsString>, held: HashMap<String, Data>) -> PyResult<(PathBuf, String)> {
    interruptibly(py, move |watch| {
        let summary = halflit::train(&resolve(flags, held)?, watch)?;
        Ok((watch.folder.clone(), serde_json::json!(summary).to_string()))
    })
}

type Bytes<'py> = Bound<'py, PyByteArray>;

/// Returns the model, its summary as JSON, and the training items' distributions and answers.
#[pyfunction]
fn fit(
    py: Python<'_>,
    flags: Vec<OsString>,
    held: HashMap<String, Data>,
) -> PyResult<(Model, String, Bytes<'_>, Bytes<'_>)> {
    let (fit, device) = interruptibly(py, move |watch| {
        let config = resolve(flags, held)?;
        Ok((halflit::fit(&config, watch)?, config.device))
    })?;
    let (summary, answers) = (serde_json::json!(fit.summary).to_string(), places(fit.answers));
    Ok((Model::new(fit.model, device), summary, as_bytes(py, &fit.distributions), as_bytes(py, &answers)))
}

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python, words: Vec<OsString>) -> u8 {
    py.detach(|| halflit_cli::run_words(words))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Data, Model, fit, main, train};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
