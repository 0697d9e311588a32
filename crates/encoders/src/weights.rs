//! A model's published weights, and their conversion to Halflit's layouts.

use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// Why a model cannot be used, to follow "cannot use the encoder X: ".
pub type Reason = String;

/// A model with a head has its body under one of these.
const PREFIXES: [&str; 6] = ["bert.", "roberta.", "distilbert.", "vit.", "dinov2.", "resnet."];

pub struct Weights<'a> {
    published: HashMap<String, TensorView<'a>>,
    /// By the names of Halflit's parameters.
    pub converted: BTreeMap<String, Vec<f32>>,
}

impl<'a> Weights<'a> {
    pub fn new(file: &'a [u8]) -> Result<Self, Reason> {
        let tensors = SafeTensors::deserialize(file)
            .map_err(|error| format!("its model.safetensors is damaged ({error})"))?
            .tensors();
        let plain = |name: &str| {
            let name = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
            // The first BERTs came from TensorFlow.
            name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
        };
        Ok(Self {
            published: tensors.into_iter().map(|(name, view)| (plain(&name), view)).collect(),
            converted: BTreeMap::new(),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.published.contains_key(name)
    }

    pub fn shape<const RANK: usize>(&self, name: &str) -> Result<[usize; RANK], Reason> {
        let shape = self.view(name)?.shape();
        shape
            .try_into()
            .ok()
            .filter(|_| !shape.contains(&0))
            .ok_or_else(|| format!("its weight {name} has the shape {shape:?}"))
    }

    pub fn values(&self, name: &str) -> Result<Vec<f32>, Reason> {
        let view = self.view(name)?;
        let halves = || view.data().as_chunks().0.iter();
        match view.dtype() {
            Dtype::F32 => Ok(view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()),
            Dtype::F16 => Ok(halves().map(|&bytes| half::f16::from_le_bytes(bytes).into()).collect()),
            Dtype::BF16 => Ok(halves().map(|&bytes| half::bf16::from_le_bytes(bytes).into()).collect()),
            other => Err(format!("its weight {name} is of the type {other}")),
        }
    }

    pub fn put(&mut self, name: impl Into<String>, values: Vec<f32>) {
        self.converted.insert(name.into(), values);
    }

    /// Converts a layer norm.
    pub fn norm(&mut self, ours: &str, theirs: &str) -> Result<(), Reason> {
        for (part, source) in [("scale", "weight"), ("shift", "bias")] {
            self.put(format!("{ours}.{part}"), self.values(&format!("{theirs}.{source}"))?);
        }
        Ok(())
    }

    /// Converts linear layers that read one input into one, with their outputs side by side.
    pub fn linear(&mut self, ours: &str, theirs: &[String]) -> Result<(), Reason> {
        let (mut weight, mut bias) = (Vec::new(), Vec::new());
        for name in theirs {
            let ([outputs, _], bias_name) = (self.shape(&format!("{name}.weight"))?, format!("{name}.bias"));
            weight.extend(self.values(&format!("{name}.weight"))?);
            bias.extend(if self.has(&bias_name) { self.values(&bias_name)? } else { vec![0.0; outputs] });
        }
        self.put(format!("{ours}.weight"), transposed(&weight, bias.len()));
        self.put(format!("{ours}.bias"), bias);
        Ok(())
    }

    /// From PyTorch's `[outputs, inputs, height, width]` to `[height, width, inputs, outputs]`.
    pub fn convolution(&mut self, ours: &str, theirs: &str) -> Result<(), Reason> {
        let name = format!("{theirs}.weight");
        let ([outputs, inputs, ..], values) = (self.shape::<4>(&name)?, self.values(&name)?);
        let filters: Vec<f32> =
            values.chunks_exact(values.len() / outputs).flat_map(|filter| transposed(filter, inputs)).collect();
        self.put(format!("{ours}.weight"), transposed(&filters, outputs));
        Ok(())
    }

    /// Multiplies each output of a converted layer by its gain.
    pub fn amplify(&mut self, ours: &str, gains: &[f32]) {
        for part in ["weight", "bias"] {
            let values = self.converted.get_mut(&format!("{ours}.{part}")).into_iter().flatten();
            values.zip(gains.iter().cycle()).for_each(|(value, gain)| *value *= gain);
        }
    }

    fn view(&self, name: &str) -> Result<&TensorView<'a>, Reason> {
        self.published.get(name).ok_or_else(|| format!("it lacks the weight {name}"))
    }
}

/// Of a matrix with so many rows.
pub fn transposed(values: &[f32], rows: usize) -> Vec<f32> {
    let columns = values.len() / rows.max(1);
    (0..columns).flat_map(|column| (0..rows).map(move |row| values[row * columns + column])).collect()
}
