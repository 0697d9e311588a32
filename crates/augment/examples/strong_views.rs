//! Prints how many strong views of 32×32 pictures one core makes in a second.

use std::hint::black_box;
use std::time::Instant;

use halflit_augment::{ImagePolicy, Picture};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const VIEWS: usize = 200_000;

fn main() {
    let pixels: Vec<u8> = ChaCha8Rng::seed_from_u64(0).random_iter().take(1000 * 32 * 32 * 3).collect();
    let policy = ImagePolicy { shift: 0.125, mirror: true, zoom: 1.0, operations: 2, cutout: 0.5 };
    let (mut picture, began) = (Picture::new(32, 32, 3), Instant::now());
    for (pixels, seed) in pixels.chunks(32 * 32 * 3).cycle().take(VIEWS).zip(0..) {
        picture.load(pixels);
        let [width, height, _] = picture.shape();
        picture.apply_ops(&policy.sample_strong([width, height], &mut ChaCha8Rng::seed_from_u64(seed)));
        black_box(picture.pixels());
    }
    println!("{:.0}", VIEWS as f64 / began.elapsed().as_secs_f64());
}
