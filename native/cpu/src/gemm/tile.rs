//! The register tile: a few rows times a few vectors of columns.

use crate::arrays::matrix::store;
use crate::math::number::Real;
use crate::simd::isa::{Present, once, opaque, prefetch};
use crate::simd::{Lanes, Simd};
use corten_base::Element;

pub(super) const ROWS: usize = 6;

/// Vectors per tile row: 24 accumulators where there are 32 registers, and 12 where there are 16.
#[inline(always)]
pub(super) const fn vectors<S: Simd>() -> usize {
    if S::HAS_32_REGISTERS { 4 } else { 2 }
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

    /// Fetches a tile of so many vectors.
    #[inline(always)]
    fn prefetch<S: Simd>(&self, vectors: usize) {
        for row in 0..ROWS {
            for line in 0..(vectors * S::BYTES).div_ceil(64) {
                prefetch(self.at(row, line * 64 / size_of::<T>()));
            }
        }
    }
}

/// Three times this has no fraction in float32, even with up to this added or taken away.
pub(super) const MOST_ROUNDED: f64 = (1 << 22) as f64;

/// The activations that are cheap enough to apply in registers, in their order. NaN stays.
#[derive(Clone, Copy)]
pub(crate) struct Curve<T> {
    pub lowest: Option<T>,
    pub highest: Option<T>,
    /// The factors before and after rounding to a whole number, which the two bounds keep below [`MOST_ROUNDED`].
    pub rounding: Option<[T; 2]>,
    pub is_hard_swish: bool,
}

impl<T: Real> Curve<T> {
    pub const NONE: Self = Curve { lowest: None, highest: None, rounding: None, is_hard_swish: false };

    pub fn is_none(&self) -> bool {
        self.lowest.is_none() && self.highest.is_none() && !self.is_hard_swish
    }

    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, values: &mut [Lanes<T, S>]) {
        let number = |value: f64| Lanes::<T, S>::splat(simd, value.cast());
        if let Some(low) = self.lowest {
            let low = Lanes::splat(simd, low);
            for value in &mut *values {
                *value = value.replace_where_above(low, *value, low);
            }
        }
        if let Some(high) = self.highest {
            let high = Lanes::splat(simd, high);
            for value in &mut *values {
                *value = value.replace_where_above(*value, high, high);
            }
        }
        if const { T::IS_SINGLE }
            && let Some([before, after]) = self.rounding
        {
            let carrier = number(3.0 * MOST_ROUNDED);
            for value in &mut *values {
                *value = (*value * before + carrier - carrier) * after;
            }
        }
        if self.is_hard_swish {
            for value in values {
                *value =
                    *value * ((*value + number(3.0)).max(number(0.0)).min(number(6.0)) * number(1.0 / 6.0));
            }
        }
    }
}

/// Where the left operand's rows lie. Each is `runs` runs of `len` elements, from the element `first` on.
#[derive(Clone, Copy)]
pub(super) struct Source<T> {
    pub rows: Rows<T>,
    /// Unless it is null, this has the starts of the runs instead, with a row for each tile.
    pub table: Rows<[*const T; ROWS]>,
    pub runs: usize,
    pub first: usize,
    pub len: usize,
    /// A run that starts here in every row of a tile adds nothing. It may be null.
    pub zeros: *const T,
}

/// `target = curve(left × right + addends)`, for tiles that lie one below the other.
pub(super) struct Tile<T> {
    /// Where the first lies in `left`, the addends and the target. With a table it is that table's start of a tile.
    pub corner: [usize; 2],
    pub count: usize,
    pub left: Source<T>,
    pub right: Rows<T>,
    pub addends: [Option<Rows<T>>; 3],
    pub curve: Curve<T>,
    pub target: Rows<T>,
    /// What is read or written once a tile has been summed.
    pub awaited: [Option<Rows<T>>; 2],
    /// Memory that a later tile needs, and the bytes of it to fetch at every second step: at most 256.
    pub upcoming: (*const u8, usize),
}

