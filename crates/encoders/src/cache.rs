//! Embeddings on disk, by the content that they are of.
//!
//! An encoder's folder holds files that are written once, whole: so many keys, and then as many embeddings. Runs can
//! share it without locks, and a lookup reads only keys and what it finds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

/// The SHA-256 of an item.
pub type Key = [u8; 32];

const EXTENSION: &str = "embeddings";

pub struct Cache {
    pub folder: PathBuf,
    /// Of an embedding.
    pub width: usize,
}

impl Cache {
    /// Fills in the embeddings that it has, and removes their keys from `wanted`, which gives each one's row.
    pub fn look_up(&self, wanted: &mut HashMap<Key, usize>, embeddings: &mut [f32]) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            files.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)).collect();
        files.sort();
        for path in files {
            if let Err(error) = self.read(&path, wanted, embeddings) {
                tracing::warn!("passing over {} in the cache: {error}", path.display());
            }
        }
    }

    fn read(&self, path: &Path, wanted: &mut HashMap<Key, usize>, embeddings: &mut [f32]) -> io::Result<()> {
        let (mut file, row_bytes) = (BufReader::new(File::open(path)?), self.width * size_of::<f32>());
        let count = file.get_ref().metadata()?.len() as usize / (size_of::<Key>() + row_bytes);
        let mut keys = vec![Key::default(); count];
        file.read_exact(keys.as_flattened_mut())?;
        if path.file_name() != Some(name(&keys).as_ref()) {
            return Err(io::Error::other("it is damaged"));
        }
        for key in keys {
            let Some(&row) = wanted.get(&key) else {
                file.seek_relative(row_bytes as i64)?;
                continue;
            };
            let embedding = &mut embeddings[row * self.width..][..self.width];
            file.read_exact(bytemuck::cast_slice_mut(embedding))?;
            // Embeddings have length 1, and damaged ones all but never.
            if (embedding.iter().map(|value| value * value).sum::<f32>() - 1.0).abs() < 1e-4 {
                wanted.remove(&key);
            }
        }
        Ok(())
    }

    pub fn add(&self, keys: &[Key], embeddings: &[f32]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(keys.as_flattened())?;
        file.write_all(bytemuck::cast_slice(embeddings))?;
        file.persist(self.folder.join(name(keys)))?;
        Ok(())
    }
}

/// The hash of a file's keys, which also shows that it is whole.
fn name(keys: &[Key]) -> String {
    format!("{}.{EXTENSION}", halflit_data::hex(&crate::hash([keys.as_flattened()])[..16]))
}
