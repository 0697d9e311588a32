//! The operations that only a GPU has. They are behind a trait, so that callers compile in builds without one.

use burn::tensor::{DType, Device, Int, Tensor};

use crate::{CrossEntropy, Dense, DeviceImages, Hyperparameters, ParameterStore, Projection, Trained, UpdateRule};

/// Returns the GPU operations, if `device` is a GPU.
#[allow(unused_variables, reason = "in builds without a GPU")]
pub fn find_gpu(device: &Device) -> Option<&'static dyn Gpu> {
    cfg_select! {
        feature = "gpu" => { crate::device::is_gpu(device).then_some(&crate::gpu::CubeGpu) }
        _ => { None }
    }
}

/// Returns the type of products in passes without gradients: f16 on tensor cores, which rounds as TF32 does.
pub fn select_inference_dtype(device: &Device) -> DType {
    let has_f16 = find_gpu(device).is_some_and(|gpu| gpu.has_tensor_cores(device, DType::F16));
    if has_f16 { DType::F16 } else { DType::F32 }
}

/// Operations on the tensors of a GPU. Those that write in place also change every clone of their destination.
pub trait Gpu: Sync {
    /// Whether Halflit's products in `dtype` run on tensor cores.
    fn has_tensor_cores(&self, device: &Device, dtype: DType) -> bool;

    /// Returns the size of the largest buffer, in bytes.
    fn get_max_buffer_size(&self, device: &Device) -> u64;

    /// Returns the number of kernels that this process has launched since the first call. Replays are not counted.
    fn get_launch_count(&self) -> usize;

    /// Whether a graph can be captured. CubeCL's profiler synchronizes each launch, which a capture forbids.
    fn can_capture(&self) -> bool;

    /// Calls `run(false)` to warm up the memory pool, and then records the launches of `run(true)` without running them.
    ///
    /// Both calls must allocate the same sizes, and the second must not upload or read back.
    fn capture_graph(&self, device: &Device, run: &mut dyn FnMut(bool)) -> Result<Box<dyn Graph>, String>;

    /// Returns a contiguous copy in a buffer of its own.
    fn copy(&self, tensor: &Tensor<1>) -> Tensor<1>;

    /// Copies `source` into `destination` from element `offset`, in place.
    fn copy_into(&self, destination: &Tensor<1>, offset: usize, source: &Tensor<1>);

    /// The same, converting integers.
    fn copy_integers_into(&self, destination: &Tensor<1>, offset: usize, source: &Tensor<1, Int>);

    /// Overwrites `destination` with values from the host, without waiting for the device.
    fn write_floats(&self, destination: &Tensor<1>, values: Vec<f32>);

    /// The same for an i32 tensor.
    fn write_integers(&self, destination: &Tensor<1, Int>, values: Vec<i32>);

    /// Returns the indices of the positive values followed by the others, and the count of the former, `[1]`.
    fn partition_positive(&self, values: &Tensor<1>) -> (Tensor<1, Int>, Tensor<1, Int>);

    /// Copies parameters into a store, whose products and 16-bit copies have `dtype`.
    fn create_parameter_store(
        &self,
        parameters: Vec<(UpdateRule, Trained)>,
        constants: Hyperparameters,
        dtype: DType,
    ) -> Box<dyn ParameterStore>;

    /// Implements [`DeviceImages::augment`]. `scratch` has two elements for each pixel of the output.
    fn augment_images(
        &self,
        images: &DeviceImages,
        programs: &Tensor<1, Int>,
        scratch: &Tensor<1, Int>,
        output: &Tensor<1>,
    );

    /// Implements [`crate::Features::reduce_moments`], for a batch of `[images, pixels in each]`.
    fn reduce_moments(
        &self,
        partial_sums: &Tensor<2>,
        batch_dims: [usize; 2],
        active_images: Option<&Tensor<1, Int>>,
        running: Option<(&mut Tensor<2>, f32)>,
    ) -> Tensor<2>;

    /// Implements [`Dense::fused`].
    fn run_dense(&self, layer: Dense) -> Tensor<2>;

    /// Implements [`Projection::fused`], without gradients.
    fn run_projection(&self, layer: Projection) -> Tensor<2>;

    /// Implements [`crate::compute_softmax`].
    fn compute_softmax(&self, logits: &Tensor<2>) -> Tensor<2>;

    /// Implements [`CrossEntropy::fused`].
    fn compute_cross_entropy(&self, loss: CrossEntropy) -> Tensor<2>;
}

/// Recorded launches, which keep their buffers reserved.
pub trait Graph: Send {
    /// Queues them again, on the same buffers.
    fn replay(&self) -> Result<(), String>;
}
