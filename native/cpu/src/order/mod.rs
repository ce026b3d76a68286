//! Sorting, and the positions of extremes.

pub(crate) mod extreme;
pub(crate) mod sort;
pub(crate) mod topk;
