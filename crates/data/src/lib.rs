//! Reads images, tables and text, and splits them into what a method may and may not see.

mod abandon;
mod builtin;
mod dataset;
mod download;
mod error;
mod folder;
pub mod hub;
mod images;
mod memory;
mod meter;
mod moons;
mod options;
mod packed;
pub mod random;
mod source;
mod spelling;
mod split;
mod table;
mod transfer;

pub use abandon::Abandon;
pub use builtin::Builtin;
pub use dataset::{Dataset, Items, Schema, hex};
pub use download::cache_folder;
pub use error::{Error, Result, first_of, some_of};
pub use images::{ImageShape, Images};
pub use memory::{Held, InMemory};
pub use meter::Meter;
pub use options::ReadOptions;
pub use source::{Form, Part, Provider, Source};
pub use split::{Hidden, Labeled, Role, Split, SplitOptions};
pub use table::{Array, Columns, Decimal, Frame, Kind, Table, Values, read_edges};
