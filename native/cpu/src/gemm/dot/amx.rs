//! Tiles on Intel's matrix registers, whose right operand has the layout of a panel.

use super::kernels::{Parts, Tile};
use crate::simd::amx::{Amx, Registers, SIDE, add_product, clear, load, store};
use crate::simd::isa::prefetch;

pub(super) const WIDTH: usize = 4 * SIDE;
pub(super) const ROWS: usize = 2 * SIDE;

/// Registers 0 to 3 have sums, 4 and 5 the left operand's upper and lower rows, and 6 and 7 parts of the panel.
pub(super) struct Matrices {
    registers: Registers,
    /// Of the tiles that they are set up for.
    rows: usize,
}

macro_rules! multiply {
    ($halves:expr, $($register:literal),+) => {
        if $halves { add_product!("tdpbf16ps", $($register),+) } else { add_product!("tdpbusd", $($register),+) }
    };
}

impl Matrices {
    pub fn new(amx: Amx) -> Matrices {
        Matrices { registers: amx.engage(), rows: 0 }
    }

    fn set_up(&mut self, rows: usize) {
        let upper = rows.min(SIDE);
        let lower = if rows > SIDE { rows - SIDE } else { upper };
        self.registers
            .set_up([upper, upper, lower, lower, upper, lower, SIDE, SIDE].map(|rows| [rows, SIDE]));
        self.rows = rows;
    }

    /// # Safety
    /// The tile's operands and sums must have their sizes, for a panel of [`WIDTH`].
    pub unsafe fn run(&mut self, parts: Parts, tile: &Tile) {
        assert!((1..=ROWS).contains(&tile.rows) && tile.depth.is_multiple_of(SIDE) && tile.columns <= WIDTH);
        if self.rows != tile.rows {
            self.set_up(tile.rows);
        }
        let halves = 0..tile.columns.div_ceil(2 * SIDE);
        // SAFETY: the registers are set up for the tile, and the rest is the caller's promise.
        unsafe {
            match (parts == Parts::Halves, tile.rows > SIDE) {
                (true, true) => halves.for_each(|half| run::<true, true>(tile, half)),
                (false, true) => halves.for_each(|half| run::<false, true>(tile, half)),
                (true, false) => run::<true, false>(tile, 0),
                (false, false) => run::<false, false>(tile, 0),
            }
        }
    }
}

/// The sums of a tall tile are two registers by two, for one half of the panel. Others are one by four.
#[inline(always)]
unsafe fn run<const HALVES: bool, const TALL: bool>(tile: &Tile, half: usize) {
    let (first, left_pitch, pitch) = (2 * SIDE * half, tile.left_pitch, tile.pitch);
    let (near, lines) =
        (tile.sums.wrapping_add(first), (SIDE * tile.upcoming.1).div_ceil(if TALL { 128 } else { 64 }));
    let far = near.wrapping_add(if TALL { SIDE * pitch } else { 2 * SIDE });
    let mut upcoming = tile.upcoming.0.wrapping_add(half * tile.depth / SIDE * lines * 64);
    // SAFETY: as `Registers::run` is promised.
    unsafe {
        if tile.is_first {
            clear!(0, 1, 2, 3);
        } else {
            load!(0, near, pitch);
            load!(1, near.add(SIDE), pitch);
            load!(2, far, pitch);
            load!(3, far.add(SIDE), pitch);
        }
        for at in (0..tile.depth).step_by(SIDE) {
            let step = if at + SIDE == tile.depth { tile.last } else { tile.panel.add(at * WIDTH) };
            let (left, panel) = (tile.left.add(at), step.add(first));
            load!(4, left, left_pitch);
            load!(6, panel, WIDTH, "t1");
            multiply!(HALVES, 0, 4, 6);
            load!(7, panel.add(SIDE), WIDTH, "t1");
            multiply!(HALVES, 1, 4, 7);
            if TALL {
                load!(5, left.offset(SIDE as isize * left_pitch), left_pitch);
                multiply!(HALVES, 2, 5, 6);
                multiply!(HALVES, 3, 5, 7);
            } else {
                load!(6, panel.add(2 * SIDE), WIDTH, "t1");
                multiply!(HALVES, 2, 4, 6);
                load!(7, panel.add(3 * SIDE), WIDTH, "t1");
                multiply!(HALVES, 3, 4, 7);
            }
            for _ in 0..lines {
                prefetch(upcoming);
                upcoming = upcoming.wrapping_add(64);
            }
        }
        store!(0, near, pitch);
        store!(1, near.add(SIDE), pitch);
        store!(2, far, pitch);
        store!(3, far.add(SIDE), pitch);
    }
}
