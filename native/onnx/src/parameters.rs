//! Which of a file's initializers are weights. The others are constants, which rewrites may rely on.

use crate::graph::{Graph, Id, Source, Values};
use corten::{Kind, Tensor};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Role {
    Weight,
    /// What gradients must not move: a batch norm's mean or variance, or a part of a quantized weight.
    Fixed,
}

pub struct Parameter {
    pub name: String,
    pub role: Role,
    pub value: Tensor,
}

/// None where the input is a setting of the operator.
fn role(op: &str, at: usize) -> Option<Role> {
    let is_quantized =
        ["QLinear", "uantize", "Integer", "NBits", "Bnb4", "QGemm"].iter().any(|part| op.contains(part));
    match (op, at) {
        ("BatchNormalization", 3 | 4) => Some(Role::Fixed),
        ("Resize" | "Upsample" | "Pad" | "Clip" | "OneHot" | "Pow" | "Dropout" | "STFT", 1..) => None,
        ("RotaryEmbedding" | "com.microsoft.RotaryEmbedding", 1..)
        | ("com.microsoft.GroupQueryAttention", 7 | 8) => None,
        (
            "Range" | "NonMaxSuppression" | "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual",
            _,
        ) => None,
        _ if is_quantized || op.starts_with("ai.onnx.ml") => None,
        _ => Some(Role::Weight),
    }
}

pub(crate) fn choose(graph: &Graph, values: &mut Values) {
    let mut roles: HashMap<Id, Option<Role>> = HashMap::new();
    graph.each_node(&mut |node| {
        for (at, &id) in node.inputs.iter().enumerate() {
            let Some(x) = values.constant(id).filter(|x| x.dtype().kind() == Kind::Float) else { continue };
            let is_layer = matches!(&*node.op, "Gemm" | "MatMul" | "Conv" | "ConvTranspose" | "PRelu")
                || node.op.ends_with("Normalization");
            // A lone number in arithmetic is part of a formula.
            let is_weight = x.size() > 1
                || x.size() == 1 && x.rank() > 0 && (is_layer || values.0[id].name.contains("bias"));
            let own = role(&node.op, at).filter(|_| is_weight);
            let known = roles.entry(id).or_insert(own);
            *known = known.zip(own).map(|(known, own)| if own > known { own } else { known });
        }
    });
    for (id, role) in roles {
        values.0[id].source = role.map_or(Source::Constant, Source::Parameter);
    }
}
