//! A small CNN: three stages of two convolutions, each with batch norm and a ReLU. Between stages,
//! max pooling halves the side and the channels double.

use crate::engine::Engine;
use crate::layers::{Conv, NormActivation};
use crate::{Layout, Portable};

pub struct Cnn {
    image: [usize; 3],
    stages: [[(Conv, NormActivation); 2]; 3],
    width: usize,
}

impl Cnn {
    pub fn new(layout: &mut Layout, image: [usize; 3], width: usize) -> Self {
        let mut channels = image[2];
        let stages = [0, 1, 2].map(|stage| {
            layout.start_block(stage);
            [0, 1].map(|index| {
                let inputs = std::mem::replace(&mut channels, width << stage);
                let conv = Conv::new(layout, &format!("stage{stage}.conv{index}"), [inputs, channels], 3, 1);
                (conv, NormActivation::new(layout, &format!("stage{stage}.norm{index}"), channels, 0.0))
            })
        });
        Self { image, stages, width: channels }
    }
}

impl Portable for Cnn {
    fn width(&self) -> usize {
        self.width
    }

    fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let mut images = engine.images(rows, self.image);
        for (index, stage) in self.stages.iter().enumerate() {
            if index > 0 {
                images = engine.max_pool(images);
            }
            for (conv, norm) in stage {
                let maps = engine.conv(conv, images, None);
                images = engine.norm(norm, &maps);
            }
        }
        engine.mean_pool(images)
    }
}
