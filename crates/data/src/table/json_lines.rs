//! JSON Lines: an object for each row.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};

use super::sheet::{Cell, Format, MOST_COLUMNS, Visit};
use crate::error::invalid;
use crate::{Error, Result};

pub struct JsonLines {
    text: String,
    /// Every key that any row has, with its place by first appearance.
    columns: HashMap<String, usize>,
}

impl JsonLines {
    pub fn new(text: String, file: &str) -> Result<Self> {
        let mut columns = HashMap::new();
        for object in objects(&text, file) {
            for (key, _) in object?.1 {
                let place = columns.len();
                columns.entry(key).or_insert(place);
            }
            if columns.len() > MOST_COLUMNS {
                invalid!("{file} has more than the limit of {MOST_COLUMNS} different keys.");
            }
        }
        Ok(Self { text, columns })
    }
}

fn objects(text: &str, file: &str) -> impl Iterator<Item = Result<(u64, Map<String, Value>)>> {
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(move |(line, number)| {
        serde_json::from_str(&with_nulls(line)).map(|object| (number, object)).map_err(|error| {
            Error::Invalid(format!(
                "{file}, line {number}: this is not a JSON object (at column {}). Save the table as JSON Lines, with one \
                 object on each line and null for a gap.",
                error.column()
            ))
        })
    })
}

/// Python writes a gap as `NaN`, which is no JSON.
fn with_nulls(line: &str) -> Cow<'_, str> {
    if !line.contains("NaN") {
        return line.into();
    }
    let mut is_string = false;
    let pieces = line.split_inclusive('"').map(|piece| {
        let escapes = piece.strip_suffix('"').unwrap_or(piece).bytes().rev().take_while(|&byte| byte == b'\\').count();
        let was_string = is_string;
        is_string = !was_string || escapes % 2 == 1;
        if was_string { Cow::from(piece) } else { piece.replace("NaN", "null").into() }
    });
    String::from_iter(pieces).into()
}

fn convert(value: &Value) -> Cell<'_> {
    match value {
        Value::Null => Cell::BLANK,
        Value::String(text) => Cell::Text(text.into()),
        Value::Number(number) => {
            number.as_i128().map_or_else(|| Cell::Number(number.as_f64().unwrap_or(f64::NAN)), Cell::integer)
        }
        // Labelling tools save a list of labels, even for one or none.
        Value::Array(list) if list.len() < 2 => list.first().map_or(Cell::BLANK, convert),
        other => Cell::Text(other.to_string().into()),
    }
}

impl Format for JsonLines {
    fn rows(&self, file: &str, visit: &mut Visit) -> Result<()> {
        let mut names = vec![Cell::BLANK; self.columns.len()];
        self.columns.iter().for_each(|(name, &place)| names[place] = Cell::Text(name.into()));
        if names.is_empty() || visit(0, &names)?.is_break() {
            return Ok(());
        }
        for object in objects(&self.text, file) {
            let ((line, object), mut cells) = (object?, vec![Cell::BLANK; names.len()]);
            for (key, value) in &object {
                if value.as_array().is_some_and(|list| list.len() > 1 && list.iter().all(Value::is_number)) {
                    invalid!(
                        "{file}, line {line}: {key:?} is a list of numbers. Give each its own key, or use an npz file."
                    );
                }
                cells[self.columns[key]] = convert(value);
            }
            if visit(line, &cells)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_header(&self) -> Option<bool> {
        Some(true)
    }
}
