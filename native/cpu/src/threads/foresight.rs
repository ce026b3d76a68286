//! Idle helpers fetch the weight that came next the last time.
//!
//! A product of a few rows waits for memory, and between two of them the caller does small steps alone, while memory idles.
//! The addresses here are only ever prefetched, so they may be stale or wrong.

use super::board::MOST_STRETCHES;
use crate::simd::caches::caches;
use crate::simd::isa::prefetch;
use std::ops::Range;

/// Weights that share a place only spoil each other's guess.
const PLACES: usize = 2048;

/// The bytes that are fetched between two looks at the board.
const STEP: usize = 512;

/// The addresses of the weight that followed each.
pub(super) struct Successors {
    next: [[usize; 2]; PLACES],
    latest: usize,
}

impl Successors {
    pub const NONE: Successors = Successors { next: [[0; 2]; PLACES], latest: 0 };

    pub fn after(&mut self, weight: &[u8]) -> [usize; 2] {
        let start = weight.as_ptr().expose_provenance();
        self.next[self.latest] = [start, weight.len()];
        self.latest = ((start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACES.ilog2())) as usize;
        self.next[self.latest]
    }
}

/// What a helper has yet to fetch of a weight.
#[derive(Default)]
pub(super) struct Fetch {
    start: usize,
    /// Its own share, and then the end of its neighbour's, which it will have the time for.
    parts: [Range<usize>; 2],
}

impl Fetch {
    /// Fetches a little, and returns whether there was any left.
    pub fn step(&mut self, [start, len]: [usize; 2], helper: usize) -> bool {
        if start != self.start {
            let [own, other] = shares(len, super::count(), helper);
            let room = caches().second / 2;
            let more = (other.len() / 2).min(room.saturating_sub(own.len()));
            *self = Fetch {
                start,
                parts: [own.start..own.end.min(own.start + room), other.end - more..other.end],
            };
        }
        let Some(part) = self.parts.iter_mut().find(|part| part.start < part.end) else { return false };
        for line in (0..STEP).step_by(64) {
            prefetch(std::ptr::with_exposed_provenance::<u8>(start.wrapping_add(part.start + line)));
        }
        part.start += STEP;
        true
    }
}

/// The tasks that a thread starts on, and those that it then takes from their end. Past the stretches there are none.
fn shares(count: usize, threads: usize, thread: usize) -> [Range<usize>; 2] {
    let stretches = threads.div_ceil(2).clamp(1, MOST_STRETCHES);
    let [first, end] = [thread / 2, thread / 2 + 1].map(|each| each.min(stretches) * count / stretches);
    let half = first + (end - first).div_ceil(2);
    if thread % 2 == 1 { [half..end, first..half] } else { [first..half, end..end] }
}

#[cfg(test)]
mod tests {
    use super::super::board::Claims;
    use super::*;

    #[test]
    fn helpers_fetch_in_the_order_of_their_tasks() {
        for (count, threads) in [(9, 2), (40, 3), (77, 8), (300, 16)] {
            for helper in 1..threads {
                let [own, other] = shares(count, threads, helper);
                let claims = Claims::new(count, threads);
                assert!(own.chain(other.rev()).zip(claims.tasks(helper)).all(|(a, b)| a == b));
            }
        }
    }
}
