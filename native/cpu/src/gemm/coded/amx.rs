//! Sixteen rows times a panel on Intel's matrix registers, with the same bits as the vector kernels give.
//!
//! Each group has scales of its own, so its sums leave the registers and are scaled as vectors, while the next groups are
//! multiplied.

#![allow(clippy::needless_range_loop)]

use super::format::{Format, GROUP, LINE, PANEL};
use super::kernel::{codes, scale_and_offset};
use super::rounding::{Rounded, Rounding};
use super::sets::x86::Avx512;
use super::{Plan, Product};
use crate::arrays::matrix::MatrixMut;
use crate::arrays::reader::Reader;
use crate::memory::Scratch;
use crate::simd::amx::{Amx, SIDE, add_product, clear, load, store};
use crate::simd::isa::{prefetch, prefetch_near};
use crate::{View, threads};
use bytemuck::{Pod, Zeroable};
use corten_base::{DType, Result};
use std::arch::x86_64::*;
use std::ops::Range;

/// So many groups of the rows stay in the L1 cache, while the panels pass them.
const MOST_GROUPS: usize = 24;

/// That are unpacked together, and stay in the L2 cache.
const PANELS: usize = 12;

/// One group of sixteen rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Left {
    /// The levels as signed bytes. Only those of 16 bits have a second digit.
    planes: [[[u8; GROUP]; SIDE]; 2],
    steps: [f32; SIDE],
    /// For each part of the group.
    totals: [[f32; SIDE]; 2],
}

/// One group of a panel, with a byte for each code.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Right {
    lines: [[u8; LINE]; GROUP / 4],
    /// The scales and the offsets, for each part of the group.
    numbers: [[__m512; 2]; 2],
}

/// With 6 bits each half of a group has a scale of its own.
const fn parts(bits: usize) -> usize {
    if bits == 6 { 2 } else { 1 }
}

pub(super) struct OnMatrices {
    amx: Amx,
    format: Format,
    groups: usize,
    /// The groups of each sixteen rows in turn.
    left: Scratch<Left>,
}

impl OnMatrices {
    /// None where vectors are quicker, or there is nothing else.
    pub fn of(input: View, format: Format) -> Result<Option<OnMatrices>> {
        let (rows, depth) = (input.shape()[0], input.width());
        let Some(amx) = (rows > if format.bits == 6 { 12 } else { 8 }).then(Amx::granted).flatten() else {
            return Ok(None);
        };
        let (groups, rounding) =
            (depth / GROUP, if format.bits == 8 { Rounding::Digits } else { Rounding::Bytes });
        let mut left = Scratch::<Left>::new(rows.div_ceil(SIDE) * groups)?;
        threads::for_chunks(&mut left, groups, rows * depth, |start, own| {
            let (mut reader, first) = (Reader::new(input, DType::F32), start / groups * SIDE);
            let mut rounded = Scratch::new(groups * rounding.parts())?;
            if first + SIDE > rows {
                own.fill(Left::zeroed());
            }
            for row in first..rows.min(first + SIDE) {
                let values = reader.read(row * depth, depth)?;
                rounding.round(values, &mut rounded);
                place(format.bits, &rounded, row - first, own);
            }
            Ok(())
        })?;
        Ok(Some(OnMatrices { amx, format, groups, left }))
    }

