//! Number types, and the mathematical functions that kernels share.

#[macro_use]
pub(crate) mod number;
#[macro_use]
pub(crate) mod totals;

pub(crate) mod lanes;
pub(crate) mod rows;
pub(crate) mod scalar;
mod vector;
