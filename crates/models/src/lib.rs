//! Halflit's networks.
//!
//! A [`Network`] is only a structure. Weights and batch-norm statistics are plain lists of tensors
//! that the caller owns and lends to each [`Pass`], so a student and its teacher share one network
//! and nothing is updated behind the caller's back.

mod architecture;
mod backbone;
mod cnn;
mod engine;
mod layers;
mod mlp;
mod network;
mod pretrained;
mod resnet9;
mod wide_resnet;

pub use architecture::{Architecture, InputShape};
pub use backbone::{Backbone, Portable, Structure};
pub use engine::{Engine, Export, ExportInput};
pub use layers::{Conv, Linear, NormActivation};
pub use network::{Layout, Mode, Network, Parameter, Pass, Role, Start};
pub use pretrained::{Blueprint, Pretrained, Residual, Stack};
