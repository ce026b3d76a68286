//! QR, eigenvalues and singular values of one complex matrix.
//!
//! A complex vector is a real one of twice the length, and its reflection by `u` is the two real ones by `u` and `iu`.
//! Those leave a complex band, whose phases move into the vectors, so the real band's methods serve.

use super::divide::Band;
use super::reflectors::{Reflection, Reflectors, reflect};
use super::{Padded, normalize};
use crate::arrays::matrix::Matrix;
use crate::gemm::complex::times_i;
use crate::gemm::dot_rows;
use crate::math::rows::add_rows;
use crate::math::scalar::{narrow, widen};
use crate::memory::Scratch;
use crate::threads;
use bytemuck::{cast_slice, cast_slice_mut};
use corten_base::{Complex32, Result};
use num_complex::Complex64;
use std::ops::Range;

/// Columns that reflect each other one by one, and rows that are summed in one pass.
const FEW: usize = 16;

/// Rows of complex numbers.
type Rows = Padded<f32>;

impl Rows {
    fn of_complex(source: Matrix<Complex32>) -> Result<Rows> {
        let mut copy = Rows::zeroed(source.rows(), 2 * source.columns())?;
        for row in 0..source.rows() {
            copy.numbers(row).iter_mut().enumerate().for_each(|(column, own)| *own = source.get(row, column));
        }
        Ok(copy)
    }

    /// The rows of a real basis in some order, with a phase for each column, and then those of the identity.
    fn of_phased(
        basis: &[f32],
        order: &[usize],
        phases: &[Complex64],
        [rows, columns]: [usize; 2],
    ) -> Result<Rows> {
        let (mut all, phases) =
            (Rows::zeroed(rows, 2 * columns)?, Vec::from_iter(phases.iter().copied().map(narrow)));
        for row in 0..rows {
            match order.get(row) {
                Some(own) => (all.numbers(row).iter_mut().zip(&phases).zip(&basis[own * order.len()..]))
                    .for_each(|((number, phase), value)| *number = phase * value),
                None => all.numbers(row)[row] = Complex32::ONE,
            }
        }
        Ok(all)
    }

    fn numbers(&mut self, row: usize) -> &mut [Complex32] {
        cast_slice_mut(self.row(row))
    }

    fn write(&self, is_transposed: bool, results: &mut [Complex32]) {
        let own = Matrix::new(
            cast_slice(&self.values),
            0,
            [self.rows, self.columns / 2],
            [self.pitch as isize / 2, 1],
        );
        let own = if is_transposed { own.transposed() } else { own };
        for (row, results) in results.chunks_exact_mut(own.columns()).enumerate() {
            results.iter_mut().enumerate().for_each(|(column, result)| *result = own.get(row, column));
        }
    }

    /// Shares out some rows. The task gets each one's number, and its parts from a complex column on.
    fn for_each(
        &mut self,
        rows: Range<usize>,
        first: usize,
        task: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) -> Result<()> {
        let (pitch, own) = (self.pitch, 2 * first..self.columns);
        let (work, values) = (4 * own.len() + 100, &mut self.values[rows.start * pitch..rows.end * pitch]);
        threads::for_chunks(
            values,
            threads::items_per_task(rows.len(), work) * pitch,
            rows.len() * work,
            |start, chunk| {
                for (row, values) in (rows.start + start / pitch..).zip(chunk.chunks_exact_mut(pitch)) {
                    task(row, &mut values[own.clone()]);
                }
                Ok(())
            },
        )
    }
}

/// One for zero.
fn phase(value: Complex32) -> Complex64 {
    if value == Complex32::ZERO { Complex64::ONE } else { widen(value) / size(value) }
}

fn size(value: Complex32) -> f64 {
    widen(value).norm_sqr().sqrt()
}

/// A `u`, with `iu` a pitch further on, and the τ of its reflection.
#[derive(Clone, Copy)]
struct Pair<'a> {
    rows: &'a [f32],
    pitch: usize,
    tau: f32,
}

impl Pair<'_> {
    /// The conjugate of `u` times a vector.
    fn dot(self, vector: &[f32]) -> Complex32 {
        let (rows, mut parts) =
            (Matrix::new(self.rows, 0, [2, vector.len()], [self.pitch as isize, 1]), [0.0; 2]);
        dispatch!(simd => dot_rows(simd, vector, rows, &mut parts));
        Complex32::new(parts[0], parts[1])
    }

    fn add_to(self, vector: &mut [f32], multiple: Complex32) {
        dispatch!(simd => add_rows(simd, &[multiple.re, multiple.im], (self.rows, self.pitch), vector));
    }

    fn reflect(self, vector: &mut [f32]) {
        self.add_to(vector, self.dot(vector) * -self.tau);
    }
}

impl Reflectors<f32> {
    fn with_room(count: usize, len: usize) -> Result<Self> {
        Ok(Reflectors { vectors: Rows::zeroed(2 * count, 2 * len)?, taus: Vec::new() })
    }

