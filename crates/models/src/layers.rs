//! The layers that networks are made of. Each holds the places of its parameters, not their values.

use crate::Role;
use crate::network::{Layout, Start};

/// Batch norm and a leaky ReLU.
pub struct NormActivation {
    pub(crate) scale: usize,
    pub(crate) shift: usize,
    pub(crate) statistics: usize,
    pub(crate) slope: f32,
}

impl NormActivation {
    /// A `slope` of 0 gives the plain ReLU.
    pub fn new(layout: &mut Layout, name: &str, channels: usize, slope: f32) -> Self {
        layout.norms.push((name.to_owned(), channels));
        let [scale, shift] = layout.scale_and_shift(name, channels);
        Self { scale, shift, statistics: layout.norms.len() - 1, slope }
    }
}

/// A convolution without bias, zero-padded by half its side.
pub struct Conv {
    pub(crate) weight: usize,
    pub(crate) shape: [usize; 4],
    pub(crate) stride: usize,
}

impl Conv {
    /// `side` is odd.
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2], side: usize, stride: usize) -> Self {
        let shape = [side, side, inputs, outputs];
        let start = Start::Normal { variance: 2.0 / (side * side * outputs) as f32 };
        Self { weight: layout.add(format!("{name}.weight"), &shape, Role::Hidden, start), shape, stride }
    }
}

/// A linear layer.
pub struct Linear {
    pub(crate) weight: usize,
    pub(crate) bias: usize,
    pub(crate) role: Role,
}

impl Linear {
    /// `shape` is inputs and outputs. A [`Role::Hidden`] layer ends in a ReLU.
    pub fn new(layout: &mut Layout, name: &str, shape: [usize; 2], role: Role) -> Self {
        let [inputs, outputs] = shape;
        // He's start before a ReLU, Glorot's for the logits.
        let fan = if role == Role::Head { inputs + outputs } else { inputs };
        Self {
            weight: layout.add(format!("{name}.weight"), &shape, role, Start::Normal { variance: 2.0 / fan as f32 }),
            bias: layout.table(format!("{name}.bias"), &[outputs]),
            role,
        }
    }
}

/// Layer norm.
pub struct TokenNorm {
    pub scale: usize,
    pub shift: usize,
    pub epsilon: f32,
}

impl TokenNorm {
    pub fn new(layout: &mut Layout, name: &str, width: usize, epsilon: f32) -> Self {
        let [scale, shift] = layout.scale_and_shift(name, width);
        Self { scale, shift, epsilon }
    }
}

/// A token for each word: its vector plus that of its position.
pub struct Words {
    pub vectors: usize,
    pub positions: usize,
    pub width: usize,
}

/// A token for each square of an RGB picture, after one for an empty square, each plus its position's vector.
pub struct Patches {
    pub side: usize,
    pub patch: usize,
    pub projection: Linear,
    pub positions: usize,
}

impl Patches {
    /// Along each side.
    pub fn across(&self) -> usize {
        self.side / self.patch
    }
}
