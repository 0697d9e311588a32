//! Writing results without losing the file that was there.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::error::invalid;
use crate::{Error, Result};

/// Refuses to replace a file that may be the user's data. One with this extension is taken for an earlier result.
pub fn check_output(path: &Path, extension: Option<&str>) -> Result<()> {
    if path.exists() && path.extension().zip(extension).is_none_or(|(own, replaced)| own != replaced) {
        invalid!("{} already exists, and may hold your work. Remove it, or choose another name.", path.display());
    }
    Ok(())
}

/// Writes beside the file and then renames, so that a kill or a full disk leaves the old file whole.
pub fn write_output(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    // A fixed name, so that the next save clears away what a killed one left.
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).map(BufWriter::new).and_then(|mut file| {
        write(&mut file)?;
        file.into_inner()?.sync_all()
    });
    let renamed = written.and_then(|()| fs::rename(&partial, path));
    renamed.inspect_err(|_| drop(fs::remove_file(&partial))).map_err(Error::writing(path))
}
