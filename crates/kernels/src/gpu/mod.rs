//! Halflit's GPU kernels, written once in CubeCL for CUDA and wgpu.
//!
//! Tensors may be 16-bit, but sums and element-wise arithmetic are always f32. No kernel is tuned at run time, and
//! none sums floats with atomics.

#![expect(clippy::needless_range_loop, reason = "kernels have no iterators")]

mod augment;
mod blend;
mod conv;
mod dense;
mod elementwise;
mod gemm;
mod graph;
mod layer;
mod loss;
#[cfg(feature = "nccl")]
pub mod nccl;
mod norm;
mod optimizer;
pub mod probe;
mod reduce;
mod tensor;

use burn::backend::{Cube, DType, DispatchDevice, TensorMetadata};
use burn::tensor::{Device, Int, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_std::Bytes;
use cubecl::config::profiling::ProfilingLogLevel;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::prelude::Client;

use crate::{
    CrossEntropy, Dense, DeviceImages, Gpu, Graph, Hyperparameters, ParameterStore, Projection, Trained, UpdateRule,
};
use tensor::{copy_as, copy_into, from_cube, int_to_cube, to_cube};

/// Returns the factor by which a gradient stored in `dtype` is scaled. That of one pixel under a batch's mean loss is
/// about 10⁻⁶, where f16 has few digits left.
fn get_gradient_scale(dtype: DType) -> f32 {
    if dtype == DType::F16 { 256.0 } else { 1.0 }
}

fn get_client(device: &Device) -> Client {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) => device.client(),
        other => panic!("{other:?} is not a GPU"),
    }
}

fn write(destination: &CubeTensor, dtype: DType, bytes: Bytes) {
    let size = destination.shape().num_elements() * dtype.size();
    assert!(destination.is_contiguous() && destination.dtype == dtype && bytes.len() == size, "{destination:?}");
    destination.client.write(&destination.handle, bytes);
}

pub struct CubeGpu;

impl Gpu for CubeGpu {
    fn has_tensor_cores(&self, device: &Device, dtype: DType) -> bool {
        gemm::has_tensor_cores(&get_client(device), dtype)
    }

    fn get_max_buffer_size(&self, device: &Device) -> u64 {
        get_client(device).properties().memory.max_page_size
    }

    fn get_launch_count(&self) -> usize {
        graph::get_launch_count()
    }

    fn can_capture(&self) -> bool {
        matches!(CubeClRuntimeConfig::get().profiling.logger.level, ProfilingLogLevel::Disabled)
    }

    fn capture_graph(&self, device: &Device, run: &mut dyn FnMut(bool)) -> Result<Box<dyn Graph>, String> {
        graph::capture_graph(&get_client(device), run)
    }

    fn copy(&self, tensor: &Tensor<1>) -> Tensor<1> {
        from_cube(copy_as(&to_cube(tensor), tensor.dtype()))
    }

    fn copy_into(&self, destination: &Tensor<1>, offset: usize, source: &Tensor<1>) {
        copy_into(&to_cube(destination), offset, &to_cube(source));
    }

    fn copy_integers_into(&self, destination: &Tensor<1>, offset: usize, source: &Tensor<1, Int>) {
        copy_into(&to_cube(destination), offset, &int_to_cube(source));
    }

    fn write_floats(&self, destination: &Tensor<1>, values: Vec<f32>) {
        write(&to_cube(destination), DType::F32, Bytes::from_elems(values));
    }

    fn write_integers(&self, destination: &Tensor<1, Int>, values: Vec<i32>) {
        write(&int_to_cube(destination), DType::I32, Bytes::from_elems(values));
    }

    fn partition_positive(&self, values: &Tensor<1>) -> (Tensor<1, Int>, Tensor<1, Int>) {
        let (indices, count) = loss::partition_positive(&to_cube(values));
        (Tensor::from_primitive::<Cube>(indices), Tensor::from_primitive::<Cube>(count))
    }

    fn create_parameter_store(
        &self,
        parameters: Vec<(UpdateRule, Trained)>,
        constants: Hyperparameters,
        dtype: DType,
    ) -> Box<dyn ParameterStore> {
        Box::new(optimizer::FlatStore::new(parameters, constants, dtype))
    }

    fn augment_images(
        &self,
        images: &DeviceImages,
        programs: &Tensor<1, Int>,
        scratch: &Tensor<1, Int>,
        output: &Tensor<1>,
    ) {
        augment::augment_images(images, &int_to_cube(programs), &int_to_cube(scratch), &to_cube(output));
    }

    fn reduce_moments(
        &self,
        partial_sums: &Tensor<2>,
        batch_dims: [usize; 2],
        active_images: Option<&Tensor<1, Int>>,
        running: Option<(&mut Tensor<2>, f32)>,
    ) -> Tensor<2> {
        let running = running.map(|(running, momentum)| {
            let contiguous = into_contiguous(to_cube(running));
            *running = from_cube(contiguous.clone());
            (contiguous, momentum)
        });
        let (active_images, running) =
            (active_images.map(int_to_cube), running.as_ref().map(|(tensor, momentum)| (tensor, *momentum)));
        from_cube(norm::reduce_moments(&to_cube(partial_sums), batch_dims, active_images.as_ref(), running))
    }

    fn run_dense(&self, layer: Dense) -> Tensor<2> {
        dense::run_dense(layer)
    }

    fn run_projection(&self, layer: Projection) -> Tensor<2> {
        dense::run_projection(layer)
    }

    fn compute_softmax(&self, logits: &Tensor<2>) -> Tensor<2> {
        from_cube(loss::compute_softmax(&to_cube(logits)))
    }

    fn compute_cross_entropy(&self, loss: CrossEntropy) -> Tensor<2> {
        loss::compute_cross_entropy(loss)
    }
}
