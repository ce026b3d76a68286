//! `softmax(queries × keys × scale + masks) × values`, with the scale on any of the three.

use super::editor::{Editor, either, node};
use crate::graph::{Attribute, Id, Node};

/// Each step between the product and the softmax: its operator and its operand.
type Steps = Vec<(&'static str, Id)>;

/// Takes a factor off a value. Exporters compute one from the width of a head where they cannot know that.
fn unscaled(editor: &Editor, id: Id, steps: &mut Steps) -> Option<Id> {
    let is_scale = |id: Id| {
        let from_size = || {
            editor.made_by(
                editor
                    .made_by(editor.made_by(editor.made_by(id, "Sqrt")?.input(0), "Div")?.input(1), "Sqrt")?
                    .input(0),
                "Cast",
            )
        };
        editor.values.number(id).is_some()
            || from_size().is_some_and(|cast| is_one_size(editor, cast.input(0)))
    };
    let own = editor.maker(id).filter(|_| editor.is_used_once(id))?;
    let (op, [x, scale]) = match &*own.op {
        "Mul" => ("Mul", either(own).find(|&[_, scale]| is_scale(scale))?),
        "Div" => ("Div", either(own).next().filter(|&[_, scale]| is_scale(scale))?),
        _ => return None,
    };
    steps.push((op, scale));
    Some(x)
}

fn is_one_size(editor: &Editor, id: Id) -> bool {
    editor.maker(id).is_some_and(|own| match &*own.op {
        "corten.Sizes" => own.ints("items").is_some_and(|items| items.len() == 1),
        "Slice" => {
            editor.made_by(own.input(0), "Shape").is_some()
                && editor.values.number(own.input(1)) == Some(-1.0)
        }
        _ => false,
    })
}

/// The queries, the keys and the steps that lead to some scores.
fn scoring(editor: &Editor, id: Id, masks: usize) -> Option<([Id; 2], Steps)> {
    if let Some(sum) = editor.only_from(id, "Add").filter(|_| masks > 0) {
        return either(sum).find_map(|[scores, mask]| {
            let (factors, steps) = scoring(editor, scores, masks - 1)?;
            Some((factors, [steps, vec![("Add", mask)]].concat()))
        });
    }
    let mut steps = Steps::new();
    let product = editor.only_from(unscaled(editor, id, &mut steps).unwrap_or(id), "MatMul")?;
    Some((
        [0, 1].map(|at| unscaled(editor, product.input(at), &mut steps).unwrap_or(product.input(at))),
        steps,
    ))
}

pub(super) fn attention(editor: &mut Editor, own: &Node) -> Option<Node> {
    let mut weights = Some(own.input(0)).filter(|&id| own.op == "MatMul" && editor.is_used_once(id))?;
    // Exporters turn the NaN of a query that sees no key into zeros.
    let guard = editor.made_by(weights, "Where");
    if let Some(guard) = guard {
        weights = editor.made_by(guard.input(0), "IsNaN")?.input(0);
        Some(())
            .filter(|_| guard.input(2) == weights && editor.values.number(guard.input(1)) == Some(0.0))?;
    }
    let softmax =
        editor.made_by(weights, "Softmax").filter(|_| guard.is_some() || editor.is_used_once(weights))?;
    let axis = softmax.int("axis").unwrap_or(if softmax.version < 13 { 1 } else { -1 });
    let ([queries, keys], steps) = scoring(editor, softmax.input(0), 3)?;
    let inputs =
        [queries, keys, own.input(1)].into_iter().chain(steps.iter().map(|&(_, operand)| operand)).collect();
    let fused = node("corten.Attention", inputs)
        .with("then", Attribute::Texts(Vec::from_iter(steps.iter().map(|&(op, _)| op.into())).into()));
    let fused =
        fused.with("axis", Attribute::Int(axis)).with("guarded", Attribute::Int(guard.is_some().into()));
    Some(if softmax.version < 13 { fused.with("flat", Attribute::Int(1)) } else { fused })
}
