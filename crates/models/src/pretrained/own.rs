//! A network that Halflit has pretrained on pictures.

use crate::backbone::Trunk;
use crate::engine::Engine;
use crate::{Architecture, InputShape, Layout, Structure};

pub struct Own {
    colours: [usize; 2],
    trunk: Trunk,
}

impl Own {
    pub fn new(layout: &mut Layout, architecture: Architecture, side: usize, channels: usize) -> Result<Self, String> {
        let colours = layout.scale_and_shift("colours", channels);
        let backbone = architecture.backbone(layout, InputShape::Image { side, channels })?;
        Ok(Self { colours, trunk: Trunk::new(layout, backbone, true) })
    }

    pub fn width(&self) -> usize {
        self.trunk.width()
    }

    pub fn forward<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let scaled = engine.scale_colours(self.colours, rows);
        self.trunk.features(engine, scaled)
    }
}
