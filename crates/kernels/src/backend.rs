//! What a backend implements to run fused layers, and the Burn extension that routes to it.

#[cfg(feature = "gpu")]
use burn::backend::Cube;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, DType, ExtensionType, Flex, backend_extension};

use crate::LayerBuffers;

/// Everything about a layer that is not a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub kind: Kind,
    pub from_batch: bool,
    pub slope: f32,
    /// The type of a convolution's or an activation's output.
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Conv { stride: usize },
    Activate,
    MaxPool,
    MeanPool,
}

/// What both passes read.
#[derive(Clone, Debug)]
pub struct Operands<T> {
    pub input: T,
    pub norm: Option<NormOperands<T>>,
    pub weight: Option<T>,
    pub spec: Spec,
    pub buffers: LayerBuffers,
}

#[derive(Clone, Debug)]
pub struct NormOperands<T> {
    pub scale: T,
    pub shift: T,
    pub moments: T,
}

impl<T> Operands<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Operands<U> {
        Operands {
            input: convert(&self.input),
            norm: self.norm.as_ref().map(|norm| NormOperands {
                scale: convert(&norm.scale),
                shift: convert(&norm.shift),
                moments: convert(&norm.moments),
            }),
            weight: self.weight.as_ref().map(&convert),
            spec: self.spec,
            buffers: self.buffers.clone(),
        }
    }
}

/// What the backward pass does about the input's gradient.
pub enum InputGradient<T> {
    Unwanted,
    /// Wanted, on top of what the input's other readers have sent back so far.
    AddedTo(Option<T>),
}

pub struct Forward<T> {
    pub values: T,
    /// The output's moments on the CPU, and their partial sums on a GPU.
    pub moments: T,
    /// Intermediate results for the backward pass.
    pub saved: Vec<T>,
}

/// A parameter's gradient is absent if it was added to its persistent buffer.
pub struct LayerGradients<T> {
    pub input: Option<T>,
    pub scale: Option<T>,
    pub shift: Option<T>,
    pub weight: Option<T>,
}

/// A device's kernels.
pub trait Kernels: Backend {
    fn forward(
        operands: &Operands<FloatTensor<Self>>,
        residual: Option<FloatTensor<Self>>,
    ) -> Forward<FloatTensor<Self>>;

    fn backward(
        operands: &Operands<FloatTensor<Self>>,
        saved: &[FloatTensor<Self>],
        output_gradient: FloatTensor<Self>,
        input_gradient: InputGradient<FloatTensor<Self>>,
    ) -> LayerGradients<FloatTensor<Self>>;
}

/// An `Option` that can cross Burn's dispatch boundary.
#[derive(ExtensionType)]
pub enum Optional<B: Backend> {
    Present(FloatTensor<B>),
    Absent,
}

impl<B: Backend> Optional<B> {
    pub fn get(self) -> Option<FloatTensor<B>> {
        match self {
            Self::Present(tensor) => Some(tensor),
            Self::Absent => None,
        }
    }
}

/// A layer's inputs, in the form that Burn routes to a backend.
#[derive(ExtensionType)]
pub struct Call<B: Backend> {
    pub input: FloatTensor<B>,
    #[extension_type]
    pub norm: NormCall<B>,
    #[extension_type]
    pub weight: Optional<B>,
    #[extension_type]
    pub residual: Optional<B>,
    pub spec: Spec,
    pub buffers: LayerBuffers,
}

#[derive(ExtensionType)]
pub enum NormCall<B: Backend> {
    Present { scale: FloatTensor<B>, shift: FloatTensor<B>, moments: FloatTensor<B> },
    Absent,
}

impl<B: Backend> Call<B> {
    /// Returns the operands and the residual.
    pub fn unpack(self) -> (Operands<FloatTensor<B>>, Option<FloatTensor<B>>) {
        let norm = match self.norm {
            NormCall::Present { scale, shift, moments } => Some(NormOperands { scale, shift, moments }),
            NormCall::Absent => None,
        };
        (
            Operands { input: self.input, norm, weight: self.weight.get(), spec: self.spec, buffers: self.buffers },
            self.residual.get(),
        )
    }
}

#[backend_extension(Autodiff, Flex, Cube: cfg(feature = "gpu"))]
pub trait FusedLayer: Backend {
    fn fused_layer(#[extension_type] call: Call<Self>) -> (FloatTensor<Self>, FloatTensor<Self>);
}

impl FusedLayer for Flex {
    fn fused_layer(call: Call<Self>) -> (FloatTensor<Self>, FloatTensor<Self>) {
        call.forward()
    }
}

#[cfg(feature = "gpu")]
impl FusedLayer for Cube {
    fn fused_layer(call: Call<Self>) -> (FloatTensor<Self>, FloatTensor<Self>) {
        call.forward()
    }
}

impl<B: Kernels> Call<B> {
    fn forward(self) -> (FloatTensor<B>, FloatTensor<B>) {
        let (operands, residual) = self.unpack();
        let Forward { values, moments, .. } = B::forward(&operands, residual);
        (values, moments)
    }
}
