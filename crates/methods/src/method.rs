//! What a method is given and what it returns.

use burn::tensor::{Device, Int, Tensor};

use crate::parts::PseudoLabels;
use crate::{Needs, Step};

/// A method's config keys.
pub trait MethodKeys: Send + Sync {
    /// What each batch and the network must have.
    fn needs(&self) -> Needs;

    /// The method, ready for its first step.
    fn build(&self, task: &Task) -> Box<dyn Method>;

    /// Whether a GPU may record one step and replay it. The loss must then launch the same kernels in every step: no
    /// upload, no read-back, no `step.draws`, and [`Step::apply_ramp`] instead of [`Step::ramp`].
    fn supports_replay(&self) -> bool {
        false
    }
}

/// Tensors by name.
pub type State<'a> = Vec<(&'static str, &'a mut Tensor<2>)>;

/// A semi-supervised method.
pub trait Method: Send {
    /// Runs the network on a batch.
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss;

    /// Everything carried from step to step. Checkpoints both save and restore through this, so no shape may change.
    fn state(&mut self) -> State<'_> {
        Vec::new()
    }
}

/// What a method knows before it starts.
pub struct Task {
    /// The class of each labeled item.
    pub labels: Vec<usize>,
    /// Each class's share of those, `[1, classes]`.
    pub label_shares: Tensor<2>,
    /// The items in the pool, which holds the labeled ones too.
    pub pool: usize,
    /// The labeled and pool items of one batch, over all ranks.
    pub batch: usize,
    /// The side and the channels of the inputs, if they are pictures.
    pub picture: Option<[usize; 2]>,
}

impl Task {
    /// How many there are.
    pub fn classes(&self) -> usize {
        self.label_shares.dims()[1]
    }

    /// Where tensors live.
    pub fn device(&self) -> Device {
        self.label_shares.device()
    }

    /// The same share for each class, `[1, classes]`.
    pub fn even_shares(&self) -> Tensor<2> {
        self.label_shares.ones_like() / self.classes() as f64
    }
}

/// One step's inputs, as `[rows, input width]` whatever kind of data they are.
#[derive(Clone)]
pub struct Batch {
    /// Augmented labeled items.
    pub labeled: Tensor<2>,
    /// The same items, in each of [`Needs::labeled_views`].
    pub labeled_views: Vec<Tensor<2>>,
    /// Their classes, `[rows, 1]`.
    pub classes: Tensor<2, Int>,
    /// Their places in [`Task::labels`].
    pub labeled_places: Vec<usize>,
    /// Items of the pool, in each of the stage's views.
    pub views: Vec<Tensor<2>>,
    /// Their places in the pool.
    pub pool_places: Vec<usize>,
}

/// One step's loss.
#[derive(Default)]
pub struct Loss {
    /// The term from the labels.
    pub labeled: Option<Tensor<1>>,
    /// The weighted terms from the pool, by name.
    pub terms: Vec<(&'static str, Tensor<1>)>,
    /// What the method took the pool's rows to be, for monitoring.
    pub guesses: Option<PseudoLabels>,
}

impl Loss {
    /// Starts with the mean of a loss for each labeled row.
    pub fn labeled(losses: Tensor<2>) -> Self {
        Self { labeled: Some(losses.mean()), ..Self::default() }
    }

    /// Adds a term, if there is one in this step.
    pub fn with(mut self, name: &'static str, term: impl Into<Option<Tensor<1>>>) -> Self {
        self.terms.extend(term.into().map(|term| (name, term)));
        self
    }

    /// Adds the guesses.
    pub fn guessing(self, guesses: PseudoLabels) -> Self {
        Self { guesses: Some(guesses), ..self }
    }

    /// What is minimised.
    pub fn total(&self) -> Tensor<1> {
        let terms = self.labeled.iter().chain(self.terms.iter().map(|(_, term)| term));
        terms.cloned().reduce(Tensor::add).expect("a loss has a term")
    }
}
