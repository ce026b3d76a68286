//! Convolution and its gradients on tensor cores. The windows of a padded array are only other strides over it.

use crate::Array;
use crate::contraction::{Factor, contract, fits};
use crate::epilogue::Steps;
use corten_base::{ConvolutionOp, Dims, Layout, Result, Slide, Span, Term, Typed, shape};
use std::ops::Range;

/// Each takes launches of its own.
const MOST_PHASES: usize = 9;

/// Multiplications for each multiprocessor, below which the launches take longer than they save.
const LEAST_WORK: usize = 1 << 17;

/// Positions along an axis: `first + place × stride + tap × dilation`.
#[derive(Clone, Copy)]
struct Walk {
    first: isize,
    places: usize,
    stride: isize,
    taps: usize,
    dilation: isize,
}

impl Walk {
    fn of(slide: &Slide) -> Walk {
        // A step that is never taken may be of any size.
        let step = |count: usize, step: usize| if count > 1 { step as isize } else { 0 };
        let (stride, dilation) = (step(slide.places, slide.stride), step(slide.size, slide.dilation));
        Walk { first: -slide.before, places: slide.places, stride, taps: slide.size, dilation }
    }
}

/// The positions of the input that windows read, or the places of the output that reach a position of the input.
fn extent(wanted: Term, slide: &Slide) -> Range<isize> {
    let Walk { first, places, stride, taps, dilation } = Walk::of(slide);
    let span = (taps as isize - 1) * dilation;
    if wanted == Term::Input {
        let place = |position: isize| (position - first).div_euclid(slide.stride as isize);
        place(-span)..place(slide.len as isize - 1) + 1
    } else {
        first..first + (places as isize - 1) * stride + span + 1
    }
}

/// The positions of an axis that are whole strides apart share their taps, and make a convolution of their own.
struct Phase {
    positions: Span,
    taps: Span,
    walk: Walk,
}

impl Phase {
    /// None if no tap meets them.
    fn of(slide: &Slide, start: usize) -> Option<Phase> {
        let (stride, dilation) = (slide.stride as isize, Walk::of(slide).dilation);
        let distance = |tap: usize| start as isize + slide.before - tap as isize * dilation;
        let mut taps = (0..slide.size).filter(|&tap| distance(tap) % stride == 0);
        let first = taps.next()?;
        let gap = taps.next().map_or(slide.size, |second| second - first);
        let taps = Span::resolve(Some(first as i64), None, gap as i64, slide.size);
        let positions = Span::resolve(Some(start as i64), None, stride as i64, slide.len);
        let dilation = -taps.step * dilation / stride;
        let walk = Walk {
            first: distance(first) / stride,
            places: positions.len,
            stride: 1,
            taps: taps.len,
            dilation,
        };
        Some(Phase { positions, taps, walk })
    }
}

/// `(groups, batch, channels, lens...)`, whose positions are counted from `origins`.
struct Padded {
    array: Array,
    origins: Vec<isize>,
}

/// `(a, groups × b, ...)` as `(groups, a, b, ...)`.
fn grouped(x: &Array, groups: usize) -> Array {
    let sizes = shape::join(&[&[x.shape()[0], groups, x.shape()[1] / groups], &x.shape()[2..]]);
    let layout = x.layout.reshape(&sizes).expect("strides can split an axis");
    x.with(layout.select([1, 0].into_iter().chain(2..sizes.len())))
}

/// Moves the third axis to the end.
fn features_last(x: &Array) -> Array {
    x.with(x.layout.with_axis_last(2))
}

impl Padded {
    /// A copy has its channels last, so that a window's values lie in runs.
    fn of(op: &ConvolutionOp, source: &Array) -> Result<Padded> {
        let extents: Vec<_> = op.slides.iter().map(|slide| extent(op.wanted, slide)).collect();
        let lens = &source.shape()[2..];
        if extents.iter().zip(lens).all(|(own, &len)| own.start >= 0 && own.end <= len as isize) {
            let array = grouped(&source.stored_as(source.dtype, |_| true)?, op.groups);
            return Ok(Padded { array, origins: vec![0; lens.len()] });
        }
        let sizes: Dims = extents.iter().map(Range::len).collect();
        let sizes = shape::join(&[&source.shape()[..1], &sizes, &source.shape()[1..2]]);
        let last = sizes.len() - 1;
        let array = source.gpu.zeros(source.dtype, &sizes)?.permuted([0, last].into_iter().chain(1..last));
        let (mut from, mut to) = (source.clone(), array.clone());
        for (axis, (own, &len)) in (2..).zip(extents.iter().zip(lens)) {
            let start = own.start.max(0);
            let count = (start..own.end.min(len as isize)).len();
            from = from.narrowed(axis, start as usize, count);
            to = to.narrowed(axis, (start - own.start) as usize, count);
        }
        to.assign(&from)?;
        Ok(Padded {
            array: grouped(&array, op.groups),
            origins: extents.iter().map(|own| own.start).collect(),
        })
    }

    /// `(groups, batch, places..., channels, taps...)`.
    fn windows(&self, walks: &[Walk]) -> Array {
        let (sizes, strides) = (self.array.shape(), self.array.layout.strides());
        let along = || walks.iter().zip(&strides[3..]);
        let places = along().map(|(walk, pace)| (walk.places, walk.stride * pace));
        let taps = along().map(|(walk, pace)| (walk.taps, walk.dilation * pace));
        let kept = |axis: usize| (sizes[axis], strides[axis]);
        let (shape, steps) =
            [kept(0), kept(1)].into_iter().chain(places).chain([kept(2)]).chain(taps).unzip();
        let shift =
            along().zip(&self.origins).map(|((walk, pace), origin)| (walk.first - origin) * pace).sum();
        self.array.with(Layout::new(shape, steps, self.array.layout.offset().wrapping_add_signed(shift)))
    }
}

