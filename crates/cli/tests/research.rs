//! Sweeps, splits and pretraining, as a researcher runs them.

pub mod common;

use std::fs;

use common::Desk;

const SWEEP: &str = "halflit sweep clean.csv --test clean-test.csv --steps 40 --device cpu --set verdict.enabled=false";

fn table(desk: &Desk, folder: &str) -> Vec<Vec<String>> {
    desk.text(&format!("{folder}/results.csv"))
        .lines()
        .map(|line| line.split(',').map(String::from).collect())
        .collect()
}

#[test]
fn a_sweeps_shares_add_up_to_the_whole_and_its_figures_are_its_runs() {
    let desk = Desk::new();
    let sweep = format!("{SWEEP} --vary method.name=fixmatch,uda --vary optimizer.rate=0.01,0.1 --seeds 2 --seed 5");
    let markdown = desk.succeed(&format!("{sweep} --out whole"));
    assert!(markdown.starts_with("| method.name | optimizer.rate | Test, % | Seconds | Runs |\n"), "{markdown}");
    assert!(markdown.contains("None is chosen") && markdown == desk.text("whole/results.md"));
    assert_eq!(desk.text("whole/results.tex").matches("& 2 of 2 \\\\").count(), 4);

    let run = |seed| format!("whole/method.name=uda,optimizer.rate=0.01/seed-{seed}");
    let [a, b] =
        [5, 6].map(|seed| desk.json(&format!("{}/summary.json", run(seed)))["test_accuracy"].as_f64().unwrap());
    let whole = table(&desk, "whole");
    assert_eq!(whole[0][2..4], ["test_accuracy_mean", "test_accuracy_sd"]);
    for (cell, expected) in whole[3][2..4].iter().zip([(a + b) / 2.0, (a - b).abs() / 2_f64.sqrt()]) {
        assert!(a != b && (cell.parse::<f64>().unwrap() - expected).abs() < 1e-12);
    }

    assert!(desk.succeed(&format!("{sweep} --out parts --share 2/3")).contains("| 1 of 2 |"));
    let (desk, sweep) = (&desk, &sweep);
    std::thread::scope(|scope| {
        for share in [1, 3] {
            scope.spawn(move || desk.succeed(&format!("{sweep} --out parts --share {share}/3")));
        }
    });
    assert!(table(desk, "parts").iter().zip(&whole).all(|(part, whole)| part[..4] == whole[..4]));

    // Nothing is trained twice, so even the times stay.
    assert_eq!(desk.succeed(&format!("{sweep} --out whole --resume")), markdown);
    let crossed = desk.succeed(&format!("{sweep} --out whole --columns method.name"));
    assert!(crossed.starts_with("| optimizer.rate | fixmatch | uda |\n|---|---|---|\n| 0.01 | "), "{crossed}");
    desk.fail(&format!("{sweep} --out whole --set train.batch=3"), 2, &["train.batch was 32"]);
}

#[test]
fn a_sweep_goes_past_failures_and_chooses_by_validation_alone() {
    let desk = Desk::new();
    // On the test data with its labels swapped, the worst model is the best.
    let swapped = desk.text("clean-test.csv").replace(",0\n", ",x\n").replace(",1\n", ",0\n").replace(",x\n", ",1\n");
    fs::write(desk.path("clean-test.csv"), swapped).unwrap();
    let markdown =
        desk.succeed(&format!("{SWEEP} --val clean-truth.csv --vary optimizer.rate=1e30,1e-9,0.1,-1 --out study"));
    let rows = table(&desk, "study");
    let ends = Vec::from_iter(rows.iter().map(|row| row[row.len() - 3..].join(" ")));
    assert_eq!(ends, ["finished failed best", "0 1 false", "1 0 false", "1 0 true", "0 1 false"]);
    assert!(rows[2][1].parse::<f64>().unwrap() > rows[3][1].parse().unwrap());
    assert!(markdown.contains("0 of 1, 1 failed") && markdown.contains("Best by validation: optimizer.rate=0.1."));
}

