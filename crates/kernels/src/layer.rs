//! The fused layer as models see it.

use burn::backend::Dispatch;
use burn::tensor::{DType, Int, Tensor};

use crate::backend::{Call, FusedLayer, Kind, NormCall, Optional, Spec};
use crate::device::has_kernels;
use crate::update::track_moments;
use crate::{ParameterBuffers, find_gpu};

/// Added to the variance before its square root is taken.
pub const NORM_EPSILON: f32 = 1e-5;

/// `operation(leaky_relu(batch_norm(input)))`, or `operation(input)` without a norm.
#[derive(Clone, Debug)]
pub struct Layer {
    /// `[images, height, width, channels]`.
    pub input: Tensor<4>,
    /// Applied to the input first.
    pub norm: Option<Norm>,
    /// Applied to the activated input.
    pub operation: Operation,
    /// What a GPU keeps between steps.
    pub buffers: LayerBuffers,
}

/// The device buffers that a [`Layer`] uses besides its operands. Only a GPU has any.
#[derive(Clone, Debug, Default)]
pub struct LayerBuffers {
    /// Of the convolution's weight.
    pub weight: ParameterBuffers,
    /// Of the norm's scale.
    pub scale: ParameterBuffers,
    /// Of the norm's shift.
    pub shift: ParameterBuffers,
    /// `[1]`: only this many leading images are computed, and count in moments and gradients. The other images of
    /// the output are undefined, or zero after mean pooling.
    pub active_images: Option<Tensor<1, Int>>,
}

/// Batch norm followed by a leaky ReLU.
#[derive(Clone, Debug)]
pub struct Norm {
    /// γ, `[channels]`.
    pub scale: Tensor<1>,
    /// β, `[channels]`.
    pub shift: Tensor<1>,
    /// Mean and variance to normalise by, `[2, channels]`.
    pub moments: Tensor<2>,
    /// Whether `moments` are those of the input itself, so that gradients flow through them.
    pub from_batch: bool,
    /// The activation's slope below zero; 0 gives a ReLU.
    pub slope: f32,
}

/// The spatial part of a [`Layer`].
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "made for one call, and never stored")]
pub enum Operation {
    /// A convolution without bias, zero-padded by half the kernel.
    Conv {
        /// `[side, side, input channels, output channels]`, with an odd side.
        weight: Tensor<4>,
        /// The step between outputs, along both axes.
        stride: usize,
        /// Added to the output.
        residual: Option<Tensor<4>>,
        /// The type of the products, the output and the residual. The weight is always f32, and only a GPU
        /// has other types. Only fused layers may read a 16-bit output, as its gradient may be scaled.
        dtype: DType,
    },
    /// Stores the activated input, for a residual connection to read.
    Activate {
        /// Added to the output.
        residual: Option<Tensor<4>>,
        /// The type of the output and the residual.
        dtype: DType,
    },
    /// The maximum of each 2×2 cell. An odd last row or column is dropped.
    MaxPool,
    /// The mean of each channel, as a 1×1 image in f32.
    MeanPool,
}

/// A layer's output.
#[derive(Clone, Debug)]
pub struct Features {
    /// `[images, height, width, channels]`.
    pub values: Tensor<4>,
    /// Mean and biased variance of each channel. They carry no gradient.
    pub moments: Moments,
}

/// The moments of a layer's output.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "made for one call, and never stored")]
pub enum Moments {
    /// `[2, channels]`.
    Reduced(Tensor<2>),
    /// A GPU's partial sums, with the count of active images. Reducing them takes a launch, which only a norm needs.
    Partial(Tensor<2>, Option<Tensor<1, Int>>),
}

impl Features {
    /// Returns the moments, `[2, channels]`. Moves `running` statistics towards them by the given momentum, with the
    /// unbiased variance as in PyTorch. A GPU does so in place, which also changes clones of `running`.
    pub fn reduce_moments(&self, running: Option<(&mut Tensor<2>, f32)>) -> Tensor<2> {
        let [image_count, height, width, _] = self.values.dims();
        match &self.moments {
            Moments::Reduced(moments) => {
                if let Some((running, momentum)) = running {
                    track_moments(running, moments.clone().without_autodiff(), image_count * height * width, momentum);
                }
                moments.clone()
            }
            Moments::Partial(sums, active_images) => {
                let gpu = find_gpu(&sums.device()).expect("only a GPU returns partial sums");
                gpu.reduce_moments(sums, [image_count, height * width], active_images.as_ref(), running)
            }
        }
    }
}

impl Layer {
    /// A layer without persistent buffers.
    pub fn new(input: Tensor<4>, norm: Option<Norm>, operation: Operation) -> Self {
        Self { input, norm, operation, buffers: LayerBuffers::default() }
    }

    /// Runs the layer as one operation.
    ///
    /// # Panics
    ///
    /// If the shapes disagree, or the input is empty.
    pub fn fused(self) -> Features {
        if !has_kernels(&self.input.device()) {
            return self.plain();
        }
        let (kind, weight, residual, dtype) = match self.operation {
            Operation::Conv { weight, stride, residual, dtype } => {
                (Kind::Conv { stride }, Some(self.buffers.weight.isolate(weight)), residual, dtype)
            }
            Operation::Activate { residual, dtype } => (Kind::Activate, None, residual, dtype),
            Operation::MaxPool => (Kind::MaxPool, None, None, DType::F32),
            Operation::MeanPool => (Kind::MeanPool, None, None, DType::F32),
        };
        let (from_batch, slope) = self.norm.as_ref().map_or((false, 1.0), |norm| (norm.from_batch, norm.slope));
        let active_images = self.buffers.active_images.clone();
        let (values, moments) = Dispatch::fused_layer(Call {
            input: self.input.into_dispatch(),
            norm: self.norm.map_or(NormCall::Absent, |norm| NormCall::Present {
                scale: self.buffers.scale.isolate(norm.scale).into_dispatch(),
                shift: self.buffers.shift.isolate(norm.shift).into_dispatch(),
                moments: norm.moments.into_dispatch(),
            }),
            weight: optional(weight),
            residual: optional(residual),
            spec: Spec { kind, from_batch, slope, dtype },
            buffers: self.buffers,
        });
        let (values, moments) = (Tensor::<4>::from_dispatch(values), Tensor::from_dispatch(moments));
        let is_partial = find_gpu(&values.device()).is_some();
        let moments = if is_partial { Moments::Partial(moments, active_images) } else { Moments::Reduced(moments) };
        Features { values, moments }
    }
}

pub(crate) fn optional<const D: usize>(tensor: Option<Tensor<D>>) -> Optional<Dispatch> {
    tensor.map_or(Optional::Absent, |tensor| Optional::Present(tensor.into_dispatch()))
}
