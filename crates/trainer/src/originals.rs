//! Items as a person knows them, where a model's inputs no longer show that.

use halflit_data::{ImageShape, Images, Items, Table};

/// The side of a picture that is shown.
const SIDE: usize = 128;

pub enum Originals {
    Texts(Vec<String>),
    Rows(Table),
    /// Files, which are read only when shown.
    Pictures(Images),
    /// The inputs are all there is.
    Inputs,
}

impl Originals {
    /// A table of numbers is as large as its inputs, and is kept only `with_rows`.
    pub fn of(items: &Items, with_rows: bool) -> Self {
        match items {
            Items::Table(table) if table.columns.has_text() => Self::Texts(table.texts.clone()),
            Items::Table(table) if with_rows => Self::Rows(table.clone()),
            Items::Table(_) => Self::Inputs,
            Items::Images(images) => {
                images.reopened(ImageShape { side: SIDE, ..images.shape }).map_or(Self::Inputs, Self::Pictures)
            }
        }
    }

    pub fn text(&self, row: usize) -> Option<String> {
        match self {
            Self::Texts(texts) => Some(texts[row].clone()),
            Self::Rows(table) => Some(table.shown(row)),
            Self::Pictures(_) | Self::Inputs => None,
        }
    }
}
