//! The one typed config. Each key's comment is its entry in `docs/keys.md`.
//!
//! The defaults here are the FixMatch paper's. [`Settings`] lays a recipe for the kind of data over them.

mod added;
mod defaults;
mod keys;
mod layer;
mod method;
mod recipes;
mod reference;
mod schema;
mod settings;
mod tier;
mod values;

use std::path::PathBuf;

use halflit_data::{Decimal, ReadOptions, SplitOptions};
use halflit_methods::range::{BelowOne, Between, Count, NonNegative, Positive, Share};
use halflit_methods::{View, keys as section};
use halflit_models::Architecture;

pub use added::Added;
pub(crate) use keys::flatten;
pub use method::{
    CoTrainingConfig, GraphConfig, GraphTeacherConfig, Kernel, LogisticConfig, MethodConfig, S3vmConfig,
    SelfTrainingConfig, Solver, SvmKernel,
};
pub use recipes::{RECIPES, find as find_recipe};
pub use reference::reference;
pub use schema::json_schema;
pub use settings::Settings;
pub(crate) use settings::parse_value;
pub use values::{Baseline, Device, Encoder, ModelName, Names, Optimizer, Precision, Scale, Schedule, Separator, Time};

section! {
    @open
    /// Everything that decides a run.
    Config {
        /// Decides every random draw.
        seed: u64 = 0,
        /// Where to compute.
        device: Device = Device::Auto,
        /// The index of the GPU among the visible ones; by default the first or, with several ranks on a node, one per local rank.
        gpu: Option<Count<0>> = None,
        /// CPU threads; by default one for each core. They change no result.
        threads: Option<Count<1, 1024>> = None,
        /// The run folder; by default a new one under `runs/`.
        out: Option<PathBuf> = None,
        /// Continue the run in `out`.
        resume: bool = false,
        /// Whether the recipe for the kind of data lies under all other keys. Without it, the rest have their base values.
        tuned: bool = true,
        /// What to read, and how.
        data: DataConfig = DataConfig::default(),
        /// How to learn.
        #[schemars(skip)]
        method: MethodConfig = MethodConfig::default(),
        /// The network.
        model: ModelConfig = ModelConfig::default(),
        /// The views.
        augment: AugmentConfig = AugmentConfig::default(),
        /// The loop.
        train: TrainConfig = TrainConfig::default(),
        /// The weight update.
        optimizer: OptimizerConfig = OptimizerConfig::default(),
        /// The comparison with the labels alone.
        verdict: VerdictConfig = VerdictConfig::default(),
        /// Confidence and abstention.
        answers: AnswersConfig = AnswersConfig::default(),
        /// The parts that other crates have added.
        #[serde(flatten)]
        #[schemars(skip)]
        added: Added = Added::default(),
    }
}

section! {
    /// What to read.
    DataConfig {
        /// A folder, a file or a built-in set.
        source: Option<PathBuf> = None,
        /// Labeled data to report on; by default the source's own test part.
        test: Option<PathBuf> = None,
        /// Labeled data to choose settings by; by default the source's own.
        val: Option<PathBuf> = None,
        /// The share of each class's labels to hold out instead.
        val_share: BelowOne = BelowOne(0.0),
        /// Keep so many labels of each class, and hide the rest.
        labels_per_class: Option<Count<1>> = None,
        /// A long tail: the first class keeps so many times the labels of the last, and those between fall evenly in ratio. Below 1, the last keeps most.
        imbalance: Option<Positive> = None,
        /// Of the items whose labels are hidden, keep so many of the largest class; by default all.
        unlabeled_per_class: Option<Count<0>> = None,
        /// The long tail of those; by default `data.imbalance`.
        unlabeled_imbalance: Option<Positive> = None,
        /// An open set: hide every label of these classes, and leave them out of validation and test data.
        unknown_classes: Names = Names::default(),
        /// A run's `split.csv`, to follow in place of the keys from `data.val_share` to here.
        split: Option<PathBuf> = None,
        /// A table's label column, by name or by position from 1.
        label: Option<String> = None,
        /// Tables of `id,label`, laid over the data's own labels in turn.
        #[schemars(with = "Names")]
        labels: Vec<PathBuf> = Vec::new(),
        /// Whether the pool holds classes that have no label.
        foreign: bool = false,
        /// The text that marks an unlabeled row, besides a blank cell; `""` for none.
        unlabeled: Option<String> = None,
        /// Whether labels that differ only by case, spaces or a full stop are one class.
        merge_labels: bool = true,
        /// A table's id column; by default it is found.
        id: Option<String> = None,
        /// Columns of text, besides those that are found.
        text: Names = Names::default(),
        /// Columns of categories, likewise.
        categories: Names = Names::default(),
        /// Columns to leave out.
        ignore: Names = Names::default(),
        /// Whether a table has a header; by default it is found.
        header: Option<bool> = None,
        /// A table's decimal mark, `.` or `,`; by default it is found.
        #[schemars(with = "Option<String>")]
        decimal: Option<Decimal> = None,
        /// The sheet of a workbook that has several.
        sheet: Option<String> = None,
        /// The character between a table's cells, or `tab`; by default it is found.
        separator: Option<Separator> = None,
        /// A table's text encoding, such as `windows-1252`; by default UTF-8.
        encoding: Option<String> = None,
        /// Columns or channels go to mean 0 and deviation 1; `none` leaves columns alone and takes pixels to 0–1.
        scale: Scale = Scale::Standard,
        /// The side that pictures are resized to, without an encoder; by default their own, up to 64. On a table, each row is a grey picture of this side.
        image_size: Option<Count<4, 1024>> = None,
    }
}

