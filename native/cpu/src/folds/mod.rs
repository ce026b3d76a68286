//! Reductions and running folds.

pub(crate) mod product_gradient;
pub(crate) mod reduce;
pub(crate) mod scan;
