//! Sums a tensor over the processes of a job.

use burn::tensor::Tensor;
use halflit_ranks as ranks;

/// Every rank has to call it, with as many f32 values.
pub fn sum_over_ranks(values: Tensor<1>) -> Tensor<1> {
    let device = values.device();
    #[cfg(feature = "nccl")]
    if crate::gpu::nccl::is_joined(&device) {
        return crate::gpu::nccl::sum(values);
    }
    let mut on_host: Vec<f32> = values.try_into_vec_as().expect("the device answers");
    ranks::sum(&mut on_host);
    Tensor::from_data(&on_host[..], &device)
}
