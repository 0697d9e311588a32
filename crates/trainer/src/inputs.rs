//! Items as models take them.

use std::borrow::Cow;

use burn::tensor::{Device, Tensor, TensorData};
use halflit_data::Images;
use halflit_encoders::padded;
use halflit_graph::Points;
use rayon::prelude::*;

use crate::upload::PixelScaling;

/// Items ready to be batched.
#[expect(clippy::large_enum_variant, reason = "a run has three at most")]
pub enum Inputs {
    /// Kept as bytes, which is what augmentation works on.
    Images(Images, PixelScaling),
    Rows {
        values: Vec<f32>,
        width: usize,
    },
    /// For an encoder that learns. `width` is the most that a text has.
    Tokens {
        texts: Vec<Vec<u32>>,
        width: usize,
    },
}

impl Inputs {
    /// Values in one scaled row.
    pub fn width(&self) -> usize {
        match self {
            Self::Images(images, _) => images.shape.bytes(),
            Self::Rows { width, .. } | Self::Tokens { width, .. } => *width,
        }
    }

    /// These rows, scaled and not augmented, one after another.
    pub fn plain(&self, rows: &[usize]) -> Vec<f32> {
        match self {
            Self::Images(images, scaling) => scaling.apply(&gather_pixels(images, rows)),
            Self::Rows { values, width } => {
                rows.iter().map(|row| &values[row * width..][..*width]).collect::<Vec<_>>().concat()
            }
            Self::Tokens { .. } => crate::arrays::floats(self.tensor(rows, &Device::flex())),
        }
    }

    /// The same, as points.
    pub fn points(&self, rows: &[usize]) -> Points {
        Points::new(if rows.is_empty() { Vec::new() } else { self.plain(rows) }, self.width())
    }

    /// The same, on a device.
    pub fn tensor(&self, rows: &[usize], device: &Device) -> Tensor<2> {
        match self {
            Self::Images(images, scaling) => scaling.upload(&gather_pixels(images, rows), device),
            Self::Rows { width, .. } => {
                Tensor::from_data(TensorData::new(self.plain(rows), [rows.len(), *width]), device)
            }
            Self::Tokens { texts, width } => {
                padded(&rows.iter().map(|&row| &texts[row]).collect::<Vec<_>>(), *width, device)
            }
        }
    }

    /// Whether the item has turned out to be a picture that cannot be read.
    pub fn has_failed(&self, row: usize) -> bool {
        matches!(self, Self::Images(images, _) if images.has_failed(row))
    }
}

/// Returns the bytes of these images, one after another.
pub fn gather_pixels(images: &Images, rows: &[usize]) -> Vec<u8> {
    rows.par_iter().with_min_len(8).map(|&row| images.get(row)).collect::<Vec<Cow<[u8]>>>().concat()
}
