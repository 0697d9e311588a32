//! The flags. Each is short for a key of the config, which checks its value.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};
use halflit::Settings;

/// Semi-supervised training: a few labels and a pile of unlabeled data in, a classifier out.
#[derive(Parser)]
#[command(name = "halflit", version)]
pub struct Halflit {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Train(Box<Train>),
    Sweep(Box<Sweep>),
    /// Print `id,label,confidence` for each item.
    Predict {
        #[command(flatten)]
        args: Apply,
        /// Write to this new file.
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Score a model on labeled data.
    Eval {
        #[command(flatten)]
        args: Apply,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Print which items to label next, as a CSV to fill in and give to `train --labels`.
    Suggest {
        #[command(flatten)]
        look: Look,
        /// How many.
        #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
        count: usize,
        /// Write to this new file.
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print duplicates, conflicting or doubtful labels, and leaks, as CSV.
    Audit {
        #[command(flatten)]
        look: Look,
        /// Test data to look for in the training data.
        #[arg(long, value_name = "DATA")]
        test: Option<PathBuf>,
        /// Validation data, likewise.
        #[arg(long, value_name = "DATA")]
        val: Option<PathBuf>,
    },
    /// Write a page that compares finished runs.
    Report {
        /// Run folders.
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        /// The file to write.
        #[arg(long, value_name = "FILE", default_value = "comparison.html")]
        out: PathBuf,
    },
    /// Write a model as one ONNX file.
    Export {
        /// A run folder, or its model.safetensors.
        model: PathBuf,
        /// The file to write.
        #[arg(long, value_name = "FILE")]
        onnx: PathBuf,
    },
    /// Print each text's or image's embedding, as CSV.
    Embed(Embed),
    /// Test a device: compare Halflit's kernels on it with their definitions on the CPU.
    Check(Common),
    /// List the built-in recipes, or print one.
    Recipes {
        /// The recipe to print.
        name: Option<String>,
    },
    /// Print every config key, in Markdown.
    Keys,
    /// Print the JSON Schema of a config file.
    Schema,
    /// Print a shell's completions for this command.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

/// Train a classifier, and label the unlabeled data with it.
#[derive(Parser)]
#[command(name = "train", version, arg_required_else_help = true, allow_negative_numbers = true)]
pub struct Train {
    /// A folder of images, a table (CSV, xlsx, Parquet, JSON Lines, npy, npz), or moons, digits, cifar10, cifar100, svhn, stl10, mnist or fashion-mnist.
    data: Option<PathBuf>,
    /// A TOML file, or a recipe from `halflit recipes`. Without one, the recipe is chosen from the data.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Held-out labeled data: reported on, never used to choose anything.
    #[arg(long, value_name = "DATA")]
    test: Option<PathBuf>,
    /// Labeled data for choosing settings.
    #[arg(long, value_name = "DATA")]
    val: Option<PathBuf>,
    /// A table of id,label, such as `suggest` writes. It may be given several times.
    #[arg(long, value_name = "FILE")]
    labels: Vec<PathBuf>,
    #[command(flatten)]
    abstention: Abstention,
    /// For experiments: keep N labels of each class, drawn by the seed, and hide the rest.
    #[arg(long, value_name = "N")]
    labels_per_class: Option<i64>,
    /// For experiments: label and hide the items as an earlier run's split.csv says.
    #[arg(long, value_name = "FILE")]
    split: Option<PathBuf>,
    #[arg(long, value_name = "NAME", help = halflit::config::MethodConfig::names().join(", "))]
    method: Option<String>,
    /// linear, mlp, cnn, wrn-28-2, ...
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A pretrained encoder, by hub id, folder or SimCLR run, or `none`. By default one is chosen for photos and text.
    #[arg(long, value_name = "NAME")]
    encoder: Option<String>,
    /// The length by count. Such a run repeats exactly.
    #[arg(long, value_name = "N")]
    steps: Option<i64>,
    /// The length by the clock, such as 90s or 10m.
    #[arg(long, value_name = "TIME")]
    budget: Option<String>,
    /// Decides every random draw.
    #[arg(long, value_name = "N")]
    seed: Option<i64>,
    /// The run folder. By default, a new numbered one under runs/.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the run in --out, or the latest under runs/.
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    common: Common,
}

/// Train with many settings and seeds, and write tables of the results. The same command again goes on where it stopped.
#[derive(Args)]
#[command(
    arg_required_else_help = true,
    mut_arg("out", |out| out.required(true).help("The folder for the runs and the tables.")),
    mut_arg("resume", |resume| resume.hide(true))
)]
pub struct Sweep {
    /// A key, or `config`, with its values: KEY=a,b,c. With --random also KEY=LOW..HIGH and KEY=log:LOW..HIGH.
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<halflit::Axis>,
    /// Draw so many settings, rather than take every combination.
    #[arg(long, value_name = "N")]
    random: Option<usize>,
    /// Runs of each setting, with seeds from --seed up.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seeds: usize,
    /// For a job array: do only the Kth of every N runs.
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = share)]
    share: [usize; 2],
    /// Give each value of this varied key a column, in the Markdown and LaTeX tables.
    #[arg(long, value_name = "KEY")]
    columns: Option<String>,
    #[command(flatten)]
    train: Train,
}

