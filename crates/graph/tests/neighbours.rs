//! The searches against comparing every pair.

use halflit_graph::{Cells, Neighbours, Points};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Points on a curved sheet of a few dimensions, as real data lies.
fn points(count: usize, dimension: usize, offset: f32, seed: u64) -> Points {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..count).flat_map(|_| {
        let place: [f32; 7] = rng.random();
        (0..dimension).map(move |axis| offset + (place[axis % 7] * (1 + axis / 7) as f32 + place[axis % 3]).sin())
    });
    Points::new(values.collect(), dimension)
}

fn by_distance(points: &Points, query: &[f32]) -> Vec<u32> {
    let distance = |point: &[f32]| point.iter().zip(query).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
    let mut all: Vec<(f64, u32)> = points.iter().map(distance).zip(0..).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.into_iter().map(|(_, index)| index).collect()
}

fn indices(found: &Neighbours, point: usize) -> Vec<u32> {
    found.of(point).iter().map(|neighbour| neighbour.index).collect()
}

#[test]
fn small_searches_are_exact_at_any_size_and_offset() {
    for (seed, (count, dimension, k, offset)) in
        (0..).zip([(1, 3, 5, 0.0), (2, 1, 1, 0.0), (7, 17, 20, 0.0), (700, 2, 9, 1000.0), (531, 33, 16, -50.0)])
    {
        let (points, queries) = (points(count, dimension, offset, seed), points(70, dimension, offset, 99));
        let (within, among) = (Neighbours::within(&points, k), Neighbours::among(&points, &queries, k));
        for (place, point) in points.iter().enumerate() {
            assert_eq!(indices(&within, place), by_distance(&points, point)[1..count.min(k + 1)], "{count} points");
        }
        for (place, query) in queries.iter().enumerate() {
            assert_eq!(indices(&among, place), by_distance(&points, query)[..count.min(k)], "{count} points");
        }
    }
}

#[test]
fn a_large_search_finds_nearly_all_whatever_the_threads() {
    let points = points(30_000, 21, 0.0, 0);
    let search = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| Neighbours::within(&points, 10))
    };
    let found = search(1);
    let hits = (0..points.count()).step_by(150).map(|point| {
        by_distance(&points, points.get(point))[1..11]
            .iter()
            .filter(|index| indices(&found, point).contains(index))
            .count()
    });
    assert!(hits.sum::<usize>() >= 1900);
    assert!(found == search(3));
}

#[test]
fn a_large_search_ends_on_copies() {
    let found = Neighbours::within(&Points::new((0..40_000).map(|point| (point % 2) as f32).collect(), 1), 3);
    assert!(
        found
            .iter()
            .zip(0..)
            .all(|(list, own)| list.iter().all(|other| other.squared_distance == 0.0 && other.index != own))
    );
}

#[test]
fn cells_find_nearly_all_neighbours_of_new_points_whatever_is_asked_beside_them() {
    let (points, queries) = (points(30_000, 21, 0.0, 0), points(200, 21, 0.0, 1));
    let cells = Cells::of(&points, 10).unwrap();
    let (found, mut hits) = (cells.search(&points, &queries, 10), 0);
    for (place, query) in queries.iter().enumerate() {
        hits += by_distance(&points, query)[..10].iter().filter(|index| indices(&found, place).contains(index)).count();
        assert_eq!(cells.search(&points, &queries.select(&[place as u32]), 10).of(0), found.of(place));
    }
    assert!(hits >= 1880 && 5 * cells.opened() < cells.centres().count(), "{hits} in {}", cells.opened());
    assert!(Cells::from_homes(&points, &cells.homes(), cells.opened()) == Some(cells));
    assert!(Cells::from_homes(&points, &[u32::MAX; 30_000], 1).is_none());
}
