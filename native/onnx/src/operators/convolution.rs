//! Convolutions, and the windows that they share with pooling.

use super::products::{Ending, Outline};
use super::*;
use corten::ops::{Convolution, Epilogue, Index, Sliding};
use corten::transforms::at_once;
use corten::{BinaryOp, Grid, ReduceOp, UnaryOp};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Margin {
    Listed,
    /// So that the size is divided by the stride. An odd element goes after, or before.
    SameAfter,
    SameBefore,
}

pub(super) struct Windows {
    kernel: Option<Vec<i64>>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<i64>,
    pub margin: Margin,
}

/// The sizes after the batch and the channels.
pub(super) fn space(x: &Tensor) -> Result<&[usize]> {
    need!(x.rank() > 2, "needs (batch, channels, ...) with a spatial axis, not {}", Tuple(x.shape()));
    Ok(&x.shape()[2..])
}

impl Margin {
    pub fn shared(self, total: i64) -> [i64; 2] {
        let half = total.div_euclid(2);
        if self == Margin::SameAfter { [half, total - half] } else { [total - half, half] }
    }
}

impl Windows {
    pub fn read(b: &Build) -> Result<Windows> {
        use Margin::*;
        let margins = [
            ("NOTSET", Some(Listed)),
            ("", Some(Listed)),
            ("VALID", None),
            ("SAME_UPPER", Some(SameAfter)),
            ("SAME_LOWER", Some(SameBefore)),
        ];
        let (margin, kernel) = (b.choice("auto_pad", &margins)?, b.ints("kernel_shape"));
        let [strides, dilations, pads] =
            ["strides", "dilations", "pads"].map(|name| b.ints(name).unwrap_or_default());
        for &step in strides.iter().chain(&dilations).chain(kernel.iter().flatten()) {
            positive(step, "a size, a stride or a dilation")?;
        }
        pads.iter().try_for_each(|&pad| count(pad, "a padding").map(drop))?;
        Ok(Windows {
            kernel,
            strides,
            dilations,
            pads: margin.map_or(Vec::new(), |_| pads),
            margin: margin.unwrap_or(Listed),
        })
    }

    /// With the padding as it is listed. The filter's sizes may be given beside the attribute.
    pub fn listed(&self, filter: Option<&[usize]>) -> Result<Vec<Sliding>> {
        let kernel = filter
            .map(signed)
            .or(self.kernel.clone())
            .ok_or_else(|| bad!("lacks the attribute kernel_shape"))?;
        need!(
            self.kernel.as_ref().is_none_or(|own| *own == kernel),
            "its kernel_shape is not the weight's {}",
            Tuple(&kernel)
        );
        let axes = kernel.len();
        let lists = [(&self.strides, axes), (&self.dilations, axes), (&self.pads, 2 * axes)];
        need!(
            lists.iter().all(|(list, len)| list.is_empty() || list.len() == *len),
            "its strides, dilations or pads do not fit {axes} axes"
        );
        let item = |list: &[i64], at: usize, default| list.get(at).copied().unwrap_or(default);
        let sliding = |axis: usize| Sliding {
            size: kernel[axis],
            stride: item(&self.strides, axis, 1),
            dilation: item(&self.dilations, axis, 1),
            padding: [axis, axes + axis].map(|at| item(&self.pads, at, 0)),
        };
        Ok((0..axes).map(sliding).collect())
    }

    pub fn over(&self, x: &Tensor, filter: Option<&[usize]>) -> Result<Vec<Sliding>> {
        let (mut axes, space) = (self.listed(filter)?, space(x)?);
        need!(axes.len() == space.len(), "a window of {} axes does not fit {}", axes.len(), Tuple(x.shape()));
        for (own, &len) in axes.iter_mut().zip(space).filter(|_| self.margin != Margin::Listed) {
            let places = len.div_ceil(own.stride as usize) as i64;
            own.padding = self.margin.shared(((places - 1) * own.stride + own.reach() - len as i64).max(0));
        }
        Ok(axes)
    }
}

