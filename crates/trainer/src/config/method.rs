//! The `method` keys, which depend on the method's name.

use std::path::PathBuf;

use halflit_classical::{CoTraining, GraphTeacher, Logistic, S3vm, SelfTraining};
use halflit_graph::Distance;
use halflit_methods::MethodKeys;
use halflit_methods::range::{BelowOne, Between, Count, NonNegative, Positive};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};

use super::values::words;
use super::{Names, section};
use crate::extend::{Chosen, METHODS};

/// Lists the methods that train no network.
macro_rules! methods {
    ($($name:literal => $variant:ident($config:ty),)*) => {
        /// A method, with its settings.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "name", try_from = "toml::Table")]
        pub enum MethodConfig {
            $(#[doc = concat!("`", $name, "`.")] #[serde(rename = $name)] $variant($config),)*
            /// A method that trains a network.
            #[serde(untagged, serialize_with = "with_name")]
            Deep(Chosen<dyn MethodKeys>),
        }

        impl MethodConfig {
            /// The name of every method.
            pub fn names() -> Vec<&'static str> {
                [METHODS.names(), vec![$($name),*]].concat()
            }

            /// Those of each method's keys.
            pub(super) fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
                let deep = Vec::from_iter(METHODS.entries().iter().map(|entry| (entry.name, (entry.schema)(generator))));
                [deep, vec![$(($name, <$config>::json_schema(generator))),*]].concat()
            }

            /// This method's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Deep(config) => config.name,
                }
            }
        }

        impl TryFrom<toml::Table> for MethodConfig {
            type Error = String;

            fn try_from(mut table: toml::Table) -> Result<Self, String> {
                match table.remove("name").as_ref().and_then(toml::Value::as_str).unwrap_or_default() {
                    $($name => table.try_into().map(Self::$variant).map_err(|error| error.message().to_owned()),)*
                    name => {
                        let entry = METHODS.find(name).ok_or_else(|| format!("expected one of {}", Self::names().join(", ")))?;
                        (entry.read)(table).map(Self::Deep)
                    }
                }
            }
        }
    };
}

methods! {
    "graph-teacher" => GraphTeacher(GraphTeacherConfig),
    "label-spreading" => Spreading(GraphConfig),
    "label-propagation" => Propagation(GraphConfig),
    "harmonic" => Harmonic(GraphConfig),
    "poisson" => Poisson(GraphConfig),
    "logistic-regression" => Logistic(LogisticConfig),
    "self-training" => SelfTraining(SelfTrainingConfig),
    "co-training" => CoTraining(CoTrainingConfig),
    "s3vm" => S3vm(S3vmConfig),
}

fn with_name<S: Serializer>(method: &Chosen<dyn MethodKeys>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut named = method.clone();
    named.values.shift_insert(0, "name".into(), method.name.into());
    named.serialize(serializer)
}

impl MethodConfig {
    /// The names of those that train a network.
    pub fn deep_names() -> Vec<&'static str> {
        METHODS.names()
    }

    /// Whether it learns from the labels alone.
    pub(crate) fn ignores_pool(&self) -> bool {
        match self {
            Self::Deep(method) => !method.needs().uses_pool(),
            other => matches!(other, Self::Logistic(_)),
        }
    }

    /// Its keys, if it is a graph method.
    pub(crate) fn graph(&self) -> Option<&GraphConfig> {
        match self {
            Self::Spreading(keys) | Self::Propagation(keys) | Self::Harmonic(keys) | Self::Poisson(keys) => Some(keys),
            _ => None,
        }
    }

    /// Whether its probabilities are meant to be scikit-learn's.
    pub(crate) fn copies_scikit_learn(&self) -> bool {
        let has_its_kernel =
            |keys: &GraphConfig| keys.is_dense() || (keys.edges.is_none() && keys.kernel == Some(Kernel::DirectedKnn));
        matches!(self, Self::Logistic(_) | Self::SelfTraining(_)) || self.graph().is_some_and(has_its_kernel)
    }

    /// Whether it evens out uneven labels unless told not to. The baselines stay as their papers have them.
    pub(crate) fn balances(&self) -> bool {
        matches!(self, Self::GraphTeacher(_) | Self::Deep(_))
    }

    /// Whether it makes no sense without unlabeled data.
    pub(crate) fn needs_pool(&self) -> bool {
        !self.ignores_pool() && !matches!(self, Self::GraphTeacher(_))
    }
}

