//! The network in training, with its moving average.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{DType, Device, Tensor};
use halflit_kernels::ParameterBuffers;
use halflit_models::{Network, Parameter};
use rand::Rng;

use crate::Head;

/// A network with a method's own heads, without weights.
pub struct Student {
    /// What is saved.
    pub network: Arc<Network>,
    /// The network's and then each head's.
    pub parameters: Vec<Parameter>,
    /// Each with the places of its parameters.
    pub(crate) heads: Vec<(Network, Range<usize>)>,
}

impl Student {
    /// Lays the heads out.
    pub fn new(network: Network, heads: &[Head]) -> Self {
        let (mut parameters, width) = (network.parameters().to_vec(), network.width());
        let heads = heads.iter().enumerate().map(|(index, head)| {
            let (head, first) = (Network::perceptron(width, &vec![width; head.hidden], head.outputs), parameters.len());
            parameters.extend_from_slice(head.parameters());
            parameters[first..]
                .iter_mut()
                .for_each(|parameter| parameter.name.insert_str(0, &format!("extra{index}.")));
            (head, first..parameters.len())
        });
        Self { heads: heads.collect(), network: network.into(), parameters }
    }

    /// Draws the weights that the heads start from.
    pub fn first_head_weights(&self, rng: &mut impl Rng, device: &Device) -> Vec<Tensor<1>> {
        self.heads.iter().flat_map(|(head, _)| head.first_weights(rng, device)).collect()
    }
}

/// A student with all that training changes in it.
pub struct Net {
    /// The structure.
    pub student: Arc<Student>,
    /// One for each of its parameters.
    pub weights: Vec<Tensor<1>>,
    /// Their exponential moving average: Mean Teacher's teacher, and the model that is saved.
    pub average: Vec<Tensor<1>>,
    /// The weights as this stage found them; none if training has one stage.
    pub earlier: Vec<Tensor<1>>,
    /// The running batch-norm statistics, which all those share.
    pub statistics: Vec<Tensor<2>>,
    /// A batch's share in them.
    pub norm_momentum: f32,
    /// What convolutions compute in.
    pub dtype: DType,
    /// A GPU's buffers for each weight; empty on a CPU.
    pub buffers: Vec<ParameterBuffers>,
    /// The same for each average.
    pub average_buffers: Vec<ParameterBuffers>,
    /// Whether the accepted rows are counted on the device. Only a built-in network on a GPU can skip the others then.
    pub counts_rows_on_device: bool,
    /// The stage's progress, `[1]`, where steps are replayed.
    pub device_progress: Option<Tensor<1>>,
    /// Where each class is to count the same: the running mean of its probability on the pool, `[1, classes]`.
    pub guessed_shares: Option<Tensor<2>>,
}
