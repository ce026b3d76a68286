//! What the board is built on. The model checker puts its own in their place.

pub(super) use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

pub(super) fn back_off(attempts: &mut u32) {
    // A helper that lost its core needs one to finish on.
    if *attempts > 2000 {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    *attempts = attempts.saturating_add(1);
}
