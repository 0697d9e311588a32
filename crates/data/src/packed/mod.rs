//! The binary files that research sets of small pictures come in.

pub mod cifar;
mod idx;
mod stl10;
mod svhn;

use std::path::{Path, PathBuf};

use crate::{Dataset, Part, Result};

#[derive(Clone, Copy, Debug)]
pub enum Packed {
    Idx,
    Cifar(&'static cifar::Layout),
    Svhn,
    Stl10,
}

impl Packed {
    /// Finds a set in `folder`, or in the subfolder that its archive unpacks to.
    pub fn find(folder: &Path) -> Option<(PathBuf, Self)> {
        let all = [Self::Idx, Self::Cifar(&cifar::TEN), Self::Cifar(&cifar::HUNDRED), Self::Svhn, Self::Stl10];
        let mut places =
            all.into_iter().flat_map(|set| [(folder.to_owned(), set), (folder.join(set.subfolder()), set)]);
        places.find(|(folder, set)| set.has(folder, Part::Train) || set.has(folder, Part::Test))
    }

    pub fn subfolder(self) -> &'static str {
        match self {
            Self::Cifar(layout) => layout.folder,
            Self::Stl10 => stl10::FOLDER,
            Self::Idx | Self::Svhn => "",
        }
    }

    pub fn has(self, folder: &Path, part: Part) -> bool {
        match self {
            _ if part == Part::Val => false,
            Self::Idx => idx::has(folder, part),
            Self::Cifar(layout) => layout.has(folder, part),
            Self::Svhn => svhn::file(folder, part).is_file(),
            Self::Stl10 => stl10::pictures(folder, part).is_file(),
        }
    }

    pub fn read(self, folder: &Path, part: Part) -> Result<Dataset> {
        match self {
            Self::Idx => idx::read(folder, part),
            Self::Cifar(layout) => layout.read(folder, part),
            Self::Svhn => svhn::read(&svhn::file(folder, part)),
            Self::Stl10 => stl10::read(folder, part),
        }
    }
}

/// Takes an RGB picture whose planes each go column by column, as MATLAB's do, to rows of pixels.
fn from_columns(planes: &[u8], side: usize) -> impl Iterator<Item = u8> {
    (0..side * side).flat_map(move |at| [0, 1, 2].map(|plane| planes[(plane * side + at % side) * side + at / side]))
}
