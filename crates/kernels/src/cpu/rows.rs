//! The element-wise work before and after an operation, one row of pixels at a time.

use super::norm::Activation;
use super::shards::{Job, Totals};
use super::vectorised;

/// The shape of a channels-last batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub images: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Grid {
    pub fn dims(self) -> [usize; 4] {
        [self.images, self.height, self.width, self.channels]
    }

    pub fn row_len(self) -> usize {
        self.width * self.channels
    }

    pub fn image_len(self) -> usize {
        self.height * self.row_len()
    }

    pub fn len(self) -> usize {
        self.images * self.image_len()
    }

    pub fn pixels(self) -> usize {
        self.images * self.height * self.width
    }

    /// Shards a job that writes this grid by whole images.
    pub fn by_images(
        self,
        output: &mut [f32],
        work: impl Fn(std::ops::Range<usize>, &mut [f32]) -> Totals + Sync,
    ) -> Totals {
        Job { units: self.images, grain: 8, start_of: &|image| image * self.image_len() }.run(output, work)
    }
}

/// A tensor that is normalised and activated as it is read. Rows count through the whole batch.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub values: &'a [f32],
    pub grid: Grid,
    pub activation: Option<&'a Activation>,
}

impl<'a> Source<'a> {
    pub fn raw_row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.grid.row_len()..][..self.grid.row_len()]
    }

    /// Writes the activated row to the start of `to`.
    pub fn read_row(&self, row: usize, to: &mut [f32]) {
        let to = &mut to[..self.grid.row_len()];
        match self.activation {
            Some(activation) => activation.apply(self.raw_row(row), to),
            None => to.copy_from_slice(self.raw_row(row)),
        }
    }
}

/// What happens to a computed row on its way into memory.
#[derive(Clone, Copy)]
pub enum Sink<'a> {
    /// Adds the residual. Sums the values and their squares.
    Output { residual: Option<&'a [f32]> },
    /// Takes a gradient back through this input's activation. Sums what the norm's gradient needs.
    InputGradient(Source<'a>),
}

/// Writes one shard's rows, in order.
pub struct Writer<'a> {
    sink: Sink<'a>,
    grid: Grid,
    row: usize,
    rest: &'a mut [f32],
    /// Sums for each position in a row. Folding them by channel waits for the end.
    sums: [Vec<f32>; 2],
}

impl<'a> Writer<'a> {
    pub fn new(sink: Sink<'a>, grid: Grid, first_row: usize, output: &'a mut [f32]) -> Self {
        Self { sink, grid, row: first_row, rest: output, sums: [0, 1].map(|_| vec![0.0; grid.row_len()]) }
    }

    /// Takes the next row from the start of `computed`.
    pub fn push(&mut self, computed: &[f32]) {
        let len = self.grid.row_len();
        let to = self.rest.split_off_mut(..len).expect("the shard has room for the row");
        let [first, second] = &mut self.sums;
        match self.sink {
            Sink::Output { residual } => {
                let residual = residual.map(|residual| &residual[self.row * len..][..len]);
                vectorised!(_ => store(computed, residual, to, first, second));
            }
            Sink::InputGradient(input) => match input.activation {
                Some(activation) => activation.pull_back(input.raw_row(self.row), computed, to, first, second),
                None => to.copy_from_slice(&computed[..len]),
            },
        }
        self.row += 1;
    }

    pub fn finish(self, weight: Vec<f32>) -> Totals {
        let mut sums = vec![[0.0; 2]; self.grid.channels];
        for (which, by_position) in self.sums.iter().enumerate() {
            for pixel in by_position.chunks_exact(self.grid.channels) {
                sums.iter_mut().zip(pixel).for_each(|(sum, &part)| sum[which] += f64::from(part));
            }
        }
        Totals { sums, weight }
    }
}

#[inline(always)]
fn store(computed: &[f32], residual: Option<&[f32]>, to: &mut [f32], sums: &mut [f32], squares: &mut [f32]) {
    let len = to.len();
    let (computed, sums, squares) = (&computed[..len], &mut sums[..len], &mut squares[..len]);
    let residual = residual.map(|residual| &residual[..len]);
    for i in 0..len {
        let value = residual.map_or(computed[i], |residual| computed[i] + residual[i]);
        to[i] = value;
        sums[i] += value;
        squares[i] += value * value;
    }
}
