//! Pictures of one shape: in memory, or decoded from their files when first asked for.

mod shape;
mod spill;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufReader, Cursor};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use image::{DynamicImage, GrayImage, ImageDecoder, ImageError, ImageResult, RgbImage};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::Meter;
pub use shape::ImageShape;
use spill::Spill;

/// Larger pictures are shrunk to this, unless a size is asked for.
const LARGEST_DEFAULT_SIDE: usize = 64;
/// The smallest picture that every network takes.
const SMALLEST_DEFAULT_SIDE: usize = 4;
/// The files that are looked at to choose a shape.
const SAMPLED: usize = 64;
/// Beyond so many, further unreadable files are only counted.
const MOST_LISTED: usize = 100;
const GREY: u8 = 127;

/// Pictures, each row by row with its channels interleaved.
#[derive(Debug)]
pub struct Images {
    /// The shape that each is given in.
    pub shape: ImageShape,
    originals: Originals,
    unreadable: Mutex<HashSet<usize>>,
    spill: Mutex<Option<Spill>>,
}

#[derive(Debug)]
enum Originals {
    Pixels(ImageShape, Vec<u8>),
    Files(Vec<PathBuf>),
}

impl Images {
    /// From the bytes of one picture after another.
    pub fn new(shape: ImageShape, pixels: Vec<u8>) -> Self {
        Self::of(shape, Originals::Pixels(shape, pixels))
    }

    /// Takes its shape from a sample of the files: the median of the longer side, and colour.
    pub(crate) fn of_files(paths: Vec<PathBuf>) -> Self {
        let mut sides: Vec<usize> =
            headers(&paths).map(|header| header.dimensions().0.max(header.dimensions().1) as usize).collect();
        sides.sort_unstable();
        let side = sides
            .get(sides.len() / 2)
            .map_or(LARGEST_DEFAULT_SIDE, |&side| side.clamp(SMALLEST_DEFAULT_SIDE, LARGEST_DEFAULT_SIDE));
        Self::of(ImageShape::new(side, 3), Originals::Files(paths))
    }

    fn of(shape: ImageShape, originals: Originals) -> Self {
        Self { shape, originals, unreadable: Mutex::default(), spill: Mutex::default() }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        match &self.originals {
            Originals::Pixels(shape, pixels) => pixels.len() / shape.bytes(),
            Originals::Files(paths) => paths.len(),
        }
    }

    /// The same files, to be read in another shape; `None` if the pictures are in memory.
    pub fn reopened(&self, shape: ImageShape) -> Option<Self> {
        let Originals::Files(paths) = &self.originals else { return None };
        Some(Self::of(shape, Originals::Files(paths.clone())))
    }

    /// Whether the pictures are in memory.
    pub fn are_held(&self) -> bool {
        matches!(self.originals, Originals::Pixels(..))
    }

