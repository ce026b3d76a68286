//! Operands as pieces, and their products on the matrix registers.

use crate::arrays::matrix::Matrix;
use crate::gemm::dot::ending::WIDEST;
use crate::simd::amx::{SIDE, add_product, clear, load, store};
use crate::simd::isa::prefetch;
use std::arch::x86_64::*;

/// The terms that one instruction sums. A word has two, which lie half of these apart in the operand.
pub(super) const STEP: usize = 2 * SIDE;

/// A step of sixteen rows or columns: a register's worth of each piece, the largest first.
pub(super) type Pieces = [[__m512i; SIDE]; 3];

/// The magnitudes of some values, as bits, so that NaN is the largest.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    /// Less one, so that zero does not count.
    least: __m512i,
    most: __m512i,
    /// The bits that any has.
    any: __m512i,
}

impl Extremes {
    pub fn none() -> Extremes {
        let none = bytemuck::Zeroable::zeroed();
        Extremes { least: bytemuck::cast([f32::INFINITY; SIDE]), most: none, any: none }
    }

    /// The least but zero, and the most.
    #[target_feature(enable = "avx512f")]
    pub fn bits(self) -> [u32; 2] {
        [_mm512_reduce_min_epu32(self.least), _mm512_reduce_max_epu32(self.most)]
    }

    /// That are not all zero. Values that came from 16 bits need fewer.
    #[target_feature(enable = "avx512f")]
    pub fn pieces(self) -> usize {
        let has = |bits| usize::from(_mm512_test_epi32_mask(self.any, _mm512_set1_epi32(bits)) != 0);
        1 + has(0xffff) + has(0xff)
    }

    /// Returns three floats that add up to each value, and whose lower halves are of no account.
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn split(&mut self, values: __m512) -> [__m512i; 3] {
        let (bits, upper) = (_mm512_castps_si512(values), _mm512_set1_epi32(-1 << 16));
        let size = _mm512_and_si512(bits, _mm512_set1_epi32(i32::MAX));
        self.any = _mm512_or_si512(self.any, bits);
        self.most = _mm512_max_epu32(self.most, size);
        self.least = _mm512_min_epu32(self.least, _mm512_sub_epi32(size, _mm512_set1_epi32(1)));
        // Since the first is rounded, the others have either sign, and what is left out of a product has no bias.
        let first = _mm512_and_si512(_mm512_add_epi32(bits, _mm512_set1_epi32(1 << 15)), upper);
        let rest = _mm512_sub_ps(values, _mm512_castsi512_ps(first));
        let second = _mm512_and_si512(_mm512_castps_si512(rest), upper);
        [first, second, _mm512_castps_si512(_mm512_sub_ps(rest, _mm512_castsi512_ps(second)))]
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn write(&mut self, [low, high]: [__m512; 2], line: usize, target: &mut Pieces) {
        let (low, high) = (self.split(low), self.split(high));
        let upper_halves = _mm512_set4_epi32(0x0f0e, 0x0b0a, 0x0706, 0x0302);
        for piece in 0..3 {
            target[piece][line] =
                _mm512_mask_shuffle_epi8(high[piece], 0x3333_3333_3333_3333, low[piece], upper_halves);
        }
    }
}

/// Sixteen values from a column on, with zeros outside the matrix, whose rows must be contiguous.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn vector<const IS_INSIDE: bool>(matrix: &Matrix<f32>, row: usize, column: usize) -> __m512 {
    let address = matrix.address(row, 0).wrapping_add(column);
    // SAFETY: the caller's word that it is inside, or else the mask.
    unsafe {
        if IS_INSIDE {
            _mm512_loadu_ps(address)
        } else if row < matrix.rows() && column < matrix.columns() {
            _mm512_maskz_loadu_ps(((1u32 << (matrix.columns() - column).min(SIDE)) - 1) as u16, address)
        } else {
            _mm512_setzero_ps()
        }
    }
}

