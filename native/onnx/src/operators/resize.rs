//! Resize and Upsample: for each axis, a table of the elements that make each result, and their weights.

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorch,
    AlignCorners,
    Asymmetric,
    Shifted,
    Crop,
}

type Rounding = fn(f32) -> f32;
type Choice = fn(f64, f64) -> f64;

struct Resize {
    filter: Filter,
    mapping: Mapping,
    /// None in the old versions, which round up where they shrink and down where they grow.
    rounding: Option<Rounding>,
    cubic: f64,
    antialias: bool,
    excludes_outside: bool,
    filler: f64,
    /// Picks one scale for all the axes.
    common_scale: Option<Choice>,
    axes: Option<Vec<i64>>,
    scales: Option<Vec<f64>>,
    scales_input: usize,
}

#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    scale: f64,
    /// The part that is cropped, from 0 to 1.
    region: [f64; 2],
}

/// The cubic convolution kernel, whose slope at 1 is `a`.
fn cubic_weight(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        x @ ..=1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x @ ..2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    use Mapping::*;
    if !matches!(b.op(), "Resize" | "Upsample") {
        return Ok(None);
    }
    let is_old = b.op() == "Upsample" || b.version() < 11;
    let mappings = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PyTorch),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_half_pixel_for_nn", Shifted),
        ("tf_crop_and_resize", Crop),
    ];
    let roundings: [(_, Rounding); 4] = [
        ("round_prefer_floor", |x| (x - 0.5).ceil()),
        ("round_prefer_ceil", |x| (x + 0.5).floor()),
        ("floor", f32::floor),
        ("ceil", f32::ceil),
    ];
    let policies: [(_, Option<Choice>); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let resize = Resize {
        filter: b.choice(
            "mode",
            &[
                ("nearest", Filter::Nearest),
                ("linear", Filter::Linear),
                ("bilinear", Filter::Linear),
                ("cubic", Filter::Cubic),
            ],
        )?,
        mapping: if is_old { Asymmetric } else { b.choice("coordinate_transformation_mode", &mappings)? },
        rounding: (!is_old).then(|| b.choice("nearest_mode", &roundings)).transpose()?,
        cubic: b.float("cubic_coeff_a", -0.75),
        antialias: b.flag("antialias"),
        excludes_outside: b.flag("exclude_outside"),
        filler: b.float("extrapolation_value", 0.0),
        common_scale: b.choice("keep_aspect_ratio_policy", &policies)?,
        axes: b.ints("axes"),
        scales: b.floats("scales"),
        scales_input: if is_old { 1 } else { 2 },
    };
    Ok(Some(one(move |c| resize.run(c))))
}

impl Resize {
    fn run(&self, c: &Call) -> Result<Tensor> {
        let x = c.input(0)?;
        let (axes, is_pixels) =
            (shapes::listed_axes(&x, self.axes.clone(), x.rank())?, ops::is_channels_last(&x));
        let mut work: Vec<_> = axes
            .iter()
            .copied()
            .zip(self.stretches(c, &axes.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>())?)
            .collect();
        work.retain(|(_, own)| own.to != own.from || own.scale != 1.0 || own.region != [0.0, 1.0]);
        // The last axis gathers single elements, so it goes while the array is small.
        work.sort_by_key(
            |&(axis, own)| if own.to > own.from { (1, -(axis as i64)) } else { (0, axis as i64) },
        );
        let is_rounded_once = self.filter != Filter::Nearest && work.len() > 1;
        let mut y = if is_rounded_once { ops::cast(&x, x.dtype().inexact().compute())? } else { x.clone() };
        y = if is_pixels { ops::move_axis(&y, 1, -1)? } else { y };
        for (axis, stretch) in work {
            y = self.resampled(
                c,
                &y,
                if is_pixels { shapes::among_pixels(axis, x.rank()) } else { axis },
                stretch,
            )?;
        }
        y = if is_pixels { ops::move_axis(&y, -1, 1)? } else { y };
        if y.dtype() == x.dtype() || x.dtype().is_inexact() {
            return ops::cast(&y, x.dtype());
        }
        ops::to_levels(&y, &Tensor::scalar(1, y.dtype())?, &Tensor::scalar(0, x.dtype())?)
    }

