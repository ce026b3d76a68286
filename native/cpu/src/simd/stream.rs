//! Stores that bypass the caches. An ordinary store first reads the line that it overwrites.

use crate::simd::isa::prefetch;
use crate::simd::{F32s, Simd};
use bytemuck::pod_align_to_mut;

/// Results this large would not stay in a cache anyway.
pub(crate) const STREAMED_BYTES: usize = 24 << 20;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

/// Dropping it orders the thread's streamed stores before whatever hands their target to a reader.
pub(crate) struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// Copies under a [`Fence`], and meanwhile fetches as many bytes from each `upcoming` address.
pub(crate) fn copy(_: &Fence, source: &[u8], target: &mut [u8], upcoming: [*const u8; 2]) {
    #[inline(always)]
    fn copy_lines<S: Simd>(simd: S, source: &[[u8; 64]], target: &mut [Line], upcoming: [*const u8; 2]) {
        for (index, (line, &bytes)) in target.iter_mut().zip(source).enumerate() {
            prefetch(upcoming[0].wrapping_add(64 * index));
            prefetch(upcoming[1].wrapping_add(64 * index));
            let values: [f32; 16] = bytemuck::cast(bytes);
            for (to, from) in line.0.chunks_exact_mut(F32s::<S>::LEN).zip(values.chunks_exact(F32s::<S>::LEN))
            {
                // SAFETY: a whole, aligned vector of the line.
                unsafe { simd.stream(F32s::from_slice(simd, from), to.as_mut_ptr()) };
            }
        }
    }
    let (head, lines, tail) = pod_align_to_mut::<u8, Line>(target);
    let (first, rest) = source.split_at(head.len());
    let (whole, last) = rest.as_chunks();
    head.copy_from_slice(first);
    dispatch!(simd => copy_lines(simd, whole, lines, upcoming));
    tail.copy_from_slice(last);
}
