//! The main loop for Hopper GPUs, whose tensor cores reach their full rate only through `wgmma`.
//!
//! CubeCL has no such instruction, so this is inline PTX. `cp.async` gathers tiles into a ring in shared memory, in the
//! swizzled layouts of the PTX manual's "Shared Memory Matrix Layout". The accumulators are PTX registers named `acc`.

use cubecl::prelude::*;

use super::Work;
use super::epilogue::{Epilogue, Writer};
use super::operand::{Operand, Term, TileShape, Windows};
use super::plan::{MAX_EPILOGUE_ROWS, Plan, WARPGROUP_ROWS, WARPGROUP_SIZE};
use crate::gpu::reduce::Floats;

/// Tile pairs in the ring. With three, two cubes fit on a multiprocessor, and one multiplies during the other's epilogue.
const STAGE_COUNT: usize = 3;
const ELEMENT_BYTES: usize = 2;
/// Elements in one copy.
const CHUNK_SIZE: usize = 8;
/// The contraction length of one instruction.
const INSTRUCTION_K: usize = 16;
/// Floats after each row of the output tile in shared memory, against bank conflicts.
const OUTPUT_PADDING: usize = 8;

/// A tile is stored as panels of at most 64 columns, each row-major and swizzled.
impl TileShape {
    fn get_panel_columns(self) -> usize {
        self.columns.min(64)
    }

    fn get_row_bytes(self) -> usize {
        self.get_panel_columns() * ELEMENT_BYTES
    }

    fn get_panel_bytes(self) -> usize {
        self.rows * self.get_row_bytes()
    }

    fn get_bytes(self) -> usize {
        self.rows * self.columns * ELEMENT_BYTES
    }

    /// Returns the bytes between the operands of consecutive instructions.
    fn get_instruction_stride(self) -> usize {
        INSTRUCTION_K * if self.is_k_major { ELEMENT_BYTES } else { self.get_row_bytes() }
    }

    /// Returns a matrix descriptor without its start address.
    fn encode_descriptor(self) -> u64 {
        let swizzle_mode: u64 = if self.get_row_bytes() == 128 { 1 } else { 2 };
        let leading_offset = if self.is_k_major { 1 } else { self.get_panel_bytes() as u64 / 16 };
        let stride_offset = 8 * self.get_row_bytes() as u64 / 16;
        swizzle_mode << 62 | stride_offset << 32 | leading_offset << 16
    }
}

impl Plan {
    fn get_stage_bytes(self) -> usize {
        self.get_lhs_tile().get_bytes() + self.get_rhs_tile().get_bytes()
    }

    fn get_output_row_bytes(self) -> usize {
        (self.tile_n + OUTPUT_PADDING) * size_of::<f32>()
    }

    /// The output tile reuses the ring.
    fn get_shared_bytes(self) -> usize {
        (STAGE_COUNT * self.get_stage_bytes()).max(self.tile_m * self.get_output_row_bytes())
    }

    fn format_accumulators(self, format: impl Fn(usize) -> String, separator: &str) -> String {
        Vec::from_iter((0..self.tile_n / 2).map(format)).join(separator)
    }

    fn format_clear(self) -> String {
        self.format_accumulators(|i| format!("mov.f32 acc{i}, 0f00000000;"), " ")
    }

    /// Returns the instruction up to its descriptors.
    fn format_instruction(self) -> String {
        let (n, dtype) = (self.tile_n, if self.is_bf16 { "bf16" } else { "f16" });
        let accumulators = self.format_accumulators(|i| format!("acc{i}"), ", ");
        format!("wgmma.mma_async.sync.aligned.m64n{n}k16.f32.{dtype}.{dtype} {{{accumulators}}}")
    }

    /// Accumulators 4j to 4j + 3 of a lane are two adjacent columns of column group j, in two rows that are 8 apart.
    fn format_output_stores(self) -> String {
        let format_store = |i: usize| {
            let offset = i / 2 % 2 * 8 * self.get_output_row_bytes() + i / 4 * 8 * size_of::<f32>();
            format!("st.shared.v2.f32 [address+{offset}], {{acc{i}, acc{}}};", i + 1)
        };
        self.format_accumulators(|i| if i.is_multiple_of(2) { format_store(i) } else { String::new() }, " ")
    }
}

/// This unit's chunks of one operand's tiles: one column in each panel, in every `row_step`th row.
#[derive(CubeType)]
struct Gather {
    /// Of the chunks along the output's axis, which are the same in every iteration.
    outer_terms: Sequence<Term>,
    first_k: usize,
    /// Of the first chunk in the tile.
    shared_offset: usize,
    #[cube(comptime)]
    shape: TileShape,
    #[cube(comptime)]
    row_step: usize,
}

