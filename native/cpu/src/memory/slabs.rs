//! Blocks that share huge pages.
//!
//! Small pages lie anywhere, so they fill the sets of the L2 cache unevenly, and a model has more of them than the TLB holds.

use super::block::{HUGE_PAGE, aligned_start};
use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::ptr::{self, NonNull};

const SLAB: usize = 16 * HUGE_PAGE;

/// Holes keep their pages up to so many bytes, or a sixteenth of what is in use.
const MOST_KEPT: usize = 4 * HUGE_PAGE;

static SLABS: Mutex<Slabs> = Mutex::new(Slabs::NONE);

/// Initialized bytes, which go back to their slab when this is dropped.
pub(super) struct Piece(NonNull<[u8]>);

// SAFETY: it owns its bytes, as a `Box` would.
unsafe impl Send for Piece {}
// SAFETY: as above.
unsafe impl Sync for Piece {}

impl Piece {
    /// The length must be a multiple of 64, and at most a huge page.
    pub fn new(len: usize) -> Option<Piece> {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(SLABS.lock().take(len)?))?;
        Some(Piece(NonNull::slice_from_raw_parts(start, len)))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: until they are given back, these bytes stay mapped and are no one else's.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        let start = self.0.addr().get();
        SLABS.lock().give_back(start..start + self.0.len());
    }
}

/// Returns the pages of all holes to the system.
pub(super) fn release_holes() {
    SLABS.lock().release_holes();
}

#[derive(Clone, Copy)]
struct Hole {
    start: usize,
    end: usize,
    /// The bytes that pieces have left in it since it was released. They count as its first.
    kept: usize,
}

/// All places are addresses. The spare end of its map keeps each slab's holes from joining another's.
struct Slabs {
    maps: BTreeMap<usize, MmapMut>,
    /// By their starts.
    holes: BTreeMap<usize, Hole>,
    /// Their lengths and starts.
    by_length: BTreeSet<(usize, usize)>,
    used: usize,
    kept: usize,
}

impl Slabs {
    const NONE: Slabs =
        Slabs { maps: BTreeMap::new(), holes: BTreeMap::new(), by_length: BTreeSet::new(), used: 0, kept: 0 };

    /// From the smallest hole that has room.
    fn take(&mut self, len: usize) -> Option<usize> {
        let hole = match self.by_length.range((len, 0)..).next() {
            Some(&(_, start)) => self.close(start)?,
            None => self.new_slab()?,
        };
        self.open(Hole { start: hole.start + len, end: hole.end, kept: hole.kept.saturating_sub(len) });
        self.used += len;
        Some(hole.start)
    }

    fn new_slab(&mut self) -> Option<Hole> {
        let mut map = MmapMut::map_anon(SLAB + HUGE_PAGE).ok()?;
        let _ = map.advise_range(Advice::HugePage, aligned_start(&map), SLAB);
        let start = map.as_mut_ptr().expose_provenance() + aligned_start(&map);
        self.maps.insert(start, map);
        Some(Hole { start, end: start + SLAB, kept: 0 })
    }

    fn give_back(&mut self, piece: Range<usize>) {
        let before = self.holes.range(..piece.start).next_back().filter(|(_, hole)| hole.end == piece.start);
        let mut whole = Hole { start: piece.start, end: piece.end, kept: piece.len() };
        for start in [before.map(|(&start, _)| start), Some(piece.end)] {
            if let Some(Hole { start, end, kept }) = start.and_then(|start| self.close(start)) {
                whole =
                    Hole { start: whole.start.min(start), end: whole.end.max(end), kept: whole.kept + kept };
            }
        }
        self.open(whole);
        self.used -= piece.len();
        if self.kept > MOST_KEPT.max(self.used / 16) {
            self.release_holes();
        }
    }

