//! Graph-based semi-supervised learning.
//!
//! ```
//! use halflit_graph::{Learner, Points};
//!
//! let points = Points::new((0..20).map(|step| step as f32).collect(), 1);
//! let mut labels = [None; 20];
//! (labels[0], labels[19]) = (Some(0), Some(1));
//!
//! let fit = Learner::default().fit(points, &labels, 2)?;
//! assert!(fit.distribution(3)[0] > 0.5);
//! assert!(fit.model.predict(Points::new(vec![16.5], 1))[1] > 0.5);
//! # Ok::<(), halflit_graph::Error>(())
//! ```

mod graph;
mod learner;
mod methods;
mod model;
mod neighbours;
mod points;
mod solve;

pub use graph::{DECAY, Edge, Graph};
pub use learner::{Error, Fit, Kernel, Learner, MOST_DENSE_POINTS, Method};
pub use methods::Stop;
pub use model::{Model, Vote};
pub use neighbours::{Cells, Neighbour, Neighbours};
pub use points::{Distance, Points, squared_distance};
