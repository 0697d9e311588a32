//! Fused layers with hand-written gradients.
//!
//! A [`Layer`] is batch norm, a leaky ReLU and then a convolution or a pooling, as one node of
//! Burn's autodiff graph. It also returns the moments of its output, which the next layer's norm
//! needs. So the CPU never stores normalised and activated values, and no pass reads a tensor only to
//! take its statistics.
//!
//! [`Layer::plain`] defines the result in stock Burn operations. [`Layer::fused`] computes it with
//! the device's own kernels. [`Dense`], [`CrossEntropy`] and a transformer's operations have the same two forms.
//! Operations that only a GPU has are behind [`Gpu`].

mod accelerator;
mod autodiff;
mod backend;
pub mod check;
mod cpu;
mod dense;
pub mod device;
mod exchange;
#[cfg(feature = "gpu")]
mod gpu;
mod images;
mod layer;
mod loss;
mod optimizer;
mod plain;
mod transformer;
mod update;

pub use accelerator::{Gpu, Graph, find_gpu, select_inference_dtype};
pub use dense::Dense;
pub use exchange::sum_over_ranks;
pub use images::{AugmentationBuffers, DeviceImages, ImageProgram};
pub use layer::{Features, Layer, LayerBuffers, Moments, NORM_EPSILON, Norm, Operation};
pub use loss::{CrossEntropy, compute_softmax};
pub use optimizer::{Hyperparameters, ParameterBuffers, ParameterStore, ParameterViews, Schedule, UpdateRule};
pub use transformer::{Attention, LayerNorm, Projection};
pub use update::{Trained, moving_average};
