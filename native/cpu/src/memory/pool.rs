//! Keeps freed blocks for reuse, because faulting in fresh pages costs more than most kernels.

use super::block::Block;
use corten_base::{Error, Result};
use parking_lot::Mutex;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks up to this size are cached per thread, where taking one needs no lock.
const SMALL: usize = 32 << 10;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static SHARED: Mutex<Cache> = Mutex::new(Cache::new(512, 512 << 20));

thread_local! {
    static LOCAL: RefCell<Cache> = const { RefCell::new(Cache::new(32, 256 << 10)) };
}

/// Free blocks, oldest first.
struct Cache {
    blocks: VecDeque<Block>,
    bytes: usize,
    max_blocks: usize,
    max_bytes: usize,
}

impl Cache {
    const fn new(max_blocks: usize, max_bytes: usize) -> Cache {
        Cache { blocks: VecDeque::new(), bytes: 0, max_blocks, max_bytes }
    }

    /// The most recently freed block of this capacity, which is the likeliest to be in a CPU cache.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let position = self.blocks.iter().rposition(|block| block.capacity() == capacity)?;
        self.bytes -= capacity;
        self.blocks.remove(position)
    }

    fn put(&mut self, block: Block) {
        if block.capacity() > self.max_bytes {
            return;
        }
        self.bytes += block.capacity();
        self.blocks.push_back(block);
        while self.bytes > self.max_bytes || self.blocks.len() > self.max_blocks {
            self.bytes -= self.blocks.pop_front().map_or(0, |oldest| oldest.capacity());
        }
    }
}

/// Rounds up to one of four sizes per doubling, so that near sizes share blocks.
fn capacity_for(len: usize) -> usize {
    len.next_multiple_of((1usize << len.ilog2() >> 2).max(64))
}

pub(super) fn take(len: u128) -> Result<Block> {
    let out_of_memory = || Error::OutOfMemory { bytes: len, live: live_bytes() };
    if len > (isize::MAX / 2) as u128 {
        return Err(out_of_memory());
    }
    let capacity = capacity_for(len as usize);
    let cached = if capacity <= SMALL {
        LOCAL.try_with(|cache| cache.borrow_mut().take(capacity)).ok().flatten()
    } else {
        SHARED.lock().take(capacity)
    };
    let retry = || {
        release_cache();
        Block::allocate(capacity)
    };
    let block = cached.or_else(|| Block::allocate(capacity)).or_else(retry).ok_or_else(out_of_memory)?;
    LIVE.fetch_add(capacity, Relaxed);
    Ok(block)
}

pub(super) fn give_back(block: Block) {
    LIVE.fetch_sub(block.capacity(), Relaxed);
    if block.capacity() <= SMALL {
        // A thread that is exiting has no cache left, and the block is simply freed.
        let _ = LOCAL.try_with(|cache| cache.borrow_mut().put(block));
    } else {
        SHARED.lock().put(block);
    }
}

/// Bytes held by buffers in use, packed weights included. Buffers of 64 bytes or less are not counted.
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// Bytes kept for reuse in the cache that all threads share.
pub fn cached_bytes() -> usize {
    SHARED.lock().bytes
}

/// Returns packed weights and cached blocks to the system.
pub fn release_cache() {
    super::derived::evict_all();
    let mut cache = SHARED.lock();
    cache.blocks.clear();
    cache.bytes = 0;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacities_waste_at_most_a_quarter() {
        for len in (65..1 << 22).step_by(997) {
            let capacity = capacity_for(len);
            assert!(capacity >= len && capacity <= len + (len / 4).max(64) && capacity.is_multiple_of(64));
        }
    }

    #[test]
    fn a_full_cache_drops_its_oldest_blocks() {
        let mut cache = Cache::new(8, 1024);
        for capacity in [512, 256, 128, 256, 2048] {
            cache.put(Block::allocate(capacity).unwrap());
        }
        assert_eq!(cache.bytes, 640);
        assert!(cache.take(512).is_none() && cache.take(2048).is_none() && cache.take(128).is_some());
    }
}
