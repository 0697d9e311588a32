use crate::Op;

/// A picture being augmented: bytes row by row, channels interleaved. Reusing one saves allocations.
#[derive(Clone, Debug)]
pub struct Picture {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) channels: usize,
    pub(crate) pixels: Vec<u8>,
    /// As long as `pixels`, for operations that cannot work in place.
    pub(crate) spare: Vec<u8>,
}

impl Picture {
    /// A black picture.
    ///
    /// # Panics
    ///
    /// Unless it is grey or RGB, and each side is 1 to 16,384 pixels.
    pub fn new(width: usize, height: usize, channels: usize) -> Self {
        assert!(matches!(channels, 1 | 3) && [width, height].iter().all(|side| (1..=16_384).contains(side)));
        let pixels = vec![0; width * height * channels];
        Self { width, height, channels, spare: pixels.clone(), pixels }
    }

    /// Replaces the content with another picture of the same shape.
    pub fn load(&mut self, pixels: &[u8]) {
        self.pixels.copy_from_slice(pixels);
    }

    /// Applies operations in order.
    pub fn apply_ops(&mut self, ops: &[Op]) {
        ops.iter().for_each(|op| op.apply(self));
    }

    /// The content.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The content, to change.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        &mut self.pixels
    }

    /// The width, height and channels.
    pub fn shape(&self) -> [usize; 3] {
        [self.width, self.height, self.channels]
    }

    pub(crate) fn row_len(&self) -> usize {
        self.width * self.channels
    }

    /// Makes what was written to `spare` the content.
    pub(crate) fn swap(&mut self) {
        std::mem::swap(&mut self.pixels, &mut self.spare);
    }
}
