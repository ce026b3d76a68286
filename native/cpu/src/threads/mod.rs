//! One bounded pool of helper threads.
//!
//! Entering rayon from outside would put the caller to sleep, which costs more than a small kernel. So the
//! caller posts its job on a board and works on it too. Helpers are rayon tasks that watch the board and
//! return to rayon, which lets them sleep, once it has been empty for a moment.

mod board;
mod foresight;
mod sync;

use board::{Board, Claims};
use corten_base::{Error, Result, ensure};
use foresight::{Fetch, Successors};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};
use std::{hint, ptr, thread};

const MAX_THREADS: usize = 1024;

/// Work is counted in units of one element of an `add`. A piece of this size takes about two microseconds,
/// which is the least that is worth handing over.
pub(crate) const GRAIN: usize = 16 << 10;

const STAY_AWAKE: Duration = Duration::from_micros(200);

/// Between looks at the clock. Unlike a pause, those slow down a caller on the other thread of the same core.
const PAUSES: usize = 64;

/// Zero until it is first needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Locked for the length of a job, so a caller that cannot take it knows that the pool is busy.
static POOL: Mutex<Option<ThreadPool>> = Mutex::new(None);

static NOTICES: Notices = Notices {
    board: Board { job: AtomicPtr::new(ptr::null_mut()), visitors: AtomicUsize::new(0) },
    posted: AtomicUsize::new(0),
    awake: AtomicUsize::new(0),
    expected: [const { AtomicUsize::new(0) }; 2],
};

/// All that helpers watch, on one cache line. Only speed depends on the numbers.
#[repr(align(128))]
struct Notices {
    board: Board<Job<'static>>,
    /// How many jobs were ever posted.
    posted: AtomicUsize,
    awake: AtomicUsize,
    /// The address and the length of a weight that is worth fetching.
    expected: [AtomicUsize; 2],
}

type Task<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

/// In this order, two threads find all that they need on one cache line.
#[repr(C, align(64))]
struct Job<'a> {
    task: Task<'a>,
    claims: Claims,
    failure: Mutex<Option<(usize, thread::Result<Error>)>>,
}

impl Job<'_> {
    /// The caller has the number zero.
    fn work(&self, thread: usize) {
        for index in self.claims.tasks(thread) {
            let failure = match panic::catch_unwind(AssertUnwindSafe(|| (self.task)(index))) {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => Ok(error),
                Err(payload) => Err(payload),
            };
            // Keeping the earliest makes the error independent of the number of threads.
            let mut kept = self.failure.lock();
            if kept.as_ref().is_none_or(|(earliest, _)| index < *earliest) {
                *kept = Some((index, failure));
            }
        }
    }
}

/// The most threads that one operation uses, the caller's included.
pub fn count() -> usize {
    if THREADS.load(Relaxed) == 0 {
        let _ = THREADS.compare_exchange(0, cores(), Relaxed, Relaxed);
    }
    THREADS.load(Relaxed)
}

/// The count until another is set.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS)
}

pub fn set_count(threads: i64) -> Result<()> {
    let allowed = (1..=MAX_THREADS as i64).contains(&threads);
    ensure!(allowed, "threads", "the number must be from 1 to {MAX_THREADS}, not {threads}");
    let mut pool = POOL.lock();
    THREADS.store(threads as usize, Relaxed);
    *pool = None;
    while NOTICES.awake.load(SeqCst) > 0 {
        thread::yield_now();
    }
    Ok(())
}

/// Announces a product of so many rows with a weight, whose tasks go through that in order.
pub(crate) fn streaming(rows: usize, weight: &[u8]) {
    /// With more, the time goes to arithmetic, and the rows are the better use of a cache.
    const MOST_ROWS: usize = 384;
    static SUCCESSORS: Mutex<Successors> = Mutex::new(Successors::NONE);
    if rows <= MOST_ROWS
        && weight.len() >= 2 * GRAIN
        && !POOL.is_locked()
        && let Some(mut successors) = SUCCESSORS.try_lock()
    {
        let [start, len] = successors.after(weight);
        NOTICES.expected[1].store(len, Relaxed);
        NOTICES.expected[0].store(start, Relaxed);
    }
}

/// Runs tasks `0..count`, on several threads if their total `work` is worth it.
pub(crate) fn for_each(count: usize, work: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    run(count, work, &task)
}

/// Runs a task for each chunk of `chunk_len` elements, passing the position of its first element.
pub(crate) fn for_chunks<T: Send>(
    data: &mut [T],
    chunk_len: usize,
    work: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (len, shared) = (data.len(), Shared::new(data));
    for_each(if len <= chunk_len { len.min(1) } else { len.div_ceil(chunk_len) }, work, |chunk| {
        let start = chunk * chunk_len;
        // SAFETY: each chunk is run once, and chunks do not overlap.
        task(start, unsafe { shared.slice(start, chunk_len.min(len - start)) })
    })
}

/// [`for_chunks`] for a task that cannot fail, and costs `work` for each element.
pub(crate) fn in_pieces<T: Send>(data: &mut [T], work: usize, task: impl Fn(usize, &mut [T]) + Sync) {
    let total = data.len().saturating_mul(work);
    if total < 2 * GRAIN {
        return task(0, data);
    }
    let _ = for_chunks(data, items_per_task(data.len(), work).next_multiple_of(64), total, |start, piece| {
        task(start, piece);
        Ok(())
    });
}

/// Runs a task that cannot fail on each item.
pub fn each<T: Send>(items: &mut [T], work: usize, task: impl Fn(&mut T) + Sync) {
    let _ = for_chunks(items, 1, work, |_, item| {
        task(&mut item[0]);
        Ok(())
    });
}

