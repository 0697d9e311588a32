//! How units cover a row-major matrix, and how they sum its columns.
//!
//! Each unit keeps one vector of columns and strides over the rows. It therefore loads per-channel constants once,
//! adjacent units access adjacent memory, and sums need no atomics, which makes them deterministic.

use burn::backend::{DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::tensor::{CUBE_SIZE, allocate, bind, get_cube_dim, get_multiprocessor_count, select_vector_size};

pub type Floats<N> = Vector<f32, N>;

/// Returns the maximum number of cubes along the rows. Each writes one row of partial sums.
pub fn get_max_partial_count(client: &Client) -> usize {
    8 * get_multiprocessor_count(client)
}

/// The launch geometry for a matrix.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub vector_size: usize,
    vector_count: usize,
    /// Units of a cube along the columns: a power of two.
    cube_width: usize,
    /// Cubes along the rows.
    pub partial_count: usize,
}

impl Tiling {
    /// For an element-wise pass over elements of at most the size of `dtype`.
    pub fn for_elementwise(client: &Client, [row_count, column_count]: [usize; 2], dtype: DType) -> Self {
        let vector_size = select_vector_size(client, column_count, dtype);
        let vector_count = column_count / vector_size;
        let cube_width = vector_count.next_power_of_two().min(CUBE_SIZE);
        let partial_count = row_count.div_ceil(CUBE_SIZE / cube_width).min(get_max_partial_count(client));
        Self { vector_size, vector_count, cube_width, partial_count }
    }

    /// For an f32 reduction in which one cube covers all rows of its columns.
    pub fn for_reduction(client: &Client, [row_count, column_count]: [usize; 2]) -> Self {
        let vector_size = select_vector_size(client, column_count, DType::F32);
        let cube_height = row_count.div_ceil(4).next_power_of_two().min(CUBE_SIZE / 2);
        let (vector_count, cube_width) = (column_count / vector_size, CUBE_SIZE / cube_height);
        Self { vector_size, vector_count, cube_width, partial_count: 1 }
    }

    pub fn get_grid(self) -> CubeCount {
        // A reduction can have more cubes along the columns than one axis of a grid allows.
        let cube_count = self.vector_count.div_ceil(self.cube_width);
        let depth = cube_count.div_ceil(u16::MAX.into());
        CubeCount::Static(cube_count.div_ceil(depth) as u32, self.partial_count as u32, depth as u32)
    }

    pub fn bind(self) -> ColumnsLaunch {
        ColumnsLaunch::new(self.vector_count, self.cube_width)
    }

    /// Allocates `[partials, 2 · columns]`.
    pub fn allocate_partial_sums(self, like: &CubeTensor) -> CubeTensor {
        allocate(like, [self.partial_count, 2 * self.vector_count * self.vector_size], DType::F32)
    }
}

/// A [`Tiling`] inside a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Columns {
    pub vector_count: usize,
    pub cube_width: usize,
}

#[cube]
impl Columns {
    /// Returns this unit's vector of columns, which may lie past the last.
    pub fn get_vector(&self) -> usize {
        (CUBE_POS_Z * CUBE_COUNT_X + CUBE_POS_X) as usize * self.cube_width + UNIT_POS as usize % self.cube_width
    }

    pub fn get_first_row(&self) -> usize {
        (CUBE_POS_Y as usize * CUBE_SIZE + UNIT_POS as usize) / self.cube_width
    }

    pub fn get_row_stride(&self) -> usize {
        CUBE_COUNT_Y as usize * CUBE_SIZE / self.cube_width
    }
}

/// Sums `value` over the units that are congruent modulo `width`, and returns the sum to all of them.
/// `width` and `unit_count` are powers of two. Every unit of the cube must call this.
#[cube]
pub fn sum_over_cube<N: Size>(
    value: Floats<N>,
    scratch: &mut Shared<[Floats<N>]>,
    width: usize,
    #[comptime] unit_count: usize,
) -> Floats<N> {
    let unit = UNIT_POS as usize;
    scratch[unit] = value;
    let mut distance = (unit_count / 2).runtime();
    sync_cube();
    while distance >= width {
        if unit < distance {
            let other = scratch[unit + distance];
            scratch[unit] += other;
        }
        sync_cube();
        distance /= 2;
    }
    let sum = scratch[unit % width];
    sync_cube();
    sum
}

