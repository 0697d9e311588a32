//! Encoders: networks that come with their weights, and take an item to a vector of length 1.

mod own;
mod resnet;
mod transformer;
mod tuned;

use burn::tensor::{DType, Device, Tensor, TensorData};
use halflit_onnx::{Graph, Value};
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Export};
use crate::network::Layout;
use crate::{Architecture, ExportInput, Mode, Parameter, Pass};
use own::Own;
use resnet::ResNet;
pub use resnet::Residual;
pub use transformer::Stack;
use transformer::Transformer;
pub(crate) use tuned::Tuned;

/// Far above any real encoder's sizes, and low enough that no product of them overflows.
const MOST_BLOCKS: usize = 1000;
const WIDEST: usize = 1 << 16;
const MOST_WORDS: usize = 1 << 24;
const LARGEST_SIDE: usize = 2048;

/// The structure of an encoder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "family", rename_all = "snake_case")]
pub enum Blueprint {
    /// As BERT. Takes token ids, padded with −1.
    Text {
        /// The different tokens.
        vocabulary: usize,
        /// The most tokens in a text.
        length: usize,
        /// The blocks.
        stack: Stack,
    },
    /// As ViT. Takes RGB pictures, from 0 to 255.
    Vision {
        /// Of a picture.
        side: usize,
        /// The side of the square that makes a token.
        patch: usize,
        /// The blocks.
        stack: Stack,
    },
    /// Takes RGB pictures, from 0 to 255.
    ResNet {
        /// Of a picture.
        side: usize,
        /// The channels of the first convolution.
        stem: usize,
        /// The blocks.
        blocks: Vec<Residual>,
    },
    /// One of Halflit's networks, up to its neck. Takes pictures, from 0 to 255.
    Own {
        /// The network.
        architecture: Architecture,
        /// Of a picture.
        side: usize,
        /// 1 or 3.
        channels: usize,
    },
}

impl Blueprint {
    /// Whether there can be a network of these sizes.
    pub fn is_sound(&self) -> bool {
        let within = |sizes: &[usize], most| sizes.iter().all(|size| (1..=most).contains(size));
        let is_sound = |stack: &Stack| {
            within(&[stack.depth], MOST_BLOCKS)
                && within(&[stack.width, stack.hidden], WIDEST)
                && stack.width.is_multiple_of(stack.heads)
        };
        match self {
            Self::Text { vocabulary, length, stack } => {
                is_sound(stack) && within(&[*vocabulary], MOST_WORDS) && (4..=WIDEST).contains(length)
            }
            Self::Vision { side, patch, stack } => {
                is_sound(stack) && within(&[*side], LARGEST_SIDE) && side.is_multiple_of(*patch)
            }
            Self::Own { side, channels, .. } => within(&[*side], LARGEST_SIDE) && [1, 3].contains(channels),
            Self::ResNet { side, stem, blocks } => {
                let is_sound = |Residual { convolutions, stride }: &Residual| {
                    within(&[*stride], 2)
                        && convolutions.iter().any(|&[side, _]| side == 3)
                        && convolutions
                            .iter()
                            .all(|&[side, channels]| [1, 3].contains(&side) && within(&[channels], WIDEST))
                };
                within(&[*side], LARGEST_SIDE)
                    && within(&[*stem], WIDEST)
                    && within(&[blocks.len()], MOST_BLOCKS)
                    && blocks.iter().all(is_sound)
            }
        }
    }
}

/// An encoder with its weights.
pub struct Pretrained {
    blueprint: Blueprint,
    body: Body,
    layout: Layout,
    weights: Vec<Tensor<1>>,
}

enum Body {
    Transformer(Transformer),
    ResNet(ResNet),
    Own(Own),
}

