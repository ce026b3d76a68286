//! The error function, its kin, and the logarithm of the gamma function.

use crate::simd::{Floats, Lane, Simd, tables};
use std::f64::consts::SQRT_2;

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// The normal distribution's tail beyond a float64 that is not negative.
    #[inline(always)]
    fn tail(self) -> Self {
        // The tail times (s + 5) exp(s² / 2), in (s - 5) / (s + 5).
        const CURVE: [f64; 22] = [
            0.769193049750063,
            -0.6653825028900567,
            0.49530561596997413,
            -0.3135331566712971,
            0.1650203661705007,
            -0.06911863870647982,
            0.020795066797569855,
            -0.002993376769094473,
            -0.0007978693748911934,
            0.000544899062695852,
            -5.937586616736071e-05,
            -4.9762853165030135e-05,
            1.668170360977268e-05,
            3.981182741532577e-06,
            -2.7703209441469523e-06,
            -3.374965203524632e-07,
            4.3443907263764586e-07,
            4.375841598285575e-08,
            -6.667529339227571e-08,
            -1.0618274174239376e-08,
            7.630410417873182e-09,
            2.224938767716443e-09,
        ];
        const CUTTER: f64 = (1u64 << 32) as f64;
        let s = self.at_most(39.0);
        // The square of the leading digits is exact.
        let (high, inverse) = ((s + CUTTER) - CUTTER, s.constant(1.0) / (s + 5.0));
        let density = (high * high * -0.5).exp_of_sum((s - high) * (s + high) * -0.5);
        ((s - 5.0) * inverse).polynomial(CURVE) * inverse * density
    }

    #[inline(always)]
    pub fn erf(self) -> Self {
        // log2(erfc(1 + t))
        const TAIL: [f64; 7] = [
            -2.668_416_7,
            -3.807_221_4,
            -1.216_400_7,
            -5.970_857_3e-2,
            1.397_672_9e-2,
            -2.413_039e-3,
            2.095_981_8e-4,
        ];
        let size = self.abs();
        let small = (self * self)
            .curve(
                [
                    1.283_791_7e-1,
                    -3.761_263e-1,
                    1.128_361_8e-1,
                    -2.685_512_6e-2,
                    5.190_734e-3,
                    -8.030_761_4e-4,
                    7.920_368e-5,
                ],
                [
                    0.12837916709551256,
                    -0.37612638903183543,
                    0.11283791670945006,
                    -0.02686617064323777,
                    0.0052239776071164225,
                    -0.0008548325975389692,
                    0.00012055294904839707,
                    -1.492473690741966e-05,
                    1.6447424703317362e-06,
                    -1.6208483801871705e-07,
                    1.3720064546777686e-08,
                    -7.795898827002142e-10,
                ],
            )
            .mul_add(size, size);
        let beyond = match const { T::IS_SINGLE } {
            true => (size.min(4.0) - 1.0).polynomial(TAIL).exp2_in_range(),
            false => (size * SQRT_2).tail() * 2.0,
        };
        small.replace(size.is_at_least(1.0), self.constant(1.0) - beyond).copysign(self)
    }

    /// The exact (erf) form.
    #[inline(always)]
    pub fn gelu(self) -> Self {
        // log2 of the normal distribution's tail beyond |x|, which vanishes in float32 past the limit.
        const TAIL: [f64; 10] = [
            -9.999_999_4e-1,
            -1.151_108_3,
            -4.591_813e-1,
            -5.258_152e-2,
            7.186_729_5e-3,
            -2.237_975_3e-4,
            -1.586_881_3e-4,
            3.781_977_3e-5,
            -3.813_932_6e-6,
            1.515_031_3e-7,
        ];
        const LIMIT: f64 = 6.0;
        if const { !T::IS_SINGLE } {
            return (-self.abs().min(39.0)).mul_add(self.abs().tail(), self.at_least(0.0));
        }
        if let Some(result) = self.gelu_by_table() {
            return result;
        }
        let size = self.constant(0.0).replace(self.abs().is_below(LIMIT), self.abs());
        (-size).mul_add(size.polynomial(TAIL).exp2_in_range(), self.at_least(0.0))
    }

    #[inline(always)]
    fn gelu_by_table(self) -> Option<Self> {
        let (size, rounder) = (self.abs().min(7.0), Self::ROUNDER * f64::from(tables::TAIL_STEP));
        let rounded = size + rounder;
        let (offset, mut tail) = (size - (rounded - rounder), rounded.look_up(&tables::TAIL[4])?);
        for power in (0..4).rev() {
            tail = tail.mul_add(offset, rounded.look_up(&tables::TAIL[power])?);
        }
        Some((-size).mul_add(tail, self.at_least(0.0)))
    }

    /// Partial. It divides by its argument to a smooth function of `log(1 - x²)`.
    #[inline(always)]
    pub fn erfinv(self) -> Self {
        let w = -(-self).mul_add(self, 1.0).log();
        ((w - 2.5).curve(
            [
                1.5014094,
                2.4664028e-1,
                -4.177393e-3,
                -1.2527264e-3,
                2.1834939e-4,
                -4.97242e-6,
                -3.4639852e-6,
                4.6813136e-7,
                2.3335968e-8,
                -8.931926e-9,
            ],
            [
                1.501409351110792,
                0.246640276744167,
                -0.004177317724382887,
                -0.0012527079078109066,
                0.00021825026433935945,
                -4.996079599279791e-06,
                -3.416619584862394e-06,
                4.78725219198754e-07,
                1.3416788811913557e-08,
                -1.0861169521763927e-08,
                9.073147838739175e-10,
                1.1960729171935375e-10,
                -3.110795974484731e-11,
                9.114669783363668e-13,
                5.3717803411669e-13,
                -7.610626530191807e-14,
                -3.177077584174987e-15,
                1.8941456297431503e-15,
                -1.0138086192836234e-16,
                -2.6645648809770092e-17,
                2.538203868845463e-18,
                1.64533799430872e-19,
            ],
        ) * self)
            .except(w.is_above(5.0))
    }

    /// Partial.
    #[inline(always)]
    pub fn gammaln(self) -> Self {
        const STIRLING: [f64; 8] = [
            1.0 / 12.0,
            -1.0 / 360.0,
            1.0 / 1260.0,
            -1.0 / 1680.0,
            1.0 / 1188.0,
            -691.0 / 360_360.0,
            1.0 / 156.0,
            -3617.0 / 122_400.0,
        ];
        /// (log(2π) - 1) / 2
        const OFFSET: f64 = 0.418_938_533_204_672_7;
        // Below 8, whole steps lead to within ½ of 2.
        let (nearest, is_large) = (self.rounded(1.0), self.is_at_least(8.0));
        let (t, mut steps) = (self - nearest, self.constant(1.0));
        for step in 2..8 {
            steps = steps.replace(nearest.is_above(f64::from(step)), steps * (t + f64::from(step)));
        }
        let steps =
            steps.replace(nearest.equals(1.0), self).replace(nearest.equals(0.0), self.mul_add(self, self));
        let log = steps.replace(is_large, self).log();
        let small = t.mul_add(
            t.curve(
                [
                    4.2278433e-1,
                    3.2246703e-1,
                    -6.7352295e-2,
                    2.0581625e-2,
                    -7.3859207e-3,
                    2.8788683e-3,
                    -1.1874868e-3,
                    5.7025225e-4,
                    -2.5055744e-4,
                ],
                [
                    0.42278433509846713,
                    0.3224670334241132,
                    -0.06735230105319814,
                    0.020580808427784567,
                    -0.007385551028668153,
                    0.0028905103307387456,
                    -0.0011927539120010556,
                    0.0005096695248850143,
                    -0.00022315475074446574,
                    9.945750910434827e-05,
                    -4.492635111302956e-05,
                    2.0507267357104326e-05,
                    -9.438458649278338e-06,
                    4.374375300731481e-06,
                    -2.0449204295826574e-06,
                    9.57864852873376e-07,
                    -4.3035523422735716e-07,
                    2.0305118227949073e-07,
                    -1.341288021514531e-07,
                    6.378772273049907e-08,
                ],
            ),
            log.replace(nearest.is_below(2.0), -log),
        );
        let inverse = self.constant(1.0) / self;
        let series = (inverse * inverse).curve([STIRLING[0], STIRLING[1], STIRLING[2]], STIRLING);
        let large = (self - 0.5).mul_add(log - 1.0, series.mul_add(inverse, OFFSET));
        (small.replace(is_large, large) + 0.0).except(self.is_below(0.0))
    }
}
