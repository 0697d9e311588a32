//! Files that earlier builds wrote keep opening. Add a folder for each new format version, and change none.

use std::fs;
use std::path::{Path, PathBuf};

use halflit::config::Device;
use halflit::{Model, Settings};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored").join(name)
}

fn check_answers(model: &Path, data: &str, answers: &Path) {
    let found = Model::load(model, Device::Cpu).unwrap().predict(data.as_ref(), &Default::default()).unwrap();
    let expected: Vec<(String, String, f64)> =
        csv::Reader::from_path(answers).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(expected.len(), 40);
    for ((id, answer), (expected_id, class, confidence)) in found.items.iter().zip(&expected) {
        assert_eq!((id, &found.classes[answer.class.unwrap()]), (expected_id, class));
        assert!((answer.confidence - confidence).abs() < 1e-4, "item {id}");
    }
}

#[test]
fn version_1_models_give_their_answers() {
    let tickets = stored("v1/encoder/tickets.csv");
    let tickets = tickets.to_str().unwrap();
    for (folder, data) in [
        ("v1/network", "digits"),
        ("v1/graph", "moons"),
        ("v1/cells", "moons"),
        ("v1/hashed", tickets),
        ("v1/encoder", tickets),
        ("v1/tuned", tickets),
        ("v1/pretrained", "digits"),
    ] {
        check_answers(&stored(folder), data, &stored(folder).join("answers.csv"));
    }
}

#[test]
fn a_version_1_encoder_gives_its_embeddings() {
    let pictures = Settings::default().path("data.source", stored("../encoders/pictures")).set("device", "cpu");
    let found = halflit::embed(&pictures.path("model.encoder", stored("v1/pretrained")).resolve().unwrap()).unwrap();
    let mut file = csv::Reader::from_path(stored("v1/pretrained/embeddings.csv")).unwrap();
    let expected: Vec<f32> = file.deserialize::<(String, Vec<f32>)>().flat_map(|row| row.unwrap().1).collect();
    assert_eq!(found.embeddings.values.len(), expected.len());
    assert!(found.embeddings.values.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4));
}

#[test]
fn a_version_1_checkpoint_resumes() {
    let run = tempfile::tempdir().unwrap();
    fs::create_dir(run.path().join("checkpoint")).unwrap();
    for file in ["checkpoint/run.json", "checkpoint/state.safetensors"] {
        fs::copy(stored("v1/network").join(file), run.path().join(file)).unwrap();
    }
    halflit::train(&Settings::default().path("out", &run).set("resume", true).resolve().unwrap(), &mut ()).unwrap();
    check_answers(run.path(), "digits", &stored("v1/network/answers.csv"));
}

#[test]
fn a_model_with_any_byte_changed_is_refused_or_answers_as_before() {
    let (whole, file) =
        (fs::read(stored("v1/encoder/model.safetensors")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let answers = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        Model::load(file.path(), Device::Cpu)
            .and_then(|model| model.predict(&stored("v1/encoder/tickets.csv"), &Default::default()))
            .ok()
    };
    let sound = answers(&whole);
    assert!(sound.is_some());
    for place in (0..whole.len()).step_by(23) {
        let mut damaged = whole.clone();
        damaged[place] ^= 1 << (place % 8);
        let found = answers(&damaged);
        assert!(found.is_none() || found == sound, "byte {place}");
    }
    assert!(answers(&fs::read(stored("../encoders/bert/model.safetensors")).unwrap()).is_none());
}

#[test]
fn a_later_version_or_a_cut_file_is_refused() {
    let whole = fs::read(stored("v1/graph/model.safetensors")).unwrap();
    let version = br#"version\":1"#;
    let mut later = whole.clone();
    later[whole.windows(version.len()).position(|bytes| bytes == version).unwrap() + version.len() - 1] = b'9';
    for (bytes, cause) in [(&later[..], "Upgrade"), (&whole[..whole.len() - 4], "not a whole")] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let message = Model::load(file.path(), Device::Cpu).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
