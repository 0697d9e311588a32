//! The three operations of a transformer, on the tokens of several sequences laid end to end, with no padding.
//!
//! Passes without gradients have kernels: all three on the CPU, and the projection on a GPU. All else runs the plain
//! definitions.

use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, Flex, backend_extension};
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::{layer_norm, linear};
use burn::tensor::{DType, Int, Tensor, TensorData};

use crate::backend::Optional;
use crate::cpu::transformer as cpu;
use crate::device::is_cpu;
use crate::find_gpu;
use crate::layer::optional;

/// `input · weight + bias + residual`, and perhaps a GELU.
#[derive(Clone, Debug)]
pub struct Projection {
    /// `[tokens, inputs]`.
    pub input: Tensor<2>,
    /// `[inputs, outputs]`, flat.
    pub weight: Tensor<1>,
    /// `[outputs]`.
    pub bias: Tensor<1>,
    /// `[tokens, outputs]`.
    pub residual: Option<Tensor<2>>,
    /// Whether a GELU follows.
    pub gelu: bool,
    /// The type to which a GPU rounds the operands of the product. The output is f32.
    pub dtype: DType,
}

/// Takes each token to mean 0 and variance 1, then scales and shifts it.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    /// `[tokens, width]`.
    pub input: Tensor<2>,
    /// `[width]`.
    pub scale: Tensor<1>,
    /// `[width]`.
    pub shift: Tensor<1>,
    /// Added to the variance.
    pub epsilon: f32,
}

/// softmax(QKᵀ/√d)·V for each head, within each sequence.
#[derive(Clone, Debug)]
pub struct Attention<'a> {
    /// `[tokens, 3 · width]`: the queries, keys and values.
    pub input: Tensor<2>,
    /// The tokens of each sequence, at least one.
    pub lengths: &'a [usize],
    /// Divides the width.
    pub heads: usize,
}

fn has_kernel<const D: usize>(tensor: &Tensor<D>) -> bool {
    !tensor.is_autodiff() && is_cpu(&tensor.device())
}

impl Projection {
    /// Runs it, as one operation where there is one.
    pub fn fused(self) -> Tensor<2> {
        let has_gradient = self.input.is_autodiff()
            || self.weight.is_autodiff()
            || self.bias.is_autodiff()
            || self.residual.iter().any(Tensor::is_autodiff);
        if let Some(gpu) = find_gpu(&self.input.device()).filter(|_| !has_gradient) {
            return gpu.run_projection(self);
        }
        if has_gradient || !is_cpu(&self.input.device()) {
            return self.plain();
        }
        let [weight, bias] = [self.weight, self.bias].map(Tensor::into_dispatch);
        Tensor::from_dispatch(Dispatch::project(
            self.input.into_dispatch(),
            weight,
            bias,
            optional(self.residual),
            self.gelu,
        ))
    }

    /// The definition, in stock operations.
    pub fn plain(self) -> Tensor<2> {
        let shape = [self.input.dims()[1], self.bias.dims()[0]];
        let output = linear(self.input, self.weight.reshape(shape), Some(self.bias));
        let output = self.residual.into_iter().fold(output, Tensor::add);
        if self.gelu { gelu(output) } else { output }
    }
}

impl LayerNorm {
    /// Runs it, as one operation where there is one.
    pub fn fused(self) -> Tensor<2> {
        if !(has_kernel(&self.input) && has_kernel(&self.scale) && has_kernel(&self.shift)) {
            return self.plain();
        }
        let [scale, shift] = [self.scale, self.shift].map(Tensor::into_dispatch);
        Tensor::from_dispatch(Dispatch::normalise(self.input.into_dispatch(), scale, shift, self.epsilon))
    }

    /// The definition, in stock operations.
    pub fn plain(self) -> Tensor<2> {
        layer_norm(self.input, self.scale, Some(self.shift), self.epsilon.into())
    }
}

impl Attention<'_> {
    /// Runs it, as one operation where there is one.
    pub fn fused(self) -> Tensor<2> {
        if !has_kernel(&self.input) {
            return self.plain();
        }
        Tensor::from_dispatch(Dispatch::attend(self.input.into_dispatch(), self.lengths.to_vec(), self.heads))
    }

    /// The definition, in stock operations, which pad the sequences.
    pub fn plain(self) -> Tensor<2> {
        let (sequences, longest) = (self.lengths.len(), self.lengths.iter().copied().max().unwrap_or(0));
        let (mut tokens, mut real, mut mask) = (Vec::new(), Vec::new(), Vec::new());
        for &length in self.lengths {
            let (first_token, first_place) = (real.len(), tokens.len());
            tokens.extend((0..longest).map(|place| (first_token + place.min(length - 1)) as i32));
            real.extend((0..length).map(|place| (first_place + place) as i32));
            mask.extend((0..longest).map(|place| if place < length { 0.0_f32 } else { -1e9 }));
        }
        let (device, width) = (self.input.device(), self.input.dims()[1] / 3);
        let indices = |indices: Vec<i32>| Tensor::<1, Int>::from_data(indices.as_slice(), &device);
        let padded = self.input.select(0, indices(tokens));
        let [queries, keys, values] = [0, 1, 2].map(|part| {
            let part = padded.clone().narrow(1, part * width, width);
            part.reshape([sequences, longest, self.heads, width / self.heads]).swap_dims(1, 2)
        });
        let mask = Tensor::<4>::from_data(TensorData::new(mask, [sequences, 1, 1, longest]), &device);
        let scores = queries.matmul(keys.swap_dims(2, 3)) / ((width / self.heads) as f64).sqrt() + mask;
        let mixed = softmax(scores, 3).matmul(values).swap_dims(1, 2);
        mixed.reshape([sequences * longest, width]).select(0, indices(real))
    }
}

#[backend_extension(Flex)]
pub trait FusedTransformer: Backend {
    fn project(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        #[extension_type] residual: Optional<Self>,
        gelu: bool,
    ) -> FloatTensor<Self>;

    fn normalise(
        input: FloatTensor<Self>,
        scale: FloatTensor<Self>,
        shift: FloatTensor<Self>,
        epsilon: f32,
    ) -> FloatTensor<Self>;

    fn attend(input: FloatTensor<Self>, lengths: Vec<usize>, heads: usize) -> FloatTensor<Self>;
}

impl FusedTransformer for Flex {
    fn project(
        input: FlexTensor,
        weight: FlexTensor,
        bias: FlexTensor,
        residual: Optional<Self>,
        gelu: bool,
    ) -> FlexTensor {
        let [input, weight, bias] = [input, weight, bias].map(|tensor| tensor.to_contiguous());
        cpu::project(&input, &weight, &bias, residual.get().map(|residual| residual.to_contiguous()).as_ref(), gelu)
    }

    fn normalise(input: FlexTensor, scale: FlexTensor, shift: FlexTensor, epsilon: f32) -> FlexTensor {
        cpu::normalise(&input.to_contiguous(), &scale.to_contiguous(), &shift.to_contiguous(), epsilon)
    }

    fn attend(input: FlexTensor, lengths: Vec<usize>, heads: usize) -> FlexTensor {
        cpu::attend(&input.to_contiguous(), &lengths, heads)
    }
}
