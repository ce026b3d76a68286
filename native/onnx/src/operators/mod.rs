//! The operators, by family. Each reads its attributes once, and gives a kernel that calls ordinary operations.

mod attention;
mod blocks;
mod boxes;
mod build;
mod call;
mod chains;
mod control;
mod convolution;
mod creation;
mod deconvolution;
mod elementwise;
mod examples;
mod group_norm;
mod indexing;
mod integers;
mod losses;
mod microsoft;
mod ml;
mod norms;
mod pooling;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod resize;
mod sampling;
mod sequences;
mod shapes;
mod signal;
mod stateful;
mod text;
mod transformer;

use crate::graph::{Graph, Node, Values};
use crate::{Port, Value};
use build::Build;
pub(crate) use call::Call;
pub(crate) use convolution::are_margins;
use corten::shape::Tuple;
use corten::{Result, Tensor, ops};
pub(crate) use indexing::scattered;
pub(crate) use integers::DEEPEST;
pub(crate) use shapes::LITERAL;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) type Kernel = Arc<dyn Fn(&mut Call) -> Result<Vec<Value>> + Send + Sync>;

/// Gives None for an operator of another family.
type Family = fn(&Build) -> Result<Option<Kernel>>;

const FAMILIES: &[Family] = &[
    elementwise::kernel,
    shapes::kernel,
    creation::kernel,
    indexing::kernel,
    reductions::kernel,
    products::kernel,
    convolution::kernel,
    deconvolution::kernel,
    pooling::kernel,
    norms::kernel,
    group_norm::kernel,
    attention::kernel,
    stateful::kernel,
    resize::kernel,
    quantized::kernel,
    integers::kernel,
    blocks::kernel,
    recurrent::kernel,
    control::kernel,
    examples::kernel,
    chains::kernel,
    sequences::kernel,
    sampling::kernel,
    boxes::kernel,
    signal::kernel,
    losses::kernel,
    text::kernel,
    microsoft::kernel,
    transformer::kernel,
    ml::kernel,
];

/// The versions of each domain whose meanings are known.
fn check_version(node: &Node) -> Result<()> {
    let (domain, known) = match node.op.rsplit_once('.') {
        None => ("the standard operators", 7..=29),
        Some((domain @ "ai.onnx.ml", _)) => (domain, 1..=5),
        Some(_) => return Ok(()),
    };
    // These have meant the same since the first version.
    let is_ageless = matches!(&*node.op, "Not" | "Identity" | "Constant" | "Shape" | "Size" | "Transpose")
        && node.version < 7;
    let (first, last) = (known.start(), known.end());
    need!(
        known.contains(&node.version) || is_ageless,
        "version {} of {domain} (Corten has {first} to {last})",
        node.version
    );
    Ok(())
}

pub(crate) fn build(node: &Node, values: &Values) -> Result<Kernel> {
    check_version(node)?;
    let (b, op) = (Build::new(node, values), &node.op);
    let found =
        FAMILIES.iter().find_map(|family| family(&b).transpose()).ok_or_else(|| bad!("the operator {op}"))?;
    let kernel = found.map_err(|error| bad!("{op}: {}", crate::reason(&error)))?;
    let unread = b.unread();
    need!(unread.is_empty(), "{op} with the attribute {}", unread.join(" and "));
    let takes_4_bits = op.ends_with("DequantizeLinear") || op.ends_with("BlockQuantized");
    need!(takes_4_bits || !(0..b.inputs()).any(|at| b.is_widened(at)), "{op} on 4-bit integers");
    Ok(kernel)
}

fn build_each(graph: &mut Graph, values: &Values, refusals: &mut BTreeSet<String>) {
    refusals.extend(graph.output_ports.iter().filter_map(|port| port.refusal.clone()));
    for node in &mut graph.nodes {
        node.bodies.iter_mut().for_each(|(_, body)| build_each(body, values, refusals));
        if node.kernel.is_none() {
            node.kernel = build(node, values).map_err(|error| refusals.insert(crate::reason(&error))).ok();
        }
    }
}

