//! Precedence, recipes and the config's documentation.

use std::path::{Path, PathBuf};

use halflit::config::{MethodConfig, RECIPES, find_recipe};
use halflit::{Config, Settings};
use serde_json::json;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn value(settings: Settings, key: &str) -> serde_json::Value {
    key.split('.').fold(json!(settings.resolve().unwrap()), |tree, part| tree[part].clone())
}

#[test]
fn every_recipe_is_embedded_and_resolves() {
    let mut files: Vec<_> = root().join("configs").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, RECIPES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    for (name, _) in RECIPES {
        let config = Settings::default().config(name).set("data.source", "digits").resolve().unwrap();
        assert!(name.starts_with("default") || name.starts_with(&config.method.name().replace('-', "_")), "{name}");
    }
}

/// A run's `config.toml` leaves unset keys out, so the defaults would set them again when it is repeated.
#[test]
fn no_default_recipe_sets_a_key_that_can_be_unset() {
    for kind in ["images", "table", "embeddings"] {
        for method in MethodConfig::names() {
            let base =
                Settings::default().set("data.source", "digits").set("method.name", method).set("train.steps", 1);
            let resolved = |settings: Settings| json!(settings.set("tuned", false).resolve().unwrap());
            let (plain, tuned) = (resolved(base.clone()), resolved(base.config(format!("default_{kind}"))));
            for (table, keys) in plain.as_object().unwrap() {
                for (key, _) in keys.as_object().into_iter().flatten().filter(|(_, value)| value.is_null()) {
                    assert!(tuned[table][key].is_null(), "{table}.{key} in default_{kind}, for {method}");
                }
            }
        }
    }
}

#[test]
fn flags_beat_assignments_beat_files_beat_what_they_extend() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fixmatch_moons.toml");
    std::fs::write(&file, "\u{feff}extends = 'fixmatch_moons.toml'\r\nseed = 1\r\n[data]\r\ntest = 'held/out.csv'")
        .unwrap();
    let settings = Settings::default().config(file);
    assert_eq!(value(settings.clone(), "data.source"), "moons");
    assert_eq!(value(settings.clone(), "data.test"), json!(folder.path().join("held/out.csv")));
    assert_eq!(value(settings.clone(), "seed"), 1);
    assert_eq!(value(settings.clone().assign("seed=2"), "seed"), 2);
    assert_eq!(value(settings.set("seed", 3).assign("seed=2"), "seed"), 3);
}

#[test]
fn a_length_replaces_the_other_kind_and_a_method_the_others_settings() {
    let cifar = || Settings::default().config("fixmatch_cifar.toml");
    assert_eq!(value(cifar().set("train.steps", 5), "train.budget"), json!(null));
    assert_eq!(value(cifar().assign("train.steps=5").set("train.budget", 90), "train.budget"), "1m 30s");
    assert_eq!(value(cifar().set("method.name", "labels-only"), "method.threshold"), json!(null));
    assert_eq!(
        value(cifar().assign("method.threshold=0.5").set("method.name", "pseudo-label"), "method.threshold"),
        0.5
    );
    assert_eq!(value(cifar().assign("data.labels_per_class=default"), "data.labels_per_class"), json!(null));
}

#[test]
fn new_data_keeps_the_label_count_and_digits_are_never_mirrored() {
    let mnist = Settings::default().config("fixmatch_cifar.toml").set("data.source", "mnist");
    assert_eq!(value(mnist.clone(), "data.labels_per_class"), 25);
    assert_eq!(value(mnist, "augment.mirror"), false);
}

