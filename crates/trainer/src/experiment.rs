//! A run's data: read, split, encoded and scaled.

use std::collections::BTreeMap;
use std::path::Path;

use burn::tensor::Device;
use halflit_data::{Dataset, Labeled, Part, ReadOptions, Schema, Source, Split, SplitOptions, hex};
use sha2::{Digest, Sha256};

use crate::answering::Answering;
use crate::embedding::{self, Embeddings};
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::model::Body;
use crate::originals::Originals;
use crate::predictions::{as_text, to_csv};
use crate::preprocess::Preprocess;
use crate::{Audit, Config, Model, Result, describe};

/// What a method may learn from. Test labels are not here, and hidden ones cannot be read.
pub struct Training {
    pub inputs: Inputs,
    pub ids: Vec<String>,
    pub split: Split,
    pub preprocess: Preprocess,
    pub originals: Originals,
    val: Option<HeldOut>,
}

/// Labeled data that is only scored.
pub struct HeldOut {
    pub inputs: Inputs,
    pub labeled: Vec<Labeled>,
}

pub struct Experiment {
    pub training: Training,
    pub test: Option<HeldOut>,
    /// A hash of each part.
    pub fingerprints: BTreeMap<String, String>,
    pub audit: Audit,
}

/// What the data is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Train,
    /// To train without an audit, and perhaps without unlabeled items.
    Fit,
    Audit,
    /// Before any run, when a table may have no label column.
    SuggestFirst,
    /// After one, and so as that read it.
    SuggestMore,
}

impl Experiment {
    /// All data is found before any is read, and read before any is encoded, so that a mistake shows soon.
    pub fn load(config: &Config, device: &Device, usage: Use) -> Result<Self> {
        let (data, is_checked) = (&config.data, matches!(usage, Use::Train | Use::Audit));
        let trains = matches!(usage, Use::Train | Use::Fit);
        let Some(path) = &data.source else { invalid!("no data is given. Set data.source.") };
        let open = |path: &Path| Source::find(path, &config.read_options());
        let source = open(path)?;
        let find = |named: Option<&Path>, part| {
            named.or(source.has(part).then_some(path.as_path())).filter(|_| is_checked || trains).map(open).transpose()
        };
        let test = find(data.test.as_deref(), Part::Test)?;
        let val = find(data.val.as_deref(), Part::Val)?.filter(|_| data.val_share.0 == 0.0);

        let (encoder, mut options) = embedding::open(config, device)?;
        options.may_lack_labels |= usage == Use::SuggestFirst && data.labels_per_class.is_none();
        let mut dataset = source.read(Part::Train, &options)?;
        embedding::check_fit(&dataset.items, encoder.as_deref())?;
        let splitting = &SplitOptions { takes_any_labels: !trains, ..data.split_options(config.seed) };
        let (mut split, items) = (Split::new(&dataset, splitting)?, dataset.ids.len());
        describe::data(&dataset, &split);
        if split.unlabeled.is_empty() && config.method.needs_pool() && usage == Use::Train {
            invalid!(
                "there is no unlabeled data for {} to learn from. Add rows with a blank label or images in an unlabeled/ \
                 folder, hide labels with --labels-per-class, or use --method labels-only.",
                config.method.name()
            );
        }

        let mut fingerprints = BTreeMap::from([(Part::Train.to_string(), dataset.fingerprint())]);
        fingerprints.extend(encoder.as_ref().map(|encoder| ("encoder's".into(), encoder.header.identity.clone())));
        // A table's schema knows its label column; a list of images has to be told again.
        let label = options.label.clone().filter(|_| matches!(dataset.schema(), Schema::Images(_)));
        let options = ReadOptions { like: Some(dataset.schema()), label, ..options };
        let mut read =
            |source: Option<Source>, named: Option<&Path>, part: Part| -> Result<Option<(Dataset, String)>> {
                let Some(source) = source else { return Ok(None) };
                let (mut dataset, name) = (source.read(part, &options)?, format!("the {part} data"));
                dataset.forget_classes(&split.unknown);
                // A folder's own `test/` may hold images to predict, with no classes.
                if named.is_none() && dataset.labels.iter().all(Option::is_none) {
                    tracing::warn!("the {part} part has no labels, and is left out");
                    return Ok(None);
                }
                dataset.labeled_as(&split.classes, &name)?;
                fingerprints.insert(part.to_string(), dataset.fingerprint());
                Ok(Some((dataset, name)))
            };
        let (val, test) = (read(val, data.val.as_deref(), Part::Val)?, read(test, data.test.as_deref(), Part::Test)?);

        let embeddings =
            if config.model.finetune.0 == 0 { Embeddings::of(&mut dataset, encoder.as_deref())? } else { None };
        if dataset.ids.len() < items {
            split = Split::new(&dataset, splitting)?;
        }
        let preprocess = Preprocess::fit(&dataset, embeddings.as_ref(), encoder, config)?;
        // Embedding drops the pictures that cannot be read, which moves the rows.
        let embed = |part: Option<(Dataset, String)>| {
            part.map(|(mut dataset, name)| preprocess.embed(&mut dataset).map(|found| (dataset, found, name)))
                .transpose()
        };
        let (val, test) = (embed(val)?, embed(test)?);
        let parts = [(Part::Val, &val), (Part::Test, &test)].into_iter();
        let parts = Vec::from_iter(parts.filter_map(|(part, read)| Some((part, &read.as_ref()?.0))));
        let audit = is_checked.then(|| Audit::of_items(&dataset, &split, &parts, options.single_pass, usage));
        let hold_out = |part: Option<(Dataset, _, String)>| {
            part.map(|(dataset, found, name)| HeldOut::new(dataset, found, &name, &preprocess, &split.classes))
                .transpose()
        };
        let (val, test, originals) =
            (hold_out(val)?, hold_out(test)?, Originals::of(&dataset.items, !trains && !is_checked));
        let inputs = preprocess.apply(dataset.ids.len(), dataset.items, embeddings)?;
        let training = Training { inputs, ids: dataset.ids, split, preprocess, originals, val };
        let audit = audit.map(|audit| audit.finished(&training, usage)).unwrap_or_default();
        fingerprints
            .extend(data.split.as_ref().map(|_| ("split's".into(), hex(&Sha256::digest(training.split_csv())))));
        Ok(Self { training, test, fingerprints, audit })
    }
}

impl HeldOut {
    /// `name` says in errors which data this is.
    pub fn new(
        dataset: Dataset,
        embeddings: Option<Embeddings>,
        name: &str,
        preprocess: &Preprocess,
        classes: &[String],
    ) -> Result<Self> {
        let labeled = dataset.labeled_as(classes, name)?;
        Ok(Self { inputs: preprocess.apply(dataset.ids.len(), dataset.items, embeddings)?, labeled })
    }
}

impl Training {
    /// The model that was learnt from this data.
    pub fn model(&self, body: Body, answering: Answering) -> Model {
        let (classes, unknown) = (self.split.classes.clone(), self.split.unknown.clone());
        Model { classes, unknown, preprocess: self.preprocess.clone(), body, answering }
    }

    /// The columns `id,part`.
    pub fn split_csv(&self) -> Vec<u8> {
        to_csv(&["id", "part"], self.split.roles().into_iter().map(|(row, role)| (as_text(&self.ids[row]), role)))
    }

    /// The validation items, whether they came apart or were held out.
    pub fn val(&self) -> Option<(&Inputs, &[Labeled])> {
        match &self.val {
            Some(val) => Some((&val.inputs, &val.labeled)),
            None => (!self.split.val.is_empty()).then_some((&self.inputs, &self.split.val)),
        }
    }
}
