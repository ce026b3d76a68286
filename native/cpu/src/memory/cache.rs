//! Free blocks, and the rules by which they are kept.

use super::block::Block;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A block beyond the bound goes once it has lain unused from one sweep to the next.
pub(super) const SWEEP: Duration = Duration::from_secs(5);

/// A job that frees more than the bound and then asks for it again, as each step of training does, stretches the cache.
/// That takes no more memory than the job had a moment before: a new block first displaces as much of the excess.
pub(super) struct Cache {
    /// Oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
    max_blocks: usize,
    max_bytes: usize,
    overflowed_at: Option<Instant>,
    stretch: Option<Stretch>,
}

struct Stretch {
    /// The first blocks, which were there at the last sweep.
    unused: usize,
    is_needed: bool,
}

impl Cache {
    pub const fn new(max_blocks: usize, max_bytes: usize) -> Cache {
        Cache { blocks: VecDeque::new(), bytes: 0, max_blocks, max_bytes, overflowed_at: None, stretch: None }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The most recently freed block of this capacity, which is the likeliest to be in a CPU cache.
    pub fn take(&mut self, capacity: usize) -> Option<Block> {
        self.remove(self.blocks.iter().rposition(|block| block.capacity() == capacity)?)
    }

    fn remove(&mut self, position: usize) -> Option<Block> {
        let block = self.blocks.remove(position)?;
        self.bytes -= block.capacity();
        if let Some(stretch) = self.stretch.as_mut().filter(|stretch| position < stretch.unused) {
            stretch.unused -= 1;
        }
        Some(block)
    }

    /// A block above the cache's bound, and not above `largest`, is kept alone.
    pub fn put(&mut self, block: Block, largest: usize) {
        let capacity = block.capacity();
        if capacity > largest {
            return;
        }
        self.bytes += capacity;
        self.blocks.push_back(block);
        let mut bound = self.max_bytes.max(capacity);
        if self.bytes > bound {
            match &mut self.stretch {
                Some(stretch) => (stretch.is_needed, bound) = (true, usize::MAX),
                None => self.overflowed_at = Some(Instant::now()),
            }
        }
        self.shrink_to(bound);
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes || self.blocks.len() > self.max_blocks {
            self.remove(0);
        }
    }

    pub fn clear(&mut self) {
        self.shrink_to(0);
        (self.overflowed_at, self.stretch) = (None, None);
    }

    /// Before a new block is allocated. The cache stretches only if `start_sweeping` succeeds.
    pub fn make_way(&mut self, capacity: usize, start_sweeping: impl FnOnce() -> bool) {
        if self.stretch.is_some() {
            self.shrink_to(self.max_bytes.max(self.bytes.saturating_sub(capacity)));
        } else if self.overflowed_at.take().is_some_and(|at| at.elapsed() < SWEEP) && start_sweeping() {
            self.stretch = Some(Stretch { unused: 0, is_needed: true });
        }
    }

    /// Returns whether the cache is still stretched.
    pub fn sweep(&mut self) -> bool {
        while self.bytes > self.max_bytes && self.stretch.as_ref().is_some_and(|stretch| stretch.unused > 0) {
            self.remove(0);
        }
        let goes_on =
            self.stretch.take().is_some_and(|stretch| stretch.is_needed || self.bytes > self.max_bytes);
        self.stretch = goes_on.then_some(Stretch { unused: self.blocks.len(), is_needed: false });
        goes_on
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_its_oldest_blocks() {
        let mut cache = Cache::new(8, 1024);
        for capacity in [512, 256, 128, 256, 2048] {
            cache.put(Block::allocate(capacity, capacity).unwrap(), 1024);
        }
        assert_eq!(cache.bytes, 640);
        assert!(cache.take(512).is_none() && cache.take(2048).is_none() && cache.take(128).is_some());
        cache.put(Block::allocate(2048, 2048).unwrap(), 2048);
        assert_eq!((cache.bytes, cache.blocks.len()), (2048, 1));
    }

    /// Uses eight blocks at once, and returns how many were new.
    fn step(cache: &mut Cache, capacity: usize) -> usize {
        let mut misses = 0;
        let mut obtain = |_| {
            cache.take(capacity).unwrap_or_else(|| {
                misses += 1;
                cache.make_way(capacity, || true);
                Block::allocate(capacity, capacity).unwrap()
            })
        };
        let blocks: Vec<Block> = (0..8).map(&mut obtain).collect();
        blocks.into_iter().for_each(|block| cache.put(block, 1024));
        misses
    }

    #[test]
    fn a_repeated_job_keeps_its_blocks_until_it_ends() {
        let mut cache = Cache::new(64, 1024);
        assert_eq!((step(&mut cache, 512), cache.bytes), (8, 1024));
        assert_eq!((step(&mut cache, 512), cache.bytes), (6, 4096));
        for _ in 0..3 {
            assert!(cache.sweep());
            assert_eq!(step(&mut cache, 512), 0);
        }
        assert!(cache.sweep() && !cache.sweep());
        assert_eq!(cache.bytes, 1024);
    }

    #[test]
    fn changing_sizes_do_not_pile_up() {
        let mut cache = Cache::new(64, 1024);
        for capacity in (4..16).map(|lines| 64 * lines) {
            step(&mut cache, capacity);
            assert!(cache.bytes <= 8 * capacity + 1024);
        }
    }
}
