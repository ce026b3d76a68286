//! Computes small constants now, so that other passes can read them. Large ones are left to the preparation.

use super::cleaning::bypass;
use crate::graph::{ABSENT, Graph, Source, Values};
use crate::plan::evaluate;

const LARGEST: usize = 64;

/// On small inputs, none of these can take much time or memory.
const CHEAP: &[&str] = &[
    "Constant",
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Mod",
    "Neg",
    "Pow",
    "Sqrt",
    "Reciprocal",
    "Cast",
    "Equal",
    "Not",
    "Where",
    "Concat",
    "Gather",
    "Reshape",
    "Slice",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Shape",
    "Size",
    "ConstantOfShape",
    "Expand",
];

pub(super) fn fold(graph: &mut Graph, values: &mut Values) {
    let is_small = |value: &crate::Value| value.array().is_ok_and(|x| x.size() <= LARGEST);
    bypass(graph, &mut |node| {
        let is_known = |&id: &usize| {
            id == ABSENT || values.0[id].source == Source::Constant && is_small(&values.0[id].stored)
        };
        if !(CHEAP.contains(&&*node.op)
            && node.output() != ABSENT
            && node.outputs.len() == 1
            && node.inputs.iter().all(is_known))
        {
            return None;
        }
        let inputs = node.inputs.iter().map(|&id| values.0[id].stored.clone()).collect();
        // A node that fails says so if it ever runs.
        let result = evaluate(node.kernel.as_ref()?, inputs)
            .ok()?
            .pop()
            .filter(|own| is_small(own) || node.op == "Constant")?;
        values.set_constant(node.output(), result);
        Some(Vec::new())
    });
}
