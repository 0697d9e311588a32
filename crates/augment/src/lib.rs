//! Weak and strong views of images, feature vectors and texts.
//!
//! Image operations give the same bytes as Pillow's.

mod colour;
mod extra;
mod geometry;
mod op;
mod picture;
mod policy;
mod tokens;
mod vector;

pub use colour::GRAY_WEIGHTS;
pub use extra::{Augmentation, Item};
pub use geometry::{AffineMap, CUTOUT_GRAY};
pub use op::Op;
pub use picture::Picture;
pub use policy::ImagePolicy;
pub use tokens::drop_tokens;
pub use vector::VectorPolicy;

/// Runs an expression compiled for the widest vector instructions that this CPU has.
/// Only inlined code benefits.
macro_rules! vectorised {
    ($body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _ => $body)
    };
}
use vectorised;
