//! The roots of `1 + Σ z² / (pole - x)`, in float64. For singular values the poles and `x` are squared.
//!
//! A root is held as an offset from its nearest pole, so its distance from every pole has all its digits. The vectors use
//! the `z` for which those roots are exact (Gu and Eisenstat), which makes them orthogonal however close the roots are.

use crate::math::lanes::sum_of;
use crate::math::number::Real;
use crate::memory::Scratch;
use crate::simd::{Lanes, Simd};
use crate::threads::{self, Shared};
use corten_base::{Element, Result};

/// Convergence is quadratic, and halving a bracket would do within these.
const MOST_STEPS: usize = 400;

/// In the equation's unit. The pole at zero is kept whatever its `z`, which must not vanish.
const LEAST_Z: f64 = 1e-40;

/// The work of a division, in the units of [`threads::GRAIN`].
const DIVISION: usize = 8;

/// With rising poles, in a unit near the largest of its terms.
pub(super) struct Equation {
    is_symmetric: bool,
    poles: Vec<f64>,
    z: Vec<f64>,
    unit: f64,
}

#[derive(Clone, Copy, Default)]
struct Root {
    origin: usize,
    offset: f64,
}

pub(super) struct Roots(Equation, Vec<Root>);

/// Over some poles: the terms, and their slopes.
#[derive(Clone, Copy)]
struct Sums {
    value: f64,
    slope: f64,
}

impl Equation {
    pub fn new(is_symmetric: bool, mut poles: Vec<f64>, mut z: Vec<f64>) -> Equation {
        let size = |z: &f64| if is_symmetric { z * z } else { z.abs() };
        let largest =
            poles.iter().map(|pole| pole.abs()).chain(z.iter().map(size)).fold(f64::MIN_POSITIVE, f64::max);
        // A power of four, so that its root is exact too.
        let unit = f64::from_bits((largest.to_bits() >> 52 | 1) << 52);
        let unit_of_z = if is_symmetric { unit.sqrt() } else { unit };
        poles.iter_mut().for_each(|pole| *pole /= unit);
        z.iter_mut().for_each(|z| *z /= unit_of_z);
        if let [first, _, ..] = &mut z[..] {
            *first = first.abs().max(LEAST_Z).copysign(*first);
        }
        Equation { is_symmetric, poles, z, unit }
    }

    #[inline(always)]
    fn gap(&self, pole: f64, origin: f64) -> f64 {
        (pole - origin) * if self.is_symmetric { 1.0 } else { pole + origin }
    }

    /// The function's value at a root may be so much of the size of its terms.
    pub fn solve(self, tolerance: f64) -> Result<Roots> {
        let len = self.poles.len();
        let (mut roots, work) = (vec![Root::default(); len], 4 * DIVISION * (len + 32));
        let weights: Vec<f64> = self.z.iter().map(|z| z * z).collect();
        if let ([root], &[weight]) = (&mut roots[..], &weights[..]) {
            root.offset = weight;
            return Ok(Roots(self, roots));
        }
        threads::for_chunks(&mut roots, threads::items_per_task(len, work), len * work, |first, own| {
            let mut gaps = Scratch::<f64>::new(len)?;
            dispatch!(simd => for (at, root) in (first..).zip(own) {
                *root = self.root(simd, at, &weights, &mut gaps, tolerance);
            });
            Ok(())
        })?;
        Ok(Roots(self, roots))
    }

    #[inline(always)]
    fn measure_from(&self, origin: usize, gaps: &mut [f64]) {
        let origin = self.poles[origin];
        gaps.iter_mut().zip(&self.poles).for_each(|(gap, &pole)| *gap = self.gap(pole, origin));
    }

    /// The root after a pole. Each step solves a model with only the two poles around it, which has the function's value
    /// and the slopes of both its sides.
    #[inline(always)]
    fn root<S: Simd>(&self, simd: S, at: usize, weights: &[f64], gaps: &mut [f64], tolerance: f64) -> Root {
        self.measure_from(at, gaps);
        let width = gaps.get(at + 1).copied();
        // The distance from the origin, towards the other pole.
        let mut distance = width.map_or_else(|| weights.iter().sum(), |width| width / 2.0);
        let (mut origin, mut direction, mut bracket) = (at, 1.0, [0.0, 2.0 * distance]);
        for step in 0..MOST_STEPS {
            let below = sums(simd, &weights[..=at], &gaps[..=at], direction * distance);
            let above = sums(simd, &weights[at + 1..], &gaps[at + 1..], direction * distance);
            let value = 1.0 + below.value + above.value;
            if step == 0 && value < 0.0 && width.is_some() {
                (origin, direction) = (at + 1, -1.0);
                self.measure_from(origin, gaps);
            }
            if value.abs() <= tolerance * (1.0 - below.value + above.value) {
                break;
            }
            bracket[usize::from(direction * value > 0.0)] = distance;
            let (near, far) =
                if origin == at { (below.slope, above.slope) } else { (above.slope, below.slope) };
            let (rest, own_weight) =
                (width.map_or(0.0, |width| width - distance), distance * distance * near);
            let constant = direction * value + distance * near - rest * far;
            let next = width.map_or(own_weight / constant, |width| {
                let (other_weight, scaled) = (rest * rest * far, constant * width);
                let half = scaled + own_weight + other_weight;
                let root =
                    ((scaled - own_weight + other_weight).powi(2) + 4.0 * own_weight * other_weight).sqrt();
                if half > 0.0 {
                    2.0 * own_weight * width / (half + root)
                } else {
                    (half - root) / (2.0 * constant)
                }
            });
            if (next - distance).abs().min(bracket[1] - bracket[0]) <= 2.0 * f64::EPSILON * distance {
                break;
            }
            distance =
                if bracket[0] < next && next < bracket[1] { next } else { bracket[0].midpoint(bracket[1]) };
        }
        Root { origin, offset: direction * distance }
    }
}