/// How many of `count` items, each costing `work`, go into one task.
pub(crate) fn items_per_task(count: usize, work: usize) -> usize {
    // A division is a tenth of a small operation on older CPUs.
    if count.saturating_mul(work) <= GRAIN {
        return count.max(1);
    }
    GRAIN.div_ceil(work.max(1)).max(count / (16 * self::count()))
}

/// Splits `0..len` into `count` ranges of nearly equal length, and returns one.
pub(crate) fn share(len: usize, count: usize, index: usize) -> Range<usize> {
    let start = |index: usize| len / count * index + (len % count).min(index);
    start(index)..start(index + 1)
}

fn run(count: usize, work: usize, task: Task) -> Result<()> {
    let worthwhile = count > 1 && count < 1 << 31 && work >= 2 * GRAIN && self::count() > 1;
    let mut lock = worthwhile.then(|| POOL.try_lock()).flatten();
    let Some(pool) = lock.as_deref_mut().and_then(started) else {
        return (0..count).try_for_each(task);
    };
    let wanted = pool.current_num_threads().min(count - 1);
    let job = Job { task, claims: Claims::new(count, 1 + wanted), failure: Mutex::new(None) };
    for _ in NOTICES.awake.load(SeqCst)..wanted {
        NOTICES.awake.fetch_add(1, SeqCst);
        pool.spawn(|| watch_board(1 + rayon::current_thread_index().unwrap_or(0)));
    }
    let own_share = || {
        NOTICES.posted.fetch_add(1, SeqCst);
        job.work(0);
    };
    // SAFETY: this thread holds the pool's lock, and `work` catches panics.
    unsafe { NOTICES.board.post(ptr::from_ref(&job).cast(), own_share) };
    match job.failure.into_inner() {
        None => Ok(()),
        Some((_, Ok(error))) => Err(error),
        Some((_, Err(payload))) => panic::resume_unwind(payload),
    }
}

/// Starts the pool if need be. Where the system refuses threads, callers work alone.
fn started(pool: &mut Option<ThreadPool>) -> Option<&ThreadPool> {
    if pool.is_none() && count() > 1 {
        let builder = ThreadPoolBuilder::new().num_threads(count() - 1);
        *pool = builder.thread_name(|index| format!("corten-{index}")).build().ok();
    }
    pool.as_ref()
}

fn watch_board(helper: usize) {
    let (mut seen, mut idle_since, mut fetch) = (usize::MAX, Instant::now(), Fetch::default());
    for turn in (0..PAUSES).cycle() {
        let posted = NOTICES.posted.load(SeqCst);
        if posted != seen {
            seen = posted;
            NOTICES.board.visit(|job| job.work(helper));
            idle_since = Instant::now();
        } else if fetch.step(NOTICES.expected.each_ref().map(|own| own.load(Relaxed)), helper) {
            continue;
        } else if turn == 0 && idle_since.elapsed() > STAY_AWAKE {
            NOTICES.awake.fetch_sub(1, SeqCst);
            // A job posted just now counted on this helper, and would otherwise run without it.
            if NOTICES.posted.load(SeqCst) == seen {
                return;
            }
            NOTICES.awake.fetch_add(1, SeqCst);
        }
        hint::spin_loop();
    }
}

/// A slice whose disjoint parts are written by several tasks.
pub(crate) struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: std::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is through `slice`, whose callers keep threads apart.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(data: &'a mut [T]) -> Self {
        Shared { start: data.as_mut_ptr(), len: data.len(), borrow: std::marker::PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn address(&self, index: usize) -> *const T {
        self.start.wrapping_add(index)
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline]
    pub unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: in bounds by the assertion, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use corten_base::invalid;

    #[test]
    fn every_task_runs_once_with_competing_and_nested_callers() {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for len in 0..300 {
                        let mut runs = vec![0u8; len];
                        let bump = |_, one: &mut [u8]| {
                            one[0] += 1;
                            Ok(())
                        };
                        for_chunks(&mut runs, 7, usize::MAX, |_, part| for_chunks(part, 1, usize::MAX, bump))
                            .unwrap();
                        assert!(runs.iter().all(|&count| count == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn threads_that_keep_pace_each_get_one_run_of_tasks() {
        let claims = Claims::new(48, 6);
        let mut threads: Vec<_> = (0..6).map(|thread| claims.tasks(thread)).collect();
        for turn in 0..8 {
            assert!(
                threads.iter_mut().enumerate().all(|(thread, tasks)| tasks.next() == Some(8 * thread + turn))
            );
        }
        assert!(threads.iter_mut().all(|tasks| tasks.next().is_none()));
    }

    #[test]
    fn any_thread_alone_gets_every_task() {
        for (count, threads) in [(2, 2), (7, 5), (9, 9), (100, 64)] {
            let mut tasks: Vec<usize> = Claims::new(count, threads).tasks(threads + 3).collect();
            tasks.sort();
            assert!(tasks.into_iter().eq(0..count));
        }
    }

    #[test]
    fn the_earliest_error_and_any_panic_reach_the_caller() {
        let failing = |index| if index % 10 == 3 { Err(invalid!("task", "{index}")) } else { Ok(()) };
        assert_eq!(for_each(100, usize::MAX, failing).unwrap_err().to_string(), "task: 3");
        let panicking = |index| if index == 99 { panic!("on purpose") } else { Ok(()) };
        assert!(panic::catch_unwind(|| for_each(100, usize::MAX, panicking)).is_err());
        assert!(for_each(100, usize::MAX, |_| Ok(())).is_ok());
    }
}
