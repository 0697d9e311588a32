//! Tells the user what a run has found in their data.

use halflit_data::{Columns, Dataset, Kind, Schema, Split, first_of, some_of};
use halflit_diagnose::class_counts;

const CLASSES_SHOWN: usize = 20;
/// Up to so many of one kind are listed in full. More are pixels or the like.
const COLUMNS_SHOWN: usize = 30;

pub fn data(dataset: &Dataset, split: &Split) {
    let (schema, all) = (dataset.schema(), dataset.ids.len());
    let form = match &schema {
        Schema::Images(shape) => {
            let depth = shape.bits.map(|bits| format!(", the deep ones with {bits} bits")).unwrap_or_default();
            format!(
                "{} images, read at {1}×{1}{depth}",
                if shape.channels == 1 { "grey" } else { "colour" },
                shape.side
            )
        }
        Schema::Table(columns) if columns.lacks_label => "rows without a label column".into(),
        Schema::Table(columns) => format!(
            "rows {}, labeled by column {:?}",
            if columns.named { "under a header" } else { "with no header" },
            columns.label
        ),
    };
    tracing::info!("data: {all} {form}; {} labeled, {} unlabeled", split.labeled.len(), split.unlabeled.len());
    if let Schema::Table(columns) = &schema {
        tracing::info!("columns: {}", roles(columns));
    }
    let counts = class_counts(split.classes.len(), split.labeled.iter().map(|item| item.class));
    let shown: Vec<_> = split
        .classes
        .iter()
        .zip(counts)
        .take(CLASSES_SHOWN)
        .map(|(class, count)| format!("{class:?} {count}"))
        .collect();
    let more = if shown.len() < split.classes.len() { ", ..." } else { "" };
    if !shown.is_empty() {
        tracing::info!("labels of {} classes: {}{more}", split.classes.len(), shown.join(", "));
    }
    if !split.unknown.is_empty() {
        tracing::info!("classes that keep no label, and are not scored: {}", some_of(&split.unknown));
    }
}

fn roles(columns: &Columns) -> String {
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for (name, kind) in columns.all() {
        let role = match kind {
            Kind::Number => "numbers".into(),
            Kind::Category(_) => "categories".into(),
            Kind::Text => "text".into(),
            Kind::Path => "paths".into(),
            Kind::Id => "ids".into(),
            Kind::Unused(reason) => format!("left out ({reason})"),
        };
        match groups.iter_mut().find(|(other, _)| *other == role) {
            Some((_, names)) => names.push(name),
            None => groups.push((role, vec![name])),
        }
    }
    let listed =
        |names: &[&str]| if names.len() > COLUMNS_SHOWN { some_of(names) } else { first_of(names, COLUMNS_SHOWN) };
    groups.iter().map(|(role, names)| format!("{role} {}", listed(names))).collect::<Vec<_>>().join("; ")
}
