//! Augmentations from other crates.

use rand::Rng;

use crate::Picture;

/// One item in a view that is being made.
pub enum Item<'a> {
    /// Before it is scaled.
    Picture(&'a mut Picture),
    /// The scaled features of a table's row, or an embedding.
    Row(&'a mut [f32]),
    /// A text for an encoder that learns. The first and last token mark its ends, and it must not grow.
    Tokens(&'a mut Vec<u32>),
}

/// A change that follows the built-in ones.
pub trait Augmentation: Send + Sync {
    /// Changes a strong view. All chance has to come from `rng`, or runs will not repeat.
    fn strong(&self, item: Item, rng: &mut dyn Rng);

    /// The same for a weak view, which by default is left alone.
    fn weak(&self, _item: Item, _rng: &mut dyn Rng) {}
}
