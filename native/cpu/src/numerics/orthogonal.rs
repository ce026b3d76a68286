//! QR, eigenvalues and singular values of many small real matrices side by side. Each is a lane, so the methods are
//! those without branches: Householder's reflections, and Jacobi's rotations from both sides.

use super::balance::are_moderate;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::isa::Present;
use crate::simd::{Floats, Lanes, Simd};
use crate::threads::Shared;
use crate::{Output, View, threads};
use corten_base::{Factor, Kind, Result};
use std::ops::Range;

/// Of a matrix or a factor. More would leave the L1 cache.
const MOST_ELEMENTS: usize = 640;

/// Each lane in use pays for so many columns. Rotations take more arithmetic than the methods for one matrix.
const REFLECTED_PER_LANE: usize = 10;
const ROTATED_PER_LANE: usize = 3;

/// Convergence is quadratic, and takes fewer than ten.
const MOST_SWEEPS: usize = 40;

/// Returns false if the matrices must be taken one by one, as they must if any has extreme values.
pub(super) fn factor(kind: Factor, input: View, outputs: &mut [Output]) -> Result<bool> {
    let (&[batch, rows, columns], dtype) = (input.shape(), outputs[0].dtype) else { return Ok(false) };
    let lens: Vec<usize> = outputs.iter().map(|output| output.size() / batch).collect();
    let (isa, least) = (Present::current(), rows.min(columns));
    let serves = matches!(kind, Factor::Qr | Factor::Svd { .. } | Factor::Eigh)
        && dtype.kind() == Kind::Float
        && lens.iter().all(|&len| len <= MOST_ELEMENTS);
    if !serves {
        return Ok(false);
    }
    with_real!(dtype, T => {
        let (lanes, len) = (isa.lanes::<T>(), rows * columns);
        let per_lane = if kind == Factor::Qr { REFLECTED_PER_LANE } else { ROTATED_PER_LANE };
        if least > per_lane * batch.min(lanes) {
            return Ok(false);
        }
        let matrices = input.dense::<T>()?;
        if !are_moderate(matrices.values()) {
            return Ok(false);
        }
        let work = len * (least + 8) * if kind == Factor::Qr { 1 } else { 8 };
        let per_task = threads::items_per_task(batch, work).next_multiple_of(lanes);
        let shared: Vec<Shared<T>> = outputs.iter_mut().map(|output| Shared::new(output.values())).collect();
        threads::for_each(batch.div_ceil(per_task), batch.saturating_mul(work), |task| {
            let mut group = Group::new(isa, kind, [rows, columns])?;
            for first in (task * per_task..batch.min((task + 1) * per_task)).step_by(lanes) {
                let count = lanes.min(batch - first);
                let factors = group.factor(Matrix::row_major(&matrices.values()[first * len..], count, len));
                for ((all, &len), factor) in shared.iter().zip(&lens).zip(factors) {
                    // SAFETY: each task has the results of its own matrices.
                    let results = unsafe { all.slice(first * len, count * len) };
                    MatrixMut::new(results, len).copy_from(Matrix::row_major(factor, len, lanes).block(0..len, 0..count).transposed());
                }
            }
            Ok(())
        })?
    });
    Ok(true)
}

/// Room for a vector's worth of matrices and their factors, each element a vector.
struct Group<T> {
    isa: Present,
    kind: Factor,
    shape: [usize; 2],
    matrices: Scratch<T>,
    /// The first factor, the diagonal, and the last factor, with their shapes.
    factors: [(Scratch<T>, [usize; 2]); 3],
}

impl<T: Real> Group<T> {
    fn new(isa: Present, kind: Factor, shape @ [rows, columns]: [usize; 2]) -> Result<Self> {
        let room = |shape: [usize; 2]| {
            Scratch::new(shape[0] * shape[1] * isa.lanes::<T>()).map(|room| (room, shape))
        };
        let least = rows.min(columns);
        let [left, right] = match kind {
            Factor::Svd { full: true } => [[rows; 2], [columns; 2]],
            Factor::Svd { full: false } => [[rows, least], [least, columns]],
            _ => [[rows, least], [0; 2]],
        };
        Ok(Group {
            isa,
            kind,
            shape,
            matrices: room(shape)?.0,
            factors: [room(left)?, room([1, least])?, room(right)?],
        })
    }

