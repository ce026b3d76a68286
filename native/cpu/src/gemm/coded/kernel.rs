//! A few rounded rows times a panel, written once over the byte instructions of each CPU.

use super::format::{Format, GROUP, LINE, NUMBERS, PANEL, STRETCH, Scales};
use super::rounding::{Rounded, Rounding};
use super::{Plan, Product};
use crate::arrays::matrix::MatrixMut;
use crate::arrays::reader::Reader;
use crate::memory::Scratch;
use crate::simd::isa::prefetch_near;
use crate::{View, threads};
use corten_base::{DType, Result};

/// The bytes ahead of a panel's reader that are fetched. Those of both panels must last a quick core through memory's
/// latency.
const AHEAD: usize = 3072;

/// So many bytes of panels stay in the L2 cache, while all rows pass them.
const SHARED_BYTES: usize = 160 << 10;

/// Vectors with a lane for each row of a panel.
///
/// # Safety
/// Every method needs the set's instructions, and addresses need as many bytes as are read.
pub(super) trait Set {
    /// For codes of 8 bits. Two planes meet them as signed bytes, from which the set takes the middle.
    const FINE: Rounding;

    type Bytes: Copy;
    type Sums: Copy;
    type Floats: Copy;

    unsafe fn line(address: *const u8) -> Self::Bytes;

