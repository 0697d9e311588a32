//! One source of settings: a recipe, a file, or the command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use halflit_data::Builtin;
use toml::{Table, Value};

use super::keys::{self, Checker};
use super::tier::{Conditions, parse_tiers};
use super::{RECIPES, recipes};
use crate::error::invalid;
use crate::extend::DATA_SETS;
use crate::{Error, Result};

const PATH_KEYS: [&str; 6] = ["data.source", "data.test", "data.val", "data.split", "method.edges", "out"];
/// The tables that `[when.METHOD]` and `[[tier]]` may set.
pub const TABLES_BY_METHOD: [&str; 5] = ["method", "model", "augment", "train", "optimizer"];
/// Keys of those tables that are resolved before any condition is evaluated.
pub const UNCONDITIONAL_KEYS: [&str; 3] = ["method.name", "model.encoder", "model.finetune"];
const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Debug)]
pub struct Layer {
    /// What errors call it.
    pub origin: String,
    pub values: Vec<(String, Value)>,
    /// The method that it is for, if it is a `[when.METHOD]` table.
    pub only_for: Option<Value>,
    /// The conditions of a `[[tier]]` table that has not been selected.
    pub tier: Option<Conditions>,
}

impl Layer {
    /// Paths are taken relative to `folder`. An embedded recipe has none, and names built-in sets only.
    pub fn new(origin: impl Into<String>, table: Table, folder: Option<&Path>) -> Self {
        let mut values = Vec::new();
        for (name, value) in table {
            match value {
                Value::Table(section) => {
                    values.extend(section.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)))
                }
                value => values.push((name, value)),
            }
        }
        for (key, value) in values.iter_mut().filter(|(key, _)| PATH_KEYS.contains(&key.as_str())) {
            let Some(folder) = folder else { continue };
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let path = folder.join(&text);
            if key == "out" || path.exists() || (Builtin::named(&text).is_none() && DATA_SETS.find(&text).is_none()) {
                *value = absolute(path);
            }
        }
        for (_, value) in
            values.iter_mut().filter(|(key, value)| key == "data.labels" && value.as_str() != Some("default"))
        {
            let files = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]).into_iter();
            let placed = files.map(|file| {
                folder.zip(file.as_str()).map(|(folder, name)| absolute(folder.join(name))).unwrap_or(file)
            });
            *value = Value::Array(placed.collect());
        }
        // An encoder is a file or folder if there is one of its name.
        for (_, value) in values.iter_mut().filter(|(key, _)| key == "model.encoder") {
            let name = value.as_str().filter(|name| !["auto", "none", "default", ""].contains(name));
            if let Some(path) = folder.zip(name).map(|(folder, name)| folder.join(name)).filter(|path| path.exists()) {
                *value = absolute(path);
            }
        }
        Self { origin: origin.into(), values, only_for: None, tier: None }
    }

    pub fn of_key(origin: &str, key: &str, value: impl Into<Value>) -> Self {
        Self { origin: origin.into(), values: vec![(key.into(), value.into())], only_for: None, tier: None }
    }

    /// One for each table of a file's `when`.
    fn for_methods(when: Value, origin: &str, folder: Option<&Path>) -> Result<Vec<Self>> {
        let Ok(tables) = when.try_into::<BTreeMap<String, Table>>() else {
            invalid!("bad value of when in {origin}: expected a table for each method, as in [when.fixmatch].");
        };
        let layer = |(method, table): (String, Table)| {
            let layer = Self::new(format!("[when.{method}] of {origin}"), table, folder);
            let checker = Checker::new(&method.as_str().into(), &layer.origin)?;
            for (key, value) in &layer.values {
                checker.check(key, value, &layer.origin)?;
                if !may_be_conditional(key) {
                    invalid!("{key} cannot depend on the method. Move it out of {}.", layer.origin);
                }
            }
            Ok(Self { only_for: Some(method.into()), ..layer })
        };
        tables.into_iter().map(layer).collect()
    }

    /// Reads a file or, if there is none, the recipe of that name, after all that it extends.
    pub fn read(name: &Path, folder: Option<&Path>) -> Result<Vec<Self>> {
        let (mut layers, mut next) = (Vec::new(), Some((name.to_owned(), folder.map(Path::to_owned))));
        let mut extender: Option<PathBuf> = None;
        while let Some((name, folder)) = next.take() {
            // A file may extend the recipe that it is named after.
            let file = folder
                .map(|folder| folder.join(&name))
                .filter(|path| path.is_file() && Some(path) != extender.as_ref());
            let (origin, text) = match (&file, recipes::find(&name.to_string_lossy())) {
                (Some(path), _) => {
                    (path.display().to_string(), std::fs::read_to_string(path).map_err(Error::reading(path))?)
                }
                (None, Some((name, text))) => (format!("the recipe {name}"), text.to_owned()),
                (None, None) => invalid!(
                    "there is no config file or recipe named {}. Did you mean {}? `halflit recipes` lists them.",
                    name.display(),
                    keys::nearest(&name.to_string_lossy(), RECIPES.iter().map(|(name, _)| *name))
                ),
            };
            let mut table: Table = match text.parse() {
                Ok(table) => table,
                Err(error) => invalid!("{origin} is not valid TOML. Correct this:\n{}", error.to_string().trim_end()),
            };
            let folder = file.as_deref().and_then(Path::parent);
            next = match table.remove("extends") {
                Some(_) if layers.iter().filter(|layer: &&Self| !layer.is_conditional()).count() == LONGEST_CHAIN => {
                    invalid!("{origin} extends itself in the end. Break the circle.")
                }
                Some(Value::String(base)) => Some((base.into(), folder.map(Path::to_owned))),
                Some(other) => {
                    invalid!("bad value extends = {other} in {origin}: expected the name of a file or recipe.")
                }
                None => None,
            };
            let for_methods =
                table.remove("when").map_or(Ok(Vec::new()), |when| Self::for_methods(when, &origin, folder))?;
            let tiers = table.remove("tier");
            let unconditional = Self::new(origin, table, folder);
            let tiers = tiers.map_or(Ok(Vec::new()), |tiers| parse_tiers(tiers, &unconditional, folder))?;
            layers.splice(..0, [unconditional].into_iter().chain(for_methods).chain(tiers));
            extender = file;
        }
        Ok(layers)
    }

    /// Whether it comes from a `[when.METHOD]` or `[[tier]]` table.
    pub fn is_conditional(&self) -> bool {
        self.only_for.is_some() || self.tier.is_some()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.values.iter().rfind(|(own, _)| own == key).map(|(_, value)| value)
    }
}

/// Whether `[when.METHOD]` may set `key`. A tier may set the same keys, except the run's length.
pub fn may_be_conditional(key: &str) -> bool {
    TABLES_BY_METHOD.iter().any(|table| key.split('.').next() == Some(table)) && !UNCONDITIONAL_KEYS.contains(&key)
}

fn absolute(path: PathBuf) -> Value {
    std::path::absolute(&path).unwrap_or(path).to_string_lossy().as_ref().into()
}
