//! Changing the size of images and signals.

use super::image::{batch_axes, float_for, from_floats};
use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{Tuple, join};
use corten_base::{BinaryOp, DType, Kind, Primitive, Result, ensure};

/// The meanings are those of PyTorch's `interpolate`, with `antialias` unless corners are aligned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resampling {
    Nearest,
    Linear,
    Area,
    Cubic,
}

#[derive(Clone, Copy)]
struct Tap {
    position: usize,
    weight: f64,
}

/// The resampling of one axis.
#[derive(Clone, Copy)]
struct Filter {
    how: Resampling,
    from: usize,
    to: usize,
    align_corners: bool,
}

impl Filter {
    /// At a distance that is within the filter's reach.
    fn weight(self, distance: f64) -> f64 {
        // Keys' kernel, with PyTorch's two choices of its parameter.
        let a = if self.align_corners { -0.75 } else { -0.5 };
        match self.how {
            Resampling::Cubic if distance <= 1.0 => {
                ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
            }
            Resampling::Cubic => a * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
            _ => 1.0 - distance,
        }
    }

    /// Lists the sources of position `at`. No weight is zero, so none spreads a NaN or an infinity.
    fn list_taps(self, at: usize, taps: &mut Vec<Tap>) {
        let [from, to, at] = [self.from, self.to, at].map(|each| each as i128);
        taps.clear();
        if let Resampling::Nearest | Resampling::Area = self.how {
            let first = at * from / to;
            let end = if self.how == Resampling::Area { ((at + 1) * from + to - 1) / to } else { first + 1 };
            taps.extend((first..end).map(|position| Tap { position: position as usize, weight: 1.0 }));
        } else {
            // In integers, so that a tap at the filter's zero has exactly that weight. A source lies at its position
            // times `step`, and the filter stretches by `unit` when it shrinks.
            let (centre, step, unit) = match self.align_corners {
                true => (at * (from - 1), (to - 1).max(1), (to - 1).max(1)),
                false => ((2 * at + 1) * from - to, 2 * to, 2 * from.max(to)),
            };
            let reach = unit * if self.how == Resampling::Cubic { 2 } else { 1 };
            let (first, last) = ((centre - reach).div_euclid(step) + 1, (centre + reach).div_euclid(step));
            // From here on all is small, and 128 bits would be slow.
            let [first, last, offset, step, from] =
                [first, last, first * step - centre, step, from].map(|each| each as i64);
            let unit = unit as i64 as f64;
            let positions =
                if self.align_corners { first..last + 1 } else { first.max(0)..from.min(last + 1) };
            taps.extend(positions.map(|position| Tap {
                position: position.clamp(0, from - 1) as usize,
                weight: self.weight(((position - first) * step + offset).abs() as f64 / unit),
            }));
        }
        taps.retain(|tap| tap.weight != 0.0);
        let total: f64 = taps.iter().map(|tap| tap.weight).sum();
        taps.iter_mut().for_each(|tap| tap.weight /= total);
    }

    /// The positions and the weights, as `(to, taps)`. Where taps are to spare, they share the heaviest one's weight.
    fn table(self) -> Result<[Tensor; 2]> {
        corten_cpu::memory::check_room(256 * (self.to as u128 + self.from as u128))?;
        let (mut all, mut lens, mut taps) = (Vec::new(), Vec::with_capacity(self.to), Vec::new());
        for at in 0..self.to {
            self.list_taps(at, &mut taps);
            all.extend_from_slice(&taps);
            lens.push(taps.len());
        }
        let (count, mut rest) = (*lens.iter().max().expect("a size is positive"), &mut all[..]);
        let (mut positions, mut weights) =
            (Vec::with_capacity(self.to * count), Vec::with_capacity(self.to * count));
        for len in lens {
            let taps = rest.split_off_mut(..len).expect("it was listed");
            let heaviest =
                taps.iter_mut().max_by(|a, b| a.weight.total_cmp(&b.weight)).expect("a position has sources");
            heaviest.weight /= (count - len + 1) as f64;
            let shares = std::iter::repeat_n(*heaviest, count - len);
            for tap in taps.iter().copied().chain(shares) {
                positions.push(tap.position as i64);
                weights.push(tap.weight);
            }
        }
        Ok([
            Tensor::from_slice(&positions, &[self.to, count])?,
            Tensor::from_slice(&weights, &[self.to, count])?,
        ])
    }

    /// Sums are taken in the `wide` dtype.
    fn along(self, x: &Tensor, axis: usize, wide: DType) -> Result<Tensor> {
        if self.from == self.to {
            return Ok(x.clone());
        }
        let [positions, weights] = self.table()?;
        weighed(x, axis, [&positions, &weights], wide)
    }
}