pub(super) const PLAIN: Convolution = Convolution {
    stride: &[1],
    padding: [&[0]; 2],
    kernel_dilation: &[1],
    input_dilation: &[1],
    groups: 1,
    flip: false,
};

pub(super) struct Convolver {
    windows: Windows,
    groups: i64,
    /// Whether the widths of a Pad node follow the bias.
    takes_pads: bool,
    grid: Option<Grid>,
    ending: Ending,
}

pub(super) fn each(axes: &[Sliding], setting: impl Fn(&Sliding) -> i64) -> Vec<i64> {
    axes.iter().map(setting).collect()
}

impl Convolver {
    /// The operands of an ending come last.
    pub fn read(b: &Build) -> Result<Convolver> {
        let takes_pads = b.op() == "corten.Conv" && b.flag("takes_pads");
        let first_operand = if b.op() == "corten.Conv" { 3 + usize::from(takes_pads) } else { usize::MAX };
        let grid = if b.op() == "corten.Conv" { b.floats("grid") } else { None };
        Ok(Convolver {
            windows: Windows::read(b)?,
            groups: positive(b.int("group", 1), "group")? as i64,
            takes_pads,
            grid: grid.and_then(|own| Some(Grid { step: *own.first()? as f32, zero: *own.get(1)? as u8 })),
            ending: Ending::read(b, first_operand)?,
        })
    }

    pub fn run(&self, c: &Call, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let mut axes = self.windows.over(x, Some(space(weight)?))?;
        let x = &if self.takes_pads { with_pads(x, &c.ints(3)?, &mut axes)? } else { x.clone() };
        let places = |(own, &len): (&Sliding, &usize)| {
            ((len as i64 + own.padding[0] + own.padding[1] - own.reach()).max(0) / own.stride + 1) as usize
        };
        let shape: Vec<usize> = [x.shape()[0], weight.shape()[0]]
            .into_iter()
            .chain(axes.iter().zip(space(x)?).map(places))
            .collect();
        let how = Convolution {
            stride: &each(&axes, |own| own.stride),
            padding: [&each(&axes, |own| own.padding[0]), &each(&axes, |own| own.padding[1])],
            kernel_dilation: &each(&axes, |own| own.dilation),
            groups: self.groups,
            ..PLAIN
        };
        let x = ops::channels_last_for(x, weight)?;
        self.ending.run(
            c,
            Outline { shape: &shape, feature_axis: 1, dtype: x.dtype() },
            Epilogue::default().bias(bias),
            |epilogue| ops::convolve_on_grid(&x, self.grid, weight, how, epilogue),
        )
    }
}

/// Whether windows can take these widths of a Pad node for padding of their own.
pub(crate) fn are_margins(widths: &[i64]) -> bool {
    widths.iter().all(|width| (0..1 << 16).contains(width))
}

