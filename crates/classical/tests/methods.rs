//! The methods against scikit-learn, and on data whose answer is known.

#[path = "../../../tests/sklearn.rs"]
mod sklearn;

use halflit_classical::{
    Adopt, CoTraining, GraphTeacher, Head, Logistic, Points, Problem, S3vm, SelfTraining, SvmKernel,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use sklearn::{CASES, array, assert_close, problem};

/// Points with their true classes, of which the first few are known.
struct Data {
    points: Points,
    truth: Vec<usize>,
    labeled: usize,
}

impl Data {
    /// `place` takes a point's number and a source of normal noise, and gives its class and coordinates.
    fn new(
        count: usize,
        labeled: usize,
        seed: u64,
        place: impl Fn(usize, &mut dyn FnMut() -> f32) -> (usize, Vec<f32>),
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (truth, points): (Vec<_>, Vec<_>) =
            (0..count).map(|point| place(point, &mut || rng.sample(StandardNormal))).unzip();
        Self { points: Points::new(points.concat(), points[0].len()), truth, labeled }
    }

    fn problem(&self) -> Problem<'_> {
        Problem {
            points: &self.points,
            labels: &self.truth[..self.labeled],
            classes: self.truth.iter().max().unwrap() + 1,
        }
    }

    fn accuracy(&self, head: &Head) -> f64 {
        let probabilities = head.probabilities(self.points.values());
        let answers = probabilities.chunks_exact(head.bias.len()).zip(&self.truth);
        let is_right =
            |&(shares, &class): &(&[f32], &usize)| shares.iter().filter(|&&share| share >= shares[class]).count() == 1;
        answers.filter(is_right).count() as f64 / self.truth.len() as f64
    }
}

#[test]
fn logistic_regression_and_self_training_are_scikit_learns() {
    for case in CASES {
        let (points, labels, classes) = problem(case);
        let mut order: Vec<u32> = (0..labels.len() as u32).collect();
        order.sort_by_key(|&point| labels[point as usize].is_none());
        let (sorted, known): (_, Vec<usize>) = (points.select(&order), labels.iter().flatten().copied().collect());
        let (problem, logistic) = (
            Problem { points: &sorted, labels: &known, classes },
            Logistic { c: if classes == 2 { 1.0 } else { 100.0 } },
        );
        assert_close(&logistic.fit(problem).probabilities(points.values()), &array(case, "logistic"), 1e-3, case);
        for (name, adopt) in [("threshold", Adopt::Above(0.75)), ("k_best", Adopt::Best(10))] {
            let (head, rounds) = SelfTraining { logistic, adopt, ..SelfTraining::default() }.fit(problem);
            let theirs = array(case, &format!("{name}.rounds")).into_iter().filter(|&round| round != 0.0);
            assert_eq!(
                rounds,
                theirs.map(|round| (round > 0.0).then_some(round as usize)).collect::<Vec<_>>(),
                "{name} on {case}"
            );
            assert_close(
                &head.probabilities(points.values()),
                &array(case, &format!("{name}.probabilities")),
                1e-3,
                case,
            );
        }
    }
}

/// Long clusters side by side, labeled at ends that alternate.
fn badly_labeled(classes: usize, seed: u64) -> Data {
    Data::new(200 * classes, classes, seed, |point, noise| {
        let (class, along) = (point % classes, if point < classes { [2.0, -2.0][point % 2] } else { 1.5 * noise() });
        (class, vec![[-2.5, 2.5, 0.0][class] + 0.4 * noise(), [0.0, 0.0, 12.0][class] + along])
    })
}

#[test]
fn s3vm_finds_the_gap_that_the_supervised_svm_misses() {
    for (seed, kernel) in (0..3).flat_map(|seed| [(seed, SvmKernel::Linear), (seed, SvmKernel::Rbf(None))]) {
        for data in [2, 3].map(|classes| badly_labeled(classes, seed)) {
            let [alone, helped] =
                [0.0, 1.0].map(|weight| data.accuracy(&S3vm { kernel, weight, ..S3vm::default() }.fit(data.problem())));
            assert!(
                helped > 0.995 && (alone < 0.99 || data.labeled > 2),
                "{kernel:?}, seed {seed}, {} classes: {alone} and {helped}",
                data.labeled
            );
        }
    }
}

