//! Arrays from Python.

use std::sync::Arc;

use halflit::extend::data::{Array, Frame, Held, ImageShape, InMemory, Values};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Items in memory, perhaps with labels.
#[pyclass(frozen, from_py_object, module = "halflit._native")]
#[derive(Clone)]
pub struct Data(pub Arc<InMemory>);

#[derive(FromPyObject)]
enum Columns {
    Numbers(PyBuffer<f64>),
    Texts(Vec<String>),
}

/// The class names, and each item's place among them or −1.
type Labels = Option<(Vec<String>, PyBuffer<i64>)>;

#[pymethods]
impl Data {
    #[staticmethod]
    fn table(py: Python, names: Option<Vec<String>>, columns: Vec<Columns>, labels: Labels) -> PyResult<Self> {
        let array = |columns| {
            let (rows, columns, values) = match columns {
                Columns::Texts(texts) => (texts.len(), 1, Values::Texts(texts)),
                Columns::Numbers(matrix) => match *matrix.shape() {
                    [rows, columns] => (rows, columns, Values::Numbers(matrix.to_vec(py)?)),
                    _ => {
                        return Err(PyValueError::new_err(
                            "a table has two dimensions. Reshape it to a row for each item.",
                        ));
                    }
                },
            };
            Ok(Array { rows, columns, by_column: false, values })
        };
        let arrays = columns.into_iter().map(array).collect::<PyResult<Vec<_>>>()?;
        if arrays.is_empty() || arrays.iter().any(|array| array.rows != arrays[0].rows || array.columns == 0) {
            return Err(PyValueError::new_err("a table needs columns, all of one length."));
        }
        Self::new(py, Held::Table(Frame { names, arrays }.into()), labels)
    }

    #[staticmethod]
    fn pictures(py: Python, pixels: PyBuffer<u8>, labels: Labels) -> PyResult<Self> {
        let shape = match *pixels.shape() {
            [(1..), side @ 1..=1024, width] if side == width => ImageShape::new(side, 1),
            [(1..), side @ 1..=1024, width, channels @ (1 | 3)] if side == width => ImageShape::new(side, channels),
            ref other => {
                return Err(PyValueError::new_err(format!(
                    "the pictures have the shape {other:?}. Give [items, side, side] or [items, side, side, 3], with a side \
                     of up to 1024."
                )));
            }
        };
        Self::new(py, Held::Pictures(shape, pixels.to_vec(py)?), labels)
    }
}

impl Data {
    fn new(py: Python, items: Held, labels: Labels) -> PyResult<Self> {
        let named = |(names, places): (Vec<String>, PyBuffer<i64>)| -> PyResult<_> {
            Ok(places.to_vec(py)?.into_iter().map(|place| names.get(usize::try_from(place).ok()?).cloned()).collect())
        };
        Ok(Self(InMemory { items, labels: labels.map(named).transpose()? }.into()))
    }
}
