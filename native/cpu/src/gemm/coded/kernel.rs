//! A few rounded rows times a panel, written once over the byte instructions of each CPU.

use super::format::{Format, GROUP, LINE, NUMBERS, PANEL, STRETCH, Scales};
use crate::arrays::matrix::MatrixMut;
use crate::simd::isa::prefetch_near;

/// The bytes ahead of a panel's reader that are fetched.
const AHEAD: usize = 2048;

/// A group of an input row: signed bytes, and what one of them stands for.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Rounded {
    runs: [i32; GROUP / 4],
    step: f32,
    /// Of the values that the bytes stand for: all, and each half.
    totals: [f32; 3],
}

/// How finely the input is rounded. Bytes would lose as much again as weights of 8 bits do, so for those each group
/// becomes two parts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rounding {
    Bytes,
    /// Bytes, and then bytes of what those leave over.
    TwoPlanes,
    /// Words of 16 bits: those at even places, and then those at odd ones.
    Words,
}

/// Returns the levels from `-most` to `most`, and their step. A value that is not finite makes that NaN or infinite.
#[inline(always)]
fn levels(values: &[f32; GROUP], most: f32) -> ([i32; GROUP], f32) {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let mut largest = ((most + 1.0) * f32::MIN_POSITIVE).to_bits();
    for value in values {
        largest = largest.max(value.abs().to_bits());
    }
    let (density, mut levels) = (most / f32::from_bits(largest), [0; GROUP]);
    for at in 0..GROUP {
        levels[at] = (values[at] * density + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    }
    (levels, f32::from_bits(largest) / most)
}

impl Rounded {
    /// With the levels as bytes.
    #[inline(always)]
    fn new(levels: &[i32; GROUP], step: f32) -> Rounded {
        let (mut bytes, mut first, mut second) = ([0i8; GROUP], 0i32, 0i32);
        for at in 0..GROUP {
            bytes[at] = levels[at] as i8;
        }
        for at in 0..GROUP / 2 {
            (first, second) = (first.wrapping_add(levels[at]), second.wrapping_add(levels[GROUP / 2 + at]));
        }
        let totals = [first.wrapping_add(second) as f32 * step, first as f32 * step, second as f32 * step];
        Rounded { runs: bytemuck::cast(bytes), step, totals }
    }
}

impl Rounding {
    pub fn parts(self) -> usize {
        if self == Rounding::Bytes { 1 } else { 2 }
    }

    #[inline(always)]
    pub fn round(self, values: &[f32], row: &mut [Rounded]) {
        for (values, parts) in values.as_chunks().0.iter().zip(row.chunks_exact_mut(self.parts())) {
            let (own, step) = levels(values, if self == Rounding::Words { 32767.0 } else { 127.0 });
            parts[0] = Rounded::new(&own, step);
            if self == Rounding::Words {
                parts[1] = parts[0];
                for (run, four) in own.as_chunks::<4>().0.iter().enumerate() {
                    parts[0].runs[run] = four[0] & 0xffff | four[2] << 16;
                    parts[1].runs[run] = four[1] & 0xffff | four[3] << 16;
                }
            } else if self == Rounding::TwoPlanes {
                let (rest, step) =
                    levels(&std::array::from_fn(|at| values[at] - own[at] as f32 * step), 127.0);
                parts[1] = Rounded::new(&rest, step);
            }
        }
    }
}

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
    panel: &'a [u8],
}

/// Writes the sums of as many rows as there is room for.
pub(super) type Kernel = unsafe fn(&Tile, &mut [[f32; PANEL]]);

pub(super) struct Kernels {
    format: Format,
    /// The most that one call takes.
    pub rows: usize,
    pub rounding: Rounding,
    /// For 1, 2, 4 and 8 rows, up to that. The CPU has their instructions.
    tiles: &'static [Kernel],
}

impl Kernels {
    pub fn of(format: Format) -> Kernels {
        let (tiles, fine) = super::sets::current(format.bits);
        let rounding = if format.bits == 8 { fine } else { Rounding::Bytes };
        Kernels { format, rows: 1 << (tiles.len() - 1), rounding, tiles }
    }

