//! The operators of object detectors.

use super::*;
use corten::transforms::Watch;
use corten::{BinaryOp, DType};

/// The low and the high end along each axis.
type Corners = [[f32; 2]; 2];

fn overlap(a: &Corners, b: &Corners) -> f32 {
    let area = |own: &Corners| (own[0][1] - own[0][0]) * (own[1][1] - own[1][0]);
    let side = |a: [f32; 2], b: [f32; 2]| (a[1].min(b[1]) - a[0].max(b[0])).max(0.0);
    let shared = side(a[0], b[0]) * side(a[1], b[1]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

fn suppress(c: &Call, is_centred: bool) -> Result<Tensor> {
    let [boxes, scores] = c.inputs()?;
    let [batch, classes, count] = sizes(&scores)?;
    need!(
        boxes.shape() == [batch, count, 4],
        "boxes of {} do not fit scores of {}",
        Tuple(boxes.shape()),
        Tuple(scores.shape())
    );
    let (most, threshold) = (c.scalar_or(2, 0)?.to::<i64>().max(0) as usize, c.scalar_or(3, 0)?.to::<f32>());
    let least = c.scalar_or(4, f32::NEG_INFINITY)?.to::<f32>();
    let ends = |a: f32, b: f32| if is_centred { [a - b / 2.0, a + b / 2.0] } else { [a.min(b), a.max(b)] };
    let boxes: Vec<Corners> =
        boxes.to_vec::<f32>()?.chunks(4).map(|own| [ends(own[0], own[2]), ends(own[1], own[3])]).collect();
    let (mut chosen, mut watch) = (Vec::new(), Watch::start());
    let scores = shaped(&ops::cast(&scores, DType::F32)?, &[scores.size()])?;
    let places = pick(&ops::nonzero(&ops::binary(BinaryOp::Gt, &scores, least)?)?, 1, 0)?;
    let (scores, places) = (ops::take(&scores, &places, Some(0))?.to_vec::<f32>()?, places.to_vec::<i64>()?);
    let mut first = 0;
    for own in places.chunk_by(|a, b| *a as usize / count == *b as usize / count) {
        let (row, mut order) = (own[0] as usize / count, Vec::from_iter(first..first + own.len()));
        let (boxes, mut kept) = (&boxes[row / classes * count..], Vec::new());
        first += own.len();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for at in order.into_iter().map(|at| places[at] as usize % count) {
            if kept.len() == most {
                break;
            }
            if !kept.iter().any(|better| overlap(better, &boxes[at]) > threshold) {
                watch.check(crate::OP)?;
                kept.push(boxes[at]);
                chosen.extend([row / classes, row % classes, at].map(|index| index as i64));
            }
        }
    }
    Tensor::from_slice(&chosen, &[chosen.len() / 3, 3])
}

#[derive(Clone, Copy)]
struct Aligner {
    bins: [usize; 2],
    /// In each bin along an axis, or 0 for about one in each pixel.
    samples: usize,
    scale: f64,
    is_half_pixel: bool,
    is_max: bool,
}

impl Aligner {
    /// Tables of `(bins, 2 × samples)`: the neighbours of each sample and their weights.
    fn tables(self, [start, end]: [f64; 2], bins: usize, len: usize) -> Result<[Tensor; 2]> {
        let extent = ((end - start) * self.scale).max(if self.is_half_pixel { f64::MIN } else { 1.0 });
        let (start, step) =
            (start * self.scale - if self.is_half_pixel { 0.5 } else { 0.0 }, extent / bins as f64);
        let samples = if self.samples > 0 {
            self.samples
        } else {
            count(step.ceil().max(0.0) as i64, "the samples in a bin")?
        };
        let shape = [bins, 2 * samples.max(1)];
        let (mut positions, mut weights) = (table(&shape, 0)?, table(&shape, 0.0)?);
        for sample in 0..bins * samples {
            let at = start + (sample as f64 + 0.5) * step / samples as f64;
            if (-1.0..=len as f64).contains(&at) {
                let (at, share) =
                    (at.min(len as f64 - 1.0).max(0.0), if self.is_max { 1.0 } else { 1.0 / samples as f64 });
                positions[2 * sample..][..2]
                    .copy_from_slice(&[at as i64, (at as i64 + 1).min(len as i64 - 1)]);
                weights[2 * sample..][..2].copy_from_slice(&[(1.0 - at.fract()) * share, at.fract() * share]);
            }
        }
        Ok([Tensor::from_slice(&positions, &shape)?, Tensor::from_slice(&weights, &shape)?])
    }

    fn align(self, c: &Call) -> Result<Tensor> {
        let (x, regions, images) = (c.input(0)?, c.floats(1)?, c.ints(2)?);
        let [_, channels, height, width] = sizes(&x)?;
        need!(regions.len() == 4 * images.len(), "needs four numbers for each of {} regions", images.len());
        let pixels = ops::contiguous(&ops::move_axis(&x, 1, -1)?)?;
        let mut results = vec![c.full(&[0, self.bins[0], self.bins[1], channels], 0, &x)?];
        for (region, &image) in regions.chunks(4).zip(&images) {
            let tables = [
                self.tables([region[1], region[3]], self.bins[0], height)?,
                self.tables([region[0], region[2]], self.bins[1], width)?,
            ];
            // Only the columns that the region touches go through the first pass.
            let touched = tables[1][0].to_vec::<i64>()?;
            let (left, right) =
                (touched.iter().copied().min().unwrap_or(0), touched.iter().copied().max().unwrap_or(0));
            let mut y = part(&pick(&pixels, 0, image)?, 1, left as usize, right as usize + 1)?;
            for (axis, [positions, weights]) in tables.iter().enumerate() {
                let positions = ops::sub(positions, left * axis as i64)?;
                y = if self.is_max {
                    largest_term(c, &y, axis, [&positions, weights])?
                } else {
                    ops::resample(&y, axis, &positions, weights)?
                };
            }
            results.push(ops::expand_dims(&y, &[0])?);
        }
        ops::move_axis(&ops::concat(&results, 0)?, -1, 1)
    }
}

/// The format's maximum is over the weighted neighbours, not over the samples that they make.
fn largest_term(c: &Call, x: &Tensor, axis: usize, [positions, weights]: [&Tensor; 2]) -> Result<Tensor> {
    let weights =
        shaped(&c.placed(&ops::cast(weights, x.dtype())?)?, &[weights.shape(), &vec![1; 2 - axis]].concat())?;
    let terms = ops::mul(&ops::take(x, &c.placed(positions)?, Some(axis as i64))?, &weights)?;
    ops::reduce(corten::ReduceOp::Max, &terms, ops::Over::axes(&[axis as i64 + 1]))
}

pub(super) fn kernel(b: &Build) -> Result<Option<Kernel>> {
    Ok(Some(match b.op() {
        "NonMaxSuppression" => {
            let is_centred = b.flag("center_point_box");
            one(move |c| suppress(c, is_centred))
        }
        "RoiAlign" => {
            let is_half_pixel = b.version() >= 16
                && b.choice(
                    "coordinate_transformation_mode",
                    &[("half_pixel", true), ("output_half_pixel", false)],
                )?;
            let aligner = Aligner {
                bins: [
                    positive(b.int("output_height", 1), "output_height")?,
                    positive(b.int("output_width", 1), "output_width")?,
                ],
                samples: count(b.int("sampling_ratio", 0), "sampling_ratio")?,
                scale: b.float("spatial_scale", 1.0),
                is_max: b.choice("mode", &[("avg", false), ("max", true)])?,
                is_half_pixel,
            };
            one(move |c| aligner.align(c))
        }
        _ => return Ok(None),
    }))
}
