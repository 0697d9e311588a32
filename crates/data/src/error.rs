use std::path::{Path, PathBuf};

/// Why data could not be had. Each message names the cause and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder could not be read.
    #[error("cannot read {}: {source}. Check the path and its permissions.", path.display())]
    Read {
        /// What was being read.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// The data is not what it has to be.
    #[error("{0}")]
    Invalid(String),
    /// A built-in set or an encoder could not be fetched.
    #[error("{0}")]
    Download(String),
}

/// The result of reading data.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Read { path: path.to_owned(), source }
    }
}

/// Returns early with an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}
pub(crate) use invalid;

/// Lists the first few names.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    first_of(names, 8)
}

/// Lists at most so many.
pub fn first_of(names: &[impl AsRef<str>], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(|name| format!("{:?}", name.as_ref())).collect();
    match names.len().saturating_sub(most) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
