//! A trained classifier, and its file.

use std::path::Path;

use burn::tensor::Device;
use halflit_classical::Head;
use halflit_encoders::Encoder;
use halflit_ranks as ranks;
use serde::{Deserialize, Serialize};

use crate::answering::Answering;
use crate::arrays::{Arrays, Format};
use crate::compute::{Compute, DeviceSelection, is_faster_on_gpu};
use crate::deep::{Classifier, Design};
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::preprocess::Preprocess;
use crate::run_folder::RunFolder;
use crate::shallow::{classical, graph};
use crate::{Result, run_folder};

/// The encoder's arrays have names that start so.
const ENCODER: &str = "encoder.";
const TOKENIZER: &str = "tokenizer.json";
const FORMAT: Format = Format { name: "model", version: 1 };

/// A trained classifier, with all that it needs to read new data.
pub struct Model {
    pub(crate) classes: Vec<String>,
    /// The classes of the training data that kept no label. Their items are not scored.
    pub(crate) unknown: Vec<String>,
    pub(crate) preprocess: Preprocess,
    pub(crate) body: Body,
    pub(crate) answering: Answering,
}

pub(crate) enum Body {
    Network(Classifier),
    Graph(halflit_graph::Model),
    Head(Head),
}

impl Body {
    pub fn is_network(&self) -> bool {
        matches!(self, Self::Network(_))
    }

    /// Those of each item in turn, before calibration.
    pub fn probabilities(&self, inputs: &Inputs, rows: &[usize]) -> Vec<f32> {
        match self {
            Self::Network(classifier) => classifier.probabilities(inputs, rows),
            Self::Graph(model) => graph::probabilities(model, inputs, rows),
            Self::Head(head) => head.probabilities(&inputs.plain(rows)),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    classes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unknown: Vec<String>,
    preprocess: Preprocess,
    encoder: Option<halflit_encoders::Header>,
    answering: Answering,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Kind {
    Network(Design),
    Graph(graph::Header),
    Head { gamma: f32 },
}

impl Model {
    /// Opens `model.safetensors`, or the run folder that holds it.
    pub fn load(path: &Path, device: impl Into<DeviceSelection>) -> Result<Self> {
        let file = if path.is_dir() { path.join(run_folder::MODEL) } else { path.to_owned() };
        if !file.exists() {
            invalid!(
                "there is no model at {}. Give a finished run's folder or model file; an unfinished run continues with --resume.",
                file.display()
            );
        }
        Self::restore_on_selected(Arrays::read(&file, FORMAT)?, device.into())
    }

    /// Writes the file, and becomes what that holds: on every rank, the leader's. A large model is not held twice.
    pub(crate) fn save_in(self, folder: &RunFolder, compute: &Compute) -> Result<Self> {
        let bytes = ranks::leaders(if ranks::is_leader() { self.to_bytes() } else { Vec::new() });
        drop(self);
        folder.write(run_folder::MODEL, &bytes)?;
        let parsed = Arrays::parse(&bytes, &folder.path.join(run_folder::MODEL), FORMAT)?;
        drop(bytes);
        Self::restore(parsed, &compute.encoder_device, &compute.device)
    }

    /// Takes what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8], device: impl Into<DeviceSelection>) -> Result<Self> {
        Self::restore_on_selected(Arrays::parse(bytes, "the data".as_ref(), FORMAT)?, device.into())
    }

    /// With `auto`, the encoder and the classifier each run where they are faster.
    fn restore_on_selected((header, arrays): (Header, Arrays), selection: DeviceSelection) -> Result<Self> {
        let open = |benefits_from_gpu| Compute::open_for_inference(selection.for_workload(benefits_from_gpu));
        let encoder = open(header.encoder.is_some())?;
        let classifier = open(matches!(&header.kind, Kind::Network(design) if is_faster_on_gpu(design)))?;
        Self::restore((header, arrays), &encoder.device, &classifier.device)
    }

    fn restore((header, mut arrays): (Header, Arrays), encoder_device: &Device, device: &Device) -> Result<Self> {
        let Header { classes, unknown, mut preprocess, encoder, answering, kind } = header;
        if let Some(header) = encoder {
            let tokenizer = arrays.files.remove(TOKENIZER);
            let encoder = Encoder::restore(
                header,
                tokenizer,
                |name| arrays.take_rows(&format!("{ENCODER}{name}"), 1).ok(),
                encoder_device,
            );
            preprocess.encoder = Some(encoder.map_err(|reason| arrays.damaged_by(reason))?.into());
        }
        let (shape, outputs) = (preprocess.shape(), answering.width(classes.len()));
        let body = match kind {
            Kind::Network(design) => {
                Body::Network(Classifier::restore(design, &preprocess, outputs, &mut arrays, device)?)
            }
            Kind::Head { gamma } => Body::Head(classical::restore(gamma, shape.width(), outputs, &mut arrays)?),
            Kind::Graph(header) => Body::Graph(graph::restore(header, shape.width(), outputs, &mut arrays)?),
        };
        Ok(Self { classes, unknown, preprocess, body, answering })
    }

    /// The content of `model.safetensors`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut arrays = Arrays::new(FORMAT);
        let kind = match &self.body {
            Body::Network(classifier) => {
                classifier.store(&mut arrays);
                Kind::Network(classifier.design.clone())
            }
            Body::Head(head) => {
                classical::store(head, &mut arrays);
                Kind::Head { gamma: head.gamma }
            }
            Body::Graph(model) => Kind::Graph(graph::store(model, &mut arrays)),
        };
        let encoder = self.preprocess.encoder.as_ref().map(|encoder| {
            for (parameter, weight) in encoder.network.parameters().iter().zip(encoder.network.weights()) {
                arrays.insert_tensor(format!("{ENCODER}{}", parameter.name), &parameter.shape, weight);
            }
            arrays.files.extend(encoder.tokenizer().map(|file| (TOKENIZER.into(), file.to_vec())));
            encoder.header.clone()
        });
        let (classes, preprocess, answering) = (self.classes.clone(), self.preprocess.clone(), self.answering.clone());
        arrays.to_bytes(&Header { classes, unknown: self.unknown.clone(), preprocess, encoder, answering, kind })
    }

    /// The class names.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// From now on it leaves its least confident answers blank, so that this share of the rest is right.
    pub fn hold_to_precision(&mut self, precision: f64) -> Result<()> {
        let Some(best) = self.answering.frontier.best() else {
            invalid!(
                "the model was tried on no held-out labels, so its precision is unknown. Train with --min-precision."
            );
        };
        if best < precision {
            tracing::warn!(
                "the held-out labels show a precision of {best:.3} at most, so every answer is blank. Ask for less, or \
                 train with more labels."
            );
        }
        self.answering.min_precision = Some(precision);
        Ok(())
    }
}
