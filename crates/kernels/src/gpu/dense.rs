//! Dense layers and a transformer's projections, as convolutions of 1×1 images.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::ops::ActivationOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Cube, DType, Dispatch, TensorMetadata, backend_extension};
use burn::tensor::Tensor;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;

use super::conv::Convolution;
use super::gemm::{Fusion, OutputActivation};
use super::layer::{convert_weight, create_gradient_buffer};
use super::tensor::{create_view, from_cube, to_cube};
use crate::{Dense, ParameterBuffers, Projection};

pub fn run_dense(layer: Dense) -> Tensor<2> {
    let [weight, bias] =
        [layer.buffers[0].isolate(layer.weight), layer.buffers[1].isolate(layer.bias)].map(Tensor::into_dispatch);
    let activation = if layer.rectify { OutputActivation::BiasRelu } else { OutputActivation::Bias };
    let options = DenseOptions { activation, buffers: layer.buffers };
    Tensor::from_dispatch(Dispatch::run_gpu_dense(layer.input.into_dispatch(), weight, bias, options))
}

pub fn run_projection(layer: Projection) -> Tensor<2> {
    let [input, weight] = [to_cube(&layer.input), to_cube(&layer.weight)]
        .map(|operand| convert_weight(&operand, &ParameterBuffers::default(), layer.dtype));
    let residual = layer.residual.as_ref().map(to_cube);
    let fusion = Fusion {
        addend: residual.as_ref().map(|residual| (residual, 1.0)),
        activation: if layer.gelu { OutputActivation::BiasGelu } else { OutputActivation::Bias },
        ..Fusion::default()
    };
    from_cube(Operands::new(input, weight, to_cube(&layer.bias)).forward(fusion))
}

#[derive(Clone, Debug)]
struct Operands {
    /// `[rows, 1, 1, inputs]`.
    input: CubeTensor,
    /// `[1, 1, inputs, outputs]`.
    weight: CubeTensor,
    bias: CubeTensor,
}

impl Operands {
    fn new(input: CubeTensor, weight: CubeTensor, bias: CubeTensor) -> Self {
        let ([rows, inputs], outputs) = (input.shape().dims(), bias.shape()[0]);
        let input = create_view(&into_contiguous(input), 0, [rows, 1, 1, inputs]);
        Self { input, weight: create_view(&into_contiguous(weight), 0, [1, 1, inputs, outputs]), bias }
    }

    fn as_convolution(&self) -> Convolution<'_> {
        Convolution { input: &self.input, weight: &self.weight, stride: 1, active_images: None }
    }

    fn forward(&self, fusion: Fusion) -> CubeTensor {
        flatten(&self.as_convolution().forward(DType::F32, Fusion { bias: Some(&self.bias), ..fusion }).0)
    }
}

fn flatten(images: &CubeTensor) -> CubeTensor {
    create_view(images, 0, [images.shape()[0], images.shape()[3]])
}

#[derive(Clone, Debug)]
pub struct DenseOptions {
    activation: OutputActivation,
    buffers: [ParameterBuffers; 2],
}

#[backend_extension(Autodiff, Cube)]
trait GpuDense: Backend {
    fn run_gpu_dense(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        options: DenseOptions,
    ) -> FloatTensor<Self>;
}

impl GpuDense for Cube {
    fn run_gpu_dense(input: CubeTensor, weight: CubeTensor, bias: CubeTensor, options: DenseOptions) -> CubeTensor {
        Operands::new(input, weight, bias).forward(Fusion { activation: options.activation, ..Fusion::default() })
    }
}

impl<C: CheckpointStrategy> GpuDense for Autodiff<Cube, C> {
    fn run_gpu_dense(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        options: DenseOptions,
    ) -> FloatTensor<Self> {
        let operands = Operands::new(input.primitive().clone(), weight.primitive().clone(), bias.primitive().clone());
        let output = operands.forward(Fusion { activation: options.activation, ..Fusion::default() });
        match DenseNode.prepare::<C>([input.node(), weight.node(), bias.node()]).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish((operands, output.clone(), options), output),
            OpsKind::UnTracked(node) => node.finish(output),
        }
    }
}

#[derive(Debug)]
struct DenseNode;

impl Backward<Cube, 3> for DenseNode {
    /// The operands, the output and the options.
    type State = (Operands, CubeTensor, DenseOptions);

    fn backward(self, ops: Ops<Self::State, 3>, grads: &mut Gradients, _: &mut Checkpointer) {
        let ((operands, output, options), gradient) = (ops.state, grads.consume::<Cube>(&ops.node));
        let [rows, outputs] = output.shape().dims();
        let gradient = into_contiguous(if options.activation == OutputActivation::BiasRelu {
            Cube::relu_backward(output, gradient)
        } else {
            gradient
        });
        let (convolution, images) = (operands.as_convolution(), create_view(&gradient, 0, [rows, 1, 1, outputs]));
        let flat_weight = create_view(&operands.weight, 0, [operands.weight.shape().num_elements()]);
        let weight_gradient = create_gradient_buffer(&flat_weight, &options.buffers[0]);
        let bias_gradient = create_gradient_buffer(&operands.bias, &options.buffers[1]);
        convolution.compute_weight_gradient(&images, &weight_gradient);
        bias_gradient.store_row_sum(&gradient);
        let compute_input_gradient =
            || flatten(&convolution.compute_input_gradient(&images, DType::F32, Fusion::default()).0);
        let input_gradient = ops.parents[0].is_some().then(compute_input_gradient);
        let gradients = [input_gradient, weight_gradient.into_unaccumulated(), bias_gradient.into_unaccumulated()];
        crate::autodiff::register_gradients::<Cube, 3>(grads, ops.parents.map(|parent| Some(parent?.id)), gradients);
    }
}
