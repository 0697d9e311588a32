//! Runs each fused operation on a device, and measures how far it is from the plain definition on the CPU.

mod layers;
mod training;

use burn::tensor::{DType, Device, Tensor, TensorData};

use crate::{ParameterBuffers, find_gpu};
use layers::{Input, LayerCase};

/// One operation's result.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What was run.
    pub name: &'static str,
    /// The largest ‖actual − expected‖ / ‖expected‖ among its outputs and gradients.
    pub error: f32,
    /// The most that rounding explains.
    pub tolerance: f32,
}

impl Finding {
    /// Whether the error is a number within the tolerance.
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }
}

/// A name, and a function that returns the results to compare.
type Case = (&'static str, fn(&mut Bench) -> Vec<Tensor<1>>);

/// These compute in the training type. The channel counts select each tile width and vector size.
const MIXED_PRECISION_CASES: [Case; 12] = [
    ("first convolution", |bench| LayerCase::new([4, 8, 8, 3], Input::Images).convolve(bench, 3, 1, 64)),
    ("residual convolution", |bench| LayerCase::new([12, 16, 16, 32], Input::BatchNorm).convolve(bench, 3, 1, 32)),
    ("wide convolution", |bench| {
        LayerCase::new([5, 6, 6, 64], Input::BatchNorm).with_inactive_images().convolve(bench, 3, 1, 136)
    }),
    ("strided convolution", |bench| LayerCase::new([4, 8, 7, 32], Input::RunningNorm).convolve(bench, 3, 2, 64)),
    ("shortcut", |bench| LayerCase::new([4, 8, 8, 32], Input::Raw).convolve(bench, 1, 2, 64)),
    ("narrow convolution", |bench| LayerCase::new([3, 7, 5, 3], Input::BatchNorm).convolve(bench, 3, 1, 6)),
    ("residual activation", |bench| LayerCase::new([4, 8, 8, 32], Input::BatchNorm).activate(bench)),
    ("max pooling", |bench| LayerCase::new([3, 7, 5, 24], Input::BatchNorm).with_inactive_images().pool_max(bench)),
    ("max pooling before a norm", |bench| LayerCase::new([3, 6, 6, 24], Input::Raw).pool_max(bench)),
    ("mean pooling", |bench| LayerCase::new([4, 8, 8, 32], Input::BatchNorm).with_inactive_images().pool_mean(bench)),
    ("projection", layers::run_projection),
    ("Muon, SGD and their average", training::run_optimizer),
];

const F32_CASES: [Case; 6] = [
    ("classifier", |bench| layers::run_dense(bench, [301, 64, 10])),
    ("dense layer", |bench| layers::run_dense(bench, [70, 37, 84])),
    ("running statistics", layers::update_running_statistics),
    ("softmax and cross-entropy", training::compute_losses),
    ("selection of accepted rows", training::select_accepted_rows),
    ("augmentation", training::augment_images),
];

/// Checks one operation after another, with convolutions computed in `dtype`.
pub fn operations(device: Device, dtype: DType) -> impl Iterator<Item = Finding> {
    let cases = MIXED_PRECISION_CASES.map(|case| (case, dtype)).into_iter();
    cases.chain(F32_CASES.map(|case| (case, DType::F32))).map(move |((name, case), dtype)| {
        let run = |device: &Device, dtype, fused| {
            let results = case(&mut Bench { device: device.clone(), dtype, fused, draw_count: 0, leaves: Vec::new() });
            results.into_iter().map(|result| result.into_data().iter::<f32>().collect::<Vec<_>>())
        };
        let errors = run(&device, dtype, true).zip(run(&Device::flex(), DType::F32, false)).map(compute_relative_error);
        let error = errors.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(f32::NAN);
        let tolerance = match dtype {
            DType::BF16 => 4e-2,
            DType::F16 => 6e-3,
            _ => 2e-3,
        };
        Finding { name, error, tolerance }
    })
}

fn compute_relative_error((actual, expected): (Vec<f32>, Vec<f32>)) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let difference: f32 = actual.iter().zip(&expected).map(|(actual, expected)| (actual - expected).powi(2)).sum();
    (difference / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

/// One side of a comparison. Inputs are prepared on the host, so that the device compiles few other kernels.
struct Bench {
    device: Device,
    dtype: DType,
    fused: bool,
    draw_count: u32,
    /// Each tracked tensor, and its gradient buffer if it has one.
    leaves: Vec<(Tensor<1>, Option<Tensor<1>>)>,
}

impl Bench {
    /// Draws a pseudo-random number below 160.
    fn draw(&mut self) -> u32 {
        self.draw_count += 1;
        let hash = self.draw_count.wrapping_mul(0x9E37_79B9);
        ((hash ^ (hash >> 15)).wrapping_mul(0x85EB_CA6B) >> 16) % 160
    }

    /// Draws 64ths from −1 to 1.5, and maps them. Every type holds those exactly, so both sides pass the same kinks.
    fn draw_tensor<const D: usize>(&mut self, dims: [usize; D], map: fn(f32) -> f32) -> Tensor<D> {
        let values = Vec::from_iter((0..dims.iter().product()).map(|_: usize| map(self.draw() as f32 / 64.0 - 1.0)));
        self.upload(values).reshape(dims)
    }

    fn upload(&self, values: Vec<f32>) -> Tensor<1> {
        let length = values.len();
        Tensor::from_data(TensorData::new(values, [length]), &self.device)
    }

    fn draw_tracked<const D: usize>(&mut self, dims: [usize; D], map: fn(f32) -> f32) -> Tensor<D> {
        let leaf = self.draw_tensor([dims.iter().product()], map).autodiff().require_grad();
        self.leaves.push((leaf.clone(), None));
        leaf.reshape(dims)
    }

    /// On a GPU, gives the last tracked tensor a gradient buffer, as an optimizer does.
    fn create_buffers(&mut self) -> ParameterBuffers {
        let index = self.leaves.len() - 1;
        let gradient = find_gpu(&self.device).map(|_| self.upload(vec![0.0; self.leaves[index].0.dims()[0]]));
        self.leaves[index].1.clone_from(&gradient);
        ParameterBuffers { half: None, gradient }
    }

    /// Returns the gradient of every leaf under a random weighting of the output, and then the output.
    fn differentiate<const D: usize>(&mut self, output: Tensor<D>) -> Vec<Tensor<1>> {
        let output = output.flatten::<1>(0, D - 1);
        let weighting = self.draw_tensor(output.dims(), |value| (value - 0.25) / 256.0).autodiff();
        let gradients = (output.clone() * weighting).backward();
        let get_gradient = |(leaf, buffer): &(Tensor<1>, Option<Tensor<1>>)| {
            leaf.grad(&gradients).or_else(|| buffer.clone()).expect("every leaf reaches the output")
        };
        self.leaves.iter().map(get_gradient).chain([output]).collect()
    }
}
