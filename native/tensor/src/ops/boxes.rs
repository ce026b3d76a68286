//! The anchors, targets and detections of single-shot detectors. A box is left, top, right, bottom.

use super::cast;
use crate::Tensor;
use crate::transforms::without_derivative;
use corten_base::shape::Tuple;
use corten_base::{Result, ensure, invalid};

type Corners = [f32; 4];

/// Offsets are a shift of the centre and a logarithmic change of size, divided by these.
const SHIFT_SCALE: f32 = 0.1;
const GROWTH_SCALE: f32 = 0.2;

fn centre_and_size(corners: &[f32], axis: usize) -> (f32, f32) {
    ((corners[axis] + corners[axis + 2]) / 2.0, corners[axis + 2] - corners[axis])
}

fn corners([(x, width), (y, height)]: [(f32, f32); 2], clip: bool) -> Corners {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
        .map(|edge| if clip { edge.clamp(0.0, 1.0) } else { edge })
}

/// The intersection over the union.
fn overlap(a: &[f32], b: &[f32]) -> f32 {
    let shared: f32 =
        (0..2).map(|axis| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0)).product();
    let area = |corners: &[f32]| (corners[2] - corners[0]) * (corners[3] - corners[1]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

/// The first of the items with the highest score.
fn best<T>(scored: impl Iterator<Item = (T, f32)>) -> Option<(T, f32)> {
    scored.reduce(|best, next| if next.1 > best.1 { next } else { best })
}

/// `(1, cells × (sizes + ratios - 1), 4)` anchors for a feature map of `(..., height, width)`. Steps and offsets
/// are vertical, then horizontal, and a step that is not positive spreads the cells over the image.
pub fn multibox_prior(
    map: &Tensor,
    sizes: &[f32],
    ratios: &[f32],
    [steps, offsets]: [&[f32]; 2],
    clip: bool,
) -> Result<Tensor> {
    const OP: &str = "multiBoxPrior";
    let (rows, columns) = super::matrix_sizes(OP, map)?;
    ensure!(!sizes.is_empty() && !ratios.is_empty(), OP, "needs at least one size and one ratio");
    ensure!(
        steps.len() == 2 && offsets.len() == 2,
        OP,
        "needs two steps and two offsets, not {} and {}",
        Tuple(steps),
        Tuple(offsets)
    );
    let kinds: Vec<(f32, f32)> = sizes
        .iter()
        .map(|&size| (size, ratios[0].sqrt()))
        .chain(ratios[1..].iter().map(|ratio| (sizes[0], ratio.sqrt())))
        .collect();
    let centre = |axis: usize, at: usize, len: usize| {
        (at as f32 + offsets[axis]) * if steps[axis] > 0.0 { steps[axis] } else { (len as f32).recip() }
    };
    let anchors = Tensor::from_fn(&[1, (rows * columns).saturating_mul(kinds.len()), 4], |index| {
        let (cell, (size, stretch)) = (index / 4 / kinds.len(), kinds[index / 4 % kinds.len()]);
        let across = (centre(1, cell % columns, columns), size * stretch * rows as f32 / columns as f32);
        corners([across, (centre(0, cell / columns, rows), size / stretch)], clip)[index % 4]
    });
    map.beside(|| anchors)
}

/// Checks anchors of `(1, count, 4)` against scores of `(batch, classes, count)`, and returns those three sizes.
fn check_scores(op: &'static str, anchors: &Tensor, scores: &Tensor) -> Result<[usize; 3]> {
    match (anchors.shape(), scores.shape()) {
        (&[1, count, 4], &[batch, classes, scored]) if count == scored && classes > 0 => {
            Ok([batch, classes, count])
        }
        (anchors, scores) => Err(invalid!(
            op,
            "needs anchors of (1, A, 4) and class scores of (B, C, A), not {} and {}",
            Tuple(anchors),
            Tuple(scores)
        )),
    }
}

#[derive(Clone, Copy)]
pub struct Matching {
    pub overlap: f32,
    /// The class of the anchors that mining leaves out.
    pub ignored: f32,
    /// If positive, only this many background anchors per matched one count: those least sure of being background.
    pub negative_ratio: f32,
    /// Mining picks among the anchors that overlap every label less than this.
    pub negative_overlap: f32,
    pub fewest_negatives: usize,
}

/// For labels of `(batch, labels, 5)`, class first and negative for padding: each anchor's offsets to its label,
/// a mask of those offsets, and its class plus 1, with 0 for background.
pub fn multibox_target(
    anchors: &Tensor,
    labels: &Tensor,
    scores: &Tensor,
    how: Matching,
) -> Result<[Tensor; 3]> {
    const OP: &str = "multiBoxTarget";
    let [batch, classes, count] = check_scores(OP, anchors, scores)?;
    let fits = matches!(*labels.shape(), [examples, _, width] if examples == batch && width >= 5);
    ensure!(fits, OP, "needs labels of ({batch}, M, 5), not {}", Tuple(labels.shape()));
    let (dtype, per_example, width) = (anchors.dtype().inexact(), labels.shape()[1], labels.shape()[2]);
    let boxes = [anchors.clone(), labels.clone()];
    let (anchors, labels, scores) =
        (anchors.to_vec::<f32>()?, labels.to_vec::<f32>()?, scores.to_vec::<f32>()?);
    let anchors: &[Corners] = anchors.as_chunks().0;
    let (mut matches, mut targets) = (Vec::new(), Vec::new());
    for example in 0..if count == 0 { 0 } else { batch } {
        let labels: Vec<&[f32]> = labels
            .chunks(width)
            .skip(example * per_example)
            .take(per_example)
            .filter(|label| label[0] >= 0.0)
            .collect();
        let matched = match_anchors(anchors, &labels, how.overlap);
        let mut own: Vec<f32> =
            matched.iter().map(|label| label.map_or(0.0, |label| label[0] + 1.0)).collect();
        if how.negative_ratio > 0.0 {
            let score = |class: usize, anchor: usize| scores[(example * classes + class) * count + anchor];
            let doubt = |anchor: usize| {
                (0..classes).map(|class| (score(class, anchor) - score(0, anchor)).exp()).sum::<f32>()
            };
            let is_far = |anchor: usize| {
                labels.iter().all(|label| overlap(&anchors[anchor], &label[1..]) < how.negative_overlap)
            };
            let unmatched: Vec<usize> = (0..count).filter(|&anchor| matched[anchor].is_none()).collect();
            let mut far: Vec<(usize, f32)> = unmatched
                .iter()
                .filter(|&&anchor| is_far(anchor))
                .map(|&anchor| (anchor, doubt(anchor)))
                .collect();
            far.sort_by(|a, b| b.1.total_cmp(&a.1));
            let wanted =
                how.fewest_negatives.max(((count - unmatched.len()) as f32 * how.negative_ratio) as usize);
            unmatched.iter().for_each(|&anchor| own[anchor] = how.ignored);
            far.iter().take(wanted).for_each(|&(anchor, _)| own[anchor] = 0.0);
        }
        matches.extend(matched);
        targets.extend(own);
    }
    let offset = |index: usize, label: &[f32]| {
        let ((from, size), (to, new_size)) = (
            centre_and_size(&anchors[index / 4 % count], index % 2),
            centre_and_size(&label[1..], index % 2),
        );
        if index % 4 < 2 { (to - from) / size / SHIFT_SCALE } else { (new_size / size).ln() / GROWTH_SCALE }
    };
    let offsets = boxes[0].beside(|| {
        Tensor::from_fn(&[batch, 4 * count], |index| {
            matches[index / 4].map_or(0.0, |label| offset(index, label))
        })
    })?;
    let mask = boxes[0]
        .beside(|| Tensor::from_fn(&[batch, 4 * count], |index| f32::from(matches[index / 4].is_some())))?;
    Ok([
        without_derivative(OP, "anchors or labels", &boxes, cast(&offsets, dtype)?)?,
        cast(&mask, dtype)?,
        cast(&boxes[0].beside(|| Tensor::from_slice(&targets, &[batch, count]))?, dtype)?,
    ])
}

/// Each label first claims its best free anchor, the best pair first. Then any anchor may match by overlap.
fn match_anchors<'a>(anchors: &[Corners], labels: &[&'a [f32]], threshold: f32) -> Vec<Option<&'a [f32]>> {
    let (mut matched, mut waiting) = (vec![None; anchors.len()], labels.to_vec());
    loop {
        let free = (0..anchors.len()).filter(|&anchor| matched[anchor].is_none());
        let pairs = free.flat_map(|anchor| (0..waiting.len()).map(move |label| (anchor, label)));
        match best(
            pairs.map(|(anchor, label)| ((anchor, label), overlap(&anchors[anchor], &waiting[label][1..]))),
        ) {
            Some(((anchor, label), score)) if score > 0.0 => matched[anchor] = Some(waiting.remove(label)),
            _ => break,
        }
    }
    for (anchor, slot) in
        anchors.iter().zip(&mut matched).filter(|(_, slot)| slot.is_none() && threshold > 0.0)
    {
        let nearest = best(labels.iter().map(|&label| (label, overlap(anchor, &label[1..]))));
        *slot = nearest.filter(|&(_, score)| score > threshold).map(|(label, _)| label);
    }
    matched
}

