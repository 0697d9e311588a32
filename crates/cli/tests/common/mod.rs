//! Helpers for tests that run the commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// A file or folder of the tests' data.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(name)
}

/// A scratch folder to work in, with the moons files in it.
pub struct Desk(tempfile::TempDir);

impl Desk {
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    /// With the tests' tiny encoders standing in for the default ones, and no network.
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for name in ["clean.csv", "clean-truth.csv", "clean-test.csv"] {
            fs::copy(fixture("moons").join(name), desk.path(name)).unwrap();
        }
        for (id, tiny) in [("facebook--dinov2-small", "dinov2"), ("sentence-transformers--all-MiniLM-L6-v2", "bert")] {
            let root = desk.path(&format!("hub/models--{id}"));
            ["refs", "snapshots/0"].into_iter().for_each(|folder| fs::create_dir_all(root.join(folder)).unwrap());
            fs::write(root.join("refs/main"), "0").unwrap();
            for file in fixture("encoders").join(tiny).read_dir().unwrap().flatten() {
                fs::copy(file.path(), root.join("snapshots/0").join(file.file_name())).unwrap();
            }
        }
        desk
    }

    /// A file on the desk.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The words of a line, as a command.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(match words.next() {
            Some("train") => env!("CARGO_BIN_EXE_train"),
            _ => env!("CARGO_BIN_EXE_halflit"),
        });
        command.args(words).current_dir(&self.0);
        command
            .env("HF_HUB_CACHE", self.path("hub"))
            .env("HF_HUB_OFFLINE", "1")
            .env("HALFLIT_CACHE", self.path("cache"));
        // Only a CPU repeats bit for bit, and this machine may have a GPU.
        if ["train ", "predict ", "eval ", "embed ", "suggest ", "audit "].iter().any(|word| line.contains(word)) {
            command.arg("--set=device=cpu");
        }
        command
    }

    /// Returns what it prints.
    pub fn succeed(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Checks the status, and that the message is short and has these parts.
    pub fn fail(&self, line: &str, status: i32, parts: &[&str]) {
        let output = self.command(line).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let message = &stderr[stderr.find("error: ").unwrap_or_else(|| panic!("{line}: {stderr}"))..];
        assert_eq!(output.status.code(), Some(status), "{line}: {message}");
        assert!(parts.iter().all(|part| message.contains(part)) && message.len() < 450, "{line}: {message}");
    }

    /// A file's content.
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The same, parsed.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Bright squares and dark ones, in the parts `train` and `test`.
    pub fn photos(&self) {
        for (folder, count) in
            [("train/dark", 3), ("train/light", 3), ("train/unlabeled", 12), ("test/dark", 4), ("test/light", 4)]
        {
            fs::create_dir_all(self.path(&format!("photos/{folder}"))).unwrap();
            for index in 0..count {
                let light = folder.ends_with("light") || (folder.ends_with("unlabeled") && index % 2 == 1);
                let green = 80 + folder.len() as u8;
                let pixel = |x, y| image::Rgb([(x * y * (index + 1) % 50) as u8 + 200 * u8::from(light), green, 20]);
                image::RgbImage::from_fn(10, 10, pixel)
                    .save(self.path(&format!("photos/{folder}/{index:02}.png")))
                    .unwrap();
            }
        }
    }
}
