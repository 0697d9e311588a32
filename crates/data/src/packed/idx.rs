//! IDX files, as MNIST and Fashion-MNIST come: gzipped or not.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use crate::error::invalid;
use crate::{Dataset, Error, ImageShape, Images, Items, Part, Result};

const UNSIGNED_BYTES: u8 = 8;
/// No more is unpacked, and a larger file is then refused as cut short.
const LARGEST: u64 = 8 << 30;

/// Whether the folder holds this part.
pub fn has(folder: &Path, part: Part) -> bool {
    find(folder, part, "images", 3).is_some()
}

pub fn read(folder: &Path, part: Part) -> Result<Dataset> {
    let (Some(images), Some(labels)) = (find(folder, part, "images", 3), find(folder, part, "labels", 1)) else {
        invalid!("{} lacks the {part} labels. Add the file named like its images, with labels-idx1.", folder.display());
    };
    let (([count, height, width], pixels), ([label_count], classes)) = (array(&images)?, array(&labels)?);
    if count != label_count {
        invalid!(
            "{} has {count} images but {} has {label_count} labels. Fetch both again.",
            images.display(),
            labels.display()
        );
    }
    if height != width || pixels.is_empty() {
        invalid!("{} holds {count} images of {width}×{height} pixels. Give square images.", images.display());
    }
    let images = Images::new(ImageShape::new(width, 1), pixels);
    Ok(Dataset::numbered(Items::Images(images), classes.iter().map(|class| Some(class.to_string())).collect()))
}

fn find(folder: &Path, part: Part, content: &str, rank: usize) -> Option<PathBuf> {
    let stem = match part {
        Part::Train => "train",
        Part::Test => "t10k",
        Part::Val => return None,
    };
    // Some unpackers turn the dash before `idx` into a dot.
    let names =
        [("-", ""), (".", ""), ("-", ".gz")].map(|(joint, end)| format!("{stem}-{content}{joint}idx{rank}-ubyte{end}"));
    names.into_iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

fn array<const RANK: usize>(path: &Path) -> Result<([usize; RANK], Vec<u8>)> {
    let mut bytes = std::fs::read(path).map_err(Error::reading(path))?;
    if path.extension().is_some_and(|extension| extension == "gz") {
        let packed = std::mem::take(&mut bytes);
        if let Err(error) = GzDecoder::new(packed.as_slice()).take(LARGEST).read_to_end(&mut bytes) {
            invalid!("{} is damaged: {error}. Fetch it again.", path.display());
        }
    }
    let header = 4 + 4 * RANK;
    if bytes.len() < header || bytes[..4] != [0, 0, UNSIGNED_BYTES, RANK as u8] {
        invalid!("{} is not an IDX file of bytes with {RANK} dimensions. Fetch it again.", path.display());
    }
    let dims = std::array::from_fn(|axis| u32::from_be_bytes(bytes[4..header].as_chunks().0[axis]) as usize);
    bytes.drain(..header);
    if dims.iter().try_fold(1, |len, &extent| extent.checked_mul(len)) != Some(bytes.len()) {
        invalid!("{} has {} values where its header promises {dims:?}. Fetch it again.", path.display(), bytes.len());
    }
    Ok((dims, bytes))
}
