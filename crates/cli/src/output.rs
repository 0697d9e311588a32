//! A command's result, and where it goes.

use std::io::{self, Write};
use std::path::Path;

use halflit::{Embedded, Error, Result, check_output, write_output};
use halflit_ranks as ranks;

/// Embeddings are formatted as they are written, since a copy may not fit in memory.
pub enum Output {
    Bytes(Vec<u8>),
    Csv(Embedded),
    Npy(Embedded),
}

impl<T: Into<Vec<u8>>> From<T> for Output {
    fn from(bytes: T) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl Output {
    pub fn write(&self, to: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => to.write_all(bytes),
            Self::Csv(embedded) => embedded.write_csv(to),
            Self::Npy(embedded) => embedded.write_npy(to),
        }
    }
}

/// Runs `work` unless `out` cannot take its CSV. Returns what goes to stdout.
pub fn as_csv<T: Into<Output>>(out: Option<&Path>, work: impl FnOnce() -> Result<T>) -> Result<Output> {
    let is_other = |out: &&Path| {
        let others = ["xlsx", "xls", "parquet", "json", "jsonl", "npy", "npz", "tsv"];
        others.iter().any(|other| out.extension().is_some_and(|own| own.eq_ignore_ascii_case(other)))
    };
    match out.filter(is_other) {
        Some(out) => Err(Error::Invalid(format!("{} would hold CSV. Give it the ending .csv.", out.display()))),
        None => into_file(out, None, work),
    }
}

/// The same for any content. `replaced` is as in [`check_output`].
pub fn into_file<T: Into<Output>>(
    out: Option<&Path>,
    replaced: Option<&str>,
    work: impl FnOnce() -> Result<T>,
) -> Result<Output> {
    let Some(out) = out.filter(|_| ranks::is_leader()) else { return work().map(T::into) };
    check_output(out, replaced)?;
    let output: Output = work()?.into();
    write_output(out, |file| output.write(file))?;
    Ok("".into())
}
