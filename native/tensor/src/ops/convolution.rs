//! Channels-first convolution over any number of axes.

use super::*;
use crate::Tensor;
use crate::apply::apply;
use corten_base::shape::{self, Tuple, join};
use corten_base::{ConvolutionOp, DType, Dims, Grid, Kind, Primitive, Result, Slide, Span, Term, ensure};

/// The most elements of windows that are copied out at once.
const WINDOW_BUDGET: usize = 1 << 21;

/// The kernel unfolds a whole panel of windows on each thread, which would be too much for a larger filter.
const LARGEST_FILTER: usize = 1 << 15;

/// Each list has one value for all spatial axes, or one for each.
#[derive(Clone, Copy)]
pub struct Convolution<'a> {
    pub stride: &'a [i64],
    /// Before and after. A negative width cuts.
    pub padding: [&'a [i64]; 2],
    pub kernel_dilation: &'a [i64],
    pub input_dilation: &'a [i64],
    pub groups: i64,
    /// Reverses the kernel, which turns the usual cross-correlation into a true convolution.
    pub flip: bool,
}

/// One value for each of `axes` spatial axes, none below `least`.
pub(crate) fn per_axis(
    op: &'static str,
    name: &str,
    given: &[i64],
    axes: usize,
    least: i64,
) -> Result<Vec<i64>> {
    ensure!(
        given.len() == 1 || given.len() == axes,
        op,
        "the {name} {} does not fit {axes} spatial axes",
        Tuple(given)
    );
    let in_range = given.iter().all(|value| (least..=i64::from(i32::MAX)).contains(value));
    ensure!(in_range, op, "the {name} {} must be from {least} to 2^31 - 1", Tuple(given));
    Ok(given.iter().copied().cycle().take(axes).collect())
}

/// Checks the shapes, and returns the number of spatial axes.
fn spatial_axes(op: &'static str, x: &Tensor, weight: &Tensor, groups: i64) -> Result<usize> {
    let rule = match (x.shape(), weight.shape()) {
        ([_, channels, space @ ..], [outputs, inputs, kernel @ ..])
            if space.len() == kernel.len() && !space.is_empty() =>
        {
            if groups < 1
                || inputs.checked_mul(groups as usize) != Some(*channels)
                || !outputs.is_multiple_of(groups as usize)
            {
                "the channels do not divide among the groups as (out, in / groups, ...) says"
            } else if kernel.contains(&0) {
                "the kernel is empty"
            } else {
                return Ok(space.len());
            }
        }
        _ => "they must be (batch, in, ...) and (out, in / groups, ...), of one rank above 2",
    };
    Err(corten_base::invalid!(
        op,
        "input {} and weight {} with {groups} groups: {rule}",
        Tuple(x.shape()),
        Tuple(weight.shape())
    ))
}

/// `(batch, in, ...)` with a weight of `(out, in / groups, ...)`.
pub fn convolve(x: &Tensor, weight: &Tensor, how: Convolution, epilogue: Epilogue) -> Result<Tensor> {
    convolve_on_grid(x, None, weight, how, epilogue)
}

/// [`convolve`], which may be quicker if `x` lies on the grid and each filter is signed bytes times a step.
pub fn convolve_on_grid(
    x: &Tensor,
    grid: Option<Grid>,
    weight: &Tensor,
    how: Convolution,
    epilogue: Epilogue,
) -> Result<Tensor> {
    const OP: &str = "convolution";
    let axes = spatial_axes(OP, x, weight, how.groups)?;
    let (strides, dilations) = (
        per_axis(OP, "stride", how.stride, axes, 1)?,
        per_axis(OP, "dilation", how.kernel_dilation, axes, 1)?,
    );
    let [before, after] = how.padding.map(|widths| per_axis(OP, "padding", widths, axes, i32::MIN.into()));
    let widths: Vec<[i64; 2]> = before?.into_iter().zip(after?).map(<[i64; 2]>::from).collect();
    let dtype = epilogue.dtype([x, weight]);

    let factors = factor_dtype(dtype, [x, weight]);
    let spread = dilated(&cast(x, factors)?, &per_axis(OP, "input dilation", how.input_dilation, axes, 1)?)?;
    let window = |axis: usize| Window {
        size: weight.shape()[2 + axis],
        stride: strides[axis] as usize,
        dilation: dilations[axis] as usize,
    };
    let slides = (0..axes)
        .map(|axis| window(axis).slide(OP, (&spread, 2 + axis), widths[axis]))
        .collect::<Result<Vec<_>>>()?;
    let weight = cast(weight, factors)?;
    let weight = if how.flip { flip(&weight, &(2..2 + axes as i64).collect::<Vec<_>>())? } else { weight };
    let (groups, filters) = (how.groups as usize, weight.shape()[0]);
    let shape: Dims =
        [x.shape()[0], filters].into_iter().chain(slides.iter().map(|slide| slide.places)).collect();
    shape::checked_size(OP, &shape)?;
    let operands = epilogue.checked(OP, dtype, filters, [&shape; 2])?;
    if volumes::suits(&spread, &weight, &slides, &epilogue) {
        return volumes::by_slices(&spread, &weight, &slides, &epilogue)
            .and_then(|result| cast(&result, dtype));
    }
    let inputs: Vec<&Tensor> = [&spread, &weight].into_iter().chain(&operands).collect();
    let has_kernel =
        dtype.kind() == Kind::Float && weight.shape()[1..].iter().product::<usize>() <= LARGEST_FILTER;
    let is_fused = has_kernel && epilogue.keeps(dtype) && spread.size() > 0;
    let op = ConvolutionOp { wanted: Term::Output, slides, groups, epilogue: epilogue.steps, grid };
    let result = match (is_fused, has_kernel) {
        (true, _) => apply(&Primitive::Convolution(op), &inputs)?,
        (_, true) => convolution_composite(&op, &inputs)?,
        _ => epilogue_composite(
            multiply_patches(
                &windows(&cast(&spread, dtype.compute())?, &op.slides, 0.into())?,
                &weight,
                groups,
            )?,
            axes,
            &op.epilogue,
            &inputs[2..],
        )?,
    };
    cast(&result, if result.dtype().kind() == dtype.kind() { dtype } else { result.dtype() })
}

