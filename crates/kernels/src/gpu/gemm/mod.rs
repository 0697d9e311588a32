//! One implicit matrix product, for convolutions and their gradients, dense layers and Muon.
//!
//! A cube owns a column tile of the output and strides over its row tiles. Sizes are run-time arguments, so that a
//! network compiles a few kernels, and none is tuned.

#![allow(unsafe_code)]

mod epilogue;
mod hopper;
mod operand;
mod plan;
mod portable;

use burn::backend::{DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::norm::{NormWithSlope, bind_norm};
use super::reduce::{GradientBuffer, SumPair, get_max_partial_count};
use super::tensor::{ImageCount, allocate, bind, bind_image_count, bind_optional, get_element_type, upload_indices};
use epilogue::{Epilogue, EpilogueLaunch, Writer};
use operand::{Layout, Operand, Windows, WindowsLaunch};
pub use plan::has_tensor_cores;
use plan::{Engine, Plan, Problem};

/// Which of a convolution's three products to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// patches(input) · weight.
    Forward,
    /// patches(output gradient) · flipped weight.
    InputGradient,
    /// The same, for a stride above 1.
    StridedInputGradient,
    /// patches(input)ᵀ · output gradient.
    WeightGradient,
}

impl Form {
    fn get_layouts(self) -> [Layout; 2] {
        match self {
            Self::Forward | Self::WeightGradient => [Layout::Patches, Layout::Matrix],
            Self::InputGradient => [Layout::Patches, Layout::FlippedWeight],
            Self::StridedInputGradient => [Layout::DilatedPatches, Layout::FlippedWeight],
        }
    }
}

/// What a dense layer applies to its product. Convolutions have none, and their kernels no code for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OutputActivation {
    None,
    Bias,
    BiasRelu,
    BiasGelu,
}

/// The element-wise work on the output: activation(alpha · product + beta · addend + bias).
#[derive(Clone, Copy)]
pub struct Fusion<'a> {
    pub alpha: f32,
    /// With beta. It has the output's type and layout.
    pub addend: Option<(&'a CubeTensor, f32)>,
    /// Present unless the activation is [`OutputActivation::None`].
    pub bias: Option<&'a CubeTensor>,
    pub activation: OutputActivation,
    /// Whether to return partial sums of the output and its squares.
    pub needs_moments: bool,
    /// A norm and its input, if the output is the gradient of its activation. The partial sums of its parameter
    /// gradients are then returned.
    pub norm: Option<(NormWithSlope<'a>, &'a CubeTensor)>,
}

impl Default for Fusion<'_> {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            addend: None,
            bias: None,
            activation: OutputActivation::None,
            needs_moments: false,
            norm: None,
        }
    }
}

/// A convolution's product. The left operand is a channels-last batch, which is read as patches.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub form: Form,
    pub lhs: &'a CubeTensor,
    pub rhs: &'a CubeTensor,
    pub kernel_size: usize,
    pub stride: usize,
    /// The rows and columns of windows in each image.
    pub windows: [usize; 2],
    /// The output's columns.
    pub n: usize,
    pub active_images: Option<&'a CubeTensor>,
}

/// What differs between the launches of the kernel.
struct Launch<'a> {
    plan: Plan,
    lhs: &'a CubeTensor,
    rhs: &'a CubeTensor,
    output: &'a CubeTensor,
    fusion: Fusion<'a>,
    windows: WindowsLaunch,
    sizes: SizesLaunch,
    /// Cubes along the columns, along the rows, and along the splits or the batch.
    grid: [usize; 3],
}

