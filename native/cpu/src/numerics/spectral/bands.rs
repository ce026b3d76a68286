//! Reflects a matrix to two or three diagonals. A step reads the rest of the matrix once: the pass that applies one
//! reflection also takes the product that the next one needs.

use super::divide::Band;
use super::reflectors::{Reflection, Reflectors};
use super::{LANES, Padded, TOGETHER};
use crate::gemm::{self, add};
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::threads::{self, Shared};
use corten_base::{Element, Result};

/// Partial sums of a pass. Their number follows from the sizes, so results do not depend on the threads.
const MOST_SLABS: usize = 16;
const SLAB_ELEMENTS: usize = 16 << 10;

/// Gets some rows with the number of the first, and adds to sums for each column.
type Slab<'a, T> = &'a (dyn Fn(usize, &mut [T], &mut [T]) + Sync);

/// Shares out whole groups of rows, which have so many elements to work on. The totals are the start of `sums`.
fn pass<T: Real>(
    matrix: &mut Padded<T>,
    first: usize,
    elements: usize,
    sums: &mut [T],
    slab: Slab<T>,
) -> Result<()> {
    let (groups, pitch, width) = ((matrix.rows - first).div_ceil(TOGETHER), matrix.pitch, matrix.width());
    let per_slab = groups.div_ceil((elements / SLAB_ELEMENTS).clamp(1, MOST_SLABS)).max(1);
    let sums = &mut sums[..groups.div_ceil(per_slab).max(1) * width];
    let (rows, len) =
        (&mut matrix.values[first * pitch..][..groups * TOGETHER * pitch], per_slab * TOGETHER * pitch);
    let shared = Shared::new(sums);
    threads::for_chunks(rows, len, 2 * elements, |start, rows| {
        // SAFETY: each slab has its own sums.
        let own = unsafe { shared.slice(start / len * width, width) };
        own.fill(T::ZERO);
        slab(first + start / pitch, rows, own);
        Ok(())
    })?;
    let (totals, others) = sums.split_at_mut(width);
    dispatch!(simd => for other in others.chunks_exact(width) {
        add(simd, totals, other);
    });
    Ok(())
}

fn dot<T: Real>(first: &[T], second: &[T]) -> T {
    dispatch!(simd => gemm::dot_product(simd, first, second))
}

/// Of a symmetric matrix. Only the upper triangle and the squares of [`LANES`] along the diagonal are kept up to date.
pub(super) fn tridiagonal<T: Real>(mut matrix: Padded<T>) -> Result<(Band, Reflectors<T>)> {
    let (size, pitch, width) = (matrix.rows, matrix.pitch, matrix.width());
    let (mut band, mut taus) = (Band { is_symmetric: true, ..Band::default() }, Vec::new());
    let mut room = Scratch::<T>::zeroed((3 + MOST_SLABS) * width)?;
    // The matrix still lacks `v wᵀ + w vᵀ`, and `u` is the next reflector.
    let (v, rest) = room.split_at_mut(width);
    let (w, rest) = rest.split_at_mut(width);
    let (u, sums) = rest.split_at_mut(width);
    for at in 0..size {
        let (row, own_v, own_w) = (matrix.row(at), v[at], w[at]);
        dispatch!(_simd => for (value, (&v, &w)) in row[at..].iter_mut().zip(v[at..].iter().zip(&w[at..])) {
            *value += own_v * w + own_w * v;
        });
        band.diagonal.push(row[at].cast());
        if at + 1 == size {
            break;
        }
        row[..=at].fill(T::ZERO);
        let Reflection { first, tau, .. } = Reflection::of(&mut row[at + 1..]);
        band.beside.push(first.cast());
        taus.push(tau);
        u[..size].copy_from_slice(row);
        (v[at], w[at]) = (T::ZERO, T::ZERO);
        let vectors = [&*v, &*w, &*u];
        pass(
            &mut matrix,
            (at + 1) / TOGETHER * TOGETHER,
            (size - at).pow(2) / 2,
            sums,
            &|first, rows, sums| {
                dispatch!(simd => for (group, rows) in rows.chunks_exact_mut(TOGETHER * pitch).enumerate() {
                    update_symmetric(simd, first + group * TOGETHER, rows, vectors, sums);
                })
            },
        )?;
        let own = at + 1..size;
        let along = tau * tau * dot(&sums[own.clone()], &u[own.clone()]) * 0.5f32.cast();
        dispatch!(_simd => for (w, (&sum, &u)) in w[own.clone()].iter_mut().zip(sums[own.clone()].iter().zip(&u[own.clone()])) {
            *w = along * u - tau * sum;
        });
        v.copy_from_slice(u);
    }
    Ok((band, Reflectors { vectors: matrix, taus }))
}

