//! A linear layer with its ReLU, sharded by rows.

use std::ops::Range;

use burn::backend::TensorMetadata;
use burn::backend::flex::FlexTensor;

use super::matmul::Matrix;
use super::shards::{Job, Totals};
use super::{floats, tensor, vectorised};

/// Each shard has a weight gradient of its own to add up.
const SHARD_ROWS: usize = 128;
/// Multiplications that are worth handing to another thread.
const LEAST_SHARED: usize = 200_000;

#[derive(Clone, Debug)]
pub struct Operands {
    input: FlexTensor,
    weight: FlexTensor,
    rectify: bool,
    rows: usize,
    inputs: usize,
    outputs: usize,
}

impl Operands {
    pub fn new(input: &FlexTensor, weight: &FlexTensor, rectify: bool) -> Self {
        let ([rows, inputs], weights) = (input.shape().dims(), weight.shape().num_elements());
        Self {
            input: input.to_contiguous(),
            weight: weight.to_contiguous(),
            rectify,
            rows,
            inputs,
            outputs: weights / inputs,
        }
    }

    pub fn forward(&self, bias: &FlexTensor) -> FlexTensor {
        assert_eq!(bias.shape().dims(), [self.outputs], "the bias");
        let mut output = floats(&bias.to_contiguous()).repeat(self.rows);
        self.sharded(self.rows, &|row| row * self.outputs, &mut output, |rows, output| {
            self.add_product(rows, output);
            if self.rectify {
                // `max` would hide a NaN, and an `if` becomes a masked store, which is slow on AMD's cores.
                vectorised!(_ => output.iter_mut().for_each(|value| *value *= f32::from(*value > 0.0)));
            }
            Totals::default()
        });
        tensor(output, [self.rows, self.outputs])
    }

    /// Returns the gradients of the input, if wanted, the weight and the bias.
    pub fn backward(&self, output: &FlexTensor, gradient: &FlexTensor, input_wanted: bool) -> [Option<FlexTensor>; 3] {
        let (gradient, weights) = (gradient.to_contiguous(), self.inputs * self.outputs);
        // Rows that only make targets, and rejected ones, have no gradient. In FixMatch that is about half of them.
        let is_live = |row: &[f32]| row.iter().fold(false, |any, &part| any | (part != 0.0));
        let rows = floats(&gradient).chunks_exact(self.outputs).enumerate();
        let live = Vec::from_iter(rows.filter(|(_, row)| is_live(row)).map(|(place, _)| place));
        let first_row = |place: usize| if place == 0 { 0 } else { live.get(place).copied().unwrap_or(self.rows) };
        let shard = |places: Range<usize>, input_gradient: &mut [f32]| {
            let (first, rows) = (first_row(places.start), &live[places]);
            let (gradient, mut input) = (self.before_relu(output, &gradient, rows), gathered(&self.input, rows));
            // The bias's gradient follows the weight's.
            let mut weight = vec![0.0; weights + self.outputs];
            vectorised!(_ => for row in gradient.chunks_exact(self.outputs) {
                weight[weights..].iter_mut().zip(row).for_each(|(sum, part)| *sum += part);
            });
            let gradient = Matrix::new(&gradient, rows.len(), self.outputs);
            Matrix::new(&input, rows.len(), self.inputs).transposed().multiply(gradient, &mut weight, false);
            if input_wanted {
                gradient.multiply(self.weight().transposed(), &mut input, false);
                for (found, row) in input.chunks_exact(self.inputs).zip(rows) {
                    input_gradient[(row - first) * self.inputs..][..self.inputs].copy_from_slice(found);
                }
            }
            Totals { sums: Vec::new(), weight }
        };
        let mut input_gradient = vec![0.0; if input_wanted { self.rows * self.inputs } else { 0 }];
        let mut weight =
            self.sharded(live.len(), &|place| first_row(place) * self.inputs, &mut input_gradient, shard).weight;
        let bias = weight.split_off(weights);
        let input = input_wanted.then(|| tensor(input_gradient, [self.rows, self.inputs]));
        [input, Some(tensor(weight, [weights])), Some(tensor(bias, [self.outputs]))]
    }

    /// These rows of the gradient, taken back through the ReLU if there is one.
    fn before_relu(&self, output: &FlexTensor, gradient: &FlexTensor, rows: &[usize]) -> Vec<f32> {
        let (mut gradient, output) = (gathered(gradient, rows), floats(output));
        if self.rectify {
            vectorised!(_ => for (gradient, row) in gradient.chunks_exact_mut(self.outputs).zip(rows) {
                for (gradient, &output) in gradient.iter_mut().zip(&output[row * self.outputs..]) {
                    *gradient *= f32::from(output > 0.0);
                }
            });
        }
        gradient
    }

    fn sharded(
        &self,
        rows: usize,
        start_of: &(dyn Fn(usize) -> usize + Sync),
        output: &mut [f32],
        work: impl Fn(Range<usize>, &mut [f32]) -> Totals + Sync,
    ) -> Totals {
        if rows * self.inputs * self.outputs < LEAST_SHARED {
            return work(0..rows, output);
        }
        Job { units: rows, grain: SHARD_ROWS, start_of }.run(output, work)
    }

    fn add_product(&self, rows: Range<usize>, output: &mut [f32]) {
        let input = &floats(&self.input)[rows.start * self.inputs..];
        if rows.len() != 1 {
            return Matrix::new(input, rows.len(), self.inputs).multiply(self.weight(), output, true);
        }
        // `gemm` sums a lone row in another order, so an item would round differently alone than among others.
        let mut twice = output[..self.outputs].repeat(2);
        Matrix::with_step(input, 2, self.inputs, 0).multiply(self.weight(), &mut twice, true);
        output[..self.outputs].copy_from_slice(&twice[..self.outputs]);
    }

    fn weight(&self) -> Matrix<'_> {
        Matrix::new(floats(&self.weight), self.inputs, self.outputs)
    }
}

/// These rows of a matrix, one after another.
fn gathered(matrix: &FlexTensor, rows: &[usize]) -> Vec<f32> {
    let ([_, width], matrix) = (matrix.shape().dims(), floats(matrix));
    let mut gathered = Vec::with_capacity(rows.len() * width);
    rows.iter().for_each(|row| gathered.extend_from_slice(&matrix[row * width..][..width]));
    gathered
}
