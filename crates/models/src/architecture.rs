//! Networks by name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::cnn::Cnn;
use crate::mlp::Mlp;
use crate::resnet9::ResNet9;
use crate::wide_resnet::WideResNet;
use crate::{Backbone, Layout, Structure};

const MLP_WIDTH: usize = 128;
const CNN_WIDTH: usize = 32;
const RESNET9_WIDTH: usize = 64;

/// A kind and size of network, written as `linear`, `mlp`, `mlp-512`, `cnn`, `cnn-64`, `resnet9`, `resnet9-32` or `wrn-28-2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Architecture {
    /// One linear layer.
    Linear,
    /// Two hidden layers.
    Mlp {
        /// Units in each.
        width: usize,
    },
    /// Six convolutions in three stages.
    Cnn {
        /// Channels in the first stage.
        width: usize,
    },
    /// Eight convolutions, with three poolings and two residual blocks.
    ResNet9 {
        /// Channels of the first convolution.
        width: usize,
    },
    /// A Wide ResNet.
    WideResNet {
        /// Layers: 6n + 4, for n blocks in each stage.
        depth: usize,
        /// Channels in the first stage, over 16.
        widening: usize,
    },
}

/// What one row of a network's input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputShape {
    /// So many features.
    Vector(usize),
    /// A square picture, channels last.
    Image {
        /// Its width and height.
        side: usize,
        /// Its channels.
        channels: usize,
    },
}

impl InputShape {
    /// Values in one row.
    pub fn width(self) -> usize {
        match self {
            Self::Vector(features) => features,
            Self::Image { side, channels } => side * side * channels,
        }
    }
}

impl Structure for Architecture {
    fn has_convolutions(&self) -> bool {
        !matches!(self, Self::Linear | Self::Mlp { .. })
    }

    fn backbone(&self, layout: &mut Layout, input: InputShape) -> Result<Box<dyn Backbone>, String> {
        Ok(match (*self, input) {
            (Self::Linear, _) => Box::new(Mlp::new(layout, input.width(), &[])),
            (Self::Mlp { width }, _) => Box::new(Mlp::new(layout, input.width(), &[width; 2])),
            (_, InputShape::Vector(_)) => {
                return Err(format!(
                    "the model {self} takes images, and the data is a table or embeddings. Use --model mlp, or \
                     --encoder none or, if each row is a picture, give its side in data.image_size."
                ));
            }
            (_, InputShape::Image { side: ..4, .. }) => {
                return Err(format!("the model {self} needs at least 4×4 pixels. Raise data.image_size."));
            }
            (Self::Cnn { width }, InputShape::Image { side, channels }) => {
                Box::new(Cnn::new(layout, [side, side, channels], width))
            }
            (Self::ResNet9 { width }, InputShape::Image { side, channels }) => {
                Box::new(ResNet9::new(layout, [side, side, channels], width))
            }
            (Self::WideResNet { depth, widening }, InputShape::Image { side, channels }) => {
                Box::new(WideResNet::new(layout, [side, side, channels], (depth - 4) / 6, widening))
            }
        })
    }
}

impl FromStr for Architecture {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut parts = name.split('-');
        let family = parts.next();
        let sizes: Vec<usize> = parts.map(|size| size.parse().unwrap_or(0)).collect();
        match (family, &sizes[..]) {
            (Some("linear"), []) => Ok(Self::Linear),
            (Some("mlp"), []) => Ok(Self::Mlp { width: MLP_WIDTH }),
            (Some("mlp"), &[width @ 1..=8192]) => Ok(Self::Mlp { width }),
            (Some("cnn"), []) => Ok(Self::Cnn { width: CNN_WIDTH }),
            (Some("cnn"), &[width @ 1..=512]) => Ok(Self::Cnn { width }),
            (Some("resnet9"), []) => Ok(Self::ResNet9 { width: RESNET9_WIDTH }),
            (Some("resnet9"), &[width @ 1..=256]) => Ok(Self::ResNet9 { width }),
            (Some("wrn"), &[depth @ 10..=100, widening @ 1..=16]) if depth % 6 == 4 => {
                Ok(Self::WideResNet { depth, widening })
            }
            _ => Err("expected linear, mlp, mlp-WIDTH (to 8192), cnn, cnn-WIDTH (to 512), resnet9, resnet9-WIDTH \
                      (to 256), or wrn-DEPTH-WIDENING with a depth of 10, 16, ..., 100 and a widening of 1 to 16"
                .into()),
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Linear => write!(f, "linear"),
            Self::Mlp { width: MLP_WIDTH } => write!(f, "mlp"),
            Self::Mlp { width } => write!(f, "mlp-{width}"),
            Self::Cnn { width: CNN_WIDTH } => write!(f, "cnn"),
            Self::Cnn { width } => write!(f, "cnn-{width}"),
            Self::ResNet9 { width: RESNET9_WIDTH } => write!(f, "resnet9"),
            Self::ResNet9 { width } => write!(f, "resnet9-{width}"),
            Self::WideResNet { depth, widening } => write!(f, "wrn-{depth}-{widening}"),
        }
    }
}

impl TryFrom<String> for Architecture {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Architecture> for String {
    fn from(architecture: Architecture) -> Self {
        architecture.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameter_counts_are_those_of_the_same_networks_in_pytorch() {
        for (name, classes, expected) in [
            ("wrn-28-2", 10, 1_467_610),
            ("wrn-28-8", 100, 23_401_012),
            ("cnn", 10, 288_746),
            ("resnet9", 10, 6_573_130),
        ] {
            let architecture: Architecture = name.parse().unwrap();
            let network =
                crate::Network::new(&architecture, InputShape::Image { side: 32, channels: 3 }, false, classes)
                    .unwrap();
            assert_eq!(network.weight_count(), expected);
            assert_eq!(architecture.to_string(), name);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in ["", "wrn", "wrn-27-2", "wrn-28-0", "mlp-", "cnn-x", "linear-3", "resnet", "resnet9-0"] {
            assert!(name.parse::<Architecture>().is_err(), "{name}");
        }
    }
}
