//! Memory as it comes from the system.

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

pub(super) const HUGE_PAGE: usize = 2 << 20;

/// Blocks up to this size come from the heap, and are cached per thread. Neither needs a lock.
pub(super) const SMALL: usize = 32 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; 64]);

/// Initialized bytes that start on a cache line.
pub(super) enum Block {
    Heap(Box<[CacheLine]>),
    #[cfg(target_os = "linux")]
    Carved(super::slabs::Piece),
    /// Mapped with one huge page to spare, so that the part in use can start on a huge page.
    Mapped(MmapMut),
}

impl Block {
    /// `capacity` must be a multiple of 64. The first owner touches only `used` bytes of it.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn allocate(capacity: usize, used: usize) -> Option<Block> {
        #[cfg(target_os = "linux")]
        if capacity > SMALL && capacity < HUGE_PAGE {
            return super::slabs::Piece::new(capacity).map(Block::Carved);
        }
        if capacity < HUGE_PAGE {
            return bytemuck::try_zeroed_slice_box(capacity / size_of::<CacheLine>()).ok().map(Block::Heap);
        }
        let map = MmapMut::map_anon(capacity + HUGE_PAGE).ok()?;
        // Only advice: without huge pages the memory is slower to touch, but works. A last one that would stay mostly
        // empty is left out, since a model has a hundred of those.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(
            memmap2::Advice::HugePage,
            aligned_start(&map),
            capacity.min((used + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE),
        );
        Some(Block::Mapped(map))
    }

    pub fn capacity(&self) -> usize {
        match self {
            Block::Heap(lines) => size_of_val::<[CacheLine]>(lines),
            #[cfg(target_os = "linux")]
            Block::Carved(piece) => piece.bytes().len(),
            Block::Mapped(map) => map.len() - HUGE_PAGE,
        }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Block::Heap(lines) => bytemuck::cast_slice(lines),
            #[cfg(target_os = "linux")]
            Block::Carved(piece) => piece.bytes(),
            Block::Mapped(map) => &map[aligned_start(map)..],
        }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Block::Heap(lines) => bytemuck::cast_slice_mut(lines),
            #[cfg(target_os = "linux")]
            Block::Carved(piece) => piece.bytes_mut(),
            Block::Mapped(map) => {
                let start = aligned_start(map);
                &mut map[start..]
            }
        }
    }
}

pub(super) fn aligned_start(map: &MmapMut) -> usize {
    map.as_ptr().addr().wrapping_neg() % HUGE_PAGE
}

/// Glibc keeps the pages of small allocations that were freed, unless it is asked for them.
pub fn release_freed_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> i32;
        }
        malloc_trim(0);
    }
}
