#![allow(unsafe_op_in_unsafe_fn, clippy::needless_range_loop)]

use crate::gemm::coded::format::PANEL;
use crate::gemm::coded::kernel::Set;
use crate::gemm::coded::rounding::Rounding;
use std::arch::aarch64::*;
use std::arch::asm;

/// Does the same to each quarter of a panel.
macro_rules! each {
    ($at:ident => $value:expr) => {
        [
            {
                let $at = 0;
                $value
            },
            {
                let $at = 1;
                $value
            },
            {
                let $at = 2;
                $value
            },
            {
                let $at = 3;
                $value
            },
        ]
    };
}

/// Stable Rust has no intrinsic for this instruction.
#[inline]
#[target_feature(enable = "dotprod")]
unsafe fn dot<const RUN: usize>(mut sums: int32x4_t, codes: uint8x16_t, runs: int32x2_t) -> int32x4_t {
    asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]", inout(vreg) sums, in(vreg) codes, in(vreg) runs, const RUN, options(pure, nomem, nostack));
    sums
}

pub(super) struct Neon;

impl Set for Neon {
    const FINE: Rounding = Rounding::TwoPlanes;

    type Bytes = [uint8x16_t; 4];
    type Sums = [int32x4_t; 4];
    type Floats = [float32x4_t; 4];

    #[inline(always)]
    unsafe fn line(address: *const u8) -> Self::Bytes {
        address.cast::<Self::Bytes>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn field(bytes: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes {
        each!(at => vandq_u8(vshlq_u8(bytes[at], vdupq_n_s8(-shift as i8)), vdupq_n_u8(mask)))
    }

    #[inline(always)]
    unsafe fn either(a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        each!(at => vorrq_u8(a[at], b[at]))
    }

    #[inline(always)]
    unsafe fn no_sums() -> Self::Sums {
        [vdupq_n_s32(0); 4]
    }

    #[inline(always)]
    unsafe fn add<const BITS: usize, const ROWS: usize>(
        sums: &mut [Self::Sums; ROWS],
        codes: [Self::Bytes; 2],
        runs: [&[i32; 2]; ROWS],
        _part: usize,
    ) {
        let middle = vdupq_n_u8(if BITS == 8 { 128 } else { 0 });
        let (first, second) =
            (each!(at => veorq_u8(codes[0][at], middle)), each!(at => veorq_u8(codes[1][at], middle)));
        for row in 0..ROWS {
            let bytes = vld1_s32(runs[row].as_ptr());
            sums[row] = each!(at => dot::<1>(dot::<0>(sums[row][at], first[at], bytes), second[at], bytes));
        }
    }

    #[inline(always)]
    unsafe fn taken<const BITS: usize>(sums: Self::Sums) -> Self::Floats {
        each!(at => vcvtq_f32_s32(sums[at]))
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self::Floats {
        [vdupq_n_f32(value); 4]
    }

    #[inline(always)]
    unsafe fn halves(address: *const u8) -> Self::Floats {
        each!(at => {
            let wide: float32x4_t;
            asm!("fcvtl {0:v}.4s, {1:v}.4h", out(vreg) wide, in(vreg) vld1_u8(address.add(8 * at)), options(pure, nomem, nostack));
            wide
        })
    }

    #[inline(always)]
    unsafe fn bytes<const SIGNED: bool>(address: *const u8) -> Self::Floats {
        each!(at => {
            let bytes = vld1_u8(address.add(at / 2 * 8));
            let shorts = if SIGNED { vmovl_s8(vreinterpret_s8_u8(bytes)) } else { vreinterpretq_s16_u16(vmovl_u8(bytes)) };
            vcvtq_f32_s32(if at % 2 == 0 { vmovl_s16(vget_low_s16(shorts)) } else { vmovl_high_s16(shorts) })
        })
    }

    #[inline(always)]
    unsafe fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        each!(at => vmulq_f32(a[at], b[at]))
    }

    #[inline(always)]
    unsafe fn mul_add(a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        each!(at => vfmaq_f32(c[at], a[at], b[at]))
    }

    #[inline(always)]
    unsafe fn values(floats: Self::Floats) -> [f32; PANEL] {
        std::mem::transmute(floats)
    }
}
