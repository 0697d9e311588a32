//! Finds and opens the devices that this build has.

use burn::tensor::{DType, Device};

/// An open device.
#[derive(Clone, Debug)]
pub struct Opened {
    /// Burn's handle.
    pub device: Device,
    /// What it is, in words.
    pub description: String,
    /// The 16-bit floats that it can compute in, best first.
    pub halves: Vec<Half>,
    /// `None` unless it is a CUDA or wgpu device.
    pub identity: Option<GpuIdentity>,
}

/// The hardware and driver properties that can change a kernel's results.
#[derive(Clone, Debug)]
pub struct GpuIdentity {
    /// The GPU's model name.
    pub name: String,
    /// `CUDA`, `Vulkan`, `Metal` or `Dx12`.
    pub api: String,
    /// `None` if the driver reports no version.
    pub driver_version: Option<String>,
}

/// A 16-bit float type of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Half {
    /// `BF16` or `F16`.
    pub dtype: DType,
    /// Whether the device is a hardware GPU on which Halflit's kernels use tensor cores for this type.
    pub accelerated: bool,
}

/// Why a device was not opened.
#[derive(Clone, Debug)]
pub enum OpenError {
    /// The build or the machine has no such device.
    Absent(String),
    /// The device exists, but it failed or could not be selected.
    Unusable(String),
}

impl std::fmt::Display for OpenError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self::Absent(reason) | Self::Unusable(reason)) = self;
        formatter.write_str(reason)
    }
}

/// A device, or why there is none.
pub type Found = Result<Opened, OpenError>;

/// The CPU, with Halflit's kernels.
pub fn cpu() -> Opened {
    Opened { device: Device::flex(), description: "the CPU".into(), halves: Vec::new(), identity: None }
}

/// The visible CUDA device at `index`; by default the first, or one per local rank.
#[allow(unused_variables, reason = "in builds without CUDA")]
pub fn cuda(index: Option<usize>) -> Found {
    cfg_select! {
        feature = "cuda" => { crate::gpu::probe::open_cuda(index) }
        _ => { not_built("cuda") }
    }
}

/// The wgpu adapter at `index`, with the same default as [`cuda`]. Discrete GPUs come first, and NVIDIA GPUs are
/// filtered by `CUDA_VISIBLE_DEVICES`. If no GPU is visible, `allow_software` permits a software adapter.
#[allow(unused_variables, reason = "in builds without wgpu")]
pub fn wgpu(index: Option<usize>, allow_software: bool) -> Found {
    cfg_select! {
        feature = "wgpu" => { crate::gpu::probe::open_wgpu(index, allow_software) }
        _ => { not_built("wgpu") }
    }
}

/// Burn's ndarray backend, which runs the plain definitions.
#[allow(deprecated, reason = "Burn still ships it, and it is a second opinion on the kernels")]
pub fn ndarray() -> Found {
    cfg_select! {
        feature = "ndarray" => { Ok(Opened { device: Device::ndarray(), description: "Burn's ndarray backend".into(), ..cpu() }) }
        _ => { not_built("ndarray") }
    }
}

#[allow(dead_code, reason = "in builds with every device")]
fn not_built(feature: &str) -> Found {
    Err(OpenError::Absent(format!("it is not in this build, which was made without --features {feature}")))
}

/// Whether this is [`cpu`], with or without gradients.
pub fn is_cpu(device: &Device) -> bool {
    device.clone().without_autodiff() == Device::flex()
}

/// Whether work is queued, so that reading a result stalls the device.
pub fn is_gpu(device: &Device) -> bool {
    !is_cpu(device) && has_kernels(device)
}

#[allow(deprecated, unused_variables, reason = "see `ndarray`")]
pub(crate) fn has_kernels(device: &Device) -> bool {
    cfg_select! {
        feature = "ndarray" => { device.clone().without_autodiff() != Device::ndarray() }
        _ => { true }
    }
}
