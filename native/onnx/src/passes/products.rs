//! Linear layers and convolutions take in the nodes around them.

use super::editor::{Editor, copy, either, node};
use crate::graph::{ABSENT, Attribute, Id, Node};
use crate::operators::are_margins;
use corten::{DType, Kind, Tensor};
use std::sync::Arc;

/// An epilogue is short, and each step copies the node.
const MOST_STEPS: usize = 8;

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

/// A product with a matrix that is stored in the file.
pub(super) fn linear(editor: &mut Editor, own: &Node) -> Option<Node> {
    let is_plain = ["alpha", "beta"].iter().all(|name| own.float(name).unwrap_or(1.0) == 1.0)
        && own.int("transA").unwrap_or(0) == 0;
    let mut weight = Some(own.input(1)).filter(|_| own.op == "MatMul" || own.op == "Gemm" && is_plain)?;
    editor.stored_shape(weight).filter(|shape| shape.len() == 2)?;
    let mut is_turned = own.int("transB").unwrap_or(0) == 0;
    if let Some(transpose) = editor.made_by(weight, "Transpose") {
        (weight, is_turned) = (transpose.input(0), !is_turned);
    }
    editor.values.stored(weight).is_none_or(|x| x.dtype().kind() == Kind::Float).then_some(())?;
    let layer =
        node("corten.Linear", vec![own.input(0), weight]).with("turned", Attribute::Int(is_turned.into()));
    Some(if own.input(2) == ABSENT { layer } else { then(layer, "Add", &[own.input(2)], &[]) })
}

/// The node whose integer sums are scaled to floats at once, with the scale and any bias that is added before.
fn scaled_sums(editor: &Editor, own: &Node, op: &str) -> Option<(Node, [Id; 2])> {
    either(own).filter(|_| own.op == "Mul").find_map(|[floats, scale]| {
        let total = editor.only_from(floats, "Cast").filter(|cast| cast.int("to") == Some(1))?.input(0);
        let mut terms = editor.only_from(total, "Add").into_iter().flat_map(either).chain([[total, ABSENT]]);
        terms.find_map(|[sums, bias]| Some((copy(editor.only_from(sums, op)?), [scale, bias])))
    })
}

fn in_floats(editor: &mut Editor, own: &Node, id: Id) -> Id {
    editor.computed(own, node("Cast", vec![id]).with("to", Attribute::Int(1)))
}

pub(super) fn integer_linear(editor: &mut Editor, own: &Node) -> Option<Node> {
    let (sums, [scale, bias]) = scaled_sums(editor, own, "MatMulInteger")?;
    let inputs = (0..4).map(|at| sums.input(at)).chain([scale]).collect();
    let layer = Node { name: sums.name.clone(), ..node("corten.IntegerLinear", inputs) };
    if bias == ABSENT {
        return Some(layer);
    }
    let bias = in_floats(editor, &sums, bias);
    Some(then(layer, "Add", &[editor.computed(&sums, node("Mul", vec![bias, scale]))], &[]))
}

/// An integer convolution that becomes floats at once is computed in floats.
pub(super) fn integer_convolution(editor: &mut Editor, own: &Node) -> Option<Node> {
    let (sums, [scale, bias]) = scaled_sums(editor, own, "ConvInteger")?;
    let one = editor.values.add_constant("1", Tensor::scalar(1, DType::F32).ok()?.into());
    let [x, weight] = [0, 1].map(|at| {
        let centring = node("DequantizeLinear", vec![sums.input(at), one, sums.input(at + 2)]);
        editor.computed(&sums, centring.with("axis", Attribute::Int(1 - at as i64)))
    });
    let bias = (bias != ABSENT).then(|| in_floats(editor, &sums, bias));
    let mut layer = Node { op: "corten.Conv".into(), inputs: vec![x, weight, ABSENT], ..sums };
    if let Some(bias) = bias {
        layer = then(layer, "Add", &[bias], &[]);
    }
    Some(then(layer, "Mul", &[scale], &[]))
}

fn then(mut product: Node, step: &str, operands: &[Id], numbers: &[f64]) -> Node {
    for (name, empty) in
        [("then", Attribute::Texts(Arc::default())), ("numbers", Attribute::Floats(Vec::new()))]
    {
        if product.attribute(name).is_none() && (name == "then" || !numbers.is_empty()) {
            product = product.with(name, empty);
        }
    }
    for (name, value) in &mut product.attributes {
        match (&**name, value) {
            ("then", Attribute::Texts(steps)) => Arc::make_mut(steps).push(step.into()),
            ("numbers", Attribute::Floats(all)) => all.extend(numbers),
            _ => {}
        }
    }
    product.inputs.extend(operands);
    product
}

/// A bias, a scale, a residual or an activation joins the product before it.
pub(super) fn ending(editor: &mut Editor, own: &Node) -> Option<Node> {
    let product = |id: Id| {
        let maker = editor.maker(id).filter(|_| editor.is_used_once(id))?;
        let has_room =
            !matches!(maker.attribute("then"), Some(Attribute::Texts(steps)) if steps.len() >= MOST_STEPS);
        match &*maker.op {
            "Conv" => Some(Node {
                op: "corten.Conv".into(),
                inputs: (0..3).map(|at| maker.input(at)).collect(),
                ..copy(maker)
            }),
            "corten.Conv"
            | "corten.Affine"
            | "corten.GroupNorm"
            | "corten.Linear"
            | "corten.IntegerLinear"
                if has_room =>
            {
                Some(copy(maker))
            }
            _ => None,
        }
    };
    let bound = |name, at, default| {
        own.float(name).or_else(|| {
            if own.input(at) == ABSENT { Some(default) } else { editor.values.number(own.input(at)) }
        })
    };
    match &*own.op {
        "Add" | "Mul" => either(own)
            .filter(|&[_, other]| own.op == "Add" || editor.stored_shape(other).is_some())
            .find_map(|[sums, other]| Some(then(product(sums)?, &own.op, &[other], &[]))),
        "Clip" => Some(then(
            product(own.input(0))?,
            "Clip",
            &[],
            &[bound("min", 1, f64::NEG_INFINITY)?, bound("max", 2, f64::INFINITY)?],
        )),
        "corten.Levels" => {
            let Attribute::Floats(grid) = own.attribute("numbers")? else { return None };
            Some(then(product(own.input(0))?, "Levels", &[], grid))
        }
        "LeakyRelu" => Some(then(
            product(own.input(0))?,
            "LeakyRelu",
            &[],
            &[own.float("alpha").unwrap_or(0.01f32.into())],
        )),
        "Relu" | "Sigmoid" | "Tanh" | "HardSwish" | "corten.Silu" | "corten.Gelu" | "corten.GeluTanh" => {
            Some(then(product(own.input(0))?, &own.op, &[], &[]))
        }
        _ => None,
    }
}