    /// Of the matrices that are the rows. Returns the results in their order.
    fn factor(&mut self, matrices: Matrix<T>) -> [&[T]; 3] {
        let (count, len, lanes) = (matrices.rows(), matrices.columns(), self.isa.lanes::<T>());
        if count < lanes {
            self.matrices.fill(T::ZERO);
        }
        MatrixMut::new(&mut self.matrices, lanes).block(0..len, 0..count).copy_from(matrices.transposed());
        dispatch!(self.isa, simd => self.compute(simd));
        let [(left, _), (diagonal, _), (right, _)] = &self.factors;
        match self.kind {
            Factor::Qr => [left, &self.matrices, &[]],
            Factor::Eigh => [diagonal, left, &[]],
            _ => [left, diagonal, right],
        }
    }

    #[inline(always)]
    fn compute<S: Simd>(&mut self, simd: S) {
        let [left, diagonal, right] = &mut self.factors;
        let (mut left, mut right) =
            (Grid::new(simd, &mut left.0, left.1), Grid::new(simd, &mut right.0, right.1).transposed());
        let (mut a, mut diagonal) =
            (Grid::new(simd, &mut self.matrices, self.shape), Grid::new(simd, &mut diagonal.0, diagonal.1));
        let (is_symmetric, size) = (self.kind == Factor::Eigh, diagonal.shape[1]);
        if self.kind != Factor::Qr && self.shape[0] < self.shape[1] {
            (a, left, right) = (a.transposed(), right, left);
        }
        left.set_identity();
        right.set_identity();
        if is_symmetric {
            for row in 0..size {
                for column in 0..row {
                    a.set([column, row], a.get([row, column]));
                }
            }
        } else {
            triangulate(&mut a, &mut left, &mut diagonal);
        }
        if self.kind != Factor::Qr {
            a.shape = [size; 2];
            diagonalize(is_symmetric, &mut a, &mut left, &mut right);
            sort(is_symmetric, &a, &mut diagonal, &mut left, &mut right);
        }
    }
}

type Value<T, S> = Floats<S, 1, T>;

