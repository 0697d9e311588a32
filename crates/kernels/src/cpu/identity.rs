//! The operation that only stores its activated input.

use super::Algorithm;
use super::rows::{Grid, Sink, Source, Writer};
use super::shards::Totals;

pub struct Identity;

impl Algorithm for Identity {
    fn output(&self, input: Grid) -> Grid {
        input
    }

    fn forward(&self, input: Source, sink: Sink, output: &mut [f32]) -> Totals {
        let grid = input.grid;
        grid.by_images(output, |images, output| {
            let rows = images.start * grid.height..images.end * grid.height;
            let (mut writer, mut values) = (Writer::new(sink, grid, rows.start, output), vec![0.0; grid.row_len()]);
            for row in rows {
                input.read_row(row, &mut values);
                writer.push(&values);
            }
            writer.finish(Vec::new())
        })
    }

    fn backward(&self, input: Source, output_gradient: Source, input_gradient: &mut [f32]) -> Totals {
        if input_gradient.is_empty() {
            return Totals::default();
        }
        self.forward(output_gradient, Sink::InputGradient(input), input_gradient)
    }
}
