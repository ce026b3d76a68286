//! Logarithms, and the functions that rest on them.

use crate::simd::{Floats, Lane, Simd};
use std::f64::consts::{LOG2_E, LOG10_E};

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// The power of two of a positive number, and how far its mantissa, from 1/√2 to √2, is above 1.
    #[inline(always)]
    pub(super) fn split(self) -> [Self; 2] {
        /// Nearly 1/√2, with all its bits in one word.
        const LOWEST: f64 = 741_455.0 / (1 << 20) as f64;
        if let Some(exponent) = (self * LOWEST.recip()).exponent()
            // The product may have overflowed.
            && let exponent = exponent.min(Self::BIAS + 1.0)
            && let Some(mantissa) = self.scaled(-exponent)
        {
            return [exponent, mantissa - 1.0];
        }
        let is_tiny = self.is_below(Self::pick(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE));
        let (normal, lowest) =
            (self.replace(is_tiny, self * (1u64 << 54) as f64), self.constant(LOWEST).to_bits());
        let shifted = normal.to_bits() + (self.constant(1.0).to_bits() - lowest);
        let field = shifted & self.constant(f64::INFINITY).to_bits();
        let carried = ((field >> Self::SHIFT) | self.constant(Self::CARRIER).to_bits()).to_float::<T>();
        let exponent = carried - (Self::CARRIER + Self::BIAS);
        [exponent.replace(is_tiny, exponent - 54.0), (shifted - field + lowest).to_float::<T>() - 1.0]
    }

    /// `log(1 + f) - f + small`, for such an excess.
    #[inline(always)]
    fn log_remainder(self, small: Self) -> Self {
        if const { T::IS_SINGLE } {
            return (self * self).mul_add(
                self.mul_add(
                    self.polynomial([
                        3.333_333e-1,
                        -2.500_082e-1,
                        2.000_124_2e-1,
                        -1.662_340_9e-1,
                        1.420_158e-1,
                        -1.315_961e-1,
                        1.276_221_7e-1,
                        -7.636_439e-2,
                    ]),
                    -0.5,
                ),
                small,
            );
        }
        // In terms of 2 atanh(s).
        let s = self / (self + 2.0);
        s.mul_add(
            (s * s).mul_add(
                (s * s).polynomial([
                    0.666666666666667,
                    0.3999999999989945,
                    0.28571428626001427,
                    0.22222211130560726,
                    0.18182889433757515,
                    0.15331711346672997,
                    0.14616576421644387,
                ]),
                -self,
            ),
            small,
        )
    }

    /// Mends the logarithms of the numbers that are not positive and finite.
    #[inline(always)]
    fn or_limits_of(self, x: Self) -> Self {
        if let Some(mended) = self.mend_logarithms(x) {
            return mended;
        }
        let at_or_below_zero = x.constant(f64::NAN).replace(x.equals(0.0), f64::NEG_INFINITY);
        at_or_below_zero.replace(x.is_above(0.0), self.replace(x.equals(f64::INFINITY), x))
    }

    /// The logarithm plus a term that is small beside it.
    #[inline(always)]
    fn log_plus(self, small: Self) -> Self {
        let [exponent, f] = self.split();
        exponent
            .mul_add(Self::LN2_HIGH, f + f.log_remainder(exponent.mul_add(Self::LN2_LOW, small)))
            .or_limits_of(self)
    }

    #[inline(always)]
    pub fn log(self) -> Self {
        self.log_plus(self.constant(-0.0))
    }

    /// For a base, from its logarithms of 2 and of e in two parts each. It rounds once, so the base's powers are exact.
    #[inline(always)]
    fn log_in_base(self, of_two: [f64; 2], of_e: [f64; 2]) -> Self {
        let [exponent, f] = self.split();
        let leading = f * of_e[0];
        let small = f.mul_add(of_e[1], exponent.mul_add(of_two[1], f.product_error(of_e[0], leading)));
        let [sum, error] = (exponent * of_two[0]).plus_smaller(leading);
        (sum + (f.log_remainder(f.constant(-0.0)).mul_add(of_e[0], small) + error)).or_limits_of(self)
    }

    /// Partial.
    #[inline(always)]
    pub fn log2(self) -> Self {
        self.log_in_base([1.0, 0.0], [LOG2_E, Self::pick(1.925_963e-8, 2.035_527_374_093_103_3e-17)])
    }

    /// Partial.
    #[inline(always)]
    pub fn log10(self) -> Self {
        let of_e = [LOG10_E, Self::pick(-1.010_305e-8, 1.098_319_650_216_765e-17)];
        self.log_in_base([1233.0 / 4096.0, 4.605_038_981_195_214e-6], of_e)
    }

    /// Partial.
    #[inline(always)]
    pub fn log1p(self) -> Self {
        let sum = self + 1.0;
        sum.log_plus((self - (sum - 1.0)) / sum).copysign(self)
    }

    #[inline(always)]
    pub fn xlogy(self, other: Self) -> Self {
        // Zero times a NaN stays one.
        let nothing = other.replace(other.equals(other), 0.0);
        (self * other.log()).replace(self.equals(0.0), nothing)
    }

    /// Partial.
    #[inline(always)]
    pub fn asinh(self) -> Self {
        let square = self * self;
        (self.abs() + square / ((square + 1.0).sqrt() + 1.0)).log1p().copysign(self)
    }

    /// Partial.
    #[inline(always)]
    pub fn acosh(self) -> Self {
        let excess = self - 1.0;
        (excess + excess.mul_add(excess, excess * 2.0).sqrt())
            .log1p()
            .except(self.is_below(1.0))
            .except(self.constant(1e18).is_below(self))
    }

    /// Partial.
    #[inline(always)]
    pub fn atanh(self) -> Self {
        let size = self.abs();
        ((size * 2.0 / (self.constant(1.0) - size)).log1p() * 0.5).copysign(self)
    }
}
