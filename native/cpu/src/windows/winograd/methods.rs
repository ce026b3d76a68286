//! The transforms of a line, for each size of tile. A tile's are those of its rows, and then of its columns.

use crate::math::number::Real;
use crate::simd::{Lanes, Simd};

/// The longest side. A shorter one leaves the ends of the arrays unused.
pub(super) const WIDEST: usize = 6;

pub(super) type Line<T, S> = [Lanes<T, S>; WIDEST];

pub(super) trait Method: Send + Sync {
    /// Of the square that a tile reads.
    const SIDE: usize;
    /// Of the square that it writes.
    const STEP: usize = Self::SIDE - 2;
    const POINTS: usize = Self::SIDE * Self::SIDE;

    /// The factor of each tap at each point.
    const OF_TAPS: [[f64; 3]; WIDEST];

    fn of_inputs<T: Real, S: Simd>(inputs: Line<T, S>) -> Line<T, S>;
    fn of_products<T: Real, S: Simd>(products: Line<T, S>) -> [Lanes<T, S>; WIDEST - 2];
    /// The transpose of [`Self::of_products`].
    fn of_outputs<T: Real, S: Simd>(outputs: Line<T, S>) -> Line<T, S>;
}

/// Takes a line of pixels to a method's points.
pub(super) trait Transform {
    const SIDE: usize;

    fn apply<T: Real, S: Simd>(pixels: Line<T, S>) -> Line<T, S>;
}

pub(super) struct Inputs<M>(M);

/// For the cotangents of a tile's results.
pub(super) struct Outputs<M>(M);

impl<M: Method> Transform for Inputs<M> {
    const SIDE: usize = M::SIDE;

    #[inline(always)]
    fn apply<T: Real, S: Simd>(pixels: Line<T, S>) -> Line<T, S> {
        M::of_inputs(pixels)
    }
}

impl<M: Method> Transform for Outputs<M> {
    const SIDE: usize = M::SIDE;

    #[inline(always)]
    fn apply<T: Real, S: Simd>(pixels: Line<T, S>) -> Line<T, S> {
        M::of_outputs(pixels)
    }
}

/// F(2×2, 3×3), with 4 multiplications for a result instead of 9. A result depends on its own window alone.
pub(super) struct Small;

impl Method for Small {
    const SIDE: usize = 4;
    const OF_TAPS: [[f64; 3]; WIDEST] =
        [[1.0, 0.0, 0.0], [0.5; 3], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0], [0.0; 3], [0.0; 3]];

    #[inline(always)]
    fn of_inputs<T: Real, S: Simd>([a, b, c, d, ..]: Line<T, S>) -> Line<T, S> {
        [a - c, b + c, c - b, d - b, a, a]
    }

    #[inline(always)]
    fn of_products<T: Real, S: Simd>([a, b, c, d, ..]: Line<T, S>) -> [Lanes<T, S>; WIDEST - 2] {
        [a + b + c, b - c + d, a, a]
    }

    #[inline(always)]
    fn of_outputs<T: Real, S: Simd>([a, b, ..]: Line<T, S>) -> Line<T, S> {
        [a, a + b, a - b, b, a, a]
    }
}

/// F(4×4, 3×3), with 2¼. A result also takes in the rounding errors of the rest of its tile.
pub(super) struct Large;

/// The polynomials are evaluated at 0, ±`NEAR`, ±`FAR` and infinity. These two and their powers are exact in float32, and
/// err about twice as much as the direct sum. The usual 1 and 2 err from five to fifteen times as much.
const NEAR: f64 = 0.625;
const FAR: f64 = 1.5;

/// `x × factor + term`.
#[inline(always)]
fn scaled<T: Real, S: Simd>(x: Lanes<T, S>, factor: f64, term: Lanes<T, S>) -> Lanes<T, S> {
    x.mul_add(T::nearest(factor), term)
}

/// Of a point, over the product of its differences from the other finite ones.
const fn powers(x: f64, other: f64) -> [f64; 3] {
    let product = 2.0 * x * x * (x * x - other * other);
    [1.0 / product, x / product, x * x / product]
}

impl Method for Large {
    const SIDE: usize = 6;
    const OF_TAPS: [[f64; 3]; WIDEST] = [
        [1.0 / (NEAR * NEAR * FAR * FAR), 0.0, 0.0],
        powers(NEAR, FAR),
        powers(-NEAR, FAR),
        powers(FAR, NEAR),
        powers(-FAR, NEAR),
        [0.0, 0.0, 1.0],
    ];

    #[inline(always)]
    fn of_inputs<T: Real, S: Simd>([a, b, c, d, e, f]: Line<T, S>) -> Line<T, S> {
        let (near, far) = (NEAR * NEAR, FAR * FAR);
        let (near_even, near_odd) = (scaled(c, -far, e), scaled(b, -far, d));
        let (far_even, far_odd) = (scaled(c, -near, e), scaled(b, -near, d));
        [
            scaled(a, near * far, scaled(c, -near - far, e)),
            scaled(near_odd, NEAR, near_even),
            scaled(near_odd, -NEAR, near_even),
            scaled(far_odd, FAR, far_even),
            scaled(far_odd, -FAR, far_even),
            scaled(b, near * far, scaled(d, -near - far, f)),
        ]
    }

    #[inline(always)]
    fn of_products<T: Real, S: Simd>([a, b, c, d, e, f]: Line<T, S>) -> [Lanes<T, S>; WIDEST - 2] {
        let (near_even, near_odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
        [
            a + near_even + far_even,
            scaled(far_odd, FAR, near_odd * T::nearest(NEAR)),
            scaled(far_even, FAR * FAR, near_even * T::nearest(NEAR * NEAR)),
            scaled(far_odd, FAR * FAR * FAR, scaled(near_odd, NEAR * NEAR * NEAR, f)),
        ]
    }

    #[inline(always)]
    fn of_outputs<T: Real, S: Simd>([a, b, c, d, ..]: Line<T, S>) -> Line<T, S> {
        let (near_even, near_odd) = (scaled(c, NEAR * NEAR, a), scaled(d, NEAR * NEAR, b));
        let (far_even, far_odd) = (scaled(c, FAR * FAR, a), scaled(d, FAR * FAR, b));
        [
            a,
            scaled(near_odd, NEAR, near_even),
            scaled(near_odd, -NEAR, near_even),
            scaled(far_odd, FAR, far_even),
            scaled(far_odd, -FAR, far_even),
            d,
        ]
    }
}
