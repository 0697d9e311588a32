//! Random streams that are a function of (seed, purpose, step, row) and nothing else.
//!
//! No generator outlives its use, so neither threads nor resuming can change a draw.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// What a stream is for. The numbers are part of every run's result: never change them.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Generating a built-in set.
    Generate,
    /// Choosing which labels to keep and which to hold out.
    Split,
    /// A network's first weights.
    Initialise,
    /// The order of the labeled items.
    LabeledOrder,
    /// The order of the pool.
    PoolOrder,
    /// Augmenting labeled items.
    LabeledView,
    /// Choosing a part of a large pool.
    Subset,
    /// Choosing and placing what a report shows.
    Report,
    /// What a method draws itself.
    Method,
    /// Choosing the settings of a random search.
    Search,
    /// Augmenting labeled items again, for a method that wants several views of them.
    FurtherView(u8),
    /// Augmenting the pool, for a method's first, second, ... view.
    PoolView(u8),
}

/// Returns the stream for one use.
pub fn stream(seed: u64, purpose: Purpose, step: u64, row: u64) -> ChaCha8Rng {
    let purpose = match purpose {
        Purpose::Generate => 0,
        Purpose::Split => 1,
        Purpose::Initialise => 2,
        Purpose::LabeledOrder => 3,
        Purpose::PoolOrder => 4,
        Purpose::LabeledView => 5,
        Purpose::Subset => 6,
        Purpose::Report => 7,
        Purpose::Method => 8,
        Purpose::Search => 9,
        Purpose::FurtherView(view) => 512 + u64::from(view),
        Purpose::PoolView(view) => 256 + u64::from(view),
    };
    let mut key = [0; 32];
    key.copy_from_slice([seed, purpose, step, row].map(u64::to_le_bytes).as_flattened());
    ChaCha8Rng::from_seed(key)
}
