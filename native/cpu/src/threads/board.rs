//! The hand-off of a job from its caller to the helpers. `corten-checks` model-checks this file.

use super::sync::{AtomicPtr, AtomicU64, AtomicUsize, back_off};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Shows a job on its caller's stack to other threads.
pub(super) struct Board<J> {
    pub job: AtomicPtr<J>,
    /// Helpers that may be looking at `job`.
    pub visitors: AtomicUsize,
}

impl<J: Sync> Board<J> {
    /// Shows the job while `own_share` runs, and returns once no visitor can see it.
    ///
    /// # Safety
    /// One thread posts at a time, and `own_share` does not unwind.
    pub unsafe fn post(&self, job: *const J, own_share: impl FnOnce()) {
        self.job.store(job.cast_mut(), Release);
        own_share();
        self.job.store(ptr::null_mut(), Relaxed);
        // A write, so that a visitor who is counted after it must see the null.
        let (mut visitors, mut attempts) = (self.visitors.fetch_add(0, AcqRel), 0);
        while visitors > 0 {
            back_off(&mut attempts);
            visitors = self.visitors.load(Acquire);
        }
    }

    pub fn visit(&self, work: impl FnOnce(&J)) {
        self.visitors.fetch_add(1, AcqRel);
        // SAFETY: the poster clears the pointer and then waits for every visitor, and this thread was counted
        // before reading the pointer.
        if let Some(job) = unsafe { self.job.load(Acquire).as_ref() } {
            work(job);
        }
        self.visitors.fetch_sub(1, Release);
    }
}

/// Hands out the numbers of a job's tasks, each once.
pub(super) struct Claims {
    count: usize,
    /// Tasks claimed from the front in the low half, and from the back in the high half.
    claimed: AtomicU64,
}

impl Claims {
    /// `count` is below 2³¹.
    pub fn new(count: usize) -> Claims {
        Claims { count, claimed: AtomicU64::new(0) }
    }

    /// Working from both ends gives a thread much the same part of an array each time, still in its cache.
    pub fn next(&self, from_back: bool) -> Option<usize> {
        let claimed = self.claimed.fetch_add(if from_back { 1 << 32 } else { 1 }, Relaxed);
        let (front, back) = (claimed as u32 as usize, (claimed >> 32) as usize);
        let place =
            (front + back < self.count).then(|| if from_back { self.count - 1 - back } else { front })?;
        // The second half is turned round, so that both ends move up through memory, as prefetchers expect.
        let half = self.count.div_ceil(2);
        Some(if place < half { place } else { half + (self.count - 1 - place) })
    }
}
