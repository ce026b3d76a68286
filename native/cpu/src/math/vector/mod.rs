//! Functions of whole vectors of float32 or float64. Polynomials are Chebyshev or minimax fits, lowest power first.
//!
//! A function that is marked as *partial* needs fused multiply-adds, and gives NaN for the arguments that it leaves to a
//! scalar one. The tests check the error limits of docs/performance.md on every instruction set.

mod circular;
mod exponential;
mod logarithm;
mod powers;
mod special;

use crate::simd::{Floats, Lane, Mask, Operand, Simd};

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f64 = Self::pick((3u64 << 22) as f64, (3u64 << 51) as f64);

    /// The mantissa's bits in the word that also holds the exponent.
    const SHIFT: u32 = if T::IS_SINGLE { 23 } else { 20 };

    /// Adding this to a small integer leaves it in the lowest bits of that word.
    const CARRIER: f64 = (3u32 << (Self::SHIFT - 1)) as f64;
    const BIAS: f64 = Self::pick(127.0, 1023.0);

    #[inline(always)]
    const fn pick(single: f64, double: f64) -> f64 {
        if T::IS_SINGLE { single } else { double }
    }

    #[inline(always)]
    fn polynomial<const TERMS: usize>(self, coefficients: [f64; TERMS]) -> Self {
        let mut sum = self.constant(coefficients[TERMS - 1]);
        for power in (0..TERMS - 1).rev() {
            sum = sum.mul_add(self, coefficients[power]);
        }
        sum
    }

    /// The polynomial of this precision.
    #[inline(always)]
    fn curve<const A: usize, const B: usize>(self, single: [f64; A], double: [f64; B]) -> Self {
        if const { T::IS_SINGLE } { self.polynomial(single) } else { self.polynomial(double) }
    }

    /// Keeps NaN on every CPU.
    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        if const { S::SECOND_WINS } {
            self.constant(limit).min(self)
        } else {
            self.replace(self.is_above(limit), limit)
        }
    }

    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        if const { S::SECOND_WINS } {
            self.constant(limit).max(self)
        } else {
            self.replace(self.is_below(limit), limit)
        }
    }

    /// The nearest integer to this times a factor, below a third of [`Self::ROUNDER`].
    #[inline(always)]
    fn rounded(self, factor: f64) -> Self {
        self.mul_add(factor, Self::ROUNDER) - Self::ROUNDER
    }

    /// 2 to this integer, which is the exponent of a normal number.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        ((self + (Self::CARRIER + Self::BIAS)).to_bits() << Self::SHIFT).to_float()
    }

    /// The exact error of a product.
    #[inline(always)]
    fn product_error(self, factor: impl Operand<S, N, T>, product: Self) -> Self {
        self.mul_add(factor, -product)
    }

    /// The sum and its exact error, where this is the larger term or zero.
    #[inline(always)]
    fn plus_smaller(self, other: Self) -> [Self; 2] {
        let sum = self + other;
        [sum, (self - sum) + other]
    }

    /// Leaves the marked lanes to the scalar function.
    #[inline(always)]
    fn except(self, mask: Mask<S, N, T>) -> Self {
        self.replace(mask, f64::NAN)
    }

    /// With the sign flipped where the other's is set.
    #[inline(always)]
    fn times_sign(self, other: Self) -> Self {
        (self.to_bits() ^ (other.to_bits() & self.constant(-0.0).to_bits())).to_float()
    }
}
