//! A fused layer, from the element-wise passes and the convolution.

use burn::backend::{Cube, DType, TensorMetadata};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;

use super::conv::Convolution;
use super::elementwise::{Elementwise, Pooling};
use super::gemm::Fusion;
use super::get_gradient_scale;
use super::norm::reduce_parameter_gradients;
use super::reduce::GradientBuffer;
use super::tensor::{copy_as, create_view, int_to_cube, to_cube};
use crate::ParameterBuffers;
use crate::backend::{Forward, InputGradient, Kernels, Kind, LayerGradients, Operands};

impl Kernels for Cube {
    fn forward(operands: &Operands<CubeTensor>, residual: Option<CubeTensor>) -> Forward<CubeTensor> {
        let (operands, active_images) = prepare_operands(operands);
        let (elementwise, dtype) = (create_elementwise(&operands, active_images.as_ref()), operands.spec.dtype);
        let (output, saved) = match operands.spec.kind {
            Kind::Conv { stride } => {
                // The product gathers a few channels one by one, and converts them at no extra cost.
                let is_readable = operands.input.dtype == dtype || !operands.input.shape()[3].is_multiple_of(4);
                let input = match elementwise.norm {
                    None if is_readable => operands.input.clone(),
                    _ => elementwise.forward(dtype, None, false).0,
                };
                let weight = operands.weight.as_ref().expect("a convolution has a weight");
                let weight = convert_weight(weight, &operands.buffers.weight, dtype);
                let convolution =
                    Convolution { input: &input, weight: &weight, stride, active_images: active_images.as_ref() };
                let addend = residual.as_ref().map(|residual| (residual, 1.0));
                let output = convolution.forward(dtype, Fusion { addend, needs_moments: true, ..Fusion::default() });
                (output, vec![input, weight])
            }
            Kind::Activate => (elementwise.forward(dtype, residual.as_ref(), true), Vec::new()),
            Kind::MaxPool => (elementwise.forward(operands.input.dtype, None, true), Vec::new()),
            Kind::MeanPool => (elementwise.forward(DType::F32, None, true), Vec::new()),
        };
        let (values, partial_sums) = output;
        // The residual's gradient is the output's, as it is stored.
        let matches = |residual: &CubeTensor| (residual.shape(), residual.dtype) == (values.shape(), values.dtype);
        assert!(residual.iter().all(matches), "the residual's shape or type differs from {values:?}");
        Forward { values, moments: partial_sums.expect("moments were requested"), saved }
    }

    fn backward(
        operands: &Operands<CubeTensor>,
        saved: &[CubeTensor],
        output_gradient: CubeTensor,
        input_gradient: InputGradient<CubeTensor>,
    ) -> LayerGradients<CubeTensor> {
        let ((operands, active_images), mut gradient) = (prepare_operands(operands), into_contiguous(output_gradient));
        let (elementwise, buffers) = (create_elementwise(&operands, active_images.as_ref()), &operands.buffers);
        let (needs_input, addend) = match input_gradient {
            InputGradient::Unwanted => (false, None),
            InputGradient::AddedTo(addend) => (true, addend),
        };
        let mut gradients = LayerGradients { input: None, scale: None, shift: None, weight: None };
        let mut partial_sums = None;
        if let (Kind::Conv { stride }, Some(master), [input, weight]) = (operands.spec.kind, &operands.weight, saved) {
            let convolution = Convolution { input, weight, stride, active_images: active_images.as_ref() };
            let weight_gradient = create_gradient_buffer(master, &buffers.weight);
            convolution.compute_weight_gradient(&gradient, &weight_gradient);
            gradients.weight = weight_gradient.into_unaccumulated();
            let compute = |fusion| convolution.compute_input_gradient(&gradient, operands.input.dtype, fusion);
            let Some(norm) = elementwise.norm else {
                let fusion = Fusion { addend: addend.as_ref().map(|addend| (addend, 1.0)), ..Fusion::default() };
                return LayerGradients { input: needs_input.then(|| compute(fusion).0), ..gradients };
            };
            (gradient, partial_sums) = compute(Fusion { norm: Some((norm, &operands.input)), ..Fusion::default() });
        }
        let totals = operands.norm.as_ref().map(|norm| {
            let partial_sums = partial_sums.unwrap_or_else(|| elementwise.sum_parameter_gradients(&gradient));
            let parameters = [(&norm.scale, &buffers.scale), (&norm.shift, &buffers.shift)]
                .map(|(parameter, buffers)| create_gradient_buffer(parameter, buffers));
            let factor = get_gradient_scale(gradient.dtype).recip();
            let totals = reduce_parameter_gradients(&partial_sums, factor, &parameters);
            [gradients.scale, gradients.shift] = parameters.map(GradientBuffer::into_unaccumulated);
            totals
        });
        let totals = totals.filter(|_| operands.spec.from_batch);
        let input =
            needs_input.then(|| elementwise.compute_input_gradient(&gradient, totals.as_ref(), addend.as_ref()));
        LayerGradients { input, ..gradients }
    }
}

/// Returns contiguous operands, and the count of active images.
fn prepare_operands(operands: &Operands<CubeTensor>) -> (Operands<CubeTensor>, Option<CubeTensor>) {
    (operands.map(|tensor| into_contiguous(tensor.clone())), operands.buffers.active_images.as_ref().map(int_to_cube))
}

fn create_elementwise<'a>(
    operands: &'a Operands<CubeTensor>,
    active_images: Option<&'a CubeTensor>,
) -> Elementwise<'a> {
    let pooling = match operands.spec.kind {
        Kind::Conv { .. } | Kind::Activate => Pooling::None,
        Kind::MaxPool => Pooling::Max,
        Kind::MeanPool => Pooling::Mean,
    };
    let norm = operands.norm.as_ref().map(|norm| (norm, operands.spec.slope));
    Elementwise { input: &operands.input, norm, pooling, active_images }
}

/// Returns a contiguous f32 weight in `dtype`: the optimizer's copy, if it keeps one.
pub fn convert_weight(weight: &CubeTensor, buffers: &ParameterBuffers, dtype: DType) -> CubeTensor {
    match buffers.half.as_ref().map(to_cube) {
        _ if weight.dtype == dtype => weight.clone(),
        Some(half) if half.dtype == dtype => create_view(&half, 0, weight.shape()),
        _ => copy_as(weight, dtype),
    }
}

pub fn create_gradient_buffer(parameter: &CubeTensor, buffers: &ParameterBuffers) -> GradientBuffer {
    GradientBuffer::new(parameter, buffers.gradient.as_ref().map(to_cube))
}
