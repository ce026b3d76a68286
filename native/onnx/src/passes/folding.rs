//! A convolution takes the nodes around it into its weight, its bias and its padding.

use super::editor::{Editor, copy, either, node};
use crate::graph::{ABSENT, Attribute, Node};
use crate::operators::are_margins;
use corten::{DType, Tensor};

/// A batch norm after a convolution changes its weight and its bias. Elsewhere it becomes a factor and a shift.
pub(super) fn folded_norm(editor: &mut Editor, own: &Node) -> Option<Node> {
    let is_inference =
        own.op == "BatchNormalization" && own.inputs.len() == 5 && own.int("training_mode").unwrap_or(0) == 0;
    let alone = || node("corten.Affine", vec![own.input(0)]);
    let mut fused = is_inference.then(|| editor.only_from(own.input(0), "Conv").map_or_else(alone, copy))?;
    let inputs = [&[fused.input(1), fused.input(2)], &own.inputs[1..]].concat();
    inputs.iter().all(|&id| editor.values.is_static(id)).then_some(())?;
    let outputs = vec![
        editor.values.add(&format!("{}.weight", own.name)),
        editor.values.add(&format!("{}.bias", own.name)),
    ];
    fused.inputs = [&[fused.input(0)], &outputs[..]].concat();
    let folding = node("corten.FoldNorm", inputs)
        .with("epsilon", Attribute::Float(own.float("epsilon").unwrap_or(1e-5f32.into())));
    editor.push(Node { name: own.name.clone(), outputs, ..folding });
    Some(fused)
}

/// So does a factor or a shift, for each filter or for all, as some exporters write a batch norm.
pub(super) fn folded_scale(editor: &mut Editor, own: &Node) -> Option<Node> {
    let (mut fused, operand) =
        either(own).filter(|_| own.op == "Mul" || own.op == "Add").find_map(|[sums, operand]| {
            let (layer, given) = (editor.only_from(sums, "Conv")?, editor.values.stored(operand)?);
            let weight = editor.stored_shape(layer.input(1)).filter(|shape| shape.len() > 2)?;
            let filters = given.rank().checked_sub(weight.len() - 1).map_or(1, |axis| given.shape()[axis]);
            let is_own = editor.is_used_once(layer.input(1));
            let fits =
                given.rank() <= weight.len() && given.size() == filters && [1, weight[0]].contains(&filters);
            (fits
                && given.dtype() == DType::F32
                && if own.op == "Mul" { is_own && is_moderate(given) } else { layer.input(2) != ABSENT })
            .then(|| (copy(layer), operand))
        })?;
    for at in if own.op == "Mul" { 1..3 } else { 2..3 } {
        if fused.input(at) != ABSENT {
            let step = node("corten.FoldScale", vec![fused.input(at), operand]);
            fused.inputs[at] =
                editor.computed(own, step.with("adds", Attribute::Int((own.op == "Add").into())));
        }
    }
    Some(fused)
}

/// Whether factors cannot take a weight out of its range, where its products might have stayed.
fn is_moderate(factors: &Tensor) -> bool {
    factors.to_vec::<f32>().is_ok_and(|all| all.iter().all(|factor| factor.abs() < 1e12))
}

/// Zeros around an image become the convolution's own padding. TensorFlow's widths follow from the image's size, so they
/// may be an input.
pub(super) fn padded_convolution(editor: &mut Editor, own: &Node) -> Option<Node> {
    let is_default = |own: &Node, name, default| {
        own.attribute(name).is_none_or(|given| matches!(given, Attribute::Text(text) if text == default))
    };
    let pad =
        editor.only_from(own.input(0), "Pad").filter(|pad| own.op == "Conv" && pad.input(3) == ABSENT)?;
    let is_zero = pad.float("value").unwrap_or(0.0) == 0.0
        && (pad.input(2) == ABSENT || editor.values.number(pad.input(2)) == Some(0.0));
    (is_zero && is_default(pad, "mode", "constant") && is_default(own, "auto_pad", "NOTSET")).then_some(())?;
    let Some(widths) = pad.ints("pads").map(Vec::from).or_else(|| editor.values.ints(pad.input(1))) else {
        let inputs = vec![pad.input(0), own.input(1), own.input(2), pad.input(1)];
        let fused =
            Node { op: "corten.Conv".into(), inputs, ..copy(own) }.with("takes_pads", Attribute::Int(1));
        return (pad.input(1) != ABSENT).then_some(fused);
    };
    let ([0, 0, before @ ..], [0, 0, after @ ..]) = widths.split_at(widths.len() / 2) else { return None };
    let (added, listed) = ([before, after].concat(), own.ints("pads"));
    let fits = listed.is_none_or(|own| own.len() == added.len()) && are_margins(&added);
    fits.then_some(())?;
    let sums = added.iter().enumerate().map(|(at, width)| width + listed.map_or(0, |own| own[at])).collect();
    let mut fused = copy(own);
    fused.inputs[0] = pad.input(0);
    fused.attributes.retain(|(name, _)| name != "pads");
    Some(fused.with("pads", Attribute::Ints(sums)))
}
