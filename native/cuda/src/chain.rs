//! Elementwise work. One operation, a copy and a fused chain all become a generated `chain` function.

use crate::launch::{ARGUMENT_BYTES, array_bytes};
use crate::map::map;
use crate::{Array, bounds};
use corten_base::{BinaryOp, Chain, DType, Link, Primitive, Result, Typed, UnaryOp};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Action {
    Cast,
    Select,
    Unary(UnaryOp, DType),
    Binary(BinaryOp, DType),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Step {
    action: Action,
    operands: SmallVec<[u16; 3]>,
    dtype: DType,
}

/// What a chain's source depends on. Values are numbered as in [`Chain`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    inputs: usize,
    steps: SmallVec<[Step; 2]>,
    /// Each with the dtype that it is written as.
    outputs: SmallVec<[(usize, DType); 2]>,
    /// The elements that a thread takes at once.
    lanes: usize,
}

impl Formula {
    pub fn new(
        inputs: usize,
        lanes: usize,
        links: &[Link],
        outputs: impl IntoIterator<Item = (usize, DType)>,
    ) -> Formula {
        let step = |link: &Link| Step {
            action: match link.primitive {
                Primitive::Cast(_) => Action::Cast,
                Primitive::Select(_) => Action::Select,
                Primitive::Unary(op, dtype) => Action::Unary(op, dtype.compute()),
                Primitive::Binary(op, dtype) => Action::Binary(op, dtype.compute()),
                _ => unreachable!("{} is not elementwise", link.primitive.name()),
            },
            operands: link.operands.iter().map(|&operand| operand as u16).collect(),
            dtype: link.dtype,
        };
        Formula {
            inputs,
            steps: links.iter().map(step).collect(),
            outputs: outputs.into_iter().collect(),
            lanes,
        }
    }

    pub fn source(&self) -> String {
        let count = self.inputs + self.outputs.len();
        let each = |text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<Vec<_>>().join(", ");
        let (types, arrays) = (each(&|at| format!("class A{at}")), each(&|at| format!("A{at}& a{at}")));
        let (mut before, mut body, mut after) = (String::new(), String::new(), String::new());
        for at in 0..self.inputs {
            let _ = writeln!(before, "    auto in{at} = a{at}.template read<LANES>(index, count);");
            let _ = writeln!(body, "        auto v{at} = in{at}.lanes[lane];");
        }
        for (at, Step { action, operands, dtype }) in (self.inputs..).zip(&self.steps) {
            let operand = |which: usize, dtype: &DType| format!("convert<{dtype}>(v{})", operands[which]);
            let value = match action {
                Action::Cast => format!("v{}", operands[0]),
                Action::Select => {
                    format!("{} ? {} : {}", operand(0, &DType::Bool), operand(1, dtype), operand(2, dtype))
                }
                Action::Unary(op, wide) => format!("op::{}({})", op.name(), operand(0, wide)),
                Action::Binary(op, wide) => {
                    format!("op::{}({}, {})", op.name(), operand(0, wide), operand(1, wide))
                }
            };
            let _ = writeln!(body, "        auto v{at} = convert<{dtype}>({value});");
        }
        for (at, (value, dtype)) in (self.inputs..).zip(&self.outputs) {
            let _ = writeln!(before, "    Pack<{dtype}, LANES> out{at};");
            let _ = writeln!(body, "        out{at}.lanes[lane] = convert<{dtype}>(v{value});");
            let _ = writeln!(after, "    a{at}.write(index, count, out{at});");
        }
        format!(
            "{}constexpr int LANES = {};\ntemplate <{types}> __forceinline__ void chain(Index index, int count, {arrays}) {{\n\
             {before}#pragma unroll\n    for (int lane = 0; lane < LANES; lane++) {{\n{body}    }}\n{after}}}\n",
            self.definitions(),
            self.lanes
        )
    }

    /// Of the operations whose bodies stand in the table.
    fn definitions(&self) -> String {
        let define = |step: &Step| {
            let (name, parameters, formula) = match step.action {
                Action::Unary(op, _) => (op.name(), "T x", op.gpu_formula()?),
                Action::Binary(op, _) => (op.name(), "T a, T b", op.gpu_formula()?),
                Action::Cast | Action::Select => return None,
            };
            Some(format!(
                "namespace op {{ template <class T> auto {name}({parameters}) {{ return {formula}; }} }}\n"
            ))
        };
        self.steps.iter().filter_map(define).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The elements that a thread takes at once, so that it reads whole vectors.
pub(crate) fn lanes_for(inputs: &[Array]) -> usize {
    let is_narrow = inputs.iter().all(|input| input.buffer.is_none() || input.dtype.size() <= 2)
        && inputs.iter().any(|input| input.dtype.size() <= 2);
    if is_narrow { 8 } else { 4 }
}

/// Whether a chain over so many axes fits into one kernel.
pub fn can_fuse(chain: &Chain, rank: usize) -> bool {
    const OTHER_BYTES: usize = 96;
    (chain.inputs + chain.outputs.len()) * array_bytes(rank) + OTHER_BYTES <= ARGUMENT_BYTES
        && chain.links.iter().all(|link| has_body(&link.primitive))
}

/// Complex numbers have only their arithmetic here.
pub(crate) fn has_body(primitive: &Primitive) -> bool {
    use UnaryOp::*;
    match primitive {
        Primitive::Unary(op, DType::C64) => {
            matches!(op, Neg | Abs | Square | Conj | Reciprocal | IsNan | IsInfinite)
        }
        Primitive::Binary(BinaryOp::Pow, DType::C64) => false,
        _ => true,
    }
}

/// Writes the chain's outputs, which have one shape and any layout. An input may be an output as well.
pub fn run_chain(chain: &Chain, inputs: &[Array], outputs: &[Array]) -> Result<()> {
    if outputs.iter().any(|output| !output.dtype.is_inexact()) {
        let known = bounds::of_chain(&chain.links, inputs);
        outputs.iter().zip(&chain.outputs).for_each(|(output, &value)| output.keep_bounds(known[value]));
    }
    map(&chain.links, &chain.outputs, inputs, outputs)
}

/// One elementwise primitive, whose result is converted to the output's dtype.
pub(crate) fn run_one(primitive: &Primitive, inputs: &[Array], output: &Array) -> Result<()> {
    let link =
        Link { primitive: primitive.clone(), operands: (0..inputs.len()).collect(), dtype: output.dtype };
    map(&[link], &[inputs.len()], inputs, std::slice::from_ref(output))
}

impl Array {
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Cow<'_, Array> {
        match self.shape() == shape {
            true => Cow::Borrowed(self),
            false => Cow::Owned(self.with(self.layout.broadcast(shape))),
        }
    }

    /// Writes the source's elements here, converted and broadcast.
    pub(crate) fn assign(&self, source: &Array) -> Result<()> {
        match self.dtype == source.dtype {
            true => map(&[], &[0], &[source.bits()], &[self.bits()]),
            false => map(&[], &[0], std::slice::from_ref(source), std::slice::from_ref(self)),
        }
    }
}