/// Two running sums for one vector of channels.
#[derive(CubeType)]
pub struct SumPair<N: Size> {
    pub first: Floats<N>,
    pub second: Floats<N>,
}

#[cube]
impl<N: Size> SumPair<N> {
    pub fn new() -> Self {
        SumPair::<N> { first: Vector::new(0.0f32), second: Vector::new(0.0f32) }
    }

    pub fn add(&mut self, first: Floats<N>, second: Floats<N>) {
        self.first += first;
        self.second += second;
    }

    /// Replaces each sum by its [`sum_over_cube`].
    pub fn reduce(&mut self, width: usize, #[comptime] unit_count: usize) {
        let mut scratch = Shared::<[Floats<N>]>::new_slice(unit_count);
        self.first = sum_over_cube::<N>(self.first, &mut scratch, width, unit_count);
        self.second = sum_over_cube::<N>(self.second, &mut scratch, width, unit_count);
    }

    /// Writes the cube's row of partial sums. Every unit of the cube must call this.
    pub fn store_partial(
        &mut self,
        partial_sums: &mut [Floats<N>],
        vector: usize,
        vector_count: usize,
        width: usize,
        #[comptime] unit_count: usize,
    ) {
        self.reduce(width, unit_count);
        if (UNIT_POS as usize) < width && vector < vector_count {
            let index = 2 * CUBE_POS_Y as usize * vector_count + vector;
            partial_sums[index] = self.first;
            partial_sums[index + vector_count] = self.second;
        }
    }

    /// Sums the rows that [`Self::store_partial`] wrote. Every unit of the cube must call this.
    pub fn load_total(partial_sums: &[Floats<N>], partial_count: usize, columns: &Columns) -> Self {
        let mut sums = SumPair::<N>::new();
        let vector = columns.get_vector();
        if vector < columns.vector_count {
            for row in range_stepped(columns.get_first_row(), partial_count, columns.get_row_stride()) {
                let index = 2 * row * columns.vector_count + vector;
                sums.add(partial_sums[index], partial_sums[index + columns.vector_count]);
            }
        }
        sums.reduce(columns.cube_width, CUBE_SIZE);
        sums
    }
}

/// Where a parameter's gradient goes.
pub struct GradientBuffer {
    pub tensor: CubeTensor,
    /// Whether `tensor` is a persistent buffer that is added to, and not a new tensor for autodiff.
    pub accumulates: bool,
}

impl GradientBuffer {
    pub fn new(parameter: &CubeTensor, persistent: Option<CubeTensor>) -> Self {
        let accumulates = persistent.is_some();
        Self { tensor: persistent.unwrap_or_else(|| allocate(parameter, parameter.shape(), DType::F32)), accumulates }
    }

    /// Returns the gradient that autodiff has to register, if any.
    pub fn into_unaccumulated(self) -> Option<CubeTensor> {
        (!self.accumulates).then_some(self.tensor)
    }

    /// Stores the sum of the rows of an f32 matrix.
    pub fn store_row_sum(&self, matrix: &CubeTensor) {
        let dims @ [row_count, _] = matrix.shape().dims();
        let tiling = Tiling::for_reduction(&matrix.client, dims);
        sum_rows::launch(
            &matrix.client,
            tiling.get_grid(),
            get_cube_dim(),
            tiling.vector_size,
            bind(matrix),
            bind(&self.tensor),
            tiling.bind(),
            row_count,
            self.accumulates.into(),
        );
    }
}

#[cube(launch)]
fn sum_rows<N: Size>(
    matrix: &[Vector<f32, N>],
    output: &mut [Vector<f32, N>],
    columns: Columns,
    row_count: usize,
    accumulates: u32,
) {
    let vector = columns.get_vector();
    let mut sum = Vector::new(0.0f32);
    if vector < columns.vector_count {
        for row in range_stepped(columns.get_first_row(), row_count, columns.get_row_stride()) {
            sum += matrix[row * columns.vector_count + vector];
        }
    }
    let mut scratch = Shared::<[Floats<N>]>::new_slice(CUBE_SIZE);
    sum = sum_over_cube::<N>(sum, &mut scratch, columns.cube_width, CUBE_SIZE);
    if columns.get_first_row() == 0 && vector < columns.vector_count {
        if accumulates != 0 {
            sum += output[vector];
        }
        output[vector] = sum;
    }
}
