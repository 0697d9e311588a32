//! The operations, and the ranges that RandAugment draws them from.

use rand::{Rng, RngExt};

use crate::Picture;

/// One change to a picture. Geometric ones sample the nearest pixel and fill with black.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// Nothing.
    Identity,
    /// Stretches each channel to the full range.
    AutoContrast,
    /// Flattens each channel's histogram.
    Equalize,
    /// Blends with black; 1 keeps the picture.
    Brightness(f32),
    /// Blends with the grey picture.
    Color(f32),
    /// Blends with the mean grey.
    Contrast(f32),
    /// Blends with the smoothed picture.
    Sharpness(f32),
    /// Keeps this many high bits, 1 to 8.
    Posterize(u8),
    /// Inverts values at or above this.
    Solarize(u16),
    /// Turns counter-clockwise about the centre, in degrees.
    Rotate(f64),
    /// Slants rows, about the top edge.
    ShearX(f64),
    /// Slants columns, about the left edge.
    ShearY(f64),
    /// Moves left, in pixels.
    TranslateX(f64),
    /// Moves up, in pixels.
    TranslateY(f64),
    /// Swaps left and right.
    Mirror,
    /// Pads by reflection and crops back, this far right of and below the original.
    Crop(isize, isize),
    /// Stretches a box over the whole picture.
    Zoom {
        /// Its left and top edge, in pixels.
        corner: [f64; 2],
        /// Its width and height, as shares of the picture's.
        size: [f64; 2],
    },
    /// Paints a square grey, as far as it lies in the picture.
    Cutout {
        /// Its left edge.
        left: isize,
        /// Its top edge.
        top: isize,
        /// Its width and height.
        side: usize,
    },
}

impl Op {
    /// Draws one of RandAugment's 14 operations, at a random strength within FixMatch's ranges.
    pub fn random([width, height]: [usize; 2], rng: &mut impl Rng) -> Self {
        let level: f64 = rng.random();
        let (factor, signed) = (0.05 + 0.9 * level as f32, 0.6 * level - 0.3);
        let choices = [
            Self::Identity,
            Self::AutoContrast,
            Self::Equalize,
            Self::Brightness(factor),
            Self::Color(factor),
            Self::Contrast(factor),
            Self::Sharpness(factor),
            Self::Posterize(4 + (4.0 * level) as u8),
            Self::Solarize((256.0 * level).ceil() as u16),
            Self::Rotate(100.0 * signed),
            Self::ShearX(signed),
            Self::ShearY(signed),
            Self::TranslateX(signed * width as f64),
            Self::TranslateY(signed * height as f64),
        ];
        choices[rng.random_range(0..choices.len())]
    }

    /// Changes the picture.
    pub fn apply(self, picture: &mut Picture) {
        match self {
            Self::Identity => {}
            Self::AutoContrast => picture.auto_contrast(),
            Self::Equalize => picture.equalize(),
            Self::Brightness(factor) => picture.blend_with_level(0, factor),
            Self::Color(factor) => picture.blend_with_grey(factor),
            Self::Contrast(factor) => picture.blend_with_level(picture.mean_grey(), factor),
            Self::Sharpness(factor) => picture.blend_with_smoothed(factor),
            Self::Posterize(bits) => picture.posterize(bits),
            Self::Solarize(threshold) => picture.solarize(threshold),
            Self::Rotate(_) | Self::ShearX(_) | Self::ShearY(_) | Self::Zoom { .. } => {
                let map = self.get_affine_map(picture.width, picture.height);
                picture.apply_affine_map(map.expect("the operation is affine"));
            }
            Self::TranslateX(pixels) => picture.translate(pixels, 0.0),
            Self::TranslateY(pixels) => picture.translate(0.0, pixels),
            Self::Mirror => picture.mirror(),
            Self::Crop(right, down) => picture.crop(right, down),
            Self::Cutout { left, top, side } => picture.cutout(left, top, side),
        }
    }
}