    /// # Safety
    /// The format must have so many bits.
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn multiply_with<const BITS: usize>(
        &self,
        top: usize,
        weight: &[u8],
        mut target: MatrixMut<f32>,
    ) -> Result<()> {
        let (groups, panels) = (self.groups, target.columns().div_ceil(PANEL));
        let (bytes, together) =
            (self.format.panel_bytes(groups * GROUP), groups.div_ceil(groups.div_ceil(MOST_GROUPS)));
        let (mut unpacked, weight) =
            (Scratch::<Right>::new(PANELS.min(panels) * together)?, &weight[..panels * bytes]);
        let ([rows, words], mut registers) = ([SIDE, GROUP / 4 / parts(BITS)], self.amx.engage());
        let (sums, left, right) = ([rows, PANEL], [rows, words], [words, PANEL]);
        registers.set_up([sums, sums, sums, sums, left, left, right, right]);
        for start in (0..groups).step_by(together) {
            let own = start..groups.min(start + together);
            for first in (0..panels).step_by(PANELS) {
                let columns = first * PANEL..target.columns().min((first + PANELS) * PANEL);
                let unpacked = &mut unpacked[..columns.len().div_ceil(PANEL) * own.len()];
                for (panel, right) in
                    weight[first * bytes..].chunks(bytes).zip(unpacked.chunks_mut(own.len()))
                {
                    unpack::<BITS>(self.format, panel, own.clone(), right);
                }
                // Meanwhile the rows take turns to fetch what is unpacked next.
                let (next, next_start) =
                    if first + PANELS < panels { (first + PANELS, start) } else { (0, own.end) };
                let ahead = weight.as_ptr().wrapping_add(next * bytes + self.format.group_at(next_start));
                let pace = (BITS + 1).div_ceil(target.rows().div_ceil(SIDE));
                for row in (0..target.rows()).step_by(SIDE) {
                    let left = &self.left[(top + row) / SIDE * groups..][own.clone()];
                    let rows = row..target.rows().min(row + SIDE);
                    for (at, right) in unpacked.chunks(own.len()).enumerate() {
                        let column = columns.start + at * PANEL;
                        let tile = target.block(rows.clone(), column..columns.end.min(column + PANEL));
                        let upcoming = ahead.wrapping_add(at * bytes + row / SIDE * own.len() * pace * LINE);
                        // The next tile's results are mostly in no near cache.
                        (0..SIDE).for_each(|row| prefetch_near(tile.address(row, PANEL)));
                        // SAFETY: the registers are set up for these bits.
                        unsafe { add_groups::<BITS>(left, right, (tile, start == 0), (upcoming, pace)) };
                    }
                }
            }
        }
        Ok(())
    }
}

impl Product for OnMatrices {
    fn plan(&self) -> Plan {
        Plan { tile_rows: SIDE, row_bytes: self.groups * size_of::<Left>() / SIDE, tasks_of_thread: 4 }
    }

    fn multiply(&self, top: usize, weight: &[u8], target: MatrixMut<f32>) -> Result<()> {
        // SAFETY: AMX comes with AVX-512.
        unsafe {
            match self.format.bits {
                4 => self.multiply_with::<4>(top, weight, target),
                5 => self.multiply_with::<5>(top, weight, target),
                6 => self.multiply_with::<6>(top, weight, target),
                _ => self.multiply_with::<8>(top, weight, target),
            }
        }
    }
}

/// Puts a rounded row into its place among the sixteen.
fn place(bits: usize, rounded: &[Rounded], row: usize, groups: &mut [Left]) {
    for (digits, left) in rounded.chunks_exact(rounded.len() / groups.len()).zip(groups) {
        for (plane, digit) in left.planes.iter_mut().zip(digits) {
            plane[row] = bytemuck::cast(digit.runs);
        }
        let Rounded { step, totals, .. } = digits[0];
        [left.steps[row], left.totals[0][row], left.totals[1][row]] =
            [step, totals[parts(bits) - 1], totals[2]];
    }
}

#[target_feature(enable = "avx512f,avx512bw")]
fn unpack<const BITS: usize>(format: Format, panel: &[u8], groups: Range<usize>, target: &mut [Right]) {
    assert!(format.bits == BITS);
    for (group, right) in groups.zip(target) {
        let factors = panel[format.factors_of(group)..].as_ptr();
        let numbers = panel[format.group_at(group)..][..format.group_bytes()].as_ptr();
        // SAFETY: the group is whole, and its factors lie before it.
        unsafe {
            for run in 0..GROUP / 4 {
                right.lines[run] =
                    bytemuck::cast(codes::<Avx512<true>, BITS>(numbers.add(format.number_bytes()), run));
            }
            for part in 0..parts(BITS) {
                right.numbers[part] =
                    scale_and_offset::<Avx512<true>, BITS>(format.scales, factors, numbers, part);
            }
        }
    }
}

