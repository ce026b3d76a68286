//! Powers, roots and remainders. All are partial.

use crate::simd::{Floats, Lane, Simd};

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// Up to here the integers around a number, and around its half, can be found by rounding.
    const COUNTABLE: f64 = Self::ROUNDER / 6.0;

    /// The logarithm of a positive number in two parts, with the digits that a large power of it needs.
    #[inline(always)]
    fn long_log(self) -> [Self; 2] {
        const TWO_THIRDS: f64 = 2.0 / 3.0;
        let [exponent, f] = self.split();
        // The mantissa's is 2 atanh(s), whose first two terms are taken in two parts.
        let [divisor, divisor_low] = f.constant(2.0).plus_smaller(f);
        let inverse = f.constant(1.0) / divisor;
        let s = f * inverse;
        let s_low = (-s).mul_add(divisor_low, (-s).mul_add(divisor, f)) * inverse;
        let square = s * s;
        let cube = square * s;
        let cube_low = s
            .product_error(s, square)
            .mul_add(s, (square * 3.0).mul_add(s_low, square.product_error(s, cube)));
        let rest = square.mul_add(
            square.curve(
                [4.0000015e-1, 2.856223e-1, 2.3048522e-1],
                [
                    0.4,
                    0.2857142857142937,
                    0.22222222221654733,
                    0.1818181833565416,
                    0.15384594934597917,
                    0.13334806212100603,
                    0.11706195689881364,
                    0.11723603622905411,
                ],
            ),
            Self::pick(-1.986_821_6e-8, 3.700_743_415_417_188e-17),
        );
        let second = cube * TWO_THIRDS;
        let second_low =
            cube.mul_add(rest, cube_low.mul_add(TWO_THIRDS, cube.product_error(TWO_THIRDS, second)));
        let [of_mantissa, first_error] = (s * 2.0).plus_smaller(second);
        let [sum, last_error] = (exponent * Self::LN2_HIGH).plus_smaller(of_mantissa);
        sum.plus_smaller(
            exponent.mul_add(Self::LN2_LOW, s_low.mul_add(2.0, first_error + last_error) + second_low),
        )
    }

    /// It also leaves the exponents of [`crate::math::scalar::SHORT_POWERS`], so that those give the same everywhere.
    #[inline(always)]
    pub fn pow(self, y: Self) -> Self {
        let [log, log_low] = self.abs().long_log();
        let product = log * y;
        let size = product.exp_of_sum(log_low.mul_add(y, log.product_error(y, product)));
        let size = size.replace(self.equals(0.0), self.constant(f64::NAN).replace(y.is_above(0.0), 0.0));
        let half = y.rounded(0.5);
        let is_odd = half.mul_add(-2.0, y).abs().equals(1.0);
        let signed = size.replace(is_odd, size.copysign(self));
        let if_whole = self.constant(f64::NAN).replace(y.rounded(1.0).equals(y), signed);
        let result = signed.replace(self.is_below(0.0), if_whole.except(y.abs().is_above(Self::COUNTABLE)));
        let result =
            result.except(y.abs().equals(0.5)).except(y.abs().equals(1.0)).except(y.abs().equals(2.0));
        // Operands that are not finite make the last factor NaN.
        result.except(y.equals(3.0)) * (self.abs() + y.abs()).mul_add(0.0, 1.0)
    }

    #[inline(always)]
    pub fn cbrt(self) -> Self {
        /// The cube root of 2 to -1, 0 and 1.
        const ROOTS: [f64; 3] = [1.0, 0.233_110_26, 0.026_810_79];
        let [exponent, f] = self.abs().split();
        let third = exponent.rounded(1.0 / 3.0);
        let rest = third.mul_add(-3.0, exponent);
        let (target, guess) = (
            (f + 1.0) * rest.power_of_two(),
            f.polynomial([1.0000069, 3.3324307e-1, -1.1172996e-1, 6.534834e-2, -3.6003195e-2])
                * rest.polynomial(ROOTS),
        );
        let root = guess.nearer_cube_root(target);
        let root = if const { T::IS_SINGLE } { root } else { root.nearer_cube_root(target) };
        ((root * third.power_of_two()).copysign(self) * self.mul_add(0.0, 1.0))
            .replace(self.equals(0.0), self)
    }

    /// A step of Newton's method.
    #[inline(always)]
    fn nearer_cube_root(self, target: Self) -> Self {
        let square = self * self;
        let excess = self.product_error(self, square).mul_add(self, square.mul_add(self, -target));
        self - excess / (square * 3.0)
    }

    #[inline(always)]
    pub fn hypot(self, other: Self) -> Self {
        let squares = self.mul_add(self, other * other);
        let result = squares.sqrt().except(squares.is_below(Self::pick(1e-30, 1e-290)));
        result.except(squares.equals(f64::INFINITY)).replace((self.abs() + other.abs()).equals(0.0), 0.0)
    }

    /// The quotient rounded down, and the remainder with the divisor's sign.
    #[inline(always)]
    fn divided(self, divisor: Self) -> [Self; 2] {
        let quotient = self / divisor;
        let nearest = quotient.rounded(1.0).except(quotient.abs().is_above(Self::COUNTABLE));
        let rest = (-nearest).mul_add(divisor, self);
        let is_over = rest.times_sign(divisor).is_below(0.0);
        let floor = nearest.replace(is_over, nearest - 1.0).copysign(quotient);
        [floor * rest.mul_add(0.0, 1.0), rest.replace(is_over, rest + divisor).copysign(divisor)]
    }

    #[inline(always)]
    pub fn floor_divide(self, divisor: Self) -> Self {
        self.divided(divisor)[0]
    }

    #[inline(always)]
    pub fn floor_mod(self, divisor: Self) -> Self {
        self.divided(divisor)[1]
    }
}
