//! Pooled, counted and fallible memory.

mod block;
mod buffer;
mod cache;
mod derived;
#[cfg(feature = "guard-pages")]
mod guarded;
mod headers;
mod machine;
mod pool;
#[cfg(target_os = "linux")]
mod slabs;
mod usage;

pub use block::release_freed_heap;
pub(crate) use buffer::Scratch;
pub use buffer::{Buffer, lasting};
pub use derived::Derived;
pub(crate) use derived::{Form, Keep, Key};
pub use headers::Account;
pub use pool::{cached_bytes, release_cache, release_one};
pub use usage::{check_room, limit, live_bytes, out_of_memory, peak_bytes, reset_peak, set_limit};
