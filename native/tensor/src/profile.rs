//! An opt-in record of the time that each kernel takes, for the whole process.

use corten_base::Typed;
use corten_base::shape::Tuple;
use parking_lot::Mutex;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Lists of operands that an operation tells apart, which bounds the record's size.
const MOST_OPERAND_LISTS: usize = 1000;
const PRINTED_OPERAND_LISTS: usize = 3;
const PRINTED_OPERANDS: usize = 3;

static IS_ON: AtomicBool = AtomicBool::new(false);
static RECORD: Mutex<BTreeMap<String, Operation>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LABEL: RefCell<String> = RefCell::default();
}

#[derive(Default)]
struct Operation {
    total: Tally,
    by_operands: BTreeMap<String, Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    time: Duration,
}

impl Tally {
    fn add(&mut self, time: Duration) {
        *self = Tally { calls: self.calls + 1, time: self.time + time };
    }
}

/// Forgets what was recorded, and records from now on.
pub fn start() {
    RECORD.lock().clear();
    IS_ON.store(true, Relaxed);
}

/// Keeps what was recorded.
pub fn stop() {
    IS_ON.store(false, Relaxed);
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Names the kernels that this thread runs for some work.
pub fn labelled<R>(label: &str, work: impl FnOnce() -> R) -> R {
    struct Restore(String);
    impl Drop for Restore {
        fn drop(&mut self) {
            LABEL.set(std::mem::take(&mut self.0));
        }
    }
    let _restore = is_on().then(|| Restore(LABEL.replace(format!("{label}: "))));
    work()
}

pub(crate) fn timed<R>(name: impl Display, operands: &[impl Typed], work: impl FnOnce() -> R) -> R {
    let start = is_on().then(Instant::now);
    let result = work();
    if let Some(start) = start {
        let time = start.elapsed();
        record(name.to_string(), time, operands);
    }
    result
}

#[cold]
pub(crate) fn record<T: Typed>(name: String, time: Duration, operands: &[T]) {
    let describe = |x: &T| format!("{} {}", Tuple(x.shape()), x.dtype());
    let more = (operands.len() > PRINTED_OPERANDS).then(|| "...".into());
    let operands =
        operands.iter().take(PRINTED_OPERANDS).map(describe).chain(more).collect::<Vec<_>>().join(", ");
    let operands = LABEL.with_borrow(|label| format!("{label}{operands}"));
    let mut record = RECORD.lock();
    let Operation { total, by_operands } = record.entry(name).or_default();
    total.add(time);
    if !operands.is_empty() && (by_operands.len() < MOST_OPERAND_LISTS || by_operands.contains_key(&operands))
    {
        by_operands.entry(operands).or_default().add(time);
    }
}

/// A table of operations, slowest first, each with the operands that took it longest.
pub fn report() -> String {
    let record = RECORD.lock();
    if record.is_empty() {
        return "No operation has been profiled.\n".into();
    }
    let whole: Duration = record.values().map(|operation| operation.total.time).sum();
    let mut text = format!("{:>11} {:>6} {:>9} {:>11}  operation\n", "ms", "share", "calls", "us/call");
    let mut line = |Tally { calls, time }: Tally, indent: &str, label: &str| {
        let (ms, share) = (time.as_secs_f64() * 1e3, 100.0 * time.div_duration_f64(whole));
        let _ = writeln!(
            text,
            "{ms:11.3} {share:5.1}% {calls:9} {:11.2}  {indent}{label}",
            ms * 1e3 / calls as f64
        );
    };
    let mut operations: Vec<_> = record.iter().collect();
    operations.sort_by_key(|(_, operation)| Reverse(operation.total.time));
    for (name, operation) in operations {
        line(operation.total, "", name);
        let mut lists: Vec<_> = operation.by_operands.iter().collect();
        lists.sort_by_key(|(_, tally)| Reverse(tally.time));
        lists.iter().take(PRINTED_OPERAND_LISTS).for_each(|&(operands, &tally)| line(tally, "  ", operands));
    }
    text
}
