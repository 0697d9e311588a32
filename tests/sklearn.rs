//! Reads `expected/sklearn.safetensors`, for the graph and classical crates' tests.

pub const CASES: [&str; 4] = ["clean", "noisy", "four-labels", "digits"];

pub fn array(case: &str, name: &str) -> Vec<f32> {
    let file = safetensors::SafeTensors::deserialize(include_bytes!("expected/sklearn.safetensors")).unwrap();
    file.tensor(&format!("{case}.{name}"))
        .unwrap()
        .data()
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_le_bytes(bytes))
        .collect()
}

/// The points, their labels and the number of classes.
pub fn problem(case: &str) -> (halflit_graph::Points, Vec<Option<usize>>, usize) {
    let labels: Vec<_> =
        array(case, "labels").into_iter().map(|label| (label >= 0.0).then_some(label as usize)).collect();
    let (values, classes) = (array(case, "points"), labels.iter().flatten().max().unwrap() + 1);
    (halflit_graph::Points::new(values.clone(), values.len() / labels.len()), labels, classes)
}

#[track_caller]
pub fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32, what: &str) {
    assert_eq!(ours.len(), theirs.len(), "{what}");
    let wrong = ours.iter().zip(theirs).position(|(a, b)| a.is_nan() || (a - b).abs() > tolerance);
    assert_eq!(wrong.map(|place| (place, ours[place], theirs[place])), None, "{what}");
}
