//! Solves a short band by QR steps with Wilkinson's shift, each of which chases a bulge down the band.

use super::divide::{Band, Solved, epsilon};
use crate::math::number::Real;
use crate::memory::Scratch;
use corten_base::{Element, Result};
use std::ops::Range;

/// A longer band is quicker by halves.
pub(super) const LONGEST: usize = 36;

/// The rows of an orthogonal matrix.
struct Basis<T> {
    values: Scratch<T>,
    pitch: usize,
}

impl<T: Real> Basis<T> {
    fn identity(len: usize) -> Result<Basis<T>> {
        let pitch = len.next_multiple_of(super::LANES);
        let mut values = Scratch::zeroed(len * pitch)?;
        values.iter_mut().step_by(pitch + 1).for_each(|value| *value = T::ONE);
        Ok(Basis { values, pitch })
    }

    /// Turns two rows by the rotation that makes `b` zero. Returns its cosine and sine, and what `a` becomes.
    #[inline(always)]
    fn rotate(&mut self, rows: [usize; 2], [a, b]: [f64; 2]) -> [f64; 3] {
        let length =
            Some((a * a + b * b).sqrt()).filter(|&length| length > 1e-140).unwrap_or_else(|| a.hypot(b));
        if length < f64::MIN_POSITIVE {
            return [1.0, 0.0, a];
        }
        let (cosine, sine, pitch) = (a / length, b / length, self.pitch);
        let [first, second] = self
            .values
            .get_disjoint_mut(rows.map(|row| row * pitch..(row + 1) * pitch))
            .expect("the rows differ");
        let (c, s): (T, T) = (cosine.cast(), sine.cast());
        let whole = |row| <[T]>::as_chunks_mut::<{ super::LANES }>(row).0;
        for (first, second) in whole(first).iter_mut().zip(whole(second)) {
            let (x, y) = (*first, *second);
            for at in 0..super::LANES {
                (first[at], second[at]) = (c * x[at] + s * y[at], c * y[at] - s * x[at]);
            }
        }
        [cosine, sine, length]
    }

    /// Without the padding, which then follows the last row.
    fn dense(mut self, len: usize) -> Scratch<T> {
        for row in 1..self.values.len() / self.pitch.max(1) {
            self.values.copy_within(row * self.pitch..row * self.pitch + len, row * len);
        }
        self.values
    }
}

pub(super) fn solve<T: Real>(mut band: Band) -> Result<Solved<T>> {
    let len = band.diagonal.len();
    let (mut left, mut right) =
        (Basis::<T>::identity(if band.is_symmetric { 0 } else { len })?, Basis::identity(len)?);
    dispatch!(_simd => for last in (1..len).rev() {
        // What is dropped, as a share of the largest in its block. It grows with each step, so every value settles.
        let mut share = f64::EPSILON * f64::EPSILON;
        while band.beside[last - 1] != 0.0 {
            let first = band.beside[..last].iter().rposition(|&each| each == 0.0).map_or(0, |at| at + 1);
            let all = band.diagonal[first..=last].iter().chain(&band.beside[first..last]);
            let largest = all.fold(0.0, |most, each| if each.abs() > most { each.abs() } else { most });
            let least = (share * largest).max(f64::MIN_POSITIVE);
            if band.split(first..last, least, &mut left) {
                continue;
            }
            if band.is_symmetric {
                band.symmetric_step(first..last, largest, &mut right);
            } else {
                band.bidiagonal_step(first..last, largest, [&mut left, &mut right]);
            }
            share *= 2.0;
        }
    });
    for (value, row) in band.diagonal.iter_mut().zip(left.values.chunks_exact_mut(left.pitch.max(1))) {
        if value.is_sign_negative() {
            *value = -*value;
            row.iter_mut().for_each(|each| *each = -*each);
        }
    }
    Ok(Solved { values: band.diagonal, left: left.dense(len), right: right.dense(len), width: len })
}

