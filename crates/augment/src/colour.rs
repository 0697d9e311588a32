//! Operations that change values and leave pixels in place. Each rounds as Pillow does.

use crate::{Picture, vectorised};

/// The weights of red, green and blue in a gray level, in 16.16 fixed point.
pub const GRAY_WEIGHTS: [u32; 3] = [19595, 38470, 7471];

type Lookup = [u8; 256];

impl Picture {
    pub(crate) fn auto_contrast(&mut self) {
        self.look_up_by_histogram(|counts| {
            let (low, high) = (counts.iter().position(|&n| n > 0)?, counts.iter().rposition(|&n| n > 0)?);
            // Exact integer division would give other bytes.
            let scale = 255.0 / (high - low) as f64;
            (low < high).then(|| std::array::from_fn(|value| (value as f64 * scale - low as f64 * scale) as u8))
        });
    }

    pub(crate) fn equalize(&mut self) {
        self.look_up_by_histogram(|counts| {
            let step = (counts.iter().sum::<u32>() - counts.iter().rfind(|&&n| n > 0)?) / 255;
            let mut below = step / 2;
            (step > 0).then(|| {
                counts.map(|count| {
                    let level = (below / step).min(255);
                    below += count;
                    level as u8
                })
            })
        });
    }

    /// Maps each channel through the table made from its histogram, if there is one.
    fn look_up_by_histogram(&mut self, table: impl Fn(&[u32; 256]) -> Option<Lookup>) {
        fn with_channels<const C: usize>(pixels: &mut [[u8; C]], table: impl Fn(&[u32; 256]) -> Option<Lookup>) {
            let mut counts = [[0; 256]; C];
            for pixel in &*pixels {
                counts.iter_mut().zip(pixel).for_each(|(counts, &value)| counts[usize::from(value)] += 1);
            }
            let tables = counts
                .each_ref()
                .map(|counts| table(counts).unwrap_or_else(|| std::array::from_fn(|value| value as u8)));
            for pixel in pixels {
                pixel.iter_mut().zip(&tables).for_each(|(value, table)| *value = table[usize::from(*value)]);
            }
        }
        match self.channels {
            1 => with_channels::<1>(self.pixels.as_chunks_mut().0, table),
            _ => with_channels::<3>(self.pixels.as_chunks_mut().0, table),
        }
    }

    pub(crate) fn posterize(&mut self, bits: u8) {
        let mask = u8::MAX << (8 - bits);
        self.pixels.iter_mut().for_each(|value| *value &= mask);
    }

    pub(crate) fn solarize(&mut self, threshold: u16) {
        if let Ok(threshold) = u8::try_from(threshold) {
            self.pixels.iter_mut().for_each(|value| *value = if *value < threshold { *value } else { !*value });
        }
    }

    pub(crate) fn mean_grey(&self) -> u8 {
        let sum: u64 = match self.channels {
            1 => self.pixels.iter().map(|&value| u64::from(value)).sum(),
            _ => vectorised!(self.pixels.as_chunks().0.iter().map(|pixel| u64::from(grey(pixel))).sum()),
        };
        (sum as f64 / (self.width * self.height) as f64 + 0.5) as u8
    }

    pub(crate) fn blend_with_level(&mut self, level: u8, factor: f32) {
        self.spare.fill(level);
        self.blend_with_spare(factor);
    }

    pub(crate) fn blend_with_grey(&mut self, factor: f32) {
        if self.channels == 3 {
            vectorised!(to_grey(self.pixels.as_chunks().0, self.spare.as_chunks_mut().0));
            self.blend_with_spare(factor);
        }
    }

    /// Smoothing weighs the centre 5 and its neighbours 1, and leaves the border alone.
    pub(crate) fn blend_with_smoothed(&mut self, factor: f32) {
        let (row_len, pixel) = (self.row_len(), self.channels);
        if self.width < 3 || self.height < 3 {
            return;
        }
        self.spare.copy_from_slice(&self.pixels);
        let inner = row_len + pixel..self.pixels.len() - row_len - pixel;
        // One flat pass, which also smooths across the ends of rows. Those pixels are then put back.
        vectorised!(smooth(&self.pixels, row_len, pixel, &mut self.spare[inner]));
        for row_end in (row_len..self.pixels.len()).step_by(row_len) {
            let border = row_end - pixel..row_end + pixel;
            self.spare[border.clone()].copy_from_slice(&self.pixels[border]);
        }
        self.blend_with_spare(factor);
    }

    fn blend_with_spare(&mut self, factor: f32) {
        vectorised!(blend(&self.spare, factor, &mut self.pixels));
    }
}

#[inline(always)]
fn grey(&[red, green, blue]: &[u8; 3]) -> u8 {
    let [r, g, b] = GRAY_WEIGHTS;
    ((r * u32::from(red) + g * u32::from(green) + b * u32::from(blue) + 32768) >> 16) as u8
}

#[inline(always)]
fn to_grey(pixels: &[[u8; 3]], to: &mut [[u8; 3]]) {
    for (to, pixel) in to.iter_mut().zip(pixels) {
        *to = [grey(pixel); 3];
    }
}

#[inline(always)]
fn smooth(pixels: &[u8], row_len: usize, pixel: usize, to: &mut [u8]) {
    let len = to.len();
    let shifted = |row: usize, column: usize| &pixels[row * row_len + column * pixel..][..len];
    let around = [
        shifted(0, 0),
        shifted(0, 1),
        shifted(0, 2),
        shifted(1, 0),
        shifted(1, 2),
        shifted(2, 0),
        shifted(2, 1),
        shifted(2, 2),
    ];
    let centre = shifted(1, 1);
    for i in 0..len {
        let mut sum = 5 * u16::from(centre[i]);
        for neighbour in around {
            sum += u16::from(neighbour[i]);
        }
        to[i] = ((sum + 6) / 13) as u8;
    }
}

#[inline(always)]
fn blend(other: &[u8], factor: f32, values: &mut [u8]) {
    /// Adding this leaves a whole number in the low bits. A cast would not vectorise.
    const TO_LOW_BITS: f32 = (1 << 23) as f32;
    for (value, &other) in values.iter_mut().zip(other) {
        let blended = f32::from(other) + factor * (f32::from(*value) - f32::from(other));
        *value = (blended.clamp(0.0, 255.0).floor() + TO_LOW_BITS).to_bits() as u8;
    }
}
