//! Data that a program hands over, rather than a file.

use std::sync::Arc;

use crate::error::invalid;
use crate::table::{self, Frame, Values};
use crate::{Array, Dataset, Form, ImageShape, Images, Items, Part, Provider, ReadOptions, Result, Schema, Table};

/// Items in memory.
#[derive(Debug)]
pub struct InMemory {
    /// The items.
    pub items: Held,
    /// A class or none for each. Without this, a table's label column is found as a file's is.
    pub labels: Option<Vec<Option<String>>>,
}

/// Items, as arrays.
#[derive(Debug)]
pub enum Held {
    /// Rows.
    Table(Arc<Frame>),
    /// The bytes of one picture after another.
    Pictures(ImageShape, Vec<u8>),
}

impl InMemory {
    fn options(&self, options: &ReadOptions) -> ReadOptions {
        ReadOptions { has_no_label_column: self.labels.is_some(), ..options.clone() }
    }

    /// One matrix that comes with its labels, or fits a model of numbers, is features throughout.
    fn as_numbers(&self, frame: &Frame, options: &ReadOptions) -> Option<Table> {
        let [Array { columns: width, by_column: false, values: Values::Numbers(values), .. }] = &frame.arrays[..]
        else {
            return None;
        };
        let mut columns = Table::of_numbers(*width, Vec::new()).columns;
        let fits = match &options.like {
            Some(Schema::Table(like)) => {
                columns = like.clone();
                like.kinds.is_empty()
                    && like.features.len() == *width
                    && frame.names.as_ref().is_none_or(|names| *names == like.features)
            }
            Some(Schema::Images(_)) => false,
            None => {
                columns.features = frame.names.clone().unwrap_or(columns.features);
                self.labels.is_some()
                    && options.categories.is_empty()
                    && options.ignore.is_empty()
                    && options.id.is_none()
            }
        };
        let is_sound = fits && !values.is_empty() && !values.iter().any(|&value| (value as f32).is_infinite());
        is_sound.then(|| Table { columns, values: values.clone(), texts: Vec::new() })
    }
}

impl Provider for InMemory {
    fn form(&self, options: &ReadOptions) -> Result<Form> {
        match &self.items {
            Held::Pictures(..) => Ok(Form::Thumbnails),
            Held::Table(frame) if frame.arrays.iter().all(|array| matches!(array.values, Values::Numbers(_))) => {
                Ok(Form::Table)
            }
            Held::Table(frame) => table::form(&table::Sheet::of_frame(frame), &self.options(options)),
        }
    }

    fn has(&self, _: Part) -> bool {
        false
    }

    fn read(&self, _: Part, options: &ReadOptions) -> Result<Dataset> {
        let mut dataset = match &self.items {
            Held::Pictures(shape, pixels) => Dataset::numbered(
                Items::Images(Images::new(*shape, pixels.clone())),
                vec![None; pixels.len() / shape.bytes()],
            ),
            Held::Table(frame) => match self.as_numbers(frame, options) {
                Some(table) => Dataset::numbered(Items::Table(table), vec![None; frame.arrays[0].rows]),
                None => table::read_sheet(&table::Sheet::of_frame(frame), "".as_ref(), &self.options(options))?,
            },
        };
        match &self.labels {
            Some(labels) if labels.len() != dataset.ids.len() => {
                invalid!("there are {} items and {} labels. Give one for each.", dataset.ids.len(), labels.len())
            }
            Some(labels) => dataset.labels = labels.clone(),
            None => {}
        }
        Ok(dataset)
    }
}
