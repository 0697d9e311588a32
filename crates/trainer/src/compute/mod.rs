//! Which device each part of a command runs on, and in which data type.

mod selection;
mod self_test;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use burn::tensor::DType;
use halflit_kernels::check::{self, Finding};
use halflit_kernels::device::{self, Opened};
use halflit_kernels::select_inference_dtype;
use halflit_models::Structure;

use crate::config::{Device, Encoder, MethodConfig, Precision};
use crate::deep::Design;
use crate::error::invalid;
use crate::{Config, Error, Result};
pub use selection::DeviceSelection;

/// Whether a panic's or an error's message is CubeCL's for an allocation that failed. They reach us only as text.
pub fn means_no_gpu_memory(message: &str) -> bool {
    ["out of device memory", "can't allocate buffer", "out-of-memory"].iter().any(|words| message.contains(words))
}

/// An open device. Nothing in it is `Auto`.
#[derive(Clone)]
pub struct Compute {
    pub device: burn::tensor::Device,
    pub name: Device,
    pub description: String,
    /// Of a training step's convolutions.
    pub precision: Precision,
    /// Whether `device` is a hardware GPU whose tensor cores the kernels can use.
    pub has_tensor_cores: bool,
    /// Differs from `device` when `auto` trains on the CPU, on embeddings that a GPU computes.
    pub encoder_device: burn::tensor::Device,
}

impl Compute {
    /// With `auto`, a GPU is used only if it passes the self-test in `precision`.
    pub fn open(selection: impl Into<DeviceSelection>, precision: Precision) -> Result<Self> {
        Self::new(selection.into().open(|gpu| selection::require_self_test(gpu, precision))?, precision)
    }

    /// Opens a device for passes without gradients. With `auto`, a GPU must pass the self-test in their type.
    pub fn open_for_inference(selection: DeviceSelection) -> Result<Self> {
        let select_precision = |gpu: &Opened| match select_inference_dtype(&gpu.device) {
            DType::F16 => Precision::F16,
            _ => Precision::F32,
        };
        Self::new(selection.open(|gpu| selection::require_self_test(gpu, select_precision(gpu)))?, Precision::F32)
    }

    /// Opens the device that trains the config's model, but no separate one for its encoder.
    pub fn open_for_training(config: &Config) -> Result<Self> {
        let selection = DeviceSelection::from(config).for_workload(trains_faster_on_gpu(config));
        // A 16-bit `train.precision` is meant for a GPU, and must not fail a run that `auto` keeps on the CPU.
        let precision = if selection.device == config.device { config.train.precision } else { Precision::Auto };
        Self::open(selection, precision)
    }

    /// Opens the devices of a run: one for training and, if that is a different one, one for the encoder.
    pub fn open_for_run(config: &Config) -> Result<Self> {
        let compute = Self::open_for_training(config)?;
        if trains_faster_on_gpu(config) {
            return Ok(compute);
        }
        Ok(Self { encoder_device: open_encoder_device(config)?, ..compute })
    }

    fn new((name, opened): (Device, Opened), requested: Precision) -> Result<Self> {
        let precision = selection::resolve_precision(&opened, requested);
        let Opened { device, description, halves, .. } = opened;
        let Some(precision) = precision else {
            invalid!("Halflit cannot compute in {requested} on {description}. Set train.precision to auto or f32.")
        };
        let has_tensor_cores = device::is_gpu(&device) && halves.iter().any(|half| half.accelerated);
        Ok(Self { encoder_device: device.clone(), device, name, description, precision, has_tensor_cores })
    }

    pub fn dtype(&self) -> DType {
        selection::to_dtype(self.precision)
    }

    pub fn is_gpu(&self) -> bool {
        device::is_gpu(&self.device)
    }

    /// Runs training steps of `batch` labeled rows. Burn panics when a GPU fails, and this makes that an error.
    pub fn guarded<T>(&self, batch: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let uses_gpu = self.is_gpu() || device::is_gpu(&self.encoder_device);
        let reason = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Err(Error::Device(reason))) => reason,
            Ok(result) => return result,
            Err(panic) => match (panic.downcast_ref::<String>(), uses_gpu) {
                (Some(reason), true) => reason.clone(),
                _ => resume_unwind(panic),
            },
        };
        // A smaller `train.batch` would not help a frozen encoder on another device.
        if means_no_gpu_memory(&reason) && self.device == self.encoder_device {
            return Err(Error::OutOfMemory { device: self.description.clone(), batch });
        }
        Err(Error::Device(reason))
    }
}

/// False for `linear` and `mlp`, whose steps take less time on a CPU than their kernel launches on a GPU.
pub fn is_faster_on_gpu(design: &Design) -> bool {
    design.built_in().is_none_or(|architecture| architecture.has_convolutions())
}

fn trains_faster_on_gpu(config: &Config) -> bool {
    matches!(config.method, MethodConfig::Deep(_)) && is_faster_on_gpu(&Design::of(config))
}

/// The device of the config's frozen encoder. Without an encoder, `auto` opens no GPU.
pub fn open_encoder_device(config: &Config) -> Result<burn::tensor::Device> {
    let has_encoder = matches!(config.model.encoder, Encoder::Named(_));
    let compute = Compute::open_for_inference(DeviceSelection::from(config).for_workload(has_encoder))?;
    if has_encoder && compute.is_gpu() {
        tracing::info!("encoding on {}", compute.description);
    }
    Ok(compute.device)
}

/// Compares each of Halflit's kernels on a device with its definition on the CPU, as the findings are asked for.
///
/// `auto` skips the self-test here, so that a GPU that fails it is the one reported on.
pub fn check_device(
    selection: impl Into<DeviceSelection>,
    precision: Precision,
) -> Result<impl Iterator<Item = Finding>> {
    let compute = Compute::new(selection.into().open(|_| Ok(()))?, precision)?;
    tracing::info!("checking {} in {}", compute.description, compute.precision);
    Ok(check::operations(compute.device.clone(), compute.dtype()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn only_convolutions_and_fine_tuning_train_on_a_gpu() {
        for (method, model, finetune, expected) in [
            ("fixmatch", "cnn-16", 0, true),
            ("fixmatch", "linear", 2, true),
            ("fixmatch", "linear", 0, false),
            ("fixmatch", "mlp", 0, false),
            ("label-spreading", "cnn-16", 0, false),
        ] {
            let settings = Settings::default().set("method.name", method).set("model.name", model);
            let config = settings.set("model.finetune", finetune).resolve_keys().unwrap();
            assert_eq!(trains_faster_on_gpu(&config), expected, "{method}, {model}");
        }
    }
}
