//! Faults in data that make a score mean less than it seems to.

use std::collections::HashMap;

use halflit_graph::{Neighbours, Points};

use crate::class_counts;

/// Fewer labels line up with a column by chance.
const LEAST_LABELS: usize = 20;
/// The balanced accuracy at which a column gives the label away.
const GIVEN_AWAY: f64 = 0.97;
const NEIGHBOURS: usize = 5;
/// Neighbours are believed only if the nearest has an item's own label this often.
const LEAST_AGREEMENT: f64 = 0.6;

/// Items with the same content, found by their hashes.
pub struct Copies {
    /// The first item with each hash.
    firsts: HashMap<u128, usize>,
    /// Each later item, with the first that it repeats.
    pub repeats: Vec<[usize; 2]>,
}

impl Copies {
    /// Items without a hash are like no other.
    pub fn new(hashes: &[Option<u128>]) -> Self {
        let mut copies = Self { firsts: HashMap::with_capacity(hashes.len()), repeats: Vec::new() };
        for (item, hash) in hashes.iter().enumerate() {
            let first = hash.map_or(item, |hash| *copies.firsts.entry(hash).or_insert(item));
            copies.repeats.extend((first != item).then_some([item, first]));
        }
        copies
    }

    /// The first item with this hash.
    pub fn find(&self, hash: Option<u128>) -> Option<usize> {
        self.firsts.get(&hash?).copied()
    }

    /// Each labeled item whose label differs from that of its first labeled copy, with that copy.
    pub fn conflicts(&self, labels: &[Option<usize>]) -> Vec<[usize; 2]> {
        let mut first_labeled = HashMap::new();
        let labeled = self.repeats.iter().filter(|[item, _]| labels[*item].is_some());
        let pairs = labeled.map(|&[item, first]| {
            [item, *first_labeled.entry(first).or_insert(if labels[first].is_some() { first } else { item })]
        });
        pairs.filter(|&[item, other]| labels[item] != labels[other]).collect()
    }
}

/// The balanced accuracy of one column, if that alone gives the label away. Takes values, NaN for a gap, with classes.
///
/// Each item is predicted by the next one with its value or, in a column that is `ordered`, with the nearest value.
pub fn gives_away(mut items: Vec<(f64, usize)>, classes: usize, ordered: bool) -> Option<f64> {
    // Rare categories are gaps too, and hide nothing that the others give away.
    if !ordered && 2 * items.iter().filter(|item| item.0.is_nan()).count() < items.len() {
        items.retain(|item| !item.0.is_nan());
    }
    // Within one value the order is scrambled, since items often come class by class.
    let mut order = Vec::from_iter(0..items.len());
    order.sort_unstable_by(|&a, &b| {
        let scrambled = |item: usize| (item as u32).wrapping_mul(0x9E37_79B1);
        items[a].0.total_cmp(&items[b].0).then(scrambled(a).cmp(&scrambled(b)))
    });
    let is_right = |place: usize| {
        let (value, class) = items[order[place]];
        let beside = [place + 1, place.wrapping_sub(1)].into_iter().filter_map(|place| Some(items[*order.get(place)?]));
        let gaps = beside
            .map(|(other, class)| (if other.total_cmp(&value).is_eq() { 0.0 } else { (other - value).abs() }, class));
        let nearest = gaps.filter(|&(gap, _)| gap == 0.0 || (ordered && gap > 0.0)).min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.is_some_and(|nearest| nearest.1 == class).then_some(class)
    };
    let (all, right) = (
        class_counts(classes, items.iter().map(|item| item.1)),
        class_counts(classes, (0..items.len()).filter_map(is_right)),
    );
    let recalls: Vec<f64> =
        all.iter().zip(right).filter(|(all, _)| **all > 1).map(|(&all, right)| right as f64 / all as f64).collect();
    let accuracy = recalls.iter().sum::<f64>() / recalls.len() as f64;
    (items.len() >= LEAST_LABELS && recalls.len() > 1 && accuracy >= GIVEN_AWAY).then_some(accuracy)
}

/// The points whose nearest all have other labels, and all but one the same. Each comes with the nearest of those.
pub fn contradicted(points: &Points, labels: &[usize], classes: usize) -> Vec<[usize; 2]> {
    if labels.len() < LEAST_LABELS {
        return Vec::new();
    }
    let (neighbours, counts) = (Neighbours::within(points, NEIGHBOURS), class_counts(classes, labels.iter().copied()));
    let around = |point: usize| neighbours.of(point).iter().map(|neighbour| neighbour.index as usize);
    let agreeing = (0..labels.len()).filter(|&point| around(point).take(1).all(|other| labels[other] == labels[point]));
    if (agreeing.count() as f64) < LEAST_AGREEMENT * labels.len() as f64 {
        return Vec::new();
    }
    let opponent = |point: usize| {
        let votes = |class: usize| around(point).filter(|&other| labels[other] == class).count();
        let is_alone = votes(labels[point]) == 0 && counts[labels[point]] >= NEIGHBOURS;
        around(point).find(|&other| is_alone && votes(labels[other]) >= NEIGHBOURS - 1).map(|other| [point, other])
    };
    (0..labels.len()).filter_map(opponent).collect()
}
