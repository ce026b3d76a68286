//! Products become layers, and end in the nodes that follow them.

use super::editor::{Editor, copy, either, node};
use crate::graph::{ABSENT, Attribute, Id, Node};
use corten::{DType, Kind, Tensor};
use std::sync::Arc;

/// An epilogue is short, and each step copies the node.
const MOST_STEPS: usize = 8;

/// Whether it multiplies its first input as that lies, and scales nothing.
pub(super) fn is_plain_product(own: &Node) -> bool {
    let is_plain = ["alpha", "beta"].iter().all(|name| own.float(name).unwrap_or(1.0) == 1.0)
        && own.int("transA").unwrap_or(0) == 0;
    own.op == "MatMul" || own.op == "Gemm" && is_plain
}

/// The layer that takes such a product's place, with its third input.
pub(super) fn with_addend(layer: Node, product: &Node) -> Node {
    if product.input(2) == ABSENT { layer } else { then(layer, "Add", &[product.input(2)], &[]) }
}

/// A product with a matrix that is stored in the file.
pub(super) fn linear(editor: &mut Editor, own: &Node) -> Option<Node> {
    let mut weight = Some(own.input(1)).filter(|_| is_plain_product(own))?;
    editor.stored_shape(weight).filter(|shape| shape.len() == 2)?;
    let mut is_turned = own.int("transB").unwrap_or(0) == 0;
    if let Some(transpose) = editor.made_by(weight, "Transpose") {
        (weight, is_turned) = (transpose.input(0), !is_turned);
    }
    editor.values.stored(weight).is_none_or(|x| x.dtype().kind() == Kind::Float).then_some(())?;
    let layer =
        node("corten.Linear", vec![own.input(0), weight]).with("turned", Attribute::Int(is_turned.into()));
    Some(with_addend(layer, own))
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
