//! Every key in Markdown, from the types.

use serde_json::Value;

use super::schema::Tables;

/// As `docs/keys.md`.
pub fn reference() -> String {
    let Tables { config, methods } = Tables::new();
    let (tables, plain): (Vec<_>, Vec<_>) = config.iter().partition(|(_, schema)| schema["properties"].is_object());
    let mut page = String::from(
        "# Config keys\n\n`halflit keys` prints this page. \"Base\" is a key's value when no [recipe](config.md) sets it. For \
         training and the methods, these are the papers'.\n",
    );
    page += &table("", plain);
    let tables = tables.into_iter().map(|(name, schema)| (format!("[{name}]"), name.as_str(), schema));
    let methods = methods.iter().map(|(name, schema)| (format!("method.name = \"{name}\""), "method", schema));
    for (heading, name, schema) in tables.chain(methods) {
        page += &format!("\n## `{heading}`\n\n{}\n", description(schema));
        page += &table(&format!("{name}."), schema["properties"].as_object().into_iter().flatten().collect());
    }
    page
}

fn table(prefix: &str, keys: Vec<(&String, &Value)>) -> String {
    let row = |(key, schema): (&String, &Value)| {
        let base = match &schema["default"] {
            Value::Null => String::new(),
            Value::Array(list) if list.is_empty() => String::new(),
            Value::String(word) => format!("`{word}`"),
            other => other.to_string(),
        };
        format!("| `{prefix}{key}` | {} | {base} | {} |\n", values(schema), description(schema))
    };
    format!("\n| Key | Takes | Base | Meaning |\n|---|---|---|---|\n{}", String::from_iter(keys.into_iter().map(row)))
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

fn values(schema: &Value) -> String {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let word = |word: &Value| word.as_str().map(|word| format!("`{word}`"));
    let words = list("enum").chain([&schema["const"]]).filter_map(word);
    let choices =
        Vec::from_iter(words.chain(list("oneOf").chain(list("anyOf")).map(values)).filter(|kind| !kind.is_empty()));
    if !choices.is_empty() {
        return choices.join(", ");
    }
    let limits =
        [("minimum", "from"), ("exclusiveMinimum", "above"), ("maximum", "to"), ("exclusiveMaximum", "and below")];
    let limits = limits.into_iter().filter_map(|(key, word)| Some(format!(" {word} {}", schema.get(key)?)));
    let kind = match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("number") => "a number",
        Some("integer") => "a whole number",
        Some("boolean") => "`true`, `false`",
        Some("string") => "text",
        Some("array") => "a list",
        _ => "",
    };
    limits.filter(|limit| limit != " to 1000000000").fold(kind.to_owned(), |text, limit| text + &limit)
}
