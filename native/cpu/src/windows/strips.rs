//! Sums of shifted planes, by strips one vector wide. Taps that lie below each other share the rows that they load.

use crate::math::number::Real;
use crate::simd::{Lanes, Simd};

/// The rows whose sums stay in registers.
const ROWS: usize = 8;

/// The weights that stay there beside them.
const LONGEST: usize = 5;

/// Taps that each read one row below the one before.
struct Chain {
    start: usize,
    len: usize,
    taps: [usize; LONGEST],
}

pub(super) struct Strips {
    chains: Vec<Chain>,
    pitch: usize,
    height: usize,
    width: usize,
}

impl Strips {
    /// From each tap's start and its index in the filter, for sums of a shape. None where few loads would be shared, or
    /// many lanes idle.
    pub fn of(
        reads: &[[usize; 2]],
        pitch: usize,
        [height, width]: [usize; 2],
        lanes: usize,
    ) -> Option<Strips> {
        if height < ROWS
            || 2 * height.next_multiple_of(ROWS) * width.next_multiple_of(lanes) > 3 * height * pitch
        {
            return None;
        }
        let (mut reads, mut chains) = (reads.to_vec(), Vec::<Chain>::new());
        reads.sort_unstable_by_key(|&[start, _]| (start % pitch, start));
        for &[start, tap] in &reads {
            match chains.last_mut() {
                Some(own) if own.len < LONGEST && own.start + own.len * pitch == start => {
                    own.taps[own.len] = tap;
                    own.len += 1;
                }
                _ => chains.push(Chain { start, len: 1, taps: [tap; LONGEST] }),
            }
        }
        (reads.len() > 2 * chains.len()).then_some(Strips { chains, pitch, height, width })
    }

    /// Writes rows that lie end to end. One that is shorter than a vector runs on into what follows it.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn weigh<T: Real, S: Simd>(&self, simd: S, values: &[T], filter: &[T], sums: &mut [T]) {
        let (&Strips { pitch, height, width, .. }, lanes) = (self, Lanes::<T, S>::LEN);
        // The last of each overlaps the one before.
        for top in (0..height).step_by(ROWS).map(|top| top.min(height - ROWS)) {
            for left in (0..width).step_by(lanes).map(|left| left.min(width.saturating_sub(lanes))) {
                let mut totals = [Lanes::<T, S>::splat(simd, T::ZERO); ROWS];
                for chain in &self.chains {
                    let rows = (&values[chain.start + top * pitch + left..], pitch);
                    match chain.len {
                        1 => add::<T, S, 1>(simd, rows, filter, &chain.taps, &mut totals),
                        2 => add::<T, S, 2>(simd, rows, filter, &chain.taps, &mut totals),
                        3 => add::<T, S, 3>(simd, rows, filter, &chain.taps, &mut totals),
                        4 => add::<T, S, 4>(simd, rows, filter, &chain.taps, &mut totals),
                        _ => add::<T, S, LONGEST>(simd, rows, filter, &chain.taps, &mut totals),
                    }
                }
                for row in 0..ROWS {
                    totals[row].store_within(&mut sums[(top + row) * width + left..]);
                }
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add<T: Real, S: Simd, const N: usize>(
    simd: S,
    (values, pitch): (&[T], usize),
    filter: &[T],
    taps: &[usize; LONGEST],
    totals: &mut [Lanes<T, S>; ROWS],
) {
    let (lanes, mut weights) = (Lanes::<T, S>::LEN, [Lanes::<T, S>::splat(simd, T::ZERO); N]);
    for tap in 0..N {
        weights[tap] = Lanes::splat(simd, filter[taps[tap]]);
    }
    assert!(
        pitch
            .checked_mul(ROWS + N - 2)
            .is_some_and(|last| last <= values.len() && lanes <= values.len() - last)
    );
    for line in 0..ROWS + N - 1 {
        // SAFETY: the last line ends within the values.
        let own = Lanes::<T, S>::from_slice(simd, unsafe {
            values.get_unchecked(line * pitch..line * pitch + lanes)
        });
        for tap in 0..N {
            if tap <= line && line - tap < ROWS {
                totals[line - tap] = own.mul_add(weights[tap], totals[line - tap]);
            }
        }
    }
}
