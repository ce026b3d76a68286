//! Joins two solved halves. In their vectors, the whole is a diagonal of poles plus `z zᵀ`, or with `z` as the row of a
//! pole at zero. Poles that `z` hardly touches are results as they stand, and the others go to the secular equation.

use super::divide::{Solved, epsilon};
use super::secular::Equation;
use crate::arrays::matrix::{Matrix, MatrixMut};
use crate::gemm::accumulate;
use crate::math::number::Real;
use crate::math::rows::add_rows;
use crate::memory::Scratch;
use corten_base::{Element, Result};

/// With up to so many elements in a vector, a product costs more to set up than to compute.
const SHORT: usize = 32;

/// Where a vector is not zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Upper,
    Both,
    Lower,
}

/// Turns two vectors so that the first has no part in `z`.
struct Rotation {
    pair: [usize; 2],
    cosine: f64,
    sine: f64,
    turns_left: bool,
}

/// Vectors are numbered by the halves' own, one after the other.
pub(super) struct Joint {
    is_symmetric: bool,
    poles: Vec<f64>,
    /// It may have one more element, without a pole.
    z: Vec<f64>,
    /// The vectors of the upper half. Unless symmetric, the last of them has the pole at zero.
    split: usize,
    reaches: Vec<Reach>,
    rotations: Vec<Rotation>,
}

impl Joint {
    pub fn new(is_symmetric: bool, poles: Vec<f64>, z: Vec<f64>, split: usize) -> Joint {
        let reaches = (0..z.len()).map(|at| if at < split { Reach::Upper } else { Reach::Lower }).collect();
        Joint { is_symmetric, poles, z, split, reaches, rotations: Vec::new() }
    }

    fn rotation(&self, pair: [usize; 2], turns_left: bool) -> Rotation {
        let [a, b] = pair.map(|at| self.z[at]);
        let unit = a.abs().max(b.abs());
        let length = ((a / unit).powi(2) + (b / unit).powi(2)).sqrt();
        let (cosine, sine) = if unit > 0.0 { (b / unit / length, a / unit / length) } else { (1.0, 0.0) };
        Rotation { pair, cosine, sine, turns_left }
    }

    fn rotate(&mut self, rotation: Rotation) {
        let [from, to] = rotation.pair;
        (self.z[from], self.z[to]) = (0.0, rotation.sine * self.z[from] + rotation.cosine * self.z[to]);
        if self.reaches[from] != self.reaches[to] {
            self.reaches[to] = Reach::Both;
        }
        self.rotations.push(rotation);
    }

    /// Returns the vectors that are left to solve for, by their poles, which then rise strictly.
    fn deflate(&mut self, epsilon: f64) -> Vec<usize> {
        let (len, zero) = (self.poles.len(), (!self.is_symmetric).then(|| self.split - 1));
        let weight = if self.is_symmetric { self.z.iter().map(|z| z * z).sum::<f64>().sqrt() } else { 1.0 };
        // A pole without any part in `z` belongs to another block of the band, whose size says nothing of this one.
        let size =
            |(at, z): (usize, &f64)| self.poles.get(at).map_or(0.0, |pole| pole.abs()).max(weight * z.abs());
        let tolerance =
            epsilon * self.z.iter().enumerate().filter(|(_, z)| **z != 0.0).map(size).fold(0.0, f64::max);
        if let Some(zero) = zero.filter(|_| self.z.len() > len) {
            self.rotate(self.rotation([len, zero], false));
        }
        let mut order: Vec<usize> = (0..len).filter(|&at| Some(at) != zero).collect();
        order.sort_by(|&a, &b| self.poles[a].total_cmp(&self.poles[b]));
        let mut kept: Vec<usize> = Vec::with_capacity(len);
        kept.extend(zero);
        for at in order {
            if weight * self.z[at].abs() <= tolerance {
                continue;
            }
            match kept.last() {
                Some(&last) if Some(last) == zero && self.poles[at] <= tolerance => {
                    self.rotate(self.rotation([at, last], false));
                    continue;
                }
                Some(&last) if Some(last) != zero => {
                    let (gap, [a, b]) = (self.poles[at] - self.poles[last], [self.z[last], self.z[at]]);
                    // The gap times the rotation's sine and cosine is what it leaves off the diagonal.
                    if gap <= tolerance * (a / b + b / a).abs() {
                        let rotation = self.rotation([last, at], !self.is_symmetric);
                        self.poles[last] += gap * rotation.sine.powi(2);
                        self.poles[at] -= gap * rotation.sine.powi(2);
                        self.rotate(rotation);
                        kept.pop();
                    }
                }
                _ => {}
            }
            kept.push(at);
        }
        kept
    }

