include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

/// Finds a recipe by its name, with or without `.toml`.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    RECIPES.iter().copied().find(|(file, _)| *file == name || file.strip_suffix(".toml") == Some(name))
}
