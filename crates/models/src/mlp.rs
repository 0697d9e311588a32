//! Hidden layers with ReLUs. Without any, the network is a linear classifier.

use crate::engine::Engine;
use crate::layers::Linear;
use crate::{Layout, Portable, Role};

pub struct Mlp {
    hidden: Vec<Linear>,
    width: usize,
}

impl Mlp {
    pub fn new(layout: &mut Layout, mut inputs: usize, widths: &[usize]) -> Self {
        let mut hidden = Vec::new();
        for (index, &width) in widths.iter().enumerate() {
            layout.start_block(index);
            hidden.push(Linear::new(layout, &format!("hidden{index}"), [inputs, width], Role::Hidden));
            inputs = width;
        }
        Self { hidden, width: inputs }
    }
}

impl Portable for Mlp {
    fn width(&self) -> usize {
        self.width
    }

    fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        self.hidden.iter().fold(rows, |rows, layer| engine.linear(layer, rows))
    }
}
