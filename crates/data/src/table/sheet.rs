//! Rows of cells, whatever file they come from.

use std::borrow::Cow;
use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::{Frame, delimited, json_lines, parquet, workbook};
use crate::error::invalid;
use crate::{Error, ReadOptions, Result};

pub const MOST_COLUMNS: usize = 200_000;
const LONGEST_CELL: usize = 1 << 20;
/// Of an xlsx or npz file, unpacked.
pub const LARGEST_ARCHIVE: u64 = 8 << 30;

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Text(Cow<'a, str>),
    /// NaN is a blank.
    Number(f64),
}

impl Cell<'_> {
    pub const BLANK: Self = Self::Text(Cow::Borrowed(""));

    /// As text where a float would round it, since long numbers are ids.
    pub fn integer(value: i128) -> Self {
        if value.abs() < 1 << 53 { Self::Number(value as f64) } else { Self::Text(value.to_string().into()) }
    }

    /// Without spaces around it.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.trim().into(),
            Self::Number(value) if value.is_nan() => "".into(),
            Self::Number(value) => value.to_string().into(),
        }
    }

    /// Whether a row that starts so sums the others. As an item, it would skew every column's scale.
    pub fn starts_totals(&self) -> bool {
        const WORDS: [&str; 5] = ["total", "totals", "total:", "grand total", "sum"];
        matches!(self, Self::Text(text) if WORDS.iter().any(|word| word.eq_ignore_ascii_case(text.trim())))
    }

    pub fn is_blank(&self) -> bool {
        match self {
            Self::Text(text) => text.trim().is_empty(),
            Self::Number(value) => value.is_nan(),
        }
    }
}

/// Takes a row's place in its file, from 1, and its cells.
pub type Visit<'a> = dyn FnMut(u64, &[Cell]) -> Result<ControlFlow<()>> + 'a;

/// One kind of file.
pub trait Format {
    /// Visits the rows from the first on. `file` serves the messages.
    fn rows(&self, file: &str, visit: &mut Visit) -> Result<()>;

    /// Whether the first row names the columns, if the format settles that.
    fn has_header(&self) -> Option<bool> {
        None
    }

    /// The columns that the file itself says are a data frame's index.
    fn index(&self) -> Vec<String> {
        Vec::new()
    }

    /// What separates the cells, if they are lines of text.
    fn separator(&self) -> Option<u8> {
        None
    }
}

pub struct Sheet {
    /// What messages call it.
    pub file: String,
    pub format: Box<dyn Format>,
}

impl Sheet {
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let file = path.display().to_string();
        let text = || decode(std::fs::read(path).map_err(Error::reading(path))?, &file, options.encoding.as_deref());
        let format: Box<dyn Format> = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "xlsx" | "xlsm" => Box::new(workbook::Workbook::open(path, options.sheet.as_deref())?),
            "parquet" | "pq" => Box::new(parquet::Parquet::open(path, &file)?),
            "jsonl" | "ndjson" | "json" => Box::new(json_lines::JsonLines::new(text()?, &file)?),
            "npy" => Box::new(Arc::new(Frame::npy(path)?)),
            "npz" => Box::new(Arc::new(Frame::npz(path)?)),
            "xls" | "xlsb" | "ods" | "numbers" | "feather" | "arrow" | "pkl" | "h5" => {
                invalid!("{file} is not a kind that Halflit reads. Save it as CSV, xlsx or Parquet.")
            }
            "zip" | "gz" | "tgz" | "xz" | "bz2" | "zst" | "7z" | "tar" => {
                invalid!("{file} is an archive. Unpack it first.")
            }
            extension => Box::new(delimited::Delimited::new(text()?, extension == "txt", options)),
        };
        Ok(Self { file, format })
    }

    pub fn of_frame(frame: &Arc<Frame>) -> Self {
        Self { file: "the table".into(), format: Box::new(frame.clone()) }
    }

    /// Visits the rows, and refuses those past the limits.
    pub fn rows(&self, mut visit: impl FnMut(u64, &[Cell]) -> Result<ControlFlow<()>>) -> Result<()> {
        self.format.rows(&self.file, &mut |line, cells| {
            if cells.len() > MOST_COLUMNS {
                invalid!("{}: the row has {} cells, and the limit is {MOST_COLUMNS}.", self.place(line), cells.len());
            }
            if cells.iter().any(|cell| matches!(cell, Cell::Text(text) if text.len() > LONGEST_CELL)) {
                invalid!(
                    "{}: a cell is longer than the limit of 1 MB. Shorten it, or close its quote.",
                    self.place(line)
                );
            }
            visit(line, cells)
        })
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, {} {line}", self.file, if self.format.separator().is_some() { "line" } else { "row" })
    }
}

/// The error for a file that its library cannot read.
pub fn unreadable<E: std::fmt::Display>(file: &str, kind: &str) -> impl Fn(E) -> Error {
    move |reason| Error::Invalid(format!("{file} is not a whole {kind} file: {reason}. Save it again."))
}

/// Opens a zip file, unless it says that it unpacks to too much.
pub fn archive(path: &Path, kind: &str) -> Result<zip::ZipArchive<BufReader<File>>> {
    let file = path.display().to_string();
    let reader = BufReader::new(File::open(path).map_err(Error::reading(path))?);
    let mut archive = zip::ZipArchive::new(reader).map_err(unreadable(&file, kind))?;
    let sizes = (0..archive.len()).map(|index| archive.by_index_raw(index).map_or(0, |entry| entry.size()));
    if sizes.fold(0, u64::saturating_add) > LARGEST_ARCHIVE {
        invalid!("{file} unpacks to more than the limit of {} GB. Save it as Parquet or CSV.", LARGEST_ARCHIVE >> 30);
    }
    Ok(archive)
}

fn decode(bytes: Vec<u8>, file: &str, name: Option<&str>) -> Result<String> {
    let name = name.unwrap_or("utf-8");
    let Some(encoding) = encoding_rs::Encoding::for_label(name.as_bytes()) else {
        invalid!("data.encoding = {name:?} is no known encoding. Try \"utf-8\" or \"windows-1252\".");
    };
    let (text, encoding, malformed) = encoding.decode(&bytes);
    if malformed || text.contains('\0') {
        let line = 1 + text.lines().take_while(|line| !line.contains([char::REPLACEMENT_CHARACTER, '\0'])).count();
        invalid!(
            "{file}, line {line}: this is not {} text. Save the table as CSV in UTF-8, or name its encoding, as in \
             --set data.encoding=windows-1252.",
            encoding.name()
        );
    }
    Ok(match text {
        // Plain UTF-8 needs no copy of what may be a gigabyte.
        Cow::Borrowed(same) if same.len() == bytes.len() => String::from_utf8(bytes).expect("it decoded as itself"),
        text => text.into_owned(),
    })
}