/// Has `(..., channels, taps...)` go through all taps for a few channels at a time, which then stay in the caches.
fn by_taps(x: &Array, axes: usize) -> Factor {
    const BYTES_AT_A_TIME: usize = 128;
    let at = x.rank() - axes - 1;
    let channels = x.shape()[at];
    let few = (1 << channels.trailing_zeros()).min(BYTES_AT_A_TIME / x.dtype.size());
    let few = if few * x.dtype.size() < 16 { channels } else { few };
    let sizes = shape::join(&[&x.shape()[..at], &[channels / few, few], &x.shape()[at + 1..]]);
    let layout = x.layout.reshape(&sizes).expect("strides can split an axis");
    Factor { array: x.with(layout.with_axis_last(at + 1)), depth_axes: axes + 2 }
}

pub(super) fn suits(op: &ConvolutionOp, [input, weight, output]: [&Array; 3]) -> bool {
    let work = (output.size() / output.shape()[1]).saturating_mul(weight.size());
    let (source, right) = match op.wanted {
        Term::Output => (input, weight),
        Term::Input => (output, weight),
        Term::Weight => (input, output),
    };
    let lines = if op.wanted == Term::Input { weight.shape()[1] } else { weight.shape()[0] / op.groups };
    let is_modest = |slide: &Slide| {
        [slide.stride, slide.dilation, slide.before.unsigned_abs()].iter().all(|&each| each < 1 << 16)
    };
    if !input.gpu.contracts(input.dtype) || !op.slides.iter().all(is_modest) {
        return false;
    }
    let planes = source.shape()[0] * source.shape()[1];
    let padded =
        op.slides.iter().map(|slide| extent(op.wanted, slide).len()).fold(planes, usize::saturating_mul);
    let phases = op.slides.iter().map(|slide| slide.stride).fold(1, usize::saturating_mul);
    work >= LEAST_WORK * input.gpu.multiprocessors
        && padded <= 4 * (input.size() + output.size())
        && (op.wanted != Term::Input || phases <= MOST_PHASES)
        && fits(padded.max(source.reach()), right.size(), lines)
}

/// The operands are the epilogue's.
pub(super) fn convolve(
    op: &ConvolutionOp,
    [input, weight, output]: [&Array; 3],
    operands: &[Array],
) -> Result<()> {
    let (groups, axes) = (op.groups, op.slides.len());
    let walks: Vec<Walk> = op.slides.iter().map(Walk::of).collect();
    let stored = |x: &Array| x.stored_as(x.dtype, |_| true);
    let sizes = shape::join(&[&[groups, weight.shape()[0] / groups], &weight.shape()[1..]]);
    let filters = stored(weight)?.reshaped(&sizes)?;
    match op.wanted {
        Term::Output => {
            let windows = Padded::of(op, input)?.windows(&walks);
            let arrange = |x: &Array| features_last(&grouped(x, groups));
            let steps = Steps::of(&op.epilogue, operands, output)?.arranged(arrange);
            contract(groups, [by_taps(&windows, axes), by_taps(&filters, axes)], &steps, &arrange(output))
        }
        Term::Weight => {
            let windows = Padded::of(op, input)?.windows(&walks);
            let lines = [0].into_iter().chain(axes + 3..2 * axes + 3).chain([axes + 2]);
            let cotangent = grouped(&stored(output)?, groups);
            let arrays = [
                windows.permuted(lines.chain(1..axes + 2)),
                cotangent.permuted([0, 2, 1].into_iter().chain(3..axes + 3)),
            ];
            let result = filters.permuted([0].into_iter().chain(3..axes + 3).chain([2, 1]));
            contract(
                groups,
                arrays.map(|array| Factor { array, depth_axes: axes + 1 }),
                &Steps::none(),
                &result,
            )
        }
        Term::Input => {
            let turned = filters.permuted([0, 2, 1].into_iter().chain(3..axes + 3));
            spread(op, &Padded::of(op, output)?, &turned, input)
        }
    }
}

/// The input's gradient, phase by phase. The filters are `(groups, channels, filters, taps...)`.
fn spread(op: &ConvolutionOp, cotangent: &Padded, filters: &Array, result: &Array) -> Result<()> {
    let starts = |slide: &Slide| 0..slide.stride.min(slide.len);
    let phases = |slide: &Slide| starts(slide).filter_map(|start| Phase::of(slide, start)).collect();
    let phases: Vec<Vec<Phase>> = op.slides.iter().map(phases).collect();
    if phases.iter().zip(&op.slides).any(|(own, slide)| own.len() < starts(slide).len()) {
        result.clear()?;
    }
    let (axes, result) = (phases.len(), grouped(result, op.groups));
    for mut number in 0..phases.iter().map(Vec::len).product() {
        let mut pick = |count: usize| {
            let digit = number % count;
            number /= count;
            digit
        };
        let own: Vec<&Phase> = phases.iter().map(|all| &all[pick(all.len())]).collect();
        let cut = |x: &Array, span: fn(&Phase) -> Span| {
            let whole = x.shape()[..3].iter().map(|&len| Span::range(0, len));
            x.with(x.layout.slice(&whole.chain(own.iter().copied().map(span)).collect::<Vec<_>>()))
        };
        let windows = cotangent.windows(&own.iter().map(|phase| phase.walk).collect::<Vec<_>>());
        let factors = [by_taps(&windows, axes), by_taps(&cut(filters, |phase| phase.taps), axes)];
        contract(op.groups, factors, &Steps::none(), &features_last(&cut(&result, |phase| phase.positions)))?;
    }
    Ok(())
}
