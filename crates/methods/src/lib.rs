//! Deep semi-supervised methods. A [`Method`] turns a batch into a loss, and nothing else.
//!
//! Each is one file: its [`MethodKeys`], and its loss over the shared [`parts`].

mod draws;
mod keys;
mod method;
mod needs;
mod net;
pub mod parts;
pub mod range;
mod step;

pub mod adamatch;
pub mod comatch;
pub mod fixmatch;
pub mod flexmatch;
pub mod freematch;
pub mod labels_only;
pub mod mean_teacher;
pub mod mixmatch;
pub mod pi_model;
pub mod pseudo_label;
pub mod remixmatch;
pub mod simclr;
pub mod simmatch;
pub mod softmatch;
pub mod uda;
pub mod vat;

pub use draws::Draws;
pub use method::{Batch, Loss, Method, MethodKeys, State, Task};
pub use needs::{Head, Moment, Needs, Stage, View};
pub use net::{Net, Student};
pub use step::{Output, Statistics, Step};
