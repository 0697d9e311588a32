//! The update of a running mean.

use burn::backend::{Cube, DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::tensor::{allocate, bind, get_cube_dim, get_elementwise_grid};
use crate::update::{Blend, FusedBlend};

impl FusedBlend for Cube {
    fn blend(running: CubeTensor, new: CubeTensor, Blend { share, gain }: Blend) -> CubeTensor {
        let (length, output) = (running.shape().num_elements(), allocate(&running, running.shape(), DType::F32));
        let grid = get_elementwise_grid(&running.client, length);
        blend::launch(
            &running.client,
            grid,
            get_cube_dim(),
            bind(&running),
            bind(&new),
            bind(&output),
            length,
            share,
            gain,
        );
        output
    }
}

#[cube(launch)]
fn blend(running: &[f32], new: &[f32], output: &mut [f32], length: usize, fraction: f32, gain: f32) {
    let index = ABSOLUTE_POS;
    if index < length {
        output[index] =
            (new[index] * select(index < length / 2, 1.0, gain) - running[index]) * fraction + running[index];
    }
}
