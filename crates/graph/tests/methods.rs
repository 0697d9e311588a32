//! The methods against scikit-learn and closed forms, and on awkward graphs.

#[path = "../../../tests/sklearn.rs"]
mod sklearn;

use halflit_graph::{Distance, Edge, Fit, Kernel, Learner, MOST_DENSE_POINTS, Method, Points, Stop};
use sklearn::{CASES, array, assert_close, problem};

const METHODS: [Method; 4] =
    [Method::Spreading { alpha: Method::ALPHA }, Method::Propagation, Method::Harmonic, Method::Poisson];

fn learner(method: Method, kernel: Kernel) -> Learner {
    Learner { method, kernel, ..Learner::default() }
}

fn distributions(fit: &Fit, count: usize) -> Vec<f32> {
    (0..count).flat_map(|point| fit.distribution(point)).copied().collect()
}

fn line(places: impl IntoIterator<Item = f32>) -> Points {
    Points::new(places.into_iter().collect(), 1)
}

fn ends_labeled(count: usize) -> Vec<Option<usize>> {
    (0..count).map(|point| [0, count - 1].iter().position(|&end| end == point)).collect()
}

#[test]
fn with_its_settings_the_results_are_scikit_learns() {
    for case in CASES {
        let (points, labels, classes) = problem(case);
        for (name, method) in
            [("spreading", Method::IteratedSpreading { alpha: 0.2 }), ("propagation", Method::Propagation)]
        {
            for (kind, kernel) in [("rbf", Kernel::Rbf(Some(20.0))), ("knn", Kernel::DirectedKnn(7))] {
                let fit = learner(method, kernel).fit(points.clone(), &labels, classes).unwrap();
                let (expected, what) =
                    (|part: &str| array(case, &format!("{name}.{kind}.{part}")), format!("{name} {kind} on {case}"));
                assert_eq!([fit.iterations as f32], *expected("iterations"), "{what}");
                assert_close(&distributions(&fit, labels.len()), &expected("distributions"), 1e-5, &what);
                let queries = Points::new(
                    points.iter().take(40).flatten().map(|value| 1.01 * value).collect(),
                    points.dimension(),
                );
                let answers: Vec<f32> = fit.model.predict(queries).into_iter().map(|share| share as f32).collect();
                assert_close(&answers, &expected("new"), 1e-5, &what);
            }
        }
    }
}

#[test]
fn each_iteration_ends_at_its_closed_form() {
    let ((points, labels, classes), stop) = (problem("digits"), Some(Stop { iterations: 100_000, tolerance: 1e-9 }));
    let pairs = [
        [Method::IteratedSpreading { alpha: 0.9 }, Method::Spreading { alpha: 0.9 }],
        [Method::Propagation, Method::Harmonic],
    ];
    for (pair, kernel) in pairs.into_iter().flat_map(|pair| [(pair, Kernel::Knn(10)), (pair, Kernel::Rbf(None))]) {
        let [iterated, solved] = pair.map(|method| {
            Learner { stop, ..learner(method, kernel.clone()) }.fit(points.clone(), &labels, classes).unwrap()
        });
        assert!(iterated.converged && solved.converged && solved.iterations < iterated.iterations);
        assert_close(&distributions(&iterated, 200), &distributions(&solved, 200), 1e-5, &format!("{pair:?}"));
    }
}

#[test]
fn on_a_path_the_solutions_are_the_known_ones() {
    let path =
        |count: u32| Kernel::Edges((1..count).map(|node| Edge { ends: [node - 1, node], weight: 1.0 }).collect());
    let fit = |method, count: u32| {
        learner(method, path(count))
            .fit(line((0..count).map(|node| node as f32)), &ends_labeled(count as usize), 2)
            .unwrap()
    };
    // S swaps the two, so (I − αS)⁻¹Y is proportional to [[1, α], [α, 1]].
    assert!((fit(Method::Spreading { alpha: 0.6 }, 2).distribution(0)[0] - 1.0 / 1.6).abs() < 1e-6);
    // A harmonic function is a straight line there, and so are Poisson's scores, which are log odds.
    let (harmonic, poisson) = (fit(Method::Harmonic, 11), fit(Method::Poisson, 11));
    let odds = |node| (poisson.distribution(node)[1] / poisson.distribution(node)[0]).ln();
    for node in 0..11 {
        assert!((harmonic.distribution(node)[1] - node as f32 / 10.0).abs() < 1e-6);
        assert!((odds(node) / odds(10) - (node as f32 - 5.0) / 5.0).abs() < 1e-4);
    }
}

