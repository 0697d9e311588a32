//! The training table's columns, and what each is for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Names that mark the label column when none is asked for, best first.
pub const LABEL_NAMES: [&str; 4] = ["label", "labels", "class", "target"];
/// Names that mark an id column. pandas writes the last two for an index.
pub const ID_NAMES: [&str; 3] = ["id", "Unnamed: 0", "__index_level_0__"];

/// The columns of the training table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    /// All but the label: their names or, without a header, their positions from 1.
    pub features: Vec<String>,
    /// What those that are not numbers hold.
    #[serde(default)]
    pub kinds: BTreeMap<String, Kind>,
    /// The label column.
    pub label: String,
    /// Whether the table had no such column.
    #[serde(default)]
    pub lacks_label: bool,
    /// How many features come before the label.
    pub label_position: usize,
    /// What marked an unlabeled row, besides a blank.
    pub unlabeled: Option<String>,
    /// Whether the table had a header.
    pub named: bool,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Numbers, perhaps with gaps.
    Number,
    /// One of these values, in lower case; a gap is the empty one. Rarer values count as none of them.
    Category(Vec<String>),
    /// Text for an encoder.
    Text,
    /// The paths of images.
    Path,
    /// The items' ids.
    Id,
    /// Nothing to learn from, for this reason.
    Unused(String),
}

impl Columns {
    /// Each feature with its kind, in order.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.features.iter().map(|name| (name.as_str(), self.kinds.get(name).unwrap_or(&Kind::Number)))
    }

    /// The features that a model reads.
    pub fn used(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.all().filter(|(_, kind)| kind.is_used())
    }

    /// The numbers and categories, which make up a row of [`crate::Table::values`].
    pub fn valued(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.all().filter(|(_, kind)| matches!(kind, Kind::Number | Kind::Category(_)))
    }

    /// Whether any column is text.
    pub fn has_text(&self) -> bool {
        self.kinds.values().any(|kind| *kind == Kind::Text)
    }
}

impl Kind {
    pub(super) fn is_used(&self) -> bool {
        !matches!(self, Self::Id | Self::Unused(_))
    }
}
