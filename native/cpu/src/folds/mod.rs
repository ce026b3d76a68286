//! Reductions and running folds.

pub(crate) mod reduce;
pub(crate) mod scan;
