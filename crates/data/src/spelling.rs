//! Tells when two labels are one class, written in two ways.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;

/// A letter in the other case is a slip if it comes at most so often, and the usual one three times as often.
const MOST_SLIPS: usize = 2;

/// A name without what slips in when it is typed or exported. Single letters keep their case, as in `a` and `A`.
pub fn likeness(name: &str) -> String {
    let is_invisible =
        |letter: char| matches!(letter, '\u{200b}' | '\u{feff}') || (letter.is_control() && !letter.is_whitespace());
    let plain: String = name.nfkc().filter(|&letter| !is_invisible(letter)).collect();
    let plain = plain.split_whitespace().collect::<Vec<_>>().join(" ");
    let plain = plain.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(&plain);
    if plain.chars().count() > 1 { plain.to_lowercase() } else { plain.to_owned() }
}

/// Writes each class as it is written most often, and says what that merged.
pub fn merge(labels: &mut [Option<String>]) {
    let mut counts = BTreeMap::new();
    labels.iter().flatten().for_each(|label| *counts.entry(label.as_str()).or_insert(0) += 1);
    let mut spellings: Vec<(&str, usize)> = counts.into_iter().collect();
    spellings.sort_by_key(|&(spelling, count)| (std::cmp::Reverse(count), spelling.len()));

    let (mut usual, mut merged) = (HashMap::<String, Vec<(&str, usize)>>::new(), HashMap::new());
    for (spelling, count) in spellings {
        let alike = usual.entry(likeness(spelling).to_lowercase()).or_default();
        let is_slip = |times: usize| count <= MOST_SLIPS && times >= 3 * count;
        match alike.iter().find(|&&(other, times)| likeness(other) == likeness(spelling) || is_slip(times)) {
            Some(&(other, _)) => {
                tracing::warn!(
                    "merged the label {spelling:?} ({count} times) into {other:?}. To keep both, set data.merge_labels=false"
                );
                merged.insert(spelling.to_owned(), other.to_owned());
            }
            None => {
                alike.first().inspect(|(other, _)| {
                    tracing::info!("the labels {other:?} and {spelling:?} are kept as two classes")
                });
                alike.push((spelling, count));
            }
        }
    }
    for label in labels.iter_mut().flatten() {
        merged.get(label).inspect(|usual| label.clone_from(usual));
    }
}

/// The class that a label of later data means, if only one fits.
pub fn find(label: &str, classes: &[String]) -> Option<usize> {
    let forms: [fn(&str) -> String; 3] = [str::to_owned, likeness, |name| likeness(name).to_lowercase()];
    forms.into_iter().find_map(|form| {
        let wanted = form(label);
        let mut fitting = (0..classes.len()).filter(|&class| form(&classes[class]) == wanted);
        fitting.next().filter(|_| fitting.next().is_none())
    })
}
