//! All that ml-oracle's compiler and runtime share: the description of a model, the layout of its
//! buffers, and the one signature of its functions. This crate holds no logic.

#![forbid(unsafe_code)]

mod call;
mod constraint;
mod kernel;
mod model;
mod process;
mod program;
mod settings;

pub use call::*;
pub use constraint::*;
pub use kernel::*;
pub use model::*;
pub use process::*;
pub use program::*;
pub use settings::*;
