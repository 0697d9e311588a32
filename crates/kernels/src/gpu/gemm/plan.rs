//! Selects a product's engine and tile sizes by rule, so that nothing is tuned at run time.

use burn::backend::DType;
use cubecl::features::MmaConfig;
use cubecl::prelude::*;

use super::operand::TileShape;
use super::{Form, OutputActivation};
use crate::gpu::tensor::{CUBE_SIZE, get_element_type, get_multiprocessor_count, select_vector_size};

/// Units in one of Hopper's warpgroups, and the rows of its instruction.
pub const WARPGROUP_SIZE: usize = 128;
pub const WARPGROUP_ROWS: usize = 64;
/// The most rows that a unit keeps in registers during the epilogue.
pub const MAX_EPILOGUE_ROWS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// Fused multiply-adds in f32. It uses no subgroup operation, and so runs on every device.
    Scalar,
    /// Cooperative matrices.
    Cooperative,
    /// Hopper's asynchronous warpgroup instructions.
    Warpgroup,
}

/// Everything that a product's kernel is compiled for, except its element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    pub engine: Engine,
    pub form: Form,
    pub activation: OutputActivation,
    pub is_bf16: bool,
    pub tile_m: usize,
    pub tile_n: usize,
    pub tile_k: usize,
    pub unit_count: usize,
    /// The vector sizes of the left operand, the right operand and the output.
    pub vector_sizes: [usize; 3],
    /// Cooperative: the side of a matrix, the contraction length of one instruction, and the planes along m and n.
    pub fragment_size: usize,
    pub fragment_k: usize,
    pub planes_m: usize,
    pub planes_n: usize,
}

/// What a plan depends on.
pub struct Problem {
    pub form: Form,
    pub activation: OutputActivation,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// Lengths that a vector of the left operand, the right operand and the output must divide.
    pub alignments: [usize; 3],
    /// Of the left and right operand. The product is computed in the latter.
    pub dtypes: [DType; 2],
}

/// Whether products in `dtype` run on tensor cores.
pub fn has_tensor_cores(client: &Client, dtype: DType) -> bool {
    find_fragment(client, dtype).is_some()
}

fn find_fragment(client: &Client, dtype: DType) -> Option<&MmaConfig> {
    let hardware = &client.properties().hardware;
    // Where the driver chooses each kernel's subgroup size, the number of planes in a cube is unknown.
    if dtype == DType::F32 || hardware.plane_size_min != hardware.plane_size_max {
        return None;
    }
    let types = [dtype, dtype, DType::F32].map(get_element_type);
    let is_usable = |config: &&MmaConfig| {
        [config.a_type, config.b_type, config.cd_type] == types && config.m == config.n && matches!(config.m, 8 | 16)
    };
    client.features().matmul.cmma.iter().filter(is_usable).max_by_key(|config| (config.m, config.k))
}

fn fit_tile(size: usize, min: usize, max: usize) -> usize {
    size.next_power_of_two().clamp(min, max)
}

