//! From a table of cells to the columns that a model reads.

mod dataset;
mod fill;
mod labels;
mod records;
mod resample;
mod split;
mod table;
mod text;

pub(crate) use dataset::{Dataset, Sheet, groupings};
pub use labels::Classes;
pub(crate) use labels::Labels;
pub(crate) use records::{Purpose, load, load_arguments, load_lines};
pub(crate) use resample::resample;
pub(crate) use split::{Division, Part};
pub(crate) use table::Origin;
pub use table::{Cells, Table};
