//! NumPy's files: an npy matrix, or an npz with a matrix and a vector of labels.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};

use super::frame::{Array, Frame, Values};
use super::sheet::{archive, unreadable};
use crate::error::{invalid, some_of};
use crate::{Error, Result};

impl Frame {
    pub(super) fn npy(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::reading(path))?;
        let bytes = file.metadata().map_err(Error::reading(path))?.len();
        Ok(Self { names: None, arrays: vec![Array::read(file, bytes, &path.display().to_string())?.0] })
    }

    pub(super) fn npz(path: &Path) -> Result<Self> {
        let (file, mut archive) = (path.display().to_string(), archive(path, "npz")?);
        let names: Vec<String> = archive.file_names().flatten().map(|name| name.replace(".npy", "")).collect();
        let wrong = || {
            Error::Invalid(format!(
                "{file} holds the arrays {}. Save one matrix with a row for each item, and one vector of their labels.",
                some_of(&names)
            ))
        };
        if !(1..=2).contains(&names.len()) {
            return Err(wrong());
        }
        let mut arrays = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let entry = archive.by_index(index).map_err(unreadable(&file, "npz"))?;
            let bytes = entry.size();
            arrays.push(Array::read(entry, bytes, &format!("{name} in {file}"))?);
        }
        // The labels go last.
        arrays.sort_by_key(|(array, is_vector)| (array.columns == 1, *is_vector));
        let arrays = Vec::from_iter(arrays.into_iter().map(|(array, _)| array));
        match &arrays[..] {
            [features, labels] if labels.columns != 1 || labels.rows != features.rows => Err(wrong()),
            _ => Ok(Self { names: None, arrays }),
        }
    }
}

impl Array {
    /// `bytes` is the size of the file. Also returns whether it is a vector.
    fn read(from: impl Read, bytes: u64, name: &str) -> Result<(Self, bool)> {
        let file = NpyFile::new(BufReader::new(from.take(bytes))).map_err(unreadable(name, "npy"))?;
        let (rows, columns) = match *file.shape() {
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            ref shape => invalid!(
                "{name} has the shape {shape:?}. Reshape it to a row for each item; for grey pictures, give their side \
                 in data.image_size."
            ),
        };
        let DType::Plain(kind) = file.dtype() else { invalid!("{name} has named fields. Save it as a plain matrix.") };
        if file.uses_pickled_array() {
            invalid!(
                "{name} holds pickled objects, which are not safe to open. Save it with astype(float) or astype(str)."
            );
        }
        let size = kind.num_bytes().unwrap_or(usize::MAX).max(1) as u64;
        if rows.saturating_mul(columns.max(1)).saturating_mul(size) > bytes {
            invalid!("{name} is shorter than its header says. Save it again.");
        }
        let (is_vector, by_column) = (file.shape().len() == 1, file.order() == Order::Fortran);
        let values = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Float, 2) => numbers(file, half::f16::to_f64),
            (TypeChar::Float, 4) => numbers::<f32>(file, f64::from),
            (TypeChar::Float, 8) => numbers::<f64>(file, f64::from),
            (TypeChar::Int, 1) => numbers::<i8>(file, f64::from),
            (TypeChar::Int, 2) => numbers::<i16>(file, f64::from),
            (TypeChar::Int, 4) => numbers::<i32>(file, f64::from),
            (TypeChar::Int, 8) => numbers(file, |value: i64| value as f64),
            (TypeChar::Uint, 1) => numbers::<u8>(file, f64::from),
            (TypeChar::Uint, 2) => numbers::<u16>(file, f64::from),
            (TypeChar::Uint, 4) => numbers::<u32>(file, f64::from),
            (TypeChar::Uint, 8) => numbers(file, |value: u64| value as f64),
            (TypeChar::Bool, _) => numbers::<bool>(file, f64::from),
            (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => file.into_vec().map(Values::Texts),
            _ => invalid!("{name} has the type {kind}. Save it with astype(float) or astype(str)."),
        };
        let values = values.map_err(unreadable(name, "npy"))?;
        Ok((Self { rows: rows as usize, columns: columns as usize, by_column, values }, is_vector))
    }
}

fn numbers<T: Deserialize>(file: NpyFile<impl Read>, widen: fn(T) -> f64) -> io::Result<Values> {
    let values = file.data().map_err(io::Error::other)?;
    values.map(|value| value.map(widen)).collect::<io::Result<_>>().map(Values::Numbers)
}