/// Adds `v wᵀ + w vᵀ` to a group of rows, and their share of the matrix times `u` to the sums.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn update_symmetric<T: Real, S: Simd>(
    simd: S,
    first: usize,
    rows: &mut [T],
    [v, w, u]: [&[T]; 3],
    sums: &mut [T],
) {
    let (lanes, pitch, width) = (Lanes::<T, S>::LEN, rows.len() / TOGETHER, sums.len());
    let (start, mut dots) = (first / LANES * LANES, [Lanes::<T, S>::splat(simd, T::ZERO); TOGETHER]);
    let [mut own_v, mut own_w, mut own_u] = [[T::ZERO; TOGETHER]; 3];
    for row in 0..TOGETHER {
        (own_v[row], own_w[row], own_u[row]) = (v[first + row], w[first + row], u[first + row]);
    }
    assert!(width <= pitch && width.is_multiple_of(LANES) && v.len().min(w.len()).min(u.len()) >= width);
    let mut column = start;
    while column < width {
        // SAFETY: a whole vector of each lies here, by the assertion.
        unsafe {
            let (v, w, u) = (read(simd, v, column), read(simd, w, column), read(simd, u, column));
            let mut total = read(simd, sums, column);
            for row in 0..TOGETHER {
                let values =
                    v.mul_add(own_w[row], w.mul_add(own_v[row], read(simd, rows, row * pitch + column)));
                write(values, rows, row * pitch + column);
                (dots[row], total) = (values.mul_add(u, dots[row]), values.mul_add(own_u[row], total));
            }
            // The square on the diagonal is whole, so its columns have their own rows.
            if column >= start + LANES {
                write(total, sums, column);
            }
        }
        column += lanes;
    }
    for row in 0..TOGETHER {
        sums[first + row] += dots[row].reduce_sum();
    }
}

/// Of a matrix that is not wide, with the reflectors of its left and its right side.
pub(super) fn bidiagonal<T: Real>(mut matrix: Padded<T>) -> Result<(Band, [Reflectors<T>; 2])> {
    let (height, size, pitch, width) = (matrix.rows, matrix.columns, matrix.pitch, matrix.width());
    let mut left = Reflectors { vectors: Padded::zeroed(size, height)?, taus: Vec::new() };
    let (mut band, mut taus, mut u) = (Band::default(), Vec::new(), Scratch::<T>::zeroed(height + TOGETHER)?);
    let mut room = Scratch::<T>::zeroed((2 + MOST_SLABS) * width)?;
    let (y, rest) = room.split_at_mut(width);
    let (v, sums) = rest.split_at_mut(width);
    for at in 0..size {
        let (tau, overlap) = (taus.last().copied().unwrap_or(T::ZERO), dot(y, v));
        let pending = Pending { u: &u, y, v, tau, overlap, next: at };
        pass(&mut matrix, at, (height - at) * (size - at), sums, &|first, rows, sums| {
            dispatch!(simd => for (group, rows) in rows.chunks_exact_mut(TOGETHER * pitch).enumerate() {
                pending.update(simd, first + group * TOGETHER, rows, sums);
            })
        })?;
        (at..height).for_each(|row| u[row] = matrix.values[row * pitch + at]);
        let Reflection { first, tau, scale } = Reflection::of(&mut u[at..height]);
        left.vectors.row(at)[at..].copy_from_slice(&u[at..height]);
        band.diagonal.push(first.cast());
        left.taus.push(tau);
        if at + 1 == size {
            break;
        }
        let (row, own) = (matrix.row(at), at + 1..size);
        y[at] = T::ZERO;
        dispatch!(_simd => for ((y, value), &sum) in y[own.clone()].iter_mut().zip(&mut row[own.clone()]).zip(&sums[own.clone()]) {
            *y = -tau * (*value + scale * sum);
            *value += *y;
        });
        row[..=at].fill(T::ZERO);
        let Reflection { first, tau, .. } = Reflection::of(&mut row[own]);
        band.beside.push(first.cast());
        taus.push(tau);
        v[..size].copy_from_slice(row);
    }
    Ok((band, [left, Reflectors { vectors: matrix, taus }]))
}

