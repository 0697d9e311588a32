//! Softmax, cross-entropy and the selection of accepted rows. Batches are small, so one unit takes a row.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::FloatTensor;
use burn::backend::{Autodiff, Backend, Cube, DType, Dispatch, TensorMetadata, backend_extension};
use burn::tensor::Tensor;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::tensor::{CUBE_SIZE, allocate, bind, get_cube_dim, get_element_type, get_elementwise_grid, int_to_cube};
use crate::CrossEntropy;

pub fn compute_softmax(logits: &CubeTensor) -> CubeTensor {
    let ([row_count, class_count], output) = (logits.shape().dims(), allocate(logits, logits.shape(), DType::F32));
    let grid = get_elementwise_grid(&logits.client, row_count);
    softmax::launch(&logits.client, grid, get_cube_dim(), bind(logits), bind(&output), row_count, class_count);
    output
}

/// Returns the largest logit of a row, and log Σ exp(logit − largest).
#[cube]
fn compute_log_normalizer(logits: &[f32], start: usize, end: usize) -> (f32, f32) {
    let mut maximum = logits[start];
    for index in start..end {
        maximum = f32::max(maximum, logits[index]);
    }
    let mut sum = 0.0f32;
    for index in start..end {
        sum += (logits[index] - maximum).exp();
    }
    (maximum, sum.ln())
}

#[cube(launch)]
fn softmax(logits: &[f32], output: &mut [f32], row_count: usize, class_count: usize) {
    if ABSOLUTE_POS < row_count {
        let start = ABSOLUTE_POS * class_count;
        let (maximum, log_sum) = compute_log_normalizer(logits, start, start + class_count);
        for index in start..start + class_count {
            output[index] = (logits[index] - maximum - log_sum).exp();
        }
    }
}

pub fn compute_cross_entropy(loss: CrossEntropy) -> Tensor<2> {
    let targets = Targets { classes: int_to_cube(&loss.classes), smoothing: loss.smoothing as f32 };
    Tensor::from_dispatch(Dispatch::compute_gpu_cross_entropy(loss.logits.into_dispatch(), targets))
}

pub struct Targets {
    classes: CubeTensor,
    smoothing: f32,
}

impl Targets {
    /// Returns each row's loss, and its derivative with respect to the row's logits.
    fn evaluate(&self, logits: &CubeTensor) -> (CubeTensor, CubeTensor) {
        let dims @ [row_count, class_count] = logits.shape().dims();
        let [losses, derivatives] = [[row_count, 1], dims].map(|dims| allocate(logits, dims, DType::F32));
        cross_entropy::launch(
            &logits.client,
            get_elementwise_grid(&logits.client, row_count),
            get_cube_dim(),
            bind(logits),
            bind(&self.classes),
            bind(&losses),
            bind(&derivatives),
            row_count,
            class_count,
            self.smoothing,
            get_element_type(self.classes.dtype),
        );
        (losses, derivatives)
    }
}

#[cube(launch)]
fn cross_entropy<C: Int>(
    logits: &[f32],
    classes: &[C],
    losses: &mut [f32],
    derivatives: &mut [f32],
    row_count: usize,
    class_count: usize,
    smoothing: f32,
    #[define(C)] _class_type: ElemType,
) {
    if ABSOLUTE_POS < row_count {
        let start = ABSOLUTE_POS * class_count;
        let (maximum, log_sum) = compute_log_normalizer(logits, start, start + class_count);
        let target_index = start + usize::cast_from(classes[ABSOLUTE_POS]);
        let mut loss = 0.0f32;
        for index in start..start + class_count {
            let target = smoothing / class_count as f32 + select(index == target_index, 1.0 - smoothing, 0.0);
            let log_p = logits[index] - maximum - log_sum;
            loss -= target * log_p;
            derivatives[index] = log_p.exp() - target;
        }
        losses[ABSOLUTE_POS] = loss;
    }
}

#[backend_extension(Autodiff, Cube)]
trait GpuCrossEntropy: Backend {
    fn compute_gpu_cross_entropy(logits: FloatTensor<Self>, targets: Targets) -> FloatTensor<Self>;
}

impl GpuCrossEntropy for Cube {
    fn compute_gpu_cross_entropy(logits: CubeTensor, targets: Targets) -> CubeTensor {
        targets.evaluate(&logits).0
    }
}

impl<C: CheckpointStrategy> GpuCrossEntropy for Autodiff<Cube, C> {
    fn compute_gpu_cross_entropy(logits: FloatTensor<Self>, targets: Targets) -> FloatTensor<Self> {
        let (losses, derivatives) = targets.evaluate(logits.primitive());
        match CrossEntropyNode.prepare::<C>([logits.node()]).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish(derivatives, losses),
            OpsKind::UnTracked(node) => node.finish(losses),
        }
    }
}

#[derive(Debug)]
struct CrossEntropyNode;

impl Backward<Cube, 1> for CrossEntropyNode {
    /// The derivatives.
    type State = CubeTensor;

    fn backward(self, ops: Ops<CubeTensor, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let gradient = Cube::float_mul(ops.state, grads.consume::<Cube>(&ops.node));
        crate::autodiff::register_gradients::<Cube, 1>(
            grads,
            ops.parents.map(|parent| Some(parent?.id)),
            [Some(gradient)],
        );
    }
}

/// Returns the indices of the positive values followed by the others, both in order, and the count of the former.
pub fn partition_positive(values: &CubeTensor) -> (CubeTensor, CubeTensor) {
    let length = values.shape().num_elements();
    let [indices, count] = [length, 1].map(|length| allocate(values, [length], DType::I32));
    let grid = CubeCount::new_single();
    partition::launch(&values.client, grid, get_cube_dim(), bind(values), bind(&indices), bind(&count), length);
    (indices, count)
}

#[cube(launch)]
fn partition(values: &[f32], indices: &mut [i32], count: &mut [i32], length: usize) {
    let (unit, chunk_length) = (UNIT_POS as usize, length.div_ceil(CUBE_SIZE));
    let (start, end) = (unit * chunk_length, usize::min((unit + 1) * chunk_length, length));
    let mut own_count = 0usize;
    for index in start..end {
        own_count += select(values[index] > 0.0, 1usize, 0usize);
    }
    let mut counts = Shared::<[usize]>::new_slice(CUBE_SIZE);
    counts[unit] = own_count;
    sync_cube();
    let mut preceding = 0usize;
    let mut total = 0usize;
    for other in 0..CUBE_SIZE {
        preceding += select(other < unit, counts[other], 0usize);
        total += counts[other];
    }
    for index in start..end {
        let is_positive = values[index] > 0.0;
        indices[select(is_positive, preceding, total + index - preceding)] = index as i32;
        preceding += select(is_positive, 1usize, 0usize);
    }
    if unit == 0 {
        count[0] = total as i32;
    }
}
