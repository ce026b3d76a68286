//! Many tiny products side by side, each in a lane. One of them alone would leave most of a vector idle.

use super::small::Sizes;
use crate::arrays::planes;
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::memory::Scratch;
use crate::simd::{BUNDLE, Floats, Simd};
use crate::threads;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::Result;

/// Products that go together, which fill whole bundles.
const GROUP: usize = 64;

/// Of both operands and the result. With more, transposing them takes longer than it saves.
const MOST_ELEMENTS: usize = 80;

pub(super) fn suits(Sizes { rows, depth, columns }: Sizes, count: usize) -> bool {
    // A longer dot product is summed in another order, whatever the size of its batch.
    (rows * columns > 1 || depth <= 4)
        && count >= GROUP
        && columns <= 5
        && rows.max(depth) <= MOST_ELEMENTS
        && rows * depth + (rows + depth) * columns <= MOST_ELEMENTS
}

/// Of dense operands, in pairs. Each result is summed in the order of the tiles.
pub(super) fn multiply<T: Real>(sizes: Sizes, operands: [&[T]; 2], results: &mut [T]) -> Result<()> {
    let Sizes { rows, depth, columns } = sizes;
    let lens = [rows * depth, depth * columns, rows * columns];
    let (count, work) = (results.len() / lens[2], 2 * lens.iter().sum::<usize>());
    let per_task = threads::items_per_task(count, work).next_multiple_of(GROUP);
    threads::for_chunks(results, per_task * lens[2], count * work, |start, chunk| {
        let mut room = Scratch::<T>::new(GROUP * (lens[0] + lens[1] + 2 * lens[2]))?;
        let (left, rest) = room.split_at_mut(GROUP * lens[0]);
        let (right, rest) = rest.split_at_mut(GROUP * lens[1]);
        let (sums, last) = rest.split_at_mut(GROUP * lens[2]);
        for (first, own) in (start / lens[2]..).step_by(GROUP).zip(chunk.chunks_mut(GROUP * lens[2])) {
            // The last group overlaps the one before.
            let first = first.min(count - GROUP);
            for (side, target) in [&mut *left, &mut *right].into_iter().enumerate() {
                let matrices = &operands[side][first * lens[side]..][..GROUP * lens[side]];
                planes::turn(cast_slice(matrices), [GROUP, lens[side]], cast_slice_mut(target));
            }
            dispatch!(simd => multiply_planes(simd, sizes, [left, right], sums));
            let skipped = last.len() - own.len();
            planes::turn(
                cast_slice(sums),
                [lens[2], GROUP],
                cast_slice_mut(if skipped > 0 { last } else { own }),
            );
            if skipped > 0 {
                own.copy_from_slice(&last[skipped..]);
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn multiply_planes<T: Real, S: Simd>(
    simd: S,
    Sizes { rows, depth, columns }: Sizes,
    [left, right]: [&[T]; 2],
    sums: &mut [T],
) {
    let len = Floats::<S, BUNDLE, T>::LEN;
    for row in 0..rows {
        for column in 0..columns {
            for lane in (0..GROUP / len).map(|bundle| bundle * len) {
                let mut total = Floats::<S, BUNDLE, T>::splat(simd, T::ZERO);
                for step in 0..depth {
                    let a = Floats::<S, BUNDLE, T>::from_slice(
                        simd,
                        &left[(row * depth + step) * GROUP + lane..][..len],
                    );
                    total = a.mul_add(
                        Floats::<S, BUNDLE, T>::from_slice(
                            simd,
                            &right[(step * columns + column) * GROUP + lane..][..len],
                        ),
                        total,
                    );
                }
                total.store_slice(&mut sums[(row * columns + column) * GROUP + lane..][..len]);
            }
        }
    }
}

/// Whether these are many short rows, such as points or colours, that become others.
pub(super) fn suits_rows(Sizes { rows, depth, columns }: Sizes) -> bool {
    rows >= 4 * GROUP && depth <= 4 && columns <= 4
}

/// One product of dense operands, with its rows side by side. Each result is summed in the order of the tiles.
pub(super) fn multiply_rows<T: Real>(
    sizes: Sizes,
    [left, right]: [&[T]; 2],
    results: &mut [T],
) -> Result<()> {
    let (Sizes { rows, depth, columns }, group) = (sizes, 8 * GROUP);
    let per_task = threads::items_per_task(rows, depth + columns).next_multiple_of(group);
    threads::for_chunks(results, per_task * columns, rows * (depth + columns), |start, chunk| {
        let mut room = Scratch::<T>::new(group * (depth + columns))?;
        for (first, own) in (start / columns..).step_by(group).zip(chunk.chunks_mut(group * columns)) {
            let count = own.len() / columns;
            let (planes, sums) = room[..count * (depth + columns)].split_at_mut(count * depth);
            planes::turn(
                cast_slice(&left[first * depth..][..count * depth]),
                [count, depth],
                cast_slice_mut(planes),
            );
            sums.fill(T::ZERO);
            dispatch!(simd => for (column, sums) in sums.chunks_exact_mut(count).enumerate() {
                let factors = [0, 1, 2, 3].map(|step: usize| right[step.min(depth - 1) * columns + column]);
                add_rows(simd, &factors[..depth], (planes, count), sums);
            });
            planes::turn(cast_slice(sums), [columns, count], cast_slice_mut(own));
        }
        Ok(())
    })
}
