//! Draws and augments each step's batch, as a function of the seed and the step alone.

use burn::tensor::Device;
use halflit_data::Labeled;
use halflit_data::random::{Purpose, stream};
use halflit_methods::{Batch, Needs};
use rand::seq::SliceRandom;

use super::order::{LabelOrder, Order, positions};
use super::staging::Staging;
use super::{Draw, Views};
use crate::Config;
use crate::task::Task;

pub struct Batches<'a> {
    config: &'a Config,
    needs: Needs,
    views: Views<'a>,
    staging: Staging,
    labeled: Vec<Labeled>,
    labeled_order: LabelOrder,
    pool_order: Order,
}

impl<'a> Batches<'a> {
    /// With `reuses_buffers`, each batch overwrites the tensors of the one before, as a replayed step requires.
    pub fn new(config: &'a Config, task: &Task<'a>, needs: Needs, device: &Device, reuses_buffers: bool) -> Self {
        let mut pool = if needs.uses_pool() { task.rows() } else { task.labels_only().rows() };
        pool.sort_unstable();
        Self {
            config,
            needs,
            staging: Staging::new(config, &task.training.inputs, &pool, device, reuses_buffers),
            labeled: task.labeled.clone(),
            labeled_order: LabelOrder::new(config.seed, &task.labels(), task.balanced),
            pool_order: Order::new(config.seed, Purpose::PoolOrder, pool.len()),
            views: Views::new(config, &task.training.inputs, pool),
        }
    }

    /// The items that the method learns from.
    pub fn pool(&self) -> &[usize] {
        &self.views.pool
    }

    pub fn get(&mut self, step: u64, progress: f64) -> Batch {
        let (train, views) = (&self.config.train, &self.needs.stages[self.needs.moment(progress).stage].views);
        let pool_batch = if views.is_empty() { 0 } else { train.pool_batch() };
        let pool_places = Vec::from_iter(positions(step, pool_batch).map(|at| self.pool_order.at(at)));
        let labeled_places = Vec::from_iter(positions(step, train.batch.0).map(|at| self.labeled_order.at(at)));
        let labeled = labeled_places.iter().map(|&place| self.labeled[place]);
        let (rows, classes): (Vec<usize>, Vec<i32>) = labeled.map(|item| (item.row, item.class as i32)).unzip();
        let pool_rows = Vec::from_iter(pool_places.iter().map(|&place| self.views.pool[place]));

        let further = self.needs.labeled_views.iter().zip(0..).map(|(&view, nth)| (view, Purpose::FurtherView(nth)));
        let labeled_views = [(self.config.augment.labeled_view, Purpose::LabeledView)].into_iter().chain(further);
        let pool_views =
            views.iter().zip(0..).map(|(&view, nth)| (&pool_rows[..], Draw(view, Purpose::PoolView(nth), step)));
        let requests = labeled_views.map(|(view, purpose)| (&rows[..], Draw(view, purpose, step))).chain(pool_views);
        let mut labeled_views = self.staging.create_views(&self.views, &Vec::from_iter(requests));
        let views = labeled_views.split_off(1 + self.needs.labeled_views.len());
        let (labeled, classes) = (labeled_views.remove(0), self.staging.upload_classes(classes));
        Batch { labeled, labeled_views, classes, labeled_places, views, pool_places }
    }

    /// Up to `count` different items of the pool, in random order.
    pub fn sample(&self, count: usize) -> Vec<usize> {
        let mut rows = self.pool().to_vec();
        rows.shuffle(&mut stream(self.config.seed, Purpose::PoolOrder, 0, 1));
        rows.truncate(count);
        rows
    }
}
