//! The byte instructions of each kind of CPU, and the choice among them.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use super::format::PANEL;
use super::kernel::{Kernel, Set, Tile, run};
use super::rounding::Rounding;
use crate::Isa;

/// A set's kernels for so many bits, for each of the numbers of rows.
macro_rules! kernels {
    ($bits:expr, $set:ty, $(#[$features:meta])? [$($rows:literal),*]) => {{
        $(#[$features])?
        unsafe fn tile<const BITS: usize, const ROWS: usize, const PANELS: usize>(tile: &Tile, results: &mut [[f32; PANEL]]) {
            // SAFETY: the caller's promise, which is the same.
            unsafe { run::<$set, BITS, ROWS, PANELS>(tile, results) }
        }
        let tiles: &[Kernel] = match $bits {
            4 => &[tile::<4, 1, 2>, $(tile::<4, $rows, 1>),*],
            5 => &[tile::<5, 1, 2>, $(tile::<5, $rows, 1>),*],
            6 => &[tile::<6, 1, 2>, $(tile::<6, $rows, 1>),*],
            _ => &[tile::<8, 1, 2>, $(tile::<8, $rows, 1>),*],
        };
        (tiles, <$set>::FINE)
    }};
}

pub(super) fn current(bits: usize) -> (&'static [Kernel], Rounding) {
    match Isa::current() {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 if is_x86_feature_detected!("avx512vnni") => {
            kernels!(
                bits,
                x86::Avx512<true>,
                #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
                [1, 2, 4, 8]
            )
        }
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => kernels!(
            bits,
            x86::Avx512<false>,
            #[target_feature(enable = "avx512f,avx512bw")]
            [1, 2, 4, 8]
        ),
        // A CPU that is held to AVX2 stands for those that have no more.
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 if !is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avxvnni") => {
            kernels!(
                bits,
                x86::Avx2<true>,
                #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
                [1, 2, 4]
            )
        }
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => kernels!(
            bits,
            x86::Avx2<false>,
            #[target_feature(enable = "avx2,fma,f16c")]
            [1, 2, 4]
        ),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon if std::arch::is_aarch64_feature_detected!("dotprod") => {
            kernels!(
                bits,
                neon::Neon,
                #[target_feature(enable = "dotprod")]
                [1, 2, 4]
            )
        }
        _ => kernels!(bits, portable::Portable, [1]),
    }
}