#[test]
fn the_encoder_and_the_method_follow_from_the_data_and_the_keys() {
    let data = |name: &str| Settings::default().path("data.source", root().join("tests").join(name));
    let (photos, table) = (|| data("encoders/pictures"), || data("tables/customers.csv"));
    for (settings, encoder, method) in [
        (photos(), "facebook/dinov2-small", "graph-teacher"),
        (photos().set("train.steps", 5), "facebook/dinov2-small", "fixmatch"),
        (photos().set("model.encoder", "none"), "none", "freematch"),
        (photos().set("model.name", "wrn-28-2"), "none", "freematch"),
        (photos().config("fixmatch_cifar"), "none", "fixmatch"),
        (Settings::default().set("data.source", "cifar10"), "none", "freematch"),
        (
            data("stored/v1/encoder/tickets.csv").set("train.budget", "1m"),
            "sentence-transformers/all-MiniLM-L6-v2",
            "graph-teacher",
        ),
        (table(), "none", "graph-teacher"),
        (Settings::default().set("data.source", "digits"), "none", "graph-teacher"),
        (table().set("model.name", "mlp"), "none", "fixmatch"),
    ] {
        assert_eq!(
            [value(settings.clone(), "model.encoder"), value(settings.clone(), "method.name")],
            [encoder, method],
            "{settings:?}"
        );
    }
}

#[test]
fn the_papers_recipe_owes_nothing_to_the_tuned_defaults() {
    let (found, paper) =
        (json!(Settings::default().config("fixmatch_cifar_paper").resolve().unwrap()), json!(Config::default()));
    for section in ["method", "model", "optimizer"] {
        let mut found = found[section].clone();
        found.as_object_mut().unwrap().retain(|key, _| key != "muon_rate" && key != "encoder");
        assert!(found.as_object().unwrap().iter().all(|(key, value)| *value == paper[section][key]), "{found}");
    }
    for key in ["batch", "unlabeled_ratio", "ema_decay", "ema_warmup", "recalibrate"] {
        assert_eq!(found["train"][key], paper["train"][key]);
    }
}

#[test]
fn every_deep_method_has_a_papers_recipe_and_a_short_one() {
    for method in MethodConfig::deep_names() {
        let [short, paper] = ["cifar", "cifar_paper"].map(|end| format!("{}_{end}", method.replace('-', "_")));
        assert_eq!(value(Settings::default().config(short), "train.budget"), "10m");
        assert_eq!(value(Settings::default().config(&paper), "tuned"), false);
        assert!(find_recipe(&paper).unwrap().1.contains("never been run to the end"), "{paper}");
    }
}

#[test]
fn a_when_table_counts_for_its_method_alone() {
    let folder = tempfile::tempdir().unwrap();
    let with = |text: &str| {
        std::fs::write(folder.path().join("a.toml"), format!("data.source = 'moons'\ntrain.batch = 3\n{text}"))
            .unwrap();
        Settings::default().config(folder.path().join("a.toml"))
    };
    let settings = with("[when.uda]\ntrain.batch = 5\nmethod.temperature = 0.25");
    assert_eq!(value(settings.clone(), "train.batch"), 3);
    let uda = settings.set("method.name", "uda");
    assert_eq!([value(uda.clone(), "train.batch"), value(uda.clone(), "method.temperature")], [5.0, 0.25]);
    assert_eq!(value(uda.assign("train.batch=7"), "train.batch"), 7);
    for (text, cause) in [
        ("when.udda.train.batch = 1", "Did you mean uda"),
        ("when.vat.method.threshold = 0.5", "unknown key `method.threshold`"),
        ("when.vat.data.scale = 'none'", "cannot depend on the method"),
        ("when = 3", "a table for each method"),
    ] {
        assert!(with(text).resolve().unwrap_err().to_string().contains(cause), "{text}");
    }
}

/// Writes `text` to `directory/name`, and returns settings for that file on the CPU.
fn write_config(directory: &Path, name: &str, text: &str) -> Settings {
    std::fs::write(directory.join(name), text).unwrap();
    Settings::default().config(directory.join(name)).set("device", "cpu")
}

const TIERED_CONFIG: &str = "
    data.source = 'moons'
    method.name = 'fixmatch'
    model.name = 'mlp'
    train = { steps = 10, batch = 3 }
    when.uda.train.batch = 4

    [[tier]]
    device = 'cpu'
    min_budget = '2m'
    min_steps = 100
    train.batch = 5
    method.threshold = 0.25

    [[tier]]
    min_budget = 600
    train.batch = 6

    [[tier]]
    methods = ['vat', 'mixmatch']
    train.batch = 7

    [[tier]]
    device = 'gpu'
    min_steps = 1000
    train.batch = 8
";

