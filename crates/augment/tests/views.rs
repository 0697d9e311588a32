//! Each operation against Pillow (`scripts/expect_pillow.py`), and the policies' promises.

use std::collections::HashSet;

use halflit_augment::{ImagePolicy, Op, Picture, VectorPolicy};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::SafeTensors;

const EXPECTED: &[u8] = include_bytes!("../../../tests/expected/pillow.safetensors");

fn op(name: &str, arguments: &[f64]) -> Op {
    match (name, arguments) {
        ("Identity", []) => Op::Identity,
        ("AutoContrast", []) => Op::AutoContrast,
        ("Equalize", []) => Op::Equalize,
        ("Mirror", []) => Op::Mirror,
        ("Brightness", &[factor]) => Op::Brightness(factor as f32),
        ("Color", &[factor]) => Op::Color(factor as f32),
        ("Contrast", &[factor]) => Op::Contrast(factor as f32),
        ("Sharpness", &[factor]) => Op::Sharpness(factor as f32),
        ("Posterize", &[bits]) => Op::Posterize(bits as u8),
        ("Solarize", &[threshold]) => Op::Solarize(threshold as u16),
        ("Rotate", &[degrees]) => Op::Rotate(degrees),
        ("ShearX", &[slope]) => Op::ShearX(slope),
        ("ShearY", &[slope]) => Op::ShearY(slope),
        ("TranslateX", &[pixels]) => Op::TranslateX(pixels),
        ("TranslateY", &[pixels]) => Op::TranslateY(pixels),
        ("Crop", &[right, down]) => Op::Crop(right as isize, down as isize),
        ("Cutout", &[left, top, side]) => Op::Cutout { left: left as isize, top: top as isize, side: side as usize },
        _ => panic!("unknown operation {name}"),
    }
}

#[test]
fn every_operation_gives_pillows_bytes() {
    let (_, metadata) = SafeTensors::read_metadata(EXPECTED).unwrap();
    let cases: Vec<(String, String, Vec<f64>, u32)> =
        serde_json::from_str(&metadata.metadata().as_ref().unwrap()["cases"]).unwrap();
    let inputs = SafeTensors::deserialize(EXPECTED).unwrap();
    assert_eq!(cases.iter().map(|(_, name, ..)| name).collect::<HashSet<_>>().len(), 17);
    for (input, name, arguments, expected) in cases {
        let pixels = inputs.tensor(&input).unwrap();
        let mut picture = Picture::new(pixels.shape()[1], pixels.shape()[0], pixels.shape()[2]);
        picture.load(pixels.data());
        op(&name, &arguments).apply(&mut picture);
        let fnv1a = picture
            .pixels()
            .iter()
            .fold(0x811C_9DC5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        assert_eq!(fnv1a, expected, "{name}{arguments:?} on {input}");
    }
}

#[test]
fn randaugment_draws_fourteen_operations() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let drawn: HashSet<_> = (0..500).map(|_| std::mem::discriminant(&Op::random([8, 8], &mut rng))).collect();
    assert_eq!(drawn.len(), 14);
}

#[test]
fn weak_views_reach_every_shift_and_mirror_only_if_allowed() {
    let pixels: Vec<u8> = (0..=255).collect();
    for (mirror, expected) in [(false, 25), (true, 50)] {
        let policy = ImagePolicy { shift: 0.125, mirror, zoom: 1.0, operations: 0, cutout: 0.0 };
        let (mut picture, mut rng) = (Picture::new(16, 16, 1), ChaCha8Rng::seed_from_u64(0));
        let views = (0..2000).map(|_| {
            picture.load(&pixels);
            picture.apply_ops(&policy.sample_weak([16, 16], &mut rng));
            picture.pixels().to_vec()
        });
        assert_eq!(views.collect::<HashSet<_>>().len(), expected);
    }
}

#[test]
fn a_strong_view_of_any_shape_owes_nothing_to_the_one_before() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let policy = ImagePolicy { shift: 0.9, mirror: true, zoom: 0.0, operations: 3, cutout: 1.0 };
    for seed in 0..500 {
        let dims = [(); 2].map(|()| rng.random_range(1..12));
        let mut fresh = Picture::new(dims[0], dims[1], 1 + 2 * (seed % 2));
        let pixels: Vec<u8> = fresh.pixels().iter().map(|_| rng.random()).collect();
        let mut used = fresh.clone();
        used.load(&pixels);
        used.apply_ops(&policy.sample_strong(dims, &mut rng));
        for picture in [&mut fresh, &mut used] {
            picture.load(&pixels);
            picture.apply_ops(&policy.sample_strong(dims, &mut ChaCha8Rng::seed_from_u64(seed as u64)));
        }
        assert_eq!(fresh.pixels(), used.pixels());
    }
}

#[test]
fn rows_get_noise_in_proportion_and_features_from_donors() {
    const FEATURES: usize = 20_000;
    let (mut rng, donor) = (ChaCha8Rng::seed_from_u64(0), vec![100.0; FEATURES]);
    let policy = VectorPolicy { weak_noise: 0.1, strong_noise: 0.5, corruption: 0.3 };
    let deviation =
        |values: &[f32]| (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
    let (mut weak, mut strong) = (vec![0.0; FEATURES], vec![0.0; FEATURES]);
    policy.weak(&mut weak, &[2.0; FEATURES], &mut rng);
    policy.strong(&mut strong, &[2.0; FEATURES], |_| &donor, &mut rng);
    strong.retain(|&value| value < 50.0);
    assert!((deviation(&weak) - 0.2).abs() < 0.01 && (deviation(&strong) - 1.0).abs() < 0.03);
    // The normal distribution's mass above −1, 0, 1 and 2 deviations.
    for (deviations, mass) in [(-1.0, 0.8413), (0.0, 0.5), (1.0, 0.1587), (2.0, 0.0228)] {
        let found = weak.iter().filter(|&&value| value > 0.2 * deviations).count() as f32 / FEATURES as f32;
        assert!((found - mass).abs() < 0.008, "{found} above {deviations}");
    }
    assert!((strong.len() as f64 / FEATURES as f64 - 0.7).abs() < 0.02);
}

#[test]
fn a_zoom_stretches_its_box() {
    let mut picture = Picture::new(4, 4, 1);
    picture.load(&Vec::from_iter(0..16));
    Op::Zoom { corner: [2.0, 1.0], size: [0.5, 0.5] }.apply(&mut picture);
    assert_eq!(picture.pixels(), [6, 6, 7, 7, 6, 6, 7, 7, 10, 10, 11, 11, 10, 10, 11, 11]);
}