impl Product<'_> {
    /// Computes a forward or input-gradient product into `output`. Returns the partial sums that `fusion` asks for.
    pub fn compute(self, output: &CubeTensor, fusion: Fusion) -> Option<CubeTensor> {
        self.launch(self.select_plan(fusion.activation), 1, output, fusion)
    }

    /// Computes a weight gradient times `alpha`. Its contraction runs over all pixels, and is split across cubes.
    pub fn compute_weight_gradient(self, gradient: &GradientBuffer, alpha: f32) {
        let (plan, sizes @ [m, n, _]) = (self.select_plan(OutputActivation::None), self.get_sizes());
        let (split_count, fusion) =
            (plan.select_split_count(&self.lhs.client, sizes), Fusion { alpha, ..Fusion::default() });
        if split_count == 1 {
            let addend = gradient.accumulates.then_some((&gradient.tensor, 1.0));
            self.launch(plan, 1, &gradient.tensor, Fusion { addend, ..fusion });
        } else {
            let partial_products = allocate(self.lhs, [split_count, m * n], DType::F32);
            self.launch(plan, split_count, &partial_products, fusion);
            gradient.store_row_sum(&partial_products);
        }
    }

    /// Returns m, n and k.
    fn get_sizes(self) -> [usize; 3] {
        let [images, _, _, channels] = self.lhs.shape().dims();
        let (rows, columns) = (images * self.windows[0] * self.windows[1], self.kernel_size.pow(2) * channels);
        if self.form == Form::WeightGradient { [columns, self.n, rows] } else { [rows, self.n, columns] }
    }

    fn get_rhs_stride(self) -> usize {
        if self.form.get_layouts()[1] == Layout::FlippedWeight { self.lhs.shape()[3] } else { self.n }
    }

    fn select_plan(self, activation: OutputActivation) -> Plan {
        let (form, [m, n, k]) = (self.form, self.get_sizes());
        let (alignments, dtypes) = ([self.lhs.shape()[3], self.get_rhs_stride(), n], [self.lhs.dtype, self.rhs.dtype]);
        Plan::select(&self.lhs.client, &Problem { form, activation, m, n, k, alignments, dtypes })
    }

    fn launch(self, plan: Plan, split_count: usize, output: &CubeTensor, fusion: Fusion) -> Option<CubeTensor> {
        let (Self { lhs, rhs, kernel_size, stride, windows: [rows, columns], .. }, [m, n, _]) =
            (self, self.get_sizes());
        let [images, height, width, channels] = lhs.shape().dims();
        let (padding, last_tap) = (kernel_size / 2, kernel_size.pow(2) - 1);
        let windows =
            WindowsLaunch::new(channels, kernel_size, rows, columns, stride, height, width, stride, padding, last_tap);
        let images = bind_image_count(images, self.active_images, lhs);
        let patch_length = kernel_size.pow(2) * channels;
        let sizes =
            SizesLaunch::new(images, bind(lhs), 0, rows * columns, patch_length, n, channels, self.get_rhs_stride());
        // Each cube takes the same number of row tiles.
        let [row_tiles, column_tiles] = [m.div_ceil(plan.tile_m), n.div_ceil(plan.tile_n)];
        let tiles_per_cube = row_tiles.div_ceil(get_max_partial_count(&lhs.client));
        let grid = [column_tiles, row_tiles.div_ceil(tiles_per_cube), split_count];
        Launch { plan, lhs, rhs, output, fusion, windows, sizes, grid }.run()
    }
}

/// One of several products of row-major matrices, which lie in three flat buffers.
#[derive(Clone, Copy)]
pub struct BatchEntry {
    /// Of the left operand as it is stored.
    pub lhs_dims: [usize; 2],
    pub n: usize,
    /// Of the left operand, the right operand and the output, in elements. The addend has the output's.
    pub offsets: [usize; 3],
}

const BATCH_ENTRY_LENGTH: usize = 6;

/// Products of different sizes in one launch: lhs · rhs for [`Form::Forward`], lhsᵀ · rhs for [`Form::WeightGradient`].
pub struct BatchedProduct {
    form: Form,
    entries: Vec<BatchEntry>,
    table: CubeTensor,
}

impl BatchedProduct {
    pub fn new(like: &CubeTensor, form: Form, entries: Vec<BatchEntry>) -> Self {
        let encode = |&BatchEntry { lhs_dims: [rows, columns], n, offsets: [lhs, rhs, output] }: &BatchEntry| {
            [rows, columns, n, lhs, rhs, output]
        };
        let table = upload_indices(like, entries.iter().flat_map(encode));
        Self { form, entries, table }
    }