    /// Moves each byte right, or left by a negative amount, and masks it. Bits may cross between bytes before that.
    unsafe fn field(bytes: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes;
    unsafe fn either(a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;

    unsafe fn no_sums() -> Self::Sums;

    /// Adds the products of two runs of codes with two of a part of each row. Sums are taken after four such steps at most.
    unsafe fn add<const BITS: usize, const ROWS: usize>(
        sums: &mut [Self::Sums; ROWS],
        codes: [Self::Bytes; 2],
        runs: [&[i32; 2]; ROWS],
        part: usize,
    );
    unsafe fn taken<const BITS: usize>(sums: Self::Sums) -> Self::Floats;

    unsafe fn times_256(_: Self::Sums) -> Self::Sums {
        unreachable!("only a set that takes digits is asked")
    }

    unsafe fn splat(value: f32) -> Self::Floats;
    unsafe fn halves(address: *const u8) -> Self::Floats;
    unsafe fn bytes<const SIGNED: bool>(address: *const u8) -> Self::Floats;
    unsafe fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats;
    unsafe fn mul_add(a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    unsafe fn values(floats: Self::Floats) -> [f32; PANEL];
}

pub(super) struct Tile<'a> {
    scales: Scales,
    groups: usize,
    /// The rows, end to end.
    left: &'a [Rounded],
    /// Most kernels read only the first.
    panels: [&'a [u8]; 2],
}

/// Writes the sums of each of its rows with each of its panels.
pub(super) type Kernel = unsafe fn(&Tile, &mut [[f32; PANEL]]);

pub(super) struct OnVectors {
    format: Format,
    groups: usize,
    /// The rows end to end, with so many parts in each.
    left: Scratch<Rounded>,
    parts: usize,
    /// For one row with two panels, and then for 1, 2, 4 and 8 rows, up to that. The CPU has their instructions.
    tiles: &'static [Kernel],
}

#[inline(always)]
fn store(sums: &[f32; PANEL], row: &mut [f32]) {
    match row.first_chunk_mut() {
        Some(whole) => *whole = *sums,
        None => row.copy_from_slice(&sums[..row.len()]),
    }
}

impl OnVectors {
    pub fn of(input: View, format: Format) -> Result<OnVectors> {
        let ((tiles, fine), rows, depth) =
            (super::sets::current(format.bits), input.shape()[0], input.width());
        assert!(format.divides(depth));
        let rounding = if format.bits == 8 { fine } else { Rounding::Bytes };
        let parts = depth / GROUP * rounding.parts();
        let mut left = Scratch::<Rounded>::new(rows * parts)?;
        threads::for_chunks(
            &mut left,
            threads::items_per_task(rows, 2 * depth) * parts,
            rows * depth,
            |start, own| {
                let mut reader = Reader::new(input, DType::F32);
                for (first, row) in (start / parts * depth..).step_by(depth).zip(own.chunks_exact_mut(parts))
                {
                    let values = reader.read(first, depth)?;
                    rounding.round(values, row);
                }
                Ok(())
            },
        )?;
        Ok(OnVectors { format, groups: depth / GROUP, left, parts, tiles })
    }

    /// The most that one call takes.
    fn rows(&self) -> usize {
        1 << (self.tiles.len() - 2)
    }
}

impl Product for OnVectors {
    fn plan(&self) -> Plan {
        Plan { tile_rows: self.rows(), row_bytes: self.parts * size_of::<Rounded>(), tasks_of_thread: 8 }
    }

    fn multiply(&self, top: usize, weight: &[u8], mut target: MatrixMut<f32>) -> Result<()> {
        let (&OnVectors { groups, parts, format: Format { scales, .. }, .. }, count) =
            (self, target.columns().div_ceil(PANEL));
        let left = &self.left[top * parts..][..target.rows() * parts];
        let (bytes, mut sums) = (self.format.panel_bytes(groups * GROUP), [[0.0; PANEL]; 8]);
        let panel = |at: usize| &weight[at * bytes..][..bytes];
        // One row waits for memory, which serves two streams an eighth faster than one.
        let pairs = if target.rows() == 1 { count / 2 } else { 0 };
        // The tiles fetch only what lies further on.
        for line in (0..AHEAD).step_by(LINE).filter(|_| pairs > 0) {
            [0, pairs].into_iter().for_each(|at| prefetch_near(panel(at).as_ptr().wrapping_add(line)));
        }
        for first in 0..pairs {
            let both = [first, pairs + first];
            // SAFETY: the kernel is for this CPU and these bits, and the rows and panels are whole.
            unsafe { self.tiles[0](&Tile { scales, groups, left, panels: both.map(panel) }, &mut sums) };
            both.iter().zip(&sums).for_each(|(at, sums)| store(sums, &mut target.row(0)[at * PANEL..]));
        }
        let together = (SHARED_BYTES / bytes).max(1);
        for first in (2 * pairs..count).step_by(together) {
            let mut row = 0;
            while row < target.rows() {
                let size = (target.rows() - row).min(self.rows()).ilog2() as usize;
                let left = &left[row * parts..][..parts << size];
                for at in first..count.min(first + together) {
                    // SAFETY: as above.
                    unsafe {
                        self.tiles[1 + size](
                            &Tile { scales, groups, left, panels: [panel(at); 2] },
                            &mut sums,
                        )
                    };
                    for (row, sums) in (row..).zip(&sums[..1 << size]) {
                        store(sums, &mut target.row(row)[at * PANEL..]);
                    }
                }
                row += 1 << size;
            }
        }
        Ok(())
    }
}

/// Repeats a block for each value below a constant. The compiler leaves loops of this size rolled.
macro_rules! below {
    ($end:expr, $index:ident in [$($value:literal),+] $body:block) => {
        $(if $value < $end {
            let $index: usize = $value;
            $body
        })+
    };
}

/// A run of four codes for each row of the panel.
#[inline(always)]
pub(super) unsafe fn codes<S: Set, const BITS: usize>(lines: *const u8, run: usize) -> S::Bytes {
    let [(line, shift, mask), (high_line, high_shift, high_mask)] = Format::parts(BITS, run);
    // SAFETY: a group has as many lines as bits.
    unsafe {
        let low = S::field(S::line(lines.add(line * LINE)), shift as i32, mask);
        match high_mask {
            0 => low,
            _ => S::either(
                low,
                S::field(S::line(lines.add(high_line * LINE)), high_shift as i32 - 4, high_mask << 4),
            ),
        }
    }
}

/// # Safety
/// The CPU must have the set, and the tile `ROWS` rows and whole panels of so many bits.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn run<S: Set, const BITS: usize, const ROWS: usize, const PANELS: usize>(
    tile: &Tile,
    results: &mut [[f32; PANEL]],
) {
    let (format, parts) = (Format { bits: BITS, scales: tile.scales }, if BITS == 8 { 2 } else { 1 });
    let number_bytes = if BITS > 5 { NUMBERS } else { format.number_bytes() };
    // SAFETY: as the caller promises. The addresses walk through the panels as `Format` lays them out.
    unsafe {
        let starts = [tile.panels[0].as_ptr(), tile.panels[1].as_ptr()];
        let (mut totals, mut factors, mut at) = ([[S::splat(0.0); ROWS]; PANELS], 0, 0);
        let mut left = tile.left.as_ptr();
        for group in 0..tile.groups {
            if BITS != 8 && group % STRETCH == 0 {
                (factors, at) = (at, at + format.factor_bytes());
            }
            let mut rows = [left; ROWS];
            for row in 1..ROWS {
                rows[row] = left.add(row * tile.groups * parts);
            }
            below!(PANELS, side in [0, 1] {
                let [factors, numbers, lines] = [starts[side].add(factors), starts[side].add(at), starts[side].add(at + number_bytes)];
                add_group::<S, BITS, ROWS>(tile.scales, [factors, numbers, lines], rows, &mut totals[side]);
            });
            (left, at) = (left.add(parts), at + number_bytes + BITS * LINE);
        }
        for side in 0..PANELS {
            for row in 0..ROWS {
                results[side * ROWS + row] = S::values(totals[side][row]);
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_group<S: Set, const BITS: usize, const ROWS: usize>(
    scales: Scales,
    [factors, numbers, lines]: [*const u8; 3],
    rows: [*const Rounded; ROWS],
    totals: &mut [S::Floats; ROWS],
) {
    let has_words = BITS == 8 && S::FINE.has_words();
    // SAFETY: the addresses are those of a group, and of its parts in each row.
    unsafe {
        prefetch_near(numbers.wrapping_add(AHEAD));
        let mut sums = [S::no_sums(); ROWS];
        // With 6 bits each half of a group may have a scale of its own.
        below!(if BITS > 5 { 2 } else { 1 }, part in [0, 1] {
            let mut own = [&*rows[0]; ROWS];
            for row in 0..ROWS {
                own[row] = &*rows[row].add(if BITS == 8 { part } else { 0 });
            }
            below!(if BITS == 6 { 2 } else { 4 }, step in [0, 1, 2, 3] {
                let (pair, mut runs) = (if BITS == 6 { 2 * part + step } else { step }, [&[0; 2]; ROWS]);
                for row in 0..ROWS {
                    runs[row] = &own[row].runs.as_chunks().0[pair];
                }
                // Spread out like this, the fetches do not hold up the arithmetic.
                let (turn, turns) = if BITS == 8 { (4 * part + step, 8) } else { (pair, 4) };
                for line in turn * BITS / turns..(turn + 1) * BITS / turns {
                    prefetch_near(numbers.wrapping_add(AHEAD + (line + 1) * LINE));
                }
                let both = [codes::<S, BITS>(lines, 2 * pair), codes::<S, BITS>(lines, 2 * pair + 1)];
                S::add::<BITS, ROWS>(&mut sums, both, runs, part);
            });
            if !has_words || part == 1 {
                let [scale, offset] = scale_and_offset::<S, BITS>(scales, factors, numbers, part);
                for row in 0..ROWS {
                    let unit = S::mul(scale, S::splat(own[row].step));
                    totals[row] = S::mul_add(S::taken::<BITS>(sums[row]), unit, totals[row]);
                    sums[row] = S::no_sums();
                    if BITS != 8 || has_words {
                        let total = own[row].totals[if BITS == 6 { 1 + part } else { 0 }];
                        totals[row] = S::mul_add(offset, S::splat(total), totals[row]);
                    }
                }
            } else if S::FINE == Rounding::Digits {
                for row in 0..ROWS {
                    sums[row] = S::times_256(sums[row]);
                }
            }
        });
    }
}

#[inline(always)]
pub(super) unsafe fn scale_and_offset<S: Set, const BITS: usize>(
    scales: Scales,
    factors: *const u8,
    numbers: *const u8,
    part: usize,
) -> [S::Floats; 2] {
    // SAFETY: a group has the numbers that its scales imply.
    unsafe {
        let scale = match scales {
            Scales::Nested if BITS == 6 => {
                S::mul(S::halves(factors), S::bytes::<true>(numbers.add(part * PANEL)))
            }
            Scales::Nested if BITS < 6 => S::mul(S::halves(factors), S::bytes::<false>(numbers)),
            _ => S::halves(numbers),
        };
        let offset = match scales {
            Scales::Affine if BITS < 6 => S::halves(numbers.add(NUMBERS)),
            Scales::Nested if BITS < 6 => {
                S::mul(S::halves(factors.add(NUMBERS)), S::bytes::<false>(numbers.add(PANEL)))
            }
            _ => S::mul(scale, S::splat(-((1 << (BITS - 1)) as f32))),
        };
        [scale, offset]
    }
}
