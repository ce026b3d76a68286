//! What a slot is built on. The model checker puts its own in their place.

pub(crate) use std::sync::atomic::AtomicU64;
use std::time::Duration;
use std::{hint, thread};

/// With the interface that lets loom watch each access.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        UnsafeCell(value.into())
    }

    #[inline]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// A read holds a slot's lock for nanoseconds, but an update in place holds it for a whole kernel.
#[cold]
pub(crate) fn back_off(attempts: &mut u32) {
    match *attempts {
        0..100 => hint::spin_loop(),
        100..200 => thread::yield_now(),
        _ => thread::sleep(Duration::from_micros(50)),
    }
    *attempts = attempts.saturating_add(1);
}
