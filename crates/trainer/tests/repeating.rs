//! What must not change a run's weights, and what must stop it from resuming.

mod common;

use std::path::Path;

use common::{Run, moons};
use halflit::config::MethodConfig;
use halflit::{Error, Observer, Settings};

const MODEL: &str = "model.safetensors";

struct StopAfter(u64);

impl Observer for StopAfter {
    fn should_stop(&mut self, step: u64) -> bool {
        step == self.0
    }
}

/// Starts a run or takes it up, and stops it.
fn stop_after(step: u64, settings: &Settings, folder: &Path) {
    let config = settings.clone().set("device", "cpu").path("out", folder).set("resume", true).resolve().unwrap();
    let result = halflit::train(&config, &mut StopAfter(step));
    assert!(matches!(result, Err(Error::Stopped { step: found, .. }) if found == step), "{result:?}");
}

fn resume(settings: Settings, folder: &Path) -> halflit::Result<halflit::Summary> {
    halflit::train(&settings.set("device", "cpu").path("out", folder).set("resume", true).resolve()?, &mut ())
}

fn check_threads_and_resuming(settings: Settings) {
    let settings = settings.set("train.steps", 40).set("verdict.enabled", false);
    let (whole, folder) = (Run::new(settings.clone().set("threads", 1)), tempfile::tempdir().unwrap());
    let settings = settings.set("threads", 2);
    if whole.summary.seconds_per_step.is_some() {
        // Within each of SimCLR's stages, and between two.
        [7, 24, 25, 33].into_iter().for_each(|step| stop_after(step, &settings, folder.path()));
    }
    assert_eq!(resume(settings.clone(), folder.path()).unwrap().steps, whole.summary.steps);
    assert!(whole.file(MODEL) == std::fs::read(folder.path().join(MODEL)).unwrap(), "{settings:?}");
}

#[test]
fn threads_and_resuming_change_no_bit_on_images() {
    for method in MethodConfig::names() {
        let digits = Settings::default().config("fixmatch_digits").set("model.name", "cnn-16").set("train.batch", 4);
        check_threads_and_resuming(digits.set("method.name", method));
    }
}

#[test]
fn threads_and_resuming_change_no_bit_on_tables() {
    for method in MethodConfig::names() {
        let digits = Settings::default().set("data.source", "digits").set("augment.corruption", 0.2);
        check_threads_and_resuming(digits.set("method.name", method));
    }
}

#[test]
fn threads_and_resuming_change_no_bit_in_the_papers_recipe() {
    let paper =
        Settings::default().config("fixmatch_cifar_paper").set("data.source", "digits").set("data.image_size", 8);
    let paper = paper.set("model.name", "wrn-10-1").set("train.batch", 2);
    [false, true]
        .into_iter()
        .for_each(|balance| check_threads_and_resuming(paper.clone().set("train.balance", balance)));
}

#[test]
fn threads_and_resuming_change_no_bit_in_fine_tuning() {
    let scratch = tempfile::tempdir().unwrap();
    let tickets = scratch.path().join("tickets.csv");
    let line = |row: usize| {
        format!("{} number {row},{}\n", ["my card is lost", "where is my refund"][row % 2], ["a", "b", "", ""][row % 4])
    };
    std::fs::write(&tickets, (0..20).map(line).fold("text,label\n".to_owned(), |text, line| text + &line)).unwrap();
    let settings = Settings::default().path("data.source", tickets).path("model.encoder", moons("../encoders/bert"));
    for method in MethodConfig::deep_names() {
        check_threads_and_resuming(
            settings.clone().set("model.finetune", 1).set("train.batch", 2).set("method.name", method),
        );
    }
}

#[test]
fn a_stop_in_the_labels_only_run_changes_no_result() {
    /// Lets the method's own 100 steps pass.
    struct StopInBaseline(u64);
    impl Observer for StopInBaseline {
        fn should_stop(&mut self, _: u64) -> bool {
            self.0 += 1;
            self.0 == 110
        }
    }
    let settings = Settings::default().config("fixmatch_moons").set("train.steps", 100).set("train.balance", true);
    let (whole, folder) = (Run::new(settings.clone()), tempfile::tempdir().unwrap());
    let config = settings.set("device", "cpu").path("out", &folder).resolve().unwrap();
    assert!(matches!(halflit::train(&config, &mut StopInBaseline(0)), Err(Error::Stopped { step: 100, .. })));
    assert_eq!(resume(Settings::default(), folder.path()).unwrap().comparison, whole.summary.comparison);
    assert!(whole.file(MODEL) == std::fs::read(folder.path().join(MODEL)).unwrap());
}

