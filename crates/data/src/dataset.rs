//! Items with their ids and labels.

use std::collections::{BTreeSet, HashMap, HashSet};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{invalid, some_of};
use crate::{Columns, ImageShape, Images, Labeled, Result, Table, spelling};

/// The things to classify.
#[derive(Debug)]
pub enum Items {
    /// Pictures of one shape.
    Images(Images),
    /// Rows of numbers, categories and text.
    Table(Table),
}

/// The form of the training data, to which all later data is brought.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schema {
    /// Pictures are resized and converted to this shape.
    Images(ImageShape),
    /// These columns are picked from a table.
    Table(Columns),
}

/// Items in input order.
#[derive(Debug)]
pub struct Dataset {
    /// The items.
    pub items: Items,
    /// Each item's relative path, id column, or number from 1.
    pub ids: Vec<String>,
    /// Each item's class name, if it has one.
    pub labels: Vec<Option<String>>,
    /// Class folders that hold no image.
    pub empty_classes: Vec<String>,
}

impl Dataset {
    /// Gives the items their numbers as ids.
    pub fn numbered(items: Items, labels: Vec<Option<String>>) -> Self {
        let ids = (1..=labels.len()).map(|number| number.to_string()).collect();
        Self { items, ids, labels, empty_classes: Vec::new() }
    }

    /// What later data has to look like.
    pub fn schema(&self) -> Schema {
        match &self.items {
            Items::Images(images) => Schema::Images(images.shape),
            Items::Table(table) => Schema::Table(table.columns.clone()),
        }
    }

    /// The labeled rows, with their places in `classes`. `name` says in errors which data this is.
    pub fn labeled_as(&self, classes: &[String], name: &str) -> Result<Vec<Labeled>> {
        let mut places: HashMap<_, _> = classes.iter().zip((0..).map(Some)).collect();
        let mut labeled = Vec::new();
        for (row, label) in self.labels.iter().enumerate() {
            let Some(label) = label else { continue };
            let Some(class) = *places.entry(label).or_insert_with(|| spelling::find(label, classes)) else {
                invalid!(
                    "class {label:?} is in {name} (item {}) but has no label in the training data, whose classes are \
                     {}. Label a few training items as {label:?}, or correct or remove it.",
                    self.ids[row],
                    some_of(classes)
                );
            };
            labeled.push(Labeled { row, class });
        }
        if labeled.is_empty() {
            invalid!(
                "{name} has no labels. Give it a label column (--label), or put its images in a folder for each class."
            );
        }
        Ok(labeled)
    }

    /// Takes the labels from the items of these classes.
    pub fn forget_classes(&mut self, classes: &[String]) {
        self.labels.iter_mut().for_each(|label| drop(label.take_if(|label| classes.contains(label))));
    }

    /// Drops the images that could not be read so far.
    pub fn drop_unreadable(&mut self) -> Result<()> {
        let Items::Images(images) = &mut self.items else { return Ok(()) };
        let failed = images.drop_failed();
        if failed.len() == self.ids.len() {
            invalid!(
                "no image could be read ({}). Check their paths, and that they are PNG, JPEG, TIFF, WebP or BMP.",
                some_of(&self.ids)
            );
        }
        if !failed.is_empty() {
            tracing::warn!("skipped {} of {} images, which could not be read", failed.len(), self.ids.len());
            let mut lost: BTreeSet<String> = failed.iter().filter_map(|&row| self.labels[row].clone()).collect();
            remove(&mut self.ids, &failed);
            remove(&mut self.labels, &failed);
            self.labels.iter().flatten().for_each(|class| _ = lost.remove(class));
            self.empty_classes.extend(lost);
        }
        Ok(())
    }

    /// A hash of each item that can be read. Text is taken without its case and spacing.
    ///
    /// Pictures go by their pixels as a model gets them or, with `by_file`, by their files' bytes, which is faster.
    pub fn content_hashes(&self, by_file: bool) -> Vec<Option<u128>> {
        let hash = |item: usize| match &self.items {
            Items::Images(images) => Some(xxh3_128(&if by_file { images.content(item) } else { images.read(item) }?)),
            Items::Table(table) => {
                let width = table.values.len() / self.ids.len();
                let values = xxh3_128(bytemuck::cast_slice(&table.values[item * width..][..width]));
                let words = table.texts.get(item).map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
                Some(values ^ words.map_or(0, |words| xxh3_128(words.to_lowercase().as_bytes())))
            }
        };
        (0..self.ids.len()).into_par_iter().map(hash).collect()
    }

    /// A hash of everything that was read, to notice when it changes.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        match &self.items {
            Items::Images(images) => images.hash(&mut hash),
            Items::Table(table) => {
                hash.update(bytemuck::cast_slice(&table.values));
                table.texts.iter().flat_map(|text| [text, "\0"]).for_each(|part| hash.update(part));
            }
        }
        for (id, label) in self.ids.iter().zip(&self.labels) {
            for part in [id, "\0", label.as_deref().unwrap_or_default(), "\0"] {
                hash.update(part);
            }
        }
        hex(&hash.finalize())
    }
}

pub(crate) fn remove<T>(list: &mut Vec<T>, places: &HashSet<usize>) {
    let mut next = 0..;
    list.retain(|_| next.next().is_some_and(|place| !places.contains(&place)));
}

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
