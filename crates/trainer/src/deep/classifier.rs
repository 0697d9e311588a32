//! A network with its weights, for prediction.

use std::sync::Arc;
use std::time::Instant;

use burn::tensor::{Device, Tensor};
use halflit_encoders::GPU_TOKENS;
use halflit_kernels::device::is_gpu;
use halflit_kernels::{compute_softmax, select_inference_dtype};
use halflit_models::{Mode, Network, Pass};

use super::Design;
use crate::Result;
use crate::arrays::{Arrays, floats};
use crate::inputs::Inputs;
use crate::preprocess::Preprocess;

/// Input values in one pass: few enough that a CNN's activations stay in the last cache.
const VALUES_PER_PASS: usize = 200_000;
const GPU_VALUES: usize = 1 << 22;
/// About what an encoder cuts one into.
const TOKENS_OF_PICTURE: usize = 256;

pub struct Classifier {
    pub design: Design,
    pub network: Arc<Network>,
    pub weights: Vec<Tensor<1>>,
    pub statistics: Vec<Tensor<2>>,
    pub device: Device,
}

impl Classifier {
    pub fn probabilities(&self, inputs: &Inputs, rows: &[usize]) -> Vec<f32> {
        let (mut probabilities, mut statistics) = (Vec::new(), self.statistics.clone());
        for rows in rows.chunks(self.rows_per_pass(inputs)) {
            let pass = &mut Pass::new(&self.weights, &mut statistics, Mode::Eval, select_inference_dtype(&self.device));
            let logits = self.network.forward(pass, inputs.tensor(rows, &self.device));
            probabilities.extend(floats(compute_softmax(&logits)));
        }
        probabilities
    }

    /// Replaces the running statistics with those of these weights on these rows, if there are any.
    pub fn recalibrate(&mut self, inputs: &Inputs, rows: &[usize]) {
        let mut seen = 0;
        for rows in rows.chunks(self.rows_per_pass(inputs)) {
            seen += rows.len();
            let mode = Mode::Train { momentum: rows.len() as f32 / seen as f32 };
            let pass = &mut Pass::new(&self.weights, &mut self.statistics, mode, select_inference_dtype(&self.device));
            self.network.forward(pass, inputs.tensor(rows, &self.device));
        }
    }

    /// Estimates the time to classify so many rows, by timing a few.
    pub fn seconds_for(&self, inputs: &Inputs, rows: usize) -> f64 {
        let sample = vec![0; self.rows_per_pass(inputs).min(rows)];
        // The first pass also maps memory.
        let times = [(); 2].map(|()| {
            let began = Instant::now();
            self.probabilities(inputs, &sample);
            began.elapsed()
        });
        times[1].as_secs_f64() * rows as f64 / sample.len().max(1) as f64
    }

    pub fn store(&self, arrays: &mut Arrays) {
        for (parameter, weight) in self.network.parameters().iter().zip(&self.weights) {
            arrays.insert_tensor(&parameter.name, &parameter.shape, weight);
        }
        for ((name, channels), moments) in self.network.norms().iter().zip(&self.statistics) {
            arrays.insert_tensor(format!("{name}.moments"), &[2, *channels], moments);
        }
    }

    pub fn restore(
        design: Design,
        preprocess: &Preprocess,
        classes: usize,
        arrays: &mut Arrays,
        device: &Device,
    ) -> Result<Self> {
        let network = design.build(preprocess, classes)?;
        let mut weights: Vec<_> =
            network.parameters().iter().map(|parameter| Tensor::zeros([parameter.count()], device)).collect();
        for (parameter, weight) in network.parameters().iter().zip(&mut weights) {
            arrays.restore(&parameter.name, weight)?;
        }
        let mut statistics = network.first_statistics(device);
        for ((name, _), moments) in network.norms().iter().zip(&mut statistics) {
            arrays.restore(&format!("{name}.moments"), moments)?;
        }
        Ok(Self { design, network: network.into(), weights, statistics, device: device.clone() })
    }

    fn rows_per_pass(&self, inputs: &Inputs) -> usize {
        let rows = (VALUES_PER_PASS / inputs.width()).clamp(32, 1024);
        if !is_gpu(&self.device) {
            return rows;
        }
        // A GPU has no such cache to fit, but limits each buffer.
        let most = match inputs {
            Inputs::Tokens { width, .. } => GPU_TOKENS / width,
            _ if self.design.tunes_encoder() => GPU_TOKENS / TOKENS_OF_PICTURE,
            _ => GPU_VALUES / inputs.width(),
        };
        most.clamp(1, 16 * rows)
    }
}
