//! An encoder whose last blocks learn too.

use std::sync::Arc;

use burn::tensor::Tensor;

use super::Pretrained;
use crate::Role;
use crate::network::Layout;

pub struct Tuned {
    pub encoder: Arc<Pretrained>,
    /// For each parameter but the head's, its place in the encoder.
    pub places: Vec<usize>,
}

impl Tuned {
    /// Only matrices learn. Muon moves each by a share of its norm, which suits weights of any scale.
    pub fn new(layout: &mut Layout, encoder: Arc<Pretrained>, blocks: usize) -> Self {
        let (parameters, first) = (encoder.parameters(), encoder.layout.blocks[encoder.blocks() - blocks]);
        let places: Vec<usize> =
            (first..parameters.len()).filter(|&place| parameters[place].role == Role::Hidden).collect();
        layout.parameters.extend(places.iter().map(|&place| parameters[place].clone()));
        Self { encoder, places }
    }

    /// The encoder's weights, with those that learn replaced.
    pub fn weights(&self, learnt: &[Tensor<1>]) -> Vec<Tensor<1>> {
        let mut weights = self.encoder.weights().to_vec();
        self.places.iter().zip(learnt).for_each(|(&place, weight)| weights[place] = weight.clone());
        weights
    }
}
