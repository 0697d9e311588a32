//! The part of a network that turns inputs into features.

use burn::tensor::Tensor;
use halflit_onnx::Value;

use crate::engine::{Engine, Export};
use crate::layers::Linear;
use crate::{InputShape, Layout, Pass, Role};

/// A kind of network, with its sizes.
pub trait Structure: Send + Sync {
    /// Asks `layout` for the parameters, or says why the network cannot take this input.
    fn backbone(&self, layout: &mut Layout, input: InputShape) -> Result<Box<dyn Backbone>, String>;

    /// Whether it has any. Such a network reads pixels, and needs no encoder.
    fn has_convolutions(&self) -> bool {
        false
    }
}

/// All of a network but its last layer, in any of Burn's operations.
pub trait Backbone: Send + Sync {
    /// The features of one item.
    fn width(&self) -> usize;

    /// Takes `[rows, input width]` to `[rows, width]`.
    fn forward(&self, pass: &mut Pass, rows: Tensor<2>) -> Tensor<2>;

    /// The same in ONNX, if it can be had.
    fn export(&self, _export: &mut Export, _rows: Value) -> Option<Value> {
        None
    }
}

/// A [`Backbone`] in an [`Engine`]'s operations alone, which therefore exports.
pub trait Portable: Send + Sync {
    /// The features of one item.
    fn width(&self) -> usize;

    /// Takes `[rows, input width]` to `[rows, width]`.
    fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows;
}

impl<T: Portable> Backbone for T {
    fn width(&self) -> usize {
        Portable::width(self)
    }

    fn forward(&self, pass: &mut Pass, rows: Tensor<2>) -> Tensor<2> {
        self.features(pass, rows)
    }

    fn export(&self, export: &mut Export, rows: Value) -> Option<Value> {
        Some(self.features(export, rows))
    }
}

/// A backbone, and perhaps a neck: one more hidden layer of the same width.
pub(crate) struct Trunk {
    backbone: Box<dyn Backbone>,
    neck: Option<Linear>,
}

impl Trunk {
    pub fn new(layout: &mut Layout, backbone: Box<dyn Backbone>, has_neck: bool) -> Self {
        Self { neck: has_neck.then(|| Linear::new(layout, "neck", [backbone.width(); 2], Role::Hidden)), backbone }
    }

    pub fn width(&self) -> usize {
        self.backbone.width()
    }

    pub fn features<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let features = engine.backbone(&*self.backbone, rows);
        self.neck.iter().fold(features, |features, neck| engine.linear(neck, features))
    }
}
