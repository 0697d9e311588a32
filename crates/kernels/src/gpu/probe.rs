//! Opens a GPU, once per process, and verifies that it can compile and launch a kernel.

#[cfg(feature = "wgpu")]
mod adapters;
mod nvidia_driver;
#[cfg(feature = "wgpu")]
mod visibility;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Device, Tensor};
use cubecl::config::cache::CacheConfig;
use cubecl::config::streaming::StreamPolicy;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::gemm::has_tensor_cores;
use crate::device::{Found, GpuIdentity, Half, OpenError, Opened};
#[cfg(feature = "wgpu")]
pub use adapters::open_wgpu;

/// The CUDA driver applies `CUDA_VISIBLE_DEVICES` itself.
#[cfg(feature = "cuda")]
pub fn open_cuda(requested_index: Option<usize>) -> Found {
    static OPENED: OpenedDevices<usize> = Mutex::new(Vec::new());
    configure_cubecl();
    let gpu_count = Device::enumerate(burn::tensor::DeviceType::Cuda).len();
    if gpu_count == 0 {
        return Err(OpenError::Absent("no CUDA driver or visible GPU was found".into()));
    }
    let index = select_index(requested_index, halflit_ranks::get_local_rank(), gpu_count, gpu_count)?;
    open_once(&OPENED, index, || probe_device(Device::cuda(index), "CUDA", nvidia_driver::get_version(), true))
}

type OpenedDevices<Key> = Mutex<Vec<(Key, Found)>>;

/// CubeCL rejects a second initialization of a wgpu device, and each probe costs a synchronization.
fn open_once<Key: PartialEq>(devices: &OpenedDevices<Key>, key: Key, open: impl FnOnce() -> Found) -> Found {
    let mut devices = devices.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, result)) = devices.iter().find(|(opened_key, _)| *opened_key == key) {
        return result.clone();
    }
    let result = open();
    devices.push((key, result.clone()));
    result
}

/// Without `requested_index`, the ranks of a node take the first `default_count` GPUs round-robin.
fn select_index(
    requested_index: Option<usize>,
    local_rank: usize,
    default_count: usize,
    gpu_count: usize,
) -> Result<usize, OpenError> {
    match requested_index {
        Some(index) if index >= gpu_count => {
            Err(OpenError::Unusable(format!("gpu = {index} is out of range for {gpu_count} visible GPU(s)")))
        }
        Some(index) => Ok(index),
        None => Ok(local_rank % default_count),
    }
}

/// Does nothing if the program has configured CubeCL itself.
fn configure_cubecl() {
    let mut config = CubeClRuntimeConfig::default();
    config.compilation.cache = true;
    config.environment.path = CacheConfig::Global;
    // By default each thread has a stream with its own memory pool, and our work moves between threads.
    config.streaming.policy = StreamPolicy::Single;
    CubeClRuntimeConfig::try_set(config.override_from_env());
}

/// A driver can be installed without the compiler that kernels need. The kernel's output is not checked.
fn probe_device(device: Device, api: &str, driver_version: Option<String>, is_hardware: bool) -> Found {
    let unusable = |reason: &str| OpenError::Unusable(reason.into());
    let DispatchDevice::Cube(cube) = device.as_dispatch() else { return Err(unusable("it is not a GPU")) };
    let client = catch_unwind(AssertUnwindSafe(|| cube.client()));
    let client = client.map_err(|_| unusable("the driver failed to initialize the GPU"))?;
    // A compilation or launch error is reported only when the kernel's output is read.
    catch_unwind(AssertUnwindSafe(|| Tensor::<1>::ones([1], &device).try_into_vec_as::<f32>()))
        .map_err(|_| unusable("a test kernel failed to compile or launch"))?
        .map_err(|error| unusable(&format!("a test kernel failed to compile or launch: {error}")))?;
    let halves = [DType::BF16, DType::F16]
        .into_iter()
        .filter(|&dtype| device.supports_dtype(dtype))
        .map(|dtype| Half { dtype, accelerated: is_hardware && has_tensor_cores(&client, dtype) });
    let name = client.properties().identity.name.clone();
    Ok(Opened {
        halves: halves.collect(),
        description: format!("{name} through {api}"),
        identity: Some(GpuIdentity { name, api: api.into(), driver_version }),
        device,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_ranks_get_distinct_gpus_unless_an_index_is_requested() {
        let select = |requested_index, local_rank| select_index(requested_index, local_rank, 2, 3);
        assert_eq!([0, 1, 2].map(|local_rank| select(None, local_rank).unwrap()), [0, 1, 0]);
        assert_eq!(select(Some(2), 1).unwrap(), 2);
        assert_eq!(select(Some(3), 0).unwrap_err().to_string(), "gpu = 3 is out of range for 3 visible GPU(s)");
    }
}
