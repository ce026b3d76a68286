//! Random arrays. After [`set_seed`], the same calls in the same order give the same values.

use crate::apply::apply;
use crate::ops::{self, Over, add, cast, mul, narrowed, reshaped};
use crate::transforms::map_at_once;
use crate::{Tensor, devices};
use corten_base::shape::{self, Tuple, join};
use corten_base::{DType, Error, Kind, Law, Place, Primitive, Requirement, Result, Scalar, UnaryOp, ensure};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

/// The seed, and the number of draws since it was set.
static KEY: Mutex<Option<[u64; 2]>> = Mutex::new(None);

pub fn set_seed(seed: u64) {
    set_state([seed, 0]);
}

/// The seed and the number of draws, from which [`set_state`] goes on.
pub fn state() -> [u64; 2] {
    advance(0)
}

pub fn set_state(state: [u64; 2]) {
    *KEY.lock().unwrap_or_else(PoisonError::into_inner) = Some(state);
}

/// Returns the state before some more draws.
fn advance(count: u64) -> [u64; 2] {
    let mut state = KEY.lock().unwrap_or_else(PoisonError::into_inner);
    let [seed, draws] = state.unwrap_or_else(|| [RandomState::new().hash_one(0), 0]);
    *state = Some([seed, draws.wrapping_add(count)]);
    [seed, draws]
}

/// The keys of the next draws, as `(shape..., 2)`.
pub(crate) fn unused_keys(shape: &[usize]) -> Result<Tensor> {
    let [seed, draws] = advance(shape::checked_size("random", shape)? as u64);
    Tensor::from_fn(&join(&[shape, &[2]]), |at| {
        if at % 2 == 0 { seed } else { draws.wrapping_add(1 + at as u64 / 2) }
    })
}

fn draw(law: Law, shape: &[usize], parameters: &[&Tensor]) -> Result<Tensor> {
    let key = crate::transforms::frames::draw_keys(&[])?;
    let key =
        devices::moved(&key, &Place::On(parameters.first().map_or_else(devices::home, |x| x.device())))?;
    apply(&Primitive::Random { law, shape: shape.into() }, &[&[&key], parameters].concat())
}

/// The type to draw in.
fn float(op: &'static str, dtype: DType) -> Result<DType> {
    if dtype.kind() == Kind::Float {
        Ok(dtype.compute())
    } else {
        Err(Error::DType { op, dtype, expected: "a floating-point dtype" })
    }
}

/// From `low` up to but not including `high`.
pub fn uniform(low: f64, high: f64, shape: &[usize], dtype: DType) -> Result<Tensor> {
    const OP: &str = "randomUniform";
    ensure!(low <= high && low.is_finite() && high.is_finite(), OP, "cannot draw from {low} up to {high}");
    let units = draw(Law::Uniform(float(OP, dtype)?), shape, &[])?;
    if (low, high, dtype) == (0.0, 1.0, units.dtype()) {
        return Ok(units);
    }
    map_at_once(&units, move |units| {
        let values = cast(&ops::with_headroom(units, [low, high], |[low, high]| [low, high - low])?, dtype)?;
        // Rounding can reach the excluded end.
        ops::select(&ops::binary(corten_base::BinaryOp::Lt, &values, high)?, &values, low)
    })
}

/// Booleans that are false with a probability.
pub(crate) fn kept(rate: f64, shape: &[usize]) -> Result<Tensor> {
    match u32::try_from((rate * 2f64.powi(32)) as u64) {
        Ok(bound) => draw(Law::AtLeast(bound), shape, &[]),
        Err(_) => ops::zeros(shape, DType::Bool),
    }
}

fn check_scale(op: &'static str, scale: f64) -> Result<()> {
    ensure!(scale >= 0.0, op, "the scale cannot be {scale}");
    Ok(())
}

pub fn normal(mean: f64, scale: f64, shape: &[usize], dtype: DType) -> Result<Tensor> {
    check_scale("randomNormal", scale)?;
    let standard = draw(Law::Normal(float("randomNormal", dtype)?), shape, &[])?;
    if (mean, scale) == (0.0, 1.0) {
        return cast(&standard, dtype);
    }
    map_at_once(&standard, move |standard| {
        cast(&ops::with_headroom(standard, [mean, scale], |line| line)?, dtype)
    })
}

/// A normal distribution cut off at two standard deviations.
pub fn truncated_normal(mean: f64, scale: f64, shape: &[usize], dtype: DType) -> Result<Tensor> {
    /// erf(2 / √2)
    const MASS: f64 = 0.954_499_736_103_641_6;
    check_scale("truncatedNormal", scale)?;
    let standard =
        ops::unary(UnaryOp::Erfinv, &uniform(-MASS, MASS, shape, float("truncatedNormal", dtype)?)?)?;
    let standard = ops::clip(&mul(&standard, std::f64::consts::SQRT_2)?, Some((-2).into()), Some(2.into()))?;
    cast(&ops::with_headroom(&standard, [mean, scale], |line| line)?, dtype)
}

