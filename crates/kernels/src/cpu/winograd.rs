//! 3×3 convolution with stride 1, by Winograd's F(4×4, 3×3): a quarter of the multiplications.
//!
//! A *band* is one row of 4×4 tiles of one image. A *block* is a run of bands small enough to stay
//! in cache from its input transform, through 36 matrix products, to its output transform.
//!
//! The input's gradient is the convolution of the output's gradient with the mirrored kernel. The
//! weight's gradient is taken through that same convolution, so the two share one input transform.

use std::ops::Range;

use super::Algorithm;
use super::buffer::Buffer;
use super::matmul::Matrix;
use super::rows::{Grid, Sink, Source, Writer};
use super::shards::{Job, Totals};
use super::transform::{Input, Kernel, KernelAdjoint, Output, OutputAdjoint, Steps, Transform};

const TILE: usize = 4;
const PATCH: usize = 6;
const POINTS: usize = PATCH * PATCH;
const BLOCK_TILES: usize = 48;
/// Each shard transforms its own weight gradient back, which costs about as much as ten tiles.
const SHARD_TILES: usize = 256;

pub struct Winograd<'a> {
    /// `[3, 3, inputs, outputs]`.
    pub weight: &'a [f32],
    pub inputs: usize,
    pub outputs: usize,
}

impl Algorithm for Winograd<'_> {
    fn output(&self, input: Grid) -> Grid {
        Grid { channels: self.outputs, ..input }
    }

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals {
        convolve(input, self.weight, self.output(input.grid), sink, None, output)
    }

    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals {
        let weight = mirrored(self.weight, self.inputs, self.outputs);
        let sink = Sink::InputGradient(input);
        let mut totals = convolve(output_gradient, &weight, input.grid, sink, Some(input), input_gradient);
        totals.weight = mirrored(&totals.weight, self.outputs, self.inputs);
        totals
    }
}

/// Convolves `source` into `output`, unless that is empty. Given a `cotangent` of the output's
/// shape, also finds the gradient of ⟨output, cotangent⟩ with respect to `weight`.
fn convolve(
    source: Source,
    weight: &[f32],
    grid: Grid,
    sink: Sink,
    cotangent: Option<Source>,
    output: &mut [f32],
) -> Totals {
    let (inputs, outputs) = (source.grid.channels, grid.channels);
    let tiling = Tiling::of(grid);
    let mut kernel = Planes::new(inputs, outputs);
    Kernel::apply((weight, kernel_steps(inputs * outputs)), kernel.at_mut(0), 1, inputs * outputs);

    let job = Job {
        units: grid.images * tiling.bands_per_image,
        grain: SHARD_TILES / tiling.tiles_per_band,
        start_of: &|band| tiling.rows(band).start * grid.row_len(),
    };
    job.run(output, |bands, output| {
        let convolving = !output.is_empty();
        let mut writer = Writer::new(sink, grid, tiling.rows(bands.start).start, output);
        let blocks = (bands.len() * tiling.tiles_per_band).div_ceil(BLOCK_TILES);
        let bands_per_block = bands.len().div_ceil(blocks);
        let mut patches = Planes::new(bands_per_block * tiling.tiles_per_band, inputs);
        let mut products = Planes::new(bands_per_block * tiling.tiles_per_band, outputs);
        let mut kernel_gradient = cotangent.map(|_| Planes::new(inputs, outputs));
        let (mut incoming, mut outgoing) = (Band::new(tiling, inputs, 1), Band::new(tiling, outputs, 0));

        for first in bands.clone().step_by(bands_per_block) {
            let block = (first..bands.end.min(first + bands_per_block)).zip((0..).step_by(tiling.tiles_per_band));
            let tiles = block.clone().count() * tiling.tiles_per_band;
            for (band, tile) in block.clone() {
                Input::apply(incoming.load(source, band), patches.at_mut(tile), tiling.tiles_per_band, inputs);
                if let Some(cotangent) = cotangent {
                    OutputAdjoint::apply(
                        outgoing.load(cotangent, band),
                        products.at_mut(tile),
                        tiling.tiles_per_band,
                        outputs,
                    );
                }
            }
            for point in 0..POINTS {
                let patches = patches.matrix(point, tiles);
                if let Some(gradient) = &mut kernel_gradient {
                    patches.transposed().multiply(
                        products.matrix(point, tiles),
                        gradient.plane_mut(point),
                        first > bands.start,
                    );
                }
                patches.multiply(kernel.matrix(point, inputs), products.plane_mut(point), false);
            }
            for (band, tile) in block.filter(|_| convolving) {
                let steps = outgoing.steps;
                Output::apply(products.at(tile), (&mut outgoing.values, steps), tiling.tiles_per_band, outputs);
                outgoing.values.chunks_exact(steps.row).take(tiling.rows(band).len()).for_each(|row| writer.push(row));
            }
        }
        writer.finish(kernel_gradient.map_or(Vec::new(), |gradient| {
            let mut weight = vec![0.0; weight.len()];
            KernelAdjoint::apply(gradient.at(0), (&mut weight, kernel_steps(inputs * outputs)), 1, inputs * outputs);
            weight
        }))
    })
}

