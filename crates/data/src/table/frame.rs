//! A table that is held as arrays.

use std::sync::Arc;

use super::sheet::{Cell, Format, Visit};
use crate::Result;

/// Arrays of equally many rows, side by side.
#[derive(Debug)]
pub struct Frame {
    /// Of the columns, if they have any.
    pub names: Option<Vec<String>>,
    /// At least one.
    pub arrays: Vec<Array>,
}

/// A matrix, or a vector as one column.
#[derive(Debug)]
pub struct Array {
    /// Its rows.
    pub rows: usize,
    /// Its columns.
    pub columns: usize,
    /// Whether the values go column by column.
    pub by_column: bool,
    /// One for each cell.
    pub values: Values,
}

/// The cells of an array.
#[derive(Debug)]
pub enum Values {
    /// NaN is a blank.
    Numbers(Vec<f64>),
    /// Read as a CSV file's would be.
    Texts(Vec<String>),
}

impl Array {
    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        let at = if self.by_column { column * self.rows + row } else { row * self.columns + column };
        match &self.values {
            Values::Numbers(values) => Cell::Number(values[at]),
            Values::Texts(texts) => Cell::Text(texts[at].as_str().into()),
        }
    }
}

impl Format for Arc<Frame> {
    fn rows(&self, _: &str, visit: &mut Visit) -> Result<()> {
        if let Some(names) = &self.names
            && visit(0, &Vec::from_iter(names.iter().map(|name| Cell::Text(name.into()))))?.is_break()
        {
            return Ok(());
        }
        for row in 0..self.arrays[0].rows {
            let cells =
                self.arrays.iter().flat_map(|array| (0..array.columns).map(move |column| array.cell(row, column)));
            if visit(row as u64 + 1, &cells.collect::<Vec<_>>())?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_header(&self) -> Option<bool> {
        Some(self.names.is_some())
    }
}
