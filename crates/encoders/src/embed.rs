//! Embeds many items: each content once, what the cache has not at all.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use burn::tensor::{Tensor, TensorData};
use halflit_data::{Images, Meter, Result};
use halflit_kernels::device::is_gpu;
use halflit_models::Blueprint;
use rayon::prelude::*;

use crate::cache::{Cache, Key};
use crate::{Encoder, hash, padded};

/// Fewer items are quicker to encode than to look for.
const LEAST_CACHED: usize = 16;
/// A stop loses so much work at most.
const SAVE_EVERY: Duration = Duration::from_secs(10);
/// In one pass on one core: enough to keep matrix products efficient, and few enough to stay in its caches.
const CPU_TOKENS: usize = 1040;
/// In one pass on a GPU, with the padding that attention needs there.
pub const GPU_TOKENS: usize = 16_384;
/// The square of pixels that counts as a token in a convolutional network's pass.
const SIDE_OF_TOKEN: usize = 14;

impl Encoder {
    /// One embedding after another.
    pub fn embed_texts(&self, texts: &[String]) -> Result<Vec<f32>> {
        let mut job = Job::new(self, texts.par_iter().map(|text| Some(hash([text.as_bytes()]))).collect());
        let mut tokens = self.tokens(&job.rows.iter().map(|&row| texts[row].as_str()).collect::<Vec<_>>())?;
        if is_gpu(&self.network.device()) {
            let mut by_length = Vec::from_iter(job.rows.drain(..).zip(tokens));
            by_length.sort_by_key(|(_, tokens)| tokens.len());
            (job.rows, tokens) = by_length.into_iter().unzip();
        }
        job.run(
            "texts",
            tokens.iter().map(Vec::len),
            |places| {
                let texts = &tokens[places];
                padded(texts, texts.iter().map(Vec::len).max().unwrap_or(0), &self.network.device())
            },
            |_| true,
        );
        Ok(job.finish())
    }

    /// One embedding after another, of these items. Those of pictures that fail to be read mean nothing.
    pub fn embed_images(&self, images: &Images, items: Range<usize>) -> Vec<f32> {
        let first = items.start;
        let (shape, meter) =
            (serde_json::json!(images.shape).to_string(), Meter::new("images looked at", Some(items.len() as u64)));
        let key = |index| images.content(index).map(|content| hash([shape.as_bytes(), &content]));
        let mut job = Job::new(self, items.into_par_iter().map(key).inspect(move |_| meter.add(1)).collect());
        let tokens = match self.network.blueprint() {
            Blueprint::Vision { side, patch, .. } => (side / patch).pow(2) + 1,
            _ => images.shape.side.div_ceil(SIDE_OF_TOKEN).pow(2),
        };
        let rows = job.rows.clone();
        let input = |places: Range<usize>| {
            let pictures: Vec<_> = rows[places].par_iter().map(|&row| images.get(first + row)).collect();
            let pixels: Vec<f32> = pictures.concat().into_iter().map(f32::from).collect();
            Tensor::from_data(TensorData::new(pixels, [pictures.len(), images.shape.bytes()]), &self.network.device())
        };
        job.run("images", rows.iter().map(|_| tokens), input, |row| !images.has_failed(first + row));
        // The copies of a damaged file are damaged too.
        job.copies
            .iter()
            .filter(|&&(_, original)| images.has_failed(first + original))
            .for_each(|&(row, _)| drop(images.read(first + row)));
        job.finish()
    }
}

struct Job<'a> {
    encoder: &'a Encoder,
    cache: Option<Cache>,
    keys: Vec<Option<Key>>,
    embeddings: Vec<f32>,
    /// The items that are left to encode.
    rows: Vec<usize>,
    /// Items, each with an earlier one of the same content.
    copies: Vec<(usize, usize)>,
}

impl<'a> Job<'a> {
    /// An item without a key cannot be read.
    fn new(encoder: &'a Encoder, keys: Vec<Option<Key>>) -> Self {
        let (mut wanted, mut copies, width) = (HashMap::new(), Vec::new(), encoder.network.width());
        for (row, key) in keys.iter().enumerate() {
            let first = key.map_or(row, |key| *wanted.entry(key).or_insert(row));
            copies.extend((first != row).then_some((row, first)));
        }
        let (mut embeddings, distinct) = (vec![0.0; keys.len() * width], wanted.len());
        let folder = encoder.cache.as_ref().filter(|_| distinct >= LEAST_CACHED);
        let cache = folder.map(|folder| Cache { folder: folder.join(&encoder.header.identity), width });
        cache.iter().for_each(|cache| cache.look_up(&mut wanted, &mut embeddings));
        if wanted.len() < distinct {
            tracing::info!("{} of {distinct} embeddings are in the cache", distinct - wanted.len());
        }
        let mut rows: Vec<usize> = wanted.into_values().collect();
        rows.sort_unstable();
        Self { encoder, cache, keys, embeddings, rows, copies }
    }