    fn stretches(&self, c: &Call, lens: &[usize]) -> Result<Vec<Stretch>> {
        let (mut scales, wanted) =
            (self.scales.clone().map_or_else(|| c.floats(self.scales_input), Ok)?, c.floats(3)?);
        let regions = if self.mapping == Mapping::Crop { c.floats(1)? } else { Vec::new() };
        need!(
            scales.is_empty() != wanted.is_empty() && scales.len() + wanted.len() == lens.len(),
            "needs either scales or sizes, for {} axes",
            lens.len()
        );
        need!(
            self.mapping != Mapping::Crop || regions.len() == 2 * lens.len(),
            "needs a region for {} axes",
            lens.len()
        );
        scales.extend(
            wanted
                .iter()
                .zip(lens)
                .map(|(&to, &from)| if to == from as f64 { 1.0 } else { to / from as f64 }),
        );
        let common = self
            .common_scale
            .filter(|_| !wanted.is_empty())
            .and_then(|choose| scales.iter().copied().reduce(choose));
        let stretch = |(at, &from): (usize, &usize)| {
            let scale = common.unwrap_or(scales[at]);
            need!(scale >= 0.0 && scale.is_finite(), "cannot stretch {from} elements by {scale}");
            let to = match wanted.get(at) {
                Some(_) if common.is_some() => (scale * from as f64).round(),
                Some(&to) => to,
                None => (scale as f32 * from as f32).into(),
            };
            let region =
                if regions.is_empty() { [0.0, 1.0] } else { [regions[at], regions[lens.len() + at]] };
            Ok(Stretch { from, to: count(to as i64, "a size")?, scale, region })
        };
        lens.iter().enumerate().map(stretch).collect()
    }

    /// Where a result's element lies among the input's.
    fn source(&self, at: usize, Stretch { from, to, scale, region: [start, end] }: Stretch) -> f64 {
        // The nearest element is chosen in float32, as PyTorch and ONNX Runtime choose it.
        let shrunk = |x: f64| {
            if self.filter == Filter::Nearest && self.mapping != Mapping::HalfPixelSymmetric {
                (x as f32 / scale as f32).into()
            } else {
                x / scale
            }
        };
        let (at, last, steps) = (at as f64, from as f64 - 1.0, to as f64 - 1.0);
        match self.mapping {
            Mapping::PyTorch | Mapping::AlignCorners if to == 1 => 0.0,
            Mapping::HalfPixel | Mapping::PyTorch => shrunk(at + 0.5) - 0.5,
            Mapping::HalfPixelSymmetric => (from as f64 - to as f64 / scale) / 2.0 + shrunk(at + 0.5) - 0.5,
            Mapping::AlignCorners => at * last / steps,
            Mapping::Asymmetric => shrunk(at),
            Mapping::Shifted => shrunk(at + 0.5),
            Mapping::Crop if to == 1 => (start + end) * last / 2.0,
            Mapping::Crop => start * last + at * (end - start) * last / steps,
        }
    }

    fn resampled(&self, c: &Call, x: &Tensor, axis: usize, stretch: Stretch) -> Result<Tensor> {
        if stretch.to == 0 {
            return part(x, axis, 0, 0);
        }
        let (squeeze, last) =
            (if self.antialias { stretch.scale.min(1.0) } else { 1.0 }, stretch.from as f64 - 1.0);
        let reach = (f64::from(self.filter as u8) / squeeze).ceil();
        let shape = [stretch.to, ((2.0 * reach) as usize).max(1)];
        let (mut positions, mut weights) = (table(&shape, 0)?, table(&shape, 1.0)?);
        let rounding = self.rounding.unwrap_or(if stretch.scale < 1.0 { f32::ceil } else { f32::floor });
        for (at, (positions, weights)) in
            positions.chunks_mut(shape[1]).zip(weights.chunks_mut(shape[1])).enumerate()
        {
            let source = self.source(at, stretch);
            let first = if self.filter == Filter::Nearest {
                // What only rounding has moved off a tie is on it.
                let tie = (2.0 * source).round() / 2.0;
                let slack = if tie.fract() == 0.0 { 1e-9 } else { 1e-6 };
                rounding(if (source - tie).abs() < slack { tie } else { source } as f32).into()
            } else {
                source.floor() + 1.0 - reach
            };
            for (tap, (position, weight)) in positions.iter_mut().zip(&mut *weights).enumerate() {
                let own = first + tap as f64;
                *position = own.min(last).max(0.0) as i64;
                *weight = match self.filter {
                    Filter::Nearest => 1.0,
                    _ if self.excludes_outside && !(0.0..=last).contains(&own) => 0.0,
                    Filter::Linear => (1.0 - ((own - source) * squeeze).abs()).max(0.0),
                    Filter::Cubic => cubic_weight((own - source) * squeeze, self.cubic),
                };
            }
            let total: f64 = weights.iter().sum();
            weights.iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
        }
        let y = ops::resample(
            x,
            axis,
            &Tensor::from_slice(&positions, &shape)?,
            &Tensor::from_slice(&weights, &shape)?,
        )?;
        if self.mapping != Mapping::Crop {
            return Ok(y);
        }
        let is_inside = Tensor::from_fn(&[stretch.to], |at| {
            corten::Bool::from((0.0..=last).contains(&self.source(at, stretch)))
        })?;
        ops::cast(&ops::select(&along(&c.placed(&is_inside)?, axis, y.rank())?, &y, self.filler)?, y.dtype())
    }
}
