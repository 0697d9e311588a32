//! Every method on fixed batches: against PyTorch, whose half is `scripts/expect_torch.py`, and at its edges.

use std::collections::BTreeSet;

use burn::tensor::{Device, Tensor, TensorData};
use halflit_methods::{Batch, Draws, Loss, Student, Task};
use halflit_models::{InputShape, Network, Parameter};
use safetensors::SafeTensors;

use super::Design;
use super::learner::Learner;
use crate::Settings;
use crate::arrays::floats;
use crate::compute::Compute;
use crate::config::{self, MethodConfig};

const EXPECTED: &[u8] = include_bytes!("../../../../tests/expected/torch.safetensors");
const INPUT: InputShape = InputShape::Image { side: 8, channels: 3 };
const LABELS: [usize; 4] = [0, 1, 2, 0];
/// Each step's progress, labeled items and pool items.
const STEPS: [(f64, [usize; 3], [usize; 4]); 3] =
    [(0.2, [0, 1, 2], [0, 1, 2, 3]), (0.3, [3, 2, 1], [4, 0, 4, 1]), (0.7, [0, 3, 1], [2, 3, 4, 0])];
const SAMPLES: usize = 8;
const TOLERANCE: f32 = 1e-3;

/// SplitMix64, as numbers from −0.5 to 0.5.
struct Values(u64);

impl Values {
    fn draw<const D: usize>(&mut self, dims: [usize; D], spread: f64) -> Tensor<D> {
        let values = (0..dims.iter().product()).map(|_: usize| {
            self.0 += 1;
            let z = self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
            (spread * ((z >> 40) as f64 / f64::from(1 << 24) - 0.5)) as f32
        });
        Tensor::from_data(TensorData::new(values.collect(), dims), &Device::flex())
    }

    fn weights(&mut self, parameters: &[Parameter]) -> Vec<Tensor<1>> {
        let spread = |shape: &[usize]| match shape.split_last() {
            Some((_, inputs @ [_, ..])) => 8.0 / (inputs.iter().product::<usize>() as f64).sqrt(),
            _ => 2.0,
        };
        parameters.iter().map(|parameter| self.draw([parameter.count()], spread(&parameter.shape))).collect()
    }

    fn batch(&mut self, learner: &Learner, step: usize) -> Batch {
        let (progress, labeled_places, pool_places) = STEPS[step];
        let [labeled, strong, views @ ..] = [3, 3, 4, 4, 4].map(|rows| self.draw([rows, INPUT.width()], 4.0));
        Batch {
            labeled,
            labeled_views: vec![strong],
            classes: Tensor::from_ints(labeled_places.map(|place| [LABELS[place] as i32]), &Device::flex()),
            labeled_places: labeled_places.into(),
            views: views[..learner.needs.stages[learner.needs.moment(progress).stage].views.len()].into(),
            pool_places: pool_places.into(),
        }
    }
}

impl Draws for Values {
    fn normal(&mut self, count: usize) -> Vec<f32> {
        floats(self.draw([count], 1.0))
    }

    fn beta(&mut self, alpha: f64, count: usize) -> Vec<f32> {
        floats(self.draw([count], alpha) + 0.5)
    }

    fn permutation(&mut self, count: usize) -> Vec<usize> {
        let (keys, mut order) = (self.normal(count), Vec::from_iter(0..count));
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        order
    }
}

/// Each with its name, seed and keys. There is one for every method.
fn cases() -> Vec<(String, u64, toml::Table)> {
    let (_, metadata) = SafeTensors::read_metadata(EXPECTED).unwrap();
    let cases: Vec<(String, _, _)> = serde_json::from_str(&metadata.metadata().as_ref().unwrap()["cases"]).unwrap();
    for method in MethodConfig::deep_names() {
        assert!(cases.iter().any(|(name, ..)| name == method), "{method} has no case");
    }
    cases
}

fn start(keys: &toml::Table, seed: u64) -> (Learner, Values) {
    let settings = keys.iter().fold(Settings::default(), |settings, (key, value)| settings.set(key, value.clone()));
    let (config, mut values) = (settings.resolve_keys().unwrap(), Values(seed << 32));
    let MethodConfig::Deep(method) = &config.method else { panic!("not a deep method") };
    let network = Network::new(&Design::of(&config).built_in().unwrap(), INPUT, method.needs().neck, 3).unwrap();
    let student = Student::new(network, &method.needs().heads);
    let [weights, average] = [(); 2].map(|()| values.weights(&student.parameters));
    let label_shares = Tensor::from_floats([[0.5, 0.25, 0.25]], &Device::flex());
    let task = Task { labels: LABELS.into(), label_shares, pool: 5, batch: 7, picture: Some([8, 3]) };
    let compute = Compute::open(config::Device::Cpu, config::Precision::F32).unwrap();
    let mut learner = Learner::new(&config, &**method, student.into(), weights, &task, &compute);
    learner.net.average = average;
    (learner, values)
}

fn terms(loss: &Loss) -> Vec<(&'static str, Tensor<1>)> {
    loss.labeled.iter().map(|term| ("labeled", term.clone())).chain(loss.terms.clone()).collect()
}

