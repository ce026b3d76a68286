//! Runs the lock-free sources of other crates on loom, which tries their interleavings and reorderings.
#![cfg(test)]

#[path = "../../cpu/src/threads/board.rs"]
mod board;
mod hand_off;
mod registry;
#[path = "../../bindings/src/slot.rs"]
mod slot;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

    pub fn back_off(_: &mut u32) {
        loom::thread::yield_now();
    }
}

/// Two waiting threads can yield to each other for ever, so the search is bounded by its preemptions.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}