    pub fn merge<T: Real>(mut self, [upper, lower]: [Solved<T>; 2]) -> Result<Solved<T>> {
        let kept = self.deflate(epsilon::<T>());
        let (count, len, width) = (kept.len(), self.poles.len(), self.z.len());
        let of_kept = |all: &[f64]| kept.iter().map(|&at| all[at]).collect();
        let roots = Equation::new(self.is_symmetric, of_kept(&self.poles), of_kept(&self.z))
            .solve(if T::IS_SINGLE { 1e-9 } else { 4.0 * f64::EPSILON })?;
        // The kept vectors go first, so ordered that each half's product takes a range of them.
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(|&at| self.reaches[kept[at]]);
        let mut places = vec![usize::MAX; width];
        order.iter().enumerate().for_each(|(place, &at)| places[kept[at]] = place);
        let (mut values, mut next) = (roots.values(), count);
        for (at, place) in places.iter_mut().enumerate().filter(|(_, place)| **place == usize::MAX) {
            values.extend(self.poles.get(at));
            (*place, next) = (next, next + 1);
        }
        let [of_left, of_right] = roots.vectors::<T>(&order)?;
        let below = |reach: Reach| kept.iter().filter(|&&at| self.reaches[at] < reach).count();
        let basis =
            Basis { joint: &self, places: &places, count, bounds: [below(Reach::Both), below(Reach::Lower)] };
        let right = basis.combined([&upper.right, &lower.right], width, &of_right, false)?;
        let left = if self.is_symmetric {
            of_left
        } else {
            basis.combined([&upper.left, &lower.left], len, &of_left, true)?
        };
        Ok(Solved { values, left, right, width })
    }
}

/// How the halves' vectors are arranged for their product.
struct Basis<'a> {
    joint: &'a Joint,
    places: &'a [usize],
    /// Of the kept vectors, and of those that reach only the upper half, or reach it at all.
    count: usize,
    bounds: [usize; 2],
}

impl Basis<'_> {
    /// The new vectors of one side, which has a size: the kept ones times the weights, and then the others.
    fn combined<T: Real>(
        &self,
        [upper, lower]: [&[T]; 2],
        size: usize,
        weights: &[T],
        is_left: bool,
    ) -> Result<Scratch<T>> {
        let (&Basis { places, count, bounds, .. }, split) = (self, self.joint.split);
        let (mut old, upper_len) = (Scratch::<T>::zeroed(size * size)?, split - usize::from(is_left));
        for (at, &place) in places[..size].iter().enumerate() {
            let row = &mut old[place * size..][..size];
            match at.checked_sub(split) {
                Some(at) => row[split..].copy_from_slice(&lower[at * (size - split)..][..size - split]),
                None if at < upper_len => {
                    row[..upper_len].copy_from_slice(&upper[at * upper_len..][..upper_len])
                }
                None => row[at] = T::ONE,
            }
        }
        for rotation in self.joint.rotations.iter().filter(|each| each.turns_left || !is_left) {
            let rows = rotation.pair.map(|at| places[at] * size..(places[at] + 1) * size);
            let [from, to] = old.get_disjoint_mut(rows).expect("two vectors");
            let (cosine, sine): (T, T) = (rotation.cosine.cast(), rotation.sine.cast());
            dispatch!(_simd => for (a, b) in from.iter_mut().zip(to) {
                (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
            });
        }
        let mut new = Scratch::<T>::new(size * size)?;
        let (mixed, others) = new.split_at_mut(count * size);
        others.copy_from_slice(&old[count * size..]);
        mixed.fill(T::ZERO);
        if size <= SHORT {
            dispatch!(simd => for (row, target) in mixed.chunks_exact_mut(size).enumerate() {
                add_rows(simd, &weights[row * count..][..count], (&old, size), target);
            });
            return Ok(new);
        }
        for (rows, columns) in [(0..bounds[1], 0..split), (bounds[0]..count, split..size)] {
            if !rows.is_empty() {
                accumulate(
                    Matrix::row_major(weights, count, count).block(0..count, rows.clone()),
                    Matrix::row_major(&old, size, size).block(rows, columns.clone()),
                    MatrixMut::new(mixed, size).block(0..count, columns),
                )?;
            }
        }
        Ok(new)
    }
}