    /// Adds the reflection that leaves only the first of a vector's last values, and returns what that becomes.
    fn push(&mut self, values: &[Complex32]) -> Complex32 {
        let (&Padded { pitch, columns, .. }, turn) = (&self.vectors, phase(values[0]));
        let own = columns - 2 * values.len()..columns;
        let (row, turned) = self.vectors.values[self.taus.len() * pitch..].split_at_mut(pitch);
        // With a real first value the reflection is the real one.
        let (vector, back): (&mut [Complex32], _) =
            (cast_slice_mut(&mut row[own.clone()]), narrow(turn.conj()));
        dispatch!(_simd => vector.iter_mut().zip(values).for_each(|(own, value)| *own = value * back));
        vector[0] = Complex32::from(size(values[0]) as f32);
        let Reflection { first, tau, .. } = Reflection::of(&mut row[own.clone()]);
        times_i(&row[own.clone()], &mut turned[own]);
        self.taus.extend([tau; 2]);
        narrow(turn * f64::from(first))
    }

    /// From a complex column on.
    fn newest(&self, first: usize) -> Pair<'_> {
        let row = self.taus.len() - 2;
        Pair {
            rows: &self.vectors.values[row * self.vectors.pitch + 2 * first..],
            pitch: self.vectors.pitch,
            tau: self.taus[row],
        }
    }
}

pub(in crate::numerics) fn qr(matrix: Matrix<Complex32>, [q, r]: [&mut [Complex32]; 2]) -> Result<()> {
    let (height, width) = (matrix.rows(), matrix.columns());
    let (count, mut columns) = (height.min(width), Rows::of_complex(matrix.transposed())?);
    let units: Vec<f32> = (0..width).map(|column| normalize(columns.row(column)) as f32).collect();
    let (mut reflectors, pitch) = (Reflectors::with_room(count, height)?, columns.pitch);
    for start in (0..count).step_by(FEW) {
        let end = count.min(start + FEW);
        for at in start..end {
            let column = &mut columns.numbers(at)[at..];
            let first = reflectors.push(column);
            column.fill(Complex32::ZERO);
            column[0] = first;
            columns.for_each(at + 1..end, at, &|_, column| reflectors.newest(at).reflect(column))?;
        }
        let own = 2 * start..2 * end;
        let block =
            (reflectors.vectors.matrix().block(own.clone(), own.start..2 * height), &reflectors.taus[own]);
        reflect(block, false, (&mut columns.values[end * pitch + 2 * start..], pitch), width - end)?;
    }
    columns.columns = 2 * count;
    for (column, unit) in units.into_iter().enumerate() {
        columns.row(column).iter_mut().for_each(|value| *value *= unit);
    }
    columns.write(true, r);
    let mut basis = Rows::of_phased(&[], &[], &[], [count, height])?;
    reflectors.apply(&mut basis, false)?;
    basis.write(true, q);
    Ok(())
}

pub(in crate::numerics) fn eigh(
    matrix: Matrix<Complex32>,
    values: &mut [Complex32],
    vectors: &mut [Complex32],
) -> Result<()> {
    let (len, mut columns) = (matrix.rows(), Rows::of_complex(matrix.transposed())?);
    for column in 0..len {
        columns.numbers(column)[..column]
            .iter_mut()
            .zip(matrix.row(column))
            .for_each(|(own, value)| *own = value.conj());
    }
    let (unit, mut reflectors) = (normalize(&mut columns.values), Reflectors::with_room(len, len)?);
    let (mut band, mut phases) = (Band { is_symmetric: true, ..Band::default() }, vec![Complex64::ONE]);
    // The rows `u`, `iu`, `w` and `iw`: the matrix still lacks `u wᴴ + w uᴴ`.
    let (mut pending, width) = (Scratch::<f32>::zeroed(8 * len)?, 2 * len);
    for at in 0..len {
        let update = |column: usize, values: &mut [f32]| {
            let [u, w] = [0, 2 * width].map(|row| &pending[row + 2 * column..]);
            dispatch!(simd => add_rows(simd, &[w[0], -w[1], u[0], -u[1]], (&pending[2 * at..], width), values));
        };
        update(at, &mut columns.row(at)[2 * at..]);
        band.diagonal.push(columns.numbers(at)[at].re.into());
        if at + 1 == len {
            break;
        }
        let below = reflectors.push(&columns.numbers(at)[at + 1..]);
        band.beside.push(size(below));
        phases.push(phases[at] * phase(below));
        let pair = reflectors.newest(at + 1);
        // Each column's product with `u` takes the place of its first value, which is done with.
        columns.for_each(at + 1..len, at, &|column, values| {
            update(column, values);
            let product = pair.dot(&values[2..]).conj() * -pair.tau;
            values[..2].copy_from_slice(&[product.re, product.im]);
        })?;
        let own = 2 * at + 2..width;
        let [u, turned_u, w, turned_w] = pending
            .get_disjoint_mut([0, 1, 2, 3].map(|row| row * width + own.start..(row + 1) * width))
            .expect("the rows lie apart");
        for (column, parts) in (at + 1..).zip(w.chunks_exact_mut(2)) {
            parts.copy_from_slice(&columns.row(column)[2 * at..own.start]);
        }
        pair.add_to(w, Complex32::from(-pair.tau / 2.0 * pair.dot(w).re));
        u.copy_from_slice(&pair.rows[..own.len()]);
        times_i(u, turned_u);
        times_i(w, turned_w);
    }
    let solved = band.solve::<f32>()?;
    let order = solved.rising();
    values
        .iter_mut()
        .zip(&order)
        .for_each(|(value, &at)| *value = ((solved.values[at] * unit) as f32).into());
    let mut rows = Rows::of_phased(&solved.right, &order, &phases, [len; 2])?;
    reflectors.apply(&mut rows, false)?;
    rows.write(true, vectors);
    Ok(())
}

