//! Batch norm and leaky ReLU: their per-channel constants, and the reductions that produce them.
//!
//! With x̂ = (x − μ)/σ, z = γx̂ + β and g = ∂L/∂z, over the n pixels of a channel:
//! ∂L/∂β = Σg, ∂L/∂γ = Σgx̂, and ∂L/∂x = (γ/σ)(g − (∂L/∂β + x̂·∂L/∂γ)/n).

use burn::backend::{DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::reduce::{Columns, Floats, GradientBuffer, SumPair, Tiling};
use super::tensor::{ImageCount, allocate, bind, bind_image_count, bind_optional, get_cube_dim};
use crate::NORM_EPSILON;
use crate::backend::NormOperands;

#[derive(CubeLaunch, CubeType)]
pub struct NormBuffers<N: Size> {
    scale: Box<[Vector<f32, N>]>,
    shift: Box<[Vector<f32, N>]>,
    moments: Box<[Vector<f32, N>]>,
    slope: f32,
    pub is_present: u32,
}

/// A norm and the negative slope of its activation.
pub type NormWithSlope<'a> = (&'a NormOperands<CubeTensor>, f32);

pub fn bind_norm<N: Size>(norm: Option<NormWithSlope>, placeholder: &CubeTensor) -> NormBuffersLaunch<N> {
    let (operands, slope) = norm.unzip();
    NormBuffersLaunch::new(
        bind_optional(operands.map(|norm| &norm.scale), placeholder),
        bind_optional(operands.map(|norm| &norm.shift), placeholder),
        bind_optional(operands.map(|norm| &norm.moments), placeholder),
        slope.unwrap_or(1.0),
        norm.is_some().into(),
    )
}

/// The constants of one vector of channels. Without a norm they give the identity.
#[derive(CubeType)]
pub struct Activation<N: Size> {
    mean: Floats<N>,
    inverse_std: Floats<N>,
    scale: Floats<N>,
    shift: Floats<N>,
    slope: f32,
}

#[cube]
impl<N: Size> Activation<N> {
    pub fn load(norm: &NormBuffers<N>, vector: usize, vector_count: usize) -> Self {
        let mut mean = Vector::new(0.0f32);
        let mut inverse_std = Vector::new(1.0f32);
        let mut scale = Vector::new(1.0f32);
        let mut shift = Vector::new(0.0f32);
        if norm.is_present != 0 {
            mean = norm.moments[vector];
            inverse_std = (norm.moments[vector_count + vector] + Vector::new(NORM_EPSILON)).inverse_sqrt();
            scale = norm.scale[vector];
            shift = norm.shift[vector];
        }
        Activation::<N> { mean, inverse_std, scale, shift, slope: norm.slope }
    }

    pub fn normalize(&self, x: Floats<N>) -> Floats<N> {
        (x - self.mean) * self.inverse_std
    }

    /// Returns γ/σ.
    pub fn get_gain(&self) -> Floats<N> {
        self.scale * self.inverse_std
    }

    /// Returns the activation's derivative at input `x`.
    pub fn compute_derivative(&self, x: Floats<N>) -> Floats<N> {
        let z = self.normalize(x) * self.scale + self.shift;
        select_many(z.greater_than(&Vector::new(0.0f32)), Vector::new(1.0f32), Vector::new(self.slope))
    }

    pub fn apply(&self, x: Floats<N>) -> Floats<N> {
        (self.normalize(x) * self.scale + self.shift) * self.compute_derivative(x)
    }

    /// Adds one pixel's terms of ∂L/∂γ and ∂L/∂β, given the gradient of its activation.
    pub fn add_parameter_gradients(&self, sums: &mut SumPair<N>, x: Floats<N>, gradient: Floats<N>) {
        let g = gradient * self.compute_derivative(x);
        sums.add(g * self.normalize(x), g);
    }
}

