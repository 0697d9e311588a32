//! Wide ResNet (Zagoruyko and Komodakis, 2016), in the form that FixMatch uses.

use crate::engine::Engine;
use crate::layers::{Conv, NormActivation};
use crate::{Layout, Portable};

const STEM_CHANNELS: usize = 16;
const SLOPE: f32 = 0.1;

pub struct WideResNet {
    image: [usize; 3],
    stem: Conv,
    blocks: Vec<Block>,
    norm: NormActivation,
    width: usize,
}

impl WideResNet {
    pub fn new(layout: &mut Layout, image: [usize; 3], blocks_per_stage: usize, widening: usize) -> Self {
        let stem = Conv::new(layout, "stem", [image[2], STEM_CHANNELS], 3, 1);
        let (mut blocks, mut channels) = (Vec::new(), STEM_CHANNELS);
        for stage in 0..3 {
            for index in 0..blocks_per_stage {
                let inputs = std::mem::replace(&mut channels, (STEM_CHANNELS * widening) << stage);
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                layout.start_block(blocks.len());
                blocks.push(Block::new(layout, &format!("stage{stage}.block{index}"), [inputs, channels], stride));
            }
        }
        let norm = NormActivation::new(layout, "norm", channels, SLOPE);
        Self { image, stem, blocks, norm, width: channels }
    }
}

impl Portable for WideResNet {
    fn width(&self) -> usize {
        self.width
    }

    fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let images = engine.images(rows, self.image);
        let stem = engine.conv(&self.stem, images, None);
        let maps = self.blocks.iter().fold(stem, |maps, block| block.forward(engine, maps));
        let activated = engine.norm(&self.norm, &maps);
        engine.mean_pool(activated)
    }
}

struct Block {
    norm0: NormActivation,
    conv0: Conv,
    norm1: NormActivation,
    conv1: Conv,
    shortcut: Shortcut,
}

/// Where the width changes, a 1×1 convolution replaces the identity.
enum Shortcut {
    Identity,
    /// In the first stage.
    FromActivation(Conv),
    FromInput(Conv),
}

impl Block {
    fn new(layout: &mut Layout, name: &str, channels: [usize; 2], stride: usize) -> Self {
        let [inputs, outputs] = channels;
        let projection = |layout: &mut Layout| Conv::new(layout, &format!("{name}.shortcut"), channels, 1, stride);
        Self {
            norm0: NormActivation::new(layout, &format!("{name}.norm0"), inputs, SLOPE),
            conv0: Conv::new(layout, &format!("{name}.conv0"), channels, 3, stride),
            norm1: NormActivation::new(layout, &format!("{name}.norm1"), outputs, SLOPE),
            conv1: Conv::new(layout, &format!("{name}.conv1"), [outputs; 2], 3, 1),
            shortcut: match stride {
                _ if inputs == outputs => Shortcut::Identity,
                1 => Shortcut::FromActivation(projection(layout)),
                _ => Shortcut::FromInput(projection(layout)),
            },
        }
    }

    fn forward<E: Engine>(&self, engine: &mut E, input: E::Maps) -> E::Maps {
        let activated = engine.norm(&self.norm0, &input);
        let shortcut = match &self.shortcut {
            Shortcut::Identity => input,
            Shortcut::FromActivation(conv) => engine.conv(conv, activated.clone(), None),
            Shortcut::FromInput(conv) => {
                let input = engine.unchanged(input);
                engine.conv(conv, input, None)
            }
        };
        let hidden = engine.conv(&self.conv0, activated, None);
        let hidden = engine.norm(&self.norm1, &hidden);
        engine.conv(&self.conv1, hidden, Some(shortcut))
    }
}