fn share(text: &str) -> Result<[usize; 2], &'static str> {
    let numbers = text.split_once('/').and_then(|(own, all)| Some([own.parse().ok()?, all.parse().ok()?]));
    numbers.ok_or("expected two numbers, as in 1/4")
}

impl From<Sweep> for halflit::Sweep {
    fn from(Sweep { vary, random, seeds, share, columns, train }: Sweep) -> Self {
        Self {
            settings: train.settings(),
            axes: vary,
            random,
            seeds,
            share,
            columns,
            out: train.out.unwrap_or_default(),
        }
    }
}

#[derive(Args)]
pub struct Apply {
    /// A run folder, or its model.safetensors.
    pub model: PathBuf,
    /// A folder of images, one image, a table, or a built-in set.
    pub data: PathBuf,
    #[command(flatten)]
    abstention: Abstention,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Abstention {
    /// Leave the least confident answers blank, so that this share of the rest is right, such as 0.95.
    #[arg(long, value_name = "SHARE")]
    min_precision: Option<f64>,
}

#[derive(Args)]
pub struct Look {
    /// A folder of images, a table, or the folder of a run on them.
    data: PathBuf,
    /// A table of id,label. It may be given several times.
    #[arg(long, value_name = "FILE")]
    labels: Vec<PathBuf>,
    /// A pretrained encoder, by hub id, folder or SimCLR run, or `none`. By default one is chosen for photos and text.
    #[arg(long, value_name = "NAME")]
    encoder: Option<String>,
    /// Decides which part of a large pool is looked at.
    #[arg(long, value_name = "N")]
    seed: Option<i64>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Embed {
    /// A folder of images, or a table with text or image paths.
    data: PathBuf,
    /// A pretrained encoder, by hub id, folder or SimCLR run. By default one is chosen from the data.
    #[arg(long, value_name = "NAME")]
    encoder: Option<String>,
    /// Write to this file: a NumPy matrix if it ends in .npy, else CSV.
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Common {
    /// A table's label column, by name or by position from 1. A blank cell is unlabeled.
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// auto, cpu, wgpu, cuda or ndarray.
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// CPU threads. By default, one for each core.
    #[arg(long, value_name = "N")]
    threads: Option<i64>,
    /// Set any key of the config, as in --set train.batch=32.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
}

impl Common {
    pub fn settings(&self) -> Settings {
        let settings = self.assignments.iter().fold(Settings::default(), Settings::assign);
        let settings = given(settings, [("data.label", self.label.as_deref()), ("device", self.device.as_deref())]);
        given(settings, [("threads", self.threads)])
    }
}

impl Abstention {
    fn over(&self, settings: Settings) -> Settings {
        given(settings, [("answers.min_precision", self.min_precision)])
    }
}

impl Apply {
    pub fn settings(&self) -> Settings {
        self.abstention.over(self.common.settings())
    }
}

impl Look {
    /// The run folder, if the data was given as one.
    pub fn run(&self) -> Option<&Path> {
        halflit::is_run(&self.data).then_some(&self.data)
    }

    pub fn settings(&self) -> Settings {
        let settings = given(self.common.settings(), [("model.encoder", self.encoder.as_deref())]);
        let settings = with_labels(given(settings, [("seed", self.seed)]), &self.labels);
        match self.run() {
            Some(run) => settings.config(run.join("config.toml")),
            None => settings.path("data.source", &self.data),
        }
    }
}

impl Embed {
    pub fn settings(&self) -> Settings {
        given(self.common.settings().path("data.source", &self.data), [("model.encoder", self.encoder.as_deref())])
    }
}

impl Train {
    pub fn settings(&self) -> Settings {
        let settings = self.config.iter().fold(self.common.settings(), Settings::config);
        let paths = [
            ("data.source", &self.data),
            ("data.test", &self.test),
            ("data.val", &self.val),
            ("data.split", &self.split),
            ("out", &self.out),
        ];
        let settings = with_paths(settings, paths);
        let words = [
            ("method.name", &self.method),
            ("model.name", &self.model),
            ("model.encoder", &self.encoder),
            ("train.budget", &self.budget),
        ];
        let settings = given(settings, words.map(|(key, word)| (key, word.as_deref())));
        let settings = given(
            settings,
            [("data.labels_per_class", self.labels_per_class), ("train.steps", self.steps), ("seed", self.seed)],
        );
        given(self.abstention.over(with_labels(settings, &self.labels)), [("resume", self.resume.then_some(true))])
    }
}

pub fn with_paths<const N: usize>(settings: Settings, paths: [(&'static str, &Option<PathBuf>); N]) -> Settings {
    given(settings, paths.map(|(key, path)| (key, path.as_ref().map(|path| path.to_string_lossy().into_owned()))))
}

fn with_labels(settings: Settings, files: &[PathBuf]) -> Settings {
    let names = Vec::from_iter(files.iter().map(|file| file.to_string_lossy().into_owned()));
    given(settings, [("data.labels", Some(names).filter(|names| !names.is_empty()))])
}

fn given<T: Into<toml::Value>>(
    settings: Settings,
    flags: impl IntoIterator<Item = (&'static str, Option<T>)>,
) -> Settings {
    let flags = flags.into_iter().filter_map(|(key, value)| Some((key, value?)));
    flags.fold(settings, |settings, (key, value)| settings.set(key, value))
}
