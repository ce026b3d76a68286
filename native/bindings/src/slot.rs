//! One cell of the registry, with a lock that shares a word with its generation.
//!
//! Atomic instructions are most of a small operation's cost. Here one of them both checks a handle and takes
//! the lock, and filling a slot or unlocking it needs none. `corten-checks` model-checks this file.

use super::sync::{AtomicU64, UnsafeCell, back_off};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const OPEN: u64 = 1;
const LOCKED: u64 = 2;

pub(crate) struct Slot<T> {
    /// The generation in the high half, and the flags in the low half.
    state: AtomicU64,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: the value is reached only through a `Guard`, of which there is one at a time, and by `fill`.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub fn empty(generation: u32) -> Self {
        Slot { state: AtomicU64::new(u64::from(generation) << 32), value: UnsafeCell::new(None) }
    }

    pub fn is_open(&self) -> bool {
        self.state.load(Relaxed) & OPEN != 0
    }

    pub fn generation(&self) -> u32 {
        (self.state.load(Relaxed) >> 32) as u32
    }

    /// Opens the slot and returns its generation.
    ///
    /// # Safety
    /// The slot must be empty, and no other thread may fill it.
    #[inline(always)]
    pub unsafe fn fill(&self, value: T) -> u32 {
        let state = self.state.load(Acquire);
        // SAFETY: an empty slot cannot be locked, so by the caller's promise nothing else reaches the value.
        self.value.with_mut(|place| unsafe { place.write(Some(value)) });
        self.state.store(state | OPEN, Release);
        (state >> 32) as u32
    }

    /// None unless the slot is open in this generation.
    #[inline(always)]
    pub fn lock(&self, generation: u32) -> Option<Guard<'_, T>> {
        let mut attempts = 0;
        loop {
            match self.try_lock(generation) {
                Err(Refusal::Busy) => back_off(&mut attempts),
                outcome => return outcome.ok(),
            }
        }
    }

    #[inline(always)]
    pub fn try_lock(&self, generation: u32) -> Result<Guard<'_, T>, Refusal> {
        let open = u64::from(generation) << 32 | OPEN;
        match self.state.compare_exchange(open, open | LOCKED, Acquire, Relaxed) {
            Ok(_) => Ok(Guard { slot: self, state_after: open }),
            Err(state) if state == open | LOCKED => Err(Refusal::Busy),
            Err(_) => Err(Refusal::Stale),
        }
    }
}

pub(crate) enum Refusal {
    Busy,
    Stale,
}

pub(crate) struct Guard<'a, T> {
    slot: &'a Slot<T>,
    state_after: u64,
}

impl<T> Guard<'_, T> {
    #[inline(always)]
    fn contents(&mut self) -> &mut Option<T> {
        // SAFETY: this guard holds the lock.
        self.slot.value.with_mut(|place| unsafe { &mut *place })
    }

    #[inline(always)]
    pub fn value(&mut self) -> &mut T {
        self.contents().as_mut().expect("an open slot has a value")
    }

    /// Empties the slot and moves it to its next generation.
    #[inline(always)]
    pub fn take(mut self) -> T {
        self.state_after = (self.state_after - OPEN).wrapping_add(1 << 32);
        self.contents().take().expect("an open slot has a value")
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.slot.state.store(self.state_after, Release);
    }
}

#[cfg(test)]
impl<T> Slot<T> {
    pub fn skip_to(&self, generation: u32) {
        self.state.store(u64::from(generation) << 32 | OPEN, Release);
    }
}