/// Zeros around the image are left to the windows. Cuts, and zeros along other axes, make a new image.
fn with_pads(x: &Tensor, pads: &[i64], axes: &mut [Sliding]) -> Result<Tensor> {
    let widths = shapes::widths_of(x, pads, &Vec::from_iter(0..x.rank()))?;
    if widths[..2] != [[0; 2]; 2] || !are_margins(pads) {
        return shapes::padded(x, widths, ops::Padding::Constant(0.into()));
    }
    for (own, added) in axes.iter_mut().zip(&widths[2..]) {
        own.padding = [0, 1].map(|end| own.padding[end] + added[end]);
    }
    Ok(x.clone())
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "Conv" | "corten.Conv" => {
            let convolver = Convolver::read(b)?;
            one(move |c| {
                let [x, mut weight] = c.inputs()?;
                // Widened once, it also keeps its packed form.
                if weight.dtype().size() == 2 {
                    weight = c
                        .derived(&[1], || Ok(vec![ops::cast(&weight, weight.dtype().compute())?]))?
                        .remove(0);
                }
                ops::cast(&convolver.run(c, &x, &weight, c.optional(2)?.as_ref())?, x.dtype())
            })
        }
        "corten.Affine" => {
            let ending = Ending::read(b, 3)?;
            one(move |c| affine(c, &ending, c.inputs()?))
        }
        "corten.FoldNorm" => {
            let epsilon = b.float("epsilon", 1e-5);
            many(move |c| {
                let (weight, [scale, shift, mean, variance]) =
                    (c.optional(0)?, [c.input(2)?, c.input(3)?, c.input(4)?, c.input(5)?]);
                let factor = ops::mul(&scale, &ops::unary(UnaryOp::Rsqrt, &ops::add(&variance, epsilon)?)?)?;
                let centre = c.optional(1)?.map_or(Ok(mean.clone()), |bias| ops::sub(&mean, &bias))?;
                let shift = ops::sub(&shift, &ops::mul(&centre, &factor)?)?;
                let Some(weight) = weight else { return Ok(vec![factor, shift]) };
                let folded = [ops::mul(&weight, &along(&factor, 0, weight.rank())?)?, shift];
                folded.iter().map(|each| ops::cast(each, weight.dtype())).collect()
            })
        }
        "corten.FoldScale" => {
            let op = if b.flag("adds") { BinaryOp::Add } else { BinaryOp::Mul };
            one(move |c| {
                let [x, by_filter] = c.inputs()?;
                ops::binary(op, &x, &along(&by_filter, 0, x.rank())?)
            })
        }
        "Col2Im" => {
            let windows = Windows::read(b)?;
            one(move |c| {
                let (x, image, block) =
                    (c.input(0)?, ops::sizes(crate::OP, &c.ints(1)?)?, ops::sizes(crate::OP, &c.ints(2)?)?);
                let ([batch, rows, places], pixels) =
                    (sizes(&x)?, corten::shape::checked_size(crate::OP, &image)?);
                // Padding lands in one more pixel, which is cut off.
                let positions = ops::unfold(
                    &shaped(&c.iota(pixels)?, &image)?,
                    &windows.listed(Some(&block))?,
                    false,
                    (pixels as i64).into(),
                )?;
                let taps = block.iter().product();
                let positions = ops::transpose(&shaped(&positions, &[places, taps])?, None)?;
                let mut result = c.full(&[batch, rows / taps, pixels + 1], 0, &x)?;
                let columns = shaped(&x, &[batch, rows / taps, taps, places])?;
                ops::set(
                    &mut result,
                    &[Index::ALL, Index::ALL, Index::Array(positions)],
                    (&columns).into(),
                    Some(ReduceOp::Sum),
                )?;
                shaped(&part(&result, 2, 0, pixels)?, &[&[batch, rows / taps], &image[..]].concat())
            })
        }
        _ => return Ok(None),
    }))
}

/// A factor and a shift for each channel. On pixels that is a depthwise filter of one tap, which has an epilogue.
pub(super) fn affine(c: &Call, ending: &Ending, [x, factor, shift]: [Tensor; 3]) -> Result<Tensor> {
    let (dtype, axis, rank) = (x.dtype(), usize::from(x.rank() > 1), x.rank());
    if !ops::is_channels_last(&x) || x.shape()[1] < 16 || factor.dtype() != dtype {
        let all = [x, along(&factor, axis, rank)?, along(&shift, axis, rank)?];
        let result = at_once(&all, |all| {
            ops::cast(&ops::add(&ops::mul(&all[0], &all[1])?, &all[2])?, all[0].dtype())
        })?;
        return ending.after(c, result);
    }
    let how = Convolution { groups: x.shape()[1] as i64, ..PLAIN };
    ending.run(
        c,
        Outline { shape: x.shape(), feature_axis: 1, dtype },
        Epilogue::default().bias(&shift),
        |epilogue| ops::convolve(&x, &along(&factor, 0, rank)?, how, epilogue),
    )
}
