//! The main loops that run through CUDA, Vulkan and Metal: cooperative matrices, and scalar arithmetic.
//!
//! Both fetch the next pair of tiles into registers while they multiply the pair in shared memory.

use cubecl::cmma::{self, Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::Work;
use super::epilogue::{Epilogue, Writer};
use super::operand::{Operand, TileShape, Windows};
use super::plan::{Engine, Plan};
use crate::gpu::reduce::Floats;

/// A tile in shared memory, as `F`, and this unit's part of the next one, as stored in `E`.
#[derive(CubeType)]
struct Stage<E: Float, F: Float, N: Size> {
    shared: Shared<[Vector<F, N>]>,
    registers: Array<Vector<E, N>>,
    #[cube(comptime)]
    layout: StageLayout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct StageLayout {
    shape: TileShape,
    vector_size: usize,
    unit_count: usize,
    /// Elements between rows, padded against bank conflicts.
    row_stride: usize,
}

impl StageLayout {
    fn new(plan: Plan, shape: TileShape, vector_size: usize) -> Self {
        let padding = if plan.engine == Engine::Scalar { 1 } else { 8 };
        Self { shape, vector_size, unit_count: plan.unit_count, row_stride: shape.columns + padding }
    }

    fn get_row_length(self) -> usize {
        self.shape.columns / self.vector_size
    }

    fn get_vector_count(self) -> usize {
        self.shape.rows * self.get_row_length()
    }

    fn get_vectors_per_unit(self) -> usize {
        self.get_vector_count().div_ceil(self.unit_count)
    }

    fn get_matrix_layout(self, ident: MatrixIdent) -> MatrixLayout {
        if self.shape.is_k_major == (ident == MatrixIdent::A) { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor }
    }
}

#[cube]
impl<E: Float, F: Float, N: Size> Stage<E, F, N> {
    fn new(#[comptime] layout: StageLayout) -> Self {
        let length = comptime![layout.shape.rows * layout.row_stride / layout.vector_size];
        Stage::<E, F, N> {
            shared: Shared::<[Vector<F, N>]>::new_aligned_slice(length, 32usize),
            registers: Array::new(comptime![layout.get_vectors_per_unit()]),
            layout,
        }
    }

    /// Returns the row and column of this unit's vector `i`, and whether the tile has it.
    fn locate_vector(&self, #[comptime] i: usize) -> (usize, usize, bool) {
        let layout = comptime![self.layout];
        let row_length = comptime![layout.get_row_length()];
        let slot = UNIT_POS as usize % comptime![layout.unit_count] + comptime![i * layout.unit_count];
        let column = slot % row_length * comptime![layout.vector_size];
        (slot / row_length, column, slot < comptime![layout.get_vector_count()])
    }

    fn fetch(
        &mut self,
        source: &[Vector<E, N>],
        operand: &Operand,
        windows: &Windows,
        first_outer: usize,
        first_k: usize,
    ) {
        let layout = comptime![self.layout];
        let is_k_major = comptime![layout.shape.is_k_major];
        let (first_row, first_column) =
            (select(is_k_major, first_outer, first_k), select(is_k_major, first_k, first_outer));
        #[unroll]
        for i in 0..comptime![layout.get_vectors_per_unit()] {
            let (row, column, is_in_tile) = self.locate_vector(i);
            let (row_term, column_term) =
                (operand.locate_row(windows, first_row + row), operand.locate_column(windows, first_column + column));
            let (index, exists) = operand.combine(windows, &row_term, &column_term);
            self.registers[i] = Vector::cast_from(0.0f32);
            if exists && is_in_tile {
                self.registers[i] = source[index / comptime![layout.vector_size]];
            }
        }
    }

    fn commit(&mut self) {
        let layout = comptime![self.layout];
        #[unroll]
        for i in 0..comptime![layout.get_vectors_per_unit()] {
            let (row, column, is_in_tile) = self.locate_vector(i);
            if is_in_tile {
                let index = (row * comptime![layout.row_stride] + column) / comptime![layout.vector_size];
                self.shared[index] = Vector::cast_from(self.registers[i]);
            }
        }
    }

    /// Returns the index of the vector that starts at element (`outer`, `k`).
    fn get_index(&self, outer: usize, k: usize) -> usize {
        let layout = comptime![self.layout];
        if comptime![layout.shape.is_k_major] {
            (outer * comptime![layout.row_stride] + k) / comptime![layout.vector_size]
        } else {
            (k * comptime![layout.row_stride] + outer) / comptime![layout.vector_size]
        }
    }

    fn load_scalar(&self, outer: usize, k: usize) -> f32 {
        f32::cast_from(self.shared[self.get_index(outer, k)].extract(0usize))
    }

    fn load_fragment(
        &self,
        outer: usize,
        k: usize,
        #[comptime] ident: MatrixIdent,
        #[comptime] plan: Plan,
    ) -> Matrix<F> {
        let layout = comptime![self.layout];
        let size = comptime![plan.fragment_size];
        // SAFETY: the load below initializes it.
        let mut fragment = unsafe {
            Matrix::<F>::uninitialized(ident, size, size, plan.fragment_k, comptime![layout.get_matrix_layout(ident)])
        };
        let start = self.get_index(outer, k);
        cmma::load(&mut fragment, &self.shared[start..self.shared.len()], comptime![layout.row_stride as u32]);
        fragment
    }
}

/// Both operands' stages.
#[derive(CubeType)]
struct Stages<A: Float, B: Float, F: Float, NA: Size, NB: Size> {
    lhs: Stage<A, F, NA>,
    rhs: Stage<B, F, NB>,
}

#[cube]
impl<A: Float, B: Float, F: Float, NA: Size, NB: Size> Stages<A, B, F, NA, NB> {
    fn new(#[comptime] plan: Plan) -> Self {
        Stages::<A, B, F, NA, NB> {
            lhs: Stage::<A, F, NA>::new(comptime![StageLayout::new(plan, plan.get_lhs_tile(), plan.vector_sizes[0])]),
            rhs: Stage::<B, F, NB>::new(comptime![StageLayout::new(plan, plan.get_rhs_tile(), plan.vector_sizes[1])]),
        }
    }

    fn fetch(
        &mut self,
        lhs: &[Vector<A, NA>],
        rhs: &[Vector<B, NB>],
        windows: &Windows,
        work: &Work,
        first_row: usize,
        first_k: usize,
    ) {
        if first_k < work.end_k {
            self.lhs.fetch(lhs, &work.lhs, windows, first_row, first_k);
            self.rhs.fetch(rhs, &work.rhs, windows, work.first_column, first_k);
        }
    }

    fn commit(&mut self) {
        sync_cube();
        self.lhs.commit();
        self.rhs.commit();
        sync_cube();
    }
}

#[cube]
pub fn multiply_scalar<A: Float, B: Float, O: Float, NA: Size, NB: Size, NO: Size>(
    lhs: &[Vector<A, NA>],
    rhs: &[Vector<B, NB>],
    windows: &Windows,
    work: &Work,
    epilogue: &Epilogue<O, NO>,
    writer: &mut Writer<NO>,
    output: &mut [Vector<O, NO>],
    #[comptime] plan: Plan,
) {
    let (cube_width, row_stride) = (comptime![plan.get_cube_width()], comptime![plan.get_row_stride()]);
    let (row_count, vector_size) = (comptime![plan.tile_m / row_stride], comptime![plan.vector_sizes[2]]);
    let (unit_row, unit_column) = (UNIT_POS as usize / cube_width, UNIT_POS as usize % cube_width * vector_size);
    let mut stages = Stages::<A, B, f32, NA, NB>::new(plan);
    for first_row in range_stepped(work.first_row, writer.row_count, work.row_step) {
        let mut products = Array::<Floats<NO>>::new(row_count);
        #[unroll]
        for i in 0..row_count {
            products[i] = Vector::new(0.0f32);
        }
        stages.fetch(lhs, rhs, windows, work, first_row, work.first_k);
        for first_k in range_stepped(work.first_k, work.end_k, plan.tile_k) {
            stages.commit();
            stages.fetch(lhs, rhs, windows, work, first_row, first_k + plan.tile_k);
            for k in 0..plan.tile_k {
                let mut columns = Floats::<NO>::new(0.0f32);
                #[unroll]
                for j in 0..vector_size {
                    columns.insert(j, stages.rhs.load_scalar(unit_column + j, k));
                }
                #[unroll]
                for i in 0..row_count {
                    products[i] += columns * Vector::new(stages.lhs.load_scalar(unit_row + i * row_stride, k));
                }
            }
        }
        writer.store_rows::<O>(&products, first_row + unit_row, epilogue, output, row_count, plan);
    }
}

/// Fragment row `i` of plane row `p` is row `i · planes_m + p` of the tile's fragments. Each `i` is therefore a
/// contiguous band of rows, and the epilogue passes one band at a time through shared memory.
#[cube]
pub fn multiply_cooperative<A: Float, B: Float, O: Float, NA: Size, NB: Size, NO: Size>(
    lhs: &[Vector<A, NA>],
    rhs: &[Vector<B, NB>],
    windows: &Windows,
    work: &Work,
    epilogue: &Epilogue<O, NO>,
    writer: &mut Writer<NO>,
    output: &mut [Vector<O, NO>],
    #[comptime] plan: Plan,
) {
    let (size, band_rows) = (comptime![plan.fragment_size], comptime![plan.planes_m * plan.fragment_size]);
    let (count_m, count_n) = (comptime![plan.tile_m / band_rows], comptime![plan.tile_n / plan.planes_n / size]);
    let (cube_width, row_stride) = (comptime![plan.get_cube_width()], comptime![plan.get_row_stride()]);
    let (vector_size, band_stride) = (comptime![plan.vector_sizes[2]], comptime![cube_width + 1]);
    let plane = UNIT_POS as usize / comptime![plan.unit_count / plan.planes_m / plan.planes_n];
    let (plane_row, plane_column) = (plane / plan.planes_n * size, plane % plan.planes_n * count_n * size);
    let (unit_row, unit_vector) = (UNIT_POS as usize / cube_width, UNIT_POS as usize % cube_width);

    let mut stages = Stages::<A, B, B, NA, NB>::new(plan);
    let mut band = Shared::<[Floats<NO>]>::new_aligned_slice(comptime![band_rows * band_stride], 32usize);
    for first_row in range_stepped(work.first_row, writer.row_count, work.row_step) {
        let mut accumulators = Sequence::<Matrix<f32>>::new();
        #[unroll]
        for _ in 0..comptime![count_m * count_n] {
            let (ident, layout) = (comptime![MatrixIdent::Accumulator], comptime![MatrixLayout::Undefined]);
            accumulators.push(Matrix::<f32>::from_value(ident, size, size, plan.fragment_k, layout, 0.0f32));
        }
        stages.fetch(lhs, rhs, windows, work, first_row, work.first_k);
        for first_k in range_stepped(work.first_k, work.end_k, plan.tile_k) {
            stages.commit();
            stages.fetch(lhs, rhs, windows, work, first_row, first_k + plan.tile_k);
            #[unroll]
            for step in 0..comptime![plan.tile_k / plan.fragment_k] {
                let k = comptime![step * plan.fragment_k];
                let mut columns = Sequence::<Matrix<B>>::new();
                #[unroll]
                for j in 0..count_n {
                    columns.push(stages.rhs.load_fragment(plane_column + j * size, k, MatrixIdent::B, plan));
                }
                #[unroll]
                for i in 0..count_m {
                    let rows = stages.lhs.load_fragment(plane_row + i * band_rows, k, MatrixIdent::A, plan);
                    #[unroll]
                    for j in 0..count_n {
                        let accumulator = accumulators.index(comptime![i * count_n + j]);
                        cmma::execute(&rows, columns.index(j), accumulator, accumulator);
                    }
                }
            }
        }
        // A run-time loop, so that the epilogue's code appears once.
        for band_index in 0..count_m {
            sync_cube();
            #[unroll]
            for i in 0..count_m {
                if band_index == i {
                    #[unroll]
                    for j in 0..count_n {
                        let start = plane_row * band_stride + (plane_column + j * size) / vector_size;
                        cmma::store(
                            &mut band[start..comptime![band_rows * band_stride]],
                            accumulators.index(comptime![i * count_n + j]),
                            comptime![(band_stride * vector_size) as u32],
                            MatrixLayout::RowMajor,
                        );
                    }
                }
            }
            sync_cube();
            let row_count = comptime![band_rows / row_stride];
            let mut products = Array::<Floats<NO>>::new(row_count);
            #[unroll]
            for i in 0..row_count {
                products[i] = band[(unit_row + i * row_stride) * band_stride + unit_vector];
            }
            let row = first_row + band_index * band_rows + unit_row;
            writer.store_rows::<O>(&products, row, epilogue, output, row_count, plan);
        }
    }
}