/// Only a GPU has tensor cores for windows of 16 bits.
fn factor_dtype(result: DType, factors: [&Tensor; 2]) -> DType {
    if factors.iter().all(|x| x.place().is_gpu()) { result } else { result.compute() }
}

/// [`Primitive::Convolution`] with its epilogue as separate operations.
pub(crate) fn convolution_composite(op: &ConvolutionOp, inputs: &[&Tensor]) -> Result<Tensor> {
    // Sums are rounded only after the epilogue.
    let dtype = if op.epilogue.is_empty() { inputs[0].dtype() } else { inputs[0].dtype().compute() };
    let product = apply(
        &Primitive::Convolution(op.plain(op.wanted)),
        &[&cast(inputs[0], dtype)?, &cast(inputs[1], dtype)?],
    )?;
    epilogue_composite(product, op.slides.len(), &op.epilogue, &inputs[2..])
}

/// Whether axis 1 is the innermost in memory, and others follow it.
pub fn is_channels_last(x: &Tensor) -> bool {
    x.is_dense() && hints_at_channels_last(x)
}

/// Also of a CPU's array that a derivative follows, whose layout is that of its value.
pub(super) fn hints_at_channels_last(x: &Tensor) -> bool {
    x.place().is_cpu() && x.rank() > 2 && !x.layout().is_contiguous() && x.layout().strides()[1] == 1
}

/// The same values, laid out channels-last if a convolution with this weight is quicker on that.
pub fn channels_last_for(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let gains = x.is_dense() && x.dtype().kind() == Kind::Float && weight.is_dense() && !is_channels_last(x);
    match *x.shape() {
        [_, channels, _, ..] if !(gains && corten_cpu::prefers_pixels(channels, weight.shape())) => {
            Ok(x.clone())
        }
        // A copy would be spared, and so leave the stride of that axis as it is.
        [_, 1, _, ..] => move_axis(&expand_dims(&squeeze(x, Some(&[1]))?, &[-1])?, -1, 1),
        [_, _, _, ..] => move_axis(&contiguous(&move_axis(x, 1, -1)?)?, -1, 1),
        _ => Ok(x.clone()),
    }
}

/// Puts `step - 1` zeros between neighbours along the spatial axes.
fn dilated(x: &Tensor, steps: &[i64]) -> Result<Tensor> {
    if steps.iter().all(|&step| step == 1) {
        return Ok(x.clone());
    }
    let (mut shape, mut spans) = (Dims::from_slice(x.shape()), whole_spans(x.shape()));
    for (axis, &step) in (2..).zip(steps).filter(|&(axis, _)| x.shape()[axis] > 0) {
        spans[axis] = Span { step: step as isize, ..spans[axis] };
        shape[axis] = Window { size: shape[axis], stride: 1, dilation: step as usize }.reach();
    }
    with_spans("convolution", x.beside(|| zeros(&shape, x.dtype()))?, spans, x)
}

