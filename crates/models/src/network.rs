//! A network's structure, and one pass through it.

use std::sync::Arc;

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use halflit_kernels::ParameterBuffers;
use halflit_onnx::{Graph, Value};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::backbone::Trunk;
use crate::engine::{Engine, Export};
use crate::layers::Linear;
use crate::mlp::Mlp;
use crate::pretrained::Tuned;
use crate::{ExportInput, InputShape, Pretrained, Structure};

/// What a parameter is for. Optimisers treat the roles differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A convolution's or hidden layer's weight, with its outputs on the last axis.
    Hidden,
    /// The last layer's weight.
    Head,
    /// A bias, or a norm's scale or shift.
    Vector,
}

/// One trainable tensor. Its values are kept flat.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in files.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its role.
    pub role: Role,
    pub(crate) start: Start,
}

impl Parameter {
    /// How many values it has.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A parameter's first values.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// All the same.
    Constant(f32),
    /// Drawn around 0.
    Normal {
        /// Of each value.
        variance: f32,
    },
}

/// The parameters and norms that a network's layers have asked for.
#[derive(Default)]
pub struct Layout {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) norms: Vec<(String, usize)>,
    /// The place of the first parameter of each block, by which an encoder is fine-tuned.
    pub(crate) blocks: Vec<usize>,
}

impl Layout {
    /// Returns the parameter's place among the weights.
    pub fn add(&mut self, name: String, shape: &[usize], role: Role, start: Start) -> usize {
        self.parameters.push(Parameter { name, shape: shape.to_vec(), role, start });
        self.parameters.len() - 1
    }

    /// Adds vectors that start at zero.
    pub(crate) fn table(&mut self, name: String, shape: &[usize]) -> usize {
        self.add(name, shape, Role::Vector, Start::Constant(0.0))
    }

    pub(crate) fn scale_and_shift(&mut self, name: &str, width: usize) -> [usize; 2] {
        [
            self.add(format!("{name}.scale"), &[width], Role::Vector, Start::Constant(1.0)),
            self.table(format!("{name}.shift"), &[width]),
        ]
    }

    /// Returns the block's name.
    pub(crate) fn start_block(&mut self, index: usize) -> String {
        self.blocks.push(self.parameters.len());
        format!("block{index}")
    }
}

/// What batch norm does in a pass.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// Uses the batch's statistics, and moves the running ones towards them.
    Train {
        /// The batch's share in the new running statistics.
        momentum: f32,
    },
    /// Uses the batch's statistics, and leaves the running ones alone.
    Quiet,
    /// Uses the running statistics.
    Eval,
}

/// What one pass runs with. Gradients are tracked if the weights are.
pub struct Pass<'a> {
    /// One flat tensor for each of [`Network::parameters`].
    pub weights: &'a [Tensor<1>],
    /// Running mean and variance, `[2, channels]`, for each of [`Network::norms`].
    pub statistics: &'a mut [Tensor<2>],
    /// What batch norm does.
    pub mode: Mode,
    /// What convolutions compute in.
    pub dtype: DType,
    /// A GPU's buffers for each weight, or none.
    pub buffers: &'a [ParameterBuffers],
    /// On a GPU, `[1]`: convolutional layers compute only this many leading rows.
    pub active_rows: Option<Tensor<1, Int>>,
}

impl<'a> Pass<'a> {
    /// A pass over all rows, without GPU buffers.
    pub fn new(weights: &'a [Tensor<1>], statistics: &'a mut [Tensor<2>], mode: Mode, dtype: DType) -> Self {
        Self { weights, statistics, mode, dtype, buffers: &[], active_rows: None }
    }
}

/// A network without its weights: perhaps an encoder that learns, then features, then a linear head.
pub struct Network {
    encoder: Option<Tuned>,
    trunk: Trunk,
    head: Linear,
    layout: Layout,
}

impl Network {
    /// Lays it out, or says why it cannot take this input. A neck is one more hidden layer before the head.
    pub fn new(structure: &dyn Structure, input: InputShape, has_neck: bool, classes: usize) -> Result<Self, String> {
        let mut layout = Layout::default();
        let backbone = structure.backbone(&mut layout, input)?;
        Ok(Self::with_head(None, Trunk::new(&mut layout, backbone, has_neck), layout, classes))
    }

