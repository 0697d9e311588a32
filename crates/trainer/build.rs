//! Embeds every recipe.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // A package has a copy of the workspace's, through a link that a checkout on Windows lacks.
    let folder = fs::canonicalize(if fs::read_dir("configs").is_ok() { "configs" } else { "../../configs" })?;
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = fs::read_dir(folder)?.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    let entries =
        paths.iter().map(|path| format!("({:?}, include_str!({path:?})),", path.file_name().unwrap_or_default()));
    let code = format!(
        "/// The name and text of each recipe in `configs/`.\npub const RECIPES: &[(&str, &str)] = &[{}];\n",
        String::from_iter(entries)
    );
    fs::write(PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("recipes.rs"), code)
}
