//! Mathematical functions that kernels share.

pub(crate) mod double;
pub(crate) mod lanes;
pub(crate) mod scalar;
pub(crate) mod tables;
pub(crate) mod vector;