    pub fn multiply(&self, left: &[Rounded], panel: &[u8], mut target: MatrixMut<f32>) {
        let (parts, columns) = (left.len() / target.rows(), target.columns());
        let groups = parts / self.rounding.parts();
        assert!(
            self.format.divides(groups * GROUP) && panel.len() == self.format.panel_bytes(groups * GROUP)
        );
        let (mut row, mut sums) = (0, [[0.0; PANEL]; 8]);
        while row < target.rows() {
            let size = (target.rows() - row).min(self.rows).ilog2() as usize;
            let sums = &mut sums[..1 << size];
            let tile = Tile {
                scales: self.format.scales,
                groups,
                left: &left[row * parts..][..sums.len() * parts],
                panel,
            };
            // SAFETY: the kernel is for this CPU and these bits, and the sizes were just checked.
            unsafe { self.tiles[size](&tile, sums) };
            for sums in sums {
                match target.row(row).first_chunk_mut() {
                    Some(whole) => *whole = *sums,
                    None => target.row(row).copy_from_slice(&sums[..columns]),
                }
                row += 1;
            }
        }
    }
}

/// A run of four codes for each row of the panel.
#[inline(always)]
unsafe fn codes<S: Set, const BITS: usize>(lines: *const u8, run: usize) -> S::Bytes {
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
/// The CPU must have the set, and the tile `ROWS` rows and a whole panel of so many bits.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn run<S: Set, const BITS: usize, const ROWS: usize>(
    tile: &Tile,
    results: &mut [[f32; PANEL]],
) {
    let (format, mut at) = (Format { bits: BITS, scales: tile.scales }, tile.panel.as_ptr());
    // SAFETY: as the caller promises. `at` walks through the panel as `Format` lays it out.
    unsafe {
        let (mut totals, mut factors, middle) =
            ([S::splat(0.0); ROWS], at, S::splat(-((1 << (BITS - 1)) as f32)));
        for group in 0..tile.groups {
            if BITS != 8 && group % STRETCH == 0 {
                (factors, at) = (at, at.add(format.factor_bytes()));
            }
            for line in 0..=BITS {
                prefetch_near(at.wrapping_add(AHEAD + line * LINE));
            }
            let (numbers, lines) = (at, at.add(if BITS > 5 { NUMBERS } else { format.number_bytes() }));
            at = lines.add(BITS * LINE);
            // With 6 bits each half of a group may have a scale of its own.
            let (parts, stride) = (if BITS > 5 { 2 } else { 1 }, if BITS == 8 { 2 } else { 1 });
            let mut sums = [S::no_sums(); ROWS];
            for part in 0..parts {
                let first = group * stride + part % stride;
                let mut own = [tile.left.get_unchecked(first); ROWS];
                for row in 1..ROWS {
                    own[row] = tile.left.get_unchecked(row * tile.groups * stride + first);
                }
                for pair in if BITS == 6 { 2 * part..2 * part + 2 } else { 0..4 } {
                    let mut runs = [&[0; 2]; ROWS];
                    for row in 0..ROWS {
                        runs[row] = &own[row].runs.as_chunks().0[pair];
                    }
                    let both = [codes::<S, BITS>(lines, 2 * pair), codes::<S, BITS>(lines, 2 * pair + 1)];
                    S::add::<BITS, ROWS>(&mut sums, both, runs, part);
                }
                if BITS == 8 && matches!(S::FINE, Rounding::Words) && part == 0 {
                    continue;
                }
                let scale = match tile.scales {
                    Scales::Nested if BITS == 6 => {
                        S::mul(S::halves(factors), S::bytes::<true>(numbers.add(part * PANEL)))
                    }
                    Scales::Nested if BITS < 6 => S::mul(S::halves(factors), S::bytes::<false>(numbers)),
                    _ => S::halves(numbers),
                };
                let offset = match tile.scales {
                    Scales::Affine if BITS < 6 => S::halves(numbers.add(NUMBERS)),
                    Scales::Nested if BITS < 6 => {
                        S::mul(S::halves(factors.add(NUMBERS)), S::bytes::<false>(numbers.add(PANEL)))
                    }
                    _ => S::mul(scale, middle),
                };
                for row in 0..ROWS {
                    let unit = S::mul(scale, S::splat(own[row].step));
                    totals[row] = S::mul_add(S::taken::<BITS>(sums[row]), unit, totals[row]);
                    sums[row] = S::no_sums();
                    if BITS != 8 || matches!(S::FINE, Rounding::Words) {
                        let total = own[row].totals[if BITS == 6 { 1 + part } else { 0 }];
                        totals[row] = S::mul_add(offset, S::splat(total), totals[row]);
                    }
                }
            }
        }
        for row in 0..ROWS {
            results[row] = S::values(totals[row]);
        }
    }
}