#[test]
fn a_tier_applies_if_all_its_conditions_hold() {
    let directory = tempfile::tempdir().unwrap();
    let settings = write_config(directory.path(), "tiers.toml", TIERED_CONFIG);
    for (assignments, expected_batch) in [
        (&["train.steps=99"][..], 3),
        (&["train.steps=100"], 5),
        (&["train.steps=1000000"], 5),
        (&["train.budget=119s"], 3),
        (&["train.budget=2m"], 5),
        (&["train.budget=10m"], 6),
        (&["method.name=uda"], 4),
        (&["method.name=uda", "train.steps=100"], 5),
        (&["method.name=vat", "train.budget=10m"], 7),
        (&["train.budget=10m", "train.batch=9"], 9),
    ] {
        let settings = assignments.iter().copied().fold(settings.clone(), Settings::assign);
        assert_eq!(value(settings, "train.batch"), expected_batch, "{assignments:?}");
    }
    assert_eq!(value(settings.set("train.steps", 100).without_tiers(), "train.batch"), 3);
}

#[test]
fn an_extending_file_overrides_tiers_and_drops_the_keys_of_another_method() {
    let directory = tempfile::tempdir().unwrap();
    write_config(directory.path(), "tiers.toml", TIERED_CONFIG);
    let resolve_extension = |text: &str| {
        let text = format!("extends = 'tiers.toml'\ntrain.steps = 100\n{text}");
        let settings = write_config(directory.path(), "extension.toml", &text);
        (value(settings.clone(), "train.batch"), value(settings, "method.threshold"))
    };
    assert_eq!(resolve_extension("train.batch = 2"), (json!(2), json!(0.25)));
    assert_eq!(resolve_extension("method.name = 'vat'"), (json!(7), json!(null)));
    assert_ne!(resolve_extension("method.name = 'uda'").1, 0.25);
}

#[test]
fn a_tier_does_not_select_the_default_method() {
    let directory = tempfile::tempdir().unwrap();
    let settings = write_config(directory.path(), "tiers.toml", "data.source = 'digits'\n[[tier]]\ntrain.batch = 5");
    assert_eq!(value(settings.clone(), "train.batch"), 5);
    assert_eq!(value(settings, "method.name"), "graph-teacher");
}

#[test]
fn the_device_is_opened_only_if_it_changes_a_value() {
    let directory = tempfile::tempdir().unwrap();
    let settings = write_config(directory.path(), "tiers.toml", TIERED_CONFIG).set("device", "cuda").set("gpu", 9999);
    assert_eq!(value(settings.clone(), "train.batch"), 3);
    let settings = settings.set("train.steps", 1000);
    assert!(settings.resolve().unwrap_err().to_string().contains("cannot use the device cuda"));
    assert_eq!(value(settings.set("train.batch", 2).set("method.threshold", 0.5), "train.batch"), 2);
}

#[test]
fn repeating_and_resuming_keep_the_resolved_values() {
    let directory = tempfile::tempdir().unwrap();
    let run_directory = directory.path().join("run");
    let write_tier = |device: &str| {
        let text = format!(
            "extends = 'fixmatch_moons.toml'\ntrain = {{ steps = 4, batch = 3 }}\nverdict.enabled = false\n\
             [[tier]]\ndevice = '{device}'\ntrain.batch = 5\ntrain.balance = true"
        );
        write_config(directory.path(), "tiers.toml", &text).path("out", &run_directory).set("resume", true)
    };
    let settings = write_tier("cpu");
    halflit::train(&settings.resolve().unwrap(), &mut ()).unwrap();
    let stored_config = std::fs::read_to_string(run_directory.join("config.toml")).unwrap();
    assert!(!stored_config.parse::<toml::Table>().unwrap().contains_key("tier"));
    assert_eq!(value(Settings::default().config(run_directory.join("config.toml")), "train.batch"), 5);
    // The missing GPU is not opened, and `gpu` may differ from the run's.
    assert_eq!(value(settings.clone().set("device", "cuda").set("gpu", 9999), "train.batch"), 5);
    halflit::train(&settings.clone().set("gpu", 1).resolve().unwrap(), &mut ()).unwrap();
    let error = halflit::train(&settings.set("train.batch", 6).resolve().unwrap(), &mut ()).unwrap_err();
    assert!(error.to_string().contains("train.batch was 5 and is now 6"), "{error}");
    // Equivalent to a run that began on a GPU and resumes on the CPU.
    let config = write_tier("gpu").resolve().unwrap();
    assert_eq!((config.train.batch.0, config.train.balance), (5, Some(true)));
    halflit::train(&config, &mut ()).unwrap();
}

