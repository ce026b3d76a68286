//! Pooled, counted and fallible memory.

mod block;
mod buffer;
mod derived;
mod pool;

pub use buffer::Buffer;
pub(crate) use buffer::Scratch;
pub use derived::Derived;
pub use pool::{cached_bytes, live_bytes, release_cache};
