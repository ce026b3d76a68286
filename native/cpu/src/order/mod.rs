//! Sorting, and the positions of extremes.

mod abreast;
pub(crate) mod extreme;
pub(crate) mod sort;
pub(crate) mod topk;
