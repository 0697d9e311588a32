//! From photos, tickets and spreadsheets to predictions.

pub mod common;

use std::fs;
use std::path::Path;

use common::{Desk, fixture};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.photos();
    for (from, to) in [
        ("stored/v1/encoder/tickets.csv", "tickets.csv"),
        ("stored/v1/encoder/tickets.csv", "new-tickets.csv"),
        ("tables/customers.xlsx", "customers.xlsx"),
        ("tables/customers.csv", "new-customers.csv"),
        ("tables/customers.csv", "checked-customers.csv"),
    ] {
        fs::copy(fixture(from), desk.path(to)).unwrap();
    }
    desk
}

fn labels(csv: &str) -> Vec<&str> {
    csv.lines().skip(1).map(|line| line.split(',').nth(1).unwrap()).collect()
}

#[test]
fn the_guides_commands_work() {
    let desk = desk();
    fs::rename(desk.path("photos/test"), desk.path("new-photos")).unwrap();
    let guide = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/guide.md")).unwrap();
    for line in guide.lines().filter(|line| line.starts_with("halflit ")) {
        let line = line.split("  #").next().unwrap().trim();
        let (command, file) = line.split_once(" > ").unwrap_or((line, "printed"));
        fs::write(desk.path(file), desk.succeed(command)).unwrap();
    }
    assert_eq!(labels(&desk.text("pet-answers.csv")), [["dark"; 4], ["light"; 4]].concat());
    assert_eq!(labels(&desk.text("ticket-answers.csv")), ["card", "refund"].repeat(20));
    assert_eq!(labels(&desk.text("customer-answers.csv")), ["left", "stayed", "stayed"].repeat(20));
    assert!(desk.text("churn/labels.csv").starts_with("id,label,confidence\n1099511627860,left,"));
    assert!(fs::read(desk.path("tickets.npy")).unwrap().starts_with(b"\x93NUMPY") && desk.path("churn.onnx").exists());
}

#[test]
fn every_method_runs_on_embeddings_and_the_model_needs_no_hub() {
    let desk = desk();
    for method in halflit::config::MethodConfig::names() {
        desk.succeed(&format!("train photos --method {method} --steps 100 --out {method}"));
        assert_eq!(desk.json(&format!("{method}/summary.json"))["test_accuracy"], 1.0, "{method}");
    }
    fs::remove_dir_all(desk.path("hub")).unwrap();
    assert!(desk.succeed("halflit eval graph-teacher photos").contains("accuracy: 100.00% of 8 items"));
    desk.fail("train photos", 1, &["facebook/dinov2-small", "--encoder none"]);
    desk.fail("train tickets.csv", 1, &["all-MiniLM-L6-v2", "--encoder none"]);
    desk.succeed("train tickets.csv --encoder none --out plain");
    assert_eq!(labels(&desk.succeed("halflit predict plain tickets.csv")), ["card", "refund"].repeat(20));
}

#[test]
fn an_unreadable_photo_is_named_and_changes_nothing() {
    let desk = desk();
    desk.succeed("train photos --out clean");
    ["dark/0.jpg", "unlabeled/03b.png"]
        .into_iter()
        .for_each(|name| fs::write(desk.path("photos/train").join(name), "damaged").unwrap());
    let log = String::from_utf8(desk.command("train photos --out run").output().unwrap().stderr).unwrap();
    assert!(
        log.contains("0.jpg") && log.contains("03b.png") && log.contains("18 of 19 embeddings are in the cache"),
        "{log}"
    );
    assert_eq!(desk.text("run/labels.csv"), desk.text("clean/labels.csv"));
}

#[test]
fn embeddings_train_as_a_table_and_replace_no_data() {
    let desk = desk();
    desk.succeed("halflit embed tickets.csv --out numbers.csv");
    assert!(desk.text("numbers.csv").starts_with("id,label,e1,e2,"));
    desk.fail("halflit embed tickets.csv --out tickets.csv", 2, &["already exists"]);
    desk.succeed("train numbers.csv --out run");
    desk.fail("halflit export run --onnx tickets.csv", 2, &["already exists"]);
    assert_eq!(desk.text("tickets.csv"), desk.text("new-tickets.csv"));
}

#[test]
fn a_reader_may_stop_listening_to_embeddings() {
    let (desk, (reader, writer)) = (desk(), std::io::pipe().unwrap());
    drop(reader);
    assert!(desk.command("halflit embed tickets.csv --encoder none").stdout(writer).output().unwrap().status.success());
}

#[test]
fn an_encoder_that_does_not_fit_the_run_is_refused() {
    let desk = desk();
    for (line, cause) in [
        ("train photos --encoder sentence-transformers/all-MiniLM-L6-v2", "takes text"),
        ("train tickets.csv --encoder facebook/dinov2-small", "takes images"),
        ("train clean.csv --encoder sentence-transformers/all-MiniLM-L6-v2", "data.text"),
        ("train tickets.csv --set model.finetune=3", "has 2 blocks"),
        ("train tickets.csv --set model.finetune=1 --method graph-teacher", "a method with a network"),
        ("halflit embed clean.csv", "nothing to encode"),
    ] {
        desk.fail(line, 2, &[cause]);
    }
}
