//! The methods learn from the unlabeled points.

mod common;

use common::{Run, moons};
use halflit::Settings;

fn on_clean_moons(recipe: &str, test: &str) -> Settings {
    Settings::default()
        .config(recipe)
        .path("data.source", moons("clean.csv"))
        .path("data.test", moons(test))
        .set("threads", 1)
}

fn median_accuracy(settings: Settings) -> f64 {
    let mut accuracies =
        [0, 1, 2, 3, 4].map(|seed| Run::new(settings.clone().set("seed", seed)).summary.test_accuracy.unwrap());
    accuracies.sort_by(f64::total_cmp);
    println!("{accuracies:?}");
    accuracies[2]
}

#[test]
fn fixmatch_follows_the_moons() {
    assert!(median_accuracy(on_clean_moons("fixmatch_moons.toml", "clean-test.csv")) >= 0.95);
}

#[test]
fn mean_teacher_follows_the_moons() {
    assert!(median_accuracy(on_clean_moons("mean_teacher_moons.toml", "clean-test.csv")) >= 0.95);
}

#[test]
fn the_six_labels_alone_do_not() {
    let accuracy =
        median_accuracy(on_clean_moons("fixmatch_moons.toml", "clean-test.csv").set("method.name", "labels-only"));
    assert!((0.7..0.9).contains(&accuracy));
}

#[test]
fn label_spreading_gives_scikit_learns_score_and_distributions() {
    let run = Run::new(on_clean_moons("label_spreading_moons.toml", "clean-truth.csv"));
    assert_eq!(run.summary.test_accuracy, Some(0.965));

    let expected: Vec<[f64; 2]> =
        csv::Reader::from_path(moons("clean-distributions.csv")).unwrap().deserialize().map(Result::unwrap).collect();
    let found: Vec<(usize, usize, f64)> =
        csv::Reader::from_reader(&*run.file("labels.csv")).deserialize().map(Result::unwrap).collect();
    assert_eq!(found.len(), 194);
    for (id, class, confidence) in found {
        assert!((expected[id - 1][class] - confidence).abs() < 1e-5, "row {id}");
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_learns_what_the_kernels_do() {
    let moons = on_clean_moons("fixmatch_moons.toml", "clean-test.csv").set("train.steps", 60);
    let digits = Settings::default().config("fixmatch_digits").set("model.name", "cnn-2").set("train.steps", 2);
    for settings in [moons, digits] {
        let [ndarray, cpu] = ["ndarray", "cpu"].map(|device| Run::on(device, settings.clone()).summary);
        assert_eq!(ndarray.device, halflit::config::Device::Ndarray);
        assert!((ndarray.test_accuracy.unwrap() - cpu.test_accuracy.unwrap()).abs() < 0.01, "{ndarray:?}, {cpu:?}");
    }
}
