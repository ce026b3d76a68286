//! Copies of many short pieces, for which a call of the C library would take longer than the copy.

use crate::threads::Shared;
use bytemuck::Pod;

/// Copies each source to its target, which both have `len` elements.
#[inline(always)]
pub(crate) fn copy_each<'a, T: Pod>(len: usize, pairs: impl Iterator<Item = (&'a [T], &'a mut [T])>) {
    // Two parts of a known size cover any piece up to twice as long.
    macro_rules! in_parts {
        ($bytes:literal) => {
            for (source, target) in pairs {
                let part = $bytes / size_of::<T>();
                let (source, target) = (&source[..len], &mut target[..len]);
                target[..part].copy_from_slice(&source[..part]);
                target[len - part..][..part].copy_from_slice(&source[len - part..][..part]);
            }
        };
    }
    match len * size_of::<T>() {
        _ if len == 1 => pairs.for_each(|(source, target)| target[0] = source[0]),
        2..=4 if const { size_of::<T>() <= 2 } => in_parts!(2),
        5..=8 if const { size_of::<T>() <= 4 } => in_parts!(4),
        9..=16 => in_parts!(8),
        17..=32 => in_parts!(16),
        33..=64 => in_parts!(32),
        65..=128 => in_parts!(64),
        _ => pairs.for_each(|(source, target)| target.copy_from_slice(source)),
    }
}

/// Between two matrices of a shape, whose rows each lie some way apart.
#[inline(never)]
pub(crate) fn copy_rows<T: Pod>(
    (source, apart): (&[T], usize),
    [rows, len]: [usize; 2],
    (target, pitch): (&mut [T], usize),
) {
    assert!(pitch >= len);
    let (from, to) =
        (source[..(rows - 1) * apart + len].as_ptr(), target[..(rows - 1) * pitch + len].as_mut_ptr());
    // SAFETY: the slices above hold all rows, and those of the target do not overlap.
    let pair = |row: usize| unsafe {
        (
            std::slice::from_raw_parts(from.add(row * apart), len),
            std::slice::from_raw_parts_mut(to.add(row * pitch), len),
        )
    };
    copy_each(len, (0..rows).map(pair))
}

/// Copies so many elements, which lie a stride apart from a position on each side. Only the ends are checked.
///
/// # Safety
/// No other thread may use the target's elements meanwhile.
#[inline(never)]
pub(crate) unsafe fn copy_strided<T: Pod>(
    (source, first, stride): (&[T], usize, isize),
    count: usize,
    (target, position, pitch): (&Shared<T>, usize, isize),
) {
    let fits = |first: usize, stride: isize, len: usize| {
        let last = first as i128 + (count as i128 - 1) * stride as i128;
        first < len && (0..len as i128).contains(&last)
    };
    assert!(fits(first, stride, source.len()) && fits(position, pitch, target.len()));
    let (from, to) = (source.as_ptr().wrapping_add(first), target.address(position).cast_mut());
    for step in 0..count as isize {
        // SAFETY: both lie between the ends.
        unsafe { *to.offset(step * pitch) = *from.offset(step * stride) };
    }
}
