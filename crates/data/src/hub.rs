//! A model's files, from a folder or from the Hugging Face hub. The cache is the one that Python's clients use.

use std::env::var;
use std::fs;
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::download::Wanted;
use crate::error::invalid;
use crate::transfer::{Client, PATIENCE, header};
use crate::{Error, Result};

/// Every model has it.
const CONFIG: &str = "config.json";

/// Where models come from, and where they are kept.
#[derive(Clone, Debug)]
pub struct Hub {
    /// The server, or `None` to use only the cache.
    pub endpoint: Option<String>,
    /// The cache.
    pub cache: PathBuf,
    /// For private and gated models.
    pub token: Option<String>,
    /// How long the server may stay silent.
    pub patience: Duration,
}

/// One version of one model.
pub struct Repository {
    folder: PathBuf,
    cached: Option<Cached>,
}

/// A model of the hub's.
struct Cached {
    hub: Hub,
    name: String,
    /// Its folder in the cache.
    root: PathBuf,
    commit: String,
}

impl Hub {
    /// As the `HF_` variables say.
    pub fn of_user() -> Self {
        let set = |name: &str| var(name).ok().filter(|value| !value.trim().is_empty());
        let is_on = |name| set(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()));
        let user = dirs::home_dir().unwrap_or_default();
        let path = |name| {
            set(name).map(|path| Path::new(&path).strip_prefix("~").map_or((&path).into(), |rest| user.join(rest)))
        };
        let home = path("HF_HOME").unwrap_or(path("XDG_CACHE_HOME").unwrap_or(user.join(".cache")).join("huggingface"));
        let token =
            set("HF_TOKEN").or_else(|| fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok());
        let seconds = set("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<NonZeroU32>().ok());
        let is_offline = is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE");
        Self {
            endpoint: (!is_offline).then(|| set("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into())),
            cache: path("HF_HUB_CACHE").unwrap_or(home.join("hub")),
            token: token
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            patience: seconds.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.get().into())),
        }
    }

    /// Takes a folder, or an id such as `owner/model`. A model that is in the cache stays at the version that is there.
    pub fn open(&self, name: &str) -> Result<Repository> {
        if Path::new(name).is_dir() {
            return Ok(Repository { folder: name.into(), cached: None });
        }
        if name.split('/').count() > 2 || !name.split('/').all(is_plain) {
            invalid!("the encoder {name} is neither a folder nor an id on the hub, such as owner/model.");
        }
        let root = self.cache.join(format!("models--{}", name.replace('/', "--")));
        let cached = fs::read_to_string(root.join("refs/main")).ok().map(|commit| commit.trim().to_owned());
        let commit = match (cached.filter(|commit| is_plain(commit)), self.address(name, "main", CONFIG)) {
            (Some(commit), _) => commit,
            (None, Some(address)) => self.latest(&address, &root).map_err(failed(name))?,
            (None, None) => {
                return Err(failed(name)(io::Error::other("it is not in the cache, and HF_HUB_OFFLINE is set")));
            }
        };
        let folder = root.join("snapshots").join(&commit);
        Ok(Repository { folder, cached: Some(Cached { hub: self.clone(), name: name.into(), root, commit }) })
    }

    fn address(&self, model: &str, revision: &str, file: &str) -> Option<String> {
        Some(format!("{}/{model}/resolve/{revision}/{file}", self.endpoint.as_ref()?.trim_end_matches('/')))
    }

    /// Asks for the newest commit, and notes it in the cache.
    fn latest(&self, address: &str, root: &Path) -> io::Result<String> {
        let trail = self.client().head(address).map_err(or_no_such_model)?;
        if trail.last().status() == 404 {
            return Err(or_no_such_model(io::ErrorKind::NotFound.into()));
        }
        let commit = trail.header("x-repo-commit").filter(|commit| is_plain(commit));
        let commit = commit.ok_or_else(|| io::Error::new(io::ErrorKind::Unsupported, "the server is no hub"))?;
        let note = root.join(format!("main.{}", std::process::id()));
        fs::create_dir_all(root.join("refs"))?;
        fs::write(&note, commit).and_then(|()| fs::rename(note, root.join("refs/main")))?;
        Ok(commit.into())
    }

    fn client(&self) -> Client<'_> {
        Client { patience: self.patience, token: self.token.as_deref() }
    }
}

impl Repository {
    /// The path of a file, which is fetched if need be; `None` if the model has no such file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if !name.split('/').all(is_plain) {
            invalid!("the encoder names the file {name:?}, which is not one of its own. Choose another --encoder.");
        }
        let path = self.folder.join(name);
        if let Some(cached) = self.cached.as_ref().filter(|_| !path.is_file()) {
            cached.fetch(name, &path).map_err(failed(&format!("{}'s {name}", cached.name)))?;
        }
        Ok(path.is_file().then_some(path))
    }
}

impl Cached {
    fn fetch(&self, name: &str, path: &Path) -> io::Result<()> {
        let absence = self.root.join(".no_exist").join(&self.commit).join(name);
        if absence.exists() {
            return Ok(());
        }
        let Some(address) = self.hub.address(&self.name, &self.commit, name) else {
            tracing::warn!("{} is taken to have no {name}, since the cache lacks it and the hub is off", self.name);
            return Ok(());
        };
        let trail = self.hub.client().head(&address).map_err(or_no_such_model)?;
        if trail.last().status() == 404 {
            return match trail.header("x-error-code") {
                None | Some("EntryNotFound") => {
                    fs::create_dir_all(absence.with_file_name("")).and_then(|()| fs::write(absence, ""))
                }
                Some(_) => Err(or_no_such_model(io::ErrorKind::NotFound.into())),
            };
        }
        // Only the hub's own reply has a large file's SHA-256: the store that it redirects to tags files otherwise.
        let own_tag = || header(trail.last(), "etag").filter(|_| trail.last().status() == 200);
        let tag = trail.header("x-linked-etag").or_else(own_tag).map(|tag| tag.trim_matches('"'));
        let wanted =
            Wanted { address: &trail.address, sha256: tag.filter(|tag| tag.len() == 64), most_bytes: u64::MAX };
        let partial = self.root.join("blobs").join(format!("{}-{}.incomplete", self.commit, name.replace('/', "-")));
        wanted.save(self.hub.client(), &partial, path).map_err(or_no_such_model)
    }
}

/// Safe as one part of a path.
fn is_plain(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// The hub does not tell a private model from one that does not exist.
fn or_no_such_model(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            io::Error::other("the hub has no such model, or it needs HF_TOKEN")
        }
        _ => error,
    }
}

fn failed(what: &str) -> impl Fn(io::Error) -> Error {
    move |reason| {
        Error::Download(format!(
            "cannot fetch the encoder {what}: {reason}. Try again, give a folder with the model's files as --encoder, or \
             do without one: --encoder none."
        ))
    }
}
