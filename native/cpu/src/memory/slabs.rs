//! Blocks that share huge pages.
//!
//! Small pages lie anywhere, so they fill the sets of the L2 cache unevenly, and a model has more of them than the TLB holds.

use super::block::{HUGE_PAGE, aligned_start};
use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const SLAB: usize = 16 * HUGE_PAGE;

/// Holes keep their pages until they have grown by so much, or by a sixteenth of what is in use.
const LEAST_RELEASED: usize = 4 * HUGE_PAGE;

static SLABS: Mutex<Slabs> = Mutex::new(Slabs::NONE);

/// Initialized bytes, which go back to their slab when this is dropped.
pub(super) struct Piece(&'static mut [u8]);

impl Piece {
    /// The length must be a multiple of 64, and at most a huge page.
    pub fn new(len: usize) -> Option<Piece> {
        let start = std::ptr::with_exposed_provenance_mut(SLABS.lock().take(len)?);
        // SAFETY: until they are given back, these bytes stay mapped and are no one else's.
        Some(Piece(unsafe { std::slice::from_raw_parts_mut(start, len) }))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        let own = std::mem::take(&mut self.0).as_ptr_range();
        SLABS.lock().give_back(own.start.addr()..own.end.addr());
    }
}

/// Returns the pages of all holes to the system.
pub(super) fn release_holes() {
    SLABS.lock().release_holes();
}

/// All places are addresses. The spare end of its map keeps each slab's holes from joining another's.
struct Slabs {
    maps: BTreeMap<usize, MmapMut>,
    /// The end of each hole, by its start.
    holes: BTreeMap<usize, usize>,
    /// Their lengths and starts.
    by_length: BTreeSet<(usize, usize)>,
    used: usize,
    /// The most that was in use since the holes were last released.
    peak: usize,
}

impl Slabs {
    const NONE: Slabs =
        Slabs { maps: BTreeMap::new(), holes: BTreeMap::new(), by_length: BTreeSet::new(), used: 0, peak: 0 };

    /// From the smallest hole that has room.
    fn take(&mut self, len: usize) -> Option<usize> {
        let hole = match self.by_length.range((len, 0)..).next() {
            Some(&(_, start)) => start..self.close_hole(start)?,
            None => self.new_slab()?,
        };
        self.open_hole(hole.start + len..hole.end);
        self.used += len;
        self.peak = self.peak.max(self.used);
        Some(hole.start)
    }

    fn new_slab(&mut self) -> Option<Range<usize>> {
        let mut map = MmapMut::map_anon(SLAB + HUGE_PAGE).ok()?;
        let _ = map.advise_range(Advice::HugePage, aligned_start(&map), SLAB);
        let start = map.as_mut_ptr().expose_provenance() + aligned_start(&map);
        self.maps.insert(start, map);
        Some(start..start + SLAB)
    }

    fn give_back(&mut self, piece: Range<usize>) {
        let before = self.holes.range(..piece.start).next_back().filter(|&(_, &end)| end == piece.start);
        let start = before.map_or(piece.start, |(&start, _)| start);
        self.close_hole(start);
        let end = self.close_hole(piece.end).unwrap_or(piece.end);
        self.open_hole(start..end);
        self.used -= piece.len();
        if self.peak - self.used > LEAST_RELEASED.max(self.used / 16) {
            self.release_holes();
        }
    }

    fn release_holes(&mut self) {
        while let Some(&(SLAB, start)) = self.by_length.last() {
            self.close_hole(start);
            self.maps.remove(&start);
        }
        // SAFETY: this only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        for &(len, start) in self.by_length.range((page, 0)..) {
            let pages = start.next_multiple_of(page)..(start + len) / page * page;
            let address = std::ptr::with_exposed_provenance_mut(pages.start);
            // SAFETY: no piece has a part of these pages, and they will read as zeros.
            unsafe { libc::madvise(address, pages.len(), libc::MADV_DONTNEED) };
        }
        self.peak = self.used;
    }

    fn open_hole(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.by_length.insert((hole.len(), hole.start));
        }
    }

    /// Returns its end, if one starts there.
    fn close_hole(&mut self, start: usize) -> Option<usize> {
        let end = self.holes.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        Some(end)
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
}