impl Pretrained {
    /// Asks for each parameter's values. On failure, returns the name of what is missing or has the wrong size.
    pub fn new(
        blueprint: Blueprint,
        mut values: impl FnMut(&str) -> Option<Vec<f32>>,
        device: &Device,
    ) -> Result<Self, String> {
        let mut layout = Layout::default();
        let body = match blueprint {
            _ if !blueprint.is_sound() => return Err("the structure".into()),
            Blueprint::Text { vocabulary, length, stack } => {
                Body::Transformer(Transformer::for_text(&mut layout, vocabulary, length, stack))
            }
            Blueprint::Vision { side, patch, stack } => {
                Body::Transformer(Transformer::for_images(&mut layout, side, patch, stack))
            }
            Blueprint::ResNet { side, stem, ref blocks } => Body::ResNet(ResNet::new(&mut layout, side, stem, blocks)),
            Blueprint::Own { architecture, side, channels } => {
                Body::Own(Own::new(&mut layout, architecture, side, channels)?)
            }
        };
        for (name, channels) in layout.norms.clone() {
            layout.table(format!("{name}.moments"), &[2, channels]);
        }
        let weight = |parameter: &Parameter| {
            let values = values(&parameter.name).filter(|values| values.len() == parameter.count());
            Ok(Tensor::from_data(
                TensorData::new(values.ok_or_else(|| parameter.name.clone())?, [parameter.count()]),
                device,
            ))
        };
        let weights = layout.parameters.iter().map(weight).collect::<Result<_, String>>()?;
        Ok(Self { blueprint, body, layout, weights })
    }

    /// Its structure.
    pub fn blueprint(&self) -> &Blueprint {
        &self.blueprint
    }

    /// Its tensors.
    pub fn parameters(&self) -> &[Parameter] {
        &self.layout.parameters
    }

    /// Their values.
    pub fn weights(&self) -> &[Tensor<1>] {
        &self.weights
    }

    /// Where they are.
    pub fn device(&self) -> Device {
        self.weights[0].device()
    }

    /// How many blocks it has.
    pub fn blocks(&self) -> usize {
        self.layout.blocks.len()
    }

    /// The numbers in an embedding.
    pub fn width(&self) -> usize {
        match &self.body {
            Body::Transformer(transformer) => transformer.width(),
            Body::ResNet(resnet) => resnet.width,
            Body::Own(own) => own.width(),
        }
    }

    /// Takes a row for each item to `[items, width]`.
    pub fn embed(&self, rows: Tensor<2>) -> Tensor<2> {
        self.embed_with(&self.weights, rows)
    }

    /// Adds the same to a graph.
    pub fn export(&self, graph: &mut Graph, input: ExportInput) -> Value {
        self.export_with(&self.weights, graph, input)
    }

    pub(crate) fn embed_with(&self, weights: &[Tensor<1>], rows: Tensor<2>) -> Tensor<2> {
        // Stock operations would not rescale a 16-bit gradient.
        let is_tuning = weights.iter().any(Tensor::is_autodiff);
        let dtype = if is_tuning { DType::F32 } else { halflit_kernels::select_inference_dtype(&rows.device()) };
        self.forward(&mut Pass::new(weights, &mut self.statistics(), Mode::Eval, dtype), rows)
    }

    pub(crate) fn export_with(&self, weights: &[Tensor<1>], graph: &mut Graph, input: ExportInput) -> Value {
        self.forward(&mut Export::new(graph, weights, &self.statistics(), input.mask), input.rows)
    }

    /// Batch norm's, which are the last parameters.
    fn statistics(&self) -> Vec<Tensor<2>> {
        let moments = &self.weights[self.weights.len() - self.layout.norms.len()..];
        moments.iter().map(|flat| flat.clone().reshape([2, -1])).collect()
    }

    fn forward<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let pooled = match &self.body {
            Body::Transformer(transformer) => transformer.forward(engine, rows),
            Body::ResNet(resnet) => resnet.forward(engine, rows),
            Body::Own(own) => own.forward(engine, rows),
        };
        engine.unit(pooled)
    }
}
