//! The tables of the parts that other crates have added.

use std::sync::Arc;

use halflit_augment::Augmentation;
use halflit_data::{Provider, ReadOptions};
use halflit_models::Structure;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Config, ModelName};
use crate::extend::{AUGMENTATIONS, Chosen, DATA_SETS, MODELS, Registry};

/// Every added model, augmentation and data set, with its keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Added {
    models: Vec<Chosen<dyn Structure>>,
    augmentations: Vec<Chosen<dyn Augmentation>>,
    data_sets: Vec<Chosen<dyn Provider>>,
    /// Data that only this config has, by name.
    pub(super) provided: Vec<(String, Arc<dyn Provider>)>,
}

impl TryFrom<toml::Table> for Added {
    type Error = String;

    fn try_from(mut tables: toml::Table) -> Result<Self, String> {
        let added = Self {
            models: take(&MODELS, &mut tables)?,
            augmentations: take(&AUGMENTATIONS, &mut tables)?,
            data_sets: take(&DATA_SETS, &mut tables)?,
            provided: Vec::new(),
        };
        tables.keys().next().map_or(Ok(added), |key| Err(format!("unknown key `{key}`")))
    }
}

fn take<T: ?Sized + 'static>(registry: &Registry<T>, tables: &mut toml::Table) -> Result<Vec<Chosen<T>>, String> {
    let entries = registry.entries().into_iter();
    let read = entries.map(|entry| match tables.remove(entry.name) {
        Some(toml::Value::Table(table)) => (entry.read)(table),
        Some(_) => Err("expected a table".into()),
        None => (entry.read)(toml::Table::new()),
    });
    read.collect()
}

impl Default for Added {
    fn default() -> Self {
        toml::Table::new().try_into().expect("every key of an added part has a default")
    }
}

impl Serialize for Added {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tables = serializer.serialize_map(None)?;
        self.models.iter().try_for_each(|part| tables.serialize_entry(part.name, part))?;
        self.augmentations.iter().try_for_each(|part| tables.serialize_entry(part.name, part))?;
        self.data_sets.iter().try_for_each(|part| tables.serialize_entry(part.name, part))?;
        tables.end()
    }
}

impl Config {
    /// How this config says to find and read data.
    pub fn read_options(&self) -> ReadOptions {
        let sets = self.added.data_sets.iter().map(|set| (set.name.to_owned(), set.part.clone()));
        ReadOptions { providers: sets.chain(self.added.provided.clone()).collect(), ..self.data.read_options() }
    }

    /// The model with its keys, unless it is built in.
    pub(crate) fn added_model(&self) -> Option<&Chosen<dyn Structure>> {
        self.added.models.iter().find(|model| self.model.name == ModelName::Added(model.name))
    }

    pub(crate) fn has_convolutions(&self) -> bool {
        match self.model.name {
            ModelName::BuiltIn(architecture) => architecture.has_convolutions(),
            ModelName::Added(_) => self.added_model().is_some_and(|model| model.has_convolutions()),
        }
    }

    /// Those that `augment.extra` names, in its order. Unknown names are passed over.
    pub(crate) fn extra_augmentations(&self) -> Vec<Arc<dyn Augmentation>> {
        let find = |name: &String| self.added.augmentations.iter().find(|part| part.name == name);
        self.augment.extra.0.iter().filter_map(find).map(|chosen| chosen.part.clone()).collect()
    }
}