    pub fn compute(&self, lhs: &CubeTensor, rhs: &CubeTensor, output: &CubeTensor, fusion: Fusion) {
        let (form, entries) = (self.form, self.entries.iter());
        let m_axis = usize::from(form == Form::WeightGradient);
        let [m, n, k] = entries.clone().fold([0; 3], |[m, n, k], entry| {
            [entry.lhs_dims[m_axis].max(m), entry.n.max(n), entry.lhs_dims[1 - m_axis].max(k)]
        });
        // A power of two divides all the lengths if it divides their bitwise or.
        let alignment = entries.fold(0, |bits, entry| bits | entry.lhs_dims[1] | entry.n);
        let problem = Problem {
            form,
            activation: fusion.activation,
            m,
            n,
            k,
            alignments: [alignment; 3],
            dtypes: [lhs.dtype, rhs.dtype],
        };
        let plan = Plan::select(&lhs.client, &problem);
        // A matrix is a batch of 1×1 images, whose every column belongs to the first tap.
        let windows = WindowsLaunch::new(1 << 30, 1, 1, 1, 1, 1, 1, 1, 0, 0);
        let sizes = SizesLaunch::new(bind_image_count(0, None, lhs), bind(&self.table), 1, 0, 0, 0, 0, 0);
        let row_cubes = m.div_ceil(plan.tile_m).min(get_max_partial_count(&lhs.client));
        let grid = [n.div_ceil(plan.tile_n), row_cubes, self.entries.len()];
        Launch { plan, lhs, rhs, output, fusion, windows, sizes, grid }.run();
    }
}

impl Launch<'_> {
    fn run(self) -> Option<CubeTensor> {
        let Self { plan, lhs, rhs, output, fusion, windows, sizes, grid } = self;
        let (norm, norm_input) = fusion.norm.unzip();
        let (addend, beta) = fusion.addend.unzip();
        let addend = addend.or(norm_input);
        assert!(output.is_contiguous() && addend.is_none_or(|addend| addend.dtype == output.dtype));
        let partial_sums = (fusion.needs_moments || norm.is_some())
            .then(|| allocate(lhs, [grid[1], 2 * output.shape()[3]], DType::F32));
        let epilogue = EpilogueLaunch::new(
            bind_optional(addend, rhs),
            bind_optional(fusion.bias, rhs),
            bind_norm(norm, rhs),
            fusion.alpha,
            beta.unwrap_or(0.0),
            addend.is_some().into(),
            partial_sums.is_some().into(),
        );
        let ([x, y, z], [lhs_size, rhs_size, output_size]) = (grid.map(|count| count as u32), plan.vector_sizes);
        // SAFETY: `Operand::combine` and `Writer` check every row and column against the sizes, which are the tensors'.
        unsafe {
            multiply::launch_unchecked(
                &lhs.client,
                CubeCount::Static(x, y, z),
                CubeDim::new_1d(plan.unit_count as u32),
                lhs_size,
                rhs_size,
                output_size,
                bind(lhs),
                bind(rhs),
                bind(output),
                bind_optional(partial_sums.as_ref(), output),
                epilogue,
                windows,
                sizes,
                plan,
                [lhs.dtype, rhs.dtype, output.dtype].map(get_element_type),
            );
        }
        partial_sums
    }
}

/// A product's sizes: those of a convolution, or a table of [`BatchEntry`].
#[derive(CubeLaunch, CubeType)]
struct Sizes {
    images: ImageCount,
    table: Box<[i32]>,
    has_table: u32,
    windows_per_image: usize,
    patch_length: usize,
    n: usize,
    lhs_stride: usize,
    rhs_stride: usize,
}

/// One cube's part of a product.
#[derive(CubeType)]
struct Work {
    lhs: Operand,
    rhs: Operand,
    first_row: usize,
    row_step: usize,
    first_column: usize,
    first_k: usize,
    end_k: usize,
}

