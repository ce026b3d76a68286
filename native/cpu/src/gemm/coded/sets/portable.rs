#![allow(unsafe_op_in_unsafe_fn)]

use crate::gemm::coded::format::{LINE, PANEL};
use crate::gemm::coded::kernel::Set;
use crate::gemm::coded::rounding::Rounding;
use corten_base::f16;
use std::array::from_fn;

/// Plain loops, for the compiler to vectorize as it can.
pub(super) struct Portable;

impl Set for Portable {
    const FINE: Rounding = Rounding::TwoPlanes;

    type Bytes = [u8; LINE];
    type Sums = [i32; PANEL];
    type Floats = [f32; PANEL];

    unsafe fn line(address: *const u8) -> Self::Bytes {
        address.cast::<Self::Bytes>().read()
    }

    #[inline(always)]
    unsafe fn field(bytes: Self::Bytes, shift: i32, mask: u8) -> Self::Bytes {
        from_fn(|at| if shift < 0 { bytes[at] << -shift } else { bytes[at] >> shift } & mask)
    }

    unsafe fn either(a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        from_fn(|at| a[at] | b[at])
    }

    unsafe fn no_sums() -> Self::Sums {
        [0; PANEL]
    }

    unsafe fn add<const BITS: usize, const ROWS: usize>(
        sums: &mut [Self::Sums; ROWS],
        codes: [Self::Bytes; 2],
        runs: [&[i32; 2]; ROWS],
        _part: usize,
    ) {
        let middle = if BITS == 8 { 128 } else { 0 };
        for (sums, runs) in sums.iter_mut().zip(runs) {
            for (codes, &run) in codes.iter().zip(runs) {
                let bytes: [i8; LINE] = bytemuck::cast([run; PANEL]);
                let products: [i16; LINE] =
                    from_fn(|at| (i16::from(codes[at]) - middle) * i16::from(bytes[at]));
                for (sum, four) in sums.iter_mut().zip(products.as_chunks::<4>().0) {
                    *sum += four.iter().map(|&product| i32::from(product)).sum::<i32>();
                }
            }
        }
    }

    unsafe fn taken<const BITS: usize>(sums: Self::Sums) -> Self::Floats {
        sums.map(|sum| sum as f32)
    }

    unsafe fn splat(value: f32) -> Self::Floats {
        [value; PANEL]
    }

    unsafe fn halves(address: *const u8) -> Self::Floats {
        address.cast::<[f16; PANEL]>().read_unaligned().map(f16::to_f32)
    }

    unsafe fn bytes<const SIGNED: bool>(address: *const u8) -> Self::Floats {
        address
            .cast::<[u8; PANEL]>()
            .read()
            .map(|byte| if SIGNED { (byte as i8).into() } else { byte.into() })
    }

    unsafe fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|at| a[at] * b[at])
    }

    unsafe fn mul_add(a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        from_fn(|at| a[at] * b[at] + c[at])
    }

    unsafe fn values(floats: Self::Floats) -> [f32; PANEL] {
        floats
    }
}
