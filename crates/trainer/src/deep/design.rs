//! Which network a run trains, and the weights that it starts from.

use burn::tensor::{Device, Tensor};
use halflit_classical::{Logistic, Points, Problem};
use halflit_data::random::{Purpose, stream};
use halflit_methods::Student;
use halflit_models::{Architecture, Network, Structure};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::arrays::floats;
use crate::config::MethodConfig;
use crate::experiment::Training;
use crate::extend::MODELS;
use crate::preprocess::Preprocess;
use crate::{Config, Error, Result};

/// The labels that a fine-tuned network's head is first fitted to, and how many are encoded at once.
const PROBED: (usize, usize) = (2048, 32);
/// Embeddings have unit length, and so need large weights.
const PROBE: Logistic = Logistic { c: 100.0 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Design {
    architecture: String,
    /// The encoder's blocks that learn.
    finetune: usize,
    #[serde(default)]
    neck: bool,
    /// Those of a model that another crate has added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keys: Option<toml::Table>,
}

impl Design {
    pub fn of(config: &Config) -> Self {
        Self {
            architecture: config.model.name.into(),
            finetune: config.model.finetune.0,
            neck: matches!(&config.method, MethodConfig::Deep(method) if method.needs().neck),
            keys: config.added_model().map(|model| toml::Table::try_from(model).expect("keys that came from TOML")),
        }
    }

    /// Unless it is an added model, or has an encoder that learns.
    pub fn built_in(&self) -> Option<Architecture> {
        self.architecture.parse().ok().filter(|_| self.finetune == 0)
    }

    pub fn tunes_encoder(&self) -> bool {
        self.finetune > 0
    }

    pub fn build(&self, preprocess: &Preprocess, classes: usize) -> Result<Network> {
        let new = |structure: &dyn Structure| Network::new(structure, preprocess.shape(), self.neck, classes);
        match (&preprocess.encoder, self.built_in(), MODELS.find(&self.architecture)) {
            (Some(encoder), ..) if self.finetune > 0 => {
                Network::tuning(encoder.network.clone(), self.finetune, classes)
            }
            (_, Some(architecture), _) => new(&architecture),
            (.., Some(entry)) => (entry.read)(self.keys.clone().unwrap_or_default()).and_then(|model| new(&*model)),
            _ => Err(format!("the model {:?} is not built in. Use the program that trained it.", self.architecture)),
        }
        .map_err(Error::Invalid)
    }

    /// A random head would wreck an encoder's features before it had learnt to read them (Kumar et al., 2022).
    pub fn first_weights(&self, student: &Student, training: &Training, seed: u64, device: &Device) -> Vec<Tensor<1>> {
        let mut rng = stream(seed, Purpose::Initialise, 0, 0);
        let mut weights = student.network.first_weights(&mut rng, device);
        if let Some(encoder) = training.preprocess.encoder.as_ref().filter(|_| self.finetune > 0) {
            let mut labeled = training.split.labeled.clone();
            labeled.shuffle(&mut rng);
            let (rows, labels): (Vec<usize>, Vec<usize>) =
                labeled.iter().take(PROBED.0).map(|item| (item.row, item.class)).unzip();
            let embeddings = rows
                .chunks(PROBED.1)
                .flat_map(|rows| floats(encoder.network.embed(training.inputs.tensor(rows, device))));
            let points = Points::new(embeddings.collect(), encoder.network.width());
            let head = PROBE.fit(Problem { points: &points, labels: &labels, classes: training.split.classes.len() });
            weights.truncate(weights.len() - 2);
            weights.extend([head.linear, head.bias].map(|values| Tensor::from_data(values.as_slice(), device)));
        }
        [weights, student.first_head_weights(&mut rng, device)].concat()
    }
}

impl std::fmt::Display for Design {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.finetune {
            0 => write!(f, "{}", self.architecture),
            blocks => write!(f, "a head and the encoder's last {blocks} block(s)"),
        }
    }
}