/// For what the kernel does not take. `patches` is `(batch, in, places..., kernel...)`.
fn multiply_patches(patches: &Tensor, weight: &Tensor, groups: usize) -> Result<Tensor> {
    let (rank, batch, outputs) = (weight.rank(), patches.shape()[0], weight.shape()[0]);
    if patches.size() > WINDOW_BUDGET
        && let Some(axis) = [0, 2].into_iter().find(|&axis| patches.shape()[axis] > 1)
    {
        let len = patches.shape()[axis];
        let step = (WINDOW_BUDGET / (patches.size() / len)).max(1);
        let part = |start: usize| {
            multiply_patches(&narrowed(patches, axis, start, step.min(len - start))?, weight, groups)
        };
        return concat(&(0..len).step_by(step).map(part).collect::<Result<Vec<_>>>()?, axis as i64);
    }
    let (places, depth) = (&patches.shape()[2..rank], weight.shape()[1..].iter().product());
    let shape = join(&[&[batch, outputs], places]);
    shape::checked_size("convolution", &shape)?;
    let columns =
        permuted(patches, &[0, 1].into_iter().chain(rank..patches.rank()).chain(2..rank).collect::<Dims>())?;
    let columns = reshaped(&columns, &[batch, groups, depth, places.iter().product()])?;
    reshaped(&matmul(&reshaped(weight, &[groups, outputs / groups, depth])?, &columns)?, &shape)
}

/// The transpose of a convolution with these settings. `extra` lengthens the far end of each axis. The weight
/// is `(out, in / groups, ...)`, as DJL's blocks allocate it.
pub fn deconvolve(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    [stride, padding, extra, dilation]: [&[i64]; 4],
    groups: i64,
) -> Result<Tensor> {
    const OP: &str = "deconvolution";
    let axes = spatial_axes(OP, x, weight, groups)?;
    let (stride, dilation) =
        (per_axis(OP, "stride", stride, axes, 1)?, per_axis(OP, "dilation", dilation, axes, 1)?);
    let (padding, extra) =
        (per_axis(OP, "padding", padding, axes, 0)?, per_axis(OP, "output padding", extra, axes, 0)?);
    let before: Vec<i64> = (0..axes)
        .map(|axis| (weight.shape()[2 + axis] as i64 - 1).saturating_mul(dilation[axis]) - padding[axis])
        .collect();
    let after: Vec<i64> =
        before.iter().zip(extra).map(|(before, extra)| before.saturating_add(extra)).collect();
    let slide = |axis: usize| {
        let (places, size) = (x.shape()[2 + axis], weight.shape()[2 + axis]);
        let reach = (places as i128 - 1) * i128::from(stride[axis]) + 1;
        let len = reach + i128::from(after[axis]) - i128::from(padding[axis]);
        let (stride, dilation, before) =
            (stride[axis] as usize, dilation[axis] as usize, padding[axis] as isize);
        (1..=i32::MAX.into()).contains(&len).then_some(Slide {
            len: len as usize,
            places,
            size,
            stride,
            dilation,
            before,
        })
    };
    // Spreading the input out would multiply mostly zeros.
    let dtype = common_dtype([x, weight].into_iter().chain(bias));
    let is_sparse =
        stride.iter().any(|&step| step > 1) && dtype.kind() == Kind::Float && x.size().min(weight.size()) > 0;
    if is_sparse
        && weight.size() / weight.shape()[1] <= LARGEST_FILTER
        && let Some(slides) = (0..axes).map(slide).collect()
    {
        let op = ConvolutionOp {
            wanted: Term::Input,
            slides,
            groups: groups as usize,
            epilogue: Default::default(),
            grid: None,
        };
        let factors = if bias.is_some() { dtype.compute() } else { factor_dtype(dtype, [x, weight]) };
        let result = named(OP, convolve_backwards(op, &cast(x, factors)?, weight))?;
        return cast(
            &bias.map_or(Ok(result.clone()), |bias| add(&result, &per_channel(OP, bias, &result, 1)?))?,
            dtype,
        );
    }
    let how = Convolution {
        stride: &[1],
        padding: [&before, &after],
        kernel_dilation: &dilation,
        input_dilation: &stride,
        groups,
        flip: true,
    };
    named(OP, convolve(x, weight, how, Epilogue::default().bias(bias)))
}

/// Takes `x` for the output of a convolution whose weight has the two kinds of channels swapped.
fn convolve_backwards(op: ConvolutionOp, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (filters, channels, kernel) =
        (weight.shape()[0] / op.groups, weight.shape()[1], &weight.shape()[2..]);
    let grouped = reshaped(&cast(weight, x.dtype())?, &join(&[&[op.groups, filters, channels], kernel]))?;
    let swapped = reshaped(&swap_axes(&grouped, 1, 2)?, &join(&[&[op.groups * channels, filters], kernel]))?;
    apply(&Primitive::Convolution(op), &[&swapped, x])
}
