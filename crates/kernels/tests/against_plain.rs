//! Fused layers against their plain definition, over random shapes.

use burn::tensor::{DType, Device, Tensor, TensorData};
use halflit_kernels::{Dense, Features, Layer, Norm, Operation};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

/// Random tensors, remembered so that their gradients can be read.
struct Leaves {
    rng: ChaCha8Rng,
    all: Vec<Tensor<1>>,
}

impl Leaves {
    fn constant<const D: usize>(&mut self, dims: [usize; D], low: f32, high: f32) -> Tensor<D> {
        let values: Vec<f32> = (0..dims.iter().product()).map(|_| self.rng.random_range(low..high)).collect();
        Tensor::from_data(TensorData::new(values, dims), &Device::flex().autodiff())
    }

    fn tracked<const D: usize>(&mut self, dims: [usize; D]) -> Tensor<D> {
        let leaf = self.constant([dims.iter().product()], -1.0, 1.5).require_grad();
        self.all.push(leaf.clone());
        leaf.reshape(dims)
    }

    fn norm(&mut self, input: &Features) -> Norm {
        let channels = input.values.dims()[3];
        let from_batch = self.rng.random_bool(0.7);
        Norm {
            scale: self.tracked([channels]),
            shift: self.tracked([channels]),
            moments: if from_batch { input.reduce_moments(None) } else { self.constant([2, channels], 0.5, 2.0) },
            from_batch,
            slope: *[0.0, 0.1].choose(&mut self.rng).unwrap(),
        }
    }

    fn channels(&mut self) -> usize {
        *[1, 3, 7, 16, 17, 24, 32, 45].choose(&mut self.rng).unwrap()
    }

    /// An input, which half the time wants no gradient, and perhaps a norm.
    fn input(&mut self) -> (Tensor<4>, Option<Norm>) {
        let dims =
            [self.rng.random_range(1..6), self.rng.random_range(2..19), self.rng.random_range(2..19), self.channels()];
        let input = if self.rng.random_bool(0.7) { self.tracked(dims) } else { self.constant(dims, -1.0, 1.5) };
        let norm = self.rng.random_bool(0.7).then(|| self.norm(&Features::of(input.clone())));
        (input, norm)
    }
}

/// Some gradients are zero but for rounding, such as that of the mean of a normalised batch.
const ROUNDING: f32 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Fused,
    Plain,
}

impl Form {
    fn layer(self, layer: Layer) -> Features {
        if self == Self::Fused { layer.fused() } else { layer.plain() }
    }

    fn dense(self, dense: Dense) -> Tensor<2> {
        if self == Self::Fused { dense.fused() } else { dense.plain() }
    }
}

/// The output, its moments, and the gradient of every leaf.
fn results(seed: u64, network: fn(&mut Leaves, Form) -> Features, form: Form) -> Vec<Vec<f32>> {
    let mut leaves = Leaves { rng: ChaCha8Rng::seed_from_u64(seed), all: Vec::new() };
    let output = network(&mut leaves, form);
    let gradients = (output.values.clone() * leaves.tracked(output.values.dims())).sum().backward();
    let found = [output.values.to_data(), output.reduce_moments(None).into_data()].into_iter();
    let found = found.chain(leaves.all.iter().map(|leaf| leaf.grad(&gradients).unwrap().into_data()));
    found.map(|data| data.iter::<f32>().collect()).collect()
}

fn check(cases: u64, network: fn(&mut Leaves, Form) -> Features) {
    let length = |values: &mut dyn Iterator<Item = f32>| values.map(|value| value * value).sum::<f32>().sqrt();
    for seed in 0..cases {
        let (fused, plain) = (results(seed, network, Form::Fused), results(seed, network, Form::Plain));
        for (index, (fused, plain)) in fused.iter().zip(&plain).enumerate() {
            assert_eq!(fused.len(), plain.len());
            let error = length(&mut fused.iter().zip(plain).map(|(a, b)| a - b));
            let size = length(&mut plain.iter().copied());
            assert!(error <= 1e-3 * size + ROUNDING, "seed {seed}, result {index}: off by {error} of {size}");
        }
    }
}