/// Replaces an axis by weighted sums of its elements. Their positions and weights are `(results, taps)` tables on the CPU,
/// and a lone tap has all the weight. Integers are rounded.
pub fn resample(x: &Tensor, axis: usize, positions: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let fits =
        axis < x.rank() && matches!(positions.shape(), [_, (1..)]) && positions.shape() == weights.shape();
    ensure!(fits, "resize", "tables of {positions:?} and {weights:?} do not fit axis {axis} of {x:?}");
    let inside = corten_base::Requirement::Indices { lowest: 0, size: x.shape()[axis] };
    let result = weighed(
        x,
        axis,
        [&required("resize", &cast(positions, DType::I64)?, inside)?, weights],
        float_for(x.dtype()),
    )?;
    if result.dtype() == x.dtype() { Ok(result) } else { from_floats(&result, x.dtype()) }
}

fn weighed(x: &Tensor, axis: usize, [positions, weights]: [&Tensor; 2], wide: DType) -> Result<Tensor> {
    let positions = to_device(positions, x.device())?;
    if let [len, 1] = *positions.shape() {
        return gathered("resize", x, axis, &[reshaped(&positions, &[len])?]);
    }
    let inputs = [x, &positions, &to_device(&cast(weights, wide)?, x.device())?];
    if wide.kind() == Kind::Float {
        apply(&Primitive::Resample { axis }, &inputs)
    } else {
        resample_composite(axis, &inputs)
    }
}

/// [`Primitive::Resample`] from separate operations.
pub(crate) fn resample_composite(axis: usize, inputs: &[&Tensor]) -> Result<Tensor> {
    let [positions, weights] = [inputs[1], inputs[2]].map(|table| swap_axes(table, 0, 1));
    let (x, weights) = (inputs[0], weights?);
    let mut terms = gathered("resize", &cast(x, weights.dtype())?, axis, &[positions?])?;
    let weights = reshaped(&weights, &join(&[weights.shape(), &vec![1; x.rank() - axis - 1]]))?;
    binary_in_place(BinaryOp::Mul, &mut terms, (&weights).into(), false)?;
    sum(&terms, Over::axes(&[axis as i64]))
}

/// Resamples the axes from `first` on to these sizes.
fn resampled(
    op: &'static str,
    x: &Tensor,
    first: usize,
    sizes: &[i64],
    how: Resampling,
    align_corners: bool,
) -> Result<Tensor> {
    ensure!(x.size() > 0, op, "the image {} is empty", Tuple(x.shape()));
    ensure!(sizes.iter().all(|&size| size > 0), op, "the sizes {} must be positive", Tuple(sizes));
    ensure!(
        !align_corners || matches!(how, Resampling::Linear | Resampling::Cubic),
        op,
        "only bilinear and bicubic resampling align corners"
    );
    let filter = |(axis, &to): (usize, &i64)| {
        (axis, Filter { how, from: x.shape()[axis], to: to as usize, align_corners })
    };
    let mut filters: Vec<_> = (first..).zip(sizes).map(filter).collect();
    // Pixels of a few channels are picked in one pass.
    if let [(_, lines), (_, columns)] = filters[..]
        && how == Resampling::Nearest
        && x.is_dense()
        && x.layout().is_contiguous()
        && (2..16).contains(&x.shape()[first + 2..].iter().product::<usize>())
        && lines.from != lines.to
        && columns.from != columns.to
    {
        let ([down, _], [across, _]) = (lines.table()?, columns.table()?);
        return gathered(op, x, first, &broadcast_arrays(op, &[down, reshaped(&across, &[columns.to])?])?);
    }
    // An inner axis is the slower, so it goes where there is least to do.
    if filters.first().is_some_and(|(_, outer)| outer.to > outer.from) {
        filters.reverse();
    }
    let result = filters
        .iter()
        .try_fold(x.clone(), |so_far, (axis, filter)| filter.along(&so_far, *axis, float_for(x.dtype())))?;
    if result.dtype() == x.dtype() { Ok(result) } else { from_floats(&result, x.dtype()) }
}

/// Resamples the trailing axes.
pub fn interpolate(x: &Tensor, sizes: &[i64], how: Resampling, align_corners: bool) -> Result<Tensor> {
    ensure!(
        sizes.len() <= x.rank(),
        "interpolation",
        "sizes {} are too many for {}",
        Tuple(sizes),
        Tuple(x.shape())
    );
    resampled("interpolation", x, x.rank() - sizes.len(), sizes, how, align_corners)
}

pub fn resize(images: &Tensor, height: i64, width: i64, how: Resampling) -> Result<Tensor> {
    resampled("resize", images, batch_axes("resize", images)?.len(), &[height, width], how, false)
}