/// From `low` up to but not including `high`.
pub fn integers(low: i64, high: i64, shape: &[usize], dtype: DType) -> Result<Tensor> {
    const OP: &str = "randomInteger";
    ensure!(low < high, OP, "there is no integer from {low} up to {high}");
    ensure!(
        [low, high - 1].iter().all(|&end| Scalar::Int(end).fits(dtype)),
        OP,
        "{low} up to {high} is out of range for {dtype}"
    );
    let offsets = draw(Law::Below(high.abs_diff(low)), shape, &[])?;
    if low == 0 {
        cast(&offsets, dtype)
    } else {
        map_at_once(&offsets, move |offsets| cast(&add(offsets, low)?, dtype))
    }
}

pub fn permutation(len: usize) -> Result<Tensor> {
    ops::arg_sort(&draw(Law::Below(u64::MAX), &[len], &[])?, 0, true)
}

/// Broadcasts parameters against each other, then appends the axes of `shape`. The last must not be negative.
fn spread(
    op: &'static str,
    last: &'static str,
    parameters: &[&Tensor],
    shape: &[usize],
) -> Result<Vec<Tensor>> {
    let convert = |each: &&Tensor| ops::real(op, each.dtype()).and_then(|_| cast(each, DType::F64));
    let mut parameters =
        ops::broadcast_arrays(op, &parameters.iter().map(convert).collect::<Result<Vec<_>>>()?)?;
    if let Some(checked) = parameters.last_mut() {
        *checked = ops::required(op, checked, Requirement::NotNegative(last))?;
    }
    let own = parameters[0].shape();
    let stretch = |each| {
        ops::broadcast_to(&reshaped(each, &join(&[own, &vec![1; shape.len()]]))?, &join(&[own, shape]))
    };
    parameters.iter().map(stretch).collect()
}

/// float32 draws of `shape` for each pair of parameters.
pub fn sample_normal(mean: &Tensor, scale: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let each = spread("sampleNormal", "a standard deviation", &[mean, scale], shape)?;
    cast(
        &add(
            &mul(&each[0].beside(|| draw(Law::Normal(DType::F32), each[0].shape(), &[]))?, &each[1])?,
            &each[0],
        )?,
        DType::F32,
    )
}

/// float32 draws of `shape` for each mean.
pub fn sample_poisson(mean: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let each = spread("samplePoisson", "a mean", &[mean], shape)?;
    cast(&draw(Law::Poisson, each[0].shape(), &[&each[0]])?, DType::F32)
}

/// float32 draws of `shape` for each pair of parameters.
pub fn sample_gamma(alpha: &Tensor, scale: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let each = spread("sampleGamma", "a scale", &[alpha, scale], shape)?;
    cast(&mul(&draw(Law::Gamma, each[0].shape(), &[&each[0]])?, &each[1])?, DType::F32)
}

/// int64 counts of `(shape..., outcomes)`. The last outcome takes whatever probability the others leave.
pub fn multinomial(trials: i64, chances: &Tensor, shape: &[usize]) -> Result<Tensor> {
    const OP: &str = "randomMultinomial";
    ensure!(trials >= 0, OP, "the number of trials cannot be {trials}");
    ensure!(
        chances.rank() == 1 && chances.size() > 0,
        OP,
        "needs a vector of probabilities, not {}",
        Tuple(chances.shape())
    );
    let chances = chances.concrete()?;
    ops::check(OP, &cast(chances, DType::F64)?, Requirement::NotNegative("a probability"))?;
    let total: f64 =
        ops::sum(&cast(&narrowed(chances, 0, 0, chances.size() - 1)?, DType::F64)?, Over::ALL)?.item()?.to();
    let rounding = if chances.dtype().size() == 2 { 1e-2 } else { 1e-6 };
    ensure!(total <= 1.0 + rounding, OP, "the probabilities before the last add up to {total}");
    shape::checked_size(OP, &join(&[shape, chances.shape()]))?;
    // Each count is binomial, given the trials and the probability that the earlier ones left.
    let (mut left, mut mass, mut counts) =
        (chances.beside(|| ops::full(shape, trials, DType::F64))?, 1.0, Vec::new());
    for chance in chances.to_vec::<f64>()?.into_iter().take(chances.size() - 1) {
        let share = chances
            .beside(|| ops::full(shape, if chance < mass { chance / mass } else { 1.0 }, DType::F64))?;
        let count = draw(Law::Binomial, shape, &[&left, &share])?;
        (left, mass) = (ops::sub(&left, &count)?, mass - chance);
        counts.push(count);
    }
    counts.push(left);
    cast(&ops::stack(&counts, -1)?, DType::I64)
}
