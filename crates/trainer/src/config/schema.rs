//! The JSON Schema of a config file, from the types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::layer::{TABLES_BY_METHOD, UNCONDITIONAL_KEYS};
use super::settings::LENGTH_KEYS;
use super::{Config, MethodConfig};
use crate::extend::{AUGMENTATIONS, DATA_SETS, MODELS, Registry};

/// The schemas of the plain keys and tables, and of each method's keys.
pub struct Tables {
    pub config: Map<String, Value>,
    pub methods: Vec<(&'static str, Value)>,
}

impl Tables {
    pub fn new() -> Self {
        let generator =
            &mut SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut config =
            Config::json_schema(generator).to_value()["properties"].as_object().cloned().unwrap_or_default();
        config.extend([of(&MODELS, generator), of(&AUGMENTATIONS, generator), of(&DATA_SETS, generator)].concat());
        let methods = MethodConfig::schemas(generator).into_iter().map(|(name, keys)| (name, keys.to_value()));
        Self { config, methods: methods.collect() }
    }
}

fn of<T: ?Sized + 'static>(registry: &Registry<T>, generator: &mut SchemaGenerator) -> Vec<(String, Value)> {
    registry.entries().iter().map(|entry| (entry.name.into(), (entry.schema)(generator).to_value())).collect()
}

/// Describes a config file, for editors and other tools.
pub fn json_schema() -> Value {
    let Tables { mut config, mut methods } = Tables::new();
    config.values_mut().chain(methods.iter_mut().map(|(_, keys)| keys)).for_each(allow_default);
    let name = json!({ "enum": MethodConfig::names(), "description": "The method, which decides the other keys." });
    let (mut by_name, mut when) = (Vec::new(), Map::new());
    for (method, keys) in &mut methods {
        let shared = |table: &str| json!({ "$ref": format!("#/properties/{table}") });
        let tables =
            TABLES_BY_METHOD.map(|table| (table.into(), if table == "method" { keys.clone() } else { shared(table) }));
        when.insert(method.to_string(), closed(Map::from_iter(tables)));
        keys["properties"]["name"] = name.clone();
        by_name.push(
            json!({ "if": { "properties": { "name": { "const": method } }, "required": ["name"] }, "then": keys }),
        );
    }
    let method = json!({ "type": "object", "properties": { "name": name }, "allOf": by_name });
    let extends = json!({ "type": "string", "description": "A file or recipe whose keys lie under these." });
    config.extend([("method".into(), method), ("when".into(), closed(when)), ("extends".into(), extends)]);
    config.insert("tier".into(), build_tier_schema());
    let mut schema = closed(config);
    (schema["$schema"], schema["title"]) = ("http://json-schema.org/draft-07/schema#".into(), "Halflit config".into());
    schema
}

fn build_tier_schema() -> Value {
    let method_names = MethodConfig::names();
    let mut properties = Map::from_iter(
        [
            ("device", json!({ "enum": ["cpu", "gpu"], "description": "`gpu` is a hardware GPU with tensor cores." })),
            ("methods", json!({ "type": "array", "items": { "enum": method_names }, "minItems": 1 })),
            ("min_budget", json!({ "type": ["string", "number"], "description": "The minimum `train.budget`." })),
            ("min_steps", json!({ "type": "integer", "minimum": 1, "description": "The minimum `train.steps`." })),
        ]
        .map(|(name, schema)| (name.to_owned(), schema)),
    );
    for table in TABLES_BY_METHOD {
        let keys = if table == "method" {
            let refer = |name| json!({ "$ref": format!("#/properties/when/properties/{name}/properties/method") });
            json!({ "anyOf": Vec::from_iter(method_names.iter().map(refer)) })
        } else {
            json!({ "$ref": format!("#/properties/{table}") })
        };
        let forbidden = UNCONDITIONAL_KEYS.iter().chain(&LENGTH_KEYS);
        let forbidden = forbidden.filter_map(|key| key.strip_prefix(table)?.strip_prefix('.'));
        let forbidden = Map::from_iter(forbidden.map(|key| (key.to_owned(), Value::Bool(false))));
        properties.insert(table.into(), json!({ "allOf": [keys, { "properties": forbidden }] }));
    }
    let description = "Keys for some device class, methods or run length. Matching tiers apply in order.";
    json!({ "type": "array", "items": closed(properties), "description": description })
}

fn closed(properties: Map<String, Value>) -> Value {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// A key also takes the word `default`, and one that is text also takes a number.
fn allow_default(schema: &mut Value) {
    if let Some(keys) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        return keys.values_mut().for_each(allow_default);
    }
    let mut kinds = vec![schema.clone(), json!({ "const": "default" })];
    let is_text = schema["type"] == "string" || schema["type"][0] == "string";
    kinds.extend((is_text && schema["enum"].is_null()).then(|| json!({ "type": "number" })));
    *schema = json!({ "description": schema["description"].as_str().unwrap_or_default(), "anyOf": kinds });
}
