//! Memory beside pages that fault, so that tests catch a kernel that strays from its buffer.

use memmap2::MmapMut;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A multiple of every system's page size.
const GUARD: usize = 64 << 10;

pub(super) struct Guarded {
    map: MmapMut,
    used: Range<usize>,
}

impl Guarded {
    /// A buffer can touch only one of its guards, so they take turns in no simple pattern.
    pub fn new(len: usize, alignment: usize) -> Option<Guarded> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let end = GUARD + len.next_multiple_of(GUARD);
        let mut map = MmapMut::map_anon(end + GUARD).ok()?;
        for guard in [0, end] {
            // SAFETY: the pages belong to this map, and no slice that is handed out covers them.
            let status =
                unsafe { libc::mprotect(map.as_mut_ptr().add(guard).cast(), GUARD, libc::PROT_NONE) };
            (status == 0).then_some(())?;
        }
        let at_end = MADE.fetch_add(1, Relaxed).count_ones().is_multiple_of(2);
        let start = if at_end { end - len.next_multiple_of(alignment) } else { GUARD };
        // A kernel that relies on zeros then reads NaN or -1.
        map[start..start + len].fill(0xff);
        Some(Guarded { map, used: start..start + len })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map[self.used.clone()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.used.clone()]
    }
}