impl DataConfig {
    /// Whether these keys divide the labels, rather than take them as they come.
    pub(crate) fn makes_split(&self) -> bool {
        self.hides_labels() || self.val_share.0 > 0.0
    }

    fn hides_labels(&self) -> bool {
        let is_cut = self.labels_per_class.is_some() || self.imbalance.is_some();
        is_cut || self.split.is_some() || !self.unknown_classes.0.is_empty()
    }

    pub(crate) fn split_options(&self, seed: u64) -> SplitOptions {
        SplitOptions {
            saved: self.split.clone(),
            labels_per_class: self.labels_per_class.map(|count| count.0),
            imbalance: self.imbalance.map(|ratio| ratio.0),
            unlabeled_per_class: self.unlabeled_per_class.map(|count| count.0),
            unlabeled_imbalance: self.unlabeled_imbalance.map(|ratio| ratio.0),
            unknown_classes: self.unknown_classes.0.clone(),
            val_share: self.val_share.0,
            seed,
            takes_any_labels: false,
        }
    }

    fn read_options(&self) -> ReadOptions {
        ReadOptions {
            label: self.label.clone(),
            label_files: self.labels.clone(),
            may_lack_labels: !self.labels.is_empty(),
            unlabeled: self.unlabeled.clone(),
            keeps_spellings: !self.merge_labels,
            hides_labels: self.hides_labels(),
            id: self.id.clone(),
            text: self.text.0.clone(),
            categories: self.categories.0.clone(),
            ignore: self.ignore.0.clone(),
            header: self.header,
            decimal: self.decimal,
            sheet: self.sheet.clone(),
            separator: self.separator.map(|separator| separator.0),
            encoding: self.encoding.clone(),
            image_size: self.image_size.map(|side| side.0),
            ..ReadOptions::default()
        }
    }
}

section! {
    /// The network.
    ModelConfig {
        /// The architecture: `linear`, `mlp`, `mlp-WIDTH`, `cnn`, `cnn-WIDTH`, `resnet9`, `resnet9-WIDTH` or `wrn-DEPTH-WIDENING`.
        name: ModelName = ModelName::BuiltIn(Architecture::WideResNet { depth: 28, widening: 2 }),
        /// A pretrained encoder: an id on the hub, a folder, a run of `simclr`, `none`, or `auto` for one that suits the data.
        #[schemars(with = "String")]
        encoder: Encoder = Encoder::Auto,
        /// How many of its last blocks learn too.
        finetune: Count<0> = Count(0),
        /// A batch's share in batch norm's running statistics.
        norm_momentum: Share = Share(0.001),
    }
}