impl Default for MethodConfig {
    fn default() -> Self {
        Self::try_from(toml::toml! { name = "fixmatch" }).expect("a built-in method")
    }
}

words! {
    /// Which items a graph joins.
    Kernel {
        /// Each with its nearest, both ways, at a scale of its own.
        Knn,
        /// scikit-learn's `knn`.
        DirectedKnn,
        /// All pairs, by exp(−γ‖a − b‖²).
        Rbf,
    }
}

words! {
    /// How label spreading finds its result.
    Solver {
        /// By conjugate gradients.
        ClosedForm,
        /// As scikit-learn does.
        Iterate,
    }
}

words! {
    /// The shape of an SVM's boundary.
    SvmKernel {
        /// Flat.
        Linear,
        /// Curved, by exp(−γ‖a − b‖²).
        Rbf,
    }
}

section! {
    /// A graph method. The kernels `rbf` and `directed-knn` bring scikit-learn's defaults.
    GraphConfig {
        /// Which items are joined; by default `rbf` if `gamma` is set, and else `knn`.
        kernel: Option<Kernel> = None,
        /// Each item's neighbours; by default 10, or scikit-learn's 7.
        neighbours: Option<Count<1, 1000>> = None,
        /// γ; by default taken from the distances between near neighbours.
        gamma: Option<Positive> = None,
        /// What makes items near: `euclidean` or `cosine`.
        #[schemars(with = "String")]
        distance: Distance = Distance::Euclidean,
        /// A file of edges to use instead of a kernel.
        edges: Option<PathBuf> = None,
        /// Spreading: the share of its label that an item takes from its neighbours; by default 0.99, or scikit-learn's 0.2.
        alpha: Option<Between> = None,
        /// Spreading: how the result is found; by default `closed-form`, or scikit-learn's `iterate`.
        solver: Option<Solver> = None,
        /// The most iterations; the default goes [by method](methods.md#graph-methods).
        iterations: Option<Count<1>> = None,
        /// The change in scores below which the iteration stops; likewise.
        tolerance: Option<Positive> = None,
    }
}

impl GraphConfig {
    /// Whether all pairs are joined.
    pub(crate) fn is_dense(&self) -> bool {
        self.edges.is_none() && self.kernel.map_or(self.gamma.is_some(), |kernel| kernel == Kernel::Rbf)
    }
}

section! {
    /// A kernel classifier that learns from labels spread over a graph.
    GraphTeacherConfig {
        /// Each item's edges in the graph.
        neighbours: Count<1, 100> = Count(GraphTeacher::default().neighbours),
        /// How often a linear classifier corrects the graph's guesses.
        rounds: Count<0, 1000> = Count(GraphTeacher::default().rounds),
        /// The most unlabeled items to learn from.
        pool: Count<0> = Count(20_000),
    }
}

section! {
    /// The labels alone, with a flat boundary.
    LogisticConfig {
        /// How much the labels count against small weights.
        c: Positive = Positive(Logistic::default().c),
    }
}

section! {
    /// Logistic regression that adopts its surest guesses.
    SelfTrainingConfig {
        /// How much the labels count against small weights.
        c: Positive = Positive(Logistic::default().c),
        /// The probability above which a guess becomes a label.
        threshold: BelowOne = BelowOne(SelfTraining::THRESHOLD),
        /// Take so many of the surest guesses in each round instead.
        k_best: Option<Count<1>> = None,
        /// The most rounds.
        rounds: Count<0, 100_000> = Count(SelfTraining::default().rounds),
    }
}

section! {
    /// Two logistic regressions that label items for each other.
    CoTrainingConfig {
        /// How much the labels count against small weights.
        c: Positive = Positive(Logistic::default().c),
        /// The columns of one view; the rest are the other. By default the first half.
        first_view: Names = Names::default(),
        /// The rounds.
        rounds: Count<0, 100_000> = Count(CoTraining::default().rounds),
    }
}

section! {
    /// An SVM whose boundary avoids the pool.
    S3vmConfig {
        /// The boundary's shape; by default `rbf` if `gamma` is set, and else `linear`.
        kernel: Option<SvmKernel> = None,
        /// γ; by default one over the items' variance.
        gamma: Option<Positive> = None,
        /// How much the labels count against a wide margin.
        c: Positive = Positive(S3vm::default().c),
        /// How much the pool counts against the labels.
        weight: NonNegative = NonNegative(S3vm::default().weight),
    }
}
