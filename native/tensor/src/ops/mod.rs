//! Operations, by family. Each checks its arguments, promotes and broadcasts, and then applies primitives.
//!
//! Axes and indices are signed, and count from the end when negative.

mod attention;
mod comparison;
mod conversion;
mod creation;
mod elementwise;
mod gather;
mod indexing;
mod layers;
mod order;
mod pieces;
mod products;
mod reduction;
mod views;

pub use attention::*;
pub use comparison::*;
pub use conversion::*;
pub use creation::*;
pub use elementwise::*;
pub use gather::*;
pub use indexing::*;
pub use layers::*;
pub use order::*;
pub use pieces::*;
pub use products::*;
pub use reduction::*;
pub use views::*;