fn convolution(leaves: &mut Leaves, form: Form) -> Features {
    let (input, norm) = leaves.input();
    let [images, height, width, inputs] = input.dims();
    let &(side, stride) = [(3, 1), (3, 1), (3, 1), (3, 2), (1, 1), (1, 2), (5, 3)].choose(&mut leaves.rng).unwrap();
    let outputs = leaves.channels();
    let weight = leaves.tracked([side, side, inputs, outputs]);
    let output_dims = [images, height.div_ceil(stride), width.div_ceil(stride), outputs];
    let residual = leaves.rng.random_bool(0.5).then(|| leaves.tracked(output_dims));
    form.layer(Layer::new(input, norm, Operation::Conv { weight, stride, residual, dtype: DType::F32 }))
}

/// Large enough for several blocks in each of several shards. Its input has three readers.
fn residual_block(leaves: &mut Leaves, form: Form) -> Features {
    let input = Features::of(leaves.tracked([37, 21, 18, 19]));
    let mut conv = |input: &Features, residual, normed: bool| {
        let weight = (leaves.tracked([3, 3, 19, 19]) - 0.25) * 0.1;
        // A slope of 1 has no kink, where rounding would flip a few of so many gradients.
        let norm = normed.then(|| Norm { slope: 1.0, ..leaves.norm(input) });
        form.layer(Layer::new(
            input.values.clone(),
            norm,
            Operation::Conv { weight, stride: 1, residual, dtype: DType::F32 },
        ))
    };
    let hidden = conv(&input, None, true);
    let shortcut = conv(&input, Some(input.values.clone()), false);
    conv(&hidden, Some(shortcut.values), true)
}

#[test]
fn convolutions_match() {
    check(300, convolution);
}

#[test]
fn stored_activations_match() {
    check(60, |leaves, form| {
        let (input, norm) = leaves.input();
        let residual = leaves.rng.random_bool(0.5).then(|| leaves.tracked(input.dims()));
        form.layer(Layer::new(input, norm, Operation::Activate { residual, dtype: DType::F32 }))
    });
}

#[test]
fn max_pooling_matches() {
    check(60, |leaves, form| {
        let (input, norm) = leaves.input();
        form.layer(Layer::new(input, norm, Operation::MaxPool))
    });
}

#[test]
fn mean_pooling_matches() {
    check(60, |leaves, form| {
        let (input, norm) = leaves.input();
        form.layer(Layer::new(input, norm, Operation::MeanPool))
    });
}

#[test]
fn dense_layers_match() {
    check(40, |leaves, form| {
        let [rows, inputs, outputs] = [leaves.rng.random_range(1..600), leaves.channels(), leaves.channels()];
        let input = if leaves.rng.random() {
            leaves.tracked([rows, inputs])
        } else {
            leaves.constant([rows, inputs], -1.0, 1.0)
        };
        let (weight, bias) = (leaves.tracked([inputs * outputs]), leaves.tracked([outputs]));
        let output =
            form.dense(Dense { input, weight, bias, rectify: leaves.rng.random(), buffers: Default::default() });
        // From none of the rows to all of them get a gradient.
        let least = leaves.rng.random_range(-1.4..1.4);
        Features::of((output * leaves.constant([rows, 1], -1.0, 1.0).greater_elem(least).float()).unsqueeze())
    });
}

#[test]
fn the_cpu_passes_the_check_of_devices() {
    for finding in halflit_kernels::check::operations(Device::flex(), DType::F32) {
        assert!(finding.passed(), "{finding:?}");
    }
}

#[test]
fn a_residual_block_matches() {
    check(3, residual_block);
}

#[test]
fn threads_change_no_bit() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| results(0, residual_block, Form::Fused))
    };
    assert!(on(1) == on(3));
}

#[test]
fn a_dense_layer_gives_a_row_the_same_bits_alone_as_among_others() {
    let mut leaves = Leaves { rng: ChaCha8Rng::seed_from_u64(0), all: Vec::new() };
    for [rows, inputs, outputs] in [[20, 3, 256], [129, 256, 256], [70, 128, 3]] {
        let input = leaves.constant([rows, inputs], -1.0, 1.0);
        let (weight, bias) = (leaves.constant([inputs * outputs], -1.0, 1.0), leaves.constant([outputs], -1.0, 1.0));
        let layer = |input| {
            Dense { input, weight: weight.clone(), bias: bias.clone(), rectify: false, buffers: Default::default() }
                .fused()
        };
        let alone = (0..rows).map(|row| layer(input.clone().narrow(0, row, 1)));
        assert_eq!(Tensor::cat(alone.collect(), 0).into_data(), layer(input).into_data());
    }
}
