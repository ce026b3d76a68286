//! The register tile: a few rows times a few vectors of columns.

use crate::arrays::matrix::store;
use crate::math::number::Real;
use crate::simd::isa::{Present, once, prefetch};
use crate::simd::{Lanes, Simd};

pub(super) const ROWS: usize = 6;

/// Vectors per tile row: 24 accumulators where there are 32 registers, and 12 where there are 16.
#[inline(always)]
pub(super) const fn vectors<S: Simd>() -> usize {
    if S::F32_LANES == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

pub(crate) fn panel_width<T: Real>(isa: Present) -> usize {
    fn width<T: Real, S: Simd>(_: S) -> usize {
        vectors::<S>() * Lanes::<T, S>::LEN
    }
    dispatch!(isa, simd => width::<T, _>(simd))
}

/// The first element of a matrix with contiguous rows, and the distance between its rows.
#[derive(Clone, Copy)]
pub(super) struct Rows<T>(pub *const T, pub isize);

impl<T> Rows<T> {
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *const T {
        self.0.wrapping_offset(row as isize * self.1 + column as isize)
    }

    #[inline(always)]
    pub fn below(&self, rows: usize) -> Rows<T> {
        Rows(self.at(rows, 0), self.1)
    }

    /// Fetches a whole tile.
    #[inline(always)]
    pub fn prefetch<S: Simd>(&self) {
        for row in 0..ROWS {
            for line in 0..(vectors::<S>() * size_of::<S::f32s>()).div_ceil(64) {
                prefetch(self.at(row, line * 64 / size_of::<T>()));
            }
        }
    }
}

/// The lowest and the highest value of a result. NaN stays.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<T>(pub Option<T>, pub Option<T>);

impl<T: Real> Bounds<T> {
    #[inline(always)]
    pub fn limit<S: Simd>(self, simd: S, mut values: Lanes<T, S>) -> Lanes<T, S> {
        if let Some(low) = self.0 {
            values = values.larger(Lanes::splat(simd, low));
        }
        if let Some(high) = self.1 {
            let high = Lanes::splat(simd, high);
            values = values.replace_where_above(values, high, high);
        }
        values
    }
}

/// `target = left × right + addends`, within bounds.
pub(super) struct Tile<T> {
    pub depth: usize,
    pub left: Rows<T>,
    pub right: Rows<T>,
    pub addends: [Option<Rows<T>>; 3],
    pub bounds: Bounds<T>,
    pub target: Rows<T>,
    /// Memory that a later tile needs, and the bytes of it to fetch at every second step: at most 256.
    pub upcoming: (*const u8, usize),
}

impl<T: Real> Tile<T> {
    /// # Safety
    /// With `columns` as `vectors` whole vectors: `left` must hold `rows` by `depth` elements, `right` `depth` by
    /// `columns`, and the addends and the (writable) target `rows` by `columns`.
    #[inline(always)]
    pub unsafe fn run<S: Simd>(&self, simd: S, rows: usize, vectors: usize) {
        macro_rules! shapes {
            ($($rows:literal)*) => {
                match (rows, vectors) {
                    $(
                        ($rows, 1) => self.compute::<S, $rows, 1>(simd),
                        ($rows, 2) => self.compute::<S, $rows, 2>(simd),
                        ($rows, 3) if const { self::vectors::<S>() > 2 } => self.compute::<S, $rows, 3>(simd),
                        ($rows, 4) if const { self::vectors::<S>() > 2 } => self.compute::<S, $rows, 4>(simd),
                    )*
                    _ => unreachable!("no tile has {rows} rows of {vectors} vectors"),
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe { shapes!(1 2 3 4 5 6) }
    }

    /// Kept out of line so that the accumulators have the registers to themselves.
    #[inline(never)]
    unsafe fn compute<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        // SAFETY: the promise made to `run`.
        simd.vectorize(once(
            #[inline(always)]
            || unsafe { self.accumulate::<S, ROWS, VECTORS>(simd) },
        ));
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        let Tile { depth, left, right, addends, bounds, target, upcoming: (mut upcoming, pace) } = *self;
        let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
        let mut sums = [[zero; VECTORS]; ROWS];
        // Hiding how the rows are related gives each a register, where the compiler would add strides at every step.
        let mut starts = [left.0; ROWS];
        for row in 0..ROWS {
            starts[row] = left.at(row, 0);
        }
        let (starts, mut at, mut from_right) = (std::hint::black_box(starts), 0, right.0);
        macro_rules! step {
            ($offset:literal) => {
                let mut columns = [zero; VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: the step is below `depth`, so this is inside `right`.
                    columns[vector] = unsafe { Lanes::<T, S>::read(simd, from_right.add(vector * lanes)) };
                }
                for row in 0..ROWS {
                    // SAFETY: likewise inside `left`.
                    let value = Lanes::<T, S>::splat(simd, unsafe { *starts[row].add(at + $offset) });
                    for vector in 0..VECTORS {
                        sums[row][vector] = value.mul_add(columns[vector], sums[row][vector]);
                    }
                }
                from_right = from_right.wrapping_offset(right.1);
            };
        }
        macro_rules! pairs_of_steps {
            ($($quarter:literal)*) => {
                for _ in 0..depth / 2 {
                    $(prefetch(upcoming.wrapping_add($quarter * (pace / 4)));)*
                    upcoming = upcoming.wrapping_add(pace);
                    step!(0);
                    step!(1);
                    at += 2;
                }
            };
        }
        if pace > 64 {
            pairs_of_steps!(0 1 2 3)
        } else {
            pairs_of_steps!(0)
        }
        for _ in 0..depth % 2 {
            step!(0);
        }
        macro_rules! add {
            ($addend:expr) => {
                if let Some(addend) = $addend {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            // SAFETY: inside the addend.
                            let term = unsafe { Lanes::<T, S>::read(simd, addend.at(row, vector * lanes)) };
                            sums[row][vector] = sums[row][vector] + term;
                        }
                    }
                }
            };
        }
        add!(addends[0]);
        add!(addends[1]);
        add!(addends[2]);
        if bounds.0.is_some() || bounds.1.is_some() {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = bounds.limit(simd, sums[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                // SAFETY: inside the target.
                unsafe { store::<T, S>(sums[row][vector], target.at(row, vector * lanes).cast_mut()) };
            }
        }
    }
}
