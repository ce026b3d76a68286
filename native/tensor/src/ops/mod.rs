//! Operations, by family. Each checks its arguments, promotes and broadcasts, and then applies primitives.
//!
//! Axes and indices are signed, and count from the end when negative.

mod activations;
mod attention;
mod boxes;
mod comparison;
mod conversion;
mod convolution;
mod creation;
mod diagonals;
mod einsum;
mod elementwise;
mod fourier;
mod gather;
mod hadamard;
mod image;
mod indexing;
mod layers;
mod linalg;
mod order;
mod pieces;
mod pooling;
mod products;
mod recurrent;
mod reduction;
mod repetition;
mod requirements;
mod rope;
mod scans;
mod selection;
mod statistics;
mod strided;
mod views;

pub use activations::*;
pub use attention::*;
pub use boxes::*;
pub use convolution::*;
pub use diagonals::*;
pub use einsum::*;
pub use fourier::*;
pub use hadamard::*;
pub use image::*;
pub use linalg::*;
pub use pooling::*;
pub use recurrent::*;
pub use repetition::*;
pub(crate) use requirements::*;
pub use rope::*;
pub use scans::*;
pub use selection::*;
pub use statistics::*;
pub use strided::*;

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
