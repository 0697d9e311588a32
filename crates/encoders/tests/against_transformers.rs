//! Tiny models of each family against transformers. `scripts/expect_transformers.py` is the other half.

use std::fs;
use std::path::{Path, PathBuf};

use burn::tensor::Device;
use halflit_data::hub::Hub;
use halflit_data::{Items, Part, ReadOptions, Source};
use halflit_encoders::{Encoder, HASHED_WIDTH, hashed};

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/encoders").join(name)
}

fn open(folder: &Path) -> halflit_data::Result<Encoder> {
    let encoder = Encoder::open(folder.to_str().unwrap(), &Hub::of_user(), &Device::flex());
    encoder.map(|mut encoder| {
        encoder.cache = None;
        encoder
    })
}

/// A copy of a model, with other content in some files.
fn changed(name: &str, files: &[(&str, &str)]) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in folder(name).read_dir().unwrap().flatten().filter(|entry| entry.path().is_file()) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    for (file, content) in files {
        fs::create_dir_all(copy.path().join(file).with_file_name("")).unwrap();
        fs::write(copy.path().join(file), content).unwrap();
    }
    copy
}

fn expected(name: &str) -> (Vec<String>, Vec<f32>) {
    let all: serde_json::Value = serde_json::from_slice(&fs::read(folder("expected.json")).unwrap()).unwrap();
    (
        serde_json::from_value(all["texts"].clone()).unwrap(),
        serde_json::from_value(all["embeddings"][name].clone()).unwrap(),
    )
}

fn largest_difference(found: &[f32], wanted: &[f32]) -> f32 {
    assert_eq!(found.len(), wanted.len());
    found.iter().zip(wanted).map(|(found, wanted)| (found - wanted).abs()).max_by(f32::total_cmp).unwrap()
}

#[test]
fn texts_embed_as_in_transformers() {
    for name in ["bert", "roberta", "distilbert"] {
        let (texts, wanted) = expected(name);
        let off = largest_difference(&open(&folder(name)).unwrap().embed_texts(&texts).unwrap(), &wanted);
        assert!(off < 1e-5, "{name}: {off}");
    }
}

#[test]
fn pictures_embed_as_in_transformers() {
    for name in ["vit", "dinov2", "resnet", "resnet-basic"] {
        let (encoder, (_, wanted)) = (open(&folder(name)).unwrap(), expected(name));
        let options = ReadOptions { encoder_shape: encoder.image_shape(), single_pass: true, ..ReadOptions::default() };
        let Items::Images(images) =
            Source::open(&folder("pictures")).unwrap().read(Part::Train, &options).unwrap().items
        else {
            panic!()
        };
        let (found, width) = (encoder.embed_images(&images, 0..images.count()), encoder.network.width());
        // The first picture needs no resizing, which may round a byte otherwise than Pillow.
        let off = [largest_difference(&found[..width], &wanted[..width]), largest_difference(&found, &wanted)];
        assert!(off[0] < 1e-5 && off[1] < 3e-3, "{name}: {off:?}");
    }
}

#[test]
fn the_cache_goes_by_content_and_by_encoder_and_survives_damage() {
    let cache = tempfile::tempdir().unwrap();
    let cached = |name| {
        let mut encoder = open(&folder(name)).unwrap();
        encoder.cache = Some(cache.path().into());
        encoder
    };
    let texts: Vec<String> = (0..40).map(|number| format!("card {}", number % 30)).collect();
    let (bert, fresh) = (cached("bert"), open(&folder("bert")).unwrap().embed_texts(&texts).unwrap());
    assert_eq!((bert.embed_texts(&texts).unwrap(), &fresh[..16]), (fresh.clone(), &fresh[30 * 16..31 * 16]));
    assert!(largest_difference(&cached("distilbert").embed_texts(&texts).unwrap(), &fresh) > 0.1);

    // Flipping the sign of the last number keeps the length, and so shows where the answer came from.
    let file = cache.path().join(&bert.header.identity).read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 0x80;
    fs::write(&file, &bytes).unwrap();
    let reversed: Vec<String> = texts[..30].iter().rev().cloned().collect();
    assert_eq!(bert.embed_texts(&reversed).unwrap()[15], -fresh[29 * 16 + 15]);

    fs::write(&file, &bytes[..bytes.len() - 100]).unwrap();
    assert_eq!(bert.embed_texts(&texts).unwrap(), fresh);
}

