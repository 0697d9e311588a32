//! The binary version of CIFAR-10 and CIFAR-100.

use std::path::{Path, PathBuf};

use crate::error::invalid;
use crate::{Dataset, Error, ImageShape, Images, Items, Part, Result};

const SHAPE: ImageShape = ImageShape::new(32, 3);
const PLANE: usize = SHAPE.side * SHAPE.side;

/// The files of one of the two sets.
#[derive(Debug)]
pub struct Layout {
    /// The folder inside the published archive.
    pub folder: &'static str,
    train: &'static [&'static str],
    test: &'static [&'static str],
    class_names: &'static str,
    /// The class is the last of these bytes; CIFAR-100 puts a coarse class before it.
    label_bytes: usize,
}

pub const TEN: Layout = Layout {
    folder: "cifar-10-batches-bin",
    train: &["data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"],
    test: &["test_batch.bin"],
    class_names: "batches.meta.txt",
    label_bytes: 1,
};

pub const HUNDRED: Layout = Layout {
    folder: "cifar-100-binary",
    train: &["train.bin"],
    test: &["test.bin"],
    class_names: "fine_label_names.txt",
    label_bytes: 2,
};

impl Layout {
    pub fn has(&self, folder: &Path, part: Part) -> bool {
        self.files(folder, part).next().is_some()
    }

    pub fn read(&self, folder: &Path, part: Part) -> Result<Dataset> {
        let names = self.read_class_names(folder)?;
        let (mut pixels, mut labels) = (Vec::new(), Vec::new());
        for path in self.files(folder, part) {
            let bytes = std::fs::read(&path).map_err(Error::reading(&path))?;
            let record_len = self.label_bytes + SHAPE.bytes();
            if bytes.is_empty() || bytes.len() % record_len != 0 {
                invalid!("{} is cut short: its records have {record_len} bytes each. Fetch it again.", path.display());
            }
            for record in bytes.chunks_exact(record_len) {
                let (class, planes) = (record[self.label_bytes - 1], &record[self.label_bytes..]);
                let Some(name) = names.get(usize::from(class)) else {
                    invalid!(
                        "{} has class {class}, which {} does not name. Fetch both again.",
                        path.display(),
                        self.class_names
                    );
                };
                labels.push(Some(name.clone()));
                pixels.extend((0..PLANE).flat_map(|at| [planes[at], planes[PLANE + at], planes[2 * PLANE + at]]));
            }
        }
        Ok(Dataset::numbered(Items::Images(Images::new(SHAPE, pixels)), labels))
    }

    fn files(&self, folder: &Path, part: Part) -> impl Iterator<Item = PathBuf> {
        let names = match part {
            Part::Train => self.train,
            Part::Test => self.test,
            Part::Val => &[],
        };
        names.iter().map(|name| folder.join(name)).filter(|path| path.is_file())
    }

    /// Without their file, classes go by number.
    fn read_class_names(&self, folder: &Path) -> Result<Vec<String>> {
        let path = folder.join(self.class_names);
        if !path.exists() {
            return Ok((0..=u8::MAX).map(|class| class.to_string()).collect());
        }
        let text = std::fs::read_to_string(&path).map_err(Error::reading(&path))?;
        Ok(text.split_whitespace().map(str::to_owned).collect())
    }
}
