//! Samples the operations of an image's views, which the CPU or a GPU then applies.

use rand::{Rng, RngExt};

use crate::Op;

/// How pictures are augmented.
#[derive(Clone, Copy, Debug)]
pub struct ImagePolicy {
    /// The furthest that a crop moves, as a share of the side. Below 1.
    pub shift: f64,
    /// Whether a mirror image keeps its class.
    pub mirror: bool,
    /// The least share of the area that a strong view is cut from; 1 for all of it.
    pub zoom: f64,
    /// RandAugment operations in a strong view.
    pub operations: usize,
    /// The largest side of the Cutout square, as a share of the picture's.
    pub cutout: f64,
}

impl ImagePolicy {
    /// Samples a weak view of an image of `[width, height]`: a padded crop, and perhaps a mirror.
    pub fn sample_weak(&self, dims: [usize; 2], rng: &mut impl Rng) -> Vec<Op> {
        let [right, down] = dims.map(|side| {
            let reach = (side as f64 * self.shift) as i32;
            rng.random_range(-reach..=reach) as isize
        });
        let mut ops = Vec::with_capacity(self.get_max_op_count());
        ops.push(Op::Crop(right, down));
        ops.extend((self.mirror && rng.random()).then_some(Op::Mirror));
        ops
    }

    /// Samples a strong view: a weak view, then perhaps a zoom, then RandAugment, then Cutout.
    pub fn sample_strong(&self, dims @ [width, height]: [usize; 2], rng: &mut impl Rng) -> Vec<Op> {
        let mut ops = self.sample_weak(dims, rng);
        if self.zoom < 1.0 {
            let (area, aspect) = (rng.random_range(self.zoom..1.0), (4.0_f64 / 3.0).powf(rng.random_range(-1.0..1.0)));
            let size = [area * aspect, area / aspect].map(|square| square.sqrt().min(1.0));
            let corner = [0, 1].map(|axis| dims[axis] as f64 * (1.0 - size[axis]) * rng.random::<f64>());
            ops.push(Op::Zoom { corner, size });
        }
        ops.extend((0..self.operations).map(|_| Op::random(dims, rng)));
        let side = rng.random_range(0..=(width.min(height) as f64 * self.cutout) as usize);
        let [left, top] = dims.map(|extent| rng.random_range(0..extent) as isize - side as isize / 2);
        ops.push(Op::Cutout { left, top, side });
        ops
    }

    /// Returns the most operations that a view has.
    pub fn get_max_op_count(&self) -> usize {
        self.operations + 4
    }
}