/// Two reflections that the rows still lack: `u yᵀ` is added, and then each is reflected by `v` and `tau`.
struct Pending<'a, T> {
    u: &'a [T],
    y: &'a [T],
    v: &'a [T],
    tau: T,
    /// Of `y` and `v`.
    overlap: T,
    /// The row and the column that are reflected next.
    next: usize,
}

impl<T: Real> Pending<'_, T> {
    /// Also adds each of a group of rows, times its new value in the next column, to the sums.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn update<S: Simd>(&self, simd: S, first: usize, rows: &mut [T], sums: &mut [T]) {
        let (&Pending { y, v, next, .. }, lanes) = (self, Lanes::<T, S>::LEN);
        let (pitch, width, start) = (rows.len() / TOGETHER, sums.len(), next / lanes * lanes);
        assert!(width <= pitch && width.is_multiple_of(LANES) && y.len() == width && v.len() == width);
        let (mut dots, mut column) = ([Lanes::<T, S>::splat(simd, T::ZERO); TOGETHER], start);
        while column < width {
            for row in 0..TOGETHER {
                // SAFETY: a whole vector of each lies here, by the assertion.
                dots[row] = unsafe {
                    read(simd, rows, row * pitch + column).mul_add(read(simd, v, column), dots[row])
                };
            }
            column += lanes;
        }
        let [mut of_y, mut of_v, mut leading, mut weights] = [[T::ZERO; TOGETHER]; 4];
        for row in 0..TOGETHER {
            of_y[row] = self.u[first + row];
            of_v[row] = -self.tau * (dots[row].reduce_sum() + of_y[row] * self.overlap);
            leading[row] = rows[row * pitch + next] + of_y[row] * y[next] + of_v[row] * v[next];
            weights[row] = if first + row == next { T::ZERO } else { leading[row] };
        }
        column = start;
        while column < width {
            // SAFETY: as above.
            unsafe {
                let (y, v, mut total) =
                    (read(simd, y, column), read(simd, v, column), read(simd, sums, column));
                for row in 0..TOGETHER {
                    let values =
                        v.mul_add(of_v[row], y.mul_add(of_y[row], read(simd, rows, row * pitch + column)));
                    write(values, rows, row * pitch + column);
                    total = values.mul_add(weights[row], total);
                }
                write(total, sums, column);
            }
            column += lanes;
        }
        // The reflector must have the very values that weighed the sums, or cancellation would part the two.
        for row in 0..TOGETHER {
            rows[row * pitch + next] = leading[row];
        }
    }
}

/// # Safety
/// A whole vector must lie there.
#[inline(always)]
unsafe fn read<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Lanes<T, S> {
    // SAFETY: the caller's promise.
    unsafe { Lanes::read(simd, values.as_ptr().add(at)) }
}

/// # Safety
/// As for [`read`].
#[inline(always)]
unsafe fn write<T: Real, S: Simd>(vector: Lanes<T, S>, values: &mut [T], at: usize) {
    // SAFETY: the caller's promise.
    unsafe { crate::arrays::matrix::store(vector, values.as_mut_ptr().add(at)) }
}
