//! The commands, as a user runs them.

pub mod common;

use std::fs;
use std::process::{Command, Output};

use common::Desk;
use serde_json::Value;

#[test]
fn a_table_goes_from_training_to_the_same_answers_in_a_new_process() {
    let desk = Desk::new();
    desk.succeed("train clean.csv --test clean-test.csv --val clean-truth.csv --steps 200 --encoder none");
    let summary = desk.json("runs/001/summary.json");
    for (data, key) in [("clean-test.csv", "test_accuracy"), ("clean-truth.csv", "val_accuracy")] {
        let scores: Value =
            serde_json::from_str(&desk.succeed(&format!("halflit eval runs/001 {data} --json"))).unwrap();
        assert_eq!(scores["accuracy"].as_f64().unwrap(), summary[key].as_f64().unwrap());
    }
    assert_eq!([&summary["labels_used"], &summary["steps"]], [6, 200]);
    assert_eq!([&summary["device"], &summary["precision"]], ["cpu", "f32"]);
    assert_eq!(desk.text("runs/001/metrics.jsonl").matches("val_accuracy").count(), 3);

    let (answers, labels) =
        (desk.succeed("halflit predict runs/001/model.safetensors clean.csv"), desk.text("runs/001/labels.csv"));
    assert_eq!((answers.lines().count(), labels.lines().count()), (201, 195));
    assert!(labels.starts_with("id,label,confidence\n1,") && labels.lines().all(|line| answers.contains(line)));

    desk.succeed("halflit train --config runs/001/config.toml");
    assert_eq!(desk.text("runs/002/labels.csv"), labels);
}

#[test]
fn photos_train_a_network_from_scratch() {
    let desk = Desk::new();
    desk.photos();
    desk.succeed("halflit train photos --encoder none --steps 40 --out run");
    assert_eq!(desk.json("run/summary.json")["test_accuracy"], 1.0);
    assert!(desk.text("run/labels.csv").contains("\ntrain/unlabeled/01.png,light,"));
    assert!(desk.succeed("halflit eval run photos").contains("accuracy: 100.00% of 8 items"));
    assert!(desk.succeed("halflit predict run photos/test/dark/00.png").contains("\n00.png,dark,"));
    desk.fail("halflit predict run clean.csv", 2, &["takes images"]);
}

#[test]
fn bad_input_gets_its_cause_and_remedy_and_makes_no_run() {
    let desk = Desk::new();
    fs::write(desk.path("typo.toml"), "[data]\nsource = 'moons'\n[train]\nbatchh = 3").unwrap();
    fs::write(desk.path("loop.toml"), "extends = './loop2.toml'").unwrap();
    fs::write(desk.path("loop2.toml"), "extends = './loop.toml'").unwrap();
    fs::write(desk.path("third.csv"), "x1,x2,label\n0,0,2\n").unwrap();
    for (line, parts) in [
        ("train --config typo.toml", &["`train.batchh` in typo.toml", "mean `train.batch`"][..]),
        ("train moons --method fixmatch --set method.treshold=0.9", &["mean `method.threshold`"]),
        ("train moons --method fixmatch --set threshold=0.9", &["mean `method.threshold`"]),
        ("train moons --method vat --set method.treshold=0.9", &["`method.threshold` needs another", "fixmatch"]),
        ("train moons --method fixmach", &["mean fixmatch"]),
        ("train --config fixmatch_cifr.toml", &["mean fixmatch_cifar.toml"]),
        ("train --config loop.toml", &["extends itself"]),
        ("train moons --set method.threshold=1.5", &["method.threshold = 1.5", "from 0 to 1"]),
        ("train moons --set optimizer.rate=nan", &["optimizer.rate", "above 0"]),
        ("train moons --steps 0", &["train.steps = 0", "from 1"]),
        ("train moons --seed -1", &["seed = -1", "not negative"]),
        ("train moons --budget soon", &["train.budget", "90s"]),
        ("train moons --steps 5 --budget 5s", &["Keep one"]),
        ("train moons --model cnn", &["takes images", "--model mlp"]),
        ("train moons --device tpu", &["tpu", "wgpu"]),
        ("train moons --set train.precision=bf16", &["bf16", "the CPU", "f32"]),
        #[cfg(not(feature = "ndarray"))]
        ("train moons --device ndarray", &["--features ndarray", "--device cpu"]),
        ("train missing.csv", &["missing.csv does not exist", "Give"]),
        ("train clean.csv --test missing.csv", &["missing.csv does not exist"]),
        ("train clean.csv --label kind", &["no column \"kind\"", "\"label\""]),
        ("train clean.csv --test third.csv", &["class \"2\"", "no label in the training data", "Label a few"]),
        ("train third.csv", &["class \"2\" only", "two classes"]),
        ("train clean-truth.csv --method fixmatch", &["no unlabeled data", "--labels-per-class"]),
        ("train --resume", &["no run", "--out"]),
        ("halflit eval nowhere clean.csv", &["no model at nowhere"]),
        ("halflit eval clean.csv clean.csv", &["not a whole Halflit model"]),
    ] {
        desk.fail(line, 2, parts);
    }
    assert!(!desk.path("runs").exists());
}

