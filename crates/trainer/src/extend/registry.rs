//! Parts that go by a name and have config keys of their own.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

/// A table of config keys with their defaults, as [`keys!`](super::keys) declares one.
pub trait Keys: Serialize + DeserializeOwned + JsonSchema + 'static {}

impl<K: Serialize + DeserializeOwned + JsonSchema + 'static> Keys for K {}

/// A part with the values of its keys.
pub struct Chosen<T: ?Sized> {
    /// What configs call it.
    pub name: &'static str,
    pub(crate) part: Arc<T>,
    pub(crate) values: serde_json::Map<String, serde_json::Value>,
}

type Reader<T> = dyn Fn(toml::Table) -> Result<Chosen<T>, String> + Send + Sync;

pub struct Entry<T: ?Sized> {
    pub name: &'static str,
    pub read: Box<Reader<T>>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

pub struct Registry<T: ?Sized>(RwLock<Vec<Arc<Entry<T>>>>);

impl<T: ?Sized + 'static> Registry<T> {
    pub const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    pub fn add<K: Keys>(&self, name: &'static str, as_part: fn(K) -> Arc<T>) {
        let read = move |table: toml::Table| {
            let keys: K = table.try_into().map_err(|error| error.message().to_owned())?;
            let values = serde_json::json!(keys).as_object().cloned().unwrap_or_default();
            Ok(Chosen { name, part: as_part(keys), values })
        };
        let entry = Entry { name, read: Box::new(read), schema: K::json_schema };
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(entry.into());
    }

    pub fn entries(&self) -> Vec<Arc<Entry<T>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.entries().iter().map(|entry| entry.name).collect()
    }

    pub fn find(&self, name: &str) -> Option<Arc<Entry<T>>> {
        self.entries().into_iter().find(|entry| entry.name == name)
    }
}

impl<T: ?Sized> Deref for Chosen<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.part
    }
}

impl<T: ?Sized> Clone for Chosen<T> {
    fn clone(&self) -> Self {
        Self { name: self.name, part: self.part.clone(), values: self.values.clone() }
    }
}

impl<T: ?Sized> fmt::Debug for Chosen<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.values)
    }
}

impl<T: ?Sized> Serialize for Chosen<T> {
    /// TOML leaves `None` out, and refuses JSON's null.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(self.values.iter().map(|(key, value)| (key, Some(value).filter(|value| !value.is_null()))))
    }
}
