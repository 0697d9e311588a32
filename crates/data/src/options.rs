//! How to read data.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Decimal, ImageShape, Provider, Schema};

/// How to read. Columns go by name, or by position from 1.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// A table's label column.
    pub label: Option<String>,
    /// The text that marks an unlabeled row, besides a blank cell. Empty if there is none.
    pub unlabeled: Option<String>,
    /// Whether labels that differ only by case, spaces or a full stop stay different classes.
    pub keeps_spellings: bool,
    /// Whether an experiment will hide labels, so that the data is expected to have them all.
    pub hides_labels: bool,
    /// Whether the data is only to be encoded.
    pub needs_no_labels: bool,
    /// Whether a table may have no label column, so that no full column is taken for one.
    pub may_lack_labels: bool,
    /// Whether the labels come apart from the table.
    pub has_no_label_column: bool,
    /// Tables of ids and labels, which are laid over the training data's own.
    pub label_files: Vec<PathBuf>,
    /// A table's id column.
    pub id: Option<String>,
    /// Columns of text.
    pub text: Vec<String>,
    /// Columns of categories.
    pub categories: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Whether a table has a header.
    pub header: Option<bool>,
    /// Between a table's cells.
    pub separator: Option<u8>,
    /// A table's decimal mark.
    pub decimal: Option<Decimal>,
    /// A table's encoding, by its WHATWG name. By default UTF-8. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The side to resize pictures to.
    pub image_size: Option<usize>,
    /// The shape that an encoder takes pictures in.
    pub encoder_shape: Option<ImageShape>,
    /// Whether each picture is read only once, so that none needs keeping.
    pub single_pass: bool,
    /// The bytes of pictures beyond which they are kept on disk. By default [`Self::IMAGE_MEMORY`].
    pub image_memory: Option<usize>,
    /// The form to bring the data to, when it is not the training data.
    pub like: Option<Schema>,
    /// Sets that go by a name, besides the built-in ones.
    pub providers: Vec<(String, Arc<dyn Provider>)>,
}

impl ReadOptions {
    /// A gigabyte.
    pub const IMAGE_MEMORY: usize = 1 << 30;

    /// The names that a header is likely to have.
    pub(crate) fn known_columns(&self) -> Vec<&str> {
        let trained = match &self.like {
            Some(Schema::Table(like)) if like.named => Some(like.features.iter().chain([&like.label])),
            _ => None,
        };
        let asked = self.label.iter().chain(&self.id).chain(&self.text).chain(&self.categories).chain(&self.ignore);
        asked.chain(trained.into_iter().flatten()).map(String::as_str).filter(|name| !name.is_empty()).collect()
    }
}