/// The eigenvalue of a symmetric 2×2 matrix that is nearer to its last element.
fn shift([first, last]: [f64; 2], beside: f64) -> f64 {
    let half = (first - last) / 2.0;
    let divisor = half + (half * half + beside * beside).sqrt().copysign(half);
    if divisor == 0.0 { last } else { last - beside * beside / divisor }
}

/// A block is a range of the elements beside the diagonal, none of which is zero.
impl Band {
    /// Drops what is too small to count, and returns whether that split the block.
    #[inline(always)]
    fn split<T: Real>(&mut self, block: Range<usize>, least: f64, left: &mut Basis<T>) -> bool {
        let Band { diagonal, beside, is_symmetric } = self;
        for at in block.clone() {
            let neighbor = diagonal[at].abs().min(diagonal[at + 1].abs());
            if beside[at].abs() <= least.max(epsilon::<T>() / 4.0 * neighbor) {
                beside[at] = 0.0;
                return true;
            }
            // A bulge cannot pass a zero, so the rest of its row is rotated into the rows below.
            if !*is_symmetric && diagonal[at].abs() <= least {
                let mut rest = beside[at];
                (diagonal[at], beside[at]) = (0.0, 0.0);
                for row in at + 1..=block.end {
                    let [cosine, sine, length] = left.rotate([row, at], [diagonal[row], rest]);
                    diagonal[row] = length;
                    if row < block.end {
                        (rest, beside[row]) = (-sine * beside[row], cosine * beside[row]);
                    }
                }
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn symmetric_step<T: Real>(&mut self, block: Range<usize>, unit: f64, vectors: &mut Basis<T>) {
        let (Band { diagonal, beside, .. }, last) = (self, block.end);
        let shift = unit * shift([diagonal[last - 1] / unit, diagonal[last] / unit], beside[last - 1] / unit);
        let (mut kept, mut bulge) = (diagonal[block.start] - shift, beside[block.start]);
        for at in block.clone() {
            let [cosine, sine, length] = vectors.rotate([at, at + 1], [kept, bulge]);
            if at > block.start {
                beside[at - 1] = length;
            }
            let moved = sine * (diagonal[at + 1] - diagonal[at]) + 2.0 * cosine * beside[at];
            diagonal[at] += sine * moved;
            diagonal[at + 1] -= sine * moved;
            kept = cosine * moved - beside[at];
            if at + 1 < last {
                (bulge, beside[at + 1]) = (sine * beside[at + 1], cosine * beside[at + 1]);
            }
        }
        beside[last - 1] = kept;
    }

    /// The step of the band's transpose times the band, which is never formed.
    #[inline(always)]
    fn bidiagonal_step<T: Real>(
        &mut self,
        block: Range<usize>,
        unit: f64,
        [left, right]: [&mut Basis<T>; 2],
    ) {
        let (Band { diagonal, beside, .. }, last) = (self, block.end);
        let above = if block.len() > 1 { beside[last - 2] } else { 0.0 };
        let [above, upper, between, lower, top, next] = [
            above,
            diagonal[last - 1],
            beside[last - 1],
            diagonal[last],
            diagonal[block.start],
            beside[block.start],
        ]
        .map(|each| each / unit);
        let shift =
            shift([upper * upper + above * above, lower * lower + between * between], upper * between);
        let (mut kept, mut bulge) = (top * top - shift, top * next);
        for at in block.clone() {
            let [cosine, sine, length] = right.rotate([at, at + 1], [kept, bulge]);
            if at > block.start {
                beside[at - 1] = length;
            }
            let (own, after, below) = (diagonal[at], beside[at], diagonal[at + 1]);
            let (column, [after, below]) =
                ([cosine * own + sine * after, sine * below], [cosine * after - sine * own, cosine * below]);
            let [cosine, sine, length] = left.rotate([at, at + 1], column);
            (diagonal[at], diagonal[at + 1]) = (length, cosine * below - sine * after);
            kept = cosine * after + sine * below;
            if at + 1 < last {
                (bulge, beside[at + 1]) = (sine * beside[at + 1], cosine * beside[at + 1]);
            }
        }
        beside[last - 1] = kept;
    }
}
