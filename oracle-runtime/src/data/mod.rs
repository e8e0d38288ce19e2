//! From a table of cells to the columns that a model reads.

mod cells;
mod dataset;
pub(crate) mod doubts;
mod extract;
mod file;
mod fill;
mod headers;
mod labels;
mod origin;
mod records;
mod request;
mod resample;
mod series;
mod split;
mod table;

pub use cells::Cells;
pub(crate) use dataset::{Dataset, Sheet, groupings};
pub use file::decode;
pub use labels::Classes;
pub(crate) use labels::{Labels, as_number, composed};
pub(crate) use origin::Origin;
pub(crate) use records::{Loaded, Purpose, load, load_arguments, load_lines};
pub(crate) use resample::resample;
pub(crate) use split::{Division, Part};
pub use table::Table;
