//! A convolution and its gradients, as implicit matrix products.

use burn::backend::{DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;

use super::gemm::{Form, Fusion, Product};
use super::get_gradient_scale;
use super::reduce::GradientBuffer;
use super::tensor::allocate;

pub struct Convolution<'a> {
    /// Contiguous, `[images, height, width, inputs]`.
    pub input: &'a CubeTensor,
    /// Contiguous, `[kernel size, kernel size, inputs, outputs]`, in the type of the products. All three read this layout.
    pub weight: &'a CubeTensor,
    pub stride: usize,
    pub active_images: Option<&'a CubeTensor>,
}

impl Convolution<'_> {
    /// Returns the output, and the partial sums that `fusion` asks for.
    pub fn forward(&self, dtype: DType, fusion: Fusion) -> (CubeTensor, Option<CubeTensor>) {
        let product @ Product { windows: [height, width], n, .. } = self.create_product(Form::Forward, self.weight);
        let output = allocate(self.input, [self.input.shape()[0], height, width, n], dtype);
        let partial_sums = product.compute(&output, fusion);
        (output, partial_sums)
    }

    /// Returns the input's gradient in `dtype`, and the partial sums that `fusion` asks for.
    pub fn compute_input_gradient(
        &self,
        output_gradient: &CubeTensor,
        dtype: DType,
        fusion: Fusion,
    ) -> (CubeTensor, Option<CubeTensor>) {
        let (output, [_, height, width, n]) =
            (allocate(self.input, self.input.shape(), dtype), self.input.shape().dims());
        let form = if self.stride == 1 { Form::InputGradient } else { Form::StridedInputGradient };
        let product =
            Product { lhs: output_gradient, windows: [height, width], n, ..self.create_product(form, self.weight) };
        let alpha = get_gradient_scale(dtype) / get_gradient_scale(output_gradient.dtype);
        let partial_sums = product.compute(&output, Fusion { alpha, ..fusion });
        (output, partial_sums)
    }

    pub fn compute_weight_gradient(&self, output_gradient: &CubeTensor, gradient: &GradientBuffer) {
        let alpha = get_gradient_scale(output_gradient.dtype).recip();
        self.create_product(Form::WeightGradient, output_gradient).compute_weight_gradient(gradient, alpha);
    }

    fn create_product<'a>(&'a self, form: Form, rhs: &'a CubeTensor) -> Product<'a> {
        let ([_, height, width, channels], [kernel_size, _, inputs, n]) =
            (self.input.shape().dims(), self.weight.shape().dims());
        assert_eq!(inputs, channels, "the weight's input channels");
        let (stride, windows) = (self.stride, [height, width].map(|size| size.div_ceil(self.stride)));
        Product { form, lhs: self.input, rhs, kernel_size, stride, windows, n, active_images: self.active_images }
    }
}
