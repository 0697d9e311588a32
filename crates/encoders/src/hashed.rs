//! Features of a text that need no encoder: its words and runs of letters, counted in so many buckets.

use rayon::prelude::*;

/// The buckets. Models depend on this, and on the hash: never change them.
pub const HASHED_WIDTH: usize = 1024;
/// Of the runs. Short ones serve scripts that have no spaces.
const RUN_LENGTHS: [usize; 2] = [3, 4];

/// A vector of length 1 for each text, or of zeros for one without words.
pub fn hashed(texts: &[String]) -> Vec<f32> {
    let mut features = vec![0.0_f32; texts.len() * HASHED_WIDTH];
    features.par_chunks_mut(HASHED_WIDTH).zip(texts).for_each(|(buckets, text)| {
        let (mut padded, mut starts) = (String::new(), Vec::new());
        for word in text.to_lowercase().split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
        {
            padded.clear();
            padded.extend([" ", word, " "]);
            starts.clear();
            starts.extend(padded.char_indices().map(|(start, _)| start).chain([padded.len()]));
            let runs = RUN_LENGTHS.into_iter().flat_map(|length| starts.iter().zip(starts.iter().skip(length)));
            for piece in runs.map(|(&start, &end)| &padded[start..end]).chain([&*padded]) {
                let hash = crc32fast::hash(piece.as_bytes());
                // With a sign, pieces that share a bucket cancel as often as they add up.
                buckets[hash as usize % HASHED_WIDTH] += if hash >> 31 == 0 { 1.0 } else { -1.0 };
            }
        }
        let total = buckets.iter().map(|count| count.abs()).sum::<f32>().max(1.0);
        buckets.iter_mut().for_each(|count| *count = (count.abs() / total).sqrt().copysign(*count));
    });
    features
}