#[test]
fn an_invalid_tier_is_an_error_even_if_it_does_not_match() {
    let directory = tempfile::tempdir().unwrap();
    for (text, cause) in [
        ("[tier]\ndevice = 'gpu'", "each headed [[tier]]"),
        ("[[tier]]\ndevice = 'cuda'", r#"expected "cpu" or "gpu""#),
        ("[[tier]]\nmethods = 'uda'", "expected a list of methods"),
        ("[[tier]]\nmethods = []", "methods is empty"),
        ("[[tier]]\nmethods = ['udda']", "Did you mean uda"),
        ("[[tier]]\nmin_budget = 'soon'", "expected a time"),
        ("[[tier]]\nmin_steps = -1", "expected a positive integer"),
        ("[[tier]]\n[[tier]]\nmin_step = 1", "`min_step` is not allowed in [[tier]] 2 of"),
        ("[[tier]]\ntrain.steps = 1", "`train.steps` is not allowed"),
        ("[[tier]]\nmethod.name = 'uda'", "`method.name` is not allowed"),
        ("[[tier]]\ndata.scale = 'none'", "`data.scale` is not allowed"),
        ("[[tier]]\nmethod.threshold = 0.5", "Add methods"),
        ("[[tier]]\nmethods = ['uda', 'vat']\nmethod.threshold = 0.5", "unknown key `method.threshold`"),
        ("[[tier]]\ndevice = 'gpu'\ntrain.batch = 0", "bad value train.batch"),
    ] {
        let settings = write_config(directory.path(), "tiers.toml", &format!("data.source = 'moons'\n{text}"));
        let error = settings.resolve().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_schema_describes_tiers() {
    let schema = halflit::config::json_schema();
    let tier = &schema["properties"]["tier"]["items"]["properties"];
    assert_eq!(tier["device"]["enum"], json!(["cpu", "gpu"]));
    assert_eq!(tier["train"]["allOf"][1]["properties"]["steps"], false);
    for reference in tier["method"]["allOf"][0]["anyOf"].as_array().unwrap() {
        assert!(schema.pointer(&reference["$ref"].as_str().unwrap()[1..]).is_some(), "{reference}");
    }
}

#[test]
fn the_reference_in_the_docs_is_current_and_has_every_key() {
    let page = halflit::config::reference();
    assert!(page == std::fs::read_to_string(root().join("docs/keys.md")).unwrap(), "run `halflit keys > docs/keys.md`");
    for method in MethodConfig::names() {
        let config = json!(Settings::default().set("method.name", method).resolve_keys().unwrap());
        for (name, value) in config.as_object().unwrap() {
            let keys = value
                .as_object()
                .map_or(vec![name.clone()], |section| section.keys().map(|key| format!("{name}.{key}")).collect());
            keys.iter()
                .filter(|key| *key != "method.name")
                .for_each(|key| assert!(page.contains(&format!("| `{key}` |")), "{key}"));
        }
    }
}

#[test]
fn simclrs_rounds_share_what_its_first_two_stages_leave() {
    let settings =
        Settings::default().set("method.name", "simclr").set("method.pretrain", 0.5).set("method.finetune", 0.5);
    let MethodConfig::Deep(method) = settings.set("method.rounds", 2).resolve_keys().unwrap().method else {
        panic!("not deep")
    };
    let moments = [0.25, 0.5, 0.8125, 0.875, 1.0].map(|progress| method.needs().moment(progress));
    assert_eq!(
        moments.map(|moment| (moment.stage, moment.progress)),
        [(0, 0.5), (1, 0.0), (2, 0.5), (3, 0.0), (3, 1.0)]
    );
}
