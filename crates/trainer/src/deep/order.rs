//! Which items each step takes, as a function of the seed and the step alone.

use halflit_data::random::{Purpose, stream};
use halflit_ranks as ranks;
use rand::seq::{IndexedRandom, SliceRandom};

/// Where in an order this rank's part of a step lies.
pub fn positions(step: u64, size: usize) -> impl Iterator<Item = u64> {
    ((step * ranks::count() as u64 + ranks::rank() as u64) * size as u64..).take(size)
}

/// An endless chain of shuffles of 0..count.
pub struct Order {
    seed: u64,
    purpose: Purpose,
    /// Which of the shuffles `shuffled` is.
    round: Option<u64>,
    shuffled: Vec<usize>,
}

impl Order {
    pub fn new(seed: u64, purpose: Purpose, count: usize) -> Self {
        Self { seed, purpose, round: None, shuffled: vec![0; count] }
    }

    pub fn at(&mut self, position: u64) -> usize {
        let (round, place) = (position / self.shuffled.len() as u64, position % self.shuffled.len() as u64);
        if self.round.replace(round) != Some(round) {
            self.shuffled.iter_mut().enumerate().for_each(|(index, slot)| *slot = index);
            self.shuffled.shuffle(&mut stream(self.seed, self.purpose, round, 0));
        }
        self.shuffled[place as usize]
    }
}

/// The order of the labels, by their places.
pub enum LabelOrder {
    /// Each label comes equally often.
    Plain(Order),
    /// Each class is equally likely. Taking them in turn costs a point of accuracy on a long tail.
    Balanced { seed: u64, by_class: Vec<Vec<usize>> },
}

impl LabelOrder {
    /// `labels` has each one's class.
    pub fn new(seed: u64, labels: &[usize], balanced: bool) -> Self {
        if !balanced {
            return Self::Plain(Order::new(seed, Purpose::LabeledOrder, labels.len()));
        }
        let mut places = Vec::from_iter(0..labels.len());
        places.sort_by_key(|&place| labels[place]);
        Self::Balanced { seed, by_class: places.chunk_by(|&a, &b| labels[a] == labels[b]).map(Vec::from).collect() }
    }

    pub fn at(&mut self, position: u64) -> usize {
        match self {
            Self::Plain(order) => order.at(position),
            Self::Balanced { seed, by_class } => {
                let mut random = stream(*seed, Purpose::LabeledOrder, position, 0);
                *by_class.choose(&mut random).and_then(|places| places.choose(&mut random)).expect("there are labels")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_or_classes_come_equally_often_from_any_start() {
        let labels = [3, 0, 0, 1, 0, 1];
        for (balanced, expected, chance) in [(false, [600; 6], 0), (true, [1200, 400, 400, 600, 400, 600], 90)] {
            let (mut order, mut counts) = (LabelOrder::new(7, &labels, balanced), [0_u32; 6]);
            for position in 0..3600 {
                let place = order.at(position);
                assert_eq!(place, LabelOrder::new(7, &labels, balanced).at(position));
                counts[place] += 1;
            }
            assert!(
                counts.iter().zip(expected).all(|(count, expected)| count.abs_diff(expected) <= chance),
                "{counts:?}"
            );
        }
    }
}