#[test]
fn co_training_beats_each_view_and_both_without_the_pool() {
    let mut gains = [0.0; 3];
    for seed in 0..5 {
        let data = Data::new(1000, 8, seed, |point, noise| {
            (point % 2, (0..40).map(|_| 0.6 * (point % 2) as f32 + noise()).collect())
        });
        let (head, rounds) = CoTraining::default().fit(data.problem(), &[[true; 20], [false; 20]].concat());
        assert!(rounds.contains(&Some(1)) && rounds.contains(&Some(30)) && rounds.contains(&None));
        for (gain, features) in gains.iter_mut().zip([0..20, 20..40, 0..40]) {
            let values = data.points.iter().flat_map(|point| &point[features.clone()]).copied().collect();
            let view = Data { points: Points::new(values, features.len()), truth: data.truth.clone(), labeled: 8 };
            *gain += (data.accuracy(&head) - view.accuracy(&Logistic::default().fit(view.problem()))) / 5.0;
        }
    }
    assert!(gains.iter().all(|&gain| gain > 0.03), "{gains:?}");
}

#[test]
fn the_graph_teacher_gains_from_clusters_and_leaves_a_skewed_pool_skewed() {
    for seed in 0..3 {
        let data = Data::new(1500, 9, seed, |point, noise| {
            let class =
                if point < 9 { point % 3 } else { [0, 1].iter().position(|&rare| point % 20 == rare).unwrap_or(2) };
            (class, (0..30).map(|axis| 1.2 * f32::from(axis % 3 == class) + noise()).collect())
        });
        let labeled = data.points.select(&Vec::from_iter(0..9));
        let [alone, taught] = [&labeled, &data.points].map(|points| {
            data.accuracy(&GraphTeacher::default().fit(Problem { points, ..data.problem() }).blended.head)
        });
        assert!(taught > 0.97 && taught > alone, "{alone} and {taught}");
    }
}

#[test]
fn the_graph_teacher_learns_a_curved_boundary_from_any_number_of_labels() {
    for (count, labeled) in [(300, 300), (700, 200), (2600, 2500)] {
        let data = Data::new(count, labeled, 0, |_, noise| {
            let [x, y] = [noise(), noise()];
            (usize::from(x * y > 0.0), vec![x + 1000.0, y, 7.0])
        });
        let accuracy = data.accuracy(&GraphTeacher::default().fit(data.problem()).blended.head);
        assert!(accuracy > 0.9, "{labeled} of {count}: {accuracy}");
    }
}

#[test]
fn every_method_takes_the_smallest_and_flattest_data_and_any_threads() {
    let fits = |data: &Data| {
        let (problem, first) = (data.problem(), (0..data.points.dimension()).map(|axis| axis == 0).collect::<Vec<_>>());
        let svms =
            [SvmKernel::Linear, SvmKernel::Rbf(None)].map(|kernel| S3vm { kernel, ..S3vm::default() }.fit(problem));
        let others = [
            GraphTeacher::default().fit(problem).blended.head,
            SelfTraining::default().fit(problem).0,
            CoTraining::default().fit(problem, &first).0,
        ];
        [&svms[..], &others].concat()
    };
    for (count, gap, least) in [(2, 4.0, 1.0), (3, 4.0, 1.0), (40, 4.0, 1.0), (40, 0.0, 0.0)] {
        let data = Data::new(count, 2, 0, |point, _| (point % 2, vec![gap * (point % 2) as f32; 2]));
        for (method, head) in fits(&data).iter().enumerate() {
            assert!(
                head.probabilities(data.points.values()).iter().all(|share| share.is_finite()),
                "method {method}, {count} points"
            );
            assert!(data.accuracy(head) >= least, "method {method}, {count} points");
        }
    }
    let data = badly_labeled(3, 0);
    let [one, three] = [1, 3]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| fits(&data)));
    assert!(one == three);
}