/// A matrix of vectors.
struct Grid<'a, T, S> {
    simd: S,
    values: &'a mut [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Real, S: Simd> Grid<'a, T, S> {
    const LANES: usize = Lanes::<T, S>::LEN;

    #[inline(always)]
    fn new(simd: S, values: &'a mut [T], shape: [usize; 2]) -> Self {
        Grid { simd, values, shape, strides: [shape[1] * Self::LANES, Self::LANES] }
    }

    #[inline(always)]
    fn transposed(self) -> Self {
        Grid { shape: [self.shape[1], self.shape[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline(always)]
    fn place(&self, [row, column]: [usize; 2]) -> Range<usize> {
        let start = row * self.strides[0] + column * self.strides[1];
        start..start + Self::LANES
    }

    #[inline(always)]
    fn get(&self, at: [usize; 2]) -> Value<T, S> {
        Floats([Lanes::from_slice(self.simd, &self.values[self.place(at)])])
    }

    #[inline(always)]
    fn set(&mut self, at: [usize; 2], value: Value<T, S>) {
        let place = self.place(at);
        value.0[0].store_slice(&mut self.values[place]);
    }

    #[inline(always)]
    fn set_identity(&mut self) {
        self.values.fill(T::ZERO);
        for at in 0..self.shape[0].min(self.shape[1]) {
            self.set([at, at], Floats::splat(self.simd, T::ONE));
        }
    }

    /// Reflects a column, from a row down, in the vector that is one there and `below` under it.
    #[inline(always)]
    fn reflect(
        &mut self,
        [first, column]: [usize; 2],
        weight: Value<T, S>,
        below: impl Fn(&Self, usize) -> Value<T, S>,
    ) {
        let mut along = self.get([first, column]);
        for row in first + 1..self.shape[0] {
            along = below(self, row).mul_add(self.get([row, column]), along);
        }
        let step = -(along * weight);
        self.set([first, column], self.get([first, column]) + step);
        for row in first + 1..self.shape[0] {
            self.set([row, column], below(self, row).mul_add(step, self.get([row, column])));
        }
    }

    #[inline(always)]
    fn rotate_columns(&mut self, [p, q]: [usize; 2], turn: Turn<T, S>) {
        for row in 0..self.shape[0] {
            self.rotate([row, p], [row, q], turn);
        }
    }

    #[inline(always)]
    fn rotate(&mut self, first: [usize; 2], second: [usize; 2], Turn { sine, half_tangent }: Turn<T, S>) {
        let (x, y) = (self.get(first), self.get(second));
        self.set(first, x.mul_add(half_tangent, y).mul_add(-sine, x));
        self.set(second, y.mul_add(-half_tangent, x).mul_add(sine, y));
    }
}

/// A rotation in the form in which small angles do not stretch a vector, as a cosine that rounds to one would.
#[derive(Clone, Copy)]
struct Turn<T: Real, S: Simd> {
    sine: Value<T, S>,
    half_tangent: Value<T, S>,
}

impl<T: Real, S: Simd> Turn<T, S> {
    #[inline(always)]
    fn new(cosine: Value<T, S>, sine: Value<T, S>) -> Self {
        Turn { sine, half_tangent: sine / (cosine + 1.0) }
    }
}

/// The squares of smaller values underflow. Beside moderate values they are less than rounding errors.
#[inline(always)]
fn negligible<T: Real>() -> f64 {
    if T::IS_SINGLE { f64::from(f32::MIN_POSITIVE) } else { f64::MIN_POSITIVE }.sqrt()
}

/// Leaves R in `a`, with LAPACK's signs, and turns the identity in `q` into Q.
#[inline(always)]
fn triangulate<T: Real, S: Simd>(a: &mut Grid<T, S>, q: &mut Grid<T, S>, weights: &mut Grid<T, S>) {
    let ([rows, columns], zero) = (a.shape, Value::<T, S>::splat(a.simd, T::ZERO));
    let steps = columns.min(rows - 1);
    for step in 0..steps {
        let (head, mut tail) = (a.get([step, step]), zero);
        for row in step + 1..rows {
            tail = a.get([row, step]).mul_add(a.get([row, step]), tail);
        }
        let (is_done, top) =
            (tail.is_below(negligible::<T>().powi(2)), -head.mul_add(head, tail).sqrt().copysign(head + 0.0));
        let (weight, scale) = (
            ((top - head) / top).replace(is_done, zero),
            ((zero + 1.0) / (head - top)).replace(is_done, zero),
        );
        a.set([step, step], top.replace(is_done, head));
        weights.set([0, step], weight);
        for row in step + 1..rows {
            a.set([row, step], a.get([row, step]) * scale);
        }
        for column in step + 1..columns {
            a.reflect(
                [step, column],
                weight,
                #[inline(always)]
                |a, row| a.get([row, step]),
            );
        }
    }
    for step in (0..steps).rev() {
        for column in step..q.shape[1] {
            q.reflect(
                [step, column],
                weights.get([0, step]),
                #[inline(always)]
                |_, row| a.get([row, step]),
            );
        }
        for row in step + 1..rows {
            a.set([row, step], zero);
        }
    }
}

/// Keeps `left × a × rightᵀ`, in which a symmetric matrix has `left` on both sides.
#[inline(always)]
fn diagonalize<T: Real, S: Simd>(
    is_symmetric: bool,
    a: &mut Grid<T, S>,
    left: &mut Grid<T, S>,
    right: &mut Grid<T, S>,
) {
    let (size, zero) = (a.shape[0], Value::<T, S>::splat(a.simd, T::ZERO));
    let (one, floor) = (zero + 1.0, negligible::<T>());
    let rounding = if T::IS_SINGLE { f64::from(f32::EPSILON) } else { f64::EPSILON } / 2.0;
    for _ in 0..MOST_SWEEPS {
        let mut has_turned = false;
        for p in 0..size {
            for q in p + 1..size {
                let (pp, pq, qp, qq) = (a.get([p, p]), a.get([p, q]), a.get([q, p]), a.get([q, q]));
                let excess = pq.abs().max(qp.abs()) - (pp.abs().max(qq.abs()) * rounding).max(floor);
                if excess.0[0].reduce_max() <= T::ZERO {
                    continue;
                }
                has_turned = true;
                // Lanes that have converged stay as they are, whatever their neighbours need.
                let rests = zero.is_at_least(excess);

                // A first turn of the rows makes the corner symmetric.
                let (mut cosine, mut sine) = (one, zero);
                if !is_symmetric {
                    let (sum, skew) = (pp + qq, (pq - qp).replace(rests, zero));
                    let (length, is_even) =
                        (sum.mul_add(sum, skew * skew).sqrt().copysign(sum), skew.abs().is_below(floor));
                    (cosine, sine) =
                        ((sum / length).replace(is_even, one), (skew / length).replace(is_even, zero));
                }
                let (first, across, last) =
                    (cosine * pp - sine * qp, cosine * pq - sine * qq, sine * pq + cosine * qq);

                let (gap, off) = ((last - first) * 0.5, across.replace(rests, zero));
                let tangent = off / (gap + gap.mul_add(gap, off * off).sqrt().copysign(gap));
                let tangent = tangent.replace(off.abs().is_below(floor), zero);
                let c = one / tangent.mul_add(tangent, 1.0).sqrt();
                let of_columns = Turn::new(c, tangent * c);
                let of_rows = match is_symmetric {
                    true => of_columns,
                    false => {
                        Turn::new(cosine * c - sine * of_columns.sine, sine * c + cosine * of_columns.sine)
                    }
                };
                for other in (0..size).filter(|&other| other != p && other != q) {
                    a.rotate([p, other], [q, other], of_rows);
                    a.rotate([other, p], [other, q], of_columns);
                }
                a.set([p, p], first - tangent * off);
                a.set([q, q], last + tangent * off);
                a.set([p, q], zero.replace(rests, pq));
                a.set([q, p], zero.replace(rests, qp));
                left.rotate_columns([p, q], of_rows);
                right.rotate_columns([p, q], of_columns);
            }
        }
        if !has_turned {
            return;
        }
    }
}

/// Takes the diagonal of `a`, with its vectors, into the order of eigenvalues or else of singular values.
#[inline(always)]
fn sort<'a, T: Real, S: Simd>(
    is_symmetric: bool,
    a: &Grid<T, S>,
    values: &mut Grid<'a, T, S>,
    left: &mut Grid<'a, T, S>,
    right: &mut Grid<'a, T, S>,
) {
    for newest in 0..a.shape[0] {
        let value = a.get([newest, newest]);
        values.set([0, newest], if is_symmetric { value } else { value.abs() });
        for row in 0..right.shape[0] {
            right.set([row, newest], right.get([row, newest]) * value.constant(1.0).copysign(value));
        }
        for later in (1..=newest).rev() {
            let (x, y) = (values.get([0, later - 1]), values.get([0, later]));
            let swaps = if is_symmetric { x.is_above(y) } else { y.is_above(x) };
            for grid in [&mut *values, &mut *left, &mut *right] {
                for row in 0..grid.shape[0] {
                    let (x, y) = (grid.get([row, later - 1]), grid.get([row, later]));
                    grid.set([row, later - 1], x.replace(swaps, y));
                    grid.set([row, later], y.replace(swaps, x));
                }
            }
        }
    }
}