#[test]
fn a_run_is_never_overwritten() {
    let desk = Desk::new();
    desk.succeed("train moons --steps 5 --out run");
    let before = desk.text("run/summary.json");
    desk.fail("train moons --steps 6 --out run", 2, &["--resume"]);
    fs::write(desk.path("labels.csv"), "mine").unwrap();
    desk.fail("train moons --out . --resume", 2, &["labels.csv"]);
    assert_eq!((desk.text("run/summary.json"), desk.text("labels.csv")), (before, "mine".into()));
}

#[test]
fn a_diverging_run_stops_and_saves_no_model() {
    let desk = Desk::new();
    for (out, model) in [("a", "moons"), ("b", "--config fixmatch_digits")] {
        desk.fail(&format!("train {model} --set optimizer.rate=1e30 --out {out}"), 1, &["NaN", "lower optimizer.rate"]);
        assert!(!desk.path(out).join("model.safetensors").exists());
    }
}

#[test]
fn a_failed_download_says_how_to_supply_the_files() {
    let desk = Desk::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = desk.command("train cifar10");
    command
        .env("HALFLIT_MIRROR", format!("http://{closed}"))
        .env("HALFLIT_CACHE", "cache")
        .env("NO_PROXY", "127.0.0.1");
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(1));
    assert!(
        stderr.contains(&format!("http://{closed}/cifar10/cifar-10-binary.tar.gz"))
            && stderr.contains("put the files in cache"),
        "{stderr}"
    );
}

#[cfg(target_os = "linux")]
mod interruptions {
    use std::process::Stdio;
    use std::time::Duration;

    use super::*;

    const TRAIN: &str = "train moons --steps 3000";
    const STATE: &str = "run/checkpoint/state.safetensors";

    /// Starts a run that saves so often, and sends it a signal once it has saved or logged anew.
    fn interrupt(desk: &Desk, signal: &str, saving: &str) -> Output {
        let before = [STATE, "run/metrics.jsonl"].map(|name| fs::read(desk.path(name)).unwrap_or_default());
        let line = format!("{TRAIN} --out run --resume --set train.checkpoint_every={saving}");
        let mut child = desk.command(&line).stderr(Stdio::piped()).spawn().unwrap();
        let (watched, before) = if saving == "0s" { (STATE, &before[0]) } else { ("run/metrics.jsonl", &before[1]) };
        while fs::read(desk.path(watched)).unwrap_or_default() == *before {
            assert!(child.try_wait().unwrap().is_none(), "the run ended by itself");
            std::thread::sleep(Duration::from_millis(1));
        }
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        child.wait_with_output().unwrap()
    }

    fn finishes_as_if_unbroken(desk: &Desk) {
        desk.succeed("train --resume --out run");
        desk.succeed(&format!("{TRAIN} --out whole"));
        assert!(
            fs::read(desk.path("run/model.safetensors")).unwrap()
                == fs::read(desk.path("whole/model.safetensors")).unwrap()
        );
        let steps = desk
            .text("run/metrics.jsonl")
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["step"].as_u64())
            .collect::<Vec<_>>();
        assert!(steps.is_sorted_by(|a, b| a < b), "{steps:?}");
    }

    #[test]
    fn ctrl_c_and_sigterm_save_and_stop() {
        for signal in ["INT", "TERM"] {
            let desk = Desk::new();
            let Output { status, stderr, .. } = interrupt(&desk, signal, "1h");
            assert_eq!(status.code(), Some(1));
            assert!(
                String::from_utf8(stderr).unwrap().contains("and saved. Continue with --resume")
                    && desk.path(STATE).exists()
            );
            finishes_as_if_unbroken(&desk);
        }
    }

    #[test]
    fn kills_during_saves_keep_a_checkpoint() {
        let desk = Desk::new();
        for _ in 0..12 {
            assert_eq!(interrupt(&desk, "KILL", "0s").status.code(), None);
        }
        finishes_as_if_unbroken(&desk);
    }

    #[test]
    fn a_full_disk_keeps_the_last_checkpoint() {
        let desk = Desk::new();
        interrupt(&desk, "TERM", "1h");
        let before = fs::read(desk.path(STATE)).unwrap();
        std::os::unix::fs::symlink("/dev/full", desk.path(&format!("{STATE}.partial"))).unwrap();
        desk.fail("train --resume --out run --set train.checkpoint_every=0s", 1, &["No space left", "--resume"]);
        assert!(fs::read(desk.path(STATE)).unwrap() == before);
        finishes_as_if_unbroken(&desk);

        let full = || fs::File::create("/dev/full").unwrap();
        assert_eq!(
            desk.command("halflit predict run clean.csv").stdout(full()).stderr(full()).status().unwrap().code(),
            Some(1)
        );
    }
}
