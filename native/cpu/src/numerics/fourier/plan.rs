//! The choice of a way for a length, and the latest plans. Planning costs more than one transform, and lengths repeat.

use super::butterflies::Passes;
use super::lanewise::{self, has_columns};
use super::rotations;
use super::rows::Rowwise;
use crate::View;
use crate::simd::isa::Present;
use corten_base::{Complex32, Result};
use num_complex::Complex64;
use parking_lot::Mutex;
use std::f64::consts::PI;
use std::sync::Arc;

/// Up to the first length rows always go side by side. Past the second their points would leave the L2 cache.
const SHORT: usize = 64;
const LONGEST_ABREAST: usize = 4096;

/// Besides the latest, so many plans are kept, with so many values in all.
const MOST_KEPT: usize = 15;
const MOST_KEPT_VALUES: usize = 1 << 20;

/// The latest come first.
static PLANS: Mutex<Vec<Arc<Plan>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
struct Key {
    isa: Present,
    len: usize,
    inverse: bool,
    of_pairs: bool,
    /// Whether the rows lie side by side.
    has_columns: bool,
}

pub(super) enum Way {
    Lanewise(Passes),
    Rowwise(Box<Rowwise>),
}

pub(super) struct Plan {
    key: Key,
    /// From so many rows on, they go side by side.
    fewest_abreast: usize,
    pub way: Way,
    /// For [`super::point::Point::untangled`], up to the widest vector past the middle.
    pub turns: Vec<Complex32>,
}

impl Plan {
    /// For complex transforms of a length, which may be of pairs of reals.
    pub fn of(input: View, len: usize, inverse: bool, of_pairs: bool) -> Result<Arc<Plan>> {
        let (isa, can_choose) = (Present::current(), (SHORT + 1..=LONGEST_ABREAST).contains(&len));
        let abreast = isa.lanes::<f32>().min(input.layout.size() / input.width());
        let key = Key { isa, len, inverse, of_pairs, has_columns: can_choose && has_columns(input.layout) };
        let serves = |plan: &Arc<Plan>| {
            plan.key == key && matches!(plan.way, Way::Lanewise(_)) == (abreast >= plan.fewest_abreast)
        };
        let mut plans = PLANS.lock();
        if let Some(at) = plans.iter().position(serves) {
            plans[..=at].rotate_right(1);
            return Ok(plans[0].clone());
        }
        drop(plans);
        let (plan, mut values) = (Arc::new(Plan::new(key, abreast)?), 0);
        let mut plans = PLANS.lock();
        plans.truncate(MOST_KEPT);
        plans.retain(|plan| {
            let fits = values + plan.key.len <= MOST_KEPT_VALUES;
            values += if fits { plan.key.len } else { 0 };
            fits
        });
        plans.insert(0, plan.clone());
        Ok(plan)
    }

    fn new(key @ Key { isa, len, inverse, .. }: Key, abreast: usize) -> Result<Plan> {
        crate::memory::check_room(len as u128 * size_of::<Complex32>() as u128)?;
        let fewest_abreast = match Passes::cost(isa, len) {
            _ if len <= SHORT => 0,
            Some(cost) if len <= LONGEST_ABREAST => {
                let missing_cache = if 8 * len * isa.lanes::<f32>() > 24 << 10 { 16 } else { 0 };
                let moving = if key.has_columns { 0 } else { lanewise::MOVING + missing_cache };
                (cost + len * moving) / Rowwise::cheapest(isa, len).0 + 1
            }
            _ => usize::MAX,
        };
        let way = match abreast >= fewest_abreast {
            true => Way::Lanewise(Passes::new(isa, len, inverse)),
            false => Way::Rowwise(Box::new(Rowwise::new(isa, len, inverse)?)),
        };
        let (sign, count) = (if inverse { 1.0 } else { -1.0 }, if key.of_pairs { len / 2 + 17 } else { 0 });
        Ok(Plan {
            key,
            fewest_abreast,
            way,
            turns: rotations(count, Complex64::new(0.0, sign), sign * PI / len as f64),
        })
    }
}
