//! Named arrays, one JSON header and a checksum in a safetensors file: the form of models and checkpoints.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use burn::tensor::{Tensor, TensorData};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::{Error, Result};

/// The one metadata entry. With several, their order and so the file's bytes would vary.
const HEADER_KEY: &str = "halflit";

/// The array that holds the CRC-32 of the header and of the others, in order of their names.
const CHECKSUM: &str = "checksum";

/// A kind of file, and the version of it that this build writes.
#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Format {
    /// JSON that says what it is.
    pub fn wrap(self, content: &impl Serialize) -> String {
        serde_json::to_string(&Envelope { format: self.name.into(), version: self.version, content })
            .expect("plain data")
    }

    pub fn unwrap<T: DeserializeOwned>(self, json: &str, path: &Path) -> Result<T> {
        let Envelope::<serde_json::Value> { format, version, content } =
            serde_json::from_str(json).map_err(self.damaged(path))?;
        if format != self.name {
            invalid!(
                "{} is of the format `{format}`, not `{}`. Give the run's folder instead.",
                path.display(),
                self.name
            );
        }
        if version > self.version {
            invalid!(
                "{} has format version {version}, and this Halflit reads up to {}. Upgrade Halflit.",
                path.display(),
                self.version
            );
        }
        serde_json::from_value(content).map_err(self.damaged(path))
    }

    pub fn damaged<E: std::fmt::Display>(self, path: &Path) -> impl Fn(E) -> Error {
        move |reason| {
            Error::Invalid(format!(
                "{} is not a whole Halflit {}: {reason}. Copy it again, or train anew.",
                path.display(),
                self.name
            ))
        }
    }
}

/// The arrays of one file.
pub struct Arrays {
    format: Format,
    path: PathBuf,
    arrays: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
    /// Files that are carried along, by name.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Arrays {
    pub fn new(format: Format) -> Self {
        Self { format, path: PathBuf::new(), arrays: BTreeMap::new(), files: BTreeMap::new() }
    }

    pub fn insert(&mut self, name: impl Into<String>, shape: &[usize], values: Vec<f32>) {
        self.arrays.insert(name.into(), (shape.to_vec(), values));
    }

    pub fn insert_tensor<const D: usize>(&mut self, name: impl Into<String>, shape: &[usize], tensor: &Tensor<D>) {
        self.insert(name, shape, floats(tensor.clone()));
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.arrays.retain(|name, _| keep(name));
    }

    pub fn into_values(self) -> BTreeMap<String, Vec<f32>> {
        self.arrays.into_iter().map(|(name, (_, values))| (name, values)).collect()
    }

    pub fn all_finite(&self) -> bool {
        self.arrays.values().all(|(_, values)| values.iter().all(|value| value.is_finite()))
    }

    /// Removes an array, whose length must be a multiple of `width`.
    pub fn take_rows(&mut self, name: &str, width: usize) -> Result<Vec<f32>> {
        let found = self.arrays.remove(name).filter(|(_, values)| values.len().is_multiple_of(width));
        Ok(found.ok_or_else(|| self.damaged(name))?.1)
    }

    /// Removes an array of so many values.
    pub fn take(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        Some(self.take_rows(name, 1)?).filter(|values| values.len() == len).ok_or_else(|| self.damaged(name))
    }

    /// Replaces a tensor with the array of that name, which must be as large.
    pub fn restore<const D: usize>(&mut self, name: &str, tensor: &mut Tensor<D>) -> Result<()> {
        let values = self.take(name, tensor.shape().num_elements())?;
        *tensor = Tensor::from_data(TensorData::new(values, tensor.shape()), &tensor.device());
        Ok(())
    }

    pub fn damaged(&self, name: &str) -> Error {
        self.damaged_by(format!("{name} is missing or has the wrong size"))
    }

    pub fn damaged_by(&self, reason: String) -> Error {
        self.format.damaged(&self.path)(reason)
    }

    pub fn to_bytes(&self, header: &impl Serialize) -> Vec<u8> {
        let view = |dtype, shape, bytes| TensorView::new(dtype, shape, bytes).expect("the shape fits the values");
        let arrays = self.arrays.iter().map(|(name, (shape, values))| {
            (name.as_str(), view(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)))
        });
        let files = self.files.iter().map(|(name, bytes)| (name.as_str(), view(Dtype::U8, vec![bytes.len()], bytes)));
        let (views, header): (BTreeMap<_, _>, _) = (arrays.chain(files).collect(), self.format.wrap(header));
        let checksum = checksum(&header, &views);
        let checksum =
            (CHECKSUM, TensorView::new(Dtype::U8, vec![checksum.len()], &checksum).expect("a list of bytes"));
        let metadata = HashMap::from([(HEADER_KEY.to_owned(), header)]);
        safetensors::serialize([checksum].into_iter().chain(views), Some(metadata)).expect("the header is small")
    }

    pub fn read<H: DeserializeOwned>(path: &Path, format: Format) -> Result<(H, Self)> {
        Self::parse(&std::fs::read(path).map_err(Error::reading(path))?, path, format)
    }

    /// `path` is what errors call the bytes.
    pub fn parse<H: DeserializeOwned>(bytes: &[u8], path: &Path, format: Format) -> Result<(H, Self)> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(format.damaged(path))?;
        let json = metadata.metadata().as_ref().and_then(|entries| entries.get(HEADER_KEY));
        let json = json.ok_or("it has no header").map_err(format.damaged(path))?;
        let (header, file) =
            (format.unwrap(json, path)?, SafeTensors::deserialize(bytes).map_err(format.damaged(path))?);
        let mut views: BTreeMap<_, _> = file.iter().collect();
        if views.remove(CHECKSUM).is_none_or(|stored| stored.data() != checksum(json, &views)) {
            return Err(format.damaged(path)("its checksum is wrong"));
        }
        let mut arrays = Self { path: path.to_owned(), ..Self::new(format) };
        for (name, view) in views {
            if view.dtype() == Dtype::F32 {
                arrays.insert(
                    name,
                    view.shape(),
                    view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
                );
            } else {
                arrays.files.insert(name.into(), view.data().to_vec());
            }
        }
        Ok((header, arrays))
    }
}

fn checksum(header: &str, views: &BTreeMap<&str, TensorView>) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(header.as_bytes());
    views.values().for_each(|view| crc.update(view.data()));
    crc.finalize().to_le_bytes()
}

/// Reads a tensor back from its device.
pub fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.try_into_vec_as().expect("the device answers")
}
