//! Tells what kind of data a name or path stands for, and reads it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::invalid;
use crate::packed::Packed;
use crate::{Builtin, Dataset, Error, Items, ReadOptions, Result, Schema, folder, spelling, table};

/// One of the parts that a set may come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// To learn from.
    Train,
    /// To choose settings by.
    Val,
    /// To report on.
    Test,
}

impl Part {
    fn folder_names(self) -> &'static [&'static str] {
        match self {
            Self::Train => &["train", "Train", "training"],
            Self::Val => &["val", "Val", "valid", "validation"],
            Self::Test => &["test", "Test", "testing"],
        }
    }

    fn folder_in(self, root: &Path) -> Option<PathBuf> {
        self.folder_names().iter().map(|name| root.join(name)).find(|folder| folder.is_dir())
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.folder_names()[0])
    }
}

/// What the items of some data are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Image files.
    Photos,
    /// The small pictures of a research set.
    Thumbnails,
    /// Numbers and categories.
    Table,
    /// Text, perhaps beside other columns.
    Text {
        /// Whether much of it has letters that English lacks.
        multilingual: bool,
    },
}

/// A data set that code makes.
pub trait Provider: fmt::Debug + Send + Sync {
    /// What its items are.
    fn form(&self, options: &ReadOptions) -> Result<Form>;

    /// Whether it has this part. One without any is read whole, as each.
    fn has(&self, part: Part) -> bool {
        part != Part::Val
    }

    /// The same items each time.
    fn read(&self, part: Part, options: &ReadOptions) -> Result<Dataset>;
}

/// Data that has been found but not read.
#[derive(Debug)]
pub struct Source {
    path: PathBuf,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Builtin(Builtin),
    Table,
    Image,
    ClassFolders,
    /// Class folders under `train/`, `val/` and `test/`.
    PartFolders,
    Packed(Packed),
    Provided(Arc<dyn Provider>),
}

impl Source {
    /// As [`Self::open`], and also takes the name of one of the options' providers.
    pub fn find(path: &Path, options: &ReadOptions) -> Result<Self> {
        match options.providers.iter().find(|(name, _)| path.as_os_str() == name.as_str()) {
            Some((_, provider)) => Ok(Self { path: path.to_owned(), kind: Kind::Provided(provider.clone()) }),
            None => Self::open(path),
        }
    }

    /// Takes a built-in set's bare name, or a path.
    pub fn open(path: &Path) -> Result<Self> {
        let found = |kind| Ok(Self { path: path.to_owned(), kind });
        if let Some(builtin) = path.to_str().and_then(Builtin::named) {
            return found(Kind::Builtin(builtin));
        }
        if !path.try_exists().map_err(Error::reading(path))? {
            let names = Builtin::ALL.map(Builtin::name).join(", ");
            invalid!("{} does not exist. Give a table, a folder of images, or one of: {names}.", path.display());
        }
        if !path.is_dir() {
            found(if folder::is_image(path) { Kind::Image } else { Kind::Table })
        } else if let Some((path, set)) = Packed::find(path) {
            Ok(Self { path, kind: Kind::Packed(set) })
        } else if Part::Train.folder_in(path).is_some_and(|train| !holds_one_class(path, &train)) {
            found(Kind::PartFolders)
        } else {
            found(Kind::ClassFolders)
        }
    }

    /// What the items are. Of a table, this reads the first rows.
    pub fn form(&self, options: &ReadOptions) -> Result<Form> {
        Ok(match self.kind {
            Kind::Table => table::form(&table::Sheet::open(&self.path, options)?, options)?,
            Kind::Builtin(Builtin::Moons | Builtin::ClassicMoons | Builtin::Digits) => Form::Table,
            Kind::Builtin(_) | Kind::Packed(_) => Form::Thumbnails,
            Kind::Provided(ref provider) => provider.form(options)?,
            Kind::Image | Kind::ClassFolders | Kind::PartFolders => Form::Photos,
        })
    }

    /// Whether the source comes in parts, and this is one of them.
    pub fn has(&self, part: Part) -> bool {
        match self.kind {
            Kind::Table | Kind::Image | Kind::ClassFolders => false,
            Kind::Builtin(_) => part != Part::Val,
            Kind::PartFolders => part.folder_in(&self.path).is_some(),
            Kind::Packed(set) => set.has(&self.path, part),
            Kind::Provided(ref provider) => provider.has(part),
        }
    }

