//! Splits of the embedded digits.

use halflit_data::{Dataset, Labeled, Part, ReadOptions, Source, Split, SplitOptions};

fn digits() -> Dataset {
    Source::open("digits".as_ref()).unwrap().read(Part::Train, &ReadOptions::default()).unwrap()
}

fn split(labels_per_class: usize, val_share: f64, seed: u64) -> Split {
    Split::new(
        &digits(),
        &SplitOptions { labels_per_class: Some(labels_per_class), val_share, seed, ..SplitOptions::default() },
    )
    .unwrap()
}

#[test]
fn every_item_plays_one_part_and_classes_are_even() {
    let split = split(8, 0.25, 0);
    let count = |items: &[Labeled], class| items.iter().filter(|item| item.class == class).count();
    assert!((0..10).all(|class| (count(&split.labeled, class), count(&split.val, class)) == (6, 2)));
    assert!(split.roles().into_iter().map(|(row, _)| row).eq(0..1397));
    let truth = digits().labeled_as(&split.classes, "digits").unwrap();
    assert_eq!(split.hidden.score(truth.iter().map(|item| (item.row, Some(item.class)))), (1317, 1317));
}

#[test]
fn the_seed_draws_the_labels_and_more_labels_keep_the_fewer() {
    let (few, more) = (split(2, 0.0, 1).labeled, split(5, 0.0, 1).labeled);
    assert!(few.iter().all(|item| more.contains(item)));
    assert_ne!(few, split(2, 0.0, 2).labeled);
}

fn counts(split: &Split) -> [Vec<usize>; 2] {
    let classes = 0..split.classes.len();
    let labeled = classes.clone().map(|class| split.labeled.iter().filter(|item| item.class == class).count());
    let hidden = classes.map(|class| split.hidden.score(split.unlabeled.iter().map(|&row| (row, Some(class)))).0);
    [labeled.collect(), hidden.collect()]
}

#[test]
fn a_long_tail_falls_evenly_in_ratio_and_may_run_the_other_way_in_the_pool() {
    let options = SplitOptions {
        labels_per_class: Some(30),
        imbalance: Some(10.0),
        unlabeled_per_class: Some(100),
        ..SplitOptions::default()
    };
    let mut pool = vec![100, 77, 59, 46, 35, 27, 21, 16, 12, 10];
    assert_eq!(
        counts(&Split::new(&digits(), &options).unwrap()),
        [vec![30, 23, 17, 13, 10, 8, 6, 5, 3, 3], pool.clone()]
    );
    pool.reverse();
    assert_eq!(
        counts(&Split::new(&digits(), &SplitOptions { unlabeled_imbalance: Some(0.1), ..options }).unwrap())[1],
        pool
    );
}

#[test]
fn unknown_classes_stay_in_the_pool_and_change_no_other_label() {
    let unknown_classes = vec!["0".into(), "7".into()];
    let open = SplitOptions { labels_per_class: Some(4), unknown_classes, ..SplitOptions::default() };
    let (open, closed) = (Split::new(&digits(), &open).unwrap(), split(4, 0.0, 0));
    assert_eq!((open.classes.concat(), open.unknown.concat()), ("12345689".into(), "07".into()));
    assert_eq!((open.labeled.len(), open.unlabeled.len()), (32, 1397 - 32));
    for item in &open.labeled {
        assert!(closed.labeled.contains(&Labeled { row: item.row, class: open.classes[item.class].parse().unwrap() }));
    }
}
