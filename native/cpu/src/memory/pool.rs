//! Keeps freed blocks for reuse, because faulting in fresh pages costs more than most kernels.

use super::block::{Block, SMALL};
use super::cache::{Cache, SWEEP};
use super::{machine, usage};
use corten_base::Result;
use parking_lot::{Condvar, Mutex};
use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

const PAGE: usize = 4 << 10;
const SHARED_BYTES: usize = 512 << 20;

static SHARED: Mutex<Cache> = Mutex::new(Cache::new(2048, SHARED_BYTES));

/// Whether a thread sweeps the shared cache. It changes only under that cache's lock.
static IS_SWEPT: AtomicBool = AtomicBool::new(false);
static CLEARED: Condvar = Condvar::new();

thread_local! {
    static LOCAL: RefCell<Cache> = const { RefCell::new(Cache::new(32, 256 << 10)) };
}

/// Rounds up to one of eight sizes per doubling, so that near sizes share blocks.
fn capacity_for(len: usize) -> usize {
    len.next_multiple_of((1usize << len.ilog2() >> 3).max(64))
}

pub(super) fn take(len: u128) -> Result<Block> {
    let size = len.min(isize::MAX as u128) as usize;
    // Rounding up serves only the cache, and must not be what passes the limit.
    match (size <= SHARED_BYTES).then(|| obtain(capacity_for(size), size)) {
        Some(Ok(block)) => Ok(block),
        _ => take_exactly(len),
    }
}

pub(super) fn take_exactly(len: u128) -> Result<Block> {
    let size = len.min(isize::MAX as u128) as usize;
    retrying(len, || obtain(size.next_multiple_of(64), size))
}

#[inline]
fn obtain(capacity: usize, used: usize) -> Result<Block, String> {
    usage::count(capacity, || take_cached(capacity).map_or_else(|| allocate(capacity, used), Ok))
}

/// For up to [`SMALL`] bytes.
pub(super) fn take_uncounted(len: usize) -> Result<Block> {
    let capacity = capacity_for(len);
    take_cached(capacity).map_or_else(|| retrying(len as u128, || allocate(capacity, len)), Ok)
}

fn take_cached(capacity: usize) -> Option<Block> {
    if capacity <= SMALL {
        LOCAL.try_with(|cache| cache.borrow_mut().take(capacity)).ok().flatten()
    } else {
        SHARED.lock().take(capacity)
    }
}

/// The limit bounds live and cached bytes together.
pub(super) fn trim_to_limit() {
    SHARED.lock().shrink_to(usage::room());
}

fn allocate(capacity: usize, used: usize) -> Result<Block, String> {
    trim_to_limit();
    if capacity > SMALL {
        SHARED.lock().make_way(capacity, start_sweeping);
    }
    let block = machine::with_room(capacity, |at_once| {
        let mut block = Block::allocate(capacity, used)?;
        if at_once {
            block.bytes_mut()[..capacity]
                .iter_mut()
                .step_by(PAGE)
                .for_each(|byte| *std::hint::black_box(byte) = 0);
        }
        Some(block)
    });
    block.map_err(machine::past_room)?.ok_or_else(|| "the system refused".into())
}

fn start_sweeping() -> bool {
    let sweep = || {
        let mut cache = SHARED.lock();
        while cache.sweep() {
            CLEARED.wait_for(&mut cache, SWEEP);
        }
        IS_SWEPT.store(false, Relaxed);
    };
    let is_swept =
        IS_SWEPT.load(Relaxed) || thread::Builder::new().name("corten-cache".into()).spawn(sweep).is_ok();
    IS_SWEPT.store(is_swept, Relaxed);
    is_swept
}

/// Tries once more without the cache and the packed weights, unless that cannot help.
#[inline]
pub(super) fn retrying<T>(bytes: u128, attempt: impl Fn() -> Result<T, String>) -> Result<T> {
    let retry = |cause| {
        if bytes > usage::limit() as u128 {
            return Err(cause);
        }
        release_cache();
        attempt()
    };
    attempt().or_else(retry).map_err(|cause| usage::out_of_memory(bytes, cause))
}

pub(super) fn give_back(block: Block) {
    usage::uncount(block.capacity());
    if block.capacity() <= SMALL {
        keep_for_thread(block);
    } else {
        SHARED.lock().put(block, SHARED_BYTES.max(usage::limit() / 16));
    }
}

/// A thread that is exiting has no cache left, and the block is simply freed.
pub(super) fn keep_for_thread(block: Block) {
    let _ = LOCAL.try_with(|cache| cache.borrow_mut().put(block, SMALL));
}

/// Bytes kept for reuse in the cache that all threads share.
pub fn cached_bytes() -> usize {
    SHARED.lock().bytes()
}

/// Frees the cached block of a buffer of `len` bytes, which is not expected to be needed again.
pub fn release_one(len: usize) {
    take_cached(capacity_for(len.max(1)));
}

/// Returns packed weights, FFT plans and cached blocks to the system.
pub fn release_cache() {
    super::derived::evict_all();
    SHARED.lock().clear();
    CLEARED.notify_one();
    #[cfg(target_os = "linux")]
    super::slabs::release_holes();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacities_waste_at_most_an_eighth() {
        for len in (65..1 << 22).step_by(997) {
            let capacity = capacity_for(len);
            assert!(capacity >= len && capacity <= len + (len / 8).max(64) && capacity.is_multiple_of(64));
        }
    }
}
