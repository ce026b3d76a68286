//! The exponential function, and those that rest on it.

use crate::math::scalar::{GELU_CUBIC, GELU_LINEAR};
use crate::simd::{Floats, Lane, Simd, tables};
use std::f64::consts::LOG2_E;

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
    pub(super) const LN2_HIGH: f64 = Self::pick(355.0 / 512.0, 2_977_044_471.0 / (1u64 << 32) as f64);
    pub(super) const LN2_LOW: f64 = Self::pick(-2.121_944_4e-4, 1.908_214_929_270_587_7e-10);

    /// Past these the exponential is zero, and infinite. A product that only just underflows takes Intel's CPUs a hundred
    /// times as long, and masked scores end here, so the first lies far below the denormals.
    const LOWEST: f64 = Self::pick(-160.0, -1200.0);
    const HIGHEST: f64 = Self::pick(89.0, 710.0);

    /// Up to here its power of two is in range.
    const MODERATE: f64 = Self::pick(88.0, 709.0);

    #[inline(always)]
    pub fn exp(self) -> Self {
        self.at_most(Self::HIGHEST).exp_of_bounded()
    }

    /// [`Self::exp`] of no more than just overflows.
    #[inline(always)]
    pub fn exp_of_bounded(self) -> Self {
        let x = self.at_least(Self::LOWEST);
        if let Some(result) = x.exp_by_table() { result } else { x.exp_by_polynomial() }
    }

    /// [`Self::exp`] of a score less the largest, as a weight in a sum. One that is far too small to count is zero, since
    /// its products would be denormal, and as slow as an underflow.
    #[inline(always)]
    pub fn weight_of_score(self) -> Self {
        let x = self.replace(self.is_below(Self::pick(-64.0, -512.0)), Self::LOWEST);
        if let Some(result) = x.exp_by_table() { result } else { x.exp_by_polynomial() }
    }

    /// What is left after so many times ln 2.
    #[inline(always)]
    fn less_logs_of_two(self, count: Self) -> Self {
        count.mul_add(-Self::LN2_LOW, count.mul_add(-Self::LN2_HIGH, self))
    }

    /// `(exp(r) - 1 - r) / r²`, within half of ln 2.
    #[inline(always)]
    fn exp_curve(self) -> Self {
        self.curve(
            [0.5, 1.6666667e-1, 4.1666463e-2, 8.3333105e-3, 1.3933675e-3, 1.9891093e-4],
            [
                0.5,
                0.1666666666666667,
                0.04166666666666667,
                0.008333333333326119,
                0.0013888888888883653,
                0.00019841269874876956,
                2.4801587325811654e-05,
                2.7557255328775363e-06,
                2.755727335284493e-07,
                2.5105246725855422e-08,
                2.091479665457699e-09,
            ],
        )
    }

    /// For a value below 2. The instruction is slow on every underflow, but not on a zero.
    #[inline(always)]
    fn scaled_or_zero(self, exponent: Self) -> Option<Self> {
        self.replace(exponent.is_below(Self::pick(-152.0, -1077.0)), 0.0).scaled(exponent)
    }

    /// Two factors, because one power of two cannot reach both the denormals and infinity.
    #[inline(always)]
    fn times_power_of_two(self, exponent: Self) -> Self {
        if let Some(result) = self.scaled_or_zero(exponent) {
            return result;
        }
        let bits = (exponent + Self::CARRIER).to_bits();
        let (half, one) = ((bits >> 1) << Self::SHIFT, self.constant(1.0).to_bits());
        self * (half + one).to_float::<T>() * ((bits << Self::SHIFT) - half + one).to_float::<T>()
    }

    /// Slower than the table, and a little more exact.
    #[inline(always)]
    fn exp_by_polynomial(self) -> Self {
        const SHORT: [f64; 5] =
            [4.999_999_4e-1, 1.666_652_1e-1, 4.166_827_7e-2, 8.368_687e-3, 1.381_982_5e-3];
        let exponent = self.rounded(LOG2_E);
        let r = self.less_logs_of_two(exponent);
        let curve = if const { T::IS_SINGLE } { r.polynomial(SHORT) } else { r.exp_curve() };
        ((r * r).mul_add(curve, r) + 1.0).times_power_of_two(exponent)
    }

    #[inline(always)]
    fn exp_by_table(self) -> Option<Self> {
        let rounded = self.mul_add(LOG2_E, Self::ROUNDER / 32.0);
        let (exponent, power) = (rounded - Self::ROUNDER / 32.0, rounded.look_up(&tables::POWERS)?);
        let r = self.less_logs_of_two(exponent);
        (power * r).mul_add(r.polynomial([1.0, 0.5, 1.0 / 6.0]), power).scaled_or_zero(exponent)
    }

    /// The exponential of this plus `small`, which holds digits that this has no room for. It rounds once, so a result
    /// that fits is exact.
    #[inline(always)]
    pub(super) fn exp_of_sum(self, small: Self) -> Self {
        let x = self.at_least(Self::LOWEST).at_most(Self::HIGHEST);
        let (exponent, small) = (x.rounded(LOG2_E), x.constant(0.0).replace(x.equals(self), small));
        let [r, rest] =
            exponent.mul_add(-Self::LN2_HIGH, x).plus_smaller(exponent.mul_add(-Self::LN2_LOW, small));
        let [near_one, error] = r.constant(1.0).plus_smaller(r);
        (near_one + (r * r).mul_add(r.exp_curve(), rest.mul_add(near_one, error)))
            .times_power_of_two(exponent)
    }

    /// 2 to a float32 between -125 and 125.
    #[inline(always)]
    pub(super) fn exp2_in_range(self) -> Self {
        let rounded = self + Self::ROUNDER;
        let near_one = (self - (rounded - Self::ROUNDER)).polynomial([
            1.0,
            std::f64::consts::LN_2,
            2.402_264_8e-1,
            5.550_36e-2,
            9.618_506e-3,
            1.339_080_6e-3,
            1.532_646_1e-4,
        ]);
        (near_one.to_bits() + (rounded.to_bits() << 23)).to_float()
    }

    /// Partial.
    #[inline(always)]
    pub fn expm1(self) -> Self {
        let x = self.at_least(-40.0);
        let exponent = x.rounded(LOG2_E);
        let (r, power) = (x.less_logs_of_two(exponent), exponent.power_of_two());
        let result = (r * r).mul_add(r.exp_curve(), r).mul_add(power, power - 1.0);
        result.copysign(self).except(self.is_above(Self::MODERATE))
    }

    /// Partial.
    #[inline(always)]
    pub fn sinh(self) -> Self {
        let excess = self.abs().expm1();
        ((excess + excess / (excess + 1.0)) * 0.5).copysign(self)
    }

    /// Partial.
    #[inline(always)]
    pub fn cosh(self) -> Self {
        let growth = self.abs().at_most(Self::MODERATE).exp_of_bounded();
        growth.mul_add(0.5, self.constant(0.5) / growth).except(self.abs().is_above(Self::MODERATE))
    }

    #[inline(always)]
    pub fn tanh(self) -> Self {
        let (size, square) = (self.abs(), self * self);
        let small = (square
            * square.curve(
                [-3.333_328_4e-1, 1.333_148_5e-1, -5.374_299_7e-2, 2.064_906_2e-2, -5.715_443e-3],
                [
                    -0.3333333333333333,
                    0.13333333333333042,
                    -0.05396825396789699,
                    0.021869488519008305,
                    -0.008863235103240878,
                    0.0035921217511549622,
                    -0.0014557754120478055,
                    0.0005896606577757043,
                    -0.0002375906496055562,
                    9.257116129556769e-05,
                    -3.12011014257974e-05,
                    6.485163482793113e-06,
                ],
            ))
        .mul_add(size, size);
        let growth = match const { T::IS_SINGLE } {
            true => (size.min(10.0) * (2.0 * LOG2_E)).exp2_in_range(),
            false => (size.min(20.0) * 2.0).exp_by_polynomial(),
        };
        let large = self.constant(1.0) - self.constant(2.0) / (growth + 1.0);
        small.replace(size.is_at_least(0.625), large).copysign(self)
    }

    /// `exp(-|x|)`.
    #[inline(always)]
    fn decay(self) -> Self {
        (-self.abs()).at_least(Self::LOWEST).exp_by_polynomial()
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let decay = self.decay();
        decay.replace(self.is_at_least(0.0), 1.0) / (decay + 1.0)
    }

    /// Partial.
    #[inline(always)]
    pub fn elu(self, alpha: Self) -> Self {
        let is_left = self.constant(0.0).is_at_least(self);
        self.replace(is_left, self.constant(0.0).replace(is_left, self).expm1() * alpha)
    }

    #[inline(always)]
    pub fn silu(self) -> Self {
        self * self.sigmoid()
    }

    #[inline(always)]
    pub fn gelu_tanh(self) -> Self {
        self * (self * (self * self).mul_add(GELU_CUBIC, GELU_LINEAR)).sigmoid()
    }

    /// Partial.
    #[inline(always)]
    pub fn softplus(self) -> Self {
        self.at_least(0.0) + self.decay().log1p()
    }

    /// Partial.
    #[inline(always)]
    pub fn log_add_exp(self, other: Self) -> Self {
        // Equal infinities have no difference.
        self.max(other) + (self - other).replace(self.equals(other), 0.0).decay().log1p()
    }
}