/// Returns the value of each term, and the gradients that it stepped along: those of the term `only`, or of all.
fn take_step(
    learner: &mut Learner,
    values: &mut Values,
    step: usize,
    only: Option<usize>,
) -> (Vec<(&'static str, f32)>, Vec<Vec<f32>>) {
    let (batch, progress) = (values.batch(learner, step), STEPS[step].0);
    learner.prepare_step(step as u64, progress);
    let (loss, pass) = learner.loss(values, &batch, progress);
    let gradients = pass.gradients(only.map_or_else(|| loss.total(), |nth| terms(&loss).remove(nth).1));
    learner.optimizer.update(&mut learner.net, gradients.clone());
    let terms = terms(&loss).into_iter().map(|(name, term)| (name, floats(term.without_autodiff())[0]));
    (terms.collect(), gradients.into_iter().map(floats).collect())
}

fn expected(name: &str) -> Vec<f32> {
    let file = SafeTensors::deserialize(EXPECTED).unwrap();
    file.tensor(name).unwrap().data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

/// Compares each tensor's root mean square and sampled values, relative to the former.
fn check(name: &str, found: impl IntoIterator<Item = Vec<f32>>) {
    let (expected, found) = (expected(name), Vec::from_iter(found));
    assert_eq!(expected.len(), found.len() * (1 + SAMPLES), "{name}");
    for (index, (values, expected)) in found.iter().zip(expected.chunks(1 + SAMPLES)).enumerate() {
        let size = (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
        let samples = (0..SAMPLES).map(|sample| values[sample * 7919 % values.len()]);
        for (found, wanted) in [size].into_iter().chain(samples).zip(expected) {
            assert!((found - wanted).abs() <= TOLERANCE * expected[0] + 1e-7, "{name} {index}: {found}, not {wanted}");
        }
    }
}

#[test]
fn three_steps_of_every_method_match_pytorch() {
    let file = SafeTensors::deserialize(EXPECTED).unwrap();
    for (name, seed, keys) in cases() {
        let (mut learner, mut values) = start(&keys, seed);
        let both = |learner: &Learner| [learner.net.weights.clone(), learner.net.average.clone()].concat();
        let before = both(&learner);
        for step in 0..STEPS.len() {
            let ((terms, gradients), prefix) =
                (take_step(&mut learner, &mut values, step, None), format!("{name}.{step}.loss."));
            let names = BTreeSet::from_iter(file.names().into_iter().filter_map(|array| array.strip_prefix(&prefix)));
            assert_eq!(names, terms.iter().map(|&(term, _)| term).collect(), "{prefix}");
            for (term, found) in terms {
                let wanted = expected(&format!("{prefix}{term}"))[0];
                assert!((found - wanted).abs() <= 1e-4 * wanted.abs() + 1e-6, "{prefix}{term}: {found}, not {wanted}");
            }
            check(&format!("{name}.{step}.gradients"), gradients);
        }
        check(&format!("{name}.changes"), both(&learner).into_iter().zip(before).map(|(now, then)| floats(now - then)));
        check(&format!("{name}.statistics"), learner.net.statistics.into_iter().map(floats));
    }
}

#[test]
fn every_term_of_every_method_has_a_gradient_in_the_first_layer() {
    for (name, seed, keys) in cases() {
        let run = |last: usize, only: Option<usize>| {
            let (mut learner, mut values) = start(&keys, seed);
            let steps =
                (0..=last).map(|step| take_step(&mut learner, &mut values, step, only.filter(|_| step == last)));
            Vec::from_iter(steps).remove(last)
        };
        let mut still = BTreeSet::new();
        let mut moved = BTreeSet::new();
        for step in 0..STEPS.len() {
            for (nth, (term, _)) in run(step, None).0.into_iter().enumerate() {
                let moves = run(step, Some(nth)).1[0].iter().any(|gradient| gradient.abs() > 1e-6);
                if moves { &mut moved } else { &mut still }.insert(term);
            }
        }
        assert!(still.is_subset(&moved) && !moved.is_empty(), "{name}: {still:?}");
    }
}

#[test]
fn every_method_stays_finite_when_it_accepts_nothing_or_is_sure_of_all() {
    for (name, seed, mut keys) in cases() {
        let has_threshold = keys.get_mut("method.threshold").map(|threshold| *threshold = 1.0.into()).is_some();
        // The head's weights, scaled, make every guess a toss-up, or certain beyond what f32 can tell.
        for scale in [0.0, 1e3] {
            let (mut learner, mut values) = start(&keys, seed);
            let end = learner.net.student.network.parameters().len();
            learner.net.weights[end - 2..end].iter_mut().for_each(|weight| *weight = weight.clone() * scale);
            let weights = learner.net.weights.clone();
            for step in 0..STEPS.len() {
                learner.net.weights = weights.clone();
                let (terms, gradients) = take_step(&mut learner, &mut values, step, None);
                let state = learner.method.state().into_iter().flat_map(|(_, tensor)| floats(tensor.clone()));
                let mut all = terms.iter().map(|&(_, term)| term).chain(gradients.concat()).chain(state);
                assert!(all.all(f32::is_finite), "{name} at a scale of {scale}, step {step}: {terms:?}");
                // FlexMatch's thresholds start at 0.
                let is_empty = has_threshold && scale == 0.0 && name != "flexmatch";
                assert!(
                    !is_empty || terms.iter().all(|&(term, value)| term != "pseudo_label" || value == 0.0),
                    "{name}"
                );
            }
        }
    }
}
