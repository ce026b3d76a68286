//! Layer norm, RMS norm and group norm, where they are written out.

use super::editor::{Editor, copy, either, node};
use crate::graph::{ABSENT, Attribute, Id, Node};

/// The input and the one axis of a mean that keeps its axis.
fn mean(editor: &Editor, id: Id) -> Option<(Id, i64)> {
    let own = editor.made_by(id, "ReduceMean").filter(|own| own.int("keepdims") != Some(0))?;
    let [axis] = own.ints("axes").map(Vec::from).or_else(|| editor.values.ints(own.input(1)))?[..] else {
        return None;
    };
    Some((own.input(0), axis))
}

pub(super) fn is_power(editor: &Editor, id: Id, x: Id, exponent: f64) -> bool {
    editor.maker(id).is_some_and(|own| match &*own.op {
        "Pow" => own.input(0) == x && editor.is_number(own.input(1), exponent),
        "Mul" => either(own).any(|[a, b]| {
            a == x && if exponent == 2.0 { b == x } else { is_power(editor, b, x, exponent - 1.0) }
        }),
        _ => false,
    })
}

/// `x / sqrt(mean(x²) + epsilon)`, perhaps of an `x` that was centred first.
pub(super) fn normalization(editor: &mut Editor, own: &Node) -> Option<Node> {
    let inverted = |id: Id| match editor.maker(id)? {
        own if own.op == "Reciprocal" => Some(own.input(0)),
        own => (own.op == "Div" && editor.is_number(own.input(0), 1.0)).then(|| own.input(1)),
    };
    let found = |[x, root]: [Id; 2]| {
        let sum = editor.made_by(editor.made_by(root, "Sqrt")?.input(0), "Add")?;
        let ((squares, axis), epsilon) =
            either(sum).find_map(|[a, b]| mean(editor, a).zip(editor.values.number(b)))?;
        let centring =
            editor.made_by(x, "Sub").filter(|sub| mean(editor, sub.input(1)) == Some((sub.input(0), axis)));
        let normalize =
            node("corten.Normalize", vec![centring.map_or(x, |sub| sub.input(0)), ABSENT, ABSENT]);
        let normalize =
            normalize.with("axis", Attribute::Int(axis)).with("epsilon", Attribute::Float(epsilon));
        (epsilon >= 0.0 && is_power(editor, squares, x, 2.0))
            .then(|| normalize.with("centred", Attribute::Int(centring.is_some().into())))
    };
    match &*own.op {
        "Div" => found([own.input(0), own.input(1)]),
        "Mul" => either(own).find_map(|[x, factor]| found([x, inverted(factor)?])),
        _ => None,
    }
}

/// The scale and then the shift that follow it.
pub(super) fn affine(editor: &mut Editor, own: &Node) -> Option<Node> {
    let slot = ["Mul", "Add"].iter().position(|op| *op == own.op)? + 1;
    either(own).find_map(|[normalized, weight]| {
        let mut fused = copy(editor.only_from(normalized, "corten.Normalize")?);
        editor.stored_shape(weight).filter(|_| fused.input(slot) == ABSENT && fused.input(2) == ABSENT)?;
        *fused.inputs.get_mut(slot)? = weight;
        Some(fused)
    })
}

/// Instance norm and group norm get one node that can take an ending. PyTorch writes the second with the first.
pub(super) fn groups(editor: &mut Editor, own: &Node) -> Option<Node> {
    let renamed = |own: &Node| Node { op: "corten.GroupNorm".into(), ..copy(own) };
    if matches!(&*own.op, "InstanceNormalization" | "GroupNormalization") {
        return Some(renamed(own)).filter(|_| own.inputs.len() == 3);
    }
    let norm = editor.only_from(own.input(0), "corten.GroupNorm").filter(|_| own.op == "Reshape")?;
    let split = editor.made_by(norm.input(0), "Reshape").filter(|split| split.int("allowzero") != Some(1))?;
    let [0, groups @ (1..), -1] = editor.values.ints(split.input(1))?[..] else { return None };
    let (x, mut fused) = (split.input(0), renamed(norm));
    editor
        .stored_shape(norm.input(1))
        .filter(|shape| *shape == [groups as usize] && norm.int("num_groups").is_none())?;
    fused.inputs[0] = x;
    fused = fused.with("num_groups", Attribute::Int(groups)).with("flat", Attribute::Int(1));
    if editor.made_by(own.input(1), "Shape").is_some_and(|shape| {
        shape.input(0) == x
            && shape.attributes.iter().all(|(name, _)| name == "start")
            && shape.int("start").unwrap_or(0) == 0
    }) {
        return Some(fused);
    }
    // Without a zero, the shape means the same for the norm's own.
    editor.values.ints(own.input(1)).filter(|sizes| !sizes.contains(&0))?;
    Some(Node { inputs: vec![editor.computed(own, fused), own.input(1)], ..copy(own) })
}
