//! Factorizations of matrices whose values are so large or small that their products leave the range of floats.
//! Rows and columns are scaled by powers of two, which is exact, and the results are scaled back.

use super::{Outcome, factor_one};
use crate::math::totals::{Inexact, Product, exponent_of, power_of_two};
use corten_base::Factor;
use smallvec::{SmallVec, smallvec};

/// Element `(row, column)` is divided by two to the power of `rows[row] + columns[column]`.
struct Balance {
    rows: Vec<i32>,
    columns: Vec<i32>,
}

fn exponent<T: Inexact>(value: T) -> Option<i32> {
    exponent_of(T::size(value.widen()))
}

fn shift<T: Inexact>(values: &mut [T], width: usize, exponent: impl Fn(usize, usize) -> i32) {
    for (at, value) in values.iter_mut().enumerate() {
        *value = T::narrow(T::shifted(value.widen(), exponent(at / width, at % width)));
    }
}

/// Whether no product of a few of them leaves the range. NaN is not.
pub(super) fn are_moderate<T: Inexact>(values: &[T]) -> bool {
    let limit = power_of_two(i64::from(T::MAX_EXPONENT / 4));
    let is_moderate = |size: f64| (size <= limit) & ((size * limit >= 1.0) | (size == 0.0));
    dispatch!(_simd => values.iter().fold(true, |all, value| all & is_moderate(T::size(value.widen()))))
}

/// Whether elimination could make right-hand sides overflow on the way to a solution that fits.
pub(super) fn has_huge<T: Inexact>(sides: &[T]) -> bool {
    let limit = power_of_two(i64::from(T::MAX_EXPONENT / 2));
    dispatch!(_simd => sides.iter().fold(false, |any, value| any | (T::size(value.widen()) > limit)))
}

impl Balance {
    /// None if the largest value of every row and column is moderate.
    fn of<T: Inexact>(kind: Factor, matrix: &[T], height: usize) -> Option<Balance> {
        if are_moderate(matrix) {
            return None;
        }
        let width = matrix.len() / height;
        let (mut of_rows, mut of_columns) = (vec![0f64; height], vec![0f64; width]);
        for (row, (values, largest)) in matrix.chunks(width).zip(&mut of_rows).enumerate() {
            let read = if kind == Factor::Eigh { row + 1 } else { width };
            for (value, of_column) in values[..read].iter().zip(&mut of_columns) {
                let size = T::size(value.widen());
                (*largest, *of_column) = (largest.max(size), of_column.max(size));
            }
        }
        let exponents = |sizes: &[f64]| sizes.iter().map(|&size| exponent_of(size)).collect::<Vec<_>>();
        let (rows, columns) = (exponents(&of_rows), exponents(&of_columns));
        rows.iter().chain(&columns).flatten().find(|each| each.abs() > T::MAX_EXPONENT / 4)?;
        let or_zero = |exponents: Vec<Option<i32>>| exponents.iter().map(|each| each.unwrap_or(0)).collect();
        match kind {
            Factor::Cholesky => None,
            Factor::Qr => Some(Balance { rows: vec![0; height], columns: or_zero(columns) }),
            Factor::Svd { .. } | Factor::Eigh => Some(Balance {
                rows: vec![rows.into_iter().flatten().max()?; height],
                columns: vec![0; width],
            }),
            Factor::Solve | Factor::Determinant => {
                let rows: Vec<i32> = or_zero(rows);
                let largest = |column: usize| {
                    (0..height)
                        .filter_map(|row| Some(exponent(matrix[row * width + column])? - rows[row]))
                        .max()
                };
                Some(Balance { columns: or_zero((0..width).map(largest).collect()), rows })
            }
        }
    }

    fn apply<T: Inexact>(&self, matrix: &[T]) -> Vec<T> {
        let mut scaled = matrix.to_vec();
        shift(&mut scaled, self.columns.len(), |row, column| -self.rows[row] - self.columns[column]);
        scaled
    }

    fn solve<T: Inexact>(&self, matrix: &[T], right: &[T], results: &mut [T]) -> Outcome {
        let (size, mut scaled) = (self.rows.len(), right.to_vec());
        let count = right.len() / size;
        // A matrix that stays as it is may have small pivots, which leave no room to scale a side up.
        let least = if self.rows.iter().chain(&self.columns).all(|&each| each == 0) { 0 } else { i32::MIN };
        // Each right-hand side gets the unit that leaves it most room in both directions.
        let unit = |side: usize| {
            let exponents =
                (0..size).filter_map(|row| Some(exponent(right[row * count + side])? - self.rows[row]));
            let (low, high) = (exponents.clone().min().unwrap_or(0), exponents.max().unwrap_or(0));
            low.midpoint(high).max(high + 2 - T::MAX_EXPONENT).max(least)
        };
        let units: Vec<i32> = (0..count).map(unit).collect();
        shift(&mut scaled, count, |row, side| -self.rows[row] - units[side]);
        let outcome = factor_one(Factor::Solve, &self.apply(matrix), size, &scaled, &mut [results]);
        shift(results, count, |row, side| units[side] - self.columns[row]);
        outcome
    }
}

/// [`factor_one`], but the pivots are multiplied into the determinant.
pub(crate) fn factor<T: Inexact>(
    kind: Factor,
    matrix: &[T],
    height: usize,
    right: &[T],
    results: &mut [&mut [T]],
) -> Outcome {
    let (balance, width) = (Balance::of(kind, matrix, height), matrix.len() / height);
    if kind == Factor::Determinant {
        let (scaled, mut pivots): (_, SmallVec<[T; 16]>) =
            (balance.as_ref().map(|own| own.apply(matrix)), smallvec![T::ZERO; height]);
        let outcome =
            factor_one(kind, scaled.as_deref().unwrap_or(matrix), height, right, &mut [&mut pivots]);
        let power =
            balance.iter().flat_map(|own| own.rows.iter().chain(&own.columns)).map(|&each| i64::from(each));
        results[0][0] = pivots.into_iter().fold(Product::of_power(power.sum()), Product::with).value();
        return outcome;
    }
    let neutral = || has_huge(right).then(|| Balance { rows: vec![0; height], columns: vec![0; width] });
    let Some(balance) = balance.or_else(neutral) else {
        return factor_one(kind, matrix, height, right, results);
    };
    if kind == Factor::Solve {
        return balance.solve(matrix, right, results[0]);
    }
    let outcome = factor_one(kind, &balance.apply(matrix), height, right, results);
    // R, the singular values or the eigenvalues.
    let scaled = &mut *results[usize::from(kind != Factor::Eigh)];
    shift(scaled, width, |_, column| balance.rows[0] + balance.columns[column]);
    outcome
}
