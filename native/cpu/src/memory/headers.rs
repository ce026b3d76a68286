//! The count of what every array takes besides its buffer, which is all that a scalar or a view takes.
//!
//! An atomic instruction for each array would show in small operations, so threads report in batches.

use super::{machine, pool, usage};
use corten_base::Result;
use parking_lot::RwLock;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Not counted, so that the figures of a few arrays are those of their buffers.
const EXEMPT: isize = 64 << 10;
const BATCH: isize = 8 << 10;

static REPORTED: AtomicIsize = AtomicIsize::new(0);
static ACCOUNTS: RwLock<Vec<Arc<Unreported>>> = RwLock::new(Vec::new());

/// Never negative, so that what is reported is never too much. It has its cache line to itself.
#[derive(Default)]
#[repr(align(128))]
struct Unreported(AtomicIsize);

/// One thread's share of the count. Bytes may be spent on one account and refunded to another.
pub struct Account(Arc<Unreported>);

impl Account {
    /// Spends nothing if a report would be due. The quickest paths use this, since even an `Ok` takes time to move.
    #[inline(always)]
    pub fn try_spend(&mut self, bytes: usize) -> bool {
        let unreported = self.0.0.load(Relaxed) + bytes as isize;
        if unreported < 2 * BATCH {
            self.0.0.store(unreported, Relaxed);
        }
        unreported < 2 * BATCH
    }

    /// Fails at the limit. The bytes count all the same, until they are refunded.
    #[inline(always)]
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        if self.change(bytes as isize) < 2 * BATCH { Ok(()) } else { self.report(bytes) }
    }

    #[inline(always)]
    pub fn refund(&mut self, bytes: usize) {
        if self.change(-(bytes as isize)) < 0 {
            self.move_to_reported(-BATCH);
        }
    }

    /// For a thread that is exiting, and has no account left.
    pub fn adjust_directly(bytes: isize) {
        REPORTED.fetch_add(bytes, Relaxed);
    }

    /// Only the owner writes, so this needs no atomic addition.
    #[inline(always)]
    fn change(&mut self, bytes: isize) -> isize {
        let unreported = self.0.0.load(Relaxed) + bytes;
        self.0.0.store(unreported, Relaxed);
        unreported
    }

    #[cold]
    fn move_to_reported(&mut self, bytes: isize) {
        REPORTED.fetch_add(bytes, Relaxed);
        self.change(-bytes);
    }

    #[cold]
    fn report(&mut self, spent: usize) -> Result<()> {
        let batch = self.change(0) - BATCH;
        pool::retrying(spent as u128, || {
            // Leaves room for what this thread's accounts may spend before their next reports.
            match usize::try_from(total() + 4 * BATCH - EXEMPT) {
                Ok(counted) if usage::buffer_bytes() + counted > usage::limit() => Err(usage::past_limit()),
                Ok(_) => machine::with_room(batch as usize, |_| ()).map_err(machine::past_room),
                Err(_) => Ok(()),
            }
        })?;
        self.move_to_reported(batch);
        usage::note_peak(usage::buffer_bytes());
        pool::trim_to_limit();
        Ok(())
    }
}

impl Default for Account {
    fn default() -> Account {
        let own = Arc::<Unreported>::default();
        ACCOUNTS.write().push(own.clone());
        Account(own)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut accounts = ACCOUNTS.write();
        accounts.retain(|each| !Arc::ptr_eq(each, &self.0));
        Account::adjust_directly(self.change(0));
    }
}

/// At most [`bytes`], and quicker to read.
#[inline]
pub(super) fn reported_bytes() -> usize {
    (REPORTED.load(Relaxed) - EXEMPT).max(0) as usize
}

pub(super) fn bytes() -> usize {
    (total() - EXEMPT).max(0) as usize
}

fn total() -> isize {
    let accounts = ACCOUNTS.read();
    let unreported: isize = accounts.iter().map(|each| each.0.load(Relaxed)).sum();
    REPORTED.load(Relaxed) + unreported
}
