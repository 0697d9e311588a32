//! The definition of a layer in stock Burn operations, which every kernel is tested against.

use burn::tensor::Tensor;
use burn::tensor::activation::leaky_relu;
use burn::tensor::module::{conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};

use crate::{Features, Layer, Moments, NORM_EPSILON, Norm, Operation};

const TO_CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];
const TO_CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

impl Layer {
    /// Runs the layer as a chain of stock operations: slow, in f32, and on any backend.
    pub fn plain(self) -> Features {
        let activated = match self.norm {
            Some(norm) => activate(self.input, norm),
            None => self.input,
        }
        .permute(TO_CHANNELS_FIRST);
        Features::of(match self.operation {
            Operation::Conv { weight, stride, residual, .. } => {
                let options = ConvOptions::new([stride; 2], [weight.dims()[0] / 2; 2], [1; 2], 1);
                let output = conv2d(activated, weight.permute([3, 2, 0, 1]), None, options);
                residual.into_iter().fold(output.permute(TO_CHANNELS_LAST), Tensor::add)
            }
            Operation::Activate { residual, .. } => {
                residual.into_iter().fold(activated.permute(TO_CHANNELS_LAST), Tensor::add)
            }
            Operation::MaxPool => max_pool2d(activated, MaxPoolOptions::new([2, 2])).permute(TO_CHANNELS_LAST),
            Operation::MeanPool => activated.mean_dim(2).mean_dim(3).permute(TO_CHANNELS_LAST),
        })
    }
}

impl Features {
    /// Pairs values that no layer made with their moments.
    pub fn of(values: Tensor<4>) -> Self {
        Self { moments: Moments::Reduced(moments(values.clone().detach())), values }
    }
}

fn activate(input: Tensor<4>, norm: Norm) -> Tensor<4> {
    let moments = if norm.from_batch { moments(input.clone()) } else { norm.moments };
    let [mean, variance] = [0, 1].map(|row| moments.clone().narrow(0, row, 1).unsqueeze::<4>());
    let normalised = (input - mean) / (variance + NORM_EPSILON).sqrt();
    leaky_relu(normalised * norm.scale.unsqueeze() + norm.shift.unsqueeze(), norm.slope.into())
}

fn moments(values: Tensor<4>) -> Tensor<2> {
    let pixels = values.flatten::<2>(0, 2);
    let mean = pixels.clone().mean_dim(0);
    let variance = (pixels - mean.clone()).square().mean_dim(0);
    Tensor::cat(vec![mean, variance], 0)
}
