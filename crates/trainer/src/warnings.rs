//! Troubles in a user's words, each with its remedy.

use halflit_data::some_of;
use halflit_diagnose::Trouble;

/// One sentence or two for each kind of trouble. The foreign class, which has no name, is left out.
pub fn describe(troubles: &[Trouble], classes: &[String]) -> Vec<String> {
    let (mut warnings, mut abandoned) = (Vec::new(), Vec::new());
    for trouble in troubles {
        match *trouble {
            Trouble::NothingAccepted => warnings.push(
                "almost no unlabeled item gets a guess that counts. For a network, lower method.threshold or train longer; \
                 for a graph, join more items."
                    .into(),
            ),
            Trouble::Collapse(class) => warnings.extend(classes.get(class).map(|class| {
                format!(
                    "nearly all unlabeled items are taken for {class:?}. Unless they are, label more of the other classes, \
                     or try another --method."
                )
            })),
            Trouble::Abandoned(class) => abandoned.extend(classes.get(class)),
        }
    }
    if !abandoned.is_empty() {
        warnings.push(format!(
            "almost no unlabeled item is taken for {}. Unless they are that rare, label more of them, or try another --method.",
            some_of(&abandoned)
        ));
    }
    warnings
}
