//! Running totals that neither drift nor leave the range of floats on the way to a result that fits.
//!
//! Kernels fold quickly first, and come here for the results that they doubt.

use crate::math::number::{Number, Real};
use bytemuck::{Pod, Zeroable};
use corten_base::Complex32;
use num_complex::Complex64;
use std::ops::{Add, Mul};

pub(crate) const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A number that is accumulated in double precision.
pub(crate) trait Inexact: Number {
    type Wide: Pod + Send + Sync + Add<Output = Self::Wide> + Mul<Output = Self::Wide>;

    /// Finite values are below two to this power.
    const MAX_EXPONENT: i32;

    fn widen(self) -> Self::Wide;

    fn narrow(wide: Self::Wide) -> Self;

    /// Within a factor of two of the absolute value.
    fn size(wide: Self::Wide) -> f64;

    fn each_part(wide: Self::Wide, change: impl Fn(f64) -> f64) -> Self::Wide;

    /// Times a power of two, which may itself be out of range.
    fn shifted(wide: Self::Wide, exponent: i32) -> Self::Wide {
        Self::each_part(wide, |part| libm::scalbn(part, exponent))
    }

    #[inline(always)]
    fn is_bounded(self) -> bool {
        Self::size(self.widen()) < f64::INFINITY
    }

    /// False for zero, denormals, infinities and NaN.
    #[inline(always)]
    fn has_all_digits(self) -> bool {
        (Self::size(self.widen()) >= power_of_two(2 - i64::from(Self::MAX_EXPONENT))) & self.is_bounded()
    }
}

macro_rules! reals {
    ($($type:ty)*) => {$(
        impl Inexact for $type {
            type Wide = f64;

            const MAX_EXPONENT: i32 = <$type>::MAX_EXP;

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(wide: f64) -> Self {
                wide as $type
            }

            #[inline(always)]
            fn size(wide: f64) -> f64 {
                wide.abs()
            }

            #[inline(always)]
            fn each_part(wide: f64, change: impl Fn(f64) -> f64) -> f64 {
                change(wide)
            }
        }
    )*};
}

reals!(f32 f64);

impl Inexact for Complex32 {
    type Wide = Complex64;

    const MAX_EXPONENT: i32 = f32::MAX_EXP;

    #[inline(always)]
    fn widen(self) -> Complex64 {
        crate::math::scalar::widen(self)
    }

    #[inline(always)]
    fn narrow(wide: Complex64) -> Self {
        crate::math::scalar::narrow(wide)
    }

    #[inline(always)]
    fn size(wide: Complex64) -> f64 {
        wide.l1_norm()
    }

    #[inline(always)]
    fn each_part(wide: Complex64, change: impl Fn(f64) -> f64) -> Complex64 {
        Complex64::new(change(wide.re), change(wide.im))
    }
}

/// Evaluates the body with `$T` as the [`Inexact`] number that a dtype is computed in.
macro_rules! with_inexact {
    ($dtype:expr, $T:ident => $body:expr) => {
        corten_base::with_type!($dtype.compute(), [F32: f32, F64: f64, C64: corten_base::Complex32], $T => $body)
    };
}

/// The power of two at or below a size, unless that is zero or not finite.
pub(crate) fn exponent_of(size: f64) -> Option<i32> {
    (size != 0.0 && size.is_finite()).then(|| libm::ilogb(size))
}

#[derive(Clone, Copy)]
pub(crate) struct Sum<T: Inexact> {
    plain: T::Wide,
    /// In a larger unit, for when the other overflows.
    coarse: T::Wide,
}

impl<T: Inexact> Sum<T> {
    const UNIT: f64 = power_of_two(64);

    pub fn new() -> Self {
        Sum { plain: Zeroable::zeroed(), coarse: Zeroable::zeroed() }
    }

    #[inline(always)]
    pub fn with(self, value: T) -> Self {
        let coarse = self.coarse + T::each_part(value.widen(), |part| part / Self::UNIT);
        Sum { plain: self.plain + value.widen(), coarse }
    }

    pub fn over(self, count: f64) -> T {
        T::narrow(match T::size(self.plain).is_finite() {
            true => T::each_part(self.plain, |part| part / count),
            false => T::each_part(self.coarse, |part| part / count * Self::UNIT),
        })
    }
}

