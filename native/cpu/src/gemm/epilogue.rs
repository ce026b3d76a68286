//! The steps that finish a product while it is in the cache. Each gives the same bits as its own kernel would,
//! except that rounding may drop the sign of a zero.

use super::tile::{Curve, MOST_ROUNDED, Rows};
use crate::View;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::arrays::view::Typed;
use crate::elementwise::{Kernel, Standardizing, binary_kernel, unary_kernel};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use corten_base::{BinaryOp, Finish, Result, UnaryOp};
use smallvec::SmallVec;

/// Elements that are finished at once where they lie.
const PIECE: usize = 2048;

#[derive(Clone, Copy)]
enum Step<'a, T> {
    Bias(&'a [T]),
    Scale(&'a [T]),
    Residual(Matrix<'a, T>),
    BatchNorm([&'a [T]; 3]),
    /// With its right operand, if it takes one.
    Map(Kernel, T),
    AtLeast(Kernel, T),
    AtMost(Kernel, T),
    Times(Kernel, T),
    Round(Kernel, T),
    HardSwish(Kernel, T),
}

/// Where the features lie in the matrix of results.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Features {
    Columns,
    /// They start again for each example. Such a matrix has so many columns.
    Rows {
        places: usize,
    },
}

/// The steps for a block of the results, which starts at a row and a column.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a, T> {
    /// Adds the target's present values first.
    pub accumulate: bool,
    steps: &'a [Step<'a, T>],
    features: Features,
    row: usize,
    column: usize,
}

impl<'a, T: Real> Epilogue<'a, T> {
    pub const NONE: Self =
        Epilogue { accumulate: false, steps: &[], features: Features::Columns, row: 0, column: 0 };
    pub const ACCUMULATE: Self = Epilogue { accumulate: true, ..Self::NONE };

    /// Makes a primitive's epilogue ready for some work.
    pub fn prepare<R>(
        (epilogue, operands): (&corten_base::Epilogue, &[View]),
        features: Features,
        work: impl FnOnce(&Epilogue<T>) -> Result<R>,
    ) -> Result<R> {
        enum Held<'a, T> {
            Nothing,
            Values(Typed<'a, T>),
            Channels(Standardizing<T>),
        }
        let mut held: SmallVec<[Held<T>; 3]> = SmallVec::new();
        for (step, own) in epilogue.with(operands) {
            held.push(match (step, own) {
                (Finish::BatchNorm { epsilon }, _) => {
                    Held::Channels(Standardizing::new(own, false, epsilon, 1)?)
                }
                (Finish::Residual, [matrix])
                    if features == Features::Columns && matrix.layout.rank() == 2 =>
                {
                    Held::Values(matrix.typed(super::has_contiguous_rows)?)
                }
                (_, [values]) => Held::Values(values.dense()?),
                _ => Held::Nothing,
            });
        }
        let mut steps: SmallVec<[Step<T>; 3]> = SmallVec::new();
        for (&step, held) in epilogue.0.iter().zip(&held) {
            steps.push(match (step, held, features) {
                (Finish::Activation(UnaryOp::Relu), ..) => {
                    Step::AtLeast(unary_kernel(UnaryOp::Relu, T::DTYPE), T::ZERO)
                }
                (Finish::Activation(op @ UnaryOp::HardSwish), ..) => {
                    Step::HardSwish(unary_kernel(op, T::DTYPE), T::ZERO)
                }
                (Finish::Activation(op @ UnaryOp::Round), ..) => {
                    Step::Round(unary_kernel(op, T::DTYPE), T::ZERO)
                }
                (Finish::Activation(op), ..) => Step::Map(unary_kernel(op, T::DTYPE), T::ZERO),
                (Finish::WithNumber(op, number), ..) => {
                    let kernel = binary_kernel(op, T::DTYPE);
                    assert!(kernel.takes_number, "{} cannot be part of an epilogue", op.name());
                    match (op, corten_base::Element::cast::<T>(number)) {
                        (BinaryOp::Maximum, low) if !low.is_nan() => Step::AtLeast(kernel, low),
                        (BinaryOp::Minimum, high) if !high.is_nan() => Step::AtMost(kernel, high),
                        (BinaryOp::Mul, factor) => Step::Times(kernel, factor),
                        (_, number) => Step::Map(kernel, number),
                    }
                }
                (Finish::Bias, Held::Values(values), _) => Step::Bias(values.values()),
                (Finish::Scale, Held::Values(values), _) => Step::Scale(values.values()),
                (_, Held::Values(all), Features::Columns) if all.view().layout.rank() > 2 => {
                    let columns = all.view().width();
                    Step::Residual(Matrix::row_major(all.values(), all.values().len() / columns, columns))
                }
                (_, Held::Values(matrix), Features::Columns) => {
                    Step::Residual(Matrix::in_batch(matrix.view(), 0))
                }
                (_, Held::Values(all), Features::Rows { places }) => {
                    Step::Residual(Matrix::row_major(all.values(), all.values().len() / places, places))
                }
                (_, Held::Channels(numbers), _) => Step::BatchNorm(numbers.terms()),
                (_, Held::Nothing, _) => unreachable!("the other steps have operands"),
            });
        }
        work(&Epilogue { steps: &steps, features, ..Epilogue::NONE })
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// For the block that starts at a row and a column of this one.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> Self {
        Epilogue { row: self.row + row, column: self.column + column, ..*self }
    }

    /// Takes off a first step that adds a bias to the columns.
    #[inline(always)]
    pub fn take_bias(&mut self) -> Option<&'a [T]> {
        let ([Step::Bias(bias), rest @ ..], Features::Columns) = (self.steps, self.features) else {
            return None;
        };
        self.steps = rest;
        Some(&bias[self.column..])
    }

    /// Takes off a first step that a tile can add in its registers, for a block of this size.
    #[inline(always)]
    pub(super) fn take_addend(&mut self, rows: usize, columns: usize) -> Option<Rows<T>> {
        let [Step::Residual(all), rest @ ..] = self.steps else {
            return self.take_bias().map(|bias| Rows(bias[..columns].as_ptr(), 0));
        };
        let own = all.block(self.row..self.row + rows, self.column..self.column + columns);
        assert!(own.has_contiguous_rows());
        self.steps = rest;
        Some(Rows(own.address(0, 0), own.row_stride()))
    }

    /// Takes off the first steps that a kernel can apply in its registers.
    #[inline(always)]
    pub fn take_curve(&mut self) -> Curve<T> {
        let mut curve = Curve::NONE;
        if let [Step::AtLeast(_, low), rest @ ..] = self.steps {
            (curve.lowest, self.steps) = (Some(*low), rest);
        }
        if let [Step::AtMost(_, high), rest @ ..] = self.steps {
            (curve.highest, self.steps) = (Some(*high), rest);
        }
        if let [Step::Times(_, before), Step::Round(..), Step::Times(_, after), rest @ ..] = self.steps
            && let Curve { lowest: Some(low), highest: Some(high), .. } = curve
            && T::IS_SINGLE
            && [low, high].iter().all(|&bound| (bound * *before).cast::<f64>().abs() < MOST_ROUNDED)
        {
            (curve.rounding, self.steps) = (Some([*before, *after]), rest);
        }
        if let [Step::HardSwish(..), rest @ ..] = self.steps {
            (curve.is_hard_swish, self.steps) = (true, rest);
        }
        curve
    }

    /// Where the first residual lies, for fetching it early.
    #[inline(always)]
    pub(super) fn residual(&self) -> Option<Rows<T>> {
        self.steps.iter().find_map(|step| match step {
            Step::Residual(all) => Some(Rows(all.address(self.row, self.column), all.row_stride())),
            _ => None,
        })
    }

    /// Finishes the first `columns` of rows that lie `pitch` apart in the first buffer. Both buffers have one length.
    /// They come back with the results in the first.
    pub(super) fn finish<'v>(
        &self,
        buffers: [&'v mut [T]; 2],
        pitch: usize,
        columns: usize,
    ) -> [&'v mut [T]; 2] {
        self.finish_with(buffers, pitch, columns, &|residual, values| {
            dispatch!(simd => for (row, values) in (self.row..).zip(values.chunks_exact_mut(pitch)) {
                add(simd, &mut values[..columns], &residual.row(row)[self.column..]);
            })
        })
    }

    /// [`Self::finish`] for columns in another order than the results', so that the caller must add each residual.
    pub fn finish_with<'v>(
        &self,
        [mut values, mut spare]: [&'v mut [T]; 2],
        pitch: usize,
        columns: usize,
        add_residual: &dyn Fn(Matrix<T>, &mut [T]),
    ) -> [&'v mut [T]; 2] {
        for step in self.steps {
            match *step {
                Step::Map(kernel, number)
                | Step::AtLeast(kernel, number)
                | Step::AtMost(kernel, number)
                | Step::Times(kernel, number)
                | Step::Round(kernel, number)
                | Step::HardSwish(kernel, number) => {
                    (kernel.run)(&[cast_slice(values), bytes_of(&number)], cast_slice_mut(spare));
                    (values, spare) = (spare, values);
                }
                Step::Residual(residual) => add_residual(residual, values),
                Step::Bias(bias) => dispatch!(simd => {
                    self.by_feature(simd, values, [pitch, columns], [bias], #[inline(always)] |x, [bias]| x + bias)
                }),
                Step::Scale(scale) => dispatch!(simd => {
                    self.by_feature(simd, values, [pitch, columns], [scale], #[inline(always)] |x, [scale]| x * scale)
                }),
                Step::BatchNorm(terms) => dispatch!(simd => {
                    let half: T = corten_base::Element::cast(0.5f32);
                    self.by_feature(simd, values, [pitch, columns], terms, #[inline(always)] |x, [half_mean, factor, shift]| {
                        (x * half - half_mean) * factor + shift
                    })
                }),
            }
        }
        [values, spare]
    }

    /// Finishes a block that has been written without its steps.
    pub fn finish_in_place(&self, mut block: MatrixMut<T>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (rows, columns) = (block.rows(), block.columns());
        let together = if block.row_stride() == columns { (PIECE / columns).max(1) } else { 1 };
        let mut spare = Scratch::new(PIECE.min(together.min(rows) * columns))?;
        for row in (0..rows).step_by(together) {
            for column in (0..columns).step_by(PIECE) {
                let mut piece =
                    block.block(row..rows.min(row + together), column..columns.min(column + PIECE));
                let (width, values) = (piece.columns(), piece.values());
                let (home, spare) = (values.as_ptr(), &mut spare[..values.len()]);
                let [results, other] = self.at(row, column).finish([values, spare], width, width);
                if results.as_ptr() != home {
                    other.copy_from_slice(results);
                }
            }
        }
        Ok(())
    }

    /// Combines each value with its feature's numbers.
    #[inline(always)]
    fn by_feature<S: Simd, const N: usize>(
        &self,
        simd: S,
        values: &mut [T],
        [pitch, columns]: [usize; 2],
        numbers: [&[T]; N],
        combine: impl Fn(Lanes<T, S>, [Lanes<T, S>; N]) -> Lanes<T, S>,
    ) {
        let (lanes, mut terms) = (Lanes::<T, S>::LEN, [Lanes::splat(simd, T::ZERO); N]);
        let (count, mut feature) = (numbers[0].len(), self.row % numbers[0].len());
        // The values of a lone feature make one row.
        let [pitch, columns] =
            if count == 1 && pitch == columns { [values.len(); 2] } else { [pitch, columns] };
        for row in values.chunks_exact_mut(pitch) {
            if self.features == Features::Columns && count > 1 {
                for (at, values) in (self.column..).step_by(lanes).zip(row[..columns].chunks_mut(lanes)) {
                    for (term, all) in terms.iter_mut().zip(numbers) {
                        *term = Lanes::within(simd, &all[at..]);
                    }
                    combine(Lanes::within(simd, values), terms).store_within(values);
                }
                continue;
            }
            for (term, all) in terms.iter_mut().zip(numbers) {
                *term = Lanes::splat(simd, all[feature]);
            }
            feature = if feature + 1 == count { 0 } else { feature + 1 };
            let (whole, rest) = row[..columns].split_at_mut(columns / lanes * lanes);
            for values in whole.chunks_exact_mut(lanes) {
                combine(Lanes::from_slice(simd, values), terms).store_slice(values);
            }
            if !rest.is_empty() {
                combine(Lanes::within(simd, rest), terms).store_within(rest);
            }
        }
    }
}

/// There may be more terms than totals.
#[inline(always)]
pub(crate) fn add<T: Real, S: Simd>(simd: S, totals: &mut [T], terms: &[T]) {
    let lanes = Lanes::<T, S>::LEN;
    let (whole, rest) = totals.split_at_mut(totals.len() / lanes * lanes);
    for (totals, terms) in whole.chunks_exact_mut(lanes).zip(terms.chunks_exact(lanes)) {
        (Lanes::<T, S>::from_slice(simd, totals) + Lanes::from_slice(simd, terms)).store_slice(totals);
    }
    if !rest.is_empty() {
        (Lanes::<T, S>::within(simd, rest) + Lanes::within(simd, &terms[whole.len()..])).store_within(rest);
    }
}
