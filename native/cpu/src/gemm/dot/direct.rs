//! The steps after a product of bytes, where they are few enough for one pass from its sums to the results.

use super::kernels::Word;
use super::words::Levels;
use super::{Product, Scaling, Target, WIDEST};
use crate::gemm::tile::{Curve, Rows};
use crate::simd::{F32s, Simd};
use bytemuck::cast_slice_mut;
use corten_base::DType;

#[derive(Clone, Copy)]
pub(super) struct Direct<'a> {
    scaling: Scaling<'a>,
    bias: Option<&'a [f32]>,
    addends: [Option<Rows<f32>>; 3],
    curve: Curve<f32>,
}

impl<'a> Direct<'a> {
    pub fn of(product: &Product<'a>, target: &Target) -> Option<Direct<'a>> {
        let (scaling, mut rest) = (product.scaling.filter(|_| target.dtype == DType::F32)?, product.epilogue);
        let addends = [(); 3].map(|()| rest.take_addend(product.left.shape()[0], target.columns));
        let curve = rest.take_curve();
        rest.is_empty().then_some(Direct { scaling, bias: product.bias, addends, curve })
    }

    /// For a tile of the widest kind, at a row and a column.
    #[inline(always)]
    pub fn write<S: Simd>(
        self,
        simd: S,
        sums: &[Word],
        levels: &[Levels],
        [top, left]: [usize; 2],
        target: &Target,
    ) {
        let lanes = F32s::<S>::LEN;
        for column in (left..left + WIDEST).step_by(lanes) {
            let bias = F32s::within(simd, self.bias.map_or(&[], |bias| &bias[column..]));
            let scales = F32s::from_slice(simd, &self.scaling.scales[column..][..lanes]);
            let totals = F32s::from_slice(simd, &self.scaling.totals[column..][..lanes]);
            for ((row, &Levels { step, zero }), sums) in (top..).zip(levels).zip(sums.chunks_exact(WIDEST)) {
                let sums = simd.integers_to_floats(F32s::from_slice(simd, &sums[column - left..][..lanes]));
                let mut values = [(sums - totals * zero) * (scales * step) + bias];
                for addend in self.addends.iter().flatten() {
                    // SAFETY: an addend has the size of the results, which this tile is within.
                    values[0] = values[0] + unsafe { F32s::read(simd, addend.at(row, column)) };
                }
                self.curve.apply(simd, &mut values);
                // SAFETY: each task has its own columns of its own rows.
                let results = unsafe { target.bytes.slice(4 * (row * target.columns + column), 4 * lanes) };
                values[0].store_slice(cast_slice_mut(results));
            }
        }
    }
}
