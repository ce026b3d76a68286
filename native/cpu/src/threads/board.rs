//! The hand-off of a job from its caller to the helpers. `corten-checks` model-checks this file.

use super::sync::{AtomicPtr, AtomicU64, AtomicUsize, back_off};
use std::mem::MaybeUninit;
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

/// With more, looking for tasks that are left would cost more than sharing a count does.
pub(super) const MOST_STRETCHES: usize = 8;

/// Hands out the numbers of a job's tasks, each once.
///
/// Two threads have a stretch of the tasks, which they take from its ends before they help with the others. So a thread
/// gets much the same part of an array each time, still in its cache, and what it fetches ahead is mostly its own.
#[repr(C)]
pub(super) struct Claims {
    count: usize,
    stretches: usize,
    claimed: [Claimed; MOST_STRETCHES],
}

/// Tasks claimed from the front in the low half, and from the back in the high half. Each has its own cache lines.
#[repr(C)]
struct Claimed(AtomicU64, MaybeUninit<[u64; 15]>);

impl Claims {
    /// `count` is below 2³¹.
    pub fn new(count: usize, threads: usize) -> Claims {
        let claimed = std::array::from_fn(|_| Claimed(AtomicU64::new(0), MaybeUninit::uninit()));
        Claims { count, stretches: threads.div_ceil(2).min(MOST_STRETCHES), claimed }
    }

    /// For the thread of a number, until none is left.
    pub fn tasks(&self, thread: usize) -> impl Iterator<Item = usize> {
        let stretches = (0..self.stretches).map(move |turn| (thread / 2 + turn) % self.stretches);
        stretches.flat_map(move |stretch| {
            let [first, end] = [stretch, stretch + 1].map(|each| each * self.count / self.stretches);
            std::iter::from_fn(move || {
                Some(first + self.claimed[stretch].next(end - first, thread % 2 == 1)?)
            })
        })
    }
}

impl Claimed {
    fn next(&self, len: usize, from_back: bool) -> Option<usize> {
        let claimed = self.0.fetch_add(if from_back { 1 << 32 } else { 1 }, Relaxed);
        let (front, back) = (claimed as u32 as usize, (claimed >> 32) as usize);
        let place = (front + back < len).then(|| if from_back { len - 1 - back } else { front })?;
        // The second half is turned round, so that both ends move up through memory, as prefetchers expect.
        let half = len.div_ceil(2);
        Some(if place < half { place } else { half + (len - 1 - place) })
    }
}
