//! A linear layer and its ReLU as one operation.
//!
//! On a CPU such layers are so small that a stock operation's fixed cost matters, and that Burn
//! keeps their products on one thread. On a GPU, launches matter. ndarray runs the plain definition.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Dispatch, Flex, backend_extension};
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use burn::tensor::module::linear;

use crate::cpu::dense::Operands;
use crate::device::is_cpu;
use crate::{ParameterBuffers, find_gpu};

/// `input · weight + bias`, and perhaps a ReLU.
#[derive(Clone, Debug)]
pub struct Dense {
    /// `[rows, inputs]`.
    pub input: Tensor<2>,
    /// `[inputs, outputs]`, flat.
    pub weight: Tensor<1>,
    /// `[outputs]`.
    pub bias: Tensor<1>,
    /// Whether a ReLU follows.
    pub rectify: bool,
    /// Of the weight and the bias, on a GPU.
    pub buffers: [ParameterBuffers; 2],
}

impl Dense {
    /// Runs the layer, as one operation where that pays.
    pub fn fused(self) -> Tensor<2> {
        if let Some(gpu) = find_gpu(&self.input.device()) {
            return gpu.run_dense(self);
        }
        if !is_cpu(&self.input.device()) {
            return self.plain();
        }
        let [weight, bias] = [self.weight, self.bias].map(Tensor::into_dispatch);
        Tensor::from_dispatch(Dispatch::dense(self.input.into_dispatch(), weight, bias, self.rectify))
    }

    /// The definition, in stock operations.
    pub fn plain(self) -> Tensor<2> {
        let shape = [self.input.dims()[1], self.bias.dims()[0]];
        let output = linear(self.input, self.weight.reshape(shape), Some(self.bias));
        if self.rectify { relu(output) } else { output }
    }
}

#[backend_extension(Autodiff, Flex)]
pub trait FusedDense: Backend {
    fn dense(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        rectify: bool,
    ) -> FloatTensor<Self>;
}

impl FusedDense for Flex {
    fn dense(input: FlexTensor, weight: FlexTensor, bias: FlexTensor, rectify: bool) -> FlexTensor {
        Operands::new(&input, &weight, rectify).forward(&bias)
    }
}

impl<C: CheckpointStrategy> FusedDense for Autodiff<Flex, C> {
    fn dense(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        bias: FloatTensor<Self>,
        rectify: bool,
    ) -> FloatTensor<Self> {
        let operands = Operands::new(input.primitive(), weight.primitive(), rectify);
        let output = operands.forward(bias.primitive());
        match DenseNode.prepare::<C>([input.node(), weight.node(), bias.node()]).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish((operands, output.clone()), output),
            OpsKind::UnTracked(node) => node.finish(output),
        }
    }
}

#[derive(Debug)]
struct DenseNode;

impl Backward<Flex, 3> for DenseNode {
    /// The operands and the output.
    type State = (Operands, FlexTensor);

    fn backward(self, ops: Ops<Self::State, 3>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (operands, output) = ops.state;
        let found = operands.backward(&output, &grads.consume::<Flex>(&ops.node), ops.parents[0].is_some());
        crate::autodiff::register_gradients::<Flex, 3>(grads, ops.parents.map(|parent| Some(parent?.id)), found);
    }
}
