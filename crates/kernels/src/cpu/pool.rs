//! Max pooling over 2×2 cells, and the mean over a whole image.

use super::rows::{Grid, Sink, Source, Writer};
use super::shards::Totals;
use super::{Algorithm, vectorised};

pub struct MaxPool;

impl Algorithm for MaxPool {
    fn output(&self, input: Grid) -> Grid {
        Grid { height: input.height / 2, width: input.width / 2, ..input }
    }

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals {
        let grid = self.output(input.grid);
        grid.by_images(output, |images, output| {
            let mut writer = Writer::new(sink, grid, images.start * grid.height, output);
            let mut pair = RowPair::new(input.grid);
            let mut maxima = vec![0.0; grid.row_len()];
            for image in images {
                for y in 0..grid.height {
                    pair.load(input, image, y);
                    vectorised!(_ => for (x, to) in maxima.chunks_exact_mut(grid.channels).enumerate() {
                        cell_maxima(pair.cell(x), to);
                    });
                    writer.push(&maxima);
                }
            }
            writer.finish(Vec::new())
        })
    }

    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals {
        let (grid, pooled) = (input.grid, output_gradient.grid);
        grid.by_images(input_gradient, |images, output| {
            let mut writer = Writer::new(Sink::InputGradient(input), grid, images.start * grid.height, output);
            let (mut pair, mut routed) = (RowPair::new(grid), RowPair::new(grid));
            let zeros = vec![0.0; grid.row_len()];
            for image in images {
                for y in 0..pooled.height {
                    pair.load(input, image, y);
                    let gradient = output_gradient.raw_row(image * pooled.height + y);
                    vectorised!(_ => for (x, gradient) in gradient.chunks_exact(grid.channels).enumerate() {
                        let [a, b, c, d] = routed.cell_mut(x);
                        route(pair.cell(x), gradient, a, b, c, d);
                    });
                    routed.rows.iter().for_each(|row| writer.push(row));
                }
                if grid.height % 2 == 1 {
                    writer.push(&zeros);
                }
            }
            writer.finish(Vec::new())
        })
    }
}

/// The two input rows behind one row of maxima.
struct RowPair {
    rows: [Vec<f32>; 2],
    channels: usize,
}

impl RowPair {
    fn new(grid: Grid) -> Self {
        Self { rows: [0, 1].map(|_| vec![0.0; grid.row_len()]), channels: grid.channels }
    }

    fn load(&mut self, input: Source, image: usize, y: usize) {
        for (row, to) in (image * input.grid.height + 2 * y..).zip(&mut self.rows) {
            input.read_row(row, to);
        }
    }

    #[inline(always)]
    fn cell(&self, x: usize) -> [&[f32]; 4] {
        let (start, [top, bottom]) = (2 * x * self.channels, &self.rows);
        let ((a, b), (c, d)) = (top[start..].split_at(self.channels), bottom[start..].split_at(self.channels));
        [a, b, c, d]
    }

    #[inline(always)]
    fn cell_mut(&mut self, x: usize) -> [&mut [f32]; 4] {
        let (start, [top, bottom]) = (2 * x * self.channels, &mut self.rows);
        let ((a, b), (c, d)) = (top[start..].split_at_mut(self.channels), bottom[start..].split_at_mut(self.channels));
        [a, b, c, d]
    }
}

#[inline(always)]
fn larger(first: f32, second: f32) -> f32 {
    if second > first { second } else { first }
}

#[inline(always)]
fn cell_maxima([a, b, c, d]: [&[f32]; 4], to: &mut [f32]) {
    for ((((to, &a), &b), &c), &d) in to.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *to = larger(larger(a, b), larger(c, d));
    }
}

/// Sends each gradient to its cell's maximum: the first, in a tie.
#[inline(always)]
fn route(
    [a, b, c, d]: [&[f32]; 4],
    gradient: &[f32],
    to_a: &mut [f32],
    to_b: &mut [f32],
    to_c: &mut [f32],
    to_d: &mut [f32],
) {
    let len = gradient.len();
    let (a, b, c, d) = (&a[..len], &b[..len], &c[..len], &d[..len]);
    let (to_a, to_b, to_c, to_d) = (&mut to_a[..len], &mut to_b[..len], &mut to_c[..len], &mut to_d[..len]);
    let choose = |second_wins: bool, gradient: f32| if second_wins { (0.0, gradient) } else { (gradient, 0.0) };
    for i in 0..len {
        let (top, bottom) = choose(larger(c[i], d[i]) > larger(a[i], b[i]), gradient[i]);
        (to_a[i], to_b[i]) = choose(b[i] > a[i], top);
        (to_c[i], to_d[i]) = choose(d[i] > c[i], bottom);
    }
}

pub struct MeanPool;

impl Algorithm for MeanPool {
    fn output(&self, input: Grid) -> Grid {
        Grid { height: 1, width: 1, ..input }
    }

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals {
        let (grid, pooled) = (input.grid, self.output(input.grid));
        let share = ((grid.height * grid.width) as f32).recip();
        pooled.by_images(output, |images, output| {
            let mut writer = Writer::new(sink, pooled, images.start, output);
            let (mut row, mut means) = (vec![0.0; grid.row_len()], vec![0.0; grid.channels]);
            for image in images {
                means.fill(0.0);
                for y in 0..grid.height {
                    input.read_row(image * grid.height + y, &mut row);
                    for pixel in row.chunks_exact(grid.channels) {
                        means.iter_mut().zip(pixel).for_each(|(mean, value)| *mean += value * share);
                    }
                }
                writer.push(&means);
            }
            writer.finish(Vec::new())
        })
    }

    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals {
        let grid = input.grid;
        let share = ((grid.height * grid.width) as f32).recip();
        grid.by_images(input_gradient, |images, output| {
            let mut writer = Writer::new(Sink::InputGradient(input), grid, images.start * grid.height, output);
            for image in images {
                let pixel: Vec<f32> = output_gradient.raw_row(image).iter().map(|gradient| gradient * share).collect();
                let row = pixel.repeat(grid.width);
                (0..grid.height).for_each(|_| writer.push(&row));
            }
            writer.finish(Vec::new())
        })
    }
}