/// Splits up to sixteen rows of a left operand into their steps.
#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn split_rows(rows: Matrix<f32>, steps: &mut [Pieces], extremes: &mut Extremes) {
    assert!(rows.has_contiguous_rows());
    let mut seen = *extremes;
    for (first, step) in (0..).step_by(STEP).zip(steps) {
        let is_inside = rows.rows() == SIDE && first + STEP <= rows.columns();
        for row in 0..SIDE {
            // SAFETY: tested above.
            let pair = unsafe {
                if is_inside {
                    prefetch(rows.address(row, 0).wrapping_add(first + 2 * STEP));
                    prefetch(rows.address(row, 0).wrapping_add(first + 2 * STEP + SIDE));
                    [vector::<true>(&rows, row, first), vector::<true>(&rows, row, first + SIDE)]
                } else {
                    [vector::<false>(&rows, row, first), vector::<false>(&rows, row, first + SIDE)]
                }
            };
            seen.write(pair, row, step);
        }
    }
    *extremes = seen;
}

/// The registers that a step of a panel fills with each piece.
pub(super) const ACROSS: usize = WIDEST / SIDE;

/// A panel of a right operand that is being split, a line at a time. Vectors do that while the matrix registers are busy.
pub(super) struct Splitting<'a> {
    panel: Matrix<'a, f32>,
    /// From the panel to one that is fetched meanwhile, in bytes.
    ahead: isize,
    steps: &'a mut [[Pieces; ACROSS]],
    line: usize,
    /// The lines that are due, and how that grows at each turn, in parts of [`Self::WHOLE`].
    due: usize,
    pace: usize,
    seen: Extremes,
}

impl<'a> Splitting<'a> {
    const WHOLE: usize = 1 << 16;

