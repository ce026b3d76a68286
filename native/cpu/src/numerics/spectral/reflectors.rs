//! Householder's reflections `I - τ u uᵀ`, which are applied in blocks as two products.

use super::{LANES, Padded};
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::{Epilogue, Packed, accumulate, dot_rows, multiply_by_panels};
use crate::math::lanes::sum_of;
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::memory::Scratch;
use crate::simd::Simd;
use crate::simd::isa::Present;
use corten_base::{Element, Error, Result};
use std::ops::Range;

/// So many columns reflect each other one by one.
const FEW: usize = 8;

/// With no more multiply-adds, products would cost more to set up than they save.
const LITTLE_WORK: usize = 16 << 10;

/// Each row is a `u`, which is zero before the column of its own number.
pub(super) struct Reflectors<T> {
    pub vectors: Padded<T>,
    pub taus: Vec<T>,
}

/// The reflection that leaves only the first of some values.
pub(super) struct Reflection<T> {
    /// What that value becomes.
    pub first: T,
    pub tau: T,
    /// From the other values to those of `u`.
    pub scale: T,
}

impl<T: Real> Reflection<T> {
    /// Replaces the values, whose matrix is normalized, by `u`.
    pub fn of(values: &mut [T]) -> Reflection<T> {
        // Below this the rest is far too small to count, and a matrix of low rank would dwindle into slow denormals.
        let least = if T::IS_SINGLE { 1e-18 } else { 1e-200 };
        let (first, rest) = (std::mem::replace(&mut values[0], T::ONE), &mut values[1..]);
        let squares = dispatch!(simd => sum_of(simd, rest, T::ZERO, #[inline(always)] |x| x * x));
        if squares < least {
            rest.fill(T::ZERO);
            return Reflection { first, tau: T::ZERO, scale: T::ZERO };
        }
        let old: f64 = first.cast();
        let new = -(old * old + squares).sqrt().copysign(old);
        let scale: T = (old - new).recip().cast();
        dispatch!(_simd => rest.iter_mut().for_each(|value| *value *= scale));
        Reflection { first: new.cast(), tau: ((new - old) / new).cast(), scale }
    }
}

/// Reflectors in a block. A larger one has deeper products, but takes longer to prepare.
fn block_len(rows: usize) -> usize {
    if rows > 256 { 64 } else { 32 }
}

impl<T: Real> Reflectors<T> {
    /// Takes the columns of a matrix that is not wide as rows, and returns those of its R too.
    pub fn of_columns(vectors: Padded<T>) -> Result<(Reflectors<T>, Padded<T>)> {
        let count = vectors.rows;
        let mut triangle = Padded::zeroed(count, count)?;
        let mut this = Reflectors { vectors, taus: vec![T::ZERO; count] };
        for start in (0..count).step_by(block_len(count)) {
            let own = start..count.min(start + block_len(count));
            this.factor(own.clone(), &mut triangle)?;
            this.reflect_later(own, count)?;
        }
        Ok((this, triangle))
    }

    fn factor(&mut self, own: Range<usize>, triangle: &mut Padded<T>) -> Result<()> {
        if own.len() > FEW {
            let middle = own.start + (own.len() / 2).next_multiple_of(FEW);
            self.factor(own.start..middle, triangle)?;
            self.reflect_later(own.start..middle, own.end)?;
            return self.factor(middle..own.end, triangle);
        }
        let Padded { columns: len, pitch, .. } = self.vectors;
        for at in own.clone() {
            let (column, later) = self.vectors.values[at * pitch..].split_at_mut(pitch);
            triangle.row(at)[..at].copy_from_slice(&column[..at]);
            column[..at].fill(T::ZERO);
            let Reflection { first, tau, .. } = Reflection::of(&mut column[at..len]);
            (triangle.row(at)[at], self.taus[at]) = (first, tau);
            let vector = &column[at..len];
            dispatch!(simd => reflect_each(simd, (vector, tau), (&mut later[at..], pitch), own.end - at - 1));
        }
        Ok(())
    }

    /// Applies some reflectors in their order to the columns after them, up to `end`.
    fn reflect_later(&mut self, own: Range<usize>, end: usize) -> Result<()> {
        let Padded { columns: len, pitch, .. } = self.vectors;
        let (done, later) = self.vectors.values.split_at_mut(own.end * pitch);
        let vectors = Matrix::row_major(done, own.end, pitch).block(own.clone(), own.start..len);
        reflect((vectors, &self.taus[own.clone()]), false, (&mut later[own.start..], pitch), end - own.end)
    }

    /// Multiplies each row, as a vector, by the product of all. Rows of the identity need only those up to their own.
    pub fn apply(&self, rows: &mut Padded<T>, are_identity: bool) -> Result<()> {
        let (len, pitch, step) = (self.vectors.columns, rows.pitch, block_len(rows.rows));
        (0..self.taus.len()).step_by(step).rev().try_for_each(|start| {
            let (own, skipped) =
                (start..self.taus.len().min(start + step), if are_identity { start } else { 0 });
            let block = (self.vectors.matrix().block(own.clone(), start..len), &self.taus[own]);
            reflect(block, true, (&mut rows.values[skipped * pitch + start..], pitch), rows.rows - skipped)
        })
    }
}

/// Applies one reflector to so many rows that lie a pitch apart.
#[inline(always)]
fn reflect_each<T: Real, S: Simd>(
    simd: S,
    (vector, tau): (&[T], T),
    (rows, pitch): (&mut [T], usize),
    height: usize,
) {
    for first in (0..height).step_by(FEW) {
        let (rows, dots) = (&mut rows[first * pitch..], &mut [T::ZERO; FEW][..FEW.min(height - first)]);
        dot_rows(simd, vector, Matrix::new(rows, 0, [dots.len(), vector.len()], [pitch as isize, 1]), dots);
        for (row, &dot) in dots.iter().enumerate() {
            add_rows(simd, &[-tau * dot], (vector, 0), &mut rows[row * pitch..][..vector.len()]);
        }
    }
}

/// Applies reflectors, from the first on or else backwards, to so many rows that lie a pitch apart.
pub(super) fn reflect<T: Real>(
    (vectors, taus): (Matrix<T>, &[T]),
    is_backwards: bool,
    (rows, pitch): (&mut [T], usize),
    height: usize,
) -> Result<()> {
    let (isa, count, len) = (Present::current(), vectors.rows(), vectors.columns());
    if height * count * len <= LITTLE_WORK {
        dispatch!(isa, simd => for turn in 0..count {
            let at = if is_backwards { count - 1 - turn } else { turn };
            reflect_each(simd, (vectors.row(at), taus[at]), (rows, pitch), height);
        });
        return Ok(());
    }
    let turned = (count > FEW).then(|| Packed::new(isa, vectors.transposed())).transpose()?;
    let dots_of = |rows: Matrix<T>| {
        let mut dots = Scratch::<T>::new(rows.rows() * count)?;
        match &turned {
            Some(turned) => {
                multiply_by_panels(rows.into(), turned, &Epilogue::NONE, MatrixMut::new(&mut dots, count))?
            }
            None => dispatch!(isa, simd => for (row, own) in dots.chunks_exact_mut(count).enumerate() {
                dot_rows(simd, rows.row(row), vectors, own);
            }),
        }
        Ok::<_, Error>(dots)
    };
    // A row's dot products with the vectors, times this, are the multiples of the vectors that it gets in all.
    let (overlaps, width) = (dots_of(vectors)?, count.next_multiple_of(LANES));
    let (mut mixing, mut factors) = (Scratch::<T>::zeroed(count * width)?, Scratch::<T>::new(count)?);
    dispatch!(isa, simd => for turn in 0..count {
        let (at, later) = if is_backwards { (turn, 0..turn) } else { (count - 1 - turn, count - turn..count) };
        let (before, rest) = mixing.split_at_mut(at * width);
        let ((own, after), factors) = (rest.split_at_mut(width), &mut factors[..turn]);
        factors.iter_mut().zip(&overlaps[at * count..][later]).for_each(|(factor, &overlap)| *factor = -taus[at] * overlap);
        add_rows(simd, factors, (if is_backwards { before } else { after }, width), own);
        own[at] = -taus[at];
    });
    let (dots, mut multiples) = (
        dots_of(Matrix::row_major(rows, height, pitch).block(0..height, 0..len))?,
        Scratch::zeroed(height * count)?,
    );
    let mixing = Matrix::row_major(&mixing, count, width).block(0..count, 0..count);
    accumulate(Matrix::row_major(&dots, height, count), mixing, MatrixMut::new(&mut multiples, count))?;
    multiply_by_panels(
        Matrix::row_major(&multiples, height, count).into(),
        &Packed::new(isa, vectors)?,
        &Epilogue::ACCUMULATE,
        MatrixMut::new(rows, pitch).block(0..height, 0..len),
    )
}
