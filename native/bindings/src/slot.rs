//! One cell of the registry, with a lock that shares a word with its generation.
//!
//! Atomic instructions are most of a small operation's cost. Here one of them both checks a handle and takes
//! the lock, and filling a slot or unlocking it needs none.

use crate::registry::Entry;
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{hint, thread};

const OPEN: u64 = 1;
const LOCKED: u64 = 2;

pub(crate) struct Slot {
    /// The generation in the high half, and the flags in the low half.
    state: AtomicU64,
    value: UnsafeCell<Option<Entry>>,
}

// SAFETY: the value is reached only through a `Guard`, of which there is one at a time, and by `fill`.
unsafe impl Sync for Slot {}

impl Slot {
    pub fn empty(generation: u32) -> Slot {
        Slot { state: AtomicU64::new(u64::from(generation) << 32), value: UnsafeCell::new(None) }
    }

    pub fn is_open(&self) -> bool {
        self.state.load(Relaxed) & OPEN != 0
    }

    /// Opens the slot and returns its generation.
    ///
    /// # Safety
    /// The slot must be empty, and no other thread may fill it.
    #[inline]
    pub unsafe fn fill(&self, value: Entry) -> u32 {
        let state = self.state.load(Acquire);
        // SAFETY: an empty slot cannot be locked, so by the caller's promise nothing else reaches the value.
        unsafe { self.value.get().write(Some(value)) };
        self.state.store(state | OPEN, Release);
        (state >> 32) as u32
    }

    /// None unless the slot is open in this generation.
    #[inline]
    pub fn lock(&self, generation: u32) -> Option<Guard<'_>> {
        let open = u64::from(generation) << 32 | OPEN;
        let mut attempts = 0;
        loop {
            match self.state.compare_exchange(open, open | LOCKED, Acquire, Relaxed) {
                Ok(_) => return Some(Guard { slot: self, state_after: open }),
                Err(state) if state == open | LOCKED => back_off(&mut attempts),
                Err(_) => return None,
            }
        }
    }
}

/// A read holds the lock for nanoseconds, but an update in place holds it for a whole kernel.
#[cold]
fn back_off(attempts: &mut u32) {
    match *attempts {
        0..100 => hint::spin_loop(),
        100..200 => thread::yield_now(),
        _ => thread::sleep(Duration::from_micros(50)),
    }
    *attempts = attempts.saturating_add(1);
}

pub(crate) struct Guard<'a> {
    slot: &'a Slot,
    state_after: u64,
}

impl Guard<'_> {
    #[inline]
    fn contents(&mut self) -> &mut Option<Entry> {
        // SAFETY: this guard holds the lock.
        unsafe { &mut *self.slot.value.get() }
    }

    #[inline]
    pub fn value(&mut self) -> &mut Entry {
        self.contents().as_mut().expect("an open slot has a value")
    }

    /// Empties the slot and moves it to its next generation.
    #[inline]
    pub fn take(mut self) -> Entry {
        self.state_after = (self.state_after - OPEN).wrapping_add(1 << 32);
        self.contents().take().expect("an open slot has a value")
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.slot.state.store(self.state_after, Release);
    }
}

#[cfg(test)]
impl Slot {
    pub fn skip_to(&self, generation: u32) {
        self.state.store(u64::from(generation) << 32 | OPEN, Release);
    }
}
