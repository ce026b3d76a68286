//! Register tiles on the instructions that multiply the parts of 32-bit words and add them up.

use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::tile::ROWS;
use crate::simd::isa::{Isa, prefetch};
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
use {
    super::amx,
    crate::simd::amx::{Amx, SIDE},
};

/// Words travel as floats, so that they can be moved as any matrix is.
pub(crate) type Word = f32;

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
    /// The most in a tile.
    pub(super) rows: usize,
    /// The words that a tile takes at once along the depth.
    pub(super) step: usize,
    tiles: Tiles,
}

/// For each number of rows. The CPU has their instructions.
type VectorTiles = [unsafe fn(&Tile); ROWS];

#[derive(Clone, Copy)]
enum Tiles {
    Vectors(VectorTiles),
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Matrices(Amx),
}

/// A [`Dot`] that is ready to run on this thread.
pub(super) struct Engaged {
    dot: Dot,
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    registers: Option<amx::Matrices>,
}

/// Some rows of a panel.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    /// Those of whole steps.
    pub words: &'a [Word],
    /// Any others, with zeros up to a step.
    pub tail: &'a [Word],
    /// The sums past these need not be written.
    pub columns: usize,
}

#[cfg_attr(not(all(target_arch = "x86_64", target_os = "linux")), allow(dead_code))]
pub(super) struct Tile {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: *const Word,
    pub left_pitch: isize,
    pub panel: *const Word,
    /// Where the last step lies in the panel, or its copy.
    pub last: *const Word,
    pub sums: *mut Word,
    /// Between the rows of the sums.
    pub pitch: usize,
    pub is_first: bool,
    pub upcoming: (*const u8, usize),
}

