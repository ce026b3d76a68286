//! The choice of a way for a length, and the latest plans. Planning costs more than one transform, and lengths repeat.

use super::butterflies::Passes;
use super::lanewise::{self, has_columns};
use super::rotations;
use super::rows::Rowwise;
use crate::View;
use crate::memory::{Derived, Form, Keep, Key};
use crate::simd::isa::Present;
use corten_base::{Complex32, DType, Layout, Result};
use num_complex::Complex64;
use std::any::Any;
use std::f64::consts::PI;
use std::sync::{Arc, LazyLock};

/// Up to the first length rows always go side by side. Past the second their points would leave the L2 cache.
const SHORT: usize = 64;
const LONGEST_ABREAST: usize = 4096;

/// Besides the latest, plans are kept for so many values in all.
const MOST_KEPT_VALUES: usize = 1 << 20;

static KEPT: LazyLock<Derived> = LazyLock::new(Derived::default);

pub(super) enum Way {
    Lanewise(Passes),
    Rowwise(Box<Rowwise>),
}

pub(super) struct Plan {
    pub way: Way,
    /// For [`super::point::Point::untangled`], up to the widest vector past the middle.
    pub turns: Vec<Complex32>,
}

impl Plan {
    /// For complex transforms of a length, which may be of pairs of reals.
    pub fn of(input: View, len: usize, inverse: bool, of_pairs: bool) -> Result<Arc<Plan>> {
        let (isa, has_columns) = (Present::current(), has_columns(input.layout));
        let is_lanewise = if (SHORT + 1..=LONGEST_ABREAST).contains(&len) {
            let form = Form::FewestAbreast { isa, has_columns };
            let fewest = kept(form, len, || Ok(fewest_abreast(isa, len, has_columns)))?;
            isa.lanes::<f32>().min(input.layout.size() / input.width()) >= *fewest
        } else {
            len <= SHORT
        };
        kept(Form::Fourier { isa, inverse, of_pairs, is_lanewise }, len, || {
            crate::memory::check_room(len as u128 * size_of::<Complex32>() as u128)?;
            let way = match is_lanewise {
                true => Way::Lanewise(Passes::new(isa, len, inverse)),
                false => Way::Rowwise(Box::new(Rowwise::new(isa, len, inverse)?)),
            };
            let (sign, count) = (if inverse { 1.0 } else { -1.0 }, if of_pairs { len / 2 + 17 } else { 0 });
            Ok(Plan { way, turns: rotations(count, Complex64::new(0.0, sign), sign * PI / len as f64) })
        })
    }
}

/// From so many rows on, they go side by side.
fn fewest_abreast(isa: Present, len: usize, has_columns: bool) -> usize {
    let missing_cache = if 8 * len * isa.lanes::<f32>() > 24 << 10 { 16 } else { 0 };
    let moving = if has_columns { 0 } else { lanewise::MOVING + missing_cache };
    Passes::cost(isa, len)
        .map_or(usize::MAX, |cost| (cost + len * moving) / Rowwise::cheapest(isa, len).0 + 1)
}

fn kept<T: Any + Send + Sync>(form: Form, len: usize, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let key = Key { form, dtype: DType::C64, layout: Layout::row_major(&[len]) };
    Ok(KEPT.get_or_make((key, len + MOST_KEPT_VALUES), Keep::AtOnce, make)?.expect("it is kept at once"))
}