#[cube]
fn assign_work<N: Size>(sizes: &Sizes, #[comptime] plan: Plan) -> (Work, Writer<N>) {
    let mut lhs_rows = sizes.images.load() * sizes.windows_per_image;
    let mut lhs_columns = sizes.patch_length;
    let mut n = sizes.n;
    let mut lhs_stride = sizes.lhs_stride;
    let mut rhs_stride = sizes.rhs_stride;
    let mut lhs_offset = 0usize;
    let mut rhs_offset = 0usize;
    let mut split = CUBE_POS_Z as usize;
    let mut split_count = CUBE_COUNT_Z as usize;
    let mut output_offset = split * lhs_columns * n;
    if sizes.has_table != 0 {
        let entry = CUBE_POS_Z as usize * BATCH_ENTRY_LENGTH;
        lhs_rows = sizes.table[entry] as usize;
        lhs_columns = sizes.table[entry + 1] as usize;
        n = sizes.table[entry + 2] as usize;
        lhs_offset = sizes.table[entry + 3] as usize;
        rhs_offset = sizes.table[entry + 4] as usize;
        output_offset = sizes.table[entry + 5] as usize;
        lhs_stride = lhs_columns;
        rhs_stride = n;
        split = 0usize;
        split_count = 1usize;
    }
    let is_transposed = comptime![plan.form == Form::WeightGradient];
    let (m, k) = (select(is_transposed, lhs_columns, lhs_rows), select(is_transposed, lhs_rows, lhs_columns));
    let is_flipped = comptime![plan.get_rhs_tile().is_k_major];
    let split_length = k.div_ceil(split_count * plan.tile_k) * plan.tile_k;
    let first_k = usize::min(split * split_length, k);
    let (first_column, vector_size) = (CUBE_POS_X as usize * plan.tile_n, comptime![plan.vector_sizes[2]]);
    let work = Work {
        lhs: Operand {
            row_count: lhs_rows,
            column_count: lhs_columns,
            offset: lhs_offset,
            row_stride: lhs_stride,
            layout: comptime![plan.form.get_layouts()[0]],
        },
        rhs: Operand {
            row_count: select(is_flipped, n, k),
            column_count: select(is_flipped, k, n),
            offset: rhs_offset,
            row_stride: rhs_stride,
            layout: comptime![plan.form.get_layouts()[1]],
        },
        first_row: CUBE_POS_Y as usize * plan.tile_m,
        row_step: CUBE_COUNT_Y as usize * plan.tile_m,
        first_column,
        first_k,
        end_k: usize::min(first_k + split_length, k),
    };
    let writer = Writer::<N> {
        sums: SumPair::<N>::new(),
        vector: first_column / vector_size + UNIT_POS as usize % comptime![plan.get_cube_width()],
        vector_count: n / vector_size,
        row_count: select(first_column < n, m, 0),
        offset: output_offset / vector_size,
    };
    (work, writer)
}

#[cube(launch_unchecked)]
fn multiply<A: Float, B: Float, O: Float, NA: Size, NB: Size, NO: Size>(
    lhs: &[Vector<A, NA>],
    rhs: &[Vector<B, NB>],
    output: &mut [Vector<O, NO>],
    partial_sums: &mut [Vector<f32, NO>],
    epilogue: Epilogue<O, NO>,
    windows: Windows,
    sizes: Sizes,
    #[comptime] plan: Plan,
    #[define(A, B, O)] _types: [ElemType; 3],
) {
    if comptime![plan.engine == Engine::Warpgroup] {
        hopper::declare_accumulators(plan);
    }
    let (work, mut writer) = assign_work::<NO>(&sizes, plan);
    if comptime![plan.engine == Engine::Warpgroup] {
        hopper::multiply_warpgroup::<A, B, O, NA, NB, NO>(
            lhs,
            rhs,
            &windows,
            &work,
            &epilogue,
            &mut writer,
            output,
            plan,
        );
    } else if comptime![plan.engine == Engine::Cooperative] {
        portable::multiply_cooperative::<A, B, O, NA, NB, NO>(
            lhs,
            rhs,
            &windows,
            &work,
            &epilogue,
            &mut writer,
            output,
            plan,
        );
    } else {
        portable::multiply_scalar::<A, B, O, NA, NB, NO>(
            lhs,
            rhs,
            &windows,
            &work,
            &epilogue,
            &mut writer,
            output,
            plan,
        );
    }
    if epilogue.needs_sums != 0 {
        let width = comptime![plan.get_cube_width()];
        writer.sums.store_partial(partial_sums, writer.vector, writer.vector_count, width, plan.unit_count);
    }
}
