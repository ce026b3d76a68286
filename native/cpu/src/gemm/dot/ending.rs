//! From a tile's sums to the results.

use super::kernels::Word;
use super::rows::Levels;
use crate::arrays::convert::{convert, nearest_bfloat16};
use crate::gemm::Epilogue;
use crate::gemm::tile::{Curve, Rows};
use crate::simd::isa::prefetch;
use crate::simd::{F32s, Simd, lanes_of};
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

    /// Whether the sums go from the registers straight to the results.
    pub fn is_direct(&self) -> bool {
        self.rest.is_empty() && self.dtypes[1] == DType::F32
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
        let (size, is_direct) = (self.dtypes[1].size(), self.is_direct());
        // SAFETY: the caller's promise.
        let results = |row: usize| unsafe {
            self.results.slice((row * self.columns() + columns.start) * size, columns.len() * size)
        };
        if is_direct || self.scaling.is_some() || !self.stages.is_empty() {
            let results = is_direct.then_some(results);
            dispatch!(simd => {
                let (lanes, mut left) = (lanes_of::<f32, _>(simd), columns.start);
                while left < columns.end {
                    let place = (top, [left, left - columns.start]);
                    left += match columns.end - left {
                        len if len >= 4 * lanes => self.in_registers::<_, 4>(simd, (place, lanes), levels, sums, results),
                        len if len >= 2 * lanes => self.in_registers::<_, 2>(simd, (place, lanes), levels, sums, results),
                        len => self.in_registers::<_, 1>(simd, (place, len.min(lanes)), levels, sums, results),
                    };
                }
            });
        }
        if is_direct {
            return;
        }
        let spare = &mut spare[..sums.len()];
        let [values, spare] = self.rest.at(top, columns.start).finish([sums, spare], WIDEST, columns.len());
        if self.dtypes[1] == DType::BF16 {
            return dispatch!(_simd => for (row, values) in (top..).zip(values.as_chunks::<WIDEST>().0) {
                let target: &mut [u16] = cast_slice_mut(results(row));
                // A loop of a known length has no remainder.
                match target.first_chunk_mut::<WIDEST>() {
                    Some(whole) => narrow(values, whole),
                    None => narrow(values, target),
                }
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

    /// Scales some vectors of each row's sums and takes them through the stages, into the rows of the results, or else in
    /// place. They start at a row, and at a column of the results and of the tile. Each has `len` lanes in use. Returns their
    /// number of columns.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn in_registers<'r, S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        ((top, [left, first]), len): ((usize, [usize; 2]), usize),
        levels: &[Levels],
        sums: &mut [Word],
        results: Option<impl Fn(usize) -> &'r mut [u8]>,
    ) -> usize {
        let lanes = F32s::<S>::LEN;
        let count = if VECTORS == 1 { len } else { VECTORS * lanes };
        macro_rules! loaded {
            ($values:expr) => {{
                let (values, mut vectors): (&[f32], _) =
                    (&$values[..count], [F32s::splat(simd, 0.0); VECTORS]);
                for at in 0..VECTORS {
                    vectors[at] = F32s::within(simd, &values[at * lanes..]);
                }
                vectors
            }};
        }
        let [scales, totals] = match self.scaling {
            Some(own) => [loaded!(own.scales[left..]), loaded!(own.totals[left..])],
            None => [[F32s::splat(simd, 0.0); VECTORS]; 2],
        };
        for ((row, &Levels { step, zero }), sums) in (top..).zip(levels).zip(sums.as_chunks_mut::<WIDEST>().0)
        {
            let mut values = loaded!(sums[first..]);
            if self.scaling.is_some() {
                for at in 0..VECTORS {
                    values[at] =
                        (simd.integers_to_floats(values[at]) - totals[at] * zero) * (scales[at] * step);
                }
            }
            for stage in &self.stages[..] {
                if let Some(addend) = stage.addend {
                    // SAFETY: an addend has the size of the results, which `write` checks that this tile is within.
                    let terms = loaded!(unsafe { std::slice::from_raw_parts(addend.at(row, left), count) });
                    for at in 0..VECTORS {
                        values[at] = values[at] + terms[at];
                    }
                }
                stage.curve.apply(simd, &mut values);
            }
            let target: &mut [f32] = match &results {
                Some(results) => &mut cast_slice_mut(results(row))[first..][..count],
                None => &mut sums[first..][..count],
            };
            for at in 0..VECTORS {
                values[at].store_within(&mut target[at * lanes..]);
            }
        }
        count
    }
}

#[inline(always)]
fn narrow(values: &[f32], target: &mut [u16]) {
    target.iter_mut().zip(values).for_each(|(bits, &value)| *bits = nearest_bfloat16(value));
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
