//! Resolves the keys `device`, `gpu` and `train.precision` to an open device and a data type.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use burn::tensor::DType;
use halflit_kernels::device::{self, Found, OpenError, Opened};

use super::self_test;
use crate::Config;
use crate::config::{Device, Precision};
use crate::error::invalid;

/// The keys `device` and `gpu`. It converts from a [`Device`] and from a [`Config`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceSelection {
    /// The backend.
    pub device: Device,
    /// The index among the visible GPUs; by default the first, or one per local rank.
    pub gpu: Option<usize>,
}

impl From<Device> for DeviceSelection {
    fn from(device: Device) -> Self {
        Self { device, gpu: None }
    }
}

impl From<&Config> for DeviceSelection {
    fn from(config: &Config) -> Self {
        Self { device: config.device, gpu: config.gpu.map(|index| index.0) }
    }
}

impl DeviceSelection {
    /// Replaces `auto` with the CPU, unless the workload is faster on a GPU.
    pub(crate) fn for_workload(self, benefits_from_gpu: bool) -> Self {
        if self.device == Device::Auto && !benefits_from_gpu { Device::Cpu.into() } else { self }
    }

    /// `auto` takes the first GPU backend that opens and that `validate` accepts, else the CPU.
    pub(super) fn open(self, validate: impl Fn(&Opened) -> Result<(), OpenError>) -> crate::Result<(Device, Opened)> {
        let opened = match self.device {
            Device::Auto => return Ok(self.open_first_valid(validate)),
            Device::Cpu => Ok(device::cpu()),
            Device::Wgpu => device::wgpu(self.gpu, true),
            Device::Cuda => device::cuda(self.gpu),
            Device::Ndarray => device::ndarray(),
        };
        match opened {
            Ok(opened) => Ok((self.device, opened)),
            Err(error) => {
                invalid!("cannot use the device {}: {error}. Use --device auto or --device cpu.", self.device)
            }
        }
    }

    fn open_first_valid(self, validate: impl Fn(&Opened) -> Result<(), OpenError>) -> (Device, Opened) {
        let backends: [(Device, &dyn Fn() -> Found); 2] =
            [(Device::Cuda, &|| device::cuda(self.gpu)), (Device::Wgpu, &|| device::wgpu(self.gpu, false))];
        for (name, open) in backends {
            match open().and_then(|opened| validate(&opened).map(|()| opened)) {
                Ok(opened) => return (name, opened),
                Err(OpenError::Absent(reason)) => tracing::debug!("not using {name}: {reason}"),
                Err(OpenError::Unusable(reason)) => warn_once(format!("not using {name}: {reason}")),
            }
        }
        (Device::Cpu, device::cpu())
    }
}

/// A command may select a device several times: for tiers, for training and for the encoder.
fn warn_once(message: String) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if LOGGED.lock().unwrap_or_else(PoisonError::into_inner).insert(message.clone()) {
        tracing::warn!("{message}");
    }
}

/// Runs the self-test in the precision that `requested` resolves to on `gpu`.
pub fn require_self_test(gpu: &Opened, requested: Precision) -> Result<(), OpenError> {
    let precision = resolve_precision(gpu, requested)
        .ok_or_else(|| OpenError::Unusable(format!("{} does not support {requested}", gpu.description)))?;
    self_test::verify_gpu(gpu, to_dtype(precision)).map_err(|failure| {
        OpenError::Unusable(format!("{} failed the self-test in {precision}: {failure}", gpu.description))
    })
}

/// `None` if the device does not support `requested`.
pub fn resolve_precision(opened: &Opened, requested: Precision) -> Option<Precision> {
    match requested {
        Precision::Auto => Some(match opened.halves.iter().find(|half| half.accelerated).map(|half| half.dtype) {
            Some(DType::BF16) => Precision::Bf16,
            Some(_) => Precision::F16,
            None => Precision::F32,
        }),
        Precision::F32 => Some(requested),
        _ => opened.halves.iter().any(|half| half.dtype == to_dtype(requested)).then_some(requested),
    }
}

pub fn to_dtype(precision: Precision) -> DType {
    match precision {
        Precision::Bf16 => DType::BF16,
        Precision::F16 => DType::F16,
        Precision::Auto | Precision::F32 => DType::F32,
    }
}
