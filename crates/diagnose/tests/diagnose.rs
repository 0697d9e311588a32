//! Each diagnosis against a closed form, or on seeded data whose truth is known.

use halflit_diagnose::audit::{Copies, contradicted, gives_away};
use halflit_diagnose::{Calibration, Comparison, Frontier, Reliability, Tally, Temperature, Trouble, Verdict};
use halflit_graph::Points;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// `count` points in turn from round clusters that lie far apart.
fn clusters(count: usize, classes: usize) -> Points {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let values = (0..count * classes).map(|place| {
        12.0 * f32::from(place / classes % classes == place % classes) + rng.sample::<f32, _>(StandardNormal)
    });
    Points::new(values.collect(), classes)
}

/// Takes each item's class, and whether the method and the labels alone got it right.
fn compare(items: impl Iterator<Item = (usize, [bool; 2])>) -> Comparison {
    let (truth, right): (Vec<_>, Vec<_>) = items.unzip();
    let [a, b] = [0, 1]
        .map(|side| truth.iter().zip(&right).map(|(&class, right)| right[side].then_some(class)).collect::<Vec<_>>());
    Comparison::new(&truth, [&a, &b])
}

fn wins_and_losses(won: usize, lost: usize, all: usize) -> Comparison {
    compare((0..all).map(|item| (item % 2, [!(won..won + lost).contains(&item), item >= won])))
}

#[test]
fn the_interval_is_bonett_and_prices_and_more_labels_settle_it() {
    // (7 + 1 − 2) / 23 ± 1.96 √((10/23 − 36/529) / 23).
    let found = wins_and_losses(7, 1, 21);
    assert!((found.interval[0] - 0.0134).abs() < 1e-4 && (found.interval[1] - 0.5084).abs() < 1e-4, "{found:?}");
    assert_eq!((found.verdict(), found.more_labels), (Verdict::Helped, None));
    assert_eq!(wins_and_losses(1, 7, 21).verdict(), Verdict::Hurt);

    let unclear = wins_and_losses(12, 6, 100);
    let all = 100 + unclear.more_labels.unwrap();
    assert_eq!(unclear.verdict(), Verdict::Unclear);
    assert_eq!(wins_and_losses((all * 12).div_ceil(100), all * 6 / 100, all).verdict(), Verdict::Helped);
    assert_eq!(wins_and_losses(0, 0, 10_000).more_labels, Some(0));
    assert!(wins_and_losses(6, 12, 100).favours_second() && !unclear.favours_second());
    assert!(!wins_and_losses(0, 6, 6).favours_second());
}

#[test]
fn the_interval_holds_the_true_difference_on_few_items_and_on_uneven_classes() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (items, every, [a, b]) in
        [(12, 2, [0.8, 0.8]), (40, 2, [0.9, 0.7]), (400, 2, [0.6, 0.65]), (400, 20, [0.9, 0.6])]
    {
        let holds = (0..1000).filter(|_| {
            let found =
                compare((0..items).map(|item| (usize::from(item % every == 0), [a, b].map(|p| rng.random_bool(p)))));
            assert_eq!(found.balanced, every > 2);
            (found.interval[0]..=found.interval[1]).contains(&(a - b))
        });
        let holds = holds.count();
        assert!((930..=995).contains(&holds), "{holds} on {items} items");
    }
}

#[test]
fn calibration_finds_the_temperature_and_abstention_keeps_its_precision() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut draw = |count: usize| -> (Vec<f32>, Vec<usize>) {
        let items = (0..count).map(|_| {
            let logit = 2.0 * rng.sample::<f32, _>(StandardNormal);
            let [true_chance, claimed] = [logit, 2.0 * logit].map(|logit| 1.0 / (1.0 + (-logit).exp()));
            ([1.0 - claimed, claimed], usize::from(rng.random_bool(true_chance.into())))
        });
        let (rows, truth): (Vec<_>, _) = items.unzip();
        (rows.concat(), truth)
    };
    let (held_out, new) = (draw(2000), draw(20_000));
    let calibration = Calibration { temperature: Temperature::fit(&held_out.0, &held_out.1), weights: Vec::new() };
    assert!((calibration.apply(&[0.1, 0.9])[1] - 0.75).abs() < 0.03, "{calibration:?}");
    let answers = |(probabilities, truth): &(Vec<f32>, Vec<usize>), calibration: &Calibration| -> Vec<(f64, bool)> {
        let rows = probabilities.chunks_exact(2).map(|row| calibration.apply(row)).zip(truth);
        rows.map(|(row, &class)| (row[0].max(row[1]), row[class] > 0.5)).collect()
    };
    let [before, after] =
        [&Calibration::default(), &calibration].map(|one| Reliability::new(answers(&new, one)).error());
    assert!(before > 0.08 && after < 0.02, "{before} and {after}");

    let frontier = Frontier::new(answers(&held_out, &calibration));
    for wanted in [0.85, 0.9, 0.95] {
        let least = frontier.confidence_for(wanted).unwrap();
        let kept: Vec<_> = answers(&new, &calibration).into_iter().filter(|answer| answer.0 >= least).collect();
        let precision = kept.iter().filter(|answer| answer.1).count() as f64 / kept.len() as f64;
        assert!((-0.01..0.04).contains(&(precision - wanted)), "{precision} for {wanted}");
    }
    assert_eq!(frontier.confidence_for(0.9999), None);
    assert_eq!(Temperature::fit(&[0.5; 38], &[0; 19]), None);
    let temperature = Some(Temperature { power: 2.0, levelling: 0.0 });
    assert_eq!(Calibration { temperature, weights: vec![9.0, 1.0] }.apply(&[0.25, 0.75]), [0.5, 0.5]);
    assert_eq!(calibration.apply(&[0.0, 0.0]), [0.0, 0.0]);
}

