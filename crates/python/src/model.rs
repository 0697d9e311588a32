//! A trained model.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use halflit::config::Device;
use halflit::{Prediction, ReadOptions, Settings};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyType};

use crate::data::Data;
use crate::work::interruptibly;
use crate::{Bytes, settings};

#[pyclass(frozen, module = "halflit._native")]
pub struct Model {
    model: Arc<halflit::Model>,
    device: Device,
}

type Use<T> = fn(&halflit::Model, &Path, &ReadOptions) -> halflit::Result<T>;

impl Model {
    pub fn new(model: halflit::Model, device: Device) -> Self {
        Self { model: model.into(), device }
    }

    fn open(
        py: Python,
        device: String,
        open: impl FnOnce(Device) -> halflit::Result<halflit::Model> + Send + 'static,
    ) -> PyResult<Self> {
        interruptibly(py, move |_| {
            let device = Settings::default().set("device", device).resolve_keys()?.device;
            Ok(Self::new(open(device)?, device))
        })
    }

    fn apply<T: Send + 'static>(
        &self,
        py: Python,
        flags: Vec<OsString>,
        held: HashMap<String, Data>,
        apply: Use<T>,
    ) -> PyResult<T> {
        let model = self.model.clone();
        interruptibly(py, move |_| {
            let config = settings(flags, held)?.resolve_keys()?;
            let data = config.data.source.clone().unwrap_or_default();
            halflit::on_threads(&config, || apply(&model, &data, &config.read_options()))
        })
    }
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(py: Python, bytes: Vec<u8>, device: String) -> PyResult<Self> {
        Self::open(py, device, move |device| halflit::Model::from_bytes(&bytes, device))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, device: String) -> PyResult<Self> {
        Self::open(py, device, move |device| halflit::Model::load(&path, device))
    }

    /// The model may be unpickled where its GPU is not.
    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>, String)) {
        let device = if self.device == Device::Cpu { Device::Cpu } else { Device::Auto };
        (py.get_type::<Self>(), (py.detach(|| self.model.to_bytes()), device.to_string()))
    }

    fn classes(&self) -> Vec<String> {
        self.model.classes().to_vec()
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        flags: Vec<OsString>,
        held: HashMap<String, Data>,
    ) -> PyResult<(Vec<String>, Bytes<'py>, Bytes<'py>)> {
        let (ids, answers): (_, Vec<_>) =
            self.apply(py, flags, held, halflit::Model::predict)?.items.into_iter().unzip();
        let confidences = Vec::from_iter(answers.iter().map(|answer| answer.confidence));
        Ok((ids, as_bytes(py, &places(answers)), as_bytes(py, &confidences)))
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        flags: Vec<OsString>,
        held: HashMap<String, Data>,
    ) -> PyResult<Bytes<'py>> {
        Ok(as_bytes(py, &self.apply(py, flags, held, halflit::Model::probabilities)?))
    }

    fn evaluate(&self, py: Python, flags: Vec<OsString>, held: HashMap<String, Data>) -> PyResult<String> {
        Ok(serde_json::json!(self.apply(py, flags, held, halflit::Model::evaluate)?).to_string())
    }

    fn save(&self, py: Python, path: PathBuf, as_onnx: bool) -> PyResult<()> {
        let model = self.model.clone();
        interruptibly(py, move |_| {
            halflit::check_output(&path, Some(if as_onnx { "onnx" } else { "safetensors" }))?;
            let bytes = if as_onnx { model.to_onnx()? } else { model.to_bytes() };
            halflit::write_output(&path, |file| file.write_all(&bytes))
        })
    }
}

/// Each answer's place among the classes, or −1.
pub fn places(answers: Vec<Prediction>) -> Vec<i64> {
    answers.into_iter().map(|answer| answer.class.map_or(-1, |class| class as i64)).collect()
}

pub fn as_bytes<'py>(py: Python<'py>, values: &[impl bytemuck::Pod]) -> Bytes<'py> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}
