//! Batch norm and leaky ReLU, forwards and backwards.
//!
//! With z = γ(x − μ)/σ + β and g = ∂L/∂z, over the n pixels of a channel:
//! ∂L/∂β = Σg, ∂L/∂γ = Σg(x − μ)/σ, and ∂L/∂x = (γ/σ)(g − Σg/n − (x − μ)·Σg(x − μ)/(nσ²)).
//! The last two terms come from μ and σ, and vanish when those are constants.

use super::rows::{Grid, Source};
use super::shards::Totals;
use super::vectorised;
use crate::NORM_EPSILON;
use crate::backend::Spec;

/// Mean and biased variance of each channel, from its sum and its sum of squares.
pub fn moments(sums: &[[f64; 2]], grid: Grid) -> Vec<f32> {
    let n = grid.pixels() as f64;
    let means = sums.iter().map(|[sum, _]| sum / n);
    let variances = sums.iter().map(|[sum, squares]| (squares / n - (sum / n).powi(2)).clamp(0.0, f64::INFINITY));
    means.chain(variances).map(|moment| moment as f32).collect()
}

/// z = x·gain + offset. The constants are repeated to the length of a row, which makes every loop
/// flat, whatever the number of channels.
pub struct Activation {
    gain: Vec<f32>,
    offset: Vec<f32>,
    mean: Vec<f32>,
    /// 1/σ, once for each channel.
    inverse_deviation: Vec<f32>,
    spec: Spec,
}

impl Activation {
    pub fn new(scale: &[f32], shift: &[f32], moments: &[f32], spec: Spec, grid: Grid) -> Self {
        let channels = grid.channels;
        assert_eq!([scale.len(), shift.len(), moments.len() / 2], [channels; 3], "the norm's channels");
        let (mean, variance) = moments.split_at(channels);
        let inverse_deviation: Vec<f32> = variance.iter().map(|v| (v + NORM_EPSILON).sqrt().recip()).collect();
        let gain = per_position(grid, |c| scale[c] * inverse_deviation[c]);
        let offset = per_position(grid, |c| shift[c] - mean[c] * gain[c]);
        Self { gain, offset, mean: mean.repeat(grid.width), inverse_deviation, spec }
    }

    pub fn apply(&self, input: &[f32], to: &mut [f32]) {
        vectorised!(_ => activate(input, &self.gain, &self.offset, self.spec.slope, to));
    }

    /// Turns a row of ∂L/∂activation into g, and adds g and g(x − μ) to the sums.
    pub fn pull_back(&self, input: &[f32], gradient: &[f32], to: &mut [f32], sums: &mut [f32], products: &mut [f32]) {
        vectorised!(_ => pull_back(self, input, gradient, to, sums, products));
    }

    /// Returns ∂L/∂γ and ∂L/∂β.
    pub fn parameter_gradients(&self, sums: &[[f64; 2]]) -> (Vec<f32>, Vec<f32>) {
        let channels = sums.iter().zip(&self.inverse_deviation);
        channels.map(|(&[sum, product], inverse)| (product as f32 * inverse, sum as f32)).unzip()
    }

    /// Turns g into ∂L/∂x in place, and adds `earlier`.
    pub fn finish_gradient(&self, input: Source, sums: &[[f64; 2]], earlier: Option<&[f32]>, gradient: &mut [f32]) {
        let grid = input.grid;
        let share = if self.spec.from_batch { 1.0 / grid.pixels() as f64 } else { 0.0 };
        let by_input =
            per_position(grid, |c| -self.gain[c] * self.inverse_deviation[c].powi(2) * (sums[c][1] * share) as f32);
        let constant = per_position(grid, |c| -self.gain[c] * (sums[c][0] * share) as f32 - by_input[c] * self.mean[c]);
        grid.by_images(gradient, |images, gradient| {
            for (row, to) in (images.start * grid.height..).zip(gradient.chunks_exact_mut(grid.row_len())) {
                let earlier = earlier.map(|earlier| &earlier[row * grid.row_len()..]);
                vectorised!(_ => combine([&self.gain, &by_input, &constant], input.raw_row(row), earlier, to));
            }
            Totals::default()
        });
    }
}

fn per_position(grid: Grid, of_channel: impl Fn(usize) -> f32) -> Vec<f32> {
    (0..grid.channels).map(of_channel).collect::<Vec<_>>().repeat(grid.width)
}

#[inline(always)]
fn activate(input: &[f32], gain: &[f32], offset: &[f32], slope: f32, to: &mut [f32]) {
    for (((to, x), gain), offset) in to.iter_mut().zip(input).zip(gain).zip(offset) {
        let z = x * gain + offset;
        *to = if z > 0.0 { z } else { z * slope };
    }
}

#[inline(always)]
fn pull_back(
    norm: &Activation,
    input: &[f32],
    gradient: &[f32],
    to: &mut [f32],
    sums: &mut [f32],
    products: &mut [f32],
) {
    let (len, slope) = (to.len(), norm.spec.slope);
    let (gain, offset, mean) = (&norm.gain[..len], &norm.offset[..len], &norm.mean[..len]);
    let (input, gradient, sums, products) = (&input[..len], &gradient[..len], &mut sums[..len], &mut products[..len]);
    for i in 0..len {
        let g = gradient[i] * if input[i] * gain[i] + offset[i] > 0.0 { 1.0 } else { slope };
        to[i] = g;
        sums[i] += g;
        products[i] += g * (input[i] - mean[i]);
    }
}

#[inline(always)]
fn combine([gain, by_input, constant]: [&[f32]; 3], input: &[f32], earlier: Option<&[f32]>, to: &mut [f32]) {
    let len = to.len();
    let (gain, by_input, constant, input) = (&gain[..len], &by_input[..len], &constant[..len], &input[..len]);
    let earlier = earlier.map(|earlier| &earlier[..len]);
    for i in 0..len {
        let own = to[i] * gain[i] + (input[i] * by_input[i] + constant[i]);
        to[i] = earlier.map_or(own, |earlier| own + earlier[i]);
    }
}