impl Plan {
    pub fn select(client: &Client, problem: &Problem) -> Self {
        let &Problem { form, activation, m, n, k, alignments, dtypes: [lhs_dtype, dtype] } = problem;
        let vector_sizes =
            [0, 1, 2].map(|i| select_vector_size(client, alignments[i], [lhs_dtype, dtype, DType::F32][i]));
        let output_size = vector_sizes[2];
        let tile_n = fit_tile(n, 16, 16 * output_size);
        let row_stride = CUBE_SIZE * output_size / tile_n;
        // A small product is bound by the latency of its main loop: it gets more cubes and fewer iterations.
        let is_small = m * n * k < 1 << 25 && row_stride <= 32;
        let (rows_per_unit, tile_k) = if is_small { (1, 64) } else { ((128 / row_stride).min(MAX_EPILOGUE_ROWS), 16) };
        let scalar = Self {
            engine: Engine::Scalar,
            form,
            activation,
            is_bf16: dtype == DType::BF16,
            tile_m: rows_per_unit * row_stride,
            tile_n,
            tile_k,
            unit_count: CUBE_SIZE,
            vector_sizes: [1, 1, output_size],
            fragment_size: 0,
            fragment_k: 0,
            planes_m: 0,
            planes_n: 0,
        };
        let Some(fragment) = find_fragment(client, dtype).filter(|_| output_size == 4) else { return scalar };
        // Elsewhere m grows with the batch, which must not select another kernel.
        let m = if form == Form::WeightGradient { m } else { usize::MAX / 2 };
        let is_hopper = client.properties().identity.fingerprint == "ptx_sm90";
        if is_hopper && vector_sizes[..2] == [8, 8] && lhs_dtype == dtype {
            let (tile_m, tile_n) = (fit_tile(m, WARPGROUP_ROWS, 128), fit_tile(n, 32, 128));
            let unit_count = tile_m / WARPGROUP_ROWS * WARPGROUP_SIZE;
            return Self { engine: Engine::Warpgroup, tile_m, tile_n, tile_k: 64, unit_count, vector_sizes, ..scalar };
        }
        let (fragment_size, fragment_k) = (fragment.m as usize, fragment.k as usize);
        let plane_size = client.properties().hardware.plane_size_max as usize;
        // Narrow planes have too few units for a large tile's loads.
        let max_tile = fragment_size * if plane_size >= 32 { 8 } else { 4 };
        let [tile_m, tile_n] = [m, n].map(|size| fit_tile(size, 2 * fragment_size, max_tile));
        let planes_n = if tile_n > 2 * fragment_size { 2 } else { 1 };
        let planes_m = (4 / planes_n).min(tile_m / fragment_size);
        Self {
            engine: Engine::Cooperative,
            tile_m,
            tile_n,
            tile_k: fragment_k.max(2 * fragment_size),
            unit_count: planes_m * planes_n * plane_size,
            vector_sizes,
            fragment_size,
            fragment_k,
            planes_m,
            planes_n,
            ..scalar
        }
    }

    /// Returns the number of units along a tile's columns in the epilogue.
    pub fn get_cube_width(self) -> usize {
        self.tile_n / self.vector_sizes[2]
    }

    /// Returns the distance between a unit's rows in the epilogue.
    pub fn get_row_stride(self) -> usize {
        self.unit_count / self.get_cube_width()
    }

    pub fn has_norm_gradient(self) -> bool {
        matches!(self.form, Form::InputGradient | Form::StridedInputGradient)
    }

    pub fn get_lhs_tile(self) -> TileShape {
        TileShape::new(self.tile_m, self.tile_k, self.form != Form::WeightGradient)
    }

    pub fn get_rhs_tile(self) -> TileShape {
        TileShape::new(self.tile_n, self.tile_k, self.has_norm_gradient())
    }

    /// Returns into how many parts to split a contraction of length `k`, to keep all multiprocessors busy.
    pub fn select_split_count(self, client: &Client, [m, n, k]: [usize; 3]) -> usize {
        /// The cost of a cube's prologue, epilogue and partial result, in iterations of the main loop.
        const OVERHEAD: usize = 12;
        let tile_count = m.div_ceil(self.tile_m) * n.div_ceil(self.tile_n);
        let resident_cubes = (128 * 128 * 2 / (self.tile_m * self.tile_n)).clamp(1, 3);
        let (slot_count, iteration_count) =
            (resident_cubes * get_multiprocessor_count(client), k.div_ceil(self.tile_k));
        let estimate_cost = |split_count: usize| {
            let reduction = if split_count > 1 { OVERHEAD } else { 0 };
            (tile_count * split_count).div_ceil(slot_count) * (iteration_count.div_ceil(split_count) + OVERHEAD)
                + reduction
        };
        (1..=slot_count).min_by_key(|&split_count| estimate_cost(split_count)).unwrap_or(1)
    }
}
