//! Fused layers on the CPU, for Burn's Flex backend.
//!
//! Each algorithm reads rows of pixels from a [`Source`], which normalises and activates them on
//! the way, and hands finished rows to a [`Sink`], which does all the element-wise work that
//! follows. Results do not depend on the number of threads: see [`shards`].

mod buffer;
pub mod dense;
mod direct;
mod identity;
mod matmul;
mod norm;
mod pool;
mod rows;
mod shards;
mod transform;
pub mod transformer;
mod update;
mod winograd;

use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{DType, Flex, TensorData, TensorMetadata};

use crate::backend::{Forward, InputGradient, Kernels, Kind, LayerGradients, Operands};
use buffer::Buffer;
use direct::Direct;
use identity::Identity;
use norm::Activation;
use pool::{MaxPool, MeanPool};
use rows::{Grid, Sink, Source};
use shards::Totals;
use winograd::Winograd;

/// One way to compute an operation and its gradients.
trait Algorithm {
    fn output(&self, input: Grid) -> Grid;

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals;

    /// `input_gradient` is empty when nobody wants it.
    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals;
}

impl Kernels for Flex {
    fn forward(operands: &Operands<FlexTensor>, residual: Option<FlexTensor>) -> Forward<FlexTensor> {
        let operands = operands.map(FlexTensor::to_contiguous);
        let residual = residual.map(|residual| residual.to_contiguous());
        let activation = activation(&operands);
        let input = source(&operands.input, activation.as_ref());
        let algorithm = algorithm(&operands);
        let grid = algorithm.output(input.grid);
        assert!(input.grid.len() > 0 && grid.len() > 0, "an empty layer: {:?} to {grid:?}", input.grid);
        assert!(residual.iter().all(|residual| grid_of(residual) == grid), "the residual is not {grid:?}");

        let mut output = Buffer::take(grid.len());
        let sink = Sink::Output { residual: residual.as_ref().map(floats) };
        let totals = algorithm.forward(input, sink, &mut output);
        let moments = tensor(norm::moments(&totals.sums, grid), [2, grid.channels]);
        Forward { values: output.into_tensor(grid.dims()), moments, saved: Vec::new() }
    }

    fn backward(
        operands: &Operands<FlexTensor>,
        _saved: &[FlexTensor],
        output_gradient: FlexTensor,
        wanted: InputGradient<FlexTensor>,
    ) -> LayerGradients<FlexTensor> {
        let operands = operands.map(FlexTensor::to_contiguous);
        let output_gradient = output_gradient.to_contiguous();
        let activation = activation(&operands);
        let input = source(&operands.input, activation.as_ref());
        let grid = input.grid;

        let skip = activation.is_none() && matches!(wanted, InputGradient::Unwanted);
        let mut gradient = Buffer::take(if skip { 0 } else { grid.len() });
        let totals = algorithm(&operands).backward(input, source(&output_gradient, None), &mut gradient);

        let input_gradient = match (wanted, &activation) {
            (InputGradient::Unwanted, _) => None,
            (InputGradient::AddedTo(earlier), Some(activation)) => {
                let earlier = earlier.map(|earlier| earlier.to_contiguous());
                activation.finish_gradient(input, &totals.sums, earlier.as_ref().map(floats), &mut gradient);
                Some(gradient.into_tensor(grid.dims()))
            }
            (InputGradient::AddedTo(earlier), None) => {
                Some(earlier.into_iter().fold(gradient.into_tensor(grid.dims()), Flex::float_add))
            }
        };
        let (scale, shift) = activation.map(|activation| activation.parameter_gradients(&totals.sums)).unzip();
        LayerGradients {
            input: input_gradient,
            scale: scale.map(|scale| tensor(scale, [grid.channels])),
            shift: shift.map(|shift| tensor(shift, [grid.channels])),
            weight: operands.weight.as_ref().map(|weight| tensor(totals.weight, weight.shape().dims::<4>())),
        }
    }
}

fn algorithm(operands: &Operands<FlexTensor>) -> Box<dyn Algorithm + '_> {
    match operands.spec.kind {
        Kind::Activate => Box::new(Identity),
        Kind::MaxPool => Box::new(MaxPool),
        Kind::MeanPool => Box::new(MeanPool),
        Kind::Conv { stride } => {
            let weight = operands.weight.as_ref().expect("a convolution has a weight");
            let [side, other_side, inputs, outputs] = weight.shape().dims();
            assert!(side == other_side && side % 2 == 1, "the kernel is not an odd square");
            assert_eq!(operands.spec.dtype, DType::F32, "the CPU's only type");
            assert_eq!(inputs, grid_of(&operands.input).channels, "the weight's input channels");
            let weight = floats(weight);
            if side == 3 && stride == 1 && inputs.min(outputs) >= transform::WIDEST_VECTOR {
                Box::new(Winograd { weight, inputs, outputs })
            } else {
                Box::new(Direct { weight, side, stride, outputs })
            }
        }
    }
}

fn activation(operands: &Operands<FlexTensor>) -> Option<Activation> {
    let norm = operands.norm.as_ref()?;
    let grid = grid_of(&operands.input);
    Some(Activation::new(floats(&norm.scale), floats(&norm.shift), floats(&norm.moments), operands.spec, grid))
}

fn source<'a>(values: &'a FlexTensor, activation: Option<&'a Activation>) -> Source<'a> {
    Source { values: floats(values), grid: grid_of(values), activation }
}

fn grid_of(tensor: &FlexTensor) -> Grid {
    let [images, height, width, channels] = tensor.shape().dims();
    Grid { images, height, width, channels }
}

fn floats(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("a contiguous f32 tensor")
}

fn tensor<const D: usize>(values: Vec<f32>, dims: [usize; D]) -> FlexTensor {
    FlexTensor::from_data(TensorData::new(values, dims))
}

fn widest_vectors() -> fearless_simd::Level {
    let level = fearless_simd::Level::new();
    #[cfg(all(target_arch = "x86_64", not(feature = "avx512")))]
    let level = level.as_avx2().map_or(level, fearless_simd::Level::Avx2);
    level
}

/// Runs an expression compiled for the widest vector instructions that this CPU has.
/// Only inlined code benefits.
macro_rules! vectorised {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::cpu::widest_vectors(), $simd => $body)
    };
}
use vectorised;