    /// One picture's bytes; plain grey if it cannot be read.
    pub fn get(&self, index: usize) -> Cow<'_, [u8]> {
        self.read(index).unwrap_or_else(|| vec![GREY; self.shape.bytes()].into())
    }

    /// One picture's bytes. The first failure to read it is logged.
    pub fn read(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        match &self.originals {
            Originals::Pixels(shape, _) if (shape.side, shape.channels) == (self.shape.side, self.shape.channels) => {
                self.content(index)
            }
            Originals::Pixels(shape, _) => {
                let (side, bytes) = (shape.side as u32, self.content(index)?.into_owned());
                let picture = match shape.channels {
                    1 => GrayImage::from_raw(side, side, bytes).map(DynamicImage::from),
                    _ => RgbImage::from_raw(side, side, bytes).map(DynamicImage::from),
                };
                Some(self.shape.fit(picture?).into())
            }
            Originals::Files(paths) => {
                let kept = lock(&self.spill).as_mut().and_then(|spill| spill.get(index));
                kept.or_else(|| self.decode(index, &paths[index])).map(Cow::from)
            }
        }
    }

    /// What one picture is made from: its file, or its pixels as they came.
    pub fn content(&self, index: usize) -> Option<Cow<'_, [u8]>> {
        match &self.originals {
            Originals::Pixels(shape, pixels) => Some(pixels[index * shape.bytes()..][..shape.bytes()].into()),
            Originals::Files(paths) => {
                self.reported(index, &paths[index], fs::read(&paths[index]).map_err(Into::into)).map(Cow::from)
            }
        }
    }

    /// Whether reading this picture has failed.
    pub fn has_failed(&self, index: usize) -> bool {
        lock(&self.unreadable).contains(&index)
    }

    fn decode(&self, index: usize, path: &Path) -> Option<Vec<u8>> {
        let picture = shape::open(Cursor::new(self.content(index)?)).and_then(shape::decode);
        let pixels = self.shape.fit(self.reported(index, path, picture)?);
        let mut spill = lock(&self.spill);
        if let Some(Err(error)) = spill.as_mut().map(|spill| spill.put(index, &pixels)) {
            // Dropping the file also frees the space that checkpoints need.
            tracing::warn!("cannot keep the images on disk, so each is decoded whenever it is used: {error}");
            *spill = None;
        }
        Some(pixels)
    }

    fn reported<T>(&self, index: usize, path: &Path, result: ImageResult<T>) -> Option<T> {
        let report = |error: &ImageError| {
            let mut unreadable = lock(&self.unreadable);
            match error {
                _ if !unreadable.insert(index) || unreadable.len() > MOST_LISTED => {}
                ImageError::Limits(_) => {
                    tracing::warn!("skipped {}: its pixels take more than the limit of 512 MB", path.display())
                }
                ImageError::Unsupported(_) => tracing::warn!("skipped {}: {error}. Save it as PNG.", path.display()),
                _ => tracing::warn!("skipped {}: {error}", path.display()),
            }
        };
        result.inspect_err(report).ok()
    }

    /// The most bits that a sample of the 16-bit files uses.
    pub(crate) fn bits_used(&self) -> Option<u32> {
        let Originals::Files(paths) = &self.originals else { return None };
        headers(paths)
            .filter(|header| shape::is_deep(header.color_type()))
            .filter_map(|header| shape::bits_used(&shape::decode(header).ok()?))
            .max()
    }

    /// Decodes every picture into memory. Those that fail are still to be dropped.
    pub(crate) fn hold(&mut self) {
        if matches!(&self.originals, Originals::Pixels(shape, _) if *shape == self.shape) {
            return;
        }
        let (mut pixels, meter) =
            (vec![0; self.count() * self.shape.bytes()], Meter::new("images read", Some(self.count() as u64)));
        pixels.par_chunks_mut(self.shape.bytes()).enumerate().for_each(|(index, to)| {
            to.copy_from_slice(&self.get(index));
            meter.add(1);
        });
        self.originals = Originals::Pixels(self.shape, pixels);
    }

    /// Finds the files that are not there, and from now on keeps what is decoded on disk.
    pub(crate) fn stream(&mut self) {
        let Originals::Files(paths) = &self.originals else { return };
        paths
            .par_iter()
            .enumerate()
            .for_each(|(index, path)| _ = self.reported(index, path, fs::metadata(path).map_err(Into::into)));
        let spill = Spill::new(self.shape.bytes())
            .inspect_err(|error| tracing::warn!("cannot keep the images on disk: {error}"));
        self.spill = spill.ok().into();
    }

    /// Drops the pictures that have failed, and returns which they were.
    pub(crate) fn drop_failed(&mut self) -> HashSet<usize> {
        let failed = std::mem::take(&mut *lock(&self.unreadable));
        match &mut self.originals {
            _ if failed.is_empty() => {}
            Originals::Files(paths) => crate::dataset::remove(paths, &failed),
            Originals::Pixels(shape, pixels) => {
                let (bytes, mut end) = (shape.bytes(), 0);
                for index in (0..pixels.len() / bytes).filter(|index| !failed.contains(index)) {
                    pixels.copy_within(index * bytes..(index + 1) * bytes, end);
                    end += bytes;
                }
                pixels.truncate(end);
            }
        }
        failed
    }

    /// Keeps one channel if the pictures are in memory and no pixel has a colour.
    pub(crate) fn grey_if_colourless(&mut self) {
        let Originals::Pixels(ImageShape { channels: 3, .. }, pixels) = &self.originals else { return };
        let pixels = pixels.as_chunks().0;
        if pixels.iter().all(|[red, green, blue]| red == green && green == blue) {
            *self = Self::new(ImageShape { channels: 1, ..self.shape }, pixels.iter().map(|pixel| pixel[0]).collect());
        }
    }

    /// Files that are not in memory count by their sizes, as reading them all may take hours.
    pub(crate) fn hash(&self, hash: &mut Sha256) {
        match &self.originals {
            Originals::Pixels(_, pixels) => hash.update(pixels),
            Originals::Files(paths) => {
                let sizes: Vec<u64> =
                    paths.par_iter().map(|path| fs::metadata(path).map_or(0, |file| file.len())).collect();
                sizes.into_iter().for_each(|size| hash.update(size.to_le_bytes()));
            }
        }
    }
}

/// Of a sample of the files.
fn headers(paths: &[PathBuf]) -> impl Iterator<Item = impl ImageDecoder> {
    let sample = paths.iter().step_by(paths.len().div_ceil(SAMPLED).max(1));
    sample.filter_map(|path| shape::open(BufReader::new(File::open(path).ok()?)).ok())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
