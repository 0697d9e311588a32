//! Operations on each row of a matrix.

use burn::tensor::activation::softmax;
use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor};

/// Scales each row to sum to 1.
pub fn normalised(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / rows.sum_dim(1)
}

/// Scales each row to length 1. Zeros stay zeros.
pub fn unit(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / (rows.square().sum_dim(1) + 1e-12).sqrt()
}

/// Probabilities to the power 1/T, scaled to sum to 1.
pub fn sharpened(probabilities: Tensor<2>, temperature: f64) -> Tensor<2> {
    softmax(probabilities.clamp_min(1e-30).log() / temperature, 1)
}

/// aᵢ·bⱼ / T.
pub fn similarities(a: Tensor<2>, b: Tensor<2>, temperature: f64) -> Tensor<2> {
    (a / temperature).matmul(b.transpose())
}

/// Takes classes, `[rows, 1]`, to `[rows, count]`.
pub fn one_hot(classes: Tensor<2, Int>, count: usize) -> Tensor<2> {
    // Comparing with a range would upload one, which a replayed step cannot do.
    let ([rows, _], device) = (classes.dims(), classes.device());
    Tensor::zeros([rows, count], &device).scatter(1, classes, Tensor::ones([rows, 1], &device), IndexingUpdateOp::Add)
}

/// Puts places on a device.
pub fn indices(places: impl IntoIterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(&*Vec::from_iter(places.into_iter().map(|place| place as i32)), device)
}
