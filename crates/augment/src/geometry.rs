//! Operations that move pixels. Each maps an output pixel to the input pixel that it copies.

use std::ops::Range;

use crate::{Op, Picture};

/// The level that Cutout paints.
pub const CUTOUT_GRAY: u8 = 127;

/// The source's x and y, each as a·x + b·y + c of the output pixel, in 16.16 fixed point as in Pillow.
pub type AffineMap = [[i64; 3]; 2];

impl Op {
    /// Returns the map from output to source pixels, if the operation is affine.
    pub fn get_affine_map(self, width: usize, height: usize) -> Option<AffineMap> {
        let (width, height) = (width as f64, height as f64);
        let rows = match self {
            Self::Rotate(degrees) => {
                let ((sin, cos), x, y) = (degrees.to_radians().sin_cos(), width / 2.0, height / 2.0);
                [[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]]
            }
            Self::ShearX(slope) => [[1.0, slope, 0.0], [0.0, 1.0, 0.0]],
            Self::ShearY(slope) => [[1.0, 0.0, 0.0], [slope, 1.0, 0.0]],
            Self::TranslateX(pixels) => [[1.0, 0.0, round_offset(pixels) as f64], [0.0, 1.0, 0.0]],
            Self::TranslateY(pixels) => [[1.0, 0.0, 0.0], [0.0, 1.0, round_offset(pixels) as f64]],
            Self::Mirror => [[-1.0, 0.0, width], [0.0, 1.0, 0.0]],
            Self::Zoom { corner, size } => [[size[0], 0.0, corner[0]], [0.0, size[1], corner[1]]],
            _ => return None,
        };
        // The rows map the centers of pixels.
        Some(rows.map(|[a, b, c]| [a, b, c + (a + b) / 2.0].map(|value| (value * 65536.0 + 0.5).floor() as i64)))
    }
}

fn round_offset(pixels: f64) -> isize {
    (pixels + 0.5).floor() as isize
}

impl Picture {
    pub(crate) fn apply_affine_map(&mut self, [[xx, xy, x0], [yx, yy, y0]]: AffineMap) {
        let (width, height) = (self.width, self.height);
        self.gather(|x, y| {
            let (x, y) = (x as i64, y as i64);
            // A negative coordinate wraps round to one far outside.
            let (x, y) = (((xx * x + xy * y + x0) >> 16) as usize, ((yx * x + yy * y + y0) >> 16) as usize);
            if x < width && y < height { y * width + x } else { usize::MAX }
        });
    }

    pub(crate) fn mirror(&mut self) {
        let width = self.width;
        self.gather(|x, y| y * width + width - 1 - x);
    }

    /// Copies each pixel from the index that `source` gives; black if there is no such pixel.
    fn gather(&mut self, source: impl Fn(usize, usize) -> usize) {
        fn with_channels<const C: usize>(picture: &mut Picture, source: impl Fn(usize, usize) -> usize) {
            let from = picture.pixels.as_chunks::<C>().0;
            for (y, row) in picture.spare.as_chunks_mut().0.chunks_exact_mut(picture.width).enumerate() {
                for (x, to) in row.iter_mut().enumerate() {
                    *to = *from.get(source(x, y)).unwrap_or(&[0; C]);
                }
            }
        }
        match self.channels {
            1 => with_channels::<1>(self, source),
            _ => with_channels::<3>(self, source),
        }
        self.swap();
    }

    pub(crate) fn translate(&mut self, left: f64, up: f64) {
        let [left, up] = [left, up].map(round_offset);
        let (from, to) = (self.bytes_of(left, self.width), self.bytes_of(-left, self.width));
        let row_len = self.row_len();
        self.spare.fill(0);
        for (from_y, to_y) in clipped(up, self.height, self.height).zip(clipped(-up, self.height, self.height)) {
            self.spare[to_y * row_len..][to.clone()].copy_from_slice(&self.pixels[from_y * row_len..][from.clone()]);
        }
        self.swap();
    }

    pub(crate) fn crop(&mut self, right: isize, down: isize) {
        let (from, to) = (self.bytes_of(right, self.width), self.bytes_of(-right, self.width));
        let (row_len, channels, kept) = (self.row_len(), self.channels, clipped(-right, self.width, self.width));
        for (y, row) in self.spare.chunks_exact_mut(row_len).enumerate() {
            let source = &self.pixels[reflected(y as isize + down, self.height) * row_len..];
            row[to.clone()].copy_from_slice(&source[from.clone()]);
            for x in (0..kept.start).chain(kept.end..self.width) {
                let source_x = reflected(x as isize + right, self.width);
                (0..channels).for_each(|channel| row[x * channels + channel] = source[source_x * channels + channel]);
            }
        }
        self.swap();
    }

    pub(crate) fn cutout(&mut self, left: isize, top: isize, side: usize) {
        let (bytes, row_len) = (self.bytes_of(left, side), self.row_len());
        clipped(top, side, self.height).for_each(|y| self.pixels[y * row_len..][bytes.clone()].fill(CUTOUT_GRAY));
    }

    /// The bytes of a row that hold `len` pixels from `start`, as far as they exist.
    fn bytes_of(&self, start: isize, len: usize) -> Range<usize> {
        let pixels = clipped(start, len, self.width);
        pixels.start * self.channels..pixels.end * self.channels
    }
}

fn clipped(start: isize, len: usize, extent: usize) -> Range<usize> {
    let clip = |at: isize| at.clamp(0, extent as isize) as usize;
    clip(start)..clip(start + len as isize)
}

/// Reflects once at either end, without repeating the edge pixel.
fn reflected(at: isize, extent: usize) -> usize {
    let last = extent - 1;
    last.saturating_sub(last.abs_diff(at.unsigned_abs()))
}