#[derive(Clone, Copy)]
pub struct Detection {
    pub clip: bool,
    pub least_score: f32,
    pub background: i64,
    /// A box is suppressed by a better one that overlaps it this much.
    pub overlap: f32,
    pub across_classes: bool,
    /// If positive, boxes past this rank are suppressed.
    pub most: i64,
}

/// `(batch, anchors, 6)` rows of class, score and box, by falling score. Suppressed rows have class -1, and
/// classes are counted without the background.
pub fn multibox_detection(
    scores: &Tensor,
    offsets: &Tensor,
    anchors: &Tensor,
    how: Detection,
) -> Result<Tensor> {
    const OP: &str = "multiBoxDetection";
    let [batch, classes, count] = check_scores(OP, anchors, scores)?;
    ensure!(
        offsets.shape() == [batch, 4 * count],
        OP,
        "needs offsets of ({batch}, {}), not {}",
        4 * count,
        Tuple(offsets.shape())
    );
    ensure!(
        (0..classes as i64).contains(&how.background),
        OP,
        "the background {} is not one of {classes} classes",
        how.background
    );
    let (dtype, inputs) = (scores.dtype().inexact(), [scores, offsets, anchors].map(Tensor::clone));
    let (scores, offsets, anchors) =
        (scores.to_vec::<f32>()?, offsets.to_vec::<f32>()?, anchors.to_vec::<f32>()?);
    let mut rows: Vec<[f32; 6]> = Vec::new();
    for index in 0..batch * count {
        let (anchor, offsets) = (&anchors[4 * (index % count)..], &offsets[4 * index..]);
        let objects = (0..classes).filter(|&class| class != how.background as usize);
        let score = |class: usize| scores[(index / count * classes + class) * count + index % count];
        let (class, score) = best(objects.map(score).enumerate()).unwrap_or((0, f32::NEG_INFINITY));
        let moved = [0, 1].map(|axis| {
            let (centre, size) = centre_and_size(anchor, axis);
            (centre + offsets[axis] * SHIFT_SCALE * size, size * (offsets[axis + 2] * GROWTH_SCALE).exp())
        });
        let [left, top, right, bottom] = corners(moved, how.clip);
        rows.push([
            if score >= how.least_score { class as f32 } else { -1.0 },
            score,
            left,
            top,
            right,
            bottom,
        ]);
    }
    rows.chunks_mut(count.max(1)).for_each(|rows| suppress(rows, how));
    let detections =
        cast(&inputs[0].beside(|| Tensor::from_slice(rows.as_flattened(), &[batch, count, 6]))?, dtype)?;
    without_derivative(OP, "its inputs", &inputs, detections)
}

fn suppress(rows: &mut [[f32; 6]], how: Detection) {
    rows.sort_by(|a, b| b[1].total_cmp(&a[1]));
    let mut kept: Vec<[f32; 6]> = Vec::new();
    for (rank, row) in (1..).zip(rows).filter(|(_, row)| row[0] >= 0.0) {
        let hides = |better: &[f32; 6]| {
            (how.across_classes || better[0] == row[0]) && overlap(&better[2..], &row[2..]) >= how.overlap
        };
        if (how.most > 0 && rank > how.most) || (how.overlap > 0.0 && kept.iter().any(hides)) {
            row[0] = -1.0;
        } else {
            kept.push(*row);
        }
    }
}