    /// To be done within so many turns. The later panel has the same strides.
    pub fn new(
        (panel, later): (Matrix<'a, f32>, *const f32),
        room: &'a mut [[Pieces; ACROSS]],
        within: usize,
        seen: Extremes,
    ) -> Self {
        assert!(panel.has_contiguous_rows() && panel.columns() <= WIDEST);
        let (steps, ahead) =
            (&mut room[..panel.rows().div_ceil(STEP)], later.addr().wrapping_sub(panel.address(0, 0).addr()));
        let pace = (steps.len() * SIDE * Self::WHOLE).div_ceil(within);
        Splitting { panel, ahead: ahead as isize, steps, line: 0, due: 0, pace, seen }
    }

    /// # Safety
    /// The CPU must have AVX-512.
    #[inline(always)]
    unsafe fn next_line(&mut self) {
        let Some(step) = self.steps.get_mut(self.line / SIDE) else { return };
        let (line, panel) = (self.line % SIDE, &self.panel);
        let low = self.line / SIDE * STEP + line;
        let lanes = |row: usize| if row < panel.rows() { u64::MAX >> (WIDEST - panel.columns()) } else { 0 };
        let rows = [(panel.address(low, 0), lanes(low)), (panel.address(low + SIDE, 0), lanes(low + SIDE))];
        for (at, target) in step.iter_mut().enumerate() {
            let mut pair = [bytemuck::Zeroable::zeroed(); 2];
            for (vector, (start, lanes)) in pair.iter_mut().zip(rows) {
                let address = start.wrapping_add(at * SIDE);
                prefetch(address.wrapping_byte_offset(self.ahead));
                // SAFETY: the mask keeps within the panel.
                *vector = unsafe { _mm512_maskz_loadu_ps((lanes >> (at * SIDE)) as u16, address) };
            }
            // SAFETY: the caller's promise.
            unsafe { self.seen.write(pair, line, target) };
        }
        self.line += 1;
    }

    #[target_feature(enable = "avx512f,avx512bw")]
    pub fn finish(mut self) -> Extremes {
        while self.line < self.steps.len() * SIDE {
            // SAFETY: the instructions are enabled here.
            unsafe { self.next_line() };
        }
        self.seen
    }
}

/// The least magnitude in the first columns of rows of sums, as bits.
#[target_feature(enable = "avx512f")]
pub(super) fn least_sum(sums: &[f32], columns: usize) -> u32 {
    let (mut least, lanes) = (_mm512_set1_epi32(i32::MAX), u64::MAX >> (WIDEST - columns));
    for row in bytemuck::cast_slice::<f32, [__m512i; WIDEST / SIDE]>(sums) {
        for (at, &sums) in row.iter().enumerate() {
            let sizes = _mm512_and_si512(sums, _mm512_set1_epi32(i32::MAX));
            least = _mm512_mask_min_epu32(least, (lanes >> (at * SIDE)) as u16, least, sizes);
        }
    }
    _mm512_reduce_min_epu32(least)
}

/// The times in a step that vectors get some work, with one, two and three pieces on the right.
pub(super) const TURNS: [usize; 3] = [3, 5, 6];

/// Adds 16 rows, or if `TALL` 32, times one half of a panel to their sums, or at first to zero. The rows have their steps in
/// turn, and the rows of sums lie [`WIDEST`] apart.
///
/// # Safety
/// All eight registers must be set up whole.
#[target_feature(enable = "avx512f,avx512bw")]
pub(super) unsafe fn add_products<const TALL: bool>(
    left: &[Pieces],
    (right, half, pieces): (&[[Pieces; ACROSS]], usize, usize),
    (sums, is_first): (&mut [f32], bool),
    next: &mut Splitting,
) {
    let (steps, rows) = if TALL { (left.len() / 2, 2 * SIDE) } else { (left.len(), SIDE) };
    let near = sums[half * 2 * SIDE..][..(rows - 1) * WIDEST + 2 * SIDE].as_mut_ptr();
    let (far, mut due) = (near.wrapping_add(SIDE * WIDEST), next.due);
    macro_rules! turn {
        () => {
            due += next.pace;
            if due >= Splitting::WHOLE {
                due -= Splitting::WHOLE;
                next.next_line();
            }
        };
    }
    macro_rules! add {
        ($($upper:literal $column:literal),+) => {$(
            if TALL || $upper == 0 {
                add_product!("tdpbf16ps", 2 * $upper + $column, 4 + $upper, 6 + $column);
            }
        )+};
    }
    // SAFETY: the sums are sliced above, and every other address is that of a whole piece.
    unsafe {
        if is_first {
            clear!(0, 1, 2, 3);
        } else {
            load!(0, near, WIDEST);
            load!(1, near.add(SIDE), WIDEST);
            if TALL {
                load!(2, far, WIDEST);
                load!(3, far.add(SIDE), WIDEST);
            }
        }
        for step in 0..steps {
            let (upper, lower) = (&left[step], &left[if TALL { steps + step } else { step }]);
            let (first, second) = (&right[step][2 * half], &right[step][2 * half + 1]);
            macro_rules! with_left {
                ($piece:literal) => {
                    load!(4, &upper[$piece], SIDE);
                    add!(0 0, 0 1);
                    if TALL {
                        load!(5, &lower[$piece], SIDE);
                    }
                    add!(1 0, 1 1);
                    turn!();
                };
            }
            macro_rules! with_right {
                ($piece:literal) => {
                    load!(6, &first[$piece], SIDE);
                    add!(0 0, 1 0);
                    load!(7, &second[$piece], SIDE);
                    add!(0 1, 1 1);
                    turn!();
                };
            }
            // In this order one side stays in its registers, and a product with one is exact.
            load!(6, &first[0], SIDE);
            load!(7, &second[0], SIDE);
            with_left!(2);
            with_left!(1);
            if pieces > 1 {
                with_right!(1);
            }
            with_left!(0);
            if pieces > 2 {
                with_right!(2);
            }
            if pieces > 1 {
                with_right!(0);
            }
        }
        store!(0, near, WIDEST);
        store!(1, near.add(SIDE), WIDEST);
        if TALL {
            store!(2, far, WIDEST);
            store!(3, far.add(SIDE), WIDEST);
        }
    }
    next.due = due;
}