#[cube]
impl Gather {
    fn new(
        operand: &Operand,
        windows: &Windows,
        first_outer: usize,
        #[comptime] shape: TileShape,
        #[comptime] unit_count: usize,
    ) -> Self {
        let (panel_columns, row_bytes) = (comptime![shape.get_panel_columns()], comptime![shape.get_row_bytes()]);
        let row_length = comptime![panel_columns / CHUNK_SIZE];
        let row_step = comptime![unit_count / row_length];
        let (row, column) = (UNIT_POS as usize / row_length, UNIT_POS as usize % row_length * CHUNK_SIZE);
        let mut outer_terms = Sequence::<Term>::new();
        if comptime![shape.is_k_major] {
            #[unroll]
            for i in 0..comptime![shape.rows / row_step] {
                outer_terms.push(operand.locate_row(windows, first_outer + row + i * row_step));
            }
        } else {
            #[unroll]
            for panel in 0..comptime![shape.columns / panel_columns] {
                outer_terms.push(operand.locate_column(windows, first_outer + column + panel * panel_columns));
            }
        }
        // The swizzle repeats every 8 rows, and `row_step` is a multiple of 8.
        let offset = row * row_bytes + column * ELEMENT_BYTES;
        let shared_offset = offset ^ (offset / 128 % row_length * 16);
        Gather {
            outer_terms,
            first_k: select(comptime![shape.is_k_major], column, row),
            shared_offset,
            shape,
            row_step,
        }
    }

    /// Starts the copy of the tile at `k` to shared address `destination`.
    fn copy<E: Float, N: Size>(
        &self,
        source: &[Vector<E, N>],
        operand: &Operand,
        windows: &Windows,
        k: usize,
        destination: usize,
        #[comptime] cache: &str,
    ) {
        let (shape, row_step) = (comptime![self.shape], comptime![self.row_step]);
        // SAFETY: only elements that exist are read through the pointer.
        let pointer = unsafe { source.as_ptr_unchecked() };
        #[unroll]
        for i in 0..comptime![shape.rows / row_step] {
            #[unroll]
            for panel in 0..comptime![shape.columns / shape.get_panel_columns()] {
                let (index, exists) = if comptime![shape.is_k_major] {
                    let column = operand.locate_column(windows, k + self.first_k);
                    operand.combine(windows, self.outer_terms.index(i), &column)
                } else {
                    let row = operand.locate_row(windows, k + self.first_k + i * row_step);
                    operand.combine(windows, &row, self.outer_terms.index(panel))
                };
                let offset = comptime![panel * shape.get_panel_bytes() + i * row_step * shape.get_row_bytes()];
                let (address, byte_count) = (destination + self.shared_offset + offset, select(exists, 16u32, 0u32));
                gpu_asm!(
                    "{{ .reg .u64 source; mad.wide.u32 source, {index}, 2, {pointer};",
                    "cp.async.{cache}.shared.global [{address}], [source], 16, {byte_count}; }}",
                    index = in(_) index, pointer = mem_in(_) pointer, address = in(_) address,
                    byte_count = in(_) byte_count, options(explicit_mem, writes_address_space shared),
                );
            }
        }
    }
}

/// Starts the copies of both tiles of one iteration, as one group. Past the end, the group is empty.
#[cube]
fn copy_stage<A: Float, B: Float, NA: Size, NB: Size>(
    lhs: &[Vector<A, NA>],
    rhs: &[Vector<B, NB>],
    windows: &Windows,
    work: &Work,
    lhs_gather: &Gather,
    rhs_gather: &Gather,
    iteration: usize,
    ring: usize,
    #[comptime] plan: Plan,
) {
    let first_k = work.first_k + iteration * plan.tile_k;
    if first_k < work.end_k {
        let lhs_address = ring + iteration % STAGE_COUNT * comptime![plan.get_stage_bytes()];
        let rhs_address = lhs_address + comptime![plan.get_lhs_tile().get_bytes()];
        // Neighboring taps read the same pixels, so patches pass through L1.
        lhs_gather.copy::<A, NA>(lhs, &work.lhs, windows, first_k, lhs_address, "ca");
        rhs_gather.copy::<B, NB>(rhs, &work.rhs, windows, first_k, rhs_address, "cg");
    }
    gpu_asm!("cp.async.commit_group;");
}

/// Starts this warpgroup's product of the tiles at shared address `stage`.
#[cube]
fn multiply_stage(stage: usize, #[comptime] plan: Plan) {
    let (lhs_tile, rhs_tile) = (comptime![plan.get_lhs_tile()], comptime![plan.get_rhs_tile()]);
    let warpgroup_offset = UNIT_POS as usize / WARPGROUP_SIZE * comptime![WARPGROUP_ROWS * plan.tile_k * ELEMENT_BYTES];
    let lhs_descriptor = u64::cast_from((stage + warpgroup_offset) / 16) + comptime![lhs_tile.encode_descriptor()];
    let rhs_descriptor =
        u64::cast_from((stage + comptime![lhs_tile.get_bytes()]) / 16) + comptime![rhs_tile.encode_descriptor()];
    let instruction = comptime![plan.format_instruction()];
    let transposes = comptime![format!("{}, {}", u8::from(!lhs_tile.is_k_major), u8::from(!rhs_tile.is_k_major))];
    gpu_asm!("wgmma.fence.sync.aligned;");
    #[unroll]
    for step in 0..comptime![plan.tile_k / INSTRUCTION_K] {
        let lhs = lhs_descriptor + comptime![(step * lhs_tile.get_instruction_stride() / 16) as u64];
        let rhs = rhs_descriptor + comptime![(step * rhs_tile.get_instruction_stride() / 16) as u64];
        gpu_asm!("{instruction}, {lhs}, {rhs}, 1, 1, 1, {transposes};", lhs = in(_) lhs, rhs = in(_) rhs);
    }
    gpu_asm!("wgmma.commit_group.sync.aligned;");
}