#[inline(always)]
fn sums<S: Simd>(simd: S, weights: &[f64], gaps: &[f64], offset: f64) -> Sums {
    let (lanes, zero) = (Lanes::<f64, S>::LEN, Lanes::<f64, S>::splat(simd, 0.0));
    let (mut values, mut slopes, mut at) = (zero, zero, 0);
    while at < gaps.len() {
        let (weights, gaps) = if at + lanes <= gaps.len() {
            (
                Lanes::from_slice(simd, &weights[at..at + lanes]),
                Lanes::from_slice(simd, &gaps[at..at + lanes]),
            )
        } else {
            (
                Lanes::padded(simd, &weights[at..], 0.0),
                Lanes::<f64, S>::padded(simd, &gaps[at..], f64::INFINITY),
            )
        };
        let inverses = Lanes::<f64, S>::splat(simd, 1.0) / (gaps - offset);
        let terms = inverses * weights;
        (values, slopes, at) = (values + terms, terms.mul_add(inverses, slopes), at + lanes);
    }
    Sums { value: values.reduce_sum(), slope: slopes.reduce_sum() }
}

impl Roots {
    pub fn values(&self) -> Vec<f64> {
        let Roots(equation, roots) = self;
        let value = |root: &Root| match equation.poles[root.origin] {
            pole if equation.is_symmetric => pole + root.offset,
            pole => (pole * pole + root.offset).sqrt(),
        };
        roots.iter().map(|root| value(root) * equation.unit).collect()
    }

    /// Löwner's formula, for the poles in some order.
    fn exact_z(&self, order: &[usize], poles: &[f64]) -> Vec<f64> {
        let (Roots(equation, roots), mut products) = (self, vec![1.0; poles.len()]);
        threads::in_pieces(&mut products, DIVISION * poles.len(), |first, products| {
            dispatch!(_simd => for (root, &own) in roots.iter().zip(&equation.poles) {
                let origin = equation.poles[root.origin];
                for (product, &pole) in products.iter_mut().zip(&poles[first..]) {
                    let divisor = if pole == own { 1.0 } else { equation.gap(pole, own) };
                    *product *= (equation.gap(pole, origin) - root.offset) / divisor;
                }
            })
        });
        products.iter_mut().zip(order).for_each(|(z, &at)| *z = z.abs().sqrt().copysign(equation.z[at]));
        products
    }

    /// For each root, the weights of the poles' left and right vectors, in some order of the poles.
    pub fn vectors<T: Real>(&self, order: &[usize]) -> Result<[Scratch<T>; 2]> {
        let (Roots(equation, roots), len) = (self, order.len());
        let mut left = Scratch::<T>::new(if equation.is_symmetric { 0 } else { len * len })?;
        let mut right = Scratch::<T>::new(len * len)?;
        if len <= 1 {
            left.iter_mut().zip(&equation.z).for_each(|(weight, z)| *weight = 1f64.copysign(*z).cast());
            right.fill(T::ONE);
            return Ok([left, right]);
        }
        let poles: Vec<f64> = order.iter().map(|&at| equation.poles[at]).collect();
        let (z, lefts, work) = (self.exact_z(order, &poles), Shared::new(&mut left), 2 * DIVISION * len);
        threads::for_chunks(
            &mut right,
            threads::items_per_task(len, work) * len,
            len * work,
            |start, rights| {
                let mut weights = Scratch::<f64>::new(len)?;
                dispatch!(simd => for (at, right) in (start / len..).zip(rights.chunks_exact_mut(len)) {
                    let (origin, offset) = (equation.poles[roots[at].origin], roots[at].offset);
                    for (weight, (&z, &pole)) in weights.iter_mut().zip(z.iter().zip(&poles)) {
                        *weight = z / (equation.gap(pole, origin) - offset);
                    }
                    write_unit(simd, &weights, right);
                    if !equation.is_symmetric {
                        for (weight, &pole) in weights.iter_mut().zip(&poles) {
                            *weight = if pole == 0.0 { -1.0 } else { *weight * pole };
                        }
                        // SAFETY: each task has the rows of its own roots.
                        write_unit(simd, &weights, unsafe { lefts.slice(at * len, len) });
                    }
                });
                Ok(())
            },
        )?;
        Ok([left, right])
    }
}

/// Leaves out elements whose products would be denormal, and slow.
#[inline(always)]
fn write_unit<T: Real, S: Simd>(simd: S, vector: &[f64], results: &mut [T]) {
    let scale = sum_of(
        simd,
        vector,
        0.0,
        #[inline(always)]
        |x| x * x,
    )
    .sqrt()
    .recip();
    let least = if T::IS_SINGLE { 1e-15 } else { 1e-100 };
    for (result, &value) in results.iter_mut().zip(vector) {
        *result = if (value * scale).abs() < least { 0.0 } else { value * scale }.cast();
    }
}
