//! The binary version of STL-10.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::from_columns;
use crate::error::invalid;
use crate::{Dataset, Error, ImageShape, Images, Items, Part, Result};

/// Inside the published archive.
pub const FOLDER: &str = "stl10_binary";
const SHAPE: ImageShape = ImageShape::new(96, 3);
/// Numbered from 1.
const CLASSES: [&str; 10] = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"];

pub fn pictures(folder: &Path, part: Part) -> PathBuf {
    folder.join(format!("{part}_X.bin"))
}

/// The training part ends with the unlabeled pictures, if they are there.
pub fn read(folder: &Path, part: Part) -> Result<Dataset> {
    let (path, mut pixels) = (folder.join(format!("{part}_y.bin")), Vec::new());
    append(&pictures(folder, part), &mut pixels)?;
    let numbers = std::fs::read(&path).map_err(Error::reading(&path))?;
    let name = |&number: &u8| Some(CLASSES.get(usize::from(number).checked_sub(1)?)?.to_string());
    let mut labels = Vec::from_iter(numbers.iter().map(name));
    if labels.contains(&None) || labels.len() != pixels.len() / SHAPE.bytes() {
        invalid!("{} does not hold a class from 1 to 10 for each picture. Fetch it again.", path.display());
    }
    let pool = folder.join("unlabeled_X.bin");
    if part == Part::Train && pool.is_file() {
        append(&pool, &mut pixels)?;
    }
    labels.resize(pixels.len() / SHAPE.bytes(), None);
    Ok(Dataset::numbered(Items::Images(Images::new(SHAPE, pixels)), labels))
}

/// A picture at a time, since the pool takes 2.8 GB.
fn append(path: &Path, pixels: &mut Vec<u8>) -> Result<()> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let bytes = file.metadata().map_err(Error::reading(path))?.len() as usize;
    if bytes == 0 || !bytes.is_multiple_of(SHAPE.bytes()) {
        invalid!("{} is cut short: its pictures have {} bytes each. Fetch it again.", path.display(), SHAPE.bytes());
    }
    pixels.reserve_exact(bytes);
    let (mut file, mut planes) = (BufReader::new(file), vec![0; SHAPE.bytes()]);
    for _ in 0..bytes / SHAPE.bytes() {
        file.read_exact(&mut planes).map_err(Error::reading(path))?;
        pixels.extend(from_columns(&planes, SHAPE.side));
    }
    Ok(())
}