/// Moves the accumulators through shared address `tile` to the epilogue.
#[cube]
fn store_tile<O: Float, N: Size>(
    tile: usize,
    first_row: usize,
    epilogue: &Epilogue<O, N>,
    writer: &mut Writer<N>,
    output: &mut [Vector<O, N>],
    #[comptime] plan: Plan,
) {
    let (unit, row_bytes) = (UNIT_POS as usize, comptime![plan.get_output_row_bytes()]);
    let address = tile + (unit / 32 * 16 + unit % 32 / 4) * row_bytes + unit % 4 * 8;
    let stores = comptime![plan.format_output_stores()];
    sync_cube();
    gpu_asm!("{{ .reg .u32 address; mov.u32 address, {address}; {stores} }}", address = in(_) address);
    sync_cube();
    let (cube_width, row_stride) = (comptime![plan.get_cube_width()], comptime![plan.get_row_stride()]);
    let row_count = comptime![(plan.tile_m / row_stride).min(MAX_EPILOGUE_ROWS)];
    for row in range_stepped(unit / cube_width, plan.tile_m, comptime![row_count * row_stride]) {
        let mut products = Array::<Floats<N>>::new(row_count);
        #[unroll]
        for i in 0..row_count {
            let address = tile + (row + i * row_stride) * row_bytes + unit % cube_width * 16;
            let product: Floats<N>;
            gpu_asm!("ld.shared.v4.f32 {product}, [{address}];", product = out(_) product, address = in(_) address);
            products[i] = product;
        }
        writer.store_rows::<O>(&products, first_row + row, epilogue, output, row_count, plan);
    }
    sync_cube();
}

/// Declares the accumulators. It must be the kernel's first statement, since PTX requires declaration before use.
#[cube]
pub fn declare_accumulators(#[comptime] plan: Plan) {
    let count = comptime![plan.tile_n / 2];
    gpu_asm!(".reg .f32 acc<{count}>;");
}

#[cube]
pub fn multiply_warpgroup<A: Float, B: Float, O: Float, NA: Size, NB: Size, NO: Size>(
    lhs: &[Vector<A, NA>],
    rhs: &[Vector<B, NB>],
    windows: &Windows,
    work: &Work,
    epilogue: &Epilogue<O, NO>,
    writer: &mut Writer<NO>,
    output: &mut [Vector<O, NO>],
    #[comptime] plan: Plan,
) {
    // The swizzle is a function of the address, so the ring is aligned to its period.
    let shared = Shared::<[u32]>::new_aligned_slice(comptime![plan.get_shared_bytes() / 4], 1024usize);
    // SAFETY: every address below lies within `get_shared_bytes`.
    let pointer = unsafe { shared.as_ptr_unchecked() };
    let ring: usize;
    gpu_asm!(
        "{{ .reg .u64 address; cvta.to.shared.u64 address, {pointer}; cvt.u32.u64 {ring}, address; }}",
        ring = out(_) ring, pointer = mem_inout(_) pointer, options(explicit_mem),
    );
    let (clear, lookahead) = (comptime![plan.format_clear()], comptime![STAGE_COUNT - 1]);
    let pending_copies = comptime![lookahead - 1];
    let iteration_count = (work.end_k - work.first_k).div_ceil(plan.tile_k);
    let rhs_gather =
        Gather::new(&work.rhs, windows, work.first_column, comptime![plan.get_rhs_tile()], plan.unit_count);
    for first_row in range_stepped(work.first_row, writer.row_count, work.row_step) {
        let lhs_gather = Gather::new(&work.lhs, windows, first_row, comptime![plan.get_lhs_tile()], plan.unit_count);
        for iteration in 0..lookahead {
            copy_stage::<A, B, NA, NB>(lhs, rhs, windows, work, &lhs_gather, &rhs_gather, iteration, ring, plan);
        }
        gpu_asm!("{clear}");
        for iteration in 0..iteration_count {
            gpu_asm!("cp.async.wait_group {pending_copies}; fence.proxy.async.shared::cta;");
            sync_cube();
            multiply_stage(ring + iteration % STAGE_COUNT * comptime![plan.get_stage_bytes()], plan);
            copy_stage::<A, B, NA, NB>(
                lhs,
                rhs,
                windows,
                work,
                &lhs_gather,
                &rhs_gather,
                iteration + lookahead,
                ring,
                plan,
            );
            gpu_asm!("wgmma.wait_group.sync.aligned 0;");
        }
        store_tile::<O, NO>(ring, first_row, epilogue, writer, output, plan);
    }
}
