//! What a method asks of the trainer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How strongly an input is augmented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// Hardly changed.
    Weak,
    /// Heavily distorted.
    Strong,
}

/// What each batch and the network must have.
#[derive(Clone, Debug)]
pub struct Needs {
    /// At least one, in order.
    pub stages: Vec<Stage>,
    /// Views of the labeled items, besides the usual one.
    pub labeled_views: Vec<View>,
    /// Heads on the features, which learn with the network and are not saved with it.
    pub heads: Vec<Head>,
    /// Whether the network has one more hidden layer before its classifier.
    pub neck: bool,
    /// Whether inputs are blended or perturbed. An encoder that learns then hands over its embeddings instead.
    pub blends: bool,
    /// Whether the first stage uses no labels, and leaves an encoder.
    pub pretrains: bool,
}

/// A stretch of training with a schedule of its own.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The share of all training at which it ends; 1 for the last.
    pub end: f64,
    /// Its learning rates, as a share of the optimiser's.
    pub rate: f64,
    /// The views of the pool that each batch brings.
    pub views: Vec<View>,
}

/// A perceptron whose hidden layers are as wide as the features.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// How many of those.
    pub hidden: usize,
    /// Its outputs.
    pub outputs: usize,
}

/// Where a step lies.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Its place in [`Needs::stages`].
    pub stage: usize,
    /// From 0 to 1 over that stage.
    pub progress: f64,
}

impl Needs {
    /// One stage with these views of the pool, and nothing else.
    pub fn views(views: impl Into<Vec<View>>) -> Self {
        let stages = vec![Stage { end: 1.0, rate: 1.0, views: views.into() }];
        Self { stages, labeled_views: Vec::new(), heads: Vec::new(), neck: false, blends: false, pretrains: false }
    }

    /// Whether any stage does.
    pub fn uses_pool(&self) -> bool {
        self.stages.iter().any(|stage| !stage.views.is_empty())
    }

    /// `progress` runs from 0 to 1 over all training.
    pub fn moment(&self, progress: f64) -> Moment {
        let stage = self.stages.iter().position(|stage| progress < stage.end).unwrap_or(self.stages.len() - 1);
        let start = self.stages[..stage].last().map_or(0.0, |before| before.end);
        Moment { stage, progress: (progress - start) / (self.stages[stage].end - start) }
    }
}
