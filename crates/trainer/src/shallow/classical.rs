//! The methods that give a [`Head`].

use halflit_classical::{
    Adopt, Checked, CoTraining, GraphTeacher, Head, Logistic, Problem, S3vm, SelfTraining, Taught,
};
use halflit_data::some_of;

use super::Fitted;
use crate::Result;
use crate::arrays::Arrays;
use crate::config::{CoTrainingConfig, GraphTeacherConfig, LogisticConfig, S3vmConfig, SelfTrainingConfig, SvmKernel};
use crate::error::invalid;
use crate::model::Body;
use crate::task::Task;

/// More unlabeled items move an SVM's boundary no further.
const SVM_POOL: usize = 20_000;

pub fn graph_teacher(keys: &GraphTeacherConfig, task: &Task) -> Fitted {
    let teacher = GraphTeacher { neighbours: keys.neighbours.0, rounds: keys.rounds.0 };
    let Taught { blended, alone, share } = solve_shuffled(task, keys.pool.0, |problem| teacher.fit(problem));
    tracing::info!("held-out labels give the unlabeled data {:.0}% of the say", 100.0 * share);
    let checked = |Checked { head, held_out }| Fitted { held_out: Some(held_out), ..fitted(head) };
    Fitted { steps: teacher.rounds, alone: Some(Box::new(checked(alone))), ..checked(blended) }
}

pub fn logistic(keys: &LogisticConfig, task: &Task) -> Fitted {
    fitted(solve(&task.labels_only(), |problem| Logistic { c: keys.c.0 }.fit(problem)))
}

pub fn self_training(keys: &SelfTrainingConfig, task: &Task) -> Fitted {
    let adopt = keys.k_best.map_or(Adopt::Above(keys.threshold.0), |count| Adopt::Best(count.0));
    let method = SelfTraining { logistic: Logistic { c: keys.c.0 }, adopt, rounds: keys.rounds.0 };
    in_rounds(solve(task, |problem| method.fit(problem)))
}

pub fn co_training(keys: &CoTrainingConfig, task: &Task) -> Result<Fitted> {
    let (columns, sources) = task.training.preprocess.columns_of_features();
    if let Some(unknown) = keys.first_view.0.iter().find(|name| !columns.contains(&name.as_str())) {
        invalid!("method.first_view names {unknown:?}, and the columns in use are {}. Correct it.", some_of(&columns));
    }
    let first: Vec<&str> = match &keys.first_view.0[..] {
        [] => columns[..columns.len() / 2].to_vec(),
        named => named.iter().map(String::as_str).collect(),
    };
    let width = task.training.inputs.width();
    // Pixels and embeddings have no columns to name.
    let in_first_view: Vec<bool> = match first.is_empty() {
        true => (0..width).map(|feature| 2 * feature < width).collect(),
        false => sources.iter().map(|column| first.contains(column)).collect(),
    };
    if !in_first_view.contains(&true) || !in_first_view.contains(&false) {
        invalid!("co-training needs a table with two groups of columns. Name one of them in method.first_view.");
    }
    let named = if first.is_empty() { "the first half of the features".into() } else { some_of(&first) };
    tracing::info!("one view is {named}, and the other the rest");
    let method = CoTraining { logistic: Logistic { c: keys.c.0 }, rounds: keys.rounds.0 };
    Ok(in_rounds(solve(task, |problem| method.fit(problem, &in_first_view))))
}

pub fn s3vm(keys: &S3vmConfig, task: &Task) -> Result<Fitted> {
    let kernel = match (keys.kernel, keys.gamma) {
        (Some(SvmKernel::Linear), Some(_)) => {
            invalid!("method.gamma is for the rbf kernel. Remove it, or set method.kernel=rbf.")
        }
        (Some(SvmKernel::Linear) | None, None) => halflit_classical::SvmKernel::Linear,
        (_, gamma) => halflit_classical::SvmKernel::Rbf(gamma.map(|gamma| gamma.0)),
    };
    let method = S3vm { kernel, c: keys.c.0, weight: keys.weight.0 };
    Ok(fitted(solve_shuffled(task, SVM_POOL, |problem| method.fit(problem))))
}

fn solve<T>(task: &Task, method: impl FnOnce(Problem) -> T) -> T {
    method(Problem { points: &task.points(), labels: &task.labels(), classes: task.classes() })
}

/// With at most `pool` of the unlabeled items.
fn solve_shuffled<T>(task: &Task, pool: usize, method: impl FnOnce(Problem) -> T) -> T {
    if (1..task.unlabeled.len()).contains(&pool) {
        tracing::info!("learning from {pool} of the {} unlabeled items", task.unlabeled.len());
    }
    solve(&task.shuffled(pool), method)
}

fn fitted(head: Head) -> Fitted {
    Body::Head(head).into()
}

fn in_rounds((head, rounds): (Head, Vec<Option<usize>>)) -> Fitted {
    let steps = rounds.iter().flatten().copied().max().unwrap_or(0);
    tracing::info!(
        "{steps} round(s) adopted {} of the {} unlabeled items",
        rounds.iter().flatten().count(),
        rounds.len()
    );
    Fitted { steps, rounds: Some(rounds), ..fitted(head) }
}

pub fn store(head: &Head, arrays: &mut Arrays) {
    let (width, classes) = (head.width(), head.bias.len());
    for (name, values, columns) in [
        ("linear", &head.linear, classes),
        ("bias", &head.bias, classes),
        ("landmarks", &head.landmarks, width),
        ("weights", &head.weights, classes),
    ] {
        arrays.insert(name, &[values.len() / columns, columns], values.clone());
    }
}

pub fn restore(gamma: f32, width: usize, classes: usize, arrays: &mut Arrays) -> Result<Head> {
    let landmarks = arrays.take_rows("landmarks", width)?;
    Ok(Head {
        linear: arrays.take("linear", width * classes)?,
        bias: arrays.take("bias", classes)?,
        weights: arrays.take("weights", landmarks.len() / width * classes)?,
        landmarks,
        gamma,
    })
}
