//! QR, eigenvalues and singular values of one matrix: Householder's reflections, then divide and conquer.
//!
//! Vectors are rows here, so every loop runs along memory, and most of the work is Corten's own products. A matrix
//! must be finite, and its largest value moderate: in each column, for QR.

mod bands;
pub(super) mod complex;
mod divide;
mod iterate;
mod merge;
mod reflectors;
mod secular;

use crate::arrays::matrix::{Matrix, MatrixMut, odd_pitch};
use crate::gemm::accumulate;
use crate::math::number::Real;
use crate::math::totals::{exponent_of, power_of_two};
use crate::memory::Scratch;
use corten_base::{Element, Result};
use reflectors::Reflectors;

/// Elements in the widest vector, and rows that a kernel takes together.
const LANES: usize = 16;
const TOGETHER: usize = 4;

/// A matrix whose rows go on to whole vectors, with some more rows below. All that padding is zero.
struct Padded<T> {
    values: Scratch<T>,
    rows: usize,
    columns: usize,
    pitch: usize,
}

impl<T: Real> Padded<T> {
    fn zeroed(rows: usize, columns: usize) -> Result<Padded<T>> {
        let pitch = odd_pitch::<T>(columns.next_multiple_of(LANES));
        Ok(Padded { values: Scratch::zeroed((rows + TOGETHER).saturating_mul(pitch))?, rows, columns, pitch })
    }

    fn of(source: Matrix<T>) -> Result<Padded<T>> {
        let mut copy = Padded::zeroed(source.rows(), source.columns())?;
        MatrixMut::new(&mut copy.values, copy.pitch).block(0..copy.rows, 0..copy.columns).copy_from(source);
        Ok(copy)
    }

    /// The rows of a square basis in some order, and then those of the identity.
    fn of_basis(basis: &[T], order: &[usize], [rows, columns]: [usize; 2]) -> Result<Padded<T>> {
        let (mut all, len) = (Padded::zeroed(rows, columns)?, order.len());
        for row in 0..rows {
            match order.get(row) {
                Some(own) => all.row(row)[..len].copy_from_slice(&basis[own * len..][..len]),
                None => all.row(row)[row] = T::ONE,
            }
        }
        Ok(all)
    }

    fn matrix(&self) -> Matrix<'_, T> {
        Matrix::new(&self.values, 0, [self.rows, self.columns], [self.pitch as isize, 1])
    }

    fn row(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.pitch..][..self.columns]
    }

    /// With the padding to whole vectors.
    fn width(&self) -> usize {
        self.columns.next_multiple_of(LANES)
    }
}

/// Scales the largest value by a power of two. Returns the factor that undoes this.
fn normalize<T: Real>(values: &mut [T]) -> f64 {
    /// Any sum of squares then fits float32, with the most room below for values that are far smaller.
    const EXPONENT: i64 = 36;
    let bits = dispatch!(_simd => values.iter().fold(0, |most, value| most.max(value.cast::<f64>().abs().to_bits())));
    let exponent = i64::from(exponent_of(f64::from_bits(bits)).unwrap_or(0)) - EXPONENT;
    let factor: T = power_of_two(-exponent).cast();
    dispatch!(_simd => values.iter_mut().for_each(|value| *value *= factor));
    power_of_two(exponent)
}

fn write<T: Real>(source: Matrix<T>, results: &mut [T]) {
    MatrixMut::new(results, source.columns()).copy_from(source);
}

pub(super) fn qr<T: Real>(matrix: Matrix<T>, [q, r]: [&mut [T]; 2]) -> Result<()> {
    let (height, width) = (matrix.rows(), matrix.columns());
    let size = height.min(width);
    let mut columns = Padded::of(matrix.block(0..height, 0..size).transposed())?;
    let units: Vec<T> = (0..size).map(|column| normalize(columns.row(column)).cast()).collect();
    let (reflectors, mut triangle) = Reflectors::of_columns(columns)?;
    for (column, unit) in units.into_iter().enumerate() {
        triangle.row(column).iter_mut().for_each(|value| *value *= unit);
    }
    let mut columns = Padded::of_basis(&[], &[], [size, height])?;
    reflectors.apply(&mut columns, true)?;
    write(columns.matrix().transposed(), q);
    r.fill(T::ZERO);
    let mut r = MatrixMut::new(r, width);
    r.block(0..size, 0..size).copy_from(triangle.matrix().transposed());
    if width > size {
        accumulate(columns.matrix(), matrix.block(0..height, size..width), r.block(0..size, size..width))?;
    }
    Ok(())
}

pub(super) fn eigh<T: Real>(matrix: Matrix<T>, values: &mut [T], vectors: &mut [T]) -> Result<()> {
    let (size, mut whole) = (matrix.rows(), Padded::of(matrix.transposed())?);
    for row in 0..size {
        whole.row(row)[..row].copy_from_slice(&matrix.row(row)[..row]);
    }
    let unit = normalize(&mut whole.values);
    let (band, reflectors) = bands::tridiagonal(whole)?;
    let solved = band.solve::<T>()?;
    let order = solved.rising();
    values.iter_mut().zip(&order).for_each(|(value, &at)| *value = (solved.values[at] * unit).cast());
    let mut rows = Padded::of_basis(&solved.right, &order, [size; 2])?;
    reflectors.apply(&mut rows, false)?;
    write(rows.matrix().transposed(), vectors);
    Ok(())
}

pub(super) fn svd<T: Real>(
    matrix: Matrix<T>,
    full: bool,
    [left, values, right]: [&mut [T]; 3],
) -> Result<()> {
    let is_tall = matrix.rows() >= matrix.columns();
    let [long, short] = tall_svd(if is_tall { matrix } else { matrix.transposed() }, full, values)?;
    let (lefts, rights) = if is_tall { (long, short) } else { (short, long) };
    write(lefts.matrix().transposed(), left);
    write(rights.matrix(), right);
    Ok(())
}

/// The left and the right vectors of a matrix that is not wide.
fn tall_svd<T: Real>(matrix: Matrix<T>, full: bool, values: &mut [T]) -> Result<[Padded<T>; 2]> {
    let (height, size) = (matrix.rows(), matrix.columns());
    // QR works in blocks, and leaves less to the reduction, which cannot.
    let is_long = 2 * height >= 3 * size;
    let mut whole = Padded::of(if is_long { matrix.transposed() } else { matrix })?;
    let (unit, mut first) = (normalize(&mut whole.values), None);
    if is_long {
        let (reflectors, triangle) = Reflectors::of_columns(whole)?;
        (first, whole) = (Some(reflectors), Padded::of(triangle.matrix().transposed())?);
    }
    let (band, [of_left, of_right]) = bands::bidiagonal(whole)?;
    let solved = band.solve::<T>()?;
    let order: Vec<usize> = solved.rising().into_iter().rev().collect();
    values.iter_mut().zip(&order).for_each(|(value, &at)| *value = (solved.values[at] * unit).cast());
    let mut left = Padded::of_basis(&solved.left, &order, [if full { height } else { size }, height])?;
    let mut right = Padded::of_basis(&solved.right, &order, [size; 2])?;
    of_left.apply(&mut left, false)?;
    first.map_or(Ok(()), |first| first.apply(&mut left, false))?;
    of_right.apply(&mut right, false)?;
    Ok([left, right])
}
