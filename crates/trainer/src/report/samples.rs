//! Items to show: in each view, and those that the model doubts most.

use halflit_data::Images;
use halflit_data::random::Purpose;
use halflit_methods::View;
use halflit_report::{Doubtful, Shown, Views};
use rayon::prelude::*;

use crate::Config;
use crate::config::MethodConfig;
use crate::deep::{self, Draw};
use crate::inputs::Inputs;
use crate::originals::Originals;
use crate::results::Results;
use crate::task::Task;

const PICTURES: usize = 8;
/// Of a row of numbers, the first so many are shown.
const FEATURES: usize = 8;
const DOUBTFUL: usize = 24;

/// `None` for a method without views, and for tokens and embeddings, which nobody can read.
pub fn views(config: &Config, task: &Task) -> Option<Views> {
    let MethodConfig::Deep(_) = config.method else { return None };
    let rows = Vec::from_iter(task.shuffled(PICTURES).rows().into_iter().take(PICTURES));
    let (maker, draw) =
        (|| deep::Views::new(config, &task.training.inputs, task.rows()), |view| Draw(view, Purpose::Report, 1));
    let in_view = |view: Option<View>| match (&task.training.inputs, &task.training.originals) {
        (Inputs::Images(images, _), _) => {
            let Some(view) = view else { return rows.iter().map(|&row| picture(images, row)).collect() };
            let bytes = maker().pictures(images, &rows, draw(view));
            let pictures = bytes.chunks(images.shape.bytes());
            Some(pictures.map(|pixels| Shown::Picture { side: images.shape.side, pixels: pixels.into() }).collect())
        }
        (inputs @ Inputs::Rows { values, .. }, Originals::Inputs) if task.training.preprocess.encoder.is_none() => {
            let values =
                view.map_or_else(|| inputs.plain(&rows[..1]), |view| maker().features(values, &rows[..1], draw(view)));
            Some(values.iter().take(FEATURES).map(|value| Shown::Text(format!("{value:+.2}"))).collect())
        }
        _ => None,
    };
    let views = [("as it is", None), ("weak view", Some(View::Weak)), ("strong view", Some(View::Strong))];
    views.into_iter().map(|(name, view)| Some((name, in_view(view)?))).collect::<Option<_>>().map(Views)
}

pub fn doubtful(results: &Results) -> Vec<Doubtful> {
    let (training, pool) = (results.task.training, &results.pool);
    let mut places = Vec::from_iter(0..pool.len());
    places.par_sort_by(|&a, &b| pool[a].confidence.total_cmp(&pool[b].confidence));
    let items = places.into_par_iter().take(DOUBTFUL).map(|place| {
        let row = training.split.unlabeled[place];
        let shown = match (&training.originals, &training.inputs) {
            (Originals::Texts(texts), _) => Some(Shown::Text(texts[row].clone())),
            (Originals::Pictures(images), _) | (_, Inputs::Images(images, _)) => picture(images, row),
            _ => None,
        };
        Doubtful { id: training.ids[row].clone(), shown, guess: pool[place].class, confidence: pool[place].confidence }
    });
    items.collect()
}

fn picture(images: &Images, row: usize) -> Option<Shown> {
    Some(Shown::Picture { side: images.shape.side, pixels: images.read(row)?.into() })
}
