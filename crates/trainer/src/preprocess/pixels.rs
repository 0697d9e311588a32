//! Pictures for a network that reads pixels.

use halflit_data::{ImageShape, Images, Table};
use halflit_onnx::{Graph, Value};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::scaling::{Scaling, moments};
use crate::Result;
use crate::config::Scale;
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::upload::PixelScaling;

/// Enough pictures to know a channel's mean and spread.
const SAMPLED_IMAGES: usize = 2048;
/// And no more than so many bytes of them.
const SAMPLED_BYTES: usize = 64 << 20;

/// The scaling of each channel.
pub fn fit(images: &Images, scale: Scale) -> Vec<Scaling> {
    let channels = images.shape.channels;
    if scale == Scale::None {
        return vec![Scaling { centre: 0.0, spread: 255.0 }; channels];
    }
    let stride = images.count().div_ceil(SAMPLED_IMAGES.min(SAMPLED_BYTES / images.shape.bytes()));
    let sample: Vec<_> =
        (0..images.count()).into_par_iter().step_by(stride).filter_map(|index| images.read(index)).collect();
    moments(sample.iter().flat_map(|picture| picture.chunks_exact(channels)), channels)
        .into_iter()
        .map(Scaling::standard)
        .collect()
}

pub fn inputs(images: Images, channels: &[Scaling]) -> Inputs {
    let per_byte =
        |of: fn(&Scaling) -> f64| channels.iter().cycle().take(images.shape.bytes()).map(|by| of(by) as f32).collect();
    let scaling = PixelScaling {
        image_size: images.shape.side,
        gain: per_byte(|by| by.spread.recip()),
        offset: per_byte(|by| -by.centre / by.spread),
    };
    Inputs::Images(images, scaling)
}

/// A table whose rows are grey pictures.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PixelTable {
    pub side: usize,
    /// The values that become 0 and 255.
    black: f64,
    white: f64,
}

impl PixelTable {
    pub fn fit(table: &Table, side: usize) -> Result<Self> {
        let columns = table.columns.used().filter(|(_, kind)| **kind == halflit_data::Kind::Number).count();
        if columns != side * side || columns != table.columns.used().count() {
            invalid!(
                "data.image_size = {side} reads each row as {} pixels, but the table has {} columns, {columns} of them \
                 numbers. Correct it, or use a recipe for tables, which does not set it.",
                side * side,
                table.columns.used().count()
            );
        }
        let (black, white) =
            table.values.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
        Ok(Self { side, black, white: if white > black { white } else { black + 1.0 } })
    }

    /// A gap is black.
    pub fn apply(self, table: &Table) -> Images {
        let pixels =
            table.values.iter().map(|value| (255.0 * (value - self.black) / (self.white - self.black)).round() as u8);
        Images::new(ImageShape::new(self.side, 1), pixels.collect())
    }

    pub fn export(self, graph: &mut Graph, values: &Value) -> Value {
        let lifted = graph.op_scalar("Sub", values, self.black as f32);
        let stretched = graph.op_scalar("Mul", &lifted, 255.0);
        let stretched = graph.op_scalar("Div", &stretched, (self.white - self.black) as f32);
        // ONNX's own rounding takes halves to the even side.
        let raised = graph.op_scalar("Add", &stretched, 0.5);
        let (rounded, [black, white]) =
            (graph.op("Floor", &[&raised]), [0.0, 255.0].map(|end| graph.floats(&[], &[end])));
        let (clipped, is_gap) = (graph.op("Clip", &[&rounded, &black, &white]), graph.op("IsNaN", &[values]));
        graph.op("Where", &[&is_gap, &black, &clipped])
    }
}
