//! What runs a network. Each network is written once against this, and so both computes and exports.

mod burn;
mod onnx;

use crate::Backbone;
use crate::layers::{Conv, Linear, NormActivation, Patches, TokenNorm, Words};
use crate::pretrained::Tuned;
pub use onnx::{Export, ExportInput};

/// Keeps a row of zeros from being divided by zero.
const TINY: f32 = 1e-24;

/// The operations of all networks. Parameters go by their places.
pub trait Engine {
    /// A row of numbers for each item.
    type Rows: Clone;
    /// A convolution's output.
    type Maps: Clone;
    /// A convolution's or pooling's input.
    type Activated: Clone;
    /// A sequence of vectors for each item.
    type Tokens: Clone;

    /// A hidden layer ends in a ReLU.
    fn linear(&mut self, layer: &Linear, rows: Self::Rows) -> Self::Rows;
    /// Scales and shifts each channel of rows that are pictures.
    fn scale_colours(&mut self, scale_and_shift: [usize; 2], rows: Self::Rows) -> Self::Rows;
    /// Scales each row to length 1.
    fn unit(&mut self, rows: Self::Rows) -> Self::Rows;
    /// Runs an encoder, with this engine's first weights in place of those that they tune.
    fn embed(&mut self, tuned: &Tuned, rows: Self::Rows) -> Self::Rows;
    /// Runs a backbone.
    fn backbone(&mut self, backbone: &dyn Backbone, rows: Self::Rows) -> Self::Rows;

    /// Rows that each hold one picture of this shape, channels last.
    fn images(&mut self, rows: Self::Rows, shape: [usize; 3]) -> Self::Activated;
    /// Passes a convolution's output on without a norm.
    fn unchanged(&mut self, maps: Self::Maps) -> Self::Activated;
    /// Batch norm and its activation.
    fn norm(&mut self, layer: &NormActivation, maps: &Self::Maps) -> Self::Activated;
    /// Adds a bias to each channel, and applies a ReLU.
    fn rectify(&mut self, bias: usize, maps: Self::Maps) -> Self::Maps;
    /// A convolution, plus the residual if there is one.
    fn conv(&mut self, layer: &Conv, input: Self::Activated, residual: Option<Self::Maps>) -> Self::Maps;
    /// Computes an activation, plus the residual if there is one, for use as a later residual.
    fn store_activation(&mut self, input: Self::Activated, residual: Option<Self::Maps>) -> Self::Maps;
    /// Over 2×2 cells.
    fn max_pool(&mut self, input: Self::Activated) -> Self::Activated;
    /// Over 2×2 cells, before a norm.
    fn max_pool_maps(&mut self, maps: Self::Maps) -> Self::Maps;
    /// Over 3×3 cells, two apart.
    fn overlapping_max_pool(&mut self, maps: Self::Maps) -> Self::Maps;
    /// Over all pixels.
    fn mean_pool(&mut self, input: Self::Activated) -> Self::Rows;

    /// Rows of token ids, padded with −1.
    fn words(&mut self, layer: &Words, rows: Self::Rows) -> Self::Tokens;
    /// Rows that each hold one RGB picture.
    fn patches(&mut self, layer: &Patches, rows: Self::Rows) -> Self::Tokens;
    /// A linear layer on each token.
    fn project(&mut self, layer: &Linear, tokens: Self::Tokens, then: Then<Self::Tokens>) -> Self::Tokens;
    /// Normalises each token.
    fn layer_norm(&mut self, layer: &TokenNorm, tokens: Self::Tokens) -> Self::Tokens;
    /// Takes queries, keys and values, each `width` wide.
    fn attention(&mut self, tokens: Self::Tokens, width: usize, heads: usize) -> Self::Tokens;
    /// Cuts each sequence to its first token.
    fn first(&mut self, tokens: Self::Tokens) -> Self::Tokens;
    /// Over each sequence.
    fn mean(&mut self, tokens: Self::Tokens) -> Self::Rows;
}

/// What follows a projection.
pub enum Then<T> {
    Nothing,
    Gelu,
    Add(T),
}
