//! The parts that methods share.

mod alignment;
mod bank;
mod consistency;
mod losses;
mod mix_up;
mod passes;
mod pseudo_labels;
mod ranks;
mod rows;

pub use alignment::Alignment;
pub use bank::Slots;
pub use consistency::consistency;
pub use halflit_kernels::moving_average;
pub use losses::{cross_entropy, entropy, smoothed_cross_entropy, soft_cross_entropy, squared_error, targets};
pub use mix_up::{Mixed, mix_up};
pub use passes::{Passes, Seen, Taught};
pub use pseudo_labels::PseudoLabels;
pub use ranks::{whole_batch, whole_sum};
pub use rows::{indices, normalised, one_hot, sharpened, similarities, unit};
