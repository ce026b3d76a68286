//! Register tiles on the instructions that multiply the parts of 32-bit words and add them up.

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::tile::ROWS;
use crate::simd::isa::{Isa, prefetch};
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;

/// Words travel as floats, so that they can be moved as any matrix is.
pub(super) type Word = f32;

/// What a word holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parts {
    /// Two bfloat16s, summed in float32.
    Halves,
    /// Four bytes, unsigned on the left and signed on the right, summed in int32.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Bytes,
    /// Four bytes, signed on both sides.
    SignedBytes,
    /// Two bytes, unsigned on the left and signed on the right, each widened to 16 bits.
    Shorts,
}

impl Parts {
    pub fn per_word(self) -> usize {
        if matches!(self, Parts::Bytes | Parts::SignedBytes) { 4 } else { 2 }
    }

    /// The bytes that a word of the right operand is held in.
    pub fn held_size(self) -> usize {
        if self == Parts::Shorts { 2 } else { 4 }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Dot {
    pub(super) parts: Parts,
    /// Columns per panel.
    pub(super) width: usize,
    /// For each number of rows. The CPU has their instructions.
    tiles: [unsafe fn(&Tile); ROWS],
}

struct Tile {
    depth: usize,
    left: [*const Word; ROWS],
    panel: *const Word,
    sums: *mut Word,
    /// Between the rows of the sums.
    pitch: usize,
    is_first: bool,
    upcoming: (*const u8, usize),
}

/// A [`Dot`] whose tiles are `$count` vectors wide.
macro_rules! dot {
    ($parts:ident, $(#[$features:meta])? [$vector:ty; $count:literal], $splat:expr, $step:expr) => {{
        $(#[$features])?
        #[allow(clippy::needless_range_loop)]
        unsafe fn run<const N: usize>(tile: &Tile) {
            let panel = tile.panel.cast::<[$vector; $count]>();
            let target = |row: usize| tile.sums.wrapping_add(row * tile.pitch).cast::<[$vector; $count]>();
            // SAFETY: `Dot::accumulate` checks the sizes of the operands and the sums.
            unsafe {
                let (mut sums, (mut upcoming, pace)) = ([[std::mem::zeroed::<$vector>(); $count]; N], tile.upcoming);
                if !tile.is_first {
                    for row in 0..N {
                        sums[row] = target(row).read_unaligned();
                    }
                }
                for at in 0..tile.depth {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(pace);
                    let columns = panel.add(at).read_unaligned();
                    for row in 0..N {
                        let word = $splat(*tile.left[row].add(at).cast::<i32>());
                        for vector in 0..$count {
                            sums[row][vector] = $step(sums[row][vector], word, columns[vector]);
                        }
                    }
                }
                for row in 0..N {
                    target(row).write_unaligned(sums[row]);
                }
            }
        }
        let tiles = [run::<1>, run::<2>, run::<3>, run::<4>, run::<5>, run::<6>];
        Dot { parts: Parts::$parts, width: $count * size_of::<$vector>() / size_of::<Word>(), tiles }
    }};
}

/// A step that adds to its first operand. Stable Rust has no intrinsics for these instructions.
#[cfg(target_arch = "aarch64")]
macro_rules! dot_instruction {
    ($text:literal) => {
        |mut sums: int32x4_t, left: int32x4_t, right: int32x4_t| {
            std::arch::asm!($text, inout(vreg) sums, in(vreg) left, in(vreg) right, options(pure, nomem, nostack));
            sums
        }
    };
}

impl Dot {
    /// Only where the CPU has an instruction for it, since float32 is as quick otherwise.
    pub fn for_bfloat16() -> Option<Dot> {
        #[cfg(target_arch = "x86_64")]
        if Isa::current() == Isa::Avx512 && is_x86_feature_detected!("avx512bf16") {
            use std::arch::x86_64::*;
            use std::mem::transmute;
            return Some(dot!(
                Halves,
                #[target_feature(enable = "avx512f,avx512bf16")]
                [__m512; 4],
                |word| transmute::<__m512i, __m512bh>(_mm512_set1_epi32(word)),
                |sums, left, right| _mm512_dpbf16_ps(sums, left, transmute::<__m512, __m512bh>(right))
            ));
        }
        #[cfg(target_arch = "aarch64")]
        if Isa::current() == Isa::Neon && std::arch::is_aarch64_feature_detected!("bf16") {
            return Some(dot!(
                Halves,
                #[target_feature(enable = "bf16")]
                [int32x4_t; 4],
                vdupq_n_s32,
                dot_instruction!("bfdot {0:v}.4s, {1:v}.8h, {2:v}.8h")
            ));
        }
        None
    }

    pub fn for_bytes() -> Dot {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::*;
        match Isa::current() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 if is_x86_feature_detected!("avx512vnni") => dot!(
                Bytes,
                #[target_feature(enable = "avx512f,avx512vnni")]
                [__m512i; 4],
                _mm512_set1_epi32,
                _mm512_dpbusd_epi32
            ),
            // A CPU that is held to AVX2 stands for those that have no more.
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 if !is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avxvnni") => {
                Dot::with_avx_vnni()
            }
            // Without VNNI the product of bytes saturates, so it cannot serve.
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => dot!(
                Shorts,
                #[target_feature(enable = "avx512f,avx512bw")]
                [__m512i; 4],
                _mm512_set1_epi32,
                |sums, left, right| _mm512_add_epi32(sums, _mm512_madd_epi16(left, right))
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => dot!(
                Shorts,
                #[target_feature(enable = "avx2")]
                [__m256i; 2],
                _mm256_set1_epi32,
                |sums, left, right| _mm256_add_epi32(sums, _mm256_madd_epi16(left, right))
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon if std::arch::is_aarch64_feature_detected!("dotprod") => dot!(
                SignedBytes,
                #[target_feature(enable = "dotprod")]
                [int32x4_t; 4],
                vdupq_n_s32,
                dot_instruction!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b")
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => dot!(Shorts, [int32x4_t; 3], vdupq_n_s32, |sums, left, right| {
                let (left, right) = (vreinterpretq_s16_s32(left), vreinterpretq_s16_s32(right));
                let low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
                vaddq_s32(sums, vpaddq_s32(low, vmull_high_s16(left, right)))
            }),
            _ => dot!(Shorts, [[i32; 4]; 2], bytemuck::cast::<i32, [i16; 2]>, add_products),
        }
    }

    /// A quicker one for a right operand in which no two neighbours can saturate a 16-bit sum, as 7-bit weights cannot.
    pub fn for_small_bytes(self) -> Option<Dot> {
        #[cfg(target_arch = "x86_64")]
        if self.parts == Parts::Shorts && Isa::current() == Isa::Avx512 {
            use std::arch::x86_64::*;
            return Some(dot!(
                Bytes,
                #[target_feature(enable = "avx512f,avx512bw")]
                [__m512i; 4],
                _mm512_set1_epi32,
                |sums, left, right| _mm512_add_epi32(
                    sums,
                    _mm512_madd_epi16(_mm512_maddubs_epi16(left, right), _mm512_set1_epi16(1))
                )
            ));
        }
        #[cfg(target_arch = "x86_64")]
        if self.parts == Parts::Shorts && Isa::current() == Isa::Avx2 {
            use std::arch::x86_64::*;
            return Some(dot!(
                Bytes,
                #[target_feature(enable = "avx2")]
                [__m256i; 2],
                _mm256_set1_epi32,
                |sums, left, right| _mm256_add_epi32(
                    sums,
                    _mm256_madd_epi16(_mm256_maddubs_epi16(left, right), _mm256_set1_epi16(1))
                )
            ));
        }
        None
    }

    /// Only for a CPU that has it.
    #[cfg(target_arch = "x86_64")]
    fn with_avx_vnni() -> Dot {
        use std::arch::x86_64::*;
        assert!(is_x86_feature_detected!("avxvnni"));
        dot!(
            Bytes,
            #[target_feature(enable = "avx2,avxvnni")]
            [__m256i; 2],
            _mm256_set1_epi32,
            _mm256_dpbusd_avx_epi32
        )
    }

    /// Adds a few rows times a panel to `sums`, or at first to zero, and meanwhile fetches `upcoming.1` bytes at each step.
    pub(super) fn accumulate(
        &self,
        left: Matrix<Word>,
        panel: &[Word],
        (sums, is_first): (MatrixMut<Word>, bool),
        upcoming: (*const u8, usize),
    ) {
        let (rows, depth) = (left.rows(), left.columns());
        assert!(
            left.has_contiguous_rows()
                && panel.len() == depth * self.width
                && (sums.rows(), sums.columns()) == (rows, self.width)
        );
        let left = std::array::from_fn(|row| left.address(row, 0));
        let tile = Tile {
            depth,
            left,
            panel: panel.as_ptr(),
            sums: sums.address(0, 0),
            pitch: sums.row_stride(),
            is_first,
            upcoming,
        };
        // SAFETY: the sizes are asserted above, and a `Dot` is only made for instructions that were detected.
        unsafe { self.tiles[rows - 1](&tile) }
    }
}

#[inline(always)]
fn add_products(mut sums: [i32; 4], left: [i16; 2], right: [i32; 4]) -> [i32; 4] {
    for (sum, pair) in sums.iter_mut().zip(bytemuck::cast::<_, [[i16; 2]; 4]>(right)) {
        *sum = sum
            .wrapping_add(i32::from(left[0]) * i32::from(pair[0]) + i32::from(left[1]) * i32::from(pair[1]));
    }
    sums
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use bytemuck::cast_slice;

    /// No setting picks it on a CPU that also has AVX-512.
    #[test]
    fn avx_vnni_sums_bytes_without_saturating() {
        if !is_x86_feature_detected!("avxvnni") {
            return;
        }
        let (dot, depth) = (Dot::with_avx_vnni(), 5);
        let words = |count: usize, last: u8| -> Vec<Word> {
            (0..count).map(|at| f32::from_le_bytes([255, (at * 37) as u8, last, (at * 101) as u8])).collect()
        };
        let (left, panel, mut sums) =
            (words(ROWS * depth, 255), words(depth * dot.width, 128), vec![0.0; ROWS * dot.width]);
        let upcoming = (std::ptr::null(), 0);
        dot.accumulate(
            Matrix::row_major(&left, ROWS, depth),
            &panel,
            (MatrixMut::new(&mut sums, dot.width), false),
            upcoming,
        );
        for (at, &sum) in cast_slice::<Word, i32>(&sums).iter().enumerate() {
            let product = |byte: usize| {
                let right =
                    cast_slice::<Word, i8>(&panel)[4 * (byte / 4 * dot.width + at % dot.width) + byte % 4];
                i32::from(cast_slice::<Word, u8>(&left)[4 * depth * (at / dot.width) + byte])
                    * i32::from(right)
            };
            assert_eq!(sum, (0..4 * depth).map(product).sum::<i32>());
        }
    }
}