/// A sum of squares in three units, of which one holds it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Squares {
    fine: f64,
    plain: f64,
    coarse: f64,
}

impl Squares {
    const UNIT: f64 = power_of_two(600);

    #[inline(always)]
    pub fn with(self, value: f64) -> Self {
        let (fine, coarse) = (value * Self::UNIT, value / Self::UNIT);
        Squares {
            fine: self.fine + fine * fine,
            plain: self.plain + value * value,
            coarse: self.coarse + coarse * coarse,
        }
    }

    pub fn over(self, count: f64, root: bool) -> f64 {
        let (total, unit) = match self.plain {
            total if total > power_of_two(900) => (self.coarse, Self::UNIT),
            total if total < power_of_two(-900) => (self.fine, Self::UNIT.recip()),
            total => (total, 1.0),
        };
        unit * if root { (total / count).sqrt() } else { total / count * unit }
    }
}

/// Keeps its exponent apart.
#[derive(Clone, Copy)]
pub(crate) struct Product<T: Inexact> {
    digits: T::Wide,
    exponent: i64,
}

impl<T: Inexact> Product<T> {
    pub fn new() -> Self {
        Self::of_power(0)
    }

    pub fn of_power(exponent: i64) -> Self {
        Product { digits: T::ONE.widen(), exponent }
    }

    #[inline(always)]
    pub fn with(self, value: T) -> Self {
        let digits = self.digits * value.widen();
        let has_zero = || T::size(self.digits) == 0.0 || value == T::ZERO;
        if (f64::MIN_POSITIVE..f64::INFINITY).contains(&T::size(digits)) || has_zero() {
            return Product { digits, ..self };
        }
        let [own, other] = [self.digits, value.widen()].map(|wide| exponent_of(T::size(wide)).unwrap_or(0));
        Product {
            digits: T::shifted(self.digits, -own) * T::shifted(value.widen(), -other),
            exponent: self.exponent + i64::from(own + other),
        }
    }

    pub fn value(self) -> T {
        T::narrow(T::shifted(self.digits, self.exponent.clamp(-4096, 4096) as i32))
    }
}

impl Product<f64> {
    pub fn times(self, other: Self) -> Self {
        Product { exponent: self.exponent + other.exponent, ..self }.with(other.digits)
    }

    pub fn plus(self, term: f64) -> Self {
        let own = exponent_of(self.digits.abs()).map(|own| self.exponent + i64::from(own));
        let exponent = own.max(exponent_of(term.abs()).map(i64::from)).unwrap_or(0);
        let in_units = |digits, own: i64| Product::<f64> { digits, exponent: own - exponent }.value();
        Product { digits: in_units(self.digits, self.exponent) + in_units(term, 0), exponent }
    }
}

/// Whether a variance from sums in `T` overflowed, underflowed, or is mostly the rounding error of its mean.
#[inline(always)]
pub(crate) fn is_doubtful_variance<T: Real>(variance: f64, mean: T) -> bool {
    let (least, epsilon) = match size_of::<T>() {
        4 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        _ => (f64::MIN_POSITIVE, f64::EPSILON),
    };
    let noise = 1024.0 * epsilon * mean.cast::<f64>();
    !((variance >= least + noise * noise) & (variance < f64::INFINITY))
}

/// The mean, or zero unless `centered`, and the root of the mean square around that.
#[cold]
pub(crate) fn mean_and_deviation<T: Real>(
    values: impl Iterator<Item = T> + Clone,
    count: usize,
    centered: bool,
) -> [f64; 2] {
    // The difference of two halves cannot overflow.
    let (halves, count) = (values.map(|value| value.cast::<f64>() / 2.0), count as f64);
    let mean = halves.clone().next().filter(|_| centered).map_or(0.0, |first| {
        first + halves.clone().fold(Sum::<f64>::new(), |sum, half| sum.with(half - first)).over(count)
    });
    let squares = halves.fold(Squares::default(), |squares, half| squares.with(half - mean));
    [2.0 * mean, 2.0 * squares.over(count, true)]
}
