//! Sums between the CUDA devices of several processes, with NCCL.
//!
//! Burn's own collectives join the devices of one process only. CubeCL's stream is private, so the host synchronizes
//! before and after each sum.

#![allow(unsafe_code)]

mod communicator;

use std::sync::{Mutex, OnceLock};

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Cube, Dispatch, DispatchDevice, TensorMetadata, backend_extension};
use burn::tensor::{Device, Tensor};
use burn_cubecl::tensor::CubeTensor;
use communicator::Communicator;
use cubecl::cuda::CudaRuntime;
use cubecl_runtime::runtime::Runtime;
use cudarc::driver::{CudaContext, DevicePtrMut};
use halflit_ranks as ranks;

static COMMUNICATOR: OnceLock<Option<Mutex<Communicator>>> = OnceLock::new();

/// Whether NCCL works on every rank. The first call is a collective operation.
pub fn is_joined(device: &Device) -> bool {
    let initialize = || {
        let ordinal = match device.clone().without_autodiff().as_dispatch() {
            DispatchDevice::Cube(cubecl::Device::Cuda(cuda)) => Some(cuda.index),
            _ => None,
        };
        if ranks::any(ordinal.is_none()) {
            return None;
        }
        let warn = |reason: &String| tracing::warn!("gradients are summed through MPI, because NCCL failed: {reason}");
        connect_ranks(ordinal?).inspect_err(warn).ok().map(Mutex::new)
    };
    COMMUNICATOR.get_or_init(initialize).is_some()
}

/// NCCL connects its peers during the first collective operation, so transport errors appear only in the test sum.
fn connect_ranks(ordinal: usize) -> Result<Communicator, String> {
    require_on_all_ranks(communicator::load_library())?;
    // CubeCL uses the device's primary context too.
    let stream = require_on_all_ranks(CudaContext::new(ordinal).and_then(|context| context.new_stream()))?;
    let (rank, rank_count) = (ranks::rank(), ranks::count());
    // Declared first, so that a failure aborts the communicator before freeing the buffer waits for the stream.
    let mut buffer = require_on_all_ranks(stream.clone_htod(&[1.0, rank as f32]))?;
    let id = require_on_all_ranks(ranks::is_leader().then(communicator::create_unique_id).transpose())?;
    let id = ranks::leaders(Vec::from_iter(id.into_iter().flatten())).try_into().expect("the root rank sent its id");
    let communicator = require_on_all_ranks(Communicator::new(stream.clone(), rank, rank_count, id))?;

    let (pointer, usage_guard) = buffer.device_ptr_mut(&stream);
    // SAFETY: `buffer` holds two f32 values, and is next used on the same stream.
    let enqueued = unsafe { communicator.enqueue_sum(pointer, 2) };
    drop(usage_guard);
    require_on_all_ranks(enqueued)?;
    let actual = require_on_all_ranks(stream.synchronize().and_then(|()| stream.clone_dtoh(&buffer)))?;
    let expected = [rank_count as f32, (rank_count * (rank_count - 1) / 2) as f32];
    let mismatch = format!("a test sum returned {actual:?}, expected {expected:?}");
    require_on_all_ranks(if actual == expected { Ok(communicator) } else { Err(mismatch) })
}

/// Fails on every rank if `result` is an error on any, since a rank that continued alone would deadlock.
fn require_on_all_ranks<T>(result: Result<T, impl std::fmt::Display>) -> Result<T, String> {
    let has_failed = ranks::any(result.is_err());
    let value = result.map_err(|error| error.to_string())?;
    if has_failed { Err("another rank reported an error".into()) } else { Ok(value) }
}

pub fn sum(values: Tensor<1>) -> Tensor<1> {
    Tensor::from_dispatch(Dispatch::nccl_sum(values.into_dispatch()))
}

#[backend_extension(Cube)]
trait OverNccl: Backend {
    fn nccl_sum(values: FloatTensor<Self>) -> FloatTensor<Self>;
}

impl OverNccl for Cube {
    fn nccl_sum(values: CubeTensor) -> CubeTensor {
        let values = burn_cubecl::kernel::into_contiguous(if values.can_mut() { values } else { values.copy() });
        let memory = values.client.get_resource::<<CudaRuntime as Runtime>::Server>(values.handle.clone());
        let memory = memory.expect("the tensor is on the CUDA device");
        cubecl::future::block_on(values.client.sync()).expect("the CUDA device failed before the sum");

        let communicator = COMMUNICATOR.get().and_then(Option::as_ref).expect("`is_joined` returned true");
        let communicator = communicator.lock().expect("an earlier sum panicked");
        // SAFETY: `memory` keeps the values allocated, CubeCL has finished with them, and no other tensor shares them.
        unsafe { communicator.enqueue_sum(memory.resource().ptr, values.shape().num_elements()) }
            .expect("NCCL failed to enqueue the sum");
        communicator.stream.synchronize().expect("the NCCL sum failed");
        values
    }
}
