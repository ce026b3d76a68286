//! From a tile's sums to the results.

use super::kernels::Word;
use super::rows::Levels;
use crate::arrays::convert::{convert, nearest_bfloat16};
use crate::gemm::Epilogue;
use crate::gemm::tile::{Curve, Rows};
use crate::math::lanes::{load_bundle, store_bundle};
use crate::simd::isa::prefetch;
use crate::simd::{BUNDLE, F32s, Simd};
use crate::threads::Shared;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::DType;
use smallvec::SmallVec;
use std::ops::Range;

/// The columns of the widest tile. Narrower ones are finished in groups of this width.
pub(super) const WIDEST: usize = 64;

/// What each column's integers stand for, and their sum.
#[derive(Clone, Copy)]
pub(super) struct Scaling<'a> {
    pub scales: &'a [f32],
    pub totals: &'a [f32],
}

/// Steps that are taken in registers.
#[derive(Clone, Copy)]
struct Stage {
    addend: Option<Rows<f32>>,
    curve: Curve<f32>,
}

pub(super) struct Ending<'a> {
    scaling: Option<Scaling<'a>>,
    stages: SmallVec<[Stage; 4]>,
    /// The steps after those, each of which is a pass over the tile.
    rest: Epilogue<'a, f32>,
    residual: Option<Rows<f32>>,
    /// Of a finished tile, and of the results.
    dtypes: [DType; 2],
    results: Shared<'a, u8>,
    shape: [usize; 2],
}

// SAFETY: the addends are shared borrows of the epilogue's operands.
unsafe impl Sync for Ending<'_> {}

impl<'a> Ending<'a> {
    pub fn new(
        scaling: Option<Scaling<'a>>,
        epilogue: &Epilogue<'a, f32>,
        dtypes: [DType; 2],
        results: &'a mut [u8],
        columns: usize,
    ) -> Ending<'a> {
        let (rows, mut rest, mut stages) =
            (results.len() / dtypes[1].size() / columns, *epilogue, SmallVec::new());
        loop {
            let stage = Stage { addend: rest.take_addend(rows, columns), curve: rest.take_curve() };
            if stage.addend.is_none() && stage.curve.is_none() {
                let (residual, results) = (epilogue.residual(), Shared::new(results));
                return Ending { scaling, stages, rest, residual, dtypes, results, shape: [rows, columns] };
            }
            stages.push(stage);
        }
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    pub fn prefetch(&self, rows: Range<usize>, columns: &Range<usize>) {
        for row in rows {
            for column in columns.clone().step_by(16) {
                prefetch(self.results.address((row * self.columns() + column) * self.dtypes[1].size()));
                self.residual.inspect(|residual| prefetch(residual.at(row, column)));
            }
        }
    }

    /// Finishes the sums of a row for each of the levels, which lie [`WIDEST`] apart.
    ///
    /// # Safety
    /// No other thread may write these results meanwhile.
    pub unsafe fn write(
        &self,
        top: usize,
        levels: &[Levels],
        columns: Range<usize>,
        [sums, spare]: [&mut [Word]; 2],
    ) {
        assert!(top + levels.len() <= self.shape[0] && columns.end <= self.columns());
        let (size, is_direct) = (self.dtypes[1].size(), self.rest.is_empty() && self.dtypes[1] == DType::F32);
        // SAFETY: the caller's promise.
        let results = |row: usize| unsafe {
            self.results.slice((row * self.columns() + columns.start) * size, columns.len() * size)
        };
        if is_direct || self.scaling.is_some() || !self.stages.is_empty() {
            let results = is_direct.then_some(results);
            dispatch!(simd => self.in_registers(simd, top, levels, columns.clone(), sums, results));
        }
        if is_direct {
            return;
        }
        let spare = &mut spare[..sums.len()];
        let [values, spare] = self.rest.at(top, columns.start).finish([sums, spare], WIDEST, columns.len());
        if self.dtypes[1] == DType::BF16 {
            return dispatch!(_simd => for (row, values) in (top..).zip(values.as_chunks::<WIDEST>().0) {
                let mut narrow = [0; WIDEST];
                narrow.iter_mut().zip(values).for_each(|(bits, &value)| *bits = nearest_bfloat16(value));
                copy_short(cast_slice(&narrow), results(row));
            });
        }
        let mut bytes: &[u8] = cast_slice(values);
        if self.dtypes[1] != DType::F32 {
            let narrow = &mut cast_slice_mut(spare)[..values.len() * size];
            convert(self.dtypes[0], bytes, self.dtypes[1], narrow);
            bytes = narrow;
        }
        dispatch!(_simd => for (row, bytes) in (top..).zip(bytes.chunks_exact(WIDEST * size)) {
            copy_short(bytes, results(row));
        });
    }

    /// Scales the sums and takes them through the stages, into the rows of the results, or else in place.
    #[inline(always)]
    fn in_registers<'r, S: Simd>(
        &self,
        simd: S,
        top: usize,
        levels: &[Levels],
        columns: Range<usize>,
        sums: &mut [Word],
        results: Option<impl Fn(usize) -> &'r mut [u8]>,
    ) {
        let span = BUNDLE * F32s::<S>::LEN;
        for left in columns.clone().step_by(span) {
            let (first, len) = (left - columns.start, span.min(columns.end - left));
            let [scales, totals] = self
                .scaling
                .map_or([&[][..]; 2], |own| [&own.scales[left..][..len], &own.totals[left..][..len]]);
            let (scales, totals) = (load_bundle(simd, scales, 0.0), load_bundle(simd, totals, 0.0));
            for ((row, &Levels { step, zero }), sums) in
                (top..).zip(levels).zip(sums.chunks_exact_mut(WIDEST))
            {
                let mut values = load_bundle(simd, &sums[first..][..span], 0.0);
                if self.scaling.is_some() {
                    for at in 0..BUNDLE {
                        values[at] =
                            (simd.integers_to_floats(values[at]) - totals[at] * zero) * (scales[at] * step);
                    }
                }
                for stage in &self.stages[..] {
                    if let Some(addend) = stage.addend {
                        // SAFETY: an addend has the size of the results, which `write` checks that this tile is within.
                        let terms = load_bundle(
                            simd,
                            unsafe { std::slice::from_raw_parts(addend.at(row, left), len) },
                            0.0,
                        );
                        for at in 0..BUNDLE {
                            values[at] = values[at] + terms[at];
                        }
                    }
                    stage.curve.apply(simd, &mut values);
                }
                match &results {
                    Some(results) => store_bundle(values, &mut cast_slice_mut(results(row))[first..][..len]),
                    None => store_bundle(values, &mut sums[first..][..span]),
                }
            }
        }
    }
}

/// Fills the target from the start of the source. Whole cache lines need no call.
#[inline(always)]
fn copy_short(source: &[u8], target: &mut [u8]) {
    match target.len() {
        64 => target.copy_from_slice(&source[..64]),
        128 => target.copy_from_slice(&source[..128]),
        256 => target.copy_from_slice(&source[..256]),
        len => target.copy_from_slice(&source[..len]),
    }
}