    /// Reads every image of a folder, whatever part it is in; of a published set, the test part.
    pub fn read_to_predict(&self, options: &ReadOptions) -> Result<Dataset> {
        match self.kind {
            Kind::PartFolders => Self { path: self.path.clone(), kind: Kind::ClassFolders }.read(Part::Test, options),
            _ => self.read(Part::Test, options),
        }
    }

    /// Reads one part or, if the source has no parts, all of it.
    pub fn read(&self, part: Part, options: &ReadOptions) -> Result<Dataset> {
        let (path, shown) = (&self.path, self.path.display());
        if !self.has(part) && [Part::Train, Part::Val, Part::Test].into_iter().any(|other| self.has(other)) {
            invalid!("{shown} has no {part} part. Name the file or folder to use.");
        }
        if let (Some(like), false) = (&options.like, matches!(self.kind, Kind::Table)) {
            match (like, self.form(options)?) {
                (Schema::Images(_), Form::Table) => {
                    invalid!("{shown} is not an image, but the model takes images. Give a folder of them.")
                }
                (Schema::Table(_), Form::Photos | Form::Thumbnails) => {
                    invalid!("{shown} is not a table, but the model takes one. Give a CSV file.")
                }
                _ => {}
            }
        }
        let is_training = options.like.is_none() && !options.needs_no_labels;
        let mut dataset = match self.kind {
            Kind::Builtin(builtin) => builtin.read(part, options)?,
            Kind::Table => table::read(path, options)?,
            Kind::Image => folder::read(path.parent().unwrap_or(path), path, None)?,
            Kind::ClassFolders if is_training && holds_a_part(path) => invalid!(
                "{shown} has a test or validation folder beside its classes. Move the classes and unlabeled/ into train/."
            ),
            Kind::ClassFolders => folder::read(path, path, None)?,
            Kind::PartFolders => {
                let pool = folder::pool_in(path).filter(|_| part == Part::Train);
                folder::read(path, &part.folder_in(path).unwrap_or_default(), pool.as_deref())?
            }
            Kind::Packed(set) => set.read(path, part)?,
            Kind::Provided(ref provider) => provider.read(part, options)?,
        };
        for file in options.label_files.iter().filter(|_| options.like.is_none()) {
            table::add_labels(&mut dataset, file, options)?;
        }
        match (&dataset.items, &options.like) {
            (Items::Table(table), Some(Schema::Table(like)))
                if table.columns.features.len() != like.features.len() || table.columns.kinds != like.kinds =>
            {
                invalid!(
                    "{shown} does not have the model's {} columns. Give data like the training data.",
                    like.features.len()
                )
            }
            _ => shape_images(&mut dataset, options)?,
        }
        if is_training && !options.keeps_spellings {
            spelling::merge(&mut dataset.labels);
        }
        Ok(dataset)
    }
}

/// Chooses the pictures' shape, and where they are kept.
fn shape_images(dataset: &mut Dataset, options: &ReadOptions) -> Result<()> {
    let Items::Images(images) = &mut dataset.items else { return Ok(()) };
    if let Some(Schema::Images(like)) = options.like {
        images.shape = like;
    } else {
        images.shape.side = options.image_size.unwrap_or(images.shape.side);
        images.shape = options.encoder_shape.unwrap_or(images.shape);
        images.shape.bits = images.bits_used();
    }
    if options.single_pass {
        return Ok(());
    }
    if images.count().saturating_mul(images.shape.bytes()) <= options.image_memory.unwrap_or(ReadOptions::IMAGE_MEMORY)
    {
        images.hold();
        dataset.drop_unreadable()?;
        if let (Items::Images(images), None, None) = (&mut dataset.items, &options.like, options.encoder_shape) {
            images.grey_if_colourless();
        }
        return Ok(());
    }
    tracing::info!("the {} images are too many for memory, and are read as they are needed", images.count());
    images.stream();
    dataset.drop_unreadable()
}

/// Whether a `test/` or `val/` folder repeats the classes beside it, and so is no class itself.
fn holds_a_part(root: &Path) -> bool {
    let parts = [Part::Val, Part::Test].into_iter().filter_map(|part| part.folder_in(root));
    parts.flat_map(|part| part.read_dir()).flatten().flatten().any(|entry| root.join(entry.file_name()).is_dir())
}

/// Tells the class "train", beside "bus" and "car", from the training part: it has no class folders.
fn holds_one_class(root: &Path, train: &Path) -> bool {
    let subfolders = |folder: &Path| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.') && entry.path().is_dir()).count()
    };
    subfolders(train) == 0
        && subfolders(root)
            > [Part::Train, Part::Val, Part::Test].iter().filter_map(|part| part.folder_in(root)).count()
}
