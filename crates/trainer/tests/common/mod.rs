//! Helpers for tests that train.

use std::path::{Path, PathBuf};

use halflit::{Settings, Summary};

/// A file of scikit-learn's moons.
pub fn moons(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/moons").join(name)
}

/// A finished run in a folder of its own.
pub struct Run {
    pub folder: tempfile::TempDir,
    pub summary: Summary,
}

impl Run {
    /// On the CPU, whatever else the machine has.
    pub fn new(settings: Settings) -> Self {
        Self::on("cpu", settings)
    }

    pub fn on(device: &str, settings: Settings) -> Self {
        let settings = settings.set("device", device);
        let folder = tempfile::tempdir().unwrap();
        let summary = halflit::train(&settings.path("out", &folder).resolve().unwrap(), &mut ()).unwrap();
        Self { folder, summary }
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.folder.path().join(name)).unwrap()
    }
}
