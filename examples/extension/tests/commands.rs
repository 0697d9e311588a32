//! The added parts, through the command line.

use std::process::Command;

#[test]
fn the_added_parts_train_predict_and_check_their_keys() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_my-halflit"));
        let output = command.args(line.split(' ')).current_dir(&folder).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let file = |name: &str| std::fs::read(folder.path().join(name)).unwrap();
    let train = "train rings --method entropy --model sines --labels-per-class 20 --steps 300 --device cpu \
                 --set sines.width=24 --set verdict.enabled=false --set augment.strong_noise=0.1 --set train.unlabeled_ratio=1";
    for more in ["--out plain", "--out run --set augment.extra=stretch --set stretch.reach=0.2"] {
        let (status, output) = run(&format!("{train} {more}"));
        assert_eq!(status, 0, "{output}");
    }
    let summary: serde_json::Value = serde_json::from_slice(&file("run/summary.json")).unwrap();
    assert!(summary["test_accuracy"].as_f64().unwrap() > 0.9, "{summary}");
    assert!(file("run/model.safetensors") != file("plain/model.safetensors"));
    assert_eq!(run("train --config run/config.toml --out again").0, 0);
    assert!(file("run/model.safetensors") == file("again/model.safetensors"));

    for (line, status, part) in [
        ("predict run rings --set rings.classes=3", 0, "\n300,ring "),
        ("keys", 0, "| `stretch.reach` | a number from 0 and below 1 | 0.1 |"),
        ("train rings --set sines.widht=3", 2, "Did you mean `sines.width`?"),
        ("train rings --method entropy --set method.ramp=2", 2, "from 0 to 1"),
        ("export run --onnx model.onnx", 2, "no ONNX form"),
    ] {
        let found = run(line);
        assert!(found.0 == status && found.1.contains(part), "{line}: {found:?}");
    }
}
