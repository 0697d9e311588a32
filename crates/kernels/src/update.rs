//! Updates of weights and running means, each in one pass over memory.

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, backend_extension};
use burn::tensor::Tensor;

use crate::device::{has_kernels, is_cpu};

/// Nesterov SGD without dampening, and then a step of the weight's moving average.
#[derive(Clone, Copy, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub rate: f32,
    /// The share of the velocity that is kept.
    pub momentum: f32,
    /// The share of the weight that is added to its gradient.
    pub weight_decay: f32,
    /// The new weight's share in the average.
    pub average_share: f32,
}

/// What training keeps for one parameter.
#[derive(Clone, Debug)]
pub struct Trained {
    /// Its values.
    pub weight: Tensor<1>,
    /// The running sum of their gradients.
    pub velocity: Tensor<1>,
    /// Their moving average.
    pub average: Tensor<1>,
}

/// Moves a running mean by `share` of the way to a new value, whose second half is first multiplied by `gain`.
#[derive(Clone, Copy, Debug)]
pub struct Blend {
    pub share: f32,
    pub gain: f32,
}

#[backend_extension(Flex)]
pub trait FusedSgd: Backend {
    /// Returns the weight, the velocity and the average.
    fn sgd(
        weight: FloatTensor<Self>,
        velocity: FloatTensor<Self>,
        average: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        rule: Sgd,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Flex, Cube: cfg(feature = "gpu"))]
pub trait FusedBlend: Backend {
    fn blend(running: FloatTensor<Self>, new: FloatTensor<Self>, blend: Blend) -> FloatTensor<Self>;
}

impl Sgd {
    /// Takes the step, in one pass on the CPU. A GPU has [`crate::ParameterStore`] instead.
    pub fn fused(self, state: Trained, gradient: Tensor<1>) -> Trained {
        if !is_cpu(&gradient.device()) {
            return self.plain(state, gradient);
        }
        let [weight, velocity, average, gradient] =
            [state.weight, state.velocity, state.average, gradient].map(Tensor::into_dispatch);
        let stepped = Dispatch::sgd(weight, velocity, average, gradient, self);
        let [weight, velocity, average] = <[_; 3]>::from(stepped).map(Tensor::from_dispatch);
        Trained { weight, velocity, average }
    }

    /// The definition of the step, in stock operations.
    pub fn plain(self, state: Trained, gradient: Tensor<1>) -> Trained {
        let gradient = state.weight.clone() * self.weight_decay + gradient;
        let velocity = state.velocity * self.momentum + gradient.clone();
        let weight = state.weight - (velocity.clone() * self.momentum + gradient) * self.rate;
        let average = Blend { share: self.average_share, gain: 1.0 }.plain(state.average, weight.clone());
        Trained { weight, velocity, average }
    }
}

impl Blend {
    fn apply<const D: usize>(self, running: &mut Tensor<D>, new: Tensor<D>) {
        assert_eq!(running.dims(), new.dims());
        *running = if has_kernels(&new.device()) {
            Tensor::from_dispatch(Dispatch::blend(running.clone().into_dispatch(), new.into_dispatch(), self))
        } else {
            self.plain(running.clone(), new)
        };
    }

    pub fn plain<const D: usize>(self, running: Tensor<D>, mut new: Tensor<D>) -> Tensor<D> {
        if self.gain != 1.0 {
            let [first, second] = [0, 1].map(|half| new.clone().narrow(0, half, 1));
            new = Tensor::cat(vec![first, second * self.gain], 0);
        }
        (new - running.clone()) * self.share + running
    }
}

/// average ← decay · average + (1 − decay) · value. Neither may carry gradients.
pub fn moving_average<const D: usize>(average: &mut Tensor<D>, value: Tensor<D>, decay: f64) {
    Blend { share: (1.0 - decay) as f32, gain: 1.0 }.apply(average, value);
}

/// Moves batch norm's running mean and variance, `[2, channels]`, towards those of a batch of so many pixels.
/// The running variance is the unbiased one, as in PyTorch.
pub fn track_moments(running: &mut Tensor<2>, batch: Tensor<2>, pixels: usize, momentum: f32) {
    Blend { share: momentum, gain: pixels as f32 / (pixels as f32 - 1.0).max(1.0) }.apply(running, batch);
}
