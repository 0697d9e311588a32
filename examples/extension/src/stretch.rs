//! Scales a whole row, or a picture's brightness, by one random factor.

use halflit::extend::augment::{Augmentation, Item, Op};
use halflit::extend::keys;
use halflit::extend::methods::range::BelowOne;
use halflit::extend::rand::{Rng, RngExt};

keys! {
    /// Makes a strong view a little larger or smaller.
    Keys {
        /// The most that the factor differs from 1.
        reach: BelowOne = BelowOne(0.1),
    }
}

impl Augmentation for Keys {
    fn strong(&self, item: Item, rng: &mut dyn Rng) {
        let factor = 1.0 + rng.random_range(-self.reach.0..=self.reach.0) as f32;
        match item {
            Item::Row(row) => row.iter_mut().for_each(|value| *value *= factor),
            Item::Picture(picture) => Op::Brightness(factor).apply(picture),
            Item::Tokens(_) => {}
        }
    }
}
