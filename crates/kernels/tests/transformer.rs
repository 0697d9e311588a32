//! A transformer's kernels against their definitions, over odd sizes.

use burn::tensor::{Device, Tensor, TensorData};
use halflit_kernels::{Attention, LayerNorm, Projection};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn draw<const D: usize>(rng: &mut ChaCha8Rng, dims: [usize; D], size: f32) -> Tensor<D> {
    let values = (0..dims.iter().product()).map(|_: usize| rng.random_range(-size..size));
    Tensor::from_data(TensorData::new(values.collect(), dims), &Device::flex())
}

fn check(name: &str, fused: Tensor<2>, plain: Tensor<2>) {
    assert_eq!(fused.dims(), plain.dims(), "{name}");
    let [fused, plain]: [Vec<f32>; 2] = [fused, plain].map(|tensor| tensor.try_into_vec_as().unwrap());
    for (fused, plain) in fused.into_iter().zip(plain) {
        assert!((fused - plain).abs() <= 1e-4 * plain.abs().max(1.0), "{name}: {fused}, not {plain}");
    }
}

#[test]
fn each_kernel_gives_its_definition() {
    for seed in 0..24 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        // The first has enough tokens to be cut into shards.
        let lengths: Vec<usize> =
            (0..if seed == 0 { 90 } else { rng.random_range(1..5) }).map(|_| rng.random_range(1..60)).collect();
        let (tokens, heads, outputs) = (lengths.iter().sum(), rng.random_range(1..4), rng.random_range(1..50));
        let (width, size) = (heads * rng.random_range(2..14_usize), [0.5, 5.0][seed as usize % 2]);

        let projection = Projection {
            input: draw(rng, [tokens, width], size),
            weight: draw(rng, [width * outputs], 1.0),
            bias: draw(rng, [outputs], 1.0),
            residual: (seed % 3 == 0).then(|| draw(rng, [tokens, outputs], 1.0)),
            gelu: seed % 4 < 2,
            dtype: burn::tensor::DType::F32,
        };
        check("projection", projection.clone().fused(), projection.plain());
        let norm = LayerNorm {
            input: draw(rng, [tokens, width], size),
            scale: draw(rng, [width], 2.0),
            shift: draw(rng, [width], 1.0),
            epsilon: 1e-3,
        };
        check("norm", norm.clone().fused(), norm.plain());
        let attention = Attention { input: draw(rng, [tokens, 3 * width], size), lengths: &lengths, heads };
        check("attention", attention.clone().fused(), attention.plain());
    }
}
