//! Reading and updating elements at positions that index arrays give.

mod gather;
mod offsets;
mod scatter;

pub(crate) use gather::gather;
pub(crate) use scatter::{Target, is_crowded, scatter};
