//! ResNet (He et al., 2016), with its batch norms folded into the convolutions and their biases.

use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::layers::Conv;
use crate::network::Layout;

/// One residual block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Residual {
    /// The side and the output channels of each convolution. The one of side 3 that comes first has the stride.
    pub convolutions: Vec<[usize; 2]>,
    /// 1, or 2 where the picture halves.
    pub stride: usize,
}

pub struct ResNet {
    side: usize,
    colours: [usize; 2],
    stem: Unit,
    blocks: Vec<Block>,
    pub width: usize,
}

struct Block {
    units: Vec<Unit>,
    /// Its bias is part of the last unit's.
    shortcut: Option<Conv>,
}

/// A convolution, a bias and a ReLU.
struct Unit(Conv, usize);

impl ResNet {
    pub fn new(layout: &mut Layout, side: usize, stem: usize, residuals: &[Residual]) -> Self {
        let (colours, mut channels) = (layout.scale_and_shift("colours", 3), stem);
        let stem = Unit::new(layout, "stem", [3, stem], 7, 2);
        let block = |(index, residual): (usize, &Residual)| {
            let (name, inputs) = (layout.start_block(index), channels);
            let strided = residual.convolutions.iter().position(|&[side, _]| side == 3);
            let unit = |(nth, &[side, outputs]): (usize, &[usize; 2])| {
                let stride = if Some(nth) == strided { residual.stride } else { 1 };
                Unit::new(
                    layout,
                    &format!("{name}.conv{nth}"),
                    [std::mem::replace(&mut channels, outputs), outputs],
                    side,
                    stride,
                )
            };
            let units = residual.convolutions.iter().enumerate().map(unit).collect();
            let reshapes = inputs != channels || residual.stride != 1;
            Block {
                units,
                shortcut: reshapes
                    .then(|| Conv::new(layout, &format!("{name}.shortcut"), [inputs, channels], 1, residual.stride)),
            }
        };
        Self { side, colours, stem, blocks: residuals.iter().enumerate().map(block).collect(), width: channels }
    }

    pub fn forward<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let rows = engine.scale_colours(self.colours, rows);
        let images = engine.images(rows, [self.side, self.side, 3]);
        let stem = self.stem.forward(engine, images, None);
        let mut maps = engine.overlapping_max_pool(stem);
        for block in &self.blocks {
            let input = engine.unchanged(maps.clone());
            let shortcut = block.shortcut.as_ref().map_or_else(|| maps.clone(), |conv| engine.conv(conv, input, None));
            for (unit, number) in block.units.iter().zip(1..) {
                let input = engine.unchanged(maps);
                maps = unit.forward(engine, input, (number == block.units.len()).then(|| shortcut.clone()));
            }
        }
        let last = engine.unchanged(maps);
        engine.mean_pool(last)
    }
}

impl Unit {
    fn new(layout: &mut Layout, name: &str, channels: [usize; 2], side: usize, stride: usize) -> Self {
        Self(Conv::new(layout, name, channels, side, stride), layout.table(format!("{name}.bias"), &channels[1..]))
    }

    fn forward<E: Engine>(&self, engine: &mut E, input: E::Activated, residual: Option<E::Maps>) -> E::Maps {
        let output = engine.conv(&self.0, input, residual);
        engine.rectify(self.1, output)
    }
}