/// Adds the groups' products to a tile, or at first to zero, and fetches `upcoming.1` lines for each group.
///
/// # Safety
/// The registers must be set up for the bits.
#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn add_groups<const BITS: usize>(
    left: &[Left],
    right: &[Right],
    (tile, is_first): (MatrixMut<f32>, bool),
    (mut upcoming, pace): (*const u8, usize),
) {
    assert!(left.len() == right.len() && tile.rows() <= SIDE && tile.columns() <= PANEL);
    let count = left.len() * parts(BITS);
    let lanes = |row: usize| if row < tile.rows() { ((1u32 << tile.columns()) - 1) as u16 } else { 0 };
    let (mut totals, mut sums) =
        ([_mm512_setzero_ps(); SIDE], [const { std::mem::MaybeUninit::<[[__m512i; SIDE]; 2]>::uninit() }; 2]);
    let sums = [sums[0].as_mut_ptr().cast::<__m512i>(), sums[1].as_mut_ptr().cast()];
    // Three parts are under way: one is multiplied, the one before leaves its registers, and the one before that is scaled.
    macro_rules! turn {
        ($at:expr, $side:literal) => {
            let at = $at;
            if at < count {
                let (group, part) = (at / parts(BITS), at % parts(BITS));
                let (planes, lines) = (&left.get_unchecked(group).planes, &right.get_unchecked(group).lines);
                clear!(2 * $side);
                load!(4, planes[0].as_flattened().as_ptr().add(part * GROUP / 2), GROUP / 4);
                load!(6 + $side, lines.as_ptr().add(part * GROUP / 8), LINE / 4);
                add_product!("tdpbsud", 2 * $side, 4, 6 + $side);
                if BITS == 8 {
                    clear!(2 * $side + 1);
                    load!(5, planes[1].as_ptr(), GROUP / 4);
                    add_product!("tdpbsud", 2 * $side + 1, 5, 6 + $side);
                }
                for _ in 0..if part == 0 { pace } else { 0 } {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(LINE);
                }
            }
            if at.wrapping_sub(1) < count {
                store!(2 - 2 * $side, sums[1 - $side], PANEL);
                if BITS == 8 {
                    store!(3 - 2 * $side, sums[1 - $side].add(SIDE), PANEL);
                }
            }
            if at.wrapping_sub(2) < count {
                let (group, part) = ((at - 2) / parts(BITS), at % parts(BITS));
                let (left, [scale, offset]) =
                    (left.get_unchecked(group), right.get_unchecked(group).numbers[part]);
                for row in 0..SIDE {
                    let mut sum = sums[$side].add(row).read();
                    if BITS == 8 {
                        sum = _mm512_add_epi32(_mm512_slli_epi32(sum, 8), sums[$side].add(SIDE + row).read());
                    }
                    let unit = _mm512_mul_ps(scale, _mm512_set1_ps(left.steps[row]));
                    totals[row] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sum), unit, totals[row]);
                    totals[row] =
                        _mm512_fmadd_ps(offset, _mm512_set1_ps(left.totals[part][row]), totals[row]);
                }
            }
        };
    }
    // SAFETY: the masks keep within the tile, parts are below the count, and sums are read only once they are stored.
    unsafe {
        for row in 0..if is_first { 0 } else { SIDE } {
            totals[row] = _mm512_maskz_loadu_ps(lanes(row), tile.address(row, 0));
        }
        for at in (0..count + 2).step_by(2) {
            turn!(at, 0);
            turn!(at + 1, 1);
        }
        for row in 0..SIDE {
            _mm512_mask_storeu_ps(tile.address(row, 0), lanes(row), totals[row]);
        }
    }
}