/// Turns the kernel by half a turn and swaps its input and output channels.
fn mirrored(weight: &[f32], inputs: usize, outputs: usize) -> Vec<f32> {
    let taps = weight.chunks_exact(inputs * outputs).rev();
    taps.map(|tap| Matrix::new(tap, inputs, outputs).transposed().to_vec()).collect::<Vec<_>>().concat()
}

/// A whole weight as one tile, whose channels are all the pairs of input and output channel.
fn kernel_steps(pairs: usize) -> Steps {
    Steps { tile: 0, row: 3 * pairs, column: pairs }
}

#[derive(Clone, Copy)]
struct Tiling {
    height: usize,
    bands_per_image: usize,
    tiles_per_band: usize,
}

impl Tiling {
    fn of(grid: Grid) -> Self {
        Self {
            height: grid.height,
            bands_per_image: grid.height.div_ceil(TILE),
            tiles_per_band: grid.width.div_ceil(TILE),
        }
    }

    /// The rows of the batch that belong to a band's image.
    fn image_rows(self, band: usize) -> Range<usize> {
        let image = band / self.bands_per_image;
        image * self.height..(image + 1) * self.height
    }

    /// The rows of the batch that a band covers.
    fn rows(self, band: usize) -> Range<usize> {
        let image = self.image_rows(band);
        let top = image.start + band % self.bands_per_image * TILE;
        top..image.end.min(top + TILE)
    }
}

/// One band's pixels, with zeros all around the image so that transforms need no edge cases.
struct Band {
    values: Buffer,
    steps: Steps,
    tiling: Tiling,
    halo: usize,
}

impl Band {
    fn new(tiling: Tiling, channels: usize, halo: usize) -> Self {
        let row = (tiling.tiles_per_band * TILE + 2 * halo) * channels;
        let steps = Steps { tile: TILE * channels, row, column: channels };
        Self { values: Buffer::zeros((TILE + 2 * halo) * row), steps, tiling, halo }
    }

    fn load(&mut self, source: Source, band: usize) -> (&[f32], Steps) {
        let (top, image) = (self.tiling.rows(band).start, self.tiling.image_rows(band));
        for (offset, to) in self.values.chunks_exact_mut(self.steps.row).enumerate() {
            let to = &mut to[self.halo * self.steps.column..];
            match (top + offset).checked_sub(self.halo).filter(|row| image.contains(row)) {
                Some(row) => {
                    source.read_row(row, to);
                    to[source.grid.row_len()..].fill(0.0);
                }
                None => to.fill(0.0),
            }
        }
        (&self.values, self.steps)
    }
}

/// One matrix for each of the 36 points of a transformed tile.
struct Planes {
    values: Buffer,
    steps: Steps,
}

impl Planes {
    fn new(rows: usize, columns: usize) -> Self {
        // An odd number of cache lines apart, so that the 36 streams fall in different cache sets.
        let plane = (rows * columns).next_multiple_of(32) + 16;
        Self { values: Buffer::take(POINTS * plane), steps: Steps { tile: columns, row: PATCH * plane, column: plane } }
    }

    fn at(&self, tile: usize) -> (&[f32], Steps) {
        (&self.values[tile * self.steps.tile..], self.steps)
    }

    fn at_mut(&mut self, tile: usize) -> (&mut [f32], Steps) {
        (&mut self.values[tile * self.steps.tile..], self.steps)
    }

    fn matrix(&self, point: usize, rows: usize) -> Matrix<'_> {
        Matrix::new(&self.values[point * self.steps.column..], rows, self.steps.tile)
    }

    fn plane_mut(&mut self, point: usize) -> &mut [f32] {
        &mut self.values[point * self.steps.column..]
    }
}
