//! A folder with one subfolder of images for each class.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::invalid;
use crate::{Dataset, Error, Images, Items, Result};

/// The subfolder that holds the pool, in either spelling.
const POOL: [&str; 2] = ["unlabeled", "unlabelled"];
/// Pictures that `image` does not know or was built without. They are reported, not passed over.
const OTHER_PICTURES: [&str; 5] = ["heic", "heif", "jfif", "jxl", "dcm"];

/// Lists the images under `folder`, with ids relative to `root`. `folder` may also be one image.
/// `pool` is a further folder of unlabeled images.
pub fn read(root: &Path, folder: &Path, pool: Option<&Path>) -> Result<Dataset> {
    let (mut files, class_folders) = list(folder)?;
    if let Some(pool) = pool {
        files.extend(list(pool)?.0.into_iter().map(|file| ImageFile { class: None, ..file }));
    }
    if files.is_empty() {
        invalid!(
            "{} holds no images. Give a folder with a subfolder of images for each class, or a table in one file.",
            folder.display()
        );
    }
    let ids = files.iter().map(|file| relative_id(root, &file.path)).collect();
    let (paths, labels): (_, Vec<_>) = files.into_iter().map(|file| (file.path, file.class)).unzip();
    let filled: HashSet<_> = labels.iter().flatten().collect();
    let empty_classes = class_folders.into_iter().filter(|class| !filled.contains(class)).collect();
    Ok(Dataset { items: Items::Images(Images::of_files(paths)), ids, labels, empty_classes })
}

/// The subfolder of `root` that holds a pool, if there is one.
pub fn pool_in(root: &Path) -> Option<PathBuf> {
    root.read_dir()
        .ok()?
        .flatten()
        .find(|entry| is_pool(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
}

fn is_pool(name: &str) -> bool {
    POOL.iter().any(|pool| name.eq_ignore_ascii_case(pool))
}

/// Whether a file's name says that it is a picture.
pub fn is_image(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        image::ImageFormat::from_extension(extension).is_some()
            || OTHER_PICTURES.iter().any(|other| extension.eq_ignore_ascii_case(other))
    })
}

struct ImageFile {
    path: PathBuf,
    class: Option<String>,
}

/// Returns the images, sorted by path, and the class folders' names.
fn list(folder: &Path) -> Result<(Vec<ImageFile>, Vec<String>)> {
    let hidden = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() > 0 && (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir")
    };
    let (mut files, mut classes, mut class) = (Vec::new(), Vec::new(), None);
    let mut with_other_files = HashSet::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    for entry in walk.into_iter().filter_entry(|entry| !hidden(entry)) {
        let entry = match entry {
            Ok(entry) => entry,
            // Such as a link to nothing.
            Err(error) if error.depth() > 0 && error.path().is_some_and(|path| !path.is_dir()) => {
                tracing::warn!("skipped a file: {error}");
                continue;
            }
            Err(error) => {
                return Err(Error::Read { path: error.path().unwrap_or(folder).to_owned(), source: error.into() });
            }
        };
        if entry.depth() == 1 {
            let name = entry.file_name().to_string_lossy();
            let is_class = entry.file_type().is_dir() && !is_pool(&name);
            class = is_class.then(|| name.into_owned());
            classes.extend(class.clone());
        }
        if entry.file_type().is_file() && is_image(entry.path()) {
            files.push(ImageFile { path: entry.into_path(), class: class.clone() });
        } else if entry.file_type().is_file() {
            with_other_files.extend(class.clone());
        }
    }
    // A folder of other things, such as runs, is no class. An empty one is a class without labels.
    let with_images: HashSet<_> = files.iter().filter_map(|file| file.class.as_ref()).collect();
    for class in classes.extract_if(.., |class| with_other_files.contains(class) && !with_images.contains(class)) {
        tracing::warn!("skipped the folder {class:?}, which holds no images");
    }
    Ok((files, classes))
}

fn relative_id(root: &Path, path: &Path) -> String {
    let parts: Vec<_> = path.strip_prefix(root).unwrap_or(path).iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}