#[test]
fn a_random_search_repeats_and_a_bad_sweep_is_refused_before_it_starts() {
    let desk = Desk::new();
    let search = format!("{SWEEP} --vary optimizer.rate=log:0.001..0.1 --vary train.batch=2..8 --out search --random");
    let (few, more) = (desk.succeed(&format!("{search} 2")), desk.succeed(&format!("{search} 3")));
    assert!(more.starts_with(few.split("\n\n").next().unwrap()) && table(&desk, "search").len() == 4);
    for (more, parts) in [
        ("--vary train.batchh=1,2", &["mean `train.batch`"][..]),
        ("--vary optimizer.rate=0.1..1", &["needs --random"]),
        ("--vary optimizer.rate=log:0..1 --random 2", &["start above 0"]),
        ("--vary seed=1,2", &["--seeds"]),
        ("--vary train.batch=1 --vary train.batch=2", &["varied twice"]),
        ("--share 0/4", &["count from 1"]),
        ("--seeds 0", &["1 to 100000 runs"]),
    ] {
        desk.fail(&format!("{SWEEP} {more} --out bad"), 2, parts);
    }
    assert!(!desk.path("bad").exists());
}

#[test]
fn a_saved_split_gives_the_same_labels_whatever_the_seed() {
    let desk = Desk::new();
    let train = "train digits --method logistic-regression";
    desk.succeed(&format!(
        "{train} --labels-per-class 20 --set data.imbalance=10 --set data.unlabeled_per_class=50 \
         --set data.unknown_classes=3,8 --set data.val_share=0.25 --out drawn"
    ));
    desk.succeed(&format!("{train} --split drawn/split.csv --seed 9 --out given"));
    assert_eq!(desk.text("drawn/split.csv"), desk.text("given/split.csv"));
    let [drawn, given] = ["drawn", "given"].map(|run| desk.json(&format!("{run}/summary.json")));
    assert!(drawn["test_classes"] == given["test_classes"] && drawn["test_classes"].as_array().unwrap().len() == 8);
    let scores: serde_json::Value = serde_json::from_str(&desk.succeed("halflit eval drawn digits --json")).unwrap();
    assert_eq!(scores["accuracy"], drawn["test_accuracy"]);

    fs::write(desk.path("typo.csv"), "id,part\n1,labeled\n2,test\n").unwrap();
    desk.fail(&format!("{train} --split typo.csv"), 2, &["\"2\" has the part \"test\""]);
    desk.fail(&format!("{train} --set data.unknown_classes=ten"), 2, &["names \"ten\""]);
    fs::write(desk.path("less.csv"), desk.text("drawn/split.csv").replacen(",unlabeled", ",", 1)).unwrap();
    desk.fail("train --resume --out given --split less.csv", 2, &["split's data has changed"]);
}

#[test]
fn a_pretrained_network_owes_nothing_to_the_labels_and_serves_as_an_encoder() {
    let desk = Desk::new();
    desk.photos();
    let pretrain = "train photos --encoder none --method simclr --model cnn-4 --steps 30 --set train.batch=4";
    desk.succeed(&format!("{pretrain} --out first"));
    fs::write(desk.path("more.csv"), "id,label\ntrain/unlabeled/00.png,light\n").unwrap();
    desk.succeed(&format!("{pretrain} --labels more.csv --out second"));
    let file = |name| fs::read(desk.path(name)).unwrap();
    assert!(file("first/encoder.safetensors") == file("second/encoder.safetensors"));

    desk.succeed("train photos --encoder first --out run");
    desk.succeed("train photos --encoder first/encoder.safetensors --set model.finetune=2 --steps 10 --out tuned");
    fs::remove_dir_all(desk.path("first")).unwrap();
    for run in ["run", "tuned"] {
        assert!(desk.succeed(&format!("halflit eval {run} photos")).contains("accuracy: 100.00% of 8 items"));
    }
    desk.fail("train photos --encoder run", 2, &["holds no encoder"]);
    desk.fail("train photos --encoder run/model.safetensors", 2, &["`model`, not `encoder`"]);
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Desk::new().succeed(&format!("halflit completions {shell}"));
        assert!(["sweep", "labels-per-class", "halflit"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