#[test]
fn a_budget_runs_config_repeats_it_by_count() {
    let first = Run::new(Settings::default().config("fixmatch_moons").set("train.budget", "300ms"));
    let again = Run::new(Settings::default().config(first.folder.path().join("config.toml")));
    assert!(first.summary.comparison.is_some() && first.summary.comparison == again.summary.comparison);
    assert!(!String::from_utf8(first.file("config.toml")).unwrap().contains("budget"));
    assert!(first.file(MODEL) == again.file(MODEL) && first.file("labels.csv") == again.file("labels.csv"));
}

#[test]
fn threads_change_no_bit_of_the_verdict() {
    for method in ["fixmatch", "graph-teacher", "self-training"] {
        let digits = Settings::default().set("data.source", "digits").set("train.steps", 20).set("method.name", method);
        let [one, two] = [1, 2].map(|threads| Run::new(digits.clone().set("threads", threads)));
        assert!(one.file(MODEL) == two.file(MODEL) && one.summary.comparison == two.summary.comparison, "{method}");
    }
}

#[test]
fn hidden_and_test_labels_change_no_weight() {
    let (scratch, truth) = (tempfile::tempdir().unwrap(), moons("clean-truth.csv"));
    let settings = |data: &Path, method: &str| {
        let settings = Settings::default().path("data.source", data).path("data.test", data);
        settings.set("data.labels_per_class", 3).set("train.steps", 30).set("method.name", method)
    };
    let drawn = Run::new(settings(&truth, "logistic-regression"));
    let (split, lines) =
        (String::from_utf8(drawn.file("split.csv")).unwrap(), std::fs::read_to_string(&truth).unwrap());
    let flip = |(line, part): (&str, &str)| match line.rsplit_once(',').unwrap() {
        (point, class) if part.ends_with(",unlabeled") => format!("{point},{}\n", u8::from(class == "0")),
        _ => format!("{line}\n"),
    };
    let flipped = scratch.path().join("flipped.csv");
    std::fs::write(&flipped, String::from_iter(lines.lines().zip(split.lines()).map(flip))).unwrap();
    for method in MethodConfig::names() {
        let honest = Run::new(settings(&truth, method));
        let scrambled = Run::new(settings(&flipped, method).path("data.split", drawn.folder.path().join("split.csv")));
        let [right, wrong] = [&honest, &scrambled].map(|run| run.summary.hidden_accuracy.unwrap());
        assert!(right != wrong && honest.file(MODEL) == scrambled.file(MODEL), "{method}");
    }
}

#[test]
fn resuming_is_refused_on_a_changed_config_or_changed_data_and_nothing_is_lost() {
    let scratch = tempfile::tempdir().unwrap();
    let (data, moved) = (scratch.path().join("a.csv"), scratch.path().join("b.csv"));
    let text = std::fs::read_to_string(moons("clean.csv")).unwrap();
    std::fs::write(&data, &text).unwrap();
    let settings = Settings::default().path("data.source", &data).set("train.steps", 100);
    let folder = tempfile::tempdir().unwrap();
    stop_after(37, &settings, folder.path());
    let refusal = |settings| resume(settings, folder.path()).unwrap_err().to_string();

    assert!(refusal(settings.clone().set("seed", 1)).contains("seed was 0 and is now 1"));
    assert!(refusal(settings.clone().set("method.threshold", 0.5)).contains("method.threshold was"));
    assert!(refusal(settings.clone().path("data.test", moons("clean-test.csv"))).contains("the test data has changed"));
    std::fs::write(&data, text.replacen("-1.03", "-1.04", 1)).unwrap();
    assert!(refusal(settings.clone()).contains("the train data has changed"));

    std::fs::write(&moved, &text).unwrap();
    let summary = resume(Settings::default().path("data.source", &moved), folder.path()).unwrap();
    assert_eq!(resume(Settings::default().path("data.source", &moved), folder.path()).unwrap(), summary);
    assert!(
        std::fs::read(folder.path().join(MODEL)).unwrap() == Run::new(settings.path("data.source", &moved)).file(MODEL)
    );
}
