//! ResNet-9, with max pooling before batch norm, so that the norm and the ReLU see a quarter of the pixels.

use crate::engine::Engine;
use crate::layers::{Conv, NormActivation};
use crate::{Layout, Portable};

pub struct ResNet9 {
    image: [usize; 3],
    stem: Block,
    stages: [Stage; 3],
    width: usize,
}

/// Doubles the channels, and halves the image size unless it is one pixel.
struct Stage {
    has_pooling: bool,
    pooled: Block,
    residual: Option<[Block; 2]>,
}

struct Block {
    conv: Conv,
    norm: NormActivation,
}

impl ResNet9 {
    pub fn new(layout: &mut Layout, image: [usize; 3], width: usize) -> Self {
        let stem = Block::new(layout, "stem", [image[2], width]);
        let stages = [0, 1, 2].map(|stage| {
            layout.start_block(stage);
            let channels = width << (stage + 1);
            let mut add_block =
                |name: &str, inputs| Block::new(layout, &format!("stage{stage}.{name}"), [inputs, channels]);
            let pooled = add_block("pooled", channels / 2);
            Stage {
                has_pooling: image[0] >> stage > 1,
                pooled,
                residual: (stage != 1).then(|| ["residual0", "residual1"].map(|name| add_block(name, channels))),
            }
        });
        Self { image, stem, stages, width: 8 * width }
    }
}

impl Portable for ResNet9 {
    fn width(&self) -> usize {
        self.width
    }

    fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let images = engine.images(rows, self.image);
        let stem = self.stem.forward(engine, images);
        let features = self.stages.iter().fold(stem, |input, stage| stage.forward(engine, input));
        engine.mean_pool(features)
    }
}

impl Stage {
    fn forward<E: Engine>(&self, engine: &mut E, input: E::Activated) -> E::Activated {
        let maps = engine.conv(&self.pooled.conv, input, None);
        let maps = if self.has_pooling { engine.max_pool_maps(maps) } else { maps };
        let activated = engine.norm(&self.pooled.norm, &maps);
        let Some(blocks) = &self.residual else { return activated };
        let shortcut = engine.store_activation(activated, None);
        let input = engine.unchanged(shortcut.clone());
        let branch = blocks.iter().fold(input, |input, block| block.forward(engine, input));
        let sum = engine.store_activation(branch, Some(shortcut));
        engine.unchanged(sum)
    }
}

impl Block {
    fn new(layout: &mut Layout, name: &str, channels: [usize; 2]) -> Self {
        Self {
            conv: Conv::new(layout, &format!("{name}.conv"), channels, 3, 1),
            norm: NormActivation::new(layout, &format!("{name}.norm"), channels[1], 0.0),
        }
    }

    fn forward<E: Engine>(&self, engine: &mut E, input: E::Activated) -> E::Activated {
        let maps = engine.conv(&self.conv, input, None);
        engine.norm(&self.norm, &maps)
    }
}
