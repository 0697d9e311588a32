//! What one fit learns from.

use burn::tensor::{Device, Tensor};
use halflit_classical::Points;
use halflit_data::Labeled;
use halflit_data::random::{Purpose, stream};
use halflit_diagnose::{class_counts, is_uneven, least_covered};
use halflit_models::InputShape;
use halflit_ranks as ranks;
use rand::seq::SliceRandom;

use crate::Config;
use crate::experiment::Training;

/// The unlabeled items that are searched for foreign ones.
const SEARCHED: usize = 5000;
/// The share of those, furthest from the labels, that stands for the foreign classes.
const FURTHEST: f64 = 0.2;

/// Cross-validation passes off some labeled items as unlabeled, and a foreign class some unlabeled ones as labeled.
#[derive(Clone)]
pub struct Task<'a> {
    pub training: &'a Training,
    pub labeled: Vec<Labeled>,
    pub unlabeled: Vec<usize>,
    /// Whether one more class, the last, stands for all those without a label.
    pub has_foreign: bool,
    /// Whether each class is to count the same, however few its labels.
    pub balanced: bool,
    pub seed: u64,
}

impl<'a> Task<'a> {
    /// The split as it is.
    pub fn whole(training: &'a Training, seed: u64) -> Self {
        let (labeled, unlabeled) = (training.split.labeled.clone(), training.split.unlabeled.clone());
        Self { training, labeled, unlabeled, has_foreign: false, balanced: false, seed }
    }

    /// All that the run's method learns from.
    pub fn of(config: &Config, training: &'a Training) -> Self {
        let mut task = Self::whole(training, config.seed);
        task.balanced = config.train.balance.unwrap_or(config.method.balances() && is_uneven(&task.counts()));
        if task.balanced {
            tracing::info!(
                "each class counts the same, however few its labels; train.balance = false favours the common ones"
            );
        }
        if config.data.foreign && !task.unlabeled.is_empty() && !config.method.ignores_pool() {
            task.add_foreign_class();
        }
        task
    }

    /// The same, without anything that came from the pool.
    pub fn labels_only(&self) -> Self {
        let labeled = self.labeled.iter().copied().filter(|item| self.is_known(item.class)).collect();
        Self { labeled, unlabeled: Vec::new(), has_foreign: false, ..*self }
    }

    pub fn classes(&self) -> usize {
        self.training.split.classes.len() + usize::from(self.has_foreign)
    }

    pub fn is_known(&self, class: usize) -> bool {
        class < self.training.split.classes.len()
    }

    /// Each class's labels.
    pub fn counts(&self) -> Vec<usize> {
        class_counts(self.classes(), self.labeled.iter().map(|item| item.class))
    }

    /// In random order, and with at most `pool` of the unlabeled items. The labels' order does not depend on the pool.
    pub fn shuffled(&self, pool: usize) -> Self {
        let unlabeled = if pool == 0 { Vec::new() } else { self.unlabeled.clone() };
        let (mut task, mut rng) =
            (Self { labeled: self.labeled.clone(), unlabeled, ..*self }, stream(self.seed, Purpose::Subset, 0, 0));
        task.labeled.shuffle(&mut rng);
        task.unlabeled.shuffle(&mut rng);
        task.unlabeled.truncate(pool);
        task
    }

    /// The labeled items and then the others.
    pub fn rows(&self) -> Vec<usize> {
        self.labeled.iter().map(|item| item.row).chain(self.unlabeled.iter().copied()).collect()
    }

    pub fn points(&self) -> Points {
        self.training.inputs.points(&self.rows())
    }

    pub fn labels(&self) -> Vec<usize> {
        self.labeled.iter().map(|item| item.class).collect()
    }

    /// What a deep method is told of it.
    pub fn outline(&self, config: &Config, pool: usize, device: &Device) -> halflit_methods::Task {
        let shares = Vec::from_iter(self.counts().into_iter().map(|count| count as f32 / self.labeled.len() as f32));
        halflit_methods::Task {
            labels: self.labels(),
            label_shares: Tensor::<1>::from_data(&shares[..], device).unsqueeze(),
            pool,
            batch: (config.train.batch.0 + config.train.pool_batch()) * ranks::count(),
            picture: match self.training.preprocess.shape() {
                InputShape::Image { side, channels } => Some([side, channels]),
                InputShape::Vector(_) => None,
            },
        }
    }

    /// Labels a few of the items that lie furthest from all labels. The method finds the rest of their kind itself.
    fn add_foreign_class(&mut self) {
        let mut sample = self.shuffled(SEARCHED);
        sample.labeled.truncate(SEARCHED);
        let (rows, mut furthest) = (sample.rows(), least_covered(&sample.points(), sample.labeled.len()));
        furthest.truncate((FURTHEST * furthest.len() as f64).ceil() as usize);
        // The sample is in random order.
        furthest.sort_unstable();
        furthest.truncate(self.labeled.len().div_ceil(2));
        let mut seeds: Vec<usize> = furthest.into_iter().map(|place| rows[place]).collect();
        seeds.sort_unstable();
        tracing::info!("{} unlabeled items far from every label stand for the classes that have none", seeds.len());
        let class = self.classes();
        self.unlabeled.retain(|row| seeds.binary_search(row).is_err());
        self.labeled.extend(seeds.into_iter().map(|row| Labeled { row, class }));
        self.has_foreign = true;
    }
}
