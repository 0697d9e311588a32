//! Takes items as they were read to the inputs of a model, in Halflit and in ONNX.

mod features;
mod pixels;
mod scaling;

use std::sync::Arc;

use halflit_data::{Dataset, ImageShape, Items, ReadOptions, Schema, Table};
use halflit_encoders::{Encoder, HASHED_WIDTH};
use halflit_models::{ExportInput, InputShape};
use halflit_onnx::{Element, Graph};
use serde::{Deserialize, Serialize};

use crate::embedding::Embeddings;
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::{Config, Result};
use features::Features;
use pixels::PixelTable;
use scaling::Scaling;
pub use scaling::moments;

/// Everything done to an item before a model sees it. It is learnt from the training data and saved with the model.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preprocess {
    pub schema: Schema,
    steps: Steps,
    #[serde(skip)]
    pub encoder: Option<Arc<Encoder>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Steps {
    /// The model takes pictures, which may be a table's rows.
    Pixels {
        shape: ImageShape,
        table: Option<PixelTable>,
        channels: Vec<Scaling>,
    },
    Features(Features),
    /// The model runs the encoder itself, on bytes or tokens.
    Tuning,
}

impl Preprocess {
    pub fn fit(
        dataset: &Dataset,
        embeddings: Option<&Embeddings>,
        encoder: Option<Arc<Encoder>>,
        config: &Config,
    ) -> Result<Self> {
        let (scale, side) = (config.data.scale, config.data.image_size);
        let steps = match (&dataset.items, side) {
            (Items::Table(table), _) if config.model.finetune.0 > 0 && !table.values.is_empty() => {
                invalid!("model.finetune takes text alone, and the table has other columns. Name them in data.ignore.")
            }
            _ if config.model.finetune.0 > 0 => Steps::Tuning,
            (Items::Images(images), _) if embeddings.is_none() => {
                Steps::Pixels { shape: images.shape, table: None, channels: pixels::fit(images, scale) }
            }
            (Items::Table(table), Some(side)) => {
                let pixel_table = PixelTable::fit(table, side.0)?;
                let images = pixel_table.apply(table);
                Steps::Pixels { shape: images.shape, table: Some(pixel_table), channels: pixels::fit(&images, scale) }
            }
            (items, _) => Steps::Features(Features::fit(table_of(items), embeddings, scale)),
        };
        Ok(Self { schema: dataset.schema(), steps, encoder })
    }

    /// What a network that is trained from scratch takes.
    pub fn shape(&self) -> InputShape {
        match &self.steps {
            Steps::Pixels { shape, .. } => InputShape::Image { side: shape.side, channels: shape.channels },
            Steps::Features(features) => InputShape::Vector(features.width()),
            Steps::Tuning => InputShape::Vector(self.encoder.as_ref().map_or(0, |encoder| encoder.network.width())),
        }
    }

    /// A table's columns in use, and the one that each feature comes from. All text counts as the first text column.
    pub fn columns_of_features(&self) -> (Vec<&str>, Vec<&str>) {
        match (&self.schema, &self.steps) {
            (Schema::Table(columns), Steps::Features(features)) => {
                (columns.used().map(|(name, _)| name).collect(), features.sources(columns))
            }
            _ => Default::default(),
        }
    }

    /// Whether the features are, or include, an encoder's or a text's.
    pub fn has_embeddings(&self) -> bool {
        self.encoder.is_some() || matches!(&self.schema, Schema::Table(columns) if columns.has_text())
    }

    /// How to read later data.
    pub fn reading(&self, options: &ReadOptions) -> ReadOptions {
        ReadOptions {
            like: Some(self.schema.clone()),
            single_pass: matches!(self.steps, Steps::Features(_)),
            ..options.clone()
        }
    }

    /// The embeddings that [`Self::apply`] needs. Drops the pictures that cannot be read.
    pub fn embed(&self, dataset: &mut Dataset) -> Result<Option<Embeddings>> {
        if matches!(self.steps, Steps::Features(_)) {
            Embeddings::of(dataset, self.encoder.as_deref())
        } else {
            Ok(None)
        }
    }

    /// Takes `count` items that were read to this schema.
    pub fn apply(&self, count: usize, items: Items, embeddings: Option<Embeddings>) -> Result<Inputs> {
        Ok(match (&self.steps, items, &self.encoder) {
            (Steps::Features(features), items, _) => features.apply(count, table_of(&items), embeddings.as_ref()),
            (Steps::Pixels { channels, .. }, Items::Images(images), _) => pixels::inputs(images, channels),
            (Steps::Pixels { channels, table: Some(pixels), .. }, Items::Table(table), _) => {
                pixels::inputs(pixels.apply(&table), channels)
            }
            (Steps::Tuning, Items::Images(images), _) => pixels::inputs(images, &[Scaling::NONE]),
            (Steps::Tuning, Items::Table(table), Some(encoder)) => {
                let texts = encoder.tokens(&table.texts.iter().map(String::as_str).collect::<Vec<_>>())?;
                Inputs::Tokens { width: texts.iter().map(Vec::len).max().unwrap_or(0), texts }
            }
            (_, Items::Table(_), _) => invalid!("the model takes images, and the data is a table."),
        })
    }

    /// Adds a graph's inputs, and the same steps.
    pub fn export(&self, graph: &mut Graph) -> ExportInput {
        let (columns, raw) = match &self.schema {
            Schema::Images(shape) => {
                let pixels =
                    graph.input("pixels", Element::Float, &["batch"], &[shape.side, shape.side, shape.channels]);
                (None, Some(ExportInput { rows: graph.op("Flatten", &[&pixels]), mask: None }))
            }
            Schema::Table(columns) => {
                let text = columns.has_text().then(|| match self.encoder {
                    Some(_) => {
                        let [rows, mask] = ["input_ids", "attention_mask"]
                            .map(|name| graph.input(name, Element::Long, &["batch", "tokens"], &[]));
                        ExportInput { rows, mask: Some(mask) }
                    }
                    None => ExportInput {
                        rows: graph.input("embedding", Element::Float, &["batch"], &[HASHED_WIDTH]),
                        mask: None,
                    },
                });
                (Some(columns), text)
            }
        };
        let rows = match (&self.steps, raw) {
            (Steps::Tuning, Some(raw)) => return raw,
            (Steps::Pixels { shape, table, channels }, raw) => {
                let values = raw.map_or_else(
                    || graph.input("features", Element::Float, &["batch"], &[shape.bytes()]),
                    |raw| raw.rows,
                );
                let pixels = table.iter().fold(values, |values, table| table.export(graph, &values));
                Scaling::export(channels.iter().copied().cycle().take(shape.bytes()), graph, &pixels)
            }
            (Steps::Features(features), raw) => {
                let embeddings = raw.map(|raw| match &self.encoder {
                    Some(encoder) => encoder.network.export(graph, raw),
                    None => raw.rows,
                });
                features.export(graph, columns, embeddings)
            }
            (Steps::Tuning, None) => unreachable!("an encoder takes pictures or text"),
        };
        ExportInput { rows, mask: None }
    }
}

fn table_of(items: &Items) -> Option<&Table> {
    if let Items::Table(table) = items { Some(table) } else { None }
}