/// Reduces partial sums of values and squares to the mean and biased variance, `[2, channels]`.
/// Moves the running statistics towards them by the given momentum, in place.
pub fn reduce_moments(
    partial_sums: &CubeTensor,
    [image_count, image_area]: [usize; 2],
    active_images: Option<&CubeTensor>,
    running: Option<(&CubeTensor, f32)>,
) -> CubeTensor {
    let (tiling, [partial_count, channel_count]) = get_total_tiling(partial_sums);
    let (moments, (running, momentum)) = (allocate(partial_sums, [2, channel_count], DType::F32), running.unzip());
    finalize_moments::launch(
        &partial_sums.client,
        tiling.get_grid(),
        get_cube_dim(),
        tiling.vector_size,
        bind(partial_sums),
        bind(&moments),
        bind_optional(running, &moments),
        tiling.bind(),
        bind_image_count(image_count, active_images, partial_sums),
        partial_count,
        image_area,
        momentum.unwrap_or(0.0),
    );
    moments
}

fn get_total_tiling(partial_sums: &CubeTensor) -> (Tiling, [usize; 2]) {
    let [partial_count, width] = partial_sums.shape().dims();
    let dims = [partial_count, width / 2];
    (Tiling::for_reduction(&partial_sums.client, dims), dims)
}

#[cube(launch)]
fn finalize_moments<N: Size>(
    partial_sums: &[Vector<f32, N>],
    moments: &mut [Vector<f32, N>],
    running: &mut [Vector<f32, N>],
    columns: Columns,
    images: ImageCount,
    partial_count: usize,
    image_area: usize,
    momentum: f32,
) {
    let sums = SumPair::<N>::load_total(partial_sums, partial_count, &columns);
    let mean_index = columns.get_vector();
    if columns.get_first_row() == 0 && mean_index < columns.vector_count {
        let variance_index = columns.vector_count + mean_index;
        let pixel_count = f32::max((images.load() * image_area) as f32, 1.0);
        let mean = sums.first / Vector::new(pixel_count);
        let variance = (sums.second / Vector::new(pixel_count) - mean * mean).abs();
        moments[mean_index] = mean;
        moments[variance_index] = variance;
        if momentum > 0.0 {
            let unbiased = variance * Vector::new(pixel_count / f32::max(pixel_count - 1.0, 1.0));
            let (old_mean, old_variance) = (running[mean_index], running[variance_index]);
            running[mean_index] = (mean - old_mean) * Vector::new(momentum) + old_mean;
            running[variance_index] = (unbiased - old_variance) * Vector::new(momentum) + old_variance;
        }
    }
}

/// Reduces partial sums to ∂L/∂γ and ∂L/∂β, times `factor`. Stores them, and returns them as `[2, channels]`.
pub fn reduce_parameter_gradients(
    partial_sums: &CubeTensor,
    factor: f32,
    [scale, shift]: &[GradientBuffer; 2],
) -> CubeTensor {
    let (tiling, [partial_count, channel_count]) = get_total_tiling(partial_sums);
    let totals = allocate(partial_sums, [2, channel_count], DType::F32);
    assert_eq!(scale.accumulates, shift.accumulates, "scale and shift must both have gradient buffers, or neither");
    finalize_parameter_gradients::launch(
        &partial_sums.client,
        tiling.get_grid(),
        get_cube_dim(),
        tiling.vector_size,
        bind(partial_sums),
        bind(&totals),
        bind(&scale.tensor),
        bind(&shift.tensor),
        tiling.bind(),
        partial_count,
        factor,
        scale.accumulates.into(),
    );
    totals
}

#[cube(launch)]
fn finalize_parameter_gradients<N: Size>(
    partial_sums: &[Vector<f32, N>],
    totals: &mut [Vector<f32, N>],
    scale_gradient: &mut [Vector<f32, N>],
    shift_gradient: &mut [Vector<f32, N>],
    columns: Columns,
    partial_count: usize,
    factor: f32,
    accumulates: u32,
) {
    let mut sums = SumPair::<N>::load_total(partial_sums, partial_count, &columns);
    let vector = columns.get_vector();
    if columns.get_first_row() == 0 && vector < columns.vector_count {
        sums.first *= Vector::new(factor);
        sums.second *= Vector::new(factor);
        totals[vector] = sums.first;
        totals[columns.vector_count + vector] = sums.second;
        if accumulates != 0 {
            sums.add(scale_gradient[vector], shift_gradient[vector]);
        }
        scale_gradient[vector] = sums.first;
        shift_gradient[vector] = sums.second;
    }
}
