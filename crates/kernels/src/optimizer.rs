//! The optimizer step: its definition for one parameter, and the interface of a GPU's step for all at once.

use burn::tensor::Tensor;

use crate::update::{Sgd, Trained, moving_average};

/// Keeps a division finite when a gradient is all zeros.
pub(crate) const NORM_FLOOR: f64 = 1e-12;
pub(crate) const NEWTON_SCHULZ_ITERATIONS: usize = 3;
/// a, b and c of X ← aX + X(bG + cG²), where G = XᵀX.
pub(crate) const NEWTON_SCHULZ_COEFFICIENTS: [f64; 3] = [3.4445, -4.7750, 2.0315];

/// How one parameter is updated.
#[derive(Clone, Copy, Debug)]
pub enum UpdateRule {
    /// Nesterov SGD without dampening.
    Sgd {
        /// Whether [`Hyperparameters::weight_decay`] applies.
        decays: bool,
    },
    /// Muon (Jordan et al., 2024): steps along the nearest orthogonal matrix to the momentum. The weight keeps its
    /// norm, which replaces weight decay.
    Muon {
        /// The columns of the weight as a matrix.
        column_count: usize,
    },
}

/// The optimizer's constants.
#[derive(Clone, Copy, Debug)]
pub struct Hyperparameters {
    /// SGD's peak learning rate.
    pub learning_rate: f64,
    /// Muon's peak step, as a fraction of the weight's norm.
    pub muon_learning_rate: f64,
    /// Nesterov momentum.
    pub momentum: f64,
    /// SGD's coupled weight decay.
    pub weight_decay: f64,
}

/// The values that change with each step.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Multiplies the peak learning rates.
    pub lr_factor: f64,
    /// The decay of the weights' exponential moving average.
    pub ema_decay: f64,
}

impl UpdateRule {
    /// Updates one parameter and its moving average.
    pub fn apply(
        self,
        mut state: Trained,
        gradient: Tensor<1>,
        constants: Hyperparameters,
        schedule: Schedule,
    ) -> Trained {
        match self {
            Self::Sgd { decays } => Sgd {
                rate: (schedule.lr_factor * constants.learning_rate) as f32,
                momentum: constants.momentum as f32,
                weight_decay: if decays { constants.weight_decay as f32 } else { 0.0 },
                average_share: (1.0 - schedule.ema_decay) as f32,
            }
            .fused(state, gradient),
            Self::Muon { column_count } => {
                state.velocity = state.velocity * constants.momentum + gradient.clone();
                let nesterov = state.velocity.clone() * constants.momentum + gradient;
                let direction = orthogonalize(l2_normalize(nesterov).reshape([-1, column_count as i32]));
                let (norm, rate) =
                    (state.weight.clone().square().sum().sqrt(), schedule.lr_factor * constants.muon_learning_rate);
                state.weight =
                    l2_normalize(l2_normalize(direction.flatten(0, 1)) * (norm.clone() * -rate) + state.weight) * norm;
                moving_average(&mut state.average, state.weight.clone(), schedule.ema_decay);
                state
            }
        }
    }
}

fn l2_normalize(vector: Tensor<1>) -> Tensor<1> {
    let inverse_norm = (vector.clone().square().sum().sqrt() + NORM_FLOOR).recip();
    vector * inverse_norm
}

/// Pushes the singular values, at most 1, towards 1 with Muon's quintic Newton–Schulz iteration.
fn orthogonalize(matrix: Tensor<2>) -> Tensor<2> {
    let [a, b, c] = NEWTON_SCHULZ_COEFFICIENTS;
    // The result is the same for the transpose, whose Gram matrix is then smaller.
    let [rows, columns] = matrix.dims();
    if rows < columns {
        return orthogonalize(matrix.transpose()).transpose();
    }
    (0..NEWTON_SCHULZ_ITERATIONS).fold(matrix, |x, _| {
        let gram = x.clone().transpose().matmul(x.clone());
        x.clone().matmul(gram.clone().matmul(gram.clone()) * c + gram * b) + x * a
    })
}

/// The buffers that a [`ParameterStore`] keeps beside a parameter, for fused layers to use.
#[derive(Clone, Debug, Default)]
pub struct ParameterBuffers {
    /// The parameter in 16 bits.
    pub half: Option<Tensor<1>>,
    /// A layer adds the parameter's gradient to this, and reports none to autodiff.
    pub gradient: Option<Tensor<1>>,
}

impl ParameterBuffers {
    /// Makes a parameter with a gradient buffer a new leaf, since autodiff expects a gradient for every other node.
    pub(crate) fn isolate<const D: usize>(&self, parameter: Tensor<D>) -> Tensor<D> {
        if self.gradient.is_some() && parameter.is_autodiff() { parameter.detach().require_grad() } else { parameter }
    }
}

/// One parameter's views of a [`ParameterStore`]. Each step changes them in place.
pub struct ParameterViews {
    /// The weight, its velocity and its moving average.
    pub state: Trained,
    /// Of the weight.
    pub buffers: ParameterBuffers,
    /// Of the moving average.
    pub average_buffers: ParameterBuffers,
}

/// All parameters of a network in fixed GPU buffers, which a constant number of launches updates.
pub trait ParameterStore: Send {
    /// Returns each parameter's views.
    fn create_views(&self) -> Vec<ParameterViews>;

    /// Uploads the schedule for the next step. It cannot be captured in a graph.
    fn set_schedule(&self, schedule: Schedule);

    /// Updates the parameters from the gradient buffers, and clears those.
    fn step(&self);
}
