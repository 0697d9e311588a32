//! Weak and strong views of a run's items, whatever kind they are.

use std::sync::Arc;

use burn::tensor::{Device, Tensor, TensorData};
use halflit_augment::{Augmentation, ImagePolicy, Item, Op, Picture, VectorPolicy, drop_tokens};
use halflit_data::Images;
use halflit_data::random::{Purpose, stream};
use halflit_encoders::padded;
use halflit_kernels::ImageProgram;
use halflit_methods::View;
use rand::Rng;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use crate::Config;
use crate::inputs::Inputs;
use crate::preprocess::moments;

/// Values that are worth handing to another thread.
const GRAIN: usize = 8192;

pub struct Views<'a> {
    config: &'a Config,
    inputs: &'a Inputs,
    /// The items that a corrupted row may borrow from.
    pub pool: Vec<usize>,
    /// Of each scaled feature of a table.
    deviations: Vec<f32>,
    extras: Vec<Arc<dyn Augmentation>>,
}

/// Which view, and which random streams it takes.
#[derive(Clone, Copy)]
pub struct Draw(pub View, pub Purpose, pub u64);

impl<'a> Views<'a> {
    pub fn new(config: &'a Config, inputs: &'a Inputs, pool: Vec<usize>) -> Self {
        let deviations = match inputs {
            Inputs::Rows { values, width } => moments(values.chunks_exact(*width), *width),
            Inputs::Images(..) | Inputs::Tokens { .. } => Vec::new(),
        };
        let deviations = deviations.into_iter().map(|(_, deviation)| deviation as f32).collect();
        Self { config, inputs, pool, deviations, extras: config.extra_augmentations() }
    }

    pub fn tensor(&self, rows: &[usize], draw: Draw, device: &Device) -> Tensor<2> {
        match self.inputs {
            Inputs::Images(images, scaling) => scaling.upload(&self.pictures(images, rows, draw), device),
            Inputs::Tokens { texts, width } => padded(&self.texts(texts, rows, draw), *width, device),
            Inputs::Rows { values, width } => {
                Tensor::from_data(TensorData::new(self.features(values, rows, draw), [rows.len(), *width]), device)
            }
        }
    }

    /// The bytes of one picture after another.
    pub fn pictures(&self, images: &Images, rows: &[usize], draw: Draw) -> Vec<u8> {
        let shape = images.shape;
        let mut batch = vec![0; rows.len() * shape.bytes()];
        let blank = || Picture::new(shape.side, shape.side, shape.channels);
        slots(&mut batch, shape.bytes()).for_each_init(blank, |picture, (slot, to)| {
            let rng = &mut self.random(draw, rows, slot);
            picture.load(&images.get(rows[slot]));
            picture.apply_ops(&self.sample_ops(shape.side, draw.0, rng));
            self.extras.iter().for_each(|extra| draw.apply(&**extra, Item::Picture(picture), rng));
            to.copy_from_slice(picture.pixels());
        });
        batch
    }

    /// Samples the operations that [`Self::pictures`] applies, for a GPU to apply instead.
    pub fn sample_programs(&self, image_size: usize, rows: &[usize], draw: Draw) -> impl Iterator<Item = ImageProgram> {
        let sample = move |(slot, &row)| (row, self.sample_ops(image_size, draw.0, &mut self.random(draw, rows, slot)));
        rows.iter().enumerate().map(sample)
    }

    pub fn get_image_policy(&self) -> ImagePolicy {
        let augment = &self.config.augment;
        ImagePolicy {
            shift: augment.shift.0,
            mirror: augment.mirror,
            zoom: augment.zoom.0,
            operations: augment.operations.0,
            cutout: augment.cutout.0,
        }
    }

    fn sample_ops(&self, image_size: usize, view: View, rng: &mut impl Rng) -> Vec<Op> {
        match view {
            View::Weak => self.get_image_policy().sample_weak([image_size; 2], rng),
            View::Strong => self.get_image_policy().sample_strong([image_size; 2], rng),
        }
    }

    /// One row after another.
    pub fn features(&self, values: &[f32], rows: &[usize], draw: Draw) -> Vec<f32> {
        let (augment, width) = (&self.config.augment, self.inputs.width());
        let (weak_noise, strong_noise) = (augment.weak_noise.0 as f32, augment.strong_noise.0 as f32);
        let policy = VectorPolicy { weak_noise, strong_noise, corruption: augment.corruption.0 };
        let get = |row: usize| &values[row * width..][..width];
        let mut batch = vec![0.0; rows.len() * width];
        slots(&mut batch, width).for_each(|(slot, to)| {
            let (row, rng) = (rows[slot], &mut self.random(draw, rows, slot));
            to.copy_from_slice(get(row));
            match draw.0 {
                View::Weak => policy.weak(to, &self.deviations, rng),
                View::Strong => {
                    policy.strong(to, &self.deviations, |rng| get(*self.pool.choose(rng).unwrap_or(&row)), rng)
                }
            }
            self.extras.iter().for_each(|extra| draw.apply(&**extra, Item::Row(to), rng));
        });
        batch
    }

    fn texts(&self, texts: &[Vec<u32>], rows: &[usize], draw: Draw) -> Vec<Vec<u32>> {
        let chance = if draw.0 == View::Strong { self.config.augment.token_dropout.0 } else { 0.0 };
        let view = |(slot, &row): (usize, &usize)| {
            let rng = &mut self.random(draw, rows, slot);
            let mut tokens = drop_tokens(&texts[row], chance, rng);
            self.extras.iter().for_each(|extra| draw.apply(&**extra, Item::Tokens(&mut tokens), rng));
            tokens
        };
        rows.iter().enumerate().map(view).collect()
    }

    /// By the row's place in the batch of all ranks.
    fn random(&self, Draw(_, purpose, step): Draw, rows: &[usize], slot: usize) -> impl Rng + use<> {
        stream(self.config.seed, purpose, step, (halflit_ranks::rank() * rows.len() + slot) as u64)
    }
}

impl Draw {
    fn apply(self, extra: &dyn Augmentation, item: Item, rng: &mut dyn Rng) {
        match self.0 {
            View::Weak => extra.weak(item, rng),
            View::Strong => extra.strong(item, rng),
        }
    }
}

/// The rows of a batch, numbered.
fn slots<T: Send>(batch: &mut [T], width: usize) -> impl ParallelIterator<Item = (usize, &mut [T])> {
    batch.par_chunks_mut(width).enumerate().with_min_len(GRAIN.div_ceil(width))
}
