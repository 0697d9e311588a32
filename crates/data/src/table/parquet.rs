//! Parquet files.

use std::fs::File;
use std::path::Path;

use parquet::basic::{Compression, LogicalType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde::Deserialize;

use super::sheet::{Cell, Format, Visit, unreadable};
use crate::error::invalid;
use crate::{Error, Result, hex};

pub struct Parquet {
    reader: SerializedFileReader<File>,
    index: Vec<Level>,
}

/// What pandas notes of a data frame.
#[derive(Deserialize)]
struct Pandas {
    index_columns: Vec<Level>,
}

/// One level of its index.
#[derive(Deserialize)]
#[serde(untagged)]
enum Level {
    Column(String),
    /// Evenly spaced numbers, which are not stored.
    Range {
        name: Option<String>,
        start: i64,
        step: i64,
    },
}

impl Level {
    /// `None` for the usual index, which only counts the rows.
    fn name(&self) -> Option<&str> {
        match self {
            Self::Range { name: None, start: 0, step: 1 } => None,
            Self::Range { name: None, .. } => Some("__index_level_0__"),
            Self::Column(name) | Self::Range { name: Some(name), .. } => Some(name),
        }
    }
}

impl Parquet {
    pub fn open(path: &Path, file: &str) -> Result<Self> {
        let opened = File::open(path).map_err(Error::reading(path))?;
        let reader = SerializedFileReader::new(opened).map_err(unreadable(file, "Parquet"))?;
        let (metadata, groups) = (reader.metadata().file_metadata(), reader.metadata().row_groups());
        if let Some(nested) = metadata.schema().get_fields().iter().find(|field| field.is_group()) {
            invalid!(
                "{file}: column {:?} holds lists or records. Spread it over plain columns, or drop it.",
                nested.name()
            );
        }
        let mut codecs = groups.iter().flat_map(|group| group.columns()).map(|column| column.compression());
        if codecs.any(|codec| matches!(codec, Compression::BROTLI(_) | Compression::LZO)) {
            invalid!("{file} is compressed with Brotli or LZO. Save it with Snappy, gzip, LZ4 or Zstandard.");
        }
        let note = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
        let pandas = note.and_then(|note| serde_json::from_str::<Pandas>(note.value.as_ref()?).ok());
        let mut index = pandas.map(|pandas| pandas.index_columns).unwrap_or_default();
        let is_stored = |name: &str| metadata.schema().get_fields().iter().any(|field| field.name() == name);
        index.retain(|level| level.name().is_some_and(|name| is_stored(name) == matches!(level, Level::Column(_))));
        Ok(Self { reader, index })
    }
}

impl Format for Parquet {
    fn rows(&self, file: &str, visit: &mut Visit) -> Result<()> {
        let fields = self.reader.metadata().file_metadata().schema().get_fields();
        let range = self.index.iter().find_map(|level| match *level {
            Level::Range { start, step, .. } => Some((level.name()?, i128::from(start), i128::from(step))),
            Level::Column(_) => None,
        });
        let names = fields.iter().map(|field| field.name()).chain(range.map(|(name, ..)| name));
        if visit(0, &Vec::from_iter(names.map(|name| Cell::Text(name.into()))))?.is_break() {
            return Ok(());
        }
        for (row, number) in self.reader.get_row_iter(None).map_err(unreadable(file, "Parquet"))?.zip(1..) {
            let row = row.map_err(unreadable(file, "Parquet"))?;
            let kinds = fields.iter().map(|field| field.get_basic_info().logical_type_ref());
            let cells = row.get_column_iter().zip(kinds).map(|((_, field), kind)| convert(field, kind));
            let id = range.map(|(_, start, step)| Cell::integer(start + step * i128::from(number - 1)));
            if visit(number, &Vec::from_iter(cells.chain(id)))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_header(&self) -> Option<bool> {
        Some(true)
    }

    fn index(&self) -> Vec<String> {
        self.index.iter().filter_map(Level::name).map(String::from).collect()
    }
}

fn convert<'a>(field: &'a Field, kind: Option<&LogicalType>) -> Cell<'a> {
    let shown = |field: &Field| Cell::Text(field.to_string().into());
    match (field, kind) {
        (Field::Null, _) => Cell::BLANK,
        // The library leaves nanoseconds and UUIDs as they are stored.
        (Field::Long(nanos), Some(LogicalType::Timestamp(_))) => shown(&Field::TimestampMicros(nanos / 1000)),
        (Field::Long(nanos), Some(LogicalType::Time(_))) => shown(&Field::TimeMicros(nanos / 1000)),
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) if bytes.len() == 16 => {
            Cell::Text([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes.data()[part])).join("-").into())
        }
        (Field::Double(value), _) => Cell::Number(*value),
        (Field::Float(value), _) => Cell::Number((*value).into()),
        (Field::Int(value), _) => Cell::Number((*value).into()),
        (Field::Long(value), _) => Cell::integer((*value).into()),
        (Field::Str(text), _) => Cell::Text(text.into()),
        (Field::Bytes(bytes), _) => Cell::Text(String::from_utf8_lossy(bytes.data())),
        (other, _) => shown(other),
    }
}