    /// Hidden layers of these widths, and a linear one.
    pub fn perceptron(inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let mut layout = Layout::default();
        let backbone = Box::new(Mlp::new(&mut layout, inputs, hidden));
        Self::with_head(None, Trunk::new(&mut layout, backbone, false), layout, outputs)
    }

    fn with_head(encoder: Option<Tuned>, trunk: Trunk, mut layout: Layout, outputs: usize) -> Self {
        Self { head: Linear::new(&mut layout, "head", [trunk.width(), outputs], Role::Head), encoder, trunk, layout }
    }

    /// A linear head on an encoder whose last `blocks` learn too. The head's weight and bias are the last parameters.
    pub fn tuning(encoder: Arc<Pretrained>, blocks: usize, classes: usize) -> Result<Self, String> {
        if !(1..=encoder.blocks()).contains(&blocks) {
            return Err(format!(
                "model.finetune = {blocks}, and the encoder has {} blocks. Lower it.",
                encoder.blocks()
            ));
        }
        let mut layout = Layout::default();
        let backbone = Box::new(Mlp::new(&mut layout, encoder.width(), &[]));
        let (tuned, trunk) = (Tuned::new(&mut layout, encoder, blocks), Trunk::new(&mut layout, backbone, false));
        Ok(Self::with_head(Some(tuned), trunk, layout, classes))
    }

    /// Takes `[rows, input width]` to logits, `[rows, classes]`: [`Self::embed`], [`Self::features`] and [`Self::classify`].
    pub fn forward<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let embedded = self.embed(engine, rows);
        let features = self.features(engine, embedded);
        self.classify(engine, features)
    }

    /// Runs the encoder, if there is one. The result can be blended and perturbed, which tokens cannot.
    pub fn embed<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        self.encoder.iter().fold(rows, |rows, tuned| engine.embed(tuned, rows))
    }

    /// Takes embedded rows to `[rows, width]`.
    pub fn features<E: Engine>(&self, engine: &mut E, embedded: E::Rows) -> E::Rows {
        self.trunk.features(engine, embedded)
    }

    /// Takes features to logits.
    pub fn classify<E: Engine>(&self, engine: &mut E, features: E::Rows) -> E::Rows {
        engine.linear(&self.head, features)
    }

    /// Adds [`Self::forward`] to a graph, if the backbone exports.
    pub fn export(
        &self,
        weights: &[Tensor<1>],
        statistics: &[Tensor<2>],
        graph: &mut Graph,
        input: ExportInput,
    ) -> Option<Value> {
        let mut export = Export::new(graph, weights, statistics, input.mask);
        let logits = self.forward(&mut export, input.rows);
        export.is_whole.then_some(logits)
    }

    /// The features of one item.
    pub fn width(&self) -> usize {
        self.trunk.width()
    }

    /// The values in all its parameters.
    pub fn weight_count(&self) -> usize {
        self.parameters().iter().map(Parameter::count).sum()
    }

    /// The trainable tensors.
    pub fn parameters(&self) -> &[Parameter] {
        &self.layout.parameters
    }

    /// The name and channels of each batch norm.
    pub fn norms(&self) -> &[(String, usize)] {
        &self.layout.norms
    }

    /// Draws weights to start from. An encoder's start as they came.
    pub fn first_weights(&self, rng: &mut impl Rng, device: &Device) -> Vec<Tensor<1>> {
        let draw = |parameter: &Parameter| {
            let values: Vec<f32> = match parameter.start {
                Start::Constant(value) => vec![value; parameter.count()],
                Start::Normal { variance } => {
                    (0..parameter.count()).map(|_| variance.sqrt() * rng.sample::<f32, _>(StandardNormal)).collect()
                }
            };
            Tensor::from_data(TensorData::new(values, [parameter.count()]), device)
        };
        let given =
            self.encoder.iter().flat_map(|tuned| tuned.places.iter().map(|&at| tuned.encoder.weights()[at].clone()));
        let given = Vec::from_iter(given);
        let drawn = self.parameters()[given.len()..].iter().map(draw);
        given.into_iter().chain(drawn).collect()
    }

    /// Means of 0 and variances of 1.
    pub fn first_statistics(&self, device: &Device) -> Vec<Tensor<2>> {
        // Each has a buffer of its own, since a GPU updates them in place.
        let create =
            |channels| Tensor::<1>::from_data(&*[vec![0.0_f32; channels], vec![1.0; channels]].concat(), device);
        self.norms().iter().map(|&(_, channels)| create(channels).reshape([2, channels])).collect()
    }
}
