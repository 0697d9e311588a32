//! The cases of a network's layers.

use std::convert::identity;

use burn::tensor::{DType, Tensor};

use super::Bench;
use crate::{Dense, Features, Layer, LayerBuffers, Norm, Operation, Projection, find_gpu};

/// What a layer reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    /// f32 values without a gradient.
    Images,
    /// Another layer's output.
    Raw,
    BatchNorm,
    RunningNorm,
}

pub struct LayerCase {
    dims: [usize; 4],
    input: Input,
    has_inactive_images: bool,
}

/// A layer's input, with the buffers that its parameters have.
struct Prepared {
    values: Tensor<4>,
    norm: Option<Norm>,
    buffers: LayerBuffers,
}

impl LayerCase {
    pub fn new(dims: [usize; 4], input: Input) -> Self {
        Self { dims, input, has_inactive_images: false }
    }

    /// A GPU's batch gets further images, which its count of active images excludes, and its parameters get buffers.
    pub fn with_inactive_images(self) -> Self {
        Self { has_inactive_images: true, ..self }
    }

    pub fn convolve(self, bench: &mut Bench, kernel_size: usize, stride: usize, outputs: usize) -> Vec<Tensor<1>> {
        let (mut input, channels) = (self.prepare(bench), self.dims[3]);
        let weight = bench.draw_tracked([kernel_size, kernel_size, channels, outputs], |value| (value - 0.25) / 8.0);
        if self.has_inactive_images {
            input.buffers.weight = bench.create_buffers();
        }
        let residual = (outputs == channels).then(|| input.values.clone());
        self.run(bench, input, Operation::Conv { weight, stride, residual, dtype: bench.dtype })
    }

    pub fn activate(self, bench: &mut Bench) -> Vec<Tensor<1>> {
        let input = self.prepare(bench);
        let residual = Some(input.values.clone());
        self.run(bench, input, Operation::Activate { residual, dtype: bench.dtype })
    }

    pub fn pool_max(self, bench: &mut Bench) -> Vec<Tensor<1>> {
        let input = self.prepare(bench);
        self.run(bench, input, Operation::MaxPool)
    }

    pub fn pool_mean(self, bench: &mut Bench) -> Vec<Tensor<1>> {
        let input = self.prepare(bench);
        self.run(bench, input, Operation::MeanPool)
    }

    fn prepare(&self, bench: &mut Bench) -> Prepared {
        let (mut buffers, channels) = (LayerBuffers::default(), self.dims[3]);
        if self.input == Input::Images {
            return Prepared { values: bench.draw_tensor(self.dims, identity).autodiff(), norm: None, buffers };
        }
        let mut values = bench.draw_tracked(self.dims, identity);
        if self.has_inactive_images && find_gpu(&bench.device).is_some() {
            let padding = bench.upload(vec![f32::NAN; self.dims.iter().product()]).reshape(self.dims).autodiff();
            values = Tensor::cat(vec![values.flatten::<1>(0, 3), padding.flatten(0, 3)], 0).reshape([
                -1,
                self.dims[1] as i32,
                self.dims[2] as i32,
                channels as i32,
            ]);
            buffers.active_images = Some(Tensor::from_data([self.dims[0] as i32], (&bench.device, DType::I32)));
        }
        let input = convert(bench, values, bench.dtype, &buffers);
        let norm = (self.input != Input::Raw).then(|| {
            let draw_parameter = |bench: &mut Bench, map| {
                let parameter = bench.draw_tracked([channels], map);
                (parameter, if self.has_inactive_images { bench.create_buffers() } else { Default::default() })
            };
            let (scale, shift);
            (scale, buffers.scale) = draw_parameter(bench, identity);
            // Off the grid, so that no activation is exactly at the kink.
            (shift, buffers.shift) = draw_parameter(bench, |value| value + 0.003);
            let from_batch = self.input == Input::BatchNorm;
            let running = bench.draw_tensor([2, channels], |value| value + 1.25).autodiff();
            Norm {
                scale,
                shift,
                moments: if from_batch { input.reduce_moments(None) } else { running },
                from_batch,
                slope: 0.1,
            }
        });
        Prepared { values: input.values, norm, buffers }
    }

    fn run(&self, bench: &mut Bench, input: Prepared, operation: Operation) -> Vec<Tensor<1>> {
        let buffers = input.buffers;
        let output =
            run_layer(bench, Layer { input: input.values, norm: input.norm, operation, buffers: buffers.clone() });
        let moments = output.reduce_moments(None).flatten(0, 1);
        let [image_count, ..] = output.values.dims();
        let values = if output.values.dtype() == DType::F32 {
            output.values
        } else {
            convert(bench, output.values, DType::F32, &buffers).values
        };
        let values = values.flatten::<1>(0, 3);
        let active_length = values.dims()[0] / image_count * self.dims[0];
        [bench.differentiate(values.narrow(0, 0, active_length)), vec![moments]].concat()
    }
}

fn run_layer(bench: &Bench, layer: Layer) -> Features {
    if bench.fused { layer.fused() } else { layer.plain() }
}

/// Returns the same values in another type.
fn convert(bench: &Bench, input: Tensor<4>, dtype: DType, buffers: &LayerBuffers) -> Features {
    let operation = Operation::Activate { residual: None, dtype };
    run_layer(bench, Layer { input, norm: None, operation, buffers: buffers.clone() })
}

pub fn update_running_statistics(bench: &mut Bench) -> Vec<Tensor<1>> {
    let (values, mut running) = (bench.draw_tensor([1, 3, 1, 8], identity), bench.draw_tensor([2, 8], identity));
    convert(bench, values, DType::F32, &LayerBuffers::default()).reduce_moments(Some((&mut running, 0.25)));
    vec![running.flatten(0, 1)]
}

pub fn run_dense(bench: &mut Bench, [rows, inputs, outputs]: [usize; 3]) -> Vec<Tensor<1>> {
    let input = bench.draw_tracked([rows, inputs], identity);
    let [(weight, weight_buffers), (bias, bias_buffers)] = [inputs * outputs, outputs]
        .map(|length| (bench.draw_tracked([length], |value| value - 0.25), bench.create_buffers()));
    let dense = Dense { input, weight, bias, rectify: outputs > inputs, buffers: [weight_buffers, bias_buffers] };
    bench.differentiate(if bench.fused { dense.fused() } else { dense.plain() })
}

pub fn run_projection(bench: &mut Bench) -> Vec<Tensor<1>> {
    let projection = Projection {
        input: bench.draw_tensor([150, 72], identity),
        weight: bench.draw_tensor([72 * 160], |value| (value - 0.25) / 8.0),
        bias: bench.draw_tensor([160], identity),
        residual: Some(bench.draw_tensor([150, 160], identity)),
        gelu: true,
        dtype: bench.dtype,
    };
    vec![if bench.fused { projection.fused() } else { projection.plain() }.flatten(0, 1)]
}
