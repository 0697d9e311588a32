//! Any convolution, as one matrix product for each image over its unfolded patches.

use super::Algorithm;
use super::buffer::Buffer;
use super::matmul::Matrix;
use super::rows::{Grid, Sink, Source, Writer};
use super::shards::Totals;
use super::vectorised;

/// Runs up to this long are copied as a whole so many floats, which needs no call. The next run overwrites the excess.
const SHORT_RUN: usize = 12;

pub struct Direct<'a> {
    /// `[side, side, inputs, outputs]`.
    pub weight: &'a [f32],
    pub side: usize,
    pub stride: usize,
    pub outputs: usize,
}

impl Algorithm for Direct<'_> {
    fn output(&self, input: Grid) -> Grid {
        let [height, width] = [input.height, input.width].map(|extent| extent.div_ceil(self.stride));
        Grid { images: input.images, height, width, channels: self.outputs }
    }

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals {
        let grid = self.output(input.grid);
        grid.by_images(output, |images, output| {
            let mut writer = Writer::new(sink, grid, images.start * grid.height, output);
            let mut patches = Patches::new(self, input.grid);
            let mut product = Buffer::take(grid.image_len());
            for image in images {
                patches.unfold(input, image).multiply(self.matrix(), &mut product, false);
                product.chunks_exact(grid.row_len()).for_each(|row| writer.push(row));
            }
            writer.finish(Vec::new())
        })
    }

    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals {
        let (grid, wanted) = (output_gradient.grid, !input_gradient.is_empty());
        let transposed = self.matrix().transposed().to_vec();
        let transposed = Matrix::new(&transposed, self.outputs, transposed.len() / self.outputs);
        input.grid.by_images(input_gradient, |images, output| {
            let mut writer =
                Writer::new(Sink::InputGradient(input), input.grid, images.start * input.grid.height, output);
            let mut patches = Patches::new(self, input.grid);
            let mut weight = vec![0.0; self.weight.len()];
            for image in images {
                let gradient = &output_gradient.values[image * grid.image_len()..];
                let gradient = Matrix::new(gradient, grid.height * grid.width, self.outputs);
                patches.unfold(input, image).transposed().multiply(gradient, &mut weight, true);
                if wanted {
                    gradient.multiply(transposed, &mut patches.unfolded, false);
                    patches.fold(&mut writer);
                }
            }
            writer.finish(weight)
        })
    }
}

impl Direct<'_> {
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(self.weight, self.weight.len() / self.outputs, self.outputs)
    }
}

/// One image, both zero-padded and unfolded to a row for each output pixel.
struct Patches {
    padded: Buffer,
    unfolded: Buffer,
    /// Where in `padded` each run of `unfolded` starts. A run is one row of one patch.
    starts: Vec<usize>,
    run_len: usize,
    patch_len: usize,
    padded_row_len: usize,
    /// Where in `padded` the image's first pixel lies.
    origin: usize,
    height: usize,
}

impl Patches {
    fn new(conv: &Direct, input: Grid) -> Self {
        let (output, margin) = (conv.output(input), conv.side / 2);
        let padded_row_len = (input.width + 2 * margin) * input.channels;
        let mut starts = Vec::with_capacity(output.height * output.width * conv.side);
        for y in 0..output.height {
            for x in 0..output.width {
                let corner = conv.stride * (y * padded_row_len + x * input.channels);
                starts.extend((0..conv.side).map(|row| corner + row * padded_row_len));
            }
        }
        let run_len = conv.side * input.channels;
        Self {
            padded: Buffer::zeros((input.height + 2 * margin) * padded_row_len + SHORT_RUN),
            unfolded: Buffer::take(starts.len() * run_len + SHORT_RUN),
            starts,
            run_len,
            patch_len: conv.side * run_len,
            padded_row_len,
            origin: margin * (padded_row_len + input.channels),
            height: input.height,
        }
    }

    fn unfold(&mut self, input: Source, image: usize) -> Matrix<'_> {
        let padded = &mut *self.padded;
        for y in 0..self.height {
            input.read_row(image * self.height + y, &mut padded[self.origin + y * self.padded_row_len..]);
        }
        let (unfolded, run_len) = (&mut *self.unfolded, self.run_len);
        for (run, &start) in self.starts.iter().enumerate() {
            let (from, to) = (&padded[start..], &mut unfolded[run * run_len..]);
            if run_len <= SHORT_RUN {
                to[..SHORT_RUN].copy_from_slice(&from[..SHORT_RUN]);
            } else {
                to[..run_len].copy_from_slice(&from[..run_len]);
            }
        }
        Matrix::new(unfolded, self.starts.len() * run_len / self.patch_len, self.patch_len)
    }

    /// The adjoint of `unfold`: adds each patch back where it came from, and writes the image.
    fn fold(&mut self, writer: &mut Writer) {
        let padded = &mut *self.padded;
        padded.fill(0.0);
        vectorised!(_ => for (run, &start) in self.unfolded.chunks_exact(self.run_len).zip(&self.starts) {
            add(run, &mut padded[start..]);
        });
        (0..self.height).for_each(|y| writer.push(&padded[self.origin + y * self.padded_row_len..]));
        // `unfold` relies on a border of zeros.
        padded.fill(0.0);
    }
}

#[inline(always)]
fn add(values: &[f32], to: &mut [f32]) {
    for (to, value) in to.iter_mut().zip(values) {
        *to += value;
    }
}