    fn release_holes(&mut self) {
        while let Some(&(SLAB, start)) = self.by_length.last() {
            self.close(start);
            self.maps.remove(&start);
        }
        // SAFETY: this only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        for hole in self.holes.values_mut() {
            let within = |size: usize| hole.start.next_multiple_of(size)..hole.end / size * size;
            // Linux would fill a huge page again in which anything is left.
            let around = hole.start / HUGE_PAGE * HUGE_PAGE..hole.end.next_multiple_of(HUGE_PAGE);
            for (pages, advice) in [
                (around, libc::MADV_NOHUGEPAGE),
                (within(HUGE_PAGE), libc::MADV_HUGEPAGE),
                (within(page), libc::MADV_DONTNEED),
            ] {
                // SAFETY: only the last changes any bytes. No piece has a part of its pages, which will read as zeros.
                unsafe { libc::madvise(ptr::with_exposed_provenance_mut(pages.start), pages.len(), advice) };
            }
            hole.kept = 0;
        }
        self.kept = 0;
    }

    fn open(&mut self, hole: Hole) {
        if hole.start < hole.end {
            self.holes.insert(hole.start, hole);
            self.by_length.insert((hole.end - hole.start, hole.start));
            self.kept += hole.kept;
        }
    }

    /// If one starts there.
    fn close(&mut self, start: usize) -> Option<Hole> {
        let hole = self.holes.remove(&start)?;
        self.by_length.remove(&(hole.end - start, start));
        self.kept -= hole.kept;
        Some(hole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_bytes_while_others_come_and_go() {
        let mut pieces: Vec<Option<(Piece, u8)>> = (0..150).map(|_| None).collect();
        for turn in 1..2000usize {
            let draw = turn.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
            if let Some((piece, mark)) = pieces[draw % 150].take() {
                let ends = piece.bytes().chunks(4096).flat_map(|page| [page[0], page[page.len() - 1]]);
                assert!(ends.into_iter().all(|byte| byte == mark));
            } else {
                let (mut piece, mark) = (Piece::new(64 * (1 + draw % 20_011)).unwrap(), turn as u8 | 1);
                assert!(piece.bytes().as_ptr().addr().is_multiple_of(64));
                piece.bytes_mut().fill(mark);
                pieces[draw % 150] = Some((piece, mark));
            }
            if turn % 100 == 0 {
                release_holes();
            }
        }
    }

    #[test]
    fn holes_are_joined_and_reused_and_empty_slabs_go() {
        let (mut slabs, len) = (Slabs::NONE, HUGE_PAGE / 2);
        let starts: Vec<usize> = (0..40).map(|_| slabs.take(len).unwrap()).collect();
        [3, 5, 4].into_iter().for_each(|at| slabs.give_back(starts[at]..starts[at] + len));
        assert_eq!((slabs.take(2 * len), slabs.take(len)), (Some(starts[3]), Some(starts[5])));
        starts[1..].iter().rev().for_each(|&start| slabs.give_back(start..start + len));
        assert_eq!((slabs.maps.len(), slabs.holes.len(), slabs.used), (1, 1, len));
    }

    #[test]
    fn holes_that_fit_nothing_lose_their_pages_while_use_grows() {
        let (mut slabs, len) = (Slabs::NONE, HUGE_PAGE / 2);
        let starts: Vec<_> = (0..40).map(|_| [len, 1 << 16].map(|own| slabs.take(own).unwrap())[0]).collect();
        let resident = |&start: &usize| {
            let mut pages = [0u8; 256];
            // SAFETY: the range is mapped, and has at most so many pages.
            let status =
                unsafe { libc::mincore(ptr::with_exposed_provenance_mut(start), len, pages.as_mut_ptr()) };
            assert_eq!(status, 0);
            usize::from(pages.iter().any(|page| page & 1 != 0)) * len
        };
        // SAFETY: these bytes were taken above.
        starts.iter().for_each(|&start| unsafe { ptr::with_exposed_provenance_mut::<u8>(start).write(1) });
        for &start in &starts {
            slabs.give_back(start..start + len);
            slabs.take(len + len / 8).unwrap();
        }
        assert!(starts.iter().map(resident).sum::<usize>() <= MOST_KEPT);
    }
}
