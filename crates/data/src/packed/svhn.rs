//! SVHN's cropped digits, in MATLAB files.

use std::fs::File;
use std::path::{Path, PathBuf};

use matfile::{MatFile, NumericData};

use super::from_columns;
use crate::error::invalid;
use crate::{Dataset, Error, ImageShape, Images, Items, Part, Result};

const SHAPE: ImageShape = ImageShape::new(32, 3);

pub fn file(folder: &Path, part: Part) -> PathBuf {
    folder.join(format!("{part}_32x32.mat"))
}

pub fn read(path: &Path) -> Result<Dataset> {
    let file = match MatFile::parse(File::open(path).map_err(Error::reading(path))?) {
        Ok(file) => file,
        Err(error) => invalid!("{} is damaged, or no MATLAB 5 file: {error}. Fetch it again.", path.display()),
    };
    let classes: Vec<f64> = match file.find_by_name("y").map(matfile::Array::data) {
        Some(NumericData::Double { real, .. }) => real.clone(),
        Some(NumericData::UInt8 { real, .. }) => real.iter().copied().map(f64::from).collect(),
        _ => Vec::new(),
    };
    let is_sound =
        !classes.is_empty() && classes.iter().all(|class| class.fract() == 0.0 && (1.0..=10.0).contains(class));
    let pictures = file.find_by_name("X").filter(|array| is_sound && array.size()[..] == [32, 32, 3, classes.len()]);
    let Some(NumericData::UInt8 { real, .. }) = pictures.map(matfile::Array::data) else {
        invalid!("{} lacks X, 32×32×3×n bytes, or y, n classes from 1 to 10. Fetch it again.", path.display());
    };
    let pixels = real.chunks_exact(SHAPE.bytes()).flat_map(|planes| from_columns(planes, SHAPE.side)).collect();
    // Class 10 is the digit 0.
    let labels = classes.iter().map(|class| Some((class % 10.0).to_string())).collect();
    Ok(Dataset::numbered(Items::Images(Images::new(SHAPE, pixels)), labels))
}