/// Gives each node its kernel, or names everything that stands in the way.
pub(crate) fn build_all(graph: &mut Graph, values: &Values, inputs: &[Port]) -> Result<()> {
    let map = |port: &Port| port.is_map.then(|| format!("the input '{}', which is a map", port.name));
    let mut refusals = inputs.iter().filter_map(|port| port.refusal.clone().or_else(|| map(port))).collect();
    build_each(graph, values, &mut refusals);
    need!(refusals.is_empty(), "Corten cannot run {}", Vec::from_iter(refusals).join("; "));
    Ok(())
}

fn general(work: impl Fn(&mut Call) -> Result<Vec<Value>> + Send + Sync + 'static) -> Kernel {
    Arc::new(work)
}

fn valued(work: impl Fn(&Call) -> Result<Value> + Send + Sync + 'static) -> Kernel {
    general(move |c| Ok(vec![work(c)?]))
}

fn one(work: impl Fn(&Call) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    valued(move |c| work(c).map(Value::Tensor))
}

fn many(work: impl Fn(&Call) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Kernel {
    general(move |c| Ok(work(c)?.into_iter().map(Value::Tensor).collect()))
}

/// A function of the first input.
fn mapping(work: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    one(move |c| work(&c.input(0)?))
}

/// Only moves the first input's elements, so that they may be strings.
fn moving(work: impl Fn(&Call, &Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    valued(move |c| Ok(c.value(0).with_array(work(c, &c.placed(c.value(0).array()?)?)?)))
}

fn sizes<const RANK: usize>(x: &Tensor) -> Result<[usize; RANK]> {
    x.shape().try_into().map_err(|_| bad!("needs {RANK} axes, not {}", Tuple(x.shape())))
}

fn signed(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&len| len as i64).collect()
}

fn shaped(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    ops::reshape(x, &signed(shape))
}

fn axis_of(x: &Tensor, axis: i64) -> Result<usize> {
    corten::shape::axis(crate::OP, axis, x.rank())
}

/// A count that an attribute or an input gives.
fn count(given: i64, what: &str) -> Result<usize> {
    need!((0..=i64::from(i32::MAX)).contains(&given), "{what} cannot be {given}");
    Ok(given as usize)
}

fn positive(given: i64, what: &str) -> Result<usize> {
    need!(given > 0, "{what} must be positive, not {given}");
    count(given, what)
}

/// Refuses a table on the host that there is no memory for, which would otherwise end the process.
fn table<T: Clone>(shape: &[usize], filler: T) -> Result<Vec<T>> {
    let len = corten::shape::checked_size(crate::OP, shape)?;
    corten::runtime::check_room(len as u128 * size_of::<T>() as u128)?;
    Ok(vec![filler; len])
}

/// The elements from `start` up to `stop` along an axis.
fn part(x: &Tensor, axis: usize, start: usize, stop: usize) -> Result<Tensor> {
    let mut items = vec![ops::Index::ALL; axis];
    items.push(ops::Index::Slice { start: Some(start as i64), stop: Some(stop as i64), step: 1 });
    ops::get(x, &items)
}

/// Without that axis.
fn pick(x: &Tensor, axis: usize, at: i64) -> Result<Tensor> {
    ops::get(x, &[vec![ops::Index::ALL; axis], vec![ops::Index::At(at)]].concat())
}

/// A vector, laid along one axis of an array of this rank.
fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    shaped(vector, &(0..rank).map(|each| if each == axis { vector.size() } else { 1 }).collect::<Vec<_>>())
}

/// Computes 16-bit floats in float32, so that a formula rounds once.
fn widely(x: &Tensor, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    ops::cast(&work(&ops::cast(x, x.dtype().inexact().compute())?)?, x.dtype())
}
