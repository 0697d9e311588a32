//! A fused layer as one node of the autodiff graph, for any backend that has kernels.

use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, AutodiffBackend, Backend};

use crate::backend::{Call, Forward, FusedLayer, InputGradient, Kernels, Operands};

/// Parents, in order: input, scale, shift, weight, residual.
const PARENTS: usize = 5;

#[derive(Debug)]
struct LayerNode;

#[derive(Clone, Debug)]
struct Saved<B: Kernels> {
    operands: Operands<FloatTensor<B>>,
    intermediates: Vec<FloatTensor<B>>,
    /// The key to the gradient that the input has gathered so far.
    input: FloatTensor<Autodiff<B>>,
    has_residual: bool,
}

impl<B: Kernels> Backward<B, PARENTS> for LayerNode {
    type State = Saved<B>;

    fn backward(self, ops: Ops<Saved<B>, PARENTS>, grads: &mut Gradients, _: &mut Checkpointer) {
        let saved = ops.state;
        let output_gradient = grads.consume::<B>(&ops.node);
        // A residual block's input has two readers. Adding inside the kernel saves a pass.
        let input_gradient = match ops.parents[0] {
            Some(_) => InputGradient::AddedTo(grads.remove::<B>(&saved.input)),
            None => InputGradient::Unwanted,
        };
        let residual = saved.has_residual.then(|| output_gradient.clone());
        let found = B::backward(&saved.operands, &saved.intermediates, output_gradient, input_gradient);
        let gradients = [found.input, found.scale, found.shift, found.weight, residual];
        register_gradients::<B, PARENTS>(grads, ops.parents.map(|parent| Some(parent?.id)), gradients);
    }
}

/// Registers each gradient that exists with its parent, if that is tracked.
pub fn register_gradients<B: Backend, const N: usize>(
    grads: &mut Gradients,
    parents: [Option<NodeId>; N],
    gradients: [Option<FloatTensor<B>>; N],
) {
    for (parent, gradient) in parents.into_iter().zip(gradients) {
        if let (Some(parent), Some(gradient)) = (parent, gradient) {
            grads.register::<B>(parent, gradient);
        }
    }
}

impl<B: Kernels, C: CheckpointStrategy> FusedLayer for Autodiff<B, C> {
    fn fused_layer(call: Call<Self>) -> (FloatTensor<Self>, FloatTensor<Self>) {
        let (tracked, residual) = call.unpack();
        let norm = tracked.norm.as_ref();
        // The number of parents is fixed, so the input stands in for those that are absent.
        let parents = [
            Some(&tracked.input),
            norm.map(|norm| &norm.scale),
            norm.map(|norm| &norm.shift),
            tracked.weight.as_ref(),
            residual.as_ref(),
        ]
        .map(|parent| parent.unwrap_or(&tracked.input).node());

        let operands = tracked.map(|tensor| tensor.primitive().clone());
        let has_residual = residual.is_some();
        let Forward { values, moments, saved: intermediates } =
            B::forward(&operands, residual.map(|tensor| tensor.into_primitive()));
        let values = match Backward::<B, PARENTS>::prepare::<C>(LayerNode, parents).compute_bound().stateful() {
            OpsKind::Tracked(node) => {
                node.finish(Saved { operands, intermediates, input: tracked.input, has_residual }, values)
            }
            OpsKind::UnTracked(node) => node.finish(values),
        };
        (values, Self::from_inner(moments))
    }
}
