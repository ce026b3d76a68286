//! Numbers as NumPy prints them: at most eight digits after the point, and all of one width.

use crate::{Tensor, ops};
use corten_base::{DType, Element, Kind, Result, ensure, with_element};

const MAX_DIGITS: usize = 8;

/// The text of the elements at rising row-major positions.
pub fn cells(x: &Tensor, positions: &[i64]) -> Result<Vec<String>> {
    let x = x.concrete()?;
    let in_range = positions.iter().all(|&position| (0..x.size() as i64).contains(&position));
    ensure!(
        in_range && positions.is_sorted() && !positions.is_empty(),
        "print",
        "needs rising positions below {}",
        x.size()
    );
    let shown =
        x.sparse().map_or_else(|| elements_at(x, positions), |entries| entries.elements_at(positions))?;
    match x.dtype().kind() {
        Kind::Float => Ok(floats(&shown.to_vec()?, x.dtype(), false)),
        Kind::Complex => {
            let parts = ops::transpose(&ops::as_real(&shown)?, None)?.to_vec::<f64>()?;
            let (real, imaginary) = parts.split_at(shown.size());
            let pairs = floats(real, DType::F32, false).into_iter().zip(floats(imaginary, DType::F32, true));
            Ok(pairs
                .map(|(real, imaginary)| {
                    format!("{real}{:<1$}", imaginary.trim_end().to_owned() + "j", imaginary.len() + 1)
                })
                .collect())
        }
        _ => Ok(aligned(
            with_element!(x.dtype(), T => shown.to_vec::<T>()?.iter().map(|value| value.to_scalar().to_string()).collect()),
        )),
    }
}

/// By coordinates, since flattening could copy the whole array.
fn elements_at(x: &Tensor, positions: &[i64]) -> Result<Tensor> {
    let x = ops::at_least(x, 1)?;
    let coordinate = |axis: usize| {
        let stride = x.shape()[axis + 1..].iter().product::<usize>() as i64;
        x.beside(|| Tensor::from_fn(&[positions.len()], |at| positions[at] / stride % x.shape()[axis] as i64))
    };
    ops::gathered("print", &x, 0, &(0..x.rank()).map(coordinate).collect::<Result<Vec<_>>>()?)
}

fn aligned(texts: Vec<String>) -> Vec<String> {
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    texts.iter().map(|text| format!("{text:>width$}")).collect()
}

/// A finite number's text around its point.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}

impl Digits {
    /// With the fewest digits after the point that identify the value in its dtype.
    fn shortest(value: f64, dtype: DType, scientific: bool) -> Digits {
        let identifies = |&count: &usize| {
            let parsed: f64 = text(value, count, scientific).parse().unwrap_or(f64::NAN);
            with_element!(dtype, T => parsed.cast::<T>().cast::<f64>() == value)
        };
        let mut digits =
            Digits::new(value, (0..MAX_DIGITS).find(identifies).unwrap_or(MAX_DIGITS), scientific);
        digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        digits
    }

    fn new(value: f64, count: usize, scientific: bool) -> Digits {
        let text = text(value, count, scientific);
        let (number, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        Digits { whole: whole.into(), fraction: fraction.into(), exponent: exponent.parse().unwrap_or(0) }
    }
}

fn text(value: f64, count: usize, scientific: bool) -> String {
    if scientific { format!("{value:.count$e}") } else { format!("{value:.count$}") }
}

fn floats(values: &[f64], dtype: DType, signed: bool) -> Vec<String> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let sizes = || finite().map(f64::abs).filter(|&size| size > 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    // Past these, a dtype has no digits left after the point.
    let large = match dtype {
        DType::F64 => 1e8,
        DType::F32 => 1e6,
        _ => 1e3,
    };
    let scientific = most >= large || least < 1e-4 || most / least > 1e3;
    let shortest = || finite().map(|value| Digits::shortest(value, dtype, scientific));
    let places = shortest().map(|digits| digits.fraction.len()).max().unwrap_or(0);
    let exponent_width = if shortest().any(|digits| digits.exponent.abs() > 99) { 4 } else { 3 };
    let cell = |&value: &f64| {
        let sign = if signed && (value.is_sign_positive() || value.is_nan()) { "+" } else { "" };
        if !value.is_finite() {
            format!("{sign}{value}").to_lowercase()
        } else if scientific {
            let Digits { whole, fraction, exponent } = Digits::new(value, places, true);
            format!("{sign}{whole}.{fraction}e{exponent:+0exponent_width$}")
        } else {
            let Digits { whole, fraction, .. } = Digits::shortest(value, dtype, false);
            format!("{sign}{whole}.{fraction:<places$}")
        }
    };
    aligned(values.iter().map(cell).collect())
}