#[test]
fn a_model_that_would_compute_something_else_is_refused() {
    for (file, from, to, cause) in [
        ("config.json", "\"bert\"", "\"gpt2\"", "family gpt2"),
        ("config.json", "\"gelu\"", "\"relu\"", "hidden_act = \"relu\""),
        ("config.json", "\"num_hidden_layers\": 2", "\"num_hidden_layers\": 3", "lacks the weight encoder.layer.2"),
        ("config.json", "\"num_attention_heads\": 2", "\"num_attention_heads\": 5", "the structure"),
        ("config.json", "{", "", "damaged"),
        ("tokenizer.json", "WordPiece", "Other", "tokenizer.json"),
    ] {
        let copy =
            changed("bert", &[(file, &fs::read_to_string(folder("bert").join(file)).unwrap().replace(from, to))]);
        let message = open(copy.path()).err().unwrap().to_string();
        assert!(message.contains(cause) && message.contains("--encoder none"), "{message}");
    }
}

#[test]
fn later_sentence_transformers_files_mean_the_same() {
    let length: serde_json::Value =
        serde_json::from_slice(&fs::read(folder("roberta/sentence_bert_config.json")).unwrap()).unwrap();
    let tokenizer = format!(r#"{{"model_max_length": {}}}"#, length["max_seq_length"]);
    let with = |pooling, sentences| {
        let modules = r#"[{"type": "a.Transformer", "path": ""}, {"type": "a.Pooling", "path": "pool"}]"#;
        let files = [
            ("modules.json", modules),
            ("pool/config.json", pooling),
            ("sentence_bert_config.json", sentences),
            ("tokenizer_config.json", &tokenizer),
        ];
        open(changed("roberta", &files).path())
    };
    let identity = open(&folder("roberta")).unwrap().header.identity;
    assert_eq!(with(r#"{"pooling_mode": ["cls"]}"#, "{}").unwrap().header.identity, identity);
    assert!(with(r#"{"pooling_mode": ["cls", "mean"]}"#, "{}").err().unwrap().to_string().contains("cls and mean"));
    assert!(with("{}", r#"{"do_lower_case": true}"#).is_ok(), "its tokenizer does that");
    let cased = [("sentence_bert_config.json", r#"{"do_lower_case": true}"#), ("tokenizer.json", "{}")];
    assert!(open(changed("roberta", &cased).path()).err().unwrap().to_string().contains("do_lower_case"));
}

#[test]
fn a_preprocessor_may_say_the_same_in_other_words() {
    let identity =
        |settings| open(changed("vit", &[("preprocessor_config.json", settings)]).path()).unwrap().header.identity;
    let plain = identity(r#"{"image_mean": [0.25, 0.25, 0.25], "image_std": [1, 1, 1]}"#);
    assert_eq!(identity(r#"{"image_mean": 0.25, "image_std": 1, "rescale_factor": 0.00392156862745098}"#), plain);
    assert_eq!(identity(r#"{"image_mean": 63.75, "image_std": 255, "do_rescale": false}"#), plain);
}

#[test]
fn hashed_texts_are_alike_by_their_words_in_any_script() {
    let texts = ["My card is lost", "LOST card!", "我的银行卡丢了", "银行卡丢了怎么办", "..."].map(String::from);
    let features = hashed(&texts);
    let cosine = |a: usize, b: usize| {
        (0..HASHED_WIDTH).map(|at| features[a * HASHED_WIDTH + at] * features[b * HASHED_WIDTH + at]).sum::<f32>()
    };
    assert!((cosine(0, 0) - 1.0).abs() < 1e-5 && cosine(4, 4) == 0.0);
    assert!(cosine(0, 1) > 0.7 && cosine(2, 3) > 0.25 && cosine(0, 2).abs() < 0.15);
}
