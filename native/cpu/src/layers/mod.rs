//! The fused layers of neural networks.

pub(crate) mod attention;
pub(crate) mod batch_norm;
pub(crate) mod normalize;
pub(crate) mod recurrence;
pub(crate) mod rope;
pub(crate) mod softmax;
pub(crate) mod softmax_gradient;