impl<T: Real> Tile<T> {
    /// # Safety
    /// With `columns` as `vectors` whole vectors: from the corner on, `left` must hold `count` times `rows` rows, and the
    /// addends and the (writable) target as many rows of `columns`. `right` has a row of `columns` for each step.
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
        simd.enable(once(
            #[inline(always)]
            || unsafe {
                let mut upcoming = self.upcoming.0;
                for turn in 0..self.count {
                    self.accumulate::<S, ROWS, VECTORS>(simd, turn, &mut upcoming);
                }
            },
        ));
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        turn: usize,
        upcoming: &mut *const u8,
    ) {
        let (&Tile { left, right, upcoming: (_, pace), .. }, top) = (self, self.corner[0] + turn * ROWS);
        let column = self.corner[1];
        let (lanes, zero) = (Lanes::<T, S>::LEN, Lanes::<T, S>::splat(simd, T::ZERO));
        for rows in self.awaited.iter().flatten() {
            Rows(rows.at(top, column), rows.1).prefetch::<S>(VECTORS);
        }
        let (mut sums, mut from_right) = ([[zero; VECTORS]; ROWS], right.0);
        for run in 0..left.runs {
            // With two ways to find them, each row gets a register, where the compiler would add strides at every step.
            let (mut starts, mut at) = ([left.rows.0; ROWS], left.first);
            for row in 0..ROWS {
                starts[row] = match left.table.0.is_null() {
                    true => left.rows.at(top + row, 0),
                    // SAFETY: the table has this tile and this run.
                    false => unsafe { (*left.table.at(top / self::ROWS, run))[row] },
                };
            }
            if starts[0] == self.left.zeros && starts.iter().all(|&start| start == starts[0]) {
                from_right = from_right.wrapping_offset(left.len as isize * right.1);
                continue;
            }
            macro_rules! step {
                ($offset:literal) => {
                    let mut columns = [zero; VECTORS];
                    for vector in 0..VECTORS {
                        // SAFETY: the step is within the run, so this is inside `right`.
                        columns[vector] = unsafe { Lanes::read(simd, from_right.add(vector * lanes)) };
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
            let mut len = left.len;
            if const { VECTORS == 1 && S::BYTES == 64 } {
                // Here each product reads its own factor, which takes Intel's CPUs two operations if it needs an index.
                for start in &mut starts {
                    *start = start.wrapping_add(at);
                }
                at = 0;
                while len >= 4 {
                    prefetch(*upcoming);
                    prefetch(upcoming.wrapping_add(pace));
                    *upcoming = upcoming.wrapping_add(2 * pace);
                    step!(0);
                    step!(1);
                    step!(2);
                    step!(3);
                    for start in &mut starts {
                        *start = opaque(start.wrapping_add(4));
                    }
                    len -= 4;
                }
            }
            macro_rules! pairs_of_steps {
                ($($quarter:literal)*) => {
                    for _ in 0..len / 2 {
                        $(prefetch(upcoming.wrapping_add($quarter * (pace / 4)));)*
                        *upcoming = upcoming.wrapping_add(pace);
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
            for _ in 0..len % 2 {
                step!(0);
            }
        }
        macro_rules! add {
            ($addend:expr) => {
                if let Some(addend) = $addend {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let address = addend.at(top + row, column + vector * lanes);
                            // SAFETY: inside the addend.
                            let term = unsafe { Lanes::<T, S>::read(simd, address) };
                            sums[row][vector] = sums[row][vector] + term;
                        }
                    }
                }
            };
        }
        add!(self.addends[0]);
        add!(self.addends[1]);
        add!(self.addends[2]);
        self.curve.apply(simd, sums.as_flattened_mut());
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                // SAFETY: inside the target.
                unsafe {
                    store::<T, S>(
                        sums[row][vector],
                        self.target.at(top + row, column + vector * lanes).cast_mut(),
                    )
                };
            }
        }
    }
}
