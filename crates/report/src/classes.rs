//! How each class fares on held-out labels, and whether confidence can be believed.

use std::collections::BTreeMap;

use halflit_diagnose::Scores;
use maud::{Markup, html};

use crate::{Checked, Curve, Line, bar, percent};

/// With more classes, the commonest mistakes are listed in place of all.
const LARGEST_MATRIX: usize = 20;
const MISTAKES_LISTED: usize = 15;

pub fn recall(checked: &Checked, classes: &[String]) -> Markup {
    let mut scores = Scores::new(classes, checked.pairs.iter().copied()).classes;
    scores.sort_by(|a, b| a.recall.unwrap_or(2.0).total_cmp(&b.recall.unwrap_or(2.0)));
    html! {
        h2 { "Class by class" }
        p.note { "On " (checked.source) ", the weakest class first." }
        div.scroll { table {
            tr { th { "Class" } th { "Items" } th { "Found (recall)" } th { "Right when named (precision)" } }
            @for class in scores {
                tr { td { bdi { (class.class) } } td { (class.items) } td { (bar(class.recall)) } td { (bar(class.precision)) } }
            }
        } }
    }
}

pub fn confusion(checked: &Checked, classes: &[String]) -> Markup {
    let (mut counts, mut totals) = (BTreeMap::new(), vec![0; classes.len()]);
    for &(truth, guess) in &checked.pairs {
        totals[truth] += 1;
        guess.into_iter().for_each(|guess| *counts.entry([truth, guess]).or_insert(0) += 1);
    }
    let mut mistakes = Vec::from_iter(counts.iter().filter(|([truth, guess], _)| truth != guess));
    mistakes.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let cell = |truth: usize, guess: usize| {
        let count = counts.get(&[truth, guess]).copied().unwrap_or(0);
        let (hue, depth) = (
            if truth == guess { "17 119 51" } else { "204 60 40" },
            (count as f64 / totals[truth].max(1) as f64).sqrt(),
        );
        html! { td style=(format!("background:rgb({hue}/{:.2})", 0.55 * depth)) { @if count > 0 { (count) } } }
    };
    html! {
        h2 { "What is taken for what" }
        @if classes.len() <= LARGEST_MATRIX {
            p.note { "A row is a true class, and a column the model's answer." }
            div.scroll { table.matrix {
                thead { tr { th {} @for class in classes { th { bdi { (class) } } } } }
                @for (truth, class) in classes.iter().enumerate() {
                    tr { th { bdi { (class) } } @for guess in 0..classes.len() { (cell(truth, guess)) } }
                }
            } }
        } @else {
            p.note { "The commonest mistakes." }
            div.scroll { table {
                tr { th { "True class" } th { "Taken for" } th { "Items" } }
                @for (pair, count) in mistakes.into_iter().take(MISTAKES_LISTED) {
                    tr { @for &class in pair { td { bdi { (classes[class]) } } } td { (count) " of " (totals[pair[0]]) } }
                }
            } }
        }
    }
}

pub fn calibration(checked: &Checked) -> Markup {
    let bins = &checked.reliability.0;
    // A bin of a few items would only draw noise.
    let full = bins.iter().filter(|bin| bin.items >= 5).map(|bin| [100.0 * bin.confidence, bin.accuracy]);
    let lines = vec![
        Line { name: "this model".into(), points: full.collect() },
        Line { name: "a perfect one".into(), points: vec![[0.0, 0.0], [100.0, 1.0]] },
    ];
    let mean = |figure: fn(&halflit_diagnose::Bin) -> f64| {
        bins.iter().map(|bin| bin.items as f64 * figure(bin)).sum::<f64>() / checked.pairs.len() as f64
    };
    html! {
        h2 { "Can its confidence be believed?" }
        p.note {
            "On average it is " (percent(mean(|bin| bin.confidence))) " sure, and right " (percent(mean(|bin| bin.accuracy)))
            " of the time. A stated confidence is typically " (format!("{:.1}", 100.0 * checked.reliability.error())) " points off."
        }
        @if lines[0].points.len() > 1 {
            div.charts { (Curve { title: "Answers that are right", along: "confidence, %", is_share: true, lines }.render()) }
        }
    }
}
