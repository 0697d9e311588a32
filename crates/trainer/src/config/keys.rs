//! The config as a flat list of dotted keys, so that each can be checked and blamed on its own.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::{Config, MethodConfig};
use crate::Result;
use crate::error::invalid;

/// Every key of a config, unset ones as null.
pub fn flatten(config: &Config) -> BTreeMap<String, serde_json::Value> {
    let mut flat = BTreeMap::new();
    let tree = serde_json::to_value(config).unwrap_or_default();
    for (name, value) in tree.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(section) => flat.extend(section.iter().map(|(key, value)| (format!("{name}.{key}"), value.clone()))),
            None => flat.extend([(name.clone(), value.clone())]),
        }
    }
    flat
}

/// Reads a config from dotted keys. Where a key repeats, the last wins.
pub fn parse<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>) -> std::result::Result<Config, String> {
    let mut tree = Table::new();
    for (key, value) in values {
        let (table, key) = match key.split_once('.') {
            Some((section, key)) => (tree.entry(section).or_insert(Table::new().into()).as_table_mut(), key),
            None => (Some(&mut tree), key),
        };
        table.ok_or("a section is given a value")?.insert(key.into(), value.clone());
    }
    tree.try_into().map_err(|error| error.message().lines().next().unwrap_or_default().to_owned())
}

/// Checks keys for one method.
pub struct Checker {
    method: Value,
    known: Vec<String>,
}

impl Checker {
    pub fn new(method: &Value, origin: &str) -> Result<Self> {
        match keys_of(method) {
            Some(known) => Ok(Self { method: method.clone(), known }),
            None => {
                let names = MethodConfig::names();
                let guess = nearest(method.as_str().unwrap_or_default(), names.iter().copied());
                invalid!(
                    "unknown method {method} in {origin}. Did you mean {guess}? The methods are: {}.",
                    names.join(", ")
                )
            }
        }
    }

    /// Returns the value as its key's type wants it, or `None` if it asks for the default.
    pub fn check(&self, key: &str, value: &Value, origin: &str) -> Result<Option<Value>> {
        if !self.known.iter().any(|known| known == key) {
            let scope =
                if key.starts_with("method.") { format!(" for the method {}", self.method) } else { String::new() };
            invalid!("unknown key `{key}`{scope} in {origin}. {}", self.suggestion(key));
        }
        let read = |value: &Value| parse([("method.name", &self.method), (key, value)]);
        let Err(reason) = read(value) else { return Ok(Some(value.clone())) };
        // `data.label = 3` and `train.budget = 90` look like numbers and are text.
        let as_text = Value::from(value.to_string());
        match value {
            Value::Integer(_) | Value::Float(_) if read(&as_text).is_ok() => Ok(Some(as_text)),
            Value::String(word) if word == "default" => Ok(None),
            _ => invalid!("bad value {key} = {value} in {origin}: {}.", plain(&reason)),
        }
    }

    /// The nearest key may be another method's, above all where the method was chosen from the data.
    fn suggestion(&self, key: &str) -> String {
        let all = Vec::from_iter(MethodConfig::names().into_iter().map(|name| (name, keys_of(&name.into()))));
        let guess = nearest(key, all.iter().flat_map(|(_, keys)| keys.iter().flatten()).map(String::as_str));
        let has_it = |keys: &[String]| keys.iter().any(|known| known == guess);
        if has_it(&self.known) {
            return format!("Did you mean `{guess}`?");
        }
        let owners = all.iter().filter(|(_, keys)| keys.as_deref().is_some_and(has_it)).map(|(name, _)| *name);
        format!("`{guess}` needs another --method: {}.", Vec::from_iter(owners).join(", "))
    }
}

/// `None` if there is no such method.
fn keys_of(method: &Value) -> Option<Vec<String>> {
    Some(flatten(&parse([("method.name", method)]).ok()?).into_keys().collect())
}

/// Puts serde's words into a user's.
fn plain(reason: &str) -> String {
    match reason.rsplit_once("expected ").map_or(reason, |(_, expected)| expected) {
        "f64" => "expected a number".into(),
        "u64" => "expected a whole number that is not negative".into(),
        "a boolean" => "expected true or false".into(),
        expected => format!("expected {expected}"),
    }
}

/// The most similar candidate. A key in the wrong section is matched by its last part.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> &'a str {
    let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |other: &str| {
        strsim::normalized_damerau_levenshtein(name, other) + strsim::jaro_winkler(&last(name), &last(other))
    };
    candidates.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}