#[test]
fn suggestions_reach_every_cluster_that_needs_a_label() {
    let points = clusters(400, 8);
    let classes = |needs: &[f32], count| {
        let mut classes =
            Vec::from_iter(halflit_diagnose::suggest(&points, needs, count).into_iter().map(|point| point % 8));
        classes.sort_unstable();
        classes
    };
    assert_eq!(classes(&[1.0; 400], 8), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(classes(&[1.0; 395], 3), [5, 6, 7]);
    assert_eq!(classes(&Vec::from_iter((8..400).map(|point| f32::from(point % 8 == 2))), 3), [2; 3]);
    assert_eq!(classes(&[0.0; 2], 9), [6, 7]);
}

#[test]
fn the_clusters_without_a_label_are_the_least_covered() {
    assert!(halflit_diagnose::least_covered(&clusters(400, 4), 3)[..100].iter().all(|point| point % 4 == 3));
}

#[test]
fn the_map_keeps_clusters_apart() {
    let places = halflit_diagnose::map(&clusters(300, 6), &mut ChaCha8Rng::seed_from_u64(0));
    let nearest = halflit_graph::Neighbours::within(&Points::new(places.concat(), 2), 3);
    let strays = nearest.iter().zip(0..).filter(|(list, own)| list.iter().any(|other| other.index % 6 != own % 6));
    assert!(strays.count() < 6);
}

#[test]
fn copies_and_their_conflicts_are_found() {
    let copies = Copies::new(&[Some(7), Some(7), None, None, Some(7), Some(8), Some(8)]);
    assert_eq!(copies.repeats, [[1, 0], [4, 0], [6, 5]]);
    assert_eq!(copies.conflicts(&[None, Some(0), Some(0), Some(1), Some(1), Some(1), Some(1)]), [[4, 1]]);
    assert_eq!([Some(8), Some(9), None].map(|hash| copies.find(hash)), [Some(5), None, None]);
}

#[test]
fn only_a_column_that_tells_the_label_gives_it_away() {
    let column = |value: fn(usize, usize) -> f64, ordered| {
        gives_away((0..200).map(|item| (value(item, item / 100), item / 100)).collect(), 2, ordered).is_some()
    };
    assert!(column(|_, class| class as f64, false) && column(|item, _| item as f64, true));
    assert!(column(|item, class| if class == 0 { f64::NAN } else { item as f64 }, true));
    assert!(!column(|_, _| 1.0, true) && !column(|item, _| item as f64, false) && !column(|_, _| f64::NAN, false));
    assert!(!column(|item, class| (item * 37 % 100 + 50 * class) as f64 + 0.1 * class as f64, true));
}

#[test]
fn a_wrong_label_is_contradicted_unless_neighbours_mean_nothing() {
    let (points, mut labels) = (clusters(60, 3), Vec::from_iter((0..60).map(|point| point % 3)));
    labels[7] = 0;
    assert!(matches!(contradicted(&points, &labels, 3)[..], [[7, other]] if other % 3 == 1));
    assert!(contradicted(&points, &Vec::from_iter((0..60).map(|point| point / 20)), 3).is_empty());
}

#[test]
fn each_trouble_is_told_from_a_pool_that_is_as_skewed_as_its_labels() {
    let troubles = |guessed: [usize; 3], labels: [usize; 3]| {
        let mut tally = Tally::default();
        tally.add((0..3).flat_map(|class| vec![Some(class); guessed[class]]).chain([None; 500]));
        tally.troubles(&labels)
    };
    assert_eq!(troubles([1, 0, 0], [5; 3]), [Trouble::NothingAccepted]);
    assert_eq!(troubles([3, 900, 0], [5; 3]), [Trouble::Collapse(1)]);
    assert_eq!(troubles([400, 500, 0], [5; 3]), [Trouble::Abandoned(2)]);
    assert_eq!([troubles([400, 500, 90], [5; 3]), troubles([970, 20, 10], [90, 6, 4])], [[], []]);
}
