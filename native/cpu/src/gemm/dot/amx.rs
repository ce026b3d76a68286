//! Tiles on Intel's matrix registers, whose right operand has the layout of a panel.

use super::kernels::{Parts, Tile, Word};
use crate::simd::isa::prefetch;
use std::arch::asm;
use std::marker::PhantomData;
use std::sync::LazyLock;

/// A register has so many rows, of as many words.
pub(super) const SIDE: usize = 16;
pub(super) const WIDTH: usize = 4 * SIDE;
pub(super) const ROWS: usize = 2 * SIDE;

/// Proof that the process may use the registers.
#[derive(Clone, Copy)]
pub(super) struct Amx(());

impl Amx {
    /// Linux enlarges a thread's signal frames for them, so a process must ask first. It refuses where a signal stack is
    /// too small.
    pub fn granted() -> Option<Amx> {
        static GRANTED: LazyLock<bool> = LazyLock::new(|| {
            const REQUEST_PERMISSION: libc::c_long = 0x1023;
            const TILE_DATA: libc::c_long = 18;
            let features = raw_cpuid::CpuId::new().get_extended_feature_info();
            features.is_some_and(|own| own.has_amx_tile() && own.has_amx_int8() && own.has_amx_bf16())
                // SAFETY: the call takes no addresses.
                && unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) } == 0
        });
        GRANTED.then_some(Amx(()))
    }

    /// Other libraries may use the registers between two tasks, and some set them up only once for a thread. So each
    /// task sets them up anew, and then as it found them.
    pub fn engage(self) -> Registers {
        let mut found = Setup::NONE;
        // SAFETY: the registers were granted, and a setup has the size that is stored.
        unsafe { asm!("sttilecfg [{}]", in(reg) &mut found, options(nostack, preserves_flags)) };
        Registers { rows: 0, found, on_this_thread: PhantomData }
    }
}

/// This thread's registers, which nothing else may use meanwhile. Registers 0 to 3 have sums, 4 and 5 the left operand's
/// upper and lower rows, and 6 and 7 parts of the panel.
pub(super) struct Registers {
    /// Of the tiles that they are set up for.
    rows: usize,
    found: Setup,
    on_this_thread: PhantomData<*const ()>,
}

#[repr(C, align(64))]
struct Setup {
    palette: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

impl Setup {
    /// Loading it releases the registers, so that a switch of threads need not save 8 KiB of them.
    const NONE: Setup = Setup { palette: [0; 16], row_bytes: [0; 16], rows: [0; 16] };

    /// # Safety
    /// The registers must have been granted, and the setup be one that the CPU takes.
    unsafe fn load(&self) {
        // SAFETY: the caller's promise.
        unsafe { asm!("ldtilecfg [{}]", in(reg) self, options(nostack, readonly, preserves_flags)) };
    }
}

/// With the hint `"t1"`, the values make way first in the L1 cache.
macro_rules! load {
    ($register:literal, $address:expr, $pitch:expr $(, $hint:literal)?) => {
        asm!(concat!("tileloadd", $($hint,)? " tmm", $register, ", [{} + {} * 4]"), in(reg) $address, in(reg) $pitch, options(nostack, readonly, preserves_flags))
    };
}

macro_rules! store {
    ($register:literal, $address:expr, $pitch:expr) => {
        asm!(concat!("tilestored [{} + {} * 4], tmm", $register), in(reg) $address, in(reg) $pitch, options(nostack, preserves_flags))
    };
}

macro_rules! multiply {
    ($halves:expr, $registers:literal) => {
        if $halves {
            asm!(concat!("tdpbf16ps ", $registers), options(nostack, nomem, preserves_flags))
        } else {
            asm!(concat!("tdpbusd ", $registers), options(nostack, nomem, preserves_flags))
        }
    };
}

impl Registers {
    fn set_up(&mut self, rows: usize) {
        let upper = rows.min(SIDE) as u8;
        let lower = if rows > SIDE { (rows - SIDE) as u8 } else { upper };
        let mut setup = Setup::NONE;
        setup.palette[0] = 1;
        setup.row_bytes[..8].fill((SIDE * size_of::<Word>()) as u16);
        setup.rows[..8].copy_from_slice(&[upper, upper, lower, lower, upper, lower, SIDE as u8, SIDE as u8]);
        // SAFETY: the registers were granted, and these sizes are within theirs.
        unsafe { setup.load() };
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

impl Drop for Registers {
    fn drop(&mut self) {
        // SAFETY: the registers were granted, and the CPU stored this setup.
        unsafe { self.found.load() };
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
            asm!(
                "tilezero tmm0",
                "tilezero tmm1",
                "tilezero tmm2",
                "tilezero tmm3",
                options(nostack, nomem, preserves_flags)
            );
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
            multiply!(HALVES, "tmm0, tmm4, tmm6");
            load!(7, panel.add(SIDE), WIDTH, "t1");
            multiply!(HALVES, "tmm1, tmm4, tmm7");
            if TALL {
                load!(5, left.offset(SIDE as isize * left_pitch), left_pitch);
                multiply!(HALVES, "tmm2, tmm5, tmm6");
                multiply!(HALVES, "tmm3, tmm5, tmm7");
            } else {
                load!(6, panel.add(2 * SIDE), WIDTH, "t1");
                multiply!(HALVES, "tmm2, tmm4, tmm6");
                load!(7, panel.add(3 * SIDE), WIDTH, "t1");
                multiply!(HALVES, "tmm3, tmm4, tmm7");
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