pub(in crate::numerics) fn svd(
    matrix: Matrix<Complex32>,
    full: bool,
    [left, values, right]: [&mut [Complex32]; 3],
) -> Result<()> {
    let is_tall = matrix.rows() >= matrix.columns();
    let mut lines = Rows::of_complex(if is_tall { matrix.transposed() } else { matrix })?;
    let (count, len, unit) = (lines.rows, lines.columns / 2, normalize(&mut lines.values));
    let (band, [(along, long_phases), (across, short_phases)]) = bidiagonal(lines)?;
    let solved = band.solve::<f32>()?;
    let order: Vec<usize> = solved.rising().into_iter().rev().collect();
    values
        .iter_mut()
        .zip(&order)
        .for_each(|(value, &at)| *value = ((solved.values[at] * unit) as f32).into());
    let mut long =
        Rows::of_phased(&solved.left, &order, &long_phases, [if full { len } else { count }, len])?;
    let mut short = Rows::of_phased(&solved.right, &order, &short_phases, [count; 2])?;
    along.apply(&mut long, false)?;
    across.apply(&mut short, false)?;
    let (lefts, rights) = if is_tall { (long, short) } else { (short, long) };
    lefts.write(true, left);
    rights.write(false, right);
    Ok(())
}

/// The reflectors of one side of a band, and the phases that its vectors get before those.
type Side = (Reflectors<f32>, Vec<Complex64>);

/// Of the columns of a matrix that is not wide.
fn bidiagonal(mut columns: Rows) -> Result<(Band, [Side; 2])> {
    let (count, width, pitch) = (columns.rows, columns.columns, columns.pitch);
    let [mut left, mut right] =
        [Reflectors::with_room(count, width / 2)?, Reflectors::with_room(count, count)?];
    let (mut band, mut left_phases, mut right_phases) = (Band::default(), Vec::new(), vec![Complex64::ONE]);
    // A `y` and `iy`: each column still lacks its own multiple of those.
    let (mut pending, mut multiples) = (Scratch::<f32>::zeroed(2 * width)?, vec![Complex32::ZERO; count]);
    for at in 0..count {
        let lacking = Pair { rows: &pending[2 * at..], pitch: width, tau: 0.0 };
        lacking.add_to(&mut columns.row(at)[2 * at..], multiples[at]);
        let first = left.push(&columns.numbers(at)[at..]);
        band.diagonal.push(size(first));
        left_phases.push(phase(first) * right_phases[at].conj());
        if at + 1 == count {
            break;
        }
        columns.for_each(at + 1..count, at, &|column, values| {
            lacking.add_to(values, multiples[column]);
            left.newest(at).reflect(values);
        })?;
        let beside = right.push(&Vec::from_iter((at + 1..count).map(|column| columns.numbers(column)[at])));
        band.beside.push(size(beside));
        right_phases.push(phase(beside) * left_phases[at].conj());
        let (pair, own) = (right.newest(0), 2 * at + 2..width);
        let u: &[Complex32] = cast_slice(&pair.rows[..2 * count]);
        multiples.iter_mut().zip(u).for_each(|(multiple, u)| *multiple = u * -pair.tau);
        // The columns times the conjugate of `u`, from the sums for its real and its imaginary parts.
        pending.fill(0.0);
        let (y, turned) = pending.split_at_mut(width);
        let (y, turned) = (&mut y[own.clone()], &mut turned[own.clone()]);
        dispatch!(simd => for first in (at + 1..count).step_by(FEW) {
            let (some, rows) = (&u[first..count.min(first + FEW)], &columns.values[first * pitch + own.start..]);
            let mut factors = [[0.0; FEW]; 2];
            some.iter().enumerate().for_each(|(row, u)| (factors[0][row], factors[1][row]) = (u.re, u.im));
            for (factors, sums) in factors.iter().zip([&mut *y, &mut *turned]) {
                add_rows(simd, &factors[..some.len()], (rows, pitch), sums);
            }
        });
        for (y, other) in y.chunks_exact_mut(2).zip(turned.chunks_exact(2)) {
            (y[0], y[1]) = (y[0] + other[1], y[1] - other[0]);
        }
        times_i(y, turned);
    }
    Ok((band, [(left, left_phases), (right, right_phases)]))
}