section! {
    /// The views.
    AugmentConfig {
        /// The view of the labeled items.
        labeled_view: View = View::Weak,
        /// Images: the furthest that a crop moves, as a share of the side.
        shift: BelowOne = BelowOne(0.125),
        /// Images: whether a mirror image keeps its class. A built-in set given as `DATA` sets it to suit itself.
        mirror: bool = false,
        /// Images: the least share of the area that a strong view is cut from.
        zoom: Share = Share(1.0),
        /// Images: RandAugment operations in a strong view.
        operations: Count<0, 16> = Count(2),
        /// Images: the largest side of the Cutout square, as a share of the side.
        cutout: Share = Share(0.5),
        /// Tables: noise in a weak view, in standard deviations of each feature.
        weak_noise: NonNegative = NonNegative(0.05),
        /// Tables: noise in a strong view.
        strong_noise: NonNegative = NonNegative(0.2),
        /// Tables: the chance that a strong view takes a feature from another row.
        corruption: Share = Share(0.0),
        /// Text, when fine-tuning: the chance that a strong view drops a token.
        token_dropout: Share = Share(0.15),
        /// Augmentations that another crate has added, to apply after these.
        extra: Names = Names::default(),
    }
}

section! {
    /// The loop. Its length is `steps` or `budget`, never both.
    TrainConfig {
        /// The length by count.
        steps: Option<Count<1>> = None,
        /// The length by the clock, from start to finish, such as `90s` or `5m`.
        budget: Option<Time> = None,
        /// Written by a budget run, so that it repeats by count: from which step on it aimed at how many steps.
        plan: Vec<[u64; 2]> = Vec::new(),
        /// Labeled rows in a step, on each rank.
        batch: Count<1, 16_384> = Count(64),
        /// Written by a run on [several ranks](ranks.md): how many.
        ranks: Option<Count<1>> = None,
        /// Pool rows for each labeled row.
        unlabeled_ratio: Count<1, 64> = Count(7),
        /// Whether each class counts the same, however few its labels; by default where the labels are uneven.
        balance: Option<bool> = None,
        /// The share that the moving average of the weights keeps at each step.
        ema_decay: BelowOne = BelowOne(0.999),
        /// Whether that share starts low, so that the average covers the last tenth of the steps.
        ema_warmup: bool = false,
        /// At the end, measure batch norm's statistics afresh for the averaged weights, on so many items.
        recalibrate: Count<0> = Count(0),
        /// The arithmetic of convolutions. A CPU has only `f32`.
        precision: Precision = Precision::Auto,
        /// Whether a GPU records one step and replays it, where the method allows. It changes only the speed.
        replay: bool = true,
        /// The time between checkpoints.
        checkpoint_every: Time = Time(std::time::Duration::from_secs(60)),
        /// How often the validation data is scored, the end included.
        validations: Count<1, 10_000> = Count(4),
    }
}

impl TrainConfig {
    pub(crate) fn ranks(&self) -> usize {
        self.ranks.map_or(1, |count| count.0)
    }

    /// Pool rows in a step, on each rank.
    pub fn pool_batch(&self) -> usize {
        self.batch.0 * self.unlabeled_ratio.0
    }
}

section! {
    /// The weight update.
    OptimizerConfig {
        /// Nesterov SGD, or Muon for convolutions and hidden layers with SGD for the rest.
        name: Optimizer = Optimizer::Sgd,
        /// SGD's highest learning rate.
        rate: Positive = Positive(0.03),
        /// Muon's largest step, as a share of the weight's norm, which stays fixed.
        muon_rate: Positive = Positive(0.02),
        /// Nesterov momentum.
        momentum: BelowOne = BelowOne(0.9),
        /// SGD's decay of weights, but not of biases and norms.
        weight_decay: NonNegative = NonNegative(5e-4),
        /// How the rates fall: as FixMatch's cos(7π·progress/16), or in a line to zero.
        schedule: Schedule = Schedule::Cosine,
        /// The share of training over which the rates first rise.
        warmup: Share = Share(0.0),
    }
}

section! {
    /// The comparison with the labels alone.
    VerdictConfig {
        /// Whether to train a labels-only model too.
        enabled: bool = true,
        /// Whether to save that one where held-out labels favour it.
        fallback: bool = true,
        /// Which labels-only model, for a method without a network; by default the best in cross-validation.
        baseline: Option<Baseline> = None,
        /// As `train.plan`, for the labels-only network.
        plan: Vec<[u64; 2]> = Vec::new(),
    }
}

section! {
    /// Confidence and abstention.
    AnswersConfig {
        /// Whether held-out labels set the temperature; by default unless the method is scikit-learn's.
        calibrate: Option<bool> = None,
        /// Leave blank the least confident answers, so that this share of the rest is right.
        min_precision: Option<Between> = None,
    }
}