#[test]
fn a_chain_splits_in_the_middle_however_long() {
    for (count, methods) in [(200, &METHODS[..]), (3000, &METHODS[..1])] {
        for &method in methods {
            let points = line((0..count).map(|point| (point as f32).powf(1.01)));
            let fit = learner(method, Kernel::Knn(10)).fit(points, &ends_labeled(count), 2).unwrap();
            for point in (0..count).filter(|point| point.abs_diff(count / 2) > count / 100) {
                assert!(
                    fit.distribution(point)[usize::from(point > count / 2)] > 0.5,
                    "{method:?} at {point} of {count}"
                );
            }
        }
    }
}

#[test]
fn scale_offset_and_constant_columns_change_nothing() {
    let (points, labels, classes) = problem("clean");
    let moved =
        Points::new(points.iter().flat_map(|point| [1000.0 * point[0] + 5000.0, 1000.0 * point[1], 1e7]).collect(), 3);
    for kernel in [Kernel::Knn(10), Kernel::Rbf(None)] {
        let [first, second] = [&points, &moved].map(|points| {
            Learner { kernel: kernel.clone(), ..Learner::default() }.fit(points.clone(), &labels, classes).unwrap()
        });
        assert_close(&distributions(&first, 200), &distributions(&second, 200), 1e-3, "moved");
    }
}

#[test]
fn what_no_label_reaches_is_blank_and_a_component_of_one_class_takes_it() {
    let points = line([0.0, 1000.0, 2000.0].into_iter().flat_map(|start| (0..20).map(move |step| start + step as f32)));
    let mut labels = [None; 60];
    (labels[0], labels[19], labels[20]) = (Some(0), Some(1), Some(2));
    for method in METHODS {
        let fit = learner(method, Kernel::Knn(5)).fit(points.clone(), &labels, 3).unwrap();
        assert!(fit.distribution(3)[0] > 0.5 && fit.distribution(3)[2] == 0.0, "{method:?}");
        assert_eq!([fit.distribution(39), fit.distribution(45)], [[0.0, 0.0, 1.0], [0.0; 3]], "{method:?}");
        assert_eq!(fit.model.predict(line([1021.0, 500.0, 2001.0, 3e38])), [&[0.0, 0.0, 1.0][..], &[0.0; 9]].concat());
    }
}

#[test]
fn copies_of_a_point_are_no_island_and_share_their_labels() {
    let points = line((0..20).map(|step| step as f32).chain([4.0; 50]).chain([19.0; 2]));
    let mut labels = ends_labeled(72);
    labels[70] = Some(1);
    for method in METHODS {
        let fit = learner(method, Kernel::Knn(4)).fit(points.clone(), &labels, 2).unwrap();
        assert!(fit.distribution(40)[0] > 0.5 && fit.distribution(19)[1] > 0.5, "{method:?}");
        let same = learner(method, Kernel::Knn(4)).fit(line([7.0; 3]), &ends_labeled(3), 2).unwrap();
        assert_eq!(same.distribution(1), [0.5; 2], "{method:?}");
    }
}

#[test]
fn cosine_goes_by_direction_alone() {
    let rays = (0..40).flat_map(|point| {
        let (angle, length) = (if point < 20 { 0.0 } else { 0.5 } + 0.001 * point as f32, 1.5_f32.powi(point % 20));
        [length * angle.cos(), length * angle.sin()]
    });
    let learner = Learner { distance: Distance::Cosine, ..Learner::default() };
    let fit = learner.fit(Points::new(rays.collect(), 2), &ends_labeled(40), 2).unwrap();
    assert!((0..40).all(|point| fit.distribution(point)[point / 20] == 1.0));
    assert_eq!(fit.model.predict(Points::new(vec![1e6, 1e4], 2)), [1.0, 0.0]);
}

#[test]
fn what_cannot_be_done_is_said() {
    let (count, (points, labels, classes)) = (5 * MOST_DENSE_POINTS, problem("clean"));
    let error =
        learner(Method::Propagation, Kernel::Rbf(None)).fit(line(vec![0.0; count]), &vec![None; count], 2).unwrap_err();
    assert!(error.to_string().contains("80.0 GB"), "{error}");
    assert!(learner(Method::Poisson, Kernel::DirectedKnn(7)).fit(points.clone(), &labels, classes).is_err());
    for method in METHODS {
        let cut_short = Learner { method, stop: Some(Stop { iterations: 3, tolerance: 1e-3 }), ..Learner::default() };
        assert!(!cut_short.fit(points.clone(), &labels, classes).unwrap().converged);
    }
}
