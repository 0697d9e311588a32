//! Decoded pictures on disk, for sets that do not fit in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// A file without a name, so that it is gone when the run ends in any way.
#[derive(Debug)]
pub struct Spill {
    file: File,
    picture_bytes: usize,
    /// Where in the file each picture starts.
    starts: HashMap<usize, u64>,
}

impl Spill {
    /// In the cache, as the folder for temporary files is often memory too.
    pub fn new(picture_bytes: usize) -> io::Result<Self> {
        let folder = crate::cache_folder();
        std::fs::create_dir_all(&folder)?;
        Ok(Self { file: tempfile::tempfile_in(folder)?, picture_bytes, starts: HashMap::new() })
    }

    pub fn get(&mut self, index: usize) -> Option<Vec<u8>> {
        let (start, mut pixels) = (*self.starts.get(&index)?, vec![0; self.picture_bytes]);
        self.file.seek(SeekFrom::Start(start)).and_then(|_| self.file.read_exact(&mut pixels)).ok()?;
        Some(pixels)
    }

    pub fn put(&mut self, index: usize, pixels: &[u8]) -> io::Result<()> {
        let start = self.file.seek(SeekFrom::End(0))?;
        self.file.write_all(pixels)?;
        self.starts.insert(index, start);
        Ok(())
    }
}
