//! The embeddings of a data set's pictures or texts.

use std::io::{self, Write};
use std::sync::Arc;

use burn::tensor::Device;
use halflit_data::hub::Hub;
use halflit_data::{Dataset, Items, Part, ReadOptions, Source};
use halflit_encoders::{Encoder, HASHED_WIDTH, hashed};
use halflit_ranks as ranks;
use npyz::WriterBuilder;

use crate::compute::open_encoder_device;
use crate::error::invalid;
use crate::predictions::as_text;
use crate::{Config, Result, config, pretrained};

/// A vector for each item.
#[derive(Clone, Debug, PartialEq)]
pub struct Embeddings {
    /// One after another.
    pub values: Vec<f32>,
    /// The numbers in each.
    pub width: usize,
}

impl Embeddings {
    /// `None` where there is nothing to encode. Drops the pictures that cannot be read.
    pub(crate) fn of(dataset: &mut Dataset, encoder: Option<&Encoder>) -> Result<Option<Self>> {
        check_fit(&dataset.items, encoder)?;
        let width = encoder.map_or(HASHED_WIDTH, |encoder| encoder.network.width());
        let values = match (&dataset.items, encoder) {
            (Items::Images(_), None) => return Ok(None),
            (Items::Table(table), _) if !table.columns.has_text() => return Ok(None),
            (Items::Table(table), None) => hashed(&table.texts),
            (Items::Table(table), Some(encoder)) => {
                ranks::gather(encoder.embed_texts(&table.texts[ranks::share(table.texts.len())])?)
            }
            (Items::Images(images), Some(encoder)) => {
                let own = ranks::share(images.count());
                let (mut values, mut places) = (ranks::gather(encoder.embed_images(images, own.clone())), 0..);
                // Each rank finds the others' damaged pictures for itself.
                let damaged = ranks::gather(own.filter(|&row| images.has_failed(row)).collect());
                damaged.into_iter().filter(|&row| !images.has_failed(row)).for_each(|row| drop(images.read(row)));
                let failed: Vec<bool> = (0..images.count()).map(|row| images.has_failed(row)).collect();
                values.retain(|_| places.next().is_some_and(|place| !failed[place / width]));
                dataset.drop_unreadable()?;
                values
            }
        };
        Ok(Some(Self { values, width }))
    }
}

/// Refuses an encoder that is for another kind of data.
pub fn check_fit(items: &Items, encoder: Option<&Encoder>) -> Result<()> {
    let Some(encoder) = encoder else { return Ok(()) };
    let (name, takes_images) = (&encoder.header.name, encoder.image_shape().is_some());
    match items {
        Items::Images(_) if !takes_images => {
            invalid!("the encoder {name} takes text, and the data is images. Leave --encoder out.")
        }
        Items::Table(_) if takes_images => {
            invalid!("the encoder {name} takes images, and the data is a table. Leave --encoder out.")
        }
        Items::Table(table) if !table.columns.has_text() => {
            invalid!("the encoder {name} takes text, and no column was found to be text. Name one in data.text.")
        }
        _ => Ok(()),
    }
}

/// Opens the config's encoder, and says how to read data for it.
pub fn open(config: &Config, device: &Device) -> Result<(Option<Arc<Encoder>>, ReadOptions)> {
    let config::Encoder::Named(name) = &config.model.encoder else { return Ok((None, config.read_options())) };
    let encoder = pretrained::open(name, device)?.map_or_else(|| Encoder::open(name, &Hub::of_user(), device), Ok)?;
    tracing::info!("encoder: {name}, which gives {} numbers", encoder.network.width());
    let options = ReadOptions {
        encoder_shape: encoder.image_shape(),
        single_pass: config.model.finetune.0 == 0,
        ..config.read_options()
    };
    Ok((Some(encoder.into()), options))
}

/// Items with their embeddings, in input order.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedded {
    /// Each item's id.
    pub ids: Vec<String>,
    /// Its label, if it has one.
    pub labels: Vec<Option<String>>,
    /// Its embedding.
    pub embeddings: Embeddings,
}

/// Encodes the config's data: its training part, if it has parts.
pub fn embed(config: &Config) -> Result<Embedded> {
    let Some(path) = &config.data.source else { invalid!("no data is given. Set data.source.") };
    let (encoder, options) = open(config, &open_encoder_device(config)?)?;
    let mut dataset =
        Source::find(path, &options)?.read(Part::Train, &ReadOptions { needs_no_labels: true, ..options })?;
    let Some(embeddings) = Embeddings::of(&mut dataset, encoder.as_deref())? else {
        invalid!(
            "there is nothing to encode in {}. For images, name an --encoder; for a table, name a column in data.text.",
            path.display()
        );
    };
    Ok(Embedded { ids: dataset.ids, labels: dataset.labels, embeddings })
}

impl Embedded {
    /// Writes the columns `id`, `label` if any item has one, and `e1`, `e2`, ...
    pub fn write_csv(&self, to: impl Write) -> io::Result<()> {
        let (mut table, Embeddings { values, width }) =
            (csv::WriterBuilder::new().has_headers(false).from_writer(to), &self.embeddings);
        let leading = if self.labels.iter().any(Option::is_some) { 2 } else { 1 };
        table
            .write_record(
                ["id", "label"]
                    .map(String::from)
                    .into_iter()
                    .take(leading)
                    .chain((1..=*width).map(|number| format!("e{number}"))),
            )
            .map_err(cause)?;
        for ((id, label), embedding) in self.ids.iter().zip(&self.labels).zip(values.chunks_exact(*width)) {
            let cells = [as_text(id), as_text(label.as_deref().unwrap_or_default())];
            table.serialize((&cells[..leading], embedding)).map_err(cause)?;
        }
        table.flush()
    }

    /// Writes the embeddings alone, as a NumPy matrix of f32.
    pub fn write_npy(&self, to: impl Write) -> io::Result<()> {
        let shape = [self.ids.len() as u64, self.embeddings.width as u64];
        let mut array = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(to).begin_nd()?;
        array.extend(self.embeddings.values.iter().copied())?;
        array.finish()
    }
}

/// The library's own conversion hides the kind, by which a closed pipe is told from a full disk.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