/// A [`Dot`] whose tiles are `$count` vectors wide.
macro_rules! dot {
    ($parts:ident, $(#[$features:meta])? [$vector:ty; $count:literal], $splat:expr, $step:expr) => {{
        $(#[$features])?
        #[allow(clippy::needless_range_loop)]
        unsafe fn run<const N: usize, const VECTORS: usize>(tile: &Tile) {
            let panel = tile.panel.cast::<[$vector; $count]>();
            let target = |row: usize| tile.sums.wrapping_add(row * tile.pitch).cast::<[$vector; VECTORS]>();
            let left: [_; N] = std::array::from_fn(|row| tile.left.wrapping_offset(row as isize * tile.left_pitch));
            // SAFETY: `Engaged::accumulate` checks the sizes of the operands and the sums.
            unsafe {
                let (mut sums, (mut upcoming, pace)) = ([[std::mem::zeroed::<$vector>(); VECTORS]; N], tile.upcoming);
                if !tile.is_first {
                    for row in 0..N {
                        sums[row] = target(row).read_unaligned();
                    }
                }
                for at in 0..tile.depth {
                    prefetch(upcoming);
                    upcoming = upcoming.wrapping_add(pace);
                    let columns = panel.add(at).cast::<[$vector; VECTORS]>().read_unaligned();
                    for row in 0..N {
                        let word = $splat(*left[row].add(at).cast::<i32>());
                        for vector in 0..VECTORS {
                            sums[row][vector] = $step(sums[row][vector], word, columns[vector]);
                        }
                    }
                }
                for row in 0..N {
                    target(row).write_unaligned(sums[row]);
                }
            }
        }
        /// Only a whole tile has narrow forms, since a product has just one other in each panel.
        unsafe fn whole(tile: &Tile) {
            // SAFETY: the caller's promise, and no form is wider than the panel.
            unsafe {
                match tile.columns.div_ceil(LANES) {
                    1 => run::<ROWS, 1>(tile),
                    2 => run::<ROWS, 2>(tile),
                    _ => run::<ROWS, $count>(tile),
                }
            }
        }
        const LANES: usize = size_of::<$vector>() / size_of::<Word>();
        let tiles = Tiles::Vectors([run::<1, $count>, run::<2, $count>, run::<3, $count>, run::<4, $count>, run::<5, $count>, whole]);
        let width = $count * LANES;
        Dot { parts: Parts::$parts, width, rows: ROWS, step: 1, tiles }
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
        Dot::on_matrices(Parts::Halves).or_else(Dot::on_vectors_of_bfloat16)
    }

    pub fn for_bytes() -> Dot {
        Dot::on_matrices(Parts::Bytes).unwrap_or_else(Dot::on_vectors_of_bytes)
    }

    /// Whether a word has four bytes, which makes their product quicker than that of floats.
    pub fn has_bytes(self) -> bool {
        self.parts.per_word() == 4
    }

    /// Whether even a product with a few columns or a few rows is quicker this way than on floats.
    pub fn has_matrices(self) -> bool {
        self.step > 1
    }

    /// What is added to each unsigned byte of the left operand.
    pub fn shift(self) -> i16 {
        if self.parts == Parts::SignedBytes { -128 } else { 0 }
    }

    fn on_matrices(_parts: Parts) -> Option<Dot> {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if let Some(tiles) = Amx::granted().map(Tiles::Matrices) {
            return Some(Dot { parts: _parts, width: amx::WIDTH, rows: amx::ROWS, step: SIDE, tiles });
        }
        None
    }

    fn on_vectors_of_bfloat16() -> Option<Dot> {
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

    fn on_vectors_of_bytes() -> Dot {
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

    pub(super) fn engage(self) -> Engaged {
        Engaged {
            dot: self,
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            registers: None,
        }
    }
}

impl Engaged {
    /// Adds a few rows times a panel to `sums`, or at first to zero, and meanwhile fetches `upcoming.1` bytes at each step.
    pub fn accumulate(
        &mut self,
        left: Matrix<Word>,
        Panel { words, tail, columns }: Panel,
        (sums, is_first): (MatrixMut<Word>, bool),
        upcoming: (*const u8, usize),
    ) {
        let (rows, depth) = (left.rows(), left.columns());
        assert!(
            left.has_contiguous_rows()
                && words.len() + tail.len() == depth * self.dot.width
                && depth > 0
                && depth.is_multiple_of(self.dot.step)
                && (tail.is_empty() || self.dot.step > 1 && tail.len() == self.dot.step * self.dot.width)
                && (sums.rows(), sums.columns()) == (rows, self.dot.width)
        );
        let tile = Tile {
            rows,
            depth,
            columns,
            left: left.address(0, 0),
            left_pitch: left.row_stride(),
            panel: words.as_ptr(),
            last: if tail.is_empty() { &words[words.len() - self.dot.step * self.dot.width..] } else { tail }
                .as_ptr(),
            sums: sums.address(0, 0),
            pitch: sums.row_stride(),
            is_first,
            upcoming,
        };
        // SAFETY: the sizes are asserted above, and a `Dot` is only made for instructions that were detected.
        unsafe {
            match self.dot.tiles {
                Tiles::Vectors(tiles) => tiles[rows - 1](&tile),
                #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
                Tiles::Matrices(amx) => {
                    self.registers.get_or_insert_with(|| amx::Matrices::new(amx)).run(self.dot.parts, &tile)
                }
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use bytemuck::{cast, cast_slice};

    /// The best of a CPU hides the others from every operation.
    fn all_of_this_cpu() -> Vec<Dot> {
        let mut all = vec![Dot::for_bytes(), Dot::on_vectors_of_bytes()];
        all.extend([Dot::for_bfloat16(), Dot::on_vectors_of_bfloat16()].into_iter().flatten());
        #[cfg(target_arch = "x86_64")]
        all.extend(is_x86_feature_detected!("avxvnni").then(Dot::with_avx_vnni));
        all
    }

    /// A word whose first part is as large as it can be, and the values of its parts.
    fn word(parts: Parts, is_left: bool, at: usize) -> (Word, [i32; 4]) {
        let bytes = [if is_left { 255 } else { 128 }, (at * 37) as u8, (at * 59) as u8, (at * 101) as u8];
        let is_unsigned = is_left && parts != Parts::SignedBytes;
        let values = bytes.map(|byte| if is_unsigned { i32::from(byte) } else { i32::from(byte as i8) });
        let [a, b, ..] = values;
        match parts {
            Parts::Halves => (cast([a, b].map(|own| ((own as f32).to_bits() >> 16) as u16)), [a, b, 0, 0]),
            Parts::Shorts => (cast([a as i16, b as i16]), [a, b, 0, 0]),
            Parts::Bytes | Parts::SignedBytes => (cast(bytes), values),
        }
    }

    #[test]
    fn every_tile_sums_exactly_in_two_passes() {
        for dot in all_of_this_cpu() {
            let (depth, mut tiles) = (3 * dot.step, dot.engage());
            let words = |count, is_left| {
                (0..count).map(|at| word(dot.parts, is_left, at)).unzip::<_, _, Vec<_>, Vec<_>>()
            };
            let ((left, lefts), (panel, rights)) =
                (words(dot.rows * depth, true), words(depth * dot.width, false));
            for rows in 1..=dot.rows {
                let mut sums = vec![Word::NAN; rows * dot.width];
                for is_first in [true, false] {
                    let target = (MatrixMut::new(&mut sums, dot.width), is_first);
                    tiles.accumulate(
                        Matrix::row_major(&left, rows, depth),
                        Panel { words: &panel, tail: &[], columns: dot.width },
                        target,
                        (std::ptr::null(), 64),
                    );
                }
                for (at, (&sum, &bits)) in sums.iter().zip(cast_slice::<Word, i32>(&sums)).enumerate() {
                    let pair = |step: usize| {
                        lefts[at / dot.width * depth + step]
                            .into_iter()
                            .zip(rights[step * dot.width + at % dot.width])
                    };
                    let expected: i32 = (0..depth).flat_map(pair).map(|(a, b)| 2 * a * b).sum();
                    assert_eq!(if dot.parts == Parts::Halves { sum as i32 } else { bits }, expected);
                }
            }
        }
    }
}
