//! Texts as token ids.

use burn::tensor::{Device, Tensor, TensorData};
use rayon::prelude::*;
use tokenizers::{EncodeOptions, Override, TruncationParams};

use crate::weights::Reason;

/// No token is nearly so long, so a text can be cut to so many bytes a token before it is split.
const BYTES_PER_TOKEN: usize = 128;

/// Splits texts as an encoder's were when it was trained.
pub struct Tokenizer {
    /// Its `tokenizer.json`.
    pub file: Vec<u8>,
    splitter: tokenizers::Tokenizer,
    vocabulary: usize,
    length: usize,
}

impl Tokenizer {
    pub fn new(file: Vec<u8>, vocabulary: usize, length: usize) -> Result<Self, Reason> {
        let splitter =
            tokenizers::from_bytes(&file).map_err(|error| format!("its tokenizer.json cannot be read ({error})"))?;
        Ok(Self { file, splitter, vocabulary, length })
    }

    /// Each text's tokens, cut to the encoder's length.
    pub fn split(&self, texts: &[&str]) -> Result<Vec<Vec<u32>>, Reason> {
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, Override::With(TruncationParams::new(self.length)));
        let split = |text: &&str| {
            let text = &text[..text.floor_char_boundary(BYTES_PER_TOKEN * self.length)];
            let encodings = self
                .splitter
                .encode(text, &options)
                .wait()
                .map_err(|error| format!("its tokenizer failed ({error})"))?;
            let ids: Vec<u32> = encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect();
            let fits = (1..=self.length).contains(&ids.len()) && ids.iter().all(|&id| (id as usize) < self.vocabulary);
            fits.then_some(ids).ok_or_else(|| "its tokenizer.json is for another model".to_owned())
        };
        texts.par_iter().map(split).collect()
    }
}

/// The rows that a text encoder takes: `[texts, width]`, padded with −1.
pub fn padded(texts: &[impl AsRef<[u32]>], width: usize, device: &Device) -> Tensor<2> {
    let mut rows = vec![-1.0; texts.len() * width];
    for (row, text) in rows.chunks_exact_mut(width).zip(texts) {
        row.iter_mut().zip(text.as_ref()).for_each(|(slot, &id)| *slot = id as f32);
    }
    Tensor::from_data(TensorData::new(rows, [texts.len(), width]), device)
}
