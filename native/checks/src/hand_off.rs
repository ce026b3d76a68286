use crate::board::{Board, Claims};
use crate::check;
use crate::sync::{AtomicPtr, AtomicUsize, UnsafeCell};
use loom::sync::Arc;
use loom::thread;

struct Job {
    claims: Claims,
    runs: [UnsafeCell<u32>; 2],
    /// Stands for the caller's stack frame.
    is_alive: UnsafeCell<bool>,
}

// SAFETY: that the cells are never raced on is what loom checks.
unsafe impl Sync for Job {}

impl Job {
    fn work(&self, thread: usize) {
        // SAFETY: as above.
        assert!(self.is_alive.with(|alive| unsafe { *alive }));
        for task in self.claims.tasks(thread) {
            // SAFETY: as above.
            self.runs[task].with_mut(|runs| unsafe { *runs += 1 });
        }
    }
}

fn post_jobs(count: usize, helpers: usize) {
    let board = Arc::new(Board { job: AtomicPtr::new(std::ptr::null_mut()), visitors: AtomicUsize::new(0) });
    let start = |helper| {
        let board = board.clone();
        thread::spawn(move || (0..count).for_each(|_| board.visit(|job: &Job| job.work(1 + helper))))
    };
    let helpers: Vec<_> = (0..helpers).map(start).collect();
    // Kept until the end, so that a late visitor fails the check and does not read freed memory.
    let mut finished = Vec::new();
    for _ in 0..count {
        let job = Box::new(Job {
            claims: Claims::new(2, 2),
            runs: Default::default(),
            is_alive: UnsafeCell::new(true),
        });
        // SAFETY: only this thread posts, and a panic fails the test.
        unsafe { board.post(&*job, || job.work(0)) };
        // SAFETY: that nothing else uses the cells now is what loom checks.
        job.is_alive.with_mut(|alive| unsafe { *alive = false });
        // SAFETY: as above.
        assert!(job.runs.iter().all(|runs| runs.with_mut(|runs| unsafe { *runs }) == 1));
        finished.push(job);
    }
    helpers.into_iter().for_each(|helper| helper.join().unwrap());
}

#[test]
fn each_task_runs_once_and_no_helper_outstays_its_job() {
    check(3, || post_jobs(1, 2));
}

#[test]
fn a_late_helper_meets_the_next_job_or_none() {
    check(4, || post_jobs(2, 1));
}