    /// `tokens` and `input` go by places in `self.rows`; `is_sound` by row.
    fn run(
        &mut self,
        what: &str,
        tokens: impl Iterator<Item = usize>,
        input: impl Fn(Range<usize>) -> Tensor<2> + Sync,
        is_sound: impl Fn(usize) -> bool,
    ) {
        let (network, began) = (&self.encoder.network, Instant::now());
        let (on_gpu, width) = (is_gpu(&network.device()), network.width());
        let meter = Meter::new(format!("{what} encoded"), Some(self.rows.len() as u64));
        let encode = |places: &Range<usize>| -> Vec<f32> {
            let embeddings = network.embed(input(places.clone())).try_into_vec_as().expect("the device answers");
            meter.add(places.len() as u64);
            embeddings
        };
        let (mut unsaved, mut saved) = (0..0, Instant::now());
        for round in passes(tokens, on_gpu).chunks(if on_gpu { 1 } else { 16 * rayon::current_num_threads() }) {
            let found: Vec<_> = round.par_iter().with_max_len(1).map(encode).collect();
            for embedding in found.iter().flat_map(|pass| pass.chunks_exact(width)) {
                self.embeddings[self.rows[unsaved.end] * width..][..width].copy_from_slice(embedding);
                unsaved.end += 1;
            }
            if saved.elapsed() >= SAVE_EVERY || unsaved.end == self.rows.len() {
                self.save(self.rows[unsaved.clone()].iter().copied().filter(|&row| is_sound(row)).collect());
                (unsaved.start, saved) = (unsaved.end, Instant::now());
            }
        }
        if self.rows.len() >= LEAST_CACHED {
            let seconds = began.elapsed().as_secs_f64();
            tracing::info!(
                "encoded {} {what} in {seconds:.1} s ({:.1} a second)",
                self.rows.len(),
                self.rows.len() as f64 / seconds
            );
        }
    }

    fn save(&mut self, rows: Vec<usize>) {
        let Some(cache) = self.cache.as_ref().filter(|_| !rows.is_empty()) else { return };
        let keys: Vec<Key> = rows.iter().filter_map(|&row| self.keys[row]).collect();
        let embeddings: Vec<&[f32]> =
            rows.iter().map(|row| &self.embeddings[row * cache.width..][..cache.width]).collect();
        if let Err(error) = cache.add(&keys, &embeddings.concat()) {
            tracing::warn!("cannot keep the embeddings in {}: {error}", cache.folder.display());
            self.cache = None;
        }
    }

    fn finish(mut self) -> Vec<f32> {
        let width = self.encoder.network.width();
        for (row, first) in self.copies {
            self.embeddings.copy_within(first * width..(first + 1) * width, row * width);
        }
        self.embeddings
    }
}

/// Cuts a list of items, by their tokens, into runs that fit one pass.
fn passes(tokens: impl Iterator<Item = usize>, on_gpu: bool) -> Vec<Range<usize>> {
    let (mut passes, mut filled, mut longest) = (Vec::<Range<usize>>::new(), 0, 0);
    for (place, count) in tokens.enumerate() {
        (filled, longest) = (filled + count, longest.max(count));
        let fits = |items: usize| if on_gpu { items * longest <= GPU_TOKENS } else { filled <= CPU_TOKENS };
        match passes.last_mut().filter(|pass| fits(pass.len() + 1)) {
            Some(pass) => pass.end += 1,
            None => {
                passes.push(place..place + 1);
                (filled, longest) = (count, count);
            }
        }
    }
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_pads_all_of_its_pass_on_a_gpu_only() {
        let tokens = || [10; 70].into_iter().chain([256]).chain([10; 64]);
        assert_eq!(passes(tokens(), true), [0..70, 70..134, 134..135]);
        assert_eq!(passes(tokens(), false), [0..79, 79..135]);
    }
}
