//! The circular functions and their inverses. All are partial.

use crate::simd::{Floats, Lane, Simd};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

impl<S: Simd, const N: usize, T: Lane> Floats<S, N, T> {
    /// What π/2 has beyond its nearest float, and beyond that.
    const QUARTER_LOW: f64 = Self::pick(-4.371_139e-8, 6.123_233_995_736_766e-17);
    const QUARTER_LOWEST: f64 = Self::pick(-1.715_124_5e-15, -1.497_384_904_859_169_8e-33);

    /// The nearest number of quarter turns, up to whole turns, and the sine and the cosine of what is left.
    #[inline(always)]
    fn in_quarters(self) -> [Self; 3] {
        let count = self.rounded(FRAC_2_PI);
        let r = count.mul_add(-Self::QUARTER_LOW, count.mul_add(-FRAC_PI_2, self));
        let r = count.mul_add(-Self::QUARTER_LOWEST, r).except(self.abs().is_above(Self::pick(1e5, 1e9)));
        let square = r * r;
        let sine = (square * r).mul_add(
            square.curve(
                [-1.6666667e-1, 8.333332e-3, -1.9840036e-4, 2.724341e-6],
                [
                    -0.16666666666666666,
                    0.008333333333333331,
                    -0.00019841269841264534,
                    2.7557319218930736e-06,
                    -2.5052106092079693e-08,
                    1.6058509605642e-10,
                    -7.585413158756367e-13,
                ],
            ),
            r,
        );
        let cosine = square.mul_add(
            square.mul_add(
                square.curve(
                    [4.1666664e-2, -1.3888278e-3, 2.4542564e-5],
                    [
                        0.041666666666666664,
                        -0.001388888888888723,
                        2.480158729851767e-05,
                        -2.755731714444461e-07,
                        2.0876120020701785e-09,
                        -1.1380761312687717e-11,
                    ],
                ),
                -0.5,
            ),
            1.0,
        );
        [if const { T::IS_SINGLE } { count } else { count.rounded(0.25).mul_add(-4.0, count) }, sine, cosine]
    }

    /// -1 where a bit of this small integer is set, and otherwise 1.
    #[inline(always)]
    fn sign_of_bit(self, bit: u32) -> Self {
        let moved = ((self + Self::CARRIER).to_bits() << (31 - bit)).to_float();
        self.constant(1.0).times_sign(moved)
    }

    /// The sine of the angle that is so many quarter turns further.
    #[inline(always)]
    fn turned_sine(self, quarters: f64) -> Self {
        let [count, sine, cosine] = self.in_quarters();
        let count = count + quarters;
        sine.replace(count.sign_of_bit(0).is_below(0.0), cosine).times_sign(count.sign_of_bit(1))
    }

    #[inline(always)]
    pub fn sin(self) -> Self {
        self.turned_sine(-0.0).replace(self.equals(0.0), self)
    }

    #[inline(always)]
    pub fn cos(self) -> Self {
        self.turned_sine(1.0)
    }

    #[inline(always)]
    pub fn tan(self) -> Self {
        let [count, sine, cosine] = self.in_quarters();
        let is_odd = count.sign_of_bit(0).is_below(0.0);
        (sine.replace(is_odd, -cosine) / cosine.replace(is_odd, sine)).replace(self.equals(0.0), self)
    }

    /// So many quarter turns less this angle.
    #[inline(always)]
    fn short_of(self, quarters: f64) -> Self {
        self.constant(quarters * FRAC_PI_2) - (self - quarters * Self::QUARTER_LOW)
    }

    /// The angle of a point that has no negative coordinate, and is not the origin.
    #[inline(always)]
    fn angle_over(self, x: Self) -> Self {
        let is_steep = self.is_above(x);
        let t = self.replace(is_steep, x) / x.replace(is_steep, self);
        let angle = (t * t * t).mul_add(
            (t * t).curve(
                [
                    -3.333333e-1,
                    1.999974e-1,
                    -1.4278568e-1,
                    1.10337645e-1,
                    -8.65688e-2,
                    6.250169e-2,
                    -3.587154e-2,
                    1.3507771e-2,
                    -2.3869972e-3,
                ],
                [
                    -0.3333333333333333,
                    0.19999999999999554,
                    -0.14285714285648404,
                    0.11111111107234799,
                    -0.09090908969557403,
                    0.07692305354678655,
                    -0.06666636435777692,
                    0.05882074956371294,
                    -0.05261265735709454,
                    0.04752086773576656,
                    -0.04308119655330471,
                    0.03872640214042632,
                    -0.033750132001619734,
                    0.027567942297344678,
                    -0.020238706986393514,
                    0.012756172907694298,
                    -0.006575683344151699,
                    0.002622977891906089,
                    -0.0007518472526973822,
                    0.0001368724853148122,
                    -1.1832505417555692e-05,
                ],
            ),
            t,
        );
        angle.replace(is_steep, angle.short_of(1.0))
    }

    #[inline(always)]
    pub fn atan(self) -> Self {
        self.abs().angle_over(self.constant(1.0)).copysign(self)
    }

    #[inline(always)]
    pub fn atan2(self, x: Self) -> Self {
        let angle = self.abs().angle_over(x.abs()).replace((self.abs() + x.abs()).equals(0.0), 0.0);
        angle.replace(self.constant(1.0).times_sign(x).is_below(0.0), angle.short_of(2.0)).copysign(self)
    }

    /// The arcsine of the size up to ½, and past that half of its arccosine.
    #[inline(always)]
    fn small_arc(self) -> Self {
        let (size, half_gap) = (self.abs(), self.abs().mul_add(-0.5, 0.5));
        let is_large = size.is_above(0.5);
        let (square, t) =
            ((size * size).replace(is_large, half_gap), size.replace(is_large, half_gap.sqrt()));
        (t * square).mul_add(
            square.curve(
                [1.6666666e-1, 7.500094e-2, 4.4599403e-2, 3.1100662e-2, 1.7149238e-2, 3.3690847e-2],
                [
                    0.16666666666666669,
                    0.07499999999998433,
                    0.04464285714635543,
                    0.030381944138531247,
                    0.02237217294214989,
                    0.017352392720869973,
                    0.013971212973552933,
                    0.011479177415184906,
                    0.01032281435018578,
                    0.005457506718640358,
                    0.01740087944269402,
                    -0.014851887071247204,
                    0.028757851367421566,
                ],
            ),
            t,
        )
    }

    #[inline(always)]
    pub fn asin(self) -> Self {
        let arc = self.small_arc();
        arc.replace(self.abs().is_above(0.5), (arc * 2.0).short_of(1.0)).copysign(self)
    }

    #[inline(always)]
    pub fn acos(self) -> Self {
        let arc = self.small_arc();
        let outer = (arc * 2.0).replace(self.is_below(0.0), (arc * 2.0).short_of(2.0));
        arc.copysign(self).short_of(1.0).replace(self.abs().is_above(0.5), outer)
    }
}
